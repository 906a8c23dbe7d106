"""One smooth function, with its partial derivatives made and compiled on demand."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.algebra.affine import Affine, middle_and_radius, outward, pad
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.ring import Ring
from certify.algebra.table import Generators, Table
from certify.errors import Unsupported

Index = tuple[int, ...]  # sorted coordinates to differentiate by
_MOST_TERMS = 100_000  # in one order of derivatives, beyond four for each term of the function
_LARGEST_TENSOR = 20_000_000
NO_OBJECTIVE = "this needs an objective, and the problem is given by its field"


class Smooth:
    """The first `size` coordinates of the ring are variables; the rest are parameters that range.

    Derivatives of order k come as a matrix with size^(k-1) rows and `size` columns; the gradient is a column.
    Points and box ends are (batch, coordinates).
    """

    is_expanded = True  # so that its derivatives are to be had as polynomials
    is_scalar = True  # so that its derivatives are symmetric in all their indices

    def __init__(self, ring: Ring, poly: Poly, size: int) -> None:
        self.ring, self.size = ring, size
        self.polys: tuple[Poly, ...] = (poly,)
        self._partials: list[dict[Index, Poly]] = [{(): poly}]
        self._cache: dict[Any, Any] = {}

    @property
    def poly(self) -> Poly:
        return self.partials(0)[()]

    def key(self, index: Index) -> Index:
        """The order of the indices under which a derivative is filed."""
        return tuple(sorted(index))

    def cached(self, key: Any, make: Any) -> Any:
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def sibling(self, poly: Poly) -> Smooth:
        return self.cached(poly, lambda: Smooth(self.ring, poly, self.size))

    def partials(self, order: int) -> dict[Index, Poly]:
        """The nonzero partial derivatives of this order, by variables and parameters alike."""
        while len(self._partials) <= order:
            found = self.cached(("order", len(self._partials)), self._next_order)
            if found is None:
                raise Unsupported(f"the derivatives expand to more than {_MOST_TERMS:,} terms")
            self._partials.append(found)
        return self._partials[order]

    def _next_order(self) -> dict[Index, Poly] | None:
        found, allowance = {}, _MOST_TERMS + 4 * sum(len(poly.terms) for poly in self.polys)
        for index, poly in self._partials[-1].items():
            sorted_part = index if self.is_scalar else index[1:]
            for coordinate, slope in self.ring.gradient(poly, sorted_part[-1] if sorted_part else 0).items():
                found[*index, coordinate] = slope
                allowance -= len(slope.terms) * (1 + slope.degree // 16)
            if allowance < 0:
                return None
        return found

    def entries(self, order: int) -> dict[Index, Poly]:
        """Those by variables alone."""
        return self.cached(
            ("entries", order),
            lambda: {index: p for index, p in self.partials(order).items() if not index or index[-1] < self.size},
        )

    def varying(self, order: int) -> dict[Index, Poly]:
        """The entries that are not rational constants."""
        return self.cached(
            ("varying", order), lambda: {index: p for index, p in self.entries(order).items() if not p.is_constant}
        )

    def constant_part(self, order: int) -> NDArray[np.object_]:
        """The matrix of the other entries, with zeros in place of those."""

        def make() -> NDArray[np.object_]:
            varying = self.varying(order)
            values = [0 if index in varying else poly.constant for index, poly in self.entries(order).items()]
            return np.array([*values, 0], dtype=object)[self.layout(order)]

        return self.cached(("constant", order), make)

    def depends_on(self, order: int) -> list[int]:
        """The coordinates on which the derivatives of this order may depend."""
        return self.cached(("depends", order), lambda: self.ring.coordinates_of(self.varying(order).values()))

    def shape(self, order: int) -> tuple[int, int]:
        return ((1, 1), (self.size, 1))[order] if order < 2 else (self.size ** (order - 1), self.size)

    def layout(self, order: int) -> NDArray[np.intp]:
        """For each place in the matrix, its position in `entries`; -1 where it is zero."""

        def make() -> NDArray[np.intp]:
            if self.size**order > _LARGEST_TENSOR:
                raise Unsupported(f"derivatives of order {order} in {self.size} variables are too many")
            indices = np.array(list(self.entries(order)), dtype=int).reshape(len(self.entries(order)), order)
            places = np.full((self.size,) * order, -1 if order else 0)
            for axes in permutations(range(order)) if order else ():
                if self.is_scalar or axes[0] == 0:
                    places[tuple(indices[:, axis] for axis in axes)] = np.arange(len(indices))
            return places.reshape(self.shape(order))

        return self.cached(("layout", order), make)

    def table(self, order: int) -> Table:
        """`entries`, then a zero for the -1 of `layout`."""
        return self.cached(
            ("table", order), lambda: Table(self.ring, [*self.entries(order).values(), Poly.of(0)], as_typed=order == 0)
        )

    def table_of(self, polys: Sequence[Poly]) -> Table:
        return self.cached(tuple(polys), lambda: Table(self.ring, polys))

    def values(self, order: int, points: Floats) -> Floats:
        return self.table(order).values(points.T).T.take(self.layout(order), axis=1)

    def hessian_sizes(self, points: Floats) -> Floats:
        """For each point, some numbers that do not exceed the Hessian's norm, and are near it for most Hessians."""
        return np.hypot.reduce(self.values(2, points), axis=-1)

    def enclose(self, order: int, lower: Floats, upper: Floats) -> Affine:
        """Plain interval enclosure: cheap in any dimension, and loose on wide boxes."""
        middle, radius = self.table(order).enclose(lower.T, upper.T)
        return Affine(middle.T[:, self.layout(order), None], radius.T[:, self.layout(order)])

    def expand(self, order: int, lower: Floats, upper: Floats, active: Sequence[int]) -> Affine:
        """Second-order Taylor enclosure about each box's middle. `active` must hold all of `depends_on(order)`.

        The symbols are the scaled offsets e_i of the active coordinates, then e_i e_j for i <= j in the order of
        `pairs`, with 2 e_i^2 - 1 in place of a square.
        """
        plan = self.cached(("expand", order, tuple(active)), lambda: _Expansion(self, order, active))
        return plan.enclose(lower, upper)


class VectorFunction(Smooth):
    """Any vector function, standing where a gradient would: it is order 1, its Jacobian is order 2, and so on.

    The first index of a derivative names the entry of the vector. There is no order 0.
    """

    is_scalar = False

    def __init__(self, ring: Ring, polys: Sequence[Poly]) -> None:
        super().__init__(ring, Poly.of(0), len(polys))
        self.polys = tuple(polys)
        self._partials = [{}, {(row,): poly for row, poly in enumerate(polys) if poly}]

    def key(self, index: Index) -> Index:
        return (index[0], *sorted(index[1:]))

    def partials(self, order: int) -> dict[Index, Poly]:
        if order == 0:
            raise Unsupported(NO_OBJECTIVE)
        return super().partials(order)


def pairs(count: int) -> NDArray[np.intp]:
    return np.array(list(combinations_with_replacement(range(count), 2)), dtype=int).reshape(-1, 2).T


class _Expansion:
    def __init__(self, function: Smooth, order: int, active: Sequence[int]) -> None:
        self._active, self._layout, self._pairs = list(active), function.layout(order), pairs(len(active))
        self._squares = (self._pairs[0] == self._pairs[1]) * 1.0
        entries = [*function.entries(order), None]

        def gather(extras: Sequence[Index]) -> tuple[list[Poly], NDArray[np.intp]]:
            rows: dict[Index | None, int] = {None: 0}
            places = np.zeros((len(entries), len(extras)), dtype=int)
            polys = [Poly.of(0)]
            for row, entry in enumerate(entries):
                for column, extra in enumerate(extras if entry is not None else ()):
                    index = function.key((entry or ()) + extra)
                    if index not in rows and (poly := function.partials(len(index)).get(index)):
                        rows[index] = len(polys)
                        polys.append(poly)
                    places[row, column] = rows.get(index, 0)
            return polys, places

        near, near_places = gather([(), *((index,) for index in active)])
        far, far_places = gather(list(combinations_with_replacement(active, 2)))
        self._generators = Generators(function.ring, near + far)
        self._near, self._far = self._generators.compile(near), self._generators.compile(far)
        self._places = np.concatenate([near_places, far_places + len(near)], axis=1)

    def enclose(self, lower: Floats, upper: Floats) -> Affine:
        """Taylor's theorem with Lagrange's remainder, whose second derivatives are enclosed on the whole box."""
        centre, half = middle_and_radius(lower, upper)
        half = half[:, self._active]
        ends = self._generators.enclose(np.concatenate([centre, lower]).T, np.concatenate([centre, upper]).T)
        near_middle, near_radius = self._near.enclose(ends[..., : len(centre)])
        far_middle, far_radius = self._far.enclose(ends[..., len(centre) :])
        areas = half[:, self._pairs[0]] * half[:, self._pairs[1]] * (1 - self._squares / 2)
        scales = np.concatenate([np.ones((len(half), 1)), half, areas], axis=1)
        middle = np.concatenate([near_middle, far_middle])
        radius = pad(np.concatenate([near_radius, far_radius]), np.abs(middle), scales.shape[1] + 8)
        coefficients = middle.T[:, self._places] * scales[:, None, :]
        # e^2 lies in [0, 1]: it is 1/2 plus half a symbol.
        second = coefficients[..., 1 + len(self._active) :]
        second *= 1 - self._squares / 2
        coefficients[..., 0] += second @ self._squares
        error = pad((radius.T[:, self._places] @ scales[:, :, None])[..., 0], 0.0, 0)
        return Affine(coefficients[:, self._layout], error[:, self._layout])


def box_of(point: Affine) -> tuple[Floats, Floats]:
    lower, upper = outward(point.middle, point.spread)
    return lower[..., 0], upper[..., 0]
