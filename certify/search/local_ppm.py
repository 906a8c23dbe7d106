"""Damped PPM without dominance on the whole region: a basin around each stationary point that attracts it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_above, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Ball
from certify.checker.theorems.ppm import DETOUR, Branch, ProximalPoint, any_eta_rate, best_damping
from certify.conditions.proximal import Norm
from certify.errors import Rejected
from certify.methods.method import Method
from certify.provers.witnesses import floats_of
from certify.search import contraction
from certify.search.balls import WIDE_RADIUS, contracting_norm, directions, largest_radius, unit_map
from certify.search.context import Context, Findings
from certify.search.ppm import on_domain, weak_convexity
from certify.search.rationals import plain_above, rational_center, short_rate
from certify.search.sizes import MATRIX_SIZE, SAMPLED_SIZE
from certify.search.solutions import MOST_BASINS
from certify.search.tuning import eta_grid, fit_damping, jacobians_at, resolvents, tune


def find(context: Context) -> Findings:
    findings, request = Findings(), context.request
    if not request.wants("ppm") or context.model.size > MATRIX_SIZE:
        return findings
    with context.search.limited(3 * context.effort, solver=False):
        for point in context.equilibria:
            if len(findings.accepted) < MOST_BASINS and (accepted := _basin(context, point, context.eta)):
                findings.accepted.append(accepted)
        claims = (item.claim for item in findings.accepted if isinstance(item.claim, ProximalPoint))
        attracting = [floats_of(claim.basin.center) for claim in claims if claim.basin]
        if attracting and request.damping is None and (accepted := _talk_weak(context, attracting[0])):
            findings.accepted.append(accepted)
        for point in context.equilibria[:MOST_BASINS] if not findings.accepted else ():
            if (eta := _other_eta(context, point)) and (accepted := _basin(context, point, eta)):
                if request.eta is None:
                    findings.accepted.append(accepted)
                else:
                    findings.notes.append(f"Damped PPM has a local basin at another eta: try --eta {float(eta):g}.")
                break
    return findings


class _Neighbourhood:
    """Sampled Jacobians on balls around one point, in coordinates where the norm is Euclidean."""

    def __init__(self, context: Context, point: Floats, norm: Norm) -> None:
        self.context, self.point, self.norm = context, point, norm
        self.center = rational_center(context.field, point)
        weights = None if norm is None else to_floats(np.array(norm, dtype=object))
        self._unit = unit_map(weights, len(point))
        self.largest = largest_radius(context.field, self.center, WIDE_RADIUS, weights)
        rays = directions(len(point), 24)
        if len(point) > SAMPLED_SIZE:  # A ball this large is proved through its bounding box.
            rays = np.sign(rays[-8:])
        self._offsets = np.vstack([0 * rays[:1], rays, 0.7 * rays, 0.35 * rays]) @ self._unit

    def jacobians(self, radius: float) -> Floats:
        field, size = self.context.field, len(self.point)
        points = field.with_parameters(self.point + radius * self._offsets)
        if points.shape[1] > size:
            ends = [points.copy(), points.copy()]
            ends[0][:, size:], ends[1][:, size:] = field.chart.lower[size:], field.chart.upper[size:]
            points = np.vstack([points, *ends])
        # This pays for their resolvents and spectra too.
        self.context.search.spend(4 * self.context.jacobian_work(len(points)))
        return jacobians_at(self.context.model, points)

    def prox(self, jacobians: Floats, eta: fmpq) -> Floats:
        return np.linalg.inv(self._unit.T) @ resolvents(jacobians, float_nearest(eta)) @ self._unit.T

    def radii(self) -> Iterator[fmpq]:
        for power in range(45 if self.largest > 0 else 0):
            yield short_below(self.largest * fmpq(4, 5) ** power, 3)


def _rho(jacobians: Floats) -> float:
    return -float(np.linalg.eigvalsh((jacobians + jacobians.mT) / 2).min())


def _norms(jacobian: Floats, eta: fmpq, damping: fmpq | None) -> Iterator[Norm]:
    """The Euclidean norm, and then one in which the step at the point contracts nearly as its eigenvalues allow."""
    yield None
    if len(jacobian) <= SAMPLED_SIZE:
        _, step, radius = _best_damping(jacobian, eta, damping)
        if radius < 1 - 1e-9 and (norm := contracting_norm(step, radius, 0.1)):
            yield norm


def _best_damping(jacobian: Floats, eta: fmpq, damping: fmpq | None) -> tuple[fmpq, Floats, float]:
    """The lambda at which the step's Jacobian has the least spectral radius, that Jacobian, and that radius."""
    prox, identity = resolvents(jacobian, float_nearest(eta)), np.eye(len(jacobian))
    shifts = np.linalg.eigvals(prox - identity)
    dampings = (
        [damping] if damping else [short_below(value * (1 + 1e-9), 2) for value in np.geomspace(1, 1e-3, 40).tolist()]
    )
    radius, best = min((float(np.abs(1 + float_nearest(one) * shifts).max()), one) for one in dampings)
    return best, identity + float_nearest(best) * (prox - identity), radius


def _by_contraction(context: Context, point: Floats, eta: fmpq) -> Accepted | None:
    """The general theorem, which holds everywhere if the field is affine, and needs no subdivision at any size."""
    jacobian, prox = context.field.jacobian(point[None]), weak_convexity(context, eta)
    if prox is None or not np.isfinite(jacobian).all():
        return None
    damping, _, radius = _best_damping(jacobian[0], eta, context.request.damping)
    method = Method.of("ppm", {"eta": eta, "lambda": damping})
    return contraction.prove(context, method, point, prox) if radius < 1 - 1e-9 else None


def _on_its_branch(context: Context, claim: ProximalPoint) -> ProximalPoint:
    """Where a prox may have many solutions, the basin shrinks until the stepper is proved to take the theorem's."""
    if claim.unique_prox or weak_convexity(context, claim.eta):
        return claim
    assert claim.domain is not None and claim.basin is not None
    near = _Neighbourhood(context, floats_of(claim.domain.center), None)
    radius = min(near.largest, short_above(claim.domain.radius * _widening(claim.norm) * fmpq(101, 100), 3))
    jacobians = near.jacobians(float_nearest(radius))
    rho, beta = max(_rho(jacobians), 0.0), float(np.linalg.norm(jacobians, 2, axis=(1, 2)).max())
    branch = Branch(radius, short_above(rho + (float_nearest(claim.eta) - rho) / 10, 3), short_above(1.1 * beta, 3))
    if branch.rho >= claim.eta:
        raise Rejected("the subproblem is not convex-concave on the branch's ball")
    share = (claim.eta - branch.rho) / (claim.eta - branch.rho + DETOUR * branch.beta) / _widening(claim.norm)
    basin = Ball(claim.basin.center, min(claim.basin.radius, short_below(radius * share * fmpq(98, 100), 3)))
    return replace(claim, basin=basin, branch=branch)


def _widening(norm: Norm) -> fmpq:
    """How much longer a vector can be in the Euclidean norm."""
    return exact(1.0 if norm is None else float(np.linalg.eigvalsh(to_floats(np.array(norm)))[0] ** -0.5))


def _basin(context: Context, point: Floats, eta: fmpq) -> Accepted | None:
    jacobian, start = context.field.jacobian(point[None]), context.request.start
    if context.search.work_left < 0 or not (np.isfinite(jacobian).all() and _rho(jacobian) < float_nearest(eta)):
        return None
    model = context.model
    general = (model.field.is_affine or len(point) > SAMPLED_SIZE) and not context.has_constraints_or_kinks
    if general and (accepted := _by_contraction(context, point, eta)):
        return accepted
    for norm in _norms(jacobian[0], eta, context.request.damping):
        near = _Neighbourhood(context, point, norm)
        best = fit_damping(near.prox(jacobian, eta), context.request.damping)[1]
        # Some of the rate at the point is given up for a wider ball, and nearly all of it to reach the user's start.
        allowed = best + (1 - best) * (0.7 if start is None else 0.98)
        failures, limit = 0, near.largest
        for radius in near.radii() if best < 1 - 1e-9 else ():
            if context.search.work_left <= 0:
                return None
            claim = _local_claim(context, near, eta, radius, allowed) if radius <= limit else None
            if claim is not None:
                with suppress(Rejected):
                    return context.search.accept(_on_its_branch(context, claim))
                failures += 1
                # Sampling has missed something, so the retreat speeds up.
                limit = radius * fmpq(9, 10) ** (2**failures)
                if failures > 5:
                    break
    return None


def _local_claim(
    context: Context, near: _Neighbourhood, eta: fmpq, radius: fmpq, allowed: float
) -> ProximalPoint | None:
    jacobians = near.jacobians(float_nearest(radius))
    seen = _rho(jacobians) if len(jacobians) else math.inf
    if not seen < 0.99 * float_nearest(eta):
        return None
    prox = near.prox(jacobians, eta)
    damping, rate = fit_damping(prox, context.request.damping)
    if not rate <= allowed:
        return None
    rho = context.proved("rho")
    rho = rho if rho is not None and rho < eta else short_above((seen + float_nearest(eta)) / 2, 4)
    padded = short_rate(rate + 0.1 * min(1 - rate, rate + 0.01))
    stretch = padded if damping == 1 else short_above(1.1 * fit_damping(prox, fmpq(1))[1], 3)
    claim = ProximalPoint("direct", eta, damping, padded, rho, norm=near.norm, stretch=stretch)
    if len(near.point) > SAMPLED_SIZE and context.request.damping is None:
        claim = _from_constants(claim, prox)
    return on_domain(context, claim, Ball(near.center, radius))


def _alpha(prox: Floats, eta: fmpq) -> float:
    return float_nearest(eta) * (1 / float(np.linalg.eigvalsh((prox + prox.mT) / 2).max()) - 1)


def _from_constants(claim: ProximalPoint, prox: Floats, alpha: fmpq | None = None) -> ProximalPoint:
    """The same claim by way of dominance on the ball, which can be proved at any size."""
    constants = claim.eta, claim.rho, alpha or short_below(max(_alpha(prox, claim.eta) / 2, 1e-300), 3)
    damping = best_damping(*constants)
    return replace(
        claim,
        form="any-eta",
        alpha=constants[2],
        damping=damping,
        rate=short_rate(any_eta_rate(*constants, damping)),
        stretch=short_above(any_eta_rate(*constants, fmpq(1))),
    )


def _other_eta(context: Context, point: Floats) -> fmpq | None:
    jacobian, rho, beta = context.field.jacobian(point[None]), context.proved("rho"), context.search.scale
    floor = _rho(jacobian) if rho is None else float_nearest(rho)
    tuning = tune(jacobian, eta_grid(floor, beta, 16), floor, beta)
    return tuning and tuning.eta


def _talk_start(context: Context, point: Floats) -> Floats | None:
    """From (x', y'), the start or the region's middle: x_0 minimises L(., y') and y_0 maximises L(x', .)."""
    field, n, initial = context.field, context.model.n, point.copy()
    for side in (slice(0, n), slice(n, None)):
        trial = (field.center if context.start is None else context.start).copy()
        trial[side] = point[side]
        for _ in range(30):
            curvature = field.jacobian(trial[None])[0, side, side]
            if not (np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 0):
                return None
            trial[side] -= np.linalg.solve(curvature, field(trial[None])[0, side])
        initial[side] = trial[side]
    return initial


def _talk_weak(context: Context, point: Floats) -> Accepted | None:
    """Proves the talk's theorem for weak interaction, whose start lies in a ball with half its own dominance."""
    field, request, rho = context.field, context.request, context.proved("rho")
    if rho is None or rho <= 0 or (request.method and request.eta not in (None, 2 * rho)):
        return None
    if (initial := _talk_start(context, point)) is None:
        return None
    rho = plain_above(rho, 4)
    eta, near = 2 * rho, _Neighbourhood(context, point, None)
    half = _alpha(resolvents(field.jacobian(initial[None]), float_nearest(eta)), eta) / 2
    for radius in near.radii() if 0 < half < math.inf else ():
        prox = near.prox(near.jacobians(float_nearest(radius)), eta)
        if _alpha(prox, eta) > 1.02 * half:
            claim = _from_constants(ProximalPoint("talk-weak", eta, fmpq(1), fmpq(0), rho), prox, short_below(half, 4))
            start = tuple(short_below(exact(value), 7) for value in initial.tolist())
            placed = on_domain(context, replace(claim, form="talk-weak", initial=start), Ball(near.center, radius))
            return None if placed is None else context.first_accepted([placed])
    return None
