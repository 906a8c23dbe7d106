"""The Lipschitz bounds in the norms of a mirror step, against exact values, and the work that they may take."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from basin_kit import quiet_floats  # noqa: F401
from flint import fmpq as Q
from kit import plane
from monotone_kit import SHIFTED, game

import certify
from certify.algebra.enclosure import Enclosure
from certify.checker.theorems import mirror_norms
from certify.checker.theorems.mirror_norms import BlockNorms
from certify.errors import Rejected
from certify.model.graph import GraphField
from certify.model.model import Model


def norms_of(problem):
    return BlockNorms(Model(problem))


def exact_norm(payoffs):
    """Between the extreme directions (e_i - e_j)/2 and (e_k - e_l)/2."""
    rows, columns = (list(product(range(length), repeat=2)) for length in np.shape(payoffs))
    corners = (payoffs[i][a] - payoffs[i][b] - payoffs[j][a] + payoffs[j][b] for i, j in rows for a, b in columns)
    return max(corners) / 4


def test_the_norm_between_simplices_is_that_of_the_worst_pair_of_rows():
    payoffs = [[0, 0, 0, 0], [5, -3, 1, 0], [-2, 7, 0, 1]]
    norms = norms_of(game(payoffs)).norms
    assert exact_norm(payoffs) <= min(norms[0, 1], norms[1, 0])
    assert norms == pytest.approx(exact_norm(payoffs) * np.array([[0, 1], [1, 0]]))


@pytest.mark.parametrize("transposed", [False, True])
def test_rows_are_paired_along_the_shorter_side_if_the_work_allows(transposed):
    """Pairing two rows of five entries takes 20 operations. Without it, their common slope counts too."""
    payoffs = np.array([[0, 1, 2, 3, 8], [0, 1, 2, 3, 4]])
    block = Enclosure.point(payoffs.T if transposed else payoffs)
    assert mirror_norms._between_simplices(block, 20) == pytest.approx(exact_norm(payoffs))
    assert mirror_norms._between_simplices(block, 19) == pytest.approx((8 + 8) / 4)


def test_the_pairs_of_simplices_share_half_of_the_work(monkeypatch):
    """Rock, paper, scissors has the norm 3/4, which takes 27 operations. A third simplex makes nine pairs."""
    simplices = dict.fromkeys("pqr", "simplex")
    problem = certify.Problem("p @ A @ q", ["p[3]"], ["q[3]", "r[3]"], let={"A": SHIFTED}, constraints=simplices)
    for limit, norm in ((2 * 9 * 27, 0.75), (2 * 9 * 27 - 1, 1)):
        monkeypatch.setattr(mirror_norms, "MOST_OPERATIONS", limit)
        assert norms_of(problem).norms[0, 1] == pytest.approx(norm)


def test_the_range_of_a_row_allows_for_the_rounding_of_its_difference():
    for row in np.random.default_rng(0).normal(size=(30, 1, 2)):
        block = Enclosure.point(row)
        low, high = block.ends()
        assert mirror_norms._between_simplices(block, 0) >= (Fraction(high.max()) - Fraction(low.min())) / 2


def test_one_pair_of_rows_whose_difference_overflows_leaves_no_bound():
    block = Enclosure.point(np.outer([1e308, 0, -1e308], np.ones(3)))
    assert mirror_norms._between_simplices(block, 27) == np.inf


@pytest.mark.parametrize("steps", [(Q(1, 4), Q(9)), (Q(9), Q(1, 4))])
def test_two_steps_scale_a_coupling_by_their_geometric_mean(steps):
    assert 3 <= norms_of(plane("2*x*y")).times(steps) < 3 + Q(1, 10**9)


def test_a_ratio_of_steps_that_underflows_still_counts():
    assert norms_of(plane("1e140*x*y")).times((Q(1, 10**165), Q(10**165))) >= 10**140


@pytest.mark.parametrize(
    ("objective", "reason"),
    [("x^4 + x*y", "no finite enclosure"), ("(1 + x - x)*relu(x) + x*y", "could not be told apart")],
)
def test_a_jacobian_that_cannot_be_enclosed_is_refused(objective, reason):
    with pytest.raises(Rejected, match=reason):
        norms_of(plane(objective, side=None))


def test_one_unknown_entry_of_the_jacobian_is_enough_to_refuse_it(monkeypatch):
    monkeypatch.setattr(GraphField, "enclose_jacobian", lambda *_: Enclosure.point([[[np.nan, 1], [-1, 0]]]))
    with pytest.raises(Rejected, match="no finite enclosure"):
        norms_of(plane("x*y"))


def reweighted(objective, size=2, **keys):
    constraints = {"w": [-1, 1], "p": "simplex"}
    return certify.Problem(objective, [f"w[{size}]"], ["p[2]"], constraints=constraints, **keys)


@pytest.mark.parametrize(
    ("objective", "curvature"),
    [
        ("(p[0] + p[1])*sumsq(w)", 2),
        ("(p[0] + p[1])*sin(w[0])", 1),
        ("(p[0] + p[1])*sumsq(w) + p[0]^2*w[0]", 2),
    ],
)
def test_a_jacobian_that_is_affine_in_a_simplex_is_bounded_at_its_vertices(objective, curvature):
    """On the box around the simplex, the weights could add up to 2."""
    assert 0.8 * curvature <= norms_of(reweighted(objective)).norms[1, 1] <= 1.001 * curvature


@pytest.mark.parametrize("rest", ["", " + p[0]*w[0]"])
def test_a_jacobian_that_is_greatest_between_the_vertices_is_not_bounded_at_them(rest):
    assert norms_of(reweighted("4*p[0]*p[1]*sumsq(w)" + rest)).norms[1, 1] >= 2


def test_holding_the_simplices_leaves_the_jacobian_of_the_other_variables():
    objective = "p[0]*(sumsq(w) + 3*w[0]*y - 5*y^2) + p[1]*w[1]*y"
    model = Model(certify.Problem(objective, ["p[2]", "w[2]"], ["y"], constraints={"p": "simplex"}))
    graph, order = mirror_norms._restricted(model, model.graph, [2, 3, 4])
    (jacobian,) = GraphField(graph).jacobians(np.array([[0.5, 0.25, 7, 8, 9]])[:, order])
    assert jacobian == pytest.approx(np.array([[1, 0, 1.5], [0, 1, 0.25], [-1.5, -0.25, 5]]))


@pytest.mark.parametrize("field_cost", [0, 1000])
@pytest.mark.parametrize("size", [2, 5])
def test_the_work_counts_the_whole_jacobian_and_a_norm_at_each_vertex(monkeypatch, field_cost, size):
    """Each of two vertices has its coordinates written out, its field evaluated, and a dense norm taken."""
    monkeypatch.setattr(GraphField, "cost", field_cost)
    least = 3 * field_cost + (size + 2) ** 2 + 2 * (size + 2) + 2 * size**3
    assert least <= norms_of(reweighted("(p[0] + 2*p[1])*sumsq(w)", size)).cost <= 2 * least
