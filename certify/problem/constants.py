"""Values of expressions with no variable in them: exponents, and ends of intervals such as `pi/2`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from flint import arb, fmpq

from certify.errors import InputError
from certify.precision import working_precision
from certify.problem import limits
from certify.problem.messages import quote
from certify.problem.numbers import Array, scalar
from certify.problem.records import Names
from certify.problem.syntax import Binary, Call, Compare, Index, Name, Negate, Node, Number, Sum, Transpose

_PRECISION = 256
_KEPT_BITS = 52
_LARGEST_BITS = 3 * limits.DIGITS


@dataclass(frozen=True, slots=True)
class Argument:
    """What a function's parameter stands for: an expression, and the arguments in force where it was written."""

    node: Node
    scope: Mapping[str, Argument]


class Evaluator:
    """Exact while it can be, then in balls. Expressions must have passed the checks of shapes.py."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.work = 0

    def enclose(self, node: Node, scope: Mapping[str, Argument]) -> tuple[Array, Array]:
        """Rationals below and above each entry, equal where the arithmetic was exact."""
        try:
            with working_precision(_PRECISION):
                return _apply(_ends, self._value(node, scope), outputs=2)
        except ArithmeticError:
            raise InputError(f"{quote(node.text)} is undefined, or too large to evaluate.") from None

    def _value(self, node: Node, scope: Mapping[str, Argument]) -> Array:
        value = _array(self._compute(node, scope))
        self._spend(value.size, node)
        return value

    def _spend(self, work: int, node: Node) -> None:
        self.work += work
        if self.work > limits.CONSTANT_WORK:
            raise InputError(
                f"{quote(node.text)}: exponents and interval ends take too much arithmetic. Simplify them."
            )

    def _compute(self, node: Node, scope: Mapping[str, Argument]) -> Any:
        match node:
            case Number(value):
                return value
            case Name(name) if name in scope:
                return self._value(scope[name].node, scope[name].scope)
            case Name(name) if name in self.names.definitions:
                return self._value(self.names.definitions[name], {})
            case Name(name):
                return arb.pi() if name == "pi" else self.names.constants[name]
            case Negate(operand):
                return -self._value(operand, scope)
            case Transpose(operand):
                return self._value(operand, scope).T
            case Index(operand, indices):
                return self._value(operand, scope)[indices]
            case Sum(terms):
                return reduce(operator.add, [self._value(term, scope) for term in terms])
            case Binary(symbol, left, right) | Compare(symbol, left, right):
                first, second = self._value(left, scope), self._value(right, scope)
                if symbol != "@":
                    self._spend(np.broadcast(first, second).size - 1, node)
                    return _apply(_OPERATORS[symbol], first, second)
                self._spend(first.size * second.size // first.shape[-1], node)
                return first @ second
            case Call(name, arguments) if name in self.names.functions:
                function = self.names.functions[name]
                inner = {key: Argument(given, scope) for key, given in zip(function.parameters, arguments)}
                return self._value(function.body, inner)
            case Call(name, arguments):
                return _built_in(name, [self._value(argument, scope) for argument in arguments], node.axis)
        raise TypeError(node)


def _array(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else scalar(value)


def _apply(function: Callable[..., Any], *arrays: Array, outputs: int = 1) -> Any:
    with np.errstate(all="ignore"):  # flint's own floating-point flags are not ours to report
        result = np.frompyfunc(function, len(arrays), outputs)(*arrays)
    return _array(result) if outputs == 1 else tuple(map(_array, result))


def _built_in(name: str, values: list[Array], axis: int | None) -> Any:
    first = values[0]
    match name:
        case "sum":
            return first.sum(axis)
        case "mean":
            return first.sum(axis) / (first.size if axis is None else first.shape[axis])
        case "logsumexp":
            return _apply(arb.log, _array(_apply(lambda t: arb(t).exp(), first).sum(axis)))
        case "softmax":
            powers = _apply(lambda t: _rational_if_exact(arb(t).exp()), first)
            return powers / powers.sum(axis, keepdims=True)
        case "xlogx":
            return _apply(lambda t: t if t == 0 else t * _rational_if_exact(arb(t).log()), first)
        case "gelu":
            return _apply(lambda t: t if t == 0 else t * (1 + (t / arb(2).sqrt()).erf()) / 2, first)
        case "huber":
            return _apply(lambda t, width: (t * t - _relu(abs(t) - width) ** 2) / 2, *values)
        case "sumsq":
            return _array(first * first).sum()
        case "trace":
            return first.trace()
        case "abs":
            return _apply(abs, first)
        case "relu":
            return _apply(_relu, first)
        case "sqrt":
            return _apply(lambda t: _power(t, fmpq(1, 2)), first)
        case "sigmoid":
            return _apply(lambda t: 1 / (1 + arb(-t).exp()), first)
        case "softplus":
            return _apply(lambda t: arb(t).exp().log1p(), first)
        case "piecewise":
            return _apply(lambda *at: next((v for v, holds in zip(at[::2], at[1::2]) if holds), at[-1]), *values)
    return _apply(lambda t: _rational_if_exact(getattr(arb(t), name)()), first)


def _relu(t: Any) -> Any:
    return (t + abs(t)) / 2


def _rational_if_exact(ball: arb) -> Any:
    """Values such as cos(0) and log(1)."""
    return fmpq(ball.unique_fmpz()) if ball.is_exact() and ball.is_integer() else ball


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, fmpq) and exponent.q == 1:
        return base ** int(exponent.p)
    if isinstance(base, fmpq) and isinstance(exponent, fmpq) and base >= 0 and exponent.q <= limits.DEGREE:
        root = fmpq(base.p.root(int(exponent.q)), base.q.root(int(exponent.q)))
        if root ** int(exponent.q) == base:
            return root ** int(exponent.p)
    if not base > 0:
        raise ArithmeticError
    return arb(base) ** arb(exponent)


def _decided(holds: Callable[[Any, Any], bool], fails: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any) -> bool:
        if holds(left - right, 0) == fails(left - right, 0):  # overlapping balls are False both ways
            raise ArithmeticError
        return holds(left - right, 0)

    return compare


_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "<": _decided(operator.lt, operator.ge),
    "<=": _decided(operator.le, operator.gt),
    ">": _decided(operator.gt, operator.le),
    ">=": _decided(operator.ge, operator.lt),
}


def _ends(value: Any) -> tuple[fmpq, fmpq]:
    """Short dyadic rationals around a ball, so that they stay cheap in later exact arithmetic."""
    if isinstance(value, fmpq):
        return value, value
    if not value.is_finite():
        raise ArithmeticError
    mantissa, exponent = value.abs_upper().man_exp()
    size = int(exponent + mantissa.bit_length())
    if size > _LARGEST_BITS:
        raise ArithmeticError
    unit = fmpq(2) ** (max(size, -_LARGEST_BITS) - _KEPT_BITS)
    steps = value / arb(unit)
    return steps.lower().floor().unique_fmpz() * unit, steps.upper().ceil().unique_fmpz() * unit
