"""Intervals: the box of `[region]`, ranges of parameters, and `[constraints]`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from certify.errors import InputError
from certify.problem.declarations import as_text
from certify.problem.grammar import parse
from certify.problem.messages import describe, describe_shape, place, quote, suggestion
from certify.problem.numbers import MINUS_SIGNS, Array, is_list, read_number, scalar
from certify.problem.records import Constraint, Interval
from certify.problem.shapes import Shape, Shapes, indexed_shape
from certify.problem.syntax import Index, Name

_WHOLE_LINE = Interval(None, None, None, None)
_KINDS = 'A constraint is an interval such as [-1, 1], { ball = 0.25 }, or "simplex".'


class Regions:
    """Each reader returns what it read, and the same in normal form for `Problem.to_dict`."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.positions: dict[str, NDArray[np.intp]] = {}
        self.size = 0
        for name, variable in shapes.names.variables.items():
            self.positions[name] = np.arange(self.size, self.size + variable.size).reshape(variable.shape)
            self.size += variable.size

    def box(self, table: Mapping[str, Any]) -> tuple[tuple[Interval, ...], frozenset[int], dict[str, Any]]:
        """Also the coordinates that the table leaves out."""
        found: dict[int, Interval] = {}
        normal = {}
        for key, value in table.items():
            with place(f"region.{key}"):
                _, positions = self._select(key, ["where"])
                intervals, normal[key] = self._intervals(value, positions.shape)
                if not found.keys().isdisjoint(positions.ravel().tolist()):
                    raise InputError("an earlier line bounds the same entries. Give each entry one interval.")
                found.update(zip(positions.ravel().tolist(), intervals))
        sides = tuple(found.get(position, _WHOLE_LINE) for position in range(self.size))
        return sides, frozenset(range(self.size)).difference(found), normal

    def range(self, value: object) -> tuple[Interval, list[Any]]:
        (interval,), normal = self._intervals(value, ())
        if interval.lower is None or interval.upper is None:
            raise InputError("a range needs finite ends.")
        return interval, normal

    def constraints(self, table: Mapping[str, Any]) -> tuple[tuple[Constraint, ...], dict[str, Any]]:
        found: list[Constraint] = []
        normal = {}
        for key, value in table.items():
            with place(f"constraints.{key}"):
                if key == "where":
                    raise InputError(f"inequality constraints are not supported. {_KINDS}")
                name, positions = self._select(key, [])
                if "[" in key:
                    raise InputError("a constraint covers a whole variable. For a box, give one pair for each entry.")
                if any(constraint.variable == name for constraint in found):
                    raise InputError(f"{quote(name)} is constrained twice.")
                constraint, normal[name] = self._constraint(name, positions, value)
                found.append(constraint)
        return tuple(found), normal

    def _constraint(self, name: str, positions: NDArray[np.intp], value: Any) -> tuple[Constraint, Any]:
        indices = tuple(positions.ravel().tolist())
        if isinstance(value, Mapping):
            for kind in value or [""]:
                if kind != "ball":
                    raise InputError(f"the constraint kind {describe(kind)} is not supported. {_KINDS}")
            text = _end_text(value["ball"])
            radius, above = self._end(text, "inf")
            if radius.shape or radius.item() is None or radius.item() != above.item() or radius.item() <= 0:
                raise InputError(f"the radius of a ball must be one positive rational number, not {quote(text)}.")
            return Constraint(name, "ball", indices, radius=radius.item()), {"ball": text}
        if isinstance(value, str) and ":" not in value:
            if value != "simplex":
                raise InputError(f"the constraint kind {quote(value)} is not supported. {_KINDS}")
            if len(indices) < 2:
                raise InputError('a simplex needs a vector, declared like "p[3]".')
            return Constraint(name, "simplex", indices), value
        intervals, normal = self._intervals(value, positions.shape)
        return Constraint(name, "box", indices, box=tuple(intervals)), normal

    def _select(self, key: str, other_keys: list[str]) -> tuple[str, NDArray[np.intp]]:
        """The variable, and the coordinates, that a key such as `x` or `x[1:]` names."""
        node = parse(key)
        variable = node.operand if isinstance(node, Index) else node
        if not isinstance(variable, Name) or variable.name not in self.positions:
            hint = suggestion(key, [*self.positions, *other_keys])
            raise InputError(f"{quote(key)} is not a min or max variable.{hint}")
        positions = self.positions[variable.name]
        if isinstance(node, Index):
            indexed_shape(node, positions.shape)
            positions = np.asarray(positions[node.indices])
        return variable.name, positions

    def _intervals(self, value: Any, shape: Shape) -> tuple[list[Interval], list[Any]]:
        """One interval for each entry, from one pair of ends or from a list with an item for each entry."""
        if isinstance(value, str) and value.count(":") == 1:
            value = value.split(":")
        elif hasattr(value, "is_Interval") and value.is_Interval:
            value = value.start, value.end
        if is_list(value) and shape and any(is_list(item) for item in value):
            if len(value) != shape[0] or not all(is_list(item) for item in value):
                raise InputError(f"give one pair [lower, upper] for all entries, or a list of {shape[0]} such pairs.")
            if isinstance(value, tuple) and all(isinstance(item, np.ndarray) for item in value):
                raise InputError("a tuple of arrays could be ends or pairs. Write np.stack([lower, upper], axis=-1).")
            rows = []
            for position, item in enumerate(value):
                with place(f"entry {position}"):
                    rows.append(self._intervals(item, shape[1:]))
            return [interval for intervals, _ in rows for interval in intervals], [normal for _, normal in rows]
        if not is_list(value) or len(value) != 2:
            raise InputError(f"expected an interval [lower, upper], found {describe(value)}.")
        texts = [_end_text(end) for end in value]
        ends = [*self._end(texts[0], "-inf"), *self._end(texts[1], "inf")]
        if any(end.shape not in ((), shape) for end in ends):
            raise InputError(f"each end must be a scalar{f' or {describe_shape(shape)}' if shape else ''}.")
        if not any(end.shape for end in ends):
            return [_interval(texts, *(end.item() for end in ends))] * math.prod(shape), texts
        columns = [np.broadcast_to(end, shape).flat for end in ends]
        return [_interval(texts, *entry) for entry in zip(*columns)], texts

    def _end(self, text: str, infinity: str) -> tuple[Array, Array]:
        if text == infinity:
            return scalar(None), scalar(None)
        if text in ("inf", "-inf"):
            raise InputError(f"{text} is on the wrong side. An interval is [lower, upper].")
        number = read_number(text)
        return self.shapes.constant(parse(text)) if number is None else (scalar(number), scalar(number))


def _end_text(end: object) -> str:
    if isinstance(end, float | np.floating | Decimal):
        end = str(end)
    text = as_text(end).strip()
    word = text.lower().lstrip("+-" + MINUS_SIGNS)
    if word in ("inf", "infinity", "∞"):
        return "-inf" if text[0] in "-" + MINUS_SIGNS else "inf"
    number = read_number(text)
    return text if number is None else str(number)


def _interval(texts: list[str], *ends: fmpq | None) -> Interval:
    lower, inner_lower, inner_upper, upper = ends
    if inner_lower is not None and inner_upper is not None and inner_lower > inner_upper:
        typed = quote(f"[{texts[0]}, {texts[1]}]")
        if lower is not None and upper is not None and lower > upper:
            raise InputError(f"the interval {typed} is reversed, so it is empty. Put the lower end first.")
        raise InputError(f"the ends of {typed} are too close to tell apart. Widen it, or use rational ends.")
    return Interval(lower, upper, inner_lower, inner_upper)
