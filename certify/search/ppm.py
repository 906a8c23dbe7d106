"""Damped PPM under dominance on the whole region: the talk's theorem, the any-eta form and the direct rate."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.rounding import decimal, float_nearest, short_above, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Ball, Vector
from certify.checker.resting import WeakConvexity
from certify.checker.theorems.ppm import ProximalPoint, any_eta_rate, best_damping
from certify.conditions.curvature import Curvature, Dominance
from certify.conditions.proximal import ProximalRate
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.problem import parse_number
from certify.provers.deviation import rate_by_deviation
from certify.provers.goal import Goal
from certify.provers.witnesses import floats_of
from certify.search.balls import largest_radius
from certify.search.context import Context, Findings, once
from certify.search.rationals import plain_above, plain_below, rational_center, short_rate
from certify.search.sizes import SAMPLED_SIZE, SMALL_SIZE
from certify.search.tuning import fit_damping, jacobians_at, region_samples, resolvents


def find(context: Context) -> Findings:
    findings, request, rho = Findings(), context.request, context.proved("rho")
    if rho is None or not request.wants("ppm"):
        return findings
    if any(constraint.kind == "simplex" for constraint in context.model.problem.constraints):
        return findings  # No ball fits in a simplex.
    with context.search.limited(3 * context.effort):
        forms = _forms(context, rho)
        stretches: dict[fmpq, fmpq] = {}
        for form in forms:
            if form.eta not in stretches:
                stretches[form.eta] = _stretch(context, form)
            if accepted := _with_basin(context, replace(form, stretch=stretches[form.eta])):
                findings.accepted.append(accepted)
    if forms and not findings.accepted and not context.model.problem.constraints:
        findings.notes.append(
            "Dominance holds, but no stationary point was proved to lie well inside the region, so the iterates may "
            "leave it: move or widen the region."
        )
    return findings


def _forms(context: Context, rho: fmpq) -> list[ProximalPoint]:
    """The claims, less their basins."""
    eta, alpha, request, forms = context.eta, context.proved("alpha"), context.request, []
    if alpha is not None and alpha > 0:
        damping = request.damping or _short_damping(best_damping(eta, rho, alpha))
        forms.append(
            ProximalPoint("any-eta", eta, damping, short_rate(any_eta_rate(eta, rho, alpha, damping)), rho, alpha)
        )
    own_settings = request.damping is not None or (request.method is not None and request.eta is not None)
    if rho > 0 and not (own_settings and (eta != 2 * rho or request.damping is not None)):
        forms = _talk(context, plain_above(rho, 4)) + forms
    if context.model.size <= SAMPLED_SIZE or not context.model.objective.depends_on(2):
        # At each eta, since the talk's may have the wider basin.
        for known in {form.eta: form for form in forms}.values():
            forms = forms + _direct(context, known)
    for known in {form.eta: form for form in sorted(forms, key=lambda form: -form.rate)}.values():
        damping = request.damping or fmpq(1)
        rate = rate_by_deviation(context.search, ProximalRate(known.eta, damping))
        if rate is not None and short_rate(rate) < known.rate:
            forms.append(replace(known, form="direct", damping=damping, rate=short_rate(rate)))
    return [form for form in forms if form.rate < 1]


def _short_damping(damping: fmpq) -> fmpq:
    return parse_number(decimal(damping, "nearest", 4))


def _talk(context: Context, rho: fmpq) -> list[ProximalPoint]:
    eta, alpha, search = 2 * rho, context.proved("alpha"), context.search
    if eta != context.eta:
        conditions = [Dominance("x", eta), Dominance("y", eta)]
        hopeless = eta > context.eta and (context.brackets["alpha"].claim.upper or 1) < 0
        if hopeless or not search.estimate(conditions, polish=False).value > 0:
            return []
        with search.limited(search.work_left / 3):
            alpha = search.best(conditions, goal=search.goal(1e-3)).bound
    if alpha is None or alpha <= 0:
        return []
    alpha = plain_below(alpha, 4)  # This keeps lambda a short fraction.
    damping = best_damping(eta, rho, alpha)
    return [ProximalPoint("talk", eta, damping, short_rate(any_eta_rate(eta, rho, alpha, damping)), rho, alpha)]


def _direct(context: Context, known: ProximalPoint) -> list[ProximalPoint]:
    search = context.search
    witnesses = [floats_of(b.claim.witness.point) for b in context.brackets.values() if b.claim.witness]
    jacobians = jacobians_at(context.model, np.vstack([region_samples(context.model), *witnesses]))
    prox = resolvents(jacobians, float_nearest(known.eta))
    damping = fit_damping(prox, context.request.damping)[0] if len(prox) else known.damping
    with search.limited(search.work_left / 2):
        rate = _proved_rate(context, ProximalRate(known.eta, damping))
    if rate is None or rate > known.rate:
        return []
    return [replace(known, form="direct", damping=damping, rate=rate)]


def _proved_rate(context: Context, condition: ProximalRate) -> fmpq | None:
    """The rate on the whole region, proved to a small part of its distance from 1. The part is smaller in the plane."""
    search = context.search
    seen = -search.estimate([condition], polish=False).value
    if not 0 <= seen < np.inf:
        return None
    part = 1e-4 if context.model.size <= 2 else 1e-2
    goal = Goal(1e-4, search.deadline, part * (min(1.0, (1 - seen) / max(seen, 1e-6)) if seen < 1 else 1))
    bound = search.best([condition], goal=goal).bound
    return None if bound is None else short_rate(-bound)


def _stretch(context: Context, form: ProximalPoint) -> fmpq:
    assert form.alpha is not None
    free = short_above(any_eta_rate(form.eta, form.rho, form.alpha, fmpq(1)))
    if context.model.region == context.model.everywhere:
        return free
    free = min(free, short_above(rate_by_deviation(context.search, ProximalRate(form.eta, fmpq(1))) or free))
    if context.model.size > SAMPLED_SIZE:
        return free
    with context.search.limited(context.search.work_left / 3):
        return min(free, _proved_rate(context, ProximalRate(form.eta, fmpq(1))) or free)


def _with_basin(context: Context, form: ProximalPoint) -> Accepted | None:
    field, start = context.field, context.request.start
    if context.is_whole_space and (accepted := context.first_accepted([replace(form, stretch=None)])):
        return accepted
    centers = [*context.equilibria[:1], field.center]
    centers += [(centers[0] + context.start) / 2] if context.start is not None else []
    options = []
    for center in dict.fromkeys(rational_center(field, point) for point in centers):
        radius = largest_radius(field, center, if_unlimited=fmpq(0))
        for shrink in (fmpq(1), fmpq(9, 10), fmpq(1, 2)) if radius > 0 else ():
            options += [claim] if (claim := on_domain(context, form, Ball(center, radius * shrink))) else []
    options.sort(key=lambda claim: (_holds_start(claim, start), claim.basin and claim.basin.radius), reverse=True)
    return context.first_accepted(options)


def on_domain(context: Context, form: ProximalPoint, domain: Ball) -> ProximalPoint | None:
    """The claim with the largest basin that this domain gives."""
    claim = replace(form, domain=domain, unique_prox=_has_unique_prox(context, form.eta))
    center = floats_of(domain.center)
    image = rational_center(context.field, center + context.field(center[None])[0] / float_nearest(form.eta))
    try:
        margin = claim.margin(context.search.checker, image)
    except (Rejected, Unsupported):
        return None
    return replace(claim, basin=Ball(image, short_below(margin, 4))) if margin and margin > 0 else None


def _holds_start(claim: ProximalPoint, start: Vector | None) -> bool:
    return start is not None and claim.basin is not None and claim.basin.holds(start, claim.norm)


@once
def _has_unique_prox(context: Context, eta: fmpq) -> bool:
    search, model = context.search, context.model
    is_small = model.size <= SMALL_SIZE and model.is_expanded
    with search.limited(context.effort, solver=is_small and all(map(model.ring.is_polynomial, model.formulas))):
        goal = search.goal(target=-eta, strict=True)
        return search.best([Curvature("x"), Curvature("y")], model.everywhere, goal).met


def prox_of(context: Context, method: Method) -> WeakConvexity | None:
    """Returns the bound which shows that each prox in the method's step has one solution, if it calls any."""
    etas = [call.setting[0] for call in method.step.calls if call.oracle == "prox" and call.setting]
    return weak_convexity(context, min(etas)) if etas else None


@once
def weak_convexity(context: Context, eta: fmpq) -> WeakConvexity | None:
    """A rho below eta, on the whole space if that can be proved, and otherwise on the region's box."""
    search, model, rho = context.search, context.model, context.proved("rho")
    options = []
    if _has_unique_prox(context, eta):
        tasks = [task for side in (Curvature("x"), Curvature("y")) for task in model.tasks(side, model.everywhere)]
        options.append(WeakConvexity(-min(search.checker.proved(task) or fmpq(0) for task in tasks), True))
    if rho is not None and rho < eta:
        options.append(WeakConvexity((rho + eta) / 2 if model.region.where else rho, False))
    for option in options:
        with suppress(Rejected, Unsupported), search.limited(context.effort / 2, solver=False):
            option.require(search.checker)
            return option
    return None
