"""A noise floor for minibatches: the Riccati equation of the mean step, with the rows' variance added to its cost."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_above
from certify.checker.checker import Accepted
from certify.checker.theorems.dissipation import Setting
from certify.checker.theorems.dissipation_constants import Constants
from certify.checker.theorems.dissipation_noise import NoiseFloor, NoiseTerms, RowSpread
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.provers.witnesses import floats_of
from certify.search.context import Context, once
from certify.search.dissipation_domains import whole_domain
from certify.search.dissipation_matrix import (
    Weighting,
    exactly,
    is_affordable,
    is_definite,
    matrix_of,
    riccati_work,
    storage,
    weightings,
)
from certify.search.dissipation_scalar import ScalarProgram, as_stored
from certify.search.trials import last_iterate

_SPARE = 1e-3  # The inequality keeps this margin, beside the squared distance's weight of 1.
_GROWTH = 1.02  # Each round's weights of the noise exceed what the last round needed by this factor.
_MOST_ROUNDS = 40
_SPLITS = (fmpq(1), fmpq(1, 8), fmpq(3), fmpq(10))
# These scale the multipliers. The least that works is about one over the rate's distance from 1.
_SCALES = 3.0 ** np.arange(26)
_SETTLING_STEPS = 300


class _Solved(NamedTuple):
    floor: float
    lyapunov: Floats
    noise: list[tuple[Floats, Floats]]
    weighting: Weighting
    split: fmpq


@once
def noise_floor(context: Context, method: Method) -> Accepted | None:
    with suppress(Rejected, Unsupported):
        if is_affordable(context, method):
            return _MeanSquare(context, Setting(context.model, method)).prove()
    return None


class _MeanSquare:
    def __init__(self, context: Context, setting: Setting) -> None:
        self._context, self._setting, method = context, setting, setting.method
        given = {name: value for name, value in method.parameters.items() if name != "batch"}
        self._mean = Setting(context.model, Method.of(method.name, given, context.model.problem))
        window = self._window = setting.window(setting.matrix_space, 1)
        self._step = window.extended_state(1, 0).middle[:, : window.width]
        self._points = [noise.point.middle[:, : window.width] for noise in window.noises]
        # The state and the oracles decide these entries, and chance does not.
        self._is_decided = np.ones(window.width, dtype=bool)
        for noise in window.noises:
            self._is_decided[noise.first : noise.first + context.model.size] = False
        self._constants, self._scalar = self._from_scalar_form()
        named = window.inequalities(self._constants.inequalities())
        self._forms = {name: matrix_of(window, form) for name, form in named}

    def _from_scalar_form(self) -> tuple[Constants, list[Weighting]]:
        """On a nonlinear field, finds the multipliers that prove the mean step's rate."""
        context, mean = self._context, self._mean
        domain = whole_domain(context, mean.region)
        for constants in () if context.model.field.is_affine else domain.choices(mean.method):
            program = ScalarProgram(mean, constants, context.search.spend)
            if claim := program.plain() or program.with_history(0, 0.0, 1.0, 0.1):
                return constants, [{name: float_nearest(value) for name, value in claim.decrease.items()}]
        return Constants(), []

    def _guess(self) -> Floats:
        """An equilibrium, or else where the mean method has got to."""
        context, model = self._context, self._context.model
        if not any(self._setting.confined) and len(context.equilibria):
            return context.equilibria[0]
        start = floats_of(context.search.point[: model.size])
        return np.nan_to_num(last_iterate(context, self._mean.method, start, _SETTLING_STEPS))

    def prove(self) -> Accepted | None:
        search, guess = self._context.search, tuple(map(exact, self._guess().tolist()))
        spread = RowSpread(search.checker, self._setting, guess)
        found = [one for base in (*self._scalar, *weightings(self._forms)) for one in self._along(spread, base)]
        if not found:
            return None
        weighting = min(found, key=lambda one: one.floor).weighting
        found += filter(None, (self._solve(spread, weighting, split) for split in _SPLITS))
        for one in sorted(found, key=lambda one: one.floor)[:3]:
            noise = tuple(NoiseTerms(as_stored(weight), as_stored(cross)) for weight, cross in one.noise)
            head = self._setting.method, short_above(1.001 * one.floor + 1e-20, 3), self._constants
            with suppress(Rejected):
                multipliers, lyapunov = exactly(one.weighting, 1.0), as_stored(one.lyapunov)
                return search.accept(NoiseFloor(*head, multipliers, lyapunov, noise, one.split, guess))
        return None

    def _along(self, spread: RowSpread, base: Weighting) -> list[_Solved]:
        """Tries larger and larger multiples of the multipliers, until the floor rises."""
        found: list[_Solved] = []
        for scale in _SCALES.tolist() if base else [1.0]:
            weighting = {name: scale * weight for name, weight in base.items()}
            one = self._solve(spread, weighting, _SPLITS[0]) or self._solve(spread, weighting, _SPLITS[1])
            if found and (one is None or one.floor > found[-1].floor):
                break
            found += [one] if one else []
        return found

    def _solve(self, spread: RowSpread, weighting: Weighting, split: fmpq) -> _Solved | None:
        search, size, batch = self._context.search, self._context.model.size, self._setting.method.batch or 1
        step, kept, width = self._step, self._is_decided, self._step.shape[1]
        cost = np.diag((np.arange(width) < size) + _SPARE * kept)
        cost = sum((weight * self._forms[name] for name, weight in weighting.items()), cost)
        weights = [np.zeros((size, size))] * len(self._points)
        for _ in range(_MOST_ROUNDS if search.work_left > 0 else 0):
            growing = (spread.growing(weight, split, batch) if weight.any() else weight for weight in weights)
            supply = sum((point.T @ part @ point for point, part in zip(self._points, growing)), cost)
            search.spend(riccati_work(len(step)) + spread.cost * len(weights) * bool(weights[0].any()))
            lyapunov = storage(step[:, kept], supply[np.ix_(kept, kept)])
            if lyapunov is None or not is_definite(lyapunov):
                return None
            slack = -step.T @ lyapunov @ step - supply + np.diag(_SPARE / 2 * kept)
            slack[: len(step), : len(step)] += lyapunov
            if not is_definite(slack[np.ix_(kept, kept)]):
                return None
            needed = self._eliminated(slack)
            if all(is_definite(weight - least) for weight, (least, _) in zip(weights, needed)):
                floor = sum(spread.constant(weight, split, batch) for weight in weights)
                noise = [(weight, cross) for weight, (_, cross) in zip(weights, needed)]
                return _Solved(floor, lyapunov, noise, weighting, split) if math.isfinite(floor) else None
            weights = [_GROWTH * least + 1e-5 * np.abs(least).max() * np.eye(size) for least, _ in needed]
        return None

    def _eliminated(self, slack: Floats) -> list[tuple[Floats, Floats]]:
        """Finds the weight and the cross term that cancel each call's error, working back from the last call."""
        found = []
        for noise in reversed(self._window.noises):
            first, after = noise.first, noise.first + self._context.model.size
            later = slack[after:, :after]
            slack = slack[:after, :after] - later.T @ np.linalg.solve(slack[after:, after:], later)
            own = slack[first:, first:]
            found.append((-(own + own.T) / 2, -slack[first:, :first]))
            slack = slack[:first, :first]
        return found[::-1]
