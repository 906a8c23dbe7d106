"""The one claim that a report is asked to be about."""

from __future__ import annotations

import operator
from typing import Any

import certify
from certify import api
from certify.checker.certificate import Certificate
from certify.checker.checker import Accepted
from certify.checker.theorems.bound import Bound
from certify.errors import InputError, Rejected, Unsupported
from certify.problem import Problem
from certify.report import prose, wording
from certify.report.content.constants import bracket_latex
from certify.report.document import Line, Math
from certify.results.analysis import Analysis
from certify.results.records import ProofResult

RECOMMENDED, FAILURE = "recommended", "failure"
_PROVE_OPTIONS = ("eta", "step", "tol", "time_limit", "prover", "progress")
_HOLDS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_RELATIONS = {">=": r"\ge", "<=": r"\le"}


def searched(problem: Problem, claim: str | None, options: dict[str, Any]) -> Analysis | ProofResult:
    """Only as much is searched for as the claim needs."""
    if claim is None or claim in (RECOMMENDED, FAILURE):
        return certify.check(problem, **options)
    quantity = _inequality(claim)[0]
    given = {name: value for name, value in options.items() if value is not None}
    if extra := [name.replace("_", "-") for name in given if name not in _PROVE_OPTIONS]:
        raise InputError(
            f"a claim about {quantity} takes no {' or '.join(extra)}. For a method, claim `{RECOMMENDED}`."
        )
    result = certify.prove(problem, claim, **given)
    if result.verdict == "undecided":
        raise Unsupported(f"{claim} is not proved, so no report was written. {result.reason}".strip())
    return result


def _inequality(claim: str) -> tuple[str, str, Any]:
    if not isinstance(claim, str) or not {*claim} & {*"<>≤≥"}:
        raise InputError(
            f'a claim is `{RECOMMENDED}`, `{FAILURE}` or an inequality such as "alpha >= 27", not {claim!r}'
        )
    return api.parse_claim(claim)


def alone(analysis: Analysis, claim: str) -> Certificate:
    """A certificate of that claim alone. Raises `Rejected` if it is false, and `Unsupported` if undecided."""
    item = _verdict(analysis, claim) if claim in (RECOMMENDED, FAILURE) else _bracket(analysis, claim)
    whole = analysis.certificate
    lemmas = {(lemma.condition, lemma.region): lemma for lemma in whole.lemmas}
    return Certificate.of(whole.problem, whole.point, [item], lemmas)


def _verdict(analysis: Analysis, claim: str) -> Accepted:
    best, failure = analysis.recommended if analysis.converges else None, analysis.failure
    if claim == RECOMMENDED and best is not None:
        return best.accepted
    if claim == FAILURE and failure is not None:
        return analysis.accepted_as(failure)
    refusal = Unsupported if analysis.verdict == "undecided" else Rejected
    raise refusal(f"no report was written on the claim `{claim}`. {wording.verdict(analysis)}")


def _bracket(analysis: Analysis, claim: str) -> Accepted:
    quantity, relation, number = _inequality(claim)
    for bound in analysis.claims_of(Bound):
        if bound.quantity == quantity:
            worst, best = (bound.lower, bound.upper)[:: 1 if ">" in relation else -1]
            if worst is not None and _HOLDS[relation](worst, number):
                return analysis.accepted_as(bound)
            if best is not None and not _HOLDS[relation](best, number):
                raise Rejected(f"{claim} is false, so no report was written: {bound.describe(analysis.model)}")
    raise Unsupported(f"the certificate does not prove {claim}, so no report was written")


def consequence(analysis: Analysis, claim: str | None) -> Line:
    """The inequality as it was asked, where the theorem says more."""
    bound = analysis.accepted[0].claim if analysis.accepted else None
    if claim is None or not isinstance(bound, Bound):
        return []
    quantity, relation, number = _inequality(claim)
    latex = f"{prose.symbol(quantity)} {_RELATIONS.get(relation, relation)} {prose.exact(number)}"
    return [] if bracket_latex(bound).endswith(latex) else [" In particular, ", Math(latex), "."]
