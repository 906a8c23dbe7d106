"""A graph in the part of a `Smooth`, so that tasks and jets serve problems that are never written out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from certify.algebra.affine import Affine
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.ring import Ring
from certify.algebra.smooth import Index, Smooth
from certify.algebra.table import nudge
from certify.errors import Unsupported
from certify.model.expansion import MOST_DENSE_VARIABLES
from certify.model.graph import Graph, GraphField

NOT_EXPANDED = "this needs the problem written out term by term, and it is too large or too rough for that"
_NUDGE = 1e-13  # enough to leave a join in floats, and too little to matter otherwise


def field_of(graph: Graph) -> GraphField:
    unbounded = np.full(graph.dimension, np.inf)
    return JoinedField(graph) if graph.has_joins(-unbounded, unbounded) else GraphField(graph)


class JoinedField(GraphField):
    """On a join, relu(t) and relu(-t) are both off, as on no piece. So where floats jump, those beside it are given."""

    def values(self, points: Floats) -> Floats:
        return _on_a_piece(super().values, points)

    def jacobians(self, points: Floats) -> Floats:
        return _on_a_piece(super().jacobians, points)


def _on_a_piece(evaluate: Callable[[Floats], Floats], points: Floats) -> Floats:
    on, beside = evaluate(points), evaluate(nudge(points, _NUDGE))
    axes = tuple(range(1, on.ndim))
    jumps = np.abs(beside - on).max(axes, keepdims=True) > 1e5 * _NUDGE * (1 + np.abs(on).max(axes, keepdims=True))
    return np.where(jumps, beside, on)


class GraphFunction(Smooth):
    """The graph's objective plus an affine function. Enclosures are NaN unless it is proved C1 on the box."""

    is_expanded = False

    def __init__(self, ring: Ring, graph: Graph, affine: Poly | None = None) -> None:
        super().__init__(ring, Poly.of(0), graph.n + graph.m)
        self.field, self.polys, self.is_scalar = field_of(graph), (), not graph.components
        self._affine = self.sibling(affine) if affine else None
        self._signs = np.repeat([1.0, -1.0], [graph.n, graph.m])

    def partials(self, order: int) -> dict[Index, Poly]:
        raise Unsupported(NOT_EXPANDED)

    def depends_on(self, order: int) -> list[int]:
        everything = list(range(self.ring.dimension))
        if order < 2:
            return everything
        # A Hessian that is constant on each piece still depends on which piece holds the point.
        return everything if isinstance(self.field, JoinedField) else self.field.jacobian_depends_on

    def values(self, order: int, points: Floats) -> Floats:
        self._require(order)
        if order == 2:
            return self.field.jacobians(points) * self._signs[:, None]
        found = self.field.values(points) * self._signs if order else self.field.objective(points)[:, None]
        return found[..., None] + (self._affine.values(order, points) if self._affine else 0.0)

    def enclose(self, order: int, lower: Floats, upper: Floats) -> Affine:
        self._require(order)
        enclose = (self.field.enclose_objective, self.field.enclose, self.field.enclose_jacobian)[order]
        found = enclose(lower, upper).reshape(len(lower), *self.shape(order))
        result = Affine((found.middle * self._signs[:, None] if order else found.middle)[..., None], found.radius)
        return result + self._affine.enclose(order, lower, upper) if self._affine and order < 2 else result

    def expand(self, order: int, lower: Floats, upper: Floats, active: Sequence[int]) -> Affine:
        """The graph has no third derivatives, so no symbol is used."""
        return self.enclose(order, lower, upper)

    def hessian_times(self, points: Floats, vectors: Floats) -> Floats:
        return self.field.jacobian_times(points, vectors) * self._signs

    def hessian_sizes(self, points: Floats) -> Floats:
        if self.size <= MOST_DENSE_VARIABLES:
            return super().hessian_sizes(points)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(points), self.size))
        return np.linalg.norm(self.hessian_times(points, signs), axis=1, keepdims=True) / self.size**0.5

    def enclose_curvature(self, lower: Floats, upper: Floats, vector: Floats) -> Enclosure:
        """v'Hv on one box, with no dense matrix."""
        image = self.field.jacobian_times(Enclosure.between(lower[None], upper[None]), vector[None])
        return (image * Enclosure.point(vector[None] * self._signs)).sum(1)

    def _require(self, order: int) -> None:
        if order > 2:
            raise Unsupported(NOT_EXPANDED)
        if order == 2 and self.size > MOST_DENSE_VARIABLES:
            raise Unsupported(f"this needs a dense matrix, and there are more than {MOST_DENSE_VARIABLES:,} variables")
