"""The theorems on monotone problems, mirror-prox among them, at the edges of their hypotheses."""

import math

import numpy as np
import pytest
from checker_kit import accept, reject
from flint import fmpq as Q
from kit import plane
from monotone_kit import game
from msgspec.structs import replace

import certify
from certify.algebra.enclosure import Enclosure
from certify.algebra.rounding import exact
from certify.checker.claim import Ball
from certify.checker.solution import require_solution
from certify.checker.theorems.mirror_prox import MirrorProx, RestConstants
from certify.checker.theorems.monotone import MonotoneConvergence
from certify.checker.theorems.monotone_constants import Lipschitz, Modulus, is_exact_kkt_point
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.provers.search import Search

ZERO, ONE, HALF, HAIR = Q(0), Q(1), Q(1, 2), Q(1, 10**40)
FLAT = (Modulus(ZERO),) * 2
ROUND = plane("x^2/2 - y^2/2", side=None)  # F(z) = z
PENNIES = game([[1, -1], [-1, 1]])


def mirror(step, step_max=None, **others):
    return Method.of("mirror-prox", {"step": step} | ({"step_max": step_max} if step_max else {}) | others)


MIRROR = MirrorProx(mirror(HALF), RestConstants((Modulus(ONE),) * 2, Lipschitz(ONE)), HALF)
EGM = MonotoneConvergence(Method.of("egm", {"step": HALF}), MIRROR.constants.moduli, Lipschitz(ONE))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"method": EGM.method}, "about mirror-prox"),
        ({"method": mirror(HALF, batch=ONE)}, "exact gradients"),
        ({"method": replace(MIRROR.method, update=("z = z + F(z)",))}, "not that of mirror-prox"),
        ({"method": mirror(ONE), "step_beta": ONE}, r"not in \[0, 1\)"),
        ({"step_beta": -HALF}, r"not in \[0, 1\)"),
        ({"step_beta": HALF - HAIR}, "more than is stated"),
        ({"constants": replace(MIRROR.constants, lipschitz=Lipschitz(HALF))}, "no proof"),
        ({"constants": replace(MIRROR.constants, moduli=(Modulus(ONE), Modulus(Q(2))))}, "no proof that C"),
        ({"constants": replace(MIRROR.constants, moduli=FLAT)}, "no KKT point"),
        ({"rate": ONE}, "do not give this rate"),
        ({"solution": Ball((ONE, ZERO), ONE - HAIR)}, "in its ball"),
    ],
)
def test_mirror_prox_is_rejected_for_the_one_hypothesis_that_it_fails(changes, reason):
    accept(ROUND, MIRROR)
    reject(ROUND, replace(MIRROR, **changes), reason)


@pytest.mark.parametrize("steps", [(HALF, Q(1, 8)), (Q(1, 8), HALF)])
def test_the_slower_player_sets_the_rate_and_the_ratio_of_the_steps_is_the_overshoot(steps):
    """With a = 2 s mu = 1/4 and b = 1 - c^2 = 3/4, the gain a b/(a + b) is 3/16."""
    claim = replace(MIRROR, method=mirror(*steps), rate=Q(16, 19))
    accept(ROUND, claim)
    reject(ROUND, replace(claim, rate=claim.rate - HAIR), "do not give this rate")
    assert claim.terms(Model(ROUND)).overshoot == 4


def test_the_ball_holds_the_solution_for_every_value_of_a_parameter():
    """The solution x = 1/t lies anywhere in [1/100, 2], which takes several boxes to cover."""
    problem = plane("t*x^2/2 - x - y^2/2", side=None, let={"t": {"range": [0.5, 100]}})
    claim = MirrorProx(mirror(Q(1, 200)), RestConstants((Modulus(HALF),) * 2, Lipschitz(Q(100))), HALF)
    accept(problem, replace(claim, solution=Ball((ZERO, ZERO), Q(9))))
    reject(problem, replace(claim, solution=Ball((ZERO, ZERO), Q(19, 10))), "in its ball")


def test_the_radius_of_the_ball_is_not_rounded_up_to_the_proved_distance():
    search, centre = Search(ROUND), (ONE, ZERO)
    proved = exact((require_solution(search.checker, centre) - Enclosure.of(centre)).length().max())
    search.accept(replace(MIRROR, solution=Ball(centre, proved)))
    with pytest.raises(Rejected, match="in its ball"):
        search.accept(replace(MIRROR, solution=Ball(centre, proved - HAIR)))


def test_each_simplex_adds_the_logarithm_of_its_size_over_its_players_step_to_the_gap():
    claim = replace(MIRROR, method=mirror(HALF, Q(1, 5)))
    assert float(claim.gap(Model(game([[1, 2, 3], [6, 5, 4]])))) == pytest.approx(2 * math.log(2) + 5 * math.log(3))


@pytest.mark.parametrize(("weight", "covered"), [(HALF, True), (ZERO, False), (ONE, False)])
def test_mirror_prox_covers_a_start_only_if_no_weight_is_zero(weight, covered):
    model, start = Model(PENNIES), (HALF, HALF, weight, 1 - weight)
    cell = np.array([start], dtype=float)
    assert MIRROR.covers_start(model, start) == covered
    assert MIRROR.covers_cells(model, cell, cell).tolist() == [covered]


@pytest.mark.parametrize("claim", [MIRROR, EGM])
def test_a_cell_is_covered_however_far_away_it_is_unless_it_is_unbounded(claim):
    lower, upper = np.array([[1e308, 0], [0, 0], [np.nan, 0]]), np.array([[1.5e308, 1], [np.inf, 1], [np.nan, 1]])
    assert claim.covers_cells(Model(ROUND), lower, upper).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"method": replace(EGM.method, update=("z = z + F(z)",))}, "not that of egm"),
        ({"lipschitz": Lipschitz(-ONE)}, "beta is negative"),
        ({"lipschitz": Lipschitz(ONE, (ONE, ZERO))}, "weight is not positive"),
        ({"lipschitz": Lipschitz(ONE, (-ONE, ONE))}, "weight is not positive"),
    ],
)
def test_egm_is_rejected_for_the_one_hypothesis_that_it_fails(changes, reason):
    accept(ROUND, EGM)
    reject(ROUND, replace(EGM, **changes), reason)


def test_a_field_has_one_modulus_for_both_players():
    problem = certify.Problem(field=["x", "y"], min=["x"], max=["y"])
    accept(problem, EGM)
    reject(problem, replace(EGM, moduli=(Modulus(ONE), Modulus(HALF))), "one modulus")


def test_the_gap_of_ppm_is_eta_times_the_squared_diameter_over_twice_the_damping():
    """The disc has the diameter 6, and the interval 1."""
    problem = certify.Problem("x[0]*y", ["x[2]"], ["y"], constraints={"x": {"ball": 3}, "y": [0, 1]})
    claim = MonotoneConvergence(Method.of("ppm", {"eta": Q(5), "lambda": Q(1, 4)}), FLAT)
    accept(problem, claim)
    assert claim.gap(Model(problem)) == 5 * (36 + 1) * 2


@pytest.mark.parametrize("given", [{"objective": "x + y"}, {"field": ["1", "-1"]}])
def test_at_a_kkt_point_the_min_player_is_pushed_down_and_the_max_player_up(given):
    model = Model(certify.Problem(**given, min=["x"], max=["y"], constraints={"x": [0, 1], "y": [0, 1]}))
    corners = [(x, y) for x in (ZERO, ONE) for y in (ZERO, ONE)]
    assert [corner for corner in corners if is_exact_kkt_point(model, corner)] == [(ZERO, ONE)]
