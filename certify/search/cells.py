"""Finds cells of starts that can be carried to a goal: it tries each, and halves those that swell on the way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from certify.algebra.functions import Floats
from certify.checker.claim import Vector
from certify.checker.grid import (
    CARRIED,
    MAX_LEVELS,
    MAX_NODES,
    OPEN,
    SPLIT,
    Cells,
    Flags,
    Frame,
    Grid,
    Integers,
    Raster,
)
from certify.checker.transport import MAX_STEPS, Bundle, CarriedCells, chunks
from certify.model.stepping import EnclosedSteps
from certify.search.context import Context
from certify.search.contraction import enclosure_work
from certify.search.sizes import SUBDIVIDED_SIZE
from certify.search.trials import arrivals, sample_box

_MOST_ERROR = 0.5  # A cell is given up once its error is this share of the region's half-width.
_MOST_GROWTH = 4  # It is also given up once its error is this many times its first radius.
_FEW_LEVELS = 4  # With many axes, each level narrows only one of them, so more would be wasted.
_PATIENT_WORK = 4  # After this much, a level must gain its share.
_SAMPLES = 1024
_SAMPLING_SHARE = 0.2  # This share of the work goes to running the samples.
_FEWEST_CELLS = 128  # A step costs about the same up to this many.
_RECHECK_SHARE = 0.35  # This share of a search's work is kept back for the checker.
_PROBES = 16


@dataclass(frozen=True)
class Destination:
    holds: Callable[[Bundle], Flags]  # This test is rigorous.
    is_near: Callable[[Floats], Flags]  # This one takes states in floats, and has a margin.
    weights: Floats
    horizon: int  # After this many steps, a run is taken not to arrive.
    lull: int = 0  # After this many steps with no arrival, the same is assumed of all the region's other runs.


def carry_box(context: Context, steps: EnclosedSteps, goal: Destination, lower: Vector, upper: Vector) -> Grid | None:
    """A grid all of whose cells are carried, if one is found."""
    cover = _Cover(context, steps, replace(goal, lull=0), lower, upper, 1 if Frame(lower, upper).is_thin else 16)
    if not cover.served.all():
        return None
    last = MAX_LEVELS if len(cover.frame.axes) <= SUBDIVIDED_SIZE else _FEW_LEVELS
    grid = cover.grid(0, 0.0, lambda share: None, last)
    return grid if grid is not None and (grid.leaves[1] >= 0).all() else None


def cover_region(
    context: Context,
    steps: EnclosedSteps,
    goal: Destination,
    box: tuple[Vector, Vector],
    tolerance: float,
    label: str,
    known: float = 0.0,
) -> Grid | None:
    """Covers as much of the box as the work allows, or all but `tolerance` of the starts that arrive.

    A share `known` is covered already, so in many variables cells must be likely to cover more.
    """
    if len(box[0]) > SUBDIVIDED_SIZE:
        return None
    context.search.progress(f"{label} {known:.0%} of the region")
    with context.search.limited(context.search.work_left * _SAMPLING_SHARE, fixed=True):
        cover = _Cover(context, steps, goal, *box, _SAMPLES // (8 if "prox" in steps.method.step.oracles else 1))
    first = cover.first_level(known) if cover.served.any() else None
    if first is None:
        return None
    return cover.grid(first, tolerance, lambda share: context.search.progress(f"{label} {share:.0%} of the region"))


class _Cover:
    def __init__(
        self, context: Context, steps: EnclosedSteps, goal: Destination, lower: Vector, upper: Vector, samples: int
    ) -> None:
        self.context, self.search, self.steps, self.goal = context, context.search, steps, goal
        self.box, self.frame = (lower, upper), Frame(lower, upper)
        self.samples = sample_box(self.frame.lower, self.frame.upper, samples)[: 1 if samples == 1 else None]
        self.times = arrivals(context, steps.method, self.samples, goal.is_near, goal.horizon, goal.lull)
        self.served = self.times >= 0
        self.horizon = min(goal.horizon, 32 + 2 * int(self.times.max()))
        self.raster: Raster | None = None
        self.reserve = 0.0

    def first_level(self, known: float) -> int | None:
        """Finds the level at which cells begin to arrive. In many variables a few are tried first, as none may."""
        axes = len(self.frame.axes)
        if axes <= 2:
            return _FEWEST_CELLS.bit_length() - 1
        levels = np.repeat(np.arange(axes, min(6 * axes, 24) + 1), _PROBES)
        chosen = np.resize(np.flatnonzero(self.served)[1:][:_PROBES], len(levels))
        cells = Cells(levels, self.frame.paths(self.samples[chosen], int(levels[-1])) >> (levels[-1] - levels))
        counts = self._carry(cells, self.times[chosen], lambda _: None).reshape(-1, _PROBES)
        success, levels = (counts >= 0).mean(axis=1), levels[::_PROBES]
        work = (enclosure_work(self.steps, 10**6) / 10**6) * 2.0**levels * np.maximum(counts.max(axis=1), 1) / 2
        gains = success * np.minimum(1, self.search.work_left * (1 - _RECHECK_SHARE) / work)
        if gains.max() < known + 0.05:
            return None
        return int(levels[np.argmax(success >= min(0.2, success[gains.argmax()]))]) - 2 * self.frame.has_raster

    def grid(
        self, first: int, tolerance: float, report: Callable[[float], None], last: int = MAX_LEVELS
    ) -> Grid | None:
        """With no tolerance, it goes on until every cell is carried or the work is spent."""
        cells, abandoned, levels, share = Cells.whole(), Cells.whole().take([]), list[Integers](), 0.0
        wanted, work = float(self.served.mean()), self.search.work_left
        while len(cells.level):
            level, count = len(levels), len(cells.level)
            counts, worth = np.full(count, -1), np.ones(count, dtype=bool)
            share_before, work_before = share, self.search.work_left
            if level >= first:
                counts, worth = self._attempt(cells, abandoned)
                share += np.count_nonzero(counts >= 0) * 0.5**level
                report(share)
            waiting = np.count_nonzero(worth & (counts < 0)) * 0.5**level
            # The more has been spent, the more may be left. If every start seems to arrive, all are worth patience.
            spent, cost = work - self.search.work_left, work_before - self.search.work_left
            is_patient = spent < _PATIENT_WORK * self.context.effort
            missing = min(waiting, max(wanted - share, 0) + waiting / 4)
            enough = bool((wanted < 1 or not is_patient) and missing < tolerance * (1 + spent) * share)
            enough |= bool(not is_patient and cost > 1 and share - share_before < tolerance * cost / 2)
            nodes_left = MAX_NODES - sum(map(len, levels)) - 3 * count
            if enough or level == last or nodes_left < 0 or self._is_spent or not self.frame.axes:
                worth[:] = False
            levels.append(np.where(counts >= 0, CARRIED + counts, np.where(worth, SPLIT, OPEN)))
            abandoned = _joined(abandoned, cells.take(levels[-1] == OPEN))
            cells = cells.take(levels[-1] == SPLIT).halves()
        return Grid.of(*self.box, levels) if share else None

    @property
    def _is_spent(self) -> bool:
        return self.search.work_left <= self.reserve

    def _attempt(self, cells: Cells, abandoned: Cells) -> tuple[Integers, Flags]:
        """The steps for each cell, or -1; and whether it seems to hold a start that arrives."""
        level, counts = int(cells.level[0]), np.full(len(cells.level), -1)
        lands = self.frame.has_raster and not self.steps.method.memory and level > 0
        self.raster = Raster(self.frame, level) if lands else None

        def note(places: Integers, steps: Integers) -> None:
            counts[places] = steps
            if self.raster is not None:
                self.raster.leave_out(_joined(abandoned, cells.take(counts < 0)))

        note(np.arange(0), np.arange(0))
        times = self.times[:1] if level == 0 else self._times(cells)
        order = np.argsort(times, kind="stable")[np.count_nonzero(times < 0) :]
        for part in chunks(len(order), self.steps.model.size * self.steps.method.slots):
            if not self._is_spent or not level:
                places = order[part]
                self._carry(cells.take(places), times[places], lambda so_far, at=places: note(at, so_far))  # type: ignore[misc]
        pairs = np.repeat((times >= 0).reshape(-1, 2).any(axis=1), 2) if level else times >= 0
        return counts, pairs | np.isin(cells.path, self.frame.paths(self.samples[self.served], level))

    def _times(self, cells: Cells) -> Integers:
        lower, upper = self.frame.ends(cells)
        raster, goal = self.raster, self.goal

        def is_near(states: Floats) -> Flags:
            return goal.is_near(states) | (raster is not None and raster.holds(raster.spans(states, states)))

        return arrivals(self.context, self.steps.method, lower / 2 + upper / 2, is_near, self.horizon)

    def _carry(self, cells: Cells, times: Integers, note: Callable[[Integers], None]) -> Integers:
        """A cell may land in one that arrived earlier in the same batch, so the known set grows ever faster."""
        moving, counts = CarriedCells(self.steps, *self.frame.ends(cells), self.goal.weights), np.full(len(times), -1)
        half, limits = np.maximum(self.context.field.half, self.frame.upper - self.frame.lower), 2 * times + 64
        noted, is_single, radii = 0, len(times) == 1, (moving.bundle.radius[:, : len(half)] / half).max(axis=1)
        while len(moving.rows) and moving.count <= MAX_STEPS and (moving.count == 0 or not self._is_spent):
            # One long path is only looked at once it is near the end.
            if not is_single or moving.count % 64 == 0 or moving.count >= times[0] - 16:
                arrived, lost = self._judged(moving.bundle, half, radii[moving.rows])
                counts[moving.rows[arrived]] = moving.count
                self.reserve += (
                    enclosure_work(self.steps, int(arrived.sum()))
                    * moving.count
                    * _RECHECK_SHARE
                    * (arrived.sum() > 64)
                )
                moving.keep(~arrived & ~lost & (moving.count < limits[moving.rows]))
            if np.count_nonzero(counts >= 0) > noted and moving.count % 4 == 0:
                note(counts)
                noted = int(np.count_nonzero(counts >= 0))
            work = enclosure_work(self.steps, len(moving.rows)) / (4 if is_single and self.frame.is_thin else 1)
            if not len(moving.rows) or not self.search.deadline.affords(work):
                break
            self.search.spend(work)
            moving.advance()
        note(counts)
        return counts

    def _judged(self, bundle: Bundle, half: Floats, first_radius: Floats) -> tuple[Flags, Flags]:
        """Tells which cells have arrived, and which are lost."""
        wider = bundle.with_spare()
        arrived = np.zeros(len(bundle.center), dtype=bool)
        if (near := self.goal.is_near(bundle.center)).any():
            arrived[near] = self.goal.holds(wider.take(near))
        if self.raster is not None:
            arrived |= self.raster.holds(self.raster.spans(*wider.ends()))
        errors = np.sqrt(np.einsum("bii->bi", bundle.shape)[:, : len(half)]) / half
        lost = ~((errors < _MOST_ERROR).all(axis=1) & np.isfinite(bundle.center).all(axis=1))
        if bundle.generators.shape[2]:
            # Errors grow with the square of the size, so a cell that is mostly error and still growing has no future.
            linear = (bundle.radius[:, : len(half)] / half - errors).max(axis=1)
            lost |= errors.max(axis=1) > np.maximum(_MOST_GROWTH * first_radius, linear)
        return arrived, lost


def _joined(first: Cells, second: Cells) -> Cells:
    return Cells(*map(np.concatenate, zip(first, second)))
