"""A method's step on an affine field, and the limits on its size."""

import numpy as np
import pytest
from checker_kit import ONE, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra.affine import Affine
from certify.checker import sizes
from certify.checker.array_steps import ObjectOracles, objects
from certify.checker.linearisation import (
    AffineOracles,
    identity,
    linear_rule,
    normalised,
    require_prox,
    require_rest,
    step_jacobian,
)
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.methods.scheme import Call
from certify.model.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
PPM = Method.of("ppm", {"eta": fmpq(2), "lambda": ONE})


def custom(*update):
    return Method.of("custom", {}, plane("x*y", method={"update": list(update)}))


def matrix(rows):
    return Affine.point(np.array(rows, dtype=float))


def test_a_rule_rests_at_a_kink_only_if_its_projection_has_its_step():
    model = Model(plane("abs(x) + x/2 - y^2"))
    require_rest(model, custom("z = project(z - F(z)/2, 1/2)"), from_start=False)
    with pytest.raises(Rejected, match="slope balances F"):
        require_rest(model, custom("z = project(z - F(z)/2, 1/4)"), from_start=False)


def test_the_least_eta_of_a_rule_must_exceed_rho():
    model, rule = Model(plane("x*y")), linear_rule(custom("z = prox(prox(z, 3), 1)"))
    require_prox(model, rule, matrix([[-0.99, 0], [0, 1]]))
    with pytest.raises(Rejected, match="exceed rho"):
        require_prox(model, rule, matrix([[-1.01, 0], [0, 1]]))


def test_the_prox_of_a_field_needs_the_symmetric_part_of_its_jacobian():
    model = Model(Problem(field=["x", "y"], min="x", max="y"))
    require_prox(model, linear_rule(PPM), matrix([[0, 3.99], [0, 0]]))
    with pytest.raises(Rejected, match="exceed rho"):
        require_prox(model, linear_rule(PPM), matrix([[0, 4.01], [0, 0]]))


def test_the_prox_of_an_affine_field_solves_its_equation():
    jacobian, offset, start = np.array([[1.0, 2], [-2, 3]]), np.array([[5.0], [7]]), np.array([[1.0], [-1]])
    end = AffineOracles(1, matrix(jacobian), matrix(offset)).run(PPM.step, matrix(start)).middle[0]
    assert jacobian @ end + offset == pytest.approx(2 * (start - end))


def test_an_oracle_that_an_arithmetic_lacks_is_refused():
    with pytest.raises(Unsupported, match="square is not linear"):
        AffineOracles(1, identity(2)).call(Call("square", ()), [identity(2)])
    with pytest.raises(Unsupported, match="prox has no formula"):
        ObjectOracles(Model(plane("x*y")), lambda z: z).run(PPM.step, objects(vector(1, 1)))


@pytest.mark.parametrize(
    "work",
    [
        lambda step: AffineOracles(1, identity(3)).run(step, identity(3)),
        lambda step: step_jacobian(step, 1, identity(3)),
    ],
    ids=["run", "jacobian"],
)
@pytest.mark.parametrize(("limit", "matrices"), [("_MOST_KEPT", 1), ("_MOST_ADDED", 3)])
def test_a_step_is_taken_at_its_limit_and_refused_past_it(monkeypatch, work, limit, matrices):
    step = custom("z = z - F(z)/2").step  # It keeps one result, and reads z twice and that result once.
    monkeypatch.setattr(sizes, limit, 9 * matrices)
    work(step)
    monkeypatch.setattr(sizes, limit, 9 * matrices - 1)
    with pytest.raises(Rejected, match="too long for so large a state"):
        work(step)


@pytest.mark.parametrize("numbers", [[255], [fmpq(1, 15), fmpq(1, 17)]])
def test_long_numerators_and_unlike_denominators_both_count_as_digits(numbers):
    sizes.require_short(numbers, 8, "they")
    with pytest.raises(Rejected, match="too many digits"):
        sizes.require_short(numbers, 7, "they")


def test_a_matrix_is_scaled_by_its_largest_magnitude():
    assert normalised(matrix([[-96, 1], [2, 4]])).middle[0, 0, 0] == -0.75
