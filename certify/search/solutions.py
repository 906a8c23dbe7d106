"""The KKT points that methods may go to: those that Newton's method finds, and the one that a run really reaches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import short_below
from certify.methods.method import Method
from certify.model.stepping import FloatSteps
from certify.search.candidates import Linearisation
from certify.search.context import Context, once
from certify.search.equilibria import kkt_points
from certify.search.sizes import DENSE_SIZE, SMALL_SIZE
from certify.search.trials import FAR, calls_of

MOST_BASINS = 6  # This many solutions get a basin of their own.
_FIRST_LOOK = 32
_CYCLING_STEPS = 2048  # After this many, a run that is getting no nearer any solution is given up.
_TRAINING_WORK = 6.0


@dataclass(frozen=True)
class Run:
    outcome: Literal["converges", "escapes", "wanders", "stops", "unfinished"]
    limit: Floats | None = None
    late: Floats | None = None  # These are the last states.


@once
def observed_solutions(context: Context) -> Floats:
    """Each is a row. Those in the region are preferred, and the nearest to the start, or the deepest, comes first."""
    field, size, start = context.field, context.model.size, context.start
    points = context.equilibria
    if field.subproblem.nonsmooth is not None or (size <= SMALL_SIZE and not len(points)):
        seeds = field.feasible(field.seeds(30 if size <= SMALL_SIZE else 2, start))
        points = kkt_points(field.subproblem, seeds, field.half)
    if SMALL_SIZE < size <= DENSE_SIZE and (not len(points) or (context.proved("rho") or 1) >= 0):
        points = np.vstack([points, *_trained(context, start)])
    inside = field.depth(points) >= -1e-9 * field.half.min()
    return field.in_order(points[inside] if inside.any() else points, start)


def _trained(context: Context, start: Floats | None) -> list[Floats]:
    """In a nonconvex model Newton's method finds saddles of the loss, so a cautious method is run first."""
    field = context.field
    middle, scattered = field.seeds(1, None)[-2:]
    # Weights are usually initialised smaller the more of them there are.
    spread = min(0.5, 3 / context.model.size**0.5)
    seed = field.feasible(middle + spread * (scattered - middle) if start is None else start)
    step = short_below(0.5 / Linearisation(context, seed).scale, 2)
    with context.search.limited(min(3 * context.effort, context.search.work_left / 4, _TRAINING_WORK), fixed=True):
        run = observe(context, Method.of("egm", {"step": step}), seed)
    if run.outcome == "unfinished" and run.late is not None and field.subproblem.nonsmooth is None:
        with context.search.limited(context.search.work_left * 0.7):
            return list(_flow_limit(context, run.late[-1]))
    return [] if run.limit is None else [run.limit]


def _flow_limit(context: Context, point: Floats) -> Floats:
    """Where the flow from the point comes to rest, as a row, if that is found. Its last stretch is too slow to run.

    These are proximal steps of two Newton iterations each. Their eta stays above the negative curvature, so they
    leave saddles of the loss as training does, and it falls as fast as the second iteration stays small.
    """
    field, margin = context.field, 0.01 * Linearisation(context, point).scale
    while context.search.work_left > 0:
        value, jacobian = field(point[None])[0], field.jacobian(point[None])[0]
        context.search.spend(context.jacobian_work(1))
        if not np.isfinite(jacobian).all():
            break
        eta = margin - 0.55 * min(np.linalg.eigvalsh(jacobian + jacobian.T)[0], 0)
        inverse = np.linalg.inv(jacobian + eta * np.eye(len(point)))
        move = inverse @ value
        if (np.abs(move) <= 1e-8 * field.half).all():
            return kkt_points(field.subproblem, point[None], field.half, most_steps=12)
        correction = inverse @ (field((point - move)[None])[0] - eta * move)
        if (error := np.linalg.norm(correction) / np.linalg.norm(move)) < 0.5:
            point, margin = point - move - correction, margin / (8 if error < 0.1 else 2 if error < 0.3 else 1)
        else:
            margin = 4 * eta
    return np.empty((0, len(point)))


def linearised(context: Context, point: Floats) -> Linearisation:
    """Points that differ by rounding alone share one linearisation."""
    known: list[Linearisation] = context.memo.setdefault("linearisations", [])
    same = next((one for one in known if (np.abs(one.point - point) <= 1e-7 * context.field.half).all()), None)
    if same is None:
        known.append(same := Linearisation(context, point))
    return same


def attracts(context: Context, method: Method, point: Floats) -> float | None:
    """The spectral radius of a step at the point, if it is below 1."""
    radius = float(linearised(context, point).radii(method.family, [method.parameters])[0])
    return radius if radius < 1 - 1e-12 else None


def observe(context: Context, method: Method, start: Floats) -> Run:
    """Runs until Newton's method leads from an iterate to an attracting solution that the run is nearing."""
    steps, field, size = FloatSteps(context.model, method), context.field, context.model.size
    state, count, far = steps.start(start[None]), 0, FAR * (field.half + np.abs(start))
    while True:
        late, length = list[Floats](), max(count, _FIRST_LOOK)
        while len(late) < length and (not count or context.search.work_left > 0):
            late.append(state := steps.step(state))
            context.search.spend(context.float_work(calls_of(method), 1))
            if not (np.abs(state[0, :size]) < far).all():
                grows = len(late) < 2 or np.abs(late[-2]).max() > 10 * np.abs(start).max() or np.isfinite(state).all()
                return Run("escapes" if grows else "stops")
        if len(late) < length:
            return Run("unfinished", late=state)
        count, path = count + length, np.concatenate(late)
        limits = kkt_points(field.subproblem, field.feasible(path[-1:, :size]), field.half, most_steps=12)
        context.search.spend(8 * context.jacobian_work(1))
        if len(limits) and _is_nearing(path[:, :size], limits[0], attracts(context, method, limits[0]), field.half):
            return Run("converges", linearised(context, limits[0]).point)
        moves = [np.linalg.norm(np.diff(half, axis=0), axis=1).max() for half in np.array_split(path, 2)]
        if count >= _CYCLING_STEPS and not moves[1] < 0.98 * moves[0]:
            drifts = np.linalg.norm(path[-1] - path[0]) > 0.2 * moves[1] * length
            return Run("escapes" if drifts and moves[1] else "wanders", late=path)


def _is_nearing(path: Floats, limit: Floats, radius: float | None, half: Floats) -> bool:
    """It is there, or else close by and closing in at a good part of the linearisation's speed."""
    distances = np.abs((path - limit) / half).max(axis=1)
    if radius is None:
        return bool(distances[-1] < 1e-13 and distances[0] < 1e-13)
    early, late = (part.max() for part in np.array_split(distances, 2))
    return bool(late < 1e-6 or (late < 0.05 and late <= early * radius ** (len(path) / 4)))
