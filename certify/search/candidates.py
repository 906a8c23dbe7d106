"""Settings worth trying, by how fast the method's linearisation at a solution contracts. Nothing here is proved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_below
from certify.methods.family import Family
from certify.methods.method import Method, family_of, rule_of, symbols_of
from certify.methods.scheme import step_scheme
from certify.problem import parse_number
from certify.results.costs import steps_per_digit
from certify.search.context import Context
from certify.search.linear_fields import spectral_radii, treats_players_alike

_LONGEST_STEP = 4.0  # No method here is stable at a step beyond this many times 1/norm(J) at the solution.
_STEP_RATIO = 1.25
_SINGULAR = 1e-10  # An eigenvalue below this share of norm(J) counts as 0.
_STEP_COUNT = 40
_MOST_DENSE_OPERATIONS = 2e8  # A variant whose dense eigenvalues would take more is not tried.


@dataclass(frozen=True)
class Candidate:
    name: str
    variant: int  # This is its place among the family's variants.
    values: Mapping[str, fmpq]
    steps: float  # It gains a digit in this many, at the solution that attracts it most.
    evaluations: float  # One step makes this many.
    has_memory: bool

    @property
    def is_plain(self) -> bool:
        """It has one step size and no memory."""
        return not self.has_memory and "step_max" not in self.values

    @property
    def cost(self) -> float:
        return self.evaluations * max(self.steps, 1.0)


def batched_rule(family: Family, rows: Sequence[Mapping[str, fmpq]]) -> tuple[Any, dict[str, Floats]]:
    """The rule that all these settings share, and its numbers as columns with one row for each."""
    columns = {name: np.array([[float_nearest(row[name])] for row in rows]) for name in rows[0]}
    return rule_of(family, family.rule(rows[0])), symbols_of(family, columns)


class Linearisation:
    """The Jacobian of F at a solution, on the coordinates that the constraints and kinks leave free there."""

    def __init__(self, context: Context, point: Floats) -> None:
        self._context, self.point, field, model = context, point, context.field, context.model
        jacobian, self._split = field.jacobian(point[None])[0], model.n
        self.is_finite = bool(np.isfinite(jacobian).all())
        self.scale = (float(np.linalg.norm(jacobian, 2)) if self.is_finite else 0.0) or context.search.scale
        if (nonsmooth := field.subproblem.nonsmooth) and self.is_finite:
            step = 1 / self.scale
            slope = nonsmooth.slope(point - step * field.subproblem.field(point[None]), (step, step))[0]
            bases = [_range_of(slope[:, part]) for part in (slice(model.n), slice(model.n, None))]
            jacobian, self._split = np.hstack(bases).T @ jacobian @ np.hstack(bases), bases[0].shape[1]
        self.jacobian = jacobian
        self._spectra: dict[float, Any] = {}

    @property
    def is_regular(self) -> bool:
        return self.is_finite and bool((np.abs(self._spectrum(1.0)) > _SINGULAR * self.scale).all())

    @property
    def signature(self) -> bytes:
        """The same for solutions that are mirror images, or otherwise alike."""
        spectrum = np.sort_complex(self._spectrum(1.0).astype(complex) / self.scale).round(6) + 0.0
        return bytes(spectrum.tobytes()) + f"{self.scale:.6g}".encode()

    def radii(self, family: Family, rows: Sequence[Mapping[str, fmpq]]) -> Floats:
        """The spectral radius of a step, for each of these settings."""
        size = len(self.jacobian)
        if not (size and self.is_finite):
            return np.full(len(rows), 0.0 if self.is_finite else np.inf)
        ratios = {float_nearest(row["step_max"] / row["step"]) if "step_max" in row else 1.0 for row in rows}
        alike = [{name: value for name, value in row.items() if name != "step_max"} for row in rows]
        scheme = step_scheme(*batched_rule(family, alike))
        if len(ratios) == 1 and treats_players_alike(scheme):
            # Two step sizes are one step on a rescaled field, and then each of its eigenvalues can be taken alone.
            return spectral_radii(scheme, self._spectrum(ratios.pop())[:, None, None], 1, len(rows))
        scheme = step_scheme(*batched_rule(family, rows))
        if (work := 10 * len(rows) * (size * scheme.slots) ** 3) > _MOST_DENSE_OPERATIONS and len(rows) > 1:
            return np.full(len(rows), np.inf)
        self._context.search.spend(work / 2e9)
        return spectral_radii(scheme, self.jacobian[None], self._split, len(rows))

    def _spectrum(self, ratio: float) -> Any:
        if ratio not in self._spectra:
            size = len(self.jacobian)
            self._context.search.spend(size**3 / 2e9)
            values = np.linalg.eigvals(np.where(np.arange(size) < self._split, 1.0, ratio)[:, None] * self.jacobian)
            self._spectra[ratio] = values[values.imag >= 0]
        return self._spectra[ratio]


def _range_of(columns: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-9]


def candidates(
    context: Context, name: str, given: Mapping[str, fmpq], near: Sequence[Linearisation]
) -> list[Candidate]:
    """The family's settings that keep what was given, and that some solution attracts. The cheapest come first."""
    family, found = family_of(name, context.model.problem), []
    for variant, rows in _grids(family, given, max(one.scale for one in near)):
        method = Method.of(name, rows[0], context.model.problem)
        radii = np.min([one.radii(family, rows) for one in near], axis=0)
        context.search.spend(0.002 * len(near))
        for row, radius in zip(rows, radii.tolist()):
            if radius < 1 - 1e-9:
                steps = steps_per_digit(radius**2)
                found.append(Candidate(name, variant, row, steps, method.evaluations, bool(method.memory)))
    return sorted(found, key=lambda candidate: candidate.cost)


def _grids(family: Family, given: Mapping[str, fmpq], scale: float) -> Iterator[tuple[int, list[dict[str, fmpq]]]]:
    """Yields the settings at a range of steps, for each choice of the other parameters."""
    defaults = {one.name: one.default for one in family.parameters if one.always_shown and one.default is not None}
    for variant, ranges in enumerate(family.variants):
        for choice in product(*ranges.values()) if not ranges.keys() & given.keys() else ():
            chosen = dict(zip(ranges, map(parse_number, choice)))
            ratio = chosen.pop("step_max", None)
            longest = _LONGEST_STEP / scale / min(float_nearest(ratio or 1), 1.0) ** 0.5
            steps = dict.fromkeys(short_below(longest / _STEP_RATIO**power, 2) for power in range(_STEP_COUNT))
            rows = [{"step": step} | ({"step_max": step * ratio} if ratio else {}) for step in steps]
            complete = [{**defaults, **row, **chosen, **given} for row in rows]
            # With the max player's step given, each row has a ratio of its own.
            yield from ((variant, [row]) for row in complete[::2]) if "step_max" in given else [(variant, complete)]
