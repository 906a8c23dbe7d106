"""How a problem becomes a model: which form serves, its pieces and domain, its region, and its jets."""

import math
from fractions import Fraction

import numpy as np
import pytest
from basin_kit import vector
from flint import fmpq
from kit import plane

import certify
from certify.algebra import polynomial, table
from certify.algebra.affine import Affine
from certify.algebra.polynomial import Poly
from certify.conditions.curvature import Curvature
from certify.errors import Unsupported
from certify.model import expansion, jets, pieces, polynomial_field
from certify.model.entropy import less_entropy
from certify.model.expansion import is_affordable, is_plainly_small, natural_origin
from certify.model.graph import Graph
from certify.model.minibatch import Minibatches
from certify.model.model import Model
from certify.model.polynomial_field import PolynomialField
from certify.model.region import Region

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, Y = Poly.generator(0), Poly.generator(1)


def model_of(objective, side=(-1, 1), **keys):
    return Model(plane(objective, side, **keys))


def vector_problem(objective, size, **keys):
    return certify.Problem(objective, [f"x[{size}]"], ["y"], **keys)


def test_variables_and_data_together_decide_whether_a_problem_is_plainly_small():
    problems = (vector_problem("y*(c @ x)", 99, let={"c": [1] * 99, "d": [1] * extra}) for extra in (1, 2))
    assert list(map(is_plainly_small, problems)) == [True, False]


@pytest.mark.parametrize("limit, value, patience", [("MOST_DENSE_VARIABLES", 2, 4), ("_MOST_ATOMS", 1, 3)])
def test_patience_raises_the_limits_on_writing_a_problem_out(monkeypatch, limit, value, patience):
    """There are 16 entries in the Hessian, and 3 atoms."""
    monkeypatch.setattr(expansion, limit, value)
    graph = Graph.of(vector_problem("y*sum(sin(x))", 3))
    assert is_affordable(graph, patience) and not is_affordable(graph, patience - 0.5)


@pytest.mark.parametrize(
    "objective, size, patience, is_expanded",
    [
        ("sum(sin(x)) - y^2", 16, 1, False),
        ("sum(sin(x)) - y^2", 16, 2, True),
        ("sum(sin(x)) - y^2", 15, 1, True),
        ("sum(x^4) - y^2", 16, 1, True),
    ],
)
def test_a_long_hessian_gives_way_to_the_graph_only_with_atoms_and_many_variables(
    monkeypatch, objective, size, patience, is_expanded
):
    """Each x has one term in the Hessian that varies."""
    monkeypatch.setattr(expansion, "_MOST_HESSIAN_TERMS", 8)
    assert Model(vector_problem(objective, size), patience).objective.is_expanded == is_expanded


def field_model(*entries):
    return Model(certify.Problem(field=list(entries), min=["x"], max=["y"]))


@pytest.mark.parametrize("first, is_short", [("x^3", True), ("sin(x)", False)])
def test_a_long_field_is_kept_as_polynomials_only_if_no_entry_has_an_atom(monkeypatch, first, is_short):
    assert PolynomialField(field_model(first, "y^3")).is_short
    monkeypatch.setattr(polynomial_field, "_MOST_HESSIAN_TERMS", 1)
    assert PolynomialField(field_model(first, "y^3")).is_short == is_short
    monkeypatch.setattr(expansion, "_MOST_HESSIAN_TERMS", 1)
    monkeypatch.setattr(expansion, "MAX_AXES", 1)
    assert field_model(first, "y^3").objective.is_expanded == is_short


def test_the_cost_of_a_field_grows_with_its_factors_terms_atoms_and_their_arguments():
    texts = ["x^2", "x^3", "x^3 + y", "x^3 + sin(y)", "x^3 + sin(y + x)"]
    costs = [PolynomialField(model_of(text)).cost for text in texts]
    assert costs[0] >= 2 and all(a < b for a, b in zip(costs, costs[1:]))


@pytest.mark.parametrize(
    "objective, origin",
    [((X - 1000) ** 4, 1000), (3 * (X + 50) ** 3, -50), ((X - 5) ** 4, 0), ((X - 1000) ** 2, 0)]
    + [(X**4 - 4000 * X**3, 0)],
)
def test_a_polynomial_is_evaluated_about_a_far_point_only_if_that_saves_cancellation(objective, origin):
    assert natural_origin(objective, 0) == origin


@pytest.mark.parametrize(
    "side, origin", [([1000, 1002], 1001), ([-1002, -1000], -1001), ([10, 20], 0), (["-inf", 5000], 1000)]
)
def test_the_origin_is_the_middle_of_a_far_narrow_side_or_else_the_objectives_own(side, origin):
    assert model_of("(x - 1000)^4 - y^2", region={"x": side}).ring.origin == [origin, 0]


@pytest.mark.parametrize("objective, where", [("x*y", ["(x + y + 1)^9 <= 1"]), ("abs(x + 1)", [])])
def test_an_inequality_or_a_kink_that_cannot_be_written_out_is_an_input_error(monkeypatch, objective, where):
    problem = plane(objective, region={"x": [-1, 1], "y": [-1, 1], "where": where})
    monkeypatch.setattr(polynomial, "MAX_PRODUCT_TERMS", 8 if where else 0)
    with pytest.raises(certify.InputError, match="the problem is too large: a product expands"):
        Model(problem)


def test_a_field_has_no_remainder():
    with pytest.raises(Unsupported, match="needs an objective"):
        field_model("y", "-x").remainder  # noqa: B018


def test_a_kink_that_shows_only_when_multiplied_out_has_no_smooth_graph():
    model = model_of("(y + 1)*abs(x) - y*abs(x)")
    with pytest.raises(Unsupported, match="could not be told apart"):
        model.rough_part(model.region)


def test_one_entropy_term_at_zero_is_enough_to_touch_the_boundary():
    models = (model_of("xlogx(x) - xlogx(y)", region={"x": [low, 2], "y": [1, 2]}) for low in (0, 1))
    assert [model.touches_boundary(model.region) for model in models] == [True, False]


def test_an_xlogx_of_a_constant_with_no_bound_is_not_dropped_with_the_entropy():
    problem = vector_problem("sum(xlogx(x) + xlogx(tan(pi/2))) - y^2", 2, constraints={"x": "simplex"})
    with pytest.raises(Unsupported, match="not proved to be at least 0"):
        less_entropy(Model(problem))


@pytest.mark.parametrize("objective, value", [("sum(x^-2)", 1 / 4 + 1 / 9), ("sum(2^x)", 12)])
def test_powers_are_taken_entry_by_entry(objective, value):
    model = Model(vector_problem(objective, 2))
    assert list(map(float, model.value_at(model.whole, vector(2, 3, 0)))) == pytest.approx([value, value])


def test_a_feasible_point_is_in_the_box_in_every_coordinate():
    model = Model(vector_problem("y*sum(x)", 2, constraints={"x": [0, 1]}))
    assert model.is_feasible(vector(0, 1, 9)) and not model.is_feasible(vector(0, 2, 9))


def test_a_point_of_a_region_on_a_simplex_sums_to_one():
    model = Model(vector_problem("y*sum(x)", 2, constraints={"x": "simplex"}, region={"y": [0, 1]}))
    assert [model.contains(vector("1/2", second, 0)) for second in ("1/4", "1/2", "3/4")] == [False, True, False]


def test_a_point_in_a_message_is_cut_short_past_eight_coordinates():
    whole, short = (Model(vector_problem("y*sum(x)", size)).format_point(range(size + 1)) for size in (7, 8))
    assert whole.count("=") == 8 and short == "x[0] = 0, x[1] = 1, x[2] = 2, x[3] = 3, ..., y = 8"


def test_a_region_is_within_another_only_if_it_has_its_constraints():
    ball = Model(vector_problem("y*sum(x)", 2, constraints={"x": {"ball": 1}})).region
    free = Region(ball.box, ball.where)
    assert ball.within(free) and ball.within(ball) and not free.within(ball)


def test_a_region_with_one_empty_side_is_empty():
    assert Region((vector(0, 1), vector(1, 0))).is_plainly_empty(model_of("x*y").ring)


def test_a_quadratic_inequality_cuts_the_box_at_its_roots():
    model = model_of("x*y", None)
    assert model.everywhere.cut(model.ring, [-2 * (X - 1) * (X - 5)]).box[0] == vector(1, 5)


def test_a_region_projects_to_points_that_are_exactly_in_it():
    constraints = {"x": "simplex", "y": {"ball": 0.7}}
    model = Model(certify.Problem("x @ y", ["x[5]"], ["y[5]"], constraints=constraints))
    points = model.region.project(np.random.default_rng(0).uniform([0] * 5 + [1] * 5, [0.5] * 5 + [2] * 5, (30, 10)))
    assert all(model.contains([fmpq(*value.as_integer_ratio()) for value in row]) for row in points.tolist())
    assert np.linalg.norm(points[:, 5:], axis=1) == pytest.approx(0.7, rel=1e-12)


@pytest.mark.parametrize(("radius", "length"), [("3e-320", 3e-320), ("1e400", 1)])
def test_a_region_projects_into_a_ball_whose_radius_is_outside_the_normal_floats(radius, length):
    model = Model(vector_problem("y*sum(x)", 2, constraints={"x": {"ball": radius}}))
    [(first, second, _)] = model.region.project(np.array([[1.0, 0, 0]])).tolist()
    assert second == 0 and 0.99 * length <= first <= length and Fraction(first) <= Fraction(radius)


def pieces_of(objective, side=(-2, 2)):
    model = model_of(objective, side)
    return model.pieces(model.region)


def test_joins_in_one_coordinate_may_make_two_pieces_each_and_one_more(monkeypatch):
    monkeypatch.setattr(pieces, "MAX_KNOTS", 2)
    assert len(pieces_of("relu(x)^2 + relu(x^2 - 1)^2")) == 4
    with pytest.raises(Unsupported, match="more than"):
        pieces_of("relu(x)^2 + relu(x - 1)^2 + relu(x + 1)^2")


FOUR_JOINS = "relu(x)^2 + relu(x - 1)^2 + relu(y)^2 + relu(y - 1)^2"


def test_past_the_limit_on_joins_only_three_may_cross_the_region(monkeypatch):
    monkeypatch.setattr(pieces, "MAX_SWITCHES", 4)
    assert len(pieces_of(FOUR_JOINS)) == 9
    with pytest.raises(Unsupported, match="more than"):
        pieces_of(FOUR_JOINS + " + relu(x + 9)^2")


@pytest.mark.parametrize("most, signs", [(2, 2), (1, 0)])
def test_idle_joins_name_a_piece_only_within_the_limit(monkeypatch, most, signs):
    monkeypatch.setattr(pieces, "MAX_SWITCHES", most)
    (piece,) = pieces_of("relu(x + 9)^2 + relu(y - 9)^2")
    assert piece.polys == ((X + 9) ** 2,) and len(piece.signs) == signs


def test_splitting_stops_as_soon_as_too_many_pieces_are_in_sight(monkeypatch):
    model, cuts, cut = model_of(FOUR_JOINS, (-2, 2)), [], Region.cut
    monkeypatch.setattr(pieces, "MAX_PIECES", 1)
    monkeypatch.setattr(Region, "cut", lambda *arguments: cuts.append(arguments) or cut(*arguments))
    with pytest.raises(Unsupported, match="more than"):
        model.pieces(model.region)
    assert len(cuts) == 2


def test_a_join_that_may_be_undefined_is_split_after_one_that_may_guard_it():
    assert {piece.signs[0] for piece in pieces_of("relu(x)^2*relu(log(x))^2")} == {X, -X}


def test_only_pieces_whose_boxes_meet_are_compared():
    """Of 3 by 3 squares, 12 pairs share a side and 8 a corner."""
    assert len(list(pieces._neighbours(pieces_of(FOUR_JOINS)))) == 20


def test_a_join_is_smooth_whatever_the_coefficient_of_the_coordinate_that_solves_it():
    for objective in ("relu(x^2 + 3*y - 1)^2", "relu(3*x^2 + y - 2)^2"):
        model = model_of(objective)
        assert model.rough_join(model.region) is None


def is_known(objective, lower, upper):
    found = PolynomialField(model_of(objective, None)).enclose(np.array([lower], float), np.array([upper], float))
    return np.isfinite(found.middle[0]).tolist()


@pytest.mark.parametrize(
    "objective, lower, upper, known",
    [
        ("x^2 - y^2", [0, 1], [1, 0], False),
        ("1/x - y^2", [-2, 0], [-1, 1], True),
        ("1/x - y^2", [-2, 0], [1, 1], False),
        ("abs(y) - abs(x)", [1, 1], [2, 2], True),
        ("abs(y) - abs(x)", [-1, 1], [2, 2], False),
    ],
)
def test_a_field_is_enclosed_only_on_a_box_that_is_clear_of_every_pole_and_rough_join(objective, lower, upper, known):
    assert is_known(objective, lower, upper) == [known, known]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_softmax_that_overflows_in_one_row_is_mended_there(monkeypatch, is_sparse):
    """A sparse table keeps the overflow out of the entries for y."""
    if is_sparse:
        monkeypatch.setattr(table, "_DENSE_ENTRIES", 1)
    field = PolynomialField(Model(vector_problem("logsumexp(x) - y^2/2", 3)))
    share = 1 / (2 + math.e)
    wanted = [[share, share, 1 - 2 * share, 1], [0, 0.5, 0.5, 1]]
    assert field.values(np.array([[0.0, 0, 1, 1], [0, 900, 900, 1]])) == pytest.approx(np.array(wanted))
    slopes = [[0, 0, 0, 0], [0, 0.25, -0.25, 0], [0, -0.25, 0.25, 0], [0, 0, 0, 1]]
    assert field.jacobians(np.array([[0.0, 900, 900, 1]]))[0] == pytest.approx(np.array(slopes))


def test_a_point_that_has_itself_overflowed_is_not_mended():
    field = PolynomialField(Model(vector_problem("logsumexp(x) - y^2/2", 3)))
    assert np.isnan(field.values(np.array([[np.nan, 0, 0, 1]]))[0, :3]).all() and "_as_graph" not in vars(field)


def test_a_minibatch_holds_a_parameter_at_the_middle_of_its_range():
    model = model_of("a*mean(c*x^2) - y^2", let={"a": {"range": [2, 8]}, "c": [1, 2, 3]})
    assert Minibatches(model).field(np.array([1.0, 1.0]), [2]).tolist() == [30, 2]


def task_of(objective):
    model = model_of(objective)
    return model.tasks(Curvature("x"), model.region)[0]


def test_an_exact_jet_moves_by_its_displacement():
    moved = jets.ExactJet(task_of("x^3 - y^3"), vector(1, 2)).moved(np.array([[fmpq(2)], [fmpq(3)]]))
    assert moved.field[:, 0].tolist() == [27, 75]


def test_a_jet_on_one_of_several_pieces_cannot_move():
    with pytest.raises(Unsupported, match="one smooth formula"):
        jets.FloatJet(task_of("relu(x)^2 - y^2"), np.zeros((1, 2))).moved(np.ones((1, 2, 1)))


def test_an_exact_jet_inverts_only_a_regular_constant_matrix():
    jet = jets.ExactJet(task_of("x*y"))
    for first, reason in [(fmpq(0), "singular"), (X, "not a rational constant")]:
        with pytest.raises(Unsupported, match=reason):
            jet.solve(np.array([[first, fmpq(0)], [fmpq(0), fmpq(1)]], dtype=object), jet.identity(2))


def test_the_floor_of_a_batch_of_matrices_is_that_of_the_lowest():
    assert 2 - 1e-9 < jets.floor_of(Affine.point(np.array([np.diag([5.0, 7]), np.diag([3.0, 2])]))) <= 2
