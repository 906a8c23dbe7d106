"""Each step's scheme with its weights in floats, prepared so that a step does little but its own arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from certify.algebra.rounding import float_nearest
from certify.errors import InputError
from certify.methods.method import Method
from certify.methods.scheme import Call, Combination, Scheme, Weights, sole_signal, step_scheme
from certify.model.stepping import as_float
from certify.problem.rule import STEP_COUNT

_BLOCK = 256  # steps for which a rule that counts them is expanded at once


class Schedule:
    """For points of this size. `split` says how many of their coordinates are minimised."""

    def __init__(self, method: Method, size: int, split: Callable[[int], int]) -> None:
        self._rule, self._size, self._split = method.rule, size, split
        self._numbers = {name: float_nearest(value) for name, value in method.numbers.items()}
        self._constant = None if method.rule.counts_steps else self._in_floats(method.step, 0)
        self._block: tuple[int, Scheme | None] = -1, None

    def scheme(self, count: int) -> Scheme:
        """That of the step which follows `count` others."""
        if self._constant is not None:
            return self._constant
        number, place = divmod(count, _BLOCK)
        if self._block[0] != number:
            self._block = number, self._for_block(number * _BLOCK)
        return self._in_floats(self._block[1] or self._expanded(float(count)), place)

    def _expanded(self, counts: Any) -> Scheme:
        return step_scheme(self._rule, self._numbers | {STEP_COUNT: counts})

    def _for_block(self, first: int) -> Scheme | None:
        """None if one of these steps is undefined. They are then expanded singly, and only that one is refused."""
        try:
            with np.errstate(all="raise", under="ignore"):
                return self._expanded(np.arange(first, first + _BLOCK, dtype=float))
        except FloatingPointError:
            return None

    def _in_floats(self, scheme: Scheme, place: int) -> Scheme:
        """A weight that is an array has one entry for each step of a block."""

        def number(weight: Any) -> Any:
            return weight.item(place) if isinstance(weight, np.ndarray) else as_float(weight)

        def factor(weights: Weights) -> Weights:
            """One for both players, which is a vector if they differ, so that a term takes a single product."""
            first, second = number(weights[0]), number(weights[1])
            if first != second:
                first = np.where(np.arange(self._size) < self._split(self._size), first, second)
            return first, first

        def terms(combination: Combination) -> Combination:
            if sole_signal(combination) is not None:
                return combination
            return {signal: factor(weights) for signal, weights in combination.items()}

        def call(old: Call) -> Call:
            setting = old.setting and (number(old.setting[0]), number(old.setting[1]))
            # An exact expansion has made this check, but for the first step alone.
            if setting and (min(setting) < 0 or (old.oracle == "prox" and not 0 < setting[0] == setting[1])):
                raise InputError(f"{old.oracle}: at every k its last argument must be positive, and an eta one number.")
            return Call(old.oracle, tuple(map(terms, old.inputs)), setting)

        return Scheme(scheme.slots, tuple(map(call, scheme.calls)), tuple(map(terms, scheme.outputs)))
