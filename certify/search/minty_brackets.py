"""Brackets on the quantities `comonotone` and `minty`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.comonotone import MonotoneBound
from certify.checker.theorems.minty import MintyBound, Solution, WeakMinty, witnessed
from certify.checker.witness import Witness
from certify.conditions.curvature import Curvature
from certify.conditions.minty import Comonotone, Minty
from certify.errors import Rejected, Unsupported
from certify.model.region import Region
from certify.provers import brackets
from certify.provers.brackets import Bracket
from certify.provers.goal import Goal, simple_near
from certify.provers.sampling import in_region
from certify.provers.search import Search
from certify.provers.witnesses import floats_of, rational_points
from certify.search.equilibria import FloatField, equilibria
from certify.search.lemmas import meets
from certify.search.minty_survey import (
    Survey,
    allowance_for,
    inverse_goal,
    locate,
    minty_ratios,
    prove_far,
    prove_near,
)
from certify.search.sizes import SAMPLED_SIZE

_UNBOUNDED = 1e5  # If r times beta exceeds this, r is taken to have no finite bound.
_HOPELESS_WORK = 0.5  # A bracket gets this much if floats say that it has no finite upper side.
_ZERO = fmpq(0)


def bracket(search: Search, quantity: str, goal: Goal | None = None) -> Bracket:
    """Works like `provers.brackets.bracket`. The upper side is proved, and a goal's target is in terms of -r."""
    goal = inverse_goal(search, goal or search.goal())
    with np.errstate(all="ignore"):
        return {"comonotone": _comonotone, "minty": _minty}[quantity](search, goal)


def _is_convex_concave(search: Search, region: Region) -> bool:
    with search.limited(search.work_left / 3):
        return search.best([Curvature("x"), Curvature("y")], region, search.goal(target=_ZERO)).met


def _comonotone(search: Search, goal: Goal) -> Bracket:
    if _is_convex_concave(search, search.model.region):
        with suppress(Rejected):
            claim = MonotoneBound("comonotone", lower=_ZERO, upper=_ZERO)
            met = goal.target is None or goal.is_met(_ZERO)
            return Bracket(claim, search.accept(claim), met, "" if met else "it is 0")
    if goal.target is not None and not goal.strict and search.model.size <= SAMPLED_SIZE:
        with search.limited(0, solver=False):
            meets(search, [Comonotone()], search.model.region, replace(goal))
    if -_UNBOUNDED < search.estimate([Comonotone()]).value * search.scale < math.inf:
        return brackets.bracket(search, "comonotone", goal=goal, exactly=False)
    with search.limited(_HOPELESS_WORK, solver=False, fixed=True):
        found = brackets.bracket(search, "comonotone", goal=goal, exactly=False)
    reason = "J is singular, or nearly so, where the objective is not convex-concave: try a smaller region"
    return found if found.met else replace(found, reason=reason)


def _minty(search: Search, goal: Goal) -> Bracket:
    model, field = search.model, FloatField(search.model)
    try:
        search.checker.admit(model.region)
    except (Rejected, Unsupported) as reason:
        return Bracket(Bound("minty"), None, False, str(reason))
    observed = equilibria(field)
    located = (locate(search, field, point) for point in observed[:4])
    solution = next((one for one in located if one and one.enclosure(model).within(Region(model.region.box))), None)
    if solution is None:
        why = "none could be proved to exist" if len(observed) else "none was found"
        return Bracket(Bound("minty"), None, False, f"minty needs a stationary point in the region, and {why}")
    return _MintySearch(search, field, solution, goal).run(observed)


class _MintySearch:
    def __init__(self, search: Search, field: FloatField, solution: Solution, goal: Goal) -> None:
        self.search, self.field, self.solution, self.goal = search, field, solution, goal
        self.center, self.hull = floats_of(solution.center), Region(search.model.region.box)
        self.seen: list[tuple[float, Floats]] = []  # Each ratio comes with its point.

    def run(self, observed: Floats) -> Bracket:
        model, chart = self.search.model, self.field.chart
        proof, reason = None, f"in more than {SAMPLED_SIZE} variables, only minty <= 0 can be proved"
        self._offer(self._beside(observed))
        if model.size <= SAMPLED_SIZE:
            reach = 2 * np.linalg.norm(np.where(chart.bounded, chart.half, 1e3)[: model.size])
            survey = Survey(self.field, self.solution, reach * 0.75 ** np.arange(56)[::-1])
            self._offer(survey.points.reshape(-1, model.ring.dimension))
            proof, reason = self._prove(survey)
            proof = proof or self._pairwise(survey)
        seems_monotone = self._worst <= self.goal.noise and (proof is None or proof.r > 0)
        if seems_monotone and _is_convex_concave(self.search, self.hull):
            proof, reason = WeakMinty(_ZERO), "it is at most 0, which is all that the guarantees use"
        return self._bracket(proof, reason)

    @property
    def _worst(self) -> float:
        return max((ratio for ratio, _ in self.seen), default=-math.inf)

    def _offer(self, points: Floats) -> None:
        model = self.search.model
        points = self.field.chart.clip(points)
        # Where F is tiny, rounding and the solution's own uncertainty swamp the ratio.
        length = self.field.half.min()
        floor = max(1e-8 * length, 1e-11 * np.abs(self.center).max(), 1e4 * float_nearest(self.solution.radius))
        sizes = np.linalg.norm(model.objective.values(1, points)[..., 0], axis=1) / self.search.scale
        keep = sizes > np.maximum(min(floor, 1e-2 * length), 1e-10 * np.abs(points[:, : model.size]).max(axis=1))
        points = points[keep & in_region(model.objective, model.region, points)]
        ratios = minty_ratios(self.field, self.center, points)
        self.seen += [(float(ratios[i]), points[i]) for i in np.argsort(-ratios)[:3] if np.isfinite(ratios[i])]

    def _beside(self, observed: Floats) -> Floats:
        """Points next to the other stationary points at which F points back at z*, and a corner of the region."""
        back = np.linalg.pinv(np.nan_to_num(self.field.jacobian(observed))) @ (observed - self.center)[..., None]
        points = self.field.with_parameters(observed - 1e-6 * self.search.scale * back[..., 0])
        return np.vstack([points, self.field.chart.centre + self.field.chart.half])

    def _prove(self, survey: Survey) -> tuple[WeakMinty | None, str]:
        goal, reason = self.goal, "the Jacobian gives no bound close to the stationary point"
        if self._worst * self.search.scale > _UNBOUNDED:
            return None, "it seems to have no finite bound, as when the region holds a second stationary point"
        for r in self._trials(survey):
            for near in survey.neighbourhoods(r, len(survey.radii) - 1):
                proof = WeakMinty(r, survey.reference if r > 0 else (), near)
                with self.search.limited(self.search.work_left / 4):
                    if not prove_near(self.search, self.solution, proof, self.hull):
                        continue
                if near is None:
                    return proof, "the Jacobian at and around the stationary point gives no better bound"
                allowance = allowance_for(self.search, self.solution, near)
                far = replace(goal, seen=-self._worst, tol=goal.tol * 0.9)
                far.target, far.strict = None if goal.target is None else allowance - r, False
                with self.search.limited(0.8 * self.search.work_left):
                    outcome = prove_far(self.search, self.solution, near, allowance, self.search.model.region, far)
                for minimiser in outcome.minimisers:
                    self._offer(minimiser.point[None])
                if outcome.bound is None:
                    return None, outcome.reason
                if allowance - outcome.bound <= r:
                    return WeakMinty(r, proof.reference, near, allowance), outcome.reason
                r = short_above(allowance - outcome.bound, 10)
                proof = WeakMinty(r, survey.reference if r > 0 else (), near, allowance)
                return proof if prove_near(self.search, self.solution, proof, self.hull) else None, outcome.reason
        return None, reason

    def _pairwise(self, survey: Survey) -> WeakMinty | None:
        """A loose bound from the Jacobian alone, when no tight one is proved."""
        least = float(survey.pairwise[-1]) if len(survey.radii) else math.inf
        for margin in (1.001, 1.15, 2) if 0 < least < math.inf and self.goal.target is None else ():
            proof = WeakMinty(short_above(margin * least, 4), survey.reference)
            with self.search.limited(self.search.work_left / 3, solver=False):
                if prove_near(self.search, None, proof, self.hull):
                    return proof
        return None

    def _trials(self, survey: Survey) -> Iterator[fmpq]:
        """Values of r for the neighbourhood of z*, best first."""
        goal, worst = self.goal, self._worst
        if not math.isfinite(worst) or not len(survey.radii):
            return
        if goal.target is not None:
            goal.seen = -worst
            if not goal.settled:
                yield -goal.bound
            return
        if worst < -goal.width(worst) and survey.pairwise[0] == 0:
            yield _ZERO  # J is singular at z*, so nothing less can be proved.
            return
        simple = simple_near(worst, 1e-9 * goal.scale)
        if simple is not None and survey.pairwise[-1] <= worst + 1e-9 * goal.scale:
            yield simple
        yield short_above(worst + 0.85 * goal.width(worst), 9)
        least = max(worst, survey.pairwise[0])
        if math.isfinite(least):
            yield from (short_above(least + share * max(abs(least), goal.scale / 100), 3) for share in (0.02, 0.5))

    def _witness(self, allowance: fmpq) -> tuple[Witness | None, fmpq | None]:
        found: list[tuple[Witness | None, fmpq]] = []
        for _, point in sorted(self.seen, key=lambda item: -item[0])[:5]:
            units = np.minimum(self.field.chart.half, np.linalg.norm(point[: len(self.center)] - self.center))
            for exact in rational_points(self.search.model, point, units):
                with suppress(Rejected, Unsupported):
                    witness = Witness(exact, (fmpq(1),))
                    found.append((witness, witnessed(self.search.checker, self.solution, allowance, witness)))
        return max(found, key=lambda item: item[1]) if found else (None, None)

    def _bracket(self, proof: WeakMinty | None, reason: str) -> Bracket:
        goal, solution = self.goal, self.solution
        allowance = short_above(1e-7 * goal.scale, 1) if solution.radius else _ZERO
        claim = MintyBound("minty", solution=solution)
        allowance = proof.allowance if proof and proof.near is not None else allowance
        witness, lower = self._witness(allowance)
        if witness is not None and lower is not None:
            error = brackets.rounding_error(self.search, witness, [Minty(solution.center, solution.offset(allowance))])
            lower = -brackets.portable(-lower, error, goal)
        if proof is None and lower is None:
            return Bracket(claim, None, False, reason)
        upper, reference, near = (proof.r, proof.reference, proof.near) if proof else (None, (), None)
        claim = MintyBound(
            "minty",
            None,
            None,
            lower,
            upper,
            witness,
            solution=solution,
            reference=reference,
            near=near,
            allowance=allowance,
        )
        met = goal.is_narrow(lower, upper) if goal.target is None else upper is not None and goal.is_met(-upper)
        reason = reason or "the bound from the Jacobian near the stationary point is not tight"
        return Bracket(claim, self.search.accept(claim), met, "" if met else reason)
