"""Enclosed steps and carried cells hold what plain loops compute from points in the boxes."""

import loops
import numpy as np
import pytest
from kit import plane

import certify
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric, spectral_norm
from certify.checker.grid import Cells, Frame, Raster
from certify.checker.transport import CarriedCells
from certify.methods.method import Method
from certify.methods.settings import read_settings
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps, FloatSteps
from certify.problem import parse_number

GAME = "x^2/2 + sin(2*x)*y + x*y - y^2/4"
FIELD = loops.planar(lambda x, y: (x + 2 * np.cos(2 * x) * y + y, y / 2 - np.sin(2 * x) - x))
SETTINGS = [
    ("gda", {"step": 0.1, "momentum": 0.5}),
    ("agda", {"step": 0.1, "step_max": 0.2, "inner_steps": 4}),
    ("egm", {"step": 0.3, "lambda": 0.5}),
    ("ogda", {"step": 0.1}),
]
NONSMOOTH = [
    ("", {}, None),
    ("", {"constraints": {"x": [0.25, 2], "y": [-2, 0.5]}}, loops.clip([0.25, -2], [2, 0.5])),
    (" + abs(x)/2 - abs(y)/4", {}, loops.soft_threshold([0.5, 0.25])),
]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def steps_for(problem, name, settings):
    return EnclosedSteps(Model(problem), Method.of(name, read_settings(settings)))


@pytest.mark.parametrize("name, settings", SETTINGS)
@pytest.mark.parametrize("extra, keys, prox", NONSMOOTH)
@pytest.mark.parametrize("cells, width", [(12, 1e-6), (1, 1e-13)])
def test_a_carried_cell_holds_the_iterates_of_its_points(name, settings, extra, keys, prox, cells, width):
    rng, steps = np.random.default_rng(0), steps_for(plane(GAME + extra, **keys), name, settings)
    centers = rng.uniform(0.3, 0.45, (cells, 2)) * [4, 1]
    points = centers + width * np.clip(rng.uniform(-2, 2, (30, cells, 2)), -1, 1)
    moving = CarriedCells(steps, centers - width, centers + width, np.eye(2 * steps.method.slots))
    run = loops.iterates(FIELD, points, name, prox=prox, **settings)
    for _ in range(25):
        moving.advance()
        lower, upper = (ends[:, :2] for ends in moving.bundle.ends())
        z = next(run)
        assert ((lower - 1e-15 <= z) & (z <= upper + 1e-15)).all()
    assert (upper - lower).max() < 2000 * width


@pytest.mark.parametrize(
    "objective, constraint",
    [
        ("sumsq(x)*y + x[0]*x[1] - y^2", "simplex"),
        ("sumsq(x)*y + x[0]*x[1] - y^2", {"ball": 0.7}),
        ("sumsq(x) + relu(x[0] + x[1] - 0.3) + abs(x[2]) + x[0]*y - y^2", [-1, 1]),
    ],
)
def test_the_mean_value_form_holds_across_the_edges_of_constraints(objective, constraint):
    problem = certify.Problem(objective, ["x[3]"], ["y"], constraints={"x": constraint})
    rng, steps = np.random.default_rng(1), steps_for(problem, "egm", {"step": 0.2})
    boxes = Enclosure(rng.uniform(-0.8, 0.8, (300, 4)), 10 ** rng.uniform(-4, -0.5, (300, 1)))
    image, floats = steps.step(boxes), FloatSteps(steps.model, steps.method)
    assert np.isfinite(image.jacobian.radius).all(axis=(1, 2)).mean() > 0.6
    for _ in range(10):
        offsets = boxes.radius * np.clip(rng.uniform(-2, 2, boxes.shape), -1, 1)
        predicted = image.center + (image.jacobian @ Enclosure.point(offsets[..., None]))[..., 0]
        assert not (np.abs(floats.step(boxes.middle + offsets) - predicted.middle) > predicted.radius + 1e-12).any()


@pytest.mark.parametrize("objective", ["log(x) - y^2", "x/x + x^2 - y^2", "-abs(x) - y^2", "abs(x)*y"])
def test_nothing_is_known_of_a_box_where_the_objective_is_undefined_or_rough(objective):
    steps = steps_for(plane(objective, side=(0.5, 1)), "gda", {"step": 0.1})
    image = steps.step(Enclosure(np.array([[0.7, 0.7], [0.05, 0.7]]), np.full((2, 2), 0.1)))
    assert np.isfinite(image.over(np.full((2, 2), 0.1)).radius).all(axis=1).tolist() == [True, False]


def test_lengths_and_gains_bound_those_in_floats():
    rng = np.random.default_rng(2)
    for size in (1, 3, 20):
        root = rng.normal(size=(size, size)) + 3 * np.eye(size)
        norm, matrix, vector = root.T @ root, rng.normal(size=(size, size)), rng.normal(size=size)
        metric, wide = Metric(size, (norm + norm.T) / 2), Enclosure(matrix[None], np.full((1, size, size), 0.01))
        gain = np.linalg.norm(root @ matrix @ np.linalg.inv(root), 2)
        assert gain <= metric.gain(Enclosure.point(matrix[None]))[0] <= gain * (1 + 1e-6)
        assert 1 <= metric.length(Enclosure.point(vector[None]))[0] / np.linalg.norm(root @ vector) <= 1 + 1e-6
        assert spectral_norm(wide)[0] >= np.linalg.norm(matrix + 0.01 * np.sign(matrix), 2)
        assert np.abs(np.linalg.inv(root) - Enclosure.point(root).inverse().middle).max() < 1e-12


@pytest.mark.parametrize("norm", [[[1, 2], [2, 1]], [[1, 1], [0, 1]], [[1, 1], [1, 1]], [[1]]])
def test_a_matrix_that_is_no_norm_is_rejected(norm):
    with pytest.raises(certify.Rejected):
        Metric(2, np.array(norm, dtype=float))


def test_a_raster_holds_a_box_exactly_when_it_meets_no_cell_that_was_left_out():
    rng, frame = np.random.default_rng(3), Frame(*(tuple(map(parse_number, c)) for c in ([-1, 0.1], [2, 0.8])))
    raster, levels = Raster(frame, 7), rng.integers(4, 8, 6)
    gone = Cells(levels, rng.integers(0, 2**levels))
    raster.leave_out(gone)
    lower = rng.uniform([-1.2, 0], [2, 0.8], (3000, 2))
    upper, (first, last) = lower + rng.uniform(0, [0.4, 0.1], (3000, 2)), frame.ends(gone)
    meets = ((lower[:, None] < last) & (first < upper[:, None])).all(axis=2).any(axis=1)
    inside = (lower >= [-1, 0.1]).all(axis=1) & (upper <= [2, 0.8]).all(axis=1)
    assert (raster.holds(raster.spans(lower, upper)) == inside & ~meets).all() and 300 < meets.sum() < 2700
