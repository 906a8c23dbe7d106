"""The main job: bracket the constants, then try every family of guarantees."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.rounding import decimal, float_nearest, short_above, short_below
from certify.checker.theorems.bound import Bound
from certify.errors import InputError, Unsupported
from certify.methods.family import ETA, STEP, Family, Text
from certify.methods.method import CUSTOM, check_values, families, family_of, require_known
from certify.model.model import Model
from certify.model.starts import projected
from certify.problem import Problem
from certify.problem.starts import read_starts
from certify.provers.brackets import Bracket, bracket
from certify.provers.domain import require_defined
from certify.provers.search import OVERFLOW, Search
from certify.provers.witnesses import floats_of
from certify.results.analysis import Analysis
from certify.results.request import CONSTANTS_SETTINGS, ODES
from certify.search import (
    constrained,
    envelope,
    local_ppm,
    methods,
    minty,
    mirror_prox,
    monotone,
    ode,
    one_sided,
    orbit,
    ppm,
    remedies,
    stability,
    stationary,
)
from certify.search.context import Context, Findings, Request
from certify.search.growth import Growth
from certify.search.rationals import plain_above
from certify.search.sizes import LARGE_SIZE, SUBDIVIDED_SIZE
from certify.search.tuning import dominant_eta

DEFAULT_SECONDS = 45.0
_CUT = "The time limit cut the search short, so a faster machine or a longer limit may prove more."


def _damped_ppm(context: Context) -> Findings:
    if not context.request.wants("ppm"):
        # Whatever the method, a basin for PPM is what tells the weak regime from the moderate one.
        undominated = not (context.is_positive("alpha_x") or context.is_positive("alpha_y"))
        plain = replace(context, request=Request(eta=context.eta))
        return Findings(local_ppm.find(plain).accepted[:1] if undominated else [])
    whole = ppm.find(context)
    local = Findings() if whole.accepted else local_ppm.find(context)
    return Findings(whole.accepted + local.accepted, whole.notes + local.notes)


_GUARANTEES = {
    "damped PPM": _damped_ppm,
    "constraints": constrained.find,
    "one-sided dominance": one_sided.find,
    "sublinear rates": minty.find,
}
_LANDSCAPE = {
    "the envelope's constants": envelope.constants,
    "stationary points": stationary.find,
    "stability": stability.find,
    "periodic orbits": orbit.find,
    "the envelope": envelope.find,
    "the ODEs": ode.find,
}


def check(context: Context, briefly: bool = False) -> Analysis:
    """Guarantees come before the landscape, so that a short time limit costs the user's own question least.

    With `briefly`, the only question is whether convergence can be proved.
    """
    search, request = context.search, context.request
    with np.errstate(all="ignore"):
        convex = _run(context, "monotone problems", monotone.find)
        mirrored = _run(context, "mirror-prox", mirror_prox.find)
        with search.limited(search.work_left * _general_share(context)):
            general = _run(context, "the general theorems", methods.find)
        # Unless PPM is wanted, its search only tells the regime.
        wanted = [name for name in _GUARANTEES if name != "damped PPM" or request.wants("ppm") or not briefly]
        completed = _with_defaults(context)
        found = [_run(completed, name, _GUARANTEES[name]) for name in wanted]
        found += [monotone.beyond(context, convex, [general, *found]), mirrored]
        guarantees = [item for findings in (*found, general) for item in findings.accepted]
        leaders = general.leaders if isinstance(general, methods.Choice) else []
        growth = Growth(context, guarantees, leaders, thorough=not briefly)
        growth.follow_starts()
        landscape = [] if briefly else _landscape(context, growth.covers_starts)
        with search.limited(0 if briefly else search.work_left):
            grown = growth.finish()
    accepted = [item.accepted for item in context.brackets.values() if item.accepted]
    accepted += [item for findings in (grown, *landscape) for item in findings.accepted]
    analysis = Analysis(
        context.model,
        tuple(accepted),
        search.certificate(accepted),
        asked=(context.eta, context.step),
        request=request,
        reasons={name: item.reason for name, item in context.brackets.items() if not item.met},
    )
    blame, change = ([], []) if briefly or grown.advice else remedies.find(context, analysis, partial(_retry, context))
    advise = not (change or analysis.alternative)
    with np.errstate(all="ignore"):
        obstacles = _obstacles(context, analysis, advise) if request.asks_about("ppm") and not grown.notes else []
    # What stood in a theorem's way only matters if the question is open, and the run that was followed knows best.
    advice = grown.notes or [note for findings in (general, *found) for note in findings.notes]
    notes = [
        *context.notes,
        *[_CUT] * search.was_cut,
        *advice * (analysis.verdict == "undecided"),
        *filter(None, [grown.advice]),
    ]
    notes += [*obstacles, *blame, *change]
    notes += [note for findings in landscape for note in findings.notes]
    return replace(analysis, notes=tuple(dict.fromkeys(notes)))


def _general_share(context: Context) -> float:
    """Keeps back more of the work for following a start, and for PPM unless a large model rules that out."""
    is_hopeless = context.model.size > LARGE_SIZE and not context.is_positive("alpha")
    return 0.4 if context.request.starts or (context.request.asks_about("ppm") and not is_hopeless) else 0.8


def _landscape(context: Context, is_answered: bool) -> list[Findings]:
    """Beside a start it gets little work, and its notes would be about another question."""
    search, share = context.search, _side_share(context.request)
    if share < 1 and context.model.size > (SUBDIVIDED_SIZE if is_answered else LARGE_SIZE):
        return []
    with search.limited(search.work_left / 2 * share**2):
        found = [_run(context, name, find) for name, find in _LANDSCAPE.items()]
        _bracket_agda(context)
    return found if share == 1 else [Findings(one.accepted) for one in found]


def _retry(context: Context, problem: Problem) -> Analysis:
    """Rough constants will do, since only a proof of convergence is wanted."""
    with context.search.limited(context.effort):
        changed = prepare(problem, context.request, tol=0.05, within=context.search)
    return check(changed, briefly=True)


def _side_share(request: Request) -> float:
    """The constants and the landscape get this share of their work. An explicit method's path needs neither."""
    return 0.3 if request.starts is not None and request.method not in ODES and not request.asks_about("ppm") else 1.0


def _run(context: Context, name: str, find: Callable[[Context], Findings]) -> Findings:
    if context.search.work_left <= 0:
        return Findings(notes=["The work ran out before everything was tried: raise --time-limit."])
    context.search.progress(name)
    try:
        return find(context)
    except (OverflowError, ZeroDivisionError):
        return Findings(notes=[f"Nothing is known of {name}: {OVERFLOW}."])
    except Unsupported as reason:
        return Findings(notes=[f"Nothing is known of {name}: {reason}."] * (context.request.method is None))


def _with_defaults(context: Context) -> Context:
    """With a step given, an omitted lambda is 1."""
    request = context.request
    if request.step is None or request.damping is not None or not request.asks_about("egm"):
        return context
    return replace(context, request=replace(request, damping=fmpq(1)))


def request_for(problem: Problem, method: str | None, given: Mapping[str, fmpq], start: Any = None) -> Request:
    """Raises `InputError` unless the settings are in range, and some method has them all."""
    if method is not None:
        require_known(method, ODES)
    others = {name: value for name, value in given.items() if name not in ("eta", "step", "lambda")}
    request = Request(method, given.get("eta"), given.get("step"), given.get("lambda"), others=others)
    constants = {name: value for name, value in given.items() if name in CONSTANTS_SETTINGS}
    check_values(Family(str(method), "", (ETA, STEP), lambda _: Text([])), given if method in ODES else constants)
    asked = [name for name in (*families(), *[CUSTOM] * (method == CUSTOM)) if request.asks_about(name)]
    if not asked and method is None:
        raise InputError(f"no method has all of {', '.join(given)}")
    for name in asked:
        own = {key: value for key, value in given.items() if key not in constants}
        check_values(family_of(name, problem), own | request.fixed(name, problem))
        request.settled(name, problem)
    if method == CUSTOM and (settled := request.settled(CUSTOM, problem)):
        for name, oracle in (("step", "F"), ("eta", "prox")):
            if name in given and name not in settled.parameters and oracle in settled.step.oracles:
                raise InputError(f"the [method] has no number named {name}. Change its own numbers with --set.")
    if "batch" in given:
        from certify.model.minibatch import Minibatches

        Minibatches(Model(problem))
    if start is None:
        return request
    return request.starting_in(*read_starts(problem, start))


def prepare(
    problem: Problem,
    request: Request | None = None,
    *,
    tol: float = 1e-4,
    time_limit: float | None = None,
    prover: str = "auto",
    progress: Callable[[str], None] | None = None,
    within: Search | None = None,
) -> Context:
    """Bracket rho, beta and alpha, choosing eta and the step where the request leaves them open.

    The work is taken from the budget of `within`, if that is given.
    """
    request = request or Request()
    search = Search(problem, prover, DEFAULT_SECONDS if time_limit is None else time_limit, progress)
    if within is not None:
        search.deadline, search.provers = within.deadline, within.provers
    model, budget = search.model, search.work_left * _side_share(request)
    notes = []
    if request.starts is not None and (feasible := projected(model, *request.starts)) != request.starts:
        request = request.projected_to(*feasible)
        where = f", to {model.format_point(request.start or ())}" * (
            request.spread is None or float_nearest(max(request.spread)) < 1e-9
        )
        notes.append(f"The start is not feasible, so it is projected first{where}.")
    require_defined(search)
    _require_float_range(search)
    brackets: dict[str, Bracket] = {}

    def settle(quantity: str, share: float, parameter: fmpq | None = None) -> None:
        with search.limited(share * budget):
            brackets[quantity] = bracket(search, quantity, parameter, search.goal(tol), exactly=quantity != "beta")

    settle("rho", 0.15)
    settle("beta", 0.075)
    rho, beta = brackets["rho"].claim, _usable_beta(search, brackets)
    with np.errstate(all="ignore"), search.limited(0.1 * budget):
        eta = request.eta or _choose_eta(search, brackets, beta)
    if request.eta is not None and rho.lower is not None and eta <= rho.lower and rho.upper is not None:
        raise InputError(f"eta = {eta} must exceed rho, which is at least {decimal(rho.lower, 'down')} on the region")
    is_valid = rho.lower is None or rho.lower < eta  # Otherwise alpha is undefined.
    for quantity, share in (("alpha_x", 0.1), ("alpha_y", 0.1), ("alpha", 0)):
        if is_valid:
            settle(quantity, share, eta)
        else:
            brackets[quantity] = Bracket(Bound(quantity), None, False, "eta does not exceed rho")
    step = request.step or short_below(0.5 / beta, 1)
    return Context(search, request, eta, step, brackets, _effort(model.size, time_limit), tol=tol, notes=notes)


def _effort(size: int, time_limit: float | None) -> float:
    """Up to the default limit, each part does its usual work if that fits. A longer limit buys more of it."""
    usual, limit = 1 if size <= 2 else 2, DEFAULT_SECONDS if time_limit is None else time_limit
    return max(limit / 15 if limit > DEFAULT_SECONDS else min(usual, limit / 15), 0.1)


def _usable_beta(search: Search, brackets: dict[str, Bracket]) -> float:
    """The proved beta, unless it is missing or far too loose to choose parameters by."""
    return min(float_nearest(brackets["beta"].claim.upper or 0), 1e6 * search.scale) or search.scale


def _require_float_range(search: Search) -> None:
    """Parameters and basins are chosen in floats, with room for squares and products."""
    ends = np.abs(search.model.region.float_box)
    if not 1e-100 < search.scale < 1e100 or (ends[np.isfinite(ends)] > 1e100).any():
        raise InputError("the Hessian or the region is beyond 1e-100 to 1e100 in size: rescale the problem")


def _choose_eta(search: Search, brackets: dict[str, Bracket], beta: float) -> fmpq:
    rho = brackets["rho"].claim.upper
    if rho is None or abs(rho) > 10**100:
        return short_above(2 * search.scale, 2)
    known = [floats_of(search.point), *(floats_of(b.claim.witness.point) for b in brackets.values() if b.claim.witness)]
    if eta := dominant_eta(search, float_nearest(rho), beta, np.array(known)):
        return eta
    if rho > 0:
        return 2 * plain_above(rho, 4)
    return short_above(beta, 2)


def _bracket_agda(context: Context) -> None:
    search, model = context.search, context.model
    # With hundreds of variables a proof costs seconds and gigabytes, to find and to recheck, and is far from tight.
    is_affordable = model.size <= (128 if model.ring.atoms else 256)
    usual = 1.5 * context.effort * _side_share(context.request) ** 2
    for quantity in ("agda", "agda_decay") if model.has_objective else ():
        if search.work_left <= 0:
            break
        seconds = min(usual, search.work_left / 2) if is_affordable else 0
        with search.limited(seconds):
            context.brackets[quantity] = bracket(
                search, quantity, context.step, search.goal(context.tol), exactly=False
            )


def _obstacles(context: Context, analysis: Analysis, advise: bool) -> list[str]:
    """Says why dominance is not proved, where, and what would help unless other advice is given."""
    model, brackets, rho = context.model, context.brackets, context.proved("rho")
    if rho is None:
        return [f"Weak convexity is not proved: {brackets['rho'].reason}."]
    if context.is_positive("alpha") or rho <= 0 or not model.has_objective:
        return []
    side = min(
        "xy", key=lambda side: (brackets[f"alpha_{side}"].claim.upper is None, brackets[f"alpha_{side}"].claim.upper)
    )
    claim = brackets[f"alpha_{side}"].claim
    if claim.upper is None or claim.witness is None or claim.upper > 0:
        return [f"Dominance is undecided: {brackets['alpha'].reason or 'alpha is within the tolerance of 0'}."]
    note = f"Dominance fails in {side} at {model.format_point(claim.witness.point)}"
    own, other = (model.n, model.m) if side == "x" else (model.m, model.n)
    if own > other:
        note += f": with {own} variables against {other}, some direction gets no help from interaction"
    if not advise:
        return [f"{note}."]
    better = None
    if context.request.eta is not None and context.search.work_left > 0 and rho < context.eta:
        beta = _usable_beta(context.search, brackets)
        better = dominant_eta(context.search, float_nearest(rho), beta, floats_of(claim.witness.point)[None])
    if better is not None:
        return [f"{note}. It seems to hold at a smaller eta: try --eta {decimal(better, 'nearest')}."]
    remedy = f" Stronger coupling, more regularisation of {side} or a smaller region would help."
    return [f"{note}.{remedy * (not analysis.converges)}"]
