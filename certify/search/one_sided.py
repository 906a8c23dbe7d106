"""PPM with two damping factors, when only one side is dominant."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.theorems.one_sided import Floor, OneSided, envelope_constants, section
from certify.conditions.curvature import Curvature, Dominance, Side
from certify.errors import Rejected, Unsupported
from certify.provers.sampling import snap
from certify.search.balls import directions
from certify.search.context import Context, Findings
from certify.search.rationals import plain_above, plain_below

_WORK = 1.5
_ASSUMED_SIZE = 24  # In more variables, floats cannot vet an assumption cheaply, so none is made.


def find(context: Context) -> Findings:
    findings, search, rho = Findings(), context.search, context.proved("rho")
    sides: list[Side] = [side for side in ("x", "y") if context.is_positive(f"alpha_{side}")]
    if not context.request.wants("ppm-one-sided"):
        return findings
    if len(sides) != 1 or rho is None or context.model.problem.constraints:
        if context.request.method:
            findings.notes.append("One-sided PPM needs dominance on exactly one side, and no constraints.")
        return findings
    with np.errstate(all="ignore"), search.limited(_WORK * context.effort, solver=context.effort > 2):
        try:
            findings.accepted.append(search.accept(_claim(context, sides[0], rho)))
        except (Rejected, Unsupported) as reason:
            if context.request.method or context.request.damping:
                findings.notes.append(f"No one-sided PPM bound: {reason}.")
    return findings


def _claim(context: Context, side: Side, rho: fmpq) -> OneSided:
    eta, alpha, regional = context.eta, context.proved(f"alpha_{side}") or fmpq(0), False
    context.search.checker.admit(context.model.everywhere)
    if context.model.region != context.model.everywhere:
        rho, alpha, regional = _beyond_the_region(context, side, rho, alpha)
    rho, alpha = max(rho, fmpq(0)), plain_below(alpha)
    rho = plain_above(rho)
    if rho >= eta:
        raise Unsupported("eta is too close to rho")
    floor = _floor(context, side)
    if floor is None and (context.model.size > _ASSUMED_SIZE or _seems_unbounded(context, side)):
        raise Unsupported("the value against the dominant player's best reply may be unbounded")
    smoothness, kappa = envelope_constants(eta, rho, alpha)
    slow, fast = short_below(eta / (10 * kappa**2 * smoothness), 4), short_below(eta / smoothness, 4)
    x, y = (slow, fast) if side == "y" else (fast, slow)
    claim = OneSided(side, eta, rho, alpha, context.request.damping or x, y, fmpq(1), floor, regional)
    (a, b), (_, d) = to_floats(claim.descent())
    if not (a > 0 and a * d > b * b):
        raise Unsupported(f"lambda is too large: try {float_nearest(x):g}")
    greatest = (a + d) / 2 + np.hypot((a - d) / 2, b)
    return replace(claim, factor=short_above(float(1.000001 * greatest / (a * d - b * b)), 4))


def _beyond_the_region(context: Context, side: Side, rho: fmpq, alpha: fmpq) -> tuple[fmpq, fmpq, bool]:
    """rho and alpha on the whole space, and whether they are only assumed there."""
    search, everywhere = context.search, context.model.everywhere
    curvature, dominance = [Curvature("x"), Curvature("y")], [Dominance(side, context.eta)]
    if context.model.size > _ASSUMED_SIZE:
        raise Unsupported("it needs dominance on the whole space")
    seen_rho = -search.estimate(curvature, everywhere).value
    seen_alpha = search.estimate(dominance, everywhere).value if seen_rho < float_nearest(context.eta) else 0.0
    # Far out, a value that tends to 0 is still seen a little above it.
    if not (np.isfinite(seen_rho) and 1e-4 * float_nearest(alpha) < seen_alpha < np.inf):
        raise Unsupported("dominance seems to fail outside the region")
    least, dominant = (search.best(one, everywhere, search.goal(0.01)).bound for one in (curvature, dominance))
    if least is not None and dominant is not None and dominant > 0:
        return -least, dominant, False
    return max(rho, short_above(1.02 * seen_rho, 3)), min(alpha, short_below(0.98 * seen_alpha, 3)), True


def _floor(context: Context, side: Side) -> Floor | None:
    """Holds the dominant variables at a stationary point's values, or else at the middle."""
    model, search = context.model, context.search
    part = slice(0, model.n) if side == "x" else slice(model.n, model.size)
    points = [context.field.center, np.zeros(model.size)]
    points = [*context.equilibria[:1], *points] if model.size <= _ASSUMED_SIZE else points
    free, reach = model.everywhere.box[part], 1e-3 * context.field.chart.half[part]
    for held in dict.fromkeys(snap(point[part], reach, free) for point in points):
        with suppress(Rejected, Unsupported):
            value = search.best([section(model, side, held)], model.everywhere, search.goal(0.1)).bound
            if value is not None:
                return Floor(held, plain_below(value))
    return None


def _seems_unbounded(context: Context, side: Side) -> bool:
    """Whether Phi keeps falling along some ray, over three bands of distance. A mere oscillation does not."""
    model, field = context.model, context.field
    own = np.arange(model.n) if side == "y" else np.arange(model.n, model.size)
    center = field.center
    pull = np.zeros(model.size)
    pull[own] = float_nearest(context.eta)
    # The gradient of Phi at the centre, and the axes of its Hessian, find cones too narrow for random rays.
    _, (reply,) = _phi(context, side, pull, center[None])
    inverse = np.linalg.pinv(np.nan_to_num(field.jacobian(reply[None])[0]) + np.diag(pull))[np.ix_(own, own)]
    axes, slope = np.linalg.eigh(inverse + inverse.T)[1].T, (reply - center)[own]
    rays = np.vstack([directions(len(own), 32), axes, -axes, slope / (np.linalg.norm(slope) or 1.0)])
    offsets = np.zeros((len(rays), model.size))
    offsets[:, own] = rays
    distances = np.outer([1e1, 1e3, 1e5], np.geomspace(1, 7, 5))
    points = (center + distances[..., None, None] * offsets).reshape(-1, model.size)
    near, middle, far = _phi(context, side, pull, points)[0].reshape(*distances.shape, len(rays))
    first, second = near.min(axis=0) - middle.max(axis=0), middle.min(axis=0) - far.max(axis=0)
    return bool(((first > 1e-9 * context.search.scale) & (second > 0.9 * first)).any())


def _phi(context: Context, side: Side, pull: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Phi, and the saddle point that attains it, by Newton's method. NaN where that does not settle."""
    field, replies = context.field, points.copy()
    for _ in range(30):
        residuals = np.nan_to_num(field(replies) + pull * (replies - points))
        matrices = np.nan_to_num(field.jacobian(replies)) + np.diag(pull)
        steps: Floats = np.full(replies.shape, np.inf)
        with suppress(np.linalg.LinAlgError):
            steps[:] = np.linalg.solve(matrices, residuals[..., None])[..., 0]
        replies = replies - steps
        settled = np.abs(steps).max(axis=1) <= 1e-9 * (1 + np.abs(replies).max(axis=1))
        if settled.all():
            break
    values = context.model.objective.values(0, field.with_parameters(replies))[:, 0, 0] * (1 if side == "y" else -1)
    return np.where(settled, values + (pull * (replies - points) ** 2).sum(axis=1) / 2, np.nan), replies
