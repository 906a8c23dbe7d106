"""The hypotheses and limits of the claims about a linear step: divergence, unstable cones, recurrences, stability."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    BOWL_TEXT,
    ORIGIN,
    checker_of,
    gda,
    quiet_floats,  # noqa: F401
    refusal,
    vector,
    with_rule,
)
from flint import fmpq
from kit import plane
from msgspec.structs import replace

from certify.algebra.affine import Affine
from certify.checker import sizes
from certify.checker.theorems import affine_failure, stability_spectrum
from certify.checker.theorems.affine_failure import Recurrence, UnstableCone, require_subject
from certify.checker.theorems.divergence import MAX_DOUBLINGS, Divergence, affine_origin, require_observable
from certify.checker.theorems.stability import Stability
from certify.checker.theorems.stability_spectrum import lyapunov_form
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model

ZERO, START = fmpq(0), vector(1, 1)
HILL = plane("-x^2/2 + y^2/2", side=None)  # F(z) = -z
GDA, HEAVY = gda(0.5), gda(0.5, momentum=0.5)
CONE = UnstableCone(rule=GDA, start=START)
RANGE = {"let": {"a": {"range": [1, 2]}}}


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        (replace(CONE, rule=replace(GDA, update=("z = 2*z",))), "the update rule is not that of gda"),
        (replace(CONE, for_every_step=True), "all its settings"),
        (replace(CONE, exact=True), "all its settings"),
        (replace(CONE, doublings=-1), "out of range"),
        (replace(CONE, doublings=MAX_DOUBLINGS + 1), "out of range"),
        (replace(CONE, growth=ZERO), "the growth is not positive"),
        (Recurrence(GDA, START, -1), "no such entry"),
        (Divergence(rule=replace(GDA, name="unheard-of")), "unknown method"),
        (Divergence(rule=HEAVY, every_start=True), "only almost every start"),
        (Divergence(rule=HEAVY, exact=True), "only almost every start"),
        (Divergence(rule=HEAVY, doublings=-1), "out of range"),
        (Divergence(rule=HEAVY, growth=ZERO), "the growth is not positive"),
    ],
)
def test_a_malformed_claim_is_told_why(claim, reason):
    assert not refusal(HILL, CONE)
    assert reason in refusal(HILL, claim)


@pytest.mark.parametrize(
    ("module", "limit", "needed", "claim", "reason"),
    [
        (affine_failure, "MAX_STATE", 4, Recurrence(HEAVY, START, 0), "the state has more than 3"),
        (affine_failure, "MAX_EXACT_STATE", 4, Recurrence(HEAVY, START, 0), "needs a small state"),
        # Six terms are needed, and a step calls F and the projection, at four products each.
        (affine_failure, "_MAX_PRODUCTS", 48, Recurrence(GDA, START, 0), "needs a short rule"),
        (affine_failure, "_MAX_WEIGHT_BITS", 11, Recurrence(gda(1 / 1024), START, 0), "the rule's numbers"),
        (stability_spectrum, "MAX_STATE", 4, Divergence(rule=HEAVY, solved=True), "the state has more than 3"),
        (stability_spectrum, "MAX_SOLVED_STATE", 2, Divergence(rule=GDA, solved=True), "only solved for in up to 1"),
    ],
)
def test_a_limit_on_work_is_met_exactly(monkeypatch, module, limit, needed, claim, reason):
    monkeypatch.setattr(module, limit, needed)
    assert not refusal(HILL, claim)
    monkeypatch.setattr(module, limit, needed - 1)
    assert reason in refusal(HILL, claim)


def test_a_rule_is_priced_by_its_calls_and_the_size_of_their_jacobians(monkeypatch):
    monkeypatch.setattr(sizes, "_MOST_KEPT", 16)  # Each of two calls has a Jacobian of 2 rows and 4 columns.
    require_subject(Model(HILL), HEAVY, START)
    monkeypatch.setattr(sizes, "_MOST_KEPT", 15)
    with pytest.raises(Rejected, match="the rule is too long"):
        require_subject(Model(HILL), HEAVY, START)


@pytest.mark.parametrize("update", ["z = 3^20*z", "z = 2*z + 0*F(z/3^20)", "z = 2*z + 0*prox(z/3^20, 1)"])
def test_long_numbers_are_refused_wherever_a_step_makes_them(monkeypatch, update):
    problem, method = with_rule(BOWL_TEXT, update)
    assert not refusal(problem, Recurrence(method, START, 0))
    monkeypatch.setattr(affine_failure, "_MAX_BITS", 30)
    assert "the exact iterates have too many digits" in refusal(problem, Recurrence(method, START, 0))


@pytest.mark.parametrize(("weight", "fails"), [("3.99", False), ("4", True)])
def test_a_recurrence_takes_the_exact_prox(weight, fails):
    # At eta = 2, the prox halves the offset from (3, 0), so a step multiplies it by 1 - weight/2.
    problem, method = with_rule("(x - 3)^2 - y^2", f"z = z + {weight}*(prox(z, 2) - z)")
    assert refusal(problem, Recurrence(method, START, 0)) == ("" if fails else "this entry of F tends to 0")
    assert "tends to 0" in refusal(problem, Recurrence(method, vector(3, 1), 0))


def test_a_recurrence_covers_its_own_start_alone():
    points = np.array([[1.0, 1], [1, 0]])
    assert Recurrence(GDA, START, 0).fails_on(Model(HILL), points).tolist() == [True, False]


def test_a_jacobian_may_depend_on_a_parameter():
    low, high = affine_origin(checker_of(plane("a*x*y", **RANGE))).jacobian.ends()
    assert (low[0, 0, 1], high[0, 0, 1]) == pytest.approx((1, 2))


@pytest.mark.parametrize(
    ("objective", "keys"), [("a*x*y + abs(x)", RANGE), ("a*x*y + relu(x)^2", RANGE), ("abs(x*y)", {})]
)
def test_an_objective_in_pieces_is_not_quadratic(objective, keys):
    assert refusal(plane(objective, **keys), Divergence(rule=GDA)) == "the objective is not quadratic"


def test_growth_must_show_in_z_within_a_step_for_each_vector_of_memory():
    step = Affine.point(np.eye(4, k=2) + np.diag([0, 0, 1], k=1))  # z takes the memory, whose second entry moves up.
    require_observable(Affine.point(np.diag([1.0, 1, -1, -1])), step, 2)
    # Here the last entry takes two steps to reach z.
    with pytest.raises(Rejected, match="only the memory"):
        require_observable(Affine.point(np.diag([1.0, 1, 1, -1])), Affine.point(np.eye(4, k=1)), 2)


def test_a_solved_form_is_that_of_steins_equation_with_largest_entry_one():
    # For a diagonal T, P is proportional to 1/(1 - t^2).
    assert lyapunov_form(np.diag([0.5, 0]), False, 0.0) == pytest.approx(np.diag([1, 0.75]))


def test_a_step_that_only_changes_sign_has_no_form():
    claim = Stability(rule=Method.of("gda", {"step": fmpq(2)}), center=ORIGIN, radius=ZERO, verdict="unstable")
    assert "no solution in floats" in refusal(BOWL, replace(claim, solved=True))
