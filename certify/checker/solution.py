"""That a KKT point exists near a guess, by Krawczyk's test on the fixed points of one projected gradient step."""

from __future__ import annotations

import numpy as np
from flint import fmpq

from certify.algebra.definite import to_floats
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.checker.checker import Checker
from certify.checker.claim import Vector
from certify.checker.grid import Flags
from certify.checker.rules.subdivision import bisect
from certify.errors import insist
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps, Image

_MOST_CELLS = 1024  # of the parameters that range
_NEWTON_STEPS = 8
_INFLATIONS = 6


def require_solution(checker: Checker, guess: Vector) -> Enclosure:
    """Boxes, one a row. For each value of the parameters that range, one of them holds a KKT point.

    Without constraints or kinks, that is a zero of F. Nothing is asked about the region.
    The point is inside its box, and is the only one there, because Krawczyk's map contracts the box.
    """
    insist(len(guess) == checker.model.size, "a point has the wrong dimension")
    if ("solution", guess) not in checker.memo:
        with np.errstate(all="ignore"):
            checker.memo["solution", guess] = _enclosed(checker.model, to_floats(np.array(guess, dtype=object)))
    return checker.memo["solution", guess]


def gradient_steps(model: Model, near: Floats) -> EnclosedSteps:
    """Projected GDA, whose fixed points are the KKT points, at a step that suits the Jacobian near this point."""
    lower, upper = (ends[model.size :] for ends in model.region.float_box)
    scale = np.abs(model.field.jacobians(np.concatenate([near, lower / 2 + upper / 2])[None])).sum(axis=2).max()
    exponent = int(np.clip(np.frexp(scale)[1], -300, 300)) if np.isfinite(scale) else 0
    return EnclosedSteps(model, Method.of("gda", {"step": fmpq(2) ** -exponent}))


def _enclosed(model: Model, guess: Floats) -> Enclosure:
    steps = gradient_steps(model, guess)
    lower, upper = (ends[None, model.size :] for ends in model.region.float_box)
    found, level = [], 0
    while len(lower):
        boxes, holds = _krawczyk(steps, np.tile(guess, (len(lower), 1)), lower, upper)
        found.append(boxes[holds])
        lower, upper = lower[~holds], upper[~holds]
        splits = lower.shape[1] and level < 12 * lower.shape[1] and len(lower) * model.size <= _MOST_CELLS
        insist(splits or not len(lower), "no stationary point is proved to exist near the centre")
        if len(lower):
            lower, upper = bisect(lower, upper, np.full(len(lower), level % lower.shape[1]))
        level += 1
    return Enclosure.concatenate(found, 0)


def _krawczyk(steps: EnclosedSteps, centers: Floats, lower: Floats, upper: Floats) -> tuple[Enclosure, Flags]:
    """z - Y (z - T z) maps a box into itself, and Y is nonsingular as the map also shrinks the box's radii."""
    identity, middle = Enclosure.point(np.eye(centers.shape[1])), lower / 2 + upper / 2
    for remaining in reversed(range(_NEWTON_STEPS)):
        image = steps.step(Enclosure.point(centers), (middle, middle))
        gain = Enclosure.point((identity - image.jacobian).inverse().middle)
        move = (gain.middle @ (image.center.middle - centers)[..., None])[..., 0]
        if not remaining or not (np.abs(move) > 1e-13 * np.abs(centers).max(initial=1.0)).any():
            break
        centers = centers + move
    radius, holds = np.zeros(centers.shape), np.zeros(len(centers), dtype=bool)
    for _ in range(_INFLATIONS):
        image = steps.step(Enclosure(centers, radius), (lower, upper))
        moved = (gain @ (image.center - Enclosure.point(centers))[..., None])[..., 0]
        # `size` rounds once, and a sum that rounds to less than a float is less than it.
        needed = Image(moved, identity - gain @ (identity - image.jacobian)).over(radius).size
        holds = np.asarray((needed < radius).all(axis=1))
        if holds.all():
            break
        wider = 1.5 * needed + 1e-3 * needed.max(axis=1, keepdims=True) + 1e-140
        radius = np.where(holds[:, None], radius, wider)
    return Enclosure(centers, radius), holds
