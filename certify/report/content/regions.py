"""Intervals, polynomials and the sets on which inequalities are proved, as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from flint import fmpq, fmpq_mat

from certify.algebra.definite import is_positive_definite
from certify.algebra.polynomial import Poly
from certify.algebra.ranges import Range
from certify.algebra.rounding import sqrt_above, sqrt_below
from certify.conditions.proximal import Norm
from certify.derivation import name_latex
from certify.model.model import Model
from certify.model.region import Region
from certify.report import prose
from certify.report.document import Inline, Line, Math, joined
from certify.report.linebreaks import LINE, width

_LARGEST_NORM = 3  # rows of a matrix that is printed


def interval_latex(low: fmpq | None, high: fmpq | None) -> str:
    """The ends are rounded inward, since what holds on an interval holds on a smaller one."""
    digits = 7
    while low is not None and high is not None and digits < 19 and 0 < (high - low) * 10 ** (digits - 2) < abs(high):
        digits += 3
    left = r"(-\infty" if low is None else "[" + prose.rounded(low, "up", digits)
    right = r"\infty)" if high is None else prose.rounded(high, "down", digits) + "]"
    return rf"\{{{prose.exact(low)}\}}" if low is not None and low == high else f"{left}, {right}"


def coordinate_latex(name: str) -> str:
    match = re.fullmatch(r"(\w+)(?:\[([0-9,]+)\])?", name)
    assert match
    return f"{{{name_latex(match[1])}}}_{{{match[2]}}}" if match[2] else name_latex(name)


def poly_latex(poly: Poly, name: Callable[[int], str]) -> str:
    """The coefficients are exact, and the order of the terms does not depend on how the polynomial was made."""
    terms = []
    for monomial, value in poly.terms.items():
        powers = sorted((name(index), len(list(copies))) for index, copies in groupby(monomial))
        factors = " ".join(base if power == 1 else f"{base}^{{{power}}}" for base, power in powers)
        size = "" if abs(value) == 1 and factors else fraction_latex(abs(value))
        terms.append((-len(monomial), factors, f"{'-' if value < 0 else '+'} {size} {factors}".replace("  ", " ")))
    return " ".join(term[2].strip() for term in sorted(terms)).removeprefix("+ ") or "0"


def fraction_latex(value: fmpq) -> str:
    return str(value) if value.q == 1 else rf"{'-' * (value < 0)}\frac{{{abs(value.p)}}}{{{value.q}}}"


def in_coordinates(model: Model, poly: Poly) -> str | None:
    """Returns None if the polynomial holds a function such as sin, or is long."""
    if any(index >= model.ring.dimension for index in poly.generators) or len(poly.terms) > 12:
        return None
    return poly_latex(poly, lambda index: coordinate_latex(model.ring.names[index]))


def is_feasible_set(model: Model) -> bool:
    """Whether the region that was examined is exactly the feasible set."""
    problem = model.problem
    return bool(problem.constraints) and not problem.where and len(problem.unlisted) == model.size


def norm_sentence(norm: Norm, defined: bool = False) -> Line:
    """Gives the matrix P, and says what its norm is unless that is `defined`."""
    rows = [[prose.exact(entry) for entry in row] for row in norm or ()]
    body = r" \\ ".join(map(" & ".join, rows[:_LARGEST_NORM]))
    matrix = rf"\begin{{bmatrix}} {body} \end{{bmatrix}}" if rows else "I"
    is_small = len(rows) <= _LARGEST_NORM and width(matrix) < LINE / 2
    value = f"$P = {matrix}$" if is_small else "$P$ is in the certificate"
    return prose.authored(f"Here {value}." if defined else rf"Here $\|v\|_P^2 = v^\top P v$, and {value}.")


class Sets:
    """Names regions. The centres of balls are numbered, so that each is printed once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._centres: dict[str, str] = {}  # by how each is printed
        self._given = 0

    def offset(self, variable: str, centre: Sequence[fmpq]) -> str:
        """LaTeX for the variable less the centre."""
        unused = f"c_{{{len(self._centres) + 1}}}"
        return f"{variable} - {self._centres.setdefault(prose.point('', centre), unused)}" if any(centre) else variable

    def new_centres(self) -> list[Inline]:
        """A sentence that gives those named since the last call."""
        new, self._given = list(self._centres.items())[self._given :], len(self._centres)
        points = joined([Math(name + centre)] for centre, name in new)
        return [" The centre is ", *points, "."] if points else []

    def name(self, region: Region) -> Line:
        model = self._model
        if region == model.everywhere:
            return ["the whole space"]
        if region == model.region:
            return [Math("R")]
        cuts = [poly for poly in region.where if poly not in model.region.where]
        # A ball stands for the box only if the box takes nothing from it.
        whole = next((poly for poly in cuts if _ellipsoid(model, poly, region)), None)
        is_within = region.box == model.region.box and set(model.region.where) <= set(region.where)
        box: Line = [Math("R")] if is_within else _box(model, region.box[: model.size])
        line = list(box if whole is None else self._inequality(whole))
        others = [poly for poly in cuts if whole is None or not _follows(poly, whole)]
        for place, poly in enumerate(others[:3]):
            line += [" and " if place else " with ", *self._inequality(poly)]
        within = prose.authored(", within $R$") if len(cuts) < len(region.where) and line[:1] != [Math("R")] else []
        return [*line, *[", and others"] * (len(others) > 3), *within]

    def _inequality(self, poly: Poly) -> Line:
        for sign in (1, -1):
            if found := _ellipsoid(self._model, poly * sign, self._model.everywhere):
                centre, square, is_round = found
                inner, outer = prose.rounded(sqrt_below(square), "down"), prose.rounded(sqrt_above(square), "up")
                length = rf"\|{self.offset('z', centre)}\|{'' if is_round else '_P'}"
                return [Math(rf"{length} \le {inner}" if sign > 0 else rf"{length} \ge {outer}")]
        latex = in_coordinates(self._model, poly)
        return [Math(rf"{latex} \ge 0") if latex and width(latex) < LINE / 2 else "a further inequality holds"]


def _follows(poly: Poly, known: Poly) -> bool:
    """True only if poly >= 0 wherever known >= 0."""
    gap = poly - known
    return not gap.generators and gap.terms.get((), 0) >= 0


def _box(model: Model, box: Sequence[Range]) -> list[Inline]:
    if all(low is not None and high is not None and (high - low) * 10**6 <= abs(high) for low, high in box):
        return ["a tiny box near ", Math(prose.point("z", [low for low, _ in box]))]
    if len(set(box)) == 1:
        return [Math(f"{interval_latex(*box[0])}^{{{len(box)}}}")]
    names = map(coordinate_latex, model.ring.names[:4])
    sides = joined([Math(rf"{name} \in {interval_latex(*side)}")] for name, side in zip(names, box))
    return sides if len(box) <= 4 else ["a box with ", *sides, ", and so on"]


def _ellipsoid(model: Model, poly: Poly, region: Region) -> tuple[tuple[fmpq, ...], fmpq, bool] | None:
    """c, r^2 and whether P = I, if poly is r^2 - (z - c)'P(z - c) and that ellipsoid lies in the region's box."""
    size = model.size
    if poly.degree != 2 or set(poly.generators) != set(range(size)):
        return None

    def entry(i: int, j: int) -> fmpq:
        return -poly.terms.get((min(i, j), max(i, j)), fmpq(0)) / (1 if i == j else 2)

    weights = fmpq_mat([[entry(i, j) for j in range(size)] for i in range(size)])
    if not is_positive_definite(np.array(weights.tolist(), dtype=object)):
        return None
    inverse, linear = weights.inv(), fmpq_mat([[poly.terms.get((i,), fmpq(0)) / 2] for i in range(size)])
    centre = (inverse * linear).entries()
    square = poly.terms.get((), fmpq(0)) + sum(c * b for c, b in zip(centre, linear.entries()))
    for i, (c, ends) in enumerate(zip(centre, region.box)):
        if square <= 0 or any(end is not None and (end - c) ** 2 < square * inverse[i, i] for end in ends):
            return None
    return tuple(centre), square, all(weights[i, j] == int(i == j) for i in range(size) for j in range(size))
