"""Ways of asking the provers for a bound that several families share."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from flint import fmpq

from certify.checker.rules.order import EntriesProof
from certify.errors import Rejected, Unsupported
from certify.model.region import Region
from certify.model.task import MAX_AXES, Condition
from certify.provers.goal import Goal
from certify.provers.search import Search
from certify.provers.work import exact_work
from certify.search.sizes import MATRIX_SIZE, SMALL_SIZE


def try_entries(search: Search, conditions: Sequence[Condition], region: Region, bound: fmpq) -> None:
    """Teaches the checker the bound, if the ranges of the matrices' entries show it."""
    with suppress(Rejected, Unsupported):
        for task in (task for condition in conditions for task in search.model.tasks(condition, region)):
            search.spend(exact_work(task))
            search.checker.learn(task, bound, EntriesProof())


def meets(search: Search, conditions: Sequence[Condition], region: Region, goal: Goal) -> bool:
    """Pursues the goal. Where subdivision is slow or cannot start, the entries' ranges are tried first."""
    is_awkward = search.model.size > SMALL_SIZE or any(None in side for side in region.box)
    if goal.target is not None and is_awkward and search.model.size <= MATRIX_SIZE:
        try_entries(search, conditions, region, goal.target)
    return search.best(conditions, region, goal).met


def attainable(search: Search, tolerance: float) -> Goal:
    """Where subdivision cannot sharpen the first bound, any will do, since a search for the worst point is wasted."""
    return search.goal(1e9 if len(search.model.smooth_part.depends_on(2)) > MAX_AXES else tolerance)
