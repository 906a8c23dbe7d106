"""Quantities of the form R^degree [lower, upper], against exact arithmetic at the threshold."""

import numpy as np
import pytest
from flint import fmpq
from kit import plane

from certify.algebra.asymptotic import Asymptotic, evaluate
from certify.algebra.definite import from_floats
from certify.errors import Unsupported
from certify.model.model import Model


def linear(lower, upper, threshold=2):
    return Asymptotic(1, np.array(lower, dtype=float), np.array(upper, dtype=float), fmpq(threshold))


def assert_just_outside(ends, least, greatest):
    lower, upper = (from_floats(np.atleast_1d(end)) for end in ends)
    for gap, truth in ((least - lower, least), (upper - greatest, greatest)):
        assert (gap >= 0).all() and (gap <= abs(truth) / 10**15 + fmpq(1, 10**300)).all()


def test_a_constant_is_rounded_outward():
    found = linear(1, 1).constant(fmpq(1, 3), fmpq(2, 3))
    assert_just_outside(found.at_degree(0), fmpq(1, 3), fmpq(2, 3))


def test_sums_and_products_are_rounded_outward():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    total, product = from_floats(a) + from_floats(b), from_floats(a) * from_floats(b)
    assert_just_outside((linear(a, a) + linear(b, b)).at_degree(1), total, total)
    assert_just_outside((linear(a, a) * linear(b, b)).at_degree(2), product, product)


def test_a_term_is_dropped_only_if_it_is_zero_on_every_cell():
    found = linear([0, -1], [0, 0]) + linear([1, 1], [1, 1])
    assert_just_outside(found.at_degree(1), np.array([fmpq(1), fmpq(0)]), fmpq(1))


@pytest.mark.parametrize("threshold", [fmpq(7, 5), fmpq(19, 10), fmpq(31, 15), fmpq(21, 20), fmpq(11, 10), fmpq(7)])
def test_a_change_of_degree_is_tight_at_the_threshold_and_holds_beyond_it(threshold):
    sizes = np.random.default_rng(0).uniform(1, 2, 100)
    rising, falling = linear(sizes, sizes, threshold), linear(-sizes, -sizes, threshold)
    small, large = from_floats(sizes) / threshold, from_floats(sizes) * threshold
    assert_just_outside(rising.at_degree(2), fmpq(0), small)
    assert_just_outside(falling.at_degree(2), -small, fmpq(0))
    (least, top), (bottom, greatest) = rising.at_degree(0), falling.at_degree(0)
    assert (top == np.inf).all() and (bottom == -np.inf).all()
    assert_just_outside((least, greatest), large, -large)


def test_an_even_power_of_either_sign_starts_at_zero():
    assert_just_outside((linear(-3, 2) ** 2).at_degree(2), fmpq(0), fmpq(9))


def test_a_sum_over_data_rows_is_refused():
    model = Model(plane("sum(exp(c*x + y))", side=None, let={"c": list(range(1, 13))}))
    with np.errstate(all="ignore"), pytest.raises(Unsupported, match="a sum over data rows"):
        evaluate(model.ring, [model.objective.poly], [linear(1, 1), linear(1, 1)])
