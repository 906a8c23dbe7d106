"""Lower bounds on the quadratic forms of sparse matrices of intervals."""

from fractions import Fraction
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest

from certify.algebra import sparse
from certify.algebra.intervals import Intervals
from certify.algebra.sparse import Entries, least_of_sum_with_transpose

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EPSILON = Fraction(1, 2**52)


def entries(*items):
    """Each item is a row, a column and two ends."""
    rows, columns, lower, upper = map(np.array, zip(*items))
    return Entries(rows, columns, Intervals(lower, upper))


def least(*items):
    return least_of_sum_with_transpose(entries(*items), 1 + max(max(item[:2]) for item in items))


def test_the_rough_norm_counts_negative_entries():
    assert entries((0, 0, -3, -1), (0, 1, 1, 2), (1, 1, -4, 4)).rough_norm == 5


@pytest.mark.parametrize("item", [(0, 1, 0, np.inf), (0, 1, np.nan, np.nan), (0, 0, -np.inf, 0)])
def test_an_unbounded_entry_gives_no_bound(item):
    assert least((1, 1, 1, 1), item) == -np.inf


@pytest.mark.parametrize("ends", [(0, 1.5e308), (-1.5e308, 0), (-8e307, 8e307)])
def test_a_row_whose_sum_overflows_gives_no_bound(ends):
    assert least(*[(row, column, *ends) for row, column in ((0, 1), (1, 0), (1, 2), (2, 1))]) == -np.inf


def test_the_smallest_negative_float_on_the_diagonal_is_not_lost():
    assert least((0, 0, -5e-324, 0)) <= -2 * 5e-324


@pytest.mark.parametrize("column", [0, 1])
def test_small_entries_that_a_float_sum_loses_are_counted(column):
    sizes = [1.0, *[2.0**-54] * 2000]
    worst = -sum(map(Fraction, sizes)) * (2 if column == 0 else 1)
    assert worst - 1e-11 < Fraction(least(*[(0, column, -size, size) for size in sizes])) <= worst


@pytest.mark.parametrize(
    ("bound", "allowances"),
    [
        # By docs/arithmetic.md, a step of n roundings is allowed n + 4 epsilons of its size. The steps are a sum
        # over each row, a division by the weight, and a difference, whose size is twice the diagonal.
        (sparse._least_dense, (17 + 4) + 4 + 2 * 4),
        # This first adds each middle to its radius, and its sums run over both triangles.
        (sparse._least_dominant, 4 + (2 * 17 + 4) + 4 + 2 * 4),
    ],
    ids=["dense", "dominant"],
)
def test_rounding_is_allowed_for_where_the_radii_cancel_the_diagonal(bound, allowances):
    at = tuple(np.array(list(combinations(range(17), 2))).T)
    found = bound(np.full((1, 17), 16.0), at, np.zeros(len(at[0])), np.ones(len(at[0])))
    # The allowances are themselves rounded.
    assert -1e-12 < found <= -(allowances - 2) * EPSILON * 16


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_the_first_weights_are_the_best_for_a_diagonal_middle(scale, monkeypatch):
    """The worst matrix is [[0, -1, -1], [-1, 2, -1], [-1, -1, 2]], whose least eigenvalue is -1."""
    monkeypatch.setattr(sparse, "_MOST_REWEIGHTINGS", 1)
    radii = [(row, column, -scale, scale) for row, column in combinations(range(3), 2)]
    assert -1 - 1e-9 < least((1, 1, scale, scale), (2, 2, scale, scale), *radii) / scale <= -1


def decompositions(monkeypatch, *items):
    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "eigh", spy := Mock(wraps=np.linalg.eigh))
        least(*items)
    return spy.call_count


@pytest.mark.parametrize("column", [0, 1])
def test_radii_that_are_mere_rounding_beside_the_largest_entry_cost_no_reweighting(column, monkeypatch):
    def count(radius):
        return decompositions(monkeypatch, (0, column, -1, -1), (0, 1, 1e-30, 1e-30), (1, 2, -radius, radius))

    assert count(1e-30) == count(1e-14) < count(1e-10)


def test_the_work_of_reweighting_is_shared_among_the_blocks(monkeypatch):
    def count(blocks):
        return decompositions(monkeypatch, *[(2 * k, 2 * k + 1, -1, 1) for k in range(blocks)])

    monkeypatch.setattr(sparse, "_REWEIGHTING_WORK", 12 * (2 + 10) ** 3)
    assert [count(blocks) - count(12) for blocks in (1, 2, 4)] == [12 - 1, 6 - 1, 3 - 1]


@pytest.mark.parametrize("scale", [1, 1e-3, 1e3])
def test_weights_make_gershgorins_bound_sharp_on_an_arrow(scale, monkeypatch):
    """A hub of 0 with 36 spokes of 5 has the least eigenvalue t with t (t - 5) = 36."""
    monkeypatch.setattr(sparse, "_LARGEST_DENSE", 2)
    spokes = [item for k in range(1, 37) for item in ((0, k, scale, scale), (k, k, 2.5 * scale, 2.5 * scale))]
    assert -4 - 1e-6 < least(*spokes) / scale <= -4


def test_a_weight_that_tends_to_zero_does_not_make_the_others_overflow(monkeypatch):
    """The same arrow has one more spoke, which is too weak to move its least eigenvalue."""
    monkeypatch.setattr(sparse, "_LARGEST_DENSE", 2)
    scale, weak = 1e300, 1e280
    spokes = [item for k in range(1, 37) for item in ((0, k, scale, scale), (k, k, 2.5 * scale, 2.5 * scale))]
    assert -4 - 1e-6 < least(*spokes, (0, 37, weak, weak)) / scale <= -4


@pytest.mark.parametrize("seed", range(4))
def test_weights_bring_gershgorins_bound_to_the_least_eigenvalue_of_the_worst_signs(seed, monkeypatch):
    monkeypatch.setattr(sparse, "_LARGEST_DENSE", 2)
    upper = np.triu(np.random.default_rng(seed).uniform(0, 1, (6, 6)))
    worst = np.linalg.eigvalsh(4 * np.diag(np.diag(upper)) - upper - upper.T)[0]
    found = least(*[(row, column, size, size) for (row, column), size in np.ndenumerate(upper)])
    assert worst - 1e-9 < found < worst + 1e-13
