"""What a rate costs. These are estimates for comparing methods, not proved bounds."""

from __future__ import annotations

import math
from typing import NamedTuple


def steps_per_digit(rate: float) -> float:
    """Steps that divide the distance to the solution by 10. The rate is that of its square."""
    return -2 / math.log10(rate) if 0 < rate < 1 else 1.0 if rate <= 0 else math.inf


class InnerSolve(NamedTuple):
    """Extragradient on a proximal subproblem, begun at the current iterate."""

    step: float
    steps: int


def inner_solve(rate: float, eta: float, rho: float, beta: float) -> InnerSolve:
    """Enough steps that the error left in the prox is a tenth of what the outer step gains.

    The subproblem has modulus eta - rho and Lipschitz constant eta + beta. At a step of 0.7 over the latter,
    extragradient's own rate is at most 1 - ab/(a + b), with a = 0.51 and b twice the step times the modulus.
    """
    step = 0.7 / (eta + beta)
    gain = 2 * step * max(eta - rho, 1e-3 * eta)
    inner_rate, accuracy = 1 - 0.51 * gain / (0.51 + gain), max(1 - math.sqrt(max(rate, 0.0)), 1e-16) / 10
    return InnerSolve(step, math.ceil(2 * math.log(accuracy) / min(math.log(inner_rate), -1e-16)))


def proximal_cost(rate: float, eta: float, rho: float, beta: float) -> float:
    """Gradient evaluations per digit."""
    return max(steps_per_digit(rate), 1) * 2 * inner_solve(rate, eta, rho, beta).steps
