"""Each hypothesis of the contraction theorem, and of a convergence claim built on it, against closed forms."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    BOWL_TEXT,
    COARSE_UNIT,
    ORIGIN,
    checker_of,
    coarsen,
    diagonal,
    gda,
    loosen,
    number,
    quiet_floats,  # noqa: F401
    refusal,
    vector,
    with_rule,
)
from flint import fmpq
from kit import plane
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric
from certify.checker.decrease import Decrease
from certify.checker.grid import CARRIED, OPEN, Grid
from certify.checker.limit import Limit
from certify.checker.resting import WeakConvexity
from certify.checker.theorems import contraction
from certify.checker.theorems.contraction import Contraction, box_of_ball, first_states, overshoot_above
from certify.checker.theorems.convergence import Convergence
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

ZERO, ONE, HUGE = fmpq(0), fmpq(1), fmpq(10) ** 400
EGM, PPM = Method.of("egm", {"step": fmpq(1, 2)}), Method.of("ppm", {"eta": ONE})
SQUARE = plane(BOWL_TEXT, side=(-4, 4))
BOXED = plane(BOWL_TEXT, side=(-4, 4), constraints={"x": [-4, 4]})
HALVES = Contraction(gda(0.5), ORIGIN, number(0.26), ONE)  # On the bowl, a step halves z.

# A step takes the offset (z, m) from the rest (1, 0, 1/2, 0) to (0, z/2). A start z has the first state (z, z/2), so
# starts are stretched by sqrt(5)/2 = 1.118, and the overshoot is 5/4.
SHIFTED, REMEMBERS = with_rule("(x - 1)^2/2 - y^2/2", "m = z/2", "z = z - F(z)", memory={"m": "z/2"})
AT_REST = Contraction(REMEMBERS, vector(1, 0, 0.5, 0), number(0.36), ONE, starts=number(0.5))
OFF_REST = replace(AT_REST, center=vector(1.095, 0, 0.5475, 0), starts=number(0.1), overshoot=fmpq(2))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"center": vector(0, 0, 0)}, "the centre has the wrong dimension"),
        ({"rate": -ONE}, "the rate is not in"),
        ({"rate": ONE}, "the rate is not in"),
        ({"rate": 1 - fmpq(1, 10**40)}, "too near 1"),
        ({"radius": ZERO}, "a radius is not positive"),
        ({"starts": ONE}, "do not belong here"),
        ({"method": gda(0.5, momentum=0.1), "center": ORIGIN * 2, "by_lemma": True}, "lemmas do not cover"),
        ({"method": PPM, "by_lemma": True}, "lemmas do not cover"),
        ({"method": EGM, "by_lemma": True, "reach": number(0.99)}, "the reach is less than the radius"),
    ],
)
def test_a_malformed_contraction_is_told_why(change, reason):
    assert reason in refusal(BOWL, replace(HALVES, **change))


def test_a_centre_beyond_the_floats_is_rejected():
    claim = replace(HALVES, center=(HUGE, ZERO), radius=None, by_lemma=True)
    assert "no finite enclosure at the centre" in refusal(BOWL, claim, lemmas=True)


def test_one_enclosure_covers_the_whole_space_only_without_constraints():
    everywhere = replace(HALVES, radius=None)
    assert not refusal(BOWL, everywhere)
    assert "not the same everywhere" in refusal(BOXED, everywhere)


def test_extragradient_may_contract_to_a_point_that_is_not_stationary():
    # F vanishes at x = -1, 0 and 2. From x = 1 the half step lands on 0, so the step stays there, with slope 1/2.
    problem = plane("x^2/2 + x^3/6 - x^4/8 - y^2/4", side=None)
    claim = Contraction(Method.of("egm", {"step": ONE}), vector(1, 0), number(0.7), number(0.01))
    assert "the fixed point is not proved stationary" in refusal(problem, claim)


@pytest.mark.parametrize(
    ("objective", "update", "keys", "reason"),
    [
        (BOWL_TEXT, "z = (z + project(z - F(z)))/2", {"constraints": {"x": [-4, 4]}}, "not proved to move nothing"),
        (f"{BOWL_TEXT} + relu(x - 3)", "z = project(z - F(z)/2, 1/4)", {}, "treats kinks two ways"),
    ],
)
def test_lemmas_leave_out_only_projections_that_do_nothing(objective, update, keys, reason):
    problem, method = with_rule(objective, update, side=(-4, 4), **keys)
    assert reason in refusal(problem, replace(HALVES, method=method, by_lemma=True))


def test_the_half_step_must_stay_within_reach_and_on_one_formula():
    # On x y, the half step multiplies squared lengths by 5/4, and the whole step by 13/16.
    claim, rotation = Contraction(EGM, ORIGIN, number(0.82), ONE, by_lemma=True, reach=fmpq(2)), plane("x*y", (-4, 4))
    assert not refusal(rotation, claim, lemmas=True)
    assert "intermediate point" in refusal(rotation, replace(claim, reach=number(1.1)), lemmas=True)
    assert "a join of the objective is too near" in refusal(plane("x*y + relu(x - 1.5)^3", (-4, 4)), claim)


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        (replace(AT_REST, starts=ZERO), "a radius is not positive"),
        (replace(AT_REST, starts=HUGE), "the memory at the start has no finite enclosure"),
        (replace(AT_REST, starts=number(0.895)), "may be outside the ball"),
        (replace(AT_REST, overshoot=number(1.249)), "the overshoot is more"),
        (replace(OFF_REST, starts=number(0.094)), "not proved to stay there"),
    ],
)
def test_starts_and_overshoot_are_refused_past_their_closed_forms(claim, reason):
    assert not refusal(SHIFTED, replace(AT_REST, starts=number(0.894), overshoot=number(1.251)))
    assert reason in refusal(SHIFTED, claim)


# A step of the cubic has the slope 1/2 + x.
CUBIC = plane("x^2/2 - x^3/3 - y^2/2"), replace(HALVES, rate=number(0.81) ** 2, radius=number(0.3))


@pytest.mark.parametrize(
    ("rounding", "problem", "claim", "reason"),
    [
        ("float_above", *CUBIC, "contract at this rate"),
        ("float_below", BOWL, HALVES, "contract at this rate"),
        ("sqrt_below", BOWL, HALVES, "contract at this rate"),
        ("sqrt_above", BOWL, replace(HALVES, center=vector(0.9, 0)), "moves too far"),
        ("float_below", BOWL, Contraction(gda(1), vector(0.95, 0), number(1e-4), ONE), "not proved stationary"),
        ("float_above", SHIFTED, replace(AT_REST, starts=number(0.85)), "outside the ball"),
        ("float_below", SHIFTED, replace(AT_REST, starts=number(0.85)), "outside the ball"),
        ("float_below", SHIFTED, OFF_REST, "stay there"),
        ("float_below", SHIFTED, replace(AT_REST, overshoot=number(1.3)), "overshoot is more"),
    ],
)
def test_each_rounding_counts_against_a_contraction(monkeypatch, rounding, problem, claim, reason):
    assert not refusal(problem, claim)
    loosen(monkeypatch, contraction, rounding)
    assert reason in refusal(problem, claim)


def test_first_states_and_overshoot_match_their_closed_forms_and_allow_for_rounding(monkeypatch):
    steps, metric = EnclosedSteps(Model(SHIFTED), REMEMBERS), Metric(4, diagonal(4, 4, 4, 4))
    # The first state of z = (1, 0) is 1 from this centre, whose z is only known to 1/4. The norm doubles lengths.
    center = Enclosure(np.array([1, 0, 1.5, 0]), np.array([0.25, 0, 0, 0]))

    def bounds():
        away, stretch = first_states(steps, center, metric, 3.0)
        assert stretch == pytest.approx(5**0.5)
        return np.array([away, overshoot_above(metric, 2, stretch), box_of_ball(center, metric, 3.0).radius[0, 1]])

    true = np.array([2 * np.hypot(1, 0.25) + 5**0.5 * 3.25, 1.25, 1.5])
    assert bounds() == pytest.approx(true)
    coarsen(monkeypatch, contraction)
    assert (bounds() >= true * (1 + np.array([3, 3, 1]) * COARSE_UNIT)).all()


def test_the_solution_must_be_placed_for_every_value_of_the_parameters():
    boxes = Enclosure.point(np.array([[1.0, 0], [1.6, 0]]))
    steps, claim = EnclosedSteps(Model(plane(BOWL_TEXT, (-1.5, 1.5))), PPM), replace(HALVES, method=PPM)
    in_ball = replace(claim, radius=number(1.5), prox=WeakConvexity(ZERO, everywhere=True))
    in_box = replace(claim, radius=fmpq(9), prox=WeakConvexity(ZERO, everywhere=False))
    for claim in (in_ball, in_box):
        assert claim.is_limit(steps, boxes[:1]) and not claim.is_limit(steps, boxes)
    claim, steps = replace(AT_REST, overshoot=fmpq(2)), EnclosedSteps(Model(SHIFTED), REMEMBERS)
    claim._check_starts(steps, Enclosure.of(claim.center), boxes[:1])
    with pytest.raises(Rejected, match="stay there"):
        claim._check_starts(steps, Enclosure.of(claim.center), boxes)


def one_cell(half_width, node):
    return Grid.of(vector(-half_width, -half_width), vector(half_width, half_width), [[node]])


@pytest.mark.parametrize(
    ("problem", "change", "reason"),
    [
        (SQUARE, {"target": replace(HALVES, rate=number(0.24))}, "contract at this rate"),
        (SQUARE, {"steps": -1}, "a number of steps is negative"),
        (SQUARE, {"start_steps": -1}, "a number of steps is negative"),
        (BOWL, {"share": ZERO}, "no finite volume"),
        (SQUARE, {"share": -ONE}, "the share is negative"),
        (SQUARE, {"share": ONE, "cells": one_cell(0.5, CARRIED)}, "the cells are not the region's"),
        (SQUARE, {"cells": one_cell(4, OPEN)}, "no cell is carried"),
        (SQUARE, {"target": replace(HALVES, radius=None), "cells": one_cell(4, CARRIED)}, "no ball to lead to"),
    ],
)
def test_a_false_or_malformed_convergence_is_told_why(problem, change, reason):
    assert reason in refusal(problem, replace(Convergence(HALVES), **change))


def test_the_prox_of_a_convergence_needs_a_true_rho_below_eta():
    target = replace(HALVES, method=PPM, prox=WeakConvexity(ZERO, everywhere=True))

    def reason(target, rho):
        return refusal(SQUARE, Convergence(target, prox=WeakConvexity(number(rho), everywhere=False)), lemmas=True)

    assert not reason(target, 0.99) and not reason(HALVES, 5)  # GDA has no eta.
    assert "rho is not below eta" in reason(target, 1)
    assert "no proof" in reason(target, -1.1)


def test_the_steps_to_the_wider_ball_and_those_within_it_add_up():
    # One step takes the corner (4, 4) within 3 of the origin, and two more take that ball within 1.
    claim = Convergence(HALVES, decrease=Decrease(fmpq(3), 2), cells=one_cell(4, CARRIED + 1), steps=3)
    assert not refusal(SQUARE, claim) and claim.steps_from(checker_of(SQUARE), claim.cells) == 3
    assert "a cell takes more steps" in refusal(SQUARE, replace(claim, steps=2))


def test_the_final_rate_is_the_best_that_is_proved():
    claim = Convergence(replace(HALVES, rate=number(0.5)), Limit(ORIGIN, ONE, final_rate=number(0.26)))
    assert not refusal(BOWL, claim) and claim.terms(Model(BOWL)).final_rate == number(0.26)
