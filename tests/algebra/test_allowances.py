"""Each step makes the allowance for rounding that docs/arithmetic.md states, and borrows none from the steps beside it.

Real errors stay far below their bounds, so these inputs round little or not at all, and the roundings that other inputs
could suffer are counted: n for an inner product of length n, and 1 for a `size`.
"""

from fractions import Fraction

import numpy as np
import pytest

from certify.algebra import eigenvalues, metric
from certify.algebra.affine import Affine
from certify.algebra.eigenvalues import bound_diagonalised
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric, spectral_norm
from certify.algebra.norms import is_definite_throughout, norm_above
from certify.errors import Rejected

ULP = Fraction(1, 2**52)  # of the floats from 1 to 2
AVERAGING = np.full((4, 4), 0.25)  # It is its own square, and its norm is 1.
exactly = np.frompyfunc(Fraction, 1, 1)


def allowance(*roundings):
    """Relative to the result, and to first order, for steps with these numbers of roundings."""
    return sum(count + 4 for count in roundings) * ULP


def defect_of(matrix):
    """The greatest row sum of the bound on |M - I|."""
    return exactly((matrix - Enclosure.point(np.eye(matrix.shape[0]))).size).sum(axis=1).max()


@pytest.mark.parametrize("widths", [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_an_affine_product_allows_for_its_inner_products(widths):
    def product(left, right):
        first, second = (
            Affine(np.full((1, 4, 4, 1), middle) * np.eye(width)[0], np.full((1, 4, 4), radius))
            for (middle, radius), width in zip((left, right), widths)
        )
        return exactly((first @ second).radius)

    known, unknown = (-0.25, 0.0), (0.0, 0.25)
    assert (product(known, known) >= allowance(4) / 4).all()
    for factors in ((unknown, unknown), (known, unknown), (unknown, known)):
        assert (product(*factors) >= (1 + allowance(4)) / 4).all()


def test_a_product_of_radii_allows_for_its_inner_products():
    unknown = Enclosure(np.zeros((4, 4)), AVERAGING)
    assert (exactly((unknown @ unknown).radius) >= (1 + allowance(4)) / 4).all()


def test_a_length_allows_for_its_squares_and_its_root():
    # The rounding of a size counts twice in its square.
    assert Fraction(Enclosure.point(np.full(4, -0.5)).length()) >= 1 + allowance(2 + 4) / 2 + allowance(0) - ULP


@pytest.mark.parametrize(("size", "defect"), [(1, 0.25), (32, 0.984375)])
def test_an_inverse_allows_for_its_row_sums_and_its_geometric_series(size, defect):
    matrix = Enclosure(np.eye(size), np.array(defect / size))
    ratio = defect_of(Enclosure.point(np.eye(size)) @ matrix) * (1 + allowance(size))
    assert (exactly(matrix.inverse().radius) >= ratio / (1 - ratio) * (1 + allowance(3))).all()


def test_a_spectral_norm_allows_for_two_products_a_ratio_a_root_and_a_sum():
    found = float(spectral_norm(Enclosure(np.zeros((4, 4)), AVERAGING)))
    assert 1 + allowance(4, 4) / 2 + allowance(2, 2) - 2 * ULP <= found < 1 + 1e-13


def test_schurs_test_allows_for_two_products_a_ratio_and_a_root():
    assert 1 + allowance(4, 4, 0) / 2 + allowance(0) - ULP <= norm_above(AVERAGING) < 1 + 1e-13


def test_gershgorins_discs_allow_for_their_row_sums():
    size = 128
    matrix = Affine.point(np.eye(size) - 1)  # Its least eigenvalue is 1 - size.
    found = float(bound_diagonalised(np.zeros(1), matrix, None, ())[0])
    assert 1 + size * ULP / 2 <= found / (1 - size) < 1 + 1e-10


def test_radii_moved_to_the_diagonal_allow_for_their_row_sums():
    size = 32
    lowered = eigenvalues._gathered(Affine(np.zeros((1, size, size, 1)), np.full((1, size, size), 1 / size)))
    assert (exactly(lowered.middle[0].diagonal()) <= -1 - allowance(size - 1)).all()


def test_a_shift_that_cancels_a_quotient_leaves_its_rounding_covered(monkeypatch):
    monkeypatch.setattr(Affine, "ends", lambda point: (point.middle, point.middle))  # These are exact for a point.
    tops, bottoms = np.arange(-20.0, 21), np.full(41, 7.0)
    shifts = -tops / bottoms
    found = bound_diagonalised(shifts, Affine.point(tops[:, None, None]), Affine.point(bottoms[:, None, None]), ())
    assert (exactly(found) <= exactly(shifts) + exactly(tops) / 7).all() and (found > -1e-13).all()


def test_diagonal_dominance_must_exceed_the_rounding_of_the_row_sums(monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", np.zeros_like)
    size = 33

    def is_proved(excess):
        return is_definite_throughout(Enclosure.point(np.where(np.eye(size), 1 + float(excess), -1 / (size - 1))))

    assert is_proved(1e-12) and not is_proved(allowance(size - 2))


def test_a_norms_stretch_allows_for_its_sum():
    identity = Enclosure.point(np.eye(2))
    stretch = Metric(2, np.eye(2)).unit_ball().middle[0, 0]
    assert 1 + defect_of(identity @ identity @ identity) + allowance(0) - ULP <= Fraction(stretch) < 1 + 1e-13


def test_a_norm_is_refused_once_its_defect_may_reach_a_quarter(monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.eye(2))
    identity = Enclosure.point(np.eye(2))
    norms = [np.where(np.eye(2), 1, 0.25 - steps * 2.0**-55) for steps in range(600)]
    defects = (defect_of(identity @ Enclosure.point(norm) @ identity) for norm in norms)
    clear = next(index for index, defect in enumerate(defects) if defect * (1 + allowance(2)) < Fraction(1, 4))
    with pytest.raises(Rejected, match="too nearly singular"):
        Metric(2, norms[clear - 1])
    assert Metric(2, norms[-1]).unit_ball().middle[0, 0] >= (4 / 3) ** 0.5
    monkeypatch.setattr(metric, "pad", lambda *_: 0.25)
    with pytest.raises(Rejected, match="too nearly singular"):
        Metric(2, np.eye(2))
