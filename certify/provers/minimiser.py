"""The float search for the point where a condition is weakest."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from certify.algebra.eigenvalues import eigenbasis
from certify.algebra.functions import Floats
from certify.conditions.curvature import HessianMonotone
from certify.model.jets import FloatJet
from certify.model.task import Task
from certify.provers.goal import Goal
from certify.provers.sampling import FAR, Chart, in_region, margins
from certify.provers.work import combination_work, point_work

_MANY_COORDINATES = 16
_SCANNED_FIRST = 8
_SAMPLING_SHARE, _FEWEST_SAMPLES = 0.1, 64


class Minimiser:
    """`value` is the least t seen at which the task's pencil is singular, and `point` is where."""

    def __init__(self, task: Task, goal: Goal) -> None:
        self.task, self.goal = task, goal
        self.active = task.active
        self.chart = Chart(task.function.ring, task.region)
        self.value, self.point = math.inf, self.chart.centre
        self._direction: Floats | None = None  # the eigenvector there
        self._starts = self._waiting = np.empty((0, len(self.point)))
        self._batch_size = max(1, 1_000_000 // (task.n + task.m) ** 2)
        self._sampled, self._scanned, self._polished = False, False, (math.inf, math.inf)

    def aim(self, goal: Goal) -> None:
        """Keep what has been seen, for another goal."""
        self.goal = goal
        goal.seen = min(goal.seen, self.value)

    def spectrum(self, points: Floats) -> tuple[Floats, Floats]:
        """At each point, the least eigenvalue (inf outside the region or where undefined) and its vector."""
        parts = []
        self.goal.spend(point_work(self.task, len(points)))
        for start in range(0, len(points), self._batch_size):
            jet = FloatJet(self.task, points[start : start + self._batch_size])
            matrix, metric = self.task.condition.pencil(jet)
            values, vectors = eigenbasis(np.broadcast_to(matrix, (len(jet.points), *matrix.shape[-2:])), metric)
            # Far out on an unbounded axis, rounding would otherwise pass for a violation.
            rounding = 0.0 if self.chart.bounded.all() else 1e-14 * np.abs(values[:, 1:]).sum(axis=1)
            parts.append((values[:, 0] + rounding, vectors[..., 0]))
        least, directions = (np.concatenate(part) for part in zip(*parts))
        return np.where(np.isfinite(least), least, np.inf), directions

    @property
    def _point_work(self) -> float:
        return point_work(self.task, 1) - point_work(self.task, 0)

    def eigenpair(self, point: Floats) -> tuple[float, Floats]:
        """As `spectrum`, at one point. Most often it is the best one, which need not be evaluated again."""
        if self._direction is not None and np.array_equal(point, self.point):
            return self.value, self._direction
        (value,), (direction,) = self.spectrum(point[None])
        return value, direction

    def offer(self, points: Floats) -> Floats:
        points = self.chart.clip(points)
        values, directions = self.spectrum(points)
        if self.task.region.where:
            values[~in_region(self.task.function, self.task.region, points)] = np.inf
        if not self.chart.bounded.all() and (better := values < self.value).any():
            values[better] = np.where(self._is_accurate(points[better]), values[better], np.inf)
        best = int(values.argmin())
        if values[best] < self.value:
            if not self.chart.bounded.all():  # of equally bad points, the nearest makes the plainest witness
                distances = np.abs(points - self.chart.centre).max(axis=1)
                best = int(np.where(values <= values[best], distances, np.inf).argmin())
            self.value, self.point, self._direction = float(values[best]), points[best], directions[best].copy()
            self.goal.seen = min(self.goal.seen, self.value)
        return values

    def _is_accurate(self, points: Floats) -> NDArray[np.bool_]:
        """Far out, overflow and cancellation can make a float Hessian meaningless."""
        hessian = self.task.function.enclose(2, points, points)
        sizes = np.abs(hessian.middle).max(axis=(1, 2))
        return hessian.radius.max(axis=(1, 2)) <= 1e-9 * np.maximum(sizes, self.goal.scale)

    def sample(self, also: Floats) -> None:
        if self._sampled:
            return
        self._sampled = True
        size = self.task.n + self.task.m
        count = min(160 * max(len(self.active), 2), 2_000_000 // size**3 + 40_000 // size**2)
        # With many data rows and little work left, descent finds more than further samples would.
        count = int(min(count, max(_SAMPLING_SHARE * max(self.goal.work_left, 1) / self._point_work, _FEWEST_SAMPLES)))
        scanned = len(self.active) > _SCANNED_FIRST and isinstance(self.task.condition, HessianMonotone)
        also = np.where(np.isnan(also), self.chart.centre, also)
        points = np.concatenate([self.chart.clip(also), self.chart.samples(self.active, self.task.n, count)])
        if scanned or self._batch_size < 100:  # the scan usually settles it, so the rest wait for `polish`
            points, self._waiting = points[:1], points[1:]
        self._keep_starts(points)

    def _keep_starts(self, points: Floats) -> None:
        self._starts = points[np.argsort(self.offer(points), kind="stable")[: 1 + self._batch_size // 2][:7]]

    def scan(self) -> None:
        """Set each coordinate where its own diagonal entry is worst: the answer, if the wells are separable."""
        condition, function = self.task.condition, self.task.function
        if not isinstance(condition, HessianMonotone) or not self.active or self._scanned:
            return
        self._scanned = True
        entries = function.varying(2)
        diagonal = [index for index in self.active if (index, index) in entries]
        if len(self.active) == 2 and any(len(function.ring.coordinates_of([p])) > 1 for p in entries.values()):
            return  # not separable, and the grid of samples has done better
        line = self.chart.points(np.linspace(-1, 1, 513)[:, None] * np.ones(len(self.point)))
        table = function.table_of([entries[index, index] for index in diagonal])
        worst = np.nan_to_num(condition.sign * table.values(line.T), nan=np.inf).argmin(axis=1)
        point = self.point.copy()
        point[diagonal] = line[worst, diagonal]
        self.offer(point[None])

    @property
    def runs_away(self) -> bool:
        """The condition seems to have no finite bound."""
        distance = np.abs(self.point - self.chart.centre)[~self.chart.bounded]
        return bool((distance > FAR / 100).any()) and self.value < -FAR / 100 * self.goal.scale

    def polish(self, enough: Callable[[], bool] = lambda: False, precision: float = 0.0) -> None:
        """Descend from the best points until the gain per step is below `precision`."""
        finest, precision = precision == 0, max(precision, self.goal.noise / 100)
        done = self._polished[0] <= precision and self._polished[1] == self.value
        if done or not self.active or self.runs_away or enough():
            return
        while len(self._waiting) and not enough() and self.goal.work_left > 0:
            batch, self._waiting = np.split(self._waiting, [self._batch_size])
            self._keep_starts(batch)
        starts = np.concatenate([self.point[None], self._starts])
        if self.task.region.where:
            self._shrink(enough)
            for start in (self.point, *self._starts[1:3]) if finest and len(self.active) <= _MANY_COORDINATES else ():
                self._slide(start)
        elif len(self.active) <= _MANY_COORDINATES:
            self._descend(starts, self.offer, enough, precision)
        elif isinstance(self.task.condition, HessianMonotone):
            if self._batch_size >= len(self.active):
                starts[1] = self._hop(starts[-1], enough)
            for start in starts[:3]:
                self._alternate(start, enough, precision)
        if not enough():
            self._polished = precision, self.value

    def _descend(
        self, points: Floats, values_at: Callable[[Floats], Floats], enough: Callable[[], bool], precision: float
    ) -> Floats:
        """Projected descent on the signs of the slopes, with a step per coordinate: it needs no scaling."""
        active, count = self.active, len(self.active)
        nudges = np.eye(len(self.point))[active]
        steps, previous = 0.05 * self.chart.units(points)[:, active], np.zeros((len(points), count))
        points, recent = points.copy(), [math.inf] * 4
        for _ in range(60):
            # Differences are taken toward the middle, since the function may be undefined outside the box.
            inward = np.where(points > self.chart.centre, -1e-7, 1e-7) * self.chart.units(points)
            stencil = points[:, None] + np.concatenate([np.zeros((1, len(self.point))), nudges]) * inward[:, None]
            values = values_at(stencil.reshape(-1, len(self.point))).reshape(len(points), 1 + count)
            self.goal.spend(combination_work(self.task, values.size))
            signs = np.sign(np.nan_to_num((values[:, 1:] - values[:, :1]) * inward[:, active]))
            steps *= np.where(signs * previous < 0, 0.4, np.where(signs * previous > 0, 1.3, 1.0))
            previous = np.where(signs * previous < 0, 0.0, signs)
            points[:, active] -= signs * steps
            points = self.chart.clip(points)
            recent = [*recent[1:], values[:, 0].min()]
            if enough() or max(recent) - min(recent) <= precision or self.goal.work_left <= 0:
                break
        return points

    def _hop(self, start: Floats, enough: Callable[[], bool]) -> Floats:
        """Moves from corner to better corner, since descent cannot cross the ridge between two corners."""
        chart, rows = self.chart, np.arange(len(self.active))
        corner = np.where(chart.bounded, np.where(start < chart.centre, chart.lower, chart.upper), start)
        value = math.inf
        for _ in rows:
            neighbours = np.tile(corner, (len(rows), 1))
            neighbours[rows, self.active] = (2 * chart.centre - corner)[self.active]
            values = self.offer(neighbours)
            if not values.min() < value or enough() or self.goal.work_left <= 0:
                break
            corner, value = neighbours[values.argmin()], values.min()
        return corner

    def _alternate(self, point: Floats, enough: Callable[[], bool], precision: float) -> None:
        """With the eigenvector held, the value is a fixed combination of Hessian entries, and cheap to minimise."""
        condition, function = self.task.condition, self.task.function
        assert isinstance(condition, HessianMonotone)
        varying = function.varying(2)
        table, (rows, columns) = function.table_of(list(varying.values())), np.array(list(varying)).T
        last = math.inf
        for _ in range(8):
            if self.goal.work_left <= 0:
                break
            vector = (condition.lift(FloatJet(self.task, point[None])) @ self.eigenpair(point)[1]).ravel()
            weights = condition.sign * vector[rows] * vector[columns] * np.where(rows == columns, 1, 2)
            combined = table.combination(np.nan_to_num(weights))
            point = self._descend(point[None], lambda points, f=combined: f(points.T), enough, precision)[0]  # type: ignore[misc]
            value = self.offer(point[None])[0]
            if enough() or not value < last - precision:
                break
            last = value

    def _shrink(self, enough: Callable[[], bool]) -> None:
        """Tries ever smaller random clouds around the best point. This is rough, but suits any region's shape."""
        rng, reach = np.random.default_rng(0), 0.3
        for _ in range(10):
            cloud = np.tile(self.point, (min(200, self._batch_size), 1))
            spread = reach * self.chart.units(self.point)[self.active]
            cloud[:, self.active] += rng.normal(size=(len(cloud), len(self.active))) * spread
            self.offer(cloud)
            reach *= 0.55
            if enough() or self.goal.work_left <= 0:
                break

    def _slide(self, start: Floats) -> None:
        """Descends along the region's curved boundaries, and then steps back inside."""
        from scipy.optimize import minimize

        active, units = self.active, self.chart.units(start)[self.active]

        def placed(offsets: Floats) -> Floats:
            points = np.tile(start, (len(offsets), 1))
            points[:, active] += offsets * units
            return points

        def differenced(function: Callable[[Floats], Floats], offset: Floats) -> tuple[Floats, Floats]:
            values = np.nan_to_num(
                function(placed(offset + 1e-7 * np.eye(len(offset) + 1, len(offset), -1))), posinf=1e30
            )
            return values[0], (values[1:] - values[0]).T / 1e-7

        def inside(points: Floats) -> Floats:
            return margins(self.task.function, self.task.region, points)

        zero = np.zeros(len(active))
        norms = 1e-300 + np.abs(np.column_stack(differenced(inside, zero))).max(axis=1)
        size = max(abs(self.value) if math.isfinite(self.value) else 0, self.goal.scale / 100, 1e-300)
        found = minimize(
            lambda offset: tuple(part / size for part in differenced(lambda p: self.spectrum(p)[0], offset)),
            zero,
            jac=True,
            method="SLSQP",
            bounds=list(zip(*((ends - start)[active] / units for ends in (self.chart.lower, self.chart.upper)))),
            constraints={
                "type": "ineq",
                "fun": lambda offset: inside(placed(offset[None]))[0] / norms - 1e-9,
                "jac": lambda offset: differenced(inside, offset)[1] / norms[:, None],
            },
            options={"maxiter": 25, "ftol": 1e-9},
        )
        self.offer(placed(np.nan_to_num(found.x) * (1 - np.array([[0], [1e-9], [1e-7], [1e-5], [1e-3]]))))
