"""A sweep's report: its thresholds, each backed by certificates, then its map and its cells."""

from __future__ import annotations

import hashlib
import json
from itertools import groupby
from typing import TYPE_CHECKING

from certify.algebra.rounding import decimal
from certify.derivation import name_latex
from certify.model.model import Model
from certify.problem import parse_number
from certify.report import prose
from certify.report.content import problem
from certify.report.content.report import UNTITLED, certificate_name, short_key
from certify.report.document import (
    Block,
    Document,
    Heading,
    Items,
    Line,
    Listing,
    Mark,
    Math,
    Paragraph,
    Picture,
    Table,
)
from certify.report.figures.sweeps import landscape

if TYPE_CHECKING:
    from certify.sweeps.records import End, Threshold
    from certify.sweeps.result import Sweep

_MOST_THRESHOLDS = 12
_REGIMES = {
    "dominant": "interaction dominance holds on the region, with a positive constant α",
    "convex-concave": "the objective is convex-concave on the region",
    "one-sided": "dominance is proved for one player only",
    "weak": "dominance is not proved, but the proximal point method (PPM) converges locally",
    "moderate": "dominance fails for both players, and no basin was found for the proximal point method",
}
_TERMS = "A rate is the factor by which a bound on the squared distance to the solution shrinks at each step."


def certificates(sweep: Sweep) -> dict[str, bytes]:
    """Returns the certificates that the report names, by their file names."""
    ends = (
        end for found in sweep.thresholds[:_MOST_THRESHOLDS] for end in (found.below, found.above, found.throughout)
    )
    return {_file(end): end.certificate.encode() for end in ends if end}


def _file(end: End) -> str:
    return certificate_name(short_key(hashlib.sha256(end.certificate.encode()).hexdigest()))


def compose(sweep: Sweep) -> Document:
    axes = " and ".join(f"${name_latex(name)}$" for name in sweep.axes)
    fixed = "".join(f", at ${prose.equals(prose.symbol(n), parse_number(v))}$" for n, v in sweep.plan.fixed.items())
    caption = (
        f"{prose.counted(len(sweep.cells), 'cell')} over {axes}{fixed}. The checker proved each bound at its "
        "cell's own value; nothing is claimed between cells. A rate holds in its own basin, which may be small."
    )
    blocks: list[Block] = [Picture("landscape", "The landscape", prose.authored(caption), landscape(sweep))]
    if len(sweep.axes) == 1:
        blocks.append(_runs(sweep))
    regimes = dict.fromkeys(cell.regime for cell in sweep.cells)
    if meanings := [f"“{name}” means that {_REGIMES[name]}" for name in regimes if name in _REGIMES]:
        blocks.append(Paragraph([f"The regime {'; '.join(meanings)}. {_TERMS}"]))
    if troubled := [cell for cell in sweep.cells if cell.regime in ("failed", "bad input")]:
        blocks.append(Paragraph([f"No result for {prose.counted(len(troubled), 'cell')}. First: {troubled[0].reason}"]))
    blocks += [Paragraph(prose.sentence(note)) for note in sweep.notes]
    if sweep.thresholds:
        blocks += [
            Heading("Thresholds"),
            *(b for found in sweep.thresholds[:_MOST_THRESHOLDS] for b in _bracket(found)),
        ]
    if len(sweep.thresholds) > _MOST_THRESHOLDS:
        blocks.append(Paragraph([f"The sweep's JSON holds {len(sweep.thresholds) - _MOST_THRESHOLDS} more."]))
    swept = Paragraph(prose.authored(f"The sweep replaces any value of {axes} given here."))
    blocks += [Heading("Problem"), *problem.statement(Model(sweep.problem)), swept]
    key = short_key(hashlib.sha256(json.dumps([sweep.problem.to_dict(), sweep.to_json()]).encode()).hexdigest())
    return Document(f"{sweep.problem.title.strip() or UNTITLED}: sweep over {' and '.join(sweep.axes)}", blocks, key)


def _runs(sweep: Sweep) -> Table:
    """Neighbouring cells of one regime share a row."""
    (name,), rows = sweep.axes, list[list[Line]]()
    for regime, group in groupby(sweep.cells, lambda cell: cell.regime):
        cells = list(group)
        values = " to ".join(dict.fromkeys(f"{cell.values[name]:.15g}" for cell in (cells[0], cells[-1])))
        rates = sorted(cell.rate for cell in cells if cell.rate is not None)
        texts = dict.fromkeys(decimal(parse_number(rate), "up", 7) for rate in rates[:1] + rates[-1:])
        rows.append([[values], [regime], [str(len(cells))], [str(len(rates))], [" to ".join(texts) or "none"]])
    return Table([[Math(name_latex(name))], ["Regime"], ["Cells"], ["With a rate"], ["Proved rates"]], rows)


def _bracket(found: Threshold) -> list[Block]:
    axis, ends = name_latex(found.axis), [end for end in (found.below, found.above, found.throughout) if end]
    at = "".join(f", at ${name_latex(name)} = {value:.15g}$" for name, value in found.at.items())
    low, high = (prose.exact(parse_number(end.exact)) for end in (found.below, found.above))
    opening = [
        f"The verdict “{found.verdict}” changes",
        *prose.authored(f" between ${axis} = {low}$ and ${high}${at}."),
    ]
    lines: list[Line] = []
    for end in ends:
        values = [prose.exact(parse_number(text)) for text in end.exact.split(":")]
        where = f"It {'holds' if end.holds else 'fails'} at ${axis} = {values[0]}$:"
        if len(values) == 2:
            where = rf"It holds for every ${axis} \in [{', '.join(values)}]$. In the worst case over that range,"
        statements = prose.typeset("; ".join(end.statements))
        lines.append([Mark("proved"), *prose.authored(f" {where} "), *statements, "."])
    return [Paragraph(opening), Items(lines), Listing("\n".join(f"certify verify {_file(end)}" for end in ends))]
