"""The float search for the weakest point, where the problem is a graph and each Hessian may be dear."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from certify.algebra.functions import Floats
from certify.conditions.curvature import Curvature, HessianBound, HessianMonotone
from certify.conditions.scalar import AtLeast
from certify.model.expansion import MOST_DENSE_VARIABLES
from certify.model.graph_function import GraphFunction
from certify.model.jets import FloatJet
from certify.model.task import Task
from certify.provers.goal import Goal
from certify.provers.minimiser import Minimiser
from certify.provers.work import STEP_WORK, gradient_work

_KRYLOV_VARIABLES = 300  # Past this, a few products with the Hessian cost less than all its eigenvalues.
_KRYLOV_STEPS = 24
_SAMPLING_WORK, _POLISHING_WORK = 0.15, 0.5  # for each task; a proof from the graph is rarely tight enough to need more
_INWARD = 1e-7  # the share of the way to the middle by which a point leaves a boundary or a join


def minimiser_for(task: Task, goal: Goal) -> Minimiser:
    plain = task.function.is_expanded or isinstance(task.condition, AtLeast)
    return Minimiser(task, goal) if plain else GraphMinimiser(task, goal)


class GraphMinimiser(Minimiser):
    def __init__(self, task: Task, goal: Goal) -> None:
        super().__init__(task, goal)
        assert isinstance(task.function, GraphFunction)
        self._function = task.function
        self._is_sparse = (
            isinstance(task.condition, Curvature | HessianBound) and task.function.size > _KRYLOV_VARIABLES
        )
        self._is_feasible = self._is_sparse or task.function.size <= MOST_DENSE_VARIABLES
        self._is_polished = False

    def spectrum(self, points: Floats) -> tuple[Floats, Floats]:
        if not self._is_feasible:
            return np.full(len(points), np.inf), np.zeros((len(points), 0))
        if not self._is_sparse:
            return super().spectrum(points)
        self.goal.spend(self._point_work * len(points))
        values, vectors = zip(*map(self._least_pair, points))
        return np.array(values), np.array(vectors)

    @property
    def _point_work(self) -> float:
        size = self._function.size
        if not self._is_sparse:
            return super()._point_work
        if size > MOST_DENSE_VARIABLES:
            return _KRYLOV_STEPS * gradient_work(self.task, 6)
        return gradient_work(self.task, size // 8) + _KRYLOV_STEPS * 1e-9 * size**2

    def _least_pair(self, point: Floats) -> tuple[float, Floats]:
        """This is Rayleigh-Ritz in a Krylov space, so the value is that of the vector, however rough it is."""
        condition, size = self.task.condition, self._function.size
        assert isinstance(condition, HessianMonotone)
        needed = condition.coordinates(self.task.n, self.task.m)[0]
        part = slice(needed.start, needed.stop)
        dense = self._function.values(2, point[None])[0, part, part] if size <= MOST_DENSE_VARIABLES else None

        def times(vector: Floats) -> Floats:
            if dense is not None:
                return dense @ vector
            whole = np.zeros((1, size))
            whole[0, part] = vector
            return self._function.hessian_times(point[None], whole)[0, part]

        basis, images = np.zeros((2, min(_KRYLOV_STEPS, len(needed)), len(needed)))
        fresh, count = np.random.default_rng(0).normal(size=len(needed)), 0
        while count < len(basis):
            before = np.linalg.norm(fresh)
            for _ in range(2):
                fresh = fresh - basis.T @ (basis @ fresh)
            if not np.linalg.norm(fresh) > 1e-9 * before:
                break
            basis[count] = fresh / np.linalg.norm(fresh)
            fresh = images[count] = condition.sign * times(basis[count])
            count += 1
        if not np.isfinite(images).all():
            return math.inf, basis[0]
        values, vectors = np.linalg.eigh(basis[:count] @ images[:count].T)
        return float(values[0]), vectors[:, 0] @ basis[:count]

    def offer(self, points: Floats) -> Floats:
        values = super().offer(points)
        if self._is_feasible and (failed := ~np.isfinite(values)).any():
            values[failed] = super().offer(self._inward(points[failed]))
        return values

    def _inward(self, points: Floats) -> Floats:
        return self.chart.clip(points + _INWARD * (self.chart.clip(self.chart.centre) - points))

    def _is_accurate(self, points: Floats) -> np.ndarray:
        return np.ones(len(points), dtype=bool) if self._is_sparse else super()._is_accurate(points)

    def sample(self, also: Floats) -> None:
        if self._sampled or not self._is_feasible:
            return
        self._sampled = True
        count = int(np.clip(_SAMPLING_WORK / self._point_work, 3, 400))
        samples = self.chart.samples(self.active, self.task.n, count)
        # Where the samples are few, the two level corners and the middle go first: separable wells are worst there.
        levels = self.chart.points(np.array([[0.0], [1.0], [-1.0]]) * np.ones(len(self.point)))
        chosen = samples[np.linspace(0, len(samples) - 1, min(count - 3, len(samples))).astype(int)]
        points = np.concatenate([levels, np.where(np.isnan(also), self.chart.centre, also)[: count // 4], chosen])
        self._starts = self.chart.clip(points)[np.argsort(self.offer(points), kind="stable")[:4]]

    def scan(self) -> None:
        """There are no entries to scan."""

    def polish(self, enough: Callable[[], bool] = lambda: False, precision: float = 0.0) -> None:
        if self._is_polished or not self.active or not isinstance(self.task.condition, HessianMonotone):
            return
        with self.goal.deadline.limited(_POLISHING_WORK, True):
            for start in self._starts:
                self._alternate(self._inward(start), enough, precision)
        self._is_polished = not enough()

    def _alternate(self, point: Floats, enough: Callable[[], bool], precision: float) -> None:
        """With the eigenvector v held, the slope of v'Hv is a second difference of gradients along v."""
        condition, size, last = self.task.condition, self._function.size, math.inf
        assert isinstance(condition, HessianMonotone)
        steps, previous = 0.2 * self.chart.units(point)[:size], np.zeros(size)
        while not enough() and self.goal.work_left > 0:
            value, direction = self.eigenpair(point)
            if value < self.value:
                self.offer(point[None])
            if (
                not abs(value - last) > precision
                or not math.isfinite(value)
                or steps.max() < 1e-6 * self.chart.half.min()
            ):
                return
            last, vector = value, np.zeros(len(point))
            if isinstance(condition, Curvature | HessianBound):
                vector[condition.coordinates(self.task.n, self.task.m)[0]] = direction
            else:
                vector[:size] = (condition.lift(FloatJet(self.task, point[None])) @ direction).ravel()
            vector *= 1e-3 / np.abs(vector / np.maximum(self.chart.units(point), 1e-300)).max()
            for _ in range(4):
                self.goal.spend(STEP_WORK / 5 + gradient_work(self.task, 3))
                before, here, after = self._function.values(1, point + np.outer([-1, 0, 1], vector))[..., 0]
                bend = np.nan_to_num(before + after - 2 * here)
                noise = 1e-13 * (np.abs(before) + np.abs(after))
                signs = condition.sign * np.sign(np.where(np.abs(bend) > noise, bend, 0.0))
                steps *= np.where(signs * previous < 0, 0.4, np.where(signs * previous > 0, 1.2, 1.0))
                previous, point = signs, point.copy()
                point[:size] -= signs * steps
                point = self._inward(self.chart.clip(point))
