"""Derived formulas against finite differences of objectives that are written again here in NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.optimize import fsolve

from certify.derivation import derive, expression_latex, name_latex, to_latex
from certify.errors import InputError
from certify.problem import Problem, load

EXAMPLES = Path(__file__).parents[2] / "examples"
RNG = np.random.default_rng(0)
U, V, M = (RNG.integers(-9, 10, shape) / 10 for shape in [(7, 4), (7,), (4, 4)])
DATA = {"U": U, "v": V, "M": M}


def softplus(t):
    return np.logaddexp(0, t)


def value_of(expression, symbols, problem, point, **parameters):
    """A derived object as numbers. `symbols` are the variables, or those of the prox point."""
    values, position = {}, 0
    for variable in problem.min + problem.max:
        entries = np.reshape(point[position : position + variable.size], variable.shape)
        symbol, position = symbols[variable.name], position + variable.size
        values |= {symbol[at] if at else symbol: sympy.Float(entries[at]) for at in np.ndindex(variable.shape)}
    for name, data in DATA.items():
        base = sympy.IndexedBase(name, shape=data.shape, real=True)
        values |= {base[at]: sympy.Float(data[at]) for at in np.ndindex(data.shape)}
    values |= {sympy.Symbol(name, positive=True): sympy.Float(value) for name, value in parameters.items()}

    def scalar(e, bound):
        if isinstance(e, sympy.Sum):
            *inner, (index, first, last) = e.limits
            body = sympy.Sum(e.function, *inner) if inner else e.function
            return sum(scalar(body, bound | {index: sympy.Integer(k)}) for k in range(first, last + 1))
        if isinstance(e, sympy.Indexed):
            return values.get(e.xreplace(bound), e)  # out of range only beside a factor that is zero
        return e.func(*(scalar(a, bound) for a in e.args)) if e.args else bound.get(e, values.get(e, e))

    def matrix(e):
        if isinstance(e, sympy.FunctionMatrix):
            rule = e.lamda
            entries = (scalar(rule.expr, dict(zip(rule.variables, sympy.Tuple(*at)))) for at in np.ndindex(e.shape))
            return np.array(list(entries), float).reshape(e.shape)
        if isinstance(e, sympy.BlockMatrix):
            return np.block([[matrix(block) for block in row] for row in e.blocks.tolist()])
        if isinstance(e, sympy.MatrixBase | sympy.Identity | sympy.ZeroMatrix):
            return np.array([[scalar(e[i, j], {}) for j in range(e.cols)] for i in range(e.rows)], float)
        parts = [sympy.ImmutableMatrix(matrix(a)) if a.is_Matrix else scalar(a, {}) for a in e.args]
        return np.array(e.func(*parts).doit().as_explicit(), float)

    return matrix(expression) if expression.is_Matrix else float(scalar(expression, {}))


def jacobian(function, z, h):
    def slope(e):
        return (8 * (function(z + e) - function(z - e)) - function(z + 2 * e) + function(z - 2 * e)) / (12 * h)

    return np.array([slope(h * e) for e in np.eye(len(z))]).T


# objective, min, max, and the same in NumPy
CASES = {
    "quartic": (
        "f(x) + 10*x*y - f(y)", "x", "y",
        lambda x, y: (x**2 - 1) * (x**2 - 9) + 10 * x * y - (y**2 - 1) * (y**2 - 9),
    ),
    "functions": (
        "tan(x*y) + atan(x)*sinh(y) + cosh(x)*tanh(y) + sigmoid(x - y)*sqrt(2 + x) + (2 + x)^y/log(3 + y)", "x", "y",
        lambda x, y: np.tan(x * y) + np.arctan(x) * np.sinh(y) + np.cosh(x) * np.tanh(y)
        + np.sqrt(2 + x) / (1 + np.exp(y - x)) + (2 + x) ** y / np.log(3 + y),
    ),
    "unequal sides": (
        "x[0]^2*x[1] + sin(x[1]*y) + 3*x[0]*y - y^4", "x[2]", "y",
        lambda x, y: x[0] ** 2 * x[1] + np.sin(x[1] * y) + 3 * x[0] * y - y**4,
    ),
    "pieces": (
        "abs(x)^3*y + relu(x - y)^2 + piecewise(x*y^2, x < y, x^3)", "x", "y",
        lambda x, y: abs(x) ** 3 * y + max(x - y, 0) ** 2 + (x * y**2 if x < y else x**3),
    ),
    "scalars with data": (
        "mean(softplus(v*x + U[:, 1]*y))", "x", "y", lambda x, y: softplus(V * x + U[:, 1] * y).mean(),
    ),
    "data": (
        "mean(softplus(-v*(U @ x + y @ x))) - sumsq(y)", "x[4]", "y[4]",
        lambda x, y: softplus(-V * (U @ x + y @ x)).mean() - y @ y,
    ),
    "coupled": (
        "sum(f(x)) + x @ M @ y - sumsq(y)^2", "x[4]", "y[4]",
        lambda x, y: ((x**2 - 1) * (x**2 - 9)).sum() + x @ M @ y - (y @ y) ** 2,
    ),
    "slices": (
        "sum((x[1:] - x[:-1]^2)^2) + y*sum(x[::2]*x[-1:0:-2][0]) + x[::-1] @ x^2 + x[2]*x[-1]*y", "x[13]", "y",
        lambda x, y: ((x[1:] - x[:-1] ** 2) ** 2).sum() + y * (x[::2] * x[-1]).sum()
        + x[::-1] @ x**2 + x[2] * x[-1] * y,
    ),
    "matrix variable": (
        "trace(x @ x.T @ M) + sum(tanh(x)*y) + sumsq(M @ x @ y)", "x[4,2]", "y[2]",
        lambda x, y: np.trace(x @ x.T @ M) + (np.tanh(x) * y).sum() + ((M @ x @ y) ** 2).sum(),
    ),
    "array pieces": (
        "sum(piecewise(x^2*y, x > 0, -x^3)) + sum(relu(U @ x - y)^2) + sum(abs(x))*y", "x[4]", "y",
        lambda x, y: np.where(x > 0, x**2 * y, -(x**3)).sum() + (np.maximum(U @ x - y, 0) ** 2).sum()
        + abs(x).sum() * y,
    ),
    "broadcast column": (
        "sum(sin(M*x + y))", "x[4,1]", "y[4]", lambda x, y: np.sin(M * x + y).sum(),
    ),
}  # fmt: skip


def case(name):
    text, minimised, maximised, function = CASES[name]
    problem = Problem(text, min=[minimised], max=[maximised], let=DATA | {"f(t)": "(t^2 - 1)*(t^2 - 9)"})
    (x,), (y,) = problem.min, problem.max
    signs = np.r_[np.ones(x.size), -np.ones(y.size)]
    point = np.random.default_rng(1).uniform(-0.9, 0.9, len(signs))
    return problem, lambda z: function(z[: x.size].reshape(x.shape), z[x.size :].reshape(y.shape)), signs, point


@pytest.mark.parametrize("name", CASES)
def test_field_and_blocks_agree_with_finite_differences(name):
    problem, objective, signs, z = case(name)
    d = derive(problem)
    n = problem.min[0].size
    hessian = jacobian(lambda w: jacobian(objective, w, 1e-3), z, 1e-3)
    assert value_of(d.objective, d.variables, problem, z) == pytest.approx(objective(z))
    expected = {
        "F": (signs * jacobian(objective, z, 1e-3))[:, None],
        "A": hessian[:n, :n],
        "B": hessian[:n, n:],
        "C": -hessian[n:, n:],
    }
    for key, matrix in expected.items():
        assert value_of(getattr(d, key), d.variables, problem, z) == pytest.approx(matrix, abs=1e-6), key


@pytest.mark.parametrize("name", ["quartic", "unequal sides", "coupled"])
def test_envelope_agrees_with_finite_differences_of_a_numerical_prox(name):
    problem, objective, signs, z = case(name)
    d, eta = derive(problem), 40.0

    def prox(w):
        return fsolve(lambda u: signs * jacobian(objective, u, 1e-2) + eta * (u - w), w, xtol=1e-10)

    def envelope(w):
        return objective(prox(w)) + eta / 2 * signs @ (prox(w) - w) ** 2

    gradient = value_of(d.envelope_gradient, d.prox, problem, prox(z), eta=eta)
    assert gradient[:, 0] == pytest.approx(jacobian(envelope, z, 1e-2), abs=1e-4)
    hessian = value_of(d.envelope_hessian, d.prox, problem, prox(z), eta=eta)
    assert hessian == pytest.approx(jacobian(lambda w: signs * eta * (w - prox(w)), z, 1e-2), abs=1e-4)


@pytest.mark.parametrize("name", ["quartic", "unequal sides", "coupled"])
def test_schur_expressions_and_agda_matrix(name):
    problem, objective, signs, z = case(name)
    d, eta, s, n = derive(problem, eta=40, step="1/10"), 40, 0.1, problem.min[0].size
    J = signs[:, None] * jacobian(lambda w: jacobian(objective, w, 1e-2), z, 1e-2)
    inverse = np.linalg.inv(eta * np.eye(len(z)) + J)  # whose diagonal blocks are (eta I + S)^-1
    for schur, block in (d.schur_x, inverse[:n, :n]), (d.schur_y, inverse[n:, n:]):
        expected = np.linalg.inv(block) - eta * np.eye(len(block))
        assert value_of(schur, d.variables, problem, z) == pytest.approx(expected, abs=1e-5)
    A, B, C = J[:n, :n], J[:n, n:], J[n:, n:]
    corner = s / 2 * (A @ B + B @ C) + s**2 / 4 * (A @ A @ B + B @ C @ C)
    expected = np.block([
        [A + s / 2 * A @ A + s**2 / 4 * (A @ B @ B.T + B @ B.T @ A), corner],
        [corner.T, C + s / 2 * C @ C + s**2 / 4 * (C @ B.T @ B + B.T @ B @ C)],
    ])  # fmt: skip
    assert value_of(d.agda_matrix, d.variables, problem, z) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["gda", "ppm", "agda"])
def test_each_ode_follows_one_step_of_its_method_to_third_order(method):
    problem, objective, signs, z = case("unequal sides")
    s = 1e-3
    d = derive(problem, step=s)

    def field(w):
        return signs * jacobian(objective, w, 1e-3)

    def flow(w):
        return value_of(d.odes[method], d.variables, problem, w)[:, 0]

    half = z - s * field(z) * (signs > 0)
    stepped = {
        "gda": z - s * field(z),
        "ppm": fsolve(lambda w: w - z + s * field(w), z),
        "agda": half - s * field(half) * (signs < 0),
    }
    assert z + s * flow(z + s / 2 * flow(z)) == pytest.approx(stepped[method], abs=50 * s**3)


def test_the_quartic_in_closed_form():
    d = derive(load(EXAMPLES / "quartic.toml", a="90:110"))
    x, y, a = sympy.symbols("x y a", real=True)
    assert (d.A[0], d.B[0], d.C[0]) == (12 * x**2 - 20, a, 12 * y**2 - 20)
    assert d.schur_x[0] == 12 * x**2 - 20 + a**2 / (d.eta + 12 * y**2 - 20)
    assert "A = 12*x^2 - 20" in d.text()
    assert ("Hessian blocks", "A", d.A) in [(one.title, one.left_latex, one.value) for one in d.equations]


def test_the_problems_own_names_are_never_reused():
    d = derive(Problem("eta^2*s + B*eta*s", min=["eta"], max=["s"], let={"B": "1:2"}))
    assert {d.eta.name, d.step.name}.isdisjoint({"eta", "s"})
    assert len(d.schur_x.free_symbols) == 4
    assert "B_0 = B + 2*eta" in d.text()
    indexed = derive(Problem("sumsq(i)*sum(k)", min=["i[5]"], max=["k[5]"]))
    assert "F[i[i_0]] = 2*i[i_0]*sum(k[k_0] for k_0 < 5)" in indexed.text()


def test_arrays_stay_arrays():
    assert "A = diag(12*x[i]^2 - 20)" in derive(load(EXAMPLES / "coupled-512.toml")).text()
    d = derive(load(EXAMPLES / "robust-wdbc.toml"))
    assert d.A.shape == (30, 30) and sympy.count_ops(d.A.lamda.expr) < 100
    assert "for k < 569" in d.text() and "softplus(u[k])" in d.text()


def test_many_pieces_and_layers_stay_short():
    pieces = " + ".join(f"piecewise(x^2, x < {i}, x*y)" for i in range(12))
    assert derive(Problem(f"sum({pieces})", min=["x[5]"], max=["y"])).objective.count(sympy.Piecewise) == 12
    layers = "sumsq(tanh(tanh((U[:, :3] + d) @ V) @ W) @ w - v)"
    network = derive(Problem(layers, min=["V[3,3]", "W[3,3]", "w[3]"], max=["d[3]"], let=DATA))
    assert network.A.shape == (21, 21) and network.objective.count(sympy.tanh) == 2


def test_sums_work_as_sympy_sums():
    d = derive(Problem("sumsq(x)*y", min=["x[4]"], max=["y"]))
    x, y = d.variables.values()
    assert d.objective.doit() == y * sum(x[k] ** 2 for k in range(4))
    assert d.F.as_explicit().doit()[4] == -sum(x[k] ** 2 for k in range(4))


@pytest.mark.parametrize("name", ["dense-4", "dirac-gan", "robust-iris", "stuck-line"])
def test_every_output_format(name):
    d = derive(load(EXAMPLES / f"{name}.toml"))
    keys = {equation["name"] for equation in json.loads(json.dumps(d.to_json()))["equations"]}
    assert keys >= {"F", "A", "B", "C", "envelope_hessian", "schur_x", "schur_y", "agda_ode", "M12"}
    assert max(map(len, d.text().splitlines())) <= 100
    for latex in d.latex(), d._repr_latex_():
        assert latex.count("{") == latex.count("}") and latex.count(r"\left") == latex.count(r"\right")
    assert all(len(to_latex(side)) < 2000 for one in d.equations for side in one.sides(160))


@pytest.mark.parametrize("term, piecewise", [("abs(x)", True), ("relu(x)", True), ("sqrt(x^2)", True), ("x^4", False)])
def test_joins_are_mentioned(term, piecewise):
    d = derive(Problem(f"{term} + x*y", min=["x"], max=["y"]))
    assert any("away from the joins" in note for note in d.notes) == piecewise


def test_bad_input():
    with pytest.raises(InputError, match="eta: it must be positive"):
        derive(Problem("x*y", min=["x"], max=["y"]), eta=0)
    with pytest.raises(InputError, match="`x/0` has no real value"):
        derive(Problem("x/0 + y", min=["x"], max=["y"]))


@pytest.mark.parametrize(
    "text, latex",
    [
        ("x/x - (y - 1e-3)", r"\frac{x}{x} - \left(y - 1 \cdot 10^{-3}\right)"),
        ("(-x)^2*-y", r"\left(-x\right)^{2} \, \left(-y\right)"),
        ("(x^2)^y*2", r"\left(x^{2}\right)^{y} \times 2"),
        ("(x/2)^2 + abs(y)", r"\left(\frac{x}{2}\right)^{2} + \left|y\right|"),
        ("sumsq(M.T @ M[0, :])", r"\left\|M^{\top} \cdot M_{0,:}\right\|^{2}"),
    ],
)
def test_the_objective_is_typeset_as_typed(text, latex):
    assert expression_latex(Problem(text, min=["x"], max=["y"], let=DATA).objective) == latex


def test_names_never_become_commands():
    names = ["theta", "λ", "x12", "w_in", "input", "a_b_c"]
    expected = [r"\theta", r"\lambda", "x_{12}", r"w_{\mathit{in}}", r"\mathit{input}", r"\mathit{a\_b\_c}"]
    assert [name_latex(name) for name in names] == expected
    assert to_latex(sympy.Symbol("xdot")) == r"\mathit{xdot}"
