"""The proximal map of a problem's constraints and kinks, in floats. With no kinks it is the projection."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.errors import StepFailed
from certify.model.model import Model

_DUAL_ITERATIONS = 50_000
_STRIDE_PERIOD = 32  # iterations
Steps = tuple[Any, Any]  # the min player's and the max player's: floats, or columns with a row for each point


def kink_rows(model: Model) -> Any:
    """A row (a, b) of rationals for each kink, whose term in the convex part is max(a . z + b, 0)."""
    rows = np.zeros((len(model.kinks), model.size + 1), dtype=object)
    for row, kink in zip(rows, model.kinks):
        for monomial, coefficient in kink.argument.terms.items():
            row[monomial[0] if monomial else -1] = coefficient * abs(kink.jump)
    return rows


def simplex_shift(points: Floats) -> Floats:
    """The column t at which max(point - t, 0) sums to 1. It grows with every entry."""
    totals = np.cumsum(np.sort(points, axis=-1)[..., ::-1], axis=-1)
    return ((totals - 1) / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)


class Nonsmooth:
    """g(z) = the feasible set's indicator + weights . max(rows z + offsets, 0). Points are rows."""

    def __init__(self, model: Model) -> None:
        self.lower, self.upper = np.full(model.size, -np.inf), np.full(model.size, np.inf)
        self.balls: list[tuple[list[int], float]] = []
        self.simplices: list[list[int]] = []
        for constraint in model.problem.constraints:
            indices = list(constraint.indices)
            if constraint.kind == "ball":
                self.balls.append((indices, float_nearest(constraint.radius)))
            elif constraint.kind == "simplex":
                self.simplices.append(indices)
            for index, side in zip(indices, constraint.box):
                self.lower[index] = -np.inf if side.inner_lower is None else float_nearest(side.inner_lower)
                self.upper[index] = np.inf if side.inner_upper is None else float_nearest(side.inner_upper)
        affine = to_floats(kink_rows(model))
        self.weights = np.linalg.norm(affine[:, :-1], axis=1)
        self.rows, self.offsets = affine[:, :-1] / self.weights[:, None], affine[:, -1] / self.weights
        self._of_min_player = self.rows[:, : model.n].any(axis=1)
        self._overlap = float(np.linalg.norm(self.rows, 2)) ** 2 if model.kinks else 1.0

    def within(self, lower: Floats, upper: Floats) -> Nonsmooth:
        """The same, with a box as one more constraint. A simplex stays, and a ball that it cuts becomes a cube."""
        boxed, free, reach = copy(self), np.ones(len(lower), dtype=bool), np.full(len(lower), np.inf)
        for indices, radius in self.balls:
            reach[indices] = radius
        lower, upper = np.maximum(lower, -reach), np.minimum(upper, reach)
        boxed.balls = [(at, radius) for at, radius in self.balls if np.minimum(-lower, upper)[at].min() >= radius]
        for indices in (*self.simplices, *(indices for indices, _ in boxed.balls)):
            free[indices] = False
        boxed.lower = np.where(free, np.maximum(self.lower, lower), self.lower)
        boxed.upper = np.where(free, np.minimum(self.upper, upper), self.upper)
        return boxed

    def project(self, points: Floats) -> Floats:
        nearest = np.minimum(np.maximum(points, self.lower), self.upper)
        for indices, radius in self.balls:
            lengths = np.linalg.norm(points[..., indices], axis=-1, keepdims=True)
            nearest[..., indices] *= radius / np.maximum(lengths, max(radius, 1e-300))
        for indices in self.simplices:
            nearest[..., indices] = np.maximum(points[..., indices] - simplex_shift(points[..., indices]), 0)
        return nearest

    def prox(self, points: Floats, steps: Steps | None) -> Floats:
        """The minimiser of step g(w) + |w - point|^2/2. With no steps, the kinks play no part."""
        if steps is None or not len(self.weights):
            return self.project(points)
        return self.project(points - self._multipliers(points, steps) @ self.rows)

    def kink_gradient(self, points: Floats) -> Floats:
        """The kinks' part of F. On a kink it is that of the flat side, as in autograd's relu."""
        return ((points @ self.rows.T + self.offsets > 0) * self.weights) @ self.rows

    def slope(self, points: Floats, steps: Steps) -> Floats:
        """The Jacobian of `prox` at each point, on the face that it reaches."""
        multipliers = self._multipliers(points, steps)
        slope = self._projection_slope(points - multipliers @ self.rows)
        is_on_kink = (multipliers > 0) & (multipliers < self._limits(steps))
        if not (met := is_on_kink.any(axis=0)).any():
            return slope
        normals = is_on_kink[:, met, None] * self.rows[met]
        across = normals @ slope
        return slope - across.mT @ np.linalg.pinv(across @ normals.mT) @ across

    def _limits(self, steps: Steps) -> Floats:
        return np.where(self._of_min_player, *steps) * self.weights

    def _multipliers(self, points: Floats, steps: Steps) -> Floats:
        """Accelerated ascent on the dual, with restarts. For an l1 term its first iterate is already exact."""
        current = ahead = np.zeros((*points.shape[:-1], len(self.weights)))
        if not current.size:
            return current
        limits, age, points = self._limits(steps), np.zeros(1), np.where(np.isfinite(points), points, 0.0)
        # Rounding grows with all that a kink's argument may add up. A small point may have a large projection.
        size = np.abs(np.concatenate([points, self.project(points)], axis=-1)).sum(axis=-1, keepdims=True)
        for count in range(1, _DUAL_ITERATIONS + 1):
            following = np.clip(ahead + self._arguments(points, ahead) / self._overlap, 0, limits)
            if not (np.abs(following - ahead) > 4e-16 * (size + following.sum(axis=-1, keepdims=True))).any():
                return following
            age = np.where(((following - ahead) * (following - current)).sum(axis=-1, keepdims=True) > 0, age + 1, 1)
            velocity = following - current
            current = following if count % _STRIDE_PERIOD else self._stride(points, following, velocity, limits)
            ahead = current + (age - 1) / (age + 2) * velocity
        raise StepFailed(f"the proximal map of the kinks did not settle in {_DUAL_ITERATIONS} iterations")

    def _arguments(self, points: Floats, multipliers: Floats) -> Floats:
        """Those of the kinks, at the point that the multipliers lead to. They are the dual's gradient."""
        return self.project(points - multipliers @ self.rows) @ self.rows.T + self.offsets

    def _stride(self, points: Floats, multipliers: Floats, move: Floats, limits: Floats) -> Floats:
        """Ever longer moves, while the dual still rises. Parallel kinks leave it almost flat for a long way."""
        while True:
            move = 2 * move
            trial = np.clip(multipliers + move, 0, limits)
            rises = (self._arguments(points, trial) * (trial - multipliers)).sum(axis=-1, keepdims=True) > 0
            if not rises.any():
                return multipliers
            multipliers = np.where(rises, trial, multipliers)

    def _projection_slope(self, points: Floats) -> Floats:
        slope: Floats = ((self.lower < points) & (points < self.upper))[:, None] * np.eye(points.shape[1])
        for indices, radius in self.balls:
            lengths = np.linalg.norm(points[:, indices], axis=1)
            outside = np.flatnonzero(lengths > radius).tolist()
            units = points[np.ix_(outside, indices)] / lengths[outside, None]
            along = np.eye(len(indices)) - units[:, None] * units[..., None]
            slope[np.ix_(outside, indices, indices)] = radius / lengths[outside, None, None] * along
        for indices in self.simplices:
            free = (self.project(points)[:, None, indices] > 0) * 1.0
            along = free * np.eye(len(indices)) - free * free.mT / np.maximum(free.sum(axis=2, keepdims=True), 1)
            slope[np.ix_(range(len(points)), indices, indices)] = along
        return slope
