"""What a stationary point of an objective is, read from an enclosure of J = [[A, B], [-B', C]] there.

The conditions for a local minimax point are those of Jin, Netrapalli and Jordan (2020).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from certify.algebra.affine import Affine
from certify.algebra.eigenvalues import eigenbasis, least_eigenvalue
from certify.algebra.enclosure import Enclosure
from certify.algebra.rounding import exact

Kind = Literal["saddle", "minimax", "neither"]
KIND_WORDS: Mapping[Kind | None, str] = {
    "saddle": "a strict local saddle",
    "minimax": "a strict local minimax point",
    "neither": "neither a local saddle nor a local minimax point",
    None: "of undecided kind",
}


def as_affine(matrix: Enclosure | Affine) -> Affine:
    """One matrix, with or without a batch axis of length 1."""
    if isinstance(matrix, Affine):
        return matrix
    shape = (1, *matrix.shape[-2:])
    return Affine(matrix.middle.reshape(*shape, 1), np.array(matrix.radius).reshape(shape))


def is_positive(matrix: Affine) -> bool:
    """True only if every symmetric matrix in the enclosure is positive definite."""
    return not matrix.shape[-1] or bool(least_eigenvalue(matrix)[0] > 0)


def has_negative_direction(matrix: Affine) -> bool:
    if not matrix.shape[-1]:
        return False
    direction = _least_direction(matrix)
    return bool((direction.mT @ matrix @ direction).ends()[1].item() < 0)


def _least_direction(matrix: Affine) -> Affine:
    return Affine.point(eigenbasis(matrix.middle)[1][..., :1])


def is_saddle(jacobian: Enclosure | Affine, n: int) -> bool | None:
    """True for a strict local saddle, and False for a point that is no local saddle."""
    matrix = as_affine(jacobian)
    blocks = matrix[..., :n, :n], matrix[..., n:, n:]
    return False if any(map(has_negative_direction, blocks)) else all(map(is_positive, blocks)) or None


def kind_of(jacobian: Enclosure | Affine, n: int) -> Kind | None:
    """At a zero of an objective's F with n min variables. None is undecided, and "saddle" is the stronger verdict."""
    matrix = as_affine(jacobian)
    a, b, c = matrix[..., :n, :n], matrix[..., :n, n:], matrix[..., n:, n:]
    with np.errstate(all="ignore"):
        concavity = float(least_eigenvalue(c)[0]) if c.shape[-1] else np.inf
        if not concavity > 0:
            return "neither" if has_negative_direction(c) else None
        if is_positive(a):
            return "saddle"
        if not c.shape[-1]:
            return "neither" if has_negative_direction(a) else None
        # For any reply y = Kx of the max player, S = A + B C^-1 B' is `curvature` + R' C^-1 R, with R = B' - CK.
        reply = Affine.point(np.linalg.solve(c.middle, b.middle.mT).astype(float))
        residual, cross = b.mT - c @ reply, b @ reply
        curvature = a + cross + cross.mT - reply.mT @ c @ reply
        if is_positive(curvature):
            return "minimax"
        direction = _least_direction(curvature)
        miss = residual @ direction
        most = direction.mT @ curvature @ direction + miss.mT @ miss * (1 / exact(concavity))
        return "neither" if most.ends()[1].item() < 0 else None
