"""Runs in plain floats, to see where starts go and which settings serve most of them. Nothing here is proved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from certify.algebra.functions import Floats
from certify.checker.grid import Flags, Integers
from certify.methods.method import Method, family_of
from certify.methods.scheme import start_scheme, step_scheme
from certify.model.stepping import FloatOracles, FloatSteps
from certify.search.candidates import Candidate, batched_rule
from certify.search.context import Context
from certify.search.sizes import SMALL_SIZE

NEVER, ESCAPES = -1, -2
FAR = 1e6  # A run that gets this far, in half-widths of the region, is taken to diverge.
NEAR = 0.01  # One that gets this near a solution is taken to converge.
_STEPS_PER_LOOK = 8
_LONGEST_TRIAL = 2000
_DIGITS = 4  # A user is taken to want this many, once a run is near the solution.
_SAME_SHARE = 0.02
_FIRST_STARTS = 14
_CANDIDATES_PER_ROUND = 16
_NUDGE = 1e-7  # A twin starts this far from its run, in half-widths of the region.
_MILD_STRETCH = 3  # The gap between twins may grow by this factor without a penalty.


def calls_of(method: Method) -> int:
    """A prox is worth about this many gradients."""
    return sum({"F": 1, "prox": 60}.get(call.oracle, 0) for call in method.step.calls) or 1


def arrivals(
    context: Context, method: Method, points: Floats, goal: Callable[[Floats], Flags], horizon: int, lull: int = 0
) -> Integers:
    """Counts about how many steps each start takes to reach the goal, or gives `NEVER` or `ESCAPES`.

    With `lull`, the rest are given up once they have taken that many steps more than twice the last arrival's.
    """
    steps, size = FloatSteps(context.model, method), context.model.size
    states, rows, found = steps.start(points), np.arange(len(points)), np.full(len(points), NEVER)
    far = FAR * (context.field.half + np.abs(points).max(axis=0))
    for count in range(0, horizon + 1, _STEPS_PER_LOOK):
        arrived, lost = goal(states), ~(np.abs(states[:, :size]) < far).all(axis=1)
        found[rows[arrived]], found[rows[lost]] = count, ESCAPES
        if lull and count > lull + 2 * found.max():
            break
        states, rows = states[~(arrived | lost)], rows[~(arrived | lost)]
        work = context.float_work(_STEPS_PER_LOOK * calls_of(method), len(rows))
        if not len(rows) or not context.search.deadline.affords(work):
            break
        context.search.spend(work)
        for _ in range(_STEPS_PER_LOOK):
            states = steps.step(states)
    return found


def last_iterate(context: Context, method: Method, start: Floats, most_steps: int) -> Floats:
    """Runs until the state stops moving, or the steps or the work run out."""
    steps = FloatSteps(context.model, method)
    state = steps.start(start[None])
    for _ in range(most_steps):
        state, before = steps.step(state), state
        context.search.spend(context.float_work(calls_of(method), 1))
        if not np.abs(state - before).max() > 1e-14 or context.search.work_left <= 0:
            break
    return state[0, : context.model.size]


def sample_box(lower: Floats, upper: Floats, count: int) -> Floats:
    """The middle, some corners, and points that are spread evenly by an additive recurrence."""
    size, root = len(lower), 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (size + 1))
    spread = (0.5 + np.arange(count)[:, None] * root ** -np.arange(1.0, size + 1)) % 1
    if size > 8:
        spread[1:] = np.random.default_rng(0).random((count - 1, size))
    corners = np.array(list(product((0.0, 1.0), repeat=size))) if size <= 4 else spread[1 : 1 + count // 4].round()
    return lower + np.vstack([spread, corners]) * (upper - lower)


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    share: float  # This share of the starts was seen to converge.
    cost: float  # It counts gradients from a typical start to a few digits, with a penalty if runs spread apart.


def ranked(context: Context, options: Sequence[Candidate], starts: Floats, solutions: Floats) -> list[Trial]:
    """Those that serve most starts come first, and among them the cheapest. Costly ones may be left untried."""
    if len(starts) > 2 * _FIRST_STARTS:
        # A few starts weed out most settings. The corners, which come last, are the hardest.
        with context.search.limited(context.search.work_left * 2 / 3, fixed=True):
            best = _ranked(context, options, np.vstack([starts[: _FIRST_STARTS - 4], starts[-4:]]), solutions)
        again = _ranked(
            context, [trial.candidate for trial in best[:_CANDIDATES_PER_ROUND] if trial.share], starts, solutions
        )
        return again + [trial for trial in best if trial.candidate not in [one.candidate for one in again]]
    return _ranked(context, options, starts, solutions)


def _ranked(context: Context, options: Sequence[Candidate], starts: Floats, solutions: Floats) -> list[Trial]:
    trials: list[Trial] = []
    waiting = sorted(options, key=lambda candidate: candidate.cost)
    while waiting and (context.search.work_left > 0 or not trials):
        count = max(_CANDIDATES_PER_ROUND, 2 * len(trials))
        batch, waiting = sorted(waiting[:count], key=_rule_key), waiting[count:]
        for _, group in groupby(batch, key=_rule_key):
            trials += _tried(context, list(group), starts, solutions)
        least = min((trial.cost for trial in trials if trial.share == 1), default=np.inf)
        waiting = [candidate for candidate in waiting if _DIGITS * candidate.cost < least]
    widest = max((trial.share for trial in trials), default=0.0)
    enough = widest if widest == 1 else widest - _SAME_SHARE
    return sorted(trials, key=lambda trial: (-min(trial.share, enough), trial.cost))


def _rule_key(candidate: Candidate) -> tuple[str, int]:
    return candidate.name, candidate.variant


def _tried(context: Context, group: list[Candidate], starts: Floats, solutions: Floats) -> list[Trial]:
    """Makes one run, with a row for each setting and each start."""
    model, half = context.model, context.field.half
    rule, numbers = batched_rule(family_of(group[0].name, model.problem), [one.values for one in group])
    oracles, owners = FloatOracles.of(model), np.repeat(np.arange(len(group)), len(starts))
    # Each run has a twin close beside it, where cells will be carried. Runs that spread apart need many cells.
    twins = 1 + (len(starts) > 1 and model.size <= SMALL_SIZE)
    nudge = _NUDGE * half * np.cos(np.arange(len(owners))[:, None] + np.pi * np.arange(model.size) / model.size)
    stretch = np.ones(len(owners))
    horizons = np.array([min(_LONGEST_TRIAL, 200 + 12 * one.steps) for one in group])
    found, rows = np.full(len(owners), np.inf), np.arange(len(owners))

    def own_numbers() -> dict[str, Floats]:
        return {name: column[np.tile(owners[rows], twins)] for name, column in numbers.items()}

    def distances(states: Floats) -> Floats:
        return context.field.distances(states[: len(rows), : model.size], solutions)

    points = np.tile(starts, (len(group), 1))
    states = oracles.run(start_scheme(rule, own_numbers()), np.vstack([points, points + nudge][:twins]))
    count, look = 0, 2 * _STEPS_PER_LOOK
    first = before = distances(states)
    while len(rows) and (context.search.work_left > 0 or not count):
        scheme = step_scheme(rule, own_numbers())
        gaps = np.zeros((len(rows), model.size))
        for _ in range(look):
            states = oracles.run(scheme, states)
            if twins > 1:
                gaps = np.fmax(gaps, np.abs(states[: len(rows), : model.size] - states[len(rows) :, : model.size]))
        stretch[rows] = np.maximum(stretch[rows], (gaps / half).max(axis=1) / _NUDGE)
        context.search.spend(0.001 + look * context.float_work(round(group[0].evaluations), len(states)))
        count, now = count + look, distances(states)
        arrived = (now < NEAR) & (now <= before + 1e-9)
        found[rows[arrived]] = count
        # A slow method is given credit for getting steadily nearer, as its linearisation says that it should.
        late = count >= horizons[owners[rows]]
        expected = np.array([10 ** (-count / (3 * one.steps)) for one in group])[owners[rows]]
        found[rows[late & ~arrived & (expected > NEAR) & (now < expected * first[rows])]] = count
        going = ~arrived & ~late & (now < FAR)
        states, rows, before, look = states[np.tile(going, twins)], rows[going], now[going], max(look, count // 4)
    return list(map(_trial, group, found.reshape(len(group), -1), stretch.reshape(len(group), -1)))


def _trial(candidate: Candidate, steps: Floats, stretch: Floats) -> Trial:
    arrived = np.isfinite(steps)
    if not arrived.any():
        return Trial(candidate, 0.0, candidate.evaluations * _LONGEST_TRIAL + _DIGITS * candidate.cost)
    cost = candidate.evaluations * steps[arrived].mean() + _DIGITS * candidate.cost
    penalty = max(1.0, np.quantile(stretch[arrived], 0.85) / _MILD_STRETCH) ** 0.5
    return Trial(candidate, float(arrived.mean()), float(cost * penalty))
