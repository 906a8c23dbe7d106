"""The scalar form of the dissipation theorem: V and the multipliers, from semidefinite programs of about ten rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.claim import Ball
from certify.checker.theorems.dissipation import Dissipation, FloatMatrix, Local, Multipliers, Setting, visited
from certify.checker.theorems.dissipation_constants import Constants
from certify.checker.theorems.dissipation_signals import Form, Signal, Window
from certify.checker.theorems.dissipation_spaces import ScalarSpace
from certify.search.dissipation_cases import RATE_DIGITS, closed_form, linear_rate, proximal_closed_form
from certify.search.rationals import short_rate
from certify.search.semidefinite import solve_sdp

_MARGIN = 1e-7  # Each semidefinite inequality keeps this much, for the solver's error and for rounding.
_LEAST_MARGIN = 1e-10  # Below this, floats cannot tell that an inequality holds.
_RATE_TOLERANCE = 6e-5  # A sharp rate is found to within this.
_SHARE = 0.01  # It is found to this share of its distance from 1, where that is less.
_MOST_PROGRAMS_PER_RATE = 25
_MOST_CALLS = 8  # With more in a window, a program takes more than a few hundredths of a second.
_WORK_PER_UNKNOWN = 3e-5


class _FloatSpace(ScalarSpace):
    def floats(self, array: Floats) -> Signal:
        return array

    def rationals(self, array: Any) -> Signal:
        return to_floats(array)


def field_size(constants: Constants) -> float:
    """About the largest |dF|/|dz| that the constants allow."""
    sizes = [2 / disc.step for disc in constants.discs] if constants.beta is None else [constants.beta]
    sizes += [band.radius / min(band.weights) ** 2 + max(map(abs, band.centre)) for band in constants.bands]
    return float_nearest(min(sizes, default=fmpq(1))) or 1.0


class _Inequality:
    """One window's semidefinite inequality, in units that make its unknowns alike, with a block for each player."""

    def __init__(self, program: ScalarProgram, window: Window, memory: Floats | None = None) -> None:
        self.window, self.units = window, np.ones(window.width)
        for _, value in window.fields[1:]:
            if np.count_nonzero(value) == 2:  # A prox's value is not an unknown.
                self.units[value[:, : window.width].any(axis=0)] = field_size(program.constants)
        if memory is not None:
            self.units[: len(memory)] = memory
        self._blocks = [np.flatnonzero(np.array(window.owners) == player) for player in program.players]
        self._mirrored = len(program.players) == 1
        named = window.inequalities(program.constants.inequalities())
        forms = {name: self.matrix(form) for name, form in named if not (self._mirrored and " y " in name)}
        self._sizes = {name: size for name, matrix in forms.items() if (size := np.abs(matrix).max()) > 0}
        shape = -1, window.width, window.width
        self.forms = np.array([forms[name] / size for name, size in self._sizes.items()]).reshape(shape)

    def scaled(self, signal: Signal) -> Floats:
        return signal[:, : self.window.width] * self.units

    def matrix(self, form: Form) -> Floats:
        left, right = (self.scaled(np.concatenate(side)) for side in zip(*form))
        product = left.T @ right
        return (product + product.T) / 2

    def split(self, matrices: Floats) -> list[Floats]:
        return [matrices[..., block[:, None], block] for block in self._blocks]

    def margin(self, matrix: Floats, weights: Floats) -> float:
        slack = matrix - np.tensordot(np.maximum(weights, 0), self.forms, 1)
        return min(float(np.linalg.eigvalsh(block)[0]) for block in self.split(slack))

    def multipliers(self, weights: Floats) -> Multipliers:
        kept = zip(self._sizes.items(), weights.tolist())
        found = {name: short_below(weight / float(size), 13) for (name, size), weight in kept if weight > 1e-13}
        mirror = {name.replace(" x ", " y "): value for name, value in found.items() if self._mirrored}
        return found | mirror

    def least_factor(self, large: Floats, small: Floats) -> tuple[float, Floats] | None:
        """The least c for which c large - small is nonnegative given the inequalities, and their weights."""
        size, count = max(np.abs(small).max(), 1.0), len(self.forms) + 1
        larger = max(np.abs(large).max(), 1.0)
        parts = [-small[None] / size - _MARGIN * np.eye(len(small)), -self.forms, large[None] / larger]
        found = solve_sdp(np.eye(count)[-1], self.split(np.concatenate(parts)), count)
        if found is None or not self.margin(found[-1] * large / larger - small / size, found[:-1]) > _LEAST_MARGIN:
            return None
        return float(found[-1] * size / larger), found[:-1] * size


class ScalarProgram:
    """Everything that the constants give for one method. `spend` is told of the work done."""

    def __init__(self, setting: Setting, constants: Constants, spend: Callable[[float], None] = lambda _: None) -> None:
        self.setting, self.constants, self._spend = setting, constants, spend
        method, self._space = setting.method, _FloatSpace(setting.confined)
        combinations = [one for scheme in (method.start, method.step) for one in scheme.outputs]
        combinations += [one for call in (*method.start.calls, *method.step.calls) for one in call.inputs]
        pairs = [weights for combination in combinations for weights in combination.values()]
        pairs += [weights for inequality in constants.inequalities().values() for weights in inequality]
        self.players = (0,) if all(x == y for x, y in (*pairs, setting.confined)) else (0, 1)
        self._inequalities: dict[tuple[int, bool], _Inequality] = {}
        self._memory = np.ones(2 * method.slots)
        if method.slots > 1:
            self._memory = self._memory_units()

    def _memory_units(self) -> Floats:
        """How large each slot grows in a few steps, when z is of size 1."""
        one = _Inequality(self, self.setting.window(self._space, 1))
        growth, units = np.abs(one.scaled(np.concatenate(one.window.states[1]))), np.ones(one.window.width)
        units[2 : len(growth)] = 0
        for _ in range(10):
            units[2 : len(growth)] = (growth @ units)[2:]
        return np.where(units > 0, units, 1.0)[: len(growth)]

    def _inequality(self, steps: int, from_start: bool = False) -> _Inequality:
        if (steps, from_start) not in self._inequalities:
            window = self.setting.window(self._space, steps, from_start)
            self._inequalities[steps, from_start] = _Inequality(self, window, None if from_start else self._memory)
        one = self._inequalities[steps, from_start]
        self._spend(_WORK_PER_UNKNOWN * (len(one.forms) + one.window.width**2))
        return one

    def best(self, share: float = _SHARE) -> Dissipation | None:
        """The rate is found to about this share of its distance from 1. An overshoot must buy more than that."""
        floor = linear_rate(self.setting.method, self.constants)
        if floor >= 1:
            return None
        plain, calls = self.plain(floor), self.setting.method.step.calls
        # One more step shows where the memory came from.
        history = 1 if self.setting.method.slots == 1 else 2
        active = sum(call.oracle != "project" or any(self.setting.confined) for call in calls)
        history = min(history, _MOST_CALLS // max(active, 1) - 1, 24 // max(len(calls), 1) - 2)
        if history < 0 or (plain and len(calls) <= 2 and active <= 1):
            return plain
        return self.with_history(history, floor, float_nearest(plain.rate) if plain else 1.0, share) or plain

    def quick(self) -> Dissipation | None:
        """V is the squared distance if that works. Otherwise the best rate is found roughly."""
        return self.plain(linear_rate(self.setting.method, self.constants)) or self.best(share=0.05)

    def plain(self, floor: float = 0.0) -> Dissipation | None:
        """The best claim in which V is the squared distance."""
        method, constants = self.setting.method, self.constants
        known = closed_form(method, constants) or proximal_closed_form(method, constants)
        if (
            floor >= 1
            or method.slots > 1
            or (known and float_nearest(known.rate) - floor < min(1e-5, (1 - floor) / 100))
        ):
            return known
        one = self._inequality(1)
        now, after = (one.matrix([(state[0], state[0])]) for state in one.window.states)
        found = one.least_factor(now, after)
        if found is None or (rate := short_rate(found[0], RATE_DIGITS)) >= (known.rate if known else 1):
            return known
        return Dissipation(method, rate, self.constants, one.multipliers(found[1]))

    def with_history(self, history: int, floor: float, ceiling: float, share: float) -> Dissipation | None:
        """A rate between the two, by the secant method on the widest margin, with bisection as its safeguard."""
        margins: list[tuple[float, float]] = []
        best, failed, widest = None, False, _RATE_TOLERANCE if share <= _SHARE else 1.0
        tolerance = min(widest, share * (1 - (ceiling if ceiling < 1 else floor)))
        # The floor is often attained, and seldom missed by much.
        last = ceiling - (tolerance if ceiling < 1 else min(tolerance, 10 * _MARGIN))
        openings = [floor + step for step in (tolerance / 2, max(2 * tolerance, _SHARE * (1 - floor)))]
        openings = [one for one in openings if one < last] + [last]
        for _ in range(_MOST_PROGRAMS_PER_RATE):
            tolerance = min(widest, share * (1 - ceiling)) if best else tolerance
            if ceiling - floor <= tolerance or not (best or openings):
                break
            guess = (floor + ceiling) / 2 if best else openings.pop(0)
            if len(margins) > 1 and not failed and margins[-2][1] > margins[-1][1]:
                (far, wide), (near, narrow) = margins[-2:]
                root = near - narrow * (far - near) / (wide - narrow)
                guess = min(root + tolerance / 2, ceiling - tolerance) if root > floor - tolerance / 2 else guess
            rate = short_below(guess, 2 + math.ceil(-math.log10(tolerance / 10)))
            found = self._at_rate(history, float_nearest(rate))
            failed = found is None
            if found is None:
                floor = max(floor, guess + tolerance / 100)
            else:
                best, ceiling = (rate, *found[1:]), guess
                margins.append((guess, found[0]))
        return None if best is None else self._normalised(history, *best)

    def _basis(self, history: int) -> Floats:
        """A basis of the symmetric matrices that V may be, in the problem's own units."""
        one = self._inequality(history)
        owners, basis = one.window.owners, []
        for i, j in zip(*np.triu_indices(len(owners))):
            if owners[i] == owners[j] and owners[i] in self.players:
                basis.append(np.zeros((len(owners),) * 2))
                for shift in range(3 - len(self.players)):  # Players that are treated alike share their entries.
                    basis[-1][i + shift, j + shift] = basis[-1][j + shift, i + shift] = 1
        return np.array(basis) / np.outer(one.units, one.units)

    @staticmethod
    def _value(one: _Inequality, matrices: Floats, step: int, history: int) -> Floats:
        state = one.scaled(one.window.extended_state(step, history))
        return state.T @ matrices @ state

    def _at_rate(self, history: int, rate: float) -> tuple[float, Floats, Floats] | None:
        """The widest margin by which some V of bounded size is positive and falls, that V, and its weights."""
        falls, positive, basis = self._inequality(history + 1), self._inequality(history), self._basis(history)
        ends = np.cumsum([1, len(falls.forms), len(positive.forms), len(basis), 1]).tolist()

        def padded(first: int, forms: Floats, values: Floats) -> Floats:
            matrices = np.zeros((ends[-1], *values.shape[1:]))
            matrices[ends[first] : ends[first + 1]], matrices[ends[2] : ends[3]] = -forms, values
            matrices[-1] = -np.eye(values.shape[-1])
            return matrices

        decrease = rate * self._value(falls, basis, 0, history) - self._value(falls, basis, 1, history)
        value = self._value(positive, basis, 0, history)
        above = positive.split(padded(1, positive.forms, value))
        bounded = -np.sum([np.trace(block, axis1=1, axis2=2) for block in above], axis=0)
        bounded[0], bounded[-1] = 1, 0
        blocks = [*falls.split(padded(0, falls.forms, decrease)), *above, bounded[:, None, None]]
        found = solve_sdp(-np.eye(ends[-1] - 1)[-1], blocks, ends[2] - 1)
        if found is None:
            return None
        weights, others, entries, _ = np.split(found, np.array(ends[1:-1]) - 1)
        margin = min(
            falls.margin(np.tensordot(entries, decrease, 1), weights),
            positive.margin(np.tensordot(entries, value, 1), others),
        )
        return (margin, np.tensordot(entries, basis, 1), weights) if margin > _LEAST_MARGIN else None

    def _normalised(self, history: int, rate: fmpq, lyapunov: Floats, weights: Floats) -> Dissipation | None:
        """V is scaled to bound the squared distance, and then bounded by it at the start."""
        one = self._inequality(history)
        distance = one.matrix([(one.window.first, one.window.first)])
        if (found := one.least_factor(self._value(one, lyapunov, 0, history), distance)) is None:
            return None
        lyapunov = lyapunov * found[0]
        decrease = self._inequality(history + 1).multipliers(weights * found[0])
        head = self.setting.method, rate, self.constants, decrease
        claim = Dissipation(*head, "scalar", as_stored(lyapunov), history, one.multipliers(found[1]))
        return self.with_overshoot(claim) if self.setting.starts_at_rest else claim

    def with_overshoot(self, claim: Dissipation) -> Dissipation:
        """The claim with a bound on V at the start, which needs the memory to start at rest."""
        history, lyapunov = claim.history, np.array(claim.lyapunov)
        one = self._inequality(history, from_start=True)
        distance = one.matrix([(one.window.first, one.window.first)])
        if (found := one.least_factor(distance, self._value(one, lyapunov, 0, history))) is None:
            return claim
        return replace(claim, overshoot=short_above(found[0], 3), start=one.multipliers(found[1]))

    def on_ball(self, claim: Dissipation, solution: Ball, reach: fmpq) -> Dissipation | None:
        """The claim with the largest basin from which no oracle call leaves the ball where the constants hold."""
        if not claim.has_rate:
            return None
        local = Local(reach, reach)
        if claim.method.name != "gda" or claim.lyapunov is not None:
            one = self._inequality(claim.history + 1)
            distance = one.matrix([(one.window.first, one.window.first)])
            value = distance if claim.lyapunov is None else self._value(one, np.array(claim.lyapunov), 0, claim.history)
            # The checker's own window names the points, since floats could merge two that differ.
            exact = visited(self.setting.window(ScalarSpace(self.setting.confined), claim.history + 1))
            bounds = [one.least_factor(value, one.matrix([(to_floats(point),) * 2])) for point in exact]
            known = [bound for bound in bounds if bound is not None]
            if len(known) < len(bounds):
                return None
            spread = short_above(max(factor for factor, _ in known), 5)
            # V may be indefinite, so a larger factor needs the same share more of its own weights.
            excursions = (one.multipliers(weights * float_nearest(spread) / factor) for factor, weights in known)
            local = Local(reach, reach, spread, tuple(excursions))
        radius = replace(claim, solution=solution, local=local).largest_radius()
        local = replace(local, radius=short_below(radius, 6 if local.spread is None else 4))
        return replace(claim, solution=solution, local=local) if local.radius >= solution.radius else None


def as_stored(matrix: Floats | Sequence[Floats]) -> FloatMatrix:
    return tuple(map(tuple, np.asarray(matrix).tolist()))
