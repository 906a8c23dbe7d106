"""Faults that the tools in audit/ found, each at its smallest."""

import base64
import itertools
import json
import math
import time
import zlib

import pytest
import sympy
from flint import fmpq
from kit import ROOT

import certify
from certify.checker.checker import Checker
from certify.checker.grid import CARRIED
from certify.checker.theorems.affine_failure import Recurrence
from certify.checker.theorems.escape import Escape
from certify.cli import run
from certify.methods.method import Method
from certify.model.model import Model


def test_a_box_of_starts_that_is_partly_infeasible_is_projected():
    problem = certify.Problem("x^2 + x*y - y^2", ["x"], ["y"], constraints={"x": [0, 1]})
    analysis = certify.check(problem, method="gda", step=0.1, start={"x": (-1, 0.5), "y": 1}, time_limit=5)
    # J = [[2, 1], [-1, 2]], so a step scales squared distances by 0.8^2 + 0.1^2.
    assert analysis.verdict == "converges" and analysis.recommended.rate == pytest.approx(0.65, abs=0.01)
    assert "The start is not feasible, so it is projected first." in analysis.notes


def test_a_proved_noise_floor_ends_the_search_for_another_step():
    problem = certify.Problem("mean((x - c)^2) + x*y - y^2", ["x"], ["y"], let={"c": [-1, 0, 2]})
    analysis = certify.check(problem, method="gda", step=0.1, batch=1, start=[1, 1], time_limit=5)
    # Each step adds noise of variance 0.1^2 var(2c) = 0.56/9, and scales squared distances by 0.65.
    assert analysis.verdict == "converges" and analysis.recommended.noise_floor >= 0.56 / 9 / 0.35
    assert not any("--step" in note for note in analysis.notes)


def test_a_tangent_that_sympy_rewrites_as_a_cotangent_is_read():
    x, y = sympy.symbols("x y")
    problem = certify.Problem(sympy.tan(sympy.pi / 2 - x) - y**2, [x], [y], region={x: (1, 2)})
    # The derivative of cot is -1/sin^2, which is -1 at pi/2.
    assert certify.stepper(problem, "gda", step=0.1)([math.pi / 2, 1]) == pytest.approx([math.pi / 2 + 0.1, 0.8])


def test_many_claims_cannot_keep_verify_running(tmp_path, monkeypatch, capsys):
    document = json.loads((ROOT / "tests" / "certificates" / "recurrence.json").read_text())
    (path := tmp_path / "many.json").write_text(json.dumps(document | {"claims": document["claims"][:1] * 9}))
    monkeypatch.setattr(time, "monotonic", itertools.count(step=100).__next__)
    assert run(["verify", str(path), "--json"]) == 3
    reason = "the time ran out before every claim was checked: raise --time-limit"
    assert json.loads(capsys.readouterr().out) == {"verdict": "undecided", "reason": reason}
    started = time.monotonic()
    assert run(["verify", str(path), "--time-limit", "1e9"]) == 0
    needed = time.monotonic() - started - 200  # The test's own two readings are no part of the run.
    assert run(["verify", str(path), "--time-limit", str(needed)]) == 0
    assert run(["verify", str(path), "--time-limit", str(needed - 1)]) == 3
    assert run(["verify", str(path), "--time-limit", "0"]) == 2


def test_one_long_path_cannot_keep_verify_running(monkeypatch):
    steps, ticks = 20_000, itertools.count()
    document = json.loads((ROOT / "tests" / "certificates" / "convergence-field.json").read_text())
    claim = next(claim for claim in document["claims"] if "start_steps" in claim)
    nodes = base64.b64encode(zlib.compress((CARRIED + steps).to_bytes(4, "little"))).decode()
    claim |= {"start": claim["start"] | {"nodes": nodes}, "start_steps": 2 * steps}
    certificate = certify.Certificate.decode(json.dumps(document | {"claims": [claim]}).encode())
    monkeypatch.setattr(time, "monotonic", ticks.__next__)
    with pytest.raises(certify.Unsupported, match="time ran out"):
        certify.verify(certificate, time_limit=500)
    assert next(ticks) < 600


def test_the_time_limit_of_verify_ends_when_it_returns(monkeypatch):
    analysis = certify.verify(ROOT / "tests" / "certificates" / "escape-exterior.json")
    (claim,), later = analysis.claims_of(Escape), time.monotonic() + 1e6
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not claim.fails_from(analysis.model, (fmpq(0),) * analysis.model.size)  # The origin is stationary.


@pytest.mark.parametrize("logits", [(0, 800, 0), (800, 0, 0), (-800, 0, 800)])
def test_logits_that_are_far_apart_do_not_overflow_in_a_step(logits):
    step = certify.stepper(certify.Problem("logsumexp(x) - y^2", ["x[3]"], ["y"]), "gda", step=0.5)
    # The gradient is the softmax, which is 1 at the largest logit and 0 elsewhere.
    assert step([*logits, 1]) == pytest.approx([*(t - 0.5 * (t == 800) for t in logits), 0])


def test_a_rule_that_is_vast_once_written_out_is_refused():
    rule = {"update": ["z = 1e99*z + F(z)/7"] * 256}
    with pytest.raises(certify.InputError, match="too long once its lines are written out"):
        certify.stepper(certify.Problem("x*y", ["x"], ["y"], method=rule), "custom")


def test_the_longest_built_in_rule_is_not():
    step = certify.stepper(certify.Problem("x*y", ["x"], ["y"]), "agda", step=1 / 7, momentum=1 / 3, inner_steps=100)
    # With y = 0, x stays at 1, and y gains the partial sums of a geometric series.
    assert step([1, 0]) == pytest.approx([1, sum(1.5 * (1 - 3.0**-k) for k in range(1, 101)) / 7])


def test_a_recurrence_is_not_worked_out_for_a_rule_with_long_sums():
    problem = certify.Problem("x*y", ["x"], ["y"], method={"update": ["z = z - F(z)/10"] * 140})
    with pytest.raises(certify.Rejected, match="short sums"):
        Checker(Model(problem)).accept(Recurrence(Method.of("custom", {}, problem), (fmpq(1), fmpq(1)), 0))
