"""Short runs of the audit tools, and proof that each notices a fault that is planted for it."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import pytest
import sympy
from flint import fmpq

import certify

AUDIT = Path(__file__).parent.parent / "audit"
sys.path.append(str(AUDIT))

import end_to_end  # noqa: E402
import games  # noqa: E402
from basin_edges import run_from_edge  # noqa: E402
from cases import KINDS  # noqa: E402
from judging import Judge  # noqa: E402
from questions import Question  # noqa: E402
from trees import FUNCTIONS, call, variable  # noqa: E402
from trial import Trial  # noqa: E402

PLANTED = list(KINDS).index("planted")
SLICE = (2, 3, 5, 6, 7, 8, 9, 10, 13, 16, 21, 24, 29)  # quick cases, with all three verdicts and ways of input


def run(tool, *arguments, **options):
    command = [sys.executable, AUDIT / f"{tool}.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


@pytest.fixture
def counted_work_only(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)


@pytest.mark.usefixtures("counted_work_only")
@pytest.mark.parametrize("index", SLICE)
def test_a_slice_of_the_end_to_end_audit_finds_no_fault(index):
    record = end_to_end.trial(0, index, end_to_end.SECONDS)
    assert record["faults"] == [] and record["counts"]["verify"]


@pytest.mark.usefixtures("counted_work_only")
@pytest.mark.parametrize("index", range(0, len(KINDS), 3))
def test_a_slice_of_the_audit_of_constants_finds_no_fault(index):
    assert Trial(7, index + 1, 0.1).run().faults == []


def test_a_short_fuzz_finds_no_fault():
    done = run("fuzz", "--stored", "*cone.json", "--certificates", 20, "--rules", 6, "--problems", 4, "--seed", 7)
    assert done.returncode == 0 and done.stdout.count("Faults: none") == 3, done.stderr


@pytest.mark.parametrize("kind", games.KINDS)
def test_each_game_is_typed_as_its_reference_computes_it(kind):
    for seed in range(4):
        game = games.KINDS[kind](Random(seed))
        problem = certify.Problem(**game.keys()).with_values(**game.held)
        z = 0.9 * game.sample(np.random.default_rng(seed), 1) + 0.1 * game.prox(np.zeros((1, game.size)))
        expected = game.prox(z - 0.1 * game.field(z), 0.1)[0]
        assert certify.stepper(problem, "gda", step=0.1)(z[0]) == pytest.approx(expected, abs=1e-9)


@pytest.fixture(scope="module")
def answered():
    """A question about GDA, its answer, and the words."""
    question = Question(0, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: 0.0)
        analysis = certify.check(certify.Problem(**question.keys()), time_limit=2, **question.keywords())
    assert analysis.verdict == "converges"
    return question, analysis.to_json(), str(analysis)


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        (lambda promise: {}, set()),
        (lambda promise: {"rate": promise["final_rate"] / 2, "overshoot": 1}, {"rate"}),
        (lambda promise: {"final_rate": promise["final_rate"] / 2}, {"final rate"}),
        (
            lambda promise: {"solution": promise["solution"] | {"center": np.add(promise["solution"]["center"], 1e-3)}},
            {"solution"},
        ),
        (lambda promise: {"parameters": {"step": 100}}, {"settings", "convergence"}),
    ],
)
def test_the_judge_notices_a_false_guarantee(answered, change, noticed):
    question, answer, _ = answered
    promise = answer["recommended"] | change(answer["recommended"])
    judge = Judge(question, answer)
    with np.errstate(all="ignore"):
        judge.settings(promise["method"], promise["parameters"])
        judge.guarantee(promise, lambda points: np.ones(len(points), dtype=bool), True)
    found = {detail.split(":")[0] for _, detail in judge.faults}
    assert found >= noticed and bool(found) == bool(noticed)


def test_the_judge_notices_a_wrong_verdict_code_sentence_and_step(answered):
    question, answer, words = answered
    judge = Judge(question, answer | {"verdict": "fails"})
    judge.exit_code(0)
    judge.verdict()
    judge.sentences(words)
    judge.stepper(lambda method, settings: lambda z: z)
    assert {detail.split(":")[0] for _, detail in judge.faults} >= {"exit code", "verdict", "words", "stepper"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_reference_differentiates_as_sympy_does(name):
    x, y = variable("x", 0), variable("y", 1)
    tree, symbols = call(name, x * y + Fraction(1, 3)) / (y**2 + 1) - x**3, sympy.symbols("x y")
    t = sympy.Symbol("t")
    forms = {"sigmoid": 1 / (1 + sympy.exp(-t)), "softplus": sympy.log(1 + sympy.exp(t)), "abs": t, "relu": t}
    same = sympy.sympify(str(tree), {key: sympy.Lambda(t, form) for key, form in forms.items()})
    expected = sympy.hessian(same, symbols).subs(dict(zip(symbols, (0.7, 0.4))))
    assert tree.jet(np.array([[0.7], [0.4]]))[2][..., 0] == pytest.approx(np.array(expected, dtype=float))


@pytest.mark.parametrize(("side", "fault"), [("upper", "false proof"), ("lower", "false refutation")])
def test_the_campaign_notices_a_bracket_that_is_wrong_by_a_hair(monkeypatch, side, fault):
    trial, honest = Trial(0, PLANTED, 20), certify.bound
    trial.quantity, trial.options, trial.findings.prover = "rho", {}, "auto"
    rho = trial.case.closed_form("rho", None)
    wrong = fmpq(rho.numerator, rho.denominator) + fmpq(1 if side == "lower" else -1, 10**20)

    def bound(*arguments, **options):
        result = honest(*arguments, **options)
        return replace(result, claim=msgspec.structs.replace(result.claim, **{side: wrong}))

    monkeypatch.setattr(certify, "bound", bound)
    assert {kind for kind, _ in trial.run().faults} == {fault}


def test_the_campaign_notices_a_rate_that_is_too_good():
    trial = Trial(0, PLANTED, 20)
    guarantee = next(g for g in certify.check(trial.problem, method="ppm").guarantees if g.rate)
    boast = replace(guarantee, terms=replace(guarantee.terms, rate=guarantee.terms.rate / 100))
    assert run_from_edge(trial.reference, trial.problem, guarantee) is True
    assert run_from_edge(trial.reference, trial.problem, boast) is False


TOY = """
class Rejected(Exception): ...
def insist(holds, reason):
    if not holds:
        raise Rejected(reason)
def require_small(b):
    if b >= 9 or b == 5:
        raise Rejected("large")
def check(a, b):
    insist(0 < a < 3, "a")
    insist(b > -1, "b")
    require_small(b)
    return max(a, b) + 1
"""
TOY_TESTS = """
import pytest
from toy.rule import Rejected, check
@pytest.mark.parametrize("arguments", [(0, 0), (4, 0), (1, 9)])
def test_rejected(arguments):
    with pytest.raises(Rejected):
        check(*arguments)
def test_accepted():
    assert check(1, 1) == 2
def test_that_looks_away():
    try:
        check(1, -2)
    except Rejected:
        pass
"""


def test_mutation_lists_exactly_the_changes_that_no_test_notices(tmp_path):
    (package := tmp_path / "toy").mkdir()
    for path, text in {"__init__.py": "", "rule.py": TOY, "../test_toy.py": TOY_TESTS}.items():
        (package / path).write_text(text)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = run("mutate", "--package", "toy", "test_toy.py", cwd=tmp_path, env=environment)
    assert done.returncode == 1 and done.stdout.splitlines() == [
        "rule.py:7 (never reached) require_small: drop `b == 5`",
        "rule.py:10 (never reached) check: weaken `a < 3`",
        "rule.py:11 (unnoticed in 1) check: remove `b > -1`",
        "rule.py:11 (never reached) check: weaken `b > -1`",
        "rule.py:13 (unnoticed in 1) check: swap `max(a, b)`",
        "- 17 mutants: 12 killed, 0 equivalent, 5 surviving.",
    ], done.stderr
    assert (package / "rule.py").read_text() == TOY
