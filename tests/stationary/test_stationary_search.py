"""What the three families find, against closed forms and independent numerics."""

from pathlib import Path

import numpy as np
import pytest
from flint import fmpq
from scipy.integrate import solve_ivp
from stationary_kit import Unbracketed

from certify.checker.certificate import Certificate
from certify.checker.theorems.divergence import Divergence
from certify.checker.theorems.orbit import PeriodicOrbit
from certify.checker.theorems.stability import Stability
from certify.checker.theorems.stationary import StationaryPoints
from certify.model.model import Model
from certify.problem import Problem, load, parse_number
from certify.provers.search import Search
from certify.search import orbit, stability, stationary
from certify.search.check import prepare
from certify.search.context import Request

EXAMPLES = Path(__file__).parents[2] / "examples"
WELL = {"f(t)": "(t^2 - 1)*(t^2 - 9)"}
BOX = {"x": [-4, 4], "y": [-4, 4]}


class Found:
    """The claims, as they come back from a certificate file that has been rechecked."""

    def __init__(self, problem, eta=40, step="1/500", context=None, **request):
        context = context or Unbracketed(
            Search(Model(problem)), Request(**request), parse_number(eta), parse_number(step), {}, effort=2
        )
        findings = [family.find(context) for family in (stationary, stability, orbit)]
        accepted = [item for one in findings for item in one.accepted]
        self.notes = " ".join(note for one in findings for note in one.notes)
        rechecked = Certificate.decode(context.search.certificate(accepted).encode()).recheck()[1] if accepted else []
        self.claims = [item.claim for item in rechecked]
        self.text = "\n".join(claim.describe(context.model) for claim in self.claims)
        assert all(claim.argument().count("$") % 2 == 0 for claim in self.claims)

    def of(self, kind, **fields):
        return [c for c in self.claims if isinstance(c, kind) and all(getattr(c, k) == v for k, v in fields.items())]

    @property
    def listing(self):
        (claim,) = self.of(StationaryPoints)
        return claim

    @property
    def centers(self):
        return np.array([floats(point.center) for point in self.listing.points]).reshape(-1, 2)


def floats(vector):
    return np.array([float(value) for value in vector])


def plane(objective, region=BOX, let=None, **keys):
    return Problem(objective, ["x"], ["y"], region, WELL | (let or {}), **keys)


def quartic(a, scale=1, shift=0):
    u, v = f"(x - {shift})", f"(y - {shift})"
    return plane(f"{scale}*(f({u}) + {a}*{u}*{v} - f({v}))", dict.fromkeys("xy", [shift - 4, shift + 4]))


def real_zeros(p, q, a):
    """Of p'(x) + a y and q'(y) - a x, by eliminating y."""
    y = -p.deriv() / a
    roots = (q.deriv()(y) - np.polynomial.Polynomial([0, a])).roots()
    x = roots[np.abs(roots.imag) < 1e-7].real
    return np.column_stack([x, y(x)])


def same_points(first, second, tolerance=1e-6):
    gaps = np.abs(first[:, None] - second[None]).max(axis=2)
    return len(first) == len(second) and (not len(first) or gaps.min(axis=0).max() < tolerance)


FRAMES = [("1", 0), ("1e6", 0), ("1e-6", 0), ("1", 1000)]


@pytest.mark.parametrize(("scale", "shift"), FRAMES)
def test_weak_quartic_has_nine_points_of_which_four_attract(scale, shift):
    found = Found(quartic(1, scale, shift), 40 * parse_number(scale), 1 / (500 * parse_number(scale)))
    well = np.polynomial.Polynomial([9, 0, -10, 0, 1])
    assert found.listing.complete and len(found.centers) == 9
    assert same_points(found.centers - shift, real_zeros(well, well, 1))
    saddles = {point.center for point in found.listing.points if point.saddle}
    assert len(saddles) == 4 and all(point.saddle is not None for point in found.listing.points)
    for method in ("ppm", "gda", "agda", "egm", "flow"):
        assert {claim.center for claim in found.of(Stability, method=method, verdict="attracting")} == saddles
        assert len(found.of(Stability, method=method, verdict="unstable")) == 5
    assert not found.of(PeriodicOrbit) and not found.notes


@pytest.mark.parametrize(("scale", "shift"), FRAMES)
def test_moderate_quartic_is_unstable_and_cycles(scale, shift):
    found = Found(quartic(10, scale, shift), 40 * parse_number(scale), 1 / (500 * parse_number(scale)))
    assert found.listing.complete and found.centers.tolist() == [[shift, shift]]
    assert found.of(Stability, method="ppm", verdict="unstable", for_every_step=True)
    assert found.of(PeriodicOrbit)


def test_the_verdict_depends_on_eta():
    # At the origin J has eigenvalues mu = -20 +- 30i, and |eta + mu| > eta exactly when eta < 32.5.
    assert Found(quartic(30), eta=32).of(Stability, method="ppm", verdict="attracting")
    assert Found(quartic(30), eta=33).of(Stability, method="ppm", verdict="unstable")


@pytest.mark.parametrize(("a", "diverges"), [("0.9", True), ("1", True), ("1.001", False)])
def test_rotation_diverges_up_to_the_dominance_boundary(a, diverges):
    found = Found(load(EXAMPLES / "rotation.toml", a=a), eta=2)
    assert bool(found.of(Divergence, method="ppm", for_every_step=True, every_start=True)) == diverges
    assert found.of(Stability, method="ppm", verdict="unstable", for_every_step=diverges)


def test_the_requested_damping_is_used():
    # The step's eigenvalues are inside the unit circle exactly when lambda < 2 (a^2 - 1)/(a^2 + 1) = 0.0396.
    problem = load(EXAMPLES / "rotation.toml", a="1.02")
    assert Found(problem, eta=2, damping=fmpq(1, 50)).of(Stability, method="ppm", verdict="attracting")
    assert Found(problem, eta=2, damping=fmpq(1, 20)).of(
        Divergence, method="ppm", parameters={"eta": 2, "lambda": fmpq(1, 20)}
    )


def test_divergence_off_a_subspace_and_for_a_requested_method():
    assert "diverges from almost every start" in Found(plane("-x^2/2 - y^2/2", None), eta=3).text
    assert Found(plane("x*y", None), method="gda").of(Divergence, method="gda", for_every_step=True, every_start=True)
    too_long = Found(plane("x^2/2 - y^2/2", None), method="gda", step=3)
    assert too_long.of(Divergence, method="gda", parameters={"step": 3})


def test_dirac_gan_without_penalty_is_unstable_for_gda_at_every_step():
    found = Found(load(EXAMPLES / "dirac-gan.toml", gamma=0), eta=1, step="0.1")
    assert found.of(Stability, method="gda", verdict="unstable", for_every_step=True)
    assert not found.of(Stability, method="flow") and not found.of(Stability, method="agda")  # both are neutral


@pytest.mark.parametrize("turn", [1, -1])
def test_forsaken_cycle_lies_between_the_polygons(turn):
    problem = plane(
        f"{turn}*x*(y - 0.45) + p(x) - p(y)", dict.fromkeys("xy", [-1.5, 1.5]), {"p(t)": "t^2/4 - t^4/2 + t^6/6"}
    )
    (claim,) = Found(problem, eta=3).of(PeriodicOrbit)

    def flow(_, z):
        slope = z / 2 - 2 * z**3 + z**5
        return [-turn * (z[1] - 0.45) - slope[0], turn * z[0] - slope[1]]

    cycle = solve_ivp(flow, (0, 60), [1.3, 1.3], t_eval=np.linspace(45, 60, 200), rtol=1e-8).y.T - floats(claim.center)
    for polygon, sign in ((claim.outer, 1), (claim.inner, -1)):
        x, y = np.array([floats(corner) for corner in polygon]).T
        radii = np.interp(np.arctan2(*cycle.T[::-1]), np.arctan2(y, x), np.hypot(x, y), period=2 * np.pi)
        assert (sign * (radii - np.hypot(*cycle.T)) > 0).all()


def test_no_stationary_point_is_a_result():
    found = Found(plane("x*y + 9*x"))  # the only zero is (0, -9)
    assert found.listing.complete and not found.listing.points and "no stationary point" in found.text


def test_whole_space():
    assert len(Found(plane("f(x) + x*y - f(y)", None)).listing.points) == 9
    found = Found(plane("f(x) + 10*x*y - f(y)", None))
    assert found.listing.complete and found.of(PeriodicOrbit)
    periodic = Found(plane("cos(x) - y^2", None))
    assert not periodic.listing.complete and "unbounded" in periodic.notes


def test_strong_monotonicity_completes_the_list_in_many_variables():
    problem = Problem("sum(x^4 + x^2 + x) + x @ y - sumsq(y)", ["x[6]"], ["y[6]"], dict.fromkeys("xy", [-2, 2]))
    listing = Found(problem, context=prepare(problem)).listing
    (root,) = [r.real for r in np.roots([4, 0, 2.5, 1]) if abs(r.imag) < 1e-9]
    assert listing.complete and np.allclose(floats(listing.points[0].center), [root] * 6 + [root / 2] * 6)


def test_degenerate_and_non_isolated_points_are_listed_but_never_complete():
    flat = Found(plane("(x - 1/3)^4 - (y - 1)^4"))
    assert [(p.center, p.radius, p.saddle) for p in flat.listing.points] == [((fmpq(1, 3), 1), 0, None)]
    stuck = Found(load(EXAMPLES / "stuck-line.toml"))
    assert not stuck.listing.complete
    assert (np.abs(stuck.centers[:, 0] - stuck.centers[:, 1]) >= 1).all()


def test_constraints_keep_only_interior_points():
    found = Found(plane("f(x) + x*y - f(y)", constraints={"x": [-1, 4]}))
    assert len(found.centers) == 6 and found.centers[:, 0].min() > -1
    assert not found.listing.complete


def test_where_cuts_the_list():
    found = Found(plane("f(x) + x*y - f(y)", where=["x^2 + y^2 <= 7"]))  # the saddles are at radius sqrt 10
    assert found.listing.complete and len(found.centers) == 5


def test_boxes_hold_the_points_for_every_value_of_a_range():
    found = Found(plane("f(x) + a*x*y - f(y)", let={"a": {"range": [0.9, 1.1]}}))
    well, radii = np.polynomial.Polynomial([9, 0, -10, 0, 1]), floats(p.radius for p in found.listing.points)
    assert found.listing.complete and len(found.of(Stability, method="ppm", verdict="attracting")) == 4
    for a in (0.9, 1.1):
        gaps = np.abs(real_zeros(well, well, a)[:, None] - found.centers).max(axis=2).min(axis=0)
        assert (gaps <= radii + 1e-9).all()


def test_a_point_that_sampling_misses_is_found_by_the_subdivision():
    # The slope in x is 1 - 2/(1 + u^2), which vanishes where the narrow variable u is 1 or -1.
    found = Found(plane("x - 2e-5*atan(1e5*(x - 0.3137)) - y^2"))
    assert found.listing.complete and same_points(found.centers, np.array([[0.31369, 0], [0.31371, 0]]), 1e-10)


def test_a_badly_scaled_well_is_resolved():
    # As above, but at the two points the entries of J differ by a factor of about 1e9.
    found = Found(plane("x - 2e-9*atan(1e9*(x - 0.3137)) - y^2", {"x": [-1, 1], "y": [-1, 1]}))
    assert found.listing.complete
    assert same_points(found.centers, np.array([[0.3137 - 1e-9, 0], [0.3137 + 1e-9, 0]]), 1e-12)


def step_of(claim, field, jacobian):
    """One plain step of the claim's method."""
    s, damping, eta = (float(claim.parameters.get(*pair)) for pair in [("step", 0.01), ("lambda", 1), ("eta", 0)])

    def prox(z):
        u = z
        for _ in range(8):
            u = u - np.linalg.solve(jacobian(u) + eta * np.eye(2), field(u) + eta * (u - z))
        return u

    def alternate(z):
        half = z - s * field(z) * [1, 0]
        return half - s * field(half) * [0, 1]

    return {
        "ppm": lambda z: z + damping * (prox(z) - z),
        "gda": lambda z: z - s * field(z),
        "agda": alternate,
        "egm": lambda z: z - damping * s * field(z - s * field(z)),
        "flow": lambda z: z - 1e-4 * field(z),
    }[claim.method]


@pytest.mark.parametrize("seed", range(12))
def test_random_quartics_agree_with_elimination_and_with_the_methods_themselves(seed):
    random = np.random.default_rng(seed)
    p, q = (np.polynomial.Polynomial([0, *random.integers(-6, 7, 3), 1]) for _ in range(2))
    a, step = int(random.integers(1, 7)), fmpq(int(random.integers(1, 30)), 100)
    first, second = (
        " + ".join(f"({c:.0f})*{v}^{k}" for k, c in enumerate(w.coef) if k) for w, v in ((p, "x"), (q, "y"))
    )
    found = Found(plane(f"{first} + {a}*x*y - ({second})"), eta=60, step=step, damping=fmpq(1, 2))
    zeros = real_zeros(p, q, a)
    assert found.listing.complete and same_points(found.centers, zeros[np.abs(zeros).max(axis=1) <= 4], 1e-4)

    def field(z):
        return np.array([p.deriv()(z[0]) + a * z[1], q.deriv()(z[1]) - a * z[0]])

    def jacobian(z):
        return np.array([[p.deriv(2)(z[0]), a], [-a, q.deriv(2)(z[1])]])

    for point in found.listing.points:
        assert point.saddle in (None, jacobian(floats(point.center)).diagonal().min() > 0)
    assert len(found.of(Stability)) >= 3 * len(found.centers)
    for claim in found.of(Stability):
        move, z = step_of(claim, field, jacobian), floats(claim.center)
        slopes = np.array([move(z + h) - move(z - h) for h in 1e-5 * np.eye(2)]) / 2e-5
        assert (np.abs(np.linalg.eigvals(slopes)).max() < 1) == (claim.verdict == "attracting")
