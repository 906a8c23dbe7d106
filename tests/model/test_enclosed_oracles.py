"""Enclosures of projections and proximal steps hold the closed forms, and are no wider than they need be."""

from types import SimpleNamespace

import numpy as np
import pytest
from flint import fmpq
from kit import plane
from scipy.optimize import brentq

import certify
from certify.algebra.enclosure import Enclosure
from certify.errors import Unsupported
from certify.methods.method import Method
from certify.model import stepping
from certify.model.model import Model
from certify.model.projection import Projection
from certify.model.stepping import EnclosedSteps, ProxAtRest, ProxDomain, signal_entries

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def boxes(middles, radius=0.0):
    return Enclosure(np.array(middles, dtype=float), np.array(radius, dtype=float))


def is_tight(found, wanted, width=1e-12):
    return (np.abs(found.middle - wanted) <= found.radius + 1e-15).all() and found.radius.max() < width


def projection_of(objective, **constraints):
    return Projection(Model(certify.Problem(objective, ["x[2]"], ["y"], constraints=constraints)))


def test_a_kink_holds_its_coordinate_at_its_corner():
    found, _ = projection_of("5*relu(2*x[0] - 3)").enclose(boxes([[4, 4, 4]]), boxes([1, 1, 1]))
    assert is_tight(found, [[1.5, 4, 4]])


def test_two_kinks_in_one_coordinate_both_move_it():
    found, _ = projection_of("relu(x[0]) + 2*relu(x[0] - 1)").enclose(boxes([[9, 4, 4]]), boxes([1, 1, 1]))
    assert is_tight(found, [[6, 4, 4]])


def test_the_gradient_of_the_kinks_is_unknown_on_a_box_that_touches_any_one():
    found = projection_of("relu(x[0]) + 2*relu(x[1])").kink_gradient(boxes([[1, 1, 0], [1, 0, 0]], 0.5))
    assert is_tight(found[0], [1, 2, 0]) and np.isnan(found.middle[1]).all()


def test_nothing_is_known_of_the_projection_of_a_box_with_an_unknown_side():
    found, slope = projection_of("x[0]*y", x=[0, 1]).enclose(boxes([[2, 2, np.nan]]), None)
    assert np.isnan(found.middle).all() and np.isnan(slope.times(Enclosure.point(np.eye(3)[None])).middle).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_box_outside_a_ball_has_a_small_projection(sign):
    box = boxes([[3 * sign, 4 * sign, 0]], 1e-6)
    found, slope = projection_of("x[0]*y", x={"ball": 1}).enclose(box, None)
    assert is_tight(found, [[0.6 * sign, 0.8 * sign, 0]], 1e-5)
    wanted = [[0.64 / 5, -0.48 / 5, 0], [-0.48 / 5, 0.36 / 5, 0], [0, 0, 1]]
    assert is_tight(slope.times(Enclosure.point(np.eye(3)[None])), wanted, 1e-5)


def test_a_box_that_reaches_into_a_ball_has_the_slope_of_its_inside_too():
    _, slope = projection_of("x[0]*y", x={"ball": 1}).enclose(boxes([[2, 0, 0]], [1.5, 0, 0]), None)
    low, high = slope.times(Enclosure.point(np.eye(3)[None]))[0, 1, 1].ends()
    assert low <= 1 / 3.5 and high >= 1


def ppm(problem, eta, domain):
    return EnclosedSteps(Model(problem), Method.of("ppm", {"eta": eta}), domain)


def everywhere(rho):
    return ProxDomain(rho, np.full(2, -np.inf), np.full(2, np.inf))


@pytest.mark.parametrize(
    "problem, rho",
    [
        (plane("x^2 - y^2"), fmpq(2)),
        (plane("x^2 - y^2"), fmpq(3)),
        (plane("x^2 - y^2", constraints={"x": [0, 1]}), fmpq(0)),
        (plane("x^2 - y^2 + abs(x)"), fmpq(0)),
    ],
)
def test_a_prox_is_enclosed_only_if_it_is_smooth_and_rho_is_below_eta(problem, rho):
    with pytest.raises(Unsupported, match="only enclosed where rho < eta"):
        ppm(problem, fmpq(2), everywhere(rho)).step(boxes([[1, 1]]))


def test_an_enclosed_prox_corrects_a_poor_guess():
    """F(w) = 2w, so at eta = 4 the prox is two thirds of the point."""
    steps = ppm(plane("x^2 - y^2"), fmpq(4), everywhere(fmpq(0)))
    steps.floats = SimpleNamespace(subproblem=SimpleNamespace(solve=lambda points, _: points))
    image = steps.step(boxes([[3, -6]], 0.5))
    assert is_tight(image.center, [[2, -4]]) and is_tight(image.jacobian, np.eye(2) * 2 / 3)


def test_the_slopes_of_a_prox_do_not_suffer_from_a_loose_rho():
    """The prox of x solves w + w^3 = x, with slope 1/(1 + 3 w^2). This rho alone would allow 40 times its range."""
    slopes = [1 / (1 + 3 * brentq(lambda w, x=x: w + w**3 - x, 0, 2) ** 2) for x in (2.001, 1.999)]
    image = ppm(plane("x^4/4 - y^2/2"), fmpq(1), everywhere(fmpq(9, 10))).step(boxes([[2, 0]], [0.001, 0]))
    low, high = image.jacobian[0, 0, 0].ends()
    assert low <= slopes[0] < slopes[1] <= high and high - low < 1.5 * (slopes[1] - slopes[0])


@pytest.mark.parametrize(
    "extra, constraints, wanted",
    [
        ("", {}, [0.2, 0.2]),
        (" + x", {"x": [0, 1]}, [0, 0.2]),
        (" + x/2 + abs(x)", {}, [0, 0.2]),
        (" - y/2 - abs(y)", {}, [0.2, 0]),
    ],
)
def test_at_rest_a_prox_has_no_slope_in_a_coordinate_that_is_held(extra, constraints, wanted):
    """The origin is the KKT point, and a free coordinate has slope eta/(eta + 1)."""
    origin, problem = boxes([[0, 0]], 1e-20), plane("x^2/2 - y^2/2" + extra, constraints=constraints)
    assert is_tight(ppm(problem, fmpq(1, 4), ProxAtRest(origin)).step(origin).jacobian, np.diag(wanted))


def custom(update, **keys):
    problem = plane("x^2 - y^2", method={"update": update, **keys})
    return Model(problem), Method.of("custom", {}, problem)


def test_a_weight_is_refused_only_if_its_size_is_too_small_for_floats():
    steps, least = EnclosedSteps(*custom(["z = z - F(z)"])), fmpq(1, 10**250)
    assert steps.vector((-least, fmpq(0))).middle.tolist() == [-1e-250, 0]
    with pytest.raises(Unsupported, match="too small for floating point"):
        steps.vector((fmpq(1), -least / 2))


@pytest.mark.parametrize(
    "calls, size, columns", [(1, 4, 4), (2, 4, 4), (3, 4, 8), (6, 4, 20), (6, 128, 640), (6, 129, 129)]
)
def test_all_calls_but_the_last_two_get_columns_of_their_own_up_to_a_limit(calls, size, columns):
    assert signal_entries(custom(["z = z - F(z)/8"] * calls)[1].step, size) == size * columns


def test_the_jacobians_of_a_step_are_refused_past_their_limit(monkeypatch):
    """The signals are z, its memory and the calls. Each has a Jacobian of 2 by 4 entries."""
    model, method = Model(plane("x*y")), Method.of("gda", {"step": fmpq(1, 8), "momentum": fmpq(1, 2)})
    entries = (2 + len(method.step.calls)) * 2 * 4
    monkeypatch.setattr(stepping, "_MOST_ENTRIES", entries)
    assert EnclosedSteps(model, method).step(boxes([[1, 1, 1, 1]])).jacobian.shape == (1, 4, 4)
    monkeypatch.setattr(stepping, "_MOST_ENTRIES", entries - 1)
    with pytest.raises(Unsupported, match="too large to enclose"):
        EnclosedSteps(model, method)
