"""The standalone second check, run where nothing but sympy can be imported, on true claims and on false edits."""

import ast
import json
import os
import subprocess
import sys
from functools import cache

import pytest
from flint import fmpq
from kit import ROOT, example, plane

import certify
from certify.checker.claim import Ball
from certify.checker.theorems.ppm import ProximalPoint
from certify.conditions.curvature import Curvature, Dominance
from certify.errors import InputError
from certify.model.model import Model
from certify.provers.search import Search
from certify.provers.sos import ladder
from certify.provers.sos.forms import variants
from certify.provers.sos.identities import find_identity
from certify.report.recheck import script
from certify.report.recheck_text import ScriptNotation
from certify.report.writing import write_report

# One interpreter serves every script, since importing sympy takes longer than a check.
SERVER = """
import contextlib, io, json, sys
sys.modules.update(dict.fromkeys(["certify", "numpy", "scipy", "flint", "cvxpy", "msgspec"]))
for line in sys.stdin:
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as output:
        try:
            exec(json.loads(line), {"__name__": "__main__"})
        except SystemExit as stop:
            code = stop.code
        except Exception as error:
            code = print(repr(error)) or 1
    output.seek(0)
    print(json.dumps([code, output.read()]), flush=True)
"""
QUARTIC = "(x^2 - 1)*(x^2 - 9) + 100*x*y - (y^2 - 1)*(y^2 - 9)"


@pytest.fixture(scope="module")
def run():
    with subprocess.Popen([sys.executable, "-I", "-c", SERVER], stdin=-1, stdout=-1, text=True) as server:

        def outcome(text):
            print(json.dumps(text), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield outcome


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


@cache
def basin_script():
    """The talk's theorem on the disc of radius 4, where the undamped step has a rate of 0.48981."""
    search, origin = Search(example("quartic")), (fmpq(0), fmpq(0))
    constants = fmpq(40), fmpq(36, 89), fmpq(2091, 2500), fmpq(20), fmpq(1440, 53)
    balls = {"domain": Ball(origin, fmpq(4)), "basin": Ball(origin, fmpq(57, 10))}
    claim = ProximalPoint("talk", *constants, stretch=fmpq(49, 100), **balls)
    return script(search.certificate([search.accept(claim)]))


@cache
def alpha_script():
    return script(certify.bound(example("quartic"), "alpha", eta=40).certificate)


def test_the_quartics_script_runs_as_a_file_and_accounts_for_every_claim(tmp_path):
    arguments = [
        "report",
        ROOT / "examples" / "quartic.toml",
        "--eta",
        "40",
        "-o",
        "recheck.py",
        "--certificate",
        "c.json",
    ]
    subprocess.run(
        [sys.executable, "-m", "certify", *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        check=True,
    )
    certificate, text = certify.Certificate.load(tmp_path / "c.json"), (tmp_path / "recheck.py").read_text("utf-8")
    for name in ("certify", "numpy", "flint"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": ""}
    done = subprocess.run([sys.executable, "recheck.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for statement in ("20 <= rho <= 20", "1440/53 <= alpha <= 1440/53 at eta = 40", "<= beta <= 221.60"):
        assert statement in done.stdout
    for number in range(1, len(certificate.claims) + 1):
        assert (f"Claim {number} is verified" in done.stdout) != (f"Not covered: claim {number} " in done.stdout)
    assert "converges at rate 4899/10000 from every start within 5.7" in done.stdout
    assert ", the limit and any final rate: this script has no theorem for it" in done.stdout
    assert f"OBJECTIVE = '{QUARTIC}'" in text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("100*x*y", "99*x*y"),
        ("(x^2 - 9)", "(x^2 - 10)"),
        ("lower='1440/53'", "lower='27.17'"),
        ("upper='1440/53'", "upper='27.169'"),
        ("'1440/53'", "'28'"),  # in the identities too
        ("eta='40'", "eta='41'"),
        ("eta='40'", "eta='20'"),
        ("REGION = ['x + 4', '4 - x'", "REGION = ['x + 4', '5 - x'"),
        ("REGION = ['x + 4', '4 - x', 'y + 4'", "REGION = ['x + 3', '4 - x', 'y + 3'"),  # loses the witness
    ],
)
def test_a_false_edit_of_alpha_fails(run, old, new):
    assert run(alpha_script())[0] == 0
    code, printed = run(edited(alpha_script(), old, new))
    assert code == 1 and "FAILS" in printed


def test_a_harmless_edit_passes(run):
    assert run(edited(alpha_script(), QUARTIC, "x**4 - 10*x^2 + 1e-3*x + 200*x*y/2 - y^4 + 10*y^2"))[0] == 0
    assert run(edited(alpha_script(), "lower='1440/53'", "lower='27'"))[0] == 0


@pytest.mark.parametrize(
    "square",
    [
        "([], ['v1'], '1', ['-1'])",
        "([], ['v1'], '-1', ['1'])",
        "(['-1'], ['v1'], '1', ['1'])",
        "([], ['v1', 'v1'], '1/2', ['0', '-1 0'])",
        "([], ['v1', 'v1'], '1/2', ['1', '-2 1'])",
    ],
)
def test_an_identity_that_holds_with_a_negative_term_is_refused(run, square):
    text = script(certify.prove(example("quartic"), "rho <= 20").certificate)
    false = edited(edited(text, "upper='20'", "upper='19'"), "'-20', 'squares': [", f"'-19', 'squares': [{square}, ")
    assert run(false)[0] == 1
    assert run(false.replace("return False", "pass"))[0] == 0  # so the identity itself is true


@pytest.mark.parametrize(
    ("old", "new"),
    [("rate='0.8364'", "rate='0.4'"), ("reach='5.7'", "reach='5.72'"), ("radius='4'", "radius='4.1'")],
)
def test_a_false_edit_of_a_rate_or_basin_fails(run, old, new):
    assert "at rate 2091/2500 from every start within 5.7 " in run(basin_script())[1]
    assert run(edited(basin_script(), old, new))[0] == 1


def test_a_rate_on_the_whole_plane(run):
    """F = [[-1, 2], [-2, -1]] z, so rho = 1 and alpha = 3 at eta = 2, and the step at lambda = 3/5 has rate 16/25."""
    search = Search(plane("-x^2/2 + 2*x*y + y^2/2", None))
    claim = ProximalPoint("talk", fmpq(2), fmpq(3, 5), fmpq(16, 25), fmpq(1), fmpq(3))
    text = script(search.certificate([search.accept(claim)]))
    assert "converges from every start, at rate 16/25" in run(text)[1]
    assert run(edited(text, "rate='0.64'", "rate='0.63'"))[0] == 1


CASES = {
    "agda": (example("rotation"), "agda", {"step": "1/5"}),
    "a ranging parameter": (example("quartic", a="90:110"), "alpha", {"eta": 40}),
    "a ball": (plane(QUARTIC, None, where=["x^2 + y^2 <= 16"]), "alpha_y", {"eta": 40}),
    "a box off centre": (plane("x^3*y - y^4/3 + x*y", (1, 2)), "beta", {}),
    "vectors": (example("coupled-8"), "alpha_x", {"eta": 40}),
    "a field's alpha": (example("jobs/van-der-pol"), "alpha", {"eta": 20}),
    "a field's beta": (example("jobs/van-der-pol"), "beta", {}),
    "minty at the origin": (example("global-forsaken"), "minty", {}),
    "minty at an irrational point": (plane("x^4/4 - x^2/4 + x*y - y^2/2 - y", (-2, 2)), "minty", {}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_bracket_passes_and_neither_side_can_cross_the_other(run, name):
    problem, quantity, settings = CASES[name]
    certificate = certify.bound(problem, quantity, tol=1e-2, **settings).certificate
    text, [claim] = script(certificate), certificate.claims
    code, printed = run(text)
    assert code == 0 and "Not covered" not in printed
    for side, false in (("lower", claim.upper + fmpq(1, 10**9)), ("upper", claim.lower - fmpq(1, 10**9))):
        start = text.index(f"{side}='") + len(side) + 2
        assert run(text[:start] + str(false) + text[text.index("'", start) :])[0] == 1


def test_an_identity_without_a_gain(run, monkeypatch):
    monkeypatch.setattr(ladder._Ladder, "_forms", lambda self, _: forms(self._minimiser.task))

    def forms(task):
        return variants(task, stationary=isinstance(task.condition, Dominance))

    problem = plane("x^4/4 + x^2*y/2 + 2*x*y - y^2 - y^4/4", (0, 1))
    for quantity in ("alpha_x", "alpha_y"):
        text = script(certify.bound(problem, quantity, eta=3, prover="sos", tol=1e-2).certificate)
        assert "'cofactors'" in text and run(text)[0] == 0
        assert run(edited(text, "2*x*y", "x*y"))[0] == 1


def test_an_identity_with_a_weight(run):
    """A is Motzkin's polynomial plus 1, which is no sum of squares until it is weighted."""
    objective = "x^2*(y^4*z^2 + y^2*z^4 - 3*y^2*z^2 + 2)/2"
    model = Model(certify.Problem(objective, ["x"], ["y", "z"]))
    [task] = model.tasks(Curvature("x"), model.region)
    identity = ScriptNotation(model).identity(
        task, *find_identity(Search(model, "sos"), task, fmpq(1, 2), strict=False)
    )
    assert identity["weight"]
    text = script(certify.bound(certify.Problem("x^2 - y^2 - z^2", ["x"], ["y", "z"]), "rho").certificate)
    text = edited(text, "sys.exit(main())", f"sys.exit(not shows({identity}, A, eye(1), []))")
    assert run(edited(text, "x^2 - y^2 - z^2", objective))[0] == 0 and run(text)[0] == 1


def test_users_text_stays_data(run, tmp_path):
    mark = tmp_path / "ran"
    attack = f"__import__('pathlib').Path({str(mark)!r}).touch()"
    region = dict.fromkeys(("lambda", "v1", "θ"), (-1, 1))
    problem = certify.Problem("lambda^4 - v1^4 + θ*lambda", ["lambda", "v1"], ["θ"], region, title=f'"""\n{attack}')
    text = script(certify.bound(problem, "rho").certificate)
    assert "12 <= rho <= 12" in run(text)[1] and "pathlib" not in text
    assert run(edited(text, "'lambda^4 - v1^4 + θ*lambda'", repr(attack)))[0] == 1 and not mark.exists()
    called = {getattr(node.func, "id", "") for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)}
    assert not called & {"eval", "exec", "sympify", "parse_expr"}


@pytest.mark.parametrize(
    "objective", ["-(x - 1)^2^2/(1 - 3) - -y^4 + x*-y", "g(x - y, -2)/2/3 - c^2*x^3*y", "sum(x)^4"]
)
def test_the_objective_is_written_faithfully(run, objective):
    problem = plane(objective, let={"c": "-1/3", "d": "x + c", "g(x, k)": "k*x^2*d"})
    assert run(script(certify.bound(problem, "beta", tol=0.1).certificate))[0] == 0


def test_what_cannot_be_checked_is_refused(tmp_path):
    with pytest.raises(InputError, match="polynomial"):
        write_report(certify.bound(plane("sin(x)*y"), "rho"), tmp_path / "recheck.py")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="cover nothing"):
        script(certify.bound(example("rotation"), "agda_decay", step="1/5").certificate)


def test_a_problem_that_is_not_written_out_is_refused():
    problem = certify.Problem("sumsq(x) - y^2", ["x[2100]"], ["y"])
    with pytest.raises(InputError, match="too large"):
        script(certify.prove(problem, "rho <= 0").certificate)


@pytest.mark.parametrize(("old", "new"), [("lower='1440/53'", "lower=28"), ("upper='1440/53'", "upper=0")])
def test_a_false_side_fails_when_it_is_typed_as_a_number(run, old, new):
    assert run(edited(alpha_script(), old, new))[0] == 1


def test_the_region_is_the_typed_one_where_it_is_wider_than_the_feasible_set(run):
    """On the whole line, A = 12 x^2 is least at 0, which is not feasible."""
    problem = plane("x^4 - 9*y^2", region={"x": ["-inf", "inf"], "y": [-1, 1]}, constraints={"x": [1, 2]})
    code, printed = run(script(certify.bound(problem, "rho").certificate))
    assert code == 0 and "The region: y + 1 >= 0, 1 - y >= 0\n" in printed and "0 <= rho <= 0" in printed
