"""What each family of guarantees is given, and what it returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar, TypeVarTuple

from flint import fmpq

from certify.algebra.functions import Floats
from certify.checker.checker import Accepted
from certify.checker.claim import Claim
from certify.errors import SHORT_OF_TIME, Rejected, Unsupported
from certify.model.model import Model
from certify.provers.brackets import Bracket
from certify.provers.search import Search
from certify.provers.witnesses import floats_of
from certify.provers.work import field_operations
from certify.results.request import Request as Request
from certify.search.equilibria import FloatField, equilibria

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


@dataclass
class Findings:
    accepted: list[Accepted] = dataclasses.field(default_factory=list)
    # They say what could not be proved, why, and what would help.
    notes: list[str] = dataclasses.field(default_factory=list)

    def attempt(self, search: Search, claim: Claim) -> bool:
        """Keep the claim if the checker accepts it."""
        try:
            self.accepted.append(search.accept(claim))
        except Rejected:
            return False
        return True


@dataclass
class Context:
    search: Search
    request: Request
    eta: fmpq  # The regime is judged at this eta.
    step: fmpq  # The AGDA conditions are judged at this step.
    brackets: dict[str, Bracket]  # They hold on the whole region, and are listed by quantity.
    effort: float = 1.0  # It multiplies each family's usual work, which that family's `_WORK` constants give.
    tol: float = 1e-4
    memo: dict[Hashable, Any] = dataclasses.field(default_factory=dict)  # The families share their work through it.
    notes: list[str] = dataclasses.field(default_factory=list)  # They say how the request was read.

    @property
    def model(self) -> Model:
        return self.search.model

    @property
    def is_whole_space(self) -> bool:
        return self.model.region == self.model.everywhere and not self.model.problem.constraints

    @property
    def has_constraints_or_kinks(self) -> bool:
        return bool(self.model.problem.constraints or self.model.kinks)

    @property
    def is_convex_concave(self) -> bool:
        rho = self.proved("rho")
        return rho is not None and rho <= 0

    def is_positive(self, quantity: str) -> bool:
        return (self.proved(quantity) or 0) > 0

    def proved(self, quantity: str) -> fmpq | None:
        """The proved side: upper for rho and beta, lower for the rest."""
        claim = self.brackets[quantity].claim
        return claim.upper if quantity in ("rho", "beta") else claim.lower

    @cached_property
    def field_operations(self) -> float:
        return field_operations(self.model)

    def float_work(self, calls: int, rows: int) -> float:
        """Calling F on a batch of points in floats takes NumPy's fixed cost, and the arithmetic."""
        return calls * (1e-4 + rows * (self.field_operations + 20 * self.model.size) * 1.5e-9)

    def jacobian_work(self, rows: int) -> float:
        return (2 + self.model.size**0.6) * self.float_work(1, rows) + rows * self.model.size**3 / 1e10

    def pay(self, work: float) -> None:
        """Pays for a step that cannot be stopped halfway. Raises `Unsupported` unless the work is left."""
        if not self.search.deadline.affords(work):
            raise Unsupported(SHORT_OF_TIME)
        self.search.spend(work)

    def first_accepted(self, claims: Iterable[Claim]) -> Accepted | None:
        for claim in claims:
            with suppress(Rejected):
                return self.search.accept(claim)
        return None

    @cached_property
    def start(self) -> Floats | None:
        return None if self.request.start is None else floats_of(self.request.start)

    @cached_property
    def field(self) -> FloatField:
        return FloatField(self.model)

    @cached_property
    def equilibria(self) -> Floats:
        """Observed stationary points in the region, one a row; the nearest to the start, or the deepest, first."""
        return equilibria(self.field, self.start)


def once(find: Callable[[Context, *_Arguments], _Result]) -> Callable[[Context, *_Arguments], _Result]:
    """Keeps each result in the context's memo, so that the families share the work."""

    @wraps(find)
    def remembered(context: Context, /, *arguments: *_Arguments) -> _Result:
        if (find, arguments) not in context.memo:
            context.memo[find, arguments] = find(context, *arguments)
        return context.memo[find, arguments]

    return remembered
