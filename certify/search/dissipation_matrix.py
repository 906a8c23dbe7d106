"""The matrix form of the dissipation theorem. For given multipliers, V solves a Riccati or a Lyapunov equation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np
from msgspec.structs import replace

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_above
from certify.checker.theorems.dissipation import Dissipation, Multipliers, Setting
from certify.checker.theorems.dissipation_constants import Constants
from certify.checker.theorems.dissipation_signals import Form, Window
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.provers.failures import without_warnings
from certify.provers.search import Search
from certify.search.context import Context
from certify.search.dissipation_cases import RATE_DIGITS
from certify.search.dissipation_scalar import as_stored
from certify.search.rationals import short_rate

MATRIX_ADVANTAGE = 1.1  # This form has a large overshoot, so it must be this much faster to be preferred.
_SLACK = 0.02  # This share of the rate's distance from 1 is given up for a moderate overshoot.
_LEAST_GAP = 1e-9  # A rate must be this far from 1.
# V must fall by at least one of these. A larger one gives a smaller overshoot.
_FLOORS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)
_RATIOS = (1.0, 10.0, 0.1, 100.0, 0.01, 1000.0)  # The multipliers of D are this many times those of the projections.
_SIZE_PER_WORK = 250  # A Riccati equation of this size takes about one unit.
_COSTLY_WORK = 0.1  # If one equation takes more, fewer are solved.
_SHARE_OF_WORK = 0.3  # Once this share of what was left is spent, the rate found so far is kept.
Weighting = dict[str, float]


def matrix_of(window: Window, form: Form) -> Floats:
    left, right = (np.concatenate([signal.middle[:, : window.width] for signal in side]) for side in zip(*form))
    total = left.T @ right
    return (total + total.T) / 2


def exactly(weighting: Weighting, factor: float) -> Multipliers:
    return {name: exact(float(weight * factor)) for name, weight in weighting.items()}


def riccati_work(size: int) -> float:
    return 1e-3 + (size / _SIZE_PER_WORK) ** 3


def storage(step: Floats, supply: Floats) -> Floats | None:
    """The least P with x'Px >= (step w)'P(step w) + w'(supply)w for all w = (x, u), if there is one."""
    from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

    size = len(step)
    try:
        with without_warnings():
            if step.shape[1] == size:
                found = solve_discrete_lyapunov(step.T, supply)
            else:
                own, cross, other = supply[:size, :size], supply[:size, size:], supply[size:, size:]
                found = solve_discrete_are(step[:, :size], step[:, size:], own, other, s=cross)
    except ValueError:  # LinAlgError is one too.
        return None
    return (found + found.T) / 2 if np.isfinite(found).all() else None


def is_definite(matrix: Floats, margin: float = 0.0) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix - margin * np.eye(matrix.shape[-1]))).all())
    except np.linalg.LinAlgError:
        return False


def weightings(forms: dict[str, Floats]) -> Iterator[Weighting]:
    """A few guesses at the multipliers. Their common scale does not matter."""
    cycles = [name for name, form in forms.items() if name.startswith("cycle") and form.any()]
    anchored = [name for name in cycles if name.split()[2] == "0" and len(name.split()) == 4]
    # The usual proof for the extragradient method goes round its two projections and the solution.
    long = [name for name in cycles if name.endswith(" 0 1 2")]
    remainders = {name: 1 / np.abs(form).max() for name, form in forms.items() if name.startswith("remainder")}
    for names, ratio in product([long, anchored] if long else [anchored], _RATIOS if cycles and remainders else [1.0]):
        size = max((np.abs(forms[name]).max() for name in names), default=1.0)
        yield dict.fromkeys(names, 1 / size) | {name: ratio * weight for name, weight in remainders.items()}


class Riccati:
    def __init__(self, search: Search, setting: Setting) -> None:
        self._search, self._setting = search, setting
        window = setting.window(setting.matrix_space, 1)
        self._step = window.extended_state(1, 0).middle[:, : window.width]
        self._forms = {name: matrix_of(window, form) for name, form in window.inequalities({})}
        self._size = len(self._step)
        self._is_costly = riccati_work(self._size) > _COSTLY_WORK
        self._floors = _FLOORS[2:3] if self._is_costly else _FLOORS
        self._least_left = search.work_left * (1 - _SHARE_OF_WORK)

    def _solve(self, weighting: Weighting, gap: float, floor: float) -> Floats | None:
        """A V that falls by this share at each step, with half the floor to spare."""
        step, width = self._step, self._step.shape[1]
        if self._search.work_left <= 0:
            return None
        self._search.spend(riccati_work(self._size) * (1 if width > self._size else 0.1))
        supply = sum((weight * self._forms[name] for name, weight in weighting.items()), np.zeros((width, width)))
        found = storage(step / math.sqrt(1 - gap), (supply + floor * np.eye(width)) / (1 - gap))
        if found is None or not is_definite(found):
            return None
        slack = -step.T @ found @ step - supply
        slack[: self._size, : self._size] += (1 - gap) * found
        return found if is_definite(slack, max(floor / 2, 1e-14 * width * np.abs(found).max())) else None

    def best(self, least_gap: float = 0.0) -> Dissipation | None:
        """The best claim whose rate is below 1 - `least_gap`."""
        widest = min(1 - np.abs(np.linalg.eigvals(self._step[:, : self._size])).max() ** 2, 0.999)
        gap, chosen = max(least_gap, _LEAST_GAP), None
        for weighting in weightings(self._forms) if widest > gap else ():
            if (wider := self._widest_gap(weighting, gap, widest) if weighting else widest) > gap:
                gap, chosen = wider, weighting
            if gap > widest * (1 - _SLACK):
                break
        if chosen is None:
            return None
        # Where rounding hides the decrease, as near a Jordan block, more of the rate is given up.
        for slack, floor in product((_SLACK, 0.1, 0.5), self._floors if chosen else _FLOORS[:1]):
            rate = short_rate(1 - gap * (1 - slack), RATE_DIGITS)
            if (found := self._solve(chosen, float_nearest(1 - rate), floor)) is not None:
                size = self._setting.model.size
                factor = 1.001 * np.linalg.eigvalsh(np.linalg.inv(found)[:size, :size])[-1]
                head = self._setting.method, rate, Constants(), exactly(chosen, factor)
                claim = Dissipation(*head, "matrix", as_stored(found * factor))
                return with_overshoot(self._setting, claim) if self._setting.starts_at_rest else claim
        return None

    def _widest_gap(self, weighting: Weighting, below: float, above: float) -> float:
        """Bisects the gap's logarithm while the work lasts. The result is `below` if no wider gap holds."""
        openings = [above * (1 - _SLACK / 10), above / 4, above / 16][: 3 if self._is_costly else 1]
        openings, found = [*(one for one in openings if one > below), below * (1 + _SLACK)], False
        while above > below * (1 + _SLACK / 2) and (found or openings) and self._search.work_left > self._least_left:
            gap = math.sqrt(below * above) if found else openings.pop(0)
            if self._solve(weighting, gap, self._floors[-1]) is None:
                above = gap
            else:
                below, found = gap, True
        return below


def with_overshoot(setting: Setting, claim: Dissipation) -> Dissipation:
    """The claim with a bound on V at the start, which needs the memory to start at rest."""
    lyapunov, size, options = np.array(claim.lyapunov), setting.model.size, []
    window = setting.window(setting.matrix_space, 0, from_start=True)
    state = window.extended_state(0, 0).middle[:, : window.width]
    value, forms = state.T @ lyapunov @ state, {name: matrix_of(window, f) for name, f in window.inequalities({})}
    weighting = next(weightings(forms))
    for factor in np.abs(value).max() * np.geomspace(1e-3, 1e4, 15) if weighting else [0.0]:
        total = value + sum(factor * weight * forms[name] for name, weight in weighting.items())
        if is_definite(-total[size:, size:]):
            cross = total[size:, :size]
            worst = total[:size, :size] - cross.T @ np.linalg.solve(total[size:, size:], cross)
            options.append((float(np.linalg.eigvalsh(worst)[-1]), factor))
    if not options:
        return claim
    overshoot, factor = min(options)
    return replace(claim, overshoot=short_above(1.001 * overshoot, 3), start=exactly(weighting, factor))


def by_matrices(context: Context, setting: Setting, least_gap: float = 0.0) -> Dissipation | None:
    """The best claim in the matrix form whose rate is below 1 - `least_gap`."""
    found, failed_above = context.memo.get(("dissipation", setting.method), (None, math.inf))
    if found is None and least_gap < failed_above and is_affordable(context, setting.method):
        with suppress(Rejected, Unsupported):
            found = Riccati(context.search, setting).best(least_gap)
        context.memo["dissipation", setting.method] = found, least_gap
    return found if found and float_nearest(1 - found.rate) > least_gap else None


def is_affordable(context: Context, method: Method) -> bool:
    """Costly equations are solved only for a method or a step that the user named."""
    is_named = context.request.method is not None or "step" in context.request.given
    return riccati_work(context.model.size * method.slots) <= context.effort * (1 if is_named else _COSTLY_WORK / 2)
