"""Shared by the tests of the core: examples, small problems, and tampering with certificates."""

import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy

import certify

ROOT = Path(__file__).parent.parent
REFERENCE = json.loads((ROOT / "tests" / "reference.json").read_text())


def example(name, **values):
    return certify.load(ROOT / "examples" / f"{name}.toml", **values)


def plane(objective, side=(-1, 1), **keys):
    region = {} if side is None else {"x": side, "y": side}
    return certify.Problem(objective, min=["x"], max=["y"], region=keys.pop("region", region), **keys)


def stored(result):
    return json.loads(result.certificate.encode())


def recheck(document):
    return certify.verify(certify.Certificate.decode(json.dumps(document).encode()))


def random_polynomial(rng, n, m, coupling, degree=4):
    """A sympy polynomial on [-1, 1]^(n + m), as a Problem and with its symbols."""
    symbols = sympy.symbols(f"x:{n}") + sympy.symbols(f"y:{m}")
    objective = sum(coupling * symbols[i] * symbols[n + i] for i in range(min(n, m)))
    for _ in range(8):
        factors = rng.choice(symbols, rng.integers(2, degree + 1))
        objective += sympy.Rational(int(rng.integers(-9, 10)), 20) * sympy.prod(factors)
    problem = certify.Problem(objective, min=symbols[:n], max=symbols[n:], region=dict.fromkeys(symbols, (-1, 1)))
    return problem, objective, symbols


def numeric(objective, symbols, n):
    """F and J by sympy and NumPy alone."""
    signs = [1] * n + [-1] * (len(symbols) - n)
    field = sympy.Matrix([sign * objective.diff(symbol) for sign, symbol in zip(signs, symbols)])
    value, slope = (sympy.lambdify([symbols], part) for part in (field, field.jacobian(symbols)))
    return lambda z: np.array(value(z), dtype=float).ravel(), lambda z: np.array(slope(z), dtype=float)


def pointwise(jacobian, n, eta):
    """rho, beta, alpha_x and alpha_y at one point, from their definitions."""
    a, b, c = jacobian[:n, :n], jacobian[:n, n:], jacobian[n:, n:]
    least = lambda matrix: np.linalg.eigvalsh(matrix)[0]  # noqa: E731
    return {
        "rho": -min(least(a), least(c)),
        "beta": np.linalg.norm(jacobian, 2),
        "alpha_x": least(a + b @ np.linalg.solve(eta * np.eye(len(c)) + c, b.T)),
        "alpha_y": least(c + b.T @ np.linalg.solve(eta * np.eye(n) + a, b)),
    }


def is_exactly(result, value):
    return result.exact_lower == result.exact_upper == Fraction(value)


def refused(reason):
    return pytest.raises(certify.InputError, match=re.escape(reason))
