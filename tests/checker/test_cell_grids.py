"""A grid's cells tile its box, malformed grids are rejected, and a point is covered only in a carried cell."""

import numpy as np
import pytest
from basin_kit import vector
from flint import fmpq

from certify.checker import grid as grids
from certify.checker.grid import CARRIED, OPEN, SPLIT, Cells, Frame, Grid, Raster
from certify.errors import Rejected

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def grid_of(nodes, lower=(0, 0), upper=(4, 4)):
    return Grid.of(vector(*lower), vector(*upper), [np.array(nodes)])


def comb(levels):
    """The lower half is halved again at each level."""
    return [SPLIT, *[SPLIT, OPEN] * (levels - 1), CARRIED, OPEN]


@pytest.mark.parametrize(
    "grid, reason",
    [
        (grid_of([CARRIED], upper=(4, 4, 4)), "corners of different lengths"),
        (grid_of([CARRIED], upper=(4, -1)), "is empty"),
        (grid_of([CARRIED], (0, -(10**308)), (1, 10**308)), "beyond the range of floats"),
        (grid_of([CARRIED, CARRIED]), "do not tile"),
        (grid_of([SPLIT, CARRIED]), "do not tile"),
        (grid_of([SPLIT, CARRIED, CARRIED], upper=(0, 0)), "do not tile"),
        (grid_of(comb(grids.MAX_LEVELS + 1)), "do not tile"),
    ],
)
def test_a_malformed_grid_is_rejected_with_its_reason(grid, reason):
    with pytest.raises(Rejected, match=reason):
        grid.leaves  # noqa: B018


def test_a_grid_may_have_the_most_levels_or_a_box_that_is_a_point():
    assert grid_of(comb(grids.MAX_LEVELS)).leaves[0].level.max() == grids.MAX_LEVELS
    assert grid_of([CARRIED + 7], upper=(0, 0)).leaves[1].tolist() == [7]


@pytest.mark.parametrize(
    "limit, value, reason", [("MAX_NODES", 5, "more than 4 cells"), ("MAX_ENTRIES", 10, "so many")]
)
def test_a_grid_is_read_up_to_its_limits(monkeypatch, limit, value, reason):
    monkeypatch.setattr(grids, limit, value)
    assert grid_of(comb(2)).leaves[1].tolist() == [-2, 0, -2]
    monkeypatch.setattr(grids, limit, value - 1)
    with pytest.raises(Rejected, match=reason):
        grid_of(comb(2)).leaves  # noqa: B018


def test_the_path_of_a_point_interleaves_the_binary_digits_of_its_coordinates():
    places = [(i, j) for i in range(8) for j in range(8)]
    wanted = [int("".join(a + b for a, b in zip(f"{i:03b}", f"{j:03b}")), 2) for i, j in places]
    points = np.array([[i + 0.5, 3, 2 * j - 7.5] for i, j in places])
    assert Frame(vector(0, 3, -8), vector(8, 3, 8)).paths(points, 6).tolist() == wanted


def test_a_box_is_covered_only_within_one_carried_cell():
    """[2, 4] x [0, 4] and [0, 1] x [2, 4] are carried, and [0, 2] x [0, 2] and [1, 2] x [2, 4] are open."""
    grid = grid_of([SPLIT, SPLIT, CARRIED, OPEN, SPLIT, CARRIED + 3, OPEN])
    points = np.array([[i + 0.5, j + 0.5] for i in range(-1, 5) for j in range(4)])
    wanted = [2 < x < 4 or (0 < x < 1 and y > 2) for x, y in points]
    assert grid.covers(points, points + 0.25).tolist() == wanted
    assert not grid.covers(np.array([[0.5, 3.0]]), np.array([[3.0, 3.0]]))[0]


def test_a_grid_of_one_kind_of_cell_covers_all_of_its_box_or_nothing():
    lower, upper = np.array([[1.0, 1], [1, 1], [1, 1]]), np.array([[1.5, 1.5], [3, 3], [3, 5]])
    assert grid_of([SPLIT, CARRIED, CARRIED]).covers(lower, upper).tolist() == [True, True, False]
    assert not grid_of([SPLIT, OPEN, OPEN]).covers(lower, upper).any()


@pytest.mark.parametrize(
    "upper, width, is_thin",
    [((1, -1000), "1/200000000", True), ((1, -1000), "1/50000000", False), ((0, 0), f"1/{2 * 10**14}", True)]
    + [((0, 0), f"2/{10**14}", False)],
)
def test_a_frame_is_thin_if_every_side_is_rounding_beside_its_largest_coordinate(upper, width, is_thin):
    """That is 1e-11 of the coordinate, which counts as at least 0.001."""
    first, second = vector(*upper)
    assert Frame((first - fmpq(width), second), (first, second)).is_thin == is_thin


def test_a_raster_is_as_fine_as_the_cells_up_to_its_limit(monkeypatch):
    monkeypatch.setattr(grids, "RASTER_LEVELS", 4)
    assert [Raster(Frame(vector(0, 0), vector(4, 4)), levels).shape for levels in (3, 4, 5)] == [(4, 2), (4, 4), (4, 4)]


def test_a_point_on_an_edge_between_cells_that_are_left_out_is_not_held():
    raster = Raster(Frame(vector(0, 0), vector(4, 4)), 4)
    raster.leave_out(Cells(np.array([1]), np.array([0])))
    points = np.array([[1.0, 1.0], [1.0, 0.5], [3.0, 1.0]])
    assert raster.holds(raster.spans(points, points)).tolist() == [False, False, True]
