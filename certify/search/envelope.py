"""Runs the talk's sufficient test for a convex-concave envelope."""

from __future__ import annotations

import math

import numpy as np
from flint import fmpq

from certify.algebra.rounding import exact, short_above
from certify.checker.theorems.envelope import ConvexEnvelope, EnvelopeConstants
from certify.conditions.envelope import CurvatureCap, Interaction
from certify.search.context import Context, Findings
from certify.search.lemmas import meets
from certify.search.rationals import plain_above
from certify.search.sizes import MATRIX_SIZE, SMALL_SIZE

_WORK = 0.5


def constants(context: Context) -> Findings:
    findings, rho, alpha = Findings(), context.proved("rho"), context.proved("alpha")
    if rho is not None:
        with context.search.limited(_WORK * context.effort, solver=False):
            findings.attempt(context.search, EnvelopeConstants(context.eta, rho, alpha if (alpha or 0) > 0 else None))
    return findings


def find(context: Context) -> Findings:
    findings, search, model, eta = Findings(), context.search, context.model, context.eta
    rho, alpha = context.proved("rho"), context.brackets["alpha"].claim.upper
    # The test implies alpha >= 0.
    if rho is None or rho >= eta or (alpha or 0) < 0 or context.request.method not in (None, "ppm"):
        return findings
    if context.has_constraints_or_kinks or not (model.n and model.m) or model.size > MATRIX_SIZE:
        return findings
    caps = [CurvatureCap("x"), CurvatureCap("y")]
    work = _WORK * context.effort / (1 if model.size <= SMALL_SIZE else 4)
    with np.errstate(all="ignore"), search.limited(work, solver=context.effort > 2):
        seen = -search.estimate(caps, polish=False).value
        if not math.isfinite(seen) or eta + exact(seen) <= 0:
            return findings
        if search.estimate(_tests(eta + short_above(seen, 12)), polish=False).value < -1e-9 * search.scale:
            return findings
        for tol in (0.05, context.tol) if model.size <= SMALL_SIZE else (0.01,):
            bound = search.best(caps, goal=search.goal(tol)).bound
            if bound is None:
                break
            cap = plain_above(-bound)
            if meets(search, _tests(eta + cap), model.region, search.goal(target=fmpq(0))):
                findings.attempt(search, ConvexEnvelope(eta, cap))
                break
    return findings


def _tests(weight: fmpq) -> list[Interaction]:
    return [Interaction("x", weight), Interaction("y", weight)]
