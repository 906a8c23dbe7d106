"""A method's steps on a model, for batches of states: in plain floats, and enclosed with their Jacobians.

A state is a row: z, then each name of the memory. Call everything here under `np.errstate(all="ignore")`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from certify.algebra.affine import pad
from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.ranges import float_ends
from certify.algebra.rounding import float_above, float_nearest
from certify.errors import Unsupported
from certify.methods.method import Method
from certify.methods.scheme import Call, Scheme, Weights
from certify.model.implicit import Subproblem
from certify.model.mirror import Mirror
from certify.model.model import Model
from certify.model.nonsmooth import Nonsmooth
from certify.model.projection import Projection

_MOST_TRACKED = 512  # extra columns in a Jacobian
_MOST_ENTRIES = 2**26  # of the Jacobians of all the signals in one step from one box, which take a gigabyte
_BATCH_ENTRIES = 2**23  # likewise of the boxes that are enclosed at once


def as_float(weight: Any) -> Any:
    return float_nearest(weight) if isinstance(weight, (fmpq, int)) else weight


@dataclass(frozen=True)
class FloatOracles:
    """The arithmetic of a run. A weight may be a column, so that one run tries many settings."""

    subproblem: Subproblem
    split: Callable[[int], int]  # from the number of variables, how many are minimised
    kinks_in_field: bool = False
    mirror: Callable[[], Mirror] | None = None  # made when it is first wanted; None if there are no constraints to know

    @staticmethod
    def of(model: Model, kinks_in_field: bool = False) -> FloatOracles:
        """A parameter that ranges is held at the middle of its range."""
        lower, upper = model.region.float_box
        held = (lower[model.size :] + upper[model.size :]) / 2

        def full(points: Floats) -> Floats:
            return np.hstack([points, np.tile(held, (len(points), 1))]) if len(held) else points

        nonsmooth, narrowed = Nonsmooth(model), model.region.box[: model.size]
        typed = tuple((side.lower, side.upper) for side in model.problem.box)
        boxes = map(float_ends, [typed, narrowed] if model.problem.where and typed != narrowed else [narrowed])
        subproblem = Subproblem(
            lambda points: model.field.values(full(points)),
            lambda points: model.field.jacobians(full(points)),
            nonsmooth if model.problem.constraints or model.kinks else None,
            tuple(nonsmooth.within(*box) for box in boxes if np.isfinite(box).any()),
        )
        return FloatOracles(subproblem, lambda _: model.n, kinks_in_field, cache(lambda: Mirror(model, full)))

    def run(self, scheme: Scheme, states: Floats) -> Floats:
        size = states.shape[1] // scheme.slots
        oracles = self._beside_mirror if "mirror" in scheme.oracles else self
        results = scheme.run([states[:, slot * size : (slot + 1) * size] for slot in range(scheme.slots)], oracles)
        return results[0] if len(results) == 1 else np.concatenate(results, axis=1)

    @cached_property
    def _beside_mirror(self) -> FloatOracles:
        """A mirror step takes the entropy and the kinks, so F leaves them out."""
        if self.mirror is None:
            return self
        return replace(self, subproblem=replace(self.subproblem, field=self.mirror().field), kinks_in_field=False)

    def combine(self, terms: Sequence[tuple[Weights, Floats]]) -> Floats:
        total = self._weighted(*terms[0])
        for term in terms[1:]:
            total = total + self._weighted(*term)
        return total

    def _weighted(self, weights: Weights, value: Floats) -> Floats:
        if weights[0] is weights[1]:
            return value * as_float(weights[0])
        first, second = map(as_float, weights)
        if isinstance(first, float) and isinstance(second, float) and first == second:
            return value * first
        n = self.split(value.shape[1])
        return np.concatenate([value[:, :n] * first, value[:, n:] * second], axis=1)

    def call(self, call: Call, inputs: Sequence[Floats]) -> Floats:
        value, nonsmooth = inputs[0], self.subproblem.nonsmooth
        setting = call.setting and (as_float(call.setting[0]), as_float(call.setting[1]))
        match call.oracle:
            case "F" if self.kinks_in_field and nonsmooth and len(nonsmooth.rows):
                return self.subproblem.field(value) + nonsmooth.kink_gradient(value)
            case "F":
                return self.subproblem.field(value)
            case "project":
                return value if nonsmooth is None else nonsmooth.prox(value, setting)
            case "prox" if setting:
                return self.subproblem.solve(value, setting[0])
            case "mirror" if setting and call.setting:
                moved = self._weighted(call.setting, inputs[1])
                return value - moved if self.mirror is None else self.mirror().step(value, moved, setting)
            case "square":
                return value * value
            case "rescale" if setting:
                return value / (np.sqrt(inputs[1]) + setting[0])
        raise Unsupported(f"there is no oracle {call.oracle}")


class FloatSteps:
    """For a rule that does not count steps. No proof trusts these."""

    def __init__(self, model: Model, method: Method) -> None:
        self._method, self._oracles = method, FloatOracles.of(model, not method.takes_kinks_proximally)

    def start(self, points: Floats) -> Floats:
        return self._oracles.run(self._method.start, points)

    def step(self, states: Floats) -> Floats:
        return self._oracles.run(self._method.step, states)

    def called_at(self, states: Floats) -> list[Floats]:
        """The points at which a step evaluates F."""
        step = self._method.step
        inputs = tuple(call.inputs[0] for call in step.calls if call.oracle == "F")
        return np.split(self._oracles.run(Scheme(step.slots, step.calls, inputs), states), len(inputs), axis=1)


class Image(NamedTuple):
    """Of a map T on boxes with middles c. For a and b in a box, T(a) - T(b) = D (a - b) with some D in `jacobian`."""

    center: Enclosure  # holds T(c)
    jacobian: Enclosure

    def over(self, radius: Floats) -> Enclosure:
        """Holds T on the whole box."""
        spread = (self.jacobian.size * radius[:, None, :]).sum(axis=-1)
        return self.center.widened(pad(spread, 0.0, radius.shape[-1] + 2))


class ProxDomain(NamedTuple):
    """A box on which sym J >= -rho I is proved. It is the whole space, or the region's box rounded inward."""

    rho: fmpq
    lower: Floats
    upper: Floats

    def holds(self, boxes: Enclosure) -> NDArray[np.bool_]:
        low, high = boxes.ends()
        return np.asarray(((self.lower <= low) & (high <= self.upper)).all(axis=1))


class ProxAtRest(NamedTuple):
    """For Jacobians alone, near a KKT point in this box: the result of each prox is known to lie in it too."""

    box: Enclosure


class EnclosedSteps:
    """An image is NaN unless every oracle is proved to be defined, and F continuous, on all that the box leads to."""

    def __init__(self, model: Model, method: Method, prox: ProxDomain | ProxAtRest | None = None) -> None:
        method.require_linear()
        if max(_entries(scheme, model.size) for scheme in (method.start, method.step)) > _MOST_ENTRIES:
            raise Unsupported("the Jacobians of a step are too large to enclose")
        self.model, self.method, self.prox = model, method, prox
        self.kinks_in_field = bool(model.kinks) and not method.takes_kinks_proximally
        self._vectors: dict[Weights, Enclosure] = {}

    def start(self, points: Enclosure) -> Image:
        return self._run(self.method.start, points, None)

    def step(self, states: Enclosure, parameters: tuple[Floats, Floats] | None = None) -> Image:
        """By default, the parameters that range take all their values. Otherwise each row has its own ends."""
        return self._run(self.method.step, states, parameters)

    def _run(self, scheme: Scheme, boxes: Enclosure, parameters: tuple[Floats, Floats] | None) -> Image:
        (count, width), size = boxes.shape, self.model.size
        ranges = parameters or tuple(np.tile(ends[size:], (count, 1)) for ends in self.model.region.float_box)
        if count > (most := boxes_at_once(scheme, size)):
            parts = (slice(start, start + most) for start in range(0, count, most))
            return _joined([self._run(scheme, boxes[part], (ranges[0][part], ranges[1][part])) for part in parts], 0)
        images = _MeanValueArithmetic(self, boxes, ranges).run(scheme)
        return _joined([Image(image.center, image.jacobian.broadcast(count, size, width)) for image in images], 1)

    def vector(self, weights: Weights) -> Enclosure:
        """One weight for each coordinate."""
        if weights not in self._vectors:
            if any(0 < abs(weight) < fmpq(1, 10**250) for weight in weights):
                raise Unsupported("a number in the rule is too small for floating point")
            pair = Enclosure.of(np.array(weights, dtype=object))
            self._vectors[weights] = pair[np.repeat([0, 1], [self.model.n, self.model.m])]
        return self._vectors[weights]

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.model)

    @cached_property
    def floats(self) -> FloatOracles:
        return FloatOracles.of(self.model)


def _joined(images: Sequence[Image], axis: int) -> Image:
    return images[0] if len(images) == 1 else Image(*(Enclosure.concatenate(parts, axis) for parts in zip(*images)))


def _tracked_calls(scheme: Scheme, size: int) -> int:
    """How many of the first calls get columns of their own in each Jacobian."""
    early = sum(call.oracle == "F" for call in scheme.calls) - 2
    return early if 0 < early * size <= _MOST_TRACKED else 0


def signal_entries(scheme: Scheme, size: int) -> int:
    """Of the Jacobian of one signal, for one box."""
    return size**2 * (scheme.slots + _tracked_calls(scheme, size))


def _entries(scheme: Scheme, size: int) -> int:
    return (scheme.slots + len(scheme.calls)) * signal_entries(scheme, size)


def boxes_at_once(scheme: Scheme, size: int) -> int:
    return max(1, _BATCH_ENTRIES // _entries(scheme, size))


class _MeanValueArithmetic:
    """Each value is an `Image`, as a function of the state.

    In a long chain of calls, plain interval products would lose the cancellation in I - sJ at every link. So what is
    unknown in an early call's result gets columns of its own, after the state's: a Jacobian is A + sum_j M_j W_j,
    where the columns hold A and each M_j, and only a bound on each entry of W_j is known.
    """

    def __init__(self, steps: EnclosedSteps, boxes: Enclosure, ranges: Sequence[Floats]) -> None:
        self._steps, self._boxes, self._radius, self._ranges = steps, boxes, boxes.radius, ranges
        self._model, self._width = steps.model, boxes.shape[1]
        self._identity: Image | None = None
        self._unknown: list[Floats] = []
        self._tracked = 0

    def run(self, scheme: Scheme) -> list[Image]:
        size = self._model.size
        self._tracked = _tracked_calls(scheme, size)
        columns = np.eye(self._width, self._width + self._tracked * size)[None]
        parts = [slice(start, start + size) for start in range(0, self._width, size)]
        state = [Image(Enclosure.point(self._boxes.middle[:, one]), Enclosure.point(columns[:, one])) for one in parts]
        self._identity = state[0] if len(state) == 1 and not self._tracked else None
        return [self._plain(image) for image in scheme.run(state, self)]

    def _plain(self, image: Image) -> Image:
        """With the state's columns alone."""
        if not self._tracked:
            return image
        known, count = image.jacobian[..., : self._width], self._model.size * len(self._unknown)
        if count:
            reach = image.jacobian[..., self._width : self._width + count].size @ np.concatenate(self._unknown, axis=1)
            known = known.broadcast(*reach.shape).widened(pad(reach, 0.0, count + 2))
        return Image(image.center, known)

    def _chained(self, slope: Enclosure, given: Image) -> Enclosure:
        if given is self._identity:
            return slope
        if len(self._unknown) == self._tracked:
            return slope @ given.jacobian
        size = self._model.size
        own = np.eye(size, given.jacobian.shape[-1], self._width + size * len(self._unknown))
        self._unknown.append(pad(slope.radius @ self._plain(given).jacobian.size, 0.0, size + 2))
        return Enclosure.point(slope.middle) @ given.jacobian + Enclosure.point(own)

    def combine(self, terms: Sequence[tuple[Weights, Image]]) -> Image:
        weights = [self._steps.vector(pair).middle for pair, _ in terms]
        center = _weighted_sum(weights, [image.center for _, image in terms])
        return Image(center, _weighted_sum([one[:, None] for one in weights], [image.jacobian for _, image in terms]))

    def call(self, call: Call, inputs: Sequence[Image]) -> Image:
        (given,), model = inputs, self._model
        if call.oracle == "project" and not (model.problem.constraints or (model.kinks and call.setting)):
            return given
        box = self._boxes if given is self._identity else self._plain(given).over(self._radius)
        if call.oracle == "project":
            steps, projection = call.setting and self._steps.vector(call.setting), self._steps.projection
            slope = projection.enclose(box, steps)[1]
            return Image(projection.enclose(given.center, steps)[0], slope.times(given.jacobian))
        if call.oracle == "F":
            center, jacobian = self._field(given.center), self._jacobian(box)
            if self._steps.kinks_in_field:
                # F jumps at a kink, so on a box that touches one it has no slope either.
                jump = self._steps.projection.kink_gradient(box)
                center, jacobian = center + jump, jacobian.unknown_where(np.isnan(jump.middle[..., None]))
        else:
            assert call.setting is not None
            center, jacobian = self._prox(given.center, box, fmpq(call.setting[0]))
        return Image(center, self._chained(jacobian, given))

    def _ends(self, box: Enclosure) -> Sequence[Floats]:
        ends = box.ends()
        return [np.hstack(pair) for pair in zip(ends, self._ranges)] if self._ranges[0].size else ends

    def _field(self, box: Enclosure) -> Enclosure:
        return self._model.field.enclose(*self._ends(box))

    def _jacobian(self, box: Enclosure) -> Enclosure:
        return self._model.field.enclose_jacobian(*self._ends(box))

    def _prox(self, center: Enclosure, box: Enclosure, eta: fmpq) -> tuple[Enclosure, Enclosure]:
        """G = I + F/eta is strongly monotone on the domain, so a small residual puts the solution near the guess."""
        domain, model = self._steps.prox, self._model
        if isinstance(domain, ProxAtRest):
            return domain.box, self._prox_slope(domain.box, box, eta)
        if domain is None or domain.rho >= eta or model.problem.constraints or model.kinks:
            raise Unsupported("a prox is only enclosed where rho < eta is proved, and with no constraints or kinks")
        guess = Enclosure.point(self._steps.floats.subproblem.solve(center.middle, float_nearest(eta)))
        scale, identity = Enclosure.of(1 / eta), Enclosure.point(np.eye(model.size))
        image = guess + scale * self._field(guess)
        reach = pad((box - image).length() * float_above(eta / (eta - domain.rho)), 0.0, 1)[:, None]
        around = guess.widened(reach)
        leaves = ~domain.holds(around)[:, None, None]
        slope = (identity + scale * self._jacobian(around)).inverse().unknown_where(leaves)
        # The solutions are now known more closely, and so is the slope between them.
        nearer = (slope @ (box - image)[..., None])[..., 0].size
        slope = (identity + scale * self._jacobian(guess.widened(np.minimum(nearer, reach)))).inverse()
        slope = slope.unknown_where(leaves)
        return guess + (slope @ (center - image)[..., None])[..., 0], slope

    def _prox_slope(self, results: Enclosure, arguments: Enclosure, eta: fmpq) -> Enclosure:
        """The result is w = P(z - F(w)/eta), so dw = S (dz - J dw/eta) for a slope S of P."""
        scale, identity = Enclosure.of(1 / eta), Enclosure.point(np.eye(self._model.size)[None])
        slope = identity
        if self._model.problem.constraints or self._model.kinks:
            inside = arguments - scale * self._field(results)
            slope = self._steps.projection.enclose(inside, self._steps.vector((1 / eta, 1 / eta)))[1].times(identity)
        return (identity + slope @ (scale * self._jacobian(results))).inverse() @ slope


def _weighted_sum(weights: Sequence[Floats], values: Sequence[Enclosure]) -> Enclosure:
    """Each weight is within one rounding of its true value."""
    middle, radius, size = np.zeros(1), np.zeros(1), np.zeros(1)
    for weight, value in zip(weights, values):
        term = weight * value.middle
        middle, size = middle + term, size + np.abs(term)
        if not value.is_exact:
            radius = radius + np.abs(weight) * value.radius
    return Enclosure(middle, pad(radius, size, len(values) + 2))
