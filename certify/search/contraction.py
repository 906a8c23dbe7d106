"""Proposes a norm, a rate and a ball on which a method's step contracts, around one solution."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.metric import Metric
from certify.algebra.rounding import exact, float_nearest, short_above, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Trap, Vector
from certify.checker.geometry import Norm
from certify.checker.limit import hull
from certify.checker.resting import WeakConvexity, begins_at_rest, resting_states, steps_of
from certify.checker.solution import require_solution
from certify.checker.theorems.contraction import Contraction, box_of_ball, first_states, overshoot_above
from certify.checker.transport import step_cost
from certify.conditions.contraction import displaced_calls
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.stepping import EnclosedSteps, FloatSteps
from certify.provers.work import data_rows
from certify.search import decrease
from certify.search.balls import MODEST_RADIUS, contracting_norm, directions, fitted_basis, largest_radius, on_spheres
from certify.search.context import Context
from certify.search.rationals import rational_center, rational_norm, short_rate
from certify.search.sizes import LEMMA_SIZE, LYAPUNOV_SIZE

# Shares of the spectral radius's distance from 1 that are given up: for the norm, and then for a ball to hold in.
_SLACKS = {"affine": ((0.02,), 0.03), "curved": ((0.1, 0.5), 0.6)}
_WORK_PER_OPERATION = 8e-10, 3e-10  # The second is for more than two variables, where each call does more.
_WORK_PER_DATA_ROW = 4e-7  # Each row's functions must be enclosed.
_ROUNDS = 7
_RADII, _RAYS = 30, 24  # A wider ball is sampled at this many radii and rays.
_WIDTH_WEIGHT = 3  # A ball twice as wide is worth eight times the steps.
_REFITS = 3
_LEMMA_WORK = 0.25  # Each ball gets this much.


def enclosure_work(steps: EnclosedSteps, rows: int) -> float:
    """The work of one enclosed step is NumPy's fixed cost and the arithmetic."""
    calls = sum({"F": 1, "project": 0.3, "prox": 15}[call.oracle] for call in steps.method.step.calls)
    size, data = steps.model.size, calls * _WORK_PER_DATA_ROW * data_rows(steps.model)
    return 4e-4 * (1 + calls) + rows * (data + step_cost(steps) * _WORK_PER_OPERATION[size > 2] / (1 + size / 16))


@dataclass(frozen=True)
class _Ball:
    norm: Norm
    metric: Metric
    rate: fmpq
    radius: float  # It is infinite if the Jacobian is the same everywhere.

    @property
    def log_width(self) -> float:
        """The logarithm of the radius of the Euclidean ball of the same volume."""
        return math.log(self.radius) - np.linalg.slogdet(self.metric.weights())[1] / (2 * self.metric.size)

    @property
    def merit(self) -> float:
        return _WIDTH_WEIGHT * self.log_width + math.log(float_nearest(1 - self.rate))


def prove(
    context: Context, method: Method, point: Floats, prox: WeakConvexity | None = None, widen: bool = True
) -> Accepted | None:
    """With `widen`, a small problem goes on to a larger ball, by lemmas."""
    with suppress(Rejected, Unsupported, np.linalg.LinAlgError):
        return _ContractionSearch(context, method, point, prox).best(widen)
    return None


class _ContractionSearch:
    def __init__(self, context: Context, method: Method, point: Floats, prox: WeakConvexity | None) -> None:
        self.context, self.search, self.model = context, context.search, context.model
        self.method, self.prox, self.steps = method, prox, steps_of(self.search.checker, method, prox)
        point_center = rational_center(context.field, point, 1e-13)
        self.solutions = require_solution(self.search.checker, point_center)
        memory = resting_states(self.steps, hull(self.solutions)).middle[0, self.model.size :]
        self.center: Vector = (
            *point_center,
            *(short_below(value, 14) if abs(value) > 1e-100 else fmpq(0) for value in memory.tolist()),
        )
        self.enclosed = Enclosure.of(self.center)
        self.is_affine = self.model.field.is_affine

    def best(self, widen: bool) -> Accepted | None:
        norms = list(self._norms())
        balls = [ball for norm in norms if (ball := self._enclosed_ball(*norm))]
        balls.sort(key=lambda ball: (-ball.log_width, ball.rate))
        plain = not self.method.memory and "prox" not in self.method.step.oracles
        is_cheap = enclosure_work(self.steps, _RADII * _RAYS) <= _LEMMA_WORK * max(self.context.effort, 1)
        if widen and plain and is_cheap and self.model.size <= LEMMA_SIZE and not self.is_affine:
            wider = [ball for norm, metric, *_ in norms if (ball := self._sampled_ball(norm, metric))]
            best = self._chosen(wider) if wider else None
            if best and (found := self._by_lemmas(best, balls[0].merit + 0.2 if balls else -math.inf)):
                return found
        for ball in balls:
            with suppress(Rejected):
                return self.search.accept(self._claim(ball))
        return None

    def _norms(self) -> Iterator[tuple[Norm, Metric, float, fmpq]]:
        """The norms to try, each with the step's gain at the centre and the rate to claim."""
        jacobian = self._jacobian(self.enclosed[None]).middle[0]
        size, (slacks, share) = len(jacobian), _SLACKS["affine" if self.is_affine else "curved"]
        if not np.isfinite(jacobian).all():
            return
        gain = float(np.linalg.norm(jacobian, 2))
        radius = float(np.abs(np.linalg.eigvals(jacobian)).max()) if size <= LYAPUNOV_SIZE else gain
        self.search.spend(size**3 / (2e8 if size <= LYAPUNOV_SIZE else 2e9))
        if gain < 1 and not (self.is_affine and gain > radius + share * (1 - radius)):
            yield None, Metric(size), gain, short_rate((gain + share * (1 - gain)) ** 2)
        for slack in slacks if size <= LYAPUNOV_SIZE and radius < 1 else ():
            if gain > radius + slack * (1 - radius) and (norm := contracting_norm(jacobian, radius, slack)):
                with suppress(Rejected):
                    metric = Metric(size, norm)
                    own = float(metric.gain(Enclosure.point(jacobian[None]))[0])
                    if own < 1:
                        yield norm, metric, own, short_rate((own + share * (1 - own)) ** 2)

    def _jacobian(self, boxes: Enclosure) -> Enclosure:
        self.search.spend(enclosure_work(self.steps, len(boxes.middle)))
        return self.steps.step(boxes).jacobian

    def _enclosed_ball(self, norm: Norm, metric: Metric, gain: float, rate: fmpq) -> _Ball | None:
        """The gain grows about in proportion to the radius, until a constraint or a kink is met."""
        model, allowed = self.model, math.sqrt(float_nearest(rate))
        if self.is_affine and not self.context.has_constraints_or_kinks and (not self.prox or self.prox.everywhere):
            return _Ball(norm, metric, rate, math.inf)
        scale = float(self.context.field.half.max())
        good, bad, radius = 0.0, 100 * scale, scale * (1e-2 if model.size <= LEMMA_SIZE or self.is_affine else 1e-5)
        for round_ in range(3 * _ROUNDS):
            gain_on_ball = metric.gain(self._jacobian(box_of_ball(self.enclosed, metric, radius)))[0]
            rise = (gain_on_ball - gain) / (allowed - gain)
            good, bad = (radius, bad) if rise < 0.97 else (good, radius)
            settled = 0.75 < rise < 0.97 or bad < 1.3 * good or round_ >= _ROUNDS or self.search.work_left <= 0
            if good and settled:
                break
            guess = radius * np.clip(0.88 / max(rise, 1e-9), 1 / 30, 30)
            radius = guess if 1.1 * good < guess < bad / 1.1 else math.sqrt(good * bad) or bad / 2
        return _Ball(norm, metric, rate, good) if good else None

    def _claim(self, ball: _Ball) -> Contraction:
        radius = None if ball.radius == math.inf else short_below(ball.radius, 3)
        claim = Contraction(self.method, self.center, ball.rate, radius, ball.norm, prox=self.prox)
        if not self.method.memory:
            return claim
        away, stretch = first_states(self.steps, self.enclosed, ball.metric, 0.0)
        starts = None if radius is None else 0.95 * (float_nearest(radius) - away) / stretch
        while starts is not None and starts > 1e-3 * ball.radius / stretch:
            away, wider = first_states(self.steps, self.enclosed, ball.metric, starts)
            if away < 0.99 * float_nearest(radius):
                claim, stretch = replace(claim, starts=short_below(starts, 3)), wider
                break
            starts *= 0.7
        if (radius is None or claim.starts) and begins_at_rest(self.steps, self.solutions):
            claim = replace(
                claim, overshoot=short_above(1.01 * overshoot_above(ball.metric, self.model.size, stretch), 3)
            )
        return claim

    def _sampled_ball(self, norm: Norm, metric: Metric, near: float | None = None) -> _Ball | None:
        """The ball in the region that seems best from sampled gains. Its radius is about `near`, if that is given."""
        limit = float_nearest(self._limit(metric))
        if limit <= 0:
            return None
        size, basis = self.model.size, metric.unit_ball().middle
        top, shares = (
            (limit, 0.85 ** np.arange(_RADII)) if near is None else (min(limit, 1.6 * near), 0.94 ** np.arange(14))
        )
        radii = top * np.append(shares, [shares[-1] / 2, 0])[::-1]
        points = self._spheres(metric, radii)
        jacobians = np.nan_to_num(np.linalg.solve(basis, self._jacobian(Enclosure.point(points)).middle @ basis), nan=9)
        gains = np.sqrt(np.linalg.eigvalsh(jacobians.mT @ jacobians)[:, -1]).reshape(len(radii), -1).max(axis=1)
        fits = self._reaches(points, metric).reshape(len(radii), -1).max(axis=1) <= 0.99 * limit
        speeds = (1 - np.maximum.accumulate(gains)) * np.logical_and.accumulate(fits)
        best = int(np.argmax(speeds * (radii / top) ** _WIDTH_WEIGHT))
        if not (best and speeds[best] > 0):
            return None
        # Subdivision needs a margin, and more of one in more variables.
        claimed = 1 - (0.93 if size <= 2 else 0.65) * speeds[best]
        return _Ball(norm, metric, short_rate(claimed**2), float(radii[best]))

    def _spheres(self, metric: Metric, radii: Floats) -> Floats:
        rays = directions(metric.size, _RAYS) @ metric.unit_ball().middle.T
        return on_spheres(self.enclosed.middle, radii, rays)

    def _chosen(self, balls: list[_Ball]) -> _Ball:
        """In the plane, cells cheaply cover what a ball leaves out. Beyond it, they need a wide goal."""
        refitted = self._refitted(max(balls, key=lambda ball: ball.merit))
        return refitted if self.model.size <= 2 else max([refitted, *balls], key=self._widened_merit)

    def _widened_merit(self, ball: _Ball) -> float:
        """The distance may be proved to fall far beyond the ball, and how far depends on the norm."""
        found = decrease.widen(self.context, self.method, Trap(self.center, ball.metric, short_below(ball.radius)))
        return ball.merit + (_WIDTH_WEIGHT * math.log(float_nearest(found.radius) / ball.radius) if found else 0)

    def _refitted(self, ball: _Ball) -> _Ball:
        """In turn, the norm is fitted to the Jacobians on the ball, and the ball to the norm."""
        for _ in range(_REFITS):
            points = self._spheres(ball.metric, ball.radius * np.array([1, 0.5]))
            jacobians = np.nan_to_num(self._jacobian(Enclosure.point(points)).middle)
            basis = fitted_basis(jacobians, ball.metric.unit_ball().middle)
            norm = rational_norm(np.linalg.inv(basis @ basis.T).astype(float), float_nearest(1 - ball.rate) / 2)
            found = self._sampled_ball(norm, Metric(self.model.size, norm), ball.radius)
            # The Euclidean norm is easier to read, and is given up only for a clear gain.
            if found is None or found.merit < ball.merit + (0.15 if ball.norm is None else 0.01):
                break
            ball = found
        return ball

    def _limit(self, metric: Metric) -> fmpq:
        norm = None if metric.is_euclidean else metric.weights()
        return largest_radius(self.context.field, self.center, MODEST_RADIUS, norm)

    def _reaches(self, points: Floats, metric: Metric) -> Floats:
        """How far from the centre the intermediate points of a step are."""
        seen = FloatSteps(self.model, self.method).called_at(points)
        return np.max(
            [0 * points[:, 0], *(metric.length(Enclosure.point(one) - self.enclosed) for one in seen[1:])], axis=0
        )

    def _by_lemmas(self, ball: _Ball, least_merit: float) -> Accepted | None:
        limit = self._limit(ball.metric)
        for shrink in (1, 0.8, 0.5):
            if ball.merit + _WIDTH_WEIGHT * math.log(shrink) < least_merit:
                break
            radius = min(short_below(exact(ball.radius * shrink * (1 + 1e-9)), 3), limit)
            # A longer reach is easier to prove, unless it meets a join.
            reach = min(limit, radius * (fmpq(5, 4) if self.model.ring.has_switches else 4))
            claim = Contraction(self.method, self.center, ball.rate, radius, ball.norm, by_lemma=True)
            with suppress(Rejected), self.search.limited(_LEMMA_WORK * self.context.effort, solver=False):
                return self.search.accept(replace(claim, reach=reach) if displaced_calls(self.method) else claim)
        return None
