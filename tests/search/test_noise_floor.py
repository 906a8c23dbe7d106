"""Minibatches: the rows' fields and the noise floor, against second moments that are worked out here."""

from functools import cache

import numpy as np
import pytest
from flint import fmpq as Q
from kit import ROOT, plane
from msgspec.structs import replace

import certify
from certify.checker.certificate import Certificate
from certify.errors import InputError, Rejected
from certify.methods.method import Method
from certify.model.minibatch import Minibatches
from certify.model.model import Model
from certify.provers.search import Search
from certify.search.check import prepare
from certify.search.context import Request
from certify.search.dissipation import prove
from certify.search.dissipation_settings import propose

JOBS = ROOT / "examples" / "jobs"
A, B = np.array([1.0, 2, 3, 2]), np.array([1.0, -2, 0, 3])
DATA = {"a": A.tolist(), "b": B.tolist()}


@cache
def policy_evaluation():
    """The context, and each row's field as J z + c."""
    now, later, reward = (
        np.loadtxt(JOBS / f"td-{name}.csv", delimiter=",") for name in ("features", "next", "rewards")
    )
    coupling = now[:, :, None] * (0.95 * later - now)[:, None, :]
    slopes = np.block([[0 * coupling, coupling.mT], [-coupling, now[:, :, None] * now[:, None, :]]])
    context = prepare(certify.load(JOBS / "policy-evaluation.toml"), Request(step=Q(1), eta=Q(1)), tol=0.5)
    return context, slopes, np.hstack([0 * now, -reward[:, None] * now])


def floor_of(context, name, **settings):
    accepted = prove(context, Method.of(name, settings))
    model, (again,) = Certificate.decode(context.search.certificate([accepted]).encode()).recheck()
    return float(again.claim.terms(model).noise_floor)


def test_a_batch_is_the_mean_of_its_rows():
    context, slopes, offsets = policy_evaluation()
    point, rows = np.linspace(-1, 1, 16), [3, 3, 7]
    assert Minibatches(context.model).count == len(slopes)
    assert np.allclose(
        Minibatches(context.model).field(point, rows), (slopes[rows] @ point + offsets[rows]).mean(axis=0)
    )


def test_terms_outside_the_mean_are_whole_and_kinks_are_left_out():
    model = Model(plane("3*mean(a*(x - b)^2) + x*y - y^2 + abs(x)", side=None, let=DATA))
    change = Minibatches(model).field(np.array([2.0, 1.0]), [1]) - model.field.values(np.array([[2.0, 1.0]]))[0]
    assert np.allclose(change, [6 * A[1] * (2 - B[1]) - 6 * (A * (2 - B)).mean(), 0])


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        ("sum(a*x^2) - y^2", "has none"),
        ("exp(mean(a*x)) - y^2", "has none"),
        ("mean(a*x^2) - mean(b*y)", "has 2"),
        ("mean(relu(b - a*x)) - y^2", "kinks"),
    ],
)
def test_an_objective_without_one_smooth_outer_mean_is_refused(objective, cause):
    with pytest.raises(InputError, match=cause):
        Minibatches(Model(plane(objective, let=DATA)))


def test_the_floor_of_policy_evaluation_is_near_the_stationary_second_moment():
    context, slopes, offsets = policy_evaluation()
    mean, s, batch = slopes.mean(axis=0), 0.05, 16
    noise = offsets - slopes @ np.linalg.solve(mean, offsets.mean(axis=0))
    step, spread = np.eye(16) - s * mean, slopes - mean
    growth = np.kron(step, step) + s**2 / batch * np.einsum("rij,rkl->ikjl", spread, spread).reshape(256, 256) / len(
        noise
    )
    moment = np.linalg.solve(np.eye(256) - growth, (s**2 / batch * noise.T @ noise / len(noise)).ravel())
    truth = moment.reshape(16, 16).trace()
    assert truth <= floor_of(context, "gda", step=Q(1, 20), batch=Q(batch)) <= 3 * truth
    assert prove(context, Method.of("gda", {"step": Q(1, 2), "batch": Q(1)})) is None


@pytest.mark.parametrize(("wave", "low"), [(0, -np.inf), (1, 1)])
@pytest.mark.parametrize(("name", "momentum"), [("gda", 0), ("gda", 0.25), ("egm", 0), ("ogda", 0)])
def test_runs_stay_under_the_floor(name, momentum, wave, low):
    context, s, random = small(wave, low), 0.05, np.random.default_rng(0)

    def field(z, rows):
        loss = (A[rows] * (z[0] - B[rows]) + wave * np.cos(z[0] + B[rows]) / 4).mean(axis=0)
        return np.array([loss + z[1], 2 * z[1] - z[0]])

    def limit(z, draw):
        v, old = 0 * z, field(z, draw())
        for _ in range(150):
            new = field(z, draw())
            if name == "egm":
                new = field(np.maximum(z - s * new, [[low], [-np.inf]]), draw())
            v = 2 * new - old if name == "ogda" else momentum * v + new
            z, old = np.maximum(z - s * v, [[low], [-np.inf]]), new
        return z

    solution = limit(np.ones((2, 1)), lambda: np.arange(4)[:, None])
    seen = ((limit(np.ones((2, 1000)), lambda: random.integers(0, 4, (2, 1000))) - solution) ** 2).sum(axis=0).mean()
    settings = {"step": Q(1, 20), "batch": Q(2)} | ({"momentum": Q(1, 4)} if momentum else {})
    assert 0.9 * seen <= floor_of(context, name, **settings) <= (3 if low < 0 else 100) * seen


@cache
def small(wave, low):
    objective = f"mean(a*(x - b)^2/2{' + sin(x + b)/4' * wave}) + x*y - y^2"
    problem = plane(objective, side=None, let=DATA, constraints={"x": [low, "inf"]} if low > 0 else {})
    return prepare(problem, Request(others={"batch": Q(2)}), tol=0.1)


def test_a_chosen_step_has_a_floor():
    context = small(0, -np.inf)
    assert prove(context, Method.of("gda", propose(context, "gda").parameters | {"batch": Q(2)}))


def test_false_floors_are_rejected():
    certificate = Certificate.load(ROOT / "tests" / "certificates" / "dissipation-noise.json")
    (claim,), search = certificate.claims, Search(certificate.problem)
    (noise,) = claim.noise

    def scaled(matrix, factor):
        return tuple(tuple(entry * factor for entry in row) for row in matrix)

    def with_settings(**changes):
        return replace(claim, method=Method.of("gda", claim.method.parameters | changes))

    search.accept(claim)
    for false, reason in [
        (replace(claim, floor=claim.floor * Q(9, 10)), "below the floor"),
        (replace(claim, split=Q(-2)), "split"),
        (replace(claim, split=Q(10**6)), "not proved to fall"),
        (replace(claim, noise=()), "one noise term"),
        (replace(claim, noise=(replace(noise, weight=scaled(noise.weight, 0.5)),)), "not proved to fall"),
        (replace(claim, noise=(replace(noise, weight=scaled(noise.weight, -1)),)), "not positive definite"),
        (replace(claim, noise=(replace(noise, cross=tuple((*row, 1.0, 1.0) for row in noise.cross)),)), "shape"),
        (replace(claim, lyapunov=scaled(claim.lyapunov, -1)), "not positive definite"),
        (replace(claim, lyapunov=scaled(claim.lyapunov, 0.5)), "not proved to fall"),
        (replace(claim, method=Method.of("gda", {"step": Q(1, 20)})), "with minibatches"),
        (with_settings(batch=Q(1)), "not proved"),
        (with_settings(step=Q(1)), "not proved to fall"),
    ]:
        with pytest.raises(Rejected, match=reason):
            search.accept(false)
    with pytest.raises(Rejected, match="single outer mean"):
        Search(plane("x^2 + x*y - y^2", side=None)).accept(claim)
