"""For a polynomial field, the distance from a basin's centre falls at every step, on a ball far wider than the basin.

F is its linearisation at the centre, plus a remainder whose length is at most a polynomial in the distance. That asks
nothing of pairs of points and needs no cells, so it works in many variables. docs/theory/basins.md has the proof.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from flint import fmpq

from certify.algebra.affine import pad
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric, spectral_norm
from certify.algebra.polynomial import Monomial, Poly
from certify.algebra.rounding import float_above, float_below
from certify.checker.checker import Checker
from certify.checker.claim import Trap, Vector
from certify.errors import insist
from certify.methods.scheme import Call, Weights
from certify.model.stepping import EnclosedSteps

_MOST_TERMS = 200_000  # of the field, once it is written about the centre
_MOST_ENTRIES = 2_000_000  # of a signal's matrix
_MOST_STEPS = 10**7


class Expansion:
    """F(c + u) = value + jacobian u + R(u), with |R(u)| <= sum over k of norms[k] |u|^k."""

    def __init__(self, checker: Checker, center: Vector) -> None:
        model = checker.model
        insist(
            not (model.problem.constraints or model.kinks or model.problem.ranges), "the field is not one polynomial"
        )
        insist(not model.needs and all(map(model.ring.is_polynomial, model.formulas)), "the field is not a polynomial")
        slopes = model.objective.entries(1)
        shift = {index: Poly.generator(index) + value for index, value in enumerate(center) if value}
        terms = sum(2 ** sum(index in shift for index in key) for poly in slopes.values() for key in poly.terms)
        insist(terms <= _MOST_TERMS, "the field has too many terms")
        columns: dict[int, dict[Monomial, dict[int, fmpq]]] = {}
        for (row,), poly in slopes.items():
            for key, value in poly.replace(shift).terms.items():
                columns.setdefault(len(key), {}).setdefault(key, {})[row] = value if row < model.n else -value
        self.value = _matrix(model.size, [columns.get(0, {}).get((), {})])
        self.jacobian = _matrix(model.size, [columns.get(1, {}).get((index,), {}) for index in range(model.size)])
        self.norms = {degree: _form_norm(model.size, forms) for degree, forms in columns.items() if degree > 1}

    def remainder(self, distance: float) -> float:
        total = sum(norm * math.prod([distance] * degree) for degree, norm in self.norms.items())
        return float(pad(np.array(total), 0.0, 2 * max(self.norms, default=0)))


def _matrix(rows: int, columns: Sequence[dict[int, fmpq]]) -> Enclosure:
    insist(rows * len(columns) <= _MOST_ENTRIES, "the field has too many terms")
    matrix = np.zeros((rows, len(columns)), dtype=object)
    for place, column in enumerate(columns):
        matrix[list(column), place] = list(column.values())
    return Enclosure.of(matrix)


def _form_norm(rows: int, columns: dict[Monomial, dict[int, fmpq]]) -> float:
    """The monomials of degree k, each times the root of its multinomial coefficient, make a vector of length |u|^k."""
    return float(spectral_norm(_matrix(rows, list(columns.values())) * _inverse_roots(list(columns))))


def _inverse_roots(monomials: Sequence[Monomial]) -> Enclosure:
    """Of their multinomial coefficients. One that is no float is lowered, which can only raise the norm."""
    counts = [math.factorial(len(key)) // math.prod(map(math.factorial, Counter(key).values())) for key in monomials]
    scales = 1 / np.sqrt([float_below(count) for count in counts])
    return Enclosure(scales, pad(np.zeros(1), scales, 4))


class Gains:
    """Each signal is a matrix times (1, the state's offset from the centre, each call's remainder)."""

    def __init__(self, steps: EnclosedSteps, expansion: Expansion, center: Vector, metric: Metric) -> None:
        scheme, size = steps.method.step, steps.model.size
        insist("prox" not in scheme.oracles, "a prox is not a polynomial")
        width = 1 + len(center) + size * sum(call.oracle == "F" for call in scheme.calls)
        insist(width * len(center) <= _MOST_ENTRIES, "the state is too large")
        self._steps, self._expansion, self._size, self._state = steps, expansion, size, len(center)
        self._unit, self._first = metric.unit_ball(), Enclosure.point(np.eye(1, width))
        self._center = Enclosure.of(center)[:, None] * self._first
        self._rows: list[list[float]] = []
        state = self._center + Enclosure.point(np.eye(len(center), width, 1))
        images = scheme.run([state[start : start + size] for start in range(0, len(center), size)], self)
        self._record(metric.whitened(Enclosure.concatenate(images, 0) - self._center))

    def combine(self, terms: Sequence[tuple[Weights, Enclosure]]) -> Enclosure:
        first, *others = (self._steps.vector(weights)[:, None] * signal for weights, signal in terms)
        return sum(others, first)

    def call(self, call: Call, inputs: Sequence[Enclosure]) -> Enclosure:
        if call.oracle == "project":
            return inputs[0]
        offset = inputs[0] - self._center[: self._size]
        own = Enclosure.point(np.eye(self._size, offset.shape[1], 1 + self._state + self._size * len(self._rows)))
        self._record(offset)
        return self._expansion.value * self._first + self._expansion.jacobian @ offset + own

    def _record(self, offset: Enclosure) -> None:
        """The norms of its blocks: the constant, the state's, and those of the earlier calls' remainders."""
        starts = range(1 + self._state, 1 + self._state + self._size * len(self._rows), self._size)
        blocks = [offset[:, 1 : 1 + self._state] @ self._unit, *(offset[:, at : at + self._size] for at in starts)]
        self._rows.append([float(offset[:, 0].length()), *(float(spectral_norm(block)) for block in blocks)])

    def after(self, distance: float) -> float:
        """A bound on the distance from the centre after one step. It is convex and increasing in the one before."""
        lengths, reach = [1.0, distance], math.inf
        for row in self._rows:
            reach = float(pad(np.array(sum(gain * length for gain, length in zip(row, lengths))), 0.0, 2 * len(row)))
            lengths.append(self._expansion.remainder(reach))
        return reach

    def steps_inward(self, outer: float, inner: float) -> int | None:
        """Enough steps to go from the one distance to the other. By convexity, the worst ratio is at an end."""
        ratio = max(self.after(end) / end for end in (outer, inner)) * (1 + 1e-12)
        if not (0 < inner < outer < math.inf and ratio < 1 - 1e-9):
            return None
        # The library's logarithm only proposes a count. Repeated squaring then confirms it.
        count = 1 + int(1.001 * math.log(inner / outer) / math.log(ratio))
        reach, power = outer, ratio
        for bit in reversed(f"{count:b}"):
            reach, power = (
                math.nextafter(reach * power, math.inf) if bit == "1" else reach,
                math.nextafter(power * power, 1),
            )
        return count if reach <= inner and count <= _MOST_STEPS else None


def expansion_about(checker: Checker, center: Vector) -> Expansion:
    if ("expansion", center) not in checker.memo:
        checker.memo["expansion", center] = Expansion(checker, center)
    return checker.memo["expansion", center]


class Decrease(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """From within `radius` of a basin's centre, in its norm, a state is in the basin after at most `steps` steps."""

    radius: fmpq
    steps: int

    def widened(self, trap: Trap) -> Trap:
        return replace(trap, radius=self.radius)

    def require(self, checker: Checker, steps: EnclosedSteps, trap: Trap) -> None:
        gains = Gains(steps, expansion_about(checker, trap.center[: checker.model.size]), trap.center, trap.metric)
        needed = gains.steps_inward(float_above(self.radius), float_below(trap.radius)) if self.radius > 0 else None
        insist(needed is not None and needed <= self.steps, "the distance from the centre is not proved to fall")
