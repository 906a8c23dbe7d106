"""A graph's lowering, batches, limits and costs, and its place as a smooth function."""

from fractions import Fraction
from math import comb, log

import numpy as np
import pytest
from flint import fmpq

from certify import InputError, Problem
from certify.algebra.enclosure import Enclosure
from certify.algebra.intervals import Intervals
from certify.algebra.polynomial import Poly
from certify.algebra.ring import Ring
from certify.algebra.rounding import float_above, float_below
from certify.algebra.table import nudge
from certify.errors import Unsupported
from certify.model import graph_function
from certify.model.graph import Graph, GraphField, functions
from certify.model.graph import field as field_module
from certify.model.graph.arithmetic import ENCLOSURES
from certify.model.graph.graph import degrees
from certify.model.graph.nodes import Node
from certify.model.graph.outputs import Output, _added_up
from certify.model.graph.program import Program, exact_value
from certify.model.graph_function import GraphFunction, _on_a_piece
from certify.model.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([[1.0, -2], [3, 1], [-1, 4], [2, 5]])


def graph_of(text, minimised="x", maximised="y", **let):
    return Graph.of(Problem(text, minimised, maximised, let=let))


def field_of(*arguments, **let):
    return GraphField(graph_of(*arguments, **let))


def row(*values):
    return np.array([values], dtype=float)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(1 + 3)*x", 8),
        ("x^-2", 1 / 4),
        ("log(1 - sigmoid(x))", -log(1 + np.e**2)),
        ("log(1 + sigmoid(x))", log(1 + 1 / (1 + np.e**-2))),
        ("piecewise(5*x, 2*x > 0, x)", 10),
        ("sum(piecewise(x^2, x > 0, zero), axis=0)", 4),
        ("sum(x^(1/c))", 2**0.5 + 2**0.25),
        ("logsumexp(250*c*x)", 2000),
    ],
)
def test_an_expression_has_its_value(text, value):
    assert field_of(text, zero=[0], c=[2, 4]).objective(row(2, 0)).item() == pytest.approx(value)


def test_a_constant_that_divides_by_zero_in_one_entry_has_no_exact_value():
    assert exact_value(Node.start().data(np.array([fmpq(2), fmpq(0)])).apply("reciprocal")) is None


def test_a_square_array_is_transposed_beside_an_axis_of_length_one():
    square = Node.start().data(np.array([[[1], [2]], [[3], [4]]], dtype=object))
    assert exact_value(square.arranged([1, 0, 2])).ravel().tolist() == [1, 3, 2, 4]


def test_constant_and_varying_slopes_are_joined_for_a_batch():
    # The objective is (x^2 + y)^2.
    found = field_of("(x^2 + y)^2").jacobians(np.array([[1.0, 2], [3, 4]]))
    assert found.tolist() == [[[20, 4], [-4, -2]], [[124, 12], [-12, -2]]]


def test_data_with_one_inexact_entry_keeps_its_radius():
    found = ENCLOSURES.constant(Intervals([1.0, 2.0], [1.0, 4.0]))
    assert found.middle.tolist() == [1, 3] and found.radius[1] >= 1


def test_small_entries_that_a_float_sum_loses_are_enclosed():
    values = np.array([[-1.0, *[-(2.0**-54)] * 400, 7]])
    found = _added_up(Enclosure.point(values), [np.array([0] * 401 + [1])], (2,))
    assert abs(Fraction(found.middle[0, 0]) + 1 + Fraction(400, 2**54)) <= found.radius[0, 0] < 1e-12


def test_one_entry_outside_its_domain_leaves_the_whole_field_unknown():
    points = np.array([[1.0, -1, 0], [1, 2, 0]])
    found = field_of("sum(log(x)) - y^2", "x[2]").enclose(points, points)
    assert np.isnan(found.middle[0]).all() and found.middle[1] == pytest.approx([1, 0.5, 0])


def test_the_logarithm_from_zero_is_unbounded_below_only():
    (low,), (high,) = functions.FUNCTIONS["log"].enclose(np.zeros(1), np.full(1, 2.0))
    assert low == -np.inf and high == pytest.approx(log(2))


def test_a_box_must_clear_the_floats_on_both_sides_of_a_kink():
    """Floats may place either neighbour of 1/3 on the other piece."""
    below, above = float_below(fmpq(1, 3)), float_above(fmpq(1, 3))
    lower, upper = np.array([[above, 1], [0, below], [np.nextafter(above, 1), 1], [0, np.nextafter(below, 0)]]).T
    assert functions._away_from(lower, upper, (fmpq(1, 3),)).tolist() == [False, False, True, True]


def test_a_share_of_softmax_that_underflows_is_enclosed():
    point = np.array([0.0, -2000])
    lower, upper = functions.enclose_softmax(point, point, (0,))
    assert lower[1] == 0 < upper[1] < 1e-290


def test_one_undefined_argument_leaves_every_share_of_softmax_undefined():
    assert np.isnan(functions.enclose_softmax(np.array([0.0, np.nan]), np.array([1.0, np.nan]), (0,))).all()


def test_the_quotients_of_softmax_are_rounded_outward_even_if_the_powers_and_their_sum_are_exact(monkeypatch):
    powers = np.arange(1.0, 11)
    monkeypatch.setattr(functions, "_shifted_powers", lambda *_: Intervals(powers, powers))
    monkeypatch.setattr(functions, "_total", lambda *_: Intervals([55.0], [55.0]))
    lower, upper = functions.enclose_softmax(np.log(powers), np.log(powers), (0,))
    assert all(low <= Fraction(int(power), 55) <= high < low + 1e-14 for power, low, high in zip(powers, lower, upper))


def test_a_field_is_affine_only_if_every_component_is():
    def is_affine(*components):
        return GraphField(Graph.of(Problem(field=components, min="x", max="y"))).is_affine

    assert is_affine("x + y", "y") and not is_affine("x + y", "y^2")


def test_a_term_is_a_kink_only_if_each_of_its_kinks_is_plain():
    graph = graph_of("sum(abs(x) + abs(x - 1)) + sum(abs(x) + y*abs(x - 1))", "x[2]")
    assert [term.is_kink for term in graph.terms] == [True, False]


def test_the_degree_in_some_entries_of_a_variable_counts_the_whole_array():
    root = graph_of("sum(x^2)*y", "x[2]").objective
    assert [degrees([root], among)[root] for among in ([0], [2], [0, 2])] == [2, 1, 3]


def test_the_size_of_an_expansion_is_near_its_number_of_terms():
    # Each of three entries is a fourth power of a sum of ten variables. The sum of the entries is counted too.
    terms = 2 * 3 * comb(10 + 4 - 1, 4)
    graph = graph_of("sum((A @ x)^4)", "x[10]", A=np.arange(30).reshape(3, 10))
    assert terms <= graph.expansion < 1.05 * terms


def test_the_cost_of_a_program_counts_each_product_and_twenty_for_a_function():
    graph = graph_of("sum(sin(X @ x))", "x[2]", X=X)
    fetched, products, sines, added = 2, 4 * 2, 20 * 4, 4
    assert Program([graph.objective]).cost == fetched + products + sines + added


def test_a_constant_field_still_costs_one_operation_for_each_entry():
    assert field_of("sum(x) + y", "x[50]").cost == 51


@pytest.mark.parametrize("product", ["(A @ x)*y", "y*(A @ x)"])
def test_a_weight_is_multiplied_into_the_smaller_of_two_jacobians(product):
    graph = graph_of(f"sum(sin(k*s)*({product}))", "x[5]", A=np.ones((30, 5)), s=np.arange(30), k={"range": [0, 1]})
    assert Output(graph, graph.objective, 2).largest == 30


@pytest.mark.parametrize("rows", [[], [0, -1], [0, 4]])
def test_a_batch_must_name_rows_of_the_data(rows):
    with pytest.raises(InputError, match="rows are numbered from 0 to 3"):
        field_of("mean(X @ x)*2 - y^2", "x[2]", X=X).on_rows(np.array(rows, dtype=int))


def test_a_batch_takes_its_own_rows_of_each_variable():
    field = field_of("mean(sum(X*D, axis=1)*y)", "D[4, 2]", "y[4]", X=X)
    point = row(*range(8), 10, 20, 30, 40)
    slopes = [0, 0, *(X[1] * 20 / 2), 0, 0, *(X[3] * 40 / 2), 0, -X[1] @ [2, 3] / 2, 0, -X[3] @ [6, 7] / 2]
    assert field.on_rows(np.array([3, 1])).values(point)[0] == pytest.approx(slopes)


def test_a_batch_follows_its_rows_through_a_transpose_and_a_slice():
    field = field_of("mean(((X*x)^2).T[1])", "x[2]", X=X).on_rows(np.array([0, 2]))
    assert field.objective(row(1, 3, 0)).item() == pytest.approx(((-2 * 3) ** 2 + (4 * 3) ** 2) / 2)


def test_a_batch_of_points_is_cut_so_that_the_largest_array_fits(monkeypatch):
    field = field_of("mean((X @ x)^2) + y", "x[2]", X=X).on_rows(np.tile(np.arange(4), 10))
    points, lengths, evaluate = np.arange(21.0).reshape(7, 3), [], Output.evaluate

    def spy(output, points, *rest):
        lengths.append(len(points))
        return evaluate(output, points, *rest)

    monkeypatch.setattr(Output, "evaluate", spy)
    # For each point, the largest array holds the 40 rows of data that were drawn, which have 80 entries.
    for entries, longest in ((3 * 80, 3), (1, 1)):
        monkeypatch.setattr(field_module, "_CACHED_ENTRIES", entries)
        lengths.clear()
        assert field.objective(points) == pytest.approx(((points[:, :2] @ X.T) ** 2).mean(axis=1) + points[:, 2])
        assert max(lengths) == longest


def test_a_sum_is_not_cut_into_parts_of_fewer_than_two_rows(monkeypatch):
    monkeypatch.setattr(field_module, "_ENTRIES_AT_ONCE", 3)
    field = field_of("sum((X*x)^2)", "x[2]", X=X)
    assert field.objective(row(1, 1, 0)).item() == (X**2).sum() and len(field._summands(0)) == 1


def test_a_dense_jacobian_has_a_largest_size(monkeypatch):
    monkeypatch.setattr(field_module, "LARGEST_ARRAY", 4)
    assert field_of("x*y").jacobians(row(0, 0)).tolist() == [[[0, 1], [-1, 0]]]
    with pytest.raises(Unsupported, match="a dense Jacobian in 3 variables is too large"):
        field_of("sum(x)*y", "x[2]").jacobians(row(0, 0, 0))


def test_a_problem_given_by_its_field_has_no_objective():
    with pytest.raises(Unsupported, match="has no objective"):
        GraphField(Graph.of(Problem(field=["y", "-x"], min="x", max="y"))).objective(row(0, 0))


def is_sharpened(text):
    """The rows' second derivatives cancel, which only the mean value theorem sees. Plainly, they leave 0.005."""
    field = field_of(f"sum(sin(c*x)) + {text}", c=[1, -1] * 5)
    return field.enclose_jacobian(row(0.999, 0), row(1.001, 0)).radius[0, 0, 0] < 1e-3


def test_third_derivatives_are_used_up_to_their_limit(monkeypatch):
    # There are two directions, and the largest array has ten rows.
    monkeypatch.setattr(field_module, "_MEAN_VALUE_ENTRIES", 2 * 10)
    assert is_sharpened("0")
    monkeypatch.setattr(field_module, "_MEAN_VALUE_ENTRIES", 2 * 10 - 1)
    assert not is_sharpened("0")


def test_an_enclosure_that_is_thin_beside_its_largest_entry_is_not_sharpened():
    assert is_sharpened("-100*y^2") and not is_sharpened("-10^6*y^2")


def test_small_moves_that_a_float_sum_loses_widen_the_jacobian(monkeypatch):
    field, moves = field_of("sum(x)*y", "x[99]"), np.array([1.0, *[2.0**-54] * 99])

    def exact_derivatives(order, points, directions=None):
        return Enclosure.point(np.zeros((1, 2, 2)) if directions is None else moves[:, None, None] * np.ones((2, 2)))

    monkeypatch.setattr(field, "_dense", exact_derivatives)
    found = field._by_mean_value(Enclosure(np.zeros((1, 2, 2)), np.full((), 9.0)), *np.zeros((2, 1, 100)))
    assert sum(map(Fraction, moves)) <= found.radius.min() < 1 + 1e-12


@pytest.mark.parametrize("kink", [0, 10**12, -(10**12)])
@pytest.mark.parametrize("slope", [3, -3])
def test_on_a_kink_the_field_is_that_of_the_piece_to_its_right(kink, slope):
    field = graph_function.field_of(graph_of("a*relu(x - k) + 2*relu(k - x) + y", a=slope, k=kink))
    assert field.values(row(kink, 0)).tolist() == [[slope, -1]]


def test_every_one_of_many_coordinates_leaves_its_kink():
    field = graph_function.field_of(graph_of("sum(relu(x - 1)) - y", "x[5000]"))
    assert (field.values(np.ones((1, 5001))) == 1).all()


def test_a_large_value_without_a_jump_is_taken_at_the_point_itself():
    assert _on_a_piece(np.copy, row(-1e9, 0)).tolist() == [[-1e9, 0]]


def function_of(text, affine=None, size=1):
    graph = graph_of(text, f"x[{size}]")
    return GraphFunction(Ring([f"z{k}" for k in range(graph.dimension)]), graph, affine)


@pytest.mark.parametrize(("order", "expected"), [(0, [12 + 11]), (1, [12 + 5, 4]), (2, [6, 4, 4, 0])])
def test_an_affine_function_is_added_to_a_graph(order, expected):
    function, point = function_of("sum(x^2)*y", 5 * Poly.generator(0) + 1), row(2, 3)
    assert function.values(order, point).ravel().tolist() == expected
    found = function.enclose(order, point, point)
    assert found.middle.ravel() == pytest.approx(expected) and found.radius.max() < 1e-11


def test_a_hessian_depends_on_fewer_coordinates_than_the_gradient():
    function = function_of("sum(x^3) - y^2")
    assert [function.depends_on(order) for order in (0, 1, 2)] == [[0, 1], [0, 1], [0]]


@pytest.mark.parametrize(("order", "size", "reason"), [(3, 1, "written out term by term"), (2, 2, "a dense matrix")])
def test_a_graph_refuses_third_derivatives_and_large_hessians(order, size, reason, monkeypatch):
    monkeypatch.setattr(graph_function, "MOST_DENSE_VARIABLES", 2)
    function, point = function_of("sum(x)*y", size=size), np.zeros((1, size + 1))
    with pytest.raises(Unsupported, match=reason):
        function.values(order, point)
    with pytest.raises(Unsupported, match=reason):
        function.enclose(order, point, point)


@pytest.mark.parametrize(("most", "sizes"), [(4, [6, 6, 6, 6]), (3, [6])])
def test_the_size_of_a_hessian_is_found_with_or_without_a_dense_matrix(most, sizes, monkeypatch):
    monkeypatch.setattr(graph_function, "MOST_DENSE_VARIABLES", most)
    assert function_of("3*sum(x^2) - 3*y^2", size=3).hessian_sizes(np.zeros((1, 4)))[0] == pytest.approx(sizes)


def test_a_nudge_moves_each_coordinate_by_at_least_its_share():
    points = row(0, -1, 64, -1024)
    assert (nudge(points, 2.0**-20) - points >= 2.0**-20 * np.array([1, 1, 64, 1024])).all()


@pytest.mark.parametrize("join", ["x - y", "y - x", "2*x - 3*y", "3*x - 2*y"])
def test_a_graph_and_its_polynomial_form_take_the_same_piece_on_a_join(join):
    problem = Problem(f"relu({join})^2", ["x"], ["y"])
    as_graph, written_out = graph_function.field_of(Graph.of(problem)), Model(problem).field
    assert not isinstance(written_out, GraphField)
    assert as_graph.jacobians(row(0, 0)).tolist() == written_out.jacobians(row(0, 0)).tolist()
