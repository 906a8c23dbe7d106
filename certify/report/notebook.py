"""Typeset summaries for notebooks: the opening parts of a report, as Markdown."""

from __future__ import annotations

from dataclasses import replace

from certify.checker.theorems.bound import Bound
from certify.model.model import Model
from certify.problem import Problem
from certify.report import prose, wording
from certify.report.content import constants, problem, verdict
from certify.report.content.propositions import statement
from certify.report.document import Block, Document, Items, Line, Mark, Math, Paragraph, Strong
from certify.report.render import markdown
from certify.results.analysis import Analysis
from certify.results.records import BoundResult, ProofResult


def as_markdown(result: Problem | Analysis | BoundResult | ProofResult) -> str:
    return markdown.render(Document("", _blocks(result)))


def _blocks(result: Problem | Analysis | BoundResult | ProofResult) -> list[Block]:
    if isinstance(result, Problem):
        title: list[Block] = [Paragraph([Strong(result.title.strip())])] if result.title.strip() else []
        return title + problem.statement(Model(result))
    if isinstance(result, BoundResult):
        return [Paragraph(_bound(result)), *_reason("Not within the tolerance", "" if result.met else result.reason)]
    if isinstance(result, ProofResult):
        claim = [Mark(result.verdict), " ", *prose.typeset(result.statement), *constants.setting(result.bound.claim)]
        return [Paragraph(claim), Paragraph(_bound(result.bound)), *_reason("Reason", result.reason)]
    others = [item.claim for item in result.other_claims if not isinstance(item.claim, Bound)]
    lines: list[Line] = [[Mark("proved"), " ", *statement(result.model, claim)] for claim in others[:6]]
    lines += [[f"{len(others) - 6} more claims are in other_claims."]] * (len(others) > 6)
    lines += [["Note: ", *prose.typeset(note)] for note in result.notes]
    opening = [*verdict.headline(replace(result, notes=())), Paragraph(verdict.regime(result)), *verdict.table(result)]
    return [*opening, *constants.table(result), *([Items(lines)] if lines else [])]


def _bound(bound: BoundResult) -> Line:
    if bound.lower is None and bound.upper is None:
        return [Mark("undecided"), " ", *prose.typeset(f"{bound.quantity} {wording.bracket(bound)}.")]
    witness = f", with the witness {constants.witness_text(bound.claim.witness)}" if bound.claim.witness else ""
    bracket = Math(constants.bracket_latex(bound.claim))
    return [Mark("proved"), " ", bracket, *constants.setting(bound.claim), *prose.authored(f"{witness}.")]


def _reason(label: str, text: str) -> list[Block]:
    return [Paragraph([f"{label}: ", *prose.typeset(text), "."])] if text else []
