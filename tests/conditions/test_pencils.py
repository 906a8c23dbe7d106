"""Each condition's matrices at a point, in exact arithmetic, against its definition worked out by sympy."""

import numpy as np
import pytest
import sympy
from flint import fmpq
from sympy import Matrix, Rational, diag, eye, ones

from certify.conditions import curvature, fields
from certify.conditions.contraction import CallWithin, Contracts, has_constant_jacobian
from certify.conditions.curvature import Curvature, Dominance
from certify.conditions.fields import FieldDominance
from certify.conditions.monotone import CurvatureBeside, MonotonicityAlong, WeightedJacobianBound
from certify.conditions.odes import Decay
from certify.conditions.pairs import Band, CurvatureAlong, tangent_projector
from certify.conditions.proximal import ProximalRate
from certify.errors import Unsupported
from certify.methods.method import Method
from certify.model.jets import ExactJet, rational
from certify.model.model import Model
from certify.problem import Problem

Z = a, b, c, y = sympy.symbols("a b c y")
OBJECTIVE = a**3 + 2 * a * b - b**2 * c + 3 * c**2 + a * b * y + 5 * c * y - y**4
POINT = (1, 2, -1, 3)
AT = dict(zip(Z, POINT))
SIGNS = diag(1, 1, 1, -1)
FIELD = SIGNS * Matrix([OBJECTIVE]).jacobian(Z).T
J = FIELD.jacobian(Z).subs(AT)
SIMPLICES = ((0, 2),)
ACROSS = diag(ones(2) / 2, 0, 0)  # The projector onto (1, 1, 0, 0), which changes the simplex's sum.
ALONG = eye(4) - ACROSS
WEIGHTS = diag(2, 2, 2, 3)
PROBLEM = Problem(OBJECTIVE, min=[a, b, c], max=[y])


def jet_of(problem, point, gain=None):
    model = Model(problem)
    (task,) = model.tasks(Curvature("x"), model.region)
    return ExactJet(task, list(map(fmpq, point)), gain)


def as_sympy(matrix):
    return Matrix([[Rational(str(entry)) for entry in row] for row in rational(matrix)])


def matrix_of(condition, problem=PROBLEM, point=POINT):
    return as_sympy(condition.pencil(jet_of(problem, point)).matrix)


def test_a_projector_counts_from_the_first_of_its_coordinates():
    assert as_sympy(tangent_projector(((0, 2), (3, 5)), range(2, 6))) == diag(1, eye(2) - ones(2) / 2, 1)


def test_curvature_across_a_simplex_is_replaced_and_on_it_is_excused():
    along = ALONG * (J + J.T) / 2 * ALONG + 7 * ACROSS
    excused = along + diag(5, 5, 0, 0)
    assert matrix_of(CurvatureAlong("x", SIMPLICES, fmpq(7))) == along[:3, :3]
    assert matrix_of(CurvatureBeside("x", SIMPLICES, fmpq(7), fmpq(5))) == excused[:3, :3]
    assert matrix_of(MonotonicityAlong(SIMPLICES, fmpq(7), fmpq(5))) == excused


def test_weights_multiply_each_players_directions_along_the_simplices():
    weights, lift = (fmpq(2), fmpq(3)), WEIGHTS * ALONG
    scaled, zero = lift * J * lift, sympy.zeros(4)
    assert matrix_of(WeightedJacobianBound(weights, SIMPLICES)) == Matrix([[zero, scaled], [scaled.T, zero]])
    band = lift * SIGNS * (J - diag(5, 5, 5, 7)) * lift
    assert matrix_of(Band("x", (fmpq(5), fmpq(7)), weights, SIMPLICES)) == band
    assert matrix_of(Band("y", (fmpq(5), fmpq(7)), weights, SIMPLICES)) == -band


def test_the_proximal_pencil_is_that_of_the_damped_step():
    resolvent = (eye(4) + J / 5).inv()
    step = eye(4) * Rational(2, 3) + resolvent / 3
    matrix, metric = map(as_sympy, ProximalRate(fmpq(5), fmpq(1, 3)).pencil(jet_of(PROBLEM, POINT)))
    assert resolvent.T * metric * resolvent == eye(4)
    assert resolvent.T * matrix * resolvent == -step.T * step


def test_contraction_is_measured_by_the_jacobian_of_the_whole_step():
    z = Matrix(Z)
    step = (z - FIELD.subs(dict(zip(Z, z - FIELD / 4)), simultaneous=True) / 4).jacobian(Z).subs(AT)
    method = Method.of("egm", {"step": fmpq(1, 4)})
    assert matrix_of(Contracts(method, None)) == 4 * (eye(4) - step.T * step)


def test_a_negative_number_named_step_does_not_turn_the_inequality_round():
    rule = {"update": "z = z + step*F(z)"}
    problem = Problem("x^2/2 - y^2/2", min="x", max="y", let={"step": "-1/2"}, method=rule)
    condition = Contracts(Method.of("custom", {}, problem), None)
    # The step halves z, so every rate from 1/4 up holds, and no smaller one.
    least = fmpq(str(min(matrix_of(condition, problem, (0, 0)).eigenvals())))
    assert condition.bound_for(fmpq(1, 2)) < condition.bound_for(fmpq(1, 4)) == least < condition.bound_for(fmpq(1, 5))


def test_an_intermediate_point_is_measured_from_the_centre():
    method, centre = Method.of("egm", {"step": fmpq(1, 4)}), (1, -1, 2, 5)
    last = max(place for place, call in enumerate(method.step.calls) if call.oracle == "F")
    away = Matrix(POINT) - FIELD.subs(AT) / 4 - Matrix(centre)
    condition = CallWithin(method, last, None, tuple(map(fmpq, centre)), fmpq(3))
    assert matrix_of(condition) == Matrix([4 * (1 - away.dot(away) / 9)])


@pytest.mark.parametrize(("objective", "is_constant"), [("x*y", True), ("r*x*y", True), ("r*x^2*y", False)])
def test_a_constant_jacobian_may_depend_on_a_parameter_alone(objective, is_constant):
    problem = Problem(objective, min="x", max="y", let={"r": "1:2"})
    assert has_constant_jacobian(jet_of(problem, (0, 0, 1)).task.function) == is_constant


def test_the_agda_decay_includes_the_change_of_a_coupling_that_also_has_a_parameter():
    x, r, s = *sympy.symbols("x r"), Rational(1, 4)
    objective, at = r * x**2 * y + x**2 - y**2, {x: 1, y: 3, r: 2}
    field = Matrix([objective.diff(x), -objective.diff(y)])
    jacobian, coupling = field.jacobian([x, y]), objective.diff(x, y)
    norm = Matrix([[1, s * coupling / 2], [s * coupling / 2, 1]])
    velocity = -(eye(2) + s / 2 * Matrix([jacobian[0, :], [coupling, jacobian[1, 1]]])) * field
    change = (field.T * norm * field / 2).jacobian([x, y]) * velocity
    q = matrix_of(Decay("agda", fmpq(1, 4)), Problem(objective, min=[x], max=[y], let={"r": "1:2"}), (1, 3, 2))
    assert (field.T * q * field).subs(at) == -change.subs(at)


@pytest.mark.parametrize("gain", [0, 2, -5])
def test_any_gain_brackets_the_schur_complement(gain):
    """A = 2, B = 3 and eta + C = 4, so S_x = 2 + 9/4. With one max variable, the upper bound loses only rounding."""
    jet = jet_of(Problem("x^2 + 3*x*y - y^2/2", min="x", max="y"), (0, 0), np.array([[fmpq(gain)]]))
    condition, schur = Dominance("x", fmpq(3)), fmpq(17, 4)
    assert condition.pencil(jet).matrix[0, 0] <= schur <= condition.ceiling(jet).matrix[0, 0] < schur + fmpq(1, 10**9)


@pytest.mark.parametrize("is_sharp", [False, True])
@pytest.mark.parametrize("eta", [1, 2])
def test_dominance_has_no_witness_unless_eta_exceeds_rho(monkeypatch, eta, is_sharp):
    """rho is 2. The refusal must not rest on the slack in the bound on an eigenvalue."""
    if is_sharp:
        for module in (curvature, fields):
            monkeypatch.setattr(module, "floor_of", lambda matrix: float(min(as_sympy(matrix).eigenvals())))
    jet = jet_of(Problem("x*y + y^2", min="x", max="y"), (0, 0))
    for condition in (Dominance("x", fmpq(eta)), FieldDominance(fmpq(eta))):
        with pytest.raises(Unsupported, match="eta is not proved to exceed rho"):
            condition.ceiling(jet)
