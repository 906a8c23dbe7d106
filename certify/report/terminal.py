"""Results as plain text, verdict first."""

from __future__ import annotations

import math
from typing import Any

from certify.algebra.rounding import decimal, float_nearest
from certify.checker.phrases import place
from certify.checker.theorems.stability import Stability
from certify.checker.witness import Chord
from certify.conditions.quantities import FIELD_MEANINGS, QUANTITIES
from certify.errors import SHORT_OF_TIME
from certify.layout import WIDTH, aligned, wrapped
from certify.model.model import Model
from certify.report import wording
from certify.report.document import one_line
from certify.results.analysis import Analysis
from certify.results.recommendation import subproblem_solver
from certify.results.records import BoundResult, GuaranteeResult, ProofResult
from certify.results.understood import understood

_ROWS = 7  # of the table of guarantees, so that the output fits one screen
_THEOREMS = {"talk": "dominance", "talk-weak": "weak interaction", "any-eta": "dominance, any eta"}


def as_text(result: Any) -> str:
    if isinstance(result, BoundResult):
        lines = _bound(result) + problem_lines(result.model)
    elif isinstance(result, ProofResult):
        lines = _proof(result) + problem_lines(result.bound.model)
    else:
        lines = _analysis(result)
    return "\n".join(lines)


def verified(analysis: Analysis) -> str:
    """Lists every claim, with the problem that it is about."""
    model = analysis.model
    lines = [f"Verified: {len(analysis.accepted)} claim{'s' * (len(analysis.accepted) != 1)}, all proved.", ""]
    lines += [*problem_lines(model), ""]
    for item in analysis.accepted:
        lines += wrapped(item.claim.describe(model), "- ")
    for guarantee in analysis.guarantees:
        lines += [line for text in guarantee.assumes for line in wrapped(f"{guarantee.method} assumes: {text}", "! ")]
    return "\n".join(lines)


def problem_lines(model: Model | None) -> list[str]:
    """The problem as it was understood."""
    if model is None:
        return []
    keys = understood(model)
    formula = keys["objective"] if "objective" in keys else f"the field ({', '.join(keys['field'])})"
    given = [f"{name} = {value}" for name, value in keys["values"].items()]
    given = [*(f"{name}[{','.join(map(str, shape))}]" for name, shape in keys["shapes"].items()), *given]
    facts = {
        "Problem:": f"min {', '.join(keys['min'])}; max {', '.join(keys['max'])}; {formula}",
        "With:": ", ".join(given),
        "Region:": keys["region"] + (f"; subject to {keys['constraints']}" if keys["constraints"] else ""),
    }
    lines = [f"{name:<9}{' '.join(one_line(text).split())}" for name, text in facts.items() if text]
    return [line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..." for line in lines]


def _setting(bound: BoundResult) -> str:
    values = wording.bound_settings(bound.claim)
    return "".join(f" at {name} = {wording.setting(value)}" for name, value in values.items())


def _witness(bound: BoundResult) -> list[str]:
    if bound.claim.witness is None:
        return []
    names = ", ".join(bound.names if len(bound.names) <= 6 else [*bound.names[:3], "..."])
    segment = "the segment with midpoint " if isinstance(bound.claim.witness, Chord) else ""
    return [f"witness: {segment}({names}) = {wording.point(bound.claim.witness.point)}"]


def _bound(bound: BoundResult) -> list[str]:
    text, value = wording.bracket(bound), bound.claim.lower
    if text.startswith("=") and "/" in text:
        text += f", in [{decimal(value, 'down', 7)}, {decimal(value, 'up', 7)}],"
    lines = [f"{bound.quantity} {text}{_setting(bound)}".rstrip(",")]
    if bound.quantity in QUANTITIES:
        meanings = FIELD_MEANINGS if bound.model and not bound.model.has_objective else {}
        lines.append(
            f"meaning: {meanings.get(bound.quantity, QUANTITIES[bound.quantity].meaning)}, on the whole region"
        )
    return lines + _witness(bound) + ([] if bound.met else wrapped(f"Not within the tolerance: {bound.reason}."))


def _proof(result: ProofResult) -> list[str]:
    bound = result.bound
    lines = [f"{result.verdict.capitalize()}: {result.statement}{_setting(bound)}"]
    if bound.claim.lower is not None or bound.claim.upper is not None:
        lines.append(f"certified: {bound.quantity} {wording.bracket(bound)}")
    return lines + _witness(bound) + (wrapped(f"Reason: {result.reason}.") if result.reason else [])


def _analysis(analysis: Analysis) -> list[str]:
    lines = wrapped(wording.verdict(analysis))
    if best := analysis.recommended:
        lines += _answer(analysis, best)
    if other := analysis.alternative:
        lines += wrapped(f"{wording.converging(other, analysis.start is not None)}; that is proved.", "Instead: ")
    lines += ["", *problem_lines(analysis.model)]
    eta = "" if analysis.exact_eta is None else f" at eta = {wording.setting(analysis.exact_eta)}"
    lines += ["", f"Regime{eta}: {wording.REGIMES[analysis.regime]}", *_constants(analysis)]
    if analysis.guarantees:
        lines += ["", *_guarantees(analysis)]
    others = [item.claim for item in analysis.other_claims if item.claim is not analysis.failure]
    remarks = [claim.describe(analysis.model) for claim in others if not isinstance(claim, Stability)]
    remarks += _stability(analysis.model, [claim for claim in others if isinstance(claim, Stability)])
    for lead, texts in (("proved: ", remarks), ("note:   ", [*analysis.notes, *_general_notes(analysis)])):
        lines += [""] * bool(texts) + [line for text in _first(texts, 5) for line in wrapped(text, lead)]
    return lines


def _answer(analysis: Analysis, best: GuaranteeResult) -> list[str]:
    solver = subproblem_solver(best.terms, analysis.bounds["rho"].upper, analysis.bounds["beta"].upper)
    norm = best.terms.norm
    entries = norm and len(norm) <= 3 and str([[float(f"{float_nearest(entry):.6g}") for entry in row] for row in norm])
    facts = {
        "From:": wording.basin(best),
        "To:": wording.limit(best),
        "Norm:": norm and f"|v|^2 = v'Pv, with P {f'about {entries}' if entries else 'as in --json'}",
        "Why:": analysis.why,
        "Prox:": solver
        and f"the proof takes it as exact; the cost counts about {solver.steps} extragradient steps of size "
        f"{solver.step:.2g} to solve it",
        "Assumed:": "; ".join(best.assumes),
    }
    return [line for name, text in facts.items() if text for line in wrapped(str(text), f"{name:<9}")]


def _first(texts: list[str], count: int) -> list[str]:
    return texts if len(texts) <= count + 1 else [*texts[:count], f"{len(texts) - count} more, in --json"]


def _stability(model: Model, claims: list[Stability]) -> list[str]:
    """One line for each set of points that every method treats alike."""
    verdicts: dict[str, dict[str, list[str]]] = {}
    for claim in claims:
        name = claim.setting()
        verdicts.setdefault(place(model, claim.center, claim.radius), {}).setdefault(claim.verdict, []).append(name)
    alike: dict[str, list[str]] = {}
    for center, methods in verdicts.items():
        text = ". It is ".join(f"{verdict} for {'; '.join(names)}" for verdict, names in sorted(methods.items()))
        alike.setdefault(text, []).append(center)
    others = {text: f", like {len(centers) - 1} more," * (len(centers) > 1) for text, centers in alike.items()}
    return [f"the point {centers[0]}{others[text]} is {text}" for text, centers in alike.items()]


def _constants(analysis: Analysis) -> list[str]:
    def show(*names: str) -> str:
        return "   ".join(f"{name} {wording.bracket(analysis.bounds[name])}" for name in names)

    alphas = ("alpha", "alpha_x", "alpha_y")
    same = len({wording.bracket(analysis.bounds[name]) for name in alphas}) == 1
    if analysis.exact_eta is None:
        return [f"  {show('rho', 'beta')}"]
    if not analysis.model.has_objective:
        return [f"  {show('rho', 'beta', 'alpha')}"]
    lines = [f"  {show('rho', 'beta')}", f"  {show('alpha')}, in x and in y" if same else f"  {show(*alphas)}"]
    smoothness, modulus = analysis.envelope
    if smoothness is not None:
        strength = "" if modulus is None else f", strongly convex-concave with modulus >= {decimal(modulus, 'down', 5)}"
        lines.append(f"  saddle envelope: smoothness <= {decimal(smoothness, 'up', 5)}{strength}")
    if analysis.exact_step is not None:
        step = wording.setting(analysis.exact_step)
        lines.append(f"  AGDA ODE at step {step}: {show('agda', 'agda_decay')}")
    return lines


def _guarantees(analysis: Analysis) -> list[str]:
    """Guarantees that differ in their basin's place alone share a row. The best rows come first."""
    alike: dict[tuple[str, ...], list[GuaranteeResult]] = {}
    for guarantee in sorted(analysis.guarantees, key=lambda one: _order(analysis, one)):
        name = _THEOREMS.get(guarantee.terms.theorem, guarantee.terms.theorem)
        theorem = "" if guarantee.is_ode else f" ({name})"
        alike.setdefault((guarantee.method + theorem, wording.parameters(guarantee)), []).append(guarantee)
    rows = [["Guarantees", "parameters", "rate", "final steps/digit", "from"]]
    for (name, parameters), (shown, *others) in list(alike.items())[:_ROWS]:
        steps = shown.final_steps_per_digit or shown.steps_per_digit
        more = f" and {len(others)} more" if others else ""
        starts = wording.basin(shown, brief=True) + more + ", if assumed" * bool(shown.assumes)
        mark = "* " if shown is analysis.recommended else "  "
        rows.append([mark + name, parameters, wording.rate(shown), "" if steps is None else f"{steps:g}", starts])
    return aligned(rows) + [f"  {len(alike) - _ROWS} more, in --json"] * (len(alike) > _ROWS)


def _order(analysis: Analysis, guarantee: GuaranteeResult) -> tuple[Any, ...]:
    coverage, cost = guarantee.terms.coverage, guarantee.evaluations_per_digit or math.inf
    share = float_nearest(coverage.share) if coverage else float(not wording.is_local(guarantee))
    return guarantee is not analysis.recommended, not analysis.is_asked(guarantee), -round(share, 1), cost


def _general_notes(analysis: Analysis) -> list[str]:
    model, notes = analysis.model, []
    is_answered = analysis.start is not None and analysis.verdict != "undecided"
    reasons = [reason for name, reason in analysis.reasons.items() if "agda" not in name and not is_answered]
    if any(SHORT_OF_TIME in reason for reason in reasons):
        notes.append("Some brackets are wide because their share of the time ran out: raise --time-limit.")
    if model.problem.where and not model.problem.constraints:
        notes.append("`where` only limits the region examined: the results concern the unconstrained problem.")
    if model.problem.ranges:
        names = ", ".join(model.problem.ranges)
        notes.append(
            f"Each result holds for every fixed {names} in range; starts in a basin reach that value's solution."
        )
    return notes
