"""The radii of the proximal point theorem against docs/theory/proximal-point.md."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    ORIGIN,
    checker_of,
    diagonal,
    loosen,
    number,
    quiet_floats,  # noqa: F401
    refusal,
    vector,
)
from flint import fmpq
from kit import plane
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.checker.claim import Ball
from certify.checker.theorems import ppm
from certify.checker.theorems.faces import FacePpm
from certify.checker.theorems.ppm import Branch, ProximalPoint, best_damping
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

ZERO, ONE, TWO = fmpq(0), fmpq(1), fmpq(2)
TWIST = plane("-x^2/2 + 3*x*y + y^2/2", side=None)  # rho = 1, beta = sqrt(10), and alpha = 8 at eta = 2
UNIT = Ball(ORIGIN, ONE)
ON_TWIST = ProximalPoint("any-eta", TWO, ONE, number(0.4), ONE, fmpq(8), domain=UNIT, stretch=number(0.5), basin=UNIT)

# At the centre (3, 0), F is (3 + a, 0). The norm doubles lengths, so there |F| is within 2 of 6.
RANGED = plane("x^2/2 + a*x - y^2/2", side=None, let={"a": {"range": [-1, 1]}})
OFF_CENTRE = ProximalPoint(
    "direct", fmpq(4), number(0.5), number(0.25), ZERO, norm=diagonal(4, 4), domain=Ball(vector(3, 0), fmpq(10))
)
OFF_CENTRE = replace(OFF_CENTRE, stretch=number(0.25), basin=Ball(vector(4, 0), fmpq(5)))


def test_the_best_damping_minimises_the_rate():
    # With t = 1/2 and k = 4, the rate is 1 - lambda + 2 lambda^2.
    assert best_damping(fmpq(4), fmpq(3), fmpq(4)) == fmpq(1, 4)


@pytest.mark.parametrize(
    ("rho", "beta", "reason"),
    [
        (-1, 4, "constants are out of range"),
        (2, 4, "constants are out of range"),
        (3, 4, "constants are out of range"),
        (1, -1, "constants are out of range"),
        (0.9, 4, "no proof"),
        (1, 3.1, "no proof"),
    ],
)
def test_a_branch_needs_true_constants(rho, beta, reason):
    assert reason in refusal(TWIST, replace(ON_TWIST, branch=Branch(*vector(100, rho, beta))), lemmas=True)


def test_a_step_that_does_not_move_is_told_so():
    assert "lambda must lie in" in refusal(TWIST, replace(ON_TWIST, damping=ZERO))


def test_a_claim_on_the_whole_space_has_no_branch():
    claim = replace(ON_TWIST, domain=None, basin=None, branch=Branch(*vector(100, 1, 4)))
    assert "a branch needs a domain" in refusal(TWIST, claim, lemmas=True)


def test_a_branch_reaches_as_far_as_the_written_proof_says(monkeypatch):
    def reach(claim):
        return float(claim.branch_reach(checker_of(RANGED), Branch(ONE, TWO, fmpq(3))))

    # In the norm, G(c) is within 8/4 of c, and the limit within 2 more. A start is within 5 + 2 of c, and so an iterate
    # within 7 + 2*4. That is a Euclidean 7.5, where |F| <= 3*7.5 + 4.
    assert reach(OFF_CENTRE) == pytest.approx(7.5 + 1.5 * 26.5 / (4 - 2))
    assert reach(replace(OFF_CENTRE, domain=Ball(vector(3, 0), fmpq(100)))) == pytest.approx(50)
    loosen(monkeypatch, ppm, "sqrt_above")
    assert reach(OFF_CENTRE) > 27.5


def test_the_margin_is_what_the_ball_about_the_moved_centre_leaves(monkeypatch):
    def margin(radius):
        claim = replace(OFF_CENTRE, domain=Ball(vector(3, 0), number(radius)))
        return claim.margin(checker_of(RANGED), vector(4, 0))

    # G(c) is within 1/2 of (3.75, 0), which is 1/2 from (4, 0). The ball about it has the radius R = 2 r. The step
    # moves it by at most 1, which must not exceed R/2.
    assert float(margin(10)) == pytest.approx(19)
    assert float(margin(1.001)) == pytest.approx(1.002) and margin(0.999) is None
    loosen(monkeypatch, ppm, "sqrt_above")  # Both roots become 0.55, so r must be 0.55/0.45.
    assert float(margin(11)) == pytest.approx(19)
    assert margin(1.23) is not None and margin(1.22) is None


def test_the_limit_is_measured_from_the_centre_of_the_domain(monkeypatch):
    claim = replace(OFF_CENTRE, norm=None, domain=Ball(vector(3, 0), ONE))
    steps = EnclosedSteps(Model(BOWL), Method.of("ppm", {"eta": ONE}))

    def is_limit(x):
        return claim.is_limit(steps, Enclosure.point(np.array([[x, 0.0]])))

    assert is_limit(3.95) and not is_limit(4.05)
    loosen(monkeypatch, ppm, "float_below")
    assert not is_limit(3.95)


def test_the_local_face_argument_states_the_largest_ball_in_its_box():
    problem = plane("x^2 - y^2", region={"x": (1, 9), "y": (2, 8)}, constraints={"y": [0, 4]})
    claim = FacePpm(ONE, ONE, ZERO, number(0.5), local=True)
    assert claim.terms(Model(problem)).basin == Ball(vector(5, 3), ONE)
