"""A cone of states, or more generally a slanted box, that a step maps into itself and on which F is never 0."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from math import comb, prod
from typing import Any

import msgspec
import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from certify.algebra.definite import from_flint, to_flint
from certify.algebra.enclosure import Enclosure
from certify.algebra.polynomial import Poly, dot
from certify.algebra.ranges import Range, Ranges
from certify.algebra.ring import Ring
from certify.algebra.rounding import float_above, float_below
from certify.checker.array_steps import ObjectOracles, Objects, objects
from certify.checker.checker import Checker
from certify.checker.claim import Vector
from certify.checker.domain import is_positive_by_form
from certify.checker.sizes import require_short
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.errors import Rejected, insist
from certify.methods.method import Method
from certify.model.jets import rational

MAX_CONE_STATE = 16  # coordinates of z and the memory; beyond these limits, expanding a step takes seconds
_MAX_DEGREE = 40
_MAX_TERMS = 5_000
_MAX_BITS = 5_000


class _ExpandedRing(Ring):
    """Brackets are multiplied out, so that terms cancel."""

    def apply(self, function: str, argument: Any, *options: fmpq) -> Poly:
        return Poly.of(argument) if function == "group" else super().apply(function, argument, *options)


class Formulas:
    """F as a formula in coordinates t that range over `sides`. The parameters that range come after them."""

    def __init__(self, checker: Checker, sides: tuple[Range, ...]) -> None:
        self.model = model = checker.model
        tasks = SmoothBox(checker, model.everywhere.box).tasks
        pieces = [piece for piece in model.pieces(model.everywhere) if not piece.seam]
        insist(len(pieces) == len(tasks), "the objective is too long to write out piece by piece")
        self._pieces = list(zip(pieces, tasks))
        box = (*sides, *model.region.box[model.size :])
        self.ring = _ExpandedRing([f"t{index}" for index in range(len(box))])
        self._ranges = Ranges(self.ring, box)
        self._parameters = [Poly.generator(index) for index in range(len(sides), len(box))]
        self.oracles = ObjectOracles(model, self.field)

    def field(self, point: Objects) -> Objects:
        """F is continuous, so a piece's formula holds on its joins too. A join's own may have the wrong slope."""
        model, values = self.model, dict(enumerate([*map(Poly.of, point), *self._parameters]))
        for piece, task in self._pieces:
            entries = task.function.entries(1)
            polys = [entries.get((index,), Poly.of(0)) * (1 if index < model.n else -1) for index in range(model.size)]
            _require_modest([*polys, *piece.signs], model.ring, values)
            if all(
                self.stays_in(sign, (fmpq(0), None)) for sign in model.ring.substitute(piece.signs, values, self.ring)
            ):
                return objects(model.ring.substitute(polys, values, self.ring))
        raise Rejected("the set is not proved to lie in one piece of the objective")

    def stays_in(self, poly: Poly, side: Range) -> bool:
        if side == (None, None):
            return True
        low, high = self._ranges.of(poly)
        above = side[0] is None or (low is not None and low >= side[0])
        return above and (side[1] is None or (high is not None and high <= side[1]))

    def is_never_zero(self, poly: Poly) -> bool:
        return any((self._ranges.of(one)[0] or 0) > 0 or is_positive_by_form(self.ring, one) for one in (poly, -poly))


def _require_modest(polys: list[Poly], ring: Ring, values: dict[int, Poly]) -> None:
    """Return only if substituting these values is sure to be quick."""
    degrees = {index: value.degree for index, value in values.items()}
    sizes = {index: max(1, len(value.terms)) for index, value in values.items()}
    count = len(set().union(*(value.generators for value in values.values())))

    def measure(poly: Poly) -> tuple[int, int]:
        degree = max((sum(degrees[index] for index in monomial) for monomial in poly.terms), default=0)
        terms = min(
            sum(prod(sizes[index] for index in monomial) for monomial in poly.terms), comb(degree + count, count)
        )
        insist(degree <= _MAX_DEGREE and terms <= _MAX_TERMS, "the step's formula is too long")
        return degree, max(1, terms)

    for index in ring.closure(polys):
        if index in ring.atoms:
            measures = [measure(poly) for poly in ring.atoms[index].inputs]
            is_group = getattr(ring.atoms[index], "function", None) == "group"
            degrees[index], sizes[index] = measures[0] if is_group else (1, 1)
            count += not is_group
    for poly in polys:
        measure(poly)
    numbers = (number for value in values.values() for number in value.terms.values())
    require_short(numbers, _MAX_BITS, "the step's numbers")


class Cone(msgspec.Struct, tag="cone", frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The states apex + sum t_i ray_i, with each t_i in its side. With no `rays`, they are the axes."""

    apex: Vector
    sides: tuple[Range, ...]
    rays: tuple[Vector, ...] | None = None

    @property
    def _basis(self) -> Objects:
        """The rays, as rows."""
        return np.identity(len(self.apex), dtype=object) if self.rays is None else np.array(self.rays, dtype=object)

    @property
    def _dual(self) -> Objects:
        """Takes a sum of multiples of the rays to those multiples."""
        basis = to_flint(self._basis)
        gram = basis * basis.transpose()
        insist(gram.det() != 0, "the rays are not independent")
        return from_flint(gram.solve(basis))

    @property
    def has_interior(self) -> bool:
        """Otherwise no enclosure lies in it, and a start is carried there exactly."""
        return len(self.sides) == len(self.apex) and all(low is None or low != high for low, high in self.sides)

    def require_escape(self, checker: Checker, method: Method) -> None:
        """Return only if the step maps the cone into itself, and F has no zero at any z of it."""
        size = method.slots * checker.model.size
        insist(len(self.apex) == size <= MAX_CONE_STATE, "the apex has the wrong dimension, or too many coordinates")
        shape = [size] * size if self.rays is None else [len(ray) for ray in self.rays]
        insist(0 < len(self.sides) <= size and shape == [size] * len(self.sides), "the rays have the wrong shape")
        insist(all(None in side or side[0] <= side[1] for side in self.sides), "a side is empty")  # type: ignore[operator]
        require_short(chain(self.apex, *self.sides, *self.rays or ()), _MAX_BITS, "the cone's numbers")
        formulas, along = Formulas(checker, self.sides), [Poly.generator(i) for i in range(len(self.sides))]
        state = objects([dot(along, column.tolist()) + start for start, column in zip(self.apex, self._basis.T)])
        field = formulas.field(state[: checker.model.size])
        insist(any(map(formulas.is_never_zero, field)), "the cone may hold a stationary point")
        image = formulas.oracles.run(method.step, state)
        insist(self._holds_all(formulas, image), "the step is not proved to map the cone into itself")

    def _holds_all(self, formulas: Formulas, state: Objects) -> bool:
        offsets = [Poly.of(value) - start for value, start in zip(state, self.apex)]
        along = [dot(offsets, row.tolist()) for row in self._dual]
        in_span = all(dot(along, column.tolist()) == offset for offset, column in zip(offsets, self._basis.T))
        return in_span and all(map(formulas.stays_in, along, self.sides))

    def holds_exactly(self, checker: Checker, state: Vector) -> bool:
        return self._holds_all(Formulas(checker, ()), objects(state))

    def holds(self, states: Enclosure, size: int) -> NDArray[np.bool_]:
        """For each row, True only if the whole enclosure is in the cone."""
        if not self.has_interior:
            return np.zeros(states.shape[0], dtype=bool)
        offsets = states - Enclosure.of(objects(self.apex))
        lower, upper = (offsets if self.rays is None else offsets @ Enclosure.of(self._dual).mT).ends()
        lows = np.array([-np.inf if low is None else float_above(low) for low, _ in self.sides])
        highs = np.array([np.inf if high is None else float_below(high) for _, high in self.sides])
        return np.asarray(((lower >= lows) & (upper <= highs)).all(axis=1))

    def consequence(self) -> str:
        return "its iterates enter a closed set that they never leave, and that holds no stationary point"

    def argument(self) -> str:
        return (
            r"The set consists of the states $a + \sum_i t_i r_i$, with each $t_i$ in a closed interval. One step, "
            r"written exactly as a formula in $t$, gives a state of the same form, and an entry of $F$ keeps one "
            "strict sign on the set. A limit of the iterates would lie in it, and so would not be stationary."
        )


def exact_states(checker: Checker, method: Method, start: Vector, steps: int) -> Iterator[Vector]:
    """The first state and those after each step. Raises `Unsupported` at one that is not rational."""
    oracles, state = Formulas(checker, ()).oracles, objects(start)
    for scheme in (method.start, *[method.step] * steps):
        state = rational(oracles.run(scheme, state))
        yield tuple(map(fmpq, state))
