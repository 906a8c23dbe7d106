"""Middles and radii, and long products of intervals, against exact arithmetic on inputs that do round."""

import operator
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from flint import arb, fmpq

from certify.algebra import intervals, rounding
from certify.algebra.affine import Affine
from certify.algebra.definite import from_flint, from_floats, to_flint
from certify.algebra.enclosure import Enclosure
from certify.algebra.intervals import Intervals

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LOST = 2.0**-54  # Adding this to 1 changes nothing.
exactly = np.frompyfunc(Fraction, 1, 1)


def holds(found, truth):
    return (abs(from_floats(found.middle) - truth) <= from_floats(found.radius)).all()


def test_a_middle_that_rounds_to_one_end_still_reaches_the_other():
    lower = np.array([1.0, 1 + 2.0**-52])
    upper = np.nextafter(lower, 2)
    found = Enclosure.between(lower, upper)
    assert holds(found, from_floats(lower)) and holds(found, from_floats(upper))


@pytest.mark.parametrize("kind", [Affine, Enclosure])
def test_rationals_of_either_sign_are_enclosed(kind):
    rationals = np.array([[fmpq(1, 3), fmpq(-1, 3), fmpq(-(10**30), 7), fmpq(1, 10**400)]])
    found = kind.of(rationals)
    assert holds(found, rationals) and (found.radius <= 1e-15 * np.abs(found.middle) + 1e-150).all()


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul])
def test_an_entrywise_operation_on_points_encloses_its_rounding(operation):
    a, b = np.random.default_rng(0).normal(size=(2, 100)) * [[1], [0.01]]
    found = operation(Enclosure.point(a), Enclosure.point(b))
    assert holds(found, operation(from_floats(a), from_floats(b)))
    assert (found.radius <= 2e-15 * np.abs(found.middle)).all()


def test_a_sum_that_cancels_encloses_the_term_that_it_lost():
    terms = np.array([[1, LOST, -1], [-1, -1, -LOST]])
    found = Enclosure.point(terms).sum(1)
    assert holds(found, from_floats(terms).sum(axis=1)) and found.radius.max() < 1e-14


def test_a_small_radius_is_not_lost_beside_a_large_one():
    assert 1 < Enclosure(np.zeros(()), np.ones(())).widened(LOST).radius < 1 + 1e-14
    assert 1 < Affine(np.array([[[[0, -1, LOST]]]]), np.zeros((1, 1, 1))).spread < 1 + 1e-14


def test_a_factor_with_some_exact_entries_keeps_the_radii_of_the_rest():
    ones, radii = np.ones((2, 2)), np.array([0.0, 1.0])
    by_columns = Enclosure(ones, radii)
    affine = Affine(ones[None, ..., None], by_columns.radius[None])
    for found in (by_columns @ Enclosure.point(ones), affine @ Affine.point(ones)):
        assert holds(found, 1) and holds(found, 3) and found.radius.max() < 1 + 1e-13
    assert holds(Enclosure.point(ones) @ by_columns, np.array([2, 4]))


@pytest.mark.parametrize("middle", [[[-1, 0], [0, -1]], [[-4, 1], [0.5, 0.5]], [[0, 2], [-8, 1]]])
@pytest.mark.parametrize("radius", [[[0.125, 0.125], [0, 0]], [[0, 0], [0.125, 0.125]]])
def test_an_inverse_holds_that_of_each_corner(middle, radius):
    matrix = Enclosure(np.array(middle, dtype=float), np.array(radius, dtype=float))
    found = matrix.inverse()
    for signs in product([-1, 1], repeat=4):
        corner = from_floats(matrix.middle + matrix.radius * np.reshape(signs, (2, 2)))
        assert holds(found, from_flint(to_flint(corner).inv()))


def test_the_interval_of_a_negative_number_mirrors_that_of_its_size():
    numbers = np.array([fmpq(1, 3), fmpq(2**53 - 1), fmpq(2**53 + 1), fmpq(2**60), fmpq(10**30)])
    positive, negative = Intervals.of(numbers), Intervals.of(-numbers)
    assert (from_floats(positive.lower) <= numbers).all() and (numbers <= from_floats(positive.upper)).all()
    assert (negative.lower == -positive.upper).all() and (negative.upper == -positive.lower).all()


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (3, 3, 5, 7), (2, 4, 5, 7), (2, 3, 6, 7), (2, 3, 5, 8)])
def test_no_more_terms_than_the_limit_are_ever_held_at_once(shape, monkeypatch):
    batch, rows, inner, columns = shape
    held, multiply = [], Intervals.__mul__
    monkeypatch.setattr(intervals, "_TERMWISE_PRODUCTS", 210)
    monkeypatch.setattr(Intervals, "__mul__", lambda a, b: held.append(multiply(a, b)) or held[-1])
    found = Intervals(*np.ones((2, batch, rows, inner))) @ Intervals(*np.ones((2, inner, columns)))
    assert (found.lower <= inner).all() and (inner <= found.upper).all()
    assert [terms.lower.size for terms in held] == ([210] if shape == (2, 3, 5, 7) else [])


@pytest.fixture
def long_products(monkeypatch):
    monkeypatch.setattr(intervals, "_TERMWISE_PRODUCTS", 0)


@pytest.mark.parametrize("scales", [(1, 1), (1e-100, 1e100), (1e100, 1e-100), (1e200, 1e-320), (1e-170, 1e-170)])
def test_a_long_product_of_points_is_enclosed_tightly(scales, long_products):
    a, b = (np.random.default_rng(seed).normal(size=(6, 6)) * scale for seed, scale in enumerate(scales))
    found, truth = Intervals(a, a) @ Intervals(b, b), exactly(a) @ exactly(b)
    assert (exactly(found.lower) <= truth).all() and (truth <= exactly(found.upper)).all()
    assert (found.upper - found.lower <= np.abs(a) @ (1e-14 * np.abs(b) + 1e-299) + 1e-299).all()


def test_a_long_product_is_undefined_in_just_the_rows_and_columns_of_undefined_entries(long_products):
    factor = Intervals([[1, np.nan], [1, 1]], [[1, np.nan], [1, np.inf]])
    found = factor @ factor
    for ends in (found.lower, found.upper):
        assert np.isnan(ends).tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    ("row", "column", "least"), [([0, 0], [0, 0], 0), ([2, 0], [1, 1], 2), ([-1, 0], [0, 0], -3), ([0, 0], [-1, 0], -3)]
)
def test_a_long_product_is_nonnegative_only_if_all_of_both_factors_are(row, column, least, long_products):
    found = Intervals([row], [[3, 0]]) @ Intervals(np.transpose([column]), [[3], [3]])
    assert (0 if least >= 0 else -6.001) <= found.lower.item() <= least and 9 <= found.upper.item() < 9.001


def test_a_long_product_that_overflows_at_one_end_keeps_the_other(long_products):
    found = Intervals([[1e308], [-1.5e308]], [[1.5e308], [-1e308]]) @ Intervals([[1.25]], [[1.25]])
    assert found.upper[0, 0] == np.inf and 1.24e308 < found.lower[0, 0] <= 1.25e308
    assert found.lower[1, 0] == -np.inf and -1.25e308 <= found.upper[1, 0] < -1.24e308


@pytest.mark.parametrize("square", [fmpq(1), fmpq(9, 4), fmpq(2) ** -300])
@pytest.mark.parametrize("side", [-1, 1])
def test_the_root_of_a_near_square_is_on_the_right_side_of_the_squares(square, side):
    number = square * (1 + fmpq(side, 10**60))
    assert rounding.sqrt_below(number) ** 2 < number < rounding.sqrt_above(number) ** 2


def test_a_ball_has_exact_ends_just_inside_the_limits_of_size():
    mantissa = 2**20 - 1
    for exponent in (8192 - 20, -8192 - 19):
        assert rounding.ends(arb((mantissa, exponent))) == (mantissa * fmpq(2) ** exponent,) * 2
    assert rounding.ends(arb((mantissa, 8192 - 19))) is None
    assert rounding.ends(arb((mantissa, -8192 - 20))) == (0, fmpq(2) ** -8192)
