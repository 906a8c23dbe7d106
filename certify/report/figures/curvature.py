"""A report's figures of dominance and of the saddle envelope, from samples in floating point."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from certify.algebra.functions import Floats
from certify.algebra.rounding import exact, float_nearest
from certify.checker.theorems.bound import Bound
from certify.conditions.curvature import Dominance, Side
from certify.model.jets import FloatJet
from certify.model.model import Model
from certify.model.task import Task
from certify.provers.sampling import Chart
from certify.report.figures.plane import Plane
from certify.report.figures.scene import Scene
from certify.report.figures.style import OBSERVED, PROVED, legend, panels, shade

SIDES: tuple[Side, Side] = ("x", "y")


def least_eigenvalues(model: Model, side: Side, eta: float, points: Floats) -> Floats:
    """The matrix is the Schur expression at each point. The result is NaN where that is undefined."""
    condition = Dominance(side, exact(eta))
    matrix = condition.pencil(FloatJet(Task(model.objective, model.n, model.m, condition, model.region), points)).matrix
    finite = np.isfinite(matrix).all(axis=(1, 2))
    return np.where(finite, np.linalg.eigvalsh(np.where(finite[:, None, None], matrix, 0))[:, 0], np.nan)


def dominance_margin(scene: Scene) -> Figure:
    eta, size = scene.analysis.eta or 0.0, scene.analysis.model.size
    figure, all_axes = panels(2, 2.65)
    for axes, side in zip(all_axes, SIDES):
        worst = scene.witness(f"alpha_{side}")
        plane = scene.plane if worst is None or size == 2 else Plane.about(scene.plane.model, worst)
        x, y, points = plane.grid(41 if size <= 16 else 15)
        values = np.where(plane.depth(points) >= 0, least_eigenvalues(plane.model, side, eta, points), np.nan)
        shade(axes, x, y, values.reshape(x.shape), signed=True)
        pair = scene.in_plane([] if worst is None else [worst])
        if len(pair) and (plane.lower - 1e-9 <= pair).all() and (pair <= plane.upper + 1e-9).all():
            style = {"color": PROVED, "markeredgecolor": "white", "markersize": 8, "clip_on": False, "zorder": 5}
            axes.plot(*pair.T, "X", label="worst point found: the witness, evaluated rigorously", **style)  # type: ignore[arg-type]
        plane.frame(axes, f"least eigenvalue of $S_{side}$ (observed)")
    legend(figure)
    return figure


def envelope(scene: Scene) -> Figure:
    eta, plane = scene.analysis.eta or 0.0, scene.plane
    model = plane.model
    x, y, points = plane.grid(25 if model.size <= 16 else 13)
    landed = scene.dynamics.oracles.subproblem.solve(points, eta)
    signs = np.repeat([1.0, -1.0], [model.n, model.m])
    smoothed = model.objective.values(0, landed)[:, 0, 0] + eta / 2 * (landed - points) ** 2 @ signs
    figure, (left, right) = panels(2, 2.4)
    fine_x, fine_y, fine = plane.grid(61 if model.size <= 16 else 21)
    shade(left, fine_x, fine_y, model.objective.values(0, fine).reshape(fine_x.shape))
    shade(right, x, y, smoothed.reshape(x.shape))
    plane.frame(left, "$L$ (observed)")
    plane.frame(right, rf"$L_\eta$ at η = {eta:.6g} (observed)")
    return figure


def _samples(scene: Scene) -> Floats:
    model = scene.plane.model
    count = 400 if model.size <= 16 else 6
    points = Chart(model.ring, model.region).samples(list(range(model.size)), model.n, count)
    points = points[scene.plane.depth(points) >= 0]
    witnesses = [point for name in ("rho", "alpha_x", "alpha_y") if (point := scene.witness(name)) is not None]
    return np.vstack([points, *witnesses, scene.plane.base])


def against_eta(scene: Scene) -> Figure:
    analysis, model, points = scene.analysis, scene.plane.model, _samples(scene)
    rho, chosen = analysis.bounds["rho"].upper or 0.0, analysis.eta or 1.0
    used = [chosen, *(g.parameters["eta"] for g in analysis.guarantees if g.method == "ppm")]
    etas = np.geomspace(max(min(used) / 8, min(1.03 * rho, (rho + chosen) / 2)), 6 * max(used), 30)
    alphas = np.array([np.nanmin([least_eigenvalues(model, side, eta, points) for side in SIDES]) for eta in etas])
    jacobians = np.array([scene.dynamics.jacobian(point) for point in points])
    jacobians = jacobians[np.isfinite(jacobians).all(axis=(1, 2))]
    direct = [np.linalg.svdvals(np.eye(model.size) + jacobians / eta).min(initial=np.inf) ** -2 for eta in etas]

    figure, (left, right) = panels(2, 2.35, sharex=True)
    left.axhline(0, color="black", linewidth=0.5)
    left.plot(etas, alphas, ":", color=OBSERVED, label="observed on samples")
    floors = [(b.eta, b.lower) for b in analysis.claims_of(Bound) if b.quantity == "alpha" and b.lower is not None]
    for eta, alpha in floors:
        left.plot(float_nearest(eta), float_nearest(alpha), "o", color=PROVED, label="proved bound")
    right.axhline(1, color="black", linewidth=0.5)
    right.plot(etas, direct, ":", color=OBSERVED)
    left.set(xscale="log", xlabel="η", title="dominance α on the region")
    right.set(xlabel="η", title="worst local rate of undamped PPM (observed)")
    right.set_yscale("log" if np.max(direct) > 5 else "linear")
    left.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if etas[-1] < 300 * etas[0] else (1,)))
    left.xaxis.set_major_formatter("{x:g}")
    left.xaxis.set_minor_formatter(NullFormatter())
    legend(figure)
    return figure
