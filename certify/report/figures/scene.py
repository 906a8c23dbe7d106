"""The floating-point experiments behind a report's figures."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.checker.claim import Ball, Failure, Vector
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.divergence import Divergence
from certify.errors import InputError
from certify.methods.method import Method
from certify.problem import Problem
from certify.report.figures.plane import Plane, floats, shown
from certify.results.analysis import Analysis
from certify.results.records import GuaranteeResult
from certify.simulation import StepFailed, stepper
from certify.simulation.dynamics import Dynamics

_MOST_METHODS = 4
_MOST_BASINS = 9
_PLAIN = ("egm", "gda", "agda")  # These are run for comparison, even where nothing is proved of them.


@dataclass(frozen=True)
class Trial:
    """One method at one setting, and what is proved of it."""

    method: str
    parameters: dict[str, Any]
    guarantees: tuple[GuaranteeResult, ...]
    failures: tuple[Failure | Divergence, ...] = ()

    @property
    def rate(self) -> float | None:
        """This is the rate of the squared distance, from each start in the first guarantee's basin."""
        first = self.guarantees[0] if self.guarantees else None
        if first is None or not first.converges or first.terms.divergence or first.terms.noise_floor is not None:
            return None
        return first.rate


def _at_middle(problem: Problem) -> Problem:
    middles = {name: str((side.inner_lower + side.inner_upper) / 2) for name, side in problem.ranges.items()}  # type: ignore[operator]
    return problem.with_values(**middles) if middles else problem


def _is_same(first: Method, second: Method) -> bool:
    """A default may be stated in one and left out of the other."""
    names = {*first.parameters, *second.parameters}
    return first.name == second.name and all(first.value(name) == second.value(name) for name in names)


def _diverges(claim: Divergence, method: Method) -> bool:
    if claim.rule is None or claim.rule.name != method.name:
        return False
    if not claim.for_every_step:
        return _is_same(claim.rule, method)
    free = "lambda" if method.name == "ppm" else "step"
    return _is_same(Method.of(method.name, claim.rule.parameters | {free: method.parameters[free]}), method)


def _centre(guarantee: GuaranteeResult) -> Vector | None:
    ball = guarantee.terms.limit or guarantee.terms.solution or guarantee.terms.basin
    return ball.center if isinstance(ball, Ball) else None


class Scene:
    """`trials`, `centres` and `stationary` are read from claims, so text may depend on them."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.trials = list(self._trials())[:_MOST_METHODS]
        self.centres = [centre for t in self.trials for g in t.guarantees if (centre := _centre(g))]
        self._paths: dict[tuple[str, bytes], Floats] = {}

    def _trials(self) -> Iterator[Trial]:
        """The user's own method alone, if there is one. Otherwise each method at its best setting."""
        analysis, problem = self.analysis, self.analysis.model.problem
        ordered = sorted(analysis.guarantees, key=lambda g: (g is not analysis.recommended, g.rate is None))
        proved = [g for g in ordered if not g.is_ode]
        methods = [Method.of(g.method, g.terms.parameters, problem) for g in proved]
        failures = analysis.claims_of(Failure)
        chosen: dict[str, Method] = {}
        for method in (*methods, *(claim.subject() for claim in failures)):
            chosen.setdefault(method.name, method)
        shown = list(chosen.values())
        if subject := analysis.request.subject(problem):
            shown = [next((method for method in methods if _is_same(method, subject)), subject)]
        elif analysis.method is None and len(analysis.accepted) > 1:
            plain = {"ppm": {"eta": analysis.exact_eta}, **{name: {"step": analysis.exact_step} for name in _PLAIN}}
            shown += [
                Method.of(name, given) for name, given in plain.items() if name not in chosen and all(given.values())
            ]
        for method in shown:
            ours = tuple(g for g, own in zip(proved, methods) if _is_same(own, method))
            failing = [claim for claim in failures if _is_same(claim.subject(), method)]
            diverging = [claim for claim in analysis.claims_of(Divergence) if _diverges(claim, method)]
            yield Trial(method.name, method.written, ours, (*failing, *diverging))

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics.of_problem(_at_middle(self.analysis.model.problem))

    @cached_property
    def stationary(self) -> list[Floats]:
        """The proved stationary points, of whichever claims list them."""
        listed = (point for item in self.analysis.other_claims for point in item.claim.details().get("points", ()))
        return [np.array(point["center"]) for point in listed if isinstance(point, dict) and "center" in point]

    @cached_property
    def plane(self) -> Plane:
        """The plane passes through a solution, if one is known."""
        fallback = floats(self.analysis.certificate.point[: self.analysis.model.size])
        start = [floats(self.analysis.start)] if self.analysis.start else []
        base = [*map(floats, self.centres), *self.stationary, *start, fallback][0]
        assert self.dynamics.model is not None
        known = np.array([base, *self.stationary])
        reach = max(3.0, 1.5 * float(np.abs(known - base).max()))
        if len(base) > 2 and self.analysis.start:  # A model's weights have a scale of their own.
            reach = 1.5 * float(np.abs(floats(self.analysis.start) - base)[shown(self.analysis.model)].max()) or reach
        return Plane.about(self.dynamics.model, base, reach)

    @property
    def far_start(self) -> Floats:
        plane = self.plane
        return self._feasible(plane.lift((plane.lower + np.array([0.9, 0.8]) * (plane.upper - plane.lower))[None])[0])

    def start_in(self, guarantee: GuaranteeResult) -> Floats:
        """The start lies toward the far start, and no farther than near the basin's edge."""
        basin, norm, start = guarantee.terms.basin, guarantee.terms.norm, self.far_start
        if not isinstance(basin, Ball):
            return start
        centre = floats(basin.center)
        offset = start - centre
        length = math.sqrt(offset @ (offset if norm is None else floats(norm) @ offset))
        return self._feasible(centre + offset * min(1.0, 0.95 * float_nearest(basin.radius) / max(length, 1e-300)))

    def _feasible(self, point: Floats) -> Floats:
        return point if self.dynamics.nonsmooth is None else self.dynamics.nonsmooth.project(point)

    def paths(self, trial: Trial) -> list[Floats]:
        """A path leaves the user's start, or one that fails. With neither, they leave each basin and the far start."""
        given = (
            [self.analysis.start]
            if self.analysis.start
            else [s for f in trial.failures if isinstance(f, Failure) for s in f.starts_named()]
        )
        given += [g.claim.start.lower for g in trial.guarantees if isinstance(g.claim, Convergence) and g.claim.start]
        starts = [floats(given[0])] if given else [*map(self.start_in, trial.guarantees[:_MOST_BASINS]), self.far_start]
        return [self.path(trial, start) for start in np.unique(np.round(starts, 12), axis=0)]

    def path(self, trial: Trial, start: Floats) -> Floats:
        start = np.round(start, 12)
        key = trial.method, start.tobytes()
        if key not in self._paths:
            self._paths[key] = self._run(trial, start)
        return self._paths[key]

    def _run(self, trial: Trial, start: Floats) -> Floats:
        size, path = len(start), [start]
        span = float(np.max(self.plane.upper - self.plane.lower))
        steps = (
            min(250, 6 + 1_500_000 // size**2) if "eta" in trial.parameters else min(2000, 40 + 5_000_000 // size**2)
        )
        with suppress(StepFailed, InputError):  # The path ends where the method has no next step.
            step = stepper(self.dynamics, trial.method, n=None, jacobian=None, **trial.parameters)
            for _ in range(steps):
                following = step(path[-1])
                path += [following] * bool(np.isfinite(following).all())
                if not np.abs(following - start).max() < 1e3 * span:
                    break
                if len(path) > 2 and np.ptp(path[-3:], axis=0).max() < 1e-13 * span:
                    break
        return np.array(path)

    def limit(self, path: Floats, rate: float) -> tuple[Floats, float]:
        """Returns the limit of a path that contracts at this rate, and how near to it distances can be trusted."""
        point = path[-1]
        uncertainty = float(np.linalg.norm(np.diff(path[-2:], axis=0))) / max(1 - np.sqrt(rate), 1e-16)
        with suppress(np.linalg.LinAlgError):
            for _ in range(20 if self.dynamics.nonsmooth is None else 0):
                move = np.linalg.solve(self.dynamics.jacobian(point), self.dynamics.field(point))
                point = point - move
                if np.abs(move).max() <= 1e-13 * np.abs(path).max():
                    if np.linalg.norm(point - path[-1]) <= 10 * uncertainty + 1e-9:
                        return point, 0.0
                    break
        return path[-1], 30 * uncertainty

    def witness(self, quantity: str) -> Floats | None:
        witness = self.analysis.bounds[quantity].witness
        return None if witness is None else np.array(witness[: self.analysis.model.size])

    def in_plane(self, points: list[Floats]) -> Floats:
        return np.array(points).reshape(-1, self.analysis.model.size)[:, shown(self.analysis.model)]
