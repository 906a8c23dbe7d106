"""A report's figures of methods at work."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certify.algebra.functions import Floats
from certify.report.figures.outcomes import draw_outcomes, proved_extent
from certify.report.figures.plane import Plane, floats, shown
from certify.report.figures.runs import draw_errors, draw_paths, error_ratios, run_title
from certify.report.figures.scene import Scene, Trial
from certify.report.figures.style import PROVED, WIDTH, legend, panels
from certify.report.wording import rate_text

_SMALL = 0.08  # of the plot's width: a basin below this gets a closer view
_FARTHEST = 5  # in widths of the region: the plot grows no more than this for a path


def phase_portrait(scene: Scene) -> Figure:
    """One panel for each method. A closer view of a small basin is beside a single panel, and below one of several."""
    trials, plane = scene.trials, _view(scene)
    closer = [_closer(plane, trial) for trial in trials]
    key: Axes | None = None
    if len(trials) > 1:
        height = 2.6 if len(trials) > 3 else 3.0
        figure = Figure(figsize=(WIDTH, height + (height - 0.8) * any(closer)), layout="constrained")
        main, *rest = figure.subplots(1 + any(closer), len(trials), squeeze=False)
        near = list(rest[0]) if rest else []
    else:
        figure, (*both, key) = panels(2 + any(closer), 2.3 if any(closer) else 2.45)
        main, near = both[:1], both[1:]
        main[0].set_anchor("C" if near else "E")
    for place, (axes, trial) in enumerate(zip(main, trials)):
        _draw(axes, plane, scene, trial)
        plane.frame(axes, run_title(trial.method, trial.parameters, len(trials) > 1 or bool(near)), name_y=place == 0)
        axes.tick_params(labelleft=place == 0)
    for whole, axes, trial, view in zip(main, near, trials, closer):
        if view is None:
            axes.set_axis_off()
            continue
        _draw(axes, view, scene, trial, whole=False)
        zoom = (plane.upper - plane.lower)[0] / (view.upper - view.lower)[0]
        view.frame(axes, f"enlarged {zoom:,.0f} times", name_y=False)
        if len(trials) > 1:
            axes.set(xticks=[], yticks=[], xlabel="")
        square: dict[str, Any] = {"markersize": 12, "fillstyle": "none", "markeredgewidth": 0.6, "zorder": 6}
        whole.plot(
            *(view.lower + view.upper) / 2, "s", color=PROVED, label="place that is enlarged\n(not to scale)", **square
        )
    if not trials:
        plane.draw_field(main[0], scene.dynamics)
        plane.draw_region(main[0])
        _draw_stationary(main[0], scene)
        plane.frame(main[0], "direction of −F (observed)")
    legend(figure, 4, key)
    return figure


def _view(scene: Scene) -> Plane:
    """It holds each path up to its last visit to the region. One that then goes far is marked where it leaves."""
    near = scene.plane
    span = near.upper - near.lower
    edges = proved_extent(near, [guarantee for trial in scene.trials for guarantee in trial.guarantees])
    held = [scene.in_plane(scene.stationary), np.clip(edges, near.lower - span / 4, near.upper + span / 4)]
    for path in (path[:, shown(near.model)] for trial in scene.trials for path in scene.paths(trial)):
        away = (np.maximum(near.lower - path, path - near.upper) / span).max(axis=1)
        last = len(path) - 1 if away[-1] < 0.5 else max(np.flatnonzero(away <= 0), default=0)
        held += [path[:1], path[: last + 1][away[: last + 1] < _FARTHEST]]
    return near.holding(np.vstack(held))


def _closer(plane: Plane, trial: Trial) -> Plane | None:
    """A view of the first guarantee's ball, if it is too small to see."""
    proved = [guarantee for guarantee in trial.guarantees if guarantee.converges]
    edge = plane.edge_of_basin(proved[0].terms.basin, proved[0].terms.norm) if proved else np.empty((0, 2))
    share = (np.ptp(edge, axis=0) / (plane.upper - plane.lower)).max() if len(edge) else 0
    if not 1e-12 < share < _SMALL:
        return None
    middle, half = (edge.min(axis=0) + edge.max(axis=0)) / 2, share * (plane.upper - plane.lower)
    return replace(plane, lower=middle - half, upper=middle + half)


def _draw(axes: Axes, plane: Plane, scene: Scene, trial: Trial, whole: bool = True) -> None:
    draw_outcomes(axes, plane, trial.guarantees, trial.failures)
    draw_paths(axes, plane, scene.paths(trial), mark_exits=whole)
    _draw_stationary(axes, scene, trial)
    start = scene.analysis.start
    if start and any(one.converges and one.claim.covers_start(one.model, start) for one in trial.guarantees):
        style: dict[str, Any] = {"markeredgecolor": "white", "markeredgewidth": 0.4, "markersize": 6, "zorder": 4}
        axes.plot(*scene.in_plane([floats(start)]).T, "o", color=PROVED, label="start, proved to converge", **style)
    _drop_covered_starts(axes)
    if whole:
        plane.draw_field(axes, scene.dynamics, 11 if plane.model.size <= 200 else 7)
        plane.draw_region(axes)


def _drop_covered_starts(axes: Axes) -> None:
    """A plain dot under a start's own marker would be in the legend and nowhere to be seen."""
    marked = [np.asarray(line.get_xydata()) for line in axes.lines if str(line.get_label()).startswith("start,")]
    for line in list(axes.lines):
        if line.get_label() == "start" and any(np.allclose(line.get_xydata(), point) for point in marked):
            line.remove()


def _draw_stationary(axes: Axes, scene: Scene, trial: Trial | None = None) -> None:
    """Draws the points that a claim lists, or else the trial's limits, unless those move with a parameter."""
    guarantees = trial.guarantees if trial and not scene.analysis.model.problem.ranges else ()
    limits = [floats(one.terms.limit.center) for one in guarantees if one.terms.limit]
    if len(points := scene.in_plane(scene.stationary or limits)):
        style = {"color": "white", "markeredgecolor": "black", "markeredgewidth": 0.7, "markersize": 3.5, "zorder": 5}
        axes.plot(*points.T, "D", label="proved stationary point", **style)  # type: ignore[arg-type]


def errors(scene: Scene) -> Figure:
    trials = [trial for trial in scene.trials if trial.rate is not None]
    figure, all_axes = panels(len(trials), 2.2)
    for axes, trial in zip(all_axes, trials):
        guarantee, rate = trial.guarantees[0], trial.rate or 0.0
        path = scene.path(trial, scene.start_in(guarantee))
        limit, uncertainty = scene.limit(path, rate)
        norm: Floats | None = None if guarantee.terms.norm is None else floats(guarantee.terms.norm)
        ratios = error_ratios(path, limit, norm, uncertainty)
        draw_errors(axes, ratios if len(ratios) else floats([1]), rate, guarantee.overshoot)
        axes.set_title(f"{run_title(trial.method, {})}, rate {rate_text(guarantee.terms.rate)}")
    all_axes[0].set_ylabel("squared distance, relative")
    legend(figure)
    return figure
