"""The answer to the user's question, and every guarantee in one table."""

from __future__ import annotations

from certify.algebra.rounding import decimal
from certify.checker.claim import Ball, Vector
from certify.checker.phrases import printable_ball
from certify.report import prose, wording
from certify.report.content.propositions import Propositions, with_tuples
from certify.report.content.update_rule import method_of, settings
from certify.report.document import Block, Inline, Line, Mark, Math, Paragraph, Strong, Table, Verdict, joined
from certify.results.analysis import Analysis
from certify.results.records import GuaranteeResult

_MOST_ROWS = 12


def headline(analysis: Analysis, has_theorem: bool = False) -> list[Block]:
    """The terminal's verdict, which is about the given settings and starts."""
    model, best = analysis.model, analysis.recommended
    finding = prose.typeset(with_tuples(model, f"{wording.finding(analysis)}."))
    lines: list[Line] = [[Strong(f"{wording.verdict_word(analysis)}:"), " ", *finding]]
    if starts := analysis.request.starts:
        projected = ", after any projection onto the feasible set" * bool(model.problem.constraints)
        lines.append([Strong("Start:"), " ", *_given_starts(*starts), f"{projected}."])
    if best is not None and analysis.failure is None:
        lines += [[Mark("assumed"), " ", *prose.sentence(text)] for text in best.assumes]
        lines.append([Strong("Proved from:"), " ", *_starts(best), "."])
        if best.terms.rate is not None or best.terms.final_rate is not None:
            distance = "KL divergence from" if best.terms.divergence else "squared distance to"
            lines.append(
                [f"A rate is the factor by which a bound on the {distance} the solution shrinks at each step."]
            )
        if len(analysis.guarantees) > 1:
            lines.append([Strong("Why this one:"), f" {analysis.why}. Costs are estimates."])
    elif analysis.failure is None:
        lines.append(["That alone does not show a failure."])
        lines += [[Strong("Note:"), f" {note}"] for note in analysis.notes]
    lines += [["The method and its settings are defined below, and the theorem is the exact statement."]] * has_theorem
    return [Verdict(lines, analysis.converges)]


def _given_starts(lower: Vector, upper: Vector) -> Line:
    """The certificate need not hold them, as its claims may cover more."""
    if lower == upper:
        return [Math(prose.point("z_0", lower))]
    return prose.authored(f"the box with corners ${prose.point('u', lower)}$ and ${prose.point('v', upper)}$")


def regime(analysis: Analysis) -> Line:
    eta: Line = [] if analysis.exact_eta is None else [" at ", Math(prose.equals(r"\eta", analysis.exact_eta))]
    return [Strong("Regime"), *eta, f": {wording.REGIMES[analysis.regime]}."]


def table(analysis: Analysis, propositions: Propositions | None = None) -> list[Block]:
    """Without `propositions`, nothing refers to them."""
    if not analysis.guarantees:
        return []
    ordered = sorted(analysis.guarantees, key=lambda guarantee: guarantee is not analysis.recommended)
    alike: dict[str, list[GuaranteeResult]] = {}
    for guarantee in ordered:
        alike.setdefault(repr(_row(analysis, guarantee, 1)[1:]) + guarantee.method, []).append(guarantee)
    header: list[Line] = [["Method"], ["Settings"], ["Rate"], ["Starts"], ["Status"]]
    groups = list(alike.values())[:_MOST_ROWS]
    rows = [_row(analysis, group[0], len({g.terms.basin for g in group})) for group in groups]
    if propositions:
        header.append(["Result"])
        for row, group in zip(rows, groups):
            row.append(joined(dict.fromkeys(propositions.reference(guarantee.accepted) for guarantee in group[:4])))
    legend = "Each result gives its starts in full. A method may converge from others too."
    if any(guarantee.is_ode for guarantee in ordered):
        legend += " A result about an ODE says nothing about the discrete method."
    if len(alike) > _MOST_ROWS:
        legend += f" The table leaves out {prose.counted(len(alike) - _MOST_ROWS, 'row')}."
    return [Table(header, rows), Paragraph([legend])]


def _settings(guarantee: GuaranteeResult) -> list[Inline]:
    if method := method_of(guarantee.model, guarantee.claim):
        return joined([part] for part in settings(method) if isinstance(part, Math))
    return joined([Math(prose.equals(prose.symbol(name), value))] for name, value in guarantee.terms.parameters.items())


def _starts(guarantee: GuaranteeResult) -> list[Inline]:
    """The widest set, in brief."""
    terms, coverage = guarantee.terms, guarantee.terms.coverage
    if not isinstance(terms.basin, Ball):
        inner = " inside the simplices" * bool(terms.divergence)
        return ["every start" if terms.basin == "everywhere" else f"every feasible start{inner}"]
    if coverage and coverage.share and (coverage.steps or coverage.share == 1):
        return [wording.least_share(coverage.share)]
    has_start = wording.steps_from_start(guarantee) > 0
    if not terms.basin.radius:
        return ["the given start" if has_start else "a ball of states"]
    radius = decimal(printable_ball(wording.wider_ball(guarantee) or terms.basin, terms.norm, 7)[1], "down", 4)
    ball: Line = ["an ellipsoid"] if terms.norm else ["a ball of radius ", Math(prose.scientific(radius))]
    return [*ball, " and the given start" * has_start]


def _row(analysis: Analysis, guarantee: GuaranteeResult, basins: int) -> list[Line]:
    name = wording.method_name(guarantee)
    return [
        [Strong(name) if guarantee is analysis.recommended else name],
        _settings(guarantee),
        prose.typeset(wording.rate(guarantee)),
        [*_starts(guarantee), f", {basins} times" * (basins > 1)],
        [Mark("assumed" if guarantee.assumes else "proved")],
    ]
