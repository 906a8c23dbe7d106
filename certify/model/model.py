"""A problem in the form that proofs are about: an exact function and an exact region."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.polynomial import Poly
from certify.algebra.ranges import Range, Ranges, intersect
from certify.algebra.rounding import decimal
from certify.algebra.smooth import Smooth
from certify.errors import InputError, Unsupported
from certify.model.expansion import (
    natural_origin,
)
from certify.model.field import Field
from certify.model.forms import Forms
from certify.model.graph_function import field_of
from certify.model.lowering import Lowering
from certify.model.polynomial_field import PolynomialField
from certify.model.region import Region, inequalities_of
from certify.model.task import MAX_AXES, Condition, Task
from certify.problem import Interval, Problem

_WHOLE_LINE = Interval(None, None, None, None)


def _is_worth_cutting(needed: set[int], cut: set[int]) -> bool:
    return not needed.isdisjoint(cut) and len(needed | cut) <= MAX_AXES


class Model(Forms):
    """Adds the region, its points, and the tasks that a condition sets on it."""

    def __init__(self, problem: Problem, patience: float = 1, poll: Callable[[], None] = lambda: None) -> None:
        """Long calculations about the model call `poll` between their steps. It may stop them, by raising."""
        super().__init__(problem, patience)
        self.poll = poll
        try:
            margins = [
                (test, margin) for test in problem.where for margin in Lowering(problem, self.ring).margins(test)
            ]
        except Unsupported as reason:
            raise InputError(f"the problem is too large: {reason}") from None
        for test, margin in margins:
            if self.ring.coordinates_of([Poly.generator(i) for i in margin.generators if i in self.ring.atoms]):
                raise InputError(f"region: `{test.text}` is not a polynomial inequality")
        # A constrained variable that the region leaves out is examined where it is feasible.
        sides = [self.feasible_box[i] if i in problem.unlisted else side for i, side in enumerate(problem.box)]
        intervals = (*sides, *problem.ranges.values())
        # An end such as pi is rounded outward for proofs (`region`) and inward for points and balls (`inner_box`).
        self.inner_box: tuple[Range, ...] = tuple((side.inner_lower, side.inner_upper) for side in intervals)
        self.strict = tuple(margin for test, margin in margins if test.operator in ("<", ">"))
        outer = Region(tuple((side.lower, side.upper) for side in intervals))
        with np.errstate(all="ignore"):
            cut = outer.cut(self.ring, [margin for _, margin in margins])
            if cut.is_plainly_empty(self.ring):
                raise InputError("region: no point satisfies all of its inequalities")
        # Theorems speak of every value of a parameter, so `where` never narrows its range.
        self._set_sides = [inequalities_of(one) for one in problem.examined_sets]
        where = dict.fromkeys((*cut.where, *(poly for sides in self._set_sides for poly in sides)))
        self.region = Region(cut.box[: self.size] + outer.box[self.size :], tuple(where), problem.examined_sets)
        self.ring.origin = [self._origin(index) for index in range(self.ring.dimension)]
        self._tasks: dict[tuple[Condition, Region], list[Task]] = {}

    @cached_property
    def feasible_box(self) -> list[Interval]:
        """For each variable, its side of the least box that holds the feasible set."""
        sides = [_WHOLE_LINE] * self.size
        for constraint in self.problem.constraints:
            low, high = (fmpq(0), fmpq(1)) if constraint.radius is None else (-constraint.radius, constraint.radius)
            for place, index in enumerate(constraint.indices):
                sides[index] = constraint.box[place] if constraint.kind == "box" else Interval(low, high, low, high)
        return sides

    def _origin(self, index: int) -> float:
        low, high = (float(ends[index]) for ends in self.region.float_box)
        if high - low < float("inf"):
            return low / 2 + high / 2 if abs(low + high) > 4 * (high - low) else 0.0
        return natural_origin(self.whole, index) if self.has_objective and self.is_expanded else 0.0

    @cached_property
    def field(self) -> Field:
        """Polynomials cancel exactly, and so enclose more tightly. The graph is quicker once they are long."""
        if self.smooth_part.is_expanded:
            field = PolynomialField(self)
            if field.is_short or self.smooth_graph is None:
                return field
        return field_of(self._require_smooth_graph())

    @cached_property
    def everywhere(self) -> Region:
        """All values of the variables, with the parameters in their ranges."""
        return Region(((None, None),) * self.size + self.region.box[self.size :])

    def tasks(self, condition: Condition, region: Region) -> list[Task]:
        """The condition on each smooth piece. Kinks that touch the region are left out; the others are affine there."""
        condition = self.meaning(condition)
        if (condition, region) not in self._tasks:
            self._tasks[condition, region] = self._make_tasks(condition, region)
        return self._tasks[condition, region]

    def _make_tasks(self, condition: Condition, region: Region) -> list[Task]:
        touching, ranges = set(self.kinks_on(region)), Ranges(self.ring, region.box)
        rising = [k.argument * k.jump for k in self.kinks if k not in touching and (ranges.of(k.argument)[0] or 0) > 0]
        if self.has_pieces(region) and self.smooth_part.is_expanded:
            pieces = [piece for piece in self.pieces(region) if not piece.seam]
            formulas = [(Poly.sum([one.polys[0], *rising]),) if rising else one.polys for one in pieces]
            return [
                self.task(self._function(polys), condition, piece.region, len(pieces) > 1 or bool(touching))
                for polys, piece in zip(formulas, pieces)
            ]
        has_joins = self._require_smooth_graph().has_joins(*region.float_box)
        task = self.task(self._graph_function(Poly.sum(rising)), condition, region, has_joins or bool(touching))
        # Theorems take a lone task to be a single smooth formula, so one that stands for many pieces is listed twice.
        return [task, task] if has_joins else [task]

    def task(self, function: Smooth, condition: Condition, region: Region, piecewise: bool = False) -> Task:
        """Without the inequalities of a simplex or ball that could only add coordinates to subdivide."""
        if region.constraints:
            needed = set(condition.depends_on(function))
            idle = [sides for sides in self._set_sides if not _is_worth_cutting(needed, sides[0].generators)]
            dropped = {poly for sides in idle for poly in sides}
            region = replace(region, where=tuple(poly for poly in region.where if poly not in dropped))
        return Task(function, self.n, self.m, condition, region, piecewise, lambda: self.smooth_graph)

    def contains(self, point: Sequence[fmpq]) -> bool:
        """True only if the point lies in the region as typed."""
        if len(point) != self.ring.dimension:
            return False
        for value, (low, high) in zip(point, self.inner_box):
            if (low is not None and value < low) or (high is not None and value > high):
                return False
        for margin in self.region.where:
            least = self.value_at(margin, point)[0]
            if least is None or least < 0 or (least == 0 and margin in self.strict):
                return False
        return True

    def is_feasible(self, point: Sequence[fmpq]) -> bool:
        """True only if the point satisfies the problem's constraints."""
        for constraint in self.problem.constraints:
            values = [point[index] for index in constraint.indices]
            if constraint.radius is not None:
                feasible = sum(value**2 for value in values) <= constraint.radius**2
            elif constraint.kind == "simplex":
                feasible = sum(values) == 1 and min(values) >= 0
            else:
                sides = [(side.inner_lower, side.inner_upper) for side in constraint.box]
                feasible = all(intersect((value, value), side) == (value, value) for value, side in zip(values, sides))
            if not feasible:
                return False
        return True

    def value_at(self, poly: Poly, point: Sequence[fmpq]) -> Range:
        """Exact where the value is plainly rational."""
        with np.errstate(all="ignore"):
            return Ranges(self.ring, []).of(self.ring.substitute([poly], dict(enumerate(point)))[0])

    def format_point(self, point: Iterable[Any]) -> str:
        """For messages: the coordinates to six digits, cut short when there are many."""
        values = [decimal(value, "nearest") for value in point]
        named = [f"{name} = {value}" for name, value in zip(self.ring.names, values)]
        return ", ".join(named if len(named) <= 8 else [*named[:4], "...", named[-1]])
