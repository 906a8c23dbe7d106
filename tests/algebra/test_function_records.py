"""The parts of each function's record agree with its definition, in mpmath."""

import mpmath
import numpy as np
import pytest
from flint import fmpq

from certify.algebra import elementary
from certify.algebra.functions import FUNCTIONS

DEFINITIONS = {
    **{name: getattr(mpmath, name) for name in ["sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "exp", "erf"]},
    "log": mpmath.log,
    "sigmoid": mpmath.sigmoid,
    "reciprocal": lambda t: 1 / t,
    "power": lambda t: mpmath.cbrt(t) ** 2,
    "softplus": lambda t: mpmath.log1p(mpmath.exp(t)),
    "tanh_slope": lambda t: mpmath.sech(t) ** 2,
    "sigmoid_slope": lambda t: mpmath.sech(t / 2) ** 2 / 4,
    "xlogx": lambda t: t * mpmath.log(t),
    "erf_slope": lambda t: 2 * mpmath.npdf(t, 0, mpmath.sqrt(0.5)),
    "gelu": lambda t: t * mpmath.ncdf(t),
    "gelu_slope": lambda t: mpmath.ncdf(t) + t * mpmath.npdf(t),
    "gelu_curvature": lambda t: (2 - t * t) * mpmath.npdf(t),
    "group": lambda t: t,
    "positive": lambda t: mpmath.mpf(t > 0),
    "relu": lambda t: max(t, 0 * t),
    "abs": abs,
    "huber": lambda t: t * t / 2 if abs(t) < 1 else abs(t) - 0.5,
}
# Those of sin, cos and tan fall in every quadrant, on each side of 0 and past a whole turn.
POINTS = [-20.0, -8.5, -4.0, -2.5, -0.75, 0.375, 1.25, 3.0, 5.5, 9.75, 20.0]


@pytest.fixture(autouse=True)
def arithmetic():
    with np.errstate(all="ignore"), mpmath.workdps(40):
        yield


def call(name, argument, *options):
    if name == "power":
        return mpmath.mpf(argument) ** (mpmath.mpf(int(options[0].p)) / int(options[0].q))
    return DEFINITIONS[name](mpmath.mpf(argument))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_records_enclosure_derivative_and_formula_are_of_one_function(name):
    record, definition = FUNCTIONS[name], DEFINITIONS[name]
    points = np.array([t for t in POINTS if t > 0 or name not in ("log", "xlogx", "power")])
    options = [fmpq(2, 3)] * (name == "power")
    for point, lower, upper in zip(map(mpmath.mpf, points), *record.enclose(points, points, *options)):
        value = definition(point)
        assert float(lower) <= value <= float(upper) and upper - lower < 1e-12 * (1 + abs(value))
        assert record.formula is None or mpmath.almosteq(record.formula(call, point), value, 1e-30)
        if not options:  # mpmath does not multiply by FLINT's rationals.
            assert mpmath.almosteq(record.derivative(call, point), mpmath.diff(definition, point), 1e-25)


def test_a_power_too_small_for_floats_is_still_unbounded():
    lower, upper = elementary.power(np.array(1.0), np.array(np.inf), fmpq(1, 10**400))
    assert 1 - 1e-13 < lower <= 1 and upper == np.inf


def test_a_turning_point_counts_wherever_its_stored_place_may_truly_be():
    intervals = np.array([[5e-16, -1, 2e-15, -1], [1, -5e-16, 1, -2e-15]])
    at_ends = np.zeros((2, 4))
    lower, _ = elementary._with_turning_points(intervals, at_ends, at_ends, [(0.0, -1.0)])
    assert (lower[:2] < -1).all() and (lower[2:] == 0).all()
