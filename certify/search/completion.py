"""Completes a guarantee with its limit, its final rate and its coverage, and grows it to the cells that reach it."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import LOCAL_PROX, Ball, Vector
from certify.checker.coverage import box_of_starts, share_of_cells
from certify.checker.grid import Flags, Grid
from certify.checker.limit import Limit, final_jacobian, has_final_rate, kind_at
from certify.checker.resting import WeakConvexity, steps_of
from certify.checker.solution import require_solution
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.targets import Target
from certify.checker.transport import MAX_STEPS
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.stepping import EnclosedSteps
from certify.provers.witnesses import floats_of
from certify.results.costs import steps_per_digit
from certify.search import decrease
from certify.search.cells import Destination, carry_box, cover_region
from certify.search.context import Context
from certify.search.ppm import prox_of
from certify.search.rationals import rational_center, short_rate
from certify.search.sizes import LOCATED_SIZE
from certify.search.solutions import observed_solutions

_POWERS = (0.98, 0.9, 0.6)  # These powers of the squared spectral radius are tried as the final rate.
_DIGITS = 16  # A start may be this many digits from the basin, at the basin's own rate.
_NEAR_SHARE = 0.9  # A state within this share of the basin's radius seems to have arrived.


class Completion:
    def __init__(self, context: Context, accepted: Accepted) -> None:
        assert isinstance(accepted.claim, Target)
        self.context, self.model, self.plain = context, context.model, accepted
        self.target: Target = accepted.claim
        self.terms = self.target.terms(self.model)
        self.method = Method.of(self.terms.method, self.terms.parameters, self.model.problem)
        self.trap = self.target.trap(self.model)
        self._claim = Convergence(self.target)
        self._is_widened = False

    @cached_property
    def prox(self) -> WeakConvexity | None:
        return prox_of(self.context, self.method)

    @property
    def share(self) -> fmpq | None:
        if self._claim.share is None and box_of_starts(self.model) is not None:
            self._claim = self._measured(self._claim)
        return self._claim.share

    def _measured(self, claim: Convergence) -> Convergence:
        share = claim.proved_share(self.model)
        return replace(claim, share=share if share == 1 else short_below(share * fmpq(9999, 10000), 4))

    def widen(self) -> None:
        """Goes on from the basin to the ball on which the distance from its centre falls."""
        if not self._is_widened and self.trap and not self.terms.assumes and (self.share or 0) < 1:
            self._is_widened = True
            if found := decrease.widen(self.context, self.method, self.trap):
                self._claim = replace(self._claim, decrease=found, steps=found.steps, share=None)

    @property
    def covers_some_start(self) -> bool:
        return self._claim.covers_some_start(self.model)

    def covers(self, starts: tuple[Vector, Vector]) -> bool:
        return self._claim.covers_box(self.model, *starts)

    def leads_to(self, point: Floats) -> bool:
        """Whether the solution seems to be this guarantee's limit."""
        if self.trap is None:
            return False
        offset = np.zeros(len(self.trap.center))
        offset[: len(point)] = point - floats_of(self.trap.center[: len(point)])
        return bool(offset @ self.trap.metric.weights() @ offset < float_nearest(self.trap.radius) ** 2)

    def reach(self, starts: tuple[Vector, Vector]) -> bool:
        """Carries a box of starts into the basin."""
        self.widen()
        with suppress(Rejected, Unsupported):
            if grid := carry_box(self.context, *self._transport(), *starts):
                claim = replace(self._claim, start=grid, prox=self.prox)
                self._claim = replace(claim, start_steps=self._steps(claim, grid))
                return True
        return False

    def spread(self, tolerance: float) -> None:
        """Carries as much of the region into the basin as the work allows."""
        self.widen()
        box, label = box_of_starts(self.model), f"{self.method.family.title}:"
        with suppress(Rejected, Unsupported):
            share = float_nearest(self.share or 0)
            grid = (
                cover_region(self.context, *self._transport(), box, tolerance, label, share)
                if box and share < 1
                else None
            )
            if grid and share_of_cells(self.model, grid) > (self.share or 0):
                claim = self._measured(replace(self._claim, cells=grid, prox=self.prox))
                self._claim = replace(claim, steps=self._steps(claim, grid))

    def _steps(self, claim: Convergence, grid: Grid) -> int:
        """Where cells land in other cells, the count has a little to spare for another machine's rounding."""
        steps = claim.steps_from(self.context.search.checker, grid)
        return steps if steps == grid.leaves[1].max() else steps + steps // 16

    def _transport(self) -> tuple[EnclosedSteps, Destination]:
        if "prox" in self.method.step.oracles and (self.prox is None or self.context.field.subproblem.nonsmooth):
            raise Unsupported("the prox is not proved to have one branch, or has constraints or kinks")
        trap = replace(self._claim, prox=self.prox).goal(self.model)
        center, weights, radius = floats_of(trap.center), trap.metric.weights(), float_nearest(trap.radius)

        def is_near(states: Floats) -> Flags:
            offsets = states - center
            return np.asarray(((offsets @ weights) * offsets).sum(axis=1) < (_NEAR_SHARE * radius) ** 2)

        rate = float_nearest(self.terms.rate or self.terms.final_rate or 0)
        horizon = min(MAX_STEPS, 1000 + int(_DIGITS * steps_per_digit(rate)))
        goal = Destination(trap.holds, is_near, weights, horizon, lull=horizon // 5)
        return steps_of(self.context.search.checker, self.method, self.prox), goal

    def accepted(self) -> Accepted | None:
        """The result is None if the guarantee covers no start at all."""
        if not self.covers_some_start:
            return None
        share = self.share
        claim = replace(self._claim, share=share, limit=self._limit())
        if LOCAL_PROX in self.terms.assumes:
            claim = replace(claim, prox=self.prox)
        return self.context.first_accepted([claim, replace(claim, limit=None)]) or self.plain

    def _limit(self) -> Limit | None:
        context, model, size = self.context, self.model, self.model.size
        located = getattr(self.target, "center", None)
        if located is None and (size > LOCATED_SIZE or self.method.batch or context.search.is_overdue):
            return None
        guesses = (
            [located[:size]] if located else [rational_center(context.field, point, 1e-13) for point in self._near()]
        )
        for center in guesses:
            with suppress(Rejected, Unsupported):
                solutions = require_solution(context.search.checker, center)
                if self.target.is_limit(EnclosedSteps(model, self.method), solutions):
                    away = float((solutions - Enclosure.of(center)).length().max())
                    radius = short_above(max(1.1 * away, 1e-12 * (float(np.abs(solutions.middle).max()) + 1e-3)), 2)
                    return Limit(center, radius, kind_at(model, solutions), self._final_rate(solutions))
        return None

    def _near(self) -> Floats:
        points, basin = observed_solutions(self.context), self.terms.basin
        if isinstance(basin, Ball):
            points = points[np.argsort(np.linalg.norm(points - floats_of(basin.center), axis=1))]
        return points[:1]

    def _final_rate(self, solutions: Enclosure) -> fmpq | None:
        known = self.terms.rate or self.terms.final_rate or 1
        with suppress(Rejected, Unsupported, np.linalg.LinAlgError):
            jacobian = final_jacobian(self.model, self.method, solutions)
            self.context.search.spend(0.003 + jacobian.shape[-1] ** 3 / 2e8)
            least = max(float(np.abs(np.linalg.eigvals(jacobian.middle[0])).max()) ** 2, 1e-8)
            for rate in (short_rate(least**power) for power in _POWERS if least < 1):
                with suppress(Rejected):
                    if rate < known and has_final_rate(jacobian, rate):
                        return rate
        return None
