"""Compiled polynomials and sums over data rows, in floats and in enclosures."""

import importlib
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

from certify.algebra import table
from certify.algebra.polynomial import Poly, monomials_of
from certify.algebra.ranges import Ranges
from certify.algebra.ridge import Ridge, _with_shared_features, fold_rows
from certify.algebra.ring import Moment, Ring
from certify.algebra.smooth import Smooth
from certify.algebra.table import Generators, Sums, Table

x, y, z = map(Poly.generator, range(3))


def allowance(roundings, size):
    """As docs/arithmetic.md states it, without the constant for underflow."""
    return (roundings + 4) * Fraction(1, 2**52) * size


def column(*values):
    return np.array(values, dtype=float)[:, None]


def ring_of(dimension):
    return Ring([f"x{k}" for k in range(dimension)])


def enclosed_at(polys, *point):
    middle, radius = Table(ring_of(len(point)), polys).enclose(column(*point), column(*point))
    return [(Fraction(a), Fraction(b)) for a, b in zip(middle.ravel(), radius.ravel())]


def test_the_origin_does_not_change_a_value():
    ring = ring_of(2)
    ring.origin = [8.0, -2.0]
    assert Table(ring, [x * y + x]).values(column(3, 5)).tolist() == [[18]]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_shift_to_the_origin_is_rounded_outward(sign):
    ring = ring_of(1)
    ring.origin = [-sign * 2.0**-54]
    low, high = Generators(ring, [x]).enclose(column(sign), column(sign)).ravel()
    assert Fraction(low) <= sign * (1 + Fraction(1, 2**54)) <= Fraction(high)


def test_an_atom_is_computed_after_the_deepest_of_its_inputs():
    ring = ring_of(2)
    polys = [ring.apply("sin", x), ring.apply("sin", x + ring.apply("cos", y))]
    expected = [np.sin(0.3), np.sin(0.3 + np.cos(0.7))]
    assert Table(ring, polys).values(column(0.3, 0.7)).ravel() == pytest.approx(expected)


@pytest.mark.parametrize("kink", [0, 10**12, -(10**12)])
def test_on_a_kink_floats_follow_the_piece_to_its_right(kink):
    ring = ring_of(1)
    function = Smooth(ring, 3 * ring.apply("relu", x - kink) + 2 * ring.apply("relu", kink - x), 1)
    assert function.values(1, column(kink)).item() == 3
    assert Table(ring, function.polys).values(column(kink)).item() == pytest.approx(0)


@pytest.mark.parametrize(("degree", "terms"), [(50, 2), (1, 50)])
def test_rounding_is_allowed_for_in_the_highest_power_and_the_longest_sum(degree, terms):
    poly = -1 - Poly.sum(Poly.generator(k) ** degree for k in range(terms - 1))
    (middle, radius), _ = enclosed_at([poly, x], *[1] * terms)
    assert middle == -terms and allowance(degree + terms, terms) <= radius < 1e-11


@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_that_underflows_on_the_way_is_enclosed(sign):
    [(middle, radius)] = enclosed_at([x * y * z], sign * 2.0**-600, 2.0**-600, 2.0**1000)
    assert abs(middle - sign * Fraction(1, 2**200)) <= radius


def test_an_odd_power_that_underflows_is_enclosed_alike_on_both_sides():
    [(left, left_radius)], [(right, right_radius)] = (enclosed_at([x**1101], t) for t in (-0.5, 0.5))
    assert left == -right and left_radius == right_radius >= abs(right - Fraction(1, 2**1101))


def test_many_separate_polynomials_need_no_dense_matrix():
    importlib.import_module("scipy.sparse")  # The import's own memory is not to be counted.
    count = 1500
    polys, rows = [Poly.generator(k) for k in range(count)], {k: k for k in range(count)}
    tracemalloc.start()
    try:
        sums = Sums(polys, rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * count**2 / 4
    assert sums.values(column(*range(count))).ravel().tolist() == list(range(count))


def test_a_long_batch_is_cut_into_the_fewest_parts_that_fit(monkeypatch):
    monkeypatch.setattr(table, "_DENSE_ENTRIES", 35)
    sums, points = Sums([1 + x + x**2], {0: 0}), np.arange(30.0)[None]
    assert [part.shape[1] for part in sums._slices(points)] == [10, 10, 10]
    assert (sums.values(points) == 1 + points + points**2).all()


def test_a_taylor_enclosure_allows_for_rounding_in_each_of_its_terms():
    """There are 66 terms in 10 variables, and each takes at most four roundings to form."""
    found = Smooth(ring_of(10), Poly.of(-1), 10).expand(0, np.zeros((1, 10)), np.ones((1, 10)), range(10))
    assert found.middle.item() == -1 and allowance(66 + 4, 1) <= found.radius.item() < 1e-13


def ridge_of(ring, kernel, rows):
    line = Ring(["t"])
    return Ridge(ring, line, kernel(line), [(fmpq(weight), argument) for weight, argument in rows])


def folded(ring, function, rows):
    poly = fold_rows(ring, Poly.sum(weight * ring.apply(function, argument) for weight, argument in rows))
    assert [type(ring.atoms[index]) for index in poly.generators] == [Moment]
    return poly


def test_a_sum_over_rows_has_the_value_of_its_terms():
    ring, rows = ring_of(2), range(1, 11)
    poly = folded(ring, "sin", [(k, k * x - y + k * k) for k in rows])
    expected = sum(k * np.sin(0.3 * k - 0.7 + k * k) for k in rows)
    assert Table(ring, [poly]).values(column(0.3, 0.7)).item() == pytest.approx(expected)


def test_rows_on_their_kinks_follow_one_piece():
    """relu(u) - relu(-u) is u. The last row is off, and away from its kink."""
    ring = ring_of(2)
    rows = [(sign, sign * (k * x + y)) for k in range(1, 6) for sign in (1, -1)]
    function = Smooth(ring, folded(ring, "relu", [*rows, (1, x + y - 1)]), 2)
    assert function.values(1, np.zeros((1, 2))).ravel().tolist() == [15, 5]


def test_separate_wells_are_not_folded():
    ring = ring_of(12)
    wells = Poly.sum(ring.apply("sin", Poly.generator(k)) for k in range(12))
    assert fold_rows(ring, wells) == wells


def test_the_range_of_a_sum_over_rows_takes_each_row_at_its_worst():
    ring, box = ring_of(2), [(fmpq(1), fmpq(2)), (fmpq(3), fmpq(5))]
    ridge = ridge_of(ring, lambda line: x**2, [(1, x + y + 1), (1, -2 * x + y - 4)])
    ranges = Ranges(ring, box)
    # The arguments range over [5, 8] and [-5, -1]. The slopes in x are 2 and -4 times those.
    assert [list(ends) for ends in ranges.rows(ridge, 0)] == [[25, 1], [64, 25]]
    assert ranges.of(ring.adjoin(Moment(ridge, (0,)))) == (10 + 4, 16 + 20)
    assert ranges.of(ring.adjoin(Moment(ridge, (0,))) ** 2) == (14**2, 36**2)
    assert ranges.refined(ring.adjoin(Moment(ridge, ())) + x * y) == (26 + 3, 89 + 10)


def test_bounded_rows_have_a_range_on_a_box_with_one_infinite_side():
    ring = ring_of(2)
    ridge = ridge_of(ring, lambda line: line.apply("sin", x), [(1, x + y), (2, x - y)])
    ranges = Ranges(ring, [(fmpq(0), fmpq(1)), (fmpq(0), None)])
    assert ranges.of(ring.adjoin(Moment(ridge, ()))) == (-3, 3)


def enclosed_sum(ridge, feature):
    """With every feature at this value."""
    middle = np.full((len(ridge.features), 1), float(feature))
    return [end.item() for end in ridge.evaluator([()]).enclose(middle, np.zeros(middle.shape))]


@pytest.mark.parametrize(("exponent", "is_known"), [(-41, False), (-39, True), (39, True), (41, False)])
def test_one_extreme_number_leaves_a_sum_over_rows_unknown(exponent, is_known):
    ridge = ridge_of(ring_of(1), lambda line: x, [(1, x), (fmpq(10) ** exponent, 2 * x)])
    assert np.isfinite(enclosed_sum(ridge, 1)).all() == is_known


@pytest.mark.parametrize("sign", [1, -1])
def test_rounding_is_allowed_for_where_the_terms_of_each_argument_cancel(sign):
    count = 8
    everything = Poly.sum(map(Poly.generator, range(count)))
    rows = [everything - sign * count]
    rows += [everything + Poly.generator(k) - sign * (count + 1) for k in range(count)]
    low, high = enclosed_sum(ridge_of(ring_of(count), lambda line: x, [(1, row) for row in rows]), sign)
    needed = allowance(count + 1, sum(abs(int(value)) for row in rows for value in row.terms.values()))
    assert -1e-11 < low <= -needed and needed <= high < 1e-11


def test_rounding_is_allowed_for_where_the_rows_cancel():
    rows = [((-1) ** k, x + k) for k in range(100)]
    low, high = enclosed_sum(ridge_of(ring_of(1), lambda line: Poly.of(-1), rows), 0)
    assert -1e-11 < low <= -allowance(100, 100) and allowance(100, 100) <= high < 1e-11


def test_a_sum_over_rows_that_underflows_is_enclosed():
    low, high = enclosed_sum(ridge_of(ring_of(1), lambda line: x**2, [(fmpq(1, 2**100), x)]), 2.0**-600)
    assert low <= 0 < high


def bracketed_rows(ring, insides, last_power=2):
    powers = [*[2] * (len(insides) - 1), last_power]
    return [(fmpq(1), ring.apply("group", inside) ** power) for inside, power in zip(insides, powers)]


def test_brackets_are_multiplied_out_when_the_rows_then_share_their_features():
    ring = ring_of(2)
    opened = _with_shared_features(ring, bracketed_rows(ring, [x + k * y for k in range(1, 41)]))
    assert set(monomials_of(argument for _, argument in opened)) == {(0, 0), (0, 1), (1, 1)}


@pytest.mark.parametrize(
    ("insides", "last_power"),
    [
        ([x + k * y for k in range(1, 41)], 5),
        ([*(x + k * y for k in range(1, 40)), Poly.sum(x**k for k in range(1, 8))], 1),
        ([x + Poly.generator(k) for k in range(1, 41)], 2),
    ],
    ids=["one high power", "one long bracket", "no shared features"],
)
def test_brackets_are_kept_when_multiplying_out_does_not_pay(insides, last_power):
    ring = ring_of(41)
    rows = bracketed_rows(ring, insides, last_power)
    assert _with_shared_features(ring, rows) == rows
