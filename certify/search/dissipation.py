"""Guarantees by dissipation for a method whose settings are given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.rounding import exact, float_nearest, short_above
from certify.checker.checker import Accepted
from certify.checker.claim import Ball, Vector
from certify.checker.theorems.dissipation import Dissipation, Setting
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.search.context import Context
from certify.search.dissipation_domains import Domain, ball_domains, whole_domain
from certify.search.dissipation_matrix import MATRIX_ADVANTAGE, by_matrices, with_overshoot
from certify.search.dissipation_noise import noise_floor
from certify.search.dissipation_scalar import ScalarProgram
from certify.search.rationals import rational_center
from certify.search.sizes import LOCATED_SIZE
from certify.search.solutions import observed_solutions


def prove(context: Context, method: Method, balls: bool = True) -> Accepted | None:
    """The best rate from every feasible start if there is one, and else the best on the widest ball."""
    if not method.is_linear:
        return None
    with np.errstate(all="ignore"):
        return noise_floor(context, method) if method.batch else context.first_accepted(_claims(context, method, balls))


def _claims(context: Context, method: Method, balls: bool) -> Iterator[Dissipation]:
    """The widest set comes first, and on each set the best claim does."""
    with suppress(Rejected, Unsupported):
        yield from _everywhere(context, Setting(context.model, method))
    with suppress(Rejected, Unsupported):
        setting = Setting(context.model, method, on_ball=True)
        for domain in ball_domains(context) if balls and setting.starts_at_rest and not setting.has_prox else ():
            yield from _on_ball(domain, setting)


def _everywhere(context: Context, setting: Setting) -> list[Dissipation]:
    """The user's own settings get the sharpest V. Ours were chosen for the plain distance, which has no overshoot."""
    domain, affine = whole_domain(context, setting.region), context.model.field.is_affine
    sharp = "step" in context.request.given or setting.method.name == "custom"
    # The matrix form of an affine field has all that dominance could add, and costs less.
    by_constants = not affine or domain.seems_monotone or not by_matrices(context, setting)
    choices = domain.choices(setting.method, dominance=not (affine and domain.seems_monotone)) if by_constants else []
    programs = (ScalarProgram(setting, constants, context.search.spend) for constants in choices)
    claims = sorted(filter(None, (one.best() if sharp else one.quick() for one in programs)), key=_rate)
    if (affine or sharp or not claims) and domain.seems_lipschitz:
        gap = MATRIX_ADVANTAGE * float_nearest(1 - claims[0].rate) if claims else 0.0
        claims[:0] = filter(None, [by_matrices(context, setting, gap)])
    if claims and not claims[0].has_rate:
        claims[:0] = filter(None, [_from_inside(context, setting, claims[0])])
    return [_located(context, _pruned(claim)) for claim in claims]


def _from_inside(context: Context, setting: Setting, claim: Dissipation) -> Dissipation | None:
    """Momentum starts at rest after all, if no constraint pushes at the solution."""
    if setting.starts_at_rest or not setting.starts_at_rest_inside or context.model.size > LOCATED_SIZE:
        return None
    for point in observed_solutions(context)[:1]:
        with suppress(Rejected, Unsupported):
            setting.require_start_at_rest(context.search.checker, interior := tuple(map(exact, point.tolist())))
            if claim.form == "matrix":
                claim = with_overshoot(setting, claim)
            else:
                claim = ScalarProgram(setting, claim.constants, context.search.spend).with_overshoot(claim)
            return replace(claim, interior=interior) if claim.has_rate else None
    return None


def _rate(claim: Dissipation) -> fmpq:
    return claim.rate


def _pruned(claim: Dissipation) -> Dissipation:
    """Drops the discs and bands that the claim does not use, so that a certificate holds no idle lemma."""
    used = {name.split()[0] for name in (*claim.decrease, *claim.positivity, *claim.start)}
    constants = claim.constants
    discs, bands = constants.discs if "disc1" in used else (), constants.bands if "band1" in used else ()
    return replace(claim, constants=replace(constants, discs=discs, bands=bands))


def _located(context: Context, claim: Dissipation) -> Dissipation:
    with suppress(Rejected, Unsupported):
        if not context.has_constraints_or_kinks and len(context.equilibria):
            center = rational_center(context.field, context.equilibria[0])
            return replace(claim, solution=_solution(context, claim, center))
    return claim


def _solution(context: Context, claim: Dissipation, center: Vector) -> Ball:
    """The spare tenth is for another machine's rounding."""
    radius = claim.solution_radius(context.search.checker, center)
    return Ball(center, short_above(radius * fmpq(11, 10) + fmpq(1, 10**15), 2))


def _on_ball(domain: Domain, setting: Setting) -> list[Dissipation]:
    context, ball, claims = domain.context, domain.ball, []
    assert ball is not None
    for constants in domain.choices(setting.method):
        program = ScalarProgram(setting, constants, context.search.spend)
        # An overshoot narrows the basin, so the plain distance is kept wherever it works.
        if claim := program.quick():
            claims.append(program.on_ball(claim, _solution(context, claim, ball.center), ball.radius))
    found = [claim for claim in claims if claim is not None]
    return sorted(found, key=lambda claim: (claim.rate - 1) * (claim.local.radius if claim.local else 1))
