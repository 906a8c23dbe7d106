"""Where on a plane a method is proved to converge, and where it is proved not to. The rest is undecided."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from certify.algebra.functions import Floats
from certify.checker.claim import Failure, Terms
from certify.checker.grid import Flags
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.cycling import Cycling
from certify.checker.theorems.divergence import Divergence
from certify.checker.theorems.escape import Escape
from certify.report.figures.plane import Plane, floats, shown
from certify.report.figures.style import CONVERGES, FAILED, FAILS, PROVED, UNDECIDED
from certify.results.records import GuaranteeResult

_MOST_ENTRIES = 300_000  # points times variables, in one picture of a set
_MOST_SIDE = 161
_MOST_CARRIED = 3_000_000  # starts times steps


def _grid(plane: Plane) -> tuple[Floats, Floats, Floats]:
    return plane.grid(int(np.clip(np.sqrt(_MOST_ENTRIES / plane.model.size), 15, _MOST_SIDE)))


def _fill(axes: Axes, x: Floats, y: Floats, inside: Flags, colour: str, label: str, height: float) -> None:
    if inside.any():
        axes.contourf(x, y, inside.reshape(x.shape) * 1.0, levels=[0.5, 2], colors=[colour], zorder=height)
        axes.fill([], [], color=colour, label=label)


def draw_outcomes(
    axes: Axes, plane: Plane, guarantees: Sequence[GuaranteeResult], failures: Sequence[Failure | Divergence] = ()
) -> None:
    """A guarantee with assumptions colours nothing, and nor does a point that is not feasible."""
    x, y, points = _grid(plane)
    feasible, covered, failing = plane.is_feasible(points), np.zeros(x.size, bool), np.zeros(x.size, bool)
    guarantees = [guarantee for guarantee in guarantees if guarantee.converges]
    for guarantee in guarantees:
        covered |= guarantee.covers(points)
    rings = [claim for claim in failures if isinstance(claim, Cycling)]
    for claim in rings:
        failing |= claim.fails_on(plane.model, points)
    for escape in (claim for claim in failures if isinstance(claim, Escape)):
        failing |= _escaping(plane, escape, points, feasible & ~covered)
    fails = "proved not to converge"
    for divergence in (claim for claim in failures if isinstance(claim, Divergence)):
        failing[:] = True
        fails = f"proved to diverge, but for {'one point' if divergence.every_start else 'a null set'}"
    is_noisy = any(guarantee.terms.noise_floor is not None for guarantee in guarantees)
    converges = "proved to reach the noise floor" if is_noisy else "proved to converge"
    _fill(axes, x, y, feasible & covered, CONVERGES, converges, 0.2)
    _fill(axes, x, y, feasible & failing, FAILS, fails, 0.2)
    _fill(axes, x, y, feasible & ~covered & ~failing, UNDECIDED, "undecided", 0.1)
    for terms in {(one.terms.basin, one.terms.norm): one.terms for one in guarantees}.values():
        _draw_ball(axes, plane, terms)
    for claim in rings:
        if 0 < (ring := claim.ring.covers(points, points)).sum() < ring.size:
            axes.contour(x, y, ring.reshape(x.shape) * 1.0, levels=[0.5], colors=FAILED, linewidths=0.7, zorder=3)
            axes.plot([], [], color=FAILED, label="edge of the cells to\nwhich paths return")
    style: dict[str, Any] = {"markeredgecolor": "white", "markeredgewidth": 0.4, "markersize": 7, "zorder": 4}
    for start in (start for claim in failures if isinstance(claim, Failure) for start in claim.starts_named()):
        axes.plot(*floats(start)[shown(plane.model)], "X", color=FAILED, label="start, proved to fail", **style)


def _escaping(plane: Plane, claim: Escape, points: Floats, undecided: Flags) -> Flags:
    """Each start is carried into the claim's set by the checker's own code, which is too dear in many variables."""
    fails = np.zeros(len(points), bool)
    if plane.model.size == 2 and claim.steps * undecided.sum() <= _MOST_CARRIED:
        fails[undecided] = claim.fails_on(plane.model, points[undecided])
    return fails


def _draw_ball(axes: Axes, plane: Plane, terms: Terms) -> None:
    if len(edge := plane.edge_of_basin(terms.basin, terms.norm)):
        label = "ball where the rate holds" if terms.rate is not None else "ball of the theorem"
        if plane.is_feasible(plane.lift(edge)).all():  # It may be smaller than a cell of the grid.
            axes.fill(*edge.T, facecolor=CONVERGES, linewidth=0, zorder=0.25)
        axes.plot(*edge.T, color=PROVED, linewidth=1.0, label=label, zorder=3)


def proved_extent(plane: Plane, guarantees: Sequence[GuaranteeResult]) -> Floats:
    """Points on the edges of the balls of starts, the wider ones included."""
    edges = [np.empty((0, 2))]
    for guarantee in guarantees:
        terms, claim = guarantee.terms, guarantee.claim
        wide = claim.wide_ball(guarantee.model) if isinstance(claim, Convergence) else None
        edges += [plane.edge_of_basin(ball, terms.norm) for ball in (terms.basin, wide) if ball]
    return np.vstack(edges)
