"""Numbers, polynomials, the objective and identities, written in the notation that the standalone check reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from certify.algebra.definite import from_flint, to_flint
from certify.algebra.polynomial import Monomial, Poly
from certify.algebra.rounding import decimal
from certify.checker.rules.lifting import Lifting
from certify.checker.rules.sos import SosProof, Square
from certify.conditions.curvature import Dominance
from certify.errors import Unsupported
from certify.model.jets import ExactJet
from certify.model.model import Model
from certify.model.region import Region
from certify.model.task import Task
from certify.problem import Problem, parse_number
from certify.problem.syntax import Binary, Call, Name, Negate, Node, Number, Sum

_LONGEST_AS_TYPED = 4000  # characters: nested definitions can grow without bound when they are written out
_SUM, _PRODUCT, _POWER, _LEAF = range(4)


def number(value: fmpq | int) -> str:
    """Writes the value exactly: as a decimal if it is a short one, else as a ratio."""
    digits = decimal(fmpq(value), "nearest", 16)
    return digits if "e" not in digits and parse_number(digits) == value else str(value)


def row(values: Iterable[fmpq]) -> str:
    return " ".join(map(number, values))


class _Text(NamedTuple):
    text: str
    binding: int  # how tightly its outermost operator binds
    varies: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _constant(value: fmpq) -> _Text:
    return _Text(text := number(value), _SUM if value < 0 else _PRODUCT if "/" in text else _LEAF)


def _as_typed(problem: Problem, node: Node, arguments: Mapping[str, _Text]) -> _Text:
    """Writes out each [let] name. Raises `Unsupported` for anything but scalar polynomial arithmetic."""
    text = _written_out(problem, node, arguments)
    if len(text.text) > _LONGEST_AS_TYPED:
        raise Unsupported("the expression is too long")
    return text


def _written_out(problem: Problem, node: Node, arguments: Mapping[str, _Text]) -> _Text:
    match node:
        case Number(value):
            return _constant(value)
        case Name(name) if name in arguments:
            return arguments[name]
        case Name(name) if name in problem.coordinates or name in problem.ranges:
            return _Text(name, _LEAF, varies=True)
        case Name(name) if name in problem.constants and not problem.constants[name].shape:
            return _constant(problem.constants[name].item())
        case Name(name) if name in problem.definitions:
            return _as_typed(problem, problem.definitions[name], {})
        case Call(name, given) if name in problem.functions:
            function, values = problem.functions[name], [_as_typed(problem, one, arguments) for one in given]
            return _as_typed(problem, function.body, dict(zip(function.parameters, values)))
        case Negate(operand):
            inner = _as_typed(problem, operand, arguments)
            return _Text(f"-{inner.within(_PRODUCT)}", _SUM, inner.varies)
        case Sum(terms):
            parts = [_as_typed(problem, term, arguments) for term in terms]
            text = " + ".join(part.text for part in parts).replace("+ -", "- ")
            return _Text(text, _SUM, any(part.varies for part in parts))
        case Binary(operator, first, second):
            left, right = _as_typed(problem, first, arguments), _as_typed(problem, second, arguments)
            if operator == "^" and right.text.isdecimal():
                return _Text(f"{left.within(_LEAF)}^{right.text}", _POWER, left.varies)
            if operator == "*" or (operator == "/" and not right.varies):
                text = f"{left.within(_PRODUCT)}{operator}{right.within(_PRODUCT if operator == '*' else _POWER)}"
                return _Text(text, _PRODUCT, left.varies or right.varies)
    raise Unsupported("the expression is not scalar polynomial arithmetic")


class ScriptNotation:
    def __init__(self, model: Model) -> None:
        self._model, self._names = model, model.ring.names
        self.vector_name = "v"
        while any(name.removeprefix(self.vector_name).isdecimal() for name in self._names):
            self.vector_name += "v"

    def formulas(self) -> list[str]:
        """The objective, or the field's entries: as typed if that can be read, else expanded."""
        problem = self._model.problem
        try:
            return [_as_typed(problem, node, {}).text for node in problem.expressions]
        except Unsupported:
            return [self.poly(formula) for formula in self._model.formulas]

    def poly(self, poly: Poly) -> str:
        """Positive terms first, and higher degrees first among those of one sign."""
        terms = []
        for key, value in sorted(poly.terms.items(), key=lambda term: (term[1] < 0, -len(term[0]), term[0])):
            factors = [number(abs(value))] * (abs(value) != 1 or not key) + self._powers(key, {})
            terms.append(("-" if value < 0 else "") + "*".join(factors))
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def inequalities(self, region: Region) -> list[str]:
        """Each is at least 0."""
        sides = [_side(index, end, side) for index, ends in enumerate(region.box) for side, end in enumerate(ends)]
        return [self.poly(poly) for poly in (*filter(None, sides), *region.where)]

    def identity(self, task: Task, bound: fmpq, proof: SosProof) -> dict[str, Any]:
        """Writes the identity in the problem's own coordinates, where the proof has scaled ones."""
        with np.errstate(all="ignore"):
            identity = proof.identity(task, bound)
        indices = [self._names.index(variable.name) for variable in proof.variables]
        shifted = [Poly.generator(index) - variable.center for index, variable in zip(indices, proof.variables)]
        scaled = {place: poly * (1 / proof.variables[place].scale) for place, poly in enumerate(shifted)}
        names = {
            p: self.poly(poly) if len(poly.terms) == 1 else f"({self.poly(poly)})" for p, poly in enumerate(shifted)
        }
        sides = [
            _side(index, end, side)
            for index, variable in zip(indices, proof.variables)
            for side, end in enumerate((variable.lower, variable.upper))
        ]
        inequalities, squares = [*sides, *task.region.where], []
        for multiplier, square in identity.squares:
            factors = [inequalities[factor] for factor in square.factors if inequalities[factor]]
            weight = _ratio(multiplier.replace(scaled), math.prod(factors, start=Poly.of(1)))
            scales = [[math.prod(1 / proof.variables[i].scale for i in key if i >= 0) for key in square.basis]]
            column = np.array(scales, dtype=object)
            plain = Square.of((), square.basis, to_flint(from_flint(square.matrix()) * (column.T @ column)) * weight)
            basis = ["*".join(self._powers(key, names)) for key in square.basis]
            triangle = [" ".join(map(str, line)) for line in plain.gram]
            squares.append(([self.poly(factor) for factor in factors], basis, number(plain.unit), triangle))
        written: dict[str, Any] = {"t": number(bound)}
        if proof.power:
            written["weight"] = [[self.poly(poly) for poly in scaled.values()]] * proof.power
        if proof.gain is not None:
            written["gain"] = [[self.poly(Poly.collect(terms)) for terms in line] for line in proof.gain]
        elif proof.stationary:
            # The script's form exceeds the checker's by 2 u'(B'v - (eta I + C) u), and its ties have the other sign.
            ties = Lifting(task, None, stationary=True).ties
            first = task.n + task.m - len(ties)
            cofactors = [2 * Poly.generator(-1 - first - place) * identity.weight for place in range(len(ties))]
            for (relation, _), (zero, cofactor) in zip(proof.cofactors, identity.vanishing):
                place = relation - len(proof.variables)
                cofactors[place] -= cofactor * _ratio(zero.replace(scaled), ties[place])
            written["cofactors"] = [self.poly(cofactor.replace(scaled)) for cofactor in cofactors]
        elif isinstance(task.condition, Dominance):
            jet = ExactJet(task)
            gain = jet.solve(*task.condition.subproblem(jet))
            written["gain"] = [[number(entry) for entry in line] for line in gain]
        return written | {"squares": squares}

    def _powers(self, monomial: Monomial, names: Mapping[int, str]) -> list[str]:
        def name(index: int) -> str:
            return f"{self.vector_name}{-index}" if index < 0 else names.get(index) or self._names[index]

        indices: Sequence[int] = sorted(set(monomial), key=lambda index: (index < 0, abs(index)))
        return [name(i) if monomial.count(i) == 1 else f"{name(i)}^{monomial.count(i)}" for i in indices]


def _side(index: int, end: fmpq | None, side: int) -> Poly:
    """At least 0 above a lower end (side 0) or below an upper end (side 1). It is 0 if there is no end."""
    return Poly.of(0) if end is None else (Poly.generator(index) - end) * (-1 if side else 1)


def _ratio(multiple: Poly, poly: Poly) -> fmpq:
    key, value = next(iter(poly.terms.items()))
    return multiple.terms[key] / value
