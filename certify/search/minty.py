"""EG+, FEG and damped PPM from weak Minty or comonotonicity: everywhere, or on the largest ball that allows them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_above, short_below
from certify.checker.claim import Ball, Vector
from certify.checker.geometry import require_inside
from certify.checker.theorems.minty import Solution, WeakMinty
from certify.checker.theorems.minty_methods import ExtragradientPlus, FastExtragradient, MintyProximal, Sublinear
from certify.conditions.quantities import QUANTITIES
from certify.errors import Rejected, Unsupported
from certify.model.region import Region
from certify.provers.witnesses import floats_of
from certify.search.balls import MODEST_RADIUS, largest_radius
from certify.search.context import Context, Findings
from certify.search.minty_survey import Survey, allowance_for, inverse_goal, locate, prove_far, prove_near, survey_rays
from certify.search.rationals import plain_above, plain_below
from certify.search.sizes import SAMPLED_SIZE, SMALL_SIZE

_WORK = 1.5
_LADDER = np.concatenate([0.1 * 0.6 ** np.arange(14, 0, -1), 0.92 ** np.arange(27, -1, -1)])
_MARGINS = (1.04, 1.15, 1.5)  # Successive attempts multiply the estimated r by these.
_RETREAT = 8  # A failure gives up this many rungs of the ladder, which is about half the radius.
_ZERO, _ONE = fmpq(0), fmpq(1)


@dataclass(frozen=True)
class _Theorem:
    name: str
    needs: str  # A note quotes it.
    quantity: str  # The theorem uses this constant beside r.
    pairwise: bool  # If true, weak Minty is not enough.
    # It takes that constant, and whether the claim is local.
    design: Callable[[Context, WeakMinty, fmpq, bool], Sublinear | None]


def _extragradient(context: Context, minty: WeakMinty, beta: fmpq, local: bool) -> Sublinear | None:
    step, damping, r = context.request.step, context.request.damping, minty.r
    if step is None:
        # In units of 1/beta, the step lies between `least` and 1, and the bound is 1/((s - least) s (1 - s^2)).
        unit = float_nearest(beta) or context.search.scale
        least = 2 * float_nearest(r) * unit / (1 if damping is None else max(1 - float_nearest(damping), 1e-12))
        if least > (0.9 if local else 0.999):
            return None
        steps = np.linspace(least, 1, 101)[1:-1]
        gains = (steps - (least if damping is None else 0)) * steps * (1 - steps**2)
        step = short_below(float(steps[gains.argmax()]) / unit, 3 if least < 0.9 else 6)
    damping = damping or short_below(1 - 2 * r / step, 3)
    return ExtragradientPlus(minty=minty, factor=_ONE, step=step, beta=beta, damping=damping)


def _fast_extragradient(context: Context, minty: WeakMinty, beta: fmpq, local: bool) -> Sublinear | None:
    unit = beta or exact(context.search.scale)
    product = (1 + 4 * minty.r * unit) / 4 if local else _ONE  # On a ball, this is midway between 2 r beta and 1/2.
    if local and 2 * minty.r * unit > fmpq(3, 10) and context.request.step is None:
        return None
    step = context.request.step or short_below(product / unit, 4)
    return FastExtragradient(minty=minty, factor=_ONE, step=step, beta=beta)


def _proximal(context: Context, minty: WeakMinty, rho: fmpq, local: bool) -> Sublinear | None:
    eta, r = context.request.eta, minty.r
    if eta is None:
        eta = max(context.eta, short_above(4 * rho, 2))
        eta = min(eta, short_below((rho + 1 / r) / 2, 3)) if r else eta
        if local and r * rho > fmpq(4, 5):
            return None
    damping = context.request.damping or short_below(1 - r * eta, 3)
    return MintyProximal(minty=minty, factor=_ONE, eta=eta, damping=damping, rho=rho)


_THEOREMS = (
    _Theorem("egm", "weak Minty with 2r/(1 - lambda) <= step < 1/beta", "beta", False, _extragradient),
    _Theorem("feg", "comonotonicity with 2r < step <= 1/beta (half that on a ball)", "beta", True, _fast_extragradient),
    _Theorem("ppm", "weak Minty with rho < eta < 1/r", "rho", False, _proximal),
)


def find(context: Context) -> Findings:
    findings, search, request = Findings(), context.search, context.request
    dominant = context.is_positive("alpha")
    theorems = [one for one in _THEOREMS if request.wants(one.name) and not (dominant and one.name == "ppm")]
    # In many variables the proofs are slow, so they are sought only on request or with time to spare.
    largest = SAMPLED_SIZE if request.method or context.effort > 2 else SMALL_SIZE
    if not theorems or not (context.is_convex_concave or context.model.size <= largest):
        return findings
    # These theorems have one step size, so with two they would be about other settings than those given.
    if request.others.get("step_max", request.step) != request.step:
        return findings
    if not len(context.equilibria):
        return Findings(notes=["No sublinear bound: no stationary point was found."] if request.method else [])
    with np.errstate(all="ignore"), search.limited(_WORK * context.effort, solver=context.effort > 2):
        sublinear = _SublinearSearch(context)
        missing = [theorem for theorem in theorems if not sublinear.prove(theorem, findings)]
    for theorem in missing:
        if request.method == theorem.name:
            findings.notes.append(f"No sublinear bound for {theorem.name.upper()}: it needs {theorem.needs}.")
    return findings


class _SublinearSearch:
    def __init__(self, context: Context) -> None:
        self.context, self.search, self.model = context, context.search, context.model
        self.solution = locate(self.search, context.field, context.equilibria[0])
        self._everywhere: WeakMinty | None = None
        if context.is_whole_space:
            self._everywhere = self._pairwise_everywhere()
        self._survey: Survey | None = None

    def prove(self, theorem: _Theorem, findings: Findings) -> bool:
        constant = self.context.proved(theorem.quantity)
        if self._everywhere is not None and constant is not None:
            claim = self._claim(theorem, self._everywhere, constant, None)
            if claim is not None and findings.attempt(self.search, claim):
                return True
        if self.solution is not None:
            with suppress(Rejected, Unsupported):
                return any(findings.attempt(self.search, claim) for claim in self._local(theorem, self.solution))
        return False

    def _surveyed(self, solution: Solution, radii: Floats, witnesses: Sequence[Vector] = ()) -> Survey:
        self.context.pay(self.context.jacobian_work(len(radii) * len(survey_rays(self.model.size))))
        return Survey(self.context.field, solution, radii, witnesses)

    def _pairwise_everywhere(self) -> WeakMinty | None:
        if self.context.is_convex_concave:
            return WeakMinty(_ZERO)
        rho = self.context.proved("rho")
        if self.solution is None or rho is None:
            return None
        survey = self._surveyed(self.solution, np.geomspace(1e-2, 1e3, 24))
        least = float(survey.pairwise[-1]) if len(survey.radii) else math.inf
        for margin in (1.001, *_MARGINS):
            if 0 < margin * least * float_nearest(rho) < 1:
                minty = WeakMinty(short_above(margin * least, 4), survey.reference)
                if prove_near(self.search, None, minty, self.model.everywhere):
                    return minty
        return None

    def _claim(self, theorem: _Theorem, minty: WeakMinty, constant: fmpq, radius: fmpq | None) -> Sublinear | None:
        """The claim with the best bound and basin that these constants allow, if they allow the parameters."""
        constant = max(constant, _ZERO)
        constant = plain_above(constant, 5)
        claim = theorem.design(self.context, minty, constant, radius is not None)
        if claim is None:
            return None
        try:
            claim.check_parameters()
        except Rejected:
            return None
        claim = replace(claim, solution=self.solution, factor=short_above(claim.least_factor(), 4))
        if radius is None or self.solution is None:
            return claim
        basin = short_below((radius - self.solution.radius) / claim.growth() - self.solution.radius, 4)
        return replace(claim, radii=(basin, radius)) if basin > 0 else None

    def _largest_radius(self, solution: Solution) -> fmpq:
        start = self.context.start
        away = 0.0 if start is None else float(np.linalg.norm(start - floats_of(solution.center)))
        if_unlimited = max(MODEST_RADIUS, short_above(4 * away, 2))
        return plain_below(largest_radius(self.context.field, solution.center, if_unlimited))

    def _local(self, theorem: _Theorem, solution: Solution) -> Iterator[Sublinear]:
        largest = self._largest_radius(solution)
        if largest <= 0:
            return
        if self.model.size > SAMPLED_SIZE:
            constant = self.context.proved(theorem.quantity)
            if constant is not None and (claim := self._claim(theorem, WeakMinty(_ZERO), constant, largest)):
                yield claim
            return
        if self._survey is None:
            found = (self.context.brackets[name].claim.witness for name in ("rho", "beta"))
            witnesses = [witness.point for witness in found if witness]
            self._survey = self._surveyed(solution, float_nearest(largest) * _LADDER, witnesses)
        survey = self._survey
        places = len(survey.radii)
        # Beyond the plane, samples miss more and tight proofs cost more.
        for margin in _MARGINS[self.model.size > 2 :]:
            proposals = [
                (claim, i) for i in range(places) if (claim := self._proposal(theorem, survey, i, margin, largest))
            ]
            if not proposals or self.search.work_left <= 0:
                return
            claim, place = max(proposals, key=lambda proposal: self._merit(proposal[0]))
            with self.search.limited(self.search.work_left / 3):
                claim = self._confirmed(theorem, claim, solution)
            if claim is not None:
                yield claim
            places = place - (_RETREAT if margin > _MARGINS[0] or self.model.size > 2 else 0)

    def _proposal(
        self, theorem: _Theorem, survey: Survey, place: int, margin: float, largest: fmpq
    ) -> Sublinear | None:
        """What the float estimates promise on one ball."""
        beta, pairwise = float(survey.beta[place]), float(survey.pairwise[place])
        # The direct inequality gives a wider ball, and the last attempt does without it.
        least, direct = pairwise, not theorem.pairwise and self.model.size < SMALL_SIZE and margin < _MARGINS[-1]
        if direct:
            least = min(pairwise, max(survey.ratios[: place + 1].max(), survey.pairwise[0]))
        if not math.isfinite(least + beta):
            return None
        # A little slack costs the bound little, and saves the provers a tight claim.
        slack = (margin - 1) / 4 / (beta or self.search.scale)
        r = _ZERO if pairwise <= 0 or least < -slack else short_above(margin * max(least, 0) + slack, 3)
        nears = survey.neighbourhoods(r, place)
        if not nears:
            return None
        near = nears[min(_MARGINS.index(margin), len(nears) - 1) if direct else 0]
        allowance = _ZERO if near is None else allowance_for(self.search, survey.solution, near)
        radius = largest if place == len(survey.radii) - 1 else short_below(float(survey.radii[place]), 3)
        constant = beta if theorem.quantity == "beta" else float(survey.rho[place])
        minty = WeakMinty(r, survey.reference if r else (), near, allowance)
        return self._claim(theorem, minty, short_above(1.02 * constant, 4), radius)

    def _merit(self, claim: Sublinear) -> tuple[bool, fmpq]:
        """The best bound among the basins that hold the start with a margin; else the largest basin."""
        assert claim.radii is not None and claim.solution is not None
        start = self.context.request.start
        if start is not None and Ball(claim.solution.center, claim.radii[0] * fmpq(19, 20)).holds(start):
            return True, -claim.factor
        return False, claim.radii[0]

    def _confirmed(self, theorem: _Theorem, proposal: Sublinear, solution: Solution) -> Sublinear | None:
        """The proposal with proved constants."""
        assert proposal.radii is not None
        search, minty = self.search, proposal.minty
        region = require_inside(search.checker, Ball(solution.center, proposal.radii[1]))
        if not (minty.r == 0 and self.context.is_convex_concave) and not prove_near(search, solution, minty, region):
            return None
        if minty.near is not None:
            goal = inverse_goal(search, search.goal(target=minty.allowance - minty.r))
            if not prove_far(search, solution, minty.near, minty.allowance, region, goal).met:
                return None
        constant = self._constant(theorem.quantity, getattr(proposal, theorem.quantity), region)
        return None if constant is None else self._claim(theorem, minty, constant, proposal.radii[1])

    def _constant(self, quantity: str, estimate: fmpq, region: Region) -> fmpq | None:
        whole = self.context.proved(quantity)
        if whole is not None and whole <= estimate:
            return whole
        bound = self.search.best(QUANTITIES[quantity].conditions(None), region, self.search.goal(0.02)).bound
        return whole if bound is None else -bound
