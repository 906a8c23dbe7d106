"""States claims as the standalone check takes them, and finds an identity for each inequality that it will ask for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flint import fmpq
from msgspec.structs import replace

from certify.algebra.rounding import short_below
from certify.checker.certificate import Certificate
from certify.checker.claim import Ball, Claim
from certify.checker.geometry import ball_region
from certify.checker.lemma import key_of
from certify.checker.rules.sos import SosProof
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.minty import MintyBound, inside, outside
from certify.checker.theorems.ppm import ProximalPoint, any_eta_rate
from certify.checker.witness import Witness
from certify.conditions.minty import Comonotone, Minty, Preconditioned, TangentComonotone
from certify.conditions.proximal import ProximalRate
from certify.conditions.quantities import QUANTITIES
from certify.errors import Unsupported
from certify.model.model import Model
from certify.model.region import Region
from certify.model.task import Condition, Task
from certify.provers.search import Search
from certify.provers.sos.identities import find_identity
from certify.report.recheck_text import number, row
from certify.results.records import target_of

_BRACKETS = ("rho", "beta", "alpha", "alpha_x", "alpha_y", "agda")
_NAMES = {"curvature_x": "A", "curvature_y": "C", "hessian": "H", "minus_hessian": "-H", "agda_matrix": "agda"}
_NAMES |= {
    "dominance_x": "S_x",
    "dominance_y": "S_y",
    "monotonicity": "sym J",
    "jacobian_norm": "norm",
    "dominance": "S",
}
_ROUNDED_DIGITS = 3  # of a side that is too tight for any identity
_SHARE = 1 / 3  # of the work left, for one inequality
_NO_IDENTITY = "no identity was found for an inequality that it needs"
_NO_THEOREM = "this script has no theorem for it"
_NOT_FOUND = "no identity was found for it"
Omissions = tuple[tuple[str, str], ...]  # parts of a claim that the script does not state, each with the reason


@dataclass(frozen=True)
class Covered:
    kind: str  # names the script's function
    fields: dict[str, Any]  # its arguments
    left_out: Omissions = ()


@dataclass(frozen=True)
class Proved:
    name: str  # under which the script looks for it
    task: Task
    bound: fmpq
    proof: SosProof


def typed_region(model: Model) -> Region:
    """The region leaves out the ends that `where` implies, which the script could not derive."""
    unlisted = model.problem.unlisted
    sides = [model.feasible_box[index] if index in unlisted else side for index, side in enumerate(model.problem.box)]
    box = tuple((side.lower, side.upper) for side in sides) + model.region.box[model.size :]
    return Region(box, model.region.where)


class ScriptClaims:
    """Its methods mirror the functions `bound`, `minty` and `ppm` of the script."""

    def __init__(self, model: Model, certificate: Certificate, time_limit: float | None) -> None:
        self._model, self._search = model, Search(model, "sos", time_limit)
        self._lemmas = {(lemma.condition, lemma.region): lemma for lemma in certificate.lemmas}
        self._failed: set[tuple[Task, fmpq]] = set()
        self.region = typed_region(model)
        self.identities: list[Proved] = []

    def cover(self, claim: Claim) -> Covered:
        """Covers as much of the claim as can be shown. Raises `Unsupported`, with the reason, if nothing can."""
        for weaker, left_out in _versions(claim):
            count = len(self.identities)
            try:
                kind, fields = self._state(weaker)
                given = {key: value for key, value in fields.items() if value is not None}
                return Covered(kind, given, left_out + _on_the_prox(claim))
            except Unsupported as reason:
                del self.identities[count:]
                failure = reason
        raise failure

    def _state(self, claim: Claim) -> tuple[str, dict[str, Any]]:
        if type(claim) is Bound and claim.quantity in _BRACKETS:
            return "bound", self._bound(claim)
        if not isinstance(claim, MintyBound | ProximalPoint):
            raise Unsupported(_NO_THEOREM)
        if self._model.problem.ranges:
            raise Unsupported("this script's theorem does not let a parameter range")
        return ("minty", self._minty(claim)) if isinstance(claim, MintyBound) else ("ppm", self._ppm(claim))

    def _bound(self, claim: Bound) -> dict[str, Any]:
        sign = QUANTITIES[claim.quantity].sign
        proved, seen = (claim.lower, claim.upper)[::sign]
        if claim.eta is not None:
            self._require_quantity("rho", None, -claim.eta, self.region, strict=True)
        if proved is not None:
            self._require_quantity(claim.quantity, claim.parameter, sign * proved, self.region)
        witness = None if seen is None else self._witness(claim)
        return {"quantity": claim.quantity, **_numbers(claim, "eta", "step", "lower", "upper"), "witness": witness}

    def _witness(self, claim: Bound) -> dict[str, Any]:
        if not isinstance(witness := claim.witness, Witness):
            raise Unsupported("its witness is a chord")
        is_minty = isinstance(claim, MintyBound)
        name = "far" if is_minty else self._name(claim.conditions()[witness.condition])
        return {"for": name, "point": row(witness.point), "v": row(witness.direction)}

    def _name(self, condition: Condition) -> str:
        """The name is that in the script's function `inequalities`."""
        return _NAMES[self._model.meaning(condition).label(self._model.ring).partition("(")[0]]

    def _minty(self, claim: MintyBound) -> dict[str, Any]:
        model, solution, r = self._model, claim.solution, claim.upper
        fields: dict[str, Any] = _numbers(claim, "lower", "upper", "near") | {"allowance": number(claim.allowance)}
        fields |= {"center": row(solution.center), "radius": number(solution.radius)}
        if solution.radius:
            self._require("zero", Preconditioned(solution.inverse), fmpq(1, 2), solution.enclosure(model))
            fields["inverse"] = list(map(row, solution.inverse))
        if r is not None:
            box, ball = Region(self.region.box), None if claim.near is None else Ball(solution.center, claim.near)
            near = box if ball is None else inside(model, box, ball)
            if r >= 0:
                reference = claim.reference if r else ((fmpq(0),) * model.size,) * model.size
                self._require("near", TangentComonotone(r, reference), fmpq(0), near)
                fields["reference"] = list(map(row, reference))
            else:
                self._require("near", Comonotone(), -r, near)
            if ball is not None:
                far = Minty(solution.center, -solution.offset(claim.allowance))
                self._require("far", far, claim.allowance - r, outside(self.region, ball))
        return fields | {"witness": None if claim.lower is None else self._witness(claim)}

    def _ppm(self, claim: ProximalPoint) -> dict[str, Any]:
        if claim.norm is not None or self._model.problem.constraints:
            raise Unsupported("this script's theorem has the Euclidean norm and no constraints")
        region = self._model.everywhere if claim.domain is None else ball_region(self._model, claim.domain)
        self._require_quantity("rho", None, -claim.rho, region)
        if claim.alpha is not None:
            self._require_quantity("alpha", claim.eta, claim.alpha, region)
        for damping, rate in ((claim.damping, claim.rate), (fmpq(1), claim.stretch if claim.basin else None)):
            if rate is not None and not (
                claim.alpha and any_eta_rate(claim.eta, claim.rho, claim.alpha, damping) <= rate
            ):
                self._require("rate", ProximalRate(claim.eta, damping), -rate, region)
        fields = _numbers(claim, "eta", "damping", "rate", "rho", "alpha")
        if claim.domain is not None:
            fields |= {"center": row(claim.domain.center), "radius": number(claim.domain.radius)}
        if claim.basin is not None:
            fields |= {
                **_numbers(claim, "stretch"),
                "start": row(claim.basin.center),
                "reach": number(claim.basin.radius),
            }
        return fields

    def _require_quantity(
        self, quantity: str, parameter: fmpq | None, bound: fmpq, region: Region, strict: bool = False
    ) -> None:
        for condition in QUANTITIES[quantity].conditions(parameter):
            self._require(self._name(condition), condition, bound, region, strict)

    def _require(self, name: str, condition: Condition, bound: fmpq, region: Region, strict: bool = False) -> None:
        def suffices(proved: fmpq) -> bool:
            return proved > bound if strict else proved >= bound

        [task] = self._model.tasks(condition, region)
        for known in self.identities:
            if known.task.condition == task.condition and region.within(known.task.region) and suffices(known.bound):
                return
        lemma, found = self._lemmas.get(key_of(task)), None
        if lemma is not None and isinstance(lemma.proof, SosProof) and suffices(lemma.bound):
            found = lemma.bound, lemma.proof
        elif (task, bound) not in self._failed:
            with self._search.limited(self._search.work_left * _SHARE):
                found = find_identity(self._search, task, bound, strict)
        if found is None:
            self._failed.add((task, bound))
            raise Unsupported(_NO_IDENTITY)
        self.identities.append(Proved(name, task, *found))


def _versions(claim: Claim) -> Iterator[tuple[Claim, Omissions]]:
    """The claim, and then weaker ones, each with what it leaves out."""
    if isinstance(claim, Convergence):
        added = {
            "the limit and any final rate": claim.limit,
            "the further starts": claim.decrease or claim.grids,
            "the share of the region": claim.share,
        }
        beyond = tuple((part, _NO_THEOREM) for part, given in added.items() if given)
        yield from ((weaker, left_out + beyond) for weaker, left_out in _versions(claim.target))
        return
    yield claim, ()
    if type(claim) is Bound:
        sign = QUANTITIES[claim.quantity].sign
        side = "lower" if sign > 0 else "upper"
        if (proved := getattr(claim, side)) is not None:
            rounded = sign * short_below(sign * proved - abs(proved) / 10**_ROUNDED_DIGITS, _ROUNDED_DIGITS)
            yield replace(claim, **{side: rounded}), ((f"the exact {side} bound", _NOT_FOUND),)
    if isinstance(claim, ProximalPoint) and claim.basin is not None:
        yield replace(claim, basin=None), (("the basin", _NOT_FOUND),)


def _on_the_prox(claim: Claim) -> Omissions:
    """The script takes prox to be the solution inside the claim's ball, where the certificate may show more."""
    target = target_of(claim)
    if not isinstance(target, ProximalPoint) or target.domain is None:
        return ()
    shows_more = target.unique_prox or target.branch or getattr(claim, "prox", None)
    return (("that prox is no other solution of the subproblem", _NO_THEOREM),) if shows_more else ()


def _numbers(claim: Claim, *names: str) -> dict[str, Any]:
    values: Sequence[fmpq | None] = [getattr(claim, name) for name in names]
    return {name: None if value is None else number(value) for name, value in zip(names, values)}
