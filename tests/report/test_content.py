"""What a report says, checked against closed forms."""

import json
import re
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpq
from kit import example, plane, stored

import certify
from certify.algebra.polynomial import Poly
from certify.checker.rules.sos import SosProof
from certify.cli import run
from certify.provers.sos.identities import with_identities
from certify.report import prose
from certify.report.content.identities import as_squares
from certify.report.content.problem import derivatives
from certify.report.content.regions import interval_latex
from certify.report.content.report import compose
from certify.report.document import Document, Math
from certify.report.linebreaks import broken, width
from certify.report.render import markdown
from certify.report.writing import verified

FLAGS = ["x^2 + 3*x*y - y^2", "--min", "x", "--max", "y", "--region", "x=-1:1,y=-1:1", "--method", "gda"]


def text_of(result):
    return markdown.render(compose(verified(result.certificate)))


def number(latex):
    digits, _, power = latex.partition("10^")
    scale = Fraction(10) ** int(power.strip("{}") or 0)
    return Fraction(digits.replace(r"\cdot", "").strip() + "1" * (digits in ("", "-"))) * scale


def test_numbers_round_to_the_side_that_is_asked():
    rng = np.random.default_rng(0)
    for _ in range(300):
        value = Fraction(int(rng.integers(-(10**9), 10**9)), int(rng.integers(1, 10**9))) * Fraction(10) ** int(
            rng.integers(-12, 12)
        )
        low, high = (number(prose.rounded(fmpq(*value.as_integer_ratio()), side)) for side in ("down", "up"))
        assert low <= value <= high and high - low <= abs(value) / 10**5


def test_an_interval_on_which_something_is_proved_is_never_printed_wider():
    assert interval_latex(fmpq(-100000, 300001), fmpq(200000, 300001)) == "[-0.3333322, 0.6666644]"
    assert interval_latex(None, fmpq(1, 3)) == r"(-\infty, 1/3]"


def test_a_printed_bracket_holds_the_true_constant():
    text = text_of(certify.bound(plane("x^2 + 3*x*y - y^2"), "beta"))
    low, high = map(Fraction, re.search(r"\$(\S+) \\le \\beta \\le (\S+)\$", text).groups())
    assert low**2 < 13 < high**2  # the Hessian [[2, 3], [3, -2]] has eigenvalues +-sqrt(13)


def test_what_fails_is_given_with_its_witness():
    text = text_of(certify.check(example("quartic", a=10), eta=40, method="ppm"))
    assert "> **Undecided:** no method is proved to converge." in text
    # At (0, +-4), S_x = -20 + 10^2/212.
    assert re.search(r"refuted\*\* Dominance in \$x\$ at \$\\eta = 40\$: at \$z = \(0, -?4\)\$.*-1035/53", text)


def test_claims_that_differ_only_in_their_point_are_stated_once():
    lines = text_of(certify.check(example("quartic", a=1), eta=40, method="ppm", tol=0.5)).splitlines()
    (attracting,) = (line for line in lines if "attracting for damped PPM" in line)
    assert attracting.count("2.17649") == attracting.count("2.28861") == 4  # the four local saddles


def test_an_assumption_is_never_shown_as_proved():
    problem = certify.Problem("-u^2/2 + 2*cos(v) + 6*u*y - y^2/2", min=["u", "v"], max=["y"])
    analysis = certify.check(problem, method="ppm-one-sided")
    assert analysis.recommended.assumes
    text = text_of(analysis)
    assert "**Undecided:** under assumptions" in text and "**Proved:**" not in text
    assert "ASSUMED" in text[text.index("### Theorem 1") : text.index("*Proof.*")]


def test_a_small_identity_is_printed_in_full_and_is_true():
    result = certify.prove(example("quartic"), "alpha >= 27", eta=40, prover="sos")
    for lemma in result.certificate.lemmas:
        for square in lemma.proof.squares if isinstance(lemma.proof, SosProof) else ():
            parts = as_squares(square)
            assert all(weight > 0 for weight, _ in parts)
            assert Poly.sum(root * root * weight for weight, root in parts) == square.expanded()

    def read(latex):
        latex = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", r"(\1/\2)", latex).replace(r"\quad", "")
        latex = re.sub(r"\\left|\\right|[\\{}_]", "", latex).replace("^", "**")
        return sympy.sympify(re.sub(r"(?<=[\w)])\s+(?=[\w(])", "*", latex.strip()))

    def expanded(gram_form):
        basis, rows = gram_form[1].split(r"\\"), [row.split("&") for row in gram_form[2].split(r"\\")]
        terms = (f"({entry}) ({u}) ({v})" for u, row in zip(basis, rows) for v, entry in zip(basis, row))
        return f"({' + '.join(terms)})"

    def sides(display):
        """The values of p, with each sigma written out."""
        matrix = r"\\begin\{bmatrix\} (.*?) \\end\{bmatrix\}"
        display = re.sub(rf"{matrix}\^\{{\\top\}} {matrix} {matrix}", expanded, display)
        rows = re.sub(r"\\(begin|end)\{aligned\}", "", display).replace("\\\\\n&\\quad", "").split("\\\\\n")
        rows = [row.replace("&", "").split("=") for row in rows]
        sigmas = {read(left): read(right) for left, right, *_ in rows if "sigma" in left}
        return [read(side).subs(sigmas) for left, *rest in rows if "sigma" not in left for side in rest]

    def identities(certificate):
        section = markdown.render(compose(verified(certificate))).split("## Sum-of-squares identities")[1]
        return list(map(sides, re.findall(r"\$\$\n(.*?)\n\$\$", section, re.S)))

    quartic = identities(with_identities(certify.bound(example("quartic"), "alpha", eta=40).certificate))
    # With K = 25/53, A + 2 B K - K^2 (eta + C) - 1440/53 is 12 x^2 + 12 K^2 (16 - y^2).
    assert sympy.expand(quartic[0][0] - sympy.sympify("v**2 * (12*x**2 + 12*(25/53)**2*(16 - y**2))")) == 0
    shifted = certify.Problem(min=["x"], max=["y"], field=["y", "(1 - x^2)*y - x"], region={"x": [-1, 3], "y": [0, 3]})
    others = identities(certify.prove(shifted, "rho <= 20", prover="sos").certificate)
    assert len(quartic) >= 2 and others
    assert all(sympy.expand(form - squares) == 0 for form, squares in quartic + others + identities(result.certificate))


def test_the_derivatives_define_the_short_name_that_they_use():
    problem = certify.Problem("sum(sin(U@x)) + x@y", min=["x[5]"], max=["y[5]"], let={"U": np.ones((6, 5))})
    text = markdown.render(Document("", derivatives(problem)))
    assert text.index(r"{u}_{k} &= \sum_{l=0}^{4} {U}_{k,l} {x}_{l}") < text.index(r"\cos{\left({u}_{k} \right)}")


def test_breaking_a_formula_keeps_every_term_and_splits_no_group():
    terms = [rf"\frac{{x_{{{k}}} - 1}}{{2}} \left(y + {k}\right)" for k in range(30)]
    rows = broken(" + ".join(terms), 60, 30)
    assert " ".join(rows) == " + ".join(terms) and max(map(width, rows)) <= 60
    assert all(row.count("{") == row.count("}") and row.count(r"\left") == row.count(r"\right") for row in rows)
    assert broken(" + ".join(terms), 60, 2) is None


def test_only_formulas_in_a_sentence_become_mathematics():
    line = prose.typeset(r"a rate at eta 40 with |F|^2 <= 1e-05, near my_var_2 = $\input{x}")
    assert [part.latex.split() for part in line if isinstance(part, Math)][:2] == [
        [r"\eta", "=", "40"],
        [r"\|F\|^{2}", r"\le", "10^{-5}"],
    ]
    assert "my_var_2" in "".join(part for part in line if isinstance(part, str)) and r"$\input{x}" in line


def test_results_display_as_typeset_summaries():
    problem = example("quartic")
    assert r"f(t) &= \left(t^{2} - 1\right)" in problem._repr_markdown_()
    assert r"$\alpha = 1440/53$ at $\eta = 40$" in certify.bound(problem, "alpha", eta=40)._repr_markdown_()
    assert certify.prove(problem, "rho <= 19")._repr_markdown_().startswith("**✗ refuted**")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FLAGS, "-o", "r.docx"], "ends in .md"),
        ([*FLAGS, "-o", "missing/r.md"], "does not exist"),
        ([*FLAGS, "-o", "r.md", "--fragment"], "a fragment is LaTeX"),
        ([*FLAGS, "-o", "r.md", "--certificate", "r.md"], "different files"),
        (["absent.json", "-o", "r.md"], "no file is named"),
        (["absent.json", "-o", "r.md", "--eta", "3"], "--eta goes with a problem"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["report", *arguments]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_false_certificate_gives_no_report_and_spares_the_old_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = stored(certify.bound(example("quartic"), "rho"))
    document["claims"][0]["upper"] = "19"
    (tmp_path / "false.json").write_text(json.dumps(document))
    (tmp_path / "r.md").write_text("old")
    assert run(["report", "false.json", "-o", "r.md"]) == 1
    assert (tmp_path / "r.md").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_the_command_takes_an_expression_and_saves_its_certificate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["report", *FLAGS, "--step", "0.1", "-o", "r.md", "--certificate", "c.json"]) == 0
    assert "**Proved:** GDA with $s = 0.1$" in (tmp_path / "r.md").read_text("utf-8")
    assert (tmp_path / "c.json").read_bytes() == next(tmp_path.glob("certificate-*.json")).read_bytes()
