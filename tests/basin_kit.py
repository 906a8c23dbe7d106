"""For tests that put claims about basins and failures straight to the checker."""

import numpy as np
import pytest
from flint import fmpq
from kit import plane

from certify.algebra import rounding
from certify.checker.checker import Checker
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.problem import parse_number as number
from certify.provers.search import Search

BOWL_TEXT = "x^2/2 - y^2/2"  # F(z) = z
BOWL = plane(BOWL_TEXT, side=None)
ORIGIN = fmpq(0), fmpq(0)
COARSE_UNIT = 1 / 16


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def vector(*values):
    return tuple(map(number, values))


def diagonal(*values):
    return tuple(vector(*row) for row in np.diag(values).tolist())


def gda(step, **settings):
    return Method.of("gda", {name: number(value) for name, value in {"step": step, **settings}.items()})


def with_rule(objective, *update, memory=None, side=None, **keys):
    """A problem in the plane, and its own method."""
    problem = plane(objective, side=side, method={"update": list(update), "memory": memory or {}}, **keys)
    return problem, Method.of("custom", {}, problem)


def checker_of(problem):
    return Checker(Model(problem))


def refusal(problem, claim, lemmas=False):
    """Why the claim is rejected, or "" if it is accepted. With `lemmas`, the provers supply what they can."""
    try:
        (Search(problem) if lemmas else checker_of(problem)).accept(claim)
    except Rejected as reason:
        return str(reason)
    return ""


def loosen(monkeypatch, module, name):
    """Makes one directed rounding of positive numbers err by a tenth, on its own side, so that a test can see it."""
    true, factor = getattr(rounding, name), fmpq(11 if name.endswith("above") else 9, 10)
    factor **= 2 if name.startswith("sqrt") else 1
    monkeypatch.setattr(module, name, lambda value: true(value * factor))


def coarsen(monkeypatch, module):
    """Makes the module allow `COARSE_UNIT` for each rounding that it counts, and nothing more."""
    monkeypatch.setattr(module, "pad", lambda radius, size, count: radius + (radius + size) * count * COARSE_UNIT)
