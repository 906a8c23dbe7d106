"""The rules of deviation, order, structure and subdivision, at the edges of what they prove."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from checker_kit import HALF, ONE, ZERO, calls_of, coarsen, task_of
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra.affine import Affine
from certify.checker.rules import deviation, order, structure, subdivision
from certify.checker.rules.deviation import DeviationProof, damped_rate, split_jacobian
from certify.checker.rules.order import OrderProof
from certify.checker.rules.structure import StructureProof
from certify.checker.rules.subdivision import SubdivisionProof, split_axes
from certify.conditions.curvature import Curvature
from certify.conditions.proximal import ProximalRate
from certify.errors import Rejected, Unsupported

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
A, RATE = Curvature("x"), ProximalRate(ONE, ONE)
WHOLE_BOX = SubdivisionProof(".")


@pytest.mark.parametrize("damping", [HALF, 3 * HALF, -HALF])
def test_a_damped_rate_is_that_of_the_worst_scalar_with_this_singular_value(damping):
    eta, least = fmpq(2), fmpq(5)
    worst = max((1 - damping + damping * eta / shifted) ** 2 for shifted in (least, -least))
    assert damped_rate(ProximalRate(eta, damping), least) == worst


@pytest.mark.parametrize("below", [0, 1])
def test_the_least_singular_value_must_exceed_the_deviation(below):
    task = task_of(plane("x^3/6 + 9*x*y"), RATE)
    with pytest.raises(Rejected, match="varying part"):
        DeviationProof(split_jacobian(task)[1] - below).check(task, -fmpq(100))


@pytest.mark.parametrize(("middle", "radius"), [(np.nan, 0), (0, np.inf)])
def test_one_unknown_entry_of_the_jacobian_leaves_the_rate_undecided(monkeypatch, middle, radius):
    jacobian = Affine(np.diag([middle, 1.0])[None, ..., None], np.diag([radius, 0.0])[None])
    monkeypatch.setattr(deviation, "BoxJet", lambda *_: SimpleNamespace(jacobian=jacobian))
    with pytest.raises(Unsupported, match="no finite enclosure"):
        split_jacobian(task_of(plane("x*y"), RATE))


@pytest.mark.parametrize(("module", "proof"), [(order, OrderProof(exact=False)), (subdivision, WHOLE_BOX)])
def test_a_bound_that_is_no_float_rounds_up(monkeypatch, module, proof):
    task = task_of(plane("1.03*x^2/2 - y^2"), A)
    coarsen(monkeypatch, module)
    proof.check(task, ONE)
    with pytest.raises(Rejected):
        proof.check(task, fmpq(21, 20))


def structure_bound(problem, **settings):
    task = task_of(problem, A)
    return float(StructureProof(**settings).bound(task.graph, A, task.region))


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, 4), ({"balance": 2}, 2.5), ({"convex": "constant"}, 0), ({"convex": "none"}, 0)]
)
def test_a_convex_part_keeps_what_cauchy_schwarz_leaves(settings, expected):
    # The first entry of A is at least (3 +- 1)^2, and so 9 (1 - s) - (1/s - 1). Here s is 1/3 times 2^(balance/2).
    region = {"x": [-1, 1], "y": [[2, 4], [0, 0]]}
    bound = structure_bound(Problem("cosh(x @ y) + 9*x[1]^2", "x[2]", "y[2]", region), **settings)
    assert expected - 1e-6 <= bound <= expected


@pytest.mark.parametrize("sign", [1, -1])
def test_the_balance_is_limited_in_both_directions(sign):
    assert structure_bound(plane("x^2"), balance=64 * sign) == pytest.approx(2)
    with pytest.raises(Rejected, match="out of range"):
        structure_bound(plane("x^2"), balance=65 * sign)


@pytest.mark.parametrize("objective", ["x[0]*x[1]*y", "sin(x[0]*y + x[1])"])
def test_unbounded_curvature_is_undecided(objective):
    with pytest.raises(Unsupported, match="no finite bound"):
        structure_bound(Problem(objective, "x[2]", "y"))


def test_structure_needs_a_graph():
    with pytest.raises(Unsupported, match="no graph"):
        StructureProof().check(replace(task_of(plane("x^2"), A), find_graph=None), ZERO)


def test_a_layer_is_cut_into_no_more_slices_than_the_limit(monkeypatch):
    data = {"X": [[-2], [1], [3]]}
    problem = Problem("sum(tanh(X @ W) @ v)", ["W[1, 2]", "v[2]"], "y", {"W": [-1, 1], "v": [-1, 1]}, data)
    monkeypatch.setattr(structure, "_MOST_SLICES", 2)
    assert structure_bound(problem, slices=2) < 0
    with pytest.raises(Rejected, match="this many slices"):
        structure_bound(problem, slices=3)


@pytest.mark.parametrize(("side", "axes"), [([0, 1], [0, 1]), ([0, "inf"], [])])
def test_a_box_is_subdivided_only_if_every_active_side_has_two_ends(side, axes):
    assert split_axes(task_of(plane("x^3*y", region={"x": [0, 1], "y": side}), A)) == axes


def test_the_checker_adds_as_many_cells_as_the_proof_has(monkeypatch):
    # A = xy is at least 0 on [0, 1]^2. A cell's first-order enclosure falls short by the product of its radii.
    monkeypatch.setattr(subdivision, "_SPARE_CELLS", 1)
    WHOLE_BOX.check(task_of(plane("x^3*y/6", side=(0, 1)), A), fmpq(-3, 10))
    monkeypatch.setattr(subdivision, "_SPARE_CELLS", 0)
    with pytest.raises(Rejected, match="not met on every cell"):
        WHOLE_BOX.check(task_of(plane("x^3*y/6", side=(0, 1)), A), fmpq(-3, 10))


def test_a_false_bound_costs_no_more_than_the_spare_cells(monkeypatch):
    monkeypatch.setattr(subdivision, "_SPARE_CELLS", 12)
    calls = calls_of(monkeypatch, subdivision, "bound_cells")
    with pytest.raises(Rejected, match="not met on every cell"):
        WHOLE_BOX.check(task_of(plane("x^3*y/6"), A), fmpq(5))
    assert 0 < sum(len(lower) for _, lower, *_ in calls if len(lower) > 1) <= 12 + 1


@pytest.mark.parametrize(("room", "enclosures"), [(1, 1), (0, 2)])
def test_a_cell_is_enclosed_once_while_there_is_room_to_remember_it(monkeypatch, room, enclosures):
    monkeypatch.setattr(subdivision, "_MOST_REMEMBERED", room)
    calls, task = calls_of(monkeypatch, subdivision, "bound_cells"), task_of(plane("x^3/6"), A)
    for _ in range(2):
        WHOLE_BOX.check(task, fmpq(-2))
    assert len(calls) == enclosures
