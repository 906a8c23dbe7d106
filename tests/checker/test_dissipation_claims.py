"""The dissipation theorem and the deviation rule accept true claims, written out by hand, and reject false ones."""

import numpy as np
import pytest
from checker_kit import with_constants, with_local
from flint import fmpq as Q
from kit import ROOT, plane
from msgspec.structs import replace

import certify
from certify.algebra.enclosure import Enclosure
from certify.algebra.norms import is_definite_throughout, norm_above
from certify.checker.claim import Ball
from certify.checker.rules.deviation import DeviationProof
from certify.checker.theorems.dissipation import Dissipation, Local
from certify.checker.theorems.dissipation_constants import Constants, Dominant, InBand, InDisc
from certify.conditions.curvature import Curvature
from certify.conditions.proximal import ProximalRate
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.provers.search import Search

S, ONE, TWO = Q(1, 10), Q(1), Q(2)
TEXT = "x^2 + 3*x*y - y^2"  # mu = 2 and beta = sqrt(13)
FREE, BOXED, KINKED = plane(TEXT, side=None), plane(TEXT), plane(TEXT + " + abs(x)", side=None)
CONSTRAINED = plane(TEXT, side=None, constraints={"x": [1, 2], "y": [1, 2]})
CONSTANTS = Constants((TWO, TWO), Q(4))
FIRM = {"cycle x 0 1": 2 * S, "cycle y 0 1": 2 * S}
MONOTONE = {"monotone 0 1": 2 * S, "lipschitz 0 1": S**2}

GDA = Dissipation(Method.of("gda", {"step": S}), Q(76, 100), CONSTANTS, MONOTONE | FIRM)
DISC = replace(
    GDA, rate=Q(73, 100), constants=Constants(discs=(InDisc(S, Q(27, 10)),)), decrease={"disc1 0 1": S} | FIRM
)
BAND = replace(GDA, constants=replace(CONSTANTS, bands=(InBand((TWO, TWO), (ONE, ONE), Q(3)),)))
EGM = Dissipation(
    Method.of("egm", {"step": S}),
    Q(73, 100),
    CONSTANTS,
    {"monotone 0 2": 2 * S, "lipschitz 1 2": S**2, "cycle x 0 1 2": 2 * S, "cycle y 0 1 2": 2 * S},
)
PPM = Dissipation(Method.of("ppm", {"eta": TWO}), Q(1, 4), Constants((TWO, TWO)), {"prox monotone 0 1": Q(1, 2)})
DOUBLED = {name: 2 * value for name, value in GDA.decrease.items()}
SCALED = replace(GDA, decrease=DOUBLED, lyapunov=((2.0, 0.0), (0.0, 2.0)), overshoot=TWO)
MATRIX = replace(SCALED, rate=Q(74, 100), constants=Constants(), decrease={}, form="matrix", overshoot=Q(21, 10))
ORIGIN = Ball((Q(0), Q(0)), Q(1, 1000))
NEAR = replace(GDA, solution=ORIGIN, local=Local(ONE, ONE))
# The extrapolation is within 1 + s beta = 7/5 times the iterate's distance.
EXCURSIONS = {}, {"lipschitz 0 1": Q(7, 200)}, EGM.decrease
NEAR_EGM = replace(EGM, solution=ORIGIN, local=Local(Q(7, 10), ONE, Q(49, 25), EXCURSIONS))


def accept(problem, claim):
    return Search(Model(problem), time_limit=1.9).accept(claim)


def custom(update, memory=None, text=TEXT, **keys):
    """The problem, and GDA's claim made of this rule."""
    problem = plane(text, **{"side": None} | keys, method={"update": update, "memory": memory or {}})
    return problem, replace(GDA, method=Method.of("custom", {}, problem), decrease=MONOTONE)


@pytest.mark.parametrize(
    ("problem", "claim"),
    [
        *((problem, claim) for problem in (FREE, KINKED, CONSTRAINED) for claim in (GDA, DISC, BAND, EGM, PPM, SCALED)),
        (FREE, MATRIX),
        (FREE, replace(GDA, solution=ORIGIN)),
        (BOXED, NEAR),
        (BOXED, NEAR_EGM),
        custom(["z = z - F(z)/10"]),
    ],
)
def test_true_claims_are_accepted(problem, claim):
    accept(problem, claim)
    assert "converges" in claim.describe(Model(problem)) and claim.argument().count("$") % 2 == 0


def test_the_sentence_names_the_step_that_was_proved():
    assert GDA.describe(Model(KINKED)).startswith("proximal GDA with step = 0.1 converges to the one KKT point")
    assert "from every feasible start" in GDA.describe(Model(CONSTRAINED))


SIMPLEX = certify.Problem("sumsq(x) - 9*sum(x)^2 - y^2", ["x[2]"], ["y"], constraints={"x": "simplex"})


@pytest.mark.parametrize(
    ("problem", "claim", "reason"),
    [
        (FREE, replace(GDA, rate=Q(75, 100)), "do not give this rate"),
        (FREE, replace(GDA, rate=ONE), "not in"),
        (CONSTRAINED, replace(GDA, decrease=MONOTONE), "do not give this rate"),
        (FREE, replace(GDA, decrease=GDA.decrease | {"monotone 0 2": S}), "no inequality"),
        (FREE, replace(GDA, decrease=GDA.decrease | {"cycle x 0 1": -S}), "negative"),
        (FREE, replace(GDA, method=Method("gda", {"step": S}, ("z = z - F(z)/10",))), "not that of gda"),
        (FREE, replace(GDA, method=Method.of("gda", {"step": S, "batch": TWO})), "exact gradients"),
        (FREE, replace(GDA, method=Method.of("adam", {})), "linear rule"),
        (FREE, replace(GDA, history=-1), "V holds"),
        (FREE, replace(GDA, overshoot=Q(1, 2)), "no overshoot"),
        (FREE, with_constants(GDA, curvature=(Q(3), TWO)), "no proof that A"),
        (FREE, with_constants(GDA, curvature=(TWO, Q(3))), "no proof that C"),
        (FREE, with_constants(GDA, beta=Q(3)), "Hessian"),
        (FREE, with_constants(DISC, discs=(InDisc(S, Q(28, 10)),)), "no proof"),
        (FREE, with_constants(GDA, discs=(InDisc(-S, Q(-99)),)), "not positive"),
        (FREE, with_constants(GDA, bands=(InBand((TWO, TWO), (ONE, ONE), Q(29, 10)),)), "no proof"),
        (FREE, with_constants(GDA, bands=(InBand((TWO, TWO), (ONE, TWO), Q(3)),)), "no proof"),
        (FREE, with_constants(GDA, bands=(InBand((TWO, TWO), (ONE, Q(0)), Q(3)),)), "not positive"),
        (FREE, with_constants(GDA, dominance=(Dominant(TWO, Q(5)),)), "no proof that S_x"),
        (FREE, with_constants(GDA, dominance=(Dominant(ONE, Q(-2)),)), "eta is not above"),
        (CONSTRAINED, with_constants(GDA, dominance=(Dominant(TWO, ONE),)), "boundary"),
        (plane("x^2 + x^4/24 - y^2"), GDA, "Hessian"),  # a region does not vouch for the whole space
        (SIMPLEX, GDA, "no proof that A"),
        (SIMPLEX, with_constants(GDA, curvature=(Q(3), TWO), across=Q(9)), "along the simplices"),
        (KINKED, replace(EGM, rate=Q(72, 100)), "do not give this rate"),
        (KINKED, replace(EGM, decrease={key.replace("0 1 2", "0 2 1"): v for key, v in EGM.decrease.items()}), "rate"),
        (KINKED, replace(PPM, rate=Q(24, 100)), "do not give this rate"),
        (plane("x^2 - y^2 - abs(x)", side=None), PPM, "not proved continuous"),
        (FREE, replace(SCALED, overshoot=Q(19, 10)), "this overshoot"),
        (FREE, replace(GDA, lyapunov=((0.0, 0.0), (0.0, 0.0)), decrease={}), "bound the squared distance"),
        (FREE, replace(SCALED, lyapunov=((2.0,),)), "wrong shape"),
        (FREE, replace(SCALED, lyapunov=((np.nan, 0.0), (0.0, 2.0))), "not finite"),
        (FREE, replace(MATRIX, rate=Q(72, 100)), "do not give this rate"),
        (FREE, replace(MATRIX, overshoot=Q(19, 10)), "this overshoot"),
        (CONSTRAINED, MATRIX, "do not give this rate"),
        (plane(TEXT + " + sin(x)", side=None), MATRIX, "do not give this rate"),
        (plane(TEXT + " + x^4", side=None), MATRIX, "no finite enclosure"),
        (plane("a*x^2 + 3*x*y - y^2", side=None, let={"a": {"range": [0, 1]}}), MATRIX, "do not give this rate"),
        (BOXED, replace(MATRIX, solution=ORIGIN, local=NEAR.local), "only the scalar form"),
        (plane(TEXT + " + x", side=None), replace(GDA, solution=ORIGIN), "in its ball"),
        (CONSTRAINED, replace(GDA, solution=ORIGIN), "not located"),
        (BOXED, replace(NEAR, solution=None), "does not hold the solution"),
        (BOXED, with_local(NEAR, radius=TWO), "may leave"),
        (BOXED, with_local(NEAR, radius=TWO, reach=TWO), "leaves the region"),
        (plane(TEXT + " + abs(x - 1/2)"), NEAR, "kink"),
        (plane(TEXT + " + 3*x/2"), replace(NEAR, solution=replace(ORIGIN, radius=ONE)), "moves the centre"),
        (BOXED, replace(EGM, solution=ORIGIN, local=NEAR.local), "nothing keeps"),
        (BOXED, with_local(NEAR_EGM, radius=Q(72, 100)), "may leave"),
        (BOXED, with_local(NEAR_EGM, spread=Q(3, 2)), "not bounded by V"),
        (BOXED, with_local(NEAR_EGM, excursions=EXCURSIONS[:1]), "malformed"),
        (BOXED, replace(PPM, solution=ORIGIN, local=NEAR.local), "must be explicit"),
        (*custom(["z = z/2"]), "does not rest"),
        (*custom(["z = z - F(z)/10"], constraints={"x": [1, 2]}), "does not rest at a KKT point"),
        (*custom(["z = project(z - F(z)/10)"], text=TEXT + " + abs(x)"), "kinks"),
        (*custom(["z = project(z - F(z)/10, 1/5)"], text=TEXT + " + abs(x)"), "does not rest at a KKT point"),
    ],
)
def test_false_claims_are_rejected(problem, claim, reason):
    with pytest.raises(Rejected, match=reason):
        accept(problem, claim)


def test_constants_on_the_feasible_set_do_not_serve_a_method_that_calls_f_outside_it():
    rule = ["g = F(2*z - w)", "w = z", "z = project(z - F(z)/10)"]
    problem, claim = custom(rule, {"w": "z", "g": "F(z)"}, "x^2 + x^4/24 - y^2", constraints={"x": [-1, 1]})
    decrease = {name.replace("0 1", "0 2"): value for name, value in MONOTONE.items()} | FIRM
    with pytest.raises(Rejected, match="Hessian"):
        accept(problem, replace(claim, decrease=decrease))
    problem, claim = custom(
        ["g = F((z + w)/2)", *rule[1:]], {"w": "z", "g": "F(z)"}, "x^2 + x^4/24 - y^2", constraints={"x": [-1, 1]}
    )
    accept(problem, replace(claim, decrease=decrease))


def test_momentum_against_a_constraint_has_no_overshoot():
    certificate = certify.Certificate.load(ROOT / "tests" / "certificates" / "dissipation-momentum.json")
    (claim,), problem = certificate.claims, certificate.problem
    assert claim.terms(Model(problem)).rate is None
    with pytest.raises(Rejected, match="does not start at rest"):
        accept(problem, replace(claim, overshoot=Q(10**9)))


def test_the_deviation_rule():
    # eta I + J0 = [[7, 12], [-12, 7]] has the singular value sqrt(193) > 13.89, and the diagonal varies by 3.
    model = Model(plane("x^4/2 + 12*x*y - y^4/2"))
    (task,) = model.tasks(ProximalRate(Q(4), ONE), model.region)
    DeviationProof(Q(1389, 100)).check(task, -Q(135, 1000))
    for least, rate in ((Q(1389, 100), Q(134, 1000)), (Q(139, 10), ONE), (Q(3), Q(10**9)), (Q(-20), ONE)):
        with pytest.raises(Rejected):
            DeviationProof(least).check(task, -rate)
    for condition in (Curvature("x"), ProximalRate(Q(4), ONE, ((ONE, Q(0)), (Q(0), Q(99))))):
        with pytest.raises(certify.errors.Unsupported):
            DeviationProof(Q(13)).check(model.tasks(condition, model.region)[0], -ONE)


@pytest.mark.parametrize("seed", range(5))
def test_bounds_on_large_matrices(seed):
    random = np.random.default_rng(seed)
    sizes = random.uniform(0, 1, (7, 9)) ** 8
    assert np.linalg.norm(sizes, 2) <= norm_above(sizes) <= 1.05 * np.linalg.norm(sizes, 2)
    gram = sizes @ sizes.T
    gram = (gram + gram.T) / 2
    least = np.linalg.eigvalsh(gram)[0]
    assert is_definite_throughout(Enclosure.point(gram - 0.99 * least * np.eye(7)))
    assert not is_definite_throughout(Enclosure.point(gram - 1.01 * least * np.eye(7)))
    assert not is_definite_throughout(Enclosure(gram, 1.01 * least * np.eye(7)))
    assert not is_definite_throughout(Enclosure(gram, np.full((7, 7), np.nan)))
