"""Short phrases for results, shared by the terminal and the reports. Numbers round to the safe side."""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq

from certify.algebra.rounding import Direction, decimal
from certify.checker.claim import Ball
from certify.checker.coverage import box_of_starts
from certify.checker.kinds_of_point import KIND_WORDS
from certify.checker.phrases import method_text, number, place, printable_ball, steps_text
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.convergence import Convergence
from certify.conditions.proximal import Norm
from certify.methods.method import CUSTOM, Method, families
from certify.results.analysis import Analysis
from certify.results.records import BoundResult, GuaranteeResult, limit_ball

ODE_NAMES = {"gda-ode": "GDA ODE", "ppm-ode": "PPM ODE", "agda-ode": "AGDA ODE"}
REGIMES = {
    "dominant": "interaction dominant",
    "convex-concave": "convex-concave",
    "one-sided": "dominant on one side",
    "weak": "interaction weak: PPM converges locally",
    "moderate": "interaction moderate: cycling or divergence is possible",
    "undecided": "undecided",
}


def method_title(method: str) -> str:
    return families()[method].title if method in families() else ODE_NAMES.get(method, f"the {method} method")


def method_name(guarantee: GuaranteeResult) -> str:
    """With constraints or kinks, the name says which step was proved."""
    model, name = guarantee.model, guarantee.method
    if name in ODE_NAMES:
        return ODE_NAMES[name]
    family = Method.of(name, guarantee.terms.parameters, model.problem).family
    is_plain = name == CUSTOM or "eta" in guarantee.terms.parameters or guarantee.terms.divergence
    if is_plain or not (model.kinks or model.problem.constraints):
        return family.title
    return f"{'proximal' if model.kinks else 'projected'} {family.title}"


def setting(value: fmpq) -> str:
    """A parameter has no safe side, so it is exact. A fraction comes with its leading digits."""
    text = number(value)
    return f"{text} (~{decimal(value, 'nearest', 4)})" if "/" in text else text


def bound_settings(claim: Bound) -> dict[str, fmpq]:
    """The eta or the step at which the constant is taken, if it has one."""
    return {name: value for name, value in (("eta", claim.eta), ("step", claim.step)) if value is not None}


def exact_number(value: fmpq) -> str | None:
    """Writes the value as a short decimal or a simple fraction, if it is one."""
    if decimal(value, "down", 7) == decimal(value, "up", 7):
        return decimal(value, "down", 7)
    return str(value) if value.height_bits() <= 40 else None


def point(values: Sequence[fmpq], digits: int = 6) -> str:
    texts = [decimal(value, "nearest", digits) for value in values[:6]]
    return f"({', '.join(texts if len(values) <= 6 else [*texts[:3], '...'])})"


def bracket(bound: BoundResult) -> str:
    """What follows the quantity's name."""
    lower, upper = bound.claim.lower, bound.claim.upper
    if lower is not None and lower == upper and (exact := exact_number(lower)):
        return f"= {exact}"
    if lower is not None and upper is not None:
        return f"in [{_side(lower, 'down')}, {_side(upper, 'up')}]"
    if lower is not None:
        return f">= {_side(lower, 'down')}"
    return "is undecided" if upper is None else f"<= {_side(upper, 'up')}"


def _side(value: fmpq, direction: Direction) -> str:
    text = decimal(value, direction, 7)
    return str(value) if value.height_bits() <= 12 and len(text) > 7 else text


def parameters(guarantee: GuaranteeResult) -> str:
    return ", ".join(f"{name} = {setting(value)}" for name, value in guarantee.terms.parameters.items())


def rate_text(value: fmpq) -> str:
    return decimal(value, "up", 16 if value > fmpq(9, 10) and value.q < 10**16 else 5)


def rate(guarantee: GuaranteeResult) -> str:
    terms = guarantee.terms
    if terms.rate is not None:
        return rate_text(terms.rate)
    if terms.final_rate is not None:
        return f"finally {rate_text(terms.final_rate)}"
    if terms.noise_floor is not None:
        return f"floor {decimal(terms.noise_floor, 'up', 3)}"
    return f"decay {decimal(terms.constants['decay'], 'down', 4)}" if "decay" in terms.constants else "sublinear"


def share(value: fmpq) -> str:
    return "all" if value == 1 else f"{decimal(100 * value, 'down', 3 if value > fmpq(1, 1000) else 1)}%"


def least_share(value: fmpq) -> str:
    return "all of the region" if value == 1 else f"at least {share(value)} of the region"


def steps_from_start(guarantee: GuaranteeResult) -> int:
    """The steps after which the rate holds from a start that the claim names. It is 0 if the claim names none."""
    is_named = isinstance(guarantee.claim, Convergence) and guarantee.claim.start is not None
    return int(guarantee.terms.constants.get("steps", 0)) if is_named else 0


def wider_ball(guarantee: GuaranteeResult) -> Ball | None:
    """A ball of starts that lead into the basin, where no share of the region speaks for them."""
    claim = guarantee.claim
    return claim.wide_ball(guarantee.model) if isinstance(claim, Convergence) and claim.share is None else None


def _ball(ball: Ball, norm: Norm) -> str:
    if not ball.radius:
        return "no ball of starts"
    digits, radius = printable_ball(ball, norm, 4)
    return f"{'radius' if norm is None else 'P-radius'} {decimal(radius, 'down', 4)} at {point(ball.center, digits)}"


def basin(guarantee: GuaranteeResult, brief: bool = False) -> str:
    """The starts that are covered, widest set first."""
    terms, coverage = guarantee.terms, guarantee.terms.coverage
    if not isinstance(terms.basin, Ball):
        inside = "interior" if terms.divergence else "feasible"  # A KL step never moves a weight that is 0.
        return "everywhere" if terms.basin == "everywhere" else f"every {inside} start"
    steps, wider = steps_from_start(guarantee), wider_ball(guarantee)
    if brief:
        is_grown = coverage and (coverage.steps or coverage.share == 1)
        widest = (
            f"{share(coverage.share)} of the region"
            if coverage and is_grown
            else _ball(wider or terms.basin, terms.norm)
        )
        return f"{widest}, the start" if steps else widest
    parts = [f"the given start, after at most {steps_text(steps)}"] if steps else []
    if wider:
        parts.append(f"{_ball(wider, terms.norm)}, after at most {steps_text(terms.constants.get('steps', 0))}")
    if coverage and coverage.steps:
        parts.append(f"{least_share(coverage.share)}, after at most {steps_text(coverage.steps)}")
    if terms.basin.radius:
        covers = (
            f", which covers {least_share(coverage.share)}"
            if coverage and coverage.share and not coverage.steps
            else ""
        )
        parts.append(_ball(terms.basin, terms.norm) + covers)
    return "; ".join(parts)


def limit(guarantee: GuaranteeResult) -> str | None:
    """Where the iterates go, and what kind of point that is."""
    terms, model = guarantee.terms, guarantee.model
    solution = limit_ball(terms)
    if solution is None:
        return None
    noun = "a KKT point" if model.problem.constraints or model.kinks else "a stationary point"
    kind = KIND_WORDS[terms.kind] if terms.kind else noun  # type: ignore[index]
    return f"the point {place(model, solution.center, solution.radius)}, which is {kind}"


def is_local(guarantee: GuaranteeResult) -> bool:
    terms, box = guarantee.terms, box_of_starts(guarantee.model)
    if not isinstance(terms.basin, Ball):
        return False
    return terms.coverage.share < 1 if terms.coverage else not (box and terms.basin.holds_box(*box, terms.norm))


def converging(guarantee: GuaranteeResult, has_start: bool) -> str:
    """What follows "Proved:"."""
    terms, settings = guarantee.terms, parameters(guarantee)
    subject = method_name(guarantee) + (f" with {settings}" if settings else "")
    if not terms.converges:
        return f"{subject} makes min |F| tend to 0, which does not show that its iterates converge"
    where = " from the given start" if has_start else " locally" * is_local(guarantee)
    if terms.noise_floor is not None:
        floor = decimal(terms.noise_floor, "up", 3)
        return f"{subject} converges{where} to within its noise floor, a mean squared distance of {floor}"
    if terms.rate is None:
        speed = "a sublinear rate" if terms.final_rate is None else f"the final rate {rate_text(terms.final_rate)}"
        return f"{subject} converges{where} at {speed}"
    speed = f"rate {rate_text(terms.rate)}{' in KL' * bool(terms.divergence)}"
    region_steps = terms.coverage.steps if terms.coverage else 0
    start_steps = int(terms.constants.get("steps", 0))
    if delay := start_steps if has_start and start_steps else max(start_steps, region_steps):
        speed += f" after at most {steps_text(delay)}"
    elif terms.overshoot is not None:  # It counts on the memory of a start, which a later state does not have.
        speed += f" with overshoot {decimal(terms.overshoot, 'up', 3)}"
    if terms.final_rate is not None and terms.final_rate < terms.rate:
        speed += f", and finally at {rate_text(terms.final_rate)}"
    return f"{subject} converges{where} at {speed}"


def verdict(analysis: Analysis) -> str:
    """One sentence: whether to train, and with what."""
    return f"{verdict_word(analysis)}: {finding(analysis)}."


def verdict_word(analysis: Analysis) -> str:
    return "Fails" if analysis.failure is not None else "Proved" if analysis.converges else "Undecided"


def finding(analysis: Analysis) -> str:
    """The clause that follows the verdict's word."""
    best, model, request = analysis.recommended, analysis.model, analysis.request
    if analysis.failure is not None:
        return analysis.failure.describe(model)
    if best is not None:
        return "under assumptions, " * bool(best.assumes) + converging(best, analysis.start is not None)
    where, subject = " from the given start" * (analysis.start is not None), request.subject(model.problem)
    if subject is not None:
        return f"{method_text(subject)} is not proved to converge{where}"
    settings = " with the given settings" * bool(request.given)
    subject_text = f"{request.method} is not" if request.method else "no method is"
    return f"{subject_text} proved to converge{settings}{where}"
