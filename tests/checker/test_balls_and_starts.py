"""Balls, the starts that a guarantee covers, and how balls are printed."""

import numpy as np
import pytest
from checker_kit import HAIR, HALF, ONE, coarsen, diagonal, vector
from flint import fmpq
from kit import plane

from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric
from certify.checker import claim
from certify.checker.claim import Ball, Guarantee, Terms, Trap
from certify.checker.geometry import ball_region, bounding_box, length_above
from certify.checker.phrases import printable_ball
from certify.checker.transport import Bundle
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
BOWL = Model(plane("x^2/2 - y^2/2", side=None))
BALL = Ball(vector(10, 0), ONE)


class Covering(Guarantee, frozen=True):
    basin: object

    def terms(self, model):
        return Terms("gda", "", {"step": HALF}, self.basin, HALF)


@pytest.mark.parametrize("norm", [None, diagonal(1, 1)])
@pytest.mark.parametrize(("low", "high", "holds"), [(9, 11, True), (9 - HAIR, 10, False), (10, 11 + HAIR, False)])
def test_a_ball_holds_a_box_exactly_up_to_its_edge(norm, low, high, holds):
    assert BALL.holds_box(vector(low, 0), vector(high, 0), norm) == holds


def test_cells_are_measured_from_the_centre_of_the_ball():
    centres = np.array([[10.0, 0], [-10, 0], [10.95, 0]])
    assert BALL.holds_cells(centres - 0.1, centres + 0.1).tolist() == [True, False, False]


def test_a_radius_that_is_no_float_rounds_inward(monkeypatch):
    coarsen(monkeypatch, claim)
    points, center, radius = np.array([[0.99, 0], [1.06, 0]]), vector(0, 0), fmpq(21, 20)
    assert Ball(center, radius).holds_cells(points, points).tolist() == [True, False]
    assert Trap(center, Metric(2), radius).holds(Bundle.of(Enclosure.point(points))).tolist() == [True, False]


def test_a_ball_of_no_radius_covers_not_even_its_centre():
    assert Covering(BALL).covers_start(BOWL, BALL.center)
    assert not Covering(Ball(BALL.center, fmpq(0))).covers_start(BOWL, BALL.center)


def test_a_global_guarantee_covers_every_finite_cell():
    lower, upper = np.array([[0, 1e308], [0, 0], [0, 0]]), np.array([[1, 1.5e308], [1, np.inf], [1, np.nan]])
    assert Covering("everywhere").covers_cells(BOWL, lower, upper).tolist() == [True, False, False]


def test_a_point_is_the_limit_only_if_every_box_that_may_hold_it_is_covered():
    steps, boxes = EnclosedSteps(BOWL, Method.of("gda", {"step": HALF})), Enclosure.point([[0, 0], [2, 0]])
    guarantee = Covering(Ball(vector(0, 0), ONE))
    assert guarantee.is_limit(steps, boxes[:1]) and not guarantee.is_limit(steps, boxes)


def test_an_irrational_length_is_rounded_up():
    assert 2 <= length_above(vector(1, 1)) ** 2 <= 2 + fmpq(1, 10**14)


def test_the_box_around_an_ellipse_holds_its_tips():
    (low, high), _ = bounding_box(BOWL, Ball(vector(0, 0), ONE), diagonal(1 / (1 + HAIR), 1))
    assert low == -high and 1 + HAIR <= high**2 <= 1 + fmpq(1, 10**7)


def test_the_region_of_a_ball_is_about_its_centre():
    (margin,) = ball_region(BOWL, BALL).where
    assert [BOWL.value_at(margin, vector(x, 0))[0] for x in (9, 10, 11, 12)] == [0, 1, 0, -3]


def test_a_printed_ball_gives_up_the_distance_to_its_printed_centre():
    digits, radius = printable_ball(Ball(vector(fmpq(1, 3), 0), ONE), diagonal(2, fmpq(1, 100)))
    squared_distance = 2 * (fmpq(1, 3) - fmpq(333333, 10**6)) ** 2
    assert digits == 6 and squared_distance <= (1 - radius) ** 2 <= squared_distance * fmpq(101, 100)
