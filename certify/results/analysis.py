"""Everything that a set of accepted claims says about a problem. `check` and `verify` both return one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, Literal, TypeVar

from flint import fmpq

from certify.checker.certificate import Certificate
from certify.checker.checker import Accepted
from certify.checker.claim import Claim, Failure, Guarantee, Vector
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.envelope import EnvelopeConstants
from certify.model.model import Model
from certify.results.recommendation import evaluations_per_digit, recommend
from certify.results.records import BoundResult, Displayed, GuaranteeResult, above, below, nearest
from certify.results.request import Request
from certify.results.understood import understood

CONSTANTS = ("rho", "beta", "alpha", "alpha_x", "alpha_y", "agda", "agda_decay")
_Kind = TypeVar("_Kind", bound=Claim)


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Displayed):
    model: Model
    accepted: tuple[Accepted, ...]
    certificate: Certificate
    # The rest is known to a search, and is not in its certificate.
    notes: tuple[str, ...] = ()
    asked: tuple[fmpq, fmpq] | None = None  # eta and the step
    request: Request = field(default_factory=Request)
    reasons: Mapping[str, str] = field(default_factory=dict)  # why a bracket is wider than was asked

    @property
    def start(self) -> Vector | None:
        return self.request.start

    @property
    def method(self) -> str | None:
        """The only one that was asked about."""
        return self.request.method

    def claims_of(self, kind: type[_Kind]) -> list[_Kind]:
        return [item.claim for item in self.accepted if isinstance(item.claim, kind)]

    def accepted_as(self, claim: Claim) -> Accepted:
        """The record of this claim, with the facts that the checker used for it."""
        return next(item for item in self.accepted if item.claim is claim)

    def _setting(self, name: str) -> fmpq | None:
        if self.asked:
            return self.asked[name == "step"]
        values = (getattr(claim, name) for claim in self.claims_of(Bound))
        return next((value for value in values if value is not None), None)

    @cached_property
    def exact_eta(self) -> fmpq | None:
        """This is None if rho is proved to reach eta, since the constants at that eta are then undefined."""
        eta = self._setting("eta")
        rhos = [claim.lower for claim in self.claims_of(Bound) if claim.quantity == "rho"]
        return None if eta is None or any(rho is not None and rho >= eta for rho in rhos) else eta

    @property
    def exact_step(self) -> fmpq | None:
        return self._setting("step")

    @property
    def eta(self) -> float | None:
        return nearest(self.exact_eta)

    @property
    def step(self) -> float | None:
        return nearest(self.exact_step)

    @cached_property
    def bounds(self) -> dict[str, BoundResult]:
        """The brackets at `eta` and `step`. A constant of which nothing is known has None on both sides."""
        claims = {name: Bound(name) for name in CONSTANTS}
        for claim in reversed(self.claims_of(Bound)):
            if claim.eta in (None, self.exact_eta) and claim.step in (None, self.exact_step):
                claims[claim.quantity] = claim
        names = self.model.ring.names
        return {
            name: BoundResult(claim, names, name not in self.reasons, self.reasons.get(name, ""), self.certificate)
            for name, claim in claims.items()
        }

    @cached_property
    def guarantees(self) -> list[GuaranteeResult]:
        """If a method was named, only the guarantees for that method at the given settings are listed."""
        if self.method is None:
            return self._all_guarantees
        named = [guarantee for guarantee in self._all_guarantees if guarantee.method == self.method]
        return [guarantee for guarantee in named if guarantee.is_ode or self.is_asked(guarantee)]

    @cached_property
    def _all_guarantees(self) -> list[GuaranteeResult]:
        rho, beta, found = self.bounds["rho"].upper, self.bounds["beta"].upper, []
        for item in self.accepted:
            if isinstance(item.claim, Guarantee):
                terms = item.claim.terms(self.model)
                found.append(
                    GuaranteeResult(item, terms, self.model, evaluations_per_digit(self.model, terms, rho, beta))
                )
        return found

    @property
    def other_claims(self) -> list[Accepted]:
        """Stationary points, stability, failure, orbits and the like."""
        shown = [*(bound.claim for bound in self.bounds.values()), self._envelope]
        return [item for item in self.accepted if not isinstance(item.claim, Guarantee) and item.claim not in shown]

    def is_asked(self, guarantee: GuaranteeResult) -> bool:
        """Whether it is about the settings that were given. A certificate alone asks about all that it holds."""
        return self.asked is None or self.request.is_about(guarantee.terms, self.model.problem)

    def covers_start(self, guarantee: GuaranteeResult) -> bool:
        claim, box = guarantee.claim, self.request.starts
        return claim.covers_some_start(self.model) if box is None else claim.covers_box(self.model, *box)

    @cached_property
    def _recommendation(self) -> tuple[GuaranteeResult | None, str]:
        options = [one for one in self.guarantees if self.is_asked(one) and self.covers_start(one)]
        return recommend(options, self.start is not None)

    @property
    def recommended(self) -> GuaranteeResult | None:
        return self._recommendation[0]

    @property
    def why(self) -> str:
        """The reason for the recommendation."""
        return self._recommendation[1]

    @cached_property
    def alternative(self) -> GuaranteeResult | None:
        """Other settings that are proved to converge, where the given ones are not."""
        options = [one for one in self.guarantees if one.converges and self.covers_start(one)]
        return None if self.converges else recommend(options, self.start is not None)[0]

    @property
    def converges(self) -> bool:
        """With the given settings, the iterates are proved to approach the stationary points from every given start."""
        return self.recommended is not None and self.recommended.converges

    @cached_property
    def failure(self) -> Failure | None:
        """A claim that the given method, with all its settings, fails from some given start."""
        subject, box = self.request.subject(self.model.problem), self.request.starts
        if subject is None or box is None or self.start is None:
            return None
        for claim in (claim for claim in self.claims_of(Failure) if claim.subject() == subject):
            corners = product(*zip(*box)) if self.request.spread and self.model.size <= 4 else box
            for start in (self.start, *claim.starts_named(), *corners):
                is_given = self.request.is_start(start, self.model.problem)
                if is_given and self.model.is_feasible(start) and claim.fails_from(self.model, start):
                    return claim
        return None

    @property
    def verdict(self) -> Literal["converges", "fails", "undecided"]:
        return "converges" if self.converges else "undecided" if self.failure is None else "fails"

    @cached_property
    def regime(self) -> str:
        rho, alpha, *sides = (self.bounds[name].claim for name in ("rho", "alpha", "alpha_x", "alpha_y"))
        dominant = [(side.lower or 0) > 0 for side in sides]
        if (alpha.lower or 0) > 0 or all(dominant):
            return "dominant"
        if rho.upper is not None and rho.upper <= 0:
            return "convex-concave"
        if any(dominant):
            return "one-sided"
        if any(
            g.method == "ppm" and g.rate is not None and g.terms.parameters["eta"] == self.exact_eta
            for g in self._all_guarantees
        ):
            return "weak"
        is_defined = rho.upper is not None and self.exact_eta is not None and rho.upper < self.exact_eta
        undominated = all(side.upper is not None and side.upper <= 0 for side in sides)
        return "moderate" if is_defined and undominated else "undecided"

    @cached_property
    def _envelope(self) -> EnvelopeConstants | None:
        return next((claim for claim in self.claims_of(EnvelopeConstants) if claim.eta == self.exact_eta), None)

    @property
    def envelope(self) -> tuple[fmpq | None, fmpq | None]:
        """Its smoothness (an upper bound) and its modulus of strong convexity-concavity (a lower bound)."""
        return (None, None) if self._envelope is None else (self._envelope.smoothness, self._envelope.modulus)

    def to_json(self) -> dict[str, Any]:
        smoothness, modulus = self.envelope
        return {
            "verdict": self.verdict,
            "problem": understood(self.model),
            "eta": self.eta,
            "step": self.step,
            "bounds": {name: bound.to_json() for name, bound in self.bounds.items()},
            "envelope": {"smoothness": above(smoothness), "modulus": below(modulus)},
            "regime": self.regime,
            "guarantees": [guarantee.to_json() for guarantee in self.guarantees],
            "recommended": self.recommended and {**self.recommended.to_json(), "why": self.why},
            "claims": [
                {"kind": item.claim.__struct_config__.tag, "statement": item.claim.describe(self.model)}
                | item.claim.details()
                for item in self.other_claims
            ],
            "notes": list(self.notes),
        }
