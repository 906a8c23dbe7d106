"""The problems: the examples, and seeded members of their families, written as problem files."""

from __future__ import annotations

import json
import re
import tomllib
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"

# For each two-variable family: eta, then the objective and the ranges of its seeded coefficients.
_PLANAR: dict[str, tuple[float, str, dict[str, tuple[float, float]]]] = {
    "quartic": (40, "(x^2 - 1)*(x^2 - b) + a*x*y - (y^2 - 1)*(y^2 - b)", {"a": (80, 120), "b": (7, 11)}),
    "forsaken": (3, "x*(a*y - 0.45) + (x^2 - y^2)/4 - b*(x^4 - y^4) + (x^6 - y^6)/6", {"a": (1, 2), "b": (0.4, 0.6)}),
    "sines": (30, "x^2 + b*sin(x)^2*sin(y)^2 - 4*y^2 - 10*sin(y)^2 + a*x*y", {"a": (25, 35), "b": (2, 4)}),
    "dirac-gan": (1, "-softplus(-a*x*y) - b/2*y^2", {"a": (0.8, 1.2), "b": (0.2, 0.4)}),
}
_EXAMPLE_COEFFICIENTS = {"quartic": (100, 9), "forsaken": (1, 0.5), "sines": (30, 3), "dirac-gan": (1, 0.3)}
_RADIUS = {"quartic": 4, "forsaken": 1.5, "sines": 3, "dirac-gan": 1, "dense": 1, "coupled": 4}
_DENSE_ETA = {2: 5, 3: 8, 4: 11}
_WELLS = {"quartic": "(t^2 - 1)*(t^2 - 9)", "gaussian": "2*t^2 + 20*exp(-t^2/2)"}
_NEIGHBOURS = {"product": "sum({0}[:-1]^2*{0}[1:]^2)/100", "sine": "sum(sin({0}[:-1] - {0}[1:]))/4"}
PLANAR = tuple(_PLANAR)


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    shape: tuple[int, int]  # the numbers of min and max variables
    eta: float
    path: Path
    radii: tuple[float, float]  # the region is a box about the origin
    data: dict[str, Any] = field(default_factory=dict)  # what the family's formula needs
    quantity: str = "alpha"
    variant: bool = False  # it departs from its family, and is run by certify alone

    @property
    def polynomial(self) -> bool:
        return self.family in ("quartic", "forsaken", "dense", "coupled") and not self.variant


class Catalogue:
    """Makes cases in `folder`. A case depends only on the seed and its own name."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed

    def compared(self) -> list[Case]:
        """Within a family, smaller members come first."""
        cases = []
        for family in PLANAR:
            cases += [self.planar_example(family), self.planar(family, f"{family}-seeded")]
        for size in _DENSE_ETA:
            cases += [self.dense_example(size), self.dense(size, f"dense-{size}-seeded")]
        cases += [self.coupled_example(8), self.coupled("coupled-8-seeded", 8), self.coupled("coupled-32", 32)]
        for size in (64, 512):
            cases += [self.coupled_example(size), self.coupled(f"coupled-{size}-seeded", size)]
        return cases

    def variants(self) -> list[Case]:
        rectangular = self.coupled("coupled-64-rectangular", 64, columns=48)
        return [
            self.coupled("coupled-64-gaussian-wells", 64, well="gaussian"),
            rectangular,
            # With more min than max variables alpha is just -rho, so the side that uses B is measured too.
            replace(rectangular, name="coupled-64-rectangular-y", quantity="alpha_y"),
            self.coupled("coupled-64-neighbour-product", 64, neighbours="product"),
            self.coupled("coupled-64-neighbour-sine", 64, neighbours="sine"),
            self.robust("robust-wdbc", 1),
            self.robust("robust-wdbc-x10", 10),
        ]

    def warm_up(self, family: str) -> Case:
        """A small relative, which loads the same code and shares no number that could be cached."""
        if family == "dense":
            return self.dense(2, "warm-dense")
        if family in PLANAR:
            return self.planar(family, f"warm-{family}")
        return self.coupled("warm-coupled", 3) if family == "coupled" else self.planar("dirac-gan", "warm-robust")

    def planar_example(self, family: str) -> Case:
        data = dict(zip("ab", _EXAMPLE_COEFFICIENTS[family]))
        return _case(family, family, (1, 1), _PLANAR[family][0], EXAMPLES / f"{family}.toml", data)

    def planar(self, family: str, name: str) -> Case:
        eta, objective, ranges = _PLANAR[family]
        random = self.random(name)
        data = {key: round(random.uniform(*ends), 2) for key, ends in ranges.items()}
        path = self._write(name, ["x"], ["y"], objective, data, (_RADIUS[family],) * 2)
        return _case(name, family, (1, 1), eta, path, data)

    def dense_example(self, size: int) -> Case:
        path = EXAMPLES / f"dense-{size}.toml"
        keys = tomllib.loads(path.read_text(encoding="utf-8"))
        terms = {}
        for coefficient, monomial in re.findall(r"([+-]?[\d.]+)\*([\w*^]+)", "".join(keys["objective"].split())):
            powers = {name: int(power or 1) for name, power in re.findall(r"([xy]\d)\^?(\d?)", monomial)}
            terms[tuple(powers.get(name, 0) for name in keys["min"] + keys["max"])] = float(coefficient)
        return _case(path.stem, "dense", (size, size), _DENSE_ETA[size], path, {"terms": terms})

    def dense(self, size: int, name: str) -> Case:
        random, indices = self.random(name), range(2 * size)
        monomials: list[tuple[int, ...]] = [(i, size + i) for i in range(size)]
        monomials += [*combinations_with_replacement(indices, 3), *combinations_with_replacement(indices, 4)]
        terms = {
            tuple(Counter(monomial)[i] for i in indices): 10
            if len(monomial) == 2
            else int(random.integers(-9, 10)) / 100
            for monomial in monomials
        }
        names = [f"{side}{i + 1}" for side in "xy" for i in range(size)]
        objective = " + ".join(
            "*".join([f"({coefficient})", *(f"{name}^{power}" for name, power in zip(names, powers) if power)])
            for powers, coefficient in terms.items()
        )
        path = self._write(name, names[:size], names[size:], objective, {}, (1, 1))
        return _case(name, "dense", (size, size), _DENSE_ETA[size], path, {"terms": terms})

    def coupled_example(self, size: int) -> Case:
        data = {"B": np.loadtxt(EXAMPLES / f"coupling-{size}.csv", delimiter=","), "well": "quartic", "neighbours": ""}
        return _case(f"coupled-{size}", "coupled", (size, size), 40, EXAMPLES / f"coupled-{size}.toml", data)

    def coupled(self, name: str, rows: int, columns: int = 0, well: str = "quartic", neighbours: str = "") -> Case:
        shape, spread = (rows, columns or rows), 5 if rows <= 64 else 1
        coupling = 120 * np.eye(*shape) + self.random(name).integers(-spread, spread + 1, shape)
        objective = "sum(f(x)) + x @ B @ y - sum(f(y))"
        if neighbours:
            objective += f" + {_NEIGHBOURS[neighbours].format('x')} - {_NEIGHBOURS[neighbours].format('y')}"
        let = {"B": coupling, "f(t)": _WELLS[well]}
        path = self._write(name, [f"x[{shape[0]}]"], [f"y[{shape[1]}]"], objective, let, (4, 4))
        case = _case(name, "coupled", shape, 40, path, {"B": coupling, "well": well, "neighbours": neighbours})
        return replace(case, variant=bool(columns or neighbours or well != "quartic"))

    def robust(self, name: str, copies: int) -> Case:
        path = EXAMPLES / "robust-wdbc.toml"
        keys = tomllib.loads(path.read_text(encoding="utf-8"))
        features, labels = (np.loadtxt(EXAMPLES / keys["let"][key]["file"], delimiter=",") for key in "Uv")
        features, labels = np.tile(features, (copies, 1)), np.tile(labels, copies)
        radii = keys["region"]["w"][1], keys["region"]["d"][1]
        if copies > 1:
            # Noise keeps the rows distinct, so that merging equal rows saves nothing.
            features = np.round(features + self.random(name).normal(0, 0.02, features.shape), 3)
        data = keys["let"] | {"U": features, "v": labels}
        if copies > 1:
            path = self._write(name, keys["min"], keys["max"], keys["objective"], data, radii)
        return Case(name, "robust", (features.shape[1],) * 2, 3, path, radii, data, variant=True)

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def _write(
        self, name: str, low: list[str], high: list[str], objective: str, let: dict[str, Any], radii: tuple[float, ...]
    ) -> Path:
        sides = zip((low, high), radii)
        region = {variable.partition("[")[0]: [-radius, radius] for side, radius in sides for variable in side}
        return self.write(name, {"min": low, "max": high, "objective": objective, "let": let, "region": region})

    def write(self, name: str, keys: dict[str, Any]) -> Path:
        """A problem file, with each array in a data file beside it."""

        def toml(key: str, value: Any) -> str:
            if isinstance(value, np.ndarray) and value.size > 1:
                np.savetxt(self.folder / f"{name}-{key}.csv", value, fmt="%g", delimiter=",")
                value = {"file": f"{name}-{key}.csv"}
            if isinstance(value, dict):
                return f'"{key}" = {{ {", ".join(toml(*item) for item in value.items())} }}'
            return f'"{key}" = {json.dumps(value, default=np.ndarray.tolist)}'

        path = self.folder / f"{name}.toml"
        path.write_text("".join(f"{toml(*item)}\n" for item in keys.items()), encoding="utf-8")
        return path


def _case(name: str, family: str, shape: tuple[int, int], eta: float, path: Path, data: dict[str, Any]) -> Case:
    return Case(name, family, shape, eta, path, (_RADIUS[family], _RADIUS[family]), data)
