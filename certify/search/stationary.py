"""Turns the observed zeros of F into proved ones, and tries to show that there are no others."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.rounding import exact, short_above
from certify.checker.claim import Ball, Vector
from certify.checker.rules.subdivision import FIRST_AXIS, LEAF, batches, bisect, split_axes
from certify.checker.theorems.stationary import (
    Point,
    StationaryPoints,
    are_apart,
    box_around,
    classified,
    core_box,
    field_newton_bounds,
    jacobian_near,
    needs_formulas,
    newton_bounds,
    points_outward,
    require_stationary,
)
from certify.checker.theorems.stationary_cells import TAYLOR_AXES, SmoothBox, inverse
from certify.checker.witness import EXACT_SIZE
from certify.errors import Rejected, Unsupported
from certify.provers.sampling import snap
from certify.provers.witnesses import floats_of
from certify.search.context import Context, Findings, once
from certify.search.rationals import rounded

MAX_POINTS = 128
_DEGENERATE_TRIES = 3  # A curve of zeros would otherwise fill the list.
_CELL_WORK = 100_000  # This bounds the cells times the dimension squared.
_ROUND = 64  # A round costs about the same up to this many cells.
_HALVINGS = 36
_SAME_POINT = 1e-9  # This is a share of the region's half-width.


@once
def find(context: Context) -> Findings:
    findings, points = Findings(), list[Point]()
    with np.errstate(all="ignore"), context.search.limited(2 * context.effort, solver=False):
        unproved = _extend(context, points, context.equilibria)
        try:
            findings.accepted.append(context.search.accept(_complete_list(context, points, unproved)))
        except (Rejected, Unsupported) as reason:
            if points:
                findings.attempt(context.search, StationaryPoints(tuple(points)))
            if isinstance(reason, Unsupported):
                findings.notes.append(f"Stationary points may be missing: {reason}.")
    return findings


def proved_points(context: Context) -> tuple[Point, ...]:
    claims = [item.claim for item in find(context).accepted]
    return tuple(point for claim in claims if isinstance(claim, StationaryPoints) for point in claim.points)


def _extend(context: Context, points: list[Point], observed: Floats) -> int:
    """Add the new points that can be proved. The result counts those that cannot be shown to be isolated."""
    degenerate = 0
    for guess in observed[: MAX_POINTS - len(points)]:
        if (context.search.work_left < 0 and points) or context.search.is_overdue:
            break
        if degenerate >= _DEGENERATE_TRIES and not np.linalg.cond(context.field.jacobian(guess[None])[0]) < 1e10:
            continue
        point, isolated = _prove(context, guess, degenerate < _DEGENERATE_TRIES)
        degenerate += not isolated
        if point is not None and all(are_apart(point, other) for other in points):
            points.append(point)
    return degenerate


def _prove(context: Context, guess: Floats, allow_degenerate: bool) -> tuple[Point | None, bool]:
    """The zero near the guess, and whether it is isolated."""
    boxed = next(_proved(context, _boxes(context, guess)), None)
    if context.model.size > EXACT_SIZE or not (boxed or allow_degenerate):
        return boxed, boxed is not None
    half, sides = context.field.half, context.model.inner_box
    reaches = [1e-10] if boxed else [1e-10, 1e-5, 1e-2]
    rational = next(_proved(context, ((snap(guess, reach * half, sides), fmpq(0)) for reach in reaches)), None)
    if boxed or not rational:
        return rational or boxed, boxed is not None
    smooth = SmoothBox(context.search.checker, box_around(context.model, rational.center, rational.radius))
    return rational, bool(context.model.problem.ranges) or newton_bounds(smooth, rational.center)[1] < 1


def _proved(context: Context, boxes: Iterator[tuple[Vector, fmpq]]) -> Iterator[Point]:
    for center, radius in boxes:
        if context.search.is_overdue:
            return
        with suppress(Rejected, Unsupported):
            yield classified(context.model, require_stationary(context.search.checker, center, radius))


def _boxes(context: Context, guess: Floats) -> Iterator[tuple[Vector, fmpq]]:
    """Boxes a little wider than Newton's step from a short decimal centre."""
    sizes = np.maximum(np.abs(guess), context.field.half)
    center = rounded(guess, sizes, 13)
    with suppress(Rejected, Unsupported):
        step = _newton_step(context, center)
        for factor in (1.3, 2, 4) if math.isfinite(step) else ():
            yield center, short_above(max(factor * step, 1e-14 * float(sizes.min())), 2)


def _newton_step(context: Context, center: Vector) -> float:
    model, box = context.model, box_around(context.model, center, fmpq(0))
    if not needs_formulas(model):
        step = field_newton_bounds(model, center, jacobian_near(model, box))[0]
        if math.isfinite(step):
            return step
    return newton_bounds(SmoothBox(context.search.checker, box), center)[0]


def _complete_list(context: Context, points: list[Point], unproved: int) -> StationaryPoints:
    """Adds to `points` any that the subdivision runs into. Raises `Unsupported` with advice, if there is any."""
    model, rho = context.model, context.proved("rho")
    if model.problem.constraints:
        raise Rejected("KKT points on the boundary are not sought")
    if points and rho is not None and rho < 0 and not model.region.where and not model.kinks:
        return StationaryPoints(tuple(points), complete=True)
    context.search.checker.admit(model.region)
    if unproved and model.problem.ranges:
        raise Unsupported("narrow the parameters' ranges")
    if unproved:
        raise Rejected("some that were observed are degenerate, not isolated, or on an edge or a join")
    if model.ring.dimension > TAYLOR_AXES and model.objective.depends_on(2):
        raise Rejected(f"the whole region is searched only in up to {TAYLOR_AXES} coordinates")
    core = _core(context, points)
    smooth = SmoothBox(context.search.checker, core_box(model, core))
    for _ in range(3):
        if len(points) == MAX_POINTS:
            raise Unsupported(f"the list stops at {MAX_POINTS}; try a smaller region")
        tree, left = subdivide(context, smooth, points, model.region.where)
        if tree is not None:
            return StationaryPoints(tuple(points), True, tree, core)
        known = len(points)
        _extend(context, points, _unlisted(context, left, points))
        if len(points) == known:
            break
    if not split_axes(smooth.whole):
        raise Unsupported("give every unbounded variable a range")
    raise Unsupported("try a smaller region, or raise --time-limit")


def _core(context: Context, points: Sequence[Point]) -> Ball | None:
    """Where the region is unbounded, finds a cube beyond which F has no zero."""
    model, chart = context.model, context.field.chart
    if chart.bounded.all() or model.ring.has_switches or not model.objective.depends_on(2):
        return None
    center = tuple(map(exact, chart.centre[: model.size].tolist()))
    reach = max((abs(a - b) + point.radius for point in points for a, b in zip(point.center, center)), default=0)
    cubes = (Ball(center, short_above(reach or fmpq(1), 1) * 2 * 4**power) for power in range(6))
    return next((cube for cube in cubes if points_outward(model, cube)), None)


def subdivide(
    context: Context, smooth: SmoothBox, points: Sequence[Point], where: Sequence[Poly] = ()
) -> tuple[str | None, Floats]:
    """A tree whose cells are all settled, or else None and the middles of the cells that are left."""
    zeros = [box_around(context.model, point.center, point.radius) for point in points]
    axes = [axis for axis in split_axes(smooth.whole) if len(set(smooth.region.box[axis])) > 1]
    lower, upper = (ends[None] for ends in smooth.region.float_box)
    levels: list[bytes] = []
    budget = context.effort * _CELL_WORK / lower.shape[1] ** 2 / len(smooth.tasks)
    skipped = 0
    while True:
        settled = np.zeros(len(lower), dtype=bool)
        if not levels or skipped >= 4 or 2 * len(lower) > _ROUND:
            parts = batches(smooth.whole, len(lower))
            settled = np.concatenate([smooth.is_settled(lower[part], upper[part], zeros, where) for part in parts])
            budget, skipped = budget - max(len(lower), _ROUND), 0
        skipped += 1
        axis = axes[len(levels) % len(axes)] if axes else 0
        levels.append(np.where(settled, LEAF, FIRST_AXIS + axis).astype(np.uint8).tobytes())
        lower, upper = lower[~settled], upper[~settled]
        if not len(lower):
            return b"".join(levels).decode(), lower
        if 2 * len(lower) > budget or len(levels) > _HALVINGS * len(axes) or context.search.work_left < 0:
            return None, (lower / 2 + upper / 2)[:, : context.model.size]
        lower, upper = bisect(lower, upper, np.full(len(lower), axis))


def _unlisted(context: Context, starts: Floats, points: Sequence[Point]) -> Floats:
    """Finds the zeros that Newton's method reaches from the unsettled cells, and that the first look missed.

    Such zeros often lie in narrow wells, where J is so badly scaled that the damped steps of `kkt_points` stall.
    """
    field, guesses = context.field, starts[:: 1 + len(starts) // 1000]
    for _ in range(12):
        steps = (inverse(field.jacobian(guesses)).middle @ field(guesses)[..., None])[..., 0]
        guesses = guesses - steps
    zeros = guesses[(np.abs(steps / field.half).max(axis=1) < 1e-12) & (field.depth(guesses) >= 0)]
    listed = np.array([floats_of(point.center) for point in points]).reshape(-1, context.model.size)
    return field.distinct(zeros[field.distances(zeros, listed) > _SAME_POINT], _SAME_POINT, MAX_POINTS - len(points))
