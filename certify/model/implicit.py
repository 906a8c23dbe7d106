"""The proximal step in floats: the w with F(w) + eta (w - z) = 0, or its form with constraints and kinks.

The equation may have several solutions, so the branch is part of the method. It is the one that Newton's path from z
leads to, along which the residual shrinks in proportion. If that one is outside the region's box and another is inside,
it is the one inside. docs/theory/proximal-point.md shows that each theorem is about this branch.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from certify.algebra.functions import Floats
from certify.model.nonsmooth import Nonsmooth

Map = Callable[[Floats], Floats]
_NEWTON_STEPS = 400
STRAYING = 0.25  # how far the residual may be from Newton's prediction, as a share of the fall that was predicted
_SHORTEST = 2.0**-24  # a share of Newton's step below which the path has met a fold, or the edge of a face
_CROSSINGS = 50
_SETBACK = 1 / 16  # of the first residual: the most that all crossings together may add to it
_RESOLUTION = 1e-15  # of a point's size: floats cannot follow a shorter step
_TINY_CROSSINGS = 8  # after which a tiny Newton step is put down to rounding


@dataclass(frozen=True)
class Subproblem:
    """Points are rows. `field` leaves out the kinks, which are in `nonsmooth`."""

    field: Map
    jacobian: Map
    nonsmooth: Nonsmooth | None = None
    # The same with a box as one more constraint: the region's as typed, and then as `where` narrows it.
    boxes: tuple[Nonsmooth, ...] = ()

    def solve(self, points: Floats, eta: float) -> Floats:
        """NaN where no local saddle point of the subproblem is found."""
        found = self._saddles(points, eta, self._forward(points, eta))
        for box in self.boxes:
            outside = ~((box.lower <= found) & (found <= box.upper)).all(axis=1) & np.isfinite(points).all(1)
            if outside.any():
                # Held to the box, the subproblem has one solution if it is convex-concave there.
                boxed = replace(self, nonsmooth=box)
                unknown = boxed._follow(points[outside], eta, self._forward(box.project(points[outside]), eta))
                slack = np.abs(boxed._backward(unknown, eta) - self._backward(unknown, eta)).max(axis=1, keepdims=True)
                inside = self._saddles(points[outside], eta, np.where(slack <= 1e-9, unknown, np.nan))
                found[outside] = np.where(np.isfinite(inside), inside, found[outside])
        return found

    def _forward(self, points: Floats, eta: float) -> Floats:
        """What `_backward` takes to each feasible point, so that the path begins there however steep the kinks are."""
        return points if self.nonsmooth is None else points + self.nonsmooth.kink_gradient(points) / eta

    def _backward(self, unknown: Floats, eta: float) -> Floats:
        return unknown if self.nonsmooth is None else self.nonsmooth.prox(unknown, (1 / eta, 1 / eta))

    def _slopes(self, unknown: Floats, eta: float) -> Floats:
        if self.nonsmooth is None:
            return np.eye(unknown.shape[1])
        return self.nonsmooth.slope(np.nan_to_num(unknown), (1 / eta, 1 / eta))

    def _saddles(self, points: Floats, eta: float, guesses: Floats) -> Floats:
        """Kept only where the subproblem is convex in the free x and concave in the free y."""
        unknown = self._follow(points, eta, guesses)
        solution, free = self._backward(unknown, eta), self._slopes(unknown, eta)
        curvature = free @ self.jacobian(solution) @ free
        curvature[~np.isfinite(curvature)] = 0
        least = np.linalg.eigvalsh(curvature + curvature.mT)[:, :1] / 2
        return np.where(least > -eta, solution, np.nan)

    def _follow(self, points: Floats, eta: float, guesses: Floats) -> Floats:
        """Solves v - z + F(P(v))/eta = 0 for v. The step is P(v), so F is only ever taken at feasible points."""

        def residual(trial: Floats, targets: Floats) -> Floats:
            return trial - targets + self.field(self._backward(trial, eta)) / eta

        found, rows = np.full(points.shape, np.nan), np.arange(len(points))
        unknown, error = guesses, residual(guesses, points)
        share, crossings = np.ones(len(points)), np.zeros(len(points))
        allowance = _SETBACK * _length(error)
        # Each variable and each kink may bring faces of its own across the path.
        patience = max(1, (points.shape[1] + len(self.nonsmooth.rows)) // 2) if self.nonsmooth else 1
        for _ in range(patience * _NEWTON_STEPS):
            slope = self.jacobian(self._backward(unknown, eta)) @ self._slopes(unknown, eta) / eta
            move = -_solved(np.eye(points.shape[1]) + slope, error)
            length, size, targets = _length(move), _length(error), points[rows]
            reach = _length(unknown) + _length(targets)
            if (settled := length <= _RESOLUTION * reach).all():
                found[rows] = unknown + move
                break
            trial = unknown + share[:, None] * move
            after = residual(trial, targets)
            on_path = _length(after - (1 - share[:, None]) * error) <= STRAYING * share * size
            if (on_path & (share == 1) & ~settled).all():  # Most steps are plain Newton steps.
                unknown, error = trial, after
                continue
            # A smaller fall than this would be lost in the rounding of the point.
            blur = _RESOLUTION * (reach + _length(np.vecdot(np.abs(slope), np.abs(unknown)[:, None])))
            # Where two faces meet, one face's Jacobian says nothing of the other. A short step crosses to it.
            crossing = ~on_path & ((share <= _SHORTEST) | (share * size <= blur))
            crossings, taken = crossings + crossing, (on_path | crossing)[:, None]
            allowance[rows[crossing]] -= np.maximum(_length(after) - size, 0)[crossing]
            going = np.isfinite(length) & (allowance[rows] >= 0)
            going &= crossings <= (patience * _CROSSINGS if self.nonsmooth else 2)
            # Far from the origin a real step may be tiny. Rounding has taken over only if no share of it helps.
            tiny = length <= 1e-9 * np.minimum(reach, 1e3) + 1e-12 * reach
            done = settled | (tiny & (~going | (crossings >= _TINY_CROSSINGS)))
            done |= ~on_path & (size <= 1e-15 * (1 + np.abs(slope).max(axis=(1, 2))))
            found[rows[done]] = (unknown + move)[done]
            unknown, error = np.where(taken, trial, unknown), np.where(taken, after, error)
            share = np.where(crossing, 1.0, np.where(on_path, np.minimum(4 * share, 1), share / 4))
            going &= ~done
            rows, unknown, error = rows[going], unknown[going], error[going]
            share, crossings = share[going], crossings[going]
            if not len(rows):
                break
        return found


def _length(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))


def _solved(matrices: Floats, rows: Floats) -> Floats:
    with suppress(np.linalg.LinAlgError):
        if np.isfinite(matrices).all():
            return np.asarray(np.linalg.solve(matrices, rows[..., None])[..., 0])
    usable = np.isfinite(np.linalg.slogdet(np.nan_to_num(matrices)).logabsdet) & np.isfinite(matrices).all(axis=(1, 2))
    safe = np.where(usable[:, None, None], matrices, np.eye(rows.shape[1]))
    return np.asarray(np.linalg.solve(safe, rows[..., None])[..., 0])
