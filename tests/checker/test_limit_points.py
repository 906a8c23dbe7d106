"""Where a solution is, what kind it is, the state that rests there, and the final rate."""

import numpy as np
import pytest
from checker_kit import HALF, ONE, calls_of, coarsen, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra.enclosure import Enclosure
from certify.algebra.rounding import exact
from certify.checker import limit, resting, solution
from certify.checker.checker import Checker
from certify.checker.claim import Guarantee, Terms
from certify.checker.kinds_of_point import kind_of
from certify.checker.limit import Limit, has_final_rate, hull
from certify.checker.resting import WeakConvexity, is_interior, resting_states
from certify.checker.solution import gradient_steps, require_solution
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
GDA = Method.of("gda", {"step": HALF})
ORIGIN = vector(0, 0)


class Everywhere(Guarantee, frozen=True):
    def terms(self, model):
        return Terms("gda", "", GDA.parameters, "everywhere", HALF)


def ranging(objective, **ranges):
    return plane(objective, let={name: {"range": side} for name, side in ranges.items()})


def solutions_of(problem, guess=ORIGIN):
    return require_solution(Checker(Model(problem)), guess)


def holds(boxes, point):
    low, high = boxes.ends()
    return ((low <= point) & (point <= high)).all(axis=1).any()


def test_the_gradient_step_suits_the_largest_row_of_the_jacobian_at_the_middle_parameter():
    steps = gradient_steps(Model(ranging("-a*x^2/2 - y^2/200", a=[100, 200])), np.zeros(2))
    assert HALF <= 150 * steps.method.parameters["step"] < 1


@pytest.mark.parametrize("guess", [(2, 0), (2, 1), (HALF, 0)])
def test_a_rough_guess_is_refined_to_a_tight_box(guess):
    boxes = solutions_of(plane("x^3/3 - x - y^2/2"), vector(*guess))
    assert holds(boxes, [1, 0]) and boxes.radius.max() < 1e-11


def test_a_guess_that_is_right_to_fourteen_digits_is_kept():
    guess = vector(-(10**6) - fmpq(1, 2**27), 0)
    boxes = solutions_of(plane("(x + 10^6)^2/2 - y^2/2", side=None), guess)
    assert tuple(map(exact, boxes.middle[0])) == guess and holds(boxes, [-1e6, 0])


def test_a_box_is_centred_on_the_solution_at_the_middle_parameter():
    boxes = solutions_of(ranging("(x - a)^2/2 - y^2/2", a=[1, 4]))
    assert boxes.middle.ravel() == pytest.approx([2.5, 0]) and holds(boxes, [1, 0]) and holds(boxes, [4, 0])


def test_a_field_that_only_nears_zero_has_no_solution():
    with pytest.raises(Rejected, match="no stationary point"):
        solutions_of(plane("x^3/3 + x/100 - y^2/2"), vector(1, 0))


def test_parameters_are_halved_until_each_cell_has_its_solution():
    boxes = solutions_of(ranging("a*x^2/2 - x - (y - b)^2/2", a=[1, 1000], b=[0, 0.001]))
    assert all(holds(boxes, [1 / a, b]) for a in (1, 2, 5, 10, 30, 100, 300, 1000) for b in (0, 0.001))


def test_halving_stops_at_its_limit_on_cells(monkeypatch):
    monkeypatch.setattr(solution, "_MOST_CELLS", 8)
    calls = calls_of(monkeypatch, solution, "_krawczyk")
    with pytest.raises(Rejected, match="no stationary point"):
        solutions_of(ranging("a*x - y^2/2", a=[1, 2]))
    assert [len(centers) for _, centers, *_ in calls] == [1, 2, 4, 8]


def test_a_box_goes_on_widening_after_another_is_done():
    steps = gradient_steps(Model(ranging("a*x^2/2 - x - y^2/2", a=[0.5, 1.5])), np.zeros(2))
    lower, upper = np.array([[0.99], [0.55]]), np.array([[1.01], [1.45]])
    boxes, proved = solution._krawczyk(steps, np.zeros((2, 2)), lower, upper)
    assert proved.all() and holds(boxes[1:], [1 / 0.55, 0])


def test_a_long_chain_of_weak_couplings_needs_only_one_box():
    names = [f"x{i}" for i in range(9)]
    field = ["x0 - a", *(f"{name} - a*{last}" for last, name in zip(names, names[1:]))]
    problem = Problem(field=field, min=names[:-1], max=names[-1:], let={"a": {"range": [-1e-4, 1e-4]}})
    boxes = solutions_of(problem, vector(*[0] * 9))
    assert len(boxes.middle) == 1 and holds(boxes, 1e-4 ** np.arange(1, 10))


def test_the_hull_of_boxes_reaches_the_ends_of_each():
    low, high = hull(Enclosure(np.array([[0.0, 5], [3, 1]]), np.ones((2, 2)))).ends()
    assert low.ravel() == pytest.approx([-1, 0], abs=1e-12) and high.ravel() == pytest.approx([4, 6])


def test_a_limit_is_measured_from_its_centre_for_every_parameter(monkeypatch):
    checker = Checker(Model(plane("(x - 3)^2/2 - y^2/2")))
    Limit(vector(3, 0), fmpq(1, 10**9)).require(checker, Everywhere(), GDA)
    monkeypatch.setattr(limit, "require_solution", lambda *_: Enclosure.point([[3, 0], [4.06, 0]]))
    coarsen(monkeypatch, limit)
    Limit(vector(3, 0), fmpq(9, 8)).require(checker, Everywhere(), GDA)
    with pytest.raises(Rejected, match="in its ball"):
        Limit(vector(3, 0), fmpq(21, 20)).require(checker, Everywhere(), GDA)


@pytest.mark.parametrize("rate", [-1, 0, 1, 2])
def test_a_final_rate_lies_strictly_between_zero_and_one(rate):
    with pytest.raises(Rejected, match=r"not in \(0, 1\)"):
        Limit(ORIGIN, ONE, final_rate=fmpq(rate)).require(Checker(Model(plane("x^2/2 - y^2/2"))), Everywhere(), GDA)


@pytest.mark.parametrize("kind", ["float", "sqrt"])
def test_the_root_of_a_final_rate_rounds_down(monkeypatch, kind):
    coarsen(monkeypatch, limit, kind)
    jacobian = Enclosure.point([[[0.53]]])
    assert has_final_rate(jacobian, fmpq(9, 16) ** 2) and not has_final_rate(jacobian, fmpq(52, 100) ** 2)


def test_a_norm_is_sought_below_the_root_that_it_is_checked_against(monkeypatch):
    """In four bits, 0.55 lies between 1/2 and 9/16. Some norm has any gain above the spectral radius 0.49."""
    coarsen(monkeypatch, limit, "sqrt")
    assert has_final_rate(Enclosure.point([[[0.49, 1], [0, 0.49]]]), fmpq(55, 100) ** 2)


def test_a_jacobian_with_an_unknown_entry_has_no_final_rate():
    assert not has_final_rate(Enclosure.point([[[0.1, np.nan], [0, 0.1]]]), HALF)


@pytest.mark.parametrize(("coupling", "kind"), [(0.099, "neither"), (0.101, None)])
def test_a_point_is_no_minimax_only_if_no_coupling_in_the_enclosure_makes_it_one(coupling, kind):
    # With A = -1 and C = 1/100, the curvature of the max function is 100 B^2 - 1.
    assert kind_of(Enclosure(np.diag([-1, 0.01]), coupling * (1 - np.eye(2))), 1) == kind


def test_a_poor_reply_of_the_max_player_leaves_a_minimax_point_undecided(monkeypatch):
    jacobian = Enclosure.point([[-1, 0.2], [-0.2, 0.01]])
    assert kind_of(jacobian, 1) == "minimax"
    monkeypatch.setattr(np.linalg, "solve", lambda matrix, right: np.zeros(right.shape))
    assert kind_of(jacobian, 1) is None


def test_weak_convexity_needs_a_proof():
    with pytest.raises(Rejected, match="no proof that A >= -1"):
        WeakConvexity(ONE, everywhere=False).require(Checker(Model(plane("-x^2 - y^2"))))


def test_a_box_is_interior_only_if_its_ends_are_within_the_constraint():
    model = Model(plane("x*y", constraints={"x": [-1, 0.1]}))
    boxes = [Enclosure.point([[0.1 - spacings * np.spacing(0.1), 0]]) for spacings in range(32)]
    interior = [box for box in boxes if is_interior(model, box)]
    assert interior and all(exact(box.ends()[1][0, 0]) < fmpq(1, 10) for box in interior)


def test_every_box_must_be_within_a_ball_constraint(monkeypatch):
    model, boxes = Model(plane("x*y", constraints={"x": {"ball": 1.05}})), Enclosure.point([[0.99, 0], [1.06, 0]])
    coarsen(monkeypatch, resting)
    assert is_interior(model, boxes[:1]) and not is_interior(model, boxes[1:]) and not is_interior(model, boxes)


def test_a_remembered_gradient_rests_at_the_field_with_the_slope_of_the_kinks():
    rule = {"memory": {"g": "F(z)"}, "update": ["f = F(z)", "z = project(z - (2*f - g)/4)", "g = f"]}
    problem = plane("abs(x) + x^2/2 - y^2/2", side=(-2, 2), constraints={"x": [1, 2]}, method=rule)
    steps = EnclosedSteps(Model(problem), Method.of("custom", {}, problem))
    assert resting_states(steps, Enclosure.point([[1, 0]])).middle.ravel() == pytest.approx([1, 0, 2, 0])
