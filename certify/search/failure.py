"""Tries to prove that a run which floats show blowing up, or drifting off, does not converge."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.ranges import Range
from certify.algebra.rounding import short_above, short_below
from certify.checker.checker import Accepted, Checker
from certify.checker.claim import Failure, Vector
from certify.checker.theorems.affine_failure import (
    MAX_EXACT_STATE,
    Recurrence,
    UnstableCone,
    cone_step,
    require_subject,
)
from certify.checker.theorems.divergence import affine_origin
from certify.checker.theorems.escape import Escape
from certify.checker.theorems.escape_cone import MAX_CONE_STATE, Cone, exact_states
from certify.checker.theorems.escape_exterior import Exterior
from certify.checker.theorems.escape_norms import PolynomialSizes
from certify.checker.theorems.stability_spectrum import MAX_SOLVED_STATE
from certify.checker.transport import step_cost
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.stepping import EnclosedSteps, FloatSteps
from certify.provers.witnesses import floats_of
from certify.search.context import Context
from certify.search.spectrum import DOUBLINGS, Spectrum
from certify.search.trials import calls_of

_FEWEST_STEPS, _MOST_STEPS = 64, 20_000  # Carrying a start this far takes a few seconds.
_MOST_OPERATIONS = 2e10  # This bounds the steps in many variables.
_HUGE = 1e120  # A run that passes this has blown up, and the squares of its errors are still floats.
_FAR = 1e6  # At this many times the start's size, lower powers of z are negligible.
_PERIODS = (1, 2, 4, 8, 16)  # Where F grows only linearly, a step may turn the state by more than it stretches it.
_MEMORY_MARGIN = 10**4  # The memory holds lower powers of z, so a loose bound on its size costs nothing.
_EXACT_STEPS = 2  # By then the memory has joined the line that z moves along.
_PAUSES = (2000, 6000)  # After this many steps, a steady drift or a bounded cycle needs no longer run.
_LEMMA_WORK = 4  # The lemmas of one set get this much.
_ATTEMPT_WORK, _TERM_WORK = 0.03, 3e-5  # One check of a set takes the first, plus the second for each operation in F.


def diverges(context: Context, method: Method, start: Vector) -> Accepted | None:
    """A `Failure` from this start, if one can be proved. On an affine field, no run is needed."""
    search = context.search
    with np.errstate(all="ignore"), suppress(Rejected, Unsupported):
        require_subject(context.model, method, start)
        claims = _affine_claims if context.model.field.is_affine and not context.model.kinks else _escapes
        for claim in claims(context, method, start):
            with suppress(Rejected):
                return search.accept(claim)
            if search.is_overdue:
                break
    return None


def _affine_claims(context: Context, method: Method, start: Vector) -> Iterator[Failure]:
    model = context.model
    step = cone_step(model, method, affine_origin(context.search.checker).jacobian)
    for claim in Spectrum(step, MAX_SOLVED_STATE).with_evidence(UnstableCone(rule=method, start=start), "unstable"):
        yield from (replace(claim, doublings=count) for count in DOUBLINGS)
    if method.slots * model.size <= MAX_EXACT_STATE:
        yield from (Recurrence(method, start, entry) for entry in range(model.size))


def _escapes(context: Context, method: Method, start: Vector) -> Iterator[Failure]:
    model, search = context.model, context.search
    if "prox" in method.step.oracles:
        return
    path, blows_up = _path(context, method, start)

    def escapes(into: Cone | Exterior) -> bool:
        had_work = search.work_left > 0
        search.spend(_ATTEMPT_WORK + model.field.cost * method.evaluations * _TERM_WORK)
        if had_work and not search.is_overdue:
            with suppress(Rejected, Unsupported), search.limited(_LEMMA_WORK * context.effort):
                into.require_escape(search.checker, method)
                return True
        return False

    def claims(sets: Iterator[Cone | Exterior]) -> Iterator[Escape]:
        for into in sets:
            if isinstance(into, Cone) and not into.has_interior:
                yield Escape(method, start, _EXACT_STEPS, into)
            elif (inside := into.holds(Enclosure.point(path), model.size)).any():
                # The enclosure of the first iterate that is inside may still reach over the set's edge.
                yield Escape(method, start, int(inside.argmax()) + 2, into)

    if blows_up:
        yield from claims(_exteriors(context, path, escapes))
    if path.shape[1] <= MAX_CONE_STATE:
        yield from claims(filter(escapes, _orthants(path)))
        yield from claims(filter(escapes, _lines(search.checker, method, start, path)))


def _path(context: Context, method: Method, start: Vector) -> tuple[Floats, bool]:
    """The states in floats, as far as they could be carried, and whether they then blow up."""
    model, steps = context.model, FloatSteps(context.model, method)
    most = min(_MOST_STEPS, _MOST_OPERATIONS / step_cost(EnclosedSteps(model, method)))
    states = [steps.start(floats_of(start)[None])]
    far = _FAR**2 * max(1.0, np.abs(states[0][:, : model.size]).max())
    work = context.float_work(calls_of(method), 1)
    most = min(most, max(context.search.work_left / 2 / work, _FEWEST_STEPS))  # Half is kept for the sets.
    while len(states) < most and np.abs(states[-1][:, : model.size]).max() < far and not context.search.is_overdue:
        states.append(steps.step(states[-1]))
        if len(states) in _PAUSES and _is_steady(np.concatenate(states[len(states) // 2 :]), model.size):
            break
    context.search.spend(len(states) * work)
    path = np.concatenate(states)
    usable = np.abs(path).max(axis=1) < _HUGE
    return path[: max(1, usable.sum())], not np.abs(path[-1, : model.size]).max() < far / _FAR


def _is_steady(tail: Floats, size: int) -> bool:
    """Some coordinate drifts one way without gathering speed, or else the run has stopped growing."""
    moves = np.diff(tail[:, :size], axis=0)
    one_way = (moves > 0).all(axis=0) | (moves < 0).all(axis=0)
    if one_way.any():
        return bool(np.abs(moves[-1]).max() <= 1.001 * np.abs(moves[0]).max())
    early, late = (np.abs(half).max() for half in np.array_split(tail[:, :size], 2))
    return bool(late <= 1.01 * early)


def _exteriors(context: Context, path: Floats, escapes: Callable[[Exterior], bool]) -> Iterator[Exterior]:
    """The first shape that works far out, with about the least radius at which it does."""
    first = max(1.0, np.abs(path[0, : context.model.size]).max())
    if shape := next(filter(escapes, _shapes(context, path)), None):
        radii = (short_above(first * factor, 1) for factor in (3, 100, _FAR))
        nearer = (replace(shape, radius=radius) for radius in radii if radius < shape.radius)
        # A smaller radius serves a picture's other starts sooner, which is not worth more checks in many variables.
        yield next(filter(escapes, nearer), shape) if context.model.size <= MAX_CONE_STATE else shape


def _shapes(context: Context, path: Floats) -> Iterator[Exterior]:
    size = context.model.size
    sizes = np.abs(path[:, :size])
    reach, shares = sizes.max(axis=1), sizes[-1] / sizes[-1].max()
    whole = Exterior(short_below(float(np.clip(reach[-1] / 2, 1, _FAR**5)), 1), tuple(range(size)))
    if path.shape[1] > size:
        whole = replace(
            whole, memory=short_above(_MEMORY_MARGIN * max(1.0, np.abs(path[-1, size:]).max() / reach[-1]), 1)
        )
    # The leading coordinates may be all of them, or those that keep up with the largest.
    choices = dict.fromkeys(tuple(np.flatnonzero(shares >= least).tolist()) for least in (0, 1e-3, 1))
    is_geometric = len(path) > 2 and reach[-1] / reach[-2] < 10 * reach[-2] / reach[-3]
    for period, leading in product(_PERIODS if is_geometric else _PERIODS[:1], choices):
        for others in (fmpq(1), fmpq(1, 100))[: 1 + (len(leading) < size)]:
            yield replace(whole, leading=leading, others=others, period=period)
    with suppress(Rejected, Unsupported):
        faces = PolynomialSizes(context.search.checker).cube_faces()
        least = min(context.search.estimate([condition], face).value for condition, face in faces)
        if least > 0:
            # The proof needs no sharp floor, and a loose one is quick to prove.
            yield replace(whole, floor=short_below(least / 100, 1))


def _sides(tail: Floats) -> Iterator[list[tuple[float, float]]]:
    """Intervals for the coordinates of a run's tail. One that moves one way gets a half-line, if it need not stop."""
    moves, lowest, highest = np.diff(tail, axis=0), tail.min(axis=0), tail.max(axis=0)
    rises, falls = (moves >= 0).all(axis=0), (moves <= 0).all(axis=0)
    half_lines = np.column_stack([np.where(rises, lowest, -np.inf), np.where(falls, highest, np.inf)])
    margin = highest - lowest + np.abs(tail).max(axis=0)
    bounded = np.column_stack([lowest - margin, highest + margin])
    speeds = np.abs(moves[-1])
    is_leading = (rises | falls) & (speeds >= 0.1 * speeds.max())
    for rest in (half_lines, np.array([-np.inf, np.inf]), bounded):
        yield np.where(is_leading[:, None], half_lines, rest).tolist()


def _orthants(path: Floats) -> Iterator[Cone]:
    """Cones along the axes, with apexes at iterates from which the run moves one way, the earliest first."""
    moves = np.sign(np.diff(path, axis=0))
    if len(moves) < 2:
        return
    turns = (moves != moves[-1]) & (moves != 0)
    settled = np.array([np.flatnonzero(column).max(initial=-1) + 1 for column in turns.T])
    steady = settled[settled < len(moves) - 1]
    if not len(steady):
        return
    first, seen = int(steady[steady <= max(steady.min(), 0.9 * len(moves))].max()), set()
    for index in sorted({first + int(share * (len(moves) - 1 - first)) for share in (0, 0.1, 0.3, 0.6, 0.85, 0.95)}):
        for sides in _sides(path[index:]):
            cone = _cone_of(_rounded_out(sides))
            if (key := repr(cone)) not in seen:
                seen.add(key)
                yield cone


def _rounded_out(sides: list[tuple[float, float]]) -> tuple[Range, ...]:
    return tuple(
        (short_below(low, 3) if low > -np.inf else None, short_above(high, 3) if high < np.inf else None)
        for low, high in sides
    )


def _cone_of(box: tuple[Range, ...]) -> Cone:
    """The apex is at a corner of the box, since signs are read off the powers of the offsets from the apex."""
    apex = tuple(low if low is not None else high or fmpq(0) for low, high in box)
    sides = tuple(
        (None if low is None else low - end, None if high is None else high - end)
        for (low, high), end in zip(box, apex)
    )
    return Cone(apex, sides)


def _lines(checker: Checker, method: Method, start: Vector, path: Floats) -> Iterator[Cone]:
    """If z moves along a line, the cones whose rays are its direction, once in z and once in each memory."""
    size, slots = checker.model.size, method.slots
    moves = np.diff(path[_EXACT_STEPS:, :size], axis=0)
    if (
        len(moves) < 2
        or np.linalg.matrix_rank(moves / np.abs(moves).max(axis=1, keepdims=True).clip(1e-300), 1e-6) != 1
    ):
        return
    *_, apex, following = exact_states(checker, method, start, _EXACT_STEPS + 1)
    ray = [after - before for after, before in zip(following[:size], apex)]
    if not any(ray):
        return
    ray = [value / max(map(abs, ray)) for value in ray]
    rays = tuple((*[fmpq(0)] * (slot * size), *ray, *[fmpq(0)] * ((slots - 1 - slot) * size)) for slot in range(slots))
    along = (path[_EXACT_STEPS:] - path[_EXACT_STEPS]) @ np.linalg.pinv(np.array([floats_of(one) for one in rays]))
    for sides in _sides(along.round(10)):
        yield Cone(apex, _rounded_out(sides), rays)
