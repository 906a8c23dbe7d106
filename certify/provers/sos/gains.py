"""Fits the gain K that stands for (eta I + C)^-1 B', so that it loses nothing where the condition is weakest."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from flint import fmpq

from certify.algebra.definite import to_floats
from certify.algebra.eigenvalues import eigenbasis
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.rounding import float_nearest, short_below
from certify.errors import Unsupported
from certify.model.jets import ExactJet, FloatJet
from certify.model.task import Matrix, Task
from certify.provers.minimiser import Minimiser
from certify.provers.sampling import in_region, snap

_SAMPLES = 400
_REFITS = 6


class _GainJet(FloatJet):
    """Solves with the given gains, or else notes the true ones."""

    def __init__(self, task: Task, points: Floats) -> None:
        super().__init__(task, points)
        self.gains: Floats | None = None

    def solve(self, matrix: Floats, right: Floats) -> Floats:
        if self.gains is None:
            self.gains = super().solve(matrix, right)
        return self.gains

    def least(self) -> Floats:
        matrix, metric = self.task.condition.pencil(self)
        values = eigenbasis(np.broadcast_to(matrix, (len(self.points), *matrix.shape[-2:])), metric)[0][:, 0]
        return np.where(np.isfinite(values), values, np.inf)


class _ExactGainJet(ExactJet):
    solved: Matrix

    def solve(self, matrix: Matrix, right: Matrix) -> Matrix:
        self.solved = super().solve(matrix, right)
        return self.solved


def needs_gain(minimiser: Minimiser) -> bool:
    jet = _GainJet(minimiser.task, minimiser.point[None])
    minimiser.task.condition.pencil(jet)
    return jet.gains is not None


def rational_witness(minimiser: Minimiser) -> tuple[fmpq, ...]:
    """The simple point that the float one seems to stand for."""
    for reach in (1e-3, 1e-5, 1e-7):
        point = snap(minimiser.point, reach * minimiser.chart.units(minimiser.point), minimiser.task.region.box)
        if abs(minimiser.eigenpair(to_floats(np.array(point)))[0] - minimiser.value) <= 10 * minimiser.goal.noise:
            break
    return point


class Gains:
    """Candidates, and what each can prove at most, judged on samples. The first sample is the witness."""

    def __init__(self, minimiser: Minimiser) -> None:
        self._minimiser, task = minimiser, minimiser.task
        points = minimiser.chart.samples(minimiser.active, task.n, _SAMPLES)
        points = points[in_region(task.function, task.region, points)]
        near = minimiser.point + np.linspace(0.02, 0.5, len(points[::4]))[:, None] * (points[::4] - minimiser.point)
        near = near[in_region(task.function, task.region, near)]
        self._jet = _GainJet(task, np.concatenate([minimiser.point[None], points, near]))
        self._values = self._jet.least()
        assert self._jet.gains is not None
        self._true = np.broadcast_to(self._jet.gains, (len(self._values), *self._jet.gains.shape[-2:]))

    def ceiling(self, gain: Matrix) -> float:
        table = self._minimiser.task.function.table_of([Poly.of(entry) for entry in gain.flat])
        return float(self._with(table.values(self._jet.points.T).T).min())

    def constant(self, exactly: bool) -> Matrix:
        if exactly:
            with suppress(Unsupported):
                jet = _ExactGainJet(self._minimiser.task, rational_witness(self._minimiser))
                self._minimiser.task.condition.pencil(jet)
                return jet.solved
        return self._rounded(self._true[0])

    def affine(self) -> Matrix | None:
        """Least squares through the witness, reweighted toward the samples at which the fit loses too much."""
        minimiser, chart = self._minimiser, self._minimiser.chart
        axes = [index for index in minimiser.active if chart.bounded[index] and chart.half[index] > 0]
        if not axes or not math.isfinite(minimiser.value):
            return None
        offsets = (self._jet.points - minimiser.point)[:, axes] / chart.half[axes]
        changes = (self._true - self._true[0]).reshape(len(offsets), -1)
        slack = np.maximum(self._values - float_nearest(minimiser.goal.bound), 0) + minimiser.goal.scale * 1e-9
        weights, best = 1 / (slack + minimiser.goal.scale * 1e-3), (math.inf, np.zeros((len(axes), changes.shape[1])))
        for _ in range(_REFITS):
            roots = np.sqrt(weights)[:, None]
            slopes = np.linalg.lstsq(roots * offsets, roots * changes)[0]
            losses = np.nan_to_num((self._values - self._with(self._true[0].ravel() + offsets @ slopes)) / slack)
            best = min(best, (losses.max(), slopes), key=lambda pair: pair[0])
            if losses.max() < 0.5:
                break
            weights *= 1 + 4 * np.clip(losses / losses.max(), 0, 1)
        centres = [short_below(chart.centre[index].item(), 12) for index in axes]
        start = (minimiser.point - chart.centre)[axes] / chart.half[axes]
        slopes = self._rounded(best[1], coarser=10)
        gain = self._rounded(self._true[0].ravel() - start @ to_floats(slopes))
        for index, centre, row in zip(axes, centres, slopes):
            offset = (Poly.generator(index) - centre) * (1 / short_below(chart.half[index].item(), 12))
            gain = gain + row * offset
        return gain.reshape(self._true[0].shape)

    def _with(self, gains: Floats) -> Floats:
        self._jet.gains = gains.reshape(self._true.shape)
        return self._jet.least()

    def _rounded(self, values: Floats, coarser: int = 1) -> Matrix:
        """Few digits are enough, since an error e in the gain costs only about e^2."""
        minimiser = self._minimiser
        slack = min(max((minimiser.value - float_nearest(minimiser.goal.bound)) / minimiser.goal.scale, 1e-12), 1e-4)
        size = float(np.abs(self._true[0]).max()) or 1.0
        step = fmpq(10) ** math.floor(math.log10(size * math.sqrt(slack) / 30 / max(size, 1))) * coarser
        return np.frompyfunc(lambda entry: round(entry) * step, 1, 1)(values / float_nearest(step))
