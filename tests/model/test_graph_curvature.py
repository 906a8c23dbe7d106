"""The matrices below a graph's Hessian, against the formulas of docs/theory/structure.md."""

from fractions import Fraction

import numpy as np
import pytest

from certify import Problem
from certify.algebra.intervals import Intervals
from certify.algebra.sparse import Entries
from certify.errors import Unsupported
from certify.model.graph import Graph
from certify.model.graph import layer as layer_module
from certify.model.graph import structure as structure_module
from certify.model.graph.arithmetic import FLOATS
from certify.model.graph.layer import Layer
from certify.model.graph.nodes import MIN, VARIABLES, Node
from certify.model.graph.program import Program
from certify.model.graph.slices import slices_that_fit
from certify.model.graph.structure import Structure

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([[1.0, 2], [3, 1], [2, 4]])


def on_box(make, text, minimised="x", maximised="y", sides=MIN, ends=(-1, 1), **let):
    graph = Graph.of(Problem(text, minimised, maximised, let=let))
    box = Intervals(*(np.broadcast_to(end, graph.dimension) for end in ends))
    return make(graph.objective, sides, graph.points, box)


def structure_of(*arguments, **keys):
    return on_box(Structure, *arguments, **keys)


def layer_of(*arguments, **keys):
    return on_box(Layer.first, *arguments, **keys)


def dense(entries, size):
    """The lower and the upper matrix."""
    ends = np.zeros((2, size, size))
    for matrix, values in zip(ends, (entries.values.lower, entries.values.upper)):
        np.add.at(matrix, (entries.rows, entries.columns), values)
    return ends


def test_a_deviation_may_have_either_sign():
    # The gradient of the argument is (1, 2) y, and the weight is -2.
    (form,) = structure_of("-((c*y) @ x)^2", "x[2]", c=[1, 2]).concave
    assert dense(form.deviations[0], 2) == pytest.approx(np.multiply.outer([-2, 2], [[1, 2], [2, 4]]))


def test_a_weight_is_bounded_by_the_better_of_two_slicings():
    """The second derivative of x sin(2x) is 4 cos(2x) - 4x sin(2x)."""
    (form,) = structure_of("x*sin(2*x)", ends=(-3, 3)).concave
    t = np.linspace(-3, 3, 2001)
    worst = (4 * t * np.sin(2 * t) - 4 * np.cos(2 * t)).max()
    assert worst <= dense(form.middle, 1)[1].item() < 1.01 * worst


def test_one_negative_weight_keeps_the_curvature_of_logsumexp():
    """With two classes at even odds, diag(p) - p p' has the entries 1/4 and -1/4."""
    (form,) = structure_of("s @ logsumexp(x, axis=1)", "x[2, 2]", s=[1, -4]).concave
    assert dense(form.middle, 4)[1] == pytest.approx(np.kron([[0, 0], [0, 1]], [[1, -1], [-1, 1]]))


@pytest.mark.parametrize(
    ("argument", "variable", "own", "shared"),
    [
        ("c*x*y", "x[3]", [1 / 2, 4 / 2, 9 / 2], [0, 0, 0]),
        ("c*x*y", "x", [0], [9]),
        ("X*x*y", "x[2]", (X**2).sum(axis=0) / 2, [0, 0]),
    ],
)
def test_deviations_in_logsumexp_are_summed_over_classes_unless_all_share_them(argument, variable, own, shared):
    """Each share may be 1/2, so each q is 1/2. The gradients' radii are the coefficients."""
    (form,) = structure_of(f"-logsumexp({argument})", variable, c=[1, 2, 3], X=X).concave
    for found, expected in zip(form.deviations, (own, shared), strict=True):
        assert dense(found, len(own))[1] == pytest.approx(np.diag(expected), abs=1e-12)


def test_a_class_with_a_vanishing_share_still_adds_a_semidefinite_form():
    (form,) = structure_of("-logsumexp(c*x)", ends=(1, 2), c=[0, -1000]).concave
    assert 0 < dense(form.middle, 1)[1].item() < 1e-90


def test_the_size_of_a_structure_counts_its_entries_and_its_box():
    assert structure_of("sum(x*y)", "x[5]", "y[5]", VARIABLES).size == 2 * 5 + 10


def test_a_structure_has_a_largest_array(monkeypatch):
    def make(limit):
        monkeypatch.setattr(structure_module, "_LARGEST_ARRAY", limit)
        return structure_of("sum((A @ x)^2)", "x[2]", A=np.ones((5, 2)))

    # The Jacobian has ten entries, and the Hessian four.
    assert dense(make(10).convex[0].middle, 2) == pytest.approx(np.full((2, 2, 2), 10))
    with pytest.raises(Unsupported, match="needs an array of more than 9 entries"):
        make(9)


def test_a_hessian_has_a_most_entries_over_all_its_blocks(monkeypatch):
    monkeypatch.setattr(structure_module, "_LARGEST_ARRAY", 10)
    assert len(structure_of("sum(x*y)", "x[5]", "y[5]", VARIABLES).mixed.rows) == 10
    with pytest.raises(Unsupported, match="has more than 10 entries"):
        structure_of("sum(x*y)", "x[6]", "y[6]", VARIABLES)


@pytest.mark.parametrize("text", ["sum(sin(X @ x)) + sum(tanh(X*x))", "sum(tanh(X*x)) + sum(sin(X @ x))"])
def test_the_first_layer_is_the_largest_function(text):
    assert layer_of(text, "x[2]", X=X)._activation.operation.function == "tanh"


def test_a_variable_for_each_row_rules_out_a_layer():
    assert layer_of("sum(tanh(X @ x + y))", "x[2]", "y[3]", VARIABLES, X=X) is None


def test_a_layers_argument_splits_into_rows_and_a_shared_offset():
    layer = layer_of("sum(tanh(-((X - y) @ x)))", "x[2]", "y[2]", X=X)
    x, y = np.array([2.0, 3]), np.array([5.0, 7])
    by_row, offset = Program([layer._by_row, layer._offset]).run(FLOATS, {layer._points: np.hstack([x, y])[None]})
    assert by_row.ravel().tolist() == (-X @ x).tolist() and offset.item() == y @ x


def work(rows=40, weights=2, units=1, shifts=1, slices=1):
    """For each cell. The shifts widen the gradients, and are not cut into cells."""
    data, sides = np.ones((rows, weights)), (f"x[{weights}, {units}]", f"y[{shifts}]")
    layer = layer_of("sum(tanh(X @ x + sum(y)))", *sides, VARIABLES, X=data)
    return layer.work(slices) / (units * slices**weights)


def test_the_work_of_a_cell_counts_lookups_squares_and_gradients():
    # A row looks up two slices of the offset, squares a gradient of width 3, and forms that from 2 weights.
    assert work() == 40 * (2 + 3**2 + 3 + 2)
    assert work(rows=80) == 2 * work()
    assert work(units=2) - work() == 40 * (3 + 2)
    assert work(slices=2) - work() == 40 * 2
    # At width 10, the 100 products that follow a lookup take as long as two more.
    assert work(shifts=8, slices=2) - work(shifts=8) == 40 * 2 * 3


def test_a_cross_term_is_shared_between_its_ends_by_the_steepest_slope():
    """2 |a b| <= s a^2 + b^2/s, with s = 4. Coordinates 3, 4 and 5 stand for the layer's outputs."""
    layer = layer_of("sum(tanh(X @ x + y))", "x[2]", "y", VARIABLES, X=-X)
    outer = Entries(np.array([0, 4]), np.array([3, 1]), Intervals([-2.0, 1], [1.0, 6]))
    direct, penalties = layer._apart(outer)
    assert dense(direct, 3) == pytest.approx(np.array([np.diag([-1 * 4, -3 * 4, 0])] * 2))
    assert penalties.ravel() == pytest.approx([1 / 4, 3 / 4, 0])


def test_penalties_allow_for_rounding_in_their_sums():
    """Each entry is shared between two ends, and a share takes up to four roundings. See docs/arithmetic.md."""
    places = np.full(10, 3)
    outer = Entries(places, places, Intervals(-np.ones(10), np.ones(10)))
    _, penalties = layer_of("sum(tanh(X @ x))", "x[2]", X=X)._apart(outer)
    assert 10 * (1 + Fraction(2 * 10 + 4, 2**52)) <= penalties.flat[0] < 10 + 1e-12


def test_a_units_bound_is_the_hull_over_its_cells():
    """tanh'' is at least -4 / 27^(1/2), and is positive on a cell whose arguments are all negative."""
    lower, upper = dense(layer_of("sum(tanh(X @ x))", "x[2]", X=X).floor(Entries.joined([]), 4), 2)
    assert upper == pytest.approx(np.zeros((2, 2)), abs=1e-9)
    assert lower == pytest.approx(-4 / 27**0.5 * X.T @ X, rel=0.01)


@pytest.mark.parametrize(("cells_at_once", "lengths"), [(0, [1] * 9), (4, [4, 4, 1]), (20, [9])])
def test_batches_hold_each_cell_once(cells_at_once, lengths, monkeypatch):
    layer = layer_of("sum(tanh(X @ x))", "x[2]", ends=(0, 3), X=X)
    monkeypatch.setattr(layer_module, "_WORK_AT_ONCE", cells_at_once * layer.work(3) // 9)
    batches = list(layer._cells(0, 3))
    assert [batch.shape[0] for batch in batches] == lengths
    corners = np.concatenate([batch.lower[:, :2] for batch in batches])
    assert sorted(corners.round(9).tolist()) == [[i, j] for i in range(3) for j in range(3)]


@pytest.mark.parametrize("ends", [([-np.inf, 0, 0], 1), (0, [np.inf, 1, 1])])
def test_one_unbounded_weight_cannot_be_cut_into_cells(ends):
    with pytest.raises(Unsupported, match="its weights and arguments are bounded"):
        next(layer_of("sum(tanh(X @ x))", "x[2]", ends=ends, X=X)._cells(0, 2))


@pytest.mark.parametrize(("entries", "slices"), [(1, 256), (2**11, 256), (2**12, 128), (2**20, 1)])
def test_an_argument_is_cut_into_as_many_as_256_slices_if_they_fit(entries, slices):
    assert slices_that_fit(Node.start().coordinates(np.arange(entries), MIN)) == slices
