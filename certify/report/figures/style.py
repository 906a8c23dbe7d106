"""One look for all figures, and their conversion to bytes that depend on nothing but the drawing."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from certify.algebra.functions import Floats
from certify.errors import InputError
from certify.output import write_atomically

# From the palette of Okabe and Ito, which readers with colour blindness can tell apart.
PROVED, FAILED, OBSERVED, FAINT = "#0072b2", "#d55e00", "#222222", "#9a9a9a"
CONVERGES, FAILS, UNDECIDED = "#b9dcf2", "#f6c09a", "#ececec"  # areas of starts
WIDTH = 6.3  # inches: a line of text
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Type": None, "Format": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}
_STYLE = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "mathtext.fontset": "stix",
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.labelpad": 2,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.3,
    "legend.handletextpad": 0.5,
    "svg.hashsalt": "certify",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}

_ONE_AT_A_TIME = threading.RLock()  # matplotlib's parser of formulas is shared, and is not safe in threads


@contextmanager
def _styled() -> Iterator[None]:
    """This thread alone reads our style in place of the user's settings, and no setting is written.

    matplotlib takes some choices, such as the kind of font in a PDF, from its process-wide `rcParams` only. Its own
    `rc_context` would restyle what other threads are drawing, and would undo what they set meanwhile.
    """
    with _ONE_AT_A_TIME:
        owner, usual = threading.get_ident(), type(matplotlib.rcParams)
        ours: dict[str, Any] = dict(dict.items(matplotlib.rcParamsDefault)) | dict(matplotlib.RcParams(_STYLE))
        del ours["backend"]

        def read(settings: Any, key: Any) -> Any:
            return ours[key] if threading.get_ident() == owner and key in ours else usual.__getitem__(settings, key)

        matplotlib.rcParams.__class__ = type(usual.__name__, (usual,), {"__getitem__": read})
        try:
            yield
        finally:
            matplotlib.rcParams.__class__ = usual


class Drawing:
    """A figure is drawn when first asked for, and once only."""

    def __init__(self, make: Callable[[], Figure]) -> None:
        self._make = make
        self._figure: Figure | None = None
        self._files: dict[str, bytes] = {}

    def __call__(self, kind: str) -> bytes:
        if kind not in self._files:
            with _styled(), np.errstate(all="ignore"):
                if self._figure is None:
                    self._figure = self._make()
                    # Laid out once, so that a file does not depend on which others were asked for before it.
                    if engine := self._figure.get_layout_engine():
                        engine.execute(self._figure)
                    self._figure.set_layout_engine(None)
                buffer = BytesIO()
                self._figure.savefig(buffer, format=kind, metadata=_METADATA[kind])
            self._files[kind] = _shortened(buffer.getvalue()) if kind == "svg" else buffer.getvalue()
        return self._files[kind]

    def save(self, path: str | Path) -> None:
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in _METADATA:
            raise InputError(f"cannot write {path}: a figure's name ends in .svg, .pdf or .png")
        write_atomically(path, self(kind))


def _shortened(svg: bytes) -> bytes:
    """Cuts paths to a hundredth of a point, which halves the file."""
    return re.sub(rb' d="[^"]*"', lambda path: re.sub(rb"(\.[0-9]{2})[0-9]+|\n", rb"\1", path[0]), svg)


def panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def legend(figure: Figure, columns: int = 4, within: Axes | None = None) -> None:
    """Each label appears once. The legend goes below all panels, unless it has a panel of its own."""
    entries = {label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels())}
    if within is not None:
        within.set_axis_off()
        within.legend(list(entries.values()), list(entries), loc="center left", borderaxespad=0)
    elif entries:
        figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def shade(axes: Axes, x: Floats, y: Floats, values: Floats, signed: bool = False) -> None:
    """Filled contours and their scale. With `signed`, the colour changes at zero."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        text = f"constant: {low:.5g}" if finite.size else "undefined on this slice"
        axes.text(0.5, 0.7, text, transform=axes.transAxes, ha="center")
        return
    most = np.quantile(finite, 0.9)
    is_spiked = high - most > 5 * (most - low) > 0  # A spike would leave one colour for all the rest.
    high = most if is_spiked else high
    levels = MaxNLocator(12).tick_values(low, high)
    colours: dict[str, Any] = (
        {"colors": _by_sign(np.asarray(levels), bool(is_spiked))} if signed else {"cmap": "cividis"}
    )
    filled = axes.contourf(
        x, y, np.ma.masked_invalid(values), levels=levels, extend="max" if is_spiked else "neither", **colours
    )
    axes.contour(filled, colors="white", linewidths=0.3, linestyles="solid")
    if signed and low < 0 < high:
        axes.contour(x, y, np.ma.masked_invalid(values), levels=[0], colors="black", linewidths=0.8, linestyles=":")
    axes.figure.colorbar(filled, ax=axes, pad=0.03, ticks=MaxNLocator(5))


def _by_sign(levels: Floats, has_overflow: bool) -> list[Any]:
    """A colour for each band. Each sign has its own scale, so that a shallow negative part is not lost."""
    middles = (levels[:-1] + levels[1:]) / 2
    below, above = int((middles < 0).sum()), int((middles >= 0).sum()) + has_overflow
    oranges = matplotlib.colormaps["Oranges"](np.linspace(0.4, 0.85, below)[::-1])
    return [*oranges, *matplotlib.colormaps["Purples"](np.linspace(0.3, 0.9, above))]


def settings_text(parameters: dict[str, float]) -> str:
    symbols = {"eta": "η", "lambda": "λ", "gamma": "γ", "step": "s", "step_max": "max step", "inner_steps": "K"}
    return ", ".join(f"{symbols.get(name, name)} = {_figures(value)}" for name, value in parameters.items())


def _figures(value: Any) -> str:
    return f"({', '.join(map(_figures, value))})" if isinstance(value, list) else f"{value:.4g}"
