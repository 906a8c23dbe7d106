"""What the figures draw, checked against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from flint import fmpq
from kit import example, plane
from matplotlib.colors import to_rgba
from pypdf import PdfReader

import certify
from certify.checker.claim import Ball, Terms
from certify.model.model import Model
from certify.report import selection
from certify.report.figures import curvature, dynamics, save_simulation, save_sweep, style
from certify.report.figures.plane import Plane
from certify.report.figures.runs import draw_paths
from certify.report.figures.scene import Scene
from certify.report.writing import verified


def test_the_margin_is_the_schur_expression():
    x, y = (points := np.random.default_rng(0).uniform(-4, 4, (20, 2))).T
    found = curvature.least_eigenvalues(Model(example("quartic")), "x", 40.0, points)
    assert found == pytest.approx(12 * x**2 - 20 + 100**2 / (20 + 12 * y**2))


def test_a_basin_is_drawn_where_the_slice_cuts_it():
    model = Model(certify.Problem("sumsq(x) - y^2", min=["x[2]"], max=["y"]))
    weights, centre = np.array([[2, 1, 0], [1, 3, 1], [0, 1, 2]]), np.array([1, 0, -1])
    norm = tuple(tuple(map(fmpq, row)) for row in weights.tolist())
    terms = Terms("gda", "", {}, Ball(tuple(map(fmpq, centre.tolist())), fmpq(2)), norm=norm)
    cutting = Plane.about(model, np.array([0.0, 0.5, 0.0]))
    offsets = cutting.lift(cutting.edge_of_basin(terms.basin, terms.norm)) - centre
    assert len(offsets) > 50 and ((offsets @ weights) * offsets).sum(axis=1) == pytest.approx(4)
    assert not len(Plane.about(model, np.array([0.0, 5.0, 0.0])).edge_of_basin(terms.basin, terms.norm))


def test_the_drawn_error_is_the_true_one_and_lies_under_the_bound():
    analysis = certify.check(plane("(x - 1/4)^2 + 3*(x - 1/4)*y - y^2"), method="gda", step="1/10")
    bound, observed = (line.get_ydata() for line in dynamics.errors(Scene(analysis)).axes[0].lines)
    exact = (0.8**2 + 0.3**2) ** np.arange(len(observed))  # a step is a rotation, scaled by |1 - s (2 + 3i)|
    assert len(observed) > 20 and observed == pytest.approx(exact, rel=1e-3, abs=0)
    assert (bound >= exact * (1 - 1e-12)).all()


@pytest.mark.parametrize(
    ("a", "method", "settings", "outcome"),
    [(100, "ppm", {"eta": 40}, "converged"), (10, "ppm", {"eta": 40}, "cycl"), (100, "gda", {"step": 1}, "diverged")],
)
def test_a_run_is_drawn_whatever_its_outcome(a, method, settings, outcome, tmp_path):
    run = certify.simulate(example("quartic", a=a), method, [3, 3], proved=False, steps=600, **settings)
    save_simulation(run, tmp_path / "run.pdf")
    text = PdfReader(tmp_path / "run.pdf").pages[0].extract_text()
    assert f"observed: {outcome}" in text and "proved" not in text
    with pytest.raises(certify.InputError, match="ends in"):
        save_simulation(run, tmp_path / "run.bmp")


def coloured(axes, colour, points):
    """Which of the points lie in an area of that colour."""
    areas = [area for area in axes.collections if np.allclose(area.get_facecolor()[0], to_rgba(colour))]
    return [any(path.contains_point(point) for area in areas for path in area.get_paths()) for point in points]


def test_starts_are_coloured_as_converging_only_where_they_do():
    # x' = -x (1 - x^2) goes to 0 exactly from |x| < 1.
    problem = certify.Problem("x^2/2 - x^4/4 - y^2/2", min=["x"], max=["y"], region={"x": [-2, 2], "y": [-2, 2]})
    axes = dynamics.phase_portrait(Scene(certify.check(problem, method="gda", step="1/4"))).axes[0]
    points = [(0, 0), (0.6, 1), (1.1, 0), (-1.5, 1)]
    assert coloured(axes, style.CONVERGES, points) == [True, True, False, False]
    assert coloured(axes, style.FAILS, points) == [False] * 4


def test_starts_are_coloured_as_failing_only_where_they_do():
    # x <- x (3 + x^2)/4 goes to 0 from |x| < 1, and is unbounded from |x| > 1.
    problem = plane("x^2/2 - x^4/4 - y^2/2", (-2, 2))
    axes = dynamics.phase_portrait(Scene(certify.check(problem, method="gda", step="1/4", start=[1.5, 0]))).axes[0]
    assert coloured(axes, style.FAILS, [(1.6, 0), (1.8, 1), (0.9, 0), (0, 1.5)]) == [True, True, False, False]


def test_a_small_basin_is_enlarged():
    # The only starts that converge have |x| < 1/100.
    scene = Scene(certify.check(plane("x^2/2 - 2500*x^4 - y^2/2"), method="gda", step="1/4"))
    whole, closer, _ = dynamics.phase_portrait(scene).axes
    assert np.ptp(whole.get_xlim()) >= 2 and np.ptp(closer.get_xlim()) < 0.05
    assert coloured(closer, style.CONVERGES, [(0, 0)]) == [True]


def test_the_limit_is_marked_and_a_start_has_one_marker():
    analysis = certify.check(plane("(x - 1/2)^2 - y^2"), method="gda", step="1/4", start=[1, 1])
    whole, alone = (
        {line.get_label(): line.get_xydata() for line in dynamics.phase_portrait(Scene(one)).axes[0].lines}
        for one in (analysis, verified(selection.alone(analysis, "recommended")))
    )
    assert alone["proved stationary point"] == pytest.approx(np.array([[0.5, 0]]))
    assert whole["start, proved to converge"].tolist() == [[1, 1]] and "start" not in whole


def test_a_slice_stays_on_the_simplices():
    base = np.array([0.1, 0.2, 0.3, 0.3, 0.1] * 2)
    _, _, points = Plane.about(Model(example("jobs/entropy-game")), base).grid(5)
    assert points.reshape(-1, 5).sum(axis=1) == pytest.approx(1) and points.min() > -1e-15
    assert points[:, 2] == pytest.approx(1.5 * points[:, 1])


def test_drawing_neither_reads_nor_writes_the_settings_of_other_threads():
    seen = []

    def make():
        with ThreadPoolExecutor(1) as other:
            seen.append(other.submit(lambda: matplotlib.rcParams["font.size"]).result())
            other.submit(matplotlib.rcParams.__setitem__, "lines.linewidth", 7).result()
        figure, (axes,) = style.panels(1, 2)
        axes.plot([0, 1], [0, 1])
        axes.set_title("$z_k$")
        return figure

    with matplotlib.rc_context({"font.size": 10}):
        alone = style.Drawing(make)("svg")
    with matplotlib.rc_context({"font.size": 31, "text.usetex": True}), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: style.Drawing(make)("svg"), range(3))) == [alone] * 3
        assert seen == [10, 31, 31, 31] and matplotlib.rcParams["lines.linewidth"] == 7
    assert type(matplotlib.rcParams) is matplotlib.RcParams


def test_a_path_that_leaves_the_plot_is_marked_on_its_edge():
    view, (_, (axes,)) = Plane.about(Model(plane("x*y")), np.zeros(2), 1.0), style.panels(1, 2)
    draw_paths(axes, view, [np.array([[0, 0], [0, 0], 4 * view.upper * (1, 0.5), [np.inf, 0]])])
    (mark,) = (line for line in axes.lines if line.get_label() == "path leaves the plot")
    assert mark.get_xydata()[0] == pytest.approx(view.upper * (1, 0.5))


def test_a_map_names_the_regimes_that_it_shows(tmp_path):
    problem = plane("-x^2/2 + a*x*y + y^2/2", let={"a": 1})  # alpha = -1 + a^2/(eta - 1)
    sweep = certify.sweep(problem, {"a": (0.5, 3, 2), "eta": (2, 3, 2)}, method="ppm", width=1)
    save_sweep(sweep, tmp_path / "map.pdf")
    text = PdfReader(tmp_path / "map.pdf").pages[0].extract_text()
    assert "dominant" in text and "moderate" in text and "weak" not in text
