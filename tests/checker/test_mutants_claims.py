"""Small changes to checker/ and conditions/ that no other test noticed. Expected values are closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest
from basin_kit import (
    checker_of,
    quiet_floats,  # noqa: F401
)
from checker_kit import vector
from flint import fmpq
from kit import ROOT, plane
from msgspec.structs import replace

import certify
from certify.algebra.affine import Affine
from certify.algebra.enclosure import Enclosure
from certify.algebra.polynomial import Poly
from certify.checker.claim import Ball
from certify.checker.decrease import Expansion
from certify.checker.domain import is_positive_by_form
from certify.checker.geometry import field_at
from certify.checker.grid import CARRIED, OPEN, SPLIT, Grid
from certify.checker.resting import WeakConvexity, is_interior
from certify.checker.rules.budget import Budget
from certify.checker.rules.rows import _Rows, data_sums
from certify.checker.rules.structure import StructureProof
from certify.checker.theorems import mirror_norms
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.contraction import _projects_plainly
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.cycling import Cycling
from certify.checker.theorems.dissipation import Setting
from certify.checker.theorems.dissipation_constants import Constants, Dominant
from certify.checker.theorems.divergence import Divergence, affine_origin
from certify.checker.theorems.envelope import EnvelopeConstants
from certify.checker.theorems.escape_cone import Cone
from certify.checker.theorems.escape_exterior import Exterior
from certify.checker.theorems.faces import touches_region_edge
from certify.checker.theorems.minty import Solution
from certify.checker.theorems.minty_methods import ExtragradientPlus
from certify.checker.theorems.mirror_prox import MirrorProx, least_gain, split_of
from certify.checker.theorems.orbit import PeriodicOrbit, is_crossed
from certify.checker.theorems.ppm import Branch, ProximalPoint
from certify.checker.theorems.stationary import Point, box_around
from certify.checker.theorems.stationary_cells import SmoothBox, magnitude
from certify.checker.transport import MAX_STEPS, carried, steps_to_reach
from certify.checker.witness import Witness
from certify.conditions.curvature import Curvature
from certify.conditions.envelope import CurvatureCap
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.graph import Graph
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps
from certify.provers.search import Search

ONE, HALF = fmpq(1), fmpq(1, 2)
BOWL = plane("x^2/2 - y^2/2", side=None)  # F(z) = z
TWIST = plane("-x^2/2 + 3*x*y + y^2/2", side=None)  # rho = 1, beta = sqrt(10), and alpha = 8 at eta = 2
GDA = Method.of("gda", {"step": HALF})


ORIGIN = vector(0, 0)


@pytest.mark.parametrize(("low", "high", "holds"), [(0, 2, False), (-2, 0, False), (-1, 1, True)])
def test_a_ball_holds_a_box_only_with_its_farthest_corner(low, high, holds):
    assert Ball(ORIGIN, ONE).holds_box(vector(low, 0), vector(high, 0)) == holds


def test_a_prox_is_unique_only_within_the_box():
    domain = WeakConvexity(ONE, everywhere=False).domain(Model(plane("x*y")))
    assert (domain.lower >= -1).all() and (domain.upper <= 1).all()


def test_one_box_on_a_kink_is_enough_to_be_no_interior():
    model, boxes = Model(plane("abs(x) - y^2")), Enclosure(np.array([[1.0, 0], [0, 0]]), np.full((2, 2), 0.1))
    assert is_interior(model, boxes[:1]) and not is_interior(model, boxes)


def test_only_a_method_without_memory_may_land_in_another_cell():
    grid = Grid.of(vector(-1, -1), vector(3, 1), [[SPLIT], [CARRIED, CARRIED + 1]])

    def steps(**settings):
        method = Method.of("gda", {"step": fmpq(9, 10), **settings})
        enclosed, weights = EnclosedSteps(Model(BOWL), method), np.eye(2 * method.slots)
        return steps_to_reach(enclosed, grid, lambda bundle: np.abs(bundle.center[:, 0]) < 0.01, weights)

    assert steps() == 1
    with pytest.raises(Rejected, match="not proved to arrive"):
        steps(momentum=HALF)


def test_a_ring_is_printed_about_its_own_centre():
    ring = Cycling(GDA, None, vector(1, 0), (HALF, fmpq(2))).details()["ring"]
    assert ring == {"center": [1, 0], "radii": [0.5, 2]}


def test_a_field_is_expanded_about_the_centre_and_only_if_polynomial():
    expansion = Expansion(checker_of(plane("x^3/3 - y^2/2")), vector(1, 0))
    assert expansion.jacobian.middle.tolist() == [[2, 0], [0, 1]]
    with pytest.raises(Rejected, match="not a polynomial"):
        Expansion(checker_of(plane("sin(x) - y^2/2")), ORIGIN)
    with pytest.raises(Rejected, match="not one polynomial"):
        Expansion(checker_of(plane("a*x*y", let={"a": {"range": [1, 2]}})), ORIGIN)


def test_the_envelopes_constants_need_the_true_rho():
    claim = EnvelopeConstants(fmpq(2), ONE, fmpq(8))
    assert Search(TWIST).accept(claim).claim.modulus == fmpq(8, 5)
    with pytest.raises(Rejected):
        Search(TWIST).accept(replace(claim, rho=HALF))


def test_a_branch_needs_only_weak_convexity():
    ball, rate = Ball(ORIGIN, ONE), fmpq(2, 5)  # The prox scales squared lengths by 4/10.
    claim = ProximalPoint("any-eta", fmpq(2), ONE, rate, ONE, fmpq(8), domain=ball, stretch=HALF, basin=ball)
    claim = replace(claim, branch=Branch(fmpq(100), ONE, fmpq(4)))
    assert Search(TWIST).accept(claim).claim == claim


def test_a_branch_with_no_room_for_newtons_detours_is_rejected():
    # From the unit ball |F| <= 4, so Newton's path reaches the radius 1 + 4, and its steps 1 + 1.5 * 4.
    ball = Ball(ORIGIN, ONE)
    claim = ProximalPoint("any-eta", fmpq(2), ONE, fmpq(2, 5), ONE, fmpq(8), domain=ball, stretch=HALF, basin=ball)
    assert Search(TWIST).accept(replace(claim, branch=Branch(fmpq(71, 10), ONE, fmpq(4))))
    with pytest.raises(Rejected, match="may leave the branch"):
        Search(TWIST).accept(replace(claim, branch=Branch(fmpq(69, 10), ONE, fmpq(4))))


def local_ppm(center, domain, basin):
    """On the bowl at eta = 1, a step halves z."""
    balls = {"domain": Ball(center, fmpq(domain)), "basin": Ball(center, fmpq(basin))}
    return ProximalPoint("direct", ONE, ONE, fmpq(1, 4), fmpq(0), stretch=fmpq(1, 4), **balls)


def test_a_branch_reaches_as_far_as_the_limit_may_lie():
    # With |F| = 1 the limit is within 3, so an iterate is within 6, where |F| <= 7. Steps may detour by half.
    reach = local_ppm(vector(1, 0), 1, 0).branch_reach(checker_of(BOWL), Branch(ONE, fmpq(0), ONE))
    assert float(reach) == pytest.approx(6 + 1.5 * 7, rel=1e-3)
    # At eta = 2 and the same rate, the limit is within 1.5, and Newton's path is half as long for each unit of F.
    reach = replace(local_ppm(vector(1, 0), 1, 0), eta=fmpq(2)).branch_reach(
        checker_of(BOWL), Branch(ONE, 0 * ONE, ONE)
    )
    assert float(reach) == pytest.approx(3 + 1.5 * 4 / 2, rel=1e-3)


def test_every_box_of_a_limit_must_lie_in_the_domain():
    steps, claim = EnclosedSteps(Model(BOWL), Method.of("ppm", {"eta": ONE})), local_ppm(ORIGIN, 1, 3)
    boxes = Enclosure.point(np.array([[0.0, 0], [2, 0]]))
    assert claim.is_limit(steps, boxes[:1]) and not claim.is_limit(steps, boxes)


def test_one_projection_that_is_averaged_is_not_plain():
    problem = plane("x*y", method={"update": ["h = project(z - F(z)/4)", "z = project((h + z)/2)"]})
    assert _projects_plainly(GDA) and not _projects_plainly(Method.of("custom", {}, problem))


def test_dissipation_needs_eta_above_rho():
    checker = checker_of(TWIST)
    with pytest.raises(Rejected, match="does not exceed rho"):
        setting = Setting(checker.model, Method.of("ppm", {"eta": ONE}))
        setting.require_constants(checker, Constants(curvature=(-ONE, -ONE)), False)


def test_a_small_ball_must_not_be_left_in_one_step():
    stored = certify.Certificate.load(ROOT / "tests" / "certificates" / "constants-on-a-ball.json")
    claim = next(one for one in stored.claims if getattr(one, "local", None) and one.local.spread is None)
    # The solution has x[0] near -0.1, far from this ball of starts.
    moved = replace(claim, solution=Ball((fmpq(1, 100), *claim.solution.center[1:]), fmpq(1, 100)))
    moved = replace(moved, local=replace(claim.local, radius=fmpq(1, 100), reach=claim.local.reach / 2))
    with pytest.raises(Rejected, match="moves the centre too far"):
        Search(stored.problem).accept(moved)


def test_a_solved_form_proves_that_a_rotation_repels():
    claim = Divergence(rule=GDA, every_start=True, solved=True)
    assert checker_of(plane("x*y", side=None)).accept(claim).claim == claim


def test_divergence_limits_its_doublings():
    claim = Divergence(rule=Method.of("gda", {"step": HALF, "momentum": HALF}), doublings=41)
    with pytest.raises(Rejected, match="out of range"):
        checker_of(plane("x*y", side=None)).accept(claim)


def test_a_cubic_is_not_affine_when_a_parameter_ranges():
    with pytest.raises(Rejected, match="not quadratic"):
        affine_origin(checker_of(plane("x^3 + a*x*y", let={"a": {"range": [1, 2]}})))


def test_a_cone_needs_a_ray():
    with pytest.raises(Rejected, match="wrong shape"):
        Cone(vector(1, 1), (), ()).require_escape(checker_of(BOWL), GDA)


def test_a_solutions_radius_allows_for_the_whole_range_of_the_field():
    checker = checker_of(plane("x^2/2 + a*x - y^2/2", let={"a": {"range": [1, 3]}}))
    assert 6 <= Solution(ORIGIN, ONE, (vector(1, 0), vector(0, 1))).least_radius(checker) < fmpq(601, 100)


def test_a_negative_entry_has_a_positive_magnitude():
    assert magnitude(Affine.point(np.array([[[-3.0]]])))[0, 0, 0] == pytest.approx(3)


@pytest.mark.parametrize(("first", "crosses"), [("x + abs(x)/2", True), ("-abs(x)", False)])
def test_the_flow_must_cross_a_polygon_on_every_piece(first, crosses):
    checker = checker_of(certify.Problem(field=[first, "y"], min=["x"], max=["y"]))
    diamond = vector(1, 0), vector(0, 1), vector(-1, 0), vector(0, -1)
    assert is_crossed(SmoothBox(checker, (vector(-2, 2),) * 2), ORIGIN, diamond, 8, inward=True) == crosses


def test_a_simplex_belongs_to_its_own_player():
    problem = certify.Problem("x @ y", ["x[2]"], ["y[2]"], constraints={"x": "simplex", "y": "simplex"})
    assert [(block.indices, block.player) for block in mirror_norms.blocks_of(Model(problem))] == [
        ([0, 1], 0),
        ([2, 3], 1),
    ]


def test_rows_are_measured_from_the_middle_of_their_range():
    assert mirror_norms._from_simplex(Enclosure.point(np.array([[10.0], [10], [10], [12]]))) == pytest.approx(1)


def test_vertices_are_all_visited_even_one_at_a_time(monkeypatch):
    monkeypatch.setattr(mirror_norms, "_ENTRIES_AT_ONCE", 1)
    problem = certify.Problem(
        "(p @ c)*x^2/2", ["x"], ["p[3]"], let={"c": [1, 2, 3]}, constraints={"p": "simplex", "x": [-1, 1]}
    )
    norms = mirror_norms.BlockNorms(Model(problem))
    own = next(place for place, block in enumerate(norms.blocks) if not block.is_simplex)
    assert float(norms.norms[own, own]) == pytest.approx(3)


def test_mirror_prox_gains_and_gap_on_a_box():
    checker = checker_of(plane("x^2/2 - y^2/2", constraints={"x": [-1, 1], "y": [-1, 1]}))
    # The pull 1 and the spare 3/4 combine as resistors in parallel.
    assert least_gain(split_of(checker), (SimpleNamespace(value=ONE),) * 2, (HALF, HALF), HALF) == fmpq(3, 7)
    claim = SimpleNamespace(method=Method.of("mirror-prox", {"step": HALF}))
    assert MirrorProx.gap(claim, checker.model) == 8  # a squared diameter of 8, over twice the step


def test_a_row_is_bounded_by_taylors_theorem():
    [ridge] = data_sums(Model(plane("sum(exp(x + c))", let={"c": list(range(1, 13))})).objective).values()
    rows = _Rows(ridge, Affine(np.array([[[[0.0, 0.1]]]]), np.zeros((1, 1, 1))), 1)
    value, _, error = rows.line(2)
    # For |u| <= 0.1, exp(u) - 1 - u lies in [0, exp(0.1) 0.1^2/2].
    assert error / value == pytest.approx(np.exp(0.1) * 0.1**2 / 4, rel=0.01)
    assert rows.minorant(tangents=True)[2] / value == pytest.approx(0.9, abs=0.005)


def graph_model(monkeypatch, objective):
    monkeypatch.setattr("certify.model.forms.is_plainly_small", lambda problem: False)
    model = Model(plane(objective), 0)
    assert not model.objective.is_expanded
    return model


def test_a_witness_on_a_graph_must_be_where_it_is_defined(monkeypatch):
    model = graph_model(monkeypatch, "log(x) - cosh(y)")
    with pytest.raises(Rejected, match="smooth at the witness"):
        Witness(vector(-1, 0), (ONE,)).ceiling(model, [Curvature("y")])
    with pytest.raises(Rejected, match="on a join"):
        Witness(ORIGIN, (ONE,)).ceiling(graph_model(monkeypatch, "relu(x)^3 - cosh(y)"), [Curvature("y")])
    with pytest.raises(Rejected, match="wrong length"):
        Witness(vector(1, 0), (ONE, ONE)).ceiling(model, [Curvature("y")])


def test_a_witness_on_a_graph_has_the_max_players_sign(monkeypatch):
    model = graph_model(monkeypatch, "x^2 + x*y - 3*cosh(y)")
    assert float(Witness(ORIGIN, (ONE,)).ceiling(model, [Curvature("y")])) == pytest.approx(3)


@pytest.mark.parametrize(("settings", "reason"), [({"balance": 65}, "out of range"), ({"slices": 65}, "this many")])
def test_a_structure_proof_limits_its_settings(settings, reason):
    keys = {"let": {"X": [[1], [2]]}, "region": {"W": (-1, 1), "v": (-1, 1), "y": (-1, 1)}}
    problem = certify.Problem("sum(softplus(tanh(X @ W) @ v)) - y^2", ["W[1,2]", "v[2]"], ["y"], **keys)
    task = Graph.of(problem), Curvature("x"), Model(problem).region
    assert StructureProof(**dict.fromkeys(settings, 2)).bound(*task) < 0
    with pytest.raises(Rejected, match=reason):
        StructureProof(**settings).bound(*task)


def test_a_cap_on_the_hessian_has_no_meaning_for_a_field():
    with pytest.raises(Unsupported):
        CurvatureCap("x").for_field()


def test_a_substitution_is_priced_by_the_digits_of_both_parts():
    poly, image = Poly({(0,) * 200: fmpq(2) ** 600_000}), Poly.generator(0) + fmpq(2) ** 3000
    with pytest.raises(Unsupported, match="size limits"):
        Budget().replace(poly, {0: image})


def test_the_growth_of_extragradient_is_rounded_up():
    claim = ExtragradientPlus(minty=SimpleNamespace(r=0), step=HALF, beta=ONE, damping=ONE, factor=ONE, solution=None)
    assert fmpq(5, 4) <= claim.growth() ** 2 < fmpq(126, 100)


def test_a_path_is_limited_by_its_calls_and_not_its_steps():
    grid = Grid.of(ORIGIN, ORIGIN, [[CARRIED + 2 * MAX_STEPS + 1]])  # A step calls F and the projection.
    with pytest.raises(Rejected, match="too many steps"):
        next(carried(EnclosedSteps(Model(BOWL), GDA), grid, np.eye(2)))


@pytest.mark.parametrize("change", [{"others": fmpq(0)}, {"period": 0}, {"leading": (0, -1)}])
def test_an_exterior_needs_every_number_in_range(change):
    with pytest.raises(Rejected, match="out of range|no such coordinate"):
        replace(Exterior(fmpq(2), (0,)), **change).require_escape(checker_of(BOWL), GDA)


def test_an_exterior_in_norm_needs_a_field_that_grows():
    with pytest.raises(Unsupported, match="not constant"):
        Exterior(fmpq(2), (0, 1), floor=ONE).require_escape(Search(plane("x - y", side=None)).checker, GDA)


def test_the_matrix_form_counts_the_memory_in_its_state(monkeypatch):
    monkeypatch.setattr("certify.checker.theorems.dissipation.MOST_STATE", 3)
    setting = Setting(Model(BOWL), Method.of("gda", {"step": HALF, "momentum": HALF}))
    with pytest.raises(Rejected, match="too large"):
        setting.matrix_space  # noqa: B018


def test_dominance_needs_eta_strictly_above_rho():
    with pytest.raises(Rejected, match="eta is not above"):
        Constants(curvature=(-ONE, -ONE), beta=ONE, dominance=(Dominant(eta=ONE, alpha=ONE),)).check_fields()


def test_cells_cannot_lead_to_a_basin_that_is_only_assumed():
    with pytest.raises(Rejected, match="no ball to lead to"):
        Convergence(local_ppm(ORIGIN, 1, 1)).goal(Model(plane("x^2/2 - x^4/100 - y^2/2")))


def test_a_box_is_covered_only_if_it_meets_no_open_cell():
    grid = Grid.of(vector(0, 0), vector(8, 8), [[SPLIT], [OPEN, CARRIED]])
    assert grid.covers_box(vector(5, 1), vector(7, 2)) and not grid.covers_box(vector(3, 1), vector(7, 2))


@pytest.mark.parametrize(("center", "inside"), [(0, True), (2, False)])
def test_a_point_in_the_hole_is_inside_every_edge(center, inside):
    hole = SimpleNamespace(center=ORIGIN, inner=(vector(1, 0), vector(0, 1), vector(-1, 0), vector(0, -1)))
    assert PeriodicOrbit._is_in_hole(hole, Point(vector(center, 0), fmpq(0))) == inside


def test_an_inexact_solution_costs_what_youngs_inequality_says():
    assert Solution(ORIGIN, fmpq(6)).offset(fmpq(3)) == 3  # the greatest value of 6 t - 3 t^2


def test_a_box_must_stay_within_floats():
    with pytest.raises(Rejected, match="beyond the range of floats"):
        box_around(Model(BOWL), ORIGIN, fmpq(10) ** 400)


def test_one_entry_of_the_field_that_overflows_is_enough_to_reject():
    with pytest.raises(Rejected, match="no finite enclosure"):
        field_at(checker_of(plane("1e308*x^2 - y^2", side=None)), vector(1, 0))


def test_an_odd_factor_spoils_positivity_by_form():
    ring, (x, y) = Model(BOWL).ring, map(Poly.generator, range(2))
    assert is_positive_by_form(ring, 1 + x * x * y * y) and not is_positive_by_form(ring, 1 + x * x * y)


@pytest.mark.parametrize("first_layer", ["X @ W", "c*(X @ W)"])
def test_slices_charge_the_coupling_to_both_layers(first_layer):
    keys = {"let": {"X": [[1], [2]], "c": [1, 1]}, "region": dict.fromkeys("Wvy", (-0.01, 0.01))}
    problem = certify.Problem(f"sum(tanh({first_layer}) @ v) - 3*sumsq(v) - y^2", ["W[1,2]", "v[2]"], ["y"], **keys)
    # At 0, each unit's Hessian is [[0, 3], [3, -6]].
    assert StructureProof(slices=2).bound(Graph.of(problem), Curvature("x"), Model(problem).region) <= -3 - fmpq(
        424, 100
    )


def test_one_end_of_the_region_is_enough_for_a_face_to_touch_it():
    model, narrower = (Model(plane("x*y", constraints={"x": [-1, 1], "y": [-1, top]})) for top in (2, 1))
    faces = (SimpleNamespace(ends=ends) for ends in ([(0, 1)], [(0, 1), (1, 1)]))
    assert [touches_region_edge(model, narrower.feasible_box, face) for face in faces] == [False, True]


def test_alpha_has_no_witness_once_eta_is_below_rho_elsewhere():
    # At 0, alpha_x is 1/eta. At y = 1 the curvature in y is -12.
    claim = Bound("alpha_x", eta=ONE, upper=fmpq(2), witness=Witness(ORIGIN, (ONE,)))
    with pytest.raises(Rejected, match="eta does not exceed rho"):
        checker_of(plane("x*y + y^4")).accept(claim)
