"""The field F in plain floats, and its zeros and KKT points as Newton's method observes them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from flint import fmpq

from certify.algebra.definite import to_flint
from certify.algebra.functions import Floats
from certify.checker.claim import Vector
from certify.conditions.curvature import Curvature
from certify.model.implicit import Subproblem
from certify.model.jets import ExactJet, rational
from certify.model.model import Model
from certify.model.region import Region
from certify.model.stepping import FloatOracles
from certify.provers.sampling import Chart, margins
from certify.provers.work import affordable
from certify.search.sizes import DENSE_SIZE, SAMPLED_SIZE, SMALL_SIZE

_NEWTON_STEPS, _USUAL_STEPS = 60, 8
_MOST_POINTS = 64
_SAME_POINT = 1e-4  # This is a share of the region's half-width.


class FloatField:
    """F with its kinks. Points are rows of variables alone; a parameter that ranges is held at mid-range."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.chart = Chart(model.ring, model.region)
        self.subproblem = FloatOracles.of(model).subproblem
        self.signs = np.repeat([1.0, -1.0], [model.n, model.m])
        self.center, self.half = self.chart.centre[: model.size], self.chart.half[: model.size]

    def with_parameters(self, points: Floats) -> Floats:
        parameters = self.chart.centre[self.model.size :]
        return np.hstack([points, np.tile(parameters, (len(points), 1))]) if len(parameters) else points

    def across_ranges(self, points: Floats, places: tuple[int, ...]) -> Floats:
        """Appends the parameters that range, each at a random one of these places: -1 and 1 are its ends."""
        points, half = self.with_parameters(points), self.chart.half[self.model.size :]
        if len(points) > 1 and len(half):
            points[:, self.model.size :] += half * np.random.default_rng(0).choice(places, (len(points), len(half)))
        return points

    def __call__(self, points: Floats) -> Floats:
        values, nonsmooth = self.subproblem.field(points), self.subproblem.nonsmooth
        return values + nonsmooth.kink_gradient(points) if nonsmooth and self.model.kinks else values

    def jacobian(self, points: Floats) -> Floats:
        return self.subproblem.jacobian(points)

    def feasible(self, points: Floats) -> Floats:
        return points if self.subproblem.nonsmooth is None else self.subproblem.nonsmooth.project(points)

    def depth(self, points: Floats) -> Floats:
        """The distance to the edge of the region's box; negative outside the region."""
        size, region = self.model.size, self.model.region
        depth = np.minimum(points - self.chart.lower[:size], self.chart.upper[:size] - points).min(axis=1)
        if not region.where:
            return depth
        inside = (margins(self.model.objective, region, self.with_parameters(points)) >= -1e-12).all(axis=1)
        return np.where(inside, depth, -np.inf)

    def seeds(self, count: int, start: Floats | None) -> Floats:
        """The origin, the region's middle, the start, and random points."""
        size, chart = self.model.size, self.chart
        count = math.ceil(affordable(self.model, _USUAL_STEPS * count) / _USUAL_STEPS)
        cube = np.random.default_rng(0).uniform(-1, 1, (count, size)) * np.where(chart.bounded[:size], 1, 5)
        plain = [chart.clip(np.zeros(len(chart.half)))[:size], self.center, *([] if start is None else [start])]
        return np.vstack([*plain, self.center + cube * self.half])

    def in_order(self, points: Floats, start: Floats | None) -> Floats:
        """The distinct ones: the nearest to the start, or else the deepest in the region, first."""
        away = np.linalg.norm(points - (self.center if start is None else start), axis=1)
        order = np.argsort(away) if start is not None else np.lexsort((away, -self.depth(points).round(9)))
        return self.distinct(points[order], _SAME_POINT, _MOST_POINTS)

    def distances(self, points: Floats, others: Floats) -> Floats:
        """How far each point is from the nearest of the others, in half-widths of the region."""
        return np.abs((points[:, None] - others) / self.half).max(axis=2).min(axis=1, initial=np.inf)

    def distinct(self, points: Floats, gap: float, most: int) -> Floats:
        """The first few points that are each more than `gap` from those before them."""
        kept: list[Floats] = []
        while len(points) and len(kept) < most:
            kept.append(points[0])
            points = points[1:][self.distances(points[1:], points[:1]) > gap]
        return np.array(kept).reshape(-1, self.model.size)


def equilibria(field: FloatField, start: Floats | None = None) -> Floats:
    """Zeros of F in the region."""
    size = field.model.size
    with np.errstate(all="ignore"):
        seeds = field.seeds(300 if size <= SMALL_SIZE else 40 if size <= SAMPLED_SIZE else 0, start)
        points = kkt_points(replace(field.subproblem, field=field, nonsmooth=None), seeds, field.half)
        return field.in_order(points[field.depth(points) >= -1e-12 * field.half.min()], start)


def kkt_points(problem: Subproblem, seeds: Floats, half: Floats, most_steps: int = _NEWTON_STEPS) -> Floats:
    """The limits of the seeds that converge. Levenberg's damping copes with singular Jacobians."""
    points, done = np.unique(seeds, axis=0), [np.empty((0, len(half)))]
    for iteration in range(most_steps if len(half) <= DENSE_SIZE else 0):
        values, jacobians = _residuals(problem, points)
        sizes = np.abs(jacobians := jacobians * half).max(axis=(1, 2)) + 1e-300
        alive = np.isfinite(sizes) & np.isfinite(values).all(axis=1)
        points, values = points[alive], values[alive] / sizes[alive, None]
        jacobians = jacobians[alive] / sizes[alive, None, None]
        normal = jacobians.mT @ jacobians + 1e-14 * np.eye(len(half))
        steps = np.linalg.solve(normal, jacobians.mT @ values[..., None])[..., 0]
        lengths = np.abs(steps).max(axis=1, initial=0.0)
        points = points - steps * half / np.maximum(1, lengths / (0.5 * 1.3**iteration))[:, None]
        stopped = lengths <= 1e-11 * np.maximum(1, np.abs(points / half).max(axis=1, initial=0.0))
        done.append(points[stopped & (np.abs(values).max(axis=1, initial=0.0) < 1e-6)])
        points = points[~stopped]
        if not len(points):
            break
    return np.concatenate(done)


def _residuals(problem: Subproblem, points: Floats) -> tuple[Floats, Floats]:
    """F, or with constraints and kinks what a short projected step moves; and its Jacobian."""
    values, jacobians, nonsmooth = problem.field(points), problem.jacobian(points), problem.nonsmooth
    if nonsmooth is None:
        return values, jacobians
    steps = np.nan_to_num(1 / (np.abs(jacobians).sum(axis=2).max(axis=1, keepdims=True) + 1e-30))
    steps = np.where(steps > 1e29, 1.0, steps)
    targets, identity = np.nan_to_num(points - steps * values), np.eye(points.shape[1])
    slopes = nonsmooth.slope(targets, (steps, steps))
    moved = points - nonsmooth.prox(targets, (steps, steps)) + 0 * values
    return moved, identity - slopes @ (identity - steps[..., None] * jacobians)


def zero_of_affine(model: Model, region: Region, near: Vector) -> Vector:
    """Solves for it in rationals, or raises `Unsupported`. Where J is singular, the free coordinates stay as they are.

    If F has no zero, the result is not one.
    """
    jet = ExactJet(model.tasks(Curvature("x"), region)[0], near)
    echelon, rank = to_flint(np.column_stack([rational(jet.jacobian), rational(jet.field)])).rref()
    step = [fmpq(0)] * (model.size + 1)
    for row in echelon.tolist()[:rank]:
        step[next(place for place, entry in enumerate(row) if entry)] = -row[-1]
    return tuple(start + move for start, move in zip(near, step))
