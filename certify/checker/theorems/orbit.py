"""A periodic orbit of the planar flow z' = -F, by the Poincare-Bendixson theorem."""

from __future__ import annotations

import numpy as np
from flint import fmpq

from certify.algebra.affine import Affine
from certify.algebra.definite import Rationals
from certify.algebra.ranges import intersect
from certify.checker.checker import Checker
from certify.checker.claim import Ball, Claim, Vector
from certify.checker.geometry import length_above, require_inside
from certify.checker.theorems.stationary import Point, require_zero, resting_jet
from certify.checker.theorems.stationary_cells import Box, SmoothBox
from certify.errors import insist
from certify.model.model import Model

MAX_SEGMENTS = 100_000
Polygon = tuple[Vector, ...]  # corners, anticlockwise, as offsets from the claim's centre


def _edges(polygon: Polygon) -> tuple[Rationals, Rationals, Rationals]:
    """Starts, ends and outward normals. Returns only if the polygon goes once round the centre, always advancing."""
    insist(polygon and all(len(corner) == 2 for corner in polygon), "a polygon needs corners in the plane")
    starts = np.array(polygon, dtype=object)
    ends = np.roll(starts, -1, axis=0)
    normals = (ends - starts)[:, ::-1] * np.array([1, -1], dtype=object)
    insist(((normals * starts).sum(axis=1) > 0).all(), "a polygon is not star-shaped about the centre")
    insist(((starts[:, 1] < 0) & (ends[:, 1] >= 0)).sum() == 1, "a polygon goes round more than once")
    return starts, ends, normals


def box_of_polygon(model: Model, center: Vector, polygon: Polygon) -> Box:
    sides = [(middle + min(offsets), middle + max(offsets)) for middle, offsets in zip(center, zip(*polygon))]
    return (*sides, *model.region.box[2:])


def is_crossed(smooth: SmoothBox, center: Vector, polygon: Polygon, splits: int, inward: bool) -> bool:
    """True only if the flow crosses every edge strictly, in that direction. The polygon lies in the box."""
    starts, ends, normals = _edges(polygon)
    count, shares = len(starts), np.array([[fmpq(splits - k, splits), fmpq(k, splits)] for k in range(splits + 1)])
    corners = Affine.of(np.hstack([starts, ends]) + np.array(center * 2, dtype=object)).reshape((count, 2, 2))
    low, high = (Affine.of(shares) @ corners).ends()
    lower, upper = (np.tile(side, (count * splits, 1)) for side in smooth.region.float_box)
    lower[:, :2] = np.maximum(lower[:, :2], np.minimum(low[:, :-1], low[:, 1:]).reshape(-1, 2))
    upper[:, :2] = np.minimum(upper[:, :2], np.maximum(high[:, :-1], high[:, 1:]).reshape(-1, 2))
    across = Affine.of(np.repeat(normals if inward else -normals, splits, axis=0)).reshape((len(lower), 1, 2))
    pieces = smooth.pieces(lower, upper, taylor=True)
    return all((missed | ((across @ jet.field).ends()[0][:, 0, 0] > 0)).all() for jet, missed in pieces)


def is_source(smooth: SmoothBox) -> bool:
    """True only if both eigenvalues of -J have positive real part: its trace and determinant are positive."""
    jacobian = resting_jet(smooth).jacobian
    (a, b), (c, d) = ([jacobian[..., i : i + 1, j : j + 1] for j in (0, 1)] for i in (0, 1))
    return bool((a + d).ends()[1].item() < 0 < (a @ d - b @ c).ends()[0].item())


class PeriodicOrbit(Claim, tag="periodic-orbit", frozen=True):
    """The flow has a periodic orbit within `outer`, and outside `inner` if that is given. No discrete method is meant.

    `tree` shows that `points` are all the zeros of F in the box round `outer`. Each edge is checked in `splits` parts.
    """

    center: Vector
    outer: Polygon
    points: tuple[Point, ...]
    tree: str
    splits: int
    inner: Polygon | None = None

    def check(self, checker: Checker) -> None:
        model = checker.model
        insist(model.size == len(self.center) == 2, "the theorem is about the plane")
        polygons = [self.outer] if self.inner is None else [self.outer, self.inner]
        insist(0 < self.splits * sum(map(len, polygons)) <= MAX_SEGMENTS, "the edges have too few or too many parts")
        for polygon in polygons:
            _edges(polygon)
        box = box_of_polygon(model, self.center, self.outer)
        insist(tuple(map(intersect, box[:2], model.inner_box)) == box[:2], "the polygon leaves the region")
        if model.region.where or model.problem.constraints:
            require_inside(checker, Ball(self.center, max(map(length_above, self.outer))))
        smooth = SmoothBox(checker, box)
        insist(is_crossed(smooth, self.center, self.outer, self.splits, True), "the flow may leave the outer polygon")
        if self.inner is not None:
            sides = zip(box[:2], box_of_polygon(model, self.center, self.inner))
            insist(all(a < c and d < b for (a, b), (c, d) in sides), "the hole is too large")  # type: ignore[operator]
            insist(is_crossed(smooth, self.center, self.inner, self.splits, False), "the flow may enter the hole")
        zeros = []
        for point in self.points:
            zero = require_zero(checker, point.center, point.radius)
            insist(self._is_in_hole(point) or is_source(zero), "a stationary point is not proved to repel")
            zeros.append(zero.region.box)
        smooth.require_no_others(self.tree, zeros)

    def _is_in_hole(self, point: Point) -> bool:
        """Its box is strictly on the inner side of every edge."""
        if self.inner is None:
            return False
        starts, _, normals = _edges(self.inner)
        offset = [a - b for a, b in zip(point.center, self.center)]
        clearance = (normals * (starts - np.array(offset, dtype=object))).sum(axis=1)
        return bool((clearance > np.abs(normals).sum(axis=1) * point.radius).all())

    def describe(self, model: Model) -> str:
        return "the flow z' = -F has a periodic orbit in the region (this is not a claim about a discrete method)"

    def argument(self) -> str:
        hole = " and every edge of an inner one outward" if self.inner else ""
        return (
            rf"The flow $\dot z = -F(z)$ crosses every edge of an outer polygon inward{hole}, so it never leaves the "
            r"compact set so bounded. A subdivision finds every stationary point of that set, and at each, if "
            r"any, both eigenvalues of $-J$ have positive real part. So the limit set of a path from the boundary "
            r"holds no stationary point, and by the Poincare-Bendixson theorem it is a periodic orbit."
        )
