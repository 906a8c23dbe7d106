"""The proximal step in floats: which solution it takes, how accurately, and when it gives up."""

import numpy as np
import pytest
from flint import fmpq
from kit import plane
from scipy.optimize import brentq
from scipy.special import expit

import certify
from certify.errors import Unsupported
from certify.methods.scheme import Call
from certify.model import implicit
from certify.model.implicit import Subproblem
from certify.model.model import Model
from certify.model.nonsmooth import Nonsmooth
from certify.model.stepping import FloatOracles

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# At eta = 1 and x = 0.9, the subproblem has a solution near 0.018, and Newton's path leads to another near -9.1.
TWO_BRANCHES = "2*log(cosh(5*x)) - 5*softplus(-4*(x + 5)) - y^2/2"


def branch(low, high, start):
    return brentq(lambda w: w + 10 * np.tanh(5 * w) + 20 * expit(-4 * (w + 5)) - start, low, high)


def prox_in(side, start):
    oracles = FloatOracles.of(Model(plane(TWO_BRANCHES, region={"x": side})))
    return oracles.subproblem.solve(np.array([[start, 0.0]]), 1.0)[0, 0]


class Counted:
    def __init__(self, field):
        self.field, self.calls = field, 0

    def __call__(self, points):
        self.calls += 1
        return self.field(points)


def affine(matrix, offset, *parts):
    matrix = np.array(matrix, dtype=float)
    return Subproblem(Counted(lambda w: w @ matrix.T + offset), lambda w: np.tile(matrix, (len(w), 1, 1)), *parts)


def on_a_line(field, slope, *parts):
    return Subproblem(Counted(field), lambda w: slope(w)[..., None], *parts)


def test_newtons_solution_is_kept_when_the_box_holds_it():
    assert prox_in([-20, 0.1], 0.9) == pytest.approx(branch(-12, -8, 0.9))


def test_newtons_solution_is_kept_when_the_box_holds_no_other():
    assert branch(-1, 1, 0.9) > 0.015
    assert prox_in([-1, 0.015], 0.9) == pytest.approx(branch(-12, -8, 0.9))


def test_a_box_with_one_finite_end_also_selects_the_solution():
    assert prox_in([-1, "inf"], 0.9) == pytest.approx(branch(-1, 1, 0.9))


def test_a_run_that_has_overflowed_is_not_solved_again_in_the_box():
    box = Nonsmooth(Model(plane("x*y"))).within(-np.ones(2), np.ones(2))
    plain, boxed = affine(np.eye(2), 0), affine(np.eye(2), 0, None, (box,))
    assert np.isnan([one.solve(np.array([[np.nan, 0.5]]), 1.0) for one in (plain, boxed)]).all()
    assert boxed.field.calls == plain.field.calls


@pytest.mark.parametrize("scale", [1, 1e-6, 1e-8])
def test_newtons_path_does_not_jump_to_a_branch_with_a_smaller_residual(scale):
    """The residual rises all the way from its root near 0.01 to the start. There is another root at -9.5."""

    def field(w):
        return 10 * np.tanh(5 * w) + 20 * expit(-60 * (w + 0.35))

    def slope(w):
        return 50 / np.cosh(5 * w) ** 2 - 1200 * expit(-60 * (w + 0.35)) * expit(60 * (w + 0.35))

    problem = on_a_line(lambda w: scale * field(w / scale), lambda w: slope(w / scale))
    found = problem.solve(np.array([[0.5 * scale]]), 1.0)[0, 0]
    assert found / scale == pytest.approx(brentq(lambda w: w + field(w) - 0.5, 0, 0.5), rel=1e-9)


def test_a_step_far_below_the_size_of_the_point_is_still_taken():
    assert affine([[0]], 2.0**-45).solve(np.ones((1, 1)), 1.0)[0, 0] == 1 - 2.0**-45


@pytest.mark.parametrize("starts", [[1.0], [1.0, 2.0**-40]])
def test_a_step_of_a_few_roundings_is_still_taken(starts):
    found = affine([[0]], 2.0**-50).solve(np.array(starts)[:, None], 1.0)
    assert found[:, 0].tolist() == [start - 2.0**-50 for start in starts]


def test_a_solution_at_the_origin_is_found_through_rounding_in_the_field():
    """The noise is what rounding leaves of terms as large as the Jacobian's entries, and it never lets F vanish."""
    matrix = np.array([[5e5, -1e6], [0, 5e5]])
    problem = affine(matrix, 0)
    problem.field.field = lambda w: w @ matrix.T + np.where(w < 0, -8e-10, 8e-10) * [1, 0]
    assert np.abs(problem.solve(np.zeros((1, 2)), 1.0)).max() < 1e-14


def test_a_path_that_starts_at_a_fold_is_given_up_early():
    """The residual is 1 + |w|."""
    problem = on_a_line(lambda w: 1 + np.abs(w) - w, lambda w: np.where(w < 0, -2.0, 0.0))
    assert np.isnan(problem.solve(np.zeros((1, 1)), 1.0)).all() and problem.field.calls < implicit._NEWTON_STEPS / 2


def test_a_long_curved_path_does_not_try_the_whole_step_every_time():
    """The residual is atan(w). From 1e5, Newton's step is 1e5 times too long, and only short shares of it pass."""
    problem = on_a_line(lambda w: np.arctan(w) - w + 1e5, lambda w: 1 / (1 + w * w) - 1)
    assert abs(problem.solve(np.array([[1e5]]), 1.0)[0, 0]) < 1e-9


def test_a_start_where_one_slope_is_infinite_is_left_by_a_gradient_step():
    """The first entry of F is the cube root of x, less 2, so x + F = 0 at x = 1."""

    def jacobian(w):
        return np.array([[[1 / (3 * np.cbrt(x) ** 2), 0], [0, 1]] for x in w[:, 0]])

    problem = Subproblem(lambda w: np.stack([np.cbrt(w[:, 0]) - 2, w[:, 1]], axis=1), jacobian)
    assert problem.solve(np.zeros((1, 2)), 1.0)[0] == pytest.approx([1, 0])


@pytest.mark.parametrize("eta", [0.125, 8])
def test_an_affine_step_with_kinks_meets_its_optimality_conditions_in_few_calls(eta):
    """Each start is made from the wanted result w and a subgradient s there, as z = w + (F(w) + s)/eta."""
    model = Model(plane("x^2 + 40*x*y - y^2 + relu(x) - relu(y)", side=None))
    matrix, kinks = np.array([[2, 40], [-40, 2]]), Nonsmooth(model)
    for wanted, slopes in [([0, 0.01], [0.5, 1]), ([0.01, 0], [1, 0.5]), ([0.02, 0.01], [1, 1])]:
        problem = affine(matrix, 0, kinks)
        found = problem.solve((wanted + (matrix @ wanted + slopes) / eta)[None], eta)
        assert found[0] == pytest.approx(wanted, abs=1e-13) and problem.field.calls < 120


def test_a_monotone_step_in_many_variables_is_found_across_many_faces(monkeypatch):
    """The limits are lowered, so that twelve variables need more than two would be allowed."""
    monkeypatch.setattr(implicit, "_NEWTON_STEPS", 100)
    monkeypatch.setattr(implicit, "_CROSSINGS", 2)
    rng, box = np.random.default_rng(0), dict.fromkeys("xy", [-1, 1])
    coupling, offset, start = 100 * rng.normal(size=(6, 6)), 100 * rng.normal(size=12), rng.uniform(-1, 1, (1, 12))
    matrix = np.block([[np.eye(6), coupling], [-coupling.T, np.eye(6)]])
    problem = affine(matrix, offset, Nonsmooth(Model(certify.Problem("x @ y", ["x[6]"], ["y[6]"], constraints=box))))
    found = problem.solve(start, 1.0)
    assert found == pytest.approx(np.clip(start - found @ matrix.T - offset, -1, 1), abs=1e-9)


def test_a_parameter_that_ranges_is_held_at_its_middle():
    oracles = FloatOracles.of(Model(plane("a*x*y", let={"a": {"range": [2, 8]}})))
    assert oracles.subproblem.field(np.array([[1.0, 2.0]])).tolist() == [[10, -5]]


def test_an_unknown_oracle_is_refused():
    with pytest.raises(Unsupported, match="no oracle hessian"):
        FloatOracles.of(Model(plane("x*y"))).call(Call("hessian", (), (fmpq(1), fmpq(1))), [np.ones((1, 2))])


def test_a_sum_in_floats_gives_each_player_its_own_weight():
    oracles = FloatOracles.of(Model(plane("x*y")))
    assert oracles.combine([((fmpq(2), fmpq(3)), np.array([[5.0, 7.0]]))]).tolist() == [[10, 21]]


@pytest.mark.parametrize("eta", [0.5, 1, 2])
@pytest.mark.parametrize("kink", ["6*relu(x + 20) - 6*x", "3*abs(x + 20) - 3*x"])
def test_a_distant_kink_does_not_move_the_start_of_newtons_path(kink, eta):
    # Near 0 the two last terms cancel, and the prox has another solution near each multiple of 2 pi.
    step = certify.stepper(plane(f"-10*cos(x) - 5*y^2 + {kink}", side=(-30, 30)), "ppm", eta=eta)
    wanted = brentq(lambda w: 10 * np.sin(w) + eta * (w - 0.04), -1, 1)
    assert step([0.04, 0]) == pytest.approx([wanted, 0], abs=1e-10)


def test_a_distant_kink_does_not_start_newtons_path_beyond_a_fold():
    problem = plane("x^2/2 - x^4/4 + x^6/100 - y^2/2 + y^4/100 + 8*relu(x + 20) - 8*x", side=None)
    step, point = certify.stepper(problem, "ppm", eta=3.5), [0.01, 0]
    # Near 0 the field is the identity, so a step multiplies by eta/(1 + eta).
    assert step(point) == pytest.approx([0.01 * 3.5 / 4.5, 0], rel=1e-4)


@pytest.mark.parametrize(("setback", "wanted"), [(0.24, 4.24), (0.26, np.nan)])
def test_unchecked_steps_may_add_a_sixteenth_to_the_residual(setback, wanted):
    # The slope at 0 misleads, so only an unchecked step leaves it. That step raises the residual from 4.
    problem = on_a_line(lambda w: -4 - setback * (w > 0), lambda w: -0.999 * (w <= 0))
    assert problem.solve(np.zeros((1, 1)), 1.0)[0, 0] == pytest.approx(wanted, nan_ok=True)


@pytest.mark.parametrize(
    ("objective", "middle", "error"),
    [
        ("2*log(cosh(5*(x - 1e9)))", 1e9, 1e-6),
        ("2*log(cosh(5*(x - 1e13)))", 1e13, 4e-3),
        ("2*log(cosh(5*x)) + 1e10*piecewise(0, x > -100, -x - 100)", 0, 1e-5),
    ],
)
def test_a_step_that_is_tiny_beside_the_point_or_a_kinks_slope_is_still_implicit(objective, middle, error):
    step = certify.stepper(plane(f"{objective} - y^2/2", side=None), "ppm", eta=1)
    wanted = brentq(lambda w: w + 10 * np.tanh(5 * w) - 0.875, -1, 1)
    assert step([middle + 0.875, 0])[0] - middle == pytest.approx(wanted, abs=error)


def test_a_step_far_from_the_origin_leaves_the_end_of_a_box():
    problem = plane("5*(x - 1e10)^2 - y^2/2", side=None, constraints={"x": ["1e10 - 1", "1e10 + 1"]})
    assert certify.stepper(problem, "ppm", eta=1)([1e10 + 1, 0])[0] - 1e10 == pytest.approx(1 / 11, abs=1e-5)


@pytest.mark.parametrize(("middle", "size", "seed"), [(1e10, 25, 1), (1e11, 6, 1)])
def test_a_step_far_from_the_origin_leaves_a_corner_and_crosses_many_faces(middle, size, seed):
    rng, box = np.random.default_rng(seed), dict.fromkeys("xy", [middle - 1, middle + 1])
    coupling, offset = 10 * rng.normal(size=(size, size)), 10 * rng.normal(size=2 * size)
    matrix = np.block([[np.eye(size), coupling], [-coupling.T, np.eye(size)]])
    model = Model(certify.Problem("x @ y", [f"x[{size}]"], [f"y[{size}]"], constraints=box))
    problem, start = affine(matrix, offset, Nonsmooth(model)), np.ones((1, 2 * size))
    problem.field.field = lambda w: (w - middle) @ matrix.T + offset
    found = problem.solve(middle + start, 1.0) - middle
    assert found == pytest.approx(np.clip(start - found @ matrix.T - offset, -1, 1), abs=1e-13 * middle)


@pytest.mark.parametrize("constraints", [None, {"x": [-9, 9]}])
@pytest.mark.parametrize("start", [4, 3 + 2e-10])
def test_rounding_in_the_field_ends_the_search_soon(constraints, start):
    """The noise never lets the residual 2 w - 3 - start vanish."""
    root, kept = (3 + start) / 2, constraints and Nonsmooth(Model(plane("x*y", constraints=constraints)))
    problem = affine(np.eye(2), [-3, 0], kept)
    problem.field.field = lambda w: w - [3, 0] + np.where(w < root, -1e-10, 1e-10) * [1, 0]
    assert problem.solve(np.array([[start, 0.0]]), 1.0)[0] == pytest.approx([root, 0], abs=2e-10)
    assert problem.field.calls < 150


@pytest.mark.parametrize("sign", [1, -1])
def test_no_share_of_a_step_is_tried_whose_effect_a_steep_field_rounds_away(sign):
    """F is steep across the line through the start. Along it there is only noise, as large as F's own rounding."""
    start, along = np.array([[1.0, sign]]), np.array([1, sign])
    matrix = 1e6 * np.outer([1, -sign], [1, -sign])
    problem = affine(matrix, 0)
    problem.field.field = lambda w: w @ matrix + np.where(w[:, :1] < 1, -6e-10, 6e-10) * along * 2
    assert problem.solve(start, 1.0) == pytest.approx(start, abs=2e-9) and problem.field.calls < 5


def test_a_row_whose_newton_step_is_sound_does_not_carry_another_to_a_far_branch():
    """From 0.5, a whole Newton step lands by the root at -9.5."""

    def field(w):
        return 10 * np.tanh(5 * w) + 20 * expit(-60 * (w + 0.35))

    def slope(w):
        return 50 / np.cosh(5 * w) ** 2 - 1200 * expit(-60 * (w + 0.35)) * expit(60 * (w + 0.35))

    wanted = [brentq(lambda w, z=z: w + field(w) - z, 0, 0.5) for z in (0.5, 1e-3)]
    assert on_a_line(field, slope).solve(np.array([[0.5], [1e-3]]), 1.0)[:, 0] == pytest.approx(wanted)


def test_a_step_crosses_more_kinks_than_it_has_variables(monkeypatch):
    """The limit is lowered, so that two kinks need more than the variables alone would be allowed."""
    monkeypatch.setattr(implicit, "_NEWTON_STEPS", 70)
    step = certify.stepper(plane("5*(x - 20)^2 + 60*(relu(x - 1) + relu(x - 4)) - y^2/2", side=None), "ppm", eta=1)
    # Beyond both kinks, w + 10 (w - 20) + 120 = 0.
    assert step([0, 0]) == pytest.approx([80 / 11, 0])


@pytest.mark.parametrize(("middle", "noise", "is_found"), [(1e13, 1, True), (1e9, 0.1, False)])
def test_a_stalled_path_gives_an_answer_only_if_its_step_is_negligible(middle, noise, is_found):
    problem = on_a_line(lambda w: np.where(w < middle, -noise, noise), np.zeros_like)
    found = problem.solve(np.array([[middle]]), 1.0)[0, 0]
    assert abs(found - middle) <= noise if is_found else np.isnan(found)
