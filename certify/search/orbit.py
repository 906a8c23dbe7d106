"""Looks for polygons that trap the planar flow z' = -F away from every stationary point that could attract it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from certify.algebra.functions import Floats
from certify.checker.theorems.orbit import PeriodicOrbit, Polygon, box_of_polygon, is_crossed
from certify.checker.theorems.stationary import Point, box_around
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.errors import Rejected, Unsupported
from certify.model.region import Region
from certify.provers.witnesses import floats_of
from certify.search.balls import directions
from certify.search.context import Context, Findings
from certify.search.rationals import rounded
from certify.search.stationary import proved_points, subdivide

_CORNERS = 96
_LEVELS = 32
_PUSHES = 0.5 * 0.6 ** np.arange(9)  # A fitted curve keeps one of these radial drifts per radian against the flow.
_CENTERS = 3


def find(context: Context) -> Findings:
    findings, rho = Findings(), context.proved("rho")
    if (context.model.n, context.model.m) != (1, 1) or (rho is not None and rho < 0):
        return findings  # With rho < 0 the flow shrinks areas, and so has no cycle.
    points, seen = proved_points(context), False
    with np.errstate(all="ignore"), context.search.limited(context.effort, solver=False):
        # A cycle goes round a point with det J > 0.
        frames = [frame for point in points if np.linalg.det((frame := _Frame(context, point)).jacobian) > 0]
        for frame in sorted(frames, key=lambda frame: not frame.repels)[:_CENTERS]:
            for outer, inner in frame.traps():
                seen = seen or inner is not None
                with suppress(Rejected, Unsupported):
                    findings.accepted.append(context.search.accept(_claim(context, frame.point, outer, inner, points)))
                    return findings
    if seen:
        findings.notes.append("The flow seems to cycle, though that is not proved: try `certify simulate`.")
    return findings


def _claim(
    context: Context, middle: Point, outer: Polygon, inner: Polygon | None, points: Sequence[Point]
) -> PeriodicOrbit:
    model, center = context.model, middle.center
    smooth = SmoothBox(context.search.checker, box_of_polygon(model, center, outer))
    within = [point for point in points if Region(box_around(model, point.center, point.radius)).within(smooth.region)]
    if inner is None and not all(_Frame(context, point).repels for point in within):
        raise Unsupported("the polygon may hold a point that does not repel")
    sides = [(outer, True)] if inner is None else [(outer, True), (inner, False)]
    corners = max(len(polygon) for polygon, _ in sides)
    for splits in (max(1, segments // corners) for segments in (128, 1024, 4096)):
        if all(is_crossed(smooth, center, polygon, splits, inward) for polygon, inward in sides):
            if tree := subdivide(context, smooth, within)[0]:
                return PeriodicOrbit(
                    center, outer, tuple(Point(p.center, p.radius) for p in within), tree, splits, inner
                )
            break
    raise Unsupported("the polygon is not proved to trap the flow")


class _Frame:
    """Polar coordinates around a stationary point, in which the region's box is a square.

    A curve is the logarithm of its radius at evenly spaced angles, anticlockwise.
    """

    def __init__(self, context: Context, point: Point) -> None:
        self.field, self.point, self.sides = context.field, point, context.model.inner_box[:2]
        self.center, chart = floats_of(point.center), context.field.chart
        self.half = chart.half[:2] if chart.bounded[:2].all() else np.ones(2)
        self.jacobian = self.field.jacobian(self.center[None])[0]
        self.repels = bool(np.trace(self.jacobian) < 0 < np.linalg.det(self.jacobian))
        self.clearance = np.concatenate([chart.upper[:2] - self.center, self.center - chart.lower[:2]]) / np.tile(
            self.half, 2
        )

    def traps(self) -> Iterator[tuple[Polygon, Polygon | None]]:
        """Outer polygons and holes, simplest first."""
        if not self.clearance.min() > 0:
            return
        discs = np.tile(_levels(self.clearance.min())[:, None], _CORNERS)
        if self.repels and not any(None in side for side in self.sides):
            (left, right), (bottom, top) = ([end - c for end in side] for side, c in zip(self.sides, self.point.center))
            yield ((right, top), (left, top), (left, bottom), (right, bottom)), None
        if self.repels and (disc := self._best(discs, 1)) is not None:
            yield self._polygon(disc), None
        if not self._expands_somewhere(discs):
            return
        curves = self._fitted()
        if (outer := self._best(curves, 1)) is not None:
            stride = curves.shape[1] // len(outer)
            if (inner := self._best(curves[(curves[:, ::stride] < outer).all(axis=1)], -1)) is not None:
                yield self._polygon(outer), self._polygon(inner)

    def _offsets(self, curves: Floats) -> Floats:
        return np.exp(curves)[..., None] * directions(2, curves.shape[-1])

    def _points(self, offsets: Floats) -> Floats:
        return self.center + offsets.reshape(-1, 2) * self.half

    def _velocity(self, offsets: Floats) -> Floats:
        return (-self.field(self._points(offsets)) / self.half).reshape(offsets.shape)

    def _expands_somewhere(self, discs: Floats) -> bool:
        """By Bendixson's criterion, a cycle needs the divergence to take both signs."""
        traces = self.field.jacobian(self._points(self._offsets(discs[:, ::4]) * 1.4)).trace(axis1=1, axis2=2)
        return bool((traces > 0).any() and (traces < 0).any())

    def _best(self, curves: Floats, inward: int) -> Floats | None:
        """The curve in the region, cut to few corners, whose edges the flow crosses most steeply."""
        for corners in (_CORNERS * 2**power // 4 for power in range(5)):
            if not len(curves) or corners > curves.shape[1]:
                break
            coarse = curves[:, :: curves.shape[1] // corners]
            starts = self._offsets(coarse)
            edges = np.roll(starts, -1, axis=1) - starts
            flow = self._velocity(np.stack([starts, starts + edges / 2, starts + edges]))
            sines = inward * _cross(edges, flow) / np.linalg.norm(edges, axis=-1) / np.linalg.norm(flow, axis=-1)
            inside = (self.field.depth(self._points(starts)) > 0).reshape(coarse.shape).all(axis=1)
            slant = np.where(inside, np.nan_to_num(sines.min(axis=(0, 2))), 0.0)
            if slant.max() > 0.5 / corners:
                return coarse[slant.argmax()]
        return None

    def _turn(self, starts: Floats, pushes: Floats, steps: int) -> Floats:
        """One turn of the flow with a radial drift added, in the order of travel; NaN where it stops turning."""
        sense, width, path = (1 if self.jacobian[1, 0] < 0 else -1), 2 * np.pi / steps, [starts]
        rays = directions(2, 2 * steps) * (1, sense)

        def slope(logs: Floats, ray: Floats) -> Floats:
            flow = self._velocity(np.exp(logs)[..., None] * ray)
            turning = sense * _cross(ray, flow)
            return np.where(turning > 0, flow @ ray / turning, np.nan) + pushes

        for first, second in zip(rays[::2], rays[1::2]):
            path.append(path[-1] + width * slope(path[-1] + width / 2 * slope(path[-1], first), second))
        return np.stack(path, axis=-1)

    def _fitted(self) -> Floats:
        """Attracting cycles of the flow pushed outward and inward: the flow itself crosses them toward its own."""
        pushes = np.concatenate([_PUSHES, -_PUSHES])[:, None]
        starts = np.tile(_levels(self.clearance[0]), (len(pushes), 1))
        for steps in (_CORNERS, 4 * _CORNERS):
            paths = self._turn(starts, pushes, steps)
            gains = paths[..., -1] - starts
            closing = (gains[:, :-1] > 0) & (gains[:, 1:] <= 0)
            rows = np.flatnonzero(closing.any(axis=1))
            if not len(rows):
                return np.empty((0, steps))
            first = closing[rows].argmax(axis=1)
            low, high = starts[rows, first], starts[rows, first + 1]
            starts, pushes = np.linspace(2 * low - high, 2 * high - low, _LEVELS, axis=1), pushes[rows]
        before, after = gains[rows, first, None], gains[rows, first + 1, None]
        curves = (paths[rows, first + 1] * before - paths[rows, first] * after) / (before - after)
        return curves[:, :-1] if self.jacobian[1, 0] < 0 else curves[:, :0:-1]

    def _polygon(self, curve: Floats) -> Polygon:
        offsets = self._offsets(curve) * self.half
        return tuple(rounded(corner, np.abs(offsets).max(axis=0), 5) for corner in offsets)


def _levels(clearance: float) -> Floats:
    """Logarithms of radii to try."""
    return np.log(
        clearance * np.linspace(0.02, 0.999, _LEVELS) if clearance < np.inf else np.geomspace(0.01, 100, _LEVELS)
    )


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
