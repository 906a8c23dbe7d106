"""Each stage of an enclosed step allows for its own roundings, as docs/arithmetic.md says: n + 4 units for n of them.

The allowances of the layers below would hide a missing one. So the module under test is given a far coarser unit.
"""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from flint import fmpq
from kit import plane

import certify
from certify.algebra import affine
from certify.algebra.affine import Affine
from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric
from certify.checker import transport
from certify.checker.transport import Bundle, CarriedCells
from certify.conditions.curvature import Curvature
from certify.methods.method import Method
from certify.model import jets, projection, stepping
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps, Image, ProxDomain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
UNIT = 2.0**-30


@pytest.fixture
def coarse(monkeypatch):
    def pad(radius, size, operations):
        return radius + (radius + size) * ((operations + 4) * UNIT) + affine.TINY

    return lambda module: monkeypatch.setattr(module, "pad", pad)


def allowance(*roundings):
    """In units, for stages with these numbers of roundings. It is a little less, for those of the test itself."""
    return sum(count + 4 for count in roundings) - 0.01


def excess(found, exact):
    """The least share, in units, by which the entries exceed the exact value."""
    return (np.min(found / exact) - 1) / UNIT


def test_an_image_allows_for_the_sum_over_a_row(coarse):
    coarse(stepping)
    image = Image(Enclosure.point(np.zeros((1, 5))), Enclosure.point(-np.ones((1, 5, 5))))
    assert excess(image.over(np.ones((1, 5))).radius, 5) >= allowance(6)


def test_a_weighted_sum_allows_for_its_weights_products_and_additions(coarse):
    coarse(stepping)
    total = stepping._weighted_sum([np.array([1.0]), np.array([-1.0])] * 3, [Enclosure.point([1.0])] * 6)
    assert total.middle == 0 and total.radius / (6 * UNIT) >= allowance(7)


def test_the_unknown_part_of_an_early_call_allows_for_both_of_its_products(coarse):
    """The first of three slopes is only known to lie in [-1, 1], and the others are the identity."""
    coarse(stepping)
    problem = plane("x*y", method={"update": ["z = F(F(F(z)))"]})
    steps, identity = EnclosedSteps(Model(problem), Method.of("custom", {}, problem)), np.eye(2)[None]
    slopes = iter([Enclosure(0 * identity, identity), Enclosure.point(identity), Enclosure.point(identity)])
    steps.model.field = SimpleNamespace(enclose=Enclosure.between, enclose_jacobian=lambda *_: next(slopes))
    found = steps.step(Enclosure.point(np.zeros((1, 2)))).jacobian
    assert excess(found.radius[0].diagonal(), 1) >= allowance(3, 3)


def reach_of_prox(center, radius):
    """The half-width of the box that must lie in the domain, where eta/(eta - rho) is 4/3."""
    asked = []

    class Watched(ProxDomain):
        def holds(self, boxes):
            asked.append(boxes)
            return super().holds(boxes)

    domain = Watched(fmpq(1), np.full(2, -np.inf), np.full(2, np.inf))
    steps = EnclosedSteps(Model(plane("x^2 - y^2")), Method.of("ppm", {"eta": fmpq(4)}), domain)
    steps.step(Enclosure(np.array([center], float), np.array([radius], float)))
    return asked[0].radius.min()


def test_a_prox_reaches_as_far_as_strong_monotonicity_allows(coarse):
    coarse(stepping)
    assert allowance(1) <= excess(reach_of_prox([3, 6], [3, 4]), 20 / 3) < 20


def test_the_modulus_of_a_prox_is_rounded_up(monkeypatch):
    monkeypatch.setattr(affine, "EPSILON", 0.0)
    assert Fraction(reach_of_prox([0, 0], [1, 0])) >= Fraction(4, 3)


@pytest.mark.parametrize("entry", [0, 1])
def test_the_shift_onto_a_simplex_keeps_four_times_the_allowance_for_its_sums(coarse, entry):
    coarse(projection)
    model = Model(certify.Problem("x[0]*y", ["x[4]"], ["y"], constraints={"x": "simplex"}))
    low, high = projection.Projection(model).enclose(Enclosure.point(np.full((1, 5), entry)), None)[0][0, :4].ends()
    assert min(0.25 - low.max(), high.min() - 0.25) / UNIT >= 4 * (4 * entry + 1) * allowance(5)


def test_a_moved_jet_allows_for_rescaling_its_slopes(coarse):
    """The Hessian's first entry is -6x, on [-1, 1]."""
    coarse(jets)
    model = Model(plane("-x^3 - y^2"))
    (task,) = model.tasks(Curvature("x"), model.region)
    moved = jets.BoxJet(task, -np.ones((1, 2)), np.ones((1, 2)), [0, 1]).moved(Affine.point(np.zeros((2, 1))))
    assert moved.hessian.radius[0, 0, 0] / (6 * UNIT) >= allowance(0)


def test_a_thin_cell_allows_for_squaring_its_sides(coarse):
    coarse(transport)
    bundle = Bundle.of(Enclosure(np.ones((1, 3)), np.full((1, 3), 2.0**-40)))
    assert excess(bundle.shape[0].diagonal(), 3 * 2.0**-80) >= allowance(2)


def test_the_box_around_a_bundle_allows_for_its_sum(coarse):
    coarse(transport)
    assert excess(Bundle(np.zeros((1, 2)), -np.ones((1, 2, 5)), 4 * np.eye(2)[None]).radius, 7) >= allowance(6)


def test_the_distance_to_a_bundle_allows_for_its_sums_and_roots(coarse):
    """The root halves the share that the sum of the 16 inner products needs."""
    coarse(transport)
    bundle = Bundle(np.zeros((1, 4)), np.eye(4)[None], np.zeros((1, 4, 4)))
    assert excess(bundle.distance(Enclosure.point(np.zeros(4)), Metric(4)), 2) >= allowance(16) / 2 + allowance(5)


def test_a_step_allows_for_each_stage_of_the_ellipsoid_that_it_adds(coarse):
    """An error of 1 in each of n coordinates adds n (1 + 1/p) to the diagonal, and squaring doubles its share."""
    coarse(transport)
    n = 4
    image = Image(Enclosure(np.zeros((1, n)), np.ones(())), Enclosure.point(-np.eye(n)[None]))
    shape = Bundle(np.zeros((1, n)), np.zeros((1, n, 0)), np.ones((1, n, n))).mapped(image, np.eye(n)).shape[0]
    p = shape[0, 1] - 1
    assert excess(shape.diagonal() - (1 + p), n * (1 + 1 / p)) >= 2 * allowance(n, n + 1) + allowance(2, 5)


@pytest.mark.parametrize("n", [8, 48])
def test_a_step_allows_for_cancellation_in_turning_the_ellipsoid(n):
    """The first row of D cancels on Q, with terms of total size a = 2. Entries of D Q D' may then be off by
    (2n + 2) u a_i a_j, and such a matrix is at most n times its diagonal."""
    slope, error = np.eye(n), np.zeros((1, n))
    slope[0, 1], error[0, 1] = -1, 100
    image = Image(Enclosure(np.zeros((1, n)), error), Enclosure.point(slope[None]))
    shape = Bundle(np.zeros((1, n)), np.zeros((1, n, 0)), np.ones((1, n, n))).mapped(image, np.eye(n)).shape[0]
    assert shape[1, 2] > 50 and shape[0, 0] >= shape[1, 2] * n * (2 * n + 2) * 2.0**-53 * 2**2


def test_a_path_in_floats_allows_for_its_distance_from_the_enclosed_one(coarse):
    coarse(transport)
    steps = EnclosedSteps(Model(plane("x^2 - y^2")), Method.of("gda", {"step": fmpq(1, 4)}))
    moving = CarriedCells(steps, np.ones((1, 2)), np.ones((1, 2)), np.eye(2))
    moving.count = 3
    steps.step = lambda boxes: Image(Enclosure(boxes.middle / 2 + 1, np.ones(())), Enclosure.point(np.zeros((4, 2, 2))))
    assert [excess(image.center.radius, 2) >= allowance(0) for _, image in moving._look_ahead()] == [True] * 4
