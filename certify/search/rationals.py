"""Short rationals in which to state what was found in floats."""

from __future__ import annotations

import math

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, short_above
from certify.checker.claim import Vector
from certify.checker.geometry import Norm
from certify.provers.sampling import snap
from certify.search.equilibria import FloatField


def simplest(values: Floats, reach: Floats) -> Vector:
    """The simplest rational within each value's reach."""
    return snap(values, reach, ((None, None),) * len(values))


def rational_center(field: FloatField, point: Floats, reach: float = 1e-9) -> Vector:
    """The simplest rational point within this share of the region's half-width."""
    return simplest(point, reach * field.half)


def rounded(values: Floats, sizes: Floats, digits: int) -> Vector:
    """Rounds each value to as many decimal places as give its size this many digits."""
    units = [fmpq(10) ** (math.floor(math.log10(size or 1)) + 1 - digits) for size in sizes.tolist()]
    return tuple((exact(value) / unit).round() * unit for value, unit in zip(values.tolist(), units))


def plain_above(value: fmpq, digits: int = 6) -> fmpq:
    """A simple rational as it is, and any other rounded up."""
    return value if value.height_bits() < 24 else short_above(value, digits)


def plain_below(value: fmpq, digits: int = 6) -> fmpq:
    return -plain_above(-value, digits)


def short_rate(rate: fmpq | float, digits: int = 4) -> fmpq:
    """The rate rounded up to `digits`, or to as many more as keep three digits of its distance from 1."""
    gap = max(1 - float(rate), 1e-30)
    return short_above(rate, max(digits, 3 + math.ceil(-math.log10(gap))))


def rational_norm(norm: Floats, gap: float) -> Norm:
    """The norm scaled to greatest eigenvalue 1, in short decimals that change a gain by a small part of `gap`."""
    least, most = np.linalg.eigvalsh(norm)[[0, -1]]
    if not least > 1e-13 * most:
        return None
    scale = 10 ** min(17, math.ceil(-math.log10(gap * least / most / (30 * len(norm)))))
    return tuple(tuple(fmpq(round(entry * scale), scale) for entry in row) for row in (norm / most).tolist())
