"""Where the eigenvalues of a method's Jacobian lie, by the inertia theorems of Lyapunov and Stein."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from flint import fmpq, fmpq_mat

from certify.algebra.affine import Affine
from certify.algebra.definite import is_positive_definite, is_positive_semidefinite, to_flint
from certify.algebra.functions import Floats
from certify.algebra.roots import nonzero_roots_are_left
from certify.algebra.rounding import float_nearest
from certify.checker.checker import Checker
from certify.checker.claim import Claim, Vector
from certify.checker.kinds_of_point import has_negative_direction, is_positive
from certify.checker.linearisation import (
    Linearised,
    identity,
    linear_rule,
    require_prox,
    require_rest,
    step_jacobian,
)
from certify.checker.phrases import method_text, number
from certify.checker.sizes import require_short
from certify.checker.theorems.stationary import Zero, box_around, resting_jet
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.checker.witness import EXACT_SIZE
from certify.errors import Rejected, insist
from certify.methods.method import Method
from certify.methods.settings import written_settings
from certify.model.jets import ExactJet, rational
from certify.model.model import Model

Outcome = Literal["attracting", "unstable", "repelling"]  # no direction grows; some does; all do
MAX_STATE = 4096  # coordinates of z and the memory; a dense matrix of this order takes seconds to multiply
MAX_SOLVED_STATE = 1300  # Lyapunov's equation then takes several seconds
_MAX_BITS = 2500  # of a stored form, whose test is exact; any floats fit in this
_INERTIA = {
    "attracting": r"$g = 0$ and some matrix $P \succ 0$",
    "unstable": r"some $g \geq 0$ and some symmetric $P$ that has a negative eigenvalue",
    "repelling": r"some $g \geq 0$ and some matrix $P \prec 0$",
}


def float_matrix(linearised: Linearised) -> Floats:
    top, bottom, _ = linearised
    return top.middle[0] if bottom is None else np.linalg.solve(bottom.middle[0].T, top.middle[0].T).T


def lyapunov_form(matrix: Floats, continuous: bool, growth: float) -> Floats:
    """About a multiple of the P with M'P + PM + gP = I, or (1 + g) P - M'PM = I. Any P gives a sound test."""
    from scipy.linalg import solve_continuous_lyapunov  # slow to import

    unit = np.eye(len(matrix))
    if continuous:
        shifted, right = matrix + growth / 2 * unit, unit
    else:
        # Cayley's transform turns Stein's equation into Lyapunov's.
        inverse = np.linalg.inv(unit + matrix / np.sqrt(1 + growth))
        shifted, right = 2 * inverse - unit, inverse.T @ inverse
    form = solve_continuous_lyapunov(shifted.T, right)
    return np.asarray((form + form.T) / np.abs(form + form.T).max())


class Spectral(Claim, frozen=True, kw_only=True):
    """A method, and the evidence about the eigenvalues of its step.

    With `for_every_step`, `rule` is GDA at step 1 and stands for every step, or PPM at lambda = 1 and stands for
    every lambda in (0, 1].
    """

    rule: Method | None = None  # None is the flow z' = -F
    for_every_step: bool = False
    form: tuple[Vector, ...] | None = None  # P; None is I for an attracting point, and otherwise -I
    solved: bool = False  # P is too large to store, and is found anew by `lyapunov_form`
    growth: fmpq | None = None  # moves the dividing line into the unstable side, clear of neutral eigenvalues
    exact: bool = False  # in place of a form, rational arithmetic, which also decides the borderline

    @property
    def method(self) -> str:
        return "flow" if self.rule is None else self.rule.name

    @property
    def parameters(self) -> dict[str, fmpq]:
        """Those that the claim fixes."""
        free = ("step", "lambda") if self.for_every_step else ()
        return {} if self.rule is None else {k: v for k, v in self.rule.parameters.items() if k not in free}

    @property
    def slots(self) -> int:
        return 1 if self.rule is None else linear_rule(self.rule).step.slots

    def linearised(self, n: int, jacobian: Affine, outcome: Outcome) -> Linearised:
        # A P-norm is convex, so what attracts at lambda = 1 does so at every smaller lambda.
        if self.rule is not None and (not self.for_every_step or outcome == "attracting"):
            return step_jacobian(linear_rule(self.rule).step, n, jacobian)
        eta = self.parameters.get("eta")
        return Linearised(jacobian, eta and jacobian + identity(jacobian.shape[-1]) * eta, True)

    def require_method(self, model: Model, jacobian: Affine, outcome: Outcome) -> None:
        """Return only if the settings make sense, and the method has a step where F has this Jacobian."""
        if self.rule is not None:
            self.rule.require_genuine(model.problem)
            require_rest(model, self.rule, from_start=outcome == "attracting")
            insist(self.slots * model.size <= MAX_STATE, f"the state has more than {MAX_STATE} coordinates")
            require_prox(model, linear_rule(self.rule), jacobian)
        if self.for_every_step:
            stated = self.rule and self.rule.parameters
            is_gda, is_ppm = self.method == "gda" and stated == {"step": 1}, self.method == "ppm"
            insist(is_gda or (is_ppm and stated and stated["lambda"] == 1), "only GDA and PPM stand for every step")
            insist(is_ppm or outcome != "attracting", "no point attracts GDA at every step")
        insist(self.growth is None or self.growth > 0, "the growth is not positive")
        if outcome == "attracting":
            insist(self.growth is None and not self.exact, "this evidence only shows instability")

    def require_outcome(self, checker: Checker, zero: Zero, outcome: Outcome) -> None:
        model = checker.model
        self.require_method(model, zero.jacobian, outcome)
        if self.exact:
            insist(self.for_every_step, "neutral eigenvalues only decide GDA or PPM, at every step")
            _require_exactly(to_flint(rational(exact_jet(checker, zero).jacobian)), self.parameters.get("eta"), outcome)
            return
        self.require_inertia(self.linearised(model.n, zero.jacobian, outcome), outcome)
        if self.for_every_step and outcome != "attracting" and not model.field.is_affine:
            # This argument is about the eigenvalues of one matrix, and a join has one on each side.
            resting_jet(SmoothBox(checker, box_around(model, zero.center, zero.radius)))

    def require_inertia(self, matrix: Linearised, outcome: Outcome) -> Affine:
        """Return P, only if it has the outcome's inertia and decreases."""
        top, bottom, form = matrix.top, matrix.bottom, self._form(matrix, outcome)

        def weighted(factor: Affine) -> Affine:
            if self.form is None and not self.solved:  # saves a product, which matters with a thousand variables
                return factor.mT if outcome == "attracting" else -factor.mT
            return factor.mT @ form

        left = form if bottom is None else weighted(bottom)
        before = left if bottom is None else left @ bottom
        if matrix.continuous:
            half = left @ top
            decrease = half + half.mT
        else:
            decrease = before - weighted(top) @ top
        insist(is_positive(decrease + before * (self.growth or 0)), "the form is not proved to decrease")
        return form

    def _form(self, matrix: Linearised, outcome: Outcome) -> Affine:
        size, sign = matrix.top.shape[-1], 1 if outcome == "attracting" else -1
        if self.form is not None:
            insist([len(row) for row in self.form] == [size] * size, "the form has the wrong shape")
            entries = np.array(self.form, dtype=object)
            require_short(entries.ravel(), _MAX_BITS, "the form's entries")
            insist((entries == entries.T).all(), "the form is not symmetric")
            form = Affine.of(entries)
            is_definite = outcome != "unstable" and is_positive_definite(sign * entries)
        elif self.solved:
            insist(size <= MAX_SOLVED_STATE, f"a form is only solved for in up to {MAX_SOLVED_STATE} coordinates")
            try:
                form = Affine.point(
                    lyapunov_form(float_matrix(matrix), matrix.continuous, float_nearest(self.growth or 0))
                )
            except (np.linalg.LinAlgError, ValueError):
                raise Rejected("Lyapunov's equation has no solution in floats") from None
            is_definite = outcome != "unstable" and is_positive(form if sign > 0 else -form)
        else:
            return Affine.point(sign * np.eye(size))
        if outcome == "unstable":
            insist(has_negative_direction(form), "the form has no negative direction")
        else:
            insist(is_definite, "the form is not definite")
        return form

    def details(self) -> dict[str, Any]:
        parameters = written_settings(self.parameters)
        return {"method": self.method, "parameters": parameters, "for_every_step": self.for_every_step}

    def setting(self) -> str:
        """The method and all its settings, in words."""
        if self.rule is None:
            return "the flow z' = -F"
        if not self.for_every_step:
            return method_text(self.rule)
        if self.method == "gda":
            return "GDA at every step that both players share"
        return f"damped PPM with eta = {number(self.parameters['eta'])} and every lambda in (0, 1]"

    def evidence(self, outcome: Outcome) -> str:
        """The part of a report's proof that places the eigenvalues."""
        amount = "every" if outcome == "repelling" else "some"
        if self.rule is None:
            sides = {"attracting": "are all negative", "unstable": "include a positive one"}
            return (
                rf"$J^T P + PJ + gP \succ 0$ for {_INERTIA[outcome]}, so by Lyapunov's theorem the real parts of "
                f"the eigenvalues of $-J$ {sides.get(outcome, 'are all positive')}."
            )
        if self.for_every_step and outcome != "attracting":
            step = (
                r"$I - sM$ with $M = J$" if self.method == "gda" else r"$I - \lambda M$ with $M = J(\eta I + J)^{-1}$"
            )
            why = "By exact arithmetic" if self.exact else rf"Since $M^T P + PM + gP \succ 0$ for {_INERTIA[outcome]}"
            return (
                rf"The step's Jacobian is {step}. {why}, {amount} eigenvalue $\mu$ of $M$ is nonzero with real part "
                r"at most 0, and then $|1 - t\mu| > 1$ for every $t > 0$."
            )
        side = (
            "every eigenvalue of $T$ is inside" if outcome == "attracting" else f"{amount} eigenvalue of $T$ is outside"
        )
        smaller = r" That is for $\lambda = 1$; damping keeps them inside." if self.for_every_step else ""
        return (
            rf"The step's Jacobian $T$ has $(1 + g)P - T^T P T \succ 0$ for {_INERTIA[outcome]}, so by Stein's "
            f"theorem {side} the unit circle.{smaller}"
        )


def exact_jet(checker: Checker, zero: Zero) -> ExactJet:
    """At the centre, near which the objective must be smooth."""
    model = checker.model
    insist(zero.radius == 0 and model.size <= EXACT_SIZE, "exact arithmetic needs a small rational point")
    return ExactJet(resting_jet(SmoothBox(checker, box_around(model, zero.center, zero.radius))).task, zero.center)


def _require_exactly(jacobian: fmpq_mat, eta: fmpq | None, outcome: Outcome) -> None:
    """Some eigenvalue of M (each, if repelling) is nonzero with real part at most 0."""
    matrix = jacobian
    if eta is not None:
        matrix *= (jacobian + to_flint(np.identity(jacobian.nrows(), dtype=object)) * eta).inv()
    if outcome == "repelling":
        expands = matrix.det() != 0 and is_positive_semidefinite(-matrix - matrix.transpose())
        insist(expands, "not every direction is proved to grow")
    else:
        insist(not nonzero_roots_are_left((-matrix).charpoly()), "no eigenvalue makes every step unstable")
