"""On an affine field a linear method's step is affine, so an unstable direction is a global matter."""

from __future__ import annotations

from typing import Any

from flint import fmpq

from certify.algebra.affine import Affine
from certify.checker.checker import Checker
from certify.checker.kinds_of_point import as_affine, has_negative_direction, is_positive
from certify.checker.linearisation import AffineOracles, identity, normalised, power, step_jacobian
from certify.checker.theorems.stability_spectrum import Outcome, Spectral
from certify.checker.theorems.stationary import Zero, box_around, jacobian_near, resting_jet
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.errors import insist
from certify.model.model import Model

MAX_DOUBLINGS = 40  # rounding errors at least double with each squaring
_OBSERVATION_WEIGHTS = [fmpq(100) ** exponent for exponent in range(7)]


def affine_origin(checker: Checker) -> Zero:
    """Return only if F is affine on the whole space. The result has its Jacobian, though F(0) need not vanish."""
    model, origin = checker.model, (fmpq(0),) * checker.model.size
    insist(not model.problem.constraints, "constraints change the method's step")
    box = box_around(model, origin, fmpq(0))
    if not model.kinks and model.field.is_affine and not model.problem.ranges:
        if "affine jacobian" not in checker.memo:
            checker.memo["affine jacobian"] = as_affine(jacobian_near(model, box))
        return Zero(origin, fmpq(0), checker.memo["affine jacobian"])
    # The formulas keep track of parameters that range, and lemmas may show where they are defined.
    insist(not model.kinks and (model.problem.ranges or model.needs), "the objective is not quadratic")
    tasks = SmoothBox(checker, model.everywhere.box).tasks
    is_constant = all(index >= model.size for index in tasks[0].function.depends_on(2))
    insist(len(tasks) == 1 and is_constant, "the objective is not quadratic")
    return Zero(origin, fmpq(0), resting_jet(SmoothBox(checker, box)).jacobian)


def require_observable(form: Affine, step: Affine, size: int) -> None:
    """Return only if a state on which the form is very negative has a large z now, or within a few steps."""
    if step.shape[-1] > size:
        rows = identity(step.shape[-1])[..., :size, :]
        seen = rows.mT @ rows
        for _ in range(step.shape[-1] // size - 1):
            rows = normalised(rows @ step)
            seen = seen + rows.mT @ rows
        visible = any(is_positive(form + seen * weight) for weight in _OBSERVATION_WEIGHTS)
        insist(visible, "only the memory is proved to grow")


class Divergence(Spectral, tag="divergence", frozen=True, kw_only=True):
    """The iterates are unbounded from every start off a proper affine subspace; with `every_start`, off a point."""

    every_start: bool = False
    doublings: int = 0  # with memory: some change of the start makes the form negative after 2^doublings steps

    @property
    def outcome(self) -> Outcome:
        return "repelling" if self.every_start else "unstable"

    def check(self, checker: Checker) -> None:
        model, origin = checker.model, affine_origin(checker)
        if self.rule is not None:
            self.rule.require_genuine(model.problem)
            self.rule.require_linear()
        if self.rule is None or self.rule.slots == 1:
            self.require_outcome(checker, origin, self.outcome)
            return
        insist(not (self.every_start or self.exact), "with memory, only almost every start is proved to diverge")
        insist(0 <= self.doublings <= MAX_DOUBLINGS, "the number of steps is out of range")
        self.require_method(model, origin.jacobian, self.outcome)
        step = step_jacobian(self.rule.step, model.n, origin.jacobian, invert=True)
        form = self.require_inertia(step, self.outcome)
        require_observable(form, step.top, model.size)
        first = AffineOracles(model.n, origin.jacobian).run(self.rule.start, identity(model.size))
        later = power(step.top, self.doublings) @ first
        insist(has_negative_direction(later.mT @ form @ later), "no start is proved to excite an unstable direction")

    def details(self) -> dict[str, Any]:
        return {"every_start": self.every_start, **super().details()}

    def describe(self, model: Model) -> str:
        starts = "every start but the stationary point" if self.every_start else "almost every start"
        return f"{self.setting()} diverges from {starts}"

    def argument(self) -> str:
        if self.every_start:
            result = "So there is one fixed point, and any other start moves away from it geometrically."
        elif self.slots > 1:
            result = (
                "The difference between the runs from two particular starts makes $v^T P v$ negative, and so grows "
                "geometrically, in $z$ as well as in the memory. The starts whose iterates are bounded form an affine "
                "subspace, which cannot hold both."
            )
        else:
            result = (
                "Its left eigenvector gives a nonconstant affine function of $z$ that grows geometrically, unless "
                "it is 0 at the start."
            )
        return f"$F$ is affine, and so is the step. {self.evidence(self.outcome)} {result}"
