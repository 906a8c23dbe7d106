"""Finds the constants that the theorems on monotone problems need on the whole feasible set."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from flint import fmpq

from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.claim import Vector
from certify.checker.solution import require_solution
from certify.checker.theorems.monotone_constants import EQUAL, Lipschitz, Modulus, Pair, is_exact_kkt_point
from certify.conditions.faces import feasible_region
from certify.conditions.pairs import simplices_of
from certify.errors import Rejected, Unsupported
from certify.model.task import Condition
from certify.provers.search import Search
from certify.provers.witnesses import floats_of
from certify.search.context import Context
from certify.search.equilibria import zero_of_affine
from certify.search.lemmas import attainable, try_entries
from certify.search.rationals import plain_above, plain_below, rational_center
from certify.search.solutions import observed_solutions

_TOLERANCE = 0.02  # This is enough for a constant that only sets a step or a rate.
_SHARES = (1, 0.5, 0.1, 0.01)  # Beside a simplex, these shares of the curvature at one point are tried as the modulus.
_EXACT_SIZE = 200  # Up to this many variables, an affine field's zero is solved for exactly.


class FeasibleConstants:
    """Each constant is proved when it is first wanted."""

    def __init__(self, search: Search) -> None:
        self.search, self.model = search, search.model
        self.region, self._simplices = feasible_region(self.model), simplices_of(self.model)
        self._across = short_above(10 * search.scale, 1)

    def _bound(self, conditions: Sequence[Condition], target: fmpq | None = None, strict: bool = False) -> fmpq | None:
        """The result is None unless it meets the target."""
        search = self.search
        if target == 0 and not self.model.has_objective:
            # A field is often monotone with nothing to spare, which subdivision cannot show and its entries may.
            try_entries(search, conditions, self.region, fmpq(0))
        goal = attainable(search, _TOLERANCE) if target is None else search.goal(_TOLERANCE, target, strict)
        with search.limited(search.work_left / 2):
            bound = search.best(conditions, self.region, goal, without_kinks=True).bound
        return bound if target is None or goal.is_met(bound) else None

    def moduli(self, sharp: bool = False) -> tuple[Modulus, Modulus] | None:
        """Returns None unless the problem is proved monotone. Without `sharp`, any bound that shows it will do."""
        if (first := self._modulus(0, sharp)) is None:
            return None
        second = self._modulus(1, sharp) if self.model.has_objective else first
        return None if second is None else (first, second)

    def _modulus(self, player: int, sharp: bool) -> Modulus | None:
        model = self.model
        block = (range(model.n), range(model.n, model.size))[player] if model.has_objective else range(model.size)
        others = sorted(set(block).difference(*(range(*simplex) for simplex in self._simplices)))
        plain = [Modulus(fmpq(0)).condition(model, player)]
        bound = self._bound(plain, fmpq(0))
        if bound is not None and sharp and len(others) == len(block):
            bound = self._bound(plain) or bound
        if len(others) == len(block) or (bound is not None and (bound > 0 or not others)):
            return None if bound is None else Modulus(plain_below(bound, 4))
        weakest = Modulus(fmpq(0), None if bound is not None else self._across)
        if bound is None and self._bound([weakest.condition(model, player)], fmpq(0)) is None:
            return None
        stronger = (Modulus(value, self._across + value) for value in self._likely_moduli(others))
        return next((one for one in stronger if self._bound([one.condition(model, player)], one.value)), weakest)

    def _likely_moduli(self, coordinates: list[int]) -> list[fmpq]:
        block = self.model.field.jacobians(floats_of(self.search.point)[None])[0][np.ix_(coordinates, coordinates)]
        least = np.linalg.eigvalsh(block + block.T)[0] / 2 if coordinates and np.isfinite(block).all() else 0.0
        return [short_below(1.000001 * share * least, 2) for share in _SHARES if least > 1e-9 * self.search.scale]

    @cached_property
    def lipschitz(self) -> Lipschitz | None:
        """The least Lipschitz constant that is proved, for equal steps."""
        shapes = [Lipschitz(fmpq(0), EQUAL, along) for along in {False, bool(self._simplices)}]
        bounds = [(self._bound(shape.conditions(self.model)), shape.along) for shape in shapes]
        found = [Lipschitz(plain_above(-bound), EQUAL, along) for bound, along in bounds if bound is not None]
        return min(found, key=lambda one: one.beta, default=None)

    def lipschitz_below(self, steps: Pair, limit: fmpq) -> Lipschitz | None:
        """A Lipschitz constant that, times these steps, is below the limit."""
        if self.lipschitz is None or self.lipschitz.times(steps) < limit:
            return self.lipschitz
        ratio = short_above(math.sqrt(float_nearest(steps[1] / steps[0])), 4)
        weights, along = (fmpq(1), ratio), bool(self._simplices)
        unit = Lipschitz(fmpq(1), weights, along)
        bound = self._bound(unit.conditions(self.model), -limit / unit.times(steps), strict=True)
        return None if bound is None else Lipschitz(-bound, weights, along)


def kkt_point(context: Context) -> Vector | None:
    """A point at or near which the checker will find a KKT point."""
    for guess in _guesses(context):
        with suppress(Rejected, Unsupported):
            context.search.spend(0.003 + context.model.size**3 / 5e7)
            if not is_exact_kkt_point(context.model, guess):
                require_solution(context.search.checker, guess)
            return guess
    return None


def _guesses(context: Context) -> Iterator[Vector]:
    model, origin = context.model, (fmpq(0),) * context.model.size
    for point in observed_solutions(context)[:2]:
        yield from (rational_center(context.field, point, reach) for reach in (1e-12, 1e-4))
    yield origin
    if model.field.is_affine and model.size <= _EXACT_SIZE and not model.problem.ranges:
        context.search.spend(model.size**3 / 2e6)
        with suppress(Unsupported):
            yield zero_of_affine(model, model.everywhere, origin)
