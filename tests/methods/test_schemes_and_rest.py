"""What a rule expands to, the settings and sizes that it refuses, and the state in which it rests."""

import pytest
from flint import fmpq
from kit import refused

from certify.errors import Unsupported
from certify.methods import scheme
from certify.methods.method import Method, family_of, require_known
from certify.methods.rest import rest_of, starts_at_rest
from certify.methods.scheme import sole_signal, step_scheme
from certify.methods.settings import read_settings, written_settings
from certify.problem import Problem, limits
from certify.problem.rule import parse_rule


def custom(*update, memory=None, **let):
    problem = Problem("x*y", min="x", max="y", let=let, method={"update": update, "memory": memory})
    return Method.of("custom", {}, problem)


def test_an_unknown_method_is_told_the_nearest_name():
    require_known("auto", ["auto"])
    with refused("unknown method 'gdaa'. Did you mean `gda`?"):
        family_of("gdaa")
    with refused("and there is none"):
        family_of("custom")


def test_a_number_of_a_rule_is_never_taken_for_the_batch_size():
    with refused("`batch` is the number of rows in a minibatch"):
        custom("z = z - batch*F(z)", batch=2)


@pytest.mark.parametrize("text", ["players(1, 1)", "players(1, 2)"])
def test_a_let_function_named_players_is_not_read_as_the_one_of_rules(text):
    assert custom("z = z - s*F(z)", s="1/4 + 2^-2").parameters == {"s": fmpq(1, 2)}
    with refused(f"`{text}` is not an exact number"):
        custom("z = z - s*F(z)", s=text, **{"players(a, b)": "a + b"})


def test_feg_bounds_r_on_both_sides():
    assert Method.of("feg", {"step": fmpq(1), "r": fmpq(1 - 10**100)}).value("r") == 1 - 10**100
    with refused("r must be finite"):
        Method.of("feg", {"step": fmpq(1), "r": fmpq(-(10**100))})


def test_betas_are_a_pair_in_both_directions():
    with refused("betas are two numbers"):
        read_settings({"betas": "0.5,0.25,0.125"})
    assert written_settings(read_settings({"betas": "0.5,0.25"})) == {"betas": [0.5, 0.25]}
    assert written_settings(read_settings({"beta1": 0.5})) == {"beta1": 0.5}


@pytest.mark.parametrize(
    "call",
    ["project(z, -1)", "project(z, players(1, -1))", "prox(z, 0)", "prox(z, -1)", "prox(z, players(1, 2))"],
)
def test_a_step_is_never_negative_and_an_eta_is_one_positive_number(call):
    assert custom("z = project(z, players(0, 2))").step.calls[0].setting == (0, 2)
    with refused("its last argument must be positive"):
        custom(f"z = {call}").step  # noqa: B018


def test_a_search_may_give_one_player_a_float_step():
    rule = parse_rule("", {}, ["z = project(z, players(s, 1/3))"], ["s"])
    assert step_scheme(rule, {"s": 0.5}).calls[0].setting == (0.5, fmpq(1, 3))


def test_a_signal_is_only_copied_if_both_players_copy_it():
    assert [sole_signal({3: weights}) for weights in [(1, 1), (1, 2), (0, 1)]] == [3, None, None]


def test_one_block_of_a_gradient_needs_both_blocks_of_its_point():
    method = custom("z = z - players(F(z - F(z)), 0*z)")
    assert method.step.used_blocks == ((True, True), (True, False))
    assert method.evaluations == 1.5


@pytest.mark.parametrize(
    ("fits", "longer", "reason"),
    [
        ("255*255", "255*511", "a number too long to hold"),
        ("255^2", "255^3", "a power is a whole number of modest size"),
        ("255^-2", "255^-3", "a power is a whole number of modest size"),
        ("4^1", "4^(1/2)", "a power is a whole number of modest size"),
    ],
)
def test_the_numbers_of_a_rule_stay_exact_and_short(monkeypatch, fits, longer, reason):
    monkeypatch.setattr(limits, "COMPUTED_BITS", 16)
    assert custom(f"z = {fits}*z").step.slots == 1
    with refused(reason):
        custom(f"z = {longer}*z").step  # noqa: B018


def test_a_long_number_counts_as_several_terms(monkeypatch):
    monkeypatch.setattr(scheme, "_MAX_TERMS", 3)  # The number, z, and their product.
    assert custom("z = 7*z").step.outputs == ({0: (7, 7)},)
    for longer in ("z = -7*z", "z = 1e900*z"):
        with refused("the rule is too long once its lines are written out"):
            custom(longer).step  # noqa: B018


@pytest.mark.parametrize(
    "update",
    ["z = players(z/2, z) - F(z)", "z = players(z, z/2) - F(z)", "z = z - players(F(2*z), F(z))"],
)
def test_both_players_must_rest_at_a_zero_of_the_field(update):
    with pytest.raises(Unsupported, match="does not rest at a stationary point"):
        rest_of(custom(update).step, kinks=False)


@pytest.mark.parametrize(
    ("first", "inside", "on_boundary"), [("2*F(z)", True, True), ("0*z", True, False), ("z", False, False)]
)
def test_momentum_rests_at_the_sum_of_its_geometric_series(first, inside, on_boundary):
    method = custom("m = m/2 + F(z)", "z = project(z - m)", memory={"m": first})
    rest = rest_of(method.step, kinks=False)
    assert (rest.point, rest.field) == (((1, 1), (0, 0)), ((0, 0), (2, 2)))
    assert [starts_at_rest(method.start, rest, pushed, False) for pushed in (False, True)] == [inside, on_boundary]


@pytest.mark.parametrize(("point", "stays"), [("z - F(z)", True), ("z", True), ("z + F(z)", False)])
def test_a_projection_returns_to_a_kkt_point_only_from_outside(point, stays):
    method = custom("m = project(z - F(m))", "z = m", memory={"m": f"project({point})"})
    assert starts_at_rest(method.start, rest_of(method.step, kinks=False), True, False) == stays
