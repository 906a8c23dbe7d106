"""Looks for a point at which a prerequisite fails. Finding one rejects a claim, and finding none proves nothing."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from flint import fmpq

from certify.algebra.eigenvalues import eigenbasis
from certify.algebra.ranges import intersect
from certify.algebra.rounding import exact, float_nearest
from certify.checker.claim import Vector
from certify.checker.witness import Witness
from certify.errors import Rejected, Unsupported
from certify.model.jets import FloatJet
from certify.model.model import Model
from certify.model.task import Task

_REACH = 1e3  # of the samples, along a coordinate that has no bound
_ROUNDS = 12
_OPERATIONS = 4_000_000  # for the eigenvalues of one round, which keeps the search to a fraction of a second


def counterexample(model: Model, task: Task, floor: fmpq, start: Vector) -> Vector | None:
    """A point of the region at which the task's condition provably does not hold strictly above `floor`."""
    lower, upper = task.region.float_box
    centre, size = np.array([float_nearest(value) for value in start]), task.n + task.m
    widths = upper - lower
    reach = np.where(np.isfinite(widths), widths, _REACH)
    rng, least = np.random.default_rng(0), np.inf
    count = min(256, 2 + _OPERATIONS // size**3)
    for _ in range(_ROUNDS if count > 2 else 1):
        # Each cloud is half as wide as the last, around the worst point so far. Clipping puts many on the corners.
        points = np.clip(rng.normal(centre, reach, (count, len(centre))), lower, upper)
        jet, reach = FloatJet(task, points), reach / 2
        matrix, metric = task.condition.pencil(jet)
        values, vectors = eigenbasis(np.broadcast_to(matrix, (count, *matrix.shape[-2:])), metric)
        usable = np.isfinite(values[:, 0]) & np.isfinite(points).all(axis=1)
        for side in task.region.where:
            usable &= jet.scalar(side)[:, 0, 0] > 0
        worst = np.where(usable, values[:, 0], np.inf).argmin()
        if not (usable[worst] and values[worst, 0] < least):
            continue
        centre, least = points[worst], values[worst, 0]
        if exact(least) <= floor:
            point = tuple(_nearest_in(exact(value), side) for value, side in zip(centre, model.inner_box))
            with suppress(Rejected, Unsupported):
                if Witness(point, tuple(map(exact, vectors[worst, :, 0]))).ceiling(model, [task.condition]) <= floor:
                    return point
    return None


def _nearest_in(value: fmpq, side: tuple[fmpq | None, fmpq | None]) -> fmpq:
    low, high = intersect((value, value), side)
    return fmpq(high if low == value else low)
