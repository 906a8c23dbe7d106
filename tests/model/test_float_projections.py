"""The proximal map of constraints and kinks in floats, the mirror step, and projected starts, against closed forms."""

import math

import numpy as np
import pytest
from basin_kit import vector
from flint import fmpq
from kit import plane

import certify
from certify.errors import StepFailed
from certify.model import nonsmooth
from certify.model.mirror import Mirror
from certify.model.model import Model
from certify.model.nonsmooth import Nonsmooth
from certify.model.starts import projected

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def model_of(objective, size, constraint=None):
    constraints = {"x": constraint} if constraint else {}
    return Model(certify.Problem(objective, [f"x[{size}]"], ["y"], constraints=constraints))


def chain(size, shift=0):
    """One-sided total variation. Without shifts, a long enough proximal step takes a falling x to its mean."""
    return " + ".join(f"relu(x[{i}] - x[{i + 1}] + {shift * (i % 2)})" for i in range(size - 1))


def test_each_player_shrinks_by_its_own_step():
    kinks = Nonsmooth(model_of("relu(x[0]) + relu(x[1]) - relu(y)", 2))
    assert kinks.prox(np.full((1, 3), 5.0), (1.0, 3.0)).tolist() == [[4, 4, 2]]


def test_the_gradient_of_the_kinks_has_their_weights():
    kinks = Nonsmooth(Model(plane("3*relu(x - 1) - 5*relu(y + 1)")))
    assert kinks.kink_gradient(np.array([[2.0, 0], [0, -2], [2, -1]])).tolist() == [[3, 5], [0, 0], [3, 0]]


@pytest.mark.parametrize("lower, upper, kept", [([-2, -2], [2, 2], True), ([-2, -2], [2, 0.5], False)])
def test_a_ball_gives_way_to_a_box_only_if_the_box_cuts_it(lower, upper, kept):
    boxed = Nonsmooth(model_of("sumsq(x)*y", 2, {"ball": 1})).within(np.array([*lower, -1]), np.array([*upper, 1]))
    assert boxed.project(np.array([[3.0, 4, 7]]))[0] == pytest.approx([0.6, 0.8, 1] if kept else [1, 0.5, 1])


@pytest.mark.parametrize("constraint", [None, [-0.5, 0.5], {"ball": 0.7}, "simplex"])
def test_the_slope_of_a_prox_is_its_difference_quotient(constraint):
    kinks = Nonsmooth(model_of("abs(x[0] - 2*x[1]) + relu(x[2] - 9) + relu(x[2] - 0.3) - abs(y)", 3, constraint))
    points, steps, width = np.random.default_rng(0).normal(size=(12, 4)), (0.25, 0.5), 1e-6
    ahead, behind = (kinks.prox(points[:, None] + sign * width * np.eye(4), steps) for sign in (1, -1))
    assert kinks.slope(points, steps) == pytest.approx((ahead - behind).mT / (2 * width), abs=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_chain_of_kinks_settles_at_the_accelerated_rate(monkeypatch, scale):
    """The dual has condition number cot(pi/2n)^2, and momentum gains a factor e in about its root of steps."""
    size = 16
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", int(1.3 * 36 / math.tan(math.pi / (2 * size))))
    points = scale * np.array([[*np.linspace(-9, -11, size), -10]])
    found = Nonsmooth(model_of(f"{chain(size)} - relu(y)", size)).prox(points, (100.0 * scale, 1.0))
    assert found[0] / scale == pytest.approx([-10] * (size + 1), abs=1e-11)


def test_multipliers_far_larger_than_the_point_do_not_keep_the_kinks_from_settling(monkeypatch):
    """The two kinks nearly oppose each other, so it takes a large multiple of each to bring x to their corner at 0."""
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 4000)
    kinks = Nonsmooth(model_of("relu(x[0] + x[1]/30) + relu(x[1]/20 - x[0]) - relu(y)", 2))
    points = np.random.default_rng(0).uniform([-0.1, 1, -1], [0.1, 2, 0], (40, 3))
    assert kinks.prox(points, (1000.0, 1.0)) == pytest.approx(points * [0, 0, 1], abs=1e-10)


def test_a_kink_across_many_variables_settles(monkeypatch):
    """The prox is the projection onto the plane on which the two halves of x have equal sums."""
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 10)
    normal = np.repeat([1, -1, 0], [150, 150, 1])
    points = np.random.default_rng(0).uniform(0.9, 1.1, (200, 301)) + normal / 20
    found = Nonsmooth(model_of("relu(sum(x[0:150]) - sum(x[150:300]))", 300)).prox(points, (1.0, 1.0))
    assert np.abs(found - (points - np.outer(points @ normal / 300, normal))).max() < 1e-13


def test_kinks_that_are_nearly_orthogonal_settle_nearly_as_fast_as_without_momentum(monkeypatch):
    """A plain step leaves less than a fifth of the error, so 22 of them would do. A distant kink costs no accuracy."""
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 24)
    kinks = Nonsmooth(model_of("abs(x[0]) + abs(x[1] + x[0]/10) - relu(y - 1e12)", 2))
    assert np.abs(kinks.prox(np.array([[1.0, 2, 0]]), (10.0, 1.0))).max() < 1e-13


def test_large_offsets_do_not_keep_the_kinks_from_settling(monkeypatch):
    """From 0, every kink ends at its corner, where x[i + 1] - x[i] is its shift, and the mean stays 0."""
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 500)
    wanted = np.cumsum([0, *(1000 * (i % 2) for i in range(6))])
    found = Nonsmooth(model_of(chain(7, 1000), 7)).prox(np.zeros((1, 8)), (1e5, 1.0))
    assert found[0, :7] == pytest.approx(wanted - wanted.mean(), abs=1e-9)


@pytest.mark.parametrize("start", [0, 1e-4, -1e-3])
def test_kinks_on_a_simplex_settle_from_a_point_near_the_origin(monkeypatch, start):
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 500)
    kinks = Nonsmooth(model_of("abs(x[0] - 1.01*x[1]) + abs(x[1] - 0.98*x[2])", 3, "simplex"))
    wanted = np.array([1.01 * 0.98, 0.98, 1])
    assert kinks.prox(np.full((1, 4), start), (1.0, 1.0))[0, :3] == pytest.approx(wanted / wanted.sum(), abs=1e-13)


def test_a_prox_that_does_not_settle_says_so(monkeypatch):
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 3)
    with pytest.raises(StepFailed, match="did not settle"):
        Nonsmooth(model_of(chain(5), 5)).prox(np.array([[5.0, 4, 3, 2, 1, 0]]), (100.0, 1.0))


def mirror_step(points, moves):
    """p and t belong to the min player, whose step is 1, and q to the max player, whose step is 3."""
    objective, simplices = "sum(xlogx(p)) - sum(xlogx(q)) + t*q[0]", dict.fromkeys("pq", "simplex")
    model = Model(certify.Problem(objective, ["p[2]", "t"], ["q[2]"], constraints=simplices))
    return Mirror(model, lambda rows: rows).step(np.array(points, float), np.array(moves, float), (1.0, 3.0))


def test_a_mirror_step_takes_a_root_of_the_weights_by_each_players_step():
    """With entropy of weight 1, the weights become proportional to (p exp(-move))^(1/(1 + step))."""
    found = mirror_step([[0.5, 0.5, 1, 0.5, 0.5]], [[0, -math.log(9), 0.25, 0, -math.log(16)]])
    assert found[0] == pytest.approx([1 / 4, 3 / 4, 0.75, 1 / 3, 2 / 3])


def test_a_mirror_step_does_not_overflow():
    assert mirror_step([[0.5, 0.5, 0, 0.5, 0.5]], [[-4000, -4000, 0, 0, 0]])[0] == pytest.approx(
        [0.5, 0.5, 0, 0.5, 0.5]
    )


def test_a_mirror_step_projects_only_weights_that_have_no_logarithm():
    """(-0.1, 0.2) projects to (0.35, 0.65), while (1, 9) and (0, 0.5) only need scaling."""
    weights = [[-0.1, 0.2], [0, 0], [1, 9], [0, 0.5]]
    found = mirror_step([[*own, 0, 0.5, 0.5] for own in weights], np.zeros((4, 5)))
    roots = np.sqrt([[0.35, 0.65], [1, 1], [1, 9], [0, 1]])
    assert found[:, :2] == pytest.approx(roots / roots.sum(axis=1, keepdims=True))


def test_a_start_is_refused_from_1e100_on():
    model, large = Model(plane("x*y")), 10**100
    assert projected(model, vector(0, 1 - large), vector(0, large - 1)) == (vector(0, 1 - large), vector(0, large - 1))
    with pytest.raises(certify.InputError, match="beyond 1e100"):
        projected(model, vector(0, -large), vector(0, 0))


@pytest.mark.parametrize(
    "constraint, start, wanted",
    [
        ([-1, 2], vector(-5, "1/3", 7, 9), vector(-1, "1/3", 2, 9)),
        ("simplex", vector(1, "2/3", -1, 9), vector("2/3", "1/3", 0, 9)),
        ({"ball": 1}, vector("3/5", "-4/5", 0, 9), vector("3/5", "-4/5", 0, 9)),
    ],
)
def test_one_start_is_projected_exactly(constraint, start, wanted):
    assert projected(model_of("sumsq(x)*y", 3, constraint), start, start) == (wanted, wanted)


@pytest.mark.parametrize("low, high", [(-3, "-1/2"), ("1/2", 3)])
def test_a_box_of_starts_that_leaves_a_ball_at_one_end_is_moved(low, high):
    """Its points with x[1] = 4 project to (x[0], 4) scaled to length 9/2, or stay where they are."""
    first, last = projected(model_of("sumsq(x)*y", 2, {"ball": 4.5}), vector(low, 4, 0), vector(high, 4, 0))
    assert first[1] <= fmpq(18, 5) and last[1] >= 4


@pytest.mark.parametrize(
    ("kinks", "start", "wanted", "error"),
    [("1e10*(relu(x - 5) + relu(x + 5))", 1e10 + 1, 1, 1e-5), ("relu(x) + relu(x - 1e-10)", 0.9, 0, 1e-14)],
)
def test_the_prox_of_parallel_kinks_settles_soon_however_steep_or_close(kinks, start, wanted, error, monkeypatch):
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 1000)
    # The second row needs no search, and the first row's must leave it alone.
    found = Nonsmooth(Model(plane(f"{kinks} - y^2"))).prox(np.array([[start, 0], [-7, 0]]), (1.0, 1.0))
    assert found[:, 0] == pytest.approx([wanted, -7], abs=error)


def test_one_iteration_finds_the_prox_of_an_l1_term_and_a_second_confirms_it(monkeypatch):
    monkeypatch.setattr(nonsmooth, "_DUAL_ITERATIONS", 2)
    found = Nonsmooth(Model(plane("relu(x) - relu(y)"))).prox(np.array([[0.5, 3.0]]), (1.0, 1.0))
    assert found.tolist() == [[0, 2]]
