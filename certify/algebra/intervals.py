"""Interval arithmetic on arrays, by lower and upper ends.

It is slower than `Enclosure`, but it takes infinite ends and keeps signs: what is plainly at least 0, or exactly 0,
stays so. Convexity proofs rest on that. NaN means undefined. Call everything under `np.errstate(all="ignore")`.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.algebra.definite import to_floats

Floats = NDArray[np.float64]

_ONE_ROUNDING = 2.0**-51
_UNDERFLOW = 1e-300
_HUGE = sys.float_info.max
_TERMWISE_PRODUCTS = 250_000  # A longer matrix product goes through BLAS, in middles and radii.


class Intervals:
    """All real arrays between `lower` and `upper`, which have the same shape."""

    __slots__ = ("lower", "upper")

    def __init__(self, lower: Any, upper: Any) -> None:
        self.lower: Floats = np.asarray(lower, dtype=float)
        self.upper: Floats = np.asarray(upper, dtype=float)

    @staticmethod
    def of(rationals: Any) -> Intervals:
        """Small whole numbers, such as labels and masks, stay exact."""
        given = np.asarray(rationals, dtype=object)
        nearest = to_floats(given)
        exact = np.array((nearest == np.rint(nearest)) & (np.abs(nearest) < 2**53))
        exact[exact.copy()] = given[exact] == nearest[exact].astype(int).astype(object)
        return Intervals(*(np.where(exact, nearest, np.nextafter(nearest, side)) for side in (-np.inf, np.inf)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lower.shape

    def middle_and_radius(self) -> tuple[Floats, Floats]:
        """The radius is 0 where the ends agree, and not finite where an end is not."""
        middle = self.lower / 2 + self.upper / 2
        return middle, _above(np.maximum(self.upper - middle, middle - self.lower))

    def __neg__(self) -> Intervals:
        return Intervals(-self.upper, -self.lower)

    def __add__(self, other: Intervals) -> Intervals:
        return Intervals(_below(self.lower + other.lower), _above(self.upper + other.upper))

    def __mul__(self, other: Intervals) -> Intervals:
        a, b, c, d = self.lower, self.upper, other.lower, other.upper
        corners = a * c, a * d, b * c, b * d
        # fmin and fmax pass over the NaN of 0 times infinity. Another corner, or the signs, then give the end.
        lower = _below(np.fmin(np.fmin(*corners[:2]), np.fmin(*corners[2:]))) - _UNDERFLOW
        upper = _above(np.fmax(np.fmax(*corners[:2]), np.fmax(*corners[2:]))) + _UNDERFLOW
        zero = ((a == 0) & (b == 0)) | ((c == 0) & (d == 0))
        lower = np.where(((a >= 0) & (c >= 0)) | ((b <= 0) & (d <= 0)) | zero, np.fmax(lower, 0.0), lower)
        upper = np.where(((a >= 0) & (d <= 0)) | ((b <= 0) & (c >= 0)) | zero, np.fmin(upper, 0.0), upper)
        defined = (a <= b) & (c <= d)
        return Intervals(np.where(defined, lower, np.nan), np.where(defined, upper, np.nan))

    def sum(self, axis: int) -> Intervals:
        share = (self.shape[axis] + 2) * 2.0**-52
        lower, upper = (ends.sum(axis) for ends in (self.lower, self.upper))
        return Intervals(lower - share * np.abs(self.lower).sum(axis), upper + share * np.abs(self.upper).sum(axis))

    def __matmul__(self, other: Intervals) -> Intervals:
        inner, columns = other.shape[-2:]
        products = np.prod(np.broadcast_shapes(self.shape[:-2], other.shape[:-2])) * self.shape[-2] * inner * columns
        if products <= _TERMWISE_PRODUCTS:
            return (self[..., None] * other[..., None, :, :]).sum(-2)
        (a, r), (b, s) = self.middle_and_radius(), other.middle_and_radius()
        share = (inner + 4) * 2.0**-52
        reach = np.abs(a) @ (s + share * np.abs(b) + _UNDERFLOW) + r @ (np.abs(b) + s)
        middle, reach = a @ b, reach * (1 + 2 * share) + _UNDERFLOW
        # Where an end is infinite, all that is known is that the product is defined if the factors are.
        defined = (self.lower <= self.upper).all(-1, keepdims=True) & (other.lower <= other.upper).all(
            -2, keepdims=True
        )
        finite, unbounded = np.isfinite(middle) & np.isfinite(reach), np.where(defined, np.inf, np.nan)
        lower = np.where(finite, _below(middle - reach), -unbounded)
        if (self.lower >= 0).all() and (other.lower >= 0).all():
            lower = np.maximum(lower, 0.0)
        return Intervals(lower, np.where(finite, _above(middle + reach), unbounded))

    def power(self, exponent: int) -> Intervals:
        """For a whole exponent that is at least 0."""
        lower, upper = self.lower, self.upper
        if exponent % 2 == 0:
            lower, upper = np.maximum(np.maximum(lower, -upper), 0.0), np.maximum(-lower, upper)
        # Now the power increases, so each end is raised on its own.
        ends = np.array((lower, upper))
        raised = np.where(np.isnan(ends), np.nan, 1.0)
        for _ in range(exponent):
            raised = raised * ends
        raised = np.clip(raised, -_HUGE, _HUGE)
        error = np.abs(raised) * (exponent * _ONE_ROUNDING) + _UNDERFLOW * (exponent > 0)
        below, above = raised[0] - error[0], raised[1] + error[1]
        at_most_zero = (upper <= 0) & (exponent > 0)
        return Intervals(
            np.where(lower >= 0, np.maximum(below, 0.0), below), np.where(at_most_zero, np.minimum(above, 0.0), above)
        )

    def __getitem__(self, key: Any) -> Intervals:
        return Intervals(self.lower[key], self.upper[key])


def _below(rounded: Floats) -> Floats:
    """A float below a result that was rounded once. One that overflowed restarts from the largest float."""
    rounded = np.minimum(rounded, _HUGE)
    return rounded - np.abs(rounded) * _ONE_ROUNDING


def _above(rounded: Floats) -> Floats:
    rounded = np.maximum(rounded, -_HUGE)
    return rounded + np.abs(rounded) * _ONE_ROUNDING
