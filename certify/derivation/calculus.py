"""Differentiation in index notation.

sympy's own `diff` leaves Kronecker deltas inside sums and Dirac deltas at kinks, and takes one variable at a time.
Here one pass gives every partial derivative, with each delta summed away, valid away from the joins of pieces.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from certify.derivation.lowering import Indices, summation
from certify.derivation.symbols import Symbols

# (variable, indices) -> c stands for c times the differential of that entry. A free index ranges over its axis.
Differential = Mapping[tuple[Any, Indices], Any]


class Calculus:
    """Derivatives with respect to the entry of each variable whose indices are named after `letter`."""

    def __init__(self, symbols: Symbols, letter: str) -> None:
        self.symbols, self.letter = symbols, letter
        self.variables = set(symbols.variables.values())
        self._known: dict[Any, Differential] = {}

    def free(self, variable: Any) -> Indices:
        return self.symbols.free_indices(self.letter, len(getattr(variable, "shape", ())))

    def by_coordinate(self, expression: Any) -> dict[Any, Any]:
        """The nonzero derivatives of an expression in which every variable has whole numbers as indices."""
        return {variable[at] if at else variable: c for (variable, at), c in self._differential(expression).items()}

    def by_variable(self, expression: Any) -> dict[Any, Any]:
        """The nonzero derivatives, each as a rule in the free indices."""
        return _collect(
            (variable, sympy.Mul(coefficient, *map(sympy.KroneckerDelta, at, self.free(variable))))
            for (variable, at), coefficient in self._differential(expression).items()
        )

    def _differential(self, e: Any) -> Differential:
        if e not in self._known:
            self._known[e] = self._differentiate(e)
        return self._known[e]

    def _differentiate(self, e: Any) -> Differential:
        if isinstance(e, sympy.Indexed):
            return {(e.base, e.indices): sympy.S.One} if e.base in self.variables else {}
        if not e.args:
            return {(e, ()): sympy.S.One} if e in self.variables else {}
        if isinstance(e, sympy.sign | sympy.Heaviside | sympy.KroneckerDelta):
            return {}
        if isinstance(e, sympy.Sum):
            differential = self._differential(e.function)
            for index, _, last in e.limits:
                differential = _collect(self._summed(key, c, index, int(last) + 1) for key, c in differential.items())
            return differential
        if isinstance(e, sympy.Piecewise):
            pieces = [(self._differential(value), condition) for value, condition in e.args]
            keys = dict.fromkeys(key for piece, _ in pieces for key in piece)
            return {key: sympy.Piecewise(*((piece.get(key, 0), when) for piece, when in pieces)) for key in keys}
        terms = []
        for position, argument in enumerate(e.args):
            if inner := self._differential(argument):
                slope = _slope(e, position)
                terms += [(key, slope * coefficient) for key, coefficient in inner.items()]
        return _collect(terms)

    def _summed(self, key: tuple[Any, Indices], coefficient: Any, index: Any, length: int) -> tuple[Any, Any]:
        """One term of a differential, summed over 0 <= index < length."""
        variable, at = key
        free = self.free(variable)
        for axis, position in enumerate(at):
            step = position.coeff(index)
            if abs(step) == 1:  # One value of the index reaches the free entry, if that value is in the sum's range.
                offset = position - step * index
                solved = {index: step * (free[axis] - offset)}
                first, last = sorted([offset, offset + step * (length - 1)])
                within = _indicator(free[axis], first, last, variable.shape[axis])
                return (variable, tuple(i.xreplace(solved) for i in at)), within * coefficient.xreplace(solved)
        deltas = [sympy.KroneckerDelta(position, i) for position, i in zip(at, free) if position.has(index)]
        at = tuple(i if position.has(index) else position for position, i in zip(at, free))
        return (variable, at), summation(sympy.Mul(coefficient, *deltas), index, length)


def _slope(e: Any, position: int) -> Any:
    """The derivative of an operation with respect to one of its arguments."""
    if e.is_Add:
        return sympy.S.One
    if e.is_Mul:
        return sympy.Mul(*e.args[:position], *e.args[position + 1 :])
    if e.is_Pow:
        return e * sympy.log(e.base) if position else e.exp * e.base ** (e.exp - 1)
    return e.fdiff(position + 1)


def _indicator(index: Any, first: int, last: int, length: int) -> Any:
    """1 for first <= index <= last and else 0, given that 0 <= index < length."""
    conditions = [index >= first] * bool(first > 0) + [index <= last] * bool(last < length - 1)
    return sympy.Piecewise((1, sympy.And(*conditions)), (0, True))


def _collect(terms: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    grouped = defaultdict(list)
    for key, term in terms:
        grouped[key].append(term)
    sums = {key: sympy.Add(*group) for key, group in grouped.items()}
    return {key: total for key, total in sums.items() if total != 0}
