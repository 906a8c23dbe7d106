"""The noise floor of minibatches, against the exact second moments of small data sets."""

from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq as Q
from kit import plane
from msgspec.structs import replace

import certify
from certify.algebra.enclosure import Enclosure
from certify.checker.checker import Checker
from certify.checker.theorems import dissipation_noise
from certify.checker.theorems.dissipation import Setting
from certify.checker.theorems.dissipation_constants import Constants, InDisc
from certify.checker.theorems.dissipation_noise import NoiseFloor, NoiseTerms, RowSpread
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model

ZERO, ONE, S = Q(0), Q(1), Q(1, 4)
DATA = {"a": [1, 2, 3, 6], "c": [1, -1, 2, -2]}  # a has the mean 3 and the variance 7/2
GDA = Method.of("gda", {"step": S, "batch": ONE})
LEAST_SQUARES = plane("mean((x - a)^2) - y^2", side=None, let=DATA)


def scaled_identity(scale):
    return (scale, 0.0), (0.0, scale)


def claim_with(scale):
    """A step takes d = z - z* to d/2 - e/4. So V = scale |d|^2 falls by 3/4 scale |d|^2, but for the terms in e."""
    noise = NoiseTerms(scaled_identity(0.125), scaled_identity(-scale / 8))
    return NoiseFloor(GDA, Q(351, 100), Constants(), {}, scaled_identity(scale), (noise,), ONE, (Q(3), ZERO))


CLAIM = claim_with(1.34)


def accept(claim):
    return Checker(Model(LEAST_SQUARES)).accept(claim)


def spread_of(problem, guess=None):
    model = Model(problem)
    with np.errstate(all="ignore"):
        return RowSpread(Checker(model), Setting(model, GDA), guess or (ZERO,) * model.size)


def test_the_floor_is_the_weighted_variance_of_the_rows():
    """The slopes have the variance 14, the weight is 1/8, and the split 1 doubles their product."""
    accept(replace(CLAIM, floor=Q(7, 2) + Q(1, 10**6)))
    with pytest.raises(Rejected, match="below the floor"):
        accept(replace(CLAIM, floor=Q(7, 2) - Q(1, 10**40)))


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        (claim_with(1.33), "not proved to fall"),
        (replace(CLAIM, method=replace(GDA, update=("z = z - F(z)/4",))), "not that of gda"),
        (replace(CLAIM, method=Method.of("adam", {"batch": ONE})), "linear rule"),
        (replace(CLAIM, split=ZERO), "split is not positive"),
        (replace(CLAIM, constants=Constants(discs=(InDisc(ZERO, ONE),))), "step is not positive"),
        (replace(CLAIM, constants=Constants((Q(3), Q(3)))), "no proof that A"),
        (replace(CLAIM, lyapunov=((1.34, 1e-30), (0.0, 1.34))), "V is not positive definite"),
        # The bound on this noise is 3.5e308. Neither it nor the floor is a finite float.
        (
            replace(
                CLAIM,
                floor=Q(2 * 10**308),
                noise=(replace(CLAIM.noise[0], weight=scaled_identity(25.0)),),
                split=Q(1, 10**306),
            ),
            "below the floor",
        ),
    ],
)
def test_a_false_floor_is_rejected_with_its_reason(claim, reason):
    with pytest.raises(Rejected, match=reason):
        accept(claim)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_spread_covers_the_solution_for_every_value_of_a_parameter(sign):
    """The solution x = sign/t needs several boxes. At t = 1/2, a row's slope is 7 c from the mean, and E c^2 = 5/2."""
    objective = f"mean(c*(x + 5*({sign}))^2/2) + t*x^2/2 - ({sign})*x - y^2"
    problem, worst = plane(objective, side=None, let=DATA | {"t": {"range": [0.5, 100]}}), 2 * 2.5 * 7**2
    assert worst <= spread_of(problem).constant(np.eye(2), ONE, 1) <= 2 * worst


@pytest.mark.parametrize("rows", ["mean(c*x^3)", "mean((c + 1e308)*x) - 1e308*x", "mean((c + 5e307)*x*y) - 5e307*x*y"])
def test_rows_that_cancel_must_still_have_a_finite_spread_in_every_entry(rows):
    with pytest.raises(Rejected, match="no finite enclosure"):
        spread_of(plane(f"{rows} + x^2 - y^2", side=None, let=DATA))


def test_the_jacobians_of_the_rows_have_a_limited_number_of_entries(monkeypatch):
    monkeypatch.setattr(dissipation_noise, "MOST_ROW_ENTRIES", 4 * 2 * 2)
    spread_of(LEAST_SQUARES)
    monkeypatch.setattr(dissipation_noise, "MOST_ROW_ENTRIES", 4 * 2 * 2 - 1)
    with pytest.raises(Rejected, match="too many to enclose"):
        spread_of(LEAST_SQUARES)


def test_the_work_of_a_moment_is_one_product_of_matrices_for_each_row():
    def cost(rows, size):
        let = {"a": list(range(rows))}
        return spread_of(certify.Problem("mean((y + a)^2) - sumsq(x)", ["y"], [f"x[{size - 1}]"], let=let)).cost

    assert [cost(6, 2), cost(3, 4)] == pytest.approx([2 * cost(3, 2), 8 * cost(3, 2)], rel=1e-9, abs=0)


def test_a_moment_allows_for_the_rounding_of_a_long_sum():
    """A row with entries in [-1, 1] has a squared length of up to `width`, and that many terms are added in floats."""
    width = 400
    rows = Enclosure(np.zeros((1, 1, width)), np.ones((1, 1, width)))
    diagonal = RowSpread._moment(rows, np.eye(1), ONE).diagonal()
    assert width * (1 + Fraction(width - 1, 2**53)) <= Fraction(diagonal.min()) <= diagonal.max() < width + 1e-6
