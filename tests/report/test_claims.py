"""Reports on one claim, and what a report says of the problem, the method and the verdict."""

import dataclasses
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpq
from kit import ROOT, example, numeric, plane
from msgspec.structs import replace
from pypdf import PdfReader

import certify
from certify.checker.certificate import Certificate
from certify.checker.checker import Fact
from certify.checker.grid import CARRIED, Grid
from certify.cli import run
from certify.conditions.contraction import Contracts
from certify.methods.method import Method
from certify.model.model import Model
from certify.report import prose, selection
from certify.report.content import hypotheses, regions
from certify.report.content.notation import formulas_in
from certify.report.content.report import compose
from certify.report.content.update_rule import UpdateRule
from certify.report.document import Document, Math
from certify.report.render import html, markdown
from certify.report.writing import verified

QUARTIC = [str(ROOT / "examples" / "quartic.toml"), "--eta", "40"]
PLANE = ["--min", "x", "--max", "y", "--region", "x=-1:1,y=-1:1"]
STORED = sorted((ROOT / "tests" / "certificates").glob("*.json"))


def text_of(result):
    return markdown.render(compose(verified(result.certificate)))


def rule_of(problem, name, **settings):
    method = Method.of(name, {key: fmpq(*value) for key, value in settings.items()}, problem)
    return markdown.render(Document("", UpdateRule(Model(problem), method).blocks()))


def test_a_claim_gets_two_pages_with_its_identities_and_a_second_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["report", *QUARTIC, "--claim", "alpha >= 27", "-o", "r.md", "-o", "r.pdf", "-o", "recheck.py"]) == 0
    text = (tmp_path / "r.md").read_text("utf-8")
    assert len(PdfReader(tmp_path / "r.pdf").pages) <= 2
    assert text.index(r"$S_x = A + B (\eta I + C)^{-1} B^\top$") < text.index("### Theorem 1")
    assert r"$\alpha \ge 27$" in text and "**Identity for** $S_x" in text and "Proposition" not in text
    (certificate,) = tmp_path.glob("certificate-*.json")
    assert [claim.quantity for claim in Certificate.load(certificate).claims] == ["alpha"]
    assert subprocess.run([sys.executable, "recheck.py"], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([*QUARTIC, "--claim", "alpha >= 28"], 1),  # alpha = 1440/53
        (["x*y", *PLANE, "--method", "gda", "--step", "0.1", "--start", "1,1", "--claim", "recommended"], 1),
        (["x*y", *PLANE, "--method", "gda", "--step", "0.1", "--claim", "recommended"], 3),
        (["x^2 - y^2", *PLANE, "--method", "gda", "--step", "0.1", "--start", "1,1", "--claim", "failure"], 1),
        ([str(ROOT / "tests/certificates/monotone.json"), "--claim", "beta <= 100"], 3),
        ([*QUARTIC, "--claim", "best"], 2),
        ([*QUARTIC, "--claim", "alpha >= 27", "--method", "gda"], 2),
    ],
)
def test_a_claim_that_is_not_proved_gives_no_report(arguments, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["report", *arguments, "-o", "r.md"]) == code
    assert not list(tmp_path.iterdir())


def test_the_verdict_and_the_theorem_are_about_the_given_settings(tmp_path):
    certify.write_report(plane("x*y"), tmp_path / "r.md", method="gda", step="0.1", start=[1, 1])
    text = (tmp_path / "r.md").read_text("utf-8")
    assert text.splitlines()[2].startswith("> **Fails:** GDA with $s = 0.1$")
    assert "### Theorem 1 (failure of GDA)" in text


def test_the_theorem_gives_a_rate_that_is_no_better_than_the_true_one(tmp_path):
    problem = plane("x^2 + 3*x*y - y^2")
    certify.write_report(problem, tmp_path / "r.md", claim="recommended", method="gda", step="0.1")
    text = (tmp_path / "r.md").read_text("utf-8")
    rates = [Fraction(rate) for rate in re.findall(r"([0-9.]+)\^k", text)]
    assert rates and all(Fraction(73, 100) <= rate < Fraction(74, 100) for rate in rates)  # |1 - s (2 + 3i)|^2
    assert text.index(r"z \leftarrow z - s F\left(z\right)") < text.index("### Theorem 1 (convergence of GDA)")


def test_the_weak_minty_report_states_its_inequality_and_its_point():
    text = text_of(certify.bound(plane("-(x - 1/2)^2/2 + 3*(x - 1/2)*y + y^2/2"), "minty"))
    assert r"\langle F(z), z - z^{\ast} \rangle \ge -r \Vert F(z)\Vert ^2" in text and "(0.5, 0)$" in text
    numbers = re.search(r"Then \$(.*?)\$", text)[1]
    low, high = (Fraction(re.findall(r"[0-9.]+", numbers)[end]) for end in (0, -1))
    assert low <= Fraction(1, 10) <= high  # <F, dz> = -|dz|^2 and |F|^2 = 10 |dz|^2
    assert "Diakonikolas" in text and "No method" not in text


def test_a_rule_is_typeset_with_only_the_projections_that_act():
    own = rule_of(example("own-method"), "custom")
    assert all(line in own for line in (r"h \leftarrow z - s g", r"v \leftarrow b v + g", "$v = 0$", "$b = 0.1$"))
    assert r"\Pi" not in rule_of(plane("x*y"), "egm", step=(1, 10))
    boxed = certify.Problem("x*y", min=["x"], max=["y"], constraints={"x": [0, 1]})
    assert r"h \leftarrow \Pi\left(z - s F\left(z\right)\right)" in rule_of(boxed, "egm", step=(1, 10))
    assert "(7 times)" in rule_of(plane("x*y"), "agda", step=(1, 10), inner_steps=(7, 1))


def test_a_hypothesis_is_restated_as_the_rate_that_it_gives():
    model, method = Model(plane("x*y")), Method.of("gda", {"step": fmpq(1, 10)})
    fact = Fact(Contracts(method, None), fmpq(27, 10), False, model.region, ())  # (I - D'D)/s >= 2.7 I
    assert hypotheses.hypothesis(model, fact, regions.Sets(model)).latex == r"\|D\|^2 \le 0.73"


def test_the_region_that_is_stated_is_the_one_examined():
    text = text_of(certify.bound(certify.load(ROOT / "tests/faults/no-region.toml"), "beta"))
    assert r"$Z$: $x \in [-4, 4]$, $y \in [-4, 4]$" in text and "all of $Z$" in text and "whole space" not in text
    half = certify.Problem("x^4 + x*y - y^2", min=["x"], max=["y"], constraints={"x": [0, 1]}, region={"y": [-2, 2]})
    assert r"Region $R$: $x \in [0, 1]$, $y \in [-2, 2]$" in text_of(certify.bound(half, "beta"))


def test_every_stationary_point_is_listed():
    problem = certify.load(ROOT / "tests/faults/five-points.toml")
    text = text_of(certify.check(problem, method="gda", step="0.01", start=[0, 0], tol=0.5))
    (line,) = (line for line in text.splitlines() if "exactly $5$ stationary points" in line)
    points = [list(map(float, point)) for point in re.findall(r"\$\(([-0-9.]+), ([-0-9.]+)\)\$", line)]
    x, y = sympy.symbols("x y")
    first = -(x**2) / 8 - y**2 / 2 + 3 * x * y / 5
    second = (x - 1) ** 2 / 2 + (y - 1) ** 2 / 2 + 4 * (x - 1) * (y - 1)
    field, _ = numeric(first * (x - 1) ** 2 * (y - 1) ** 2 + second * x**2 * y**2, (x, y), 1)
    assert len(set(map(tuple, points))) == 5 and all(np.abs(field(point)).max() < 1e-5 for point in points)
    assert "$1)$" not in text


def test_a_field_is_not_called_an_objective_and_its_failure_gives_the_invariant_set():
    problem = example("jobs/van-der-pol")
    analysis = certify.check(problem, method="gda", step="0.05", start="2.3,0")
    text = markdown.render(compose(verified(selection.alone(analysis, "failure"))))
    assert "There is no objective" in text and not re.search("Minimise|Hessian|nabla", text)
    assert "One step maps the set into itself" in text


def test_a_start_is_printed_where_the_certificate_does_not_hold_it():
    problem = certify.Problem("sumsq(x) + x@y - sumsq(y)", min=["x[6]"], max=["y[6]"])
    text = markdown.render(
        compose(certify.check(problem, method="gda", step="0.1", start=list(range(12))), is_whole=True)
    )
    assert r"**Start:** $z_0 = (0, 1, \ldots, 11)$" in text


def test_a_point_is_never_split_between_formulas():
    line = prose.typeset("5 points: near (0.25, -1.5e-07), at (0, 1); at (1, 1), each a saddle, for lambda in (0, 1]")
    tuples = [part.latex for part in line if isinstance(part, Math) and set(part.latex) & set("()")]
    assert tuples == [r"(0.25, -1.5 \cdot 10^{-7})", "(0, 1)", "(1, 1)", "(0, 1]"]


def test_a_printed_point_is_within_its_stated_error():
    for values in np.random.default_rng(0).integers(-(10**9), 10**9, (20, 2)).tolist():
        latex, error = prose.printed_point([fmpq(value, 300000007) for value in values])
        gaps = [Fraction(text) - Fraction(value, 300000007) for text, value in zip(latex[1:-1].split(", "), values)]
        assert sum(gap**2 for gap in gaps) <= Fraction(str(error)) ** 2


def test_a_witness_refutes_the_constants_on_its_own_side():
    alpha = text_of(certify.bound(example("quartic"), "alpha", eta=40))  # -20 + 100^2/212
    rho = text_of(certify.bound(example("quartic"), "rho"))  # the least of 12 x^2 - 20 is -20
    assert r"so $\alpha \ge 1440/53$" in alpha and r"fails for every $\alpha > 1440/53$" in alpha
    assert r"so $\rho \le 20$" in rho and r"fails for every $\rho < 20$" in rho


def test_a_point_is_set_equal_only_to_its_exact_digits():
    assert prose.point("z", [fmpq(1234567, 10**6), fmpq(10000, 3)], 4) == r"z \approx (1.235, 3333)"
    assert prose.point("z", [fmpq(10001, 10002)]) == r"z \approx (0.9999)"
    assert prose.point("z", [fmpq(1, 3), fmpq(5, 4)], 4) == "z = (1/3, 1.25)"


def test_nothing_is_claimed_at_the_midpoint_of_a_chord():
    analysis = certify.verify(ROOT / "tests/certificates/bound-chord.json")
    assert "Convexity-concavity: somewhere on a segment" in markdown.render(compose(analysis, is_whole=True))
    assert "segment" in str(analysis.bounds["rho"]) and "segment" in analysis.bounds["rho"]._repr_markdown_()


def changed_convergence(**changes):
    """It has the radii 2 and 2.53, with 30 steps between them, and takes 32 steps from the whole region."""
    stored = Certificate.load(ROOT / "tests/certificates/convergence-decrease.json")
    return certify.verify(dataclasses.replace(stored, claims=(replace(stored.claims[0], **changes),)))


def test_a_wider_ball_is_not_called_a_given_start():
    analysis = changed_convergence(share=None, cells=None, steps=30)
    assert "From:    radius 2.53 at (0, 0), after at most 30 steps; radius 2 at (0, 0)" in str(analysis)
    assert "the start" not in str(analysis) and "given start" not in markdown.render(compose(analysis, is_whole=True))


def test_a_verdict_on_the_region_does_not_count_the_steps_from_one_start():
    start = (fmpq(1), fmpq(1))
    analysis = changed_convergence(start=Grid.of(start, start, [np.array([CARRIED])]), start_steps=31)
    assert "after at most 32 steps" in str(analysis).splitlines()[0]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_every_kind_of_claim_is_reported_with_its_shared_symbols_defined(path):
    document = compose(certify.verify(path))
    text = markdown.render(document)
    for symbol, definition in {"J": "$J$ is the Jacobian", r"S_x": "$S_x = A", r"\Pi": r"$\Pi"}.items():
        assert definition in text or not any(symbol in formula for formula in formulas_in(document.blocks))
    blocks = [block for block in document.blocks if block not in document.pictures]
    assert "<math" in html.render(Document("", blocks))
