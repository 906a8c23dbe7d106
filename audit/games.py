"""Seeded random games, each as the user types it and as NumPy code for its field. Nothing here comes from certify.

Points are rows. As the manual has it, |t| counts as 2 relu(t) - t, so `field` holds the -t and `kinks` the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
from scipy.special import erf, expit, ndtr, softmax


def _inside(holds: Any, value: Any) -> Any:
    return np.where(holds, value, np.nan)


# The text of a function of t, and its derivative.
SMOOTH = {
    "sin(t)": np.cos,
    "cos(t)": lambda t: -np.sin(t),
    "atan(t)": lambda t: 1 / (1 + t * t),
    "sinh(t)": np.cosh,
    "cosh(t)": np.sinh,
    "tanh(t)": lambda t: 1 - np.tanh(t) ** 2,
    "exp(t)": np.exp,
    "erf(t)": lambda t: 2 / np.sqrt(np.pi) * np.exp(-t * t),
    "sigmoid(t)": lambda t: expit(t) * expit(-t),
    "softplus(t)": expit,
    "gelu(t)": lambda t: ndtr(t) + t * np.exp(-t * t / 2) / np.sqrt(2 * np.pi),
    "log(1 + (t)^2)": lambda t: 2 * t / (1 + t * t),
    "sqrt(1 + (t)^2)": lambda t: t / np.sqrt(1 + t * t),
    "(t)^3": lambda t: 3 * t * t,
    "(t)^4": lambda t: 4 * t * t * t,
}
JOINS = {  # with the t at which pieces meet
    "relu(t)^2": (lambda t: 2 * np.maximum(t, 0), 0),
    "abs(t)^3": (lambda t: 3 * t * np.abs(t), 0),
    "huber(t, 0.5)": (lambda t: np.clip(t, -0.5, 0.5), 0.5),
    "piecewise((t)^2, t <= 1, 2*(t) - 1)": (lambda t: 2 * np.minimum(t, 1), 1),
    "piecewise(exp(t), t < 0, 1 + t - (t)^2)": (lambda t: np.where(t < 0, np.exp(t), 1 - 2 * t), 0),
}
POLES = {  # each is singular at t = 0
    "1/(t)": lambda t: -1 / (t * t),
    "-log(t)": lambda t: _inside(t > 0, -1 / t),
    "-sqrt(t)": lambda t: -0.5 / np.sqrt(t),
    "xlogx(t)": lambda t: np.log(t) + 1,
    "tan(pi/2 - (t)/4)": lambda t: -0.25 / np.sin(t / 4) ** 2,
}
VALUES = {  # of a field's terms, which may have corners at t = 0
    "tanh(t)": np.tanh,
    "sin(t)": np.sin,
    "erf(t)": erf,
    "(t)^3": lambda t: t * t * t,
    "abs(t)": np.abs,
    "relu(t)": lambda t: np.maximum(t, 0),
}


def substituted(template: str, argument: str) -> str:
    return "".join(
        argument if letter == "t" and not (before.isalpha() or after.isalpha()) else letter
        for before, letter, after in zip(f" {template}", template, f"{template[1:]} ")
    )


class Game:
    """It is built up term by term. Its numbers are short decimals, so floats hold them to rounding."""

    def __init__(self, rng: Random, sizes: tuple[int, int] | None = None, vectors: bool = False) -> None:
        self.rng, self.vectors = rng, vectors
        self.n, self.m = sizes or rng.choice([(1, 1)] * 8 + [(2, 1), (1, 2), (2, 2)])
        self.size = self.n + self.m
        self.blocks = {"x": slice(0, self.n), "y": slice(self.n, self.size)}
        self.signs = np.repeat([1.0, -1.0], [self.n, self.m])
        self.names = [
            f"{side}[{i}]" if vectors else f"{side}{i}" if count > 1 else side
            for side, count in (("x", self.n), ("y", self.m))
            for i in range(count)
        ]
        self.terms: list[str] = []  # of the objective
        self.entries: list[str] | None = None  # of a field that is given in its place
        self.let: dict[str, Any] = {}
        self.constraints: dict[str, Any] = {}
        self.matrix, self.offset = np.zeros((self.size, self.size)), np.zeros(self.size)
        self.parts: list[Callable[[Any], Any]] = []
        self.lower, self.upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        self.balls: dict[str, float] = {}
        self.simplices: dict[str, float] = {}  # with the weight of each one's entropy
        self.kinks: list[tuple[Any, float, float]] = []  # a, b and c, of c relu(a.z + b)
        self.marks: list[tuple[Any, float]] = []  # a and b, where a.z + b = 0 is a kink, join, pole or edge
        self.region: dict[int, tuple[float, float]] = {}
        self.disc: float | None = None  # the squared radius of a `where`
        self.rows: tuple[int, Callable[[Any, Any], Any]] | None = None  # their number, and their mean field
        self.held: dict[str, float] = {}  # the value at which the reference holds a parameter that ranges

    def number(self, low: float, high: float) -> float:
        return round(self.rng.uniform(low, high), 2) or 0.01

    def array(self, *shape: int) -> Any:
        return np.array([self.number(-1, 1) for _ in range(int(np.prod(shape)))]).reshape(shape)

    def text(self, a: Any, b: float = 0.0) -> str:
        terms = [name if c == 1 else f"{c:g}*{name}" for c, name in zip(a, self.names) if c]
        return " + ".join(terms + [f"{b:g}"] * bool(b or not terms)).replace("+ -", "- ")

    def direction(self, mixed: bool = False) -> Any:
        a = np.zeros(self.size)
        for index in self.rng.sample(range(self.size), 1 + mixed):
            a[index] = self.rng.choice((1, self.number(-1.5, 1.5))) if mixed else 1
        return a

    def quadratic(self, own: tuple[float, float], coupling: float, shift: float = 0.0) -> None:
        hessian = np.diag(self.signs * [self.number(*own) if any(own) else 0 for _ in self.names])
        hessian[: self.n, self.n :] = coupled = np.round(coupling * self.array(self.n, self.m), 3)
        hessian[self.n :, : self.n] = coupled.T
        linear = np.round(shift * self.array(self.size), 2)
        self.terms += [f"{c / 2:g}*{name}^2" for c, name in zip(np.diag(hessian), self.names) if c]
        if self.vectors:
            self.let["B"] = coupled.tolist()
            self.terms.append("x @ B @ y")
        else:
            self.terms += [f"{self.names[i]}*({self.text(row)})" for i, row in enumerate(np.triu(hessian, 1)[: self.n])]
        self.terms += [self.text(linear)] * bool(linear.any())
        self.matrix += self.signs[:, None] * hessian
        self.offset += self.signs * linear

    def usual_quadratic(self) -> None:
        own = self.rng.choice([(0.3, 2), (0.3, 2), (0.05, 0.5), (-0.5, 1.5), (0, 0)])
        self.quadratic(own, self.rng.choice((1, 2, 4)), self.rng.choice((0, 1)))

    def ridge(self, template: str, slope: Callable[[Any], Any], c: float, a: Any, b: float = 0.0) -> None:
        """Adds c f(a.z + b), signed so that a convex f helps the first player whose variable it has."""
        c *= self.signs[np.flatnonzero(a)[0]]
        self.terms.append(f"{c:g}*({substituted(template, self.text(a, b))})")
        self.parts.append(lambda z, weights=c * a * self.signs: slope(z @ a + b)[:, None] * weights)

    def kink(self, a: Any, b: float) -> None:
        c, name = self.number(0.1, 1.5), self.rng.choice(("abs", "abs", "relu"))
        self.terms.append(f"{c * self.signs[np.flatnonzero(a)[0]]:g}*{name}({self.text(a, b)})")
        self.offset -= c * a * (name == "abs")
        self.kinks.append((a, b, c * (1 + (name == "abs"))))
        self.marks.append((a, b))

    def box(self) -> None:
        for index in self.rng.sample(range(self.size), self.rng.randint(1, self.size)):
            half = self.number(0.3, 2.5)
            ends = self.rng.choice([(-half, half), (-half, half), (0, half), (0, np.inf), (0.2, 1 + half)])
            self.lower[index], self.upper[index] = ends = np.round(ends, 2)
            self.constraints[self.names[index]] = [f"{end:g}" for end in ends]
            self.marks += [(np.eye(self.size)[index], -end) for end in ends if end < np.inf]

    def simplex(self, side: str, entropy: float = 0.0) -> None:
        self.constraints[side], self.simplices[side] = "simplex", entropy
        self.terms += [f"{entropy if side == 'x' else -entropy:g}*sum(xlogx({side}))"] * bool(entropy)
        self.marks += [(row, 0.0) for row in np.eye(self.size)[self.blocks[side]]]

    def examine(self, half: float | None = None, always: bool = False) -> Game:
        """Gives most games a region, and a few of those a `where`."""
        if always or self.rng.random() < 0.7:
            half = half or self.rng.choice((1, 2, 3))
            for index, name in enumerate(self.names):
                if name not in self.constraints and name.split("[")[0] not in self.constraints:
                    self.region.setdefault(index, (-half, half))
            if not self.constraints and self.rng.random() < 0.12:
                self.disc = half**2
        return self

    def keys(self) -> dict[str, Any]:
        """Of a problem file."""
        declared = [f"x[{self.n}]"], [f"y[{self.m}]"]
        sides = declared if self.vectors else (self.names[: self.n], self.names[self.n :])
        region: dict[str, Any] = {self.names[i]: [f"{end:g}" for end in ends] for i, ends in self.region.items()}
        if self.disc:
            region["where"] = [f"{' + '.join(f'{name}^2' for name in self.names)} <= {self.disc:g}"]
        formula = {"field": self.entries} if self.entries else {"objective": " + ".join(self.terms)}
        tables = {"let": self.let, "region": region, "constraints": self.constraints}
        return {"min": sides[0], "max": sides[1], **formula, **{name: one for name, one in tables.items() if one}}

    def field(self, z: Any, entropy: bool = True, batch: Any = None) -> Any:
        total = z @ self.matrix.T + self.offset
        for part in self.parts:
            total = total + part(z)
        if self.rows:
            total = total + self.rows[1](z, slice(None) if batch is None else batch)
        for side, weight in self.simplices.items():
            if weight and entropy:
                total[:, self.blocks[side]] += weight * (np.log(z[:, self.blocks[side]]) + 1)
        return total

    def kink_slope(self, z: Any) -> Any:
        return sum(c * (z @ a + b > 0)[:, None] * a for a, b, c in self.kinks)

    def prox(self, z: Any, step: Any = 0.0) -> Any:
        """Kinks share no variable, and one that meets a constraint is in a single variable with a box."""
        for a, b, c in self.kinks:
            own_step = np.broadcast_to(step, self.size)[np.flatnonzero(a)[0]]
            z = z - np.clip((z @ a + b) / (a @ a), 0, own_step * c)[:, None] * a
        if not self.constraints:
            return z
        z = np.minimum(np.maximum(z, self.lower), self.upper)
        for side, radius in self.balls.items():
            own = z[:, self.blocks[side]]
            own *= radius / np.maximum(np.sqrt((own * own).sum(axis=1, keepdims=True)), radius)
        for side in self.simplices:
            own = z[:, self.blocks[side]]
            ordered = -np.sort(-own, axis=1)
            levels = (np.cumsum(ordered, axis=1) - 1) / np.arange(1, own.shape[1] + 1)
            last_positive = np.maximum((ordered > levels).sum(axis=1) - 1, 0)
            own[:] = np.maximum(own - levels[np.arange(len(own)), last_positive][:, None], 0)
        return z

    def ends(self, far: float = np.inf) -> tuple[Any, Any]:
        """Of a box round the feasible part of the region, cut off at `far`."""
        lower, upper = np.array([self.region.get(index, (-np.inf, np.inf)) for index in range(self.size)], float).T
        for side, radius in self.balls.items():
            lower[self.blocks[side]], upper[self.blocks[side]] = -radius, radius
        for side in self.simplices:
            lower[self.blocks[side]], upper[self.blocks[side]] = 0, 1
        lower, upper = np.maximum(lower, self.lower), np.minimum(upper, self.upper)
        return np.where(np.isinf(lower), -far, lower), np.where(np.isinf(upper), far, upper)

    def in_region(self, z: Any, margin: float = 0.0) -> Any:
        lower, upper = self.ends()
        inside = ((lower + margin <= z) & (z <= upper - margin)).all(axis=1)
        return inside & ((z * z).sum(axis=1) <= (self.disc or np.inf) - 10 * margin)

    def sample(self, random: Any, count: int) -> Any:
        """Of the feasible part of the region: uniform, if that has a finite volume."""
        z = random.uniform(*self.ends(far=4), (8 * count, self.size))
        if self.simplices:
            z = self.prox(z / 2)
        return z[self.in_region(z) & (np.abs(self.prox(z) - z).max(axis=1) < 1e-12)][:count]


def _smooth_term(game: Game, strength: float = 1.0) -> None:
    template = game.rng.choice(list(SMOOTH))
    c = game.number(-0.6, 1.2) * strength * (0.25 if template.startswith("(t)^") else 1)
    shift = game.rng.choice((0, game.number(-1, 1)))
    game.ridge(template, SMOOTH[template], round(c, 4), game.direction(game.rng.random() < 0.4), shift)


def quadratic(rng: Random) -> Game:
    game = Game(rng, (rng.randint(2, 4), rng.randint(2, 4)), vectors=True) if rng.random() < 0.25 else Game(rng)
    game.usual_quadratic()
    return game.examine()


def wells(rng: Random) -> Game:
    """Several stationary points, or a cycle round a small basin, so that true basins have edges."""
    game, sextic = Game(rng, (1, 1)), rng.random() < 0.5
    game.quadratic((0.2, 0.8) if sextic else (-2, -0.3), rng.choice((0.5, 2, 5)), rng.choice((0, 0.3)))
    for a in np.eye(2):
        game.ridge("(t)^4", SMOOTH["(t)^4"], -0.5 if sextic else 0.25, a)
        if sextic:
            game.ridge("(t)^6", lambda t: 6 * t * (t * t) ** 2, 0.16, a)
    if rng.random() < 0.25:  # The two terms cancel near the wells, but a prox takes them in different ways.
        c, a = rng.choice((2, 8)), np.eye(2)[0]
        game.terms.append(f"{c}*relu(x + 20) - {c}*x")
        game.kinks.append((a, 20, c))
        game.offset -= c * a
    return game.examine(2)


def elementary(rng: Random) -> Game:
    game = Game(rng)
    game.usual_quadratic()
    for _ in range(rng.randint(1, 2)):
        _smooth_term(game)
    return game.examine()


def product(rng: Random) -> Game:
    """The Dirac GAN and its kin."""
    game, template = Game(rng, (1, 1)), rng.choice(("softplus(t)", "tanh(t)", "sin(t)", "atan(t)", "gelu(t)", "erf(t)"))
    game.quadratic(rng.choice([(0.1, 1), (0, 0)]), 0.2)
    game.terms.append(substituted(template, "x*y"))
    game.parts.append(lambda z: SMOOTH[template](z[:, :1] * z[:, 1:]) * z[:, ::-1] * game.signs)
    return game.examine()


def join(rng: Random) -> Game:
    game, template = Game(rng), rng.choice(list(JOINS))
    game.usual_quadratic()
    (slope, meeting), a = JOINS[template], game.direction(rng.random() < 0.3)
    b = rng.choice((meeting, game.number(-1, 1)))
    game.ridge(template, slope, game.number(-0.8, 1.5), a, b)
    game.marks.append((a, b - meeting))
    return game.examine()


def pole(rng: Random) -> Game:
    game, template = Game(rng), rng.choice(list(POLES))
    game.quadratic((0.3, 2), 2, 1)
    a, b = game.direction(), rng.choice((1, 1.5, 2))
    game.ridge(template, POLES[template], game.number(0.05, 0.6), a, b)
    game.marks.append((a, b))
    game.region[int(a.argmax())] = (rng.choice((0.01, 0.1, 0.5)) - b, 2)
    return game.examine(2, always=True)


def kink(rng: Random) -> Game:
    game = Game(rng)
    game.usual_quadratic()
    if game.n == 2 and rng.random() < 0.6:
        game.kink(np.array([1, game.number(-1, 1)] + [0] * game.m), game.number(-1, 1))
    else:
        for index in rng.sample(range(game.size), rng.randint(1, 2)):
            game.kink(np.eye(game.size)[index], rng.choice((0, game.number(-1, 1))))
        if rng.random() < 0.25:
            game.box()
    if rng.random() < 0.4:
        _smooth_term(game, 0.5)
    return game.examine()


def box(rng: Random) -> Game:
    game = rng.choice((wells, elementary, join))(rng) if rng.random() < 0.6 else Game(rng)
    if not game.terms:
        game.usual_quadratic()
    game.region, game.disc = {}, None
    game.box()
    return game.examine()


def ball(rng: Random) -> Game:
    game = Game(rng, rng.choice([(2, 1), (2, 2), (1, 2)]), vectors=True)
    game.usual_quadratic()
    for side in rng.choice(("x", "y", "xy")):
        game.balls[side] = game.number(0.2, 2)
        game.constraints[side] = {"ball": game.balls[side]}
        game.marks.append((np.eye(game.size)[game.blocks[side].start], -game.balls[side]))
    if rng.random() < 0.3:
        _smooth_term(game, 0.5)
    return game.examine()


def simplex(rng: Random, entropy: bool = False) -> Game:
    game, sides = Game(rng, (rng.randint(2, 3), rng.randint(2, 3)), vectors=True), rng.choice(("xy", "xy", "y"))
    game.quadratic(rng.choice([(0, 0), (0, 0), (0.2, 1), (-0.3, 0.5)]) if sides == "xy" else (0.2, 1), 2, 0.5)
    for side in sides:
        game.simplex(side, game.number(0.1, 1) if entropy and (side == "y" or rng.random() < 0.8) else 0)
    return game.examine()


def entropy(rng: Random) -> Game:
    return simplex(rng, entropy=True)


def soft_maximum(rng: Random) -> Game:
    game, form = Game(rng, (2, 2), vectors=True), rng.randrange(3)
    game.quadratic((0.3, 1.5), 1, 0.5)
    weights = game.array(3, 2)
    game.let["W"] = weights.tolist()

    def field(z: Any) -> Any:
        x, y = z[:, :2], z[:, 2:]
        if form == 0:
            return np.hstack([softmax(x @ weights.T, axis=1) @ weights, softmax(y, axis=1)])
        if form == 1:
            shares = softmax(y, axis=1)
            return np.hstack([shares, -shares * (x - (shares * x).sum(axis=1, keepdims=True))])
        return np.hstack([(softmax(weights * x[:, None], axis=2) * weights).sum(axis=1), 0 * y])

    game.terms.append(("logsumexp(W @ x) - logsumexp(y)", "softmax(y) @ x", "sum(logsumexp(W*x, axis=1))")[form])
    game.parts.append(field)
    return game.examine()


def data(rng: Random) -> Game:
    game = Game(rng, (2, 1), vectors=True)
    game.quadratic((0.3, 1.5), 1)
    losses = {"(t)^2": lambda t: 2 * t, "softplus(t)": expit, "huber(t, 0.5)": JOINS["huber(t, 0.5)"][0]}
    template = rng.choice(list(losses))
    count = 2 if "huber" in template else rng.randint(3, 12)  # Each row of a Huber loss triples the pieces.
    features, labels = game.array(count, 3), game.array(count)
    features[:, 2] *= rng.choice((0, 0.5))
    game.let |= {"U": features[:, :2].tolist(), "c": features[:, 2].tolist(), "labels": labels.tolist()}
    game.terms.append(f"mean({substituted(template, 'U @ x + c*y[0] - labels')})")

    def field(z: Any, rows: Any) -> Any:
        chosen = features[rows]
        return losses[template](z @ chosen.T - labels[rows]) @ chosen / len(chosen) * game.signs

    game.rows = count, field
    return game.examine()


def vector_field(rng: Random) -> Game:
    game, template = Game(rng), rng.choice(list(VALUES))
    if game.size == 2 and rng.random() < 0.3:  # Van der Pol's oscillator, in reverse
        mu = game.number(0.3, 1.5)
        game.entries, game.matrix = ["y", f"{mu}*(1 - x^2)*y - x"], np.array([[0, 1], [-1, mu]])
        game.parts.append(lambda z: z[:, :1] ** 2 * z * [0, -mu])
        return game.examine(3)
    game.matrix = np.round(game.array(game.size, game.size) + rng.choice((0.5, 1, 2)) * np.eye(game.size), 2)
    game.offset = rng.choice((0, 1)) * game.array(game.size)
    game.entries = [game.text(row, b) for row, b in zip(game.matrix, game.offset)]
    a, c, row = game.direction(rng.random() < 0.5), game.number(-1, 1), game.direction()
    game.entries[row.argmax()] += f" + {c:g}*{substituted(template, game.text(a))}"
    game.parts.append(lambda z: c * VALUES[template](z @ a)[:, None] * row)
    game.marks += [(a, 0.0)] * (template in ("abs(t)", "relu(t)"))
    if rng.random() < 0.2:
        game.box()
    return game.examine()


def ranged(rng: Random) -> Game:
    game = rng.choice((wells, elementary, kink))(rng)
    low = game.number(-0.5, 1)
    ends = [low, round(low + rng.choice((0.02, 0.3)), 2)]
    game.let["a"], game.held["a"] = {"range": ends}, rng.choice(ends)
    if rng.random() < 0.5:
        game.terms.append(f"a*{game.names[0]}")
        game.offset[0] += game.held["a"]
    else:
        game.terms.append(f"a*{game.names[0]}*{game.names[-1]}")
        game.matrix[[0, -1], [-1, 0]] += game.held["a"] * game.signs[[0, -1]]
    return game


KINDS = {
    "quadratic": quadratic,
    "wells": wells,
    "elementary": elementary,
    "product": product,
    "join": join,
    "pole": pole,
    "kink": kink,
    "box": box,
    "ball": ball,
    "simplex": simplex,
    "entropy": entropy,
    "softmax": soft_maximum,
    "data": data,
    "field": vector_field,
    "ranged": ranged,
}
