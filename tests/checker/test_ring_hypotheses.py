"""Rings of cells and of polygons, small enough to work out by hand."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    BOWL_TEXT,
    ORIGIN,
    checker_of,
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

import certify
from certify.checker.grid import CARRIED, OPEN, SPLIT, Grid
from certify.checker.theorems import cycling
from certify.checker.theorems.cycling import Cycling, has_no_solution
from certify.checker.theorems.orbit import MAX_SEGMENTS, PeriodicOrbit, is_crossed
from certify.checker.theorems.stationary import Point
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.model.model import Model


def halves(left, right):
    """The square [-1, 1]^2, cut at x = 0."""
    return Grid.of(vector(-1, -1), vector(1, 1), [[SPLIT], [left, right]])


# The rule ignores F, so it keeps to the square and never nears the stationary point (5, 0). From (3, 0) or (-3, 0), the
# square lies between the distances 2 and sqrt(17) = 4.123, and only one half of it attains each.
PROBLEM, SHRINKS = with_rule("(x - 5)^2/2 - y^2/2", "z = z/2")
RING = Cycling(SHRINKS, halves(CARRIED + 1, CARRIED + 1), vector(3, 0), vector(1.99, 4.13))
FAR = Grid.of(vector(2, 2), vector(3, 3), [[CARRIED + 2]])


@pytest.mark.parametrize("x", [3, -3])
def test_a_ring_has_the_radii_of_its_nearest_and_farthest_cells(x):
    claim = replace(RING, center=vector(x, 0))
    assert not refusal(PROBLEM, claim)
    assert "comes inside" in refusal(PROBLEM, replace(claim, radii=vector(2.01, 4.13)))
    assert "goes outside" in refusal(PROBLEM, replace(claim, radii=vector(1.99, 4.12)))


def test_distances_are_from_the_centre_and_not_its_mirror_image():
    ring = halves(OPEN, CARRIED + 1)
    problem, method = with_rule("(x - 1/2)^2/2 - y^2/2", "z = z - F(z)/2")
    # The cell [0, 1] x [-1, 1] is 2 from (3, 0), and 3 from (-3, 0).
    assert "comes inside" in refusal(problem, Cycling(method, ring, vector(3, 0), vector(2.5, 9)))


@pytest.mark.parametrize(("rounding", "reason"), [("float_above", "comes inside"), ("float_below", "goes outside")])
def test_each_rounding_counts_against_a_ring(monkeypatch, rounding, reason):
    loosen(monkeypatch, cycling, rounding)
    assert reason in refusal(PROBLEM, RING)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"method": gda(0.5, momentum=0.5)}, "says nothing of the memory"),
        ({"center": vector(3)}, "the radii are malformed"),
        ({"radii": vector(-1, 5)}, "the radii are malformed"),
        ({"radii": vector(5, 5)}, "the radii are malformed"),
        ({"starts": (FAR,) * 3}, "too many grids"),
        ({"ring": Grid.of(vector(-1, 0), vector(1, 0), [[CARRIED + 1]])}, "too many axes"),
        ({"ring": halves(OPEN, OPEN)}, "is not carried"),
        ({"ring": halves(CARRIED, CARRIED + 1)}, "is not carried"),
        ({"ring": Grid.of(vector(-1, -1), vector(-0.75, 1), [[CARRIED + 1]])}, "not proved to return"),
    ],
)
def test_a_false_or_malformed_ring_is_told_why(change, reason):
    assert reason in refusal(PROBLEM, replace(RING, **change))


def test_one_cell_with_a_stationary_point_spoils_a_ring():
    assert "may hold a stationary point" in refusal(with_rule("(x - 1/2)^2/2 - y^2/2", "z = z/2")[0], RING)
    lower = np.array([[4.0, -1], [-6, -1]])
    assert has_no_solution(Model(PROBLEM), lower, lower + 2).tolist() == [False, True]


def test_a_run_fails_from_the_ring_and_from_each_grid_of_starts():
    claim, model = replace(RING, starts=(FAR, FAR)), Model(PROBLEM)
    assert not refusal(PROBLEM, claim)
    assert [claim.fails_from(model, vector(x, x)) for x in (0.5, 1.5, 2.5)] == [True, False, True]


def test_the_printed_radii_allow_for_the_rounding_of_the_centre():
    inner, outer = replace(RING, center=(fmpq(1, 3), fmpq(0)), radii=vector(1, 2)).details()["ring"]["radii"]
    assert 1 - 1e-15 < inner < 1 and 2 < outer < 2 + 1e-15


SQUARE = vector(1, -1), vector(1, 1), vector(-1, 1), vector(-1, -1)
KITE = vector(2, 0), vector(0, 1), vector(-1, 0), vector(0, -1)


def crosses_square(field, center=ORIGIN):
    checker = checker_of(certify.Problem(field=field, min=["x"], max=["y"]))
    return is_crossed(SmoothBox(checker, (vector(-9, 9),) * 2), center, SQUARE, 1, inward=True)


def test_the_flow_is_tested_along_the_whole_of_each_edge():
    assert crosses_square(["x*(2 + y)", "y"]) and crosses_square(["x - 3", "y"], vector(3, 0))
    # Each of these flows leaves the square near one end of an upright edge.
    assert not crosses_square(["x*(1/2 + y)", "y"]) and not crosses_square(["x*(1/2 - y)", "y"])


@pytest.mark.parametrize(
    ("problem", "polygon", "splits", "reason"),
    [
        (BOWL, (*KITE[:3], vector(0, -1, 0)), 1, "corners in the plane"),
        (BOWL, KITE, MAX_SEGMENTS // 4 + 1, "too many parts"),
        (plane(BOWL_TEXT, (-9, 9), constraints={"x": [-1.5, 1.5]}), KITE, 1, "the ball leaves"),
    ],
)
def test_a_malformed_orbit_is_told_why(problem, polygon, splits, reason):
    assert reason in refusal(problem, PeriodicOrbit(ORIGIN, polygon, (), "", splits))


@pytest.mark.parametrize(
    ("x", "radius", "inside"), [(1.5, 0, True), (-1.5, 0, False), (-0.5, 0.24, True), (-0.5, 0.26, False)]
)
def test_a_box_is_in_the_hole_only_with_all_its_corners(x, radius, inside):
    claim = PeriodicOrbit(ORIGIN, SQUARE, (), "", 1, inner=KITE)
    assert claim._is_in_hole(Point(vector(x, 0), number(radius))) == inside
