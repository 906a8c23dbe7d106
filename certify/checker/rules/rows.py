"""On each cell, a matrix below the Hessian of an objective with sums over data rows.

With features psi, X = D psi and data rows d_r, such a sum adds  X' (sum_r c_r d_r d_r') X  to the Hessian, where c_r is
a function of the row's argument alone. Lowering each c_r lowers that term in the semidefinite order, which loses far
less than enclosing it entry by entry.
"""

from __future__ import annotations

from functools import cached_property, reduce
from operator import add

import numpy as np

from certify.algebra.affine import Affine, outward
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.polynomial import Poly
from certify.algebra.ridge import Ridge
from certify.algebra.ring import Moment
from certify.algebra.smooth import Smooth
from certify.conditions.curvature import HessianMonotone
from certify.model.jets import BoxJet


def data_sums(function: Smooth) -> dict[int, Ridge]:
    atoms = {index: function.ring.atoms.get(index) for poly in function.polys for index in poly.generators}
    return {index: atom.ridge for index, atom in atoms.items() if isinstance(atom, Moment)}


class RowsJet(BoxJet):
    """Only for a monotone condition: `hessian` holds a matrix on the safe side of the true one, at each point."""

    tangents = True

    def derivative(self, function: Smooth, order: int) -> Affine:
        return super().derivative(function, order).truncated(len(self.active))

    @cached_property
    def hessian(self) -> Affine:
        function, condition = self.task.function, self.task.condition
        assert isinstance(condition, HessianMonotone)
        sums = data_sums(function)
        rest = function.sibling(function.poly - Poly.sum(map(Poly.generator, sums)))
        floors = reduce(add, (_sum_floor(self, ridge, condition.sign) for ridge in sums.values()))
        return self.derivative(rest, 2) + (floors if condition.sign > 0 else -floors)


class ConstantRowsJet(RowsJet):
    """For wide cells: a constant bound on each row keeps a convex sum convex, and a zero gain adds no error."""

    tangents = False

    def solve(self, matrix: Affine, right: Affine) -> Affine:
        return Affine.point(np.zeros(right.shape))


def _sum_floor(jet: RowsJet, ridge: Ridge, sign: int) -> Affine:
    features = [jet.task.function.sibling(feature) for feature in ridge.features]
    values = jet.block([[jet.derivative(feature, 0)] for feature in features])
    offsets = values - Affine.point(values.middle)
    rows = _Rows(ridge, values, sign)

    constant, slope, least = rows.minorant(jet.tangents)
    inner = rows.total(2, constant) + rows.total(3, slope) @ offsets
    inner = inner.reshape((len(inner.radius), len(features), len(features)))
    negative = rows.total(2, np.maximum(-least, 0)).reshape(inner.shape)
    jacobian = jet.block([[jet.derivative(feature, 1).mT] for feature in features])
    middle = Affine.point(jacobian.middle)
    change = jacobian - middle
    # Of change' inner change, the semidefinite part can only help, and is left out.
    floor = jet.sym(middle.mT @ inner @ (jacobian + change)) - change.mT @ negative @ change

    value, slope, error = rows.line(1)
    first = rows.total(1, value, error) + rows.total(2, slope).reshape(inner.shape) @ offsets
    for place, feature in enumerate(features):
        if feature.entries(2):
            curvature = jet.derivative(feature, 2).reshape((len(floor.radius), jet.size**2, 1))
            floor = floor + (curvature @ first[..., place : place + 1, :]).reshape(floor.shape)
    return floor


class _Rows:
    """Bounds on sign * weight_r * (a derivative of the kernel), row by row. Arrays are (cells, rows)."""

    def __init__(self, ridge: Ridge, features: Affine, sign: int) -> None:
        self._ridge = ridge
        data, offsets = ridge.enclosed
        centre = data @ Affine.point(features.middle) + offsets
        self._reach = (data @ Affine(np.zeros((*features.shape, 1)), features.spread)).spread[..., 0]
        self._area = Enclosure.point(self._reach) * Enclosure.point(self._reach / 2)
        weights = Enclosure.of(sign * ridge.weights)

        def derivatives(radius: Floats, orders: tuple[int, ...]) -> dict[int, Enclosure]:
            lower, upper = outward(centre.middle[..., 0], radius)
            parts = ridge.kernels(orders).enclose(lower.reshape(1, -1), upper.reshape(1, -1))
            middles, radii = (part.reshape(-1, *lower.shape) for part in parts)
            weighted = Enclosure(middles, radii * ridge.in_range) * weights
            return {order: weighted[place] for place, order in enumerate(orders)}

        self._at_centre = derivatives(centre.radius[..., 0], (1, 2, 3))
        self._on_cell = derivatives(centre.radius[..., 0] + self._reach, (2, 3, 4))

    def line(self, order: int) -> tuple[Floats, Floats, Floats]:
        """a, b and e with |derivative - a - b (u - centre)| <= e, by Taylor's theorem."""
        value, slope = self._at_centre[order], self._at_centre[order + 1]
        low, high = self._on_cell[order + 2].ends()
        bend = Enclosure.between(np.minimum(low, 0), np.maximum(high, 0)) * self._area
        band = (value + bend).widened(slope.radius * self._reach)
        return band.middle, slope.middle, band.radius

    def minorant(self, tangents: bool) -> tuple[Floats, Floats, Floats]:
        """a and b with c_r >= a + b (u - centre), and the least that this line can be."""
        value, slope, error = self.line(2)
        line, level = outward(value, error)[0], self._on_cell[2].ends()[0]
        # On a wide cell the range's lower end says more than the tangent does.
        centre = self._at_centre[2].middle
        tangent = (centre - line < 0.6 * (centre - level)) & tangents
        constant, slope = np.where(tangent, line, level), np.where(tangent, slope, 0.0)
        return constant, slope, outward(constant, np.abs(slope) * self._reach)[0]

    def total(self, order: int, values: Floats, error: Floats | None = None) -> Affine:
        """The sum over rows of value_r times d_r's outer power, as a column; for order 3, with one axis apart."""
        rows = Affine(values[None, ..., None], np.zeros((1, *values.shape)) if error is None else error[None])
        summed = rows @ self._ridge.outer_power(order)
        return summed.reshape((len(values), -1, 1 if order < 3 else len(self._ridge.features)))
