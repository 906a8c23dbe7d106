"""Zeros of F: that each exists, what kind of point it is, and that there are no others."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import msgspec
import numpy as np
from flint import fmpq

from certify.algebra.affine import Affine, pad
from certify.algebra.enclosure import Enclosure
from certify.algebra.polynomial import Poly
from certify.algebra.ranges import Ranges, float_ends, intersect
from certify.algebra.rounding import exact, float_nearest, json_above
from certify.checker.checker import Checker
from certify.checker.claim import Ball, Claim, Vector
from certify.checker.geometry import require_inside
from certify.checker.kinds_of_point import KIND_WORDS, Kind, as_affine, is_saddle, kind_of
from certify.checker.phrases import place
from certify.checker.theorems.stationary_cells import TAYLOR_AXES, Box, SmoothBox, inverse, magnitude
from certify.conditions.curvature import Curvature
from certify.errors import insist
from certify.model.jets import BoxJet, ExactJet
from certify.model.model import Model
from certify.model.region import Region

_INTERIOR = fmpq(1, 10**30)  # any positive margin puts a point in the interior of the constraints
_FARTHEST = fmpq(10**308)


class Point(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """For each value of the parameters, exactly one zero of F is within `radius` of `center` in every coordinate."""

    center: Vector
    radius: fmpq  # 0 if the centre itself is the zero
    saddle: bool | None = None  # True: A > 0 and C > 0 there. False: one of them has a negative eigenvalue.
    kind: Kind | None = None

    @property
    def known_kind(self) -> Kind | None:
        return "saddle" if self.saddle else self.kind

    def kind_text(self) -> str:
        if self.saddle is False and self.kind is None:
            return "not a local saddle"
        only = self.kind == "minimax" and self.saddle is False
        return KIND_WORDS[self.known_kind] + " but not a local saddle" * only

    def to_json(self) -> dict[str, Any]:
        center = list(map(float_nearest, self.center))
        moved = max(abs(exact(near) - value) for near, value in zip(center, self.center))
        radius = json_above(self.radius + moved)
        return {"center": center, "radius": radius, "saddle": self.saddle, "kind": self.known_kind}


def box_around(model: Model, center: Vector, radius: fmpq) -> Box:
    insist(len(center) == model.size and radius >= 0, "a point has the wrong dimension or a negative radius")
    insist(all(abs(value) + radius < _FARTHEST for value in center), "a point is beyond the range of floats")
    return (*((value - radius, value + radius) for value in center), *model.region.box[model.size :])


def newton_bounds(smooth: SmoothBox, center: Vector) -> tuple[float, float]:
    """For one matrix Y, bounds in the maximum norm on Y F(center), and on I - Y J over the box."""
    gain, defect = smooth.defect(*(ends[None] for ends in smooth.region.float_box))
    lower, upper = (ends[None] for ends in float_ends(box_around(smooth.model, center, fmpq(0))))
    pieces = smooth.pieces(lower, upper, taylor=bool(smooth.model.problem.ranges))
    steps = [magnitude(gain @ jet.field) for jet, missed in pieces if not missed[0]]
    return float(np.max(steps)), float(pad(defect.sum(axis=2), 0.0, len(center)).max())


def _contracts_into_itself(step: float, contraction: float, radius: fmpq) -> bool:
    return contraction < 1 and step < np.inf and exact(step) <= (1 - exact(contraction)) * radius


def _holds_one_zero(smooth: SmoothBox, center: Vector, radius: fmpq) -> bool:
    if radius == 0:
        at = [*center, *map(Poly.generator, range(len(center), smooth.model.ring.dimension))]
        return not any(ExactJet(task, at).field.any() for task in smooth.tasks)
    return _contracts_into_itself(*newton_bounds(smooth, center), radius)


def require_zero(checker: Checker, center: Vector, radius: fmpq) -> SmoothBox:
    """Return only if the box holds exactly one zero of F. Nothing is asked about the region."""
    smooth = SmoothBox(checker, box_around(checker.model, center, radius))
    # Each method's claim about a point asks this again.
    found = checker.model.objective.cached(("zero", smooth.region), lambda: _holds_one_zero(smooth, center, radius))
    insist(found, "a box is not proved to hold exactly one stationary point")
    return smooth


def resting_jet(smooth: SmoothBox) -> BoxJet:
    """For the zero that the box holds, near which the objective must be smooth."""
    insist(len(smooth.tasks) == 1, "the point may lie on a join between pieces")
    task, dimension = smooth.tasks[0], len(smooth.region.box)
    active = range(dimension) if smooth.model.size < dimension <= TAYLOR_AXES else ()
    lower, upper = (ends[None] for ends in smooth.region.float_box)
    return task.function.cached(("resting", smooth.region), lambda: BoxJet(task, lower, upper, active))


def needs_formulas(model: Model) -> bool:
    """`Model.field` leaves out the kinks, and its enclosures lose track of parameters that range."""
    return bool(model.kinks or model.problem.ranges)


def jacobian_near(model: Model, box: Box) -> Enclosure:
    """On a box that is a little wider, and so is a neighbourhood of each point of this one."""
    lower, upper = Enclosure.between(*float_ends(box)).ends()
    return model.field.enclose_jacobian(lower[None], upper[None])[0]


def field_newton_bounds(model: Model, center: Vector, jacobian: Enclosure) -> tuple[float, float]:
    """As `newton_bounds`, from `Model.field` alone, which serves at any size."""
    gain = Enclosure.point(inverse(jacobian.middle[None]).middle[0])
    value = model.field.enclose(*(ends[None] for ends in float_ends(box_around(model, center, fmpq(0)))))
    defect = Enclosure.point(np.eye(model.size)) - gain @ jacobian
    step, contraction = (gain @ value.mT).size.max(), defect.size.sum(axis=1).max()
    return float(pad(step, 0.0, 1)), float(pad(contraction, 0.0, model.size + 1))


class Zero(NamedTuple):
    """The one zero z* of F in a box. For a and b near it, F(a) - F(b) = J (a - b) with some J in `jacobian`."""

    center: Vector
    radius: fmpq
    jacobian: Affine


def _zero_of_field(model: Model, center: Vector, radius: fmpq) -> Zero | None:
    jacobian = jacobian_near(model, box_around(model, center, radius))
    found = _contracts_into_itself(*field_newton_bounds(model, center, jacobian), radius)
    return Zero(center, radius, as_affine(jacobian)) if found else None


def require_stationary(checker: Checker, center: Vector, radius: fmpq) -> Zero:
    """Return only if the box holds exactly one zero of F, and lies in the region and inside any constraints."""
    model, box, zero = checker.model, box_around(checker.model, center, radius), None
    if radius > 0 and not needs_formulas(model):
        if ("zero", box) not in checker.memo:
            checker.memo["zero", box] = _zero_of_field(model, center, radius)
        zero = checker.memo["zero", box]
    if zero is None:
        smooth = require_zero(checker, center, radius)
        jacobian = resting_jet(smooth).jacobian if len(smooth.tasks) == 1 else jacobian_near(model, box)
        zero = Zero(center, radius, as_affine(jacobian))
    insist(tuple(map(intersect, box, model.inner_box))[: model.size] == box[: model.size], "a point leaves the region")
    for margin in model.region.where:
        least = Ranges(model.ring, box).of(margin)[0]
        insist(least is not None and (least > 0 if margin in model.strict else least >= 0), "a point fails `where`")
    if model.problem.constraints:
        require_inside(checker, Ball(center, model.size * radius + _INTERIOR))
    return zero


def classified(model: Model, zero: Zero) -> Point:
    """With all that is proved of its kind. A field that is no objective's has no kinds."""
    if not model.has_objective:
        return Point(zero.center, zero.radius)
    kind = kind_of(zero.jacobian, model.n)
    return Point(zero.center, zero.radius, kind == "saddle" or is_saddle(zero.jacobian, model.n), kind)


def core_box(model: Model, core: Ball | None) -> Box:
    """The region's box, cut down to the cube `core`."""
    cube = model.region.box if core is None else box_around(model, core.center, core.radius)
    return tuple(map(intersect, model.region.box, cube))


def points_outward(model: Model, core: Ball) -> bool:
    """True only if <F, z - center> keeps one strict sign on each half-space of the region beyond the cube."""
    slopes = model.objective.entries(1).items()
    product = Poly.sum((Poly.generator(i) - core.center[i]) * (g if i < model.n else -g) for (i,), g in slopes)
    box = model.region.box
    for index, (inner, outer) in enumerate(zip(core_box(model, core), box)):
        for side, beyond in enumerate([(outer[0], inner[0]), (inner[1], outer[1])]):
            if inner[side] != outer[side]:
                low, high = Ranges(model.ring, (*box[:index], beyond, *box[index + 1 :])).of(product)
                if not ((low or 0) > 0 or (high or 0) < 0):
                    return False
    return True


class StationaryPoints(Claim, tag="stationary-points", frozen=True):
    """Distinct zeros of F in the region. With `complete`, it has no others.

    `tree` subdivides the region's box, or the cube `core` within it. Without a tree, F is strongly monotone.
    """

    points: tuple[Point, ...]
    complete: bool = False
    tree: str | None = None
    core: Ball | None = None

    def check(self, checker: Checker) -> None:
        insist(self.points or self.complete, "the claim lists no point")
        boxes = []
        for point in self.points:
            zero = require_stationary(checker, point.center, point.radius)
            if point.saddle is not None or point.kind is not None:
                proved = classified(checker.model, zero)
                insist(point.saddle in (None, proved.saddle), "a saddle verdict is not proved")
                insist(point.kind in (None, proved.kind), "the kind of a point is not proved")
            boxes.append(box_around(checker.model, point.center, point.radius))
        insist(all(are_apart(*pair) for pair in combinations(self.points, 2)), "two of the points may be the same")
        if self.complete:
            self._require_complete(checker, boxes)

    def _require_complete(self, checker: Checker, boxes: Sequence[Box]) -> None:
        model = checker.model
        insist(not model.problem.constraints, "constraints can add solutions at which F is not zero")
        if self.tree is None:
            insist(self.points, "strong monotonicity does not show that there is no stationary point")
            for side in ("x", "y"):
                checker.require(Curvature(side), fmpq(0), Region(model.region.box), strict=True)
            return
        smooth = SmoothBox(checker, core_box(model, self.core))
        if self.core is not None:
            checker.admit(model.region)
            insist(not model.ring.has_switches, "a piecewise objective needs a bounded region")
            insist(points_outward(model, self.core), "F is not proved to be nonzero beyond the subdivided box")
        smooth.require_no_others(self.tree, boxes, model.region.where)

    def details(self) -> dict[str, Any]:
        return {"complete": self.complete, "points": [point.to_json() for point in self.points]}

    def describe(self, model: Model) -> str:
        count = len(self.points)
        each = ", for each value of the parameters" if model.problem.ranges else ""
        if not count:
            return f"the region holds no stationary point{each}"
        amount = f"{'exactly' if self.complete else 'at least'} {count} stationary point{'s' * (count > 1)}"
        places: dict[str, list[str]] = {}
        for point in sorted(self.points, key=lambda point: list(KIND_WORDS).index(point.known_kind)):
            places.setdefault(point.kind_text(), []).append(place(model, point.center, point.radius))
        if list(places) == [KIND_WORDS[None]]:
            return f"the region holds {amount}, {', '.join(places[KIND_WORDS[None]])}{each}"
        groups = [f"{', '.join(some)}, {'each ' * (len(some) > 1)}{kind}" for kind, some in places.items()]
        return f"the region holds {amount}{',' if count == 1 else ':'} {'; '.join(groups)}{each}"

    def argument(self) -> str:
        exists = (
            r"The certificate gives a box for each point, with centre $c$ and half-width $r$. Either $F(c) = 0$ "
            r"exactly, or there is a matrix $Y$ with "
            r"$\|I - YJ\|_\infty \leq q < 1$ on the box and $\|YF(c)\|_\infty \leq (1 - q)r$. Then "
            r"$z - YF(z)$ contracts the box into itself, and its one fixed point is the one zero of $F$ there. "
            r"The boxes are disjoint."
        )
        if any(point.saddle is not None or point.kind for point in self.points):
            exists += (
                r" Where $C \succ 0$ on a box, its point is a strict local saddle if $A \succ 0$, and a strict local "
                r"minimax point if $S = A + BC^{-1}B^T \succ 0$. A negative direction of $C$ or $S$ rules out both."
            )
        if not self.complete:
            return exists
        if self.tree is None:
            return rf"{exists} Since $A \succ 0$ and $C \succ 0$ on a box that holds the region, $F$ is one-to-one."
        beyond = r" Beyond the subdivided box, $\langle F(z), z - c\rangle \neq 0$." if self.core else ""
        return (
            f"{exists} On each cell of a subdivision, either $F$ has no zero in the region, or $F$ is one-to-one on "
            f"a box that holds both the cell and a listed point.{beyond}"
        )


def are_apart(first: Point, second: Point) -> bool:
    return any(abs(a - b) > first.radius + second.radius for a, b in zip(first.center, second.center))
