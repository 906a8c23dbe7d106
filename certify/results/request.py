"""The user's question: the settings and the starts that were given. The verdict is about these alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from flint import fmpq

from certify.checker.claim import Terms, Vector
from certify.errors import InputError
from certify.methods.family import BATCH
from certify.methods.method import CUSTOM, Method, families, family_of
from certify.problem import Problem

# These also set the constants (alpha, and the AGDA conditions), so they may be given with any method.
CONSTANTS_SETTINGS = ("eta", "step")
ODES = ("gda-ode", "ppm-ode", "agda-ode")


@dataclass(frozen=True)
class Request:
    """What is None, or left out, is ours to choose."""

    method: str | None = None
    eta: fmpq | None = None
    step: fmpq | None = None
    damping: fmpq | None = None  # lambda
    start: Vector | None = None  # or the middle of a box of starts; projected, if it was not feasible
    others: Mapping[str, fmpq] = field(default_factory=dict)  # step_max, momentum, batch and the like
    spread: Vector | None = None  # the half-widths of a box of starts
    unprojected: tuple[Vector, Vector] | None = None  # the corners as given, if a projection moved them

    @property
    def given(self) -> dict[str, fmpq]:
        """The given settings, under the names that methods have for their parameters."""
        named = {"eta": self.eta, "step": self.step, "lambda": self.damping, **self.others}
        return {name: value for name, value in named.items() if value is not None}

    @property
    def starts(self) -> tuple[Vector, Vector] | None:
        """The corners of the box of starts."""
        if self.start is None:
            return None
        pairs = list(zip(self.start, self.spread or [fmpq(0)] * len(self.start)))
        return tuple(middle - half for middle, half in pairs), tuple(middle + half for middle, half in pairs)

    def starting_in(self, lower: Vector, upper: Vector) -> Request:
        middle, spread = (tuple((b + sign * a) / 2 for a, b in zip(lower, upper)) for sign in (1, -1))
        return replace(self, start=middle, spread=spread if any(spread) else None)

    def projected_to(self, lower: Vector, upper: Vector) -> Request:
        return replace(self.starting_in(lower, upper), unprojected=self.starts)

    def is_start(self, point: Vector, problem: Problem) -> bool:
        """True only if a run from some given start begins at this feasible point.

        On a ball or a simplex, the box that holds the projections has other points too, unless it is a single one.
        """
        if (box := self.starts) is None:
            return False
        sides, given = list(zip(*box)), list(zip(*(self.unprojected or box)))
        for constraint in problem.constraints:
            if constraint.kind != "box" and any(sides[index][0] < sides[index][1] for index in constraint.indices):
                for index in constraint.indices:
                    sides[index] = given[index]
        return all(low <= value <= high for value, (low, high) in zip(point, sides))

    def wants(self, method: str) -> bool:
        """Whether guarantees for the method are sought at all."""
        return self.method in (None, method)

    def asks_about(self, method: str) -> bool:
        """Whether the method bears on the verdict: it was named, or it has every setting that was given."""
        if self.method is not None:
            return method == self.method
        needed = set(self.given) - {BATCH.name}
        if BATCH.name in self.given:
            needed.add("step")
        if needed - {"eta", "lambda"}:
            needed.discard("eta")
        if method not in families():
            return method == CUSTOM and not needed
        return needed <= {parameter.name for parameter in families()[method].parameters}

    def fixed(self, method: str, problem: Problem) -> dict[str, fmpq]:
        """The given settings that are this method's."""
        names = {parameter.name for parameter in (BATCH, *family_of(method, problem).parameters)}
        return {name: value for name, value in self.given.items() if name in names}

    def settled(self, method: str, problem: Problem) -> Method | None:
        """The method, if nothing about it is left to choose. With a step given, the rest take their defaults."""
        if method in ODES:
            return None
        given, parameters = self.fixed(method, problem), family_of(method, problem).parameters
        left = [parameter for parameter in parameters if parameter.name not in given]
        needs_nothing = all(parameter.default is not None for parameter in parameters)
        if left and not (needs_nothing or ("step" in given and not any(one.is_chosen for one in left))):
            return None
        return Method.of(method, given, problem)

    def subject(self, problem: Problem) -> Method | None:
        """The one method that was given with all its settings. Only such a method can be said to fail."""
        names = [self.method] if self.method else [name for name in families() if self.asks_about(name)]
        names = ["ppm"] if self.method is None and "eta" in self.given and "ppm" in names else names
        return self.settled(names[0], problem) if len(names) == 1 else None

    def is_about(self, terms: Terms, problem: Problem) -> bool:
        """Whether a guarantee is for the settings that were given."""
        if not self.asks_about(terms.method) or terms.method in ODES:
            return False
        try:
            method, settled = Method.of(terms.method, terms.parameters, problem), self.settled(terms.method, problem)
        except InputError:
            return False
        names = [parameter.name for parameter in method.family.parameters]
        wanted = {name: settled.value(name) for name in names} if settled else self.fixed(terms.method, problem)
        same_batch = method.parameters.get(BATCH.name) == self.others.get(BATCH.name)
        return same_batch and all(method.value(name) == value for name, value in wanted.items())
