"""Branch and bound: halves the worst cells until every cell's enclosure meets the goal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_above, short_below
from certify.algebra.smooth import pairs
from certify.checker.rules.rows import data_sums
from certify.checker.rules.subdivision import (
    FIRST_AXIS,
    LEAF,
    MAX_AXES,
    SubdivisionProof,
    batch_size,
    batches,
    bisect,
    bound_cells,
    split_axes,
    uses_rows,
)
from certify.errors import Unsupported
from certify.provers.minimiser import Minimiser
from certify.provers.work import FIRST_CELLS, cell_work

MAX_CELLS = 4_000_000
_SHARE = 0.8  # the rest is for the next prover, and for the checker to enclose the cells that it has not kept
_FIRST_STALL_TEST = 4096  # cells; the test is repeated each time that their number doubles
_GRAPH_WORK = 1.0  # on a graph the gap only halves with the cells' width, so a tolerance is rarely reached
_NARROWEST = 2.0**-46


class _Cells(NamedTuple):
    lower: Floats
    upper: Floats
    node: NDArray[np.intp]
    scores: Floats  # how much each axis is to blame for the enclosure's width
    bound: Floats

    def take(self, chosen: NDArray[np.intp] | NDArray[np.bool_]) -> _Cells:
        return _Cells._make(np.asarray(column)[chosen] for column in self)


class _Tree:
    def __init__(self) -> None:
        self.count = 1
        self._splits: list[tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]] = []

    def split(self, nodes: NDArray[np.intp], axes: NDArray[np.intp]) -> NDArray[np.intp]:
        children = np.arange(self.count, self.count + 2 * len(nodes))
        self.count += len(children)
        self._splits.append((nodes, axes, children[::2]))
        return children

    def text(self) -> str:
        letters, first = np.full(self.count, LEAF, dtype=np.uint8), np.zeros(self.count, dtype=int)
        for nodes, axes, children in self._splits:
            letters[nodes], first[nodes] = FIRST_AXIS + axes, children
        level, levels = np.zeros(1, dtype=int), []
        while len(level):
            levels.append(letters[level])
            level = (first[level[levels[-1] != LEAF], None] + (0, 1)).ravel()
        return np.concatenate(levels).tobytes().decode()


def attempts(minimiser: Minimiser) -> Iterator[tuple[fmpq, SubdivisionProof]]:
    goal, search = minimiser.goal, _BranchAndBound(minimiser)
    most = math.inf if minimiser.task.function.is_expanded or goal.target is not None else _GRAPH_WORK
    with goal.deadline.limited(_SHARE * goal.work_left), goal.deadline.limited(most, fixed=True):
        least = search.run()
    if least == math.inf:  # no cell meets the region
        yield goal.bound, SubdivisionProof(search.tree.text())
    elif math.isfinite(least) and not goal.settled:
        spare = max(least - float_above(goal.bound), search.slack(least))
        yield short_below(least - min(spare / 2, 100 * search.slack(least)), 13), SubdivisionProof(search.tree.text())
    if not search.axes.size:
        raise Unsupported("subdivision needs a bounded region in at most 16 coordinates")
    if search.has_stalled:
        raise Unsupported("large terms cancel, and rounding hides what is left: simplify them or shrink the region")


class _BranchAndBound:
    def __init__(self, minimiser: Minimiser) -> None:
        self.minimiser, self.task, self.tree = minimiser, minimiser.task, _Tree()
        self.axes = np.array(split_axes(self.task), dtype=int)
        lower, upper = self.task.region.float_box
        self._widths = np.maximum((upper - lower)[self.axes], 1e-300)
        self._round = FIRST_CELLS * (4 if len(self.axes) <= 2 else 1)  # a smaller round costs about the same
        self.has_stalled, self._next_stall_test, self._cell_work = False, _FIRST_STALL_TEST, math.inf
        self._incidence = np.eye(len(self.axes))[pairs(len(self.axes))].sum(axis=0) / 2

    def slack(self, bound: float) -> float:
        """Slack for another machine's rounding, when it checks the proof."""
        return 1e-11 * max(abs(bound), self.minimiser.goal.scale / 100)

    def run(self) -> float:
        """The least bound over all leaves."""
        goal = self.minimiser.goal
        lower, upper = (ends[None] for ends in self.task.region.float_box)
        root = _Cells(lower, upper, np.zeros(1, dtype=int), np.ones((1, len(self.axes))), np.zeros(1))
        if not self.axes.size:
            return self._on_one_cell(root)
        # An easy goal needs few cells, so it starts from a coarser grid.
        easy = goal.target is not None or self.minimiser.value > goal.seen + 0.2 * abs(goal.seen)
        cells, least = self._evaluate(self._split(root, self._round // 4 if easy else self._round)), math.inf
        while True:
            wanted = float_above(goal.bound)
            safe = cells.bound >= wanted + self.slack(wanted)
            least, cells = min(least, cells.bound[safe].min(initial=math.inf)), cells.take(~safe)
            hopeless = goal.settled or self.minimiser.value < wanted + 2 * self.slack(wanted) or self._too_narrow(cells)
            if (
                not len(cells.node)
                or hopeless
                or self._stalls(cells, wanted)
                or self.tree.count > MAX_CELLS
                or goal.work_left <= 0
            ):
                return min(least, cells.bound.min(initial=math.inf))
            count = min(len(cells.node), max(4 * batch_size(self.task), len(cells.node) // 16))
            count = min(count, self._round + int(max(goal.work_left, 0) / (2 * self._cell_work)))
            order = np.argpartition(cells.bound, count - 1)
            fresh = self._evaluate(self._split(cells.take(order[:count]), self._round))
            cells = _Cells._make(map(np.concatenate, zip(cells.take(order[count:]), fresh)))

    def _on_one_cell(self, root: _Cells) -> float:
        """The checker cannot halve this cell, so the bound must hold in the basis that every machine finds."""
        bound = float(self._evaluate(root).bound[0])
        if not 1 < self.task.n + self.task.m <= MAX_AXES or not math.isfinite(bound):
            return bound
        return min(bound, float(bound_cells(self.task, root.lower, root.upper, bound, firmly=True)[0][0]))

    def _stalls(self, cells: _Cells, wanted: float) -> bool:
        """Whether the worst cells' enclosures are mostly rounding error, which no halving can shrink."""
        if self.tree.count >= self._next_stall_test:
            self._next_stall_test = 2 * self.tree.count
            worst = cells.take(np.argsort(cells.bound)[:16])
            lower, upper = worst.lower.copy(), worst.upper.copy()
            lower[:, self.axes] = upper[:, self.axes] = (lower[:, self.axes] + upper[:, self.axes]) / 2
            at_points = bound_cells(self.task, lower, upper, wanted)[0].min()
            self.has_stalled = bool(np.isfinite(at_points) and 0 < wanted - worst.bound[0] < 2 * (wanted - at_points))
        return self.has_stalled

    def _too_narrow(self, cells: _Cells) -> bool:
        widths = (cells.upper - cells.lower)[:, self.axes] / self._widths
        return bool((widths.max(axis=1) < _NARROWEST).any())

    def _split(self, cells: _Cells, enough: int) -> _Cells:
        lower, upper, node, scores, _ = cells
        while len(node) == len(cells.node) or 2 * len(node) <= enough:
            choice = scores.argmax(axis=1)
            scores = scores.copy()
            scores[np.arange(len(node)), choice] *= 0.4
            lower, upper = bisect(lower, upper, self.axes[choice])
            node, scores = self.tree.split(node, choice), np.repeat(scores, 2, axis=0)
        return _Cells(lower, upper, node, scores, np.zeros(len(node)))

    def _evaluate(self, cells: _Cells) -> _Cells:
        parts = [self._measure(cells.lower[part], cells.upper[part]) for part in batches(self.task, len(cells.node))]
        bound, scores, downhill = map(np.concatenate, zip(*parts))
        if self.axes.size and bound.min() < float_above(self.minimiser.goal.bound):
            worst = np.argsort(bound)[:32]
            centres = (cells.lower[worst] + cells.upper[worst]) / 2
            centres = np.where(np.isfinite(centres), centres, self.minimiser.point)
            corners = centres.copy()
            corners[:, self.axes] += downhill[worst] * (cells.upper[worst] - centres)[:, self.axes]
            self.minimiser.offer(np.concatenate([centres, corners]))
        return cells._replace(scores=scores, bound=bound)

    def _measure(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        wanted = float_above(self.minimiser.goal.bound)
        bound, matrix = bound_cells(self.task, lower, upper, wanted + self.slack(wanted))
        # A small player's pencil is still made from the larger player's block.
        width = max(matrix.coefficients.shape[-2], self.task.n, self.task.m)
        work = cell_work(self.task, len(lower), width * matrix.coefficients.shape[-1])
        self.minimiser.goal.spend(work)
        self._cell_work = min(self._cell_work, work / len(lower))
        count = len(self.axes)
        widths = (upper - lower)[:, self.axes] / self._widths
        if matrix.coefficients.shape[-1] == 1:
            return bound, widths, np.zeros(widths.shape)
        cells = np.arange(len(matrix.radius))
        row = np.nan_to_num(np.diagonal(matrix.middle - matrix.spread, axis1=1, axis2=2)).argmin(axis=1)
        blame = np.abs(matrix.coefficients[cells, row, :, 1:]).sum(axis=1)
        scores = 0.3 * blame[:, :count]
        if uses_rows(self.task):
            scores = scores + self._rows_blame(lower, upper, matrix.middle[:, 0, 0])
        else:
            scores = scores + blame[:, count:] @ self._incidence
        explained, unexplained = scores.sum(axis=1), matrix.radius[cells, row].sum(axis=1)
        lost = ~(np.isfinite(bound) & (unexplained < 20 * explained))
        thin = widths.max(axis=1) > 30 * widths.min(axis=1)
        wild = bound < wanted - 10 * max(abs(wanted), self.minimiser.goal.scale)
        if (unclear := (lost | thin | wild) & (bound < wanted)).any():
            widths[unclear] = self._effective_widths(lower[unclear], upper[unclear], widths[unclear])
        # What the symbols do not explain, and a floor that keeps cells from growing thin, go by width.
        scores = scores + (unexplained + 1e-3 * explained)[:, None] * widths / widths.sum(axis=1, keepdims=True)
        scores = np.where((lost | ~np.isfinite(scores).all(axis=1))[:, None], widths, scores)
        return bound, scores, -np.sign(np.nan_to_num(matrix.coefficients[cells, row, row, 1 : 1 + count]))

    def _effective_widths(self, lower: Floats, upper: Floats, widths: Floats) -> Floats:
        """How far the Hessian moves along each axis, so that a narrow ridge is cut across and not along."""
        function, count = self.task.function, len(self.axes)
        if uses_rows(self.task) or not set(function.depends_on(2)) <= set(self.task.active):
            return widths
        sizes = np.abs(function.expand(2, lower, upper, self.task.active).coefficients).sum(axis=(1, 2))
        moves = (sizes[:, 1 : 1 + count] + sizes[:, 1 + count :] @ self._incidence) / self.minimiser.goal.scale
        return np.where(np.isfinite(moves).all(axis=1, keepdims=True), moves + 0.1 * widths, widths)

    def _rows_blame(self, lower: Floats, upper: Floats, enclosed: Floats) -> Floats:
        """What bounding row by row gave up at the centre, shared out by how far each axis moves the rows."""
        function, centres = self.task.function, (lower + upper) / 2
        moves = np.zeros((len(lower), function.ring.dimension))
        moves[:, function.size :] = 1
        for ridge in data_sums(function).values():
            for feature, size in zip(ridge.features, np.abs(ridge.float_data).mean(axis=0)):
                moves[:, : function.size] += size * np.abs(function.sibling(feature).values(1, centres)[..., 0])
        moves = ((moves + 0.2 * moves.mean(axis=1, keepdims=True)) * (upper - lower))[:, self.axes]
        lost = np.maximum(self.minimiser.spectrum(centres)[0] - enclosed, 0)
        return lost[:, None] * moves / moves.sum(axis=1, keepdims=True)
