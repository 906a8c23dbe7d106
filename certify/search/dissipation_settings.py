"""The settings of a built-in method for which the dissipation theorem gives the best rate."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from flint import fmpq

from certify.algebra.rounding import exact, float_nearest, short_below
from certify.checker.theorems.dissipation import Setting
from certify.checker.theorems.dissipation_constants import Constants
from certify.errors import InputError, Rejected, Unsupported
from certify.methods.method import CUSTOM, Method, family_of
from certify.search.context import Context
from certify.search.dissipation_cases import egm_gap, linear_rate
from certify.search.dissipation_domains import Domain, ball_domains, whole_domain
from certify.search.dissipation_matrix import MATRIX_ADVANTAGE, by_matrices, is_affordable
from certify.search.dissipation_noise import noise_floor
from certify.search.dissipation_scalar import ScalarProgram
from certify.search.linear_fields import spectral_radii

# These are in units of 1/beta, and are halved for a method with one evaluation a step.
_STEPS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
_DAMPINGS = (fmpq(1), fmpq(1, 2), fmpq(1, 4), fmpq(1, 10), fmpq(1, 50))
_NOISE_SHRINKINGS = (4, 16, 64, 256)  # The fastest step has a high noise floor, if it has any.
Rated = tuple[float, Method]


def propose(context: Context, name: str, balls: bool = True) -> Method | None:
    """The settings of this family, among those that keep what the user gave, that `prove` seems to do best with."""
    with np.errstate(all="ignore"), suppress(Rejected, Unsupported, InputError):
        typical = _method(context, name, {"step": fmpq(1), "eta": context.eta})
        if not typical.is_linear:
            return None
        if "step" in context.request.given or "step" not in typical.parameters or name == CUSTOM:
            return typical
        with suppress(Rejected, Unsupported):
            domain = whole_domain(context, Setting(context.model, typical).region)
            found = _tuned(domain, name)
            if found := _tuned_to_matrix(domain, name, MATRIX_ADVANTAGE * (1 - found[0]) if found else 0) or found:
                return _shortened_for_noise(context, found[1])
        for domain in ball_domains(context) if balls else ():
            if found := _tuned(domain, name):
                return found[1]
    return None


def _shortened_for_noise(context: Context, method: Method) -> Method | None:
    """With minibatches, the step is shortened until the noise is proved to stay bounded."""
    if "batch" not in context.request.given:
        return method
    steps = [short_below(method.parameters["step"] / shrink, 2) for shrink in _NOISE_SHRINKINGS]
    for one in _variants(context, method.name, steps):
        if noise_floor(context, Method.of(one.name, one.parameters | {"batch": context.request.given["batch"]})):
            return one
    return None


def _method(context: Context, name: str, chosen: dict[str, fmpq]) -> Method:
    """The method with each chosen or given value that its family takes."""
    problem = context.model.problem
    taken = {parameter.name for parameter in family_of(name, problem).parameters}
    values = ({} if name == CUSTOM else chosen) | context.request.given
    return Method.of(name, {key: value for key, value in values.items() if key in taken}, problem)


def _variants(context: Context, name: str, steps: list[fmpq], dampings: tuple[fmpq, ...] = (fmpq(1),)) -> list[Method]:
    settings = ({"step": step, "lambda": damping} for damping in dampings for step in steps)
    return list(dict.fromkeys(_method(context, name, one) for one in settings))


def _tuned_to_matrix(domain: Domain, name: str, least_gap: float) -> Rated | None:
    """On an affine field, takes the step that is fastest where no projection acts, or a shorter provable one."""
    context, model = domain.context, domain.model
    if not model.field.is_affine or not is_affordable(context, _variants(context, name, [fmpq(1)])[0]):
        return None
    beta = float(np.linalg.norm(domain.jacobians[0], 2)) if len(domain.jacobians) else 0.0
    if not beta:
        return None
    methods = _variants(context, name, [short_below(unit / beta, 2) for unit in (1.9 * 0.8 ** np.arange(30)).tolist()])
    rates: list[float] = []
    for method in methods:  # The steps shorten until that makes the method slower.
        context.search.spend((model.size * method.slots / 1000) ** 2)
        rates.append(spectral_radii(method.step, domain.jacobians[:1], model.n)[0] ** 2)
        if min(rates) < min(rates[-1], 1):
            break
    for place in (
        range(int(np.argmin(rates)), len(methods), 3)[: 1 if least_gap else 3] if 1 - min(rates) > least_gap else ()
    ):
        if claim := by_matrices(context, Setting(model, methods[place]), least_gap):
            return float_nearest(claim.rate), claim.method
    return None


def _tuned(domain: Domain, name: str) -> Rated | None:
    """Candidates are taken in the order of their rates on linear fields, which no proof can better."""
    context, best = domain.context, None
    # The ratio of two steps shapes the bands, which would otherwise be proved anew for each step.
    plain = Method.of(name, {"step": fmpq(1)})
    choices = domain.choices(plain, sharp=False, dominance=domain.ball is not None or not domain.seems_monotone)
    for constants in choices[:1] if domain.ball is None else choices[-1:]:
        units = [unit / (1 if plain.evaluations > 1 else 2) for unit in _STEPS]
        steps = [short_below(exact(unit) / constants.beta, 2) for unit in units] + _known_steps(domain, name, constants)
        methods = _variants(context, name, steps, _DAMPINGS[: 1 if constants.rho < 0 else None])
        context.search.spend(3e-4 * len(methods))
        by_disc = {method: _rate_by_disc(domain, method) for method in methods}
        floors = {method: min(by_disc[method], linear_rate(method, constants)) for method in methods}
        for method in sorted(methods, key=lambda one: (floors[one], -one.parameters["step"])):
            if floors[method] >= (best[0] if best else 1) or context.search.work_left <= 0:
                break
            rate = by_disc[method]
            if floors[method] < rate:
                rate = min(rate, _rate(domain, method, constants, floors[method]))
            best = (rate, method) if rate < (best[0] if best else 1) else best
            # With memory each candidate costs several programs, so one that comes near its floor is kept.
            if method.slots > 1 and 1 - rate > (1 - floors[method]) / 2 > 0:
                break
    return best


def _rate_by_disc(domain: Domain, method: Method) -> float:
    if method.name == "gda" and list(method.parameters) == ["step"] and domain.is_subdivided:
        return domain.sampled_gda_rate(float_nearest(method.parameters["step"]))
    return 1.0


def _rate(domain: Domain, method: Method, constants: Constants, floor: float) -> float:
    program = ScalarProgram(
        Setting(domain.model, method, domain.ball is not None), constants, domain.context.search.spend
    )
    claim = program.plain(floor) if method.slots == 1 else program.best(share=0.5)
    return float_nearest(claim.rate) if claim else 1.0


def _known_steps(domain: Domain, name: str, constants: Constants) -> list[fmpq]:
    """The steps that are best for the closed forms, and for GDA's sampled Jacobians."""
    mu, beta = -constants.rho, fmpq(constants.beta)
    if mu <= 0:
        return []
    if name == "egm":
        steps = [short_below((1 - exact(gap)) / beta, 3) for gap in np.geomspace(1e-3, 0.6, 30).tolist()]
        return [max(steps, key=lambda step: egm_gap(step, mu, beta))]
    safe, longest = float_nearest(mu / beta**2), float_nearest(2 / beta)
    steps = [short_below(step, 3) for step in np.geomspace(safe, longest, 6).tolist()[:-1]]
    if name == "gda" and domain.is_subdivided:
        steps.append(short_below(min(np.geomspace(safe, longest, 25).tolist(), key=domain.sampled_gda_rate), 3))
    return steps
