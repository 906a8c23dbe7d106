"""The fall of the distance from a basin's centre, against closed forms, and the limits on its work."""

import math
from types import SimpleNamespace

import pytest
from checker_kit import HALF, ONE, coarsen, vector
from flint import fmpq
from kit import plane

from certify import Problem
from certify.algebra.metric import Metric
from certify.algebra.rounding import exact
from certify.checker import decrease
from certify.checker.checker import Checker
from certify.checker.claim import Trap
from certify.checker.decrease import Decrease, Expansion, Gains
from certify.errors import Rejected
from certify.methods.method import Method
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
ROUNDOFF = fmpq(1, 2**53)
ORIGIN = vector(0, 0)


def expansion_of(problem, center=ORIGIN):
    return Expansion(Checker(Model(problem)), center)


def gains_of(problem, name="gda", center=ORIGIN):
    steps = EnclosedSteps(Model(problem), Method.of(name, {"step": HALF}))
    return Gains(steps, expansion_of(problem, center), center, Metric(2))


def steps_inward(after, outer, inner):
    return Gains.steps_inward(SimpleNamespace(after=after), outer, inner)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (plane("x*y", constraints={"x": [-1, 1]}), "not one polynomial"),
        (plane("x*y + abs(x)"), "not one polynomial"),
        (plane("x*y + 0*log(x)"), "not a polynomial"),
        (Problem(field=["x", "sin(y)"], min="x", max="y"), "not a polynomial"),
    ],
)
def test_only_a_polynomial_that_holds_everywhere_is_expanded(problem, reason):
    with pytest.raises(Rejected, match=reason):
        expansion_of(problem)


@pytest.mark.parametrize(
    ("limit", "needed", "work", "reason"),
    [
        ("_MOST_TERMS", 2**3 + 1, lambda: expansion_of(plane("x^4 - y^2"), vector(1, 0)), "too many terms"),
        ("_MOST_ENTRIES", 2 * 2, lambda: expansion_of(plane("x*y")), "too many terms"),
        ("_MOST_ENTRIES", 2 * (1 + 2 + 2), lambda: gains_of(plane("x*y")), "state is too large"),
    ],
)
def test_work_is_done_at_its_limit_and_refused_past_it(monkeypatch, limit, needed, work, reason):
    monkeypatch.setattr(decrease, limit, needed)
    work()
    monkeypatch.setattr(decrease, limit, needed - 1)
    with pytest.raises(Rejected, match=reason):
        work()


def test_a_step_is_bounded_about_a_centre_that_is_not_the_origin():
    # With u = x - 3, F = (u + u^2, y - 5). A step of GDA is at most t/2 + t^2/2 from the centre.
    problem, center, t = plane("(x - 3)^2/2 + (x - 3)^3/3 - (y - 5)^2/2"), vector(3, 5), 0.25
    ahead = t / 2 + t**2 / 2
    assert gains_of(problem, "gda", center).after(t) == pytest.approx(ahead, rel=1e-9)
    # The extragradient step is 3u/4 + R(u)/4 - R(ahead)/2.
    assert gains_of(problem, "egm", center).after(t) == pytest.approx(3 * t / 4 + t**2 / 4 + ahead**2 / 2, rel=1e-9)


def test_the_remainder_allows_for_a_rounding_in_each_factor_of_its_highest_power():
    expansion = expansion_of(plane("x^31 + x^3 - y^2"))
    total = sum(map(exact, expansion.norms.values()))
    assert total * (1 + 31 * ROUNDOFF) <= exact(expansion.remainder(1.0)) <= 34 + fmpq(1, 10**9)


def test_a_step_allows_for_a_rounding_in_each_term():
    rows = [[1.0] * length for length in range(2, 33)]
    gains = SimpleNamespace(_rows=rows, _expansion=SimpleNamespace(remainder=lambda reach: 1.0))
    assert 32 * (1 + 32 * ROUNDOFF) <= exact(Gains.after(gains, 1.0)) <= 32 + fmpq(1, 10**9)


def test_the_weight_of_each_monomial_is_enclosed():
    scales = decrease._inverse_roots([(0, 1), (0, 0, 1), (0, 1, 2), (0, 0, 1, 1, 1)])
    for count, middle, radius in zip((2, 3, 6, 10), map(exact, scales.middle), map(exact, scales.radius)):
        assert (middle - radius) ** 2 <= fmpq(1, count) <= (middle + radius) ** 2
        assert radius < fmpq(1, 10**14)


def test_a_multinomial_coefficient_that_is_no_float_raises_the_norm(monkeypatch):
    coarsen(monkeypatch, decrease)
    assert 4 / 35**0.5 <= expansion_of(plane("x^4*y^4")).norms[7] <= 1.05 * 4 / 35**0.5


def test_a_count_of_steps_is_confirmed_whatever_the_logarithm_says(monkeypatch):
    def one_step_to(inner):
        logarithms = iter([0.0, 1.0])
        monkeypatch.setattr(decrease, "math", SimpleNamespace(**vars(math) | {"log": lambda _: next(logarithms)}))
        return steps_inward(lambda distance: distance / 2, 1.0, inner)

    assert one_step_to(0.5 + 1e-11) == 1
    assert one_step_to(0.5 - 1e-14) is None


@pytest.mark.parametrize(("fall", "counts"), [(1e-8, True), (1e-10, False), (0, False)])
def test_a_ratio_within_a_billionth_of_one_is_no_fall(fall, counts):
    assert (steps_inward(lambda distance: distance * (1 - fall), 1.0, 1 - 1e-7) is not None) == counts


@pytest.mark.parametrize(
    ("objective", "true", "false"),
    [
        # From x = -t the step goes to -t (1 + t/1.03)/2, which is nearer only if t < 1.03.
        ("x^2/2 + x^3/3.09 - y^2/2", (HALF, ONE), (HALF, fmpq(21, 20))),
        # The iterates tend to x = 1.06, and so never enter a smaller ball.
        ("(x - 1.06)^2/2 - y^2/2", (fmpq(9, 8), fmpq(2)), (fmpq(21, 20), fmpq(2))),
    ],
)
def test_radii_that_are_no_floats_round_apart(monkeypatch, objective, true, false):
    checker = Checker(Model(plane(objective)))
    steps = EnclosedSteps(checker.model, Method.of("gda", {"step": HALF}))
    coarsen(monkeypatch, decrease)

    def require(inner, outer):
        Decrease(outer, 1000).require(checker, steps, Trap(ORIGIN, Metric(2), inner))

    require(*true)
    with pytest.raises(Rejected, match="not proved to fall"):
        require(*false)
