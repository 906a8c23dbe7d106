"""The bounds by which zeros of F are shown to exist and are counted, on fields whose answers are plain."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    COARSE_UNIT,
    ORIGIN,
    checker_of,
    coarsen,
    number,
    quiet_floats,  # noqa: F401
    refusal,
    vector,
)
from flint import fmpq
from kit import plane

import certify
from certify.algebra.rounding import exact
from certify.checker.claim import Ball
from certify.checker.theorems import stationary, stationary_cells
from certify.checker.theorems.stationary import Point, StationaryPoints, box_around, jacobian_near, points_outward
from certify.checker.theorems.stationary_cells import SmoothBox
from certify.errors import Rejected
from certify.model.model import Model

ZERO = fmpq(0)


def smooth_box(field, half_width=9):
    problem = certify.Problem(field=field, min=["x"], max=["y"])
    return SmoothBox(checker_of(problem), (vector(-half_width, half_width),) * 2)


def cell(x, y):
    return np.array([x, y], dtype=float).T[:, None]


def test_a_printed_box_holds_the_point_although_its_centre_is_rounded():
    printed = Point((fmpq(1, 3), ZERO), ZERO).to_json()
    assert abs(exact(printed["center"][0]) - fmpq(1, 3)) <= exact(printed["radius"]) < number("1e-16")


def test_a_point_far_below_zero_is_beyond_the_floats():
    with pytest.raises(Rejected, match="beyond the range of floats"):
        box_around(Model(BOWL), (-(fmpq(10) ** 400), ZERO), ZERO)


def test_an_exact_zero_must_be_one_on_every_piece():
    # At the origin, F is (-2 a, 0) for a < 0, and otherwise 0.
    problem = plane("x^2 + relu(x - a)^2 - y^2", let={"a": {"range": [-1, 1]}})
    assert "not proved to hold exactly one" in refusal(problem, StationaryPoints((Point(ORIGIN, ZERO),)))


def test_newtons_bounds_match_their_closed_forms_and_allow_for_rounding(monkeypatch):
    # With Y = I/2, Y F(0) is (1/2, 0), and the first row of I - Y J is (0, -y/2).
    smooth = smooth_box(["2*x + y^2/2 + 1", "2*y"], 1)
    jacobian = jacobian_near(smooth.model, smooth.region.box)

    def bounds():
        by_field = stationary.field_newton_bounds(smooth.model, ORIGIN, jacobian)
        return np.array([*stationary.newton_bounds(smooth, ORIGIN), *by_field])

    assert bounds() == pytest.approx(0.5)
    coarsen(monkeypatch, stationary)  # A row's sum is rounded once, and so is each `size`.
    assert (bounds() >= 0.5 * (1 + np.array([0, 1, 1, 2]) * COARSE_UNIT)).all()


def test_a_simple_zero_needs_no_formulas(monkeypatch):
    monkeypatch.setattr(stationary, "SmoothBox", None)
    assert not refusal(BOWL, StationaryPoints((Point(ORIGIN, number(0.1)),)))


def test_a_field_points_outward_from_its_own_centre():
    model = Model(plane("x^2/2 - 5*x - y^2/2", region={"x": (-9, 9), "y": (-1, 1)}))
    assert points_outward(model, Ball(vector(5, 0), fmpq(3)))


def test_taylor_forms_let_the_entries_of_the_field_cancel():
    [(jet, _)] = smooth_box(["x + y + 1", "x + y"]).pieces(*cell((-1, 1), (-1, 1)), taylor=True)
    assert np.ravel((jet.field[..., :1, :] - jet.field[..., 1:, :]).ends()) == pytest.approx(1)


def test_the_gain_inverts_the_middle_of_the_pieces_slopes():
    gain, bound = smooth_box(["2*x + 2*relu(x)", "y"]).defect(*cell((-1, 1), (-1, 1)))
    assert gain.middle[0] == pytest.approx(np.diag([1 / 3, 1])) and bound[0] == pytest.approx(np.diag([1 / 3, 0]))


def test_a_field_is_one_to_one_while_the_defect_has_spectral_radius_below_one(monkeypatch):
    # On the square of half-width w, the defect is w [[0, 4], [1/4, 0]], whose spectral radius is w.
    smooth = smooth_box(["x + 2*y^2", "y + x^2/8"])

    def is_one_to_one(w):
        return smooth.is_one_to_one(*cell((-w, w), (-w, w)))[0]

    assert is_one_to_one(0.8) and not is_one_to_one(1.01)
    smooth = smooth_box(["x + x^2/2", "y"])
    assert is_one_to_one(0.99)
    coarsen(monkeypatch, stationary_cells)
    assert not is_one_to_one(0.99)


def test_a_cell_is_joined_to_the_zero_that_is_fewest_of_its_own_widths_away(monkeypatch):
    smooth = smooth_box(["x - 8*y", "y - y^2"])
    monkeypatch.setattr(smooth, "has_no_zero", lambda lower, upper: np.zeros(len(lower), dtype=bool))
    # F folds at y = 1/2, which lies between the cell and the zero (8, 1), though that is nearer than (0, 0).
    zeros = [(vector(8, 8), vector(1, 1)), (ORIGIN, ORIGIN)]
    assert smooth.is_settled(*cell((4, 8), (0, 0.125)), zeros, ()).all()
