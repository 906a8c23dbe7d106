"""Locates a stationary point, estimates the constants on balls around it, and seeks the weak Minty lemmas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from flint import fmpq
from msgspec import structs

from certify.algebra.eigenvalues import eigenbasis
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above
from certify.checker.claim import Ball, Vector
from certify.checker.theorems.comonotone import pairwise_conditions
from certify.checker.theorems.minty import Solution, WeakMinty, inside, outside
from certify.conditions.minty import Minty, Rows
from certify.errors import Rejected, Unsupported
from certify.model.region import Region
from certify.provers.goal import Goal
from certify.provers.search import Outcome, Search
from certify.provers.witnesses import floats_of
from certify.search.balls import directions
from certify.search.equilibria import FloatField, zero_of_affine
from certify.search.lemmas import meets
from certify.search.rationals import rational_center, simplest
from certify.search.sizes import MATRIX_SIZE, SMALL_SIZE


def locate(search: Search, field: FloatField, point: Floats) -> Solution | None:
    """A proved stationary point near an observed one."""
    for solution in _candidates(search, field, point):
        with suppress(Rejected, Unsupported):
            solution.require(search.checker)
            return solution
    return None


def _candidates(search: Search, field: FloatField, point: Floats) -> Iterator[Solution]:
    size = field.model.size
    centers = [rational_center(field, point, reach) for reach in (1e-3, 1e-6, 1e-10, 1e-14)]
    yield from map(Solution, dict.fromkeys(centers[:3]))
    if size > MATRIX_SIZE:
        return
    with suppress(Rejected, Unsupported, np.linalg.LinAlgError):
        if not field.model.objective.depends_on(2):
            with suppress(Unsupported):
                yield Solution(zero_of_affine(field.model, field.model.region, centers[0]))
        inverse = np.linalg.inv(field.jacobian(point[None])[0])
        if np.isfinite(inverse).all():
            rough = Solution(centers[3], fmpq(0), _simple_rows(inverse))
            floor = 1e-14 * float(np.abs(point).max() + field.half.min())
            # The residual is mostly rounding error, which may be twice as large on another machine.
            radius = short_above(max(2 * float_nearest(rough.least_radius(search.checker)), floor), 3)
            yield structs.replace(rough, radius=radius)


def _simple_rows(matrix: Floats) -> Rows:
    return tuple(simplest(row, np.full(len(row), 1e-13 * np.abs(matrix).max())) for row in matrix)


def survey_rays(size: int) -> Floats:
    return directions(size, 64 if size <= SMALL_SIZE else 16)


class Survey:
    """Float estimates on spheres of rising radius. Entry i of `beta`, `rho` and `pairwise` covers the ball i."""

    def __init__(self, field: FloatField, solution: Solution, radii: Floats, witnesses: Sequence[Vector] = ()) -> None:
        """`witnesses` are points known to be bad, which samples might miss."""
        model, chart, size = field.model, field.chart, field.model.size
        self.solution, self.radii = solution, radii[radii > 4 * float_nearest(solution.radius)]
        center = floats_of(solution.center)
        tangent = field.jacobian(center[None])[0]
        self.reference = _simple_rows(tangent)
        # The weakest direction at the centre is the one that random rays miss.
        ridge = 1e-12 * (np.abs(tangent).max() ** 2 or 1.0) * np.eye(size)
        weakest = np.nan_to_num(eigenbasis(tangent + tangent.T, tangent.T @ tangent + ridge)[1][:, :1].T)
        weakest /= np.linalg.norm(weakest) or 1.0
        rays = np.vstack([survey_rays(size), weakest, -weakest])
        offsets = self.radii[:, None, None] * rays
        for witness in witnesses:
            away = floats_of(witness)[:size] - center
            shares = np.minimum(self.radii / (np.linalg.norm(away) or 1.0), 1)
            offsets = np.concatenate([offsets, shares[:, None, None] * away], axis=1)
        points = field.across_ranges((center + offsets).reshape(-1, size), (-1, 1))
        self.points = chart.clip(points).reshape(*offsets.shape[:2], points.shape[1])
        flat = self.points.reshape(points.shape)
        jacobians = np.nan_to_num(model.field.jacobians(flat), posinf=1e150, neginf=-1e150)
        symmetric, squares = (jacobians + jacobians.mT) / 2, jacobians.mT @ jacobians
        self.beta = np.sqrt(self._by_ball(np.linalg.eigvalsh(np.nan_to_num(squares))[:, -1]))
        self.rho = self._by_ball(-np.linalg.eigvalsh(symmetric.astype(float))[:, 0])
        cross = tangent.T @ jacobians
        signed = -eigenbasis(symmetric, squares + ridge)[0][:, 0]
        linear = -eigenbasis(symmetric, cross + cross.mT - tangent.T @ tangent + ridge)[0][:, 0]
        # Where J is singular, no negative r can be proved through it.
        regular = np.linalg.matrix_rank(tangent, tol=1e-9 * self.beta.max(initial=0.0)) == size
        monotone = np.minimum(self._by_ball(signed), 0) if regular else 0.0
        self.pairwise = np.where(self.rho <= 0, monotone, np.maximum(self._by_ball(linear), 0))
        self.ratios = minty_ratios(field, center, flat).reshape(self.points.shape[:2])

    def _by_ball(self, values: Floats) -> Floats:
        values = np.where(np.isnan(values), np.inf, values).reshape(self.points.shape[:2])
        return np.maximum.accumulate(values.max(axis=1))

    def neighbourhoods(self, r: fmpq, last: int) -> list[fmpq | None]:
        """Radii within which the Jacobian seems to give r, largest first. None stands for all of ball `last`."""
        fitting = np.flatnonzero(self.pairwise[: last + 1] <= float_nearest(r) + 1e-9 * abs(float_nearest(r)))
        places = [place for back in (0, 2, 6) if len(fitting) and (place := fitting[-1] - back) >= 0]
        return [None if place == last else short_above(float(self.radii[place]) * 0.97, 3) for place in places]


def minty_ratios(field: FloatField, center: Floats, points: Floats) -> Floats:
    """The least r that each point allows. The points hold the parameters too."""
    values = field.model.objective.values(1, points)[..., 0] * field.signs
    ratios = -((points[:, : len(center)] - center) * values).sum(axis=1) / (values**2).sum(axis=1)
    return np.where(np.isfinite(ratios), ratios, -np.inf)


def allowance_for(search: Search, solution: Solution, near: fmpq) -> fmpq:
    """It balances the two parts of the error from an inexact solution, where |F| is about beta * near."""
    return short_above(float_nearest(solution.radius / near) / (2 * search.scale), 2) if solution.radius else fmpq(0)


def inverse_goal(search: Search, goal: Goal) -> Goal:
    """The same goal, for a quantity that scales as one over the Hessian."""
    return replace(goal, scale=1 / search.scale)


def prove_near(search: Search, solution: Solution | None, minty: WeakMinty, hull: Region) -> bool:
    """The part of weak Minty that goes through the Jacobian."""
    if solution is not None and minty.near is not None:
        hull = inside(search.model, hull, Ball(solution.center, minty.near))
    conditions, bound = pairwise_conditions(minty.r, minty.reference)
    goal = search.goal(target=bound)
    return meets(search, conditions, hull, inverse_goal(search, goal) if minty.r < 0 else goal)


def prove_far(search: Search, solution: Solution, near: fmpq, allowance: fmpq, region: Region, goal: Goal) -> Outcome:
    """The part of weak Minty that is proved directly. The goal and the outcome are in terms of allowance - r."""
    direct = Minty(solution.center, -solution.offset(allowance))
    return search.best([direct], outside(region, Ball(solution.center, near)), goal)
