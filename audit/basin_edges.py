"""Runs a guarantee's method from the edge of its basin, and compares what happens with what was promised."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from reference import Reference
from scipy.optimize import root

import certify

STEPS = 12
STARTS = 3
SLACK = 1e-5  # for the floats of the run itself


def run_from_edge(reference: Reference, problem: Any, guarantee: Any) -> bool | None:
    """Whether the promise was kept. None if it cannot be put to the test."""
    case, promise = reference.case, guarantee.to_json()
    if guarantee.assumes or guarantee.method == "ppm-one-sided":
        return None
    if promise["rate"] is None and not {"factor", "decay"} & set(promise):  # It promises nothing of the first steps.
        return None
    pinned = problem.with_values(**{name: str(low) for name, (low, _) in zip(problem.ranges, case.box[case.size :])})
    step = certify.stepper(pinned, guarantee.method, **guarantee.parameters)
    norm = np.array(guarantee.norm or np.eye(case.size))
    basin = guarantee.basin if isinstance(guarantee.basin, dict) else {"center": [0.0] * case.size, "radius": 3.0}
    center, radius = np.array(basin["center"]), basin["radius"]
    # A sublinear bound is stated against the one stationary point that its claim names.
    named = getattr(guarantee.accepted.claim, "solution", None)
    guess = np.array([float(value) for value in named.center]) if named else center
    solution = _solution(reference, step, guess, radius / np.sqrt(norm.max()))
    if solution is None and "decay" not in promise:
        return None
    for direction in reference.rng.normal(size=(STARTS, case.size)):
        path = [center + radius * direction / np.sqrt(direction @ norm @ direction)]
        if "constraints" in case.keys:
            path = [np.clip(path[0], reference.lower[:, 0], reference.upper[:, 0])]
        for _ in range(STEPS):
            path.append(step(path[-1]))
        seen, allowed = _measure(reference, promise, np.array(path), solution, norm)
        if not (seen <= allowed * (1 + SLACK) + SLACK**2 * max(allowed)).all():
            return False
    return True


def _solution(reference: Reference, step: Callable[[Any], Any], guess: np.ndarray, reach: float) -> np.ndarray | None:
    """By the reference's own field, unless constraints or kinks make the solution a fixed point of another kind."""
    if reference.case.smooth:
        found = root(reference.field, guess, jac=True, tol=1e-14).x
        value, slope = reference.field(found)
        error = np.linalg.lstsq(slope, value)[0]
    else:
        found = root(lambda z: step(z) - z, guess, tol=1e-14).x
        error = 1e3 * (step(found) - found)
    return found if np.linalg.norm(error) + 1e-16 * np.linalg.norm(found) < 1e-9 * reach else None


def _measure(reference: Reference, promise: Any, path: Any, solution: Any, norm: Any) -> tuple[Any, Any]:
    """What the guarantee bounds at each step, and the bound."""
    counts, parameters, method = np.arange(1, len(path)), promise["parameters"], promise["method"]
    if "decay" in promise:
        energy = np.array([_energy(reference, z, parameters["step"] if method == "agda-ode" else 0) for z in path])
        return energy[1:], energy[0] * np.exp(-2 * promise["decay"] * parameters["step"] * counts)
    distance = np.einsum("ki,ij,kj->k", path - solution, norm, path - solution)
    if promise["rate"] is not None:
        return np.append(distance[1:], 0), distance[0] * promise.get("overshoot", 1) * promise["rate"] ** np.append(
            counts, 0
        )
    if method == "ppm":  # F(prox z) = eta (z - prox z)
        squares = ((np.diff(path, axis=0) * parameters["eta"] / parameters["lambda"]) ** 2).sum(axis=1)
    else:
        squares = np.array([_energy(reference, z, 0) for z in path])
    if method == "feg":
        return squares[1:], promise["factor"] * distance[0] / counts**2
    return np.minimum.accumulate(squares)[:STEPS], promise["factor"] * distance[0] / counts


def _energy(reference: Reference, point: np.ndarray, step: float) -> float:
    """F'PF, in AGDA's norm at this step."""
    (value, slope), n = reference.field(point), reference.case.n
    return value @ value + step * value[:n] @ slope[:n, n:] @ value[n:]
