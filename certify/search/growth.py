"""Answers the user's question: carries their starts and the region into the basins, or proves that a start fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest
from certify.checker.checker import Accepted
from certify.checker.claim import Vector
from certify.checker.coverage import box_of_starts
from certify.checker.phrases import method_text, number
from certify.checker.theorems.dissipation_noise import NoiseFloor
from certify.checker.theorems.targets import Target
from certify.errors import StepFailed
from certify.methods.method import Method
from certify.provers.witnesses import floats_of
from certify.search import failure, methods, rings
from certify.search.completion import Completion
from certify.search.context import Context, Findings
from certify.search.ppm import prox_of
from certify.search.sizes import LARGE_SIZE
from certify.search.solutions import MOST_BASINS, Run, attracts, observe, observed_solutions
from certify.search.trials import NEAR, NEVER, arrivals, sample_box

_TOLERANCE = 0.006  # At effort 1, this share of the starts that converge may be left unproved.
_ENOUGH = 0.7  # With less than this share of the converging starts proved, the next best settings are tried too.
_REGION_WORK = 12
_SIDE_WORK = 1.5  # The region gets only this much when a start is what was asked about.
_PROXIMAL_SHARE = 0.25  # A method with a prox gets less, since each of its cells costs as much as dozens of others.
_ADVICE_WORK = 3
_NARROWINGS = 4, 32, 1024  # A box of starts is narrowed by these factors.
_KEPT_SHARE = 0.2  # This share of the work left is kept for the claims that come after.
_OUTCOMES = {
    "escapes": "it is observed to diverge",
    "wanders": "it is observed to keep moving without nearing a stationary point",
    "stops": "it is observed to reach a point where its step is undefined",
    "unfinished": "it was not followed as far as a stationary point",
}


@dataclass
class Answer(Findings):
    advice: str = ""  # It names other settings to try, if the given ones are not proved to converge.


class Growth:
    def __init__(
        self, context: Context, accepted: Sequence[Accepted], leaders: list[tuple[Method, float]], thorough: bool
    ) -> None:
        """Unless `thorough`, no work goes to failures or to advice."""
        self.context, self.search, self.request, self.model = context, context.search, context.request, context.model
        self.completions = [Completion(context, item) for item in accepted if isinstance(item.claim, Target)]
        self.findings = Answer([item for item in accepted if not isinstance(item.claim, Target)])
        asked = [one for one in self.completions if self.request.is_about(one.terms, self.model.problem)]
        proximal = sorted((one for one in asked if one.method.name == "ppm" and one.terms.rate), key=_rate)
        given = self.request.settled("ppm", self.model.problem) if self.request.asks_about("ppm") else None
        self.leaders = leaders + [
            (method, 1.0) for method in [given or (proximal[0].method if proximal else None)] if method
        ]
        self.subject = self.request.subject(self.model.problem)
        self._is_thorough, self._ran_out = thorough, False

    def follow_starts(self) -> None:
        if self.request.starts is not None:
            with self.search.limited(self.search.work_left * (1 - _KEPT_SHARE)):
                self._answer(self.request.starts)

    @property
    def covers_starts(self) -> bool:
        return self.request.starts is not None and any(self._is_covered(method) for method, _ in self.leaders)

    def finish(self) -> Answer:
        """Covering the region takes what work is left, so it comes last."""
        with np.errstate(all="ignore"):
            if box_of_starts(self.model) is not None:
                work = (_REGION_WORK if self.request.starts is None else _SIDE_WORK) * self.context.effort
                with self.search.limited(min(work, self.search.work_left * (1 - _KEPT_SHARE))):
                    self._cover_region()
            self.findings.accepted += filter(None, (one.accepted() for one in self.completions))
            if self.subject is not None and self.request.starts is None and not self._of(self.subject):
                self.findings.notes.append(f"{_capital(method_text(self.subject))}: {self._obstacle(self.subject)}.")
            if self._is_thorough and self.subject and not (self.findings.advice or self._is_covered(self.subject)):
                with self.search.limited(
                    min(_ADVICE_WORK * self.context.effort, self.search.work_left / 2), fixed=True
                ):
                    self.findings.advice = self._better_step(self.subject)
        return self.findings

    def _is_covered(self, method: Method) -> bool:
        if method.batch:  # A noise floor has no completion, since it holds from every feasible start.
            return any(
                isinstance(one.claim, NoiseFloor) and one.claim.method == method for one in self.findings.accepted
            )
        starts = self.request.starts
        return any(one.terms.converges and (starts is None or one.covers(starts)) for one in self._of(method))

    def _better_step(self, method: Method) -> str:
        """Advises a step that has been put to the proof, unless more time would answer the question itself."""
        if "step" not in self.request.given or self._ran_out:
            return ""
        for other in methods.other_steps(self.context, method):
            for accepted in methods.guarantees(self.context, other, 1, widen=False):
                if self._would_answer(accepted):
                    return f"Try --step {number(other.parameters['step'])}, with the other settings as they are."
        return ""

    def _would_answer(self, accepted: Accepted) -> bool:
        if isinstance(accepted.claim, NoiseFloor):
            return True
        completion, starts = Completion(self.context, accepted), self.request.starts
        return (
            completion.covers_some_start
            if starts is None
            else completion.covers(starts) or bool(completion.reach(starts))
        )

    def _of(self, method: Method) -> list[Completion]:
        return [one for one in self.completions if one.method == method]

    def _is_given(self, method: Method) -> bool:
        return self.request.settled(method.name, self.model.problem) == method

    def _answer(self, starts: tuple[Vector, Vector]) -> None:
        """Every method whose settings were all given is followed. Of those that we chose, one is enough."""
        is_answered = False
        for method, _ in self.leaders:
            if self._is_given(method) or not is_answered:
                reason = self._follow(method, starts)
                is_answered |= not reason and not self._is_given(method)
                if reason and self._is_given(method):
                    self.findings.notes.append(f"{_capital(method_text(method))}, from the start: {reason}.")

    def _follow(self, method: Method, starts: tuple[Vector, Vector]) -> str:
        """Returns why the starts are not covered, unless they are or that is proved to be impossible."""
        if self._is_covered(method):
            return ""
        if method.batch:
            return "a noise floor is only proved where it holds from every feasible start"
        self.search.progress(f"following {method.family.title} from the start")
        points = np.unique(sample_box(floats_of(starts[0]), floats_of(starts[1]), 8), axis=0)
        run = self._observe(method, middle := floats_of(starts[0]) / 2 + floats_of(starts[1]) / 2)
        if run.outcome == "unfinished" and self._of(method) and self.model.size > LARGE_SIZE:
            return "it was not followed as far as the basin that is proved. Train on, and ask again from there"
        if run.limit is None:
            return self._refute(method, run, _within(starts, middle))
        completion = self._leading_to(method, run.limit)
        if completion is None:
            return "it is observed to converge, but its step is not proved to contract at the limit"
        if completion.reach(starts):
            return ""
        for point in points if len(points) > 1 else ():
            other = self._observe(method, point)
            if other.limit is None and other.outcome != "unfinished":
                return self._refute(method, other, _within(starts, point))
            if other.limit is not None and not completion.leads_to(other.limit):
                return "some starts in the box are observed to go to different solutions, so ask about smaller boxes"
        if not (more_time := self._more_time()) and method == self.subject and self._is_thorough:
            self.findings.advice = self._narrower(completion, starts)
        return f"it is observed to converge, but that was not proved{more_time}"

    def _narrower(self, completion: Completion, starts: tuple[Vector, Vector]) -> str:
        """Advises a box that has been put to the proof. That proof is not kept, since it is of other starts."""
        for factor in _NARROWINGS if self.request.spread else ():
            cuts = [(high - low) * (factor - 1) / (2 * factor) for low, high in zip(*starts)]
            lower, upper = (
                tuple(end + sign * cut for end, cut in zip(ends, cuts)) for sign, ends in zip((1, -1), starts)
            )
            with self.search.limited(self.search.work_left / 3, fixed=True):
                if Completion(self.context, completion.plain).reach((lower, upper)):
                    return f"Try a box of starts that is {factor} times narrower, about the same centre."
        return ""

    def _observe(self, method: Method, point: Floats) -> Run:
        try:
            with self.search.limited(self.search.work_left / 2):
                return observe(self.context, method, point)
        except StepFailed:
            return Run("stops")

    def _leading_to(self, method: Method, point: Floats) -> Completion | None:
        found = min((one for one in self._of(method) if one.leads_to(point)), key=_rate, default=None)
        if found is None and (accepted := methods.local(self.context, method, point)):
            self.completions.append(found := Completion(self.context, accepted))
        return found

    def _refute(self, method: Method, run: Run, start: Vector | None) -> str:
        if self._is_thorough and method == self.subject and (accepted := self._failure(method, run, start)):
            self.findings.accepted.append(accepted)
            if start is None or accepted.claim.fails_from(self.model, start):  # type: ignore[attr-defined]
                return ""
        return _OUTCOMES[run.outcome] + (self._more_time() if run.outcome == "unfinished" else "")

    def _failure(self, method: Method, run: Run, start: Vector | None) -> Accepted | None:
        self.search.progress(f"proving that {method.family.title} fails")
        late = run.late if run.outcome == "wanders" and not self.model.field.is_affine else None
        if late is not None and (ring := rings.prove(self.context, method, late, start, prox_of(self.context, method))):
            return ring
        return None if start is None else failure.diverges(self.context, method, start)

    def _more_time(self) -> str:
        self._ran_out |= (is_spent := self.search.work_left <= 0)
        return "; raise --time-limit" if is_spent else ""

    def _cover_region(self) -> None:
        tolerance, proved = _TOLERANCE / self.context.effort, 0.0
        if self.request.starts is not None:
            tolerance *= 3  # The start is what was asked about.
        for place, (method, seen) in enumerate(self.leaders):
            is_given = self._is_given(method)
            if (not is_given and proved >= _ENOUGH * seen) or method.batch:
                continue
            # With memory a cell cannot land in another, so such a method is given up sooner.
            left = len(self.leaders) - place
            share = 1 / left if is_given or left == 1 else 0.15 if method.memory else 0.9
            if "prox" in method.step.oracles and not is_given:
                share *= _PROXIMAL_SHARE
            with self.search.limited(self.search.work_left * share):
                proved = max(proved, self._spread(method, tolerance))
        if self.subject is not None and self.request.starts is None and self.model.size == 2 and proved < 0.9:
            self._find_cycle(self.subject)

    def _spread(self, method: Method, tolerance: float) -> float:
        """The share of the region that is proved to go to one solution or another."""
        if any(one.share == 1 and one.terms.converges for one in self._of(method)):
            return 1.0
        points = [point for point in observed_solutions(self.context) if attracts(self.context, method, point)]
        points, grown = points[:MOST_BASINS], set()
        for count, point in enumerate(points, 1):
            with self.search.limited(self.search.work_left * (1 if count == len(points) else 0.6)):
                if self.search.work_left > 0 and (completion := self._leading_to(method, point)):
                    completion.spread(tolerance)
                    grown.add(completion)
        return sum(float_nearest(one.share or 0) for one in grown)

    def _find_cycle(self, method: Method) -> None:
        """Looks for a cycle, so that a report can show where the user's own settings are proved to fail."""
        box, solutions = box_of_starts(self.model), observed_solutions(self.context)
        if box is None or method.memory or not method.is_linear or method.batch:
            return

        def is_near(states: Floats) -> np.ndarray:
            return self.context.field.distances(states, solutions) < NEAR

        with self.search.limited(2 * self.context.effort):
            points = sample_box(floats_of(box[0]), floats_of(box[1]), 16)[1:]
            for point in points[arrivals(self.context, method, points, is_near, 256) == NEVER][:1]:
                if (run := self._observe(method, point)).outcome == "wanders":
                    self._refute(method, run, None)

    def _obstacle(self, method: Method) -> str:
        if not method.is_linear:
            return "no convergence theorem covers a rule that is not linear, or that changes with the step count"
        if method.batch:
            return "a noise floor is only proved where it holds from every feasible start, and none was found"
        if not len(solutions := observed_solutions(self.context)):
            return "no stationary point was found"
        if not any(attracts(self.context, method, point) for point in solutions[: 4 * MOST_BASINS]):
            return "no stationary point that was found is observed to attract it at a linear rate"
        return f"it seems to converge locally, but its step is not proved to contract there{self._more_time()}"


def _rate(completion: Completion) -> float:
    return float_nearest(completion.terms.rate or completion.terms.final_rate or 1)


def _within(box: tuple[Vector, Vector], point: Floats) -> Vector:
    return tuple(min(max(exact(value), low), high) for value, low, high in zip(point.tolist(), *box))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
