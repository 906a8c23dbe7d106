"""Turns float points into exact ones: witnesses, a point of the region, and places where the objective breaks."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from flint import fmpq

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.rounding import exact, float_nearest, simplest_between
from certify.checker.claim import Vector
from certify.checker.witness import Chord, Witness
from certify.model.model import Model
from certify.model.pieces import switches
from certify.provers.minimiser import Minimiser
from certify.provers.sampling import Chart, margins, snap


def floats_of(point: Vector) -> Floats:
    return to_floats(np.array(point, dtype=object))


def rational_points(model: Model, point: Floats, units: Floats) -> Iterator[Vector]:
    """Points of the region near a float point, simplest first."""
    for reach in (1e-3, 1e-6, 1e-9, 0):
        candidate = snap(point, reach * units, model.inner_box)
        if model.contains(candidate):
            yield candidate


def witnesses(model: Model, minimiser: Minimiser, condition: int, inner: Floats) -> Iterator[Witness]:
    """Simple points that do as well as the minimiser's best; then points moved off a join or boundary."""
    units = minimiser.chart.units(minimiser.point)
    goal = minimiser.goal
    if goal.target is not None and goal.settled and not minimiser.chart.bounded.all():
        # Any point that refutes will do, so look for one that is not astronomically far out.
        offset = minimiser.point - minimiser.chart.centre
        for reach in (1, 3, 10, 100, 1000):
            near = minimiser.chart.centre + np.where(minimiser.chart.bounded, offset, np.clip(offset, -reach, reach))
            value, direction = minimiser.eigenpair(near)
            if value < float_nearest(goal.target) - goal.noise:
                points = rational_points(model, near, minimiser.chart.units(near))
                yield from (_witness(point, direction, condition) for point in points)
    aside = minimiser.chart.clip(minimiser.point + np.outer([1, -1], units * np.linspace(1, 2, len(units)) / 8))
    starts = [minimiser.point, *(aside if minimiser.task.piecewise else ())]  # a witness may not lie on a join
    for point in (found for start in starts for found in rational_points(model, start, units)):
        value, direction = minimiser.eigenpair(floats_of(point))
        if value <= minimiser.value + min(
            minimiser.goal.noise, 1e-9 * abs(minimiser.value) + 1e-3 * minimiser.goal.noise
        ):
            yield _witness(point, direction, condition)
    offsets = np.random.default_rng(0).uniform(-1, 1, (12, len(units))) * units * np.repeat([1e-9, 1e-6], 6)[:, None]
    nearby = minimiser.chart.clip(
        minimiser.point + np.concatenate([(inner - minimiser.point) * [[1e-12], [1e-8]], offsets])
    )
    for moved in nearby[(margins(minimiser.task.function, minimiser.task.region, nearby) > 0).all(axis=1)]:
        value, direction = minimiser.eigenpair(moved)
        if np.isfinite(value):
            yield _witness(snap(moved, 1e-14 * units, model.inner_box), direction, condition)


def _witness(point: Vector, direction: Floats, condition: int) -> Witness:
    direction = direction / direction[np.abs(direction).argmax()]
    reach = fmpq(1, 10**10)
    entries = tuple(simplest_between(exact(entry) - reach, exact(entry) + reach) for entry in direction.tolist())
    return Witness(point, entries, condition)


def region_point(model: Model) -> Vector | None:
    """Some point of the region, as deep inside as is easily found."""
    chart = Chart(model.ring, model.region)
    if not model.region.where:
        return snap(chart.centre, chart.half / 4, model.inner_box)
    function, active = model.smooth(Poly.of(0)), model.ring.coordinates_of(model.region.where)

    def depth(points: Floats) -> Floats:
        return margins(function, model.region, points)

    samples = chart.samples(active, model.n, 4000)
    distances = np.abs(samples - chart.centre).max(axis=1)
    shortfall = np.nan_to_num(np.maximum(-depth(samples), 0).sum(axis=1), nan=np.inf)
    outside = ~(depth(samples) > 0).all(axis=1)
    for start in samples[np.lexsort((distances, outside, shortfall))[:8]]:
        for point in _toward_region(depth, start, chart):
            for found in rational_points(model, point, chart.units(point)):
                return found
    return None


def _toward_region(depth: Callable[[Floats], Floats], start: Floats, chart: Chart) -> Iterator[Floats]:
    yield start
    from scipy.optimize import minimize

    found = minimize(
        lambda z: -z[-1],
        np.append(start, depth(start[None]).min()),
        method="SLSQP",
        bounds=[*zip(chart.lower, chart.upper), (None, 1)],
        constraints={"type": "ineq", "fun": lambda z: depth(z[None, :-1])[0] - z[-1]},
        options={"ftol": 1e-14},
    )
    yield chart.clip(np.nan_to_num(found.x[:-1]))


def crossings(model: Model, poly: Poly, below: Floats, above: Floats) -> Floats:
    """Points where the function is nearly 0, on the segments between points of opposite sign."""
    function = model.smooth(poly)
    for _ in range(70):
        middle = (below + above) / 2
        positive = function.values(0, middle)[:, 0] > 0
        below, above = np.where(positive, below, middle), np.where(positive, middle, above)
    return below


def chords(model: Model) -> Iterator[Chord]:
    """Short chords across the joins where the objective bends most the wrong way."""
    chart = Chart(model.ring, model.region)
    rng = np.random.default_rng(0)
    samples = chart.points(rng.uniform(-0.9, 0.9, (256, len(chart.half))) * np.where(chart.bounded, 1, 0.6))
    samples = samples[(margins(model.objective, model.region, samples) > 0).all(axis=1)]
    found = []
    for switch in list(switches(model.ring, [model.remainder]).values())[:32]:
        positive = model.smooth(switch).values(0, samples)[:, 0, 0] > 0
        count = min(positive.sum(), (~positive).sum(), 32)
        points = crossings(model, switch, samples[~positive][:count], samples[positive][:count]) if count else ()
        for index in (
            [index for index in model.ring.coordinates_of([switch]) if index < model.size][:8] if count else ()
        ):
            step = np.eye(len(chart.half))[index] * chart.half[index]
            start, middle, end = (model.objective.values(0, points + k * 1e-6 * step)[:, 0, 0] for k in (-1, 0, 1))
            bend = np.nan_to_num((start + end - 2 * middle) * (1 if index < model.n else -1))
            found.append((bend.min(), points[bend.argmin()], step))
    for _, point, step in sorted(found, key=lambda item: item[0])[:1]:
        for length in (2.0**-20, 2.0**-40):
            centre = snap(point, length * chart.half / 100, model.inner_box)
            yield Chord(*(tuple(c + exact(r) for c, r in zip(centre, step * side)) for side in (-length, length)))
