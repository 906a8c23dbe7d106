"""The sets from which a run cannot converge: who belongs to them, how a step is bounded on them, and their limits."""

import numpy as np
import pytest
from basin_kit import (
    BOWL,
    BOWL_TEXT,
    checker_of,
    coarsen,
    gda,
    loosen,
    number,
    quiet_floats,  # noqa: F401
    refusal,
    vector,
    with_rule,
)
from flint import fmpq
from kit import plane
from msgspec.structs import replace

import certify
from certify.algebra.asymptotic import Asymptotic
from certify.algebra.enclosure import Enclosure
from certify.algebra.polynomial import Poly
from certify.checker import transport
from certify.checker.array_steps import objects
from certify.checker.theorems import escape_cone, escape_exterior, escape_norms
from certify.checker.theorems.escape import MAX_EXACT_STEPS, Escape
from certify.checker.theorems.escape_cone import Cone, Formulas, _require_modest
from certify.checker.theorems.escape_exterior import MAX_PERIOD, Exterior, _AsymptoticField, _halved
from certify.checker.theorems.escape_norms import NormArithmetic, PolynomialSizes
from certify.errors import Rejected, Unsupported
from certify.methods.scheme import Call
from certify.model.model import Model
from certify.provers.search import Search

ZERO, ONE = fmpq(0), fmpq(1)
UP, FREE = (ZERO, None), (None, None)
X, Y = map(Poly.generator, range(2))
SLOPE = plane("-x - y^2/2", side=None)  # GDA at step 1 adds 1 to x, and sends y to 0.
DRIFT = Escape(gda(1), vector(-2.5, 0), 3, Cone(vector(0, 0), (UP, FREE)))
WELLS = plane("x^4 - y^4", side=None)  # GDA at step 0.1 takes x to x (1 - 0.4 x^2).
CUBE = Exterior(fmpq(3), (0, 1))
BY_NORMS = replace(CUBE, floor=fmpq(15))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"steps": -1}, "out of range"),
        ({"steps": transport.MAX_STEPS + 1}, "out of range"),
        ({"steps": MAX_EXACT_STEPS + 1, "into": Cone(vector(0, 0), (UP, (ZERO, ZERO)))}, "too many steps for exact"),
        ({"into": Cone(vector(0, 0, 0), (UP, FREE))}, "the apex has the wrong dimension"),
        ({"into": Cone(vector(0, 0), (UP,) * 3, (vector(1, 0),) * 3)}, "the rays have the wrong shape"),
        ({"into": replace(CUBE, leading=())}, "no such coordinate"),
        ({"into": replace(CUBE, leading=(0, 0))}, "is repeated"),
        ({"into": replace(CUBE, period=MAX_PERIOD + 1)}, "out of range"),
        ({"into": replace(BY_NORMS, leading=(0,))}, "norms bound all of z"),
        ({"into": replace(BY_NORMS, period=2)}, "norms bound all of z"),
        ({"into": replace(BY_NORMS, floor=ZERO)}, "the floor is not positive"),
    ],
)
def test_a_malformed_escape_is_told_why(change, reason):
    assert reason in refusal(SLOPE, replace(DRIFT, **change))


def test_a_constraint_stops_a_drift():
    assert not refusal(SLOPE, DRIFT)
    assert "constraints change" in refusal(plane("-x - y^2/2", side=None, constraints={"x": [-9, 9]}), DRIFT)


def test_a_cone_with_one_flat_side_is_reached_exactly():
    assert not refusal(SLOPE, replace(DRIFT, into=Cone(vector(0, 0), (UP, (ZERO, ZERO)))))


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [(transport, "MAX_WORK", "too many steps to recheck"), (escape_cone, "MAX_CONE_STATE", "too many coordinates")],
)
def test_an_escape_is_refused_past_a_limit(monkeypatch, module, limit, reason):
    monkeypatch.setattr(module, limit, 1)
    assert reason in refusal(SLOPE, DRIFT)


def test_other_starts_get_twice_the_steps_and_64_more():
    model, starts = Model(SLOPE), np.array([[-69.5, 0], [-70.5, 0]])
    assert DRIFT.fails_on(model, starts).tolist() == [True, False]
    assert [DRIFT.fails_from(model, vector(*start)) for start in starts.tolist()] == [True, False]


def test_a_start_is_given_up_once_one_coordinate_overflows():
    steps = []
    model = Model(SLOPE, poll=lambda: steps.append(1))
    steps.clear()
    assert not DRIFT.fails_on(model, np.array([[-np.inf, 0]])).any() and not steps


@pytest.mark.parametrize(("rounding", "x"), [("float_above", 1.05), ("float_below", 1.95)])
def test_the_sides_of_a_cone_are_rounded_inward(monkeypatch, rounding, x):
    cone, state = Cone(vector(0, 0), (vector(1, 2), FREE)), Enclosure.point(np.array([[x, 0]]))
    assert cone.holds(state, 2).all()
    loosen(monkeypatch, escape_cone, rounding)
    assert not cone.holds(state, 2).any()


def test_a_step_of_high_degree_is_not_written_out():
    assert "formula is too long" in refusal(plane("-x - x^43 - y^2/2", side=None), DRIFT)


def test_pieces_that_only_the_graph_knows_are_not_written_out(monkeypatch):
    checker = checker_of(plane("relu(x)^2 + relu(y)^2"))
    Formulas(checker, ())
    tasks = checker.model.tasks
    monkeypatch.setattr(checker.model, "tasks", lambda *question: tasks(*question)[:1] * 2)  # as the graph lists them
    with pytest.raises(Rejected, match="piece by piece"):
        Formulas(checker, ())


@pytest.mark.parametrize(
    ("limit", "needed", "formula", "value", "reason"),
    [
        ("_MAX_DEGREE", 20, lambda ring: X**10 + 1, X * Y, "too long"),
        ("_MAX_TERMS", 66, lambda ring: X**10, X + Y + 1, "too long"),  # the monomials of degree at most 10
        ("_MAX_TERMS", 6, lambda ring: ring.apply("group", X + Y + 1) ** 2, X, "too long"),
        ("_MAX_BITS", 11, lambda ring: X, X * 1024, "too many digits"),
    ],
)
def test_a_substitution_is_measured_by_its_result(monkeypatch, limit, needed, formula, value, reason):
    ring = Model(BOWL).ring
    monkeypatch.setattr(escape_cone, limit, needed)
    _require_modest([formula(ring)], ring, {0: value, 1: Y})
    monkeypatch.setattr(escape_cone, limit, needed - 1)
    with pytest.raises(Rejected, match=reason):
        _require_modest([formula(ring)], ring, {0: value, 1: Y})


NARROW = Exterior(fmpq(3), (0,), others=fmpq(1, 2))  # |x| >= 3 and |y| <= |x|/2


def is_in_narrow(x, y):
    return NARROW.holds(Enclosure.between(*np.array([x, y], dtype=float).T[:, None]), 2)[0]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_exterior_holds_a_box_only_with_all_its_points(sign):
    def holds(x, y):
        return is_in_narrow(sorted(sign * np.array(x)), sorted(sign * np.array(y)))

    assert holds((4, 5), (-1, 1.9))
    assert not holds((4, 5), (-1, 2.1)) and not holds((2.9, 5), (0, 0))


def test_rounding_counts_against_an_exterior(monkeypatch):
    def verdicts():
        image = [Asymptotic(1, np.array(size), np.array(size), ONE) for size in (4.0, 1.95)]
        grown = NARROW._has_grown(image, (0,), np.array([1, 0.5]))
        return [is_in_narrow((3.1, 3.1), (0, 0)), is_in_narrow((4, 4), (1.95, 1.95)), grown]

    assert all(verdicts())
    loosen(monkeypatch, escape_exterior, "float_above")
    coarsen(monkeypatch, escape_exterior)
    assert not any(verdicts())


def test_a_cell_is_halved_along_the_side_that_is_widest_for_its_coordinate():
    lower, upper = _halved(np.array([[0.0, 0]]), np.array([[1.0, 2]]), np.array([1.0, 8]), 2)
    assert (lower.tolist(), upper.tolist()) == ([[0, 0], [0.5, 0]], [[0.5, 2], [1, 2]])


def constants(*values):
    return objects([Asymptotic(0, np.array(value), np.array(value), ONE) for value in values])


@pytest.mark.parametrize(
    ("problem", "method", "limit", "steps"),
    [
        (WELLS, gda(0.1), 4, 1),  # F has two entries of one term each.
        (*with_rule(BOWL_TEXT, "z = 2*z + project(z)"), 3, 2),  # Its sums have six terms, at a quarter of the price.
    ],
)
def test_the_terms_of_all_steps_count_towards_one_limit(monkeypatch, problem, method, limit, steps):
    monkeypatch.setattr(escape_exterior, "_MAX_TERMS", limit)
    field = _AsymptoticField(Model(problem), method)
    for _ in range(steps):
        field.step(constants(1.0, 1.0))
    with pytest.raises(Rejected, match="too long"):
        field.step(constants(1.0, 1.0))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_is_enclosed_on_both_sides_of_each_kink(sign):
    # At step 2, the proximal map moves x by 6 and y by 10 towards 0.
    field = _AsymptoticField(Model(plane("3*abs(x) - 5*abs(y)")), gda(2))
    for value, true in zip(field.step(constants(sign * 50.0, sign * 50.0)), (sign * 44, sign * 40)):
        assert value.lower <= true <= value.upper


def test_the_size_of_each_degree_is_that_of_its_largest_entry():
    field = certify.Problem(field=["x^3 - 2*x*y^2 + y - 7", "4*x - y + 1"], min=["x"], max=["y"])
    assert PolynomialSizes(checker_of(field)).ceilings == [7, 5, 0, 3]


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (certify.Problem("x @ y", ["x[3]"], ["y[3]"]), "up to 5 variables"),
        (plane("a*x^4 - y^4", let={"a": {"range": [1, 2]}}), "not a polynomial"),
    ],
)
def test_norms_need_a_small_polynomial_field(problem, reason):
    with pytest.raises(Rejected, match=reason):
        PolynomialSizes(checker_of(problem))


def between(low, high):
    """A norm between these multiples of R, for every R >= 2."""
    return Asymptotic(1, np.array(low, dtype=float), np.array(high, dtype=float), fmpq(2))


def ends(value):
    return value.degree, pytest.approx(float(value.lower), abs=1e-9), pytest.approx(float(value.upper))


def norms_of(objective, floor):
    return NormArithmetic(Search(plane(objective, side=None)).checker, number(floor))


def test_norms_of_sums_follow_the_triangle_inequality():
    combine = norms_of("x^4 - y^4", 8).combine
    small, large = (vector(1, -2), between(1, 1)), (vector(-5, 3), between(2, 4))
    assert ends(combine([small, large])) == ends(combine([large, small])) == (1, 3 * 2 - 2, 5 * 4 + 2)
    assert ends(combine([small, small])) == (1, 0, 4)


def test_the_norm_of_the_field_is_its_leading_term_give_or_take_the_rest(monkeypatch):
    # F = (4 x^3 + 2 x + 8, 4 y^3). A squared length of 8 in the plane gives a maximum norm of at least 2.
    objective, call = "x^4 + x^2 + 8*x - y^4", Call("F", ())
    norms = norms_of(objective, 8)
    assert ends(norms.call(call, [between(2, 3)])) == (3, 2 * 8 - 6 / 4 - 1, 4 * 27 + 6 / 4 + 1)
    assert ends(norms.call(call, [between(0, 1)])) == (3, 0, 4 + 2 / 4 + 1)
    with pytest.raises(Unsupported):
        norms.call(Call("prox", (), (ONE, ONE)), [between(2, 3)])
    loosen(monkeypatch, escape_norms, "sqrt_below")
    assert norms_of(objective, 8).call(call, [between(2, 3)]).lower < 13


def test_norms_prove_growth_only_with_a_true_floor():
    claim = Escape(gda(0.1), vector(9, 9), 0, BY_NORMS)
    assert not refusal(WELLS, claim, lemmas=True)
    assert "no proof" in refusal(WELLS, replace(claim, into=replace(BY_NORMS, floor=fmpq(17))), lemmas=True)


@pytest.mark.parametrize(("memory", "grows"), [(1, True), (9, False)])
def test_norms_allow_for_the_memory(memory, grows):
    # At |z| = R >= 3, |F| >= sqrt(15/2) R^3 >= 24 R, of which z and the memory cancel at most (1 + 3 memory) R.
    problem, method = with_rule("x^4 - y^4", "u = z", "z = z - F(z) + 3*m", "m = u", memory={"m": "0*z"})
    claim = Escape(method, vector(9, 9), 0, replace(BY_NORMS, memory=fmpq(memory)))
    assert (not refusal(problem, claim, lemmas=True)) == grows
