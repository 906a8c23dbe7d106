"""The objective, its field F and the Hessian blocks A, B and C: by coordinates, or by arrays when those are large."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import sympy

from certify.derivation.calculus import Calculus
from certify.derivation.lowering import Indices, Lowering
from certify.derivation.symbols import Symbols
from certify.derivation.tidying import size, tidy
from certify.errors import Unsupported
from certify.problem import Problem, Variable
from certify.problem.references import children
from certify.problem.syntax import Index, Node

_SHORT_AXIS = 3
_SHORT_INDEXED_AXIS = 12  # An objective that picks out single entries reads best in coordinates.
_SHORT_OBJECTIVE, _SIZE_PER_ENTRY = 200, 10  # Nested products of short arrays are still long when written out.
_LARGEST_FORMULA = 500_000


class Part(NamedTuple):
    """The entries of a block that belong to one variable, or one pair of variables."""

    entries: tuple[Any, ...]  # such as (w[i], d[j])
    rule: Any
    matrix: Any


@dataclass(frozen=True)
class Blocks:
    objective: Any  # None for a problem that gives its field
    has_joins: bool
    matrices: Mapping[str, Any]  # F, A, B and C; for a field, F and J
    parts: Mapping[str, tuple[Part, ...]]  # the same as rules for their entries; empty when they are in coordinates


def build_blocks(problem: Problem, symbols: Symbols) -> Blocks:
    longest = max((length for variable in problem.min + problem.max for length in variable.shape), default=1)
    picked = _entries_picked(problem)
    in_coordinates = longest <= (_SHORT_INDEXED_AXIS if picked else _SHORT_AXIS)
    lowering = Lowering(problem, symbols, max(longest, _SHORT_AXIS) if in_coordinates else 1)
    if problem.field:
        matrices, parts = (_field_by_coordinates if in_coordinates else _field_by_arrays)(problem, symbols, lowering)
        return Blocks(None, lowering.has_joins or matrices["F"].has(sympy.Abs), matrices, parts)
    objective = lowering.objective()
    if in_coordinates and longest > 1 and size(objective) > _SHORT_OBJECTIVE + _SIZE_PER_ENTRY * picked:
        in_coordinates, objective = False, Lowering(problem, symbols, 1).objective()
    build = _by_coordinates if in_coordinates else _by_arrays
    matrices, parts = build(problem, symbols, _writable(objective, "objective"))
    return Blocks(objective, lowering.has_joins or objective.has(sympy.Abs), matrices, parts)


def _entries_picked(problem: Problem) -> int:
    def nodes(node: Node) -> Iterator[Node]:
        yield node
        for child in children(node):
            yield from nodes(child)

    roots = [*problem.expressions, *problem.definitions.values(), *(f.body for f in problem.functions.values())]
    return sum(isinstance(node, Index) for root in roots for node in nodes(root))


def _by_coordinates(problem: Problem, symbols: Symbols, objective: Any) -> tuple[Any, Any]:
    x, y = (
        [_entry(symbols, variable, at) for variable in side for at in product(*map(range, variable.shape))]
        for side in (problem.min, problem.max)
    )
    calculus = Calculus(symbols, "i")
    gradient = {z: tidy(slope) for z, slope in calculus.by_coordinate(objective).items()}
    hessian = {z: calculus.by_coordinate(slope) for z, slope in gradient.items()}

    def block(rows: list[Any], columns: list[Any], sign: int) -> Any:
        column_of = {z: column for column, z in enumerate(columns)}
        entries = {}
        for row, first in enumerate(rows):
            for second, value in hessian.get(first, {}).items():
                if second in column_of and rows is not columns:
                    entries[row, column_of[second]] = tidy(sign * value)
                elif column_of.get(second, -1) >= row:
                    entries[row, column_of[second]] = entries[column_of[second], row] = tidy(sign * value)
        return _explicit(len(rows), len(columns), entries)

    field = sympy.ImmutableMatrix([gradient.get(z, 0) for z in x] + [-gradient.get(z, 0) for z in y])
    matrices = {"F": field, "A": block(x, x, 1), "B": block(x, y, 1), "C": block(y, y, -1)}
    return matrices, {}


def _by_arrays(problem: Problem, symbols: Symbols, objective: Any) -> tuple[Any, Any]:
    slopes, variables = Calculus(symbols, "i").by_variable(objective), problem.min + problem.max
    gradient = {v: tidy(slopes.get(symbols.variables[v.name], sympy.S.Zero)) for v in variables}
    second = Calculus(symbols, "j")
    hessian = {variable: second.by_variable(slope) for variable, slope in gradient.items()}
    return _assembled(
        F=[[_part(symbols, slope if u in problem.min else -slope, u)] for u, slope in gradient.items()],
        A=_derivatives(symbols, hessian, problem.min, problem.min),
        B=_derivatives(symbols, hessian, problem.min, problem.max),
        C=_derivatives(symbols, hessian, problem.max, problem.max, sign=-1),
    )


def _derivatives(
    symbols: Symbols,
    slopes: Mapping[Variable, Any],
    rows: Sequence[Variable],
    columns: Sequence[Variable],
    sign: int = 1,
) -> list[list[Part]]:
    """`slopes` holds the nonzero derivatives of each row's rule."""
    return [
        [_part(symbols, tidy(sign * slopes[u].get(symbols.variables[v.name], sympy.S.Zero)), u, v) for v in columns]
        for u in rows
    ]


def _field_by_coordinates(problem: Problem, symbols: Symbols, lowering: Lowering) -> tuple[Any, Any]:
    places = [
        (place, variable, tuple(map(sympy.Integer, at)))
        for place, variable in enumerate(problem.min + problem.max)
        for at in product(*map(range, variable.shape))
    ]
    field, calculus = [_writable(lowering.field(place, at), "field") for place, _, at in places], Calculus(symbols, "i")
    column = {_entry(symbols, variable, at): k for k, (_, variable, at) in enumerate(places)}
    entries = {
        (row, column[z]): tidy(slope)
        for row, entry in enumerate(field)
        for z, slope in calculus.by_coordinate(entry).items()
    }
    jacobian = _explicit(len(field), len(field), entries)
    return {"F": sympy.ImmutableMatrix(field), "J": jacobian}, {}


def _field_by_arrays(problem: Problem, symbols: Symbols, lowering: Lowering) -> tuple[Any, Any]:
    variables, calculus = problem.min + problem.max, Calculus(symbols, "j")
    field = {
        u: _writable(lowering.field(place, symbols.free_indices("i", len(u.shape))), "field")
        for place, u in enumerate(variables)
    }
    slopes = {u: calculus.by_variable(rule) for u, rule in field.items()}
    return _assembled(
        F=[[_part(symbols, rule, u)] for u, rule in field.items()],
        J=_derivatives(symbols, slopes, variables, variables),
    )


def _writable(expression: Any, what: str) -> Any:
    if size(expression) > _LARGEST_FORMULA:
        raise Unsupported(f"the {what} is too large to write out as a formula.")
    return expression


def _explicit(rows: int, columns: int, entries: Mapping[tuple[int, int], Any]) -> Any:
    sparse = sympy.ImmutableSparseMatrix(rows, columns, entries)
    return sparse if rows * columns > 400 else sympy.ImmutableMatrix(sparse)


def _entry(symbols: Symbols, variable: Variable, at: Indices) -> Any:
    symbol = symbols.variables[variable.name]
    return symbol[at] if at else symbol


def _part(symbols: Symbols, rule: Any, rows: Variable, columns: Variable | None = None) -> Part:
    """Without `columns`, the part is a vector. In its matrix, a matrix variable takes one index, along its rows."""
    entries, flattened = [], dict[Any, Any]()
    for letter, variable in (("i", rows), ("j", columns)):
        if variable is not None:
            indices = symbols.free_indices(letter, len(variable.shape))
            entries.append(_entry(symbols, variable, indices))
            if len(indices) == 2:
                flat, width = symbols.index(letter), variable.shape[1]
                flattened.update(zip(indices, (sympy.floor(flat / width), sympy.Mod(flat, width))))
    shape = rows.size, 1 if columns is None else columns.size
    function = sympy.Lambda((symbols.index("i"), symbols.index("j")), rule.xreplace(flattened))
    return Part(tuple(entries), rule, sympy.ZeroMatrix(*shape) if rule == 0 else sympy.FunctionMatrix(*shape, function))


def _assembled(**grids: list[list[Part]]) -> tuple[Any, Any]:
    """The matrices and the parts of `Blocks`, from each matrix's rows of parts."""
    matrices, parts = {}, {}
    for name, rows in grids.items():
        parts[name] = tuple(part for row in rows for part in row)
        blocks = [[part.matrix for part in row] for row in rows]
        matrices[name] = blocks[0][0] if len(parts[name]) == 1 else sympy.BlockMatrix(blocks)
    return matrices, parts
