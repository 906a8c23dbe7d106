"""Rigorous lengths and gains in a norm |v|^2 = v'Pv. LAPACK only supplies a basis, and any gives a true bound."""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.algebra.affine import Affine, pad
from certify.algebra.eigenvalues import least_eigenvalue
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.errors import insist

_DOUBLINGS = 60


def spectral_norm(matrices: Enclosure) -> Floats:
    """A bound on the largest singular value of every matrix in each enclosure; infinite if there is none."""
    middle = Enclosure.point(matrices.middle.reshape(-1, *matrices.shape[-2:]))
    gram = middle.mT @ middle if middle.shape[-1] <= middle.shape[-2] else middle @ middle.mT
    squared = -least_eigenvalue(Affine(-gram.middle[..., None], gram.radius)).reshape(matrices.shape[:-2])
    total = pad(np.sqrt(np.maximum(squared, 0)) + _nonnegative_norm(matrices.radius), 0.0, 2)
    return np.where(np.isnan(total), np.inf, total)


def _nonnegative_norm(matrices: Floats) -> Floats:
    """By Collatz and Wielandt, for M'M, with a few steps of the power method for the weights."""
    weights = np.ones((*matrices.shape[:-2], matrices.shape[-1], 1))
    for _ in range(4):
        image = matrices.mT @ (matrices @ weights)
        weights = image / (image.max(axis=-2, keepdims=True) + 1e-300) + 1e-3
    image = pad(matrices.mT @ pad(matrices @ weights, 0.0, matrices.shape[-1]), 0.0, matrices.shape[-2])
    return pad(np.sqrt((image / weights).max(axis=(-2, -1))), 0.0, 2)


def lyapunov_norm(matrix: Floats, radius: float) -> Floats | None:
    """In floats, the sum over k of (M^k)'M^k for M = matrix/radius. The matrix's gain in it is below `radius`."""
    power, norm = matrix / radius, np.eye(len(matrix))
    for _ in range(_DOUBLINGS):  # each round doubles the number of terms
        if not np.linalg.norm(power) < 1e100:
            return None
        if np.linalg.norm(power) < 0.5:
            return (norm + norm.T) / (2 * norm.max())
        norm, power = norm + power.T @ norm @ power, power @ power
    return None


class Metric:
    """With V'PV within `error` of I, |v|^2 is within that share of the squared Euclidean length of V^-1 v."""

    def __init__(self, size: int, norm: Any = None) -> None:
        """`norm` is a matrix of rationals or floats, or None for I. Raises `Rejected` unless it is definite."""
        self.size, self.is_euclidean = size, norm is None
        if norm is None:
            self._stretch = self._shrink = 1.0
            return
        insist([len(row) for row in norm] == [size] * size, "the norm's matrix has the wrong shape")
        entries = norm if isinstance(norm, np.ndarray) else np.array(norm, dtype=object)
        insist((entries == entries.T).all(), "the norm's matrix is not symmetric")
        self.matrix = Enclosure.of(entries) if entries.dtype == object else Enclosure.point(entries)
        try:
            basis = np.linalg.inv(np.linalg.cholesky(self.matrix.middle)).T
        except np.linalg.LinAlgError:
            basis = np.full((size, size), np.nan)
        self._basis = Enclosure.point(basis)
        self._inverse = self._basis.inverse()
        defect = (self._basis.mT @ self.matrix @ self._basis - Enclosure.point(np.eye(size))).size
        error = float(pad(defect.sum(axis=1).max(), 0.0, size + 2))
        insist(error < 0.25, "the norm's matrix is not positive definite, or is too nearly singular")
        self._stretch = self._shrink = float(pad(np.array(1 + error), 0.0, 0))  # above (1 + e)^1/2 and (1 - e)^-1/2

    def weights(self) -> Floats:
        """P in floats, for choices on which no bound depends."""
        return np.eye(self.size) if self.is_euclidean else self.matrix.middle

    def whitened(self, columns: Enclosure) -> Enclosure:
        """Columns whose Euclidean lengths are at least the lengths of these in the norm, and likewise combined."""
        return columns if self.is_euclidean else (self._inverse @ columns) * Enclosure.point(self._stretch)

    def length(self, rows: Enclosure) -> Floats:
        return (rows if self.is_euclidean else self.whitened(rows.mT).mT).length()

    def unit_ball(self) -> Enclosure:
        """A matrix that maps the Euclidean unit ball onto a set that holds the norm's."""
        if self.is_euclidean:
            return Enclosure.point(np.eye(self.size))
        return self._basis * Enclosure.point(self._shrink)

    def gain(self, matrices: Enclosure) -> Floats:
        """A bound on how much each stretches lengths."""
        if self.is_euclidean:
            return spectral_norm(matrices)
        return spectral_norm(self.whitened(matrices) @ self.unit_ball())
