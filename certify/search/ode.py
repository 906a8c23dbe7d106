"""Decay rates and invariant sets for the O(s) ODEs of GDA, PPM and AGDA."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from flint import fmpq

from certify.algebra.eigenvalues import eigenbasis
from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest, short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Ball, Claim, Vector
from certify.checker.phrases import number
from certify.checker.theorems.ode import SHELL, OdeBasin, OdeEverywhere
from certify.conditions.odes import Decay, OdeMethod
from certify.conditions.sublevel import energy
from certify.errors import Rejected, Unsupported
from certify.model.jets import FloatJet
from certify.model.task import Task
from certify.provers.witnesses import floats_of
from certify.search.balls import MODEST_RADIUS, directions, largest_radius, on_spheres
from certify.search.context import Context, Findings
from certify.search.rationals import rational_center
from certify.search.sizes import MATRIX_SIZE, SMALL_SIZE, SUBDIVIDED_SIZE

_METHODS: tuple[OdeMethod, ...] = ("gda", "ppm", "agda")
# Shares of the distance to the edge of the region.
_RADII = np.concatenate([[0], np.exp2(np.linspace(-12, -4, 9)), np.exp2(np.linspace(-3.75, 0, 16))])
_WORK = 0.8  # This is a ceiling for one ODE, whose usual cost is a twentieth of it.


class Unproved(Exception):
    """The reason, in the user's terms."""


def find(context: Context) -> Findings:
    """Only a user who asked about an ODE is told why it has no guarantee."""
    findings, request = Findings(), context.request
    work = context.search.work_left if request.method else len(_METHODS) * _WORK * context.effort
    with np.errstate(all="ignore"), context.search.limited(work):
        for method in (method for method in _METHODS if request.wants(f"{method}-ode")):
            try:
                findings.accepted.append(accepted := _guarantee(context, Decay(method, context.step)))
                claim = accepted.claim
                if (
                    request.starts is not None
                    and isinstance(claim, OdeBasin)
                    and not claim.covers_box(context.model, *request.starts)
                ):
                    raise Unproved("the start is outside the invariant set that was found")
            except (Unproved, Unsupported) as reason:
                name = f"{method.upper()} ODE at s = {number(context.step)}"
                findings.notes += [f"{name}: {reason}."] * (request.method is not None)
    return findings


def _first_accepted(context: Context, claims: Iterable[Claim], work: float) -> Accepted | None:
    """Each has its own allowance, so that a hard claim does not starve the easier ones after it."""
    search = context.search
    for place, claim in enumerate(claims):
        if search.work_left <= 0:
            break
        with suppress(Rejected), search.limited(work / (8 if place else 2), solver=False):
            return search.accept(claim)
    return None


def _guarantee(context: Context, condition: Decay) -> Accepted:
    search, size = context.search, context.model.size
    if size > (MATRIX_SIZE if context.is_whole_space else SUBDIVIDED_SIZE):
        raise Unproved(f"the search for an invariant set stops at {SUBDIVIDED_SIZE} variables")
    points = context.equilibria
    if not len(points):
        raise Unproved("no stationary point was found in the region")
    decaying = points[_measure(context, condition, points)[0] > 1e-9 * search.scale]
    if not len(decaying):
        raise Unproved("the gradient is not observed to decay steadily near any stationary point")
    beta = context.proved("beta")
    decay = None if context.is_whole_space and beta is None else _on_whole_region(context, condition, decaying[0])
    if decay is not None and beta is not None and context.is_whole_space:
        everywhere = OdeEverywhere(condition.method, condition.step, decay, beta)
        if accepted := _first_accepted(context, [everywhere], _WORK):
            return accepted
    claims = _claims(context, condition, rational_center(context.field, decaying[0]), decay)
    if accepted := _first_accepted(context, claims, _WORK * context.effort):
        return accepted
    raise Unproved("it seems to converge locally, but no invariant set was proved")


def _measure(context: Context, condition: Decay, points: Floats) -> tuple[Floats, Floats]:
    """Returns the greatest decay rate at each point (NaN if there is none), and F'PF there."""
    model = context.model
    context.pay(2 * context.jacobian_work(len(points)))  # The pencil holds third derivatives too.
    task = Task(model.objective, model.n, model.m, condition, model.region)
    jet = FloatJet(task, context.field.across_ranges(points, (-1, 0, 1)))
    return eigenbasis(*condition.pencil(jet))[0][:, 0], energy(jet, condition.method, condition.step)[:, 0, 0]


def _on_whole_region(context: Context, condition: Decay, point: Floats) -> fmpq | None:
    """The region's decay rate, if it is positive and can be proved."""
    search, size, chart = context.search, context.model.size, context.field.chart
    probes = chart.samples(list(range(size)), context.model.n, 100 if size <= SUBDIVIDED_SIZE else 2)[:, :size]
    probes = np.vstack([point, probes[context.field.depth(probes) >= 0]])
    if not (_measure(context, condition, probes)[0] > 0).all():
        return None
    with search.limited(_WORK * context.effort / 2, solver=False):
        # AGDA's rate is also a constant that is bracketed to the user's tolerance, so that work is shared.
        tol = 0.1 if size > 2 else context.tol if condition.method == "agda" else 0.02
        bound = search.best([condition], goal=search.goal(tol)).bound
    return short_below(bound) if bound is not None and bound > 0 else None


def _claims(context: Context, condition: Decay, center: Vector, decay: fmpq | None) -> Iterator[OdeBasin]:
    """The most ambitious claim comes first. `decay` is the whole region's rate, if it has one."""
    size, start, point = context.model.size, context.request.start, floats_of(center)
    clearance = float_nearest(largest_radius(context.field, center, MODEST_RADIUS))
    if not clearance > 0 or size > SUBDIVIDED_SIZE:
        return
    rays, radii = directions(size, 32 if context.model.ring.dimension == 2 else 128), clearance * _RADII

    def measured(lengths: Floats) -> tuple[Floats, Floats]:
        decays, values = _measure(context, condition, on_spheres(point, lengths, rays))
        return decays.reshape(len(lengths), -1), values.reshape(len(lengths), -1)

    decays, values = measured(radii)
    decays, levels = np.minimum.accumulate(decays.min(axis=1)), values.min(axis=1)
    # As for the discrete methods, a basin twice as wide is worth eight times the time.
    scores = np.where(decays > 0, levels**1.5 * (decays if decay is None else 1), 0)
    away = math.inf if start is None else float(np.linalg.norm(floats_of(start) - point))
    value = math.inf if start is None else float(_measure(context, condition, floats_of(start)[None])[1][0])
    holding = (decays > 0) & (radii > 1.05 * away) & (levels > 1.25 * value)
    best = int(np.nan_to_num(np.where(holding, scores, 0) if holding.any() else scores).argmax())
    retreats = (0, 1, 4, 10, 16) if size <= SMALL_SIZE else (8, 16)
    for place in dict.fromkeys(max(best - back, 1) for back in retreats if best):
        kept = 0.92 if size == 2 and place == best and not context.model.problem.ranges else 0.6
        radius = short_below(radii[place] * (1 + 1e-12), 3)
        lengths = float_nearest(radius) * np.append(
            np.exp2(np.linspace(-10, -3.5, 14)), np.linspace(0.1, float(SHELL), 30)
        )
        values = measured(lengths)[1]
        level = kept * min(values[-1].min(), levels[place])
        inner = lengths[np.maximum.accumulate(values.max(axis=1)) < kept * level]
        if not (len(inner) and decays[place] > 0):
            continue
        starts = Ball(center, short_below(inner[-1], 3))
        if start is not None and holding[place] and not starts.holds(start):
            starts = Ball(start, short_below(exact(min(inner[-1], radii[place] - away)) / 50, 1))
        rate = decay or short_below(kept * decays[place], 3)
        yield OdeBasin(condition.method, condition.step, rate, Ball(center, radius), short_below(level, 3), starts)
