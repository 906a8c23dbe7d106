"""Each hypothesis of the dissipation theorem, with a claim that meets it exactly and one that just fails it."""

import numpy as np
import pytest
from checker_kit import accept, reject, with_constants, with_local
from flint import fmpq as Q
from kit import plane
from msgspec.structs import replace

import certify
from certify.algebra.enclosure import Enclosure
from certify.checker.checker import Checker
from certify.checker.claim import Ball
from certify.checker.theorems import dissipation_signals
from certify.checker.theorems.dissipation import Dissipation, Local, Setting, residual_above
from certify.checker.theorems.dissipation_constants import Constants, Dominant, InBand, InDisc
from certify.checker.theorems.dissipation_spaces import MatrixSpace, ScalarSpace, stays_feasible
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model

S, ZERO, ONE, TWO, HAIR = Q(1, 10), Q(0), Q(1), Q(2), Q(1, 10**40)
TEXT = "x^2 + 3*x*y - y^2"  # mu = 2 and beta = sqrt(13)
FREE, BOXED = plane(TEXT, side=None), plane(TEXT)
CONSTANTS = Constants((TWO, TWO), Q(4))
MONOTONE = {"monotone 0 1": 2 * S, "lipschitz 0 1": S**2}
FIRM = {"cycle x 0 1": 2 * S, "cycle y 0 1": 2 * S}
GDA = Dissipation(Method.of("gda", {"step": S}), Q(76, 100), CONSTANTS, MONOTONE)
PPM = Dissipation(Method.of("ppm", {"eta": TWO}), Q(1, 4), Constants((TWO, TWO)), {"prox monotone 0 1": Q(1, 2)})
MATRIX = replace(GDA, constants=Constants(), decrease={}, form="matrix")
DOUBLED = replace(GDA, decrease={name: 2 * one for name, one in MONOTONE.items()}, lyapunov=((2.0, 0.0), (0.0, 2.0)))
ORIGIN = Ball((ZERO, ZERO), Q(1, 1000))
NEAR = replace(GDA, solution=ORIGIN, local=Local(ONE, ONE))
# GDA visits the start and the next point, and neither is further away than the start.
SPREAD = replace(GDA, solution=ORIGIN, local=Local(ONE / 2, ONE, ONE, ({}, MONOTONE)))


def with_rule(claim, update, memory=None, side=None, **keys):
    problem = plane(TEXT, side, method={"update": update, "memory": memory or {}}, **keys)
    return problem, replace(claim, method=Method.of("custom", {}, problem))


DISC, DOMINANT = InDisc(S, Q(27, 10)), Dominant(TWO, ONE)
BY_DISC = replace(GDA, constants=Constants(discs=(DISC,)), decrease={"disc1 0 1": S})
PAIRS = {
    "the rate is not negative": (FREE, GDA, replace(GDA, rate=-HAIR), "not in"),
    "V holds four steps": (FREE, replace(GDA, history=4), replace(GDA, history=5), "V holds"),
    "an interior point is for an overshoot": (FREE, GDA, replace(GDA, interior=(ZERO, ZERO)), "only an overshoot"),
    "V has no spare row": (FREE, DOUBLED, replace(DOUBLED, lyapunov=(*DOUBLED.lyapunov, (0.0, 0.0))), "wrong shape"),
    "V has no short row": (FREE, DOUBLED, replace(DOUBLED, lyapunov=((2.0, 0.0), (2.0,))), "wrong shape"),
    "the matrix form has no prox": (FREE, PPM, replace(PPM, form="matrix"), "takes no prox"),
    "there are eight discs": (
        FREE,
        with_constants(BY_DISC, discs=(DISC,) * 8),
        with_constants(BY_DISC, discs=(DISC,) * 9),
        "too many constants",
    ),
    "a disc has a step": (FREE, BY_DISC, with_constants(BY_DISC, discs=(DISC, InDisc(ZERO, ONE))), "not positive"),
    "dominance comes with beta": (
        FREE,
        with_constants(GDA, dominance=(DOMINANT,)),
        with_constants(PPM, dominance=(DOMINANT,)),
        "needs rho and beta",
    ),
    "dominance comes with rho": (
        FREE,
        with_constants(BY_DISC, beta=Q(4)),
        with_constants(BY_DISC, beta=Q(4), dominance=(DOMINANT,)),
        "needs rho and beta",
    ),
    "the solution's ball is in the basin": (
        BOXED,
        with_local(NEAR, radius=ORIGIN.radius),
        with_local(NEAR, radius=ORIGIN.radius - HAIR),
        "does not hold the solution",
    ),
    "the solution's ball has a radius": (
        BOXED,
        NEAR,
        replace(NEAR, solution=replace(ORIGIN, radius=ZERO)),
        "does not hold the solution",
    ),
    "a ball has no simplex": (BOXED, NEAR, with_constants(NEAR, across=ONE), "must be explicit"),
    "the spread is positive": (BOXED, SPREAD, with_local(SPREAD, spread=ZERO), "malformed"),
    "V has an overshoot on a ball": (
        BOXED,
        replace(DOUBLED, solution=ORIGIN, local=SPREAD.local, overshoot=TWO),
        replace(DOUBLED, solution=ORIGIN, local=SPREAD.local),
        "must start at rest",
    ),
    "plain GDA has no history": (BOXED, NEAR, replace(NEAR, history=1), "nothing keeps"),
}


@pytest.mark.parametrize(("problem", "sound", "unsound", "reason"), PAIRS.values(), ids=PAIRS)
def test_a_claim_is_rejected_for_the_one_hypothesis_that_it_fails(problem, sound, unsound, reason):
    accept(problem, sound)
    reject(problem, unsound, reason)


def test_on_a_ball_the_memory_is_made_at_the_start_and_at_rest():
    update = ["g = F(z)", "z = project(z - g/10, 1/10)"]
    accept(*with_rule(SPREAD, update, {"g": "F(z)"}, (-1, 1)))
    reject(*with_rule(SPREAD, update, {"g": "z"}, (-1, 1)), "must start at rest")
    reject(*with_rule(SPREAD, update, {"g": "F(z - 100*F(z))"}, (-1, 1)), "made at the start itself")


def test_a_rule_needs_the_constants_of_each_oracle_that_it_calls():
    problem, claim = with_rule(PPM, ["g = F(z)", "z = prox(z, 2)"])
    accept(problem, with_constants(claim, beta=Q(4)))
    reject(problem, claim, "nothing bounds the Jacobian")
    problem, claim = with_rule(BY_DISC, ["w = prox(z, 2)", "z = z - F(z)/10"])
    accept(problem, with_constants(claim, curvature=(TWO, ZERO)))
    reject(problem, claim, "no bound on rho")
    for curvature in ((TWO, -TWO), (-TWO, TWO)):
        reject(problem, with_constants(claim, curvature=curvature), "does not exceed rho")


def test_the_matrix_form_needs_an_objective_that_is_smooth_wherever_the_method_goes():
    with pytest.raises(Rejected, match="not proved continuous"):
        Setting(model := Model(plane(TEXT + " - abs(x)", side=None)), GDA.method).require_constants(
            Checker(model), Constants(), matrix=True
        )


def test_curvature_along_a_simplex_serves_only_a_method_that_stays_on_it():
    """Across its simplex, y has the curvature -34."""

    def claim_on(point):
        rule = {"update": [f"g = F({point})", "w = z", "z = prox(z, 2)"], "memory": {"w": "z"}}
        objective = "x^2 - sumsq(y) + 9*sum(y)^2"
        problem = certify.Problem(objective, ["x"], ["y[2]"], constraints={"y": "simplex"}, method=rule)
        claim = with_constants(PPM, beta=Q(40), across=Q(9))
        return problem, replace(claim, method=Method.of("custom", {}, problem))

    accept(*claim_on("(z + w)/2"))
    reject(*claim_on("2*z - w"), "may leave a simplex")


@pytest.mark.parametrize(
    ("update", "safe"),
    [
        ("z = players(project(z - F(z)/10), z - F(z)/10)", "x"),
        ("z = players(z - F(z)/10, project(z - F(z)/10))", "y"),
        ("z = z + players(1, 2)*(prox(z, 1) - z)", "x"),
    ],
)
@pytest.mark.parametrize("constrained", "xy")
def test_a_run_stays_feasible_only_if_the_constrained_player_is_kept_in_its_set(update, safe, constrained):
    problem, claim = with_rule(GDA, [update], constraints={constrained: [1, 2]})
    assert stays_feasible(Model(problem), claim.method) == (constrained == safe)


@pytest.mark.parametrize(("name", "player"), [("u", "x"), ("v", "y")])
def test_one_constrained_coordinate_makes_its_player_project(name, player):
    objective = "x^2 + u^2 + 3*x*y - y^2 - v^2"
    problem = certify.Problem(objective, ["x", "u"], ["y", "v"], constraints={name: [1, 2]})
    claim = replace(GDA, decrease=MONOTONE | {f"cycle {player} 0 1": 2 * S})
    accept(problem, claim)
    reject(problem, GDA, "do not give this rate")
    # F vanishes at the origin, which is not feasible.
    reject(problem, replace(claim, solution=Ball((ZERO,) * 4, S)), "not located")


def test_a_prox_gives_a_value_of_f_only_if_neither_player_is_constrained():
    claim = replace(PPM, decrease={"monotone 0 1": Q(1, 2)})
    accept(FREE, claim)
    reject(plane(TEXT, side=None, constraints={"x": [1, 2]}), claim, "belongs to no inequality")


def test_alternating_steps_have_the_rate_of_their_matrix():
    step = np.array([[1, 0], [0.3, 0.8]]) @ np.array([[0.8, -0.3], [0, 1]])
    thousandths = int(1000 * np.linalg.norm(step, 2) ** 2)
    claim = replace(MATRIX, method=Method.of("agda", {"step": S}))
    accept(FREE, replace(claim, rate=Q(thousandths + 1, 1000)))
    reject(FREE, replace(claim, rate=Q(thousandths, 1000)), "do not give this rate")


def test_the_residual_is_that_of_the_worst_value_of_a_parameter():
    problem = plane("x^2/2 + a*x - y^2/2", let={"a": {"range": [1, 3]}})
    assert 3 <= residual_above(Checker(Model(problem)), (ZERO, ZERO)) <= 3 + Q(1, 10**9)


def test_dominance_locates_the_solution():
    """At the origin |F| = 1, and 2/eta + 1/alpha = 2/5 + 1/3. The curvature that is stated says nothing."""
    claim = with_constants(BY_DISC, curvature=(ZERO, ZERO), beta=Q(4), dominance=(Dominant(Q(5), Q(3)),))
    problem = plane(TEXT + " + x", side=None)
    accept(problem, replace(claim, solution=Ball((ZERO, ZERO), Q(11, 15) + Q(1, 10**9))))
    reject(problem, replace(claim, solution=Ball((ZERO, ZERO), Q(11, 15) - HAIR)), "in its ball")


@pytest.mark.parametrize("steps", [(S, S / 2), (S / 2, S)])
def test_plain_gda_may_move_the_centre_by_the_share_of_the_radius_that_it_contracts(steps):
    """The field is 2 z + (1, 0), so the rate is (9/10)^2, and the longer step moves the origin by at most 1/10."""
    band = InBand((TWO, TWO), (ONE, ONE), ZERO)
    method = Method.of("gda", dict(zip(("step", "step_max"), steps)))
    problem, solution = plane("x^2 + x - y^2", (-9, 9)), Ball((ZERO, ZERO), Q(6, 10))
    claim = Dissipation(method, Q(82, 100), Constants((TWO, TWO), bands=(band,)), {"band1 0 1": ONE}, solution=solution)
    # The least radius is 1/(10 - sqrt(82)) = 1.0586...
    accept(problem, replace(claim, local=Local(Q(1059, 1000), TWO)))
    reject(problem, replace(claim, local=Local(Q(1058, 1000), TWO)), "moves the centre")


def test_the_root_of_the_rate_is_not_rounded_in_favour_of_the_claim():
    """With this rate the least radius is a hair above 1/10 of the residual over 1 - 7/8."""
    problem, solution = plane(TEXT + " + x", (-9, 9)), Ball((ZERO, ZERO), Q(6, 10))
    radius = 8 * S * residual_above(Checker(Model(problem)), solution.center)
    claim = replace(GDA, rate=Q(49, 64), solution=solution, local=Local(radius, TWO))
    accept(problem, claim)
    reject(problem, replace(claim, rate=claim.rate + HAIR), "moves the centre")


def test_the_basin_leaves_room_for_the_spread_the_overshoot_and_the_error_in_the_solution():
    """sqrt(S C) (r + e) + e <= R, with S = C = 2, e = 1/10 and R = 1, gives r = 7/20."""
    local = replace(SPREAD.local, spread=TWO, radius=Q(7, 20))
    claim = replace(DOUBLED, overshoot=TWO, solution=replace(ORIGIN, radius=S), local=local)
    accept(BOXED, claim)
    reject(BOXED, with_local(claim, radius=local.radius + HAIR), "may leave")
    reject(BOXED, with_local(claim, spread=TWO + HAIR), "may leave")


def test_a_band_is_the_difference_of_two_weighted_squares():
    band = InBand((Q(2), Q(-5)), (Q(3), Q(1, 7)), Q(11))
    zz, zf, ff = Constants(bands=(band,)).inequalities()["band1"]
    for player, (centre, weight) in enumerate(zip(band.centre, band.weights)):
        for dz, df in ((1, 0), (0, 1), (2, 3)):
            expected = (band.radius * dz / weight) ** 2 - (weight * (df - centre * dz)) ** 2
            assert zz[player] * dz**2 + zf[player] * dz * df + ff[player] * df**2 == expected


@pytest.mark.parametrize("entries", [[1, 0], [2**70, 1], [-(2**70), 1], [2**70, 2**71], [0.5, 1]])
def test_the_scalar_form_takes_each_float_exactly(entries):
    exact = ScalarSpace((False, False)).floats(np.array(entries, dtype=float))
    assert exact.tolist() == [Q(*entry.as_integer_ratio()) for entry in entries]


def matrix_space(problem):
    model = Model(problem)
    with np.errstate(all="ignore"):
        return MatrixSpace(model, model.everywhere, along=False)


@pytest.mark.parametrize("scale", [10**9, Q(1, 10**9)])
def test_an_affine_field_needs_no_multiplier_at_any_scale(scale):
    """A step multiplies squared lengths by 0.8^2 + 0.3^2."""
    problem = plane(f"({scale})*({TEXT})/3", side=None)
    claim = replace(MATRIX, method=Method.of("gda", {"step": 3 * S / scale}))
    accept(problem, replace(claim, rate=Q(731, 1000)))
    reject(problem, replace(claim, rate=Q(729, 1000)), "do not give this rate")


def test_the_unknown_of_a_call_is_what_the_middle_jacobian_leaves_out():
    """The entry 2 - sin(x) varies by 1, so dF = J0 dz + (u, 0). Its columns are for dx, dy and u."""
    problem = plane(TEXT + " + sin(x)", side=None)
    space = matrix_space(problem)
    _, value = Setting(Model(problem), GDA.method).window(space, 1).fields[1]
    assert value.middle == pytest.approx(np.array([[2, 3, 1], [-3, 2, 0]]), abs=1e-6)
    assert 1 <= space.deviation < 1.001


def test_a_jacobian_that_is_bounded_on_the_whole_space_is_enclosed_there():
    """The curvature of softplus(2 x) lies in [0, 1]."""
    space = matrix_space(plane(TEXT + " + softplus(2*x)", side=None))
    assert space.jacobian.middle == pytest.approx(np.array([[2.5, 3], [-3, 2]]), abs=1e-6)
    assert 0.5 <= space.deviation < 0.501


def test_exact_ranges_are_tried_even_if_only_one_entry_of_the_jacobian_is_unknown(monkeypatch):
    model = Model(plane(TEXT + " + sin(x)", side=None))
    monkeypatch.setattr(model.field, "enclose_jacobian", lambda *_: Enclosure.point([[[np.nan, 3], [-3, 2]]]))
    assert 1 <= MatrixSpace(model, model.everywhere, along=False).deviation < 1.001


@pytest.mark.parametrize(("history", "bits"), [(0, 5000), (1, 2857)])
def test_the_numbers_of_a_rule_share_twenty_thousand_bits(history, bits):
    """GDA weighs its signals once at the start, and three times in each step: before each call, and at the end."""

    def claim(bits):
        step = Q(2 ** (bits - 1) // 10 | 1, 2 ** (bits - 1))
        decrease = {"monotone 0 1": 2 * step, "lipschitz 0 1": step**2}
        return Dissipation(Method.of("gda", {"step": step}), Q(77, 100), CONSTANTS, decrease, history=history)

    accept(FREE, claim(bits))
    reject(FREE, claim(bits + 1), "the rule's numbers have too many digits")


def test_a_window_follows_twenty_four_calls_with_those_of_the_start():
    """OGDA calls two oracles in a step, and one more to make its memory."""
    setting, space = Setting(Model(FREE), Method.of("ogda", {"step": S})), ScalarSpace((False, False))
    assert len(setting.window(space, 12).states) == 13
    with pytest.raises(Rejected, match="at most 24 oracle calls"):
        setting.window(space, 12, from_start=True)


def test_the_signals_and_the_inequalities_each_have_a_limited_number_of_entries(monkeypatch):
    """Projected GDA has three signals and four inequalities, each with two rows and six unknowns."""
    problem = plane(TEXT, side=None, constraints={"x": [1, 2], "y": [1, 2]})
    claim = replace(GDA, decrease=MONOTONE | FIRM)
    monkeypatch.setattr(dissipation_signals, "MOST_ENTRIES", 48)
    accept(problem, claim)
    for limit, reason in ((47, "too many multipliers"), (36, "too many multipliers"), (35, "too many unknowns")):
        monkeypatch.setattr(dissipation_signals, "MOST_ENTRIES", limit)
        reject(problem, claim, reason)
