"""Guarantees from the general theorems: at the settings that were given, or at those that seem to serve best."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from flint import fmpq

from certify.algebra.functions import Floats
from certify.checker.checker import Accepted
from certify.checker.claim import Ball, Guarantee
from certify.checker.coverage import box_of_starts
from certify.methods.method import CUSTOM, Method, families
from certify.provers.witnesses import floats_of
from certify.search import contraction, decrease, dissipation
from certify.search.candidates import Candidate, candidates
from certify.search.context import Context, Findings
from certify.search.dissipation_settings import propose
from certify.search.ppm import prox_of
from certify.search.sizes import DENSE_SIZE, LEMMA_SIZE, LYAPUNOV_SIZE, MATRIX_SIZE, SMALL_SIZE, SUBDIVIDED_SIZE
from certify.search.solutions import MOST_BASINS, attracts, linearised, observed_solutions
from certify.search.trials import Trial, ranked, sample_box

_LEADERS = 3
_TRIAL_STARTS = 48
_TRIAL_WORK = 2.0
_SHORTEST_TRIAL = 200, 160  # These count the calls of F, and the runs in a batch.


@dataclass
class Choice(Findings):
    """`leaders` are worth growing, best first. Each comes with the share of starts that were seen to converge."""

    leaders: list[tuple[Method, float]] = field(default_factory=list)


def find(context: Context, grows: bool = True) -> Choice:
    """Unless the balls will be grown, settings are chosen for their rate at a solution, and no start is run."""
    request, problem, choice = context.request, context.model.problem, Choice()
    names = [name for name in (*families(), *[CUSTOM] * (problem.method is not None)) if request.wants(name)]
    settled = {name: request.settled(name, problem) for name in names if request.asks_about(name)}
    own = [method for method in settled.values() if method and method.is_linear and method.name != "ppm"]
    left = [name for name in names if not settled.get(name) and name != CUSTOM and families()[name].variants]
    asked = [name for name in left if request.asks_about(name)]
    with np.errstate(all="ignore"):
        trials, others = _choose(context, left, asked, grows=grows)
        leaders = [(Method.of(one.candidate.name, one.candidate.values), one.share) for one in trials]
        choice.leaders = [*((method, 1.0) for method in own), *leaders]
        first = [method for method, _ in leaders[:1]]
        for method in dict.fromkeys([*own, *first, *_by_dissipation(context, asked), *others]):
            if context.search.work_left > 0:
                context.search.progress(method.family.title)
                is_wanted = method in own or "step_max" not in method.parameters or method in first
                choice.accepted += guarantees(context, method, MOST_BASINS if method in own else 1, widen=is_wanted)
    return choice


def _by_dissipation(context: Context, names: list[str]) -> Iterator[Method]:
    """The settings that dissipation does best with. They may be slower, but they serve every start."""
    batch = {name: value for name, value in context.request.others.items() if name == "batch"}
    for name in names:
        if method := propose(context, name, balls=context.model.size > LEMMA_SIZE):
            yield Method.of(name, method.parameters | batch)


def other_steps(context: Context, method: Method) -> Iterator[Method]:
    """The same method at steps that may serve better: one from every start, and then the best that is seen."""
    free = replace(
        context, request=replace(context.request, method=method.name, step=None, damping=method.value("lambda"))
    )
    if not method.family.variants or "step_max" in method.parameters:
        return

    def steps() -> Iterator[fmpq]:
        yield from (one.parameters["step"] for one in _by_dissipation(free, [method.name]))
        for trial in _choose(free, [method.name], [method.name], first_variant=True)[0][-_LEADERS:]:
            yield trial.candidate.values["step"]

    own = method.parameters
    yield from (Method.of(method.name, own | {"step": step}) for step in steps() if step != own["step"])


def guarantees(context: Context, method: Method, most: int, widen: bool = True) -> list[Accepted]:
    """Proves one that holds from every feasible start, or else a ball round each of a few solutions."""
    found = list(filter(None, [dissipation.prove(context, method, balls=context.model.size > LEMMA_SIZE)]))
    if method.batch or context.model.size > DENSE_SIZE or (found and is_global(context, found[0])):
        return found
    most += len(found)
    for point in observed_solutions(context):
        if len(found) < most and context.search.work_left > 0 and (accepted := local(context, method, point, widen)):
            found.append(accepted)
            if is_global(context, accepted):
                break
    return found


def local(context: Context, method: Method, point: Floats, widen: bool = True) -> Accepted | None:
    if attracts(context, method, point) is None:
        return None
    return contraction.prove(context, method, point, prox_of(context, method), widen)


def is_global(context: Context, accepted: Accepted) -> bool:
    return isinstance(accepted.claim, Guarantee) and not isinstance(accepted.claim.terms(context.model).basin, Ball)


def _choose(
    context: Context, names: list[str], asked: list[str], first_variant: bool = False, grows: bool = True
) -> tuple[list[Trial], list[Method]]:
    """The best few settings among the families that were asked about, and the best of each variant of every family."""
    request, problem, size = context.request, context.model.problem, context.model.size
    most = 4 * MOST_BASINS if size <= SMALL_SIZE else MOST_BASINS
    solutions = observed_solutions(context)[:most] if names else np.empty(0)
    if not len(solutions) or request.others.get("batch"):
        return [], []
    # No linear method has a rate at a point where J is singular, and one of each spectrum is enough.
    near = list({one.signature: one for point in solutions if (one := linearised(context, point)).is_regular}.values())
    if not near:
        return [], []
    # Memory and unequal steps get only a small ball, whose rate is no better.
    options, varied = list[Candidate](), asked if grows or request.method or request.others else []
    for name in names if size <= MATRIX_SIZE else asked:
        for option in candidates(context, name, request.fixed(name, problem), near):
            is_wanted = (name in varied or option.is_plain) and not (first_variant and option.variant)
            if is_wanted and _may_contract(option, size, request.given):
                options.append(option)
    trials, starts = [], _trial_starts(context) if grows else None
    own = [one for one in options if one.name in asked]
    if starts is not None:
        with context.search.limited(min(_TRIAL_WORK * context.effort, context.search.work_left / 4), fixed=True):
            trials = ranked(context, own, starts, solutions)
    order = [*(trial.candidate for trial in trials if trial.share), *sorted(options, key=lambda one: one.cost)]
    best = {(one.name, one.variant): one for one in reversed(order)}
    listed = [Method.of(one.name, one.values) for one in dict(reversed(best.items())).values()]
    if starts is None:
        trials = [Trial(one, 1.0, one.cost) for one in order if one.name in asked]
    leaders = list(_distinct(trials))
    if grows and size > 2 and request.starts is None and box_of_starts(context.model):
        # Cells are costly in many variables, so the settings whose ball is widest are grown first.
        wide = decrease.widest_settings(context, own, solutions[0])
        if wide is not None:
            leaders.insert(0, Trial(wide, leaders[0].share if leaders else 1.0, wide.cost))
    return leaders, listed if size <= MATRIX_SIZE else listed[:1]


def _may_contract(candidate: Candidate, size: int, given: Mapping[str, fmpq]) -> bool:
    """Memory and unequal steps need a norm of their own, which a large state cannot be given."""
    needs_norm = candidate.has_memory or "step_max" in candidate.values.keys() - given.keys()
    return not needs_norm or size * (1 + candidate.has_memory) <= LYAPUNOV_SIZE


def _distinct(trials: list[Trial]) -> Iterator[Trial]:
    """The best; then, in case its basin is hard to prove, some that are gentler or have no memory."""
    chosen: list[Candidate] = []
    for trial in trials:
        one = trial.candidate
        is_new = all(
            (other.has_memory and not one.has_memory) or one.values["step"] < other.values["step"] * 2 / 3
            for other in chosen
        )
        if trial.share and is_new and len(chosen) < _LEADERS:
            chosen.append(one)
            yield trial


def _trial_starts(context: Context) -> Floats | None:
    """Samples the user's starts, or else the region. The result is None if that is unbounded, or if runs are costly."""
    model, box = context.model, context.request.starts or box_of_starts(context.model)
    if context.request.starts is None and context.float_work(*_SHORTEST_TRIAL) > _TRIAL_WORK * max(context.effort, 2):
        return None
    lower, upper = np.array(model.region.float_box)[:, : model.size] if box is None else map(floats_of, box)
    if not np.isfinite([lower, upper]).all():
        return None
    if box is not None and np.allclose(lower, upper, 1e-9, 0):
        return context.field.feasible(lower[None])
    count = _TRIAL_STARTS if box is not None and model.size <= SUBDIVIDED_SIZE else _TRIAL_STARTS // 8
    return context.field.feasible(sample_box(lower, upper, count))
