"""A derivation laid out as titled equations, and those as terminal text, LaTeX and JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import sympy

from certify.derivation.printing import to_latex, to_text
from certify.derivation.tidying import size

_WIDTH = 100


@dataclass(frozen=True)
class Equation:
    """left = formula = value. The formula, in terms of the blocks, or the value may be None."""

    key: str
    title: str
    left_text: str
    left_latex: str
    formula: Any
    value: Any

    def sides(self, limit: int) -> list[Any]:
        """The formula and the value, where each exists. A value whose size is past `limit` is left out."""
        sides = [] if self.formula is None else [self.formula]
        return [*sides, self.value] if self.value is not None and size(self.value) <= limit else sides

    def summary(self) -> str:
        """A sentence to print if no side is left."""
        if not isinstance(self.value, sympy.MatrixBase) or self.value.shape == (1, 1):
            return "An expression that is too long to print here."
        rows, columns = self.value.shape
        kind = f"A vector of {rows} entries" if columns == 1 else f"A {rows} by {columns} matrix"
        return f"{kind}, with {len(self.value.values())} nonzero: too long to print here."


def as_text(equations: Iterable[Equation], notes: Sequence[str], limit: int) -> str:
    paragraphs = []
    for title, group in groupby(equations, lambda equation: equation.title):
        paragraphs.append("\n".join([title, *(line for equation in group for line in _lines(equation, limit))]))
    return "\n\n".join([*paragraphs, "\n".join(textwrap.fill(note, _WIDTH) for note in notes)]).rstrip()


def _lines(equation: Equation, limit: int) -> list[str]:
    left = f"  {equation.left_text}"
    lines = []
    for side in equation.sides(limit):
        if isinstance(side, sympy.MatrixBase) and side.shape != (1, 1):
            lines += _matrix_lines(left, equation.left_text, side)
        else:
            lines += _wrapped(f"{left} = ", to_text(side))
        left = " " * len(left)
    return lines or [f"{left}: {equation.summary()}"]


def _matrix_lines(left: str, name: str, matrix: Any) -> list[str]:
    """The matrix is laid out as a grid if that fits the width, and else with one entry to a line."""
    cells = [[to_text(entry) for entry in row] for row in matrix.tolist()]
    widths = [max(map(len, column)) for column in zip(*cells)]
    rows = ["[ " + "   ".join(map(str.ljust, row, widths)) + " ]" for row in cells]
    if len(left) + 3 + len(rows[0]) <= _WIDTH:
        return [f"{left} = {rows[0]}", *(" " * (len(left) + 3) + row for row in rows[1:])]
    symmetric = matrix.is_square and matrix == matrix.T
    lines = []
    for i, row in enumerate(cells):
        for j, cell in enumerate(row):
            if cell != "0" and not (symmetric and j < i):
                label = f"{name}[{i}]" if len(row) == 1 else f"{name}[{i},{j}]"
                lines += _wrapped(f"  {label} = {f'{name}[{j},{i}] = ' if symmetric and j > i else ''}", cell)
    return lines + [f"  Every other entry of {name} is 0."] * any("0" in row for row in cells)


def _wrapped(start: str, text: str) -> list[str]:
    """A line breaks before a sign, where there is one."""
    glued = text.replace(" + ", " +\0").replace(" - ", " -\0")
    lines = textwrap.wrap(
        glued, _WIDTH, initial_indent=start, subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in lines]


def as_latex(equations: Iterable[Equation], notes: Sequence[str], limit: int) -> str:
    rows = []
    for title, group in groupby(equations, lambda equation: equation.title):
        rows.append(rf"& \textbf{{{title}}}")
        for equation in group:
            sides = [f"= {to_latex(side)}" for side in equation.sides(limit)]
            first, *rest = sides or [rf": \text{{{equation.summary()}}}"]
            rows += [f"{equation.left_latex} &{first}", *(f" &{side}" for side in rest)]
    rows += [r"& \text{" + line.replace("_", r"\_") + "}" for note in notes for line in textwrap.wrap(note, _WIDTH)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def as_json(equation: Equation, limit: int) -> dict[str, Any]:
    sides = equation.sides(limit)
    value = sides[-1] if sides and sides[-1] is equation.value else None
    entries: Any = None if value is None else to_text(value)
    if isinstance(value, sympy.MatrixBase):
        entries = [[to_text(entry) for entry in row] for row in value.tolist()]
    return {
        "name": equation.key,
        "title": equation.title,
        "left": equation.left_text,
        "formula": None if equation.formula is None else to_text(equation.formula),
        "value": entries,
        "latex": " = ".join([equation.left_latex, *map(to_latex, sides)]) if sides else None,
    }
