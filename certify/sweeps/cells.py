"""One cell: only the part of `check` that its regime, its rate and its verdicts need."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from certify.algebra.rounding import float_nearest
from certify.checker.checker import Accepted
from certify.errors import InputError, Rejected, Unsupported
from certify.problem import parse_number
from certify.results.analysis import Analysis
from certify.results.records import GuaranteeResult
from certify.search import constrained, local_ppm, ppm
from certify.search import methods as general
from certify.search.context import Context, Request
from certify.sweeps.records import Cell, Plan, Proof, Sides, Values
from certify.sweeps.settings import methods_of
from certify.sweeps.verdicts import DOMINANT, context_at, decide, questions, read_verdict


def as_floats(values: Values) -> dict[str, float]:
    return {name: float_nearest(parse_number(value)) for name, value in values.items()}


def examine(plan: Plan, values: Values) -> Cell:
    try:
        return _examine(context_at(plan, values), as_floats(values))
    except InputError as error:
        return Cell(as_floats(values), "bad input", reason=str(error))
    except (Rejected, Unsupported) as reason:
        return Cell(as_floats(values), "undecided", reason=str(reason))


def _examine(context: Context, values: dict[str, float]) -> Cell:
    decisions = [decide(context, verdict) for verdict in questions(context.model, context.request)]
    methods, accepted = methods_of(context.request), [b.accepted for b in context.brackets.values() if b.accepted]
    if "ppm" in methods or _analysis(context, accepted).regime in ("moderate", "undecided"):
        accepted += _proximal(context, "ppm" in methods)
    if methods != ("ppm",):
        accepted += general.find(context, grows=False).accepted + constrained.find(context).accepted
    accepted += [item for decision in decisions for item in decision.accepted]
    analysis = _analysis(context, list({id(item): item for item in accepted}.values()))
    reasons = (context.brackets[name].reason for name in ("rho", "alpha", "alpha_x", "alpha_y"))
    cell = summarise(analysis, context.request, values, next(filter(None, reasons), ""))
    parts = msgspec.json.decode(analysis.certificate.encode(), type=dict[str, msgspec.Raw])
    del parts["problem"]
    proof = Proof(str(context.eta), str(context.step), msgspec.json.encode(parts).decode())
    return msgspec.structs.replace(cell, proof=proof)


def summarise(analysis: Analysis, request: Request, values: dict[str, float], reason: str) -> Cell:
    """From accepted claims alone, whether they were just found or read from a checkpoint."""
    model, alpha = analysis.model, analysis.bounds["alpha"]
    verdicts = {
        verdict: read_verdict(verdict, model, analysis.accepted, request, analysis.exact_eta).holds
        for verdict in questions(model, request)
    }
    reason = (reason or f"{DOMINANT} is neither proved nor refuted") if analysis.regime == "undecided" else ""
    cell = Cell(
        values, analysis.regime, analysis.eta, Sides(alpha.lower, alpha.upper), verdicts=verdicts, reason=reason
    )
    linear = [guarantee for guarantee in analysis.guarantees if _counts(guarantee, analysis, request)]
    if not linear:
        return cell
    best = min(linear, key=lambda guarantee: guarantee.terms.rate or 0)
    return msgspec.structs.replace(
        cell, rate=best.rate, method=best.method, parameters=best.parameters, basin=best.basin, norm=best.norm
    )


def _counts(guarantee: GuaranteeResult, analysis: Analysis, request: Request) -> bool:
    """A linear rate, with nothing assumed, at the very settings that were given."""
    if guarantee.rate is None or guarantee.assumes or guarantee.method not in methods_of(request):
        return False
    return request.is_about(guarantee.terms, analysis.model.problem)


def _proximal(context: Context, own_damping: bool) -> list[Accepted]:
    """PPM settles "weak" against "moderate", whichever method the sweep is about."""
    damping = context.request.damping if own_damping else None
    context = replace(context, request=replace(context.request, method="ppm", damping=damping))
    return (ppm.find(context).accepted or local_ppm.find(context).accepted) + constrained.find(context).accepted


def _analysis(context: Context, accepted: list[Accepted]) -> Analysis:
    certificate = context.search.certificate(accepted)
    return Analysis(context.model, tuple(accepted), certificate, asked=(context.eta, context.step))
