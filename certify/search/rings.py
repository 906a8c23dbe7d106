"""Finds a ring of cells around an observed cycle that the method maps into itself, and the starts that reach it."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.rounding import short_above, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Vector
from certify.checker.coverage import box_of_starts
from certify.checker.grid import CARRIED, OPEN, RASTER_AXES, SPLIT, Cells, Flags, Frame, Grid, Integers, Raster
from certify.checker.resting import WeakConvexity, steps_of
from certify.checker.theorems.cycling import Cycling, has_no_solution, lands_in, raster_of, squared_distances
from certify.checker.transport import CarriedCells, carried
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.stepping import EnclosedSteps
from certify.search.cells import Destination, carry_box, cover_region
from certify.search.context import Context
from certify.search.contraction import enclosure_work
from certify.search.rationals import rounded
from certify.search.solutions import observed_solutions

_LEVELS = (6, 8)  # Each axis is halved this many times. A thinner ring can pass nearer a solution.
_THICKNESS = 2  # The ring has this many cells on each side of the cycle.
_MOST_CELLS = 200_000
_MOST_STEPS = 512  # A cell must come back into the ring within this many.
_HORIZON = 4096
_TOLERANCE = 0.03


def prove(
    context: Context, method: Method, cycle: Floats, start: Vector | None, prox: WeakConvexity | None
) -> Accepted | None:
    """`cycle` holds late iterates. The claim is about the start, if there is one, and about a region in the plane."""
    search, model = context.search, context.model
    if method.memory or model.size > RASTER_AXES:
        return None
    with suppress(Rejected, Unsupported):
        steps = steps_of(search.checker, method, prox)
        claim = next(filter(None, (_ring(context, steps, cycle, levels) for levels in _LEVELS)), None)
        if claim is None:
            return None
        raster = raster_of(claim.ring)

        def is_near(states: Floats) -> Flags:
            return raster.holds(raster.spans(states, states))

        goal, grids = Destination(lambda bundle: lands_in(raster, bundle), is_near, np.eye(model.size), _HORIZON), []
        if start is not None:
            grids.append(carry_box(context, steps, goal, start, start))
        if model.size == 2 and (box := box_of_starts(model)) and "prox" not in method.step.oracles:
            with search.limited(context.effort / 2):
                grids.append(cover_region(context, steps, goal, box, _TOLERANCE / context.effort, "failure:"))
        return search.accept(replace(claim, starts=tuple(filter(None, grids)), prox=prox))
    return None


def _ring(context: Context, steps: EnclosedSteps, cycle: Floats, halvings: int) -> Cycling | None:
    """The cells near the cycle are halved until each is carried back among them."""
    from scipy.ndimage import binary_dilation

    size, low, high = context.model.size, cycle.min(axis=0), cycle.max(axis=0)
    margin = 0.3 * max(float((high - low).max()), 0.1 * float(context.field.half.min()))
    lower = tuple(short_below(value, 3) for value in (low - margin).tolist())
    upper = tuple(short_above(value, 3) for value in (high + margin).tolist())
    frame = Frame(lower, upper)
    raster = Raster(frame, size * halvings)
    met = np.isin(raster.paths, frame.paths(cycle, raster.levels))
    members = np.zeros(raster.paths.size, dtype=bool)
    members[raster.paths] = binary_dilation(met, np.ones((3,) * size), _THICKNESS if size <= 2 else 1)
    outside = np.flatnonzero(~members)
    raster.leave_out(Cells(np.full(len(outside), raster.levels), outside))
    cells, nodes = Cells.whole(), list[Integers]()
    while len(cells.level):
        if len(nodes) <= raster.levels:
            is_needed = np.asarray(members.reshape(2 ** len(nodes), -1).any(axis=1))[cells.path]
        else:
            is_needed = np.ones(len(cells.level), dtype=bool)
        counts = np.full(len(is_needed), -1)
        if len(nodes) > raster.levels + 5 * size or len(counts) > _MOST_CELLS or context.search.work_left <= 0:
            return None
        if len(nodes) >= raster.levels:
            counts[is_needed] = _returns(context, steps, raster, cells.take(is_needed))
        nodes.append(np.where(counts > 0, CARRIED + counts, np.where(is_needed, SPLIT, OPEN)))
        cells = cells.take(nodes[-1] == SPLIT).halves()
    ring, center = Grid.of(lower, upper, nodes), _center(context, cycle)
    distances = [squared_distances(bundle, Enclosure.of(center)) for _, bundle, _ in carried(steps, ring, np.eye(size))]
    least, most = min(near.min() for near, _ in distances), max(far.max() for _, far in distances)
    return Cycling(
        steps.method, ring, center, (short_below(0.999 * max(least, 0.0) ** 0.5, 3), short_above(1.001 * most**0.5, 3))
    )


def _returns(context: Context, steps: EnclosedSteps, raster: Raster, cells: Cells) -> Integers:
    """The steps after which each cell is in the set again, or -1."""
    lower, upper = raster.frame.ends(cells)
    moving, counts = CarriedCells(steps, lower, upper, np.eye(lower.shape[1])), np.full(len(lower), -1)
    moving.keep(has_no_solution(context.model, lower, upper))
    widest = _THICKNESS * (raster.frame.upper - raster.frame.lower) / raster.shape
    while len(moving.rows) and moving.count < _MOST_STEPS:
        context.search.spend(enclosure_work(steps, len(moving.rows)))
        moving.advance()
        arrived = lands_in(raster, moving.bundle.with_spare())
        counts[moving.rows[arrived]] = moving.count
        moving.keep(~arrived & (moving.bundle.radius < widest).all(axis=1))
    return counts


def _center(context: Context, cycle: Floats) -> Vector:
    """The solution that the cycle goes round, or else its mean, in a few digits."""
    mean, span = cycle.mean(axis=0), max(float(np.ptp(cycle, axis=0).max()), 1e-3)
    inside = [point for point in observed_solutions(context) if np.abs(point - mean).max() < span / 4]
    return rounded(inside[0] if inside else mean, np.full(len(mean), span), 3)
