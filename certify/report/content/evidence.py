"""What the machine verified for one claim: its inequalities, and the computations that are not inequalities."""

from __future__ import annotations

from collections.abc import Iterator

from flint import fmpq

from certify.algebra.rounding import short_below
from certify.checker.checker import Accepted
from certify.checker.claim import Claim
from certify.checker.grid import Grid
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.contraction import Contraction
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.cycling import Cycling
from certify.checker.theorems.dissipation import Dissipation
from certify.checker.theorems.dissipation_noise import NoiseFloor
from certify.checker.theorems.escape import Escape
from certify.checker.theorems.escape_cone import Cone
from certify.checker.theorems.mirror_prox import MirrorProx
from certify.model.model import Model
from certify.report import prose
from certify.report.content import constants, hypotheses
from certify.report.content.regions import interval_latex, norm_sentence
from certify.report.document import Block, Items, Line, Paragraph
from certify.results.analysis import Analysis

_ARITHMETIC = "in exact or outward-rounded arithmetic"
_LARGEST_PRINTED = 3  # coordinates of a set that is given in full


def blocks(analysis: Analysis, item: Accepted) -> list[Block]:
    lines = [*hypotheses.lines(analysis, item), *_computations(analysis.model, item.claim)]
    if not lines:
        return [Paragraph([f"Every bound and enclosure that the proof uses was checked {_ARITHMETIC}."])]
    opening = f"The following were checked {_ARITHMETIC}."
    return [Paragraph([opening]), Items(lines, [f"(V{number})" for number in range(1, len(lines) + 1)])]


def _computations(model: Model, claim: Claim) -> Iterator[Line]:
    match claim:
        case Bound() if sentence := constants.witness_sentence(model, claim):
            yield prose.authored(sentence)
        case Contraction():
            yield _ball(claim)
        case Dissipation() | NoiseFloor():
            if isinstance(claim, Dissipation) and claim.form == "matrix":
                yield prose.authored("Interval bounds on $J$, which hold at all points where the method can call $F$.")
            multipliers = prose.counted(len(claim.decrease), "multiplier")
            count = f", with the certificate's {multipliers}" if claim.decrease else ""
            yield prose.authored(f"The quadratic form that bounds the fall in $V$ is positive semidefinite{count}.")
        case MirrorProx():
            most = prose.rounded(claim.step_beta, "up", 4)
            yield prose.authored("Less its entropy terms, $F$ is monotone on the feasible set.")
            yield prose.authored(f"The step times the Lipschitz constant of that part is at most ${most}$.")
        case Escape():
            yield from _invariant_set(claim)
            yield [f"The run from the start is in that set after at most {prose.counted(claim.steps, 'step')}."]
        case Cycling():
            yield prose.authored(f"The {_cells(claim.ring)} of $U$ hold no stationary point, and each returns to $U$.")
            yield from (prose.authored(f"{_starts(grid)} carried into $U$.") for grid in claim.starts)
        case Convergence():
            yield from _computations(model, claim.target)
            if claim.decrease is not None:
                wider = prose.equals("r'", claim.decrease.radius)
                yield prose.authored(rf"The bound $\varphi(d)$ is below $d$ at the inner radius, and at ${wider}$.")
            for grid, steps in ((claim.cells, claim.steps), (claim.start, claim.start_steps)):
                if grid is not None:
                    yield [f"{_starts(grid)} carried into the inner ball within {prose.counted(steps, 'step')}."]
            if claim.limit is not None:
                late = " Near it, the step's Jacobian obeys the final rate." * (claim.limit.final_rate is not None)
                yield prose.authored(f"By Krawczyk's test, a small box holds $z^*$.{late}")


def _invariant_set(claim: Escape) -> Iterator[Line]:
    cone = claim.into
    if not isinstance(cone, Cone):
        yield ["One step, or a few, map the set of large states into itself, and make its states larger."]
        return
    given = "The certificate gives $a$, each vector $r_i$ and the interval of each $t_i$."
    numbers = [number for part in (cone.apex, *cone.sides, *(cone.rays or ())) for number in part if number is not None]
    # A rounded copy of the set need not be invariant.
    if len(cone.apex) <= _LARGEST_PRINTED and all(short_below(number, 7) == number for number in numbers):
        axes = [[fmpq(int(i == j)) for j in range(len(cone.apex))] for i in range(len(cone.apex))]
        parts = [prose.point("a", cone.apex)]
        for place, (ray, side) in enumerate(zip(cone.rays or axes, cone.sides), 1):
            parts += [prose.point(f"r_{place}", ray), rf"t_{place} \in {interval_latex(*side)}"]
        given = f"It has {', '.join(f'${part}$' for part in parts)}."
    yield prose.authored(f"One step maps the set into itself, and $F$ has no zero on it. {given}")


def _starts(grid: Grid) -> str:
    return "The given start is" if grid.lower == grid.upper else f"Starts in {_cells(grid)} are"


def _cells(grid: Grid) -> str:
    return prose.counted(int((grid.leaves[1] >= 0).sum()), "cell")


def _ball(claim: Contraction) -> Line:
    norm, gain = ("", r"\|D\|^2 \le q") if claim.norm is None else ("_P", r"D^\top P D \preceq qP")
    if claim.radius is None:
        text = "The proof's bounds hold on the whole space."
        text += "" if claim.by_lemma else f" There $D$ is constant, and ${gain}$."
    else:
        radius, centre = prose.equals("r", claim.radius), prose.point("c", claim.center)
        text = rf"One step maps the ball $\|w - c\|{norm} \le r$ into itself, for ${radius}$ and ${centre}$."
        text += "" if claim.by_lemma else f" Interval bounds on $D$ over it give ${gain}$."
    is_stated = claim.norm is None or not claim.method.memory  # in the theorem, or at the start of its proof
    return [*prose.authored(text), *([] if is_stated else [" ", *norm_sentence(claim.norm, defined=True)])]
