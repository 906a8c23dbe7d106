"""Rigorous evaluation at a point: the side of a bracket that refutes."""

from __future__ import annotations

from contextlib import suppress

import msgspec
import numpy as np
from flint import fmpq

from certify.algebra.affine import Affine, middle_and_radius
from certify.algebra.definite import to_floats
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.ranges import Range, Ranges, float_ends
from certify.algebra.rounding import exact
from certify.algebra.smooth import Smooth
from certify.checker.claim import Vector
from certify.checker.domain import is_defined_at, open_needs
from certify.conditions.curvature import Curvature, HessianBound
from certify.errors import Rejected, Unsupported, insist
from certify.model.graph_function import GraphFunction
from certify.model.jets import BoxJet, ExactJet, Jet, rational
from certify.model.model import Model
from certify.model.pieces import switches
from certify.model.region import Region
from certify.model.task import Condition, Task

EXACT_SIZE = 24  # beyond this many variables, rational matrices cost more than they give
_MOST_CHORD_PARTS = 256
_NO_LENGTH = "the witness's direction has no positive length"


class Witness(msgspec.Struct, tag="point", tag_field="kind", frozen=True, forbid_unknown_fields=True):
    """At `point`, v'Mv <= t v'Nv with v = `direction`, for the quantity's condition number `condition`."""

    point: Vector
    direction: Vector
    condition: int = 0

    def question(self, conditions: list[Condition]) -> object:
        """All on which `ceiling` depends."""
        insist(0 <= self.condition < len(conditions), "the witness names a condition that does not exist")
        # Integers hash far faster than rationals do.
        point, direction = (tuple((value.p, value.q) for value in one) for one in (self.point, self.direction))
        return point, direction, conditions[self.condition]

    def ceiling(self, model: Model, conditions: list[Condition]) -> fmpq:
        """A bound that no true t exceeds."""
        return self.enclosure(model, conditions)[1]

    def enclosure(self, model: Model, conditions: list[Condition]) -> tuple[fmpq, fmpq]:
        """Ends for the quotient whose upper end is the ceiling. They are equal unless floats were used."""
        return model.objective.cached(("witness", self.question(conditions)), lambda: self._enclose(model, conditions))

    def sharper_ceiling(self, model: Model, conditions: list[Condition]) -> fmpq:
        """Slower, and lower by more than `ceiling` differs between machines."""
        task = self._task(model, conditions)
        return self._quotient(task, _PointJet(task, model, self.point))[1]

    def _task(self, model: Model, conditions: list[Condition]) -> Task:
        insist(model.contains(self.point), "the witness lies outside the region")
        for task in model.tasks(conditions[self.condition], model.region)[:1]:
            if not task.function.is_expanded:
                _require_smooth_at(model, self.point)
                return task
        insist(is_defined_at(model, self.point), "the objective is not proved to be defined at the witness")
        return _piece_at(model, conditions[self.condition], self.point)

    def _enclose(self, model: Model, conditions: list[Condition]) -> tuple[fmpq, fmpq]:
        task = self._task(model, conditions)
        lower, upper = float_ends([(value, value) for value in self.point])
        if isinstance(task.function, GraphFunction) and isinstance(task.condition, Curvature | HessianBound):
            needed = task.condition.coordinates(model.n, model.m)[0]
            insist(len(self.direction) == len(needed), "the witness's direction has the wrong length")
            vector = np.zeros(model.size)  # Any direction will do, so the nearest floats are taken as exact.
            vector[needed.start : needed.stop] = to_floats(np.array(self.direction, dtype=object))
            form, length = task.function.enclose_curvature(lower, upper, vector), Enclosure.point(vector[None])
            return _quotient_ends((form if task.condition.sign > 0 else -form).ends(), (length * length).sum(1).ends())
        if model.size <= EXACT_SIZE * (8 if isinstance(task.condition, Curvature) else 1):
            with suppress(Unsupported):
                return self._quotient(task, ExactJet(task, self.point))
        return self._quotient(task, BoxJet(task, lower[None], upper[None]))

    def _quotient(self, task: Task, jet: Jet) -> tuple[fmpq, fmpq]:
        if isinstance(jet, ExactJet):  # Give up before any product of irrational entries.
            rational(jet.hessian if task.function.is_scalar else jet.jacobian)
        matrix, metric = task.condition.ceiling(jet)
        insist(len(self.direction) == matrix.shape[-1], "the witness's direction has the wrong length")
        v = jet.constant(np.array(self.direction, dtype=object)[:, None])
        forms = v.mT @ matrix @ v, v.mT @ (v if metric is None else metric @ v)
        if not isinstance(jet, ExactJet):
            return _quotient_ends(*(form.ends() for form in forms))
        top, bottom = (fmpq(rational(form)[0, 0]) for form in forms)
        insist(bottom > 0, _NO_LENGTH)
        return top / bottom, top / bottom


def _quotient_ends(top: tuple[Floats, Floats], bottom: tuple[Floats, Floats]) -> tuple[fmpq, fmpq]:
    ends = np.array([top, bottom]).reshape(2, 2)
    insist(np.isfinite(ends).all(), "the condition has no finite enclosure at the witness")
    values, lengths = ([exact(end) for end in row] for row in ends.tolist())
    insist(min(lengths) > 0, _NO_LENGTH)
    quotients = [value / length for value in values for length in lengths]
    return min(quotients), max(quotients)


def _require_smooth_at(model: Model, point: Vector) -> None:
    """On the graph with its kinks, so that the Hessian at the point is the objective's."""
    lower, upper = float_ends(_box_around(point, point))
    insist(not model.graph.rough_part(lower, upper), "the objective is not proved to be smooth at the witness")
    insist(not model.graph.has_joins(lower, upper), "the witness lies on a join between pieces")


class _PointJet(BoxJet):
    """Each derivative is evaluated in rationals as far as it can be, and only then rounded."""

    def __init__(self, task: Task, model: Model, point: Vector) -> None:
        lower, upper = float_ends([(value, value) for value in point])
        super().__init__(task, lower[None], upper[None])
        self._ranges = Ranges(model.ring, _box_around(point, point))

    def derivative(self, function: Smooth, order: int) -> Affine:
        ranges = [self._ranges.of(entry) for entry in (*function.entries(order).values(), Poly.of(0))]
        (middle, radius), layout = middle_and_radius(*float_ends(ranges)), function.layout(order)
        return Affine(middle[layout][None, ..., None], radius[layout][None])


def _piece_at(model: Model, condition: Condition, point: Vector) -> Task:
    """The piece that holds the point strictly inside its joins, where its Hessian is the objective's."""
    region = model.region
    for task in model.tasks(condition, region):
        joins = [side for side in task.region.where if side not in region.where]
        clear = all((model.value_at(side, point)[0] or 0) > 0 for side in joins)
        if clear and is_off_joins(model, point):
            return task
    raise Rejected("the witness lies on a join between pieces")


def is_off_joins(model: Model, point: Vector) -> bool:
    sides = [model.value_at(switch, point) for switch in switches(model.ring, model.formulas).values()]
    return all((low or 0) > 0 or (high or 0) < 0 for low, high in sides)


class Chord(msgspec.Struct, tag="chord", tag_field="kind", frozen=True, forbid_unknown_fields=True):
    """Weak convexity bounds how far the objective rises above a chord, with no need of derivatives.

    The ends differ in min variables alone or in max variables alone.
    """

    start: Vector
    end: Vector

    @property
    def point(self) -> Vector:
        return tuple((a + b) / 2 for a, b in zip(self.start, self.end))

    def question(self, conditions: list[Condition]) -> object:
        return self, tuple(conditions)

    def ceiling(self, model: Model, conditions: list[Condition]) -> fmpq:
        insist(all(isinstance(condition, Curvature) for condition in conditions), "a chord only bounds rho")
        insist(len(self.start) == len(self.end), "the chord's ends differ in length")
        points = (self.start, self.point, self.end)
        insist(all(model.contains(p) and is_defined_at(model, p) for p in points), "the chord leaves the region")
        moved = [index for index, (a, b) in enumerate(zip(self.start, self.end)) if a != b]
        insist(
            moved and (moved[-1] < model.n or model.n <= moved[0] <= moved[-1] < model.size), "the chord mixes sides"
        )
        insist(_is_defined_along(model, self.start, self.end), "the objective is not proved to be defined on the chord")
        insist(_holds_chord(model, self.start, self.end), "the chord is not proved to stay in the region")
        signed = model.whole if moved[0] < model.n else -model.whole
        (_, first), (middle, _), (_, last) = (model.value_at(signed, point) for point in points)
        if first is None or middle is None or last is None:
            raise Rejected("the objective has no finite enclosure on the chord")
        return 4 * (first + last - 2 * middle) / sum((a - b) ** 2 for a, b in zip(self.start, self.end))


def _box_around(start: Vector, end: Vector) -> list[Range]:
    return [(min(a, b), max(a, b)) for a, b in zip(start, end)]


def _is_defined_along(model: Model, start: Vector, end: Vector) -> bool:
    """The chord is halved until, on the box around each part, every need is met or belongs to an unused branch."""
    parts = [(start, end)]
    for _ in range(_MOST_CHORD_PARTS):
        start, end = parts.pop()
        if next(open_needs(model, Region(tuple(_box_around(start, end)))), None) is not None:
            middle = Chord(start, end).point
            parts += [(start, middle), (middle, end)]
        if not parts:
            return True
    return False


def _holds_chord(model: Model, start: Vector, end: Vector) -> bool:
    ranges = Ranges(model.ring, _box_around(start, end))
    return all((ranges.of(side)[0] or 0) > 0 for side in model.region.where)
