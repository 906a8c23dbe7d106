"""An update rule with its numbers filled in: a list of oracle calls, and the linear maps between them.

Signals are numbered: z, then the memory, then the result of each call. Everything that steps, differentiates or
analyses a method does so through `Scheme.run`, in an arithmetic of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Protocol, TypeVar

from flint import fmpq

from certify.algebra.rounding import float_nearest
from certify.errors import InputError
from certify.problem import limits, syntax
from certify.problem.messages import quote
from certify.problem.rule import MAX_CALLS, STEP_COUNT, Lines, Rule

Weights = tuple[Any, Any]  # for the min player's block and the max player's: rationals, or floats in a search
Combination = Mapping[int, Weights]  # by signal
Value = TypeVar("Value")
_EXACT = (fmpq, int)
# In all the vectors that a rule's lines make, with a long number counted as several terms. That is a second's work.
_MAX_TERMS, _TERM_BITS = 300_000, 2000


@dataclass(frozen=True)
class Call:
    oracle: str
    inputs: tuple[Combination, ...]
    setting: Weights | None = None  # a projection's step, or a prox's eta


class Arithmetic(Protocol[Value]):
    def combine(self, terms: Sequence[tuple[Weights, Value]]) -> Value:
        """The weighted sum. There is at least one term."""

    def call(self, call: Call, inputs: Sequence[Value]) -> Value: ...


@dataclass(frozen=True)
class Scheme:
    slots: int  # vectors in the state that it takes
    calls: tuple[Call, ...]
    outputs: tuple[Combination, ...]  # z, then the memory

    def run(self, state: Sequence[Value], arithmetic: Arithmetic[Value]) -> list[Value]:
        signals = list(state)

        def combined(combination: Combination) -> Value:
            if (only := sole_signal(combination)) is not None:
                return signals[only]
            return arithmetic.combine([(weights, signals[signal]) for signal, weights in combination.items()])

        for call in self.calls:
            signals.append(arithmetic.call(call, [combined(one) for one in call.inputs]))
        return [combined(one) for one in self.outputs]

    @cached_property
    def oracles(self) -> frozenset[str]:
        return frozenset(call.oracle for call in self.calls)

    @cached_property
    def is_proximal(self) -> bool:
        """Some call takes the proximal map of the kinks."""
        return any(call.oracle in ("project", "prox") and call.setting is not None for call in self.calls)

    @cached_property
    def used_blocks(self) -> tuple[tuple[bool, bool], ...]:
        """For each call, which players' blocks of its result can reach an output. Only F and prox mix the two."""
        used = [[False, False] for _ in range(self.slots + len(self.calls))]

        def mark(combination: Combination, wanted: Sequence[bool]) -> None:
            for signal, weights in combination.items():
                for player in (0, 1):
                    used[signal][player] |= wanted[player] and not _is_zero(weights[player])

        for output in self.outputs:
            mark(output, (True, True))
        for signal, call in reversed(list(enumerate(self.calls, self.slots))):
            for one in call.inputs:
                mark(one, [any(used[signal])] * 2 if call.oracle in ("F", "prox") else used[signal])
        return tuple((x, y) for x, y in used[self.slots :])


def sole_signal(combination: Combination) -> int | None:
    """The signal that the combination copies, if that is all that it does."""
    if len(combination) > 1:
        return None
    ((signal, (first, second)),) = combination.items()
    return signal if isinstance(first, _EXACT) and isinstance(second, _EXACT) and first == second == 1 else None


def start_scheme(rule: Rule, numbers: Mapping[str, Any]) -> Scheme:
    """From a start z to the first state."""
    return _Expansion(["z"], numbers).scheme(rule, rule.memory)


def step_scheme(rule: Rule, numbers: Mapping[str, Any]) -> Scheme:
    """From one state to the next. A rule that counts steps needs their number in `numbers`."""
    return _Expansion(["z", *dict(rule.memory)], numbers).scheme(rule, rule.update)


def exact_value(node: syntax.Node, numbers: Mapping[str, Any]) -> fmpq:
    """Of an expression that is rational arithmetic on single numbers."""
    return fmpq(_Expansion([], numbers).value(node)[0])


def _is_zero(weight: Any) -> bool:
    return isinstance(weight, fmpq | int) and weight == 0


class _Expansion:
    """A number evaluates to `Weights`, and a vector to a `Combination`."""

    def __init__(self, state: Sequence[str], numbers: Mapping[str, Any]) -> None:
        self._slots, self._numbers = len(state), numbers
        self._vectors: dict[str, Combination] = {name: {signal: (1, 1)} for signal, name in enumerate(state)}
        self._calls: list[Call] = []
        self._signals: dict[object, int] = {}
        self._written, self._is_exact = 0, all(isinstance(number, fmpq | int) for number in numbers.values())

    def scheme(self, rule: Rule, lines: Lines) -> Scheme:
        for name, node in lines:
            self._vectors[name] = self.value(node)
        outputs = tuple(self._vectors[name] for name in ("z", *dict(rule.memory)))
        return Scheme(self._slots, tuple(self._calls), outputs)

    def value(self, node: syntax.Node) -> Any:
        result = self._value(node)
        if not self._is_exact:  # Floats repeat an exact expansion, as often as once a step.
            return result
        for weights in result.values() if isinstance(result, dict) else [result]:
            self._written += 1 + sum(one.height_bits() for one in weights if isinstance(one, fmpq)) // _TERM_BITS
        if self._written > _MAX_TERMS:
            raise InputError("the rule is too long once its lines are written out. Use fewer lines or shorter numbers.")
        return result

    def _value(self, node: syntax.Node) -> Any:
        match node:
            case syntax.Number(number):
                return number, number
            case syntax.Name(name) if name in self._vectors:
                return self._vectors[name]
            case syntax.Name(name) if name in self._numbers or (name == STEP_COUNT and self._slots):
                return (self._numbers.get(name, 0),) * 2
            case syntax.Negate(operand):
                return _product((-1, -1), self.value(operand))
            case syntax.Sum(terms):
                return _total([self.value(term) for term in terms])
            case syntax.Binary("*", left, right):
                return _product(self.value(left), self.value(right))
            case syntax.Binary("/", left, right):
                return _product(self.value(left), _power(self.value(right), (-1, -1), node))
            case syntax.Binary("^", left, right):
                return _power(self.value(left), self.value(right), node)
            case syntax.Call("players", (first, second)) if self._slots:  # Outside a rule it is a [let] function.
                return _total([_product((1, 0), self.value(first)), _product((0, 1), self.value(second))])
            case syntax.Call(oracle, arguments) if self._slots:
                return self._call(oracle, [self.value(argument) for argument in arguments], node)
        raise InputError(f"{quote(node.text)} is not an exact number. Give it as a decimal or a fraction.")

    def _call(self, oracle: str, arguments: list[Any], node: syntax.Node) -> Combination:
        setting = None if isinstance(arguments[-1], dict) else arguments.pop()
        exact = setting if setting and all(isinstance(weight, fmpq | int) for weight in setting) else None
        if exact and (min(exact) < 0 or (oracle == "prox" and not 0 < exact[0] == exact[1])):
            raise InputError(f"{quote(node.text)}: its last argument must be positive, and an eta is one number.")
        call = Call(oracle, tuple(arguments), setting)
        # Asking an oracle the same question twice costs one call.
        signal = self._signals.setdefault(_key(call), self._slots + len(self._calls))
        if signal == self._slots + len(self._calls):
            self._calls.append(call)
        if len(self._calls) > MAX_CALLS:
            raise InputError(f"a rule may make {MAX_CALLS} calls in a step.")
        return {signal: (1, 1)}


def _key(call: Call) -> object:
    terms = [(place, signal, *weights) for place, one in enumerate(call.inputs) for signal, weights in one.items()]
    numbers = (number for term in (*terms, call.setting or ()) for number in term)
    return call.oracle, *(number.tobytes() if hasattr(number, "tobytes") else str(number) for number in numbers)


def _apply(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Exact between rationals, and in floats once a float is involved."""
    if isinstance(first, fmpq | int) and isinstance(second, fmpq | int):
        result = operation(fmpq(first), second)
        if result.height_bits() > limits.COMPUTED_BITS:
            raise InputError(f"the rule makes a number too long to hold ({limits.COMPUTED_BITS:,} bits).")
        return result
    if operation is operator.mul and (_is_zero(first) or _is_zero(second)):
        return 0
    return operation(*(float_nearest(part) if isinstance(part, fmpq) else part for part in (first, second)))


def _each(operation: Callable[[Any, Any], Any], first: Weights, second: Weights) -> Weights:
    return _apply(operation, first[0], second[0]), _apply(operation, first[1], second[1])


def _product(first: Any, second: Any) -> Any:
    number, other = (second, first) if isinstance(first, dict) else (first, second)
    if not isinstance(other, dict):
        return _each(operator.mul, number, other)
    return _trimmed({signal: _each(operator.mul, number, weights) for signal, weights in other.items()})


def _total(terms: list[Any]) -> Any:
    if not isinstance(terms[0], dict):
        return reduce(partial(_each, operator.add), terms)
    total: dict[int, Weights] = {}
    for term in terms:
        for signal, weights in term.items():
            total[signal] = _each(operator.add, total[signal], weights) if signal in total else weights
    return _trimmed(total)


def _trimmed(combination: dict[int, Weights]) -> Combination:
    """In order and without zero terms, but never empty."""
    kept = {signal: weights for signal, weights in sorted(combination.items()) if not all(map(_is_zero, weights))}
    return kept or {0: (0, 0)}


def _power(base: Weights, exponent: Weights, node: syntax.Node) -> Weights:
    def power(number: Any, by: Any) -> Any:
        if not (isinstance(number, fmpq | int) and isinstance(by, fmpq | int)):
            return _apply(operator.pow, number, by)
        if fmpq(by).q != 1 or abs(by) * fmpq(number).height_bits() > limits.COMPUTED_BITS:
            raise InputError(f"{quote(node.text)}: in a rule, a power is a whole number of modest size.")
        return fmpq(number) ** int(by)

    try:
        return power(base[0], exponent[0]), power(base[1], exponent[1])
    except (ZeroDivisionError, OverflowError):
        raise InputError(f"{quote(node.text)} divides by zero, or overflows.") from None
