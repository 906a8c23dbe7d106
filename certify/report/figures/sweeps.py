"""The landscape map of a sweep."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from certify.algebra.functions import Floats
from certify.report.figures.style import PROVED, WIDTH, Drawing, legend, panels

if TYPE_CHECKING:
    from certify.sweeps.result import Sweep

# A colour and a hatch for each regime, so that the map also reads in grey.
_REGIMES = {
    "dominant": ("#56b4e9", ""),
    "convex-concave": ("#009e73", "\\\\\\"),
    "one-sided": ("#cc79a7", "|||"),
    "weak": ("#f0e442", "..."),
    "moderate": ("#e69f00", "///"),
    "undecided": ("#e4e4e4", ""),
}
_OTHER = ("white", "xxx")


def save_sweep(sweep: Sweep, path: str | Path) -> None:
    """The regime and the proved rate at each cell, as .svg, .pdf or .png."""
    landscape(sweep).save(path)


def landscape(sweep: Sweep) -> Drawing:
    return Drawing(lambda: _line(sweep) if len(sweep.axes) == 1 else _map(sweep))


def _is_geometric(values: Sequence[float]) -> bool:
    gaps = np.diff(values)
    return len(values) > 2 and min(values) > 0 and bool(gaps.max() > 5 * gaps.min())


def _edges(values: Sequence[float]) -> Floats:
    """Returns the edges of the cells around these values."""
    if len(values) == 1:
        return values[0] + np.array([-0.5, 0.5]) * (abs(values[0]) or 1)
    points = np.log(values) if _is_geometric(values) else np.array(values)
    padded = np.concatenate([[2 * points[0] - points[1]], points, [2 * points[-1] - points[-2]]])
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if _is_geometric(values) else edges


def _numbers(values: Sequence[float | None]) -> Floats:
    return np.array([np.nan if value is None else value for value in values])


def _paint(axes: Axes, regimes: Any, x: Floats, y: Floats) -> None:
    """`regimes` has a row for each x."""
    for regime in dict.fromkeys(regimes.ravel().tolist()):
        colour, hatch = _REGIMES.get(regime, _OTHER)
        style: dict[str, Any] = {"facecolor": colour, "hatch": hatch, "edgecolor": "#444444", "linewidth": 0}
        for row in range(regimes.shape[1]):
            ends = np.flatnonzero(np.diff([0, *(regimes[:, row] == regime), 0])).reshape(-1, 2)
            spans = [(x[start], x[stop] - x[start]) for start, stop in ends]
            axes.broken_barh(spans, (y[row], y[row + 1] - y[row]), antialiased=False, **style)
        axes.fill([], [], label=regime, **style)


def _name_axis(axis: Any, name: str, values: Sequence[float]) -> None:
    letter, edges = axis.axis_name, _edges(values)
    scale = "log" if _is_geometric(values) else "linear"
    axis.axes.set(**{f"{letter}scale": scale, f"{letter}lim": (edges[0], edges[-1])})
    axis.set_major_formatter("{x:g}")
    axis.set_label_text({"eta": "η", "lambda": "λ"}.get(name, name), style="italic")


def _line(sweep: Sweep) -> Figure:
    ((name, values),), cells = sweep.axes.items(), sweep.cells
    figure = Figure(figsize=(WIDTH, 3.7), layout="constrained")
    band, top, bottom = figure.subplots(3, 1, sharex=True, height_ratios=[1, 4, 4])
    _paint(band, np.array([[cell.regime] for cell in cells]), _edges(values), np.array([0.0, 1.0]))
    band.set(yticks=[], ylim=(0, 1))
    band.set_ylabel("regime", rotation=0, ha="right", va="center")
    lower, upper = (_numbers([cell.alpha[side] for cell in cells]) for side in (0, 1))
    top.axhline(0, color="black", linewidth=0.5)
    top.vlines(values, lower, upper, color=PROVED)
    top.plot(values, lower, "o", color=PROVED, markersize=3, label="proved bound")
    top.set_ylabel("dominance α")
    rates = _numbers([cell.rate for cell in cells])
    bottom.plot(values, rates, "o", color=PROVED, markersize=3, clip_on=False)
    if (missing := np.isnan(rates)).any():
        bottom.plot(np.array(values)[missing], np.full(missing.sum(), 1.1), "x", color="grey", label="no rate proved")
    bottom.set(ylabel="best rate", ylim=(0, 1.2), yticks=[0, 0.5, 1])
    for threshold in sweep.thresholds:
        for axes in (top, bottom):
            axes.axvspan(threshold.lower, threshold.upper, color="#444444", linewidth=0.6)
        top.plot([], [], color="#444444", linewidth=0.6, label="threshold")
    _name_axis(bottom.xaxis, name, values)
    legend(figure, 6)
    return figure


def _map(sweep: Sweep) -> Figure:
    (x_name, x_values), (y_name, y_values) = sweep.axes.items()
    x, y, shape = _edges(x_values), _edges(y_values), (len(x_values), len(y_values))
    figure, (left, right) = panels(2, 3.0, sharey=True)
    _paint(left, np.array([cell.regime for cell in sweep.cells]).reshape(shape), x, y)
    for found in sweep.thresholds:
        ends = {name: [value] * 2 for name, value in found.at.items()} | {found.axis: [found.lower, found.upper]}
        left.plot(ends[x_name], ends[y_name], ".-", color="black", markersize=3, label="threshold")
    rates = np.ma.masked_invalid(_numbers([cell.rate for cell in sweep.cells]).reshape(shape).T)
    figure.colorbar(right.pcolormesh(x, y, rates, cmap="cividis", vmin=0, vmax=1), ax=right, pad=0.03)
    for axes, title in ((left, "regime at each cell"), (right, "best proved rate (white: none)")):
        _name_axis(axes.xaxis, x_name, x_values)
        axes.set_title(title)
    _name_axis(left.yaxis, y_name, y_values)
    legend(figure, 6)
    return figure
