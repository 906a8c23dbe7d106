"""Claims about the envelope, weak Minty and the ODEs, each accepted and rejected on either side of a closed form."""

import pytest
from checker_kit import accept, reject
from flint import fmpq as Q
from kit import plane
from msgspec.structs import replace

import certify
from certify.checker.checker import Checker
from certify.checker.claim import Ball
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.envelope import ConvexEnvelope, EnvelopeConstants
from certify.checker.theorems.minty import MintyBound, Solution, outside
from certify.checker.theorems.ode import OdeBasin
from certify.checker.theorems.one_sided import OneSided, envelope_constants
from certify.checker.witness import Witness
from certify.errors import Rejected
from certify.model.model import Model
from certify.provers.search import Search

ZERO, ONE, HALF, HAIR = Q(0), Q(1), Q(1, 2), Q(1, 10**40)
ORIGIN, IDENTITY = (ZERO, ZERO), ((ONE, ZERO), (ZERO, ONE))
ROUND = plane("x^2/2 - y^2/2")  # F(z) = z, so rho = -1 and alpha = 1


@pytest.mark.parametrize(("eta", "rho", "smoothness"), [(5, 3, Q(15, 2)), (5, 2, 5), (5, -9, 5)])
def test_the_smoothness_is_the_greatest_curvature_of_a_moreau_envelope(eta, rho, smoothness):
    """That of c x^2/2 is eta c/(eta + c). Its size is greatest at c = -rho, or as c grows."""
    eta, rho, alpha = Q(eta), Q(rho), Q(20)  # so the modulus is 4
    assert EnvelopeConstants(eta, rho).smoothness == smoothness
    assert envelope_constants(eta, rho, alpha) == (smoothness, Q(smoothness) / 4)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rho": ONE}, "does not exceed"),
        ({"eta": ZERO}, "does not exceed"),
        ({"alpha": ZERO}, "alpha is not positive"),
        ({"alpha": Q(11, 10)}, "no proof that S_x"),
    ],
)
def test_the_constants_of_the_envelope_are_rejected_for_the_one_hypothesis_that_fails(changes, reason):
    claim = EnvelopeConstants(ONE, -ONE, ONE)
    accept(ROUND, claim)
    reject(ROUND, replace(claim, **changes), reason)


@pytest.mark.parametrize("claim", [EnvelopeConstants(ONE, ZERO), ConvexEnvelope(ONE, ONE)])
def test_only_an_objective_without_constraints_has_this_envelope(claim):
    accept(ROUND, claim)
    reject(certify.Problem(field=["x", "y"], min=["x"], max=["y"]), claim, "has no envelope")
    reject(plane("x^2/2 - y^2/2", constraints={"x": [0, 1]}), claim, "constraints change")


def test_eta_exceeds_rho_on_the_whole_box_around_the_region():
    """A = -x y is at least -1/2 on the disc, and reaches -1 at two corners of the box."""
    search = Search(plane("-x^3*y/6", region={"x": [-1, 1], "y": [-1, 1], "where": ["x^2 + y^2 <= 1"]}))
    search.accept(EnvelopeConstants(1 + HAIR, Q(3, 4)))
    with pytest.raises(Rejected, match="strictly"):
        Checker(search.model, search.checker.lemmas.values()).accept(EnvelopeConstants(ONE, Q(3, 4)))


@pytest.mark.parametrize("with_lemmas", [False, True])
def test_a_witness_bounds_alpha_only_if_eta_is_not_seen_to_be_below_rho(with_lemmas):
    """C = y reaches -1, while at the witness it is 1."""
    search = Search(plane("x^2/2 - y^3/6"))
    search.accept(Bound("rho", upper=ONE))
    checker = Checker(search.model, search.checker.lemmas.values() if with_lemmas else ())
    claim = Bound("alpha_x", eta=Q(2), upper=Q(2), witness=Witness((ZERO, ONE), (ONE,)))
    checker.accept(claim)
    with pytest.raises(Rejected, match="alpha is undefined"):
        checker.accept(replace(claim, eta=HALF))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_radius_of_a_solution_is_twice_the_longest_newton_step(sign):
    problem = plane(f"({sign})*((x - a)^2 - y^2)/2", (-9, 9), let={"a": {"range": [1, 3]}})
    solution = Solution(ORIGIN, ONE, ((Q(sign), ZERO), (ZERO, Q(sign))))
    assert 6 <= solution.least_radius(Checker(Model(problem))) < 6 + Q(1, 10**9)


def test_weak_minty_pays_for_the_error_in_the_solution():
    """With e = epsilon = 1/10, it needs |z|^2 - 1/40 >= (1/10 - r) |z|^2 for |z| >= 1/2. So r >= -4/5."""
    claim = MintyBound("minty", solution=Solution(ORIGIN, Q(1, 10), IDENTITY), near=HALF, allowance=Q(1, 10))
    accept(ROUND, replace(claim, upper=Q(-75, 100)))
    reject(ROUND, replace(claim, upper=Q(-85, 100)), "no proof")


def test_the_region_outside_a_ball_leaves_out_that_ball_and_not_its_mirror_image():
    model, centre = Model(ROUND), (HALF, Q(1, 4))
    (margin,) = outside(model.region, Ball(centre, Q(1, 4))).where
    assert model.value_at(margin, centre)[1] < 0 < model.value_at(margin, (-HALF, -Q(1, 4)))[0]


def test_the_level_of_an_ode_basin_is_reached_inside_its_domain():
    """V = |z|^2 is 0.49^2 = 0.2401 where the outer fiftieth of the domain begins."""
    claim = OdeBasin("gda", Q(1, 10), HALF, Ball(ORIGIN, HALF), Q(22, 100), Ball(ORIGIN, Q(1, 4)))
    accept(ROUND, claim)
    reject(ROUND, replace(claim, level=Q(26, 100)), "no proof")


def test_the_factor_of_one_sided_ppm_is_set_by_the_least_eigenvalue_of_its_descent():
    """With l = 1, kappa = 2, tau = 1/20 and sigma = 1, V falls by 33/800 p^2 - p q/5 + q^2/2."""
    claim = OneSided("y", ONE, ZERO, ONE, Q(1, 20), ONE, Q(50))
    # The least eigenvalue is (433 - sqrt(367^2 + 160^2))/1600, which is 1/49.02...
    accept(ROUND, replace(claim, factor=Q(491, 10)))
    reject(ROUND, replace(claim, factor=Q(49)), "do not give the stated bound")
