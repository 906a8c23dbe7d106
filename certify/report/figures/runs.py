"""Paths of methods: on the phase portrait, and as errors beside the proved bound."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from certify.algebra.functions import Floats
from certify.checker.claim import Guarantee
from certify.report.figures.outcomes import draw_outcomes
from certify.report.figures.plane import Plane, floats, shown
from certify.report.figures.style import OBSERVED, PROVED, Drawing, legend, panels, settings_text
from certify.report.wording import method_title
from certify.results.records import target_of
from certify.simulation.dynamics import Dynamics

if TYPE_CHECKING:
    from certify.simulation import Simulation

_MOST_DRAWN = 3000  # points of a path
_DART = np.array([(1, 0), (-1, 0.55), (-0.5, 0), (-1, -0.55), (1, 0)])


def run_title(method: str, parameters: dict[str, Any], two_lines: bool = False) -> str:
    settings = textwrap.fill(settings_text(parameters).replace(" = ", "\xa0=\xa0"), 26 if two_lines else 36)
    is_long = two_lines or len(settings) > 20
    return (", ", "\n")[is_long].join(filter(None, [method_title(method), settings.replace("\xa0", " ")]))


def draw_paths(axes: Axes, plane: Plane, paths: Sequence[Floats], mark_exits: bool = True) -> None:
    """A path that ends off the plot is marked where it last leaves."""
    label = "observed path" if plane.model.size == 2 else "observed path,\nin two coordinates"
    span = plane.upper - plane.lower
    for path in paths:
        pairs = path[:, shown(plane.model)]
        pairs = pairs[np.logical_and.accumulate(np.isfinite(pairs).all(axis=1))]
        if len(pairs) > _MOST_DRAWN:  # the first part step by step, and the rest as points, since a chord would mislead
            later = pairs[_MOST_DRAWN :: 1 + len(pairs) // _MOST_DRAWN]
            axes.plot(*later.T, ".", color=OBSERVED, markersize=0.5)
        drawn = pairs[:_MOST_DRAWN]
        inside = np.asarray(((plane.lower <= pairs) & (pairs <= plane.upper)).all(axis=1))
        if not inside[-1] and inside.any() and (last := np.flatnonzero(inside)[-1]) < len(pairs) - 1:
            move = pairs[last + 1] - pairs[last]
            walls = np.where(move > 0, plane.upper, plane.lower)
            exit_ = pairs[last] + np.min((walls - pairs[last])[move != 0] / move[move != 0]) * move
            drawn = np.vstack([pairs[: last + 1], exit_]) if last < _MOST_DRAWN else drawn
            if mark_exits:
                heading = Affine2D().rotate(np.arctan2(*(move / span)[::-1])).transform(_DART)
                style: dict[str, Any] = {"color": OBSERVED, "markersize": 9, "clip_on": False, "linestyle": ""}
                axes.plot(*exit_, marker=heading, label="path leaves the plot", **style)
        axes.plot(*drawn.T, color=OBSERVED, linewidth=0.5, label=label)
        axes.plot(*pairs[0], "o", color=OBSERVED, markersize=3, label="start")


def draw_errors(axes: Axes, ratios: Floats, rate: float | None, overshoot: float = 1.0) -> None:
    """`ratios` are squared distances to the solution, over the first."""
    steps = np.arange(len(ratios))
    if rate is not None:
        axes.plot(steps, np.maximum(overshoot * rate**steps, 1e-300), color=PROVED, label="proved bound")
    marks = {"marker": "o", "markerfacecolor": "white", "markersize": 3, "markevery": max(len(steps) // 20, 1)}
    axes.plot(steps, ratios, color=OBSERVED, linestyle=":", label="observed", **marks)  # type: ignore[arg-type]
    axes.set(xlabel="step $k$", yscale="log")
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=3)  # type: ignore[call-arg]


def save_simulation(simulation: Simulation, path: str | Path) -> None:
    """The run's path and its progress, as .svg, .pdf or .png."""
    Drawing(lambda: _simulation(simulation)).save(path)


def _simulation(simulation: Simulation) -> Figure:
    dynamics, path = Dynamics.of_problem(simulation.problem), simulation.path
    assert dynamics.model is not None
    figure, (axes, right) = panels(2, 3.1)
    plane = Plane.about(dynamics.model, path[0] if simulation.limit is None else simulation.limit)
    pairs, span = path[:, shown(dynamics.model)], plane.upper - plane.lower
    near = ((pairs > plane.lower - span) & (pairs < plane.upper + span)).all(axis=1)
    plane = plane.holding(np.vstack([pairs[:1], pairs[near]]))
    plane.draw_field(axes, dynamics, 18 if dynamics.model.size <= 200 else 8)
    if simulation.guarantee:
        draw_outcomes(axes, plane, [simulation.guarantee])
    plane.draw_region(axes)
    draw_paths(axes, plane, [path])
    plane.frame(axes, run_title(simulation.method, simulation.parameters))
    right.set_title(f"observed: {simulation.outcome}")
    if simulation.limit is not None and (ratios := _ratios(simulation)).size > 1:
        draw_errors(right, ratios, *_bound_from_start(simulation))
        right.set_ylabel("squared distance to the limit, relative")
    else:
        steps = np.arange(0, len(path), 1 + len(path) // 2000)
        sizes = np.array([np.linalg.norm(dynamics.residual(point, 1e-6)) for point in path[steps]])
        right.plot(steps, sizes, color=OBSERVED, linewidth=0.6, label="observed path")
        right.set(
            xlabel="step $k$", ylabel=r"$\|F\|$", yscale="log" if sizes.max() > 100 * sizes.min() > 0 else "linear"
        )
    legend(figure, 4)
    return figure


def _bound_from_start(simulation: Simulation) -> tuple[float | None, float]:
    """The rate and the overshoot, if they bound this run's squared distance from its first step on.

    The rate of an ODE, or in the KL divergence, is that of another quantity.
    """
    guarantee = simulation.guarantee
    if guarantee is None or simulation.proved_rate is None or guarantee.terms.rate is None:
        return None, 1.0
    theorem, start = target_of(guarantee.claim), simulation.path[:1]
    assert isinstance(theorem, Guarantee)
    is_in_basin = theorem.covers_cells(guarantee.model, start, start)[0]
    holds = guarantee.converges and not guarantee.terms.divergence and is_in_basin
    return (guarantee.rate, guarantee.overshoot) if holds else (None, 1.0)


def _ratios(simulation: Simulation) -> Floats:
    guarantee = simulation.guarantee
    norm = guarantee.terms.norm if guarantee and _bound_from_start(simulation)[0] is not None else None
    uncertainty = 1e4 * float(np.linalg.norm(np.diff(simulation.path[-2:], axis=0)))
    return error_ratios(simulation.path, simulation.path[-1], None if norm is None else floats(norm), uncertainty)


def error_ratios(path: Floats, limit: Floats, norm: Floats | None, uncertainty: float) -> Floats:
    """The ratios end at the step at which rounding, or `uncertainty` about the limit, would show."""
    offsets = path - limit
    floor = max(uncertainty, 1e-11 * float(np.abs(path).max()))
    offsets = offsets[np.logical_and.accumulate(np.linalg.norm(offsets, axis=1) > floor)]
    squares = ((offsets if norm is None else offsets @ norm) * offsets).sum(axis=1)
    return squares / squares[:1]
