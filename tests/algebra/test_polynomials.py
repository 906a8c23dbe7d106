"""Exact polynomials, their atoms, ranges and derivatives, and the limits on their size."""

import math
import warnings

import numpy as np
import pytest
from flint import fmpq, fmpq_poly

from certify.algebra import polynomial, roots, smooth
from certify.algebra.polynomial import Poly, dot
from certify.algebra.quadratic import MostlyQuadratic
from certify.algebra.ranges import Ranges, float_ends
from certify.algebra.ring import Ring
from certify.algebra.rounding import exact
from certify.algebra.smooth import Smooth, VectorFunction
from certify.algebra.spline import Spline
from certify.algebra.univariate import polynomial_range
from certify.errors import Unsupported

x, y, z = map(Poly.generator, range(3))


def sum_of(indices):
    return Poly.sum(map(Poly.generator, indices))


def test_an_inner_product_takes_numbers_among_polynomials():
    assert dot([x, 2, y], [3, y, x]).terms == {(0,): 3, (1,): 2, (0, 1): 1}


def test_a_weighted_sum_is_never_too_long_a_product(monkeypatch):
    monkeypatch.setattr(polynomial, "MAX_PRODUCT_TERMS", 0)
    assert dot([x, 2], [3, 4]) == dot([3, 4], [x, 2]) == Poly({(0,): 3, (): 8})


@pytest.mark.parametrize(
    ("rows", "products", "expected"),
    [
        # Rows with the same 30 terms need one product for each pair of terms, however many rows there are.
        ([sum_of(range(30))] * 20, 30**2, {(0, 0): 20, (0, 29): 40}),
        ([sum_of(range(30 * k, 30 * k + 30)) for k in range(12)], 12 * 30**2, {(0, 0): 1, (0, 29): 2, (0, 30): 0}),
    ],
    ids=["shared terms", "separate terms"],
)
def test_a_sum_of_squares_is_limited_by_the_products_that_it_needs(rows, products, expected, monkeypatch):
    monkeypatch.setattr(polynomial, "MAX_PRODUCT_TERMS", products)
    terms = dot(rows, rows).terms
    assert {key: terms.get(key, 0) for key in expected} == expected
    monkeypatch.setattr(polynomial, "MAX_PRODUCT_TERMS", products - 1)
    with pytest.raises(Unsupported, match="a product expands"):
        dot(rows, rows)


def test_only_true_spellings_of_softplus_and_sigmoid_are_recognised():
    ring = Ring(["x"])
    power = ring.apply("exp", x)
    assert ring.apply("log", 1 + power) == ring.apply("softplus", x)
    assert ring.apply("reciprocal", 1 + power) == ring.apply("sigmoid", -x)
    assert ring.text(ring.apply("log", power - 1)) == "log(-1 + exp(x))"


def test_the_float_ends_of_a_range_lie_outside_it():
    (low,), (high,) = float_ends([(fmpq(1, 10), fmpq(1, 3))])
    assert exact(low) < fmpq(1, 10) and exact(high) > fmpq(1, 3)


def test_no_grid_is_laid_on_a_box_with_one_infinite_side():
    with warnings.catch_warnings(action="error"), np.errstate(all="warn"):
        assert Ranges(Ring("xy"), [(fmpq(0), fmpq(1)), (fmpq(1), None)]).refined(x * y + y) == (1, None)


def test_a_fractional_critical_point_gives_the_extreme_value():
    assert polynomial_range(fmpq_poly([0, -1, 1]), fmpq(0), fmpq(1)) == (fmpq(-1, 4), 0)


def test_the_numbers_in_schur_and_cohns_test_do_not_double_in_length_at_each_step(monkeypatch):
    """They can be kept to ratios of minors of order 2n, whose lengths Hadamard's inequality bounds."""
    degree, lengths = 14, []
    given = math.prod(fmpq_poly([-k, degree + 1]) for k in range(1, degree + 1))

    def watched(coefficients):
        lengths.append(max(value.height_bits() for value in coefficients))
        return fmpq_poly(coefficients)

    monkeypatch.setattr(roots, "fmpq_poly", watched)
    assert roots.roots_are_inside(given)
    assert len(lengths) == degree and max(lengths) <= 2 * 2 * degree * (lengths[0] + degree)


def test_a_large_quadratic_part_enters_the_gradient_and_the_hessian():
    function, point = MostlyQuadratic(Ring("xy"), 3 * x * y + x**3, 2), np.array([[2.0, 5.0]])
    assert function.values(1, point).tolist() == [[[27], [6]]]
    assert function.values(2, point).tolist() == [[[12, 3], [3, 0]]]


@pytest.mark.parametrize(("degree", "cost"), [(10, 10), (16, 16), (17, 2 * 17), (33, 3 * 33)])
def test_a_gradient_may_exceed_four_terms_for_each_of_the_function_by_a_limit(degree, cost, monkeypatch):
    """A product of variables has one term in each slope. A term counts once more for every 16 factors."""
    ring, product = Ring([f"x{k}" for k in range(degree)]), Poly({tuple(range(degree)): fmpq(1)})
    monkeypatch.setattr(smooth, "_MOST_TERMS", cost - 4 * 2)
    assert len(Smooth(ring, product + 1, degree).partials(1)) == degree
    monkeypatch.setattr(smooth, "_MOST_TERMS", cost - 4 * 2 - 1)
    with pytest.raises(Unsupported, match="the derivatives expand"):
        Smooth(ring, product + 1, degree).partials(1)


def test_a_tensor_of_derivatives_has_a_largest_size(monkeypatch):
    monkeypatch.setattr(smooth, "_LARGEST_TENSOR", 9)
    function = Smooth(Ring("xyz"), x * y * z, 3)
    assert function.layout(2).shape == (3, 3)
    with pytest.raises(Unsupported, match="order 3 in 3 variables are too many"):
        function.layout(3)


def test_a_vector_function_has_no_objective():
    with pytest.raises(Unsupported, match="this needs an objective"):
        VectorFunction(Ring("xy"), [y, -x]).partials(0)


def test_a_choice_of_pieces_must_be_continuous_at_every_break():
    line, zero, inside = Spline.of([], [[0, 1]]), Spline.of([], [0]), Spline.of([1], [[0, 1], [2, -1]])
    # The condition holds on (0, 2). The line meets zero at 0, but not at 2.
    assert inside.choose(line, zero) is None
    assert inside.choose(inside, zero) == Spline.of([0, 1, 2], [0, [0, 1], [2, -1], 0])


def test_a_composition_breaks_where_the_inner_function_reaches_a_break():
    ramp = Spline.of([4, 6], [0, [-4, 1], 2])
    assert ramp.after(Spline.of([], [[0, 2]])) == Spline.of([2, 3], [0, [-4, 2], 2])
