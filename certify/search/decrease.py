"""Finds the widest ball on which the distance from a solution is proved to fall, and settings that widen it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.metric import Metric
from certify.algebra.rounding import float_above, float_below, short_below
from certify.checker.claim import Trap
from certify.checker.decrease import Decrease, Gains, expansion_about
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.stepping import EnclosedSteps
from certify.search.candidates import Candidate
from certify.search.context import Context
from certify.search.rationals import rational_center

_KEPT = 0.1  # This share of the fall near the centre must be left at the edge, so that the count of steps stays modest.
_MOST_CANDIDATES = 60
_MOST_COST_RATIO = 12  # A candidate may cost this many times as much as the cheapest.


def _widest(gains: Gains, inner: float, scale: float) -> float:
    allowed = 1 - _KEPT * (1 - gains.after(inner) / inner)
    low, high = inner, 1e3 * max(scale, inner)
    for _ in range(16 if allowed < 1 else 0):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if gains.after(middle) <= allowed * middle else (low, middle)
    return low


def _gains(context: Context, method: Method, trap: Trap) -> Gains:
    expansion = expansion_about(context.search.checker, trap.center[: context.model.size])
    context.search.spend(0.003 + len(trap.center) ** 3 / 1e8)
    return Gains(EnclosedSteps(context.model, method), expansion, trap.center, trap.metric)


def widen(context: Context, method: Method, trap: Trap) -> Decrease | None:
    with suppress(Rejected, Unsupported):
        gains, inner = _gains(context, method, trap), float_below(trap.radius)
        radius = short_below(_widest(gains, inner, float(context.field.half.max())), 3)
        if radius > trap.radius * 11 / 10 and (steps := gains.steps_inward(float_above(radius), inner)):
            return Decrease(radius, steps + 1)  # The spare step is for another machine's rounding.
    return None


def widest_settings(context: Context, options: Sequence[Candidate], point: Floats) -> Candidate | None:
    """The cheapest of those whose Euclidean ball is about the widest, or holds the whole region."""
    plain = [one for one in options if one.is_plain]
    plain = [one for one in plain if one.cost <= _MOST_COST_RATIO * min(other.cost for other in plain)]
    center, half = rational_center(context.field, point, 1e-13), context.field.half
    inner, radii = 1e-6 * float(half.min()), []
    trap, plain = Trap(center, Metric(len(center)), short_below(inner)), plain[:: 1 + len(plain) // _MOST_CANDIDATES]
    try:
        for one in plain:
            radii.append(_widest(_gains(context, Method.of(one.name, one.values), trap), inner, float(half.max())))
    except (Rejected, Unsupported):
        return None
    enough = min(0.95 * max(radii, default=0.0), float(np.linalg.norm(half)))
    return min(
        (one for one, radius in zip(plain, radii) if radius >= enough > inner), key=lambda one: one.cost, default=None
    )
