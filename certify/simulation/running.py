"""Running a method from one start."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.checker.claim import Vector
from certify.errors import InputError, StepFailed
from certify.methods.method import check_values
from certify.methods.settings import read_settings, written_settings
from certify.model.implicit import Map
from certify.model.model import Model
from certify.problem import Problem
from certify.problem.arguments import require_positive, require_problem
from certify.problem.starts import read_starts
from certify.simulation.dynamics import Dynamics
from certify.simulation.odes import ODES
from certify.simulation.outcomes import Reading, gap, observed_rate, read_hovering, read_trend
from certify.simulation.record import Simulation
from certify.simulation.settings import Proved, complete, look_up
from certify.simulation.steppers import runnable, updates

PROOF_SECONDS = 15.0
_LARGEST_PATH = 50_000_000  # numbers
_LONGEST_PAUSE = 50
_FIRST_LOOK = 1000  # steps after which, and after each doubling of which, an open-ended run may stop


def simulate(
    problem: Problem,
    method: str,
    start: Any,
    *,
    eta: Any = None,
    step: Any = None,
    damping: Any = None,
    steps: int | None = None,
    proved: bool = True,
    seed: int = 0,
    time_limit: float | None = None,
    progress: Callable[[str], None] | None = None,
    **parameters: Any,
) -> Simulation:
    """Run a method for at most `steps` steps; by default, until the outcome is clear or a few thousand have passed.

    With `proved`, `check` gets `time_limit` seconds to prove a rate for the same run and to supply the parameters
    that are left out. `parameters` takes any other that the method has. `seed` is for minibatches.
    """
    require_problem(problem)
    given = read_settings({"eta": eta, "step": step, "damping": damping, **parameters})
    check_values(family := runnable(method, problem), given)
    dynamics = Dynamics.of_problem(problem)
    assert dynamics.model is not None
    model, most = dynamics.model, _LARGEST_PATH // dynamics.model.size
    if steps is not None and not (isinstance(steps, Integral) and 0 < steps <= most):
        raise InputError(f"steps must be a whole number from 1 to {most:,}, not {steps}")
    require_positive({"the time limit": time_limit})
    with np.errstate(all="ignore"):
        exact, point, notes = _read_start(dynamics, model, start)
        known = look_up(problem, method, given, exact, time_limit or PROOF_SECONDS, progress) if proved else Proved()
        values = complete(dynamics, model, family, given, known, point)
        cheap = model.size <= 100 and method not in ODES and "eta" not in values
        # Adaptive steps and minibatches keep a run moving, however near the solution it is.
        restless = "batch" in values or family.at_rest is not None
        run = _Run(dynamics, model, updates(dynamics, method, values, seed), point, restless)
        reading = run.finish(steps or min(32_000 if cheap else 4000, most // 2), steps is None, progress)
        path = np.array(run.points)
        rate = observed_rate(path) if reading.outcome in ("converged", "unfinished") and not run.failed else None
    return Simulation(
        problem,
        method,
        written_settings(values),
        path,
        reading.outcome,
        reading.detail,
        rate,
        reading.center,
        reading.radii,
        known.guarantee,
        known.covers_start,
        known.rate,
        tuple(filter(None, [*notes, known.note])),
    )


def _read_start(dynamics: Dynamics, model: Model, start: Any) -> tuple[Vector, Floats, list[str]]:
    exact, upper = read_starts(model.problem, start)
    if exact != upper:
        raise InputError("start: a run has one start, not a range of them")
    point, notes = np.array([float_nearest(value) for value in exact]), []
    if dynamics.nonsmooth and not model.is_feasible(exact):
        point = dynamics.nonsmooth.project(point)
        notes.append(f"The start is not feasible, so the run begins at its projection, {model.format_point(point)}.")
    if not (np.abs(point).max() < 1e100 and np.isfinite(dynamics.field(point)).all()):
        raise InputError("start: the gradient is undefined there, or too large for floating point")
    return exact, point, notes


def _length(vector: Floats) -> float:
    """NumPy's norm takes several times as long on a short vector."""
    return math.sqrt(vector.dot(vector))


class _Run:
    def __init__(self, dynamics: Dynamics, model: Model, update: Map, start: Floats, restless: bool) -> None:
        self.dynamics, self.model, self.update, self.restless = dynamics, model, update, restless
        self.points, self.failed, self.pauses = [start], False, 0
        ends = np.abs(np.concatenate(model.region.float_box))
        self.scale = max(1.0, float(np.linalg.norm(start)), float(ends[np.isfinite(ends)].max(initial=0)))
        self.unit = 0.0  # the length beside which errors are small: the farthest from the start so far, up to 1

    def finish(self, steps: int, open_ended: bool, progress: Callable[[str], None] | None) -> Reading:
        look = _FIRST_LOOK
        for count in range(1, steps + 1):
            if reading := self._step():
                return reading
            if progress and count % 200 == 0:
                progress(f"step {count}")
            if open_ended and count == look < steps:
                look, reading = 2 * look, self._trend(last=False)
                if reading.outcome != "unfinished" and not (self.restless and self.pauses):
                    return reading
        return self._converged(1e-6) or self._trend(last=True)

    def _step(self) -> Reading | None:
        point = self.points[-1]
        try:
            following = self.update(point)
        except StepFailed as reason:
            return self._broke(str(reason))
        size = _length(following)
        if not math.isfinite(size):
            if np.isnan(following).any():
                return self._broke("the step reaches a point where the gradient is undefined or overflows")
            return Reading("diverged", "diverged: the next iterate overflows")
        self.points.append(following)
        if size > 1e12 * self.scale:
            return Reading("diverged", f"diverged: |z| has reached {size:.3g}")
        if self.unit < 1:
            self.unit = min(1.0, max(self.unit, _length(following - self.points[0])))
        move = _length(following - point)
        # Memory can move a method on from a point at which it has paused.
        self.pauses = self.pauses + 1 if move <= 1e-15 * (self.unit + 4 * size) else 0
        if self.restless and not (self.pauses > _LONGEST_PAUSE and not self.dynamics.field(following).any()):
            return None  # Adam can pause for thousands of steps, until it has forgotten its large gradients
        if self.pauses and (rested := self._converged(1e-7, 1e-10)):
            return rested
        if self.pauses > _LONGEST_PAUSE:
            where = self.model.format_point(following)
            return Reading("stuck", f"stuck at {where}, which is not stationary, yet a step does not move it")
        return self._converged(1e-10) if move <= 1e-10 * self.unit + 1e-14 * size else None

    def _converged(self, tolerance: float, relative: float = 1e-14) -> Reading | None:
        point = self.points[-1]
        if (self.restless and self.pauses < 10) or not gap(
            self.dynamics, point, self.unit
        ) <= tolerance * self.unit + relative * np.linalg.norm(point):
            return None
        shown = np.where(np.abs(point) < 10 * tolerance * self.unit, 0.0, point)
        return Reading("converged", f"converged to {self.model.format_point(shown)}")

    def _trend(self, last: bool) -> Reading:
        path = np.array(self.points)
        hovering = read_hovering(self.dynamics, self.model, path) if self.restless else None
        return hovering or read_trend(self.dynamics, self.model, path, self.scale, last)

    def _broke(self, reason: str) -> Reading:
        self.failed, size = True, np.linalg.norm(self.points[-1])
        if size > 100 * self.scale:
            return Reading("diverged", f"diverged: |z| reached {size:.3g}, and then {reason}")
        return Reading("unfinished", f"unfinished, at {self.model.format_point(self.points[-1])}: {reason}")
