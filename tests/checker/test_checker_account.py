"""Reading certificates, the account of what is proved, domains, and what refutes."""

import json

import numpy as np
import pytest
from checker_kit import HALF, ONE, ZERO, calls_of, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra import processor
from certify.algebra.polynomial import Poly
from certify.algebra.ring import Ring
from certify.checker import certificate, counterexamples, domain
from certify.checker.certificate import Certificate
from certify.checker.checker import Checker
from certify.checker.counterexamples import counterexample
from certify.checker.domain import is_positive_by_form, open_needs
from certify.checker.geometry import require_one_formula
from certify.checker.rules.implication import CurvatureProof
from certify.checker.rules.order import OrderProof
from certify.checker.witness import Chord, _quotient_ends
from certify.conditions.curvature import Curvature, Dominance, HessianBound
from certify.errors import InputError, Rejected, Unsupported
from certify.model.model import Model
from certify.model.region import Region

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
A, C, ORDER = Curvature("x"), Curvature("y"), OrderProof(exact=True)


def test_a_missing_certificate_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        Certificate.load(tmp_path / "missing.json")


def test_a_file_that_is_too_large_is_not_read_to_its_end(tmp_path, monkeypatch):
    (path := tmp_path / "large.json").write_bytes(b" " * 1000)
    monkeypatch.setattr(certificate, "MAX_BYTES", 100)
    calls = calls_of(monkeypatch, Certificate, "decode")
    with pytest.raises(InputError, match="larger than the limit"):
        Certificate.load(path)
    assert [len(data) for (data,) in calls] == [101]


@pytest.mark.parametrize(
    ("claim", "error"),
    [({"kind": "stability", "method": "flow", "step": "1"}, Rejected), ({"kind": "explicit-start"}, InputError)],
)
def test_a_malformed_claim_of_an_earlier_release_is_named_as_such(claim, error):
    with pytest.raises(error, match="claim of an earlier release is malformed"):
        Certificate.decode(json.dumps({"format": 1, "claims": [claim]}).encode())


def test_no_lemma_is_learnt_while_subnormal_numbers_are_lost(monkeypatch):
    checker = Checker(model := Model(plane("x^2 - y^2")))
    monkeypatch.setattr(processor, "_LEAST_NORMAL", 5e-324)  # Its half is 0, as on a processor that flushes.
    with pytest.raises(Unsupported, match="flushing"):
        checker.learn(model.tasks(A, model.region)[0], ONE, ORDER)


def test_a_part_of_the_region_is_proved_by_itself_unless_all_is_known_on_the_whole():
    model = Model(plane("-x^4/12 - y^2/2", side=(-2, 2)))  # A = -x^2 and C = 1.
    checker = Checker(model, seek=lambda task, bound, strict: checker.learn(task, -ONE, ORDER))
    checker.learn(model.tasks(C, model.region)[0], ONE, ORDER)
    checker.require(Dominance("x", fmpq(2)), -ONE, part := Region(((-ONE, ONE),) * 2))
    assert checker.proved(model.tasks(A, part)[0]) == -1


def test_entropy_is_admitted_at_zero_only_where_no_slope_is_needed():
    checker = Checker(Model(plane("xlogx(x) - y^2", side=(0, 1))))
    checker.admit(checker.model.region, up_to_boundary=True)
    with pytest.raises(Rejected, match="not proved to be defined and smooth"):
        checker.admit(checker.model.region)


def test_a_kink_is_not_one_formula():
    checker = Checker(Model(plane("abs(x) - y^2")))
    with pytest.raises(Rejected, match="kink"):
        require_one_formula(checker, A, checker.model.region)


def test_curvature_proves_dominance_up_to_its_own_bound_and_proves_nothing_else():
    model, proof = Model(plane("x^2/2 - y^2/2")), CurvatureProof(ORDER)
    dominance, hessian = (model.tasks(one, model.region)[0] for one in (Dominance("x", ONE), HessianBound("x")))
    proof.check(dominance, ONE)
    with pytest.raises(Rejected, match="semidefinite"):
        proof.check(dominance, fmpq(101, 100))
    with pytest.raises(Rejected, match="only dominance"):
        proof.check(hessian, -ONE)


def is_evident_on_simplex(argument):
    model = Model(Problem(f"x^2 + log({argument})", "x", "p[2]", constraints={"p": "simplex"}))
    return not list(open_needs(model, model.region))


@pytest.mark.parametrize(
    ("argument", "positive"),
    [("1.5 - p[0] - p[1]", True), ("1.5 - 2*p[0] - p[1]", False), ("2*sumsq(p) - 1.5", False)],
)
def test_the_vertices_of_a_simplex_decide_the_sign_of_an_affine_function_only(argument, positive):
    assert is_evident_on_simplex(argument) == positive


@pytest.mark.parametrize("most", [1, 2])
def test_no_more_vertices_are_tried_than_the_limit(monkeypatch, most):
    monkeypatch.setattr(domain, "_MOST_VERTICES", most)
    assert is_evident_on_simplex("1.5 - p[0] - p[1]") == (most == 2)


def test_a_sigmoid_is_below_one():
    ring = Ring(["x"])
    sigmoid = ring.apply("sigmoid", Poly.generator(0))
    assert is_positive_by_form(ring, 1 - sigmoid) and not is_positive_by_form(ring, sigmoid - 1)


def test_a_quotient_is_enclosed_only_over_a_positive_length():
    assert _quotient_ends(np.array([-1.0, 3]), np.array([2.0, 4])) == (-HALF, 3 * HALF)
    with pytest.raises(Rejected, match="no positive length"):
        _quotient_ends(np.array([-1.0, 3]), np.array([0.0, 4]))


@pytest.mark.parametrize(
    ("objective", "conditions", "reason"),
    [("x*y", [A, HessianBound("x")], "only bounds rho"), ("1/(x - 1/3) - y^2", [A, C], "defined on the chord")],
)
def test_a_chord_bounds_only_curvature_and_only_where_the_objective_is_defined(objective, conditions, reason):
    with pytest.raises(Rejected, match=reason):
        Chord(vector(-1, 0), vector(1, 0)).ceiling(Model(plane(objective)), conditions)


def concave_point(problem, start):
    model = Model(problem)
    return counterexample(model, model.tasks(A, model.region)[0], ZERO, start)


def test_a_narrow_failure_is_found_far_from_the_origin():
    # A = (x - 1000.3)^2 - 1e-8 is negative on one five-thousandth of the region.
    problem = plane("(x - 1000.3)^4/12 - x^2/(2*10^8) - y^2", side=(1000, 1001))
    x, _ = concave_point(problem, vector(1001, 1001))
    assert abs(x - fmpq(10003, 10)) <= fmpq(1, 10**4)


def test_a_failure_is_sought_within_the_inequalities():
    x, y = concave_point(plane("x^3/6 + x^2*(y + 1/2)/2", where=["x^2 + y^2 <= 1/4"]), vector(0, 0))
    assert x + y + HALF <= 0 and x**2 + y**2 <= fmpq(1, 4)


def test_a_start_beyond_the_floats_finds_nothing():
    assert concave_point(plane("-x^2 - y^2", side=None), vector(0, 10**400)) is None


def test_each_cloud_of_points_is_small_and_half_as_wide_as_the_last(monkeypatch):
    monkeypatch.setattr(counterexamples, "_OPERATIONS", 8000)
    calls = calls_of(monkeypatch, counterexamples, "FloatJet")
    assert concave_point(plane("x^2 - y^2", side=(999, 1001)), vector(1000, 1000)) is None
    clouds = [points for _, points in calls]
    assert all(len(points) <= 256 for points in clouds)
    assert [points.std(axis=0).max() for points in clouds[5:8]] == pytest.approx([1 / 16, 1 / 32, 1 / 64], rel=0.45)
