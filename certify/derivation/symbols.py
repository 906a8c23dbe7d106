"""The sympy symbols of a problem, and further symbols whose names avoid the problem's own."""

from __future__ import annotations

from itertools import chain, count
from typing import Any

import sympy

from certify.problem import Problem

_SUMMATION_LETTERS = "klmnpq"


def declared_names(problem: Problem) -> set[str]:
    variables = (variable.name for variable in problem.min + problem.max)
    return {*variables, *problem.constants, *problem.definitions, *problem.functions, *problem.ranges}


class Symbols:
    def __init__(self, problem: Problem) -> None:
        variables = problem.min + problem.max
        self.taken = declared_names(problem)
        self.variables = {variable.name: real(variable.name, variable.shape) for variable in variables}
        self.prox = {v.name: real(self.fresh(f"{v.name}_prox"), v.shape) for v in variables}
        self._indices: dict[str, Any] = {}

    def fresh(self, wanted: str) -> str:
        candidates = chain([wanted], (f"{wanted}_{number}" for number in count()))
        name = next(name for name in candidates if name not in self.taken)
        self.taken.add(name)
        return name

    def index(self, wanted: str) -> Any:
        if wanted not in self._indices:
            self._indices[wanted] = sympy.Symbol(self.fresh(wanted), integer=True)
        return self._indices[wanted]

    def free_indices(self, letter: str, axes: int) -> tuple[Any, ...]:
        """(i,) for a vector, and (i1, i2) for a matrix."""
        return tuple(self.index(letter if axes == 1 else f"{letter}{axis + 1}") for axis in range(axes))

    def summation_index(self, depth: int) -> Any:
        """One index for each depth of nesting, so that an inner sum never captures an outer index."""
        return self.index(_SUMMATION_LETTERS[depth] if depth < len(_SUMMATION_LETTERS) else f"k{depth}")


def real(name: str, shape: tuple[int, ...]) -> Any:
    return sympy.IndexedBase(name, shape=shape, real=True) if shape else sympy.Symbol(name, real=True)
