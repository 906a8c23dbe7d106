"""Mirror-prox from every interior start: at a linear rate in KL if every block is strongly convex, else with a gap."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.enclosure import Enclosure
from certify.algebra.rounding import decimal, short_above, short_below
from certify.checker.claim import Ball, Vector
from certify.checker.phrases import method_text
from certify.checker.solution import require_solution
from certify.checker.theorems.mirror_norms import BlockNorms
from certify.checker.theorems.mirror_prox import NAME, MirrorProx, RestConstants, least_gain, norms_of, split_of
from certify.checker.theorems.monotone_constants import EQUAL, Lipschitz, Modulus, is_coercive, steps_by_player
from certify.conditions.pairs import simplices_of
from certify.errors import Rejected, StepFailed, Unsupported
from certify.methods.method import Method
from certify.provers.search import Search
from certify.search.context import Context, Findings
from certify.search.monotone_constants import FeasibleConstants, kkt_point
from certify.search.rationals import rational_center, short_rate
from certify.search.sizes import LOCATED_SIZE
from certify.search.trials import last_iterate

_WORK = 4.0
# These shares of the longest allowed step are tried.
_SHARES = tuple(fmpq(share, 100) for share in (95, 90, 80, 70, 60))
_SPARE = 1 + fmpq(1, 10**6)  # This allows for another machine's rounding.
_MOST_STEPS = 2000  # The run that finds the solution takes at most this many.


def find(context: Context) -> Findings:
    """Without a simplex this is EGM, which has sharper theorems, so it is then only tried by name."""
    request, search = context.request, context.search
    is_named = request.method == NAME
    if not (is_named or (request.asks_about(NAME) and simplices_of(context.model))) or "batch" in request.others:
        return Findings()
    try:
        with search.limited(min(_WORK * context.effort, search.work_left * (0.75 if is_named else 0.3))):
            found = Findings([search.accept(_MirrorProxSearch(context).claim())])
    except (Rejected, Unsupported) as reason:
        return Findings(notes=[f"Mirror-prox is not proved to converge: {reason}."] * is_named)
    if request.starts is not None and not found.accepted[0].claim.covers_box(context.model, *request.starts):  # type: ignore[attr-defined]
        found.notes.append("A KL step never moves an entry that is 0, so start with every weight positive.")
    return found


class _MirrorProxSearch:
    def __init__(self, context: Context) -> None:
        self.context, self.model, self.split = context, context.model, split_of(context.search.checker)
        self.search = context.search
        if self.split.model is not self.model:
            self.search = Search(self.split.model, progress=context.search.progress)
            self.search.deadline, self.search.provers = context.search.deadline, context.search.provers
        self.constants = FeasibleConstants(self.search)

    def claim(self) -> MirrorProx:
        """Raises `Unsupported` with what stands in the way."""
        if (moduli := self.constants.moduli(sharp=True)) is None:
            what = "the objective less its entropy is not proved convex-concave"
            raise Unsupported(f"{what if self.model.has_objective else 'F is not proved monotone'} on the feasible set")
        near = None if is_coercive(self.model, moduli) else kkt_point(self.context)
        if near is None and not is_coercive(self.model, moduli):
            raise Unsupported("no KKT point is proved to exist; bound the variables by constraints, or regularise them")
        method = self.context.request.settled(NAME, self.model.problem) or self._chosen(moduli)
        steps, bound = steps_by_player(method), self._bound(method)
        step_beta = bound.times(steps) * _SPARE
        if step_beta >= 1:
            longest = decimal(1 / (self._bound(None).times(EQUAL) * _SPARE), "down", 3)
            raise Unsupported(f"the theorem needs a shorter step than that of {method_text(method)}, such as {longest}")
        step_beta = min(short_above(step_beta), (1 + step_beta) / 2)
        constants = RestConstants(moduli, bound if isinstance(bound, Lipschitz) else None)
        own = self.search is not self.context.search
        lemmas = self.search.certificate([self.search.accept(constants)]).lemmas if own else ()
        gain = least_gain(self.split, moduli, steps, step_beta)
        claim = MirrorProx(method, constants, step_beta, short_rate(1 / (1 + gain)) if gain else None, lemmas, near)
        return replace(claim, solution=self._solution(method))

    @cached_property
    def _norms(self) -> BlockNorms | None:
        with suppress(Rejected, Unsupported):
            norms = norms_of(self.context.search.checker)
            self.search.spend(0.01 + norms.cost / 5e7)
            return norms
        return None

    def _bound(self, method: Method | None) -> BlockNorms | Lipschitz:
        """The enclosure knows the l1 norm. Lemmas do not, but can be sharper where the Jacobian varies."""
        steps, norms = EQUAL if method is None else steps_by_player(method), self._norms
        is_given = method is not None and "step" in self.context.request.given
        if norms and simplices_of(self.model) and (not is_given or norms.times(steps) * _SPARE < 1):
            return norms
        lemmas = self.constants.lipschitz_below(steps, 1 / _SPARE) or self.constants.lipschitz
        found: list[BlockNorms | Lipschitz] = [one for one in (norms, lemmas) if one is not None]
        if not found:
            raise Unsupported("no bound on beta is proved on the whole feasible set")
        return min(found, key=lambda one: one.times(steps))

    def _chosen(self, moduli: tuple[Modulus, Modulus]) -> Method:
        """The step with the best rate, or else the longest."""
        fixed, bound = self.context.request.fixed(NAME, self.model.problem), self._bound(None)
        longest = 1 / max(bound.times(EQUAL), fmpq(1, 10**6) * short_above(self.search.scale))
        shares = [*_SHARES, *(fmpq(1, 2**power) for power in range(1, 12) if fixed)]
        methods = [Method.of(NAME, fixed | {"step": short_below(share * longest, 2)}) for share in shares]

        def gain(method: Method) -> fmpq:
            step_beta = bound.times(steps := steps_by_player(method)) * _SPARE
            return least_gain(self.split, moduli, steps, step_beta) if step_beta < 1 else fmpq(-1)

        return max(methods, key=gain)

    def _solution(self, method: Method) -> Ball | None:
        if self.model.size <= LOCATED_SIZE:
            with suppress(Rejected, Unsupported, StepFailed):
                checker = self.context.search.checker
                self.search.spend(2 * (0.003 + self.model.size**3 / 5e7))
                # The run may stop far from its limit, which Krawczyk's test then locates.
                located = require_solution(checker, self._observed(method)).middle.mean(axis=0)
                center = rational_center(self.context.field, located, 1e-14)
                away = (require_solution(checker, center) - Enclosure.of(center)).length().max()
                return Ball(center, short_above(max(1.1 * float(away), 1e-12), 2))
        return None

    def _observed(self, method: Method) -> Vector:
        """Newton's method may step off a simplex, where entropy is undefined, so the method itself is run."""
        field = self.context.field
        point = last_iterate(self.context, method, field.feasible(np.zeros((1, self.model.size)))[0], _MOST_STEPS)
        if not np.isfinite(point).all():
            raise StepFailed("the run overflows")
        return rational_center(field, point, 1e-14)
