"""Shared by the tests that call the checker's core and its rules directly."""

import numpy as np
import pytest
from flint import fmpq
from msgspec.structs import replace

from certify.algebra import rounding
from certify.errors import Rejected
from certify.model.model import Model
from certify.provers.search import Search

ZERO, HALF, ONE = fmpq(0), fmpq(1, 2), fmpq(1)
HAIR = fmpq(1, 10**40)


def vector(*values):
    return tuple(map(fmpq, values))


def diagonal(*values):
    return tuple(vector(*(value * (i == j) for j in range(len(values)))) for i, value in enumerate(values))


def accept(problem, claim):
    """The provers supply every lemma that they can."""
    return Search(problem).accept(claim)


def reject(problem, claim, reason):
    with pytest.raises(Rejected, match=reason):
        accept(problem, claim)


def task_of(problem, condition):
    model = Model(problem)
    return model.tasks(condition, model.region)[0]


def coarsen(monkeypatch, module, kind="float"):
    """In this module, `float_below` and `float_above` (or the two roots) keep to their sides but give only four bits.

    Rounding to the wrong side is then an error of several percent, which no allowance elsewhere can hide.
    """
    below, root_below, root_above = rounding.float_below, rounding.sqrt_below, rounding.sqrt_above

    def floor(value):
        unit = fmpq(2) ** (int(np.frexp(float(value))[1]) - 4)
        return (value / unit).floor() * unit

    coarse = {
        "float": (lambda value: below(floor(fmpq(value))), lambda value: -below(floor(-fmpq(value)))),
        "sqrt": (lambda value: floor(root_below(value)), lambda value: -floor(-root_above(value))),
    }
    for name, function in zip((f"{kind}_below", f"{kind}_above"), coarse[kind]):
        for owner in (rounding, module):
            monkeypatch.setattr(owner, name, function, raising=False)


def calls_of(monkeypatch, owner, name):
    """A list that gains the positional arguments of each call."""
    calls, function = [], getattr(owner, name)

    def recorded(*arguments, **keys):
        calls.append(arguments)
        return function(*arguments, **keys)

    monkeypatch.setattr(owner, name, recorded)
    return calls


def with_constants(claim, **changes):
    return replace(claim, constants=replace(claim.constants, **changes))


def with_local(claim, **changes):
    return replace(claim, local=replace(claim.local, **changes))
