"""A report's content, from a verified certificate and the question that was asked of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

from certify.checker.checker import Accepted
from certify.checker.claim import Failure, Guarantee
from certify.checker.lemma import Lemma
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.ppm import ProximalPoint
from certify.derivation import name_latex
from certify.methods.method import Method
from certify.report import prose
from certify.report.content import constants, evidence, identities, problem, references, theorem, verdict
from certify.report.content.notation import Notation, uses
from certify.report.content.pictures import pictures
from certify.report.content.propositions import Propositions
from certify.report.content.update_rule import UpdateRule, method_of, ode_lines
from certify.report.document import Block, Code, Document, Heading, Items, Line, Listing, Math, Paragraph, Picture
from certify.results.analysis import Analysis
from certify.results.records import target_of

UNTITLED = "Convergence report"
_IDENTITY_ROWS, _IDENTITY_ROWS_IN_BRIEF = 20, 16  # The second keeps a report on one claim within two pages.
_COMPUTER_ASSISTED = "The proofs are computer-assisted. Their exact data are in a separate file, the certificate."
_RATE_TERMS = (
    r"A rate $q$ means that $\|z_k - z^*\|^2 \le q^k \|z_0 - z^*\|^2$ for a stationary point $z^*$, with the right "
    r"side multiplied by the overshoot if one is given. A final rate $q$ means that $\|z_k - z^*\|^2 = O(q^k)$."
)


def compose(
    analysis: Analysis, asked: Line = (), lemmas: Sequence[Lemma] | None = None, is_whole: bool = False
) -> Document:
    """A single claim gets a brief report, unless it `is_whole`: all that came of a question, which needs its verdict.

    `asked` follows a theorem on a constant. `lemmas` are checked proofs to print in place of the certificate's.
    """
    digest, model = hashlib.sha256(analysis.certificate.encode()).hexdigest(), analysis.model
    lemmas = analysis.certificate.lemmas if lemmas is None else lemmas
    name, is_brief = model.problem.title.strip(), len(analysis.accepted) == 1 and not is_whole
    lead = analysis.accepted[0] if is_brief else _leading(analysis)
    notation, figures = Notation(model), pictures(analysis, is_brief)
    rule, stated = _rule(analysis, lead), _theorem(analysis, lead, asked)
    if lead and isinstance(lead.claim, Bound):
        notation.leave_out(Math(prose.symbol(lead.claim.quantity)))
    shown = identities.blocks(analysis, lemmas, _IDENTITY_ROWS_IN_BRIEF if is_brief else _IDENTITY_ROWS)
    if is_brief and shown and lead and isinstance(lead.claim, Guarantee):
        figures = []  # Two pages do not hold a method's proof, its identities and a figure.
    formulas = problem.hessian_blocks(model.problem) if is_brief and shown else []
    names = map(name_latex, problem.clashing_names(model.problem))
    basics = notation.basics(
        name for name in names if name in "xyz" or not is_brief or uses(re.escape(name), [rule, stated, shown])
    )
    setting = [*problem.statement(model), *notation.needed_by([*stated, *shown * is_brief], basics), *formulas]
    blocks = [] if is_brief else verdict.headline(analysis, bool(lead))
    blocks += [Paragraph([_COMPUTER_ASSISTED])] * bool(analysis.accepted)
    blocks += [Heading("Setting"), *setting, *rule, *stated, *_placed(figures, "phase-portrait")]
    sections = {} if is_brief else _further(analysis, lead, notation, figures)
    sections["Sum-of-squares identities"] = [*notation.needed_by(shown), *shown]
    sections["How to recheck it"] = _recheck(analysis, digest, bool(shown) and _has_second_check(analysis))
    sections["References"] = references.blocks(analysis)
    for heading, section in sections.items():
        blocks += [Heading(heading), *section] if section else []
    if is_brief and lead:
        subject = theorem.title(model, lead.claim)
        name = f"{name}: {subject}" if name else subject[0].upper() + subject[1:]
    return Document(name or UNTITLED, blocks, short_key(digest))


def _leading(analysis: Analysis) -> Accepted | None:
    """The claim on which the verdict rests."""
    if analysis.failure is not None:
        return analysis.accepted_as(analysis.failure)
    if analysis.recommended is not None:
        return analysis.recommended.accepted
    failures = analysis.claims_of(Failure)
    return analysis.accepted_as(failures[0]) if failures and analysis.asked is None else None


def _main_method(analysis: Analysis, lead: Accepted | None) -> Method | None:
    return method_of(analysis.model, lead.claim) if lead else analysis.request.subject(analysis.model.problem)


def _rule(analysis: Analysis, lead: Accepted | None) -> list[Block]:
    method = _main_method(analysis, lead)
    return [Heading("Method"), *UpdateRule(analysis.model, method).blocks()] if method else []


def _theorem(analysis: Analysis, lead: Accepted | None, asked: Line) -> list[Block]:
    if lead is None:
        return []
    stated = theorem.theorem(analysis.model, lead.claim, asked)
    return [Heading("Result"), stated, Heading("What the machine verified"), *evidence.blocks(analysis, lead)]


def _placed(figures: Sequence[Picture], *names: str) -> list[Block]:
    return [picture for picture in figures if picture.name in names]


def _further(
    analysis: Analysis, lead: Accepted | None, notation: Notation, figures: Sequence[Picture]
) -> dict[str, list[Block]]:
    propositions = Propositions(analysis, lead)
    others = [item for item in analysis.accepted if item is not lead]
    has_table = any(isinstance(item.claim, Guarantee) for item in others)
    table = verdict.table(analysis, propositions) if has_table else []
    brackets = constants.brackets(analysis)
    regime = [Paragraph(verdict.regime(analysis))] if brackets else []
    sections = {
        "Further results": [*_methods(analysis, lead, propositions), *table, *propositions.blocks()],
        "Derivatives": problem.derivatives(analysis.model.problem),
        "Constants": [*brackets, *regime, *constants.refutations(analysis)],
        "Observations": _placed(figures, "error", "dominance", "envelope", "eta"),
    }
    return {
        heading: [*notation.needed_by(section, constants=heading != "Derivatives"), *section]
        for heading, section in sections.items()
    }


def _methods(analysis: Analysis, lead: Accepted | None, propositions: Propositions) -> list[Block]:
    """The rules of the methods that the propositions name."""
    model = analysis.model
    methods = {one.update: one for item in propositions.shown if (one := method_of(model, item.claim))}
    if first := _main_method(analysis, lead):
        methods.pop(first.update, None)
    rules = [UpdateRule(model, method) for method in methods.values()]
    guarantees = [item.claim for item in propositions.shown if isinstance(item.claim, Guarantee)]
    lines = [*(rule.line() for rule in rules), *ode_lines({claim.terms(model).method for claim in guarantees})]
    definitions = "".join(f"; {one}" for one in dict.fromkeys(one for rule in rules for one in rule.definitions()))
    text = (
        f"The results below name these methods. In each, $s$ is a step size; $z_k$ is $z$ after $k$ steps{definitions}."
    )
    blocks: list[Block] = [Paragraph(prose.authored(text)), Items(lines)] if lines else []
    return blocks + [Paragraph(prose.authored(_RATE_TERMS))] * bool(guarantees)


def short_key(digest: str) -> str:
    return digest[:8]


def certificate_name(key: str) -> str:
    return f"certificate-{key}.json"


def _has_second_check(analysis: Analysis) -> bool:
    """The standalone script has theorems for constants, and for PPM where no parameter ranges."""
    kinds = Bound if analysis.model.problem.ranges else Bound | ProximalPoint
    return any(isinstance(target_of(item.claim), kinds) for item in analysis.accepted)


def _recheck(analysis: Analysis, digest: str, has_second_check: bool) -> list[Block]:
    if not analysis.accepted:
        return [Paragraph(["Nothing was proved, so there is no certificate."])]
    text = (
        f"The certificate holds the problem and {prose.counted(len(analysis.accepted), 'claim')}, with exact numbers; "
        "bounds printed here are rounded to the safe side. The program certify repeats the whole check from the "
        "problem's formulas, with no solver. Below its command is the certificate's SHA-256 hash."
    )
    name = certificate_name(short_key(digest))
    second: Line = [
        "For a check that shares no code with this one, ",
        Code(f"certify report {name} -o recheck.py"),
        " writes a short script that needs only sympy, and says which claims it covers.",
    ]
    return [Paragraph([text]), Listing(f"certify verify {name}\n# {digest}"), *[Paragraph(second)] * has_second_check]
