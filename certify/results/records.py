"""Brackets and guarantees as users read them: floats rounded to the safe side, with the exact values beside them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from flint import fmpq

from certify.algebra.rounding import decimal, exact, float_nearest, json_above, json_below
from certify.checker.certificate import Certificate
from certify.checker.checker import Accepted
from certify.checker.claim import Ball, Claim, Guarantee, Terms, Vector
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.convergence import Convergence
from certify.errors import InputError
from certify.methods.settings import written_settings
from certify.model.model import Model
from certify.model.starts import projected, projected_points
from certify.problem import parse_number
from certify.results.costs import steps_per_digit
from certify.results.request import ODES
from certify.results.understood import understood

_KEYS = ("parameters", "rate", "steps_per_digit", "evaluations_per_digit", "norm", "basin", "assumes", "statement")
_OPTIONAL_KEYS = ("final_rate", "final_steps_per_digit", "coverage", "solution", "noise_floor")


def below(value: fmpq | None) -> float | None:
    return _finite(None if value is None else json_below(value))


def above(value: fmpq | None) -> float | None:
    return _finite(None if value is None else json_above(value))


def nearest(value: fmpq | None) -> float | None:
    return _finite(None if value is None else float_nearest(value))


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _fraction(value: fmpq | None) -> Fraction | None:
    return None if value is None else Fraction(int(value.p), int(value.q))


class Displayed:
    """Text in a terminal, and a typeset summary in a notebook."""

    def __str__(self) -> str:
        from certify.report.terminal import as_text

        return as_text(self)

    __repr__ = __str__

    def _repr_markdown_(self: Any) -> str:
        from certify.report.notebook import as_markdown

        return as_markdown(self)


@dataclass(frozen=True, repr=False)
class BoundResult(Displayed):
    """lower <= quantity <= upper, with None for a side that is infinite or unknown."""

    claim: Bound
    names: tuple[str, ...]  # of the witness's coordinates
    met: bool = True  # the bracket is as narrow as was asked
    reason: str = ""  # why not, and what to try
    certificate: Certificate | None = field(default=None, compare=False)
    model: Model | None = field(default=None, compare=False)  # unless this is part of a result that shows the problem

    @property
    def quantity(self) -> str:
        return self.claim.quantity

    @property
    def lower(self) -> float | None:
        return below(self.claim.lower)

    @property
    def upper(self) -> float | None:
        return above(self.claim.upper)

    @property
    def exact_lower(self) -> Fraction | None:
        return _fraction(self.claim.lower)

    @property
    def exact_upper(self) -> Fraction | None:
        return _fraction(self.claim.upper)

    @property
    def eta(self) -> float | None:
        return nearest(self.claim.eta)

    @property
    def step(self) -> float | None:
        return nearest(self.claim.step)

    @property
    def witness(self) -> list[float] | None:
        """The min variables, the max variables, then any parameters that range."""
        return self.claim.witness and [float_nearest(value) for value in self.claim.witness.point]  # type: ignore[return-value]

    def to_json(self) -> dict[str, Any]:
        settings = {name: value for name in ("eta", "step", "reason") if (value := getattr(self, name))}
        return {
            "quantity": self.quantity,
            "lower": self.lower,
            "upper": self.upper,
            "witness": self.witness,
            **settings,
            **({"problem": understood(self.model)} if self.model else {}),
        }


@dataclass(frozen=True, repr=False)
class ProofResult(Displayed):
    statement: str
    verdict: Literal["proved", "refuted", "undecided"]
    bound: BoundResult  # all that was established on the way

    @property
    def witness(self) -> list[float] | None:
        return self.bound.witness if self.verdict == "refuted" else None

    @property
    def reason(self) -> str:
        return self.bound.reason if self.verdict == "undecided" else ""

    @property
    def certificate(self) -> Certificate | None:
        return self.bound.certificate

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def to_json(self) -> dict[str, Any]:
        known = {key: value for key, value in self.bound.to_json().items() if key != "reason" or self.reason}
        return {"verdict": self.verdict, "claim": self.statement, **known, "witness": self.witness}


def limit_ball(terms: Terms) -> Ball | None:
    """A Euclidean ball that holds the limit."""
    return terms.limit or (terms.solution if terms.norm is None else None)


def target_of(claim: Claim) -> Claim:
    """The claim of the underlying theorem, without the further starts and the limit that `Convergence` adds."""
    return claim.target if isinstance(claim, Convergence) else claim


def _rounding_error(point: Vector) -> fmpq:
    """At least the distance from the point to its nearest floats."""
    return sum(abs(exact(float_nearest(value)) - value) for value in point)


def _steps(rate: float | None) -> float | None:
    steps = math.inf if rate is None else steps_per_digit(rate)
    return float(decimal(steps * (1 + 1e-12), "up", 3)) if math.isfinite(steps) else None


@dataclass(frozen=True, repr=False)
class GuaranteeResult:
    """A proved statement that one method converges."""

    accepted: Accepted = field(repr=False)
    terms: Terms = field(repr=False)
    model: Model = field(repr=False, compare=False)
    evaluations_per_digit: float | None  # an estimate, for comparing methods

    def __repr__(self) -> str:
        return f"GuaranteeResult({self.statement!r})"

    @property
    def claim(self) -> Guarantee:
        assert isinstance(self.accepted.claim, Guarantee)
        return self.accepted.claim

    @property
    def statement(self) -> str:
        return self.claim.describe(self.model)

    @property
    def is_ode(self) -> bool:
        """It is about a method's continuous-time model, and says nothing of the method itself."""
        return self.method in ODES

    @property
    def converges(self) -> bool:
        """The iterates are proved to approach the stationary points, with nothing assumed."""
        return self.terms.converges and not self.terms.assumes and not self.is_ode

    def covers(self, z: Any) -> Any:
        """Whether convergence from z is proved; for an array with a point in each row, an array of answers.

        A point that is not feasible is projected first.
        """
        points, size = np.array(z, dtype=float), self.model.size
        if points.shape[-1:] != (size,):
            raise InputError(f"a point has {size} coordinates, x and then y; this array has shape {points.shape}")
        with np.errstate(all="ignore"):
            rows = points.reshape(-1, size)
            covered = self.claim.covers_cells(self.model, *projected_points(self.model, rows))
            if len(rows) == 1 and not covered[0] and np.abs(rows).max() < 1e100:
                # One point is also tried exactly, as the decimal that it prints as.
                point = tuple(map(parse_number, rows[0].tolist()))
                covered[0] = self.claim.covers_box(self.model, *projected(self.model, point, point))
        covered &= self.terms.converges and not self.terms.assumes
        return bool(covered[0]) if points.ndim == 1 else covered.reshape(points.shape[:-1])

    @property
    def method(self) -> str:
        return self.terms.method

    @property
    def parameters(self) -> dict[str, Any]:
        return written_settings(self.terms.parameters)

    @property
    def rate(self) -> float | None:
        return above(self.terms.rate)

    @property
    def final_rate(self) -> float | None:
        return above(self.terms.final_rate)

    @property
    def steps_per_digit(self) -> float | None:
        return _steps(self.rate)

    @property
    def final_steps_per_digit(self) -> float | None:
        return _steps(self.final_rate)

    @property
    def overshoot(self) -> float:
        return json_above(self.terms.overshoot or 1)

    @property
    def noise_floor(self) -> float | None:
        return above(self.terms.noise_floor)

    @property
    def coverage(self) -> dict[str, Any] | None:
        coverage = self.terms.coverage
        return coverage and {"share": below(coverage.share), "steps": coverage.steps}

    @property
    def solution(self) -> dict[str, Any] | None:
        if (ball := limit_ball(self.terms)) is None:
            return None
        center = [float_nearest(value) for value in ball.center]
        return {"center": center, "radius": above(ball.radius + _rounding_error(ball.center)), "kind": self.terms.kind}

    @property
    def norm(self) -> list[list[float]] | str | None:
        if self.terms.divergence:
            return self.terms.divergence
        return self.terms.norm and [[float_nearest(entry) for entry in row] for row in self.terms.norm]  # type: ignore[return-value]

    @property
    def basin(self) -> dict[str, Any] | str:
        basin = self.terms.basin
        if not isinstance(basin, Ball):
            return "everywhere"
        # The radius gives up what rounding the centre and the norm to floats can move its edge by.
        center = [float_nearest(value) for value in basin.center]
        if not np.isfinite([*center, *np.ravel(self.terms.norm and self.norm or 0)]).all():
            return {"center": [0.0] * len(center), "radius": 0.0}
        moved = _rounding_error(basin.center)
        if self.terms.norm is None:
            return {"center": center, "radius": below(max(basin.radius - moved, fmpq(0)))}
        least, most = np.linalg.eigvalsh(np.array(self.norm))[[0, -1]]
        error = 1e-15 * len(center) * most / least if least > 0 else 1
        radius = (below(basin.radius) or 0) * (1 - error) - 2 * math.sqrt(most) * float_nearest(moved)
        return {"center": center, "radius": max(float(radius), 0.0)}

    @property
    def assumes(self) -> list[str]:
        return list(self.terms.assumes)

    def to_json(self) -> dict[str, Any]:
        constants = {name: (below if name == "decay" else above)(value) for name, value in self.terms.constants.items()}
        return {
            "method": self.method,
            "theorem": self.terms.theorem,
            **{name: getattr(self, name) for name in _KEYS},
            **{name: getattr(self, name) for name in _OPTIONAL_KEYS if getattr(self, name) is not None},
            **({"overshoot": above(self.terms.overshoot)} if self.terms.overshoot else {}),
            **constants,
            **({"feasible_starts_only": True} if self.terms.basin == "feasible" else {}),
            **({"interior_starts_only": True} if self.terms.divergence else {}),
        }
