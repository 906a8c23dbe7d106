"""Runs the provers on one problem, within a budget of work, and hands all that they find to the checker."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.allocator import warm_allocator
from certify.checker.certificate import Certificate
from certify.checker.checker import Accepted, Checker
from certify.checker.claim import Claim
from certify.checker.lemma import key_of
from certify.checker.rules.implication import CurvatureProof, DirectProof, without_interaction
from certify.checker.rules.subdivision import MAX_AXES, split_axes
from certify.checker.witness import Chord, Witness
from certify.conditions.curvature import Curvature, HessianBound
from certify.errors import SHORT_OF_TIME, InputError, Rejected, Unsupported
from certify.model.expansion import MOST_DENSE_VARIABLES
from certify.model.model import Model
from certify.model.region import Region
from certify.model.task import Condition, Task
from certify.problem import Problem
from certify.provers.deadline import Deadline
from certify.provers.goal import Goal
from certify.provers.graph_minimiser import minimiser_for
from certify.provers.minimiser import Minimiser
from certify.provers.sampling import Chart, in_region
from certify.provers.witnesses import floats_of, region_point
from certify.provers.work import EASY_AXES, FIRST_CELLS, STEP_WORK, cell_work, exact_work

# Each names modules with a function attempts(minimiser), which yields (bound, proof) pairs. Cheapest first.
PROVERS = {
    "auto": ("order", "structure", "subdivision", "sos"),
    "order": ("order",),
    "structure": ("structure",),
    "subdivision": ("subdivision",),
    "sos": ("sos",),
}
DEFAULT_SECONDS = 60.0
OVERFLOW = "its numbers overflow floating point: rescale the objective or the variables"
_DENSE_OPERATIONS = 5e8  # in a unit of work
_SOLVER_WORK = 2.0  # loading the solver takes a second, and a large SDP cannot be stopped while it is set up
_FIRST_SHARE = 0.75  # a task may overrun its even share, since those after it are usually easier


@dataclass(frozen=True)
class Outcome:
    """How far the search got on the greatest t at which some conditions hold."""

    bound: fmpq | None  # proved
    value: float  # the least value seen, in floats: the truth is at most about this
    point: Floats | None  # where it was seen
    met: bool
    reason: str  # why the goal was not met
    minimisers: tuple[Minimiser, ...] = ()


def provers_named(name: str) -> tuple[str, ...]:
    if name not in PROVERS:
        raise InputError(f"unknown prover {name!r}: choose one of {', '.join(PROVERS)}")
    return PROVERS[name]


class Search:
    def __init__(
        self,
        model: Model | Problem,
        prover: str = "auto",
        time_limit: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        warm_allocator()
        self.provers = provers_named(prover)
        self.deadline = Deadline(DEFAULT_SECONDS if time_limit is None else time_limit)
        model = Model(model) if isinstance(model, Problem) else model
        self.model = model
        self.progress = progress or (lambda stage: None)
        self.checker = Checker(model, seek=self._seek)
        self._minimisers: dict[Task, Minimiser] = {}
        self.witnesses: dict[Condition, tuple[Witness | Chord, fmpq]] = {}  # the best so far, with their ceilings
        self._failure = ""
        with np.errstate(all="ignore"):
            point = region_point(model)
        if point is None:
            raise InputError("region: it seems to be empty, for no point that satisfies all of it could be found")
        self.point = point
        self._landmarks = floats_of(point)[None]  # tried by every minimiser; NaN where a coordinate is free
        try:
            self.scale = self._typical_size()
        except Unsupported as reason:
            raise InputError(f"the problem is too large: {reason}") from None

    @property
    def work_left(self) -> float:
        return self.deadline.work_left

    @property
    def was_cut(self) -> bool:
        """The clock stopped some block, so a faster machine could give another result."""
        return self.deadline.was_cut

    @property
    def is_overdue(self) -> bool:
        return self.deadline.is_overdue

    def spend(self, work: float) -> None:
        """Count work that was done outside the provers. Estimate it from counts, at about 0.7 s for a unit."""
        self.deadline.spend(work)

    @contextmanager
    def limited(self, work: float, solver: bool = True, fixed: bool = False) -> Iterator[None]:
        """As `Deadline.limited`. Without `solver`, the block does not go on to an SDP."""
        outer = self.provers
        self.provers = outer if solver or len(outer) == 1 else tuple(name for name in outer if name != "sos")
        try:
            with self.deadline.limited(work, fixed):
                yield
        finally:
            self.provers = outer

    def _typical_size(self) -> float:
        """A float estimate of beta from below, taken near the middle where the region is unbounded."""
        model, chart = self.model, Chart(self.model.ring, self.model.region)
        with np.errstate(all="ignore"):
            count = 12 if model.size < 100 else 1
            cube = np.random.default_rng(0).choice([-1, -0.6, 0, 0.3, 1], (count, len(chart.half)))
            points = chart.clip(chart.centre + np.vstack([cube, np.ones(len(chart.half))]) * chart.half)
            points = points[in_region(model.objective, model.region, points)]
            sizes = model.objective.hessian_sizes(np.vstack([points, floats_of(self.point)]))
        largest = float(sizes[np.isfinite(sizes)].max(initial=0.0))
        if not np.isfinite(sizes).all(axis=1).any():
            return 1e150  # no sample is within the range of floats
        return largest or (1e-30 if model.objective.depends_on(2) else 1.0)

    def goal(self, tol: float = 1e-4, target: fmpq | None = None, strict: bool = False) -> Goal:
        return Goal(self.scale, self.deadline, tol, target, strict)

    def accept(self, claim: Claim) -> Accepted:
        """Check a claim, searching for each lemma that it turns out to need. Raises `Rejected`, with the reason."""
        self._failure = ""
        self.spend(STEP_WORK)
        try:
            return self.checker.accept(claim)
        except Rejected as reason:
            raise Rejected(f"{reason} ({self._failure})" if self._failure else str(reason)) from None

    def certificate(self, accepted: Sequence[Accepted]) -> Certificate:
        return Certificate.of(self.model.problem, self.point, accepted, self.checker.lemmas)

    def estimate(self, conditions: Sequence[Condition], region: Region | None = None, polish: bool = True) -> Outcome:
        """Floats only: nothing is proved, and prerequisites are taken on trust."""
        goal = self.goal()
        try:
            with np.errstate(all="ignore"):
                minimisers = self._aim(self._tasks(conditions, region), goal)
                for minimiser in minimisers if not self.is_overdue else ():
                    minimiser.sample(self._landmarks)
                    minimiser.scan()
                for minimiser in minimisers if polish and not self.is_overdue else ():
                    minimiser.polish(precision=goal.width(min(minimiser.value, self.scale)))
        except Unsupported as reason:
            return Outcome(None, math.inf, None, False, str(reason))
        return _outcome(None, minimisers, False, "")

    def best(
        self,
        conditions: Sequence[Condition],
        region: Region | None = None,
        goal: Goal | None = None,
        *,
        without_kinks: bool = False,
    ) -> Outcome:
        """The greatest t that can be proved for all the conditions, to the goal's tolerance or target."""
        where, goal, self._failure = region or self.model.region, goal or self.goal(), ""
        try:
            with np.errstate(all="ignore"):
                for condition in conditions:
                    self.checker.prepare(condition, where, without_kinks)
                return self.pursue(self._tasks(conditions, where), goal)
        except (Rejected, Unsupported) as reason:
            why = f"{reason} ({self._failure})" if self._failure else str(reason)
            return replace(self.estimate(conditions, region), reason=why)

    def _tasks(self, conditions: Sequence[Condition], region: Region | None) -> list[Task]:
        return [task for one in conditions for task in self.model.tasks(one, region or self.model.region)]

    def _aim(self, tasks: Sequence[Task], goal: Goal) -> list[Minimiser]:
        minimisers = [
            self._minimisers.get(task) or self._minimisers.setdefault(task, minimiser_for(task, goal)) for task in tasks
        ]
        for minimiser in minimisers:
            minimiser.aim(goal)
        return minimisers

    def _seek(self, task: Task, bound: fmpq, strict: bool) -> None:
        self._failure = self.pursue([task], self.goal(target=bound, strict=strict)).reason

    def pursue(self, tasks: Sequence[Task], goal: Goal) -> Outcome:
        """As `best`, for bare tasks: nothing is asked about the objective's domain or the prerequisites."""
        with np.errstate(all="ignore"):
            return self._pursue(tasks, goal)

    def _pursue(self, tasks: Sequence[Task], goal: Goal) -> Outcome:
        reasons: list[str] = []
        shortfalls, minimisers = self.deadline.shortfalls, self._aim(tasks, goal)
        for name in self.provers:
            if name not in ("order", "structure"):
                self._look_closer(minimisers, thoroughly=name == "sos")
            if name == "subdivision" and len(self.provers) > 1:
                for minimiser in minimisers:
                    self._use_curvature(minimiser)
            unmet = sorted(
                (minimiser for minimiser in minimisers if not self._is_met(minimiser)),
                key=lambda minimiser: minimiser.value,
            )
            if not unmet:
                break
            for place, minimiser in enumerate(unmet):
                if self._is_worth_trying(name, minimiser):
                    with self.limited(self.work_left * _FIRST_SHARE if place + 1 < len(unmet) else math.inf):
                        reasons += self._run(name, minimiser)
        else:
            self._look_closer(minimisers, thoroughly=False)
        for minimiser in minimisers:
            self._remember(minimiser)
        bounds = [self.checker.proved(task) for task in tasks]
        bound = None if None in bounds else min((bound for bound in bounds if bound is not None), default=None)
        met = goal.is_met(bound)
        if met or goal.settled:  # more work would not change the answer
            self.deadline.shortfalls = shortfalls
        if self.deadline.shortfalls > shortfalls:
            reasons = [SHORT_OF_TIME]
        return _outcome(bound, minimisers, met, "" if met else self._explain(goal, minimisers, reasons))

    def _use_curvature(self, minimiser: Minimiser) -> None:
        """Dominance is at least the curvature, which is often proved already and is cheaper to prove."""
        task, goal = without_interaction(minimiser.task), minimiser.goal
        if task is None or self._is_decided(minimiser) or self.is_overdue:
            return
        if not goal.is_met(self.checker.proved(task)):
            (weaker,), wanted = self._aim([task], self.goal()), float_nearest(goal.bound)
            if weaker.value > wanted and weaker.offer(minimiser.point[None])[0] > wanted:
                with self.limited(self.work_left / 2, solver=False):
                    self._pursue([task], self.goal(target=goal.bound))
        bound, known = self.checker.proved(task), self.checker.proved(minimiser.task)
        if bound is not None and (known is None or bound > known):
            proof = self.checker.lemmas[key_of(task)].proof
            if isinstance(proof, DirectProof):
                self.checker.learn(minimiser.task, bound, CurvatureProof(proof))

    def _remember(self, minimiser: Minimiser) -> None:
        """Where the curvature is worst, perhaps in a well that sampling misses, other conditions often fail too."""
        task = minimiser.task
        worst = isinstance(task.condition, Curvature | HessianBound) and task.region == self.model.region
        if (
            worst
            and math.isfinite(minimiser.value)
            and 0 < len(minimiser.active) <= MAX_AXES
            and len(self._landmarks) < 9
        ):
            landmark = np.full(len(minimiser.point), np.nan)
            landmark[minimiser.active] = minimiser.point[minimiser.active]
            self._landmarks = np.vstack([self._landmarks, landmark])

    def _is_met(self, minimiser: Minimiser) -> bool:
        return minimiser.goal.is_met(self.checker.proved(minimiser.task))

    def _is_decided(self, minimiser: Minimiser) -> bool:
        return minimiser.goal.settled or self._is_met(minimiser)

    def _is_worth_trying(self, prover: str, minimiser: Minimiser) -> bool:
        if self._is_met(minimiser) or minimiser.goal.settled or self.is_overdue:
            return False
        if prover == "order" or (prover == "structure" and len(self.provers) == 1):
            return True
        if prover == "structure":
            # A first bound is worth having at any price. A better one may need dense eigenvalues.
            task = minimiser.task
            work = min(task.n + task.m, MOST_DENSE_VARIABLES) ** 3 / _DENSE_OPERATIONS
            return _has_structure(task) and (self.checker.proved(task) is None or self.deadline.affords(work))
        if prover == "sos" and len(self.provers) > 1 and _is_beyond_sos(minimiser.task):
            return False
        needed = 0.0
        if len(self.provers) > 1 and split_axes(minimiser.task):
            if prover == "sos":
                needed = _SOLVER_WORK
            elif minimiser.goal.target is None and self.checker.proved(minimiser.task) is not None:
                needed = cell_work(minimiser.task, FIRST_CELLS, 0)  # The first round cannot be stopped.
        return not minimiser.runs_away and self.deadline.affords(needed)

    def _glance(self, minimiser: Minimiser) -> None:
        """The cheap part of the search for a witness."""
        for look in (lambda: minimiser.sample(self._landmarks), minimiser.scan):
            if not self._is_met(minimiser) and not self.is_overdue:
                look()

    def _look_closer(self, minimisers: list[Minimiser], thoroughly: bool) -> None:
        for minimiser in minimisers:
            self._glance(minimiser)
        for minimiser in minimisers:
            # Subdivision finds the worst point by itself, if it can treat the task.
            easy = split_axes(minimiser.task) and (len(minimiser.active) <= 2 or minimiser.task.region.where)
            if (thoroughly or not easy) and not self.is_overdue:
                precision = 0.0 if thoroughly else minimiser.goal.width(minimiser.value) / 10
                minimiser.polish(partial(self._is_decided, minimiser), precision)

    def _run(self, prover: str, minimiser: Minimiser) -> list[str]:
        """Why it stopped short, if it says."""
        self.progress(f"{minimiser.task.condition.label(self.model.ring)[:50]} by {prover}")
        try:
            self.spend(exact_work(minimiser.task))
            for bound, proof in import_module(f"certify.provers.{prover}").attempts(minimiser):
                known = self.checker.proved(minimiser.task)
                if known is None or bound > known:
                    try:
                        self.checker.learn(minimiser.task, bound, proof)
                    except Rejected:
                        continue
                self._glance(minimiser)
                if self._is_met(minimiser):
                    break
        except (OverflowError, ZeroDivisionError):
            return [OVERFLOW]
        except Unsupported as reason:
            is_minor = prover == "order" or prover == (
                "structure" if minimiser.task.function.is_expanded else "subdivision"
            )
            return [] if is_minor and len(self.provers) > 1 else [str(reason)]
        return []

    def _explain(self, goal: Goal, minimisers: Sequence[Minimiser], reasons: list[str]) -> str:
        if goal.settled:
            worst = min(minimisers, key=lambda minimiser: minimiser.value)
            return f"it fails near {self.model.format_point(worst.point)}"
        if any(minimiser.runs_away for minimiser in minimisers):
            return "it seems to have no finite bound: give the variables a bounded region"
        if not self.is_overdue and not all(one.task.function.is_expanded for one in minimisers):
            rough = "the problem is bounded as a whole, from its structure: a smaller region would narrow the gap"
            return "; ".join(dict.fromkeys(reasons)) or rough
        if (
            len(self.provers) > 1
            and not self.is_overdue
            and any(len(minimiser.active) > MAX_AXES for minimiser in minimisers)
        ):
            return f"in more than {MAX_AXES} coordinates only a rough bound is proved: shrink the region or raise --tol"
        return "; ".join(dict.fromkeys(reasons)) or "the provers could not close the gap: try a smaller region"


def _has_structure(task: Task) -> bool:
    """Whether composition may say more than subdividing the polynomial form would."""
    function = task.function
    if not isinstance(task.condition, Curvature | HessianBound) or not function.is_expanded:
        return not function.is_expanded
    is_plain = all(map(function.ring.is_polynomial, function.polys)) or len(task.active) <= EASY_AXES
    return bool(task.active) and not (is_plain and split_axes(task))


def _is_beyond_sos(task: Task) -> bool:
    """With many coordinates and many atoms, merely stating the identity would use up the time."""
    function = task.function
    atoms = function.ring.atoms.keys() & function.ring.closure(function.polys)
    return not function.is_expanded or min(len(task.active), len(atoms)) > 2 * MAX_AXES


def _outcome(bound: fmpq | None, minimisers: Sequence[Minimiser], met: bool, reason: str) -> Outcome:
    worst = min(minimisers, key=lambda minimiser: minimiser.value, default=None)
    if worst is None or worst.value == math.inf:
        return Outcome(bound, math.inf, None, met, reason, tuple(minimisers))
    return Outcome(bound, worst.value, worst.point, met, reason, tuple(minimisers))
