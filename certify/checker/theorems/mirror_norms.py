"""How fast F changes in the norms that match a mirror step: l1 along each simplex, and Euclidean elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from flint import fmpq

from certify.algebra.affine import pad
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.metric import spectral_norm
from certify.algebra.rounding import exact, float_above
from certify.checker.theorems.monotone_constants import Pair
from certify.conditions.faces import feasible_region
from certify.conditions.pairs import simplices_of
from certify.errors import insist
from certify.model.graph import Graph, GraphField
from certify.model.graph.graph import degrees
from certify.model.graph.nodes import INPUT, Node, rewritten
from certify.model.graph.operations import Coordinates, Indices
from certify.model.model import Model

MOST_OPERATIONS = 200_000_000  # in one bound, which is a few seconds' work
_MOST_BLOCKS = 256  # Each pair of them is bounded separately.
_ENTRIES_AT_ONCE = 2_000_000


class Block(NamedTuple):
    indices: list[int]
    is_simplex: bool
    player: int


def blocks_of(model: Model) -> list[Block]:
    """Each simplex, and each player's other variables."""
    simplices = [Block(list(range(*ends)), True, int(ends[0] >= model.n)) for ends in simplices_of(model)]
    taken = {index for block in simplices for index in block.indices}
    sides = range(model.n), range(model.n, model.size)
    others = [
        Block([index for index in side if index not in taken], False, player) for player, side in enumerate(sides)
    ]
    return [block for block in (*simplices, *others) if block.indices]


class BlockNorms:
    """`norms[a, b]` bounds the Jacobian on the feasible set, from the norm of block b to the dual norm of block a."""

    def __init__(self, model: Model) -> None:
        insist(model.smooth_graph is not None, "the kinks could not be told apart from the rest")
        assert model.smooth_graph is not None
        field, region = GraphField(model.smooth_graph), feasible_region(model)
        self.blocks, self.cost = blocks_of(model), field.cost + model.size**2  # in arithmetic operations
        insist(len(self.blocks) <= _MOST_BLOCKS, "there are too many simplices to bound each pair of them")
        allowed = MOST_OPERATIONS // 2 // max(len(simplices_of(model)), 2) ** 2  # for each pair
        self.norms = np.zeros((len(self.blocks),) * 2)
        whole = field.enclose_jacobian(*(ends[None] for ends in region.float_box))[0]
        insist(np.isfinite(whole.size).all(), "the Jacobian has no finite enclosure on the feasible set")
        for (a, rows), (b, columns) in product(enumerate(self.blocks), repeat=2):
            part = whole[np.ix_(rows.indices, columns.indices)]
            if rows.is_simplex and columns.is_simplex:
                self.norms[a, b] = _between_simplices(part, allowed)
            elif rows.is_simplex or columns.is_simplex:
                self.norms[a, b] = _from_simplex(part if rows.is_simplex else part.mT)
            else:
                self.norms[a, b] = spectral_norm(part)
        self._sharpen_at_vertices(model, field)

    def _sharpen_at_vertices(self, model: Model, whole: GraphField) -> None:
        """On the box around a simplex, a reweighted loss would have the curvature of all its rows at once."""
        euclidean = {place: block for place, block in enumerate(self.blocks) if not block.is_simplex}
        varying = set(whole.jacobian_depends_on)
        simplices = [range(*ends) for ends in simplices_of(model) if not varying.isdisjoint(range(*ends))]
        simplices = [simplex for simplex in simplices if _is_affine_in(whole.graph, simplex)]
        if not (euclidean and simplices):
            return
        kept = [index for block in euclidean.values() for index in block.indices]
        graph, order = _restricted(model, whole.graph, kept)
        field, own = GraphField(graph), {a: np.searchsorted(kept, block.indices) for a, block in euclidean.items()}
        each = int(field.cost) + len(kept) ** 3 + len(order)
        boxes, found = _boxes(model, simplices, max(1, MOST_OPERATIONS // each)), dict.fromkeys(product(own, own), 0.0)
        while batch := list(islice(boxes, max(1, _ENTRIES_AT_ONCE // (len(kept) ** 2 + len(order))))):
            self.cost += len(batch) * each
            jacobians = field.enclose_jacobian(*(np.array(ends)[:, order] for ends in zip(*batch)))
            for a, b in found:
                found[a, b] = max(found[a, b], float(spectral_norm(jacobians[:, own[a]][:, :, own[b]]).max()))
        for pair, norm in found.items():
            self.norms[pair] = min(self.norms[pair], norm)

    def times(self, steps: Pair) -> fmpq:
        """A Lipschitz constant of F in the norm whose square is the sum of each block's over its step."""
        roots = Enclosure.point(
            [np.nextafter(np.sqrt(float_above(steps[b.player] / max(steps))), 2) for b in self.blocks]
        )
        norm = float(spectral_norm(roots[:, None] * Enclosure.point(self.norms) * roots[None]))
        insist(np.isfinite(norm), "the Jacobian is too large for floating point")
        return exact(norm) * max(steps)


def _from_simplex(rows: Enclosure) -> float:
    """Weights that sum to 0 do not see what all rows share, so any row may be taken off every one."""
    centres = 0.0, rows.middle.mean(axis=0), (rows.middle.min(axis=0) + rows.middle.max(axis=0)) / 2
    return min(float((rows - Enclosure.point(centre)).length().max()) for centre in centres)


def _between_simplices(block: Enclosure, allowed: int) -> float:
    """The extreme directions are (e_i - e_j)/2, so this is a quarter of the widest range of a difference of rows."""
    block = block if block.shape[0] <= block.shape[1] else block.mT
    few = block.shape[0] * block.middle.size <= allowed
    ranges = []
    for row in range(block.shape[0]) if few else [None]:
        low, high = (block - block[row] if few else block).ends()
        # With too many rows to pair, each of two rows adds its own range.
        ranges.append((high.max(axis=1) - low.min(axis=1)).max() * (1 if few else 2))
    # A difference that overflowed is NaN, and bounds nothing.
    return float(pad(np.max(ranges) / 4, 0.0, 1)) if np.isfinite(ranges).all() else np.inf


def _restricted(model: Model, graph: Graph, kept: list[int]) -> tuple[Graph, Indices]:
    """With only these whole variables left, and the others as parameters; and the old index of each coordinate."""
    order = np.concatenate([kept, np.setdiff1d(np.arange(graph.dimension), kept)])
    position, points = np.argsort(order), Node.start()

    def moved(node: Node) -> Node:
        if not isinstance(node.operation, Coordinates):
            return node
        indices = position[node.operation.indices]
        return points.coordinates(indices, node.uses if indices.max() < len(kept) else INPUT)

    firsts = np.cumsum([0, *(variable.size for variable in (*model.problem.min, *model.problem.max))])
    components = tuple(rewritten(node, moved) for node, first in zip(graph.components, firsts) if first in kept)
    terms = tuple(replace(term, node=rewritten(term.node, moved)) for term in graph.terms)
    n = sum(index < model.n for index in kept)
    return Graph(n, len(kept) - n, graph.dimension, points, terms, components, {}, {}), order


def _boxes(model: Model, simplices: list[range], allowed: int) -> Iterator[tuple[Floats, Floats]]:
    """Each feasible point is a mean of points in these boxes, which differ on the simplices alone.

    A box has only a few entries of a simplex nonzero, and is a vertex of it if that many boxes are allowed.
    """
    choices, feasible = [], feasible_region(model).float_box
    for simplex in simplices:
        groups = np.array_split(np.array(simplex), min(allowed, len(simplex)))
        choices.append([(simplex, group) for group in groups])
        allowed //= len(groups)
    for choice in product(*choices):
        lower, upper = (ends.copy() for ends in feasible)
        for simplex, group in choice:
            lower[simplex] = upper[simplex] = 0
            lower[group], upper[group] = len(group) == 1, 1
        yield lower, upper


def _is_affine_in(graph: Graph, simplex: range) -> bool:
    """True only if the Jacobian is, while the other variables are held."""
    roots = graph.components or [term.node for term in graph.terms]
    whole, own, quadratic = degrees(roots), degrees(roots, simplex), 2 if graph.components else 3
    return all(whole[root] <= quadratic or own[root] <= 1 for root in roots)
