"""Which guarantee to train with, and why: first by how much of the region it serves, and then by cost."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from certify.algebra.rounding import float_nearest
from certify.checker.claim import Ball, Terms
from certify.methods.method import Method
from certify.model.model import Model
from certify.results.costs import InnerSolve, inner_solve, steps_per_digit
from certify.results.records import GuaranteeResult
from certify.results.request import ODES

_SAME_SHARE = 0.97  # This much of the widest share is as good, unless the widest is the whole region.
_SAME_REACH = 0.8  # This much of the widest radius is as good.
_SMALL_SHARE = 0.01  # Below this share of the region, basins are compared by their radii.
_DEAREST = 100  # Among small basins, a wider one is not worth more than this many times the least cost.


def _best_rate(terms: Terms) -> float | None:
    rate = terms.rate if terms.final_rate is None else terms.final_rate
    return None if rate is None else float_nearest(rate)


def subproblem_solver(terms: Terms, rho: float | None, beta: float | None) -> InnerSolve | None:
    """How a proximal method solves its subproblem. A typical constant stands in for one that is not proved."""
    eta, rate = float_nearest(terms.parameters.get("eta", 0)), _best_rate(terms)
    if not 1e-200 < eta < 1e200:
        return None
    return inner_solve(rate or 0.99, eta, rho if rho is not None and rho < eta else eta / 2, beta or 10 * eta)


def evaluations_per_digit(model: Model, terms: Terms, rho: float | None, beta: float | None) -> float | None:
    if (rate := _best_rate(terms)) is None or terms.method in ODES:
        return None
    method, solver = Method.of(terms.method, terms.parameters, model.problem), subproblem_solver(terms, rho, beta)
    solves = sum(call.oracle == "prox" for call in method.step.calls)
    each = method.evaluations + (solves and solves * 2 * (solver.steps if solver else math.inf))
    cost = each * max(steps_per_digit(rate), 1)
    return float(f"{cost:.3g}") if math.isfinite(cost) else None


def _share(terms: Terms) -> float:
    return float_nearest(terms.coverage.share) if terms.coverage else float(isinstance(terms.basin, str))


def _reach(terms: Terms) -> float:
    """The radius of the largest Euclidean ball in the basin."""
    if not isinstance(terms.basin, Ball):
        return math.inf
    weights = [[float_nearest(entry) for entry in row] for row in terms.norm or [[1]]]
    return float_nearest(terms.basin.radius) / math.sqrt(np.linalg.eigvalsh(weights)[-1])


def _widest(options: Sequence[GuaranteeResult]) -> list[GuaranteeResult]:
    share = max(_share(option.terms) for option in options)
    if share >= _SMALL_SHARE:
        return [option for option in options if _share(option.terms) >= (1 if share == 1 else _SAME_SHARE * share)]
    least = min(option.evaluations_per_digit or math.inf for option in options)
    options = [option for option in options if (option.evaluations_per_digit or math.inf) <= _DEAREST * least]
    reach = max(_reach(option.terms) for option in options)
    return [option for option in options if _reach(option.terms) >= _SAME_REACH * reach]


def recommend(options: Sequence[GuaranteeResult], has_start: bool) -> tuple[GuaranteeResult | None, str]:
    """`options` all cover the start, if there is one. A statement about an ODE is never recommended."""
    options = [option for option in options if not option.is_ode]
    options = [option for option in options if option.converges] or options
    if not options:
        return None, ""

    def cost(option: GuaranteeResult) -> tuple[float, float, float]:
        return option.evaluations_per_digit or math.inf, -_share(option.terms), option.rate or 1

    best, cheapest = min(options if has_start else _widest(options), key=cost), min(options, key=cost)
    if best.evaluations_per_digit is None:
        return best, "it serves the most starts, though no linear rate is proved for it"
    price = f"about {(count := best.evaluations_per_digit):g} gradient evaluation{'s' * (count != 1)} a digit"
    if len({(option.method, *option.terms.parameters.items()) for option in options}) == 1:
        return best, f"it costs {price}"
    if cost(cheapest)[0] < cost(best)[0]:
        other = f"the cheapest of all needs {cheapest.evaluations_per_digit:g}"
        return best, f"the cheapest of those that serve the most starts, at {price}; {other}"
    return best, f"the cheapest that {'covers the start' if has_start else 'was proved'}, at {price}"
