"""Sum-of-squares identities that are small enough to check by hand."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq

from certify.algebra.polynomial import Poly
from certify.checker.checker import Fact
from certify.checker.lemma import Lemma, key_of
from certify.checker.rules.lifting import Variable
from certify.checker.rules.sos import Identity, SosProof, Square
from certify.conditions.curvature import Dominance
from certify.model.model import Model
from certify.model.task import Task
from certify.report import prose
from certify.report.content import regions
from certify.report.content.hypotheses import as_checked, stacked
from certify.report.content.notation import uses
from certify.report.document import Block, Code, Display, Inline, Line, Math, Paragraph, Strong, joined
from certify.report.linebreaks import equation
from certify.results.analysis import Analysis

_LARGEST_BASIS, _MOST_ROWS = 24, 16  # of one identity


def blocks(analysis: Analysis, proofs: Sequence[Lemma], most_rows: int) -> list[Block]:
    """`proofs` have all been checked. Those of dominance come first, as the hardest to see unaided."""
    lemmas = {(one.condition, one.region): one for one in proofs}
    pending = {key: one.proof for key, one in lemmas.items() if isinstance(one.proof, SosProof)}
    total, shown = len(pending), list[list[Block]]()
    facts = [fact for item in analysis.accepted for fact in item.facts if pending.keys() & fact.lemmas]
    # A condition is shown on its first set only, since its identity on another would be much the same.
    one_each = {fact.condition: fact for fact in reversed(facts)}
    ordered = sorted(one_each.values(), key=lambda fact: (not isinstance(fact.condition, Dominance), facts.index(fact)))
    for fact in ordered:
        for task in analysis.model.tasks(fact.condition, fact.region):
            proof = pending.pop(key_of(task), None)
            if proof and most_rows > 0 and sum(len(square.basis) for square in proof.squares) <= _LARGEST_BASIS:
                proved = replace(fact, bound=lemmas[key_of(task)].bound, strict=False)
                with np.errstate(all="ignore"):  # as in the checker: an unbounded range is no fault
                    identity = proof.identity(task, proved.bound)
                plain = _in_own_variables(identity, proof.variables) if identity.form else None
                if identity.form and (rows := plain or _rows(identity)) and len(rows) <= most_rows:
                    opening = _opening(analysis.model, proved, task, proof, plain is None, proved.bound > fact.bound)
                    shown.append([Paragraph(opening), Display(rows)])
                    most_rows -= len(rows) + 1
    if not shown:
        return []
    text = (
        r"Each identity below can be checked by expanding it. For an inequality $X \succeq Y$, the polynomial $p$ is "
        r"$v^\top (X - Y) v$, in an auxiliary vector $v$. It is nonnegative on the set, since it is written as squares "
        "times factors that are nonnegative there, plus multiples of any terms that vanish there. "
    )
    text += r"Each $\sigma_i$ is a sum of squares. " * uses(r"\\sigma", shown)
    text += f"Those printed are {len(shown)} of the {total} that were found." * (total > len(shown))
    return [Paragraph(prose.authored(text)), *(block for identity in shown for block in identity)]


def _opening(model: Model, fact: Fact, task: Task, proof: SosProof, is_scaled: bool, is_stronger: bool) -> Line:
    stated, sets = as_checked(model, fact, stacked(prose.exact(fact.bound))), regions.Sets(model)
    scaling = joined(_scaling(index, variable) for index, variable in enumerate(proof.variables))
    line: list[Inline] = [Strong("Identity for"), " ", Math(stated.latex), " on ", *sets.name(task.region)]
    line += [*prose.authored(f", where {stated.where}." if stated.where else "."), *sets.new_centres(), " "]
    line += ["This is stronger than the bound that is used. "] * is_stronger
    if isinstance(task.condition, Dominance) and (proof.stationary or proof.gain):
        line += _lifted(model, task.condition, proof)
    return [*line, *([" With ", *scaling, ":"] if scaling and is_scaled else [])]


def _lifted(model: Model, condition: Dominance, proof: SosProof) -> list[Inline]:
    """How the inverse in the Schur expression is avoided."""
    own, other, b, transposed = ("A", "C", "B", r"B^\top") if condition.side == "x" else ("C", "A", r"B^\top", "B")
    inner = rf"(\eta I + {other})"
    if not proof.gain:
        return prose.authored(
            rf"Its form is $u^\top {own} u + t^\top {inner} t$, where $v = (u, t)$; vanishing terms tie $t$ to $u$."
        )
    sign = "+" if condition.side == "x" else "-"
    entries = [regions.in_coordinates(model, Poly.collect(terms)) for row in proof.gain for terms in row]
    gain = f"$K = {entries[0]}$" if len(entries) == 1 and entries[0] else "the certificate's $K$"
    floor = rf"{own} {sign} {b} K {sign} K^\top {transposed} - K^\top {inner} K"
    return prose.authored(
        f"For any matrix $K$, completing the square gives $S_{condition.side} \\succeq X = {floor}$. Take {gain}, "
        f"and form $p$ with $X$ in place of $S_{condition.side}$."
    )


def _scaling(index: int, variable: Variable) -> Line:
    value = regions.poly_latex(Poly.generator(index) * variable.scale + variable.center, _name)
    if re.fullmatch(r"[^\W\d]\w*(\[[0-9,]+\])?", variable.name):
        return [Math(f"{regions.coordinate_latex(variable.name)} = {value}")]
    return [Code(variable.name), " ", Math(f"= {value}")]


def _name(index: int) -> str:
    return f"v_{{{-index}}}" if index < 0 else f"w_{{{index + 1}}}"


def _factor(poly: Poly) -> str:
    latex = regions.poly_latex(poly, _name)
    if re.fullmatch(r"[vw]_\{[0-9]+\}", latex):
        return latex
    return "" if poly == Poly.of(1) else rf"\left({latex}\right)"


def as_squares(square: Square) -> list[tuple[fmpq, Poly]]:
    """Positive weights and polynomials whose weighted squares add up to b'Qb: the factorisation Q = LDL'."""
    rows, found = square.matrix().tolist(), []
    for k in range(len(rows)):
        pivot_row = rows[k]
        if pivot := pivot_row[k]:
            terms = ((tuple(sorted(monomial)), entry / pivot) for monomial, entry in zip(square.basis, pivot_row))
            found.append((pivot, Poly.collect(terms)))
            rows = [[a - row[k] * b / pivot for a, b in zip(row, pivot_row)] for row in rows]
    return found


def _sigma(square: Square) -> list[str]:
    """Writes the sum in two ways: as squares, and by its Gram matrix, whose numbers are shorter."""
    squares = " + ".join(
        f"{'' if weight == 1 else regions.fraction_latex(weight)} {_factor(root) or '1'}^{{2}}"
        for weight, root in as_squares(square)
    )
    size = range(len(square.basis))
    gram = r" \\ ".join(" & ".join(str(square.gram[max(i, j)][min(i, j)]) for j in size) for i in size)
    basis = r" \\ ".join(regions.poly_latex(Poly({tuple(sorted(key)): fmpq(1)}), _name) for key in square.basis)
    vector, matrix = (rf"\begin{{bmatrix}} {body} \end{{bmatrix}}" for body in (basis, gram))
    by_matrix = rf"{regions.fraction_latex(square.unit)} {vector}^{{\top}} {matrix} {vector}"
    return [squares or "0", *[by_matrix] * (len(size) <= 10)]  # amsmath allows ten columns


def _product(multiplier: Poly, square: Square) -> str:
    squares, factor = _sigma(square)[0], _factor(multiplier)
    return rf"{factor} \left({squares}\right)" if factor and len(as_squares(square)) > 1 else f"{squares} {factor}"


def _in_own_variables(identity: Identity, variables: Sequence[Variable]) -> list[tuple[str, str]] | None:
    """The rows with the proof's scaling undone, if they are then short. A reader need substitute nothing."""
    is_plain = all(re.fullmatch(r"(?![pv]\b)[^\W\d]\w*(\[[0-9,]+\])?", one.name) and one.scale for one in variables)
    if not is_plain or identity.vanishing or identity.weight != Poly.of(1):
        return None
    unscaled = {index: (Poly.generator(index) - one.center) * (1 / one.scale) for index, one in enumerate(variables)}
    is_scalar = min(identity.form.generators, default=0) >= -1

    def name(index: int) -> str:
        return regions.coordinate_latex(variables[index].name) if index >= 0 else "v" if is_scalar else _name(index)

    def primitive(poly: Poly) -> tuple[fmpq, str]:
        """A positive number, and LaTeX for the polynomial divided by it, which has coprime whole coefficients."""
        poly = poly.replace(unscaled)
        values = poly.terms.values()
        unit = fmpq(math.gcd(*(int(value.p) for value in values)), math.lcm(*(int(value.q) for value in values)))
        latex = regions.poly_latex(poly * (1 / unit), name)
        if len(values) == 2 and latex.startswith("-") and " + " in latex:
            latex = " - ".join(latex[1:].strip().split(" + ")[::-1])
        if latex == "1":
            return unit, ""
        return unit, latex if re.fullmatch(r"\w(_\{\w+\})?", latex) else rf"\left({latex}\right)"

    terms = []
    for multiplier, square in identity.squares:
        outer, factor = primitive(multiplier)
        for weight, root in as_squares(square):
            inner, base = primitive(root)
            size = outer * weight * inner**2
            parts = [regions.fraction_latex(size) * (size != 1), base and f"{base}^{{2}}", factor]
            terms.append(" ".join(filter(None, parts)) or "1")
    form = equation("p", regions.poly_latex(identity.form.replace(unscaled), name), most=2, indent=8)
    right = equation("", " + ".join(terms) or "0", most=2, indent=8)
    whole = equation("p", form[0][1][2:], right[0][1][2:], indent=8) if len(form) == len(right) == 1 else form + right
    return whole if form and right else None


def _rows(identity: Identity) -> list[tuple[str, str]] | None:
    """Returns None if any part does not fit."""
    right = [rf"{_factor(multiplier)} \sigma_{{{k}}}" for k, (multiplier, _) in enumerate(identity.squares, 1)]
    right += [f"{_factor(zero)} {_factor(cofactor)}" for zero, cofactor in identity.vanishing]
    form = equation("p", regions.poly_latex(identity.form, _name), indent=8)
    left = "" if identity.weight == Poly.of(1) else f"{_factor(identity.weight)} p"
    written_out = [_product(multiplier, square) for multiplier, square in identity.squares]
    in_full = " + ".join([*written_out, *right[len(written_out) :]]) or "0"
    if form and (rows := equation(left, in_full, most=1, indent=20)):
        return form + rows
    parts = [form, equation(left, " + ".join(right) or "0")]
    for k, (_, square) in enumerate(identity.squares, 1):
        ways = [equation(rf"\sigma_{{{k}}}", way, most=3, indent=8) for way in _sigma(square)]
        parts.append(next(filter(None, ways), []))
    rows = [row for part in parts for row in part]
    return rows if all(parts) and len(rows) <= _MOST_ROWS else None
