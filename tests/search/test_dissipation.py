"""Guarantees by dissipation, against closed forms and against runs that are written out here."""

from functools import cache

import numpy as np
import pytest
from flint import fmpq as Q
from kit import ROOT, example, plane

import certify
from certify.checker.certificate import Certificate
from certify.checker.theorems.dissipation import Setting
from certify.checker.theorems.dissipation_constants import Constants
from certify.methods.method import Method
from certify.provers.search import Search
from certify.search import ppm
from certify.search.check import prepare
from certify.search.context import Request
from certify.search.dissipation import prove
from certify.search.dissipation_scalar import ScalarProgram
from certify.search.dissipation_settings import propose


@cache
def job(name):
    return prepare(certify.load(ROOT / "examples" / "jobs" / f"{name}.toml"), Request(step=Q(1), eta=Q(1)), tol=0.5)


def rechecked(context, accepted):
    return accepted and Certificate.decode(context.search.certificate([accepted]).encode()).recheck()[1][0].claim


def proved(context, name, **settings):
    return rechecked(context, prove(context, Method.of(name, settings, context.model.problem)))


def given_a_step(problem):
    return prepare(problem, Request(step=Q(1)), tol=1e-2)


def steps_a_digit(rate):
    return -2 * np.log(10) / np.log(float(rate))


def from_two_constants(name, step):
    search = Search(plane("x^2/2 + x*y - y^2/2", side=None))
    claim = ScalarProgram(Setting(search.model, Method.of(name, {"step": step})), Constants((Q(1), Q(1)), Q(10))).best()
    return claim and float(search.accept(claim).claim.rate)


@pytest.mark.parametrize(
    ("name", "step", "roots"),
    [
        ("gda", Q(1, 100), lambda s, j: [1 - s * j]),
        ("gda", Q(18, 1000), lambda s, j: [1 - s * j]),
        ("egm", Q(1, 50), lambda s, j: [1 - s * j + (s * j) ** 2]),
        ("ogda", Q(1, 100), lambda s, j: np.roots([1, 2 * s * j - 1, -s * j])),
        ("ogda", Q(6, 100), lambda s, j: np.roots([1, 2 * s * j - 1, -s * j])),
    ],
)
def test_the_rate_from_two_constants_is_that_of_the_worst_linear_field(name, step, roots):
    worst = max(np.abs(roots(float(step), j)).max() ** 2 for j in (1, 10, 1 + 1j * 99**0.5))
    assert worst - 1e-12 <= from_two_constants(name, step) <= worst + 1e-4


def test_past_oracle_values_give_the_published_rate_of_egm():
    # AutoLyap gives 0.90761, and the linear field J = I has (1 - s + s^2)^2.
    assert 0.9525**2 <= from_two_constants("egm", Q(1, 20)) <= 0.90761 + 1e-4
    assert from_two_constants("egm", Q(11, 100)) is None and from_two_constants("gda", Q(21, 1000)) is None


def onto_simplex(point):
    ordered = np.sort(point)[::-1]
    return np.maximum(point - ((ordered.cumsum() - 1) / np.arange(1, len(point) + 1)).max(), 0)


def run(name, settings, field, project, z, count):
    """The iterates. `project` takes a step for each coordinate, and the first two coordinates are minimised."""
    s = np.where(np.arange(len(z)) < 2, float(settings["step"]), float(settings.get("step_max", settings["step"])))
    momentum, is_x = float(settings.get("momentum", 0)), np.arange(len(z)) < 2
    v, previous, path = 0 * z, field(z), [z]
    for _ in range(count):
        if name == "gda":
            v = momentum * v + field(z)
            z = project(z - s * v, s / (1 - momentum))
        elif name == "agda":
            z = np.where(is_x, project(z - s * field(z), s), z)
            for _ in range(int(settings.get("inner_steps", 1))):
                z = np.where(is_x, z, project(z - s * field(z), s))
        elif name == "egm":
            z = project(z - s * field(project(z - s * field(z), s)), s)
        else:
            z, previous = project(z - s * (2 * field(z) - previous), s), field(z)
        path.append(z)
    return np.array(path)


def assert_obeys(claim, path, solution):
    distances = ((path - solution) ** 2).sum(axis=1)
    bounds = float(claim.overshoot or 1) * float(claim.rate) ** np.arange(len(path)) * distances[0]
    assert (distances <= bounds * (1 + 1e-9) + 1e-20).all()


METHODS = [
    ("gda", {"step": Q(1, 8), "step_max": Q(1, 16)}),
    ("gda", {"step": Q(1, 20), "momentum": Q(1, 4)}),
    ("agda", {"step": Q(1, 10), "inner_steps": Q(2)}),
    ("egm", {"step": Q(1, 8)}),
    ("ogda", {"step": Q(1, 12)}),
]
SHAPES = {
    "free": ("", {}, lambda z, s: z),
    "kink and box": (
        " + sum(abs(x - 1/4))",
        {"y": [0, "inf"]},
        lambda z, s: np.concatenate([z[:2] - np.clip(z[:2] - 0.25, -s[:2], s[:2]), np.maximum(z[2:], 0)]),
    ),
    "ball and simplex": (
        "",
        {"x": {"ball": 1}, "y": "simplex"},
        lambda z, s: np.concatenate([z[:2] / max(1, np.linalg.norm(z[:2])), onto_simplex(z[2:])]),
    ),
}


@pytest.mark.parametrize(
    ("shape", "wave"), [("free", 1), ("kink and box", 0), ("kink and box", 1), ("ball and simplex", 0)]
)
def test_runs_obey_the_rate_and_the_overshoot(shape, wave):
    random, (extra, constraints, project) = np.random.default_rng(len(shape) + wave), SHAPES[shape]
    coupling, shift = random.integers(-1, 2, (2, 3)), random.integers(-4, 5, 5)
    let = {"B": coupling.tolist(), "c": shift[:2].tolist(), "d": shift[2:].tolist()}
    objective = f"sumsq(x) + {wave}*sum(sin(x)) + c @ x + x @ B @ y - sumsq(y) - d @ y{extra}"
    context = given_a_step(certify.Problem(objective, ["x[2]"], ["y[3]"], let=let, constraints=constraints))

    def field(z):
        return 2 * z + shift + np.concatenate([wave * np.cos(z[:2]) + coupling @ z[2:], -z[:2] @ coupling])

    solution = run(*METHODS[3], field, project, np.zeros(5), 400)[-1]
    for name, settings in METHODS:
        claim = proved(context, name, **settings)
        terms = claim.terms(context.model)
        assert terms.basin == ("feasible" if constraints else "everywhere")
        assert (terms.rate is None) == (terms.final_rate is not None) == (shape != "free" and "momentum" in settings)
        for size in (0.1, 3, 30):
            path = run(name, settings, field, project, project(random.normal(solution, size), np.zeros(5)), 60)
            if terms.rate is None:
                assert ((path[-1] - solution) ** 2).sum() < 1e4 * float(claim.rate) ** 60
            else:
                assert_obeys(claim, path, solution)


def test_no_run_from_the_edge_of_a_basin_leaves_the_region():
    # Outside the unit box the quartic terms make every one of these diverge.
    objective = "sumsq(x) + sum(x^4)/4 + x @ y - sumsq(y) - sum(y^4)/4 + x[0]/4"
    context = given_a_step(certify.Problem(objective, ["x[2]"], ["y[2]"], region={"x": [-1, 1], "y": [-1, 1]}))
    called = []

    def field(z):
        called.append(np.abs(z).max())
        return 2 * z + z**3 + np.concatenate([z[2:], -z[:2]]) + [0.25, 0, 0, 0]

    solution = run(*METHODS[3], field, lambda z, s: z, np.zeros(4), 300)[-1]
    for name, settings in METHODS:
        claim = proved(context, name, **settings)
        centre = np.array(claim.basin.center, dtype=float)
        assert claim.basin.radius > Q(1, 5) and np.linalg.norm(centre - solution) <= float(claim.solution.radius)
        for direction in np.vstack([np.eye(4), -np.eye(4)]):
            start = centre + float(claim.basin.radius) * direction
            assert_obeys(claim, run(name, settings, field, lambda z, s: z, start, 20), solution)
    assert max(called) <= 1


def test_only_directions_along_a_simplex_count():
    # Along the simplex, -sum(x)^2 is constant and the Hessian is 2 I.
    problem = certify.Problem("sumsq(x) - 9*sum(x)^2 + sin(y)/2 - y^2", ["x[3]"], ["y"], constraints={"x": "simplex"})
    assert 0.25 <= float(proved(given_a_step(problem), "gda", step=Q(1, 3)).rate) <= 0.26
    context = prepare(problem, tol=1e-2)
    assert prove(context, propose(context, "gda")).claim.basin is None


def test_dominance_proves_egm_without_monotonicity():
    context = prepare(plane("cos(x)/10 + 5*x*y + cos(y)/10", side=None))
    claim = rechecked(context, prove(context, propose(context, "egm")))
    s, damping = (float(claim.method.parameters[key]) for key in ("step", "lambda"))
    j = -0.1 + 5j
    assert abs(1 - damping * s * j * (1 - s * j)) ** 2 <= float(claim.rate) <= 0.6443 and claim.basin is None
    assert propose(context, "gda") is None and proved(context, "gda", step=Q(1, 100)) is None


def test_what_the_user_gave_is_kept():
    request = Request(method="gda", others={"momentum": Q(1, 4)})
    method = propose(prepare(plane("x^2 + sin(x) + x*y - y^2", side=None), request), "gda")
    assert method.parameters["momentum"] == Q(1, 4)


def test_a_users_own_method_with_a_prox():
    rule = {"memory": {"w": "z"}, "update": ["p = prox(z + (z - w)/10, 2)", "w = z", "z = p"]}
    context = given_a_step(plane("x^2 + x^4 + x*y - y^2", side=None, method=rule, constraints={"x": [1, 2]}))
    # On y alone with x held at 1, the prox halves distances, and the step has the roots of t^2 - 0.55 t + 0.05.
    assert np.abs(np.roots([1, -0.55, 0.05])).max() ** 2 <= float(proved(context, "custom").rate) < 0.5


@pytest.mark.parametrize(
    ("name", "method", "settings", "observed"),
    [
        ("auc", "gda", {"step": Q(1, 50)}, 10_600),
        ("auc", "gda", {"step": Q(1, 200), "momentum": Q(9, 10)}, 4_220),
        ("policy-evaluation", "ogda", {"step": Q(1, 5)}, 71),
    ],
)
def test_affine_jobs_are_proved_from_every_start_near_their_observed_speed(name, method, settings, observed):
    claim = prove(job(name), Method.of(method, settings)).claim
    assert claim.basin is None and observed <= steps_a_digit(claim.rate) <= 1.2 * observed


def test_a_varying_part_of_the_jacobian_is_bounded_alone():
    # The min player has negative curvature, so nothing follows from rho and beta.
    context = given_a_step(plane("-3*x^2 - y^2 + 4*x*y + sin(x)/10", side=None))
    claim = proved(context, "gda", step=Q(1, 50), step_max=Q(1, 4))
    steps = [np.eye(2) - np.diag([0.02, 0.25]) @ [[-6 + d, 4], [-4, 2]] for d in (-0.1, 0.1)]
    assert claim.form == "matrix" and np.abs(np.linalg.eigvals(steps)).max() ** 2 <= float(claim.rate) < 1


def test_the_proximal_rate_of_coupled_wells_is_sharp():
    problem = example("coupled-64")
    context = prepare(problem, Request(eta=Q(40)))
    with np.errstate(all="ignore"):
        claim = rechecked(context, min(ppm.find(context).accepted, key=lambda item: item.claim.rate))
    # Both wells have curvature -20 at the origin and 172 at a corner.
    least = np.linalg.svd(np.array(problem.constants["B"], dtype=float), compute_uv=False)[-1]
    attained = 1600 / np.linalg.svd([[20, least], [-least, 212]], compute_uv=False)[-1] ** 2
    assert attained <= float(claim.rate) <= min(0.67, attained + 1e-3)
