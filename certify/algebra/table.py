"""Many polynomials compiled for evaluation on batches of points (in plain floats) or boxes (rigorously)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.algebra.affine import EPSILON, TINY, middle_and_radius, outward, pad
from certify.algebra.definite import to_floats
from certify.algebra.functions import FUNCTIONS, Floats
from certify.algebra.polynomial import Poly, monomials_of
from certify.algebra.ring import Atom, Moment, Ring
from certify.algebra.rounding import exact

if TYPE_CHECKING:
    from certify.algebra.ridge import Ridge

_DENSE_ENTRIES = 1_000_000


class Table:
    """Inputs are (coordinates, batch) and outputs are (polynomials, batch). NaN means undefined or unknown."""

    def __init__(self, ring: Ring, polys: Sequence[Poly], as_typed: bool = False) -> None:
        """Exactly on a join, float values are those of one adjacent piece or, with `as_typed`, of the join itself."""
        self._generators = Generators(ring, polys, as_typed)
        self._sums = self._generators.compile(polys)

    def values(self, points: Floats) -> Floats:
        return self._sums.values(self._generators.values(points))

    def combination(self, weights: Floats) -> Callable[[Floats], Floats]:
        """The weighted sum of the polynomials, as a function of points."""
        combined = weights @ self._sums.matrix
        return lambda points: combined @ self._sums.monomials(self._generators.values(points))

    def enclose(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Middles and radii that hold each polynomial's range on each box."""
        return self._sums.enclose(self._generators.enclose(lower, upper))


class Generators:
    """The coordinates, less the ring's origin, and the atoms that some polynomials use."""

    def __init__(self, ring: Ring, polys: Sequence[Poly], as_typed: bool = False) -> None:
        used = ring.closure(polys)
        self._as_typed = as_typed
        coordinates = [index for index in used if index < ring.dimension]
        self._coordinates = np.array(coordinates, dtype=int)
        self._origin = np.array([ring.origin[index] for index in coordinates])[:, None]
        self._shift = {i: Poly.generator(i) + exact(ring.origin[i]) for i in coordinates if ring.origin[i]}
        self._rows = {index: row for row, index in enumerate(used)}
        self._steps: list[tuple[list[int], Sums, Any]] = []
        for indices in _batches(ring, used):
            atoms: list[Any] = [ring.atoms[index] for index in indices]
            if isinstance(atoms[0], Moment):
                ridge = atoms[0].ridge
                step: Any = ridge.evaluator([atom.index for atom in atoms])
                inputs = self.compile(ridge.features)
            else:
                step, inputs = _Elementwise(atoms[0]), self.compile([atom.argument for atom in atoms])
            self._steps.append(([self._rows[index] for index in indices], inputs, step))

    def compile(self, polys: Sequence[Poly]) -> Sums:
        return Sums([poly.replace(self._shift) for poly in polys] if self._shift else polys, self._rows)

    def values(self, points: Floats, nudged: bool = False) -> Floats:
        values = np.empty((len(self._rows), points.shape[1]))
        values[: len(self._coordinates)] = points.take(self._coordinates, axis=0) - self._origin
        beside = None
        for rows, inputs, step in self._steps:
            arguments = inputs.values(values)
            if step.has_joins and not (self._as_typed or nudged) and step.is_on_join(arguments):
                # relu(x) and relu(-x) would both be off at 0, as on no piece. A point nearby decides them all at once.
                beside = self.values(nudge(points.T, _NUDGE).T, nudged=True) if beside is None else beside
                values[rows] = step.values(arguments, inputs.values(beside))
            else:
                values[rows] = step.values(arguments)
        return values

    def enclose(self, lower: Floats, upper: Floats) -> Floats:
        """Lower and upper ends, stacked."""
        ends = np.empty((2, len(self._rows), lower.shape[1]))
        count = len(self._coordinates)
        ends[0, :count], ends[1, :count] = lower[self._coordinates], upper[self._coordinates]
        if self._shift:
            ends[:, :count] -= self._origin
            ends[:, :count] += _OUTWARD * EPSILON * 2 * np.abs(ends[:, :count])
        for rows, inputs, step in self._steps:
            ends[0, rows], ends[1, rows] = step.enclose(*inputs.enclose(ends))
        return ends


_NUDGE = 1e-7  # far enough for a second-order change to show in floats
_OUTWARD = np.array([-1.0, 1.0])[:, None, None]


def nudge(points: Floats, share: float) -> Floats:
    """Each row, moved by at least this share of its size, in a direction that no join is likely to hold."""
    direction = np.random.default_rng(0).uniform(1, 2, points.shape[1])
    return points + share * direction * np.maximum(np.abs(points), 1)


def off_join(arguments: Floats, beside: Floats | None) -> Floats:
    """Each argument that is 0 takes the sign that it has at a point nearby."""
    return arguments if beside is None else np.where(arguments == 0, np.sign(beside) * TINY, arguments)


def _batches(ring: Ring, used: Sequence[int]) -> list[list[int]]:
    """Atoms that one array call can evaluate together, each batch after those that it needs."""
    depth = dict.fromkeys(used, 0)
    ridge_depth: dict[Ridge, int] = {}
    batches: dict[tuple[Any, ...], list[int]] = {}
    for index in used:
        atom = ring.atoms.get(index)
        if atom is None:
            continue
        if isinstance(atom, Moment) and atom.ridge in ridge_depth:
            depth[index] = ridge_depth[atom.ridge]
        else:
            depth[index] = 1 + max((depth[inner] for poly in atom.inputs for inner in poly.generators), default=0)
        if isinstance(atom, Moment):
            ridge_depth[atom.ridge] = depth[index]
        kind = (atom.ridge,) if isinstance(atom, Moment) else (atom.function, atom.options)
        batches.setdefault((depth[index], *kind), []).append(index)
    return [batches[key] for key in sorted(batches, key=lambda key: key[0])]


class _Elementwise:
    def __init__(self, atom: Atom) -> None:
        self._function, self._options = FUNCTIONS[atom.function], atom.options
        self.has_joins = self._function.has_joins

    def is_on_join(self, arguments: Floats) -> bool:
        return not arguments.all()

    def values(self, arguments: Floats, beside: Floats | None = None) -> Floats:
        return self._function.value(off_join(arguments, beside), *self._options)

    def enclose(self, middle: Floats, radius: Floats) -> tuple[Floats, Floats]:
        return self._function.enclose(*outward(middle, radius), *self._options)


class Sums:
    """Polynomials as one coefficient matrix times the values of their monomials."""

    def __init__(self, polys: Sequence[Poly], rows: dict[int, int]) -> None:
        monomials = monomials_of(polys)
        factors = [[(rows[index], key.count(index)) for index in dict.fromkeys(key)] for key in monomials]
        order = sorted(range(len(monomials)), key=lambda place: -len(factors[place]))
        column = {monomials[place]: number for number, place in enumerate(order)}
        powers = sorted({factor for product in factors for factor in product}, key=lambda factor: -factor[1])
        slot = {factor: number for number, factor in enumerate(powers)}
        self._bases = np.array([base for base, _ in powers], dtype=int)
        self._even = np.array([power % 2 == 0 for _, power in powers], dtype=bool)[:, None]
        top = powers[0][1] if powers else 0
        self._raised = [sum(power > step for _, power in powers) for step in range(1, top)]
        # Monomials with more factors come first, so each round of products works on a leading slice.
        self._factors = [
            np.array([slot[factors[place][depth]] for place in order if len(factors[place]) > depth])
            for depth in range(max(map(len, factors), default=0))
        ]
        self._count = len(monomials)
        lengths = [len(poly.terms) for poly in polys]
        self._operations = max(map(len, monomials), default=0) + max(lengths, default=0) + 4
        places = np.repeat(np.arange(len(polys)), lengths), [column[key] for poly in polys for key in poly.terms]
        entries = to_floats(np.array([value for poly in polys for value in poly.terms.values()], dtype=object))
        entries[np.abs(entries) < TINY] = np.nan  # its relative error would be unbounded
        if len(polys) * len(monomials) <= _DENSE_ENTRIES:
            self.matrix = np.zeros((len(polys), len(monomials)))
            self.matrix[places] = entries
        else:
            from scipy.sparse import csr_array

            self.matrix = csr_array((entries, places), shape=(len(polys), len(monomials)))
        self._absolute = abs(self.matrix)

    def monomials(self, generators: Floats) -> Floats:
        bases = generators.take(self._bases, axis=0)
        powers = bases.copy()
        for count in self._raised:
            powers[:count] *= bases[:count]
        products = np.empty((self._count, generators.shape[1]))
        products.fill(1.0)
        for slots in self._factors:
            products[: len(slots)] *= powers.take(slots, axis=0)
        return products

    def _slices(self, generators: Floats) -> list[Floats]:
        """Parts of the batch that are small enough to hold every monomial's value."""
        count = min(generators.shape[-1], 1 + generators.shape[-1] * self._count // _DENSE_ENTRIES)
        return np.array_split(generators, count, axis=-1) if count > 1 else [generators]

    def values(self, generators: Floats) -> Floats:
        parts = [self.matrix @ self.monomials(part) for part in self._slices(generators)]
        return np.asarray(parts[0]) if len(parts) == 1 else np.concatenate(parts, axis=1)

    def enclose(self, generators: Floats) -> tuple[Floats, Floats]:
        middles, radii = zip(*map(self._enclose, self._slices(generators)))
        return np.concatenate(middles, axis=1), np.concatenate(radii, axis=1)

    def _enclose(self, generators: Floats) -> tuple[Floats, Floats]:
        bases = generators[:, self._bases]
        if self._raised:
            # An even power depends on the absolute value alone; after this, every power is increasing.
            least, most = np.maximum(np.maximum(bases[0], -bases[1]), 0), np.maximum(-bases[0], bases[1])
            bases = np.where(self._even, np.stack([least, most]), bases)
        powers = bases.copy()
        for count in self._raised:
            powers[:, :count] *= np.abs(bases[:, :count])
            powers[:, :count] += _OUTWARD * TINY
        products = np.ones((2, self._count, generators.shape[2]))
        for depth, slots in enumerate(self._factors):
            if depth == 0:
                products[:, : len(slots)] = powers[:, slots]
            else:
                corners = (products[:, None, : len(slots)] * powers[:, slots]).reshape(4, len(slots), -1)
                products[0, : len(slots)] = corners.min(axis=0) - TINY
                products[1, : len(slots)] = corners.max(axis=0) + TINY
        middle, radius = middle_and_radius(products[0], products[1])
        return self.matrix @ middle, self._absolute @ pad(radius, np.abs(middle), self._operations) + TINY
