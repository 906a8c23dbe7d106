"""The two coordinates that a figure shows, and the sets that can be drawn on them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from certify.algebra.functions import Floats
from certify.algebra.ranges import float_ends
from certify.algebra.rounding import float_nearest
from certify.checker.claim import Ball
from certify.checker.grid import Flags
from certify.conditions.proximal import Norm
from certify.derivation import name_latex
from certify.model.model import Model
from certify.provers.sampling import margins
from certify.report.figures.style import FAINT
from certify.simulation.dynamics import Dynamics


def floats(values: Sequence[object]) -> Floats:
    return np.vectorize(float_nearest, otypes=[float])(np.array(values, dtype=object))


def shown(model: Model) -> list[int]:
    """The first min variable and the first max variable."""
    return [0, model.n]


def _axis_name(coordinate: str) -> str:
    """One Latin or small Greek letter with an index is typeset as in the report. Any other name stays text."""
    name, _, index = coordinate.rstrip("]").partition("[")
    letter = name_latex(name)
    if letter == coordinate or not re.fullmatch(r"[A-Za-z]|\\[a-z]+", letter):
        return coordinate
    return f"${letter}_{{{index}}}$" if index else f"${letter}$"


@dataclass(frozen=True)
class Plane:
    """A rectangle through `base`. The model has no parameter that ranges."""

    model: Model
    base: Floats
    lower: Floats
    upper: Floats

    @staticmethod
    def about(model: Model, base: Floats, reach: float = 3.0) -> Plane:
        """The plane spans the region and the constraints where they are bounded, and else `reach` from the base."""
        lower, upper = (ends.copy() for ends in model.region.float_box)
        for constraint in model.problem.constraints:
            for place, index in enumerate(constraint.indices):
                side = constraint.box[place] if constraint.box else None
                radius = constraint.radius
                low, high = (side.lower, side.upper) if side else (-radius, radius) if radius else (0, 1)
                lower[index] = lower[index] if low is None or np.isfinite(lower[index]) else float_nearest(low)
                upper[index] = upper[index] if high is None or np.isfinite(upper[index]) else float_nearest(high)
        open_below, open_above = (~np.isfinite(ends) | (lower == upper) for ends in (lower, upper))
        lower, upper = np.where(open_below, base - reach, lower), np.where(open_above, base + reach, upper)
        return Plane(model, base, lower[shown(model)], upper[shown(model)])

    def holding(self, points: Floats, margin: float = 0.06) -> Plane:
        """Widens the rectangle to hold these points of the plane, with a margin."""
        corners = np.vstack([self.lower, self.upper, points])
        lower, upper = corners.min(axis=0), corners.max(axis=0)
        return Plane(self.model, self.base, lower - margin * (upper - lower), upper + margin * (upper - lower))

    @property
    def _simplices(self) -> list[tuple[int, list[int]]]:
        """Each axis that is a weight on a simplex, with the other weights of that simplex."""
        return [
            (axis, [other for other in one.indices if other != index])
            for axis, index in enumerate(shown(self.model))
            for one in self.model.problem.constraints
            if one.kind == "simplex" and index in one.indices and len(one.indices) > 1
        ]

    @property
    def directions(self) -> Floats:
        """There is a row for each axis. As a weight grows, the others on its simplex shrink in proportion."""
        rows = np.zeros((2, self.model.size))
        rows[[0, 1], shown(self.model)] = 1
        for axis, others in self._simplices:
            weights = np.maximum(self.base[others], 1e-300)
            rows[axis, others] = -weights / weights.sum()
        return rows

    def lift(self, pairs: Floats) -> Floats:
        points = self.base + (pairs - self.base[shown(self.model)]) @ self.directions
        points[:, shown(self.model)] = pairs
        return points

    def grid(self, side: int) -> tuple[Floats, Floats, Floats]:
        """The two coordinates as matrices, and the points as rows."""
        x, y = np.meshgrid(*np.linspace(self.lower, self.upper, side).T)
        return x, y, self.lift(np.column_stack([x.ravel(), y.ravel()]))

    def depth(self, points: Floats) -> Floats:
        """The depth is negative where an inequality of the region fails."""
        return margins(self.model.objective, self.model.region, points).min(axis=1, initial=np.inf)

    def frame(self, axes: Axes, title: str, name_y: bool = True) -> None:
        names = [_axis_name(self.model.ring.names[index]) for index in shown(self.model)]
        axes.set(xlim=(self.lower[0], self.upper[0]), ylim=(self.lower[1], self.upper[1]), title=title)
        axes.set_xlabel(names[0] + (" (slice)" if self.model.size > 2 else ""), style="italic")
        axes.set_ylabel(names[1] if name_y else "", style="italic")
        axes.set_box_aspect(1)
        span = self.upper[0] - self.lower[0]
        has_long_labels = not 1 < span < 500 or abs(self.lower[0]) > 10 * span
        axes.xaxis.set_major_locator(
            MaxNLocator(2 if span < 0.01 * abs(self.lower[0]) else 3 if has_long_labels else 5, steps=[1, 2, 5, 10])
        )
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def draw_field(self, axes: Axes, dynamics: Dynamics, side: int = 14) -> None:
        x, y, points = self.grid(side)
        moves = -np.array([dynamics.field(point) for point in points])
        arrows = moves[:, shown(self.model)]
        for axis, others in self._simplices:  # Only the part along the simplex moves a point.
            arrows[:, axis] -= (arrows[:, axis] + moves[:, others].sum(axis=1)) / (1 + len(others))
        arrows[~self.is_feasible(points) | ~arrows.any(axis=1)] = np.nan
        arrows /= np.linalg.norm(arrows / (self.upper - self.lower), axis=1, keepdims=True) * side * 1.5
        # All the arrows are one broken line: `quiver` would write a polygon for each.
        middles, span = np.column_stack([x.ravel(), y.ravel()]), self.upper - self.lower
        tips, across = middles + arrows / 2, (arrows / span)[:, ::-1] * [1, -1] * span
        barbs = [tips - 0.35 * arrows + sign * 0.18 * across for sign in (1, -1)]
        strokes = np.stack([tips - arrows, tips, barbs[0], tips, barbs[1], np.nan * tips], axis=1)
        axes.plot(*strokes.reshape(-1, 2).T, color=FAINT, linewidth=0.5, zorder=0.5, snap=False)

    def draw_region(self, axes: Axes) -> None:
        wide = self.holding(np.empty((0, 2)), 0.1)
        low, high = (np.clip(ends[shown(self.model)], wide.lower, wide.upper) for ends in self.model.region.float_box)
        if self.model.region.where:
            x, y, points = self.grid(101)
            pairs = points[:, shown(self.model)]
            depth = np.minimum(self.depth(points), np.minimum(pairs - low, high - pairs).min(axis=1))
            if depth.min() < 0 < depth.max():
                axes.contour(x, y, depth.reshape(x.shape), levels=[0], colors="black", linewidths=0.8, linestyles="--")
                axes.plot([], [], "--", color="black", linewidth=0.8, label="edge of the region")
        elif (low > wide.lower).any() or (high < wide.upper).any():
            xs, ys = [low[0], high[0], high[0], low[0], low[0]], [low[1], low[1], high[1], high[1], low[1]]
            axes.plot(xs, ys, "--", color="black", linewidth=0.8, label="edge of the region")

    def edge_of_basin(self, basin: Ball | str, norm: Norm) -> Floats:
        """Where the plane cuts the edge of a basin; no points if it does not."""
        if not isinstance(basin, Ball):
            return np.empty((0, 2))
        directions, offset = self.directions, self.base - floats(basin.center)
        weights = np.eye(self.model.size) if norm is None else floats(norm)
        block = directions @ weights @ directions.T
        offset -= np.linalg.solve(block, directions @ weights @ offset) @ directions
        square = float_nearest(basin.radius) ** 2 - offset @ weights @ offset
        angles = np.linspace(0, 2 * np.pi, 97 if square > 0 else 0)
        circle = np.sqrt(abs(square)) * np.array([np.cos(angles), np.sin(angles)])
        middle = (floats(basin.center) + offset)[shown(self.model)]
        return middle + np.linalg.solve(np.linalg.cholesky(block).T, circle).T

    def is_feasible(self, points: Floats) -> Flags:
        """A box is tested only in the coordinates that are shown."""
        feasible = np.ones(len(points), dtype=bool)
        for constraint in self.model.problem.constraints:
            values = points[:, list(constraint.indices)]
            if constraint.kind == "box":
                low, high = float_ends([(side.lower, side.upper) for side in constraint.box])
                is_shown = np.isin(constraint.indices, shown(self.model))
                feasible &= ((low <= values) & (values <= high))[:, is_shown].all(axis=1)
            elif constraint.radius is not None:
                feasible &= np.linalg.norm(values, axis=1) <= float_nearest(constraint.radius) * (1 + 1e-9)
        for axis, _ in self._simplices:
            feasible &= np.abs(points[:, shown(self.model)[axis]] - 0.5) <= 0.5
        return feasible
