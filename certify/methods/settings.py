"""Settings as users write them, and as results give them back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from flint import fmpq

from certify.algebra.rounding import float_nearest
from certify.errors import InputError
from certify.problem import parse_number
from certify.problem.messages import place
from certify.problem.numbers import is_list

_BETAS = ("beta1", "beta2")
_WHOLE = ("inner_steps", "batch")


def read_settings(keywords: Mapping[str, Any], own: Collection[str] = ()) -> dict[str, fmpq]:
    """Those that are not None, exactly. `damping` is lambda, which Python cannot spell, and `betas` is a pair.

    A custom rule's `own` names stand for themselves.
    """
    values: dict[str, fmpq] = {}
    for key, value in keywords.items():
        if value is None:
            continue
        parts = {"lambda" if key == "damping" and key not in own else key: value}
        if key == "betas" and key not in own:
            pair = value.split(",") if isinstance(value, str) else value
            if not is_list(pair) or len(pair) != 2:
                raise InputError(f"betas are two numbers, such as 0.9,0.999, not {value}")
            parts = dict(zip(_BETAS, pair))
        for name, part in parts.items():
            if name in values:
                other = "betas" if name in _BETAS else "damping"
                raise InputError(f"{other} is another name for {name}: give one of them")
            with place(name):
                values[name] = parse_number(part)
    return values


def written_settings(values: Mapping[str, fmpq]) -> dict[str, Any]:
    """Ready for JSON, and for `read_settings`."""
    paired = all(name in values for name in _BETAS)
    written: dict[str, Any] = {}
    for name, value in values.items():
        if paired and name in _BETAS:
            written["betas"] = [float_nearest(values[one]) for one in _BETAS]
        else:
            written[name] = int(value) if name in _WHOLE and value.q == 1 else float_nearest(value)
    return written
