"""Failure from a given start, which is carried into a set from which no run converges to a stationary point."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.ranges import float_ends
from certify.checker.checker import Checker
from certify.checker.claim import Failure, Vector
from certify.checker.phrases import steps_text
from certify.checker.theorems.affine_failure import failure_details, failure_text, require_subject
from certify.checker.theorems.escape_cone import Cone, exact_states
from certify.checker.theorems.escape_exterior import Exterior
from certify.checker.transport import MAX_STEPS, CarriedCells, chunks, is_affordable
from certify.errors import insist
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

MAX_EXACT_STEPS = 8  # exact iterates of a nonlinear step get longer geometrically
_MORE_STEPS = 64  # other starts get this many more steps than twice the claim's own


class Escape(Failure, tag="escape", frozen=True):
    """From `start`, the state is in the set `into` after at most `steps` steps."""

    rule: Method
    start: Vector
    steps: int
    into: Cone | Exterior

    def subject(self) -> Method:
        return self.rule

    def check(self, checker: Checker) -> None:
        model, into = checker.model, self.into
        require_subject(model, self.rule, self.start)
        insist(0 <= self.steps <= MAX_STEPS, "the number of steps is out of range")
        into.require_escape(checker, self.rule)
        if isinstance(into, Cone) and not into.has_interior:
            insist(self.steps <= MAX_EXACT_STEPS, "too many steps for exact arithmetic")
            states = exact_states(checker, self.rule, self.start, self.steps)
            arrives = any(into.holds_exactly(checker, state) for state in states)
        else:
            affordable = is_affordable(EnclosedSteps(model, self.rule), np.array([self.steps]))
            insist(affordable, "the start takes too many steps to recheck")
            arrives = self._carries(model, self.start, self.steps)
        insist(arrives, "the start is not proved to reach the set")

    def _carries(self, model: Model, start: Vector, steps: int) -> bool:
        lower, upper = float_ends([(value, value) for value in start])
        return bool(self._arrive(model, lower[None], upper[None], steps)[0])

    def _arrive(self, model: Model, lower: Floats, upper: Floats, steps: int) -> NDArray[np.bool_]:
        """For each box, True only if every start in it reaches the set."""
        arrived = np.zeros(len(lower), dtype=bool)
        moving = CarriedCells(EnclosedSteps(model, self.rule), lower, upper, np.eye(model.size * self.rule.slots))
        while True:
            states = Enclosure(moving.bundle.center, moving.bundle.radius)
            inside = self.into.holds(states, model.size)
            arrived[moving.rows[inside]] = True
            moving.keep(~inside & np.isfinite(states.size).all(axis=1))
            if not len(moving.rows) or moving.count >= steps:
                return arrived
            moving.advance()

    def fails_on(self, model: Model, points: Floats) -> NDArray[np.bool_]:
        """For each row, True only if the method fails from that start too."""
        fails = np.zeros(len(points), dtype=bool)
        if not isinstance(self.into, Cone) or self.into.has_interior:
            with np.errstate(all="ignore"):
                for part in chunks(len(points), model.size * self.rule.slots):
                    fails[part] = self._arrive(model, points[part], points[part], 2 * self.steps + _MORE_STEPS)
        return fails

    def fails_from(self, model: Model, start: Vector) -> bool:
        if start == self.start or len(start) != model.size:
            return start == self.start
        with np.errstate(all="ignore"):
            return self._carries(model, start, 2 * self.steps + _MORE_STEPS)

    def details(self) -> dict[str, Any]:
        return {**failure_details(self.rule, self.start), "steps": self.steps}

    def describe(self, model: Model) -> str:
        return failure_text(model, self.rule, self.start, self.into.consequence())

    def argument(self) -> str:
        when = f"After at most {steps_text(self.steps)}" if self.steps else "At the start"
        return f"{when}, the state is proved to lie in a certain set. {self.into.argument()}"
