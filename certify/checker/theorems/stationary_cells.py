"""Tests on batches of boxes: that F has no zero there, or is one-to-one there. Together they count its zeros."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from certify.algebra.affine import Affine, pad
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.ranges import Range, float_ends
from certify.checker.checker import Checker
from certify.checker.rules.subdivision import SubdivisionProof, batches
from certify.conditions.scalar import AtLeast
from certify.errors import insist
from certify.model.jets import BoxJet
from certify.model.region import Region
from certify.model.task import Task

Box = tuple[Range, ...]  # variables, then parameters that range
Flags = NDArray[np.bool_]
TAYLOR_AXES = 8  # beyond this many coordinates, Taylor forms cost more than they give


def inverse(matrices: Floats) -> Affine:
    """Approximate inverses. Every test below is sound whatever these are."""
    usable = np.isfinite(np.linalg.slogdet(matrices).logabsdet)
    return Affine.point(np.linalg.inv(np.where(usable[:, None, None], matrices, np.eye(matrices.shape[-1]))))


def magnitude(matrix: Affine) -> Floats:
    lower, upper = matrix.ends()
    return np.maximum(-lower, upper)


class SmoothBox:
    """A box on which the objective is defined and continuously differentiable. Cells must lie within it."""

    def __init__(self, checker: Checker, box: Box) -> None:
        self.model, self.region = checker.model, Region(box)
        insist(not self.region.is_plainly_empty(self.model.ring), "a box is empty")
        checker.admit(self.region)
        everything = AtLeast(Poly.sum(map(Poly.generator, range(len(box)))))  # makes every coordinate active
        self.tasks = self.model.tasks(everything, self.region)
        self.whole = Task(self.tasks[0].function, self.model.n, self.model.m, everything, self.region)

    def pieces(self, lower: Floats, upper: Floats, taylor: bool = False) -> Iterator[tuple[BoxJet, Flags]]:
        """Each smooth piece's formula on the cells, and the cells that the piece is proved to miss."""
        dimension = lower.shape[1]
        for task in self.tasks:
            jet = BoxJet(task, lower, upper, range(dimension) if taylor and dimension <= TAYLOR_AXES else ())
            yield jet, _misses(jet, task.region.where)

    def defect(self, lower: Floats, upper: Floats) -> tuple[Affine, Floats]:
        """Y, and a bound on each entry of I - Y J over the cell, and so also for J's mean along any segment there."""
        pieces = list(self.pieces(lower, upper))
        middles = [np.where(missed[:, None, None], np.nan, jet.jacobian.middle) for jet, missed in pieces]
        gain, bound = inverse(np.fmax.reduce(middles) / 2 + np.fmin.reduce(middles) / 2), np.zeros(1)
        for jet, missed in pieces:
            error = magnitude(jet.identity(jet.size) - gain @ jet.jacobian)
            bound = np.maximum(bound, np.where(missed[:, None, None], 0.0, error))
        return gain, bound

    def is_one_to_one(self, lower: Floats, upper: Floats) -> Flags:
        """z - Y F(z) contracts in a weighted maximum norm, for each value of the parameters."""
        bound = self.defect(lower, upper)[1]
        weights = np.ones((*bound.shape[:2], 1))
        for _ in range(8):
            weights = 1 + bound @ weights
        return np.asarray((pad(bound @ weights, 0.0, bound.shape[1]) < weights).all(axis=(1, 2)))

    def has_no_zero(self, lower: Floats, upper: Floats) -> Flags:
        """Some entry of F, or of Y F, keeps one sign."""
        clear = np.ones(len(lower), dtype=bool)
        for jet, missed in self.pieces(lower, upper, taylor=True):
            plain = BoxJet(jet.task, lower, upper)
            low, high = jet.block([[plain.field], [jet.field], [inverse(plain.jacobian.middle) @ jet.field]]).ends()
            clear &= missed | ((low > 0) | (high < 0)).any(axis=(1, 2))
        return clear

    def is_settled(self, lower: Floats, upper: Floats, zeros: Sequence[Box], where: Sequence[Poly]) -> Flags:
        """The cell holds no zero with `where` nonnegative, but those known to lie in the boxes `zeros`."""
        settled = self.has_no_zero(lower, upper) | _misses(BoxJet(self.whole, lower, upper), where)
        if zeros and not settled.all():
            size, lower, upper = self.model.size, lower[~settled], upper[~settled]
            low, high = np.array([float_ends(box[:size]) for box in zeros]).swapaxes(0, 1)
            gaps = np.maximum(low - upper[:, None, :size], lower[:, None, :size] - high)
            nearest = (np.maximum(gaps, 0) / (upper - lower)[:, None, :size]).sum(axis=2).argmin(axis=1)
            lower[:, :size] = np.minimum(lower[:, :size], low[nearest])
            upper[:, :size] = np.maximum(upper[:, :size], high[nearest])
            settled[~settled] = self.is_one_to_one(lower, upper)
        return settled

    def require_no_others(self, tree: str, zeros: Sequence[Box], where: Sequence[Poly] = ()) -> None:
        """Return only if each zero of F in the box, with `where` nonnegative, is one of those known."""
        insist(all(Region(box).within(self.region) for box in zeros), "a listed point is outside the subdivided box")
        lower, upper = SubdivisionProof(tree).cells(self.whole)
        for part in batches(self.whole, len(lower)):
            settled = self.is_settled(lower[part], upper[part], zeros, where)
            insist(settled.all(), "a cell may hold a stationary point that is not listed")


def _misses(jet: BoxJet, inequalities: Sequence[Poly]) -> Flags:
    missed = np.zeros(len(jet.lower), dtype=bool)
    for inequality in inequalities:
        missed |= jet.scalar(inequality).ends()[1][:, 0, 0] < 0
    return missed
