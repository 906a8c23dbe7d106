"""Which stationary points attract which methods, and which methods diverge on an affine field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.checker.checker import Accepted
from certify.checker.linearisation import linear_rule
from certify.checker.theorems.divergence import Divergence, affine_origin
from certify.checker.theorems.stability import Stability
from certify.checker.theorems.stability_spectrum import MAX_SOLVED_STATE, MAX_STATE, Outcome, Spectral
from certify.checker.theorems.stationary import Point, Zero, require_stationary
from certify.errors import InputError, Rejected, Unsupported
from certify.methods.family import BATCH
from certify.methods.method import Method, family_of
from certify.search.context import Context, Findings
from certify.search.sizes import LARGE_SIZE
from certify.search.spectrum import DOUBLINGS, Spectrum
from certify.search.stationary import proved_points

_MAX_POINTS = 16  # The effort multiplies it.
_SURVEYED = ("gda", "agda", "egm")  # These are examined when no method is named.
_SURVEYED_SOLVED = 64  # With more coordinates, Lyapunov's equation for each surveyed method costs seconds.
_VERDICTS: tuple[Literal["attracting", "unstable"], ...] = ("attracting", "unstable")
_ONE = fmpq(1)


class _Subject(NamedTuple):
    """A method or the flow. `family` stands for it and for every other step, and is tried first."""

    method: Method | None
    family: Method | None = None
    is_asked: bool = False


def find(context: Context) -> Findings:
    """Examines the user's settings, or else the usual methods. PPM is always examined, as it names the regime."""
    findings, points = Findings(), proved_points(context)
    examined, subjects = points[: max(1, int(_MAX_POINTS * context.effort))], _subjects(context)
    with np.errstate(all="ignore"):
        verdicts = [_at_point(context, point, subjects) for point in examined]
        findings.accepted += [item for items in verdicts for item in items]
        if context.model.region == context.model.everywhere:
            findings.accepted += _divergence(context, [one for one in subjects if one.is_asked or one is subjects[0]])
    if context.model.problem.ranges and any(len(items) < len(subjects) for items in verdicts):
        findings.notes.append("Stability is undecided at some stationary point: narrow the parameters' ranges.")
    if len(examined) < len(points):
        findings.notes.append(f"Stability was examined at {len(examined)} points only: raise --time-limit.")
    return findings


def _subject(method: Method, is_asked: bool) -> _Subject:
    if method.name == "ppm" and not method.batch:
        return _Subject(method, Method.of("ppm", {"eta": method.parameters["eta"]}), is_asked)
    is_plain = method.name == "gda" and not (method.value("momentum") or method.batch)
    if is_plain and method.value("step_max") == method.value("step"):
        return _Subject(method, Method.of("gda", {"step": _ONE}), is_asked)
    return _Subject(method, None, is_asked)


def _subjects(context: Context) -> list[_Subject]:
    """Each takes those of the given settings that it has. Only an eta or a step that is left open is chosen."""
    request, problem = context.request, context.model.problem
    surveys = request.method is None and context.model.size <= LARGE_SIZE
    chosen, subjects = {"eta": context.eta, "step": context.step}, []
    for name in dict.fromkeys(["ppm", *([request.method] if request.method else _SURVEYED * surveys)]):
        # An ODE has no family, and settings that are incomplete name no method.
        with suppress(InputError):
            parameters = family_of(name, problem).parameters
            values = {one.name: chosen[one.name] for one in parameters if one.name in chosen and one.default is None}
            if request.wants(name):
                takes = {BATCH.name, *(one.name for one in parameters)}
                values |= {key: value for key, value in request.given.items() if key in takes}
            subjects.append(_subject(Method.of(name, values, problem), name == request.method))
    return subjects + [_Subject(None)] * surveys


def _rules(subject: _Subject) -> Iterator[tuple[Method | None, bool]]:
    """The rules to make claims about, strongest first, and whether each stands for every step."""
    if subject.family is not None:
        yield subject.family, True
    yield subject.method, False


def _first_accepted(context: Context, claims: Iterator[Spectral]) -> Accepted | None:
    with suppress(Rejected, Unsupported):
        return context.first_accepted(claims)
    return None


class _Spectra:
    """Works out each matrix once, for the claims about one subject at one point."""

    def __init__(self, context: Context, zero: Zero, subject: _Subject) -> None:
        self._n, self._jacobian = context.model.n, zero.jacobian
        self._most_solved = MAX_SOLVED_STATE if subject.is_asked else _SURVEYED_SOLVED
        self._known: dict[tuple[Method | None, bool], Spectrum] = {}
        if subject.method and linear_rule(subject.method).step.slots * context.model.size > MAX_STATE:
            raise Unsupported("the state is too large")

    def with_evidence(self, claim: Spectral, outcome: Outcome) -> Iterator[Spectral]:
        key = claim.rule, claim.for_every_step and outcome != "attracting"
        if key not in self._known:
            self._known[key] = Spectrum(claim.linearised(self._n, self._jacobian, outcome), self._most_solved)
        return self._known[key].with_evidence(claim, outcome)


def _at_point(context: Context, point: Point, subjects: Sequence[_Subject]) -> list[Accepted]:
    """Proves at most one claim for each subject."""
    try:
        zero = require_stationary(context.search.checker, point.center, point.radius)
    except (Rejected, Unsupported):
        return []

    def claims(subject: _Subject) -> Iterator[Spectral]:
        spectra = _Spectra(context, zero, subject)
        for rule, every in _rules(subject):
            for verdict in _VERDICTS:
                bare = Stability(
                    center=point.center, radius=point.radius, verdict=verdict, rule=rule, for_every_step=every
                )
                if not (every and bare.method == "gda" and verdict == "attracting"):
                    yield from spectra.with_evidence(bare, verdict)

    return [item for subject in subjects if (item := _first_accepted(context, claims(subject)))]


def _divergence(context: Context, subjects: Sequence[_Subject]) -> list[Accepted]:
    def claims(subject: _Subject) -> Iterator[Spectral]:
        spectra = _Spectra(context, affine_origin(context.search.checker), subject)
        for rule, every in _rules(subject):
            has_memory = rule is not None and rule.slots > 1
            if rule is not None:
                rule.require_linear()
            for every_start in (True, False)[has_memory:]:
                bare = Divergence(every_start=every_start, rule=rule, for_every_step=every)
                for claim in spectra.with_evidence(bare, bare.outcome):
                    yield from (replace(claim, doublings=count) for count in (DOUBLINGS if has_memory else [0]))

    return [item for subject in subjects if (item := _first_accepted(context, claims(subject)))]
