from pathlib import Path

import numpy as np
import pytest
from flint import fmpq
from scipy.linalg import expm
from scipy.optimize import minimize

import certify
from certify import InputError, Problem, stepper
from certify.methods import StepFailed, from_gradient
from certify.methods.method import Method

EXAMPLES = Path(__file__).parents[2] / "examples"
QUADRATIC = Problem("x^2 + 3*x*y - y^2/2", min=["x"], max=["y"])
J, ONE, Z = np.array([[2.0, 3], [-3, 1]]), np.eye(2), np.array([0.7, -1.3])
PROX = 5 * np.linalg.inv(5 * ONE + J)
MATRICES = [
    ("gda", {"step": 0.1}, ONE - 0.1 * J),
    ("agda", {"step": 0.1}, np.array([[1, 0], [0.3, 0.9]]) @ [[0.8, -0.3], [0, 1]]),
    ("egm", {"step": 0.1}, ONE - 0.1 * J + 0.01 * J @ J),
    ("egm", {"step": "1/10", "lambda": 0.5}, ONE - 0.05 * J + 0.005 * J @ J),
    ("ppm", {"eta": 5}, PROX),
    ("ppm", {"eta": 5, "damping": 0.25}, 0.75 * ONE + 0.25 * PROX),
    ("ppm-one-sided", {"eta": 5, "lambda": 0.1, "gamma": 0.6}, ONE + np.diag([0.1, 0.6]) @ (PROX - ONE)),
    ("flow", {"step": 0.1}, expm(-0.1 * J)),
    ("gda-ode", {"step": 0.1}, expm(-0.1 * (ONE + 0.05 * J) @ J)),
    ("ppm-ode", {"step": 0.1}, expm(-0.1 * (ONE - 0.05 * J) @ J)),
    ("agda-ode", {"step": 0.1}, expm(-0.1 * (ONE + 0.05 * np.array([[2, 3], [3, 1]])) @ J)),
]


@pytest.mark.parametrize("method, parameters, matrix", MATRICES)
@pytest.mark.parametrize(
    "source", [QUADRATIC, lambda z: J @ z, from_gradient(lambda x, y: (2 * x + 3 * y, 3 * x - y), 1)]
)
def test_a_step_on_a_quadratic_is_the_methods_matrix(source, method, parameters, matrix):
    point = Z.copy()
    assert stepper(source, method, **parameters)(point) == pytest.approx(matrix @ Z, rel=1e-7)
    assert (point == Z).all()


def test_feg_meets_its_published_bound_and_restarts_at_a_new_point():
    rotation = np.array([[-0.2, 1], [-1, -0.2]])  # comonotone with r = 0.2/1.04
    beta, r = 1.04**0.5, 0.2 / 1.04
    step, z = stepper(lambda z: rotation @ z, "feg", step=1 / beta, r=r), Z
    for k in range(1, 300):
        z = step(z)
        assert np.sum((rotation @ z) ** 2) <= 4 * (Z @ Z) / ((1 / beta - 2 * r) * k) ** 2
    assert step(Z) == pytest.approx(Z - rotation @ Z / beta)


@pytest.mark.parametrize("name", ["quartic", "quartic-constrained"])
def test_the_prox_meets_its_optimality_conditions(name):
    step = stepper(certify.load(EXAMPLES / f"{name}.toml"), "ppm", eta=21)
    limit = 4 if "constrained" in name else np.inf
    for z in np.random.default_rng(0).uniform(-30, 30, (100, 2)):
        x, y = w = step(z)
        slope = np.array([4 * x**3 - 20 * x + 100 * y, 4 * y**3 - 20 * y - 100 * x]) + 21 * (w - z)
        assert np.clip(w - slope, -limit, limit) == pytest.approx(w, abs=1e-8)


@pytest.mark.parametrize("objective, start", [("-x^2 - y^2", [1, 1]), ("x^3 - y^2", [-5, 0]), ("-x^2/2 - y^2", [1, 1])])
def test_a_subproblem_without_a_saddle_point_is_reported(objective, start):
    with pytest.raises(StepFailed, match="larger eta"):
        stepper(Problem(objective, min=["x"], max=["y"]), "ppm", eta=1)(start)


@pytest.mark.parametrize(
    "constraint, nearest",
    [([0, 1], [1, 1, 0]), ({"ball": 3.5}, [3, 1.5, -1]), ("simplex", [1, 0, 0])],
)
@pytest.mark.parametrize("method, parameters", [("gda", {"step": 0.5}), ("egm", {"step": 0.3}), ("ppm", {"eta": 1})])
def test_constrained_methods_reach_the_nearest_feasible_point(constraint, nearest, method, parameters):
    problem = Problem("sumsq(x - c)/2 - y^2/2", ["x[3]"], ["y"], let={"c": [6, 3, -2]}, constraints={"x": constraint})
    step, z = stepper(problem, method, **parameters), [0.3, 0.3, 0.4, 1]
    for _ in range(120):
        z = step(z)
    assert z == pytest.approx([*nearest, 0], abs=1e-9)


def test_l1_terms_are_soft_thresholded_on_both_sides():
    problem = Problem("2*sum(abs(x)) - abs(y - 1)", ["x[3]"], ["y"])
    for step in stepper(problem, "gda", step=0.5), stepper(problem, "agda", step=0.5), stepper(problem, "ppm", eta=2):
        assert step([3, -0.4, -1.5, 1.2]) == pytest.approx([2, 0, -0.5, 1], abs=1e-14)
        assert step([0, 1, 0, 4]) == pytest.approx([0, 0, 0, 3.5], abs=1e-14)


def test_the_prox_of_overlapping_kinks_on_a_simplex_matches_a_general_solver():
    objective = "sumsq(x) + abs(x[0] - x[1]) + 2*relu(x[1] + 2*x[2] - 1) - y^2"
    step = stepper(Problem(objective, ["x[3]"], ["y"], constraints={"x": "simplex"}), "ppm", eta=2)
    sides = [
        {"type": "eq", "fun": lambda v: v[:3].sum() - 1},
        {"type": "ineq", "fun": lambda v: [*v, v[3] - v[0] + v[1], v[3] + v[0] - v[1], v[4] - v[1] - 2 * v[2] + 1]},
    ]
    for z in np.random.default_rng(1).normal(0, 2, (15, 3)):

        def cost(v, z=z):
            return v[:3] @ v[:3] + v[3] + 2 * v[4] + np.sum((v[:3] - z) ** 2)

        expected = minimize(cost, np.ones(5), constraints=sides, tol=1e-13).x[:3]
        assert step([*z, 0])[:3] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "name, method",
    [("quartic-constrained", "ppm"), ("dirac-gan", None), ("one-sided", "ppm-one-sided"), ("rotation", "feg")],
)
def test_every_guarantee_runs_from_its_json(name, method):
    problem = certify.load(EXAMPLES / f"{name}.toml")
    guarantees = certify.check(problem, method=method).to_json()["guarantees"]
    assert guarantees
    for guarantee in guarantees:
        basin, size = guarantee["basin"], len(problem.coordinates)
        norm, ray = np.array(guarantee["norm"] or np.eye(size)), np.ones(size)
        start = basin["center"] + ray * 0.99 * basin["radius"] / (ray @ norm @ ray) ** 0.5 if "center" in basin else ray
        step = stepper(problem, guarantee["method"], **guarantee["parameters"])
        path = [start]
        for _ in range(20):
            path.append(step(path[-1]))
        moves = np.linalg.norm(np.diff(path, axis=0), axis=1)
        assert np.isfinite(moves).all() and moves[0] > 0
        if guarantee["rate"] is not None and guarantee["method"] == "ppm":
            assert moves[-1] <= np.linalg.cond(norm) ** 0.5 * guarantee["rate"] ** 9.5 * moves[0] + 1e-12


@pytest.mark.parametrize(
    "source, method, parameters, message",
    [
        (QUADRATIC, "gdaa", {}, "Did you mean `gda`"),
        (QUADRATIC, "gda", {}, "needs step"),
        (QUADRATIC, "gda", {"step": 0}, "positive"),
        (QUADRATIC, "gda", {"step": 0.1, "eta": 1}, "has no eta"),
        (QUADRATIC, "ppm", {"eta": 1, "lambda": 2}, r"in \(0, 1\]"),
        (QUADRATIC, "ppm", {"eta": 1, "lambda": 1, "damping": 1}, "give one"),
        (QUADRATIC, "feg", {"step": 1, "r": 0.5}, "above 2 r"),
        (QUADRATIC, "gda", {"step": 1}, "flat vector of 2"),
        (Problem("a*x*y", ["x"], ["y"], let={"a": {"range": [1, 2]}}), "gda", {"step": 1}, "--set a="),
        (lambda z: z, "agda", {"step": 1}, "give n"),
        (lambda z: z[0], "gda", {"step": 1}, "returned shape"),
        ("x*y", "gda", {"step": 1}, "expected a Problem"),
    ],
)
def test_bad_input_is_named(source, method, parameters, message):
    with pytest.raises(InputError, match=message):
        stepper(source, method, **parameters)([1, 2, 3])


def counting(update):
    return certify.Problem("x^2/2 + x*y - y^2/2", "x", "y", method={"update": [update]})


def test_steps_are_counted_through_a_long_run_and_afresh_in_the_next():
    step = certify.stepper(counting("z = z - players(1/(k + 2), 0.999^k/100)*F(z)"), "custom")
    for x, y in ((1.0, 2.0), (-3.0, 1.0)):
        z = [x, y]
        for k in range(600):
            z, (x, y) = step(z), (x - (x + y) / (k + 2), y - 0.999**k / 100 * (y - x))
            assert z == pytest.approx([x, y], rel=1e-9, abs=1e-14)


def test_a_rule_is_refused_at_the_step_that_divides_by_zero_and_no_sooner():
    step, z = certify.stepper(counting("z = z*(k - 4)/(k - 3)"), "custom"), [3.0, 6.0]
    for _ in range(3):
        z = step(z)
    assert z == pytest.approx([12, 24])
    with pytest.raises(certify.InputError, match="divides by zero"):
        step(z)


@pytest.mark.parametrize(
    "keys",
    [
        {"objective": "k*x^2/2 - y^2/2"},
        {"objective": "c*x^2/2 - y^2/2", "let": {"k": 2, "c": "2*k"}},
        {"objective": "f(x) - y^2/2", "let": {"k": 2, "f(t)": "k*t^2"}},
        {"objective": "x^2/2 - y^2/2", "where": ["x <= k"]},
    ],
)
def test_a_k_that_could_be_the_step_count_or_the_problems_number_is_refused(keys):
    keys = {"min": ["x"], "max": ["y"], "let": {"k": 2}} | keys
    problem = certify.Problem(**keys, method={"update": ["z = z - F(z)/(k + 2)^2"]})
    with pytest.raises(certify.InputError, match="`k` counts the steps"):
        certify.check(problem, method="custom")
    with pytest.raises(certify.InputError, match="`k` counts the steps"):
        certify.stepper(problem, "custom")
    assert certify.stepper(problem, "gda", step=0.5)([0, 1]).tolist() == [0, 0.5]
    assert certify.stepper(certify.Problem(**keys, method={"update": ["z = z/2"]}), "custom")([0, 1])[1] == 0.5
    # An earlier certificate states k = 2 among its method's parameters, and is true of that method.
    Method("custom", {"k": fmpq(2)}, problem.method.update_text).require_genuine(problem)


@pytest.mark.parametrize("name", ["k", "damping", "betas"])
def test_a_number_that_only_the_rule_uses_may_be_passed_under_its_own_name(name):
    problem = certify.Problem("x^2/2 - y^2/2", ["x"], ["y"], let={name: 1}, method={"update": [f"z = z - {name}*F(z)"]})
    assert certify.stepper(problem, "custom", **{name: 0.25})([4, 8]).tolist() == [3, 6]


@pytest.mark.parametrize("line", ["prox(z, 1 - k)", "prox(z, players(1, 1 + k))", "project(z - F(z)/2, 1 - 2*k)"])
def test_a_setting_that_leaves_its_range_at_a_later_step_is_refused_there(line):
    step = stepper(Problem("x^2/2 - y^2/2", ["x"], ["y"], method={"update": [f"z = {line}"]}), "custom")
    assert step([4, 8]).tolist() == [2, 4]
    with pytest.raises(InputError, match="at every k"):
        step([2, 4])
