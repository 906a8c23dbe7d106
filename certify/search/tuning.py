"""Picks eta and lambda for damped PPM from sampled Jacobians. Nothing here is proved."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_above, short_below
from certify.checker.theorems.ppm import any_eta_rate, best_damping
from certify.conditions.curvature import Dominance
from certify.model.expansion import MOST_DENSE_VARIABLES
from certify.model.model import Model
from certify.provers.sampling import Chart, in_region
from certify.provers.search import Search
from certify.provers.work import affordable
from certify.results.costs import proximal_cost
from certify.search.sizes import SAMPLED_SIZE


class Tuning(NamedTuple):
    eta: fmpq
    damping: fmpq
    rate: float


def resolvents(jacobians: Floats, eta: float) -> Floats:
    """The prox's Jacobians, eta W^-1."""
    return np.asarray(np.linalg.inv(np.eye(jacobians.shape[-1]) + jacobians / eta))


def _largest_eigenvalue(symmetric: Floats) -> Floats:
    if symmetric.shape[-1] == 2:  # This is far faster than LAPACK on long batches.
        (a, b), (_, d) = np.moveaxis(symmetric, (-2, -1), (0, 1))
        return (a + d) / 2 + np.hypot((a - d) / 2, b)
    return np.asarray(np.linalg.eigvalsh(symmetric))[..., -1]


def fit_damping(prox: Floats, damping: fmpq | None = None) -> tuple[fmpq, float]:
    """The lambda with the least worst squared norm of (1 - lambda) I + lambda T, and that norm."""
    identity = np.eye(prox.shape[-1])
    shift = prox - identity
    linear, quadratic = shift + shift.mT, shift.mT @ shift

    def rates(dampings: Floats) -> Floats:
        factor = dampings[:, None, None, None]
        return 1 + _largest_eigenvalue(factor * linear + factor**2 * quadratic).max(axis=1)

    if damping is None:
        grid = np.geomspace(1.0, 2.0**-11, 12)
        best = grid[rates(grid).argmin()]
        grid = np.minimum(best * 2 ** np.linspace(-1, 1, 13), 1)
        damping = short_below(float(grid[rates(grid).argmin()]) * (1 + 1e-9), 2)
    return damping, float(rates(np.array([float_nearest(damping)]))[0])


def eta_grid(rho: float, beta: float, count: int) -> list[fmpq]:
    """Short decimals from just above |rho| to well past beta."""
    floor = max(rho, 0)
    least = abs(rho) * (0.02 if rho > 0 else 1) or beta / 100
    gaps = np.geomspace(least, max(3 * beta, 2 * least), count)
    return list(dict.fromkeys(short_above(floor + gap, 2 if gap > 0.3 * floor else 3) for gap in gaps))


def tune(jacobians: Floats, etas: list[fmpq], rho: float, beta: float) -> Tuning | None:
    """The cheapest choice, in gradient evaluations per digit, under which every sampled step contracts."""
    options: list[Tuning] = []
    for eta in etas:
        if not len(jacobians):
            break
        try:
            prox = resolvents(jacobians, float_nearest(eta))
        except np.linalg.LinAlgError:
            continue
        t = _largest_eigenvalue((prox + prox.mT) / 2).max()
        if not t < 1 - 1e-9:
            if options:
                break  # Dominance only weakens as eta grows.
            continue
        if jacobians.shape[-1] <= SAMPLED_SIZE:
            options.append(Tuning(eta, *fit_damping(prox)))
        else:
            constants = eta, exact(rho), eta * (1 / exact(float(t)) - 1)
            damping = best_damping(*constants)
            options.append(Tuning(eta, damping, float_nearest(any_eta_rate(*constants, damping))))
    options = [option for option in options if option.rate < 1]
    return min(options, key=lambda o: proximal_cost(o.rate, float_nearest(o.eta), rho, beta), default=None)


def jacobians_at(model: Model, points: Floats) -> Floats:
    """The points hold the parameters too. Those at which the Jacobian is not finite are left out."""
    jacobians = model.field.jacobians(points)
    return jacobians[np.isfinite(jacobians).all(axis=(1, 2))]


def region_samples(model: Model) -> Floats:
    if model.size > SAMPLED_SIZE:
        return np.empty((0, model.ring.dimension))
    points = Chart(model.ring, model.region).samples(model.objective.depends_on(2), model.n, 90)
    points = points[:: -(-len(points) // affordable(model, len(points)))]
    return points[in_region(model.objective, model.region, points)]


def dominant_eta(search: Search, rho: float, beta: float, known: Floats) -> fmpq | None:
    """The best eta at which dominance seems to hold on the whole region. `known` are points that matter."""

    def weakest(eta: fmpq) -> tuple[float, Floats]:
        worst = search.estimate([Dominance("x", eta), Dominance("y", eta)], polish=not costly)
        points = [minimiser.point for minimiser in worst.minimisers if math.isfinite(minimiser.value)]
        return worst.value, np.array(points).reshape(len(points), known.shape[1])

    if search.model.size > MOST_DENSE_VARIABLES:
        return None
    costly = search.model.size > 200
    etas, eta = eta_grid(rho, beta, 5 if costly else 16), None
    points = weakest(etas[0])[1] if costly else np.vstack([region_samples(search.model), known])
    for _ in range(1 if costly else 4):
        tuning = tune(jacobians_at(search.model, points), etas, rho, beta)
        if tuning is None or tuning.eta == eta:
            return tuning and tuning.eta
        eta = tuning.eta
        alpha, found = weakest(eta)
        points = np.vstack([points, found])
    return eta if alpha > 0 else None
