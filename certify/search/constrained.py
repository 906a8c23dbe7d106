"""Damped PPM under constraints and kinks: by dissipation if rho < 0, and face by face on a box."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import decimal, short_above, short_below
from certify.checker.theorems.dissipation import Dissipation
from certify.checker.theorems.faces import NOWHERE, FacePpm, start_box, touches_region_edge
from certify.checker.theorems.ppm import any_eta_rate, best_damping
from certify.conditions.faces import (
    MAX_FACES,
    Face,
    FaceStep,
    box_region,
    dominance_on,
    faces,
    feasible_region,
    obstacle,
)
from certify.conditions.quantities import QUANTITIES
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.jets import FloatJet
from certify.model.region import Region
from certify.model.task import Task
from certify.provers.goal import Goal
from certify.provers.sampling import Chart, in_region
from certify.provers.work import EASY_AXES
from certify.search import dissipation
from certify.search.context import Context, Findings
from certify.search.rationals import short_rate

_WORK = 1.9  # On two variables, this is just under the work at which the provers would add SOS to subdivision.
_ALPHA_TOLERANCES = (0.01, 0.1)  # The first is for two variables, and the second for more.
_FACES = 81  # Four variables, each with two ends, have this many.
_FEW_FACES = 16  # This many are worth checking even when strong monotonicity already gives a guarantee.


def find(context: Context) -> Findings:
    model, request, findings = context.model, context.request, Findings()
    if not context.has_constraints_or_kinks or not request.wants("ppm"):
        return findings
    with context.search.limited(_WORK * context.effort * (1 if model.size <= 2 else 2)):
        method = Method.of("ppm", {"eta": request.eta or context.eta, "lambda": request.damping or fmpq(1)})
        findings.accepted += filter(None, [dissipation.prove(context, method, balls=False)])
        convex = bool(findings.accepted)
        if blocking := obstacle(model):
            findings.notes += [] if convex else [f"Dominance is not covered with {blocking}: regularise until rho < 0."]
            return findings
        limit = _FEW_FACES if convex else min(MAX_FACES, round(_FACES * max(context.effort, 1)))
        try:
            _by_faces(context, _rho_on(context, feasible_region(model)), limit, findings)
        except (Rejected, Unsupported) as reason:
            findings.notes += [] if convex else [f"No PPM rate from every feasible start: {reason}."]
    return findings


def _sample_jacobians(task: Task, also: Floats | None = None) -> Floats:
    """J at a few hundred points of the task's region, and at the point `also`."""
    with np.errstate(all="ignore"):
        points = Chart(task.function.ring, task.region).samples(task.active, task.n, 300)
        points = points[in_region(task.function, task.region, points)]
        jacobians = FloatJet(task, points if also is None else np.vstack([points, also])).jacobian
    return jacobians[np.isfinite(jacobians).all(axis=(1, 2))]


def _rho_on(context: Context, region: Region) -> fmpq | None:
    """An upper bound on rho, for the objective without its kinks. With many coordinates, a loose one is taken."""
    search, model = context.search, context.model
    few = model.ring.dimension <= EASY_AXES
    known = context.proved("rho") if region.within(model.region) and not model.ring.has_switches else None
    if known is not None and not few and known < 0:
        return short_above(known, 4)
    with search.limited(search.work_left / 2):
        goal = search.goal(0.02 if few else 0.3)
        bound = search.best(QUANTITIES["rho"].conditions(None), region, goal, without_kinks=True).bound
    found = [value for value in (known, None if bound is None else -bound) if value is not None]
    return short_above(min(found), 4) if found else None


def _by_faces(context: Context, rho: fmpq | None, limit: int, findings: Findings) -> None:
    """Tries the whole feasible box, and then the part in the region. Raises the reason why the first failed."""
    model = context.model
    try:
        _some_eta(context, rho, False, limit, findings)
    except (Rejected, Unsupported):
        with suppress(Rejected, Unsupported):
            part = box_region(model, start_box(model, local=True))
            if not feasible_region(model).within(part):
                _some_eta(context, _rho_on(context, part), True, limit, findings)
        raise


def _some_eta(context: Context, rho: fmpq | None, local: bool, limit: int, findings: Findings) -> None:
    if rho is None:
        raise Rejected("no bound on rho is proved on the feasible set")
    # Dominance grows as eta falls toward rho, and fewer faces are in reach.
    etas = [context.eta, *(short_above(rho * factor, 3) for factor in (2, fmpq(5, 4), fmpq(21, 20)))]
    etas = [context.request.eta] if context.request.eta else etas
    failure, tried = Rejected(f"eta must exceed rho, which may be {decimal(rho, 'up', 4)} on the feasible set"), None
    for eta in etas:
        if eta > max(rho, 0) and (tried is None or (eta < tried and context.search.work_left > 0)):
            try:
                return _FaceSearch(context, eta, rho, local).run(limit, findings)
            except Rejected as reason:
                failure, tried = reason, eta
    raise failure


@dataclass
class _FaceSearch:
    context: Context
    eta: fmpq
    rho: fmpq
    local: bool

    def run(self, limit: int, findings: Findings) -> None:
        search, model = self.context.search, self.context.model
        sides, reached = start_box(model, self.local), []
        for face in faces(model, sides, self.eta, limit):
            if touches_region_edge(model, sides, face):
                if not search.pursue(model.tasks(NOWHERE[0], face.region), search.goal(target=NOWHERE[1])).met:
                    raise Rejected("a step may leave the region")
            elif face.free:
                reached.append(face)
        alpha = self._alpha(reached)
        safe = short_below(best_damping(self.eta, self.rho, alpha), 4)
        damping = self.context.request.damping or safe
        rate = short_rate(any_eta_rate(self.eta, self.rho, alpha, damping))
        claims = [FacePpm(self.eta, damping, self.rho, rate, alpha, self.local), *self._direct(reached, safe)]
        best = min((item.claim.rate for item in findings.accepted if isinstance(item.claim, Dissipation)), default=1)
        for claim in claims:
            if claim.rate < best and findings.attempt(search, claim):
                best = claim.rate
        if best == 1:
            advice = f"try lambda = {decimal(safe, 'nearest')}" if rate >= 1 else "raise --time-limit"
            raise Rejected(advice)

    def _alpha(self, reached: list[Face]) -> fmpq:
        search, model = self.context.search, self.context.model
        tasks = {
            task: face
            for face in reached
            for condition in dominance_on(model, face, self.eta)
            for task in model.tasks(condition, face.region)
        }
        if not tasks:  # No step has a free coordinate, so any alpha holds.
            return 1000 * self.eta
        outcome = search.pursue(list(tasks), search.goal(target=fmpq(0), strict=True))
        setting = f"at eta = {decimal(self.eta, 'nearest')}"
        if outcome.point is not None and outcome.value <= 0:
            face = tasks[min(outcome.minimisers, key=lambda minimiser: minimiser.value).task]
            where = "" if len(face.free) == model.size else ", with a coordinate at a bound or a kink"
            raise Rejected(f"{setting}, dominance fails near {model.format_point(outcome.point)}{where}")
        if not outcome.met:
            raise Rejected(f"{setting}, dominance is not proved on every face; raise --time-limit")
        with search.limited(search.work_left / 2):
            return short_below(
                fmpq(search.pursue(list(tasks), search.goal(_ALPHA_TOLERANCES[model.size > 2])).bound), 4
            )

    def _direct(self, reached: list[Face], safe: fmpq) -> list[FacePpm]:
        """`safe` is the damping that dominance would choose."""
        search, model = self.context.search, self.context.model
        proxes = [prox for face in reached if search.work_left > 0 for prox in self._prox_jacobians(face)]
        if not proxes:
            return []

        def rate(damping: fmpq) -> float:
            moves = [float(damping) * prox + float(1 - damping) * np.eye(prox.shape[-1]) for prox in proxes]
            return max(float(1 - damping) ** 2, *(np.linalg.eigvalsh(move.mT @ move).max() for move in moves))

        trials = [short_below(float(safe) ** power, 3) for power in np.linspace(0, 1, 9).tolist()]
        damping = self.context.request.damping or min(trials, key=rate)
        if not rate(damping) < 1:
            return []
        tasks = [task for face in reached for task in model.tasks(FaceStep(face.free, self.eta, damping), face.region)]
        with search.limited(search.work_left, solver=self.context.effort > 2):
            # This is a fiftieth of the distance from 1.
            tolerance = (1 - rate(damping)) / 50 / max(rate(damping), 0.01)
            bound = search.pursue(tasks, Goal(1.0, search.deadline, tolerance)).bound
        if bound is None:
            return []
        return [FacePpm(self.eta, damping, self.rho, short_rate(max(-bound, (1 - damping) ** 2)), local=self.local)]

    def _prox_jacobians(self, face: Face) -> Iterator[Floats]:
        """Samples, with the worst point that the search for alpha has seen: a grid may miss a thin face."""
        model, eta = self.context.model, float(self.eta)
        conditions = dominance_on(model, face, self.eta)
        worst = self.context.search.estimate(conditions, face.region, polish=False).point
        for task in model.tasks(FaceStep(face.free, self.eta, fmpq(1)), face.region):
            block = _sample_jacobians(task, worst)[:, face.free][:, :, face.free]
            if len(block):
                yield eta * np.linalg.pinv(block + eta * np.eye(len(face.free)))
