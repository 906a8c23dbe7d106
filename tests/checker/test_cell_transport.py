"""Carried sets hold their images, steps are counted in full, and the work is priced by what it takes."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from flint import fmpq
from kit import plane

import certify
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric
from certify.checker import transport
from certify.checker.grid import CARRIED, OPEN, RASTER_AXES, SPLIT, Grid, Raster
from certify.checker.transport import Bundle, CarriedCells, carried, chunks, is_affordable, step_cost, steps_to_reach
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model import stepping
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps, Image

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def gda(problem, step=fmpq(1)):  # noqa: B008
    return EnclosedSteps(Model(problem), Method.of("gda", {"step": step}))


def test_the_distance_to_a_bundle_adds_its_centre_its_sides_and_its_ellipsoid():
    """All three lie along (3, 4), so the farthest point is at their sum."""
    along = np.array([[[3.0], [4.0]]])
    bundle = Bundle(np.array([[4.0, 5.0]]), 2 * along, 16 * along @ along.mT)
    assert 35 <= bundle.distance(Enclosure.point([1.0, 1.0]), Metric(2))[0] < 35 + 1e-9


def test_the_spare_of_a_bundle_is_far_above_rounding_and_still_small():
    for bundle in (Bundle(np.zeros((1, 1)), np.full((1, 1, 1), a), np.full((1, 1, 1), 1 - a)) for a in (0.0, 1.0)):
        assert 1 + 1e-7 < bundle.with_spare().radius[0, 0] < 1 + 1e-5


@pytest.mark.parametrize("spread, error", [(0, 1), (0.5, 0.5), (1, 0)])
def test_a_map_into_a_longer_state_holds_every_corner_of_its_error(spread, error):
    """The segment [-1, 1] goes to the diagonal of four coordinates, each with an error of up to 1."""
    image = Image(Enclosure(np.zeros((1, 4)), np.array(error)), Enclosure(np.ones((1, 4, 1)), np.array(spread)))
    shape = Bundle(np.zeros((1, 1)), np.zeros((1, 1, 0)), np.ones((1, 1, 1))).mapped(image, np.eye(4)).shape[0]
    corners = 1 + np.array(list(product((-1, 1), repeat=4)))
    assert 0.8 < (corners @ np.linalg.inv(shape) * corners).sum(axis=1).max() <= 1


@pytest.mark.parametrize(
    "center, radius, is_thin",
    [([1, -1000], 5e-7, True), ([1, -1000], 2e-6, False), ([0, 0], 5e-13, True), ([0, 0], 2e-12, False)],
)
def test_a_cell_needs_no_parallelotope_if_it_is_thin_beside_its_largest_coordinate(center, radius, is_thin):
    """That is 1e-9 of the coordinate, which counts as at least 0.001."""
    bundle = Bundle.of(Enclosure(np.array([center], float), np.array(radius)))
    assert bundle.generators.shape[2] == (0 if is_thin else 2)


def watched(steps):
    """The list of the batches of boxes that are enclosed from now on."""
    asked, step = [], steps.step
    steps.step = lambda boxes: asked.append(boxes) or step(boxes)
    return asked


@pytest.mark.parametrize("objective", ["-9*x^2/2 - y^2/4", "x^2/4 - y^2/4"])
def test_every_step_of_a_thin_cell_is_enclosed_on_a_box_that_holds_it(objective):
    steps, radius = gda(plane(objective)), np.array([[1e-40, 1e-60]])
    asked, moving = watched(steps), CarriedCells(steps, -radius, radius, np.eye(2))
    for _ in range(24):
        before = moving.bundle.radius
        moving.advance()
        assert (before <= asked[-1].radius).all()


def test_only_a_lone_thin_cell_takes_its_steps_in_batches_which_double():
    for count, radius, wanted in [(1, 1e-13, [1, 1, 1, 4, 8, 16]), (2, 1e-13, [2] * 31), (1, 0.1, [1] * 31)]:
        steps, centers = gda(plane("x^2 - y^2"), fmpq(1, 100)), np.ones((count, 2))
        asked, moving = watched(steps), CarriedCells(steps, centers - radius, centers + radius, np.eye(2))
        for _ in range(31):
            moving.advance()
        assert [len(boxes.middle) for boxes in asked] == wanted


def test_cells_of_another_dimension_are_rejected():
    with pytest.raises(Rejected, match="wrong dimension"):
        next(carried(gda(plane("x*y")), Grid.of((fmpq(0),), (fmpq(1),), [[CARRIED]]), np.eye(2)))


def scripted_steps(monkeypatch, cells, size=1):
    """The cells are [i, i + 1], each with its steps and the place where it lands. The goal is below 0."""
    depth = (len(cells) - 1).bit_length()
    nodes = [CARRIED + count for count, _ in cells] + [OPEN] * (2**depth - len(cells))
    grid = Grid.of((fmpq(0),) * size, (fmpq(2**depth),) * size, [[SPLIT] * (2**depth - 1), nodes])
    places = np.array([[place] * size for _, place in cells], float)
    ends = Bundle.of(Enclosure(places, np.array(0.1)))
    monkeypatch.setattr(transport, "carried", lambda *_: [(np.arange(len(cells)), ends, np.ones(len(cells), bool))])
    steps = SimpleNamespace(method=SimpleNamespace(memory={}))
    return steps_to_reach(steps, grid, lambda bundle: bundle.center[:, 0] < 0, np.eye(size))


@pytest.mark.parametrize(
    "cells, total",
    [
        ([(2, -1), (5, 0.5), (7, 1.5)], 14),
        ([(2, -1), (0, 0.5)], 3),
        ([(40, -1), (41, -1), (5, 1.5)], 46),
    ],
)
def test_the_steps_add_up_along_cells_that_land_in_one_another(monkeypatch, cells, total):
    assert scripted_steps(monkeypatch, cells) == total


def test_cells_that_land_only_in_one_another_are_rejected(monkeypatch):
    with pytest.raises(Rejected, match="not proved to arrive"):
        scripted_steps(monkeypatch, [(2, -1), (5, 2.5), (7, 1.5)])


def test_totals_that_are_close_share_a_raster_and_are_overstated_by_little(monkeypatch):
    rasters, leave_out = [], Raster.leave_out
    monkeypatch.setattr(Raster, "leave_out", lambda *arguments: rasters.append(leave_out(*arguments)))
    assert 1105 <= scripted_steps(monkeypatch, [*((1000 + i, -1) for i in range(101)), (5, 100.5)]) <= 1.03 * 1105
    assert len(rasters) < 10


def test_a_cell_may_land_in_another_only_in_few_variables(monkeypatch):
    assert scripted_steps(monkeypatch, [(2, -1), (5, 0.5)], RASTER_AXES) == 7
    with pytest.raises(Rejected, match="not proved to arrive"):
        scripted_steps(monkeypatch, [(2, -1), (5, 0.5)], RASTER_AXES + 1)


def priced(update, size, cost=1, **keys):
    """Steps of this rule on a model of which only the size and the cost of F are known."""
    problem = certify.Problem("x*y", ["x"], ["y"], method={"update": update, **keys})
    model = SimpleNamespace(size=size, field=SimpleNamespace(cost=cost))
    return SimpleNamespace(model=model, method=Method.of("custom", {}, problem))


GRADIENT = ["z = z - F(z)"]
MEMORY = {"update": ["z = z - F(z) + m", "m = z"], "memory": {"m": "z"}}


def test_a_step_costs_at_least_its_products_of_matrices():
    assert step_cost(priced(GRADIENT, 100)) >= 100**3 and step_cost(priced(size=100, **MEMORY)) >= 8 * 200**3


def test_each_call_costs_a_jacobian_of_the_state_and_a_derivative_of_f_for_each_variable():
    assert step_cost(priced(GRADIENT * 2, 100)) - step_cost(priced(GRADIENT, 100)) >= 10 * 100**2
    assert step_cost(priced(GRADIENT, 100, cost=1001)) - step_cost(priced(GRADIENT, 100)) >= 1000 * 100


def work(steps, cells):
    return transport._work(steps, steps.method.step, np.ones(cells, dtype=np.int64))


# Both make 20 projections. The second's arguments have 190 more terms.
PROJECTIONS, SUMS = ["z = project(z)"] * 20, ["z = z + project(z)"] * 20


def test_a_long_rule_costs_a_product_for_each_projection_and_a_sum_for_each_term(monkeypatch):
    monkeypatch.setattr(transport, "_CALL_OVERHEAD", 0)
    monkeypatch.setattr(transport, "_TERM_OVERHEAD", 0)
    assert work(priced(PROJECTIONS, 100), 1) >= 20 * 100**3
    assert work(priced(SUMS, 100), 1) - work(priced(PROJECTIONS, 100), 1) >= 190 * 2 * 100**2


def test_each_term_has_an_overhead_however_small_the_state():
    assert work(priced(SUMS, 2), 1) - work(priced(PROJECTIONS, 2), 1) >= 190 * transport._TERM_OVERHEAD


@pytest.mark.parametrize("entries", [1, 2**23])
def test_every_batch_that_will_be_enclosed_is_charged_its_overhead(monkeypatch, entries):
    """Cells go in chunks, and a chunk is enclosed one box at a time if the Jacobians are allowed few entries."""
    monkeypatch.setattr(transport, "_CALL_OVERHEAD", 1e15)
    monkeypatch.setattr(stepping, "_BATCH_ENTRIES", entries)
    batches = 1000 if entries == 1 else len(list(chunks(1000, 100)))
    assert batches <= work(priced(size=50, **MEMORY), 1000) / 1e15 <= batches + 2


def test_cells_are_affordable_up_to_the_limit_and_those_at_rest_count(monkeypatch):
    steps = priced(GRADIENT, 2)
    monkeypatch.setattr(transport, "MAX_WORK", work(steps, 1000))
    assert is_affordable(steps, np.zeros(1000, np.int64)) and not is_affordable(steps, np.zeros(1001, np.int64))


def test_the_calls_that_make_the_first_memory_are_priced_too(monkeypatch):
    steps = priced(MEMORY["update"], 2, memory={"m": "F(F(F(z)))"})
    monkeypatch.setattr(transport, "MAX_WORK", 2 * work(steps, 1))
    assert is_affordable(priced(size=2, **MEMORY), np.ones(1, np.int64))
    assert not is_affordable(steps, np.ones(1, np.int64))
