"""Carries cells of starts along a method's steps, by the mean value form. docs/theory/basins.md has the proof.

A cell's image is kept as a parallelotope plus an ellipsoid. Both are closed under linear maps, so turning does not
make them swell, as it would a box.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certify.algebra.affine import EPSILON, outward, pad
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.metric import Metric
from certify.checker.grid import Flags, Grid, Integers, Raster
from certify.checker.sizes import combinations_of
from certify.errors import insist
from certify.methods.scheme import Scheme
from certify.model.stepping import EnclosedSteps, FloatSteps, Image, boxes_at_once, signal_entries

MAX_STEPS = 200_000
MAX_WORK = 2e12  # float operations in one grid, which is about half an hour
_CALL_OVERHEAD, _TERM_OVERHEAD = 6e5, 2.5e4  # for each batch, counted as the float operations that take as long
_THIN = 1e-9  # below this relative width, a much wider tube around the path loses nothing
_SPARE = 1 + 1e-6
_TUBE = 1000
_CHUNK_ENTRIES = 200_000  # of the Jacobians that are enclosed at once
_STEPS_GRAIN = 1.03  # totals of steps are rounded up by this factor, so that few rasters need be made


@dataclass(frozen=True)
class Bundle:
    """Row by row, the set  center + generators [-1, 1]^k + {shape^1/2 u : |u| <= 1}."""

    center: Floats
    generators: Floats
    shape: Floats

    @staticmethod
    def of(boxes: Enclosure) -> Bundle:
        size = boxes.shape[1]
        diagonal = boxes.radius[:, :, None] * np.eye(size)
        if _is_thin(boxes.middle, boxes.radius):
            return Bundle(
                boxes.middle, diagonal[..., :0], pad(size * boxes.radius**2, 0.0, 2)[..., None] * np.eye(size)
            )
        return Bundle(boxes.middle, diagonal, 0 * diagonal)

    def take(self, chosen: Any) -> Bundle:
        return Bundle(self.center[chosen], self.generators[chosen], self.shape[chosen])

    def with_spare(self) -> Bundle:
        """A little wider. A search tests this, so that the checker agrees whatever its machine's rounding."""
        return Bundle(self.center, self.generators * _SPARE, self.shape * _SPARE)

    @cached_property
    def _axes(self) -> Floats:
        return np.sqrt(np.einsum("bii->bi", self.shape))

    @cached_property
    def radius(self) -> Floats:
        """Of a box around the centre that holds the set."""
        count = self.generators.shape[2]
        return pad(np.abs(self.generators) @ np.ones(count) + self._axes, 0.0, count + 2)

    def ends(self) -> tuple[Floats, Floats]:
        return outward(self.center, self.radius)

    def mapped(self, image: Image, weights: Floats) -> Bundle:
        """`image` is of a box around this set, with the same centre. `weights` only guide a free choice."""
        slope, size = image.jacobian.middle, max(image.jacobian.shape[1:])
        absolute = np.abs(slope)
        spread = pad(image.jacobian.radius, absolute, size) @ self.radius[..., None]
        error = pad(spread[..., 0] + image.center.radius, 0.0, size + 2)
        turned = slope @ self.shape @ slope.mT
        turned = (turned + turned.mT) / 2
        # A box of half-widths e lies in the ellipsoid of shape N diag(e^2), and likewise the products' rounding.
        added = pad(size * error * error, 0.0, 4)
        rounding = (absolute @ self._axes[..., None])[..., 0] ** 2 * (size * (4 * size + 32) * EPSILON)
        # For every p > 0, the sum of two ellipsoids lies in the one of shape (1 + p) Q + (1 + 1/p) E.
        old = np.maximum(turned.reshape(len(turned), -1) @ weights.ravel(), 1e-300)
        p = np.clip(np.sqrt(added @ weights.diagonal() / old), 1e-6, 1e6)[:, None]
        shape = turned * (1 + p)[..., None]
        np.einsum("bii->bi", shape)[...] += pad(rounding * (1 + p) + added * (1 + 1 / p), 0.0, 8)
        return Bundle(image.center.middle, slope @ self.generators, shape)

    def distance(self, point: Enclosure, metric: Metric) -> Floats:
        """A bound on the distance from the point to all of each set."""
        total = metric.length(Enclosure.point(self.center) - point)
        if count := self.generators.shape[2]:
            sides = metric.whitened(Enclosure.point(self.generators))
            gram = (sides.mT @ sides).size.reshape(len(total), -1)
            total = total + np.sqrt(pad(gram.sum(axis=1), 0.0, count * count))
        norm = Enclosure.point(metric.weights()) if metric.is_euclidean else metric.matrix
        trace = Enclosure.point(self.shape.reshape(len(total), -1)) @ norm.reshape(-1, 1)
        return pad(total + np.sqrt(trace.size[:, 0]), 0.0, 8)


def _is_thin(center: Floats, radius: Floats) -> bool:
    return bool(radius.max(initial=0.0) <= _THIN * max(np.abs(center).max(initial=0.0), 1e-3))


class CarriedCells:
    """A batch of cells on their way. `rows` says which of the first batch are still in it."""

    def __init__(self, steps: EnclosedSteps, lower: Floats, upper: Floats, weights: Floats) -> None:
        boxes, self._steps, self._weights = Enclosure.between(lower, upper), steps, weights
        self.bundle, self.rows, self.count = Bundle.of(boxes), np.arange(len(lower)), 0
        if steps.method.memory:
            self.bundle = self.bundle.mapped(steps.start(Enclosure(boxes.middle, self.bundle.radius)), weights)
        self._ahead: Iterator[tuple[Floats, Image]] = iter(())

    def keep(self, chosen: Flags) -> None:
        if not chosen.all():
            self.bundle, self.rows, self._ahead = self.bundle.take(chosen), self.rows[chosen], iter(())

    def advance(self) -> None:
        self._steps.model.poll()
        bundle = self.bundle
        tube, image = next(self._ahead, (None, None))
        if tube is None or image is None or not (bundle.radius <= tube).all():
            self._ahead = self._look_ahead()
            image = next(self._ahead)[1]
        self.bundle, self.count = bundle.mapped(image, self._weights), self.count + 1

    def _look_ahead(self) -> Iterator[tuple[Floats, Image]]:
        """One thin cell has many steps enclosed in one batch, on a tube around the path that floats take."""
        center, radius = self.bundle.center, self.bundle.radius
        length = min(1 + self.count, _CHUNK_ENTRIES // center.shape[1] ** 2)
        if len(center) > 1 or length < 4 or not _is_thin(center, radius):
            yield radius, self._steps.step(Enclosure(center, radius))
            return
        path, floats = [center], FloatSteps(self._steps.model, self._steps.method)
        for _ in range(length):
            path.append(floats.step(path[-1]))
        tube = np.full(radius.shape, _TUBE * radius.max())
        images = self._steps.step(Enclosure(np.concatenate(path[:-1]), tube))
        following = np.concatenate(path[1:])
        centers = Enclosure(following, pad((images.center - Enclosure.point(following)).size, 0.0, 0))
        for index in range(length):
            yield tube, Image(centers[index : index + 1], images.jacobian[index : index + 1])


def step_cost(steps: EnclosedSteps) -> float:
    """About how many float operations it takes to carry one cell one step of a short rule."""
    return _field_cost(steps, steps.method.step)


def _field_cost(steps: EnclosedSteps, scheme: Scheme) -> float:
    size = steps.model.size
    state, calls = size * steps.method.slots, sum({"F": 1, "prox": 10}.get(call.oracle, 0) for call in scheme.calls)
    return calls * (steps.model.field.cost * (20 + 4 * size) + 50 * size * state) + 10 * state**3 + 2000


def _work(steps: EnclosedSteps, scheme: Scheme, counts: Integers) -> float:
    """Of running the scheme this often on each cell. In a long rule, the sums and projections cost more than F."""
    size, calls, terms = steps.model.size, len(scheme.calls), sum(map(len, combinations_of(scheme)))
    own = 500 * calls + (calls * (50 + size) + 5 * terms) * signal_entries(scheme, size)
    batch = min(_chunk_length(size * steps.method.slots), boxes_at_once(scheme, size))
    total = float(counts.sum())
    batches = total / batch + int(counts.max(initial=0))
    return total * max(_field_cost(steps, scheme), own) + batches * (_CALL_OVERHEAD * calls + _TERM_OVERHEAD * terms)


def is_affordable(steps: EnclosedSteps, counts: Integers) -> bool:
    """Whether cells that take these numbers of steps may be carried. A cell at rest is still measured."""
    method = steps.method
    work = _work(steps, method.step, np.maximum(counts, 1))
    if method.memory:
        work += _work(steps, method.start, np.ones_like(counts))
    return int(counts.max(initial=0)) * max(len(method.step.calls), 1) <= 4 * MAX_STEPS and work <= MAX_WORK


def _chunk_length(state: int) -> int:
    return max(1, _CHUNK_ENTRIES // (4 * state**2))


def chunks(count: int, state: int) -> Iterator[slice]:
    """Of cells, few enough that their arrays stay in cache."""
    size = _chunk_length(state)
    return (slice(start, start + size) for start in range(0, count, size))


def carried(steps: EnclosedSteps, grid: Grid, weights: Floats) -> Iterator[tuple[Integers, Bundle, Flags]]:
    """Each stage of each carried cell: the cells' places among the leaves, their images, and which have arrived."""
    (cells, counts), size = grid.leaves, steps.model.size
    insist(len(grid.lower) == size, "a box of cells has the wrong dimension")
    insist(is_affordable(steps, counts[counts >= 0]), "the cells take too many steps to recheck")
    order = np.argsort(counts, kind="stable")[np.count_nonzero(counts < 0) :]
    for part in chunks(len(order), size * steps.method.slots):
        places = order[part]
        moving = CarriedCells(steps, *grid.frame.ends(cells.take(places)), weights)
        while True:
            arrived = counts[places[moving.rows]] == moving.count
            yield places[moving.rows], moving.bundle, arrived
            if arrived.all():
                break
            moving.keep(~arrived)
            moving.advance()


def steps_to_reach(steps: EnclosedSteps, grid: Grid, absorbs: Callable[[Bundle], Flags], weights: Floats) -> int:
    """Return only if every start in a carried cell reaches the goal, with a bound on the steps that it takes.

    A cell's image lies in the goal or, for a method with no memory, in cells that are already known to reach it.
    """
    (cells, counts), size = grid.leaves, len(grid.lower)
    totals, ends = np.full(len(counts), np.inf), np.full((2, len(counts), size), np.nan)
    for places, bundle, arrived in carried(steps, grid, weights):
        if arrived.any():
            last, places = bundle.take(arrived), places[arrived]
            totals[places] = np.where(absorbs(last), counts[places], np.inf)
            ends[:, places] = np.array(last.ends())[..., :size]
    waiting = np.flatnonzero((counts >= 0) & (totals == np.inf))
    if len(waiting):
        insist(not steps.method.memory and grid.frame.has_raster, "a cell is not proved to arrive")
        raster, known = Raster(grid.frame, int(cells.level.max())), -1.0
        spans = raster.spans(*ends[:, waiting])
        while len(waiting):
            known = max(totals[totals > known].min(initial=np.inf), np.floor(known * _STEPS_GRAIN))
            insist(known < np.inf, "a cell is not proved to arrive")
            raster.leave_out(cells.take(totals > known))
            lands = raster.holds(spans)
            # Counting at least one step keeps the order of the cells well founded.
            totals[waiting[lands]] = known + np.maximum(counts[waiting[lands]], 1)
            waiting, spans = waiting[~lands], spans[..., ~lands]
    return int(totals[counts >= 0].max(initial=0))
