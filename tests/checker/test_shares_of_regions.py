"""Shares of a region's volume: never above the true share, and close to it."""

import math

import numpy as np
import pytest
from checker_kit import HALF, ONE, calls_of, coarsen, diagonal, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.checker import coverage
from certify.checker.claim import Ball
from certify.checker.coverage import box_of_starts, placed, share_of_basin, share_of_cells
from certify.checker.grid import CARRIED, OPEN, SPLIT, Grid
from certify.model.model import Model
from certify.model.region import Region

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DISC = plane("x*y", where=["x^2 + y^2 <= 1"])
UNCUT = ["x^2 + y^2 <= 9"]  # It holds on all of the boxes below.
NEARLY = 1 - fmpq(1, 10**7)


def share_of_left_half(problem):
    model = Model(problem)
    return share_of_cells(model, Grid.of(*box_of_starts(model), [[SPLIT], [CARRIED, OPEN]]))


def share_on_line(side, center, radius, norm=None):
    """The first axis of a plane, alone. With one term there is no sum to bound, so the share can be sharp."""
    model = Model(plane("x*y", side))
    model.size, model.inner_box, model.region = 1, model.inner_box[:1], Region(model.region.box[:1])
    return share_of_basin(model, Ball(vector(center), fmpq(radius)), norm)


def test_a_cell_is_inside_if_it_meets_every_inequality_and_outside_if_it_fails_one():
    model = Model(
        Problem("x @ x - y^2", "x[2]", "y", {"x": [-1, 1]}, where=["y <= x[0]"], constraints={"x": {"ball": 1}})
    )
    centres = np.array([[0.5, 0.1, 0], [0.9, 0.9, 0], [0.1, 0.1, 0.5], [0.6, 0.8, 0], [0.1, 0.1, 0.1]])
    inside, outside = placed(model, centres - 0.01, centres + 0.01)
    assert inside.tolist() == [True, False, False, False, False]
    assert outside.tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("where", [[], UNCUT])
def test_half_of_the_cells_are_half_of_a_box(where):
    assert HALF * NEARLY <= share_of_left_half(plane("x*y", where=where)) <= HALF


def test_cells_are_halved_along_the_edge_of_a_disc():
    assert 0.498 <= float(share_of_left_half(DISC)) <= 0.5


def test_halving_along_the_edge_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(coverage, "_MOST_HALVES", 400)
    calls = calls_of(monkeypatch, coverage, "placed")
    assert 0.3 < float(share_of_left_half(DISC)) < 0.5
    assert 100 < sum(len(lower) for _, lower, _ in calls[1:]) <= 400 // 2


@pytest.mark.parametrize("where", [[], UNCUT])
def test_what_rounding_adds_to_a_thin_box_is_not_counted(where):
    # The side of y is 1.5 spacings of the floats, and its cells span 2. So the open half counts as 2/3.
    problem = plane("x*y", region={"x": [-1, 1], "y": [1, "1 + 3/2^53"]}, where=where)
    assert NEARLY / 3 <= share_of_left_half(problem) <= HALF


def test_cells_whose_volume_overflows_prove_no_share():
    assert share_of_left_half(plane("x*y", region={"x": ["2^100", "2^100 + 1/10^300"], "y": [-1, 1]})) == 0


def test_a_side_that_is_no_float_does_not_shrink_the_open_cells(monkeypatch):
    coarsen(monkeypatch, coverage)
    # Four bits hold both ends, but take each side of 17/16 to be 1. So the open half counts as (17/16)^2/2.
    assert 0.43 < float(share_of_left_half(plane("x*y", side=[-1, 0.0625]))) <= 0.5


@pytest.mark.parametrize(
    ("side", "center", "radius", "weight", "truth"),
    [
        ([-4, 4], 1, 1, 1, fmpq(1, 4)),
        ([-4, 4], 0, 3, 9, fmpq(1, 4)),
        ([-4, 4], fmpq(7, 2), 1, 1, fmpq(3, 16)),
        ([-4, 4], fmpq(-7, 2), 1, 1, fmpq(3, 16)),
        ([-4, 4], 5, 1, 1, 0),
        ([-4, 4], 0, fmpq(1, 10**9), 1, fmpq(1, 4 * 10**9)),
    ],
)
def test_an_interval_has_its_share_of_a_line(side, center, radius, weight, truth):
    assert truth * NEARLY <= share_on_line(side, center, radius, diagonal(weight)) <= truth


def test_each_side_gives_a_lower_bound_without_the_allowance_for_sums(monkeypatch):
    monkeypatch.setattr(coverage, "_SUMMING_ERROR", fmpq(0))
    assert share_on_line([-4, 4], fmpq(31, 8), 1) <= fmpq(9, 64)


@pytest.mark.parametrize(
    ("side", "center", "radius", "truth"),
    [
        ([-4, 4], 0, fmpq(21, 20), fmpq(21, 80)),
        ([-4, 4], fmpq(11, 3), 1, fmpq(1, 6)),
        ([-4, 4], fmpq(-11, 3), 1, fmpq(1, 6)),
        ([-4, 4.5], 0, 1, fmpq(4, 17)),
    ],
)
def test_lengths_that_are_no_floats_round_against_the_ball(monkeypatch, side, center, radius, truth):
    coarsen(monkeypatch, coverage)
    assert truth * fmpq(9, 10) <= share_on_line(side, center, radius) <= truth


def test_a_side_that_is_lost_in_rounding_adds_nothing():
    model = Model(plane("x*y", region={"x": [0, "1/2^60"], "y": [-4, 4]}))
    assert share_of_basin(model, Ball(vector(1, 0), fmpq(2)), None) <= math.isqrt(3 * 10**6) / fmpq(4000)
    model = Model(plane("x*y", region={"x": [0, "1/2^46"], "y": [-4, 4]}))
    assert 0.3 < float(share_of_basin(model, Ball(vector(1, 0), fmpq(2)), None)) <= 3**0.5 / 4


@pytest.mark.parametrize(
    ("center", "radius", "norm", "truth"),
    [
        ((0, 0), HALF, None, fmpq(1, 8)),
        ((fmpq(1, 4), fmpq(-1, 8)), ONE, diagonal(8, 32), fmpq(1, 32)),
        ((3, 3), HALF, None, 0),
    ],
)
def test_in_a_cut_region_a_ball_has_the_share_of_the_box_within_it(center, radius, norm, truth):
    model = Model(plane("x*y", where=["x^2 + y^2 <= 100"]))
    assert truth * NEARLY <= share_of_basin(model, Ball(vector(*center), radius), norm) <= truth
