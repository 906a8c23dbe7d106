"""Keeps account of what has been proved about one problem."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import fmpq

from certify.algebra.processor import require_standard_arithmetic
from certify.checker.claim import Claim
from certify.checker.domain import open_needs
from certify.checker.lemma import AnyProof, Key, Lemma, key_of
from certify.checker.witness import Chord, Witness
from certify.conditions.curvature import Curvature
from certify.errors import Rejected, Unsupported
from certify.model.model import Model
from certify.model.region import Region
from certify.model.task import Condition, Task

_NOT_SMOOTH = "`{}` is not proved to be defined and smooth on the region"


@dataclass(frozen=True)
class Fact:
    """One hypothesis of a claim, with the lemmas (one per piece) that prove it."""

    condition: Condition
    bound: fmpq
    strict: bool
    region: Region
    lemmas: tuple[Key, ...]


@dataclass(frozen=True)
class Accepted:
    claim: Claim
    facts: tuple[Fact, ...]


def _meets(proved: fmpq | None, bound: fmpq, strict: bool) -> bool:
    return proved is not None and (proved > bound if strict else proved >= bound)


class Checker:
    def __init__(
        self, model: Model, lemmas: Iterable[Lemma] = (), seek: Callable[[Task, fmpq, bool], object] | None = None
    ) -> None:
        """`seek` is told of each missing lemma, and may supply it through `learn`."""
        self.model = model
        self.lemmas = {(lemma.condition, lemma.region): lemma for lemma in lemmas}
        self.memo: dict[Any, Any] = {}  # what theorems have worked out about the model, to share
        self._seek = seek
        self._proved: dict[Task, fmpq] = {}
        self._admitted: dict[tuple[Region, bool], list[Fact]] = {}
        self._facts: list[Fact] = []
        self._ceilings: dict[object, fmpq] = {}

    def accept(self, claim: Claim) -> Accepted:
        """Raises `Rejected` unless the claim is proved."""
        require_standard_arithmetic()
        outer, self._facts = self._facts, []
        try:
            with np.errstate(all="ignore"):
                claim.check(self)
            return Accepted(claim, tuple(dict.fromkeys(self._facts)))
        except Unsupported as reason:
            raise Rejected(str(reason)) from None
        finally:
            self._facts = outer

    def learn(self, task: Task, bound: fmpq, proof: AnyProof) -> None:
        """Check one proof, and keep it if it is the best so far."""
        require_standard_arithmetic()
        self.model.poll()
        with np.errstate(all="ignore"):
            proof.check(task, bound)
        if not _meets(self._proved.get(task), bound, strict=False):
            self._proved[task] = bound
            self.lemmas[key_of(task)] = Lemma(*key_of(task), bound, proof)

    def proved(self, task: Task) -> fmpq | None:
        """The bound that the lemma on file gives, once checked. The task's prerequisites are not looked at."""
        if task not in self._proved and (lemma := self.lemmas.get(key_of(task))):
            try:
                self.learn(task, lemma.bound, lemma.proof)
            except (Rejected, Unsupported) as reason:
                raise Rejected(f"the proof of {lemma.condition} >= {lemma.bound} fails: {reason}") from None
        return self._proved.get(task)

    def require(
        self,
        condition: Condition,
        bound: fmpq,
        region: Region | None = None,
        *,
        strict: bool = False,
        without_kinks: bool = False,
    ) -> None:
        """Return only if the objective is defined and continuously differentiable on the region, and M >= bound N.

        With `strict`, the inequality is proved for some larger bound. With `without_kinks`, all this is about the
        objective less the `Model.kinks` that touch the region, and the caller's theorem must account for those.
        `Curvature` alone, without that option, promises no slope on the kinks or where an argument of xlogx is 0.
        """
        condition, region = self.model.meaning(condition), region or self.model.region
        if region != self.model.region and self._holds_on_whole(condition, bound, region, strict, without_kinks):
            self.require(condition, bound, strict=strict, without_kinks=without_kinks)
        else:
            self.prepare(condition, region, without_kinks)
            self._require_tasks(self.model.tasks(condition, region), condition, bound, region, strict)

    def prepare(self, condition: Condition, region: Region, without_kinks: bool = False) -> None:
        """Return only if the condition has a meaning on the region."""
        condition = self.model.meaning(condition)
        up_to_boundary = isinstance(condition, Curvature) and not without_kinks
        self.admit(region, without_kinks or condition.survives_kinks, up_to_boundary)
        for prerequisite, floor in condition.prerequisites():
            self.require(prerequisite, floor, region, strict=True, without_kinks=without_kinks)

    def _holds_on_whole(
        self, condition: Condition, bound: fmpq, region: Region, strict: bool, without_kinks: bool
    ) -> bool:
        whole = self.model.region
        if not region.within(whole) or self.model.kinks or (without_kinks and self.model.touches_boundary(whole)):
            return False
        wanted = [(condition, bound, strict), *((other, floor, True) for other, floor in condition.prerequisites())]
        try:
            tasks = [(task, goal) for one, *goal in wanted for task in self.model.tasks(one, whole)]
        except Unsupported:  # too many pieces, though the smaller region may have few
            return False
        return all(_meets(self.proved(task), *goal) for task, goal in tasks)

    def _require_tasks(
        self, tasks: list[Task], condition: Condition, bound: fmpq, region: Region, strict: bool
    ) -> None:
        for task in tasks:
            if self._seek and not _meets(self.proved(task), bound, strict):
                self._seek(task, bound, strict)
            if not _meets(self.proved(task), bound, strict):
                statement = condition.inequality(self.model.ring)[0].replace("#", str(bound))
                raise Rejected(f"no proof that {statement}{', strictly' if strict else ''}")
        self._facts.append(Fact(condition, bound, strict, region, tuple(map(key_of, tasks))))

    def ceiling(self, witness: Witness | Chord, conditions: list[Condition]) -> fmpq:
        """A number that the conditions' true bound does not exceed."""
        key = witness.question(conditions)
        if key not in self._ceilings:
            with np.errstate(all="ignore"):
                self._ceilings[key] = witness.ceiling(self.model, conditions)
        return self._ceilings[key]

    def admit(self, region: Region, without_kinks: bool = False, up_to_boundary: bool = False) -> None:
        """Return only if the objective is defined on the region and its pieces join smoothly.

        With `up_to_boundary`, an argument of xlogx may reach 0, where the objective is continuous but has no slope.
        """
        model = self.model
        key = region, up_to_boundary and not model.has_pieces(region)
        if key not in self._admitted:
            start = len(self._facts)
            if model.has_pieces(region):
                self._admit_pieces(region)
            elif part := model.rough_part(region, up_to_boundary):
                raise Rejected(_NOT_SMOOTH.format(part))
            self._admitted[key] = self._facts[start:]
        self._facts += self._admitted[key]
        if not without_kinks and (kinks := model.kinks_on(region)):
            raise Rejected(f"the objective has a kink at {model.ring.text(kinks[0].argument)} = 0")

    def _admit_pieces(self, region: Region) -> None:
        model = self.model
        shared = region.within(model.region) and not model.touches_boundary(model.region)
        for need, options in open_needs(model, model.region if shared else region):
            self._require_one_of(options, _NOT_SMOOTH.format(need.text))
        if join := model.rough_join(region):
            what = "value and gradient are" if model.has_objective else "the field is"
            raise Rejected(f"{what} not proved continuous across {model.ring.text(join)} = 0")

    def _require_one_of(self, options: list[Task], failure: str) -> None:
        for task in sorted(options, key=lambda task: not _meets(self.proved(task), fmpq(0), strict=True)):
            try:
                return self._require_tasks([task], task.condition, fmpq(0), task.region, strict=True)
            except Rejected:
                continue
        raise Rejected(failure)
