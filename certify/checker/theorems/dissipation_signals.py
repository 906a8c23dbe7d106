"""A few steps of a linear method, with each signal's distance from rest written as a linear map of unknowns.

The unknowns are the first state and whatever each oracle call adds. A signal is a matrix with a column for each. In
the scalar form it has one row for each player, and an unknown stands for a whole vector. In the matrix form it has a
row for each coordinate. Quadratic forms in the unknowns are lists of terms.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.checker.theorems.dissipation_constants import MONOTONE, SIDES, PairInequality
from certify.errors import insist
from certify.methods.scheme import Call, Scheme, Weights

Signal = Any  # a matrix in the arithmetic of its space
Form = list[tuple[Signal, Signal]]  # the sum of the inner products of these pairs
MOST_CALLS = 24  # in one window; the inequalities among projections grow as its cube
MOST_MULTIPLIERS = 4000  # of one form
MOST_ENTRIES = 30_000_000  # in the signals of a window, and again in the inequalities of one form


class Space(ABC):
    """The arithmetic of signals, and what is known of the oracles in it."""

    players: Any  # for each row of a signal, 0 or 1
    confined: Any  # for each row, whether a projection may change it
    directions: Floats  # columns that span the differences of projected points, in the confined rows
    unknown_field: Floats  # columns that span the part of dF that dz does not determine

    @abstractmethod
    def floats(self, array: Floats) -> Signal:
        """Taken as exact."""

    @abstractmethod
    def rationals(self, array: Any) -> Signal: ...

    @abstractmethod
    def stack(self, signals: Sequence[Signal]) -> Signal: ...

    @abstractmethod
    def is_nonnegative(self, form: Form) -> bool:
        """True only if proved."""

    def field(self, point: Signal, unknown: Signal) -> Signal:
        return unknown

    def about_unknown(self, point: Signal, unknown: Signal) -> Form:
        """A nonnegative form that bounds the unknown part of dF, if there is one."""
        return []

    def weigh(self, weights: Weights, signal: Signal) -> Signal:
        return self.rationals(np.array(weights, dtype=object)[:, None])[self.players] * signal

    def times(self, number: fmpq | int, form: Form) -> Form:
        factor = self.rationals(np.array([[number]], dtype=object))
        return [(factor * left, right) for left, right in form]


class Projection(NamedTuple):
    point: Signal
    residual: Signal  # the input less the point
    steps: Weights  # at rest the input is z* - steps F(z*)


class Noise(NamedTuple):
    point: Signal  # where the minibatch was evaluated
    error: Signal
    first: int  # the unknowns before this one are decided before the rows are drawn


@dataclass
class _Pushes:
    """Runs a scheme on the coefficients of F(z*) at rest, to note those of the projections' inputs."""

    noted: list[Weights]

    def combine(self, terms: Sequence[tuple[Weights, Weights]]) -> Weights:
        x, y = (sum((weights[player] * value[player] for weights, value in terms), fmpq(0)) for player in (0, 1))
        return x, y

    def call(self, call: Call, inputs: Sequence[Weights]) -> Weights:
        self.noted.append((-inputs[0][0], -inputs[0][1]))
        return (fmpq(call.oracle == "F"),) * 2


class Window:
    """Runs `steps` steps from any state or, if the `start` scheme is given, from the state that it makes of any z.

    `at_rest` holds each slot's coefficient of F(z*).
    """

    def __init__(
        self,
        space: Space,
        step: Scheme,
        at_rest: Sequence[Weights],
        steps: int,
        start: Scheme | None = None,
        noisy: bool = False,
    ) -> None:
        self.space, self._noisy, size = space, noisy, len(space.players)
        calls = steps * len(step.calls) + (len(start.calls) if start else 0)
        insist(calls <= MOST_CALLS, f"the theorem follows at most {MOST_CALLS} oracle calls")
        slots = 1 if start else step.slots
        most = {"F": space.unknown_field.shape[1] + noisy * size, "project": space.directions.shape[1], "prox": size}
        everything = [*(start.calls if start else ()), *step.calls * steps]
        unknowns = slots * size + sum(most[call.oracle] for call in everything)
        insist((calls + step.slots) * size * unknowns <= MOST_ENTRIES, "the steps have too many unknowns")
        self._units = np.eye(unknowns)
        self.width = 0
        self.owners: list[int] = []  # the player of each unknown
        self._zero = space.floats(np.zeros((size, len(self._units))))
        self.fields = [(self._zero, self._zero)]  # points with their F; each list begins with the solution
        self.proxes = [(self._zero, self._zero)]  # points with a value of F plus the constraints and kinks
        self.projections = [Projection(self._zero, self._zero, (1, 1))]
        self.noises: list[Noise] = []
        self._remainders: list[Form] = []
        state = [self._fresh(np.eye(size)) for _ in range(slots)]
        self.first = state[0]
        self.states = [self._run(start, state, [(0, 0)]) if start else state]
        self._marks = [self.width]
        for _ in range(steps):
            self.states.append(self._run(step, self.states[-1], at_rest))
            self._marks.append(self.width)

    def _fresh(self, directions: Floats) -> Signal:
        self.owners += self.space.players[directions.argmax(axis=0)].tolist()
        self.width += directions.shape[1]
        return self.space.floats(directions @ self._units[self.width - directions.shape[1] : self.width])

    def _run(self, scheme: Scheme, state: Sequence[Signal], at_rest: Sequence[Weights]) -> list[Signal]:
        pushes = _Pushes([])
        scheme.run(at_rest, pushes)
        self._pending = zip(scheme.used_blocks, pushes.noted)
        return scheme.run(state, self)

    def combine(self, terms: Sequence[tuple[Weights, Signal]]) -> Signal:
        first, *others = (self.space.weigh(weights, signal) for weights, signal in terms)
        return sum(others, first)

    def call(self, call: Call, inputs: Sequence[Signal]) -> Signal:
        """What can reach no output need not be at rest anywhere, so it is left out."""
        (used, steps), given, space = next(self._pending), inputs[0], self.space
        if not any(used):
            return self._zero
        if call.oracle == "F":
            return self._field(given)
        if call.oracle == "prox":
            assert call.setting is not None
            point = self._fresh(np.eye(len(space.players)))
            self.proxes.append((point, space.weigh(call.setting, given - point)))
            self.fields += [] if space.confined.any() else self.proxes[-1:]
            return point
        rows = np.array(used)[space.players]
        moved = self._fresh(space.directions[:, space.directions[rows].any(axis=0)])
        point = moved + space.floats((rows & ~space.confined)[:, None] * 1.0) * given
        residual = space.floats((rows & space.confined)[:, None] * 1.0) * given - moved
        self.projections.append(Projection(point, residual, (steps[0] * used[0], steps[1] * used[1])))
        return point

    def _field(self, point: Signal) -> Signal:
        unknown = self._fresh(self.space.unknown_field)
        value = self.space.field(point, unknown)
        self.fields.append((point, value))
        self._remainders.append(self.space.about_unknown(point, unknown))
        if not self._noisy:
            return value
        first = self.width
        self.noises.append(Noise(point, self._fresh(np.eye(len(self.space.players))), first))
        return value + self.noises[-1].error

    def unknowns(self, start: int, stop: int) -> Signal:
        return self.space.floats(self._units[start:stop])

    def extended_state(self, step: int, history: int) -> Signal:
        """What V is a form in: the state after this many steps, then the unknowns of the next `history` steps."""
        return self.space.stack([*self.states[step], self.unknowns(self._marks[step], self._marks[step + history])])

    def inequalities(
        self, pairs: Mapping[str, PairInequality], wanted: Container[str] | None = None
    ) -> Iterator[tuple[str, Form]]:
        """Nonnegative forms, by name: all, or those wanted. Calls of each kind count from 1, and 0 is the solution."""
        monotone = {f"prox {MONOTONE}": pairs[MONOTONE]} if MONOTONE in pairs else {}
        for nodes, known in ((self.fields, pairs), (self.proxes, monotone)):
            for (i, j), (kind, (zz, zf, ff)) in product(combinations(range(len(nodes)), 2), known.items()):
                if _is_wanted(name := f"{kind} {i} {j}", wanted):
                    dz, df = nodes[j][0] - nodes[i][0], nodes[j][1] - nodes[i][1]
                    left = self.space.weigh(zz, dz) + self.space.weigh(zf, df)
                    yield name, [(left, dz), (self.space.weigh(ff, df), df)]
        for i, form in enumerate(self._remainders, 1):
            if form and _is_wanted(name := f"remainder {i}", wanted):
                yield name, form
        for player in (0, 1):
            yield from self._cycles(player, wanted)

    def _cycles(self, player: int, wanted: Container[str] | None) -> Iterator[tuple[str, Form]]:
        """A residual over its step is a subgradient of a convex function, and these are cyclically monotone."""
        nodes, kind = self.projections, f"cycle {SIDES[player]}"
        stepped = [i for i, node in enumerate(nodes) if node.steps[player] > 0]
        scales = [1 / fmpq(node.steps[player]) if i in stepped else 1 for i, node in enumerate(nodes)]
        slopes = [self.space.weigh((s * (1 - player), s * player), node.residual) for s, node in zip(scales, nodes)]
        cycles: list[tuple[int, ...]] = [(0, i) for i in range(1, len(nodes))]
        cycles += combinations(stepped[1:], 2)
        cycles += [cycle for i, j, k in combinations(stepped, 3) for cycle in ((i, j, k), (i, k, j))]
        for cycle in cycles:
            if _is_wanted(name := " ".join([kind, *map(str, cycle)]), wanted):
                edges = zip(cycle, (*cycle[1:], cycle[0]))
                yield name, [(slopes[i], nodes[i].point - nodes[j].point) for i, j in edges if i]

    def require_nonnegative(
        self, form: Form, multipliers: Mapping[str, fmpq], pairs: Mapping[str, PairInequality], failure: str
    ) -> None:
        """Return only if the form is a sum of squares plus these multiples of the inequalities."""
        most = min(MOST_MULTIPLIERS, MOST_ENTRIES // (len(self.space.players) * len(self._units)))
        insist(len(multipliers) <= most, "there are too many multipliers")
        known = dict(self.inequalities(pairs, multipliers))
        insist(known.keys() == multipliers.keys(), "a multiplier belongs to no inequality")
        insist(all(value >= 0 for value in multipliers.values()), "a multiplier is negative")
        spent = [term for name, value in multipliers.items() for term in self.space.times(-value, known[name])]
        used = [(left[:, : self.width], right[:, : self.width]) for left, right in (*form, *spent)]
        insist(self.space.is_nonnegative(used), failure)


def _is_wanted(name: str, wanted: Container[str] | None) -> bool:
    return wanted is None or name in wanted
