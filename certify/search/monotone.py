"""Convergence from every feasible start on a monotone problem, with no need of strong monotonicity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flint import fmpq

from certify.algebra.rounding import decimal, short_above, short_below
from certify.checker.claim import Ball, Guarantee, Terms
from certify.checker.phrases import method_text
from certify.checker.theorems.dissipation import every_start
from certify.checker.theorems.monotone import STEP_LIMITS, MonotoneConvergence
from certify.checker.theorems.monotone_constants import is_coercive, squared_diameters, steps_by_player
from certify.conditions.faces import feasible_region
from certify.conditions.pairs import simplices_of
from certify.methods.method import Method
from certify.search.context import Context, Findings
from certify.search.monotone_constants import FeasibleConstants, kkt_point

_NAMES = ("egm", "ogda", "ppm")
_WORK = 2.0
_STEP_SHARE = fmpq(9, 10)  # At the longest step that is allowed, the stiffest direction would no longer shrink.


def find(context: Context) -> Findings:
    request, search = context.request, context.search
    names = [name for name in _NAMES if request.asks_about(name)] or ["egm"] * request.wants("egm")
    if not names or "batch" in request.others or _is_hopeless(context):
        return Findings()
    with search.limited(min(_WORK * context.effort, search.work_left / 3)):
        return _find(context, names)


def beyond(context: Context, findings: Findings, others: Sequence[Findings]) -> Findings:
    """Drops what the others make needless. Where they give a rate from every start, only a duality gap is new."""
    model, request = context.model, context.request
    claims = (item.claim for one in others for item in one.accepted if isinstance(item.claim, Guarantee))
    stated = (claim.terms(model) for claim in claims)
    served = {terms.method for terms in stated if _has_global_rate(terms) and request.is_about(terms, model.problem)}
    kept = []
    for place, item in enumerate(findings.accepted):
        claim = item.claim
        is_idle = isinstance(claim, MonotoneConvergence) and claim.method.name in served
        if not is_idle or (place == 0 and None not in squared_diameters(model)):
            kept.append(item)
    return Findings(kept, [] if served else findings.notes)


def _has_global_rate(terms: Terms) -> bool:
    return (terms.rate, terms.final_rate) != (None, None) and not terms.assumes and not isinstance(terms.basin, Ball)


def _is_hopeless(context: Context) -> bool:
    """The region is feasible, and not even there is rho near 0 or below."""
    model, rho = context.model, context.proved("rho")
    if simplices_of(model) or not model.region.within(feasible_region(model)):
        return False
    return (
        rho is None
        or rho > short_above(context.tol * context.search.scale)
        or (context.brackets["rho"].claim.lower or 0) > 0
    )


def _find(context: Context, names: list[str]) -> Findings:
    model, findings, constants = context.model, Findings(), FeasibleConstants(context.search)
    if (moduli := constants.moduli()) is None:
        return findings
    if min(modulus.value for modulus in moduli) > 0 and not (simplices_of(model) or context.request.given):
        # The dissipation theorem will give each method a rate.
        names = [] if None in squared_diameters(model) else names[:1]
    near = None if is_coercive(model, moduli) else kkt_point(context)
    if near is None and not is_coercive(model, moduli):
        point = "KKT" if context.has_constraints_or_kinks else "stationary"
        advice = "bound the variables by constraints, or regularise them"
        return Findings(notes=[f"The problem is monotone, but no {point} point is proved to exist: {advice}."])
    for name in names:
        for method in _methods(context, constants, name):
            lipschitz = constants.lipschitz_below(steps_by_player(method), STEP_LIMITS[name]) if name != "ppm" else None
            if (lipschitz or name == "ppm") and findings.attempt(
                context.search, MonotoneConvergence(method, moduli, lipschitz, near)
            ):
                break
        else:
            findings.notes += _obstacle(context, constants, name)
    return findings


def _methods(context: Context, constants: FeasibleConstants, name: str) -> Iterator[Method]:
    """The given settings, or else those to try in turn."""
    request, problem = context.request, context.model.problem
    fixed = request.fixed(name, problem) if request.asks_about(name) else {}
    if name == "ppm":
        yield Method.of(name, {"eta": context.eta} | fixed)
    elif "step" in fixed:
        yield Method.of(name, fixed)
    elif constants.lipschitz is not None:
        step = short_below(_STEP_SHARE * STEP_LIMITS[name] / (constants.lipschitz.beta or 1), 2)
        # A long step of the max player, if one was given, may be made up for by a short one of the min player.
        for shrink in (1, 4, 16, 256) if "step_max" in fixed else (1,):
            yield Method.of(name, fixed | {"step": step / shrink})


def _obstacle(context: Context, constants: FeasibleConstants, name: str) -> list[str]:
    method = context.request.settled(name, context.model.problem)
    if name == "ppm" or method is None or context.search.work_left <= 0:
        return []
    subject = f"{method_text(method)} is not proved to converge from {every_start(context.model)}"
    if constants.lipschitz is None:
        return [f"{subject}, as no bound on beta is proved for all of them. PPM needs none."]
    longest = short_below(STEP_LIMITS[name] / (constants.lipschitz.beta or 1), 3)
    return [f"{subject}. It is for steps below {decimal(longest, 'down', 3)}."]
