"""Lines below and around the derivatives of each row of a data sum, against their closed forms."""

from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from checker_kit import task_of
from kit import plane

from certify.algebra.affine import Affine
from certify.checker.rules.rows import _Rows, data_sums
from certify.checker.rules.subdivision import bound_cells
from certify.conditions.curvature import Curvature

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
COUNT = 12
DATA = {"c": list(range(1, COUNT + 1)), "w": [100 * (-1) ** row for row in range(COUNT)]}
SIGNS = np.sign(DATA["w"])


def ridge_of():
    """Row r is (w_r/3) exp(x + c_r/7), and so is each of its derivatives."""
    [ridge] = data_sums(task_of(plane("sum(w/3*exp(x + c/7))", let=DATA), Curvature("x")).function).values()
    return ridge


def rows_of(ridge, middle, radius, sign=1):
    return _Rows(ridge, Affine(np.array([[[[middle, radius]]]]), np.zeros((1, 1, 1))), sign)


def truth(x):
    return np.array([w * mpmath.exp(x + mpmath.mpf(c) / 7) / 3 for w, c in zip(DATA["w"], DATA["c"])])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("radius", [0.0, 0.125, 2.0])
def test_each_row_stays_in_its_band_and_above_its_minorant(radius, sign):
    rows = rows_of(ridge_of(), 0.5, radius, sign)
    value, slope, error = (part[0] for part in rows.line(1))
    constant, tilt, least = (part[0] for part in rows.minorant(tangents=True))
    with mpmath.workdps(50):
        for offset in map(mpmath.mpf, np.linspace(-radius, radius, 5)):
            exact, line = sign * truth(0.5 + offset), constant + tilt * offset
            assert (abs(exact - value - slope * offset) <= error).all()
            assert (least <= line).all() and (line <= exact).all()
    # Taylor's remainder has one sign, and is at most the greatest value times radius^2/2.
    assert (error <= abs(truth(0.5 + radius)) * (radius**2 / 4 + 1e-12)).all()


def test_the_error_of_a_slope_grows_with_the_reach(monkeypatch):
    ridge, doubt, radius = ridge_of(), 0.01, 1e-3
    kernels = ridge.kernels

    def loosely(orders):
        def enclose(lower, upper):
            middles, radii = kernels(orders).enclose(lower, upper)
            return middles, radii + doubt

        return SimpleNamespace(enclose=enclose)

    monkeypatch.setattr(ridge, "kernels", loosely)
    error = rows_of(ridge, -9.0, radius).line(1)[2]
    assert error == pytest.approx(np.full((1, COUNT), 100 / 3 * doubt * (1 + radius)), rel=1e-5)


@pytest.mark.parametrize(("radius", "has_tangent"), [(0.5, True), (1.0, False)])
def test_a_concave_row_has_a_tangent_only_on_a_narrow_cell(radius, has_tangent):
    # At the centre the tangent gives up e^r r^2/2, and the constant e^r - 1: a third as much, or else four fifths.
    slopes = rows_of(ridge_of(), 0.0, radius).minorant(tangents=True)[1][0]
    assert slopes[SIGNS > 0].all() and (slopes[SIGNS < 0] != 0).tolist() == [has_tangent] * (COUNT // 2)


def test_a_convex_sum_is_seen_to_be_convex_on_a_wide_cell_beside_a_narrow_one():
    task = task_of(plane("sum(exp(x + c/7))", side=(-3, 3), let=DATA), Curvature("x"))
    radii, total = np.array([[0.01], [3]]).repeat(2, axis=1), np.exp(np.array(DATA["c"]) / 7).sum()
    bounds, least = bound_cells(task, -radii, radii, 0.0)[0], total * np.exp(-radii[:, 0])
    assert (0.99 * least <= bounds).all() and (bounds <= least).all()
