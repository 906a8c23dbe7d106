"""Sparse matrices of intervals, and a rigorous lower bound on their quadratic forms.

For a middle M, a radius R and any positive weights w, v'Mv - |v|'R|v| >= v'(M - diag(R w / w))v. Floats only choose w.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.algebra.affine import EPSILON, Affine, outward, pad
from certify.algebra.eigenvalues import least_eigenvalue
from certify.algebra.functions import Floats
from certify.algebra.intervals import Intervals

Indices = NDArray[np.intp]

_LARGEST_DENSE = 1200  # A larger connected block is bounded by its diagonal dominance alone.
_LEAST_WEIGHT = 1e-6  # of the greatest, since dividing by a weight magnifies rounding errors
_REWEIGHTING_WORK = 3e8  # Each step takes an eigenvalue decomposition, which costs the cube of the size.
_MOST_REWEIGHTINGS, _POWER_STEPS = 30, 200


class Entries(NamedTuple):
    """A matrix whose entries at the same place are to be added. All three are flat."""

    rows: Indices
    columns: Indices
    values: Intervals

    @staticmethod
    def joined(parts: Sequence[Entries]) -> Entries:
        none = np.zeros(0, int)
        flat = [(none,) * 4, *((rows, columns, values.lower, values.upper) for rows, columns, values in parts)]
        rows, columns, lower, upper = map(np.concatenate, zip(*flat))
        return Entries(rows, columns, Intervals(lower, upper))

    def times(self, factor: Intervals) -> Entries:
        return self._replace(values=self.values * factor)

    @property
    def rough_norm(self) -> float:
        """The greatest sum of magnitudes in a row, in plain floats. It is 0 only for a matrix of zeros."""
        return float(np.bincount(self.rows, np.maximum(-self.values.lower, self.values.upper)).max(initial=0.0))


def least_of_sum_with_transpose(entries: Entries, size: int) -> float:
    """A t with M + M' >= t I for every matrix M within the entries. It is -inf or NaN if none is found."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, columns, middle, radius = _upper_triangle(entries, size)
    if not np.isfinite([middle, radius]).all():
        return -np.inf
    on = rows == columns
    diagonal = np.zeros(size)
    diagonal[rows[on]] = (Intervals(middle[on], middle[on]) + Intervals(-radius[on], radius[on])).lower
    rows, columns, middle, radius = rows[~on], columns[~on], middle[~on], radius[~on]
    labels = connected_components(coo_array((np.ones(len(rows)), (rows, columns)), (size, size)), directed=False)[1]
    lengths, least = np.bincount(labels)[labels], []
    for length in np.unique(lengths).tolist():
        # The blocks of one size are taken together, each with its coordinates in order.
        members = np.flatnonzero(lengths == length)
        members = members[np.argsort(labels[members], kind="stable")]
        place, kept = np.zeros(size, int), lengths[rows] == length
        place[members] = np.arange(len(members))
        bound = _least_dense if length <= _LARGEST_DENSE else _least_dominant
        at = place[rows[kept]], place[columns[kept]]
        blocks = diagonal[members].reshape(-1, length)
        try:
            least.append(bound(blocks, at, middle[kept], radius[kept]) if length > 1 else blocks.min())
        except np.linalg.LinAlgError:  # The sum of a row has overflowed.
            return -np.inf
    return float(np.min(least))


def _upper_triangle(entries: Entries, size: int) -> tuple[Indices, Indices, Floats, Floats]:
    """Places, middles and radii for M + M'. What is exactly 0 is left out."""
    rows, columns, values = entries
    on = rows == columns
    # Only the lower end of a diagonal entry matters, so the upper one may be infinite.
    middle, radius = Intervals(values.lower, np.where(on, values.lower, values.upper)).middle_and_radius()
    kept = (middle != 0) | (radius != 0)
    keys, slots = np.unique((np.minimum(rows, columns) * size + np.maximum(rows, columns))[kept], return_inverse=True)
    middle, radius = (middle * (1 + on))[kept], (radius * (1 + on))[kept]
    share = (np.bincount(slots) + 4) * EPSILON
    reach = np.bincount(slots, radius) * (1 + share) + np.bincount(slots, np.abs(middle)) * share
    return keys // size, keys % size, np.bincount(slots, middle).astype(float), reach.astype(float)


def _least_dense(diagonal: Floats, at: tuple[Indices, Indices], middle: Floats, radius: Floats) -> float:
    count, size = diagonal.shape
    matrix, spread = np.zeros((2, count, size, size))
    block, i, j = at[0] // size, at[0] % size, at[1] % size
    matrix[block, i, j] = matrix[block, j, i] = middle
    spread[block, i, j] = spread[block, j, i] = radius
    identity = np.eye(size)

    def lowered(weights: Floats) -> Floats:
        reach = pad(pad((spread @ weights[..., None])[..., 0], 0.0, size) / weights, 0.0, 0)
        return matrix + outward(diagonal, reach)[0][..., None] * identity

    def as_weights(vectors: Floats) -> Floats:
        return np.maximum(np.abs(vectors) / np.abs(vectors).max(axis=1, keepdims=True), _LEAST_WEIGHT)

    best = np.ones((count, size))
    if radius.max() > 1e-12 * max(np.abs(middle).max(), np.abs(diagonal).max()):
        # The first weights are the best ones if M is diagonal. They then move towards the worst direction.
        weights = as_weights(np.linalg.eigh(diagonal[..., None] * identity - spread)[1][..., 0])
        highest = np.linalg.eigvalsh(lowered(best))[:, 0]
        for step in range(int(np.clip(_REWEIGHTING_WORK / (count * (size + 10) ** 3), 1, _MOST_REWEIGHTINGS))):
            values, vectors = np.linalg.eigh(lowered(weights))
            best, highest = (
                np.where((values[:, 0] > highest)[:, None], weights, best),
                np.maximum(values[:, 0], highest),
            )
            weights = as_weights(weights * np.clip(as_weights(vectors[..., 0]) / weights, 0.5, 2) ** (2 / (step + 2)))
    return float(least_eigenvalue(Affine.point(lowered(best))).min())


def _least_dominant(blocks: Floats, at: tuple[Indices, Indices], middle: Floats, radius: Floats) -> float:
    """Gershgorin's bound, with weights from the power method."""
    diagonal, sizes = blocks.ravel(), pad(np.abs(middle) + radius, 0.0, 0)

    def times(weights: Floats) -> NDArray[Any]:
        return np.bincount(np.concatenate(at), np.tile(sizes, 2) * weights[np.concatenate(at[::-1])], len(diagonal))

    weights, best = np.ones(len(diagonal)), -np.inf
    for _ in range(_POWER_STEPS):
        reach = pad(pad(times(weights), 0.0, 2 * len(diagonal)) / weights, 0.0, 0)
        best = max(best, outward(diagonal, reach)[0].min())
        # The square root damps the swing between the hub of an arrow and its spokes.
        weights = weights * np.sqrt(reach / np.maximum(diagonal - best, reach))
        weights = np.maximum(weights / weights.max(), _LEAST_WEIGHT)
    return float(best)
