"""Which figures a report has, and their captions. Both follow from exact numbers alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from certify.report import prose
from certify.report.content.regions import coordinate_latex
from certify.report.document import Mark, Picture
from certify.report.figures import curvature, dynamics
from certify.report.figures.plane import shown
from certify.report.figures.scene import Scene
from certify.report.figures.style import Drawing
from certify.results.analysis import Analysis

MOST_SAMPLED = 128  # variables; each sample of a curvature figure costs an eigenvalue problem of this size


def pictures(analysis: Analysis, is_brief: bool = False) -> list[Picture]:
    """A report on one claim has only the phase portrait, and only if the claim is about a method."""
    model, scene, found = analysis.model, Scene(analysis), list[Picture]()
    pair = " and ".join(f"${coordinate_latex(model.ring.names[index])}$" for index in shown(model))
    middle = " Parameters that range are at their midpoints." if model.problem.ranges else ""
    has_simplex = any(one.kind == "simplex" for one in model.problem.constraints)
    weights = "; the other weights of a simplex keep their proportions" * has_simplex

    def add(
        name: str, title: str, draw: Callable[[Scene], Figure], observed: str, opening: str, base: str = ""
    ) -> None:
        sliced = f" The slice is in {pair}, through {base}{weights}." if base and model.size > 2 else ""
        before, after = prose.authored(f"{opening} ".lstrip()), prose.authored(f": {observed}{sliced}{middle}")
        caption = [*before, Mark("observed"), *after]
        found.append(Picture(name, title, caption, Drawing(partial(draw, scene))))

    anchor = "the solution" if scene.centres else "a stationary point" if scene.stationary else "a point of $R$"
    if scene.trials or not is_brief:
        arrows, leaves = "arrows point along $-F$.", " that need not lie in the slice" * (model.size > 2)
        add(
            "phase-portrait",
            "Phase portrait",
            dynamics.phase_portrait,
            f"each path is the beginning of a simulated run{leaves}, and {arrows}" if scene.trials else arrows,
            "Shading shows what is proved of each start, drawn on a fine grid. Paths and arrows are"
            * bool(scene.trials),
            anchor,
        )
    if is_brief:
        return found
    if any(trial.rate is not None for trial in scene.trials):
        add(
            "error",
            "Error under the proved bound",
            dynamics.errors,
            "each dotted curve is one simulated run from within the basin, in the norm of its guarantee.",
            "The solid line is the proved bound.",
        )
    eta, rho = analysis.exact_eta, analysis.bounds["rho"].claim.upper
    if not analysis.request.asks_about("ppm"):
        return found
    if eta is None or rho is None or rho >= eta or model.size > MOST_SAMPLED or not model.has_objective:
        return found
    setting = prose.equals(r"\eta", eta)
    add(
        "dominance",
        "Dominance margin",
        curvature.dominance_margin,
        f"sampled on a grid at ${setting}$.",
        "Dominance needs both to be positive (purple) everywhere; orange is negative.",
        "each side's witness",
    )
    add(
        "envelope",
        "The objective and its saddle envelope",
        curvature.envelope,
        "sampled on a grid.",
        "Under dominance the envelope is convex in $x$ and concave in $y$, with the same stationary points.",
        anchor,
    )
    add(
        "eta",
        "Dominance and rate against the proximal parameter",
        curvature.against_eta,
        "each curve is the worst over samples of the region.",
        "A blue dot is a proved lower bound.",
    )
    return found
