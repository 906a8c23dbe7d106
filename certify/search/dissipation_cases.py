"""What is known of the dissipation theorem without a solver: three closed forms, and the rate on linear fields."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.checker.theorems.dissipation import Dissipation, Multipliers
from certify.checker.theorems.dissipation_constants import Constants
from certify.methods.method import Method
from certify.search.linear_fields import spectral_radii
from certify.search.rationals import short_rate

RATE_DIGITS = 5  # The semidefinite programs find a rate to about this many.


def egm_gap(step: fmpq, mu: fmpq, beta: fmpq) -> fmpq:
    slack, pull = 1 - (step * beta) ** 2, 2 * step * mu
    return slack * pull / (slack + pull)


def closed_form(method: Method, constants: Constants) -> Dissipation | None:
    """This covers GDA and EGM with one step size, projected or not. It is exact however near 1 the rate is."""
    step, beta, options = method.value("step"), constants.beta, []
    if method.name not in ("gda", "egm") or method.slots > 1 or step is None or step != method.value("step_max"):
        return None
    mu = -constants.rho if constants.curvature else fmpq(0)

    def projections(cycle: str, value: fmpq) -> Multipliers:
        return {f"cycle {side} {cycle}": value for side in "xy"}

    if method.name == "gda":
        firm = projections("0 1", 2 * step)
        for place, disc in enumerate(constants.discs, 1):
            options += [(1 - step * disc.bound, {f"disc{place} 0 1": step} | firm)] * (disc.step == step)
        if mu > 0 and beta is not None:
            rate = 1 - 2 * step * mu + (step * beta) ** 2
            options.append((rate, {"monotone 0 1": 2 * step, "lipschitz 0 1": step**2} | firm))
    elif mu > 0 and beta is not None and step * beta < 1:
        move = step * method.parameters["lambda"]
        multipliers = {"monotone 0 2": 2 * move, "lipschitz 1 2": move * step} | projections("0 1 2", 2 * move)
        options.append((1 - move / step * egm_gap(step, mu, beta), multipliers))
    if not options:
        return None
    rate, multipliers = min(options, key=lambda option: option[0])
    return (
        Dissipation(method, short_rate(rate, RATE_DIGITS), constants, multipliers)
        if float_nearest(1 - rate) > 1e-14
        else None
    )


def proximal_closed_form(method: Method, constants: Constants) -> Dissipation | None:
    """Damped PPM under strong monotonicity: the prox shrinks distances by eta/(eta + mu)."""
    if method.name != "ppm" or constants.curvature is None or constants.rho >= 0:
        return None
    eta, damping = method.parameters["eta"], method.parameters["lambda"]
    shrink = eta / (eta - constants.rho)
    factor = 1 - damping + damping * shrink
    return Dissipation(
        method, short_rate(factor**2, RATE_DIGITS), constants, {"prox monotone 0 1": 2 * damping * factor / eta}
    )


def linear_rate(method: Method, constants: Constants) -> float:
    """The worst rate on a sample of the linear fields in the plane that obey the constants. No proof can better it."""
    return float(spectral_radii(method.step, _linear_fields(constants), 1)[0] ** 2)


@lru_cache(maxsize=8)
def _linear_fields(constants: Constants) -> Floats:
    """J = [[a, b], [-b, c]] for a few a and c, with the least and the greatest b that are allowed."""
    if constants.curvature is None or constants.beta is None:
        return np.empty((0, 2, 2))
    beta, least = float_nearest(constants.beta), [float_nearest(one) for one in constants.curvature]
    shares = np.linspace(0, 1, 9)[:, None] * (1 - 1e-12)
    a, c = np.vstack([least + shares * (beta - np.array(least)), [least[0], beta], [beta, least[1]]]).T[..., None]
    zz, zf, ff = to_floats(np.array(list(constants.inequalities().values()), dtype=object)).transpose(1, 0, 2)

    def fields(b: Floats) -> Floats:
        return np.stack(np.broadcast_arrays(a, b, -b, c), axis=-1).reshape(*b.shape, 2, 2)

    def allowed(b: Floats) -> Any:
        j = fields(b)[..., None, :, :]
        forms = zz[..., None] * np.eye(2) + zf[..., None] * j + j.mT @ (ff[..., None] * j)
        x, y, cross = forms[..., 0, 0], forms[..., 1, 1], (forms[..., 0, 1] + forms[..., 1, 0]) / 2
        return (x + y - np.hypot(x - y, 2 * cross) >= -1e-13 * np.abs(forms).max()).all(axis=-1)

    found, rows = [], np.arange(len(a))
    for start, stop in ((0.0, beta), (beta, 0.0)):
        ends = np.tile([start, stop], (len(a), 1))
        for _ in range(4):  # Each round narrows the first allowed b down to one cell of its grid.
            grid = np.linspace(ends[:, 0], ends[:, 1], 33, axis=1)
            first = allowed(grid).argmax(axis=1)
            ends = np.column_stack([grid[rows, np.maximum(first - 1, 0)], grid[rows, first]])
        found.append(fields(ends[:, 1:])[allowed(ends[:, 1:])])
    return np.concatenate(found)
