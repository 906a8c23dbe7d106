"""Balls around a point, in floats: how wide they may be, where to sample them, and which norm to measure them in."""

from __future__ import annotations

import math

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.metric import lyapunov_norm
from certify.algebra.rounding import float_nearest, short_below
from certify.checker.claim import Vector
from certify.checker.geometry import Norm
from certify.provers.sampling import in_region
from certify.provers.witnesses import floats_of
from certify.search.equilibria import FloatField
from certify.search.rationals import rational_norm

# These are the widest balls that are tried where nothing limits them: when one ball is proved, and in a long retreat.
MODEST_RADIUS, WIDE_RADIUS = fmpq(4), fmpq(100)
_FITTING_STEPS = 6
_SOFTMAX_SHARPNESS = 10


def directions(size: int, count: int) -> Floats:
    """Unit vectors: evenly spread in the plane, otherwise the axes and random ones."""
    if size == 2:
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    random = np.random.default_rng(0).normal(size=(count, size))
    return np.vstack([np.eye(size), -np.eye(size), random / np.linalg.norm(random, axis=1, keepdims=True)])


def on_spheres(center: Floats, radii: Floats, rays: Floats) -> Floats:
    """Returns one point a row: all the rays at the first radius, then all at the next."""
    return (center + radii[:, None, None] * rays).reshape(-1, len(center))


def contracting_norm(step: Floats, radius: float, slack: float) -> Norm:
    """A norm in which the step's gain exceeds its spectral radius by at most this share of the gap to 1, or None."""
    floats = lyapunov_norm(step, radius + slack * (1 - radius))
    return None if floats is None else rational_norm(floats, slack * (1 - radius))


def unit_map(norm: Floats | None, size: int) -> Floats:
    """Rows times this map the Euclidean unit ball onto that of the norm."""
    return np.eye(size) if norm is None else np.linalg.inv(np.linalg.cholesky(norm))


def fitted_basis(jacobians: Floats, basis: Floats) -> Floats:
    """Moves the basis of a unit ball so that the largest gain in its norm falls, by descent on a soft maximum."""
    lengths = 0.3 ** np.arange(5)[:, None, None]
    for _ in range(_FITTING_STEPS):
        left, gains, right = np.linalg.svd(np.linalg.solve(basis, jacobians @ basis))
        top, after, before = gains[:, 0], left[:, :, 0], right[:, 0]
        weights = np.exp(_SOFTMAX_SHARPNESS * (top - top.max()) / abs(1 - top.max()))
        slope = (after.T * weights) @ after - (before.T * weights) @ before
        trials = np.concatenate([basis[None], basis + 0.3 * lengths * (basis @ slope) / (np.linalg.norm(slope) or 1)])
        worst = np.linalg.norm(np.linalg.solve(trials[:, None], jacobians @ trials[:, None]), 2, axis=(2, 3)).max(1)
        if not worst.argmin():
            break
        basis = trials[worst.argmin()]
    return basis


def largest_radius(field: FloatField, center: Vector, if_unlimited: fmpq, norm: Floats | None = None) -> fmpq:
    """The ball must fit in the region and the constraints, clear of kinks. Against a box, the radius is exact."""
    model = field.model
    sides = list(enumerate(model.inner_box[: model.size]))
    for constraint in model.problem.constraints:
        sides += [(i, (side.inner_lower, side.inner_upper)) for i, side in zip(constraint.indices, constraint.box)]
    gaps = [(i, sign * (end - center[i])) for i, ends in sides for sign, end in zip((-1, 1), ends) if end is not None]
    if norm is None:
        limits = [gap for _, gap in gaps]
    else:
        reach = np.sqrt(np.linalg.inv(norm).diagonal())
        limits = [short_below(float_nearest(gap) / reach[index] * (1 - 1e-6)) for index, gap in gaps]
    curved = _radial_limit(field, floats_of(center), norm)
    return min([*limits, *([short_below(curved, 4)] if math.isfinite(curved) else [])], default=if_unlimited)


def _radial_limit(field: FloatField, center: Floats, norm: Floats | None) -> float:
    model = field.model
    unit, point = unit_map(norm, model.size), field.with_parameters(center[None])
    limits = [math.inf]
    for kink in model.kinks:
        function = model.smooth(kink.argument)
        reach = np.abs(function.values(1, point)[0, :, 0]) @ np.linalg.norm(unit, axis=0)
        limits.append(0.99 * abs(function.values(0, point).item()) / reach)
    for constraint in model.problem.constraints:
        if constraint.radius is not None:
            indices = list(constraint.indices)
            clearance = float_nearest(constraint.radius) - np.linalg.norm(center[indices])
            limits.append(0.999 * clearance / np.linalg.norm(unit[:, indices], 2))
    if model.region.where:
        rays = directions(model.size, 256) @ unit
        inside, outside = 0.0, math.inf
        radius = float(field.half.min()) / 16
        for _ in range(40):
            fits = in_region(model.objective, model.region, field.with_parameters(center + radius * rays)).all()
            inside, outside = (radius, outside) if fits else (inside, radius)
            radius = min(1.5 * radius, (inside + outside) / 2)
        limits.append(0.998 * inside)
    return min(limits)
