"""How much of the true basin is proved: certify and Drake's RegionOfAttraction, in one run.

    python -m benchmarks.basins [--seed N]

Drake's basin is for the flow z' = -F(z), and ours is for GDA at a small step. So each is measured against the true
basin of its own dynamics, which plain loops find without certify. The exit code is 1 if a start that we cover fails.
"""

from __future__ import annotations

import math
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import combinations_with_replacement
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from typing import Any

import click
import numpy as np
from scipy.optimize import fsolve

import certify
from benchmarks.cases import EXAMPLES
from benchmarks.cpu_clock import use_cpu_clock

Field = Callable[[Sequence[Any]], list[Any]]  # It takes arrays and Drake's symbols alike.

_HORIZON = 600  # units of time, in which Forsaken's slow spiral shrinks by eleven digits
_FLOW_STEP = 0.04  # of the classical Runge-Kutta method
_SETTLED, _ESCAPED = 1e-6, 1e6  # sizes of F
_SOLVERS = (None, "ClarabelSolver", "CsdpSolver", "ScsSolver")  # Drake's own choice comes first.
_RADIUS, _COEFFICIENT = 2, 0.12  # At these sizes, a random problem's basin often ends inside its box.
_SMALL_BASIN = 0.1  # of the region, below which too few starts fall in it


@dataclass(frozen=True)
class Case:
    name: str
    problem: certify.Problem
    field: Field  # written apart from the problem
    radii: tuple[float, ...]  # The region is a box about the origin.

    @property
    def solution(self) -> np.ndarray:
        return fsolve(self.field, np.zeros(len(self.radii)), xtol=1e-12)


def named_cases() -> list[Case]:
    def van_der_pol(z: Sequence[Any]) -> list[Any]:
        return [z[1], (1 - z[0] ** 2) * z[1] - z[0]]

    def wells(z: Sequence[Any], slope: tuple[float, float, float], shift: float) -> list[Any]:
        x, y = (t * (slope[0] + t * t * (slope[1] + t * t * slope[2])) for t in z)
        return [x + z[1] - shift, y - z[0]]

    listed: dict[str, tuple[Field, tuple[float, float]]] = {
        "jobs/van-der-pol": (van_der_pol, (2.5, 3.5)),
        "global-forsaken": (partial(wells, slope=(2 / 3, -4 / 3, 4 / 7), shift=0), (4 / 3, 4 / 3)),
        "forsaken": (partial(wells, slope=(1 / 2, -2, 1), shift=0.45), (1.5, 1.5)),
    }
    return [
        Case(path.removeprefix("jobs/"), certify.load(EXAMPLES / f"{path}.toml"), field, radii)
        for path, (field, radii) in listed.items()
    ]


def random_case(size: int, seed: int, number: int) -> Case:
    """(|x|^2 - |y|^2)/2 + x'By, plus every cubic and quartic monomial with a small coefficient."""
    random, half = np.random.default_rng([seed, size, number]), size // 2
    terms: dict[tuple[int, ...], float] = {(i, i): 0.5 if i < half else -0.5 for i in range(size)}
    terms |= {(i, j): round(random.uniform(-2, 2), 2) for i in range(half) for j in range(half, size)}
    for degree in (3, 4):
        for factors in combinations_with_replacement(range(size), degree):
            terms[factors] = round(random.uniform(-_COEFFICIENT, _COEFFICIENT) / half, 3)

    def field(z: Sequence[Any]) -> list[Any]:
        entries: list[Any] = [0.0] * size
        for factors, coefficient in terms.items():
            for i in set(factors):
                place, weight = factors.index(i), coefficient * factors.count(i) * (1 if i < half else -1)
                entries[i] += math.prod((z[j] for j in factors[:place] + factors[place + 1 :]), start=weight)
        return entries

    names = [f"{player}{i}" for player in "xy" for i in range(half)]
    objective = " + ".join(f"({value})*{'*'.join(names[i] for i in factors)}" for factors, value in terms.items())
    problem = certify.Problem(objective, names[:half], names[half:], dict.fromkeys(names, (-_RADIUS, _RADIUS)))
    return Case(f"random-{size}-{number}", problem, field, (_RADIUS,) * size)


def limits(field: Field, starts: np.ndarray, step: float, is_flow: bool = False) -> np.ndarray:
    """Where GDA, or the flow, settles from each row of `starts`. NaN where it does not."""
    found, rows, z = np.full(starts.shape, np.nan), np.arange(len(starts)), starts.T
    with np.errstate(all="ignore"):
        for _ in range(round(_HORIZON / step)):
            slope = np.array(field(z))
            size = np.abs(slope).max(axis=0)
            found[rows[size < _SETTLED]] = z.T[size < _SETTLED]
            if not (moving := (size >= _SETTLED) & (size < _ESCAPED)).any():
                break
            rows, z, slope = rows[moving], z[:, moving], slope[:, moving]
            if is_flow:
                second = np.array(field(z - step / 2 * slope))
                third = np.array(field(z - step / 2 * second))
                slope = (slope + 2 * second + 2 * third + np.array(field(z - step * third))) / 6
            z = z - step * slope
    return found


def sample(case: Case, count: int, seed: int) -> np.ndarray:
    """Uniform in the region or, if the flow's basin is small, in a box half as wide again as the basin."""
    cube = np.random.default_rng(seed).uniform(-1, 1, (count, len(case.radii)))
    starts = cube * case.radii
    inside = starts[reaches(case, limits(case.field, starts, _FLOW_STEP, is_flow=True))]
    if not 1 < len(inside) < _SMALL_BASIN * count:
        return starts
    lower, upper = inside.min(axis=0), inside.max(axis=0)
    return (lower + upper) / 2 + 0.75 * (upper - lower) * cube


def reaches(case: Case, ends: np.ndarray) -> np.ndarray:
    return np.abs(ends - case.solution).max(axis=1) < math.sqrt(_SETTLED)


def ours(case: Case, starts: np.ndarray, step: float) -> tuple[np.ndarray, float]:
    """Which starts are covered, and the CPU seconds to prove that."""
    started = time.process_time()
    analysis = certify.check(case.problem, method="gda", step=step)
    seconds, covered = time.process_time() - started, np.zeros(len(starts), dtype=bool)
    for note in analysis.notes:
        click.echo(f"{case.name}: {note}", err=True)
    for guarantee in analysis.guarantees:
        covered |= guarantee.covers(starts)
    return covered, seconds


def drake(case: Case, starts: np.ndarray) -> tuple[np.ndarray, float]:
    """As `ours`. Drake aborts its process when a solver fails, so each solver in turn gets one, until one succeeds."""
    for solver in _SOLVERS:
        receiver, sender = Pipe(duplex=False)
        process = get_context("fork").Process(target=_send_drakes, args=(sender, case, starts, solver))
        process.start()
        sender.close()
        try:
            return receiver.recv()
        except EOFError:
            click.echo(f"Drake failed on {case.name} with {solver or 'its default solver'}.", err=True)
        finally:
            process.join()
    return np.zeros(len(starts), dtype=bool), math.nan


def _send_drakes(sender: Connection, case: Case, starts: np.ndarray, solver: str | None) -> None:
    from pydrake import solvers
    from pydrake.symbolic import MakeVectorContinuousVariable
    from pydrake.systems.analysis import RegionOfAttraction, RegionOfAttractionOptions
    from pydrake.systems.primitives import SymbolicVectorSystem

    solution, started = case.solution, time.process_time()
    z, options = MakeVectorContinuousVariable(len(solution), "z"), RegionOfAttractionOptions()
    system = SymbolicVectorSystem(state=z, dynamics=-np.array(case.field(z)))
    context, options.state_variables = system.CreateDefaultContext(), z
    context.SetContinuousState(solution)
    options.solver_id = solver and getattr(solvers, solver)().solver_id()
    level = RegionOfAttraction(system, context, options)
    seconds = time.process_time() - started
    sender.send((np.array([level.Evaluate(dict(zip(z, start))) <= 1 for start in starts]), seconds))


def judged(case: Case, covered: np.ndarray, ends: np.ndarray) -> tuple[float, int]:
    """The share of the true basin that is covered, and the number of covered starts that settle nowhere."""
    basin = reaches(case, ends)
    return float((covered & basin).sum() / max(basin.sum(), 1)), int(np.isnan(ends[covered, 0]).sum())


@click.command()
@click.option("--seed", type=click.IntRange(0), help="For the random problems and the starts. Default: a fresh one.")
@click.option("--count", type=click.IntRange(0), default=2, show_default=True, help="Random problems of each size.")
@click.option("--starts", "samples", type=click.IntRange(1), default=2000, show_default=True, help="For each problem.")
@click.option("--step", type=click.FloatRange(1e-3, 1), default=0.05, show_default=True, help="GDA's step.")
@click.option("--case", "pattern", default="*", metavar="GLOB", help="Such as forsaken or 'random-2-*'.")
def main(seed: int | None, count: int, samples: int, step: float, pattern: str) -> None:
    """Measure the share of the true basin that certify and Drake prove, and the CPU seconds that they take."""
    seed = secrets.randbelow(10**6) if seed is None else seed
    use_cpu_clock()
    # A first call, on a problem that is not measured, loads our modules.
    ours(random_case(2, seed, 0), np.zeros((1, 2)), step)
    header = "problem | we prove | Drake | unproved, ours over Drake's | our CPU s | Drake's | failures: ours, Drake's"
    click.echo(f"The seed is {seed}, and GDA's step is {step:g}.\n\n| {header} |\n" + "|---" * 7 + "|")
    cases, failures = [*named_cases(), *(random_case(size, seed, k + 1) for size in (2, 4) for k in range(count))], 0
    for case in (case for case in cases if fnmatchcase(case.name, pattern)):
        starts = sample(case, samples, seed)
        (covered, seconds), (theirs, their_seconds) = ours(case, starts, step), drake(case, starts)
        share, wrong = judged(case, covered, limits(case.field, starts, step))
        their_share, their_wrong = judged(case, theirs, limits(case.field, starts, _FLOW_STEP, is_flow=True))
        ratio = f"{(1 - share) / (1 - their_share):.2f}" if their_share < 1 else ""
        peer = (
            ("failed", "", "") if math.isnan(their_seconds) else (f"{their_share:.1%}", ratio, f"{their_seconds:.2g}")
        )
        cells = case.name, f"{share:.1%}", *peer[:2], f"{seconds:.2g}", peer[2], f"{wrong}, {their_wrong}"
        click.echo(f"| {' | '.join(cells)} |")
        failures += wrong
    sys.exit(int(failures > 0))


if __name__ == "__main__":
    main()
