"""When convergence is not proved: which term is to blame, and how small a region or how much regularisation is enough.

A change is offered only once the user's own question, put to the changed problem, has been answered with a proof.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.claim import Ball
from certify.checker.phrases import method_text, number
from certify.checker.theorems.dissipation import every_start
from certify.conditions.curvature import Curvature, Side
from certify.errors import InputError, Unsupported
from certify.methods.method import Method
from certify.model.graph import Graph, GraphField, Term
from certify.problem import Problem
from certify.problem.messages import quote
from certify.provers.structure import by_term
from certify.results.analysis import Analysis
from certify.results.request import ODES
from certify.search.context import Context
from certify.search.sizes import LEMMA_SIZE
from certify.search.solutions import attracts, linearised, observed_solutions

_PLAYERS: dict[Side, str] = {"x": "min", "y": "max"}
_WORK = 4.0  # All the changes share it.
_WORK_OF_A_TERM = 0.02
_WORK_OF_AN_ENTRY = 1e-5  # The data is read again for each change.
_MOST_TERMS = 32  # In a long polynomial, no one term explains a failure.
_MOST_VARIABLES = 500  # With more, a dense eigenvalue problem is not worth a note.
# The weights aim for curvatures that are these shares of the Jacobian's norm.
_MARGINS = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1)
_LEAST_GROWTH = 1.5  # Each weight that is tried is at least this many times the last.
_SHRINKINGS = (16, 256)
_NEGLIGIBLE = 1e-9  # A curvature below this share of the Jacobian's norm counts as 0.

_Change = tuple[dict[str, Any], str]  # It holds the keys of the problem that change, and the change in words.


def find(context: Context, analysis: Analysis, retry: Callable[[Problem], Analysis]) -> tuple[list[str], list[str]]:
    """Notes on the blame, and on at most one change, so that no two can disagree.

    `retry` puts the same question to another problem, on the same budget.
    """
    search = context.search
    if not _could_help(context, analysis):
        return [], []
    with np.errstate(all="ignore"), search.limited(_WORK * context.effort, solver=False, fixed=True):
        if context.model.size > LEMMA_SIZE and isinstance(context.model.field, GraphField) and len(search.provers) > 1:
            # On a long polynomial form, one step of another prover costs seconds. The block restores them as it ends.
            search.provers = ("structure",)
        place = _Place.of(context)
        blame: list[str] = []
        with suppress(Unsupported):
            blame = _blame(context, place)
        return blame, _first_proved(context, place, retry)


def _could_help(context: Context, analysis: Analysis) -> bool:
    """No change is sought where other settings are proved to serve, or where no theorem covers the method."""
    subject = context.request.subject(context.model.problem)
    is_open = analysis.verdict == "undecided" and analysis.alternative is None
    is_covered = (subject is None or subject.is_linear) and context.request.method not in ODES
    return is_open and is_covered and context.model.size <= _MOST_VARIABLES and context.search.work_left > 0


@dataclass(frozen=True)
class _Place:
    """An observed solution, or else the start or the origin, with each player's least curvature there."""

    point: Floats
    is_solution: bool
    scale: float
    curvatures: Mapping[Side, float]
    directions: Mapping[Side, Floats]

    @property
    def negative_sides(self) -> list[Side]:
        return [side for side, curvature in self.curvatures.items() if curvature < -_NEGLIGIBLE * self.scale]

    @staticmethod
    def of(context: Context) -> _Place:
        model, start = context.model, context.start
        # Where the field has underflowed to 0, every point looks like a solution.
        solutions = [one for one in observed_solutions(context)[:1] if context.field.jacobian(one[None]).any()]
        point = solutions[0] if solutions else context.field.seeds(0, None)[0] if start is None else start
        jacobian = np.nan_to_num(context.field.jacobian(point[None])[0], posinf=0, neginf=0)
        curvatures, directions = {}, {}
        for side, own in zip(_PLAYERS, (slice(model.n), slice(model.n, None))):
            # The cross terms of a field need not cancel, so it is taken as a whole.
            block = own if model.has_objective else slice(None)
            values, vectors = np.linalg.eigh((jacobian + jacobian.T)[block, block] / 2)
            curvatures[side], directions[side] = float(values[0]), np.zeros(model.size)
            directions[side][block] = vectors[:, 0]
        scale = float(np.linalg.norm(jacobian, 2)) or context.search.scale
        return _Place(point, bool(solutions), scale, curvatures, directions)


def _blame(context: Context, place: _Place) -> list[str]:
    """An observation. The curvature at a solution is what keeps methods from it, so that comes first."""
    model, search = context.model, context.search
    graph = model.smooth_graph
    if graph is None or not 1 < len(graph.terms) <= _MOST_TERMS or context.is_convex_concave:
        return []
    search.spend(_WORK_OF_A_TERM * len(graph.terms))
    if place.is_solution and place.negative_sides:
        where = f"At the solution observed near {model.format_point(place.point)}"
        found = [
            (side, place.curvatures[side], _worst_at(context, graph, side, place)) for side in place.negative_sides
        ]
    else:
        where, seen = "On the region", {side: search.estimate([Curvature(side)], polish=False) for side in _PLAYERS}
        found = [
            (side, outcome.value, by_term(graph, Curvature(side), model.region)[0][0])
            for side, outcome in seen.items()
            if outcome.value < 0 and search.work_left > 0
        ]
    clauses = [
        f"the {_PLAYERS[side]} player's curvature falls to about {value:.3g}, with {quote(term.text)} most to blame"
        for side, value, term in found
    ]
    return [f"{where}, {', and '.join(clauses)}."] if clauses else []


def _worst_at(context: Context, graph: Graph, side: Side, place: _Place) -> Term:
    """Along one direction the terms' curvatures add up, so each has a definite share."""
    point, direction = context.field.with_parameters(place.point[None]), place.directions[side]

    def share(term: Term) -> float:
        alone = GraphField(graph.without(set(graph.terms) - {term}))
        return float(direction @ alone.jacobians(point)[0] @ direction)

    return min(graph.terms, key=share)


def _first_proved(context: Context, place: _Place, retry: Callable[[Problem], Analysis]) -> list[str]:
    search, problem = context.search, context.model.problem
    reading = _WORK_OF_AN_ENTRY * sum(array.size for array in problem.constants.values())
    for keys, change in chain(_smaller_regions(context, place), _regularisations(context, place)):
        if search.work_left <= reading:
            break
        search.spend(reading)
        search.progress("a changed problem")
        with suppress(InputError, Unsupported):
            changed = retry(Problem.from_dict(problem.to_dict() | keys))
            if changed.converges:
                return [f"{change} is enough: {_outcome(changed)}."]
    return []


def _outcome(changed: Analysis) -> str:
    assert changed.recommended is not None
    model, terms = changed.model, changed.recommended.terms
    if changed.start is not None:
        starts = f"from the given start{'s' * bool(changed.request.spread)}"
    elif isinstance(terms.basin, Ball):
        near = f"starts near {model.format_point(terms.basin.center)}"
        starts = f"from {near if terms.basin.radius else 'some starts'}"
    else:
        starts = f"from {every_start(model)}{' with no zero entry on a simplex' * bool(terms.divergence)}"
    method = method_text(Method.of(terms.method, terms.parameters, model.problem))
    return f"{method} is then proved to converge {starts}"


def _smaller_regions(context: Context, place: _Place) -> Iterator[_Change]:
    """They come first, since they leave the solutions where they are. None cures a solution that repels."""
    model, subject = context.model, context.request.subject(context.model.problem)
    if place.is_solution and place.negative_sides:
        return
    is_regular = place.is_solution and linearised(context, place.point).is_regular
    if is_regular and subject is not None and not attracts(context, subject, place.point):
        return
    if not place.is_solution and (context.is_positive("alpha") or context.is_convex_concave):
        return  # The constants are good already, and what is missing is a solution.
    # Listing a constrained variable would change what its region means.
    constrained = {constraint.variable for constraint in model.problem.constraints}
    old, (lower, upper) = model.problem.to_dict().get("region", {}), model.region.float_box
    for shrinking in _SHRINKINGS:
        sides, first = {}, 0
        for variable in model.problem.min + model.problem.max:
            own = slice(first, first := first + variable.size)
            reach = context.field.half[own].min() / shrinking
            low, high = place.point[own].min() - reach, place.point[own].max() + reach
            # Far from 0, the ends need more digits to stay apart.
            digits = 2 + int(np.log10(1 + max(-low, high) / reach)) if reach > 0 else 0
            if digits and variable.name not in constrained and lower[own].max() < low and high < upper[own].min():
                sides[variable.name] = [number(short_below(low, digits)), number(short_above(high, digits))]
        if sides:
            kept = {key: value for key, value in old.items() if key.partition("[")[0].strip() not in sides}
            listed = ", ".join(f"{name} in [{low}, {high}]" for name, (low, high) in sides.items())
            yield {"region": kept | sides}, f"Shrinking the region to {listed}"


def _regularisations(context: Context, place: _Place) -> Iterator[_Change]:
    """Yields ever larger weights. A player whose curvature is ample gets none."""
    last = 0.0
    for lacking, growth in _shortfalls(context, place):
        weights = {side: number(short_above(value, 2)) for side, value in lacking.items() if value > 0}
        if weights and max(lacking.values()) > growth * last:
            last = max(lacking.values())
            yield _regularised(context.model.problem, weights)


def _shortfalls(context: Context, place: _Place) -> Iterator[tuple[dict[Side, float], float]]:
    """Yields what each player's curvature lacks, and the factor by which that must exceed the last try."""
    search, model = context.search, context.model
    # Interaction may make up the rest, and a network keeps a solution other than 0 only if 0 still repels.
    yield {side: -place.curvatures[side] / 2 for side in place.negative_sides}, _LEAST_GROWTH
    for margin in _MARGINS:
        yield {side: margin * place.scale - value for side, value in place.curvatures.items()}, _LEAST_GROWTH
    # A far start or a noise floor may need the whole region to be convex-concave.
    with search.limited(search.work_left / 4):
        sides: list[Side] = ["x", "y"] if model.has_objective else ["x"]
        bounds = {side: search.best([Curvature(side)], goal=search.goal(0.05)).bound for side in sides}
    for margin in _MARGINS[2::2] if None not in bounds.values() else ():
        yield {side: margin * place.scale - float_nearest(bound or 0) for side, bound in bounds.items()}, 0.0


def _regularised(problem: Problem, weights: Mapping[Side, str]) -> _Change:
    if problem.field is not None:
        entries = zip(problem.field, problem.min + problem.max)
        field = [f"{entry.text} + {weights['x']}*{variable.name}" for entry, variable in entries]
        return {"field": field}, f"Adding {weights['x']} times each variable to its entry of the field"
    terms = []
    for side, weight in weights.items():
        sign, variables = ("+", problem.min) if side == "x" else ("-", problem.max)
        squares = " + ".join(f"sumsq({one.name})" if one.shape else f"{one.name}^2" for one in variables)
        terms.append(f"{sign} {weight}/2*{squares if len(variables) == 1 else f'({squares})'}")
    penalty = " ".join(terms)
    return {"objective": f"{problem.require_objective().text} {penalty}"}, f"Appending `{penalty}` to the objective"
