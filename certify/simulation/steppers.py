"""One step of a method, as a function from a point to the next."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.errors import InputError, StepFailed
from certify.methods.family import STEP, Family, Text
from certify.methods.method import Method, check_values, family_of, require_known, shown_values
from certify.methods.settings import read_settings
from certify.model.implicit import Map
from certify.problem import Problem
from certify.simulation.dynamics import Dynamics
from certify.simulation.odes import ODES, advance
from certify.simulation.schedule import Schedule


def stepper(
    problem_or_field: Problem | Dynamics | Callable[[Floats], Any],
    method: str,
    *,
    n: int | None = None,
    jacobian: Map | None = None,
    seed: int = 0,
    **parameters: Any,
) -> Callable[[Any], Floats]:
    """A function from z = (x, y) to the next iterate. It raises `StepFailed` if that cannot be computed.

    `parameters` are those of a guarantee; `damping` may stand for "lambda". In place of a problem, give
    `from_gradient(gradient, n)`, or the field z -> (grad_x L, -grad_y L) itself with `n`, the length of x, and
    optionally its `jacobian`. `seed` is for minibatches.
    """
    if isinstance(problem_or_field, Problem):
        dynamics = Dynamics.of_problem(problem_or_field)
    elif isinstance(problem_or_field, Dynamics):
        dynamics = problem_or_field
    elif callable(problem_or_field):
        dynamics = Dynamics.of_field(problem_or_field, n, jacobian)
    else:
        raise InputError("expected a Problem, or a function from z to (grad_x L, -grad_y L)")
    model = dynamics.model
    own = [parameter.name for parameter in runnable(method, model.problem if model else None).parameters]
    update = updates(dynamics, method, read_settings(parameters, own), seed)

    def step(z: Any) -> Floats:
        point = np.array(z, dtype=float)
        if point.ndim != 1 or (model and len(point) != model.size):
            length = f" of {model.size}" if model else ""
            raise InputError(f"a point is one flat vector{length}, x and then y; this has shape {point.shape}")
        with np.errstate(all="ignore"):
            return update(point)

    return step


def runnable(name: str, problem: Problem | None) -> Family:
    """A method's family. An ODE has a step, for which it is followed, and no update rule."""
    if name in ODES:
        return Family(name, name, (STEP,), lambda _: Text([]))
    require_known(name, ODES)
    return family_of(name, problem)


def updates(dynamics: Dynamics, name: str, values: Mapping[str, fmpq], seed: int = 0) -> Map:
    problem = dynamics.model.problem if dynamics.model else None
    check_values(family := runnable(name, problem), values)
    if name not in ODES:
        return _Iteration(dynamics, Method.of(name, values, problem), seed)
    if "batch" in values:
        raise InputError(f"{name} has no batch: it follows the exact gradient")
    step = float_nearest(shown_values(family, values)["step"])
    return lambda point: advance(dynamics, name, step, point)


def _batched_field(dynamics: Dynamics, method: Method, random: np.random.Generator) -> Map:
    """Each call draws its own rows, with replacement."""
    from certify.model.minibatch import Minibatches

    if dynamics.model is None:
        raise InputError("a batch is drawn from a problem's data: give a Problem, or draw it in your own gradient")
    batches, size = Minibatches(dynamics.model), method.batch
    return lambda points: batches.field(points, random.integers(batches.count, size=size))


class _Iteration:
    """It keeps the method's memory and counts its steps. Any point but its last result begins a new run."""

    def __init__(self, dynamics: Dynamics, method: Method, seed: int) -> None:
        self._method, self._count = method, 0
        self._oracles = replace(dynamics.oracles, kinks_in_field=not method.takes_kinks_proximally)
        if method.batch:
            field = _batched_field(dynamics, method, np.random.default_rng(seed))
            self._oracles = replace(self._oracles, subproblem=replace(self._oracles.subproblem, field=field))
        self._state = np.empty((1, 0))
        self._schedule = lru_cache(1)(partial(Schedule, method, split=self._oracles.split))
        # Reading the step here refuses a rule that divides by zero now, and not in the user's loop.
        self._has_prox = "prox" in method.step.oracles

    def __call__(self, point: Floats) -> Floats:
        method, oracles, size = self._method, self._oracles, len(point)
        if self._state.size != method.slots * size or (point != self._state[0, :size]).any():
            self._state, self._count = oracles.run(method.start, point[None]), 0
        following = oracles.run(self._schedule(size).scheme(self._count), self._state)
        if self._has_prox and np.isnan(following).any() and np.isfinite(point).all():
            raise StepFailed("the proximal step failed: its subproblem has no saddle point nearby. Try a larger eta")
        self._state, self._count = following, self._count + 1
        return following[0, :size].copy()
