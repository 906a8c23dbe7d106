"""Eigenvalues, norms and definiteness against closed forms, also when LAPACK gives poor answers."""

import numpy as np
import pytest
from flint import fmpq

from certify.algebra.affine import Affine
from certify.algebra.definite import is_positive_definite
from certify.algebra.eigenvalues import bound_diagonalised, diagonalise, eigenbasis, least_eigenvalue
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric, lyapunov_norm, spectral_norm
from certify.algebra.norms import is_definite_throughout
from certify.errors import Rejected

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SWAP = np.array([[0.0, 1], [1, 0]])


def symmetric(size, seed):
    """Its largest entry has size 1, and its corner is 0."""
    entries = np.random.default_rng(seed).normal(size=(size, size))
    entries[0, -1] = entries[-1, 0] = 0
    return (entries + entries.T) / np.abs(entries + entries.T).max()


def pencil(middle, slope):
    return Affine(np.stack([middle, slope], axis=-1)[None], np.zeros((1, *middle.shape)))


def gershgorin(middle, radius):
    return bound_diagonalised(np.zeros(1), Affine(middle[None, ..., None], radius[None]), None, ())[0]


def test_one_unknown_entry_leaves_its_matrix_no_eigenvalues():
    values, _ = eigenbasis(np.array([[[1, np.nan], [0, 2]], [[1, 0], [0, 2]]]))
    assert np.isnan(values[0]).all() and values[1] == pytest.approx([1, 2])


@pytest.mark.parametrize("scale", [1e-30, -1, 1e30])
@pytest.mark.parametrize(("firmly", "noise"), [(False, 1e-14), (True, 1e-8)])
def test_tied_eigenvalues_keep_the_coordinates_as_their_basis_whatever_the_noise(scale, firmly, noise):
    slope = symmetric(6, 0)
    _, turned, _ = diagonalise(pencil(scale * (np.eye(6) + noise * symmetric(6, 1)), scale * slope), None, firmly)
    assert np.abs(turned.coefficients[0, ..., 1] / scale) == pytest.approx(np.abs(slope), abs=1e-2)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize(("firmly", "share"), [(False, 1e-9), (True, 1e-3)])
def test_breaking_ties_leaves_a_matrix_nearly_diagonal(scale, firmly, share):
    _, turned, _ = diagonalise(pencil(scale * symmetric(6, 2), scale * symmetric(6, 3)), None, firmly)
    middle = turned.middle[0] / scale
    assert np.linalg.norm(middle - np.diag(middle.diagonal()), 2) <= share


@pytest.mark.parametrize("size", [16, 17])
def test_a_large_matrix_keeps_its_symbols(size):
    assert 2 - 1e-9 < least_eigenvalue(pencil(3 * np.eye(size), np.eye(size)))[0] <= 2


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("coupling", [-1, 1])
def test_weighted_discs_reach_the_worst_member_of_size_two(scale, coupling):
    """With a coupling of 1 + 1, the eigenvalues are 0 and 5. Discs with no weights reach -1."""
    assert -1e-9 < gershgorin(scale * (np.diag([1, 4]) + coupling * SWAP), scale * SWAP) / scale <= 0


@pytest.mark.parametrize("triangle", [np.tril, np.triu])
def test_a_radius_in_one_triangle_costs_no_more_than_in_both(triangle):
    assert -1e-9 < gershgorin(np.diag([1.0, 4]), triangle(2 * SWAP)) <= 1


def test_the_weights_survive_an_estimate_that_is_too_high(monkeypatch):
    estimate = np.linalg.eigvalsh
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda matrix: estimate(matrix) + 1e-11)
    assert -1e-9 < gershgorin(np.diag([1.0, 4]), 2 * SWAP) <= 0


def test_the_weights_of_a_large_diagonal_matrix_come_from_a_regular_system():
    """At this scale the allowance for underflow vanishes from the system, so only its shift keeps it regular."""
    assert -1 - 1e-9 < gershgorin(-1e200 * np.eye(1000), np.zeros((1000, 1000))) / 1e200 <= -1


@pytest.mark.parametrize(("radius", "least"), [(0.25, -0.75), (1, -1)])
def test_a_constraint_is_used_only_if_its_radius_leaves_it_useful(radius, least):
    """All that follows from e + 1/2 + radius >= 0 is that e is at least -1/2 - radius."""
    constraint = Affine(np.array([[[[0.5, 1]]]]), np.full((1, 1, 1), radius))
    assert least - 1e-12 < least_eigenvalue(pencil(np.zeros((1, 1)), np.ones((1, 1))), where=[constraint])[0] <= least


def test_a_huge_negative_entry_makes_a_matrix_indefinite():
    matrix = np.eye(7, dtype=int).astype(object)
    matrix[0, 1] = matrix[1, 0] = -(10**400)
    assert not is_positive_definite(matrix)


@pytest.mark.parametrize("excess", [fmpq(0), fmpq(1, 2**120)])
def test_a_factor_that_leaves_no_residual_proves_nothing(excess, monkeypatch):
    """The entries are floored before they are factored, which hides the excess."""
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.outer(np.ones(7), np.eye(7)[0]))
    assert not is_positive_definite(np.where(np.eye(7), fmpq(1), 1 + excess))


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_an_enclosure_is_proved_definite_at_any_scale(scale):
    middle = scale * (2 * np.eye(2) - SWAP)
    assert is_definite_throughout(Enclosure.point(middle))
    assert is_definite_throughout(Enclosure(middle, 0.98 * scale * SWAP))
    assert not is_definite_throughout(Enclosure(middle, scale * SWAP))


def test_a_negative_diagonal_is_refused_with_no_invalid_operation():
    with np.errstate(invalid="raise"):
        assert not is_definite_throughout(Enclosure.point(np.diag([1.0, -1.0])))


@pytest.mark.parametrize("coupling", [-1, 1])
def test_a_useless_factor_proves_only_what_every_row_dominates(coupling, monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", np.zeros_like)
    assert is_definite_throughout(Enclosure(np.diag([2.1, 3]) + coupling * SWAP, SWAP))
    assert not is_definite_throughout(Enclosure(np.diag([1, 3]) + coupling * SWAP, SWAP))


@pytest.mark.parametrize("shape", [(1, 250_000), (250_000, 1)])
def test_the_norm_of_a_long_vector_needs_no_large_matrix(shape):
    assert 500 <= spectral_norm(Enclosure.point(np.ones(shape))) < 500.001


@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_the_norm_of_radii_is_tight_at_any_scale(scale):
    radius = scale * np.outer([3, 4], [0, 5, 12])  # Its norm is 5 times 13, and one column is zero.
    assert 65 <= spectral_norm(Enclosure(np.zeros((2, 3)), radius)) / scale < 65.1


def test_radii_whose_squares_nearly_underflow_have_a_small_norm():
    radii = 1e-150 * np.append(np.geomspace(0.1, 10, 40), 1 + 2.0**-53 * np.arange(-4, 5))
    found = spectral_norm(Enclosure(np.zeros((len(radii), 1, 1)), radii[:, None, None]))
    assert (radii <= found).all() and (found < 1e-70).all()


def test_a_lyapunov_norm_is_its_series_scaled_to_a_largest_entry_of_one():
    nilpotent = np.array([[2.0, -1], [4, -2]])  # The series is I + M'M.
    assert lyapunov_norm(nilpotent / 2, 0.5) == pytest.approx(np.array([[21, -10], [-10, 6]]) / 21)


@pytest.mark.parametrize(
    ("norm", "reason"),
    [
        ([[1]], "wrong shape"),
        ([[1, 0], [0]], "wrong shape"),
        ([[1, 0], [0, 1], [0, 0]], "wrong shape"),
        ([[1, fmpq(1, 100)], [0, 1]], "not symmetric"),
        ([[1, 1], [1, 1]], "not positive definite"),
    ],
)
def test_a_matrix_that_gives_no_norm_is_rejected_with_the_reason(norm, reason):
    with pytest.raises(Rejected, match=reason):
        Metric(2, norm)


def test_a_basis_that_is_poor_in_one_direction_gives_true_lengths_or_none(monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.eye(2))
    assert (Metric(2, np.diag([1, 1.21])).length(Enclosure.point(np.eye(2))) >= [1, 1.1]).all()
    with pytest.raises(Rejected, match="not positive definite"):
        Metric(2, np.diag([1.0, -1.0]))
