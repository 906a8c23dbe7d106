"""What a sum-of-squares statement says of atoms, and how the work of a proof is priced."""

import math

import pytest
from checker_kit import HALF, ONE, ZERO, task_of, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra.polynomial import Poly
from certify.checker.rules import budget
from certify.checker.rules.budget import Budget, afford_exact_pencil
from certify.checker.rules.lifting import MAX_BAND_DEGREE, Band, Lifting, Variable
from certify.checker.rules.sos import MAX_FACTORS, SosProof, Square
from certify.conditions.curvature import Curvature, Dominance
from certify.conditions.scalar import AtLeast
from certify.errors import Unsupported
from certify.model.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, Y = Poly.generator(0), Poly.generator(1)
DOMINANCE = Dominance("x", ONE)


def lifted(function, side, *options):
    """The lifting of `function(x) >= t` on this side, and the number of that atom."""
    model = Model(plane("x*y", side=side))
    atom = model.ring.apply(function, X, *options)
    return Lifting(model.task(model.objective, AtLeast(atom), model.region)), *atom.generators


def value_of(poly, values):
    return poly.replace({index: Poly.of(value) for index, value in values.items()}).constant


@pytest.mark.parametrize(("level", "truth"), [(0, math.exp(3)), (30, 30 - math.exp(1))])
def test_the_error_of_a_band_is_its_greatest_distance_on_either_side(level, truth):
    lifting, index = lifted("exp", (1, 3))
    error = float(lifting.band_error(index, Band(fmpq(2), HALF, vector(level), ZERO)))
    assert truth * (1 - 1e-15) <= error <= truth * 1.001


def test_a_band_may_have_the_greatest_degree_and_no_more():
    lifting, index = lifted("exp", (-1, 1))
    taylor = tuple(fmpq(1, math.factorial(k)) for k in range(MAX_BAND_DEGREE + 2))
    assert lifting.band_error(index, Band(ZERO, ONE, taylor[:-1], ZERO)) < fmpq(1, 1000)
    with pytest.raises(Unsupported, match="size limits"):
        lifting.band_error(index, Band(ZERO, ONE, taylor, ZERO))


@pytest.mark.parametrize(("value", "holds"), [(1, False), (2, True), (14, True), (15, False)])
def test_a_band_bounds_its_atom_on_both_sides(value, holds):
    # At x = 2 this band is 8 +- 6. On [1, 3], exp(x) is within 6 of 8 + 8 (x - 2).
    lifting, index = lifted("exp", (1, 3))
    band = Band(fmpq(2), HALF, vector(8, 4), fmpq(6))
    statement = lifting.statement([Variable("x", ZERO, ONE), Variable(lifting.ring.name(index), ZERO, ONE, band=band)])
    assert all(value_of(side, {0: 2, 1: value}) >= 0 for side in statement.inequalities) == holds


@pytest.mark.parametrize(("side", "expected"), [((-7, -3), (fmpq(-1, 3), fmpq(-1, 7))), ((-3, 7), (None, None))])
def test_a_reciprocal_has_exact_bounds_unless_its_argument_may_vanish(side, expected):
    lifting, index = lifted("reciprocal", side)
    assert lifting.range(index) == expected


def test_a_negative_power_is_tied_to_its_argument():
    lifting, _ = lifted("power", (1, 9), fmpq(-3, 2))
    root = lifting.ring.apply("power", X, -HALF)
    assert lifting.form == root**3 * Poly.generator(-1) ** 2
    assert root**2 * X - 1 in lifting.relations.values()


def test_the_stationary_form_is_tied_at_the_best_reply():
    # With A = 2, B = 6 and eta + C = 3, the best reply is u = 2 v, and S = 2 + 36/3.
    lifting = Lifting(task_of(plane("x^2 + 6*x*y - y^2"), DOMINANCE), stationary=True)
    assert [value_of(poly, {-1: 1, -2: 2}) for poly in (lifting.form, *lifting.ties)] == [14, 0]


def test_exact_products_count_the_variables_of_both_sides(monkeypatch):
    task = task_of(plane("x*y"), DOMINANCE)
    monkeypatch.setattr(budget, "_MOST_IN_EXACT_PRODUCTS", 2)
    afford_exact_pencil(task)
    monkeypatch.setattr(budget, "_MOST_IN_EXACT_PRODUCTS", 1)
    with pytest.raises(Unsupported, match="multiplied exactly"):
        afford_exact_pencil(task)


def price(work):
    account = Budget()
    work(account)
    return Budget()._left - account._left


def test_a_term_costs_more_with_its_degree_and_with_its_digits():
    plain, high, long = (price(lambda b, sizes=sizes: b.spend(1, *sizes)) for sizes in ((0, 0), (64, 0), (0, 2000)))
    assert 0 < plain < min(high, long)


def test_products_cost_more_than_their_terms_and_are_priced_at_the_highest_degree():
    def of(*pairs):
        return price(lambda account: account.dot(pairs))

    assert of((X, Y)) > 1
    assert of((X**20, Y**20), (X, Y)) > of((X**10, Y**10), (X, Y))


def test_a_shift_is_priced_by_the_terms_that_it_makes():
    poly, images = X**3 * Y**2, {0: X + 1, 1: Y + 1}
    assert price(lambda account: account.replace(poly, images)) == len(poly.replace(images).terms) == 12


def square(basis, corner=1):
    """Its Gram matrix is 0 but for the first entry of the last row."""
    gram = [[0] * (row + 1) for row in range(len(basis))]
    gram[-1][0] = corner
    return Square((), tuple(basis), ONE, tuple(map(tuple, gram)))


def test_a_square_is_priced_by_twice_the_degree_of_its_longest_monomial(monkeypatch):
    task = task_of(plane("x^4 - y^2"), Curvature("x"))
    monkeypatch.setattr(budget, "_MAX_WORK", 1200)  # A basis of 40 makes 800 terms, which count twice from degree 32.

    def identity(degree):
        return SosProof((Variable("x", ZERO, ONE),), (square([()] * 39 + [(0,) * degree]),)).identity(task, ZERO)

    identity(15)
    with pytest.raises(Unsupported, match="size limits"):
        identity(16)


@pytest.mark.parametrize(("size", "bits", "fits"), [(2, 3900, True), (2, 4100, False), (128, 3900, False)])
def test_a_gram_matrix_is_limited_by_its_size_and_its_longest_entry(size, bits, fits):
    proof = SosProof((), (square([()] * size, -(2**bits)),))
    if fits:
        proof.check_shapes()
    else:
        with pytest.raises(Unsupported, match="size limits"):
            proof.check_shapes()


def gain_price(objective, first_entry):
    task = task_of(Problem(objective, "x", "y[2]"), DOMINANCE)
    proof = SosProof((), (), gain=((first_entry,), ((((), ONE),),)))
    return price(lambda account: proof._gain(task, account))


def test_every_monomial_of_a_gain_is_limited_in_degree():
    assert gain_price("x*sum(y)", (((0,) * MAX_FACTORS, ONE),))
    with pytest.raises(Unsupported, match="size limits"):
        gain_price("x*sum(y)", (((0,) * (MAX_FACTORS + 1), ONE),))


def test_a_gain_is_priced_at_no_less_than_the_products_in_its_quadratic_form():
    # The gain's longest row has 4 terms, and the Hessian's longest entry has 3. That makes 4 * 3 * 4 products.
    objective = "x*sum(y) - y[0]^2*(1 + x + x^2)"
    entry = tuple(((0,) * degree, ONE) for degree in range(4))
    assert gain_price(objective, entry) >= 48
    # Two numbers of 600 bits make one of more than 1000, which counts twice.
    assert gain_price(objective, tuple((key, fmpq(2**600)) for key, _ in entry)) >= 2 * 48
