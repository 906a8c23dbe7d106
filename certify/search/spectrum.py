"""Reads a step's eigenvalues in floats, and builds the forms that prove where they lie."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, short_below
from certify.checker.claim import Vector
from certify.checker.linearisation import Linearised
from certify.checker.theorems.stability_spectrum import Outcome, Spectral, float_matrix, lyapunov_form
from certify.provers.failures import without_warnings

STORED_STATE = 32  # With more coordinates, a form is too large for a certificate, and the checker solves for it.
DOUBLINGS = (0, 3, 6, 9, 13, 18, 24)  # A slow instability needs many steps to outgrow the rest of a start.
_NEUTRAL = 1e-11  # Rates below this are lost in rounding.
_Claim = TypeVar("_Claim", bound=Spectral)


class Spectrum:
    def __init__(self, linearised: Linearised, most_solved: int) -> None:
        """Beyond `most_solved` coordinates, only the forms I and -I are tried."""
        self._linearised, self._continuous, self._most_solved = linearised, linearised.continuous, most_solved

    @cached_property
    def _matrix(self) -> Floats:
        return float_matrix(self._linearised)

    @cached_property
    def _norm_changes(self) -> Floats:
        """The rates at which the Euclidean norm can grow, ascending."""
        matrix = self._matrix
        change = -matrix - matrix.T if self._continuous else matrix.T @ matrix - np.eye(len(matrix))
        return np.asarray(np.linalg.eigvalsh(change))

    @cached_property
    def _rates(self) -> Floats:
        """The rates at which the eigenvectors' squared lengths grow, ascending."""
        values = np.linalg.eigvals(self._matrix)
        return np.sort(-2 * values.real if self._continuous else np.abs(values) ** 2 - 1)

    def with_evidence(self, claim: _Claim, outcome: Outcome) -> Iterator[_Claim]:
        """The claim with each kind of evidence that floats suggest will work, shortest first."""
        with suppress(np.linalg.LinAlgError, ValueError):
            if not np.isfinite(self._matrix).all():
                return
            noise = _NEUTRAL * (np.abs(self._matrix).max() if self._continuous else 1)
            if (-self._norm_changes[-1] if outcome == "attracting" else self._norm_changes[0]) > noise:
                yield claim
            if len(self._matrix) > max(self._most_solved, STORED_STATE):
                return
            rates = self._rates[:1] if outcome == "repelling" else self._rates
            if outcome == "attracting":
                if rates[-1] < -noise:
                    yield from self._with_forms(claim, None)
                return
            if rates[-1] > noise:
                yield from self._with_forms(claim, _dividing_line(rates[rates > 0]))
            if rates[-1] >= -noise and claim.for_every_step:
                yield replace(claim, exact=True)

    def _with_forms(self, claim: _Claim, growth: fmpq | None) -> Iterator[_Claim]:
        if len(self._matrix) > STORED_STATE:
            yield replace(claim, solved=True, growth=growth)
            return
        with without_warnings():
            form = lyapunov_form(self._matrix, self._continuous, float(growth or 0))
        for digits in (3, 8, 15) if np.isfinite(form).all() else ():
            yield replace(claim, form=_rounded(form, digits), growth=growth)


def _dividing_line(rates: Floats) -> fmpq:
    """A rate in the widest gap between 0 and these. It is off the middle, where two could cancel in the equation."""
    edges = np.concatenate([[0.0], rates])
    gap = np.diff(edges).argmax()
    return short_below(float(0.63 * edges[gap] + 0.37 * edges[gap + 1]), 3)


def _rounded(form: Floats, digits: int) -> tuple[Vector, ...]:
    return tuple(tuple(exact(entry) / 10**digits for entry in row) for row in np.rint(form * 10**digits).tolist())
