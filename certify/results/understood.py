"""The problem as it was understood: its formula, the shape of everything in it, and the region that was examined."""

from __future__ import annotations

from typing import Any

from flint import fmpq

from certify.algebra.ranges import Range
from certify.algebra.rounding import Direction, decimal
from certify.checker.phrases import number
from certify.model.model import Model

_LISTED_ENTRIES = 4  # of a variable whose entries have different intervals


def understood(model: Model) -> dict[str, Any]:
    """The result is ready for JSON."""
    problem = model.problem
    formulas = [node.text for node in problem.expressions]
    shapes = {name: list(value.shape) for name, value in problem.constants.items() if value.shape}
    values = {name: number(value[()]) for name, value in problem.constants.items() if not value.shape}
    values |= {name: node.text for name, node in problem.definitions.items()}
    values |= {f"{name}({', '.join(one.parameters)})": one.body.text for name, one in problem.functions.items()}
    return {
        **({"objective": formulas[0]} if model.has_objective else {"field": formulas}),
        "min": [variable.declaration for variable in problem.min],
        "max": [variable.declaration for variable in problem.max],
        "values": values,
        "shapes": shapes,
        "region": region_text(model),
        "constraints": constraints_text(model),
    }


def _interval(side: Range) -> str:
    """It is rounded inward, so that what is proved on the region holds on the region as printed."""

    def text(end: fmpq, direction: Direction) -> str:
        return number(end) if end.height_bits() < 40 else decimal(end, direction, 7)

    low, high = side
    return f"[{'-inf' if low is None else text(low, 'up')}, {'inf' if high is None else text(high, 'down')}]"


def _sides(name: str, coordinates: list[str], sides: list[Range]) -> list[str]:
    if all(side == sides[0] for side in sides):
        return [] if sides[0] == (None, None) else [f"{name} in {_interval(sides[0])}"]
    listed = [f"{one} in {_interval(side)}" for one, side in zip(coordinates, sides) if side != (None, None)]
    return listed if len(listed) <= _LISTED_ENTRIES else [*listed[:2], f"{len(listed) - 2} more entries of {name}"]


def region_text(model: Model) -> str:
    problem, box, parts, start = model.problem, list(model.region.box), [], 0
    for variable in (*problem.min, *problem.max):
        parts += _sides(variable.name, list(variable.coordinates), box[start : start + variable.size])
        start += variable.size
    parts += [f"{name} in {_interval(side)}" for name, side in zip(problem.ranges, box[start:])]
    parts += [comparison.text for comparison in problem.where]
    return ", ".join(parts) or "the whole space"


def constraints_text(model: Model) -> str:
    parts = []
    for constraint in model.problem.constraints:
        name = constraint.variable
        if constraint.kind == "box":
            coordinates = [model.problem.coordinates[index] for index in constraint.indices]
            parts += _sides(name, coordinates, [(side.lower, side.upper) for side in constraint.box])
        else:
            parts.append(
                f"{name} on a simplex" if constraint.radius is None else f"|{name}| <= {number(constraint.radius)}"
            )
    return ", ".join(parts)
