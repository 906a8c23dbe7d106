"""What each family of guarantees is given, and what it returns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.checker.checker import Accepted
from certify.checker.claim import Claim
from certify.errors import SHORT_OF_TIME, Rejected, Unsupported
from certify.model.model import Model
from certify.provers.brackets import Bracket
from certify.provers.search import Search
from certify.provers.work import field_operations
from certify.results.request import Request as Request
from certify.search.equilibria import FloatField, equilibria


@dataclass
class Findings:
    accepted: list[Accepted] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)  # what could not be proved, why, and what would help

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
    eta: fmpq  # the one at which the regime is judged
    step: fmpq  # the one for the AGDA conditions
    brackets: dict[str, Bracket]  # on the whole region, by quantity
    effort: float = 1.0  # scales each family's usual time
    tol: float = 1e-4
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict)  # work that families share
    notes: list[str] = dataclasses.field(default_factory=list)  # on how the request was read

    @property
    def model(self) -> Model:
        return self.search.model

    @property
    def is_whole_space(self) -> bool:
        return self.model.region == self.model.everywhere and not self.model.problem.constraints

    def proved(self, quantity: str) -> fmpq | None:
        """The proved side: upper for rho and beta, lower for the rest."""
        claim = self.brackets[quantity].claim
        return claim.upper if quantity in ("rho", "beta") else claim.lower

    @cached_property
    def field_operations(self) -> float:
        return field_operations(self.model)

    def float_work(self, calls: int, rows: int) -> float:
        """Of calling F on a batch of points in floats: NumPy's fixed cost, and the arithmetic."""
        return calls * (1e-4 + rows * (self.field_operations + 20 * self.model.size) * 1.5e-9)

    def jacobian_work(self, rows: int) -> float:
        return (2 + self.model.size**0.6) * self.float_work(1, rows) + rows * self.model.size**3 / 1e10

    def pay(self, work: float) -> None:
        """For a step that cannot be stopped halfway. Raises `Unsupported` unless the work is left."""
        if not self.search.deadline.affords(work):
            raise Unsupported(SHORT_OF_TIME)
        self.search.spend(work)

    @cached_property
    def field(self) -> FloatField:
        return FloatField(self.model)

    @cached_property
    def equilibria(self) -> Floats:
        """Observed stationary points in the region, one a row; the nearest to the start, or the deepest, first."""
        start = None if self.request.start is None else np.array([float(value) for value in self.request.start])
        return equilibria(self.field, start)
