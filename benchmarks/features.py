"""Times each feature on problems drawn from a seed, at its usual size and at ten times that.

python -m benchmarks.features [--seed N]
"""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.cases import Catalogue
from benchmarks.measuring import Limits, Record, measure
from benchmarks.results import Results

Keys = dict[str, Any]  # of a problem file
Random = np.random.Generator
_RULE = {"memory": {"g": "F(z)"}, "update": ["g = F(z - s*g)", "z = z - s*g"]}  # extrapolation from the past


def wells(random: Random, variables: int, coupling: float = 3) -> Keys:
    """Nonconvex for both players. The origin attracts extragradient, and repels GDA."""
    n = variables // 2
    let = {"B": (coupling * np.eye(n) + random.normal(0, 0.3 / n**0.5, (n, n))).round(3), "s": 0.1}
    let["f(t)"] = f"t^4/12 - {random.uniform(0.02, 0.05):.3f}*t^2"
    region = {"x": [-1, 1], "y": [-1, 1]}
    objective = "sum(f(x)) + x @ B @ y - sum(f(y))"
    return {"min": [f"x[{n}]"], "max": [f"y[{n}]"], "objective": objective, "let": let, "region": region}


def own_method(random: Random, variables: int) -> Keys:
    return wells(random, variables) | {"method": _RULE}


def oscillators(random: Random, variables: int) -> Keys:
    """Van der Pol's, in reverse and weakly coupled."""
    n = variables // 2
    let = {
        "B": (np.eye(n) + random.normal(0, 0.1 / n**0.5, (n, n))).round(3),
        "c": random.uniform(0.7, 1.3, n).round(2),
    }
    keys = {"min": [f"x[{n}]"], "max": [f"y[{n}]"], "field": ["B @ y", "c*(1 - x^2)*y - B.T @ x"], "let": let}
    return keys | {"region": {"x": [-2, 2], "y": [-2, 2]}}


def classifier(random: Random, rows: int) -> Keys:
    """Logistic regression against one perturbation of all the rows."""
    features = random.normal(size=(rows, 6)).round(3)
    let = {"X": features, "v": np.sign(features @ random.normal(size=6) + random.normal(size=rows))}
    objective = "mean(softplus(-v*((X + d) @ w))) + sumsq(w)/20 - 2*sumsq(d)"
    region = {"w": [-2, 2], "d": [-0.5, 0.5]}
    return {"min": ["w[6]"], "max": ["d[6]"], "objective": objective, "let": let, "region": region}


def regression(random: Random, rows: int) -> Keys:
    """Ridge regression, written as a saddle problem."""
    objective = "mean((X @ w - v)*(X @ d) - (X @ d)^2/2) + sumsq(w)/10"
    return classifier(random, rows) | {"objective": objective, "region": {}}


def game(random: Random, variables: int) -> Keys:
    """A matrix game with entropy."""
    n, objective = variables // 2, "p @ A @ q + sum(xlogx(p))/4 - sum(xlogx(q))/4"
    keys = {"min": [f"p[{n}]"], "max": [f"q[{n}]"], "objective": objective}
    return keys | {"let": {"A": random.uniform(-1, 1, (n, n)).round(2)}, "constraints": dict.fromkeys("pq", "simplex")}


def boxed(random: Random, variables: int) -> Keys:
    """A convex-concave game whose solution lies on the boundary of a box."""
    keys = wells(random, variables, coupling=1)
    keys["let"] |= {"f(t)": "t^4/12 + t^2/4", "c": random.normal(0, 2, variables // 2).round(2)}
    return keys | {"objective": f"{keys['objective']} + c @ x", "constraints": keys["region"]}


@dataclass(frozen=True)
class Feature:
    name: str
    draw: Callable[[Random, int], Keys]
    size: int  # the usual one, which is given to `draw`
    unit: str
    function: str  # of certify, and also the command
    options: dict[str, Any] = field(default_factory=dict)


def features() -> Iterator[Feature]:
    egm, gda = {"method": "egm", "step": 0.1, "start": 0.5}, {"method": "gda", "step": 0.1, "start": 0}
    yield Feature("start", wells, 4, "variables", "check", egm)
    yield Feature("verify", wells, 4, "variables", "verify")
    yield Feature("covers", wells, 4, "variables", "covers")
    yield Feature("box-of-starts", wells, 4, "variables", "check", egm | {"start": "x=0.3:0.5,y=-0.1:0.1"})
    yield Feature("own-method", own_method, 4, "variables", "check", {"method": "custom", "start": 0.5})
    yield Feature("field", oscillators, 2, "variables", "check", gda | {"start": 0.5})
    yield Feature("failure", wells, 2, "variables", "check", gda | {"start": 0.5})
    yield Feature("constraints", boxed, 10, "variables", "check", egm)
    yield Feature("mirror-prox", game, 10, "variables", "check", {"method": "mirror-prox"})
    yield Feature("minibatches", regression, 500, "rows", "check", gda | {"step": 0.02, "batch": 32})
    yield Feature("data", classifier, 500, "rows", "check", gda)
    yield Feature("from-torch", classifier, 500, "rows", "from_torch", gda)
    for method in ("egm", "adam"):
        run = {"method": method, "step": 0.01, "start": 0.5, "steps": 5000, "proved": False}
        yield Feature(f"simulate-{method}", wells, 20, "variables", "simulate", run)
        yield Feature(f"stepper-{method}", wells, 20, "variables", "stepper", run)
    yield Feature("report", wells, 4, "variables", "report", egm | {"claim": "recommended"})
    yield Feature("sweep", wells, 2, "variables", "sweep", {"over": "step=0.01:0.3:4", "method": "egm"})


def timings(catalogue: Catalogue, feature: Feature, size: int, limits: Limits, ways: str) -> tuple[Record, Record]:
    """Through the API and the command line. `verify` and `covers` take the certificate that `start` has left."""
    name = f"{feature.draw.__name__}-{size}"
    source = catalogue.write(name, feature.draw(catalogue.random(name), size))
    saved = catalogue.folder / f"{'start' if feature.function in ('verify', 'covers') else feature.name}-{size}.json"
    call = {"function": feature.function, "path": source, "certificate": saved, "options": feature.options}
    api = measure("library:feature", call, limits) if ways != "cli" else {}
    if ways == "api" or feature.function in ("covers", "from_torch", "stepper"):
        return api, {}
    words = [feature.function, str(saved if feature.function == "verify" else source)]
    words += ["--no-proof" if key == "proved" else f"--{key}={value}" for key, value in feature.options.items()]
    words += {"check": ["--certificate", str(saved)], "report": ["-o", "report.html"]}.get(feature.function, [])
    return api, measure("process:command", {"arguments": words, "module": "benchmarks.cpu_clock"}, limits)


@click.command()
@click.option("--seed", type=click.IntRange(0), help="For the problems. Default: a fresh one.")
@click.option("--feature", "patterns", multiple=True, metavar="GLOB", help="Such as field or 'stepper-*'. May repeat.")
@click.option("--through", "ways", type=click.Choice(["api", "cli", "both"]), default="both", show_default=True)
def main(seed: int | None, patterns: tuple[str, ...], ways: str) -> None:
    """Print the CPU seconds that each feature takes, and its answer."""
    seed = secrets.randbelow(10**6) if seed is None else seed
    click.echo(f"The seed is {seed}.\n\n| feature | size | API | command | answer |\n" + "|---" * 5 + "|")
    chosen = [one for one in features() if any(fnmatchcase(one.name, pattern) for pattern in patterns or "*")]
    with tempfile.TemporaryDirectory() as folder:
        for feature in (one for one in chosen if one.function != "from_torch" or find_spec("torch")):
            for size in (feature.size, 10 * feature.size):
                api, cli = timings(Catalogue(Path(folder), seed), feature, size, Limits(600, repeats=1), ways)
                answer = api.get("answer") or api.get("note") or cli.get("note", "")
                cells = feature.name, f"{size:,} {feature.unit}", *map(Results([]).time, (api, cli)), answer
                click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
