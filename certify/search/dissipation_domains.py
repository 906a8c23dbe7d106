"""The convex sets on which the dissipation theorem is tried, and the constants that can be proved on each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from certify.algebra.definite import to_floats
from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest, short_above, short_below
from certify.checker.claim import Ball
from certify.checker.geometry import require_inside
from certify.checker.rules.subdivision import split_axes
from certify.checker.theorems.dissipation_constants import SIDES, Constants, Dominant, InBand, InDisc, curvature_of
from certify.conditions.curvature import Dominance, HessianBound
from certify.conditions.pairs import Band, Disc, simplices_of, tangent_projector
from certify.errors import Rejected, Unsupported
from certify.methods.method import Method
from certify.model.region import Region
from certify.model.task import Condition
from certify.provers.sampling import Chart, in_region
from certify.provers.witnesses import floats_of
from certify.provers.work import EASY_AXES, affordable
from certify.search.balls import WIDE_RADIUS, largest_radius
from certify.search.context import Context, once
from certify.search.dissipation_matrix import is_definite
from certify.search.lemmas import attainable
from certify.search.rationals import plain_below, rational_center
from certify.search.sizes import MATRIX_SIZE
from certify.search.tuning import jacobians_at

_SAMPLED_ENTRIES = 200_000  # All the sample Jacobians of one set have this many together.
_BALL_WORK = 0.2  # Each constant on a ball gets this much.


class Domain:
    """A whole feasible set, the whole space, or a ball. Each constant is proved when it is first wanted.

    With `inherits`, the constants are those of the problem's region, which are known already.
    """

    def __init__(self, context: Context, region: Region, ball: Ball | None = None, inherits: bool = False) -> None:
        self.context, self.model, self.region, self.ball = context, context.model, region, ball
        self._inherits = inherits or region == self.model.region
        self._simplices = simplices_of(self.model) if region != self.model.everywhere else ()
        self._bounds: dict[tuple[Condition, ...], fmpq | None] = {}

    @cached_property
    def _samples(self) -> Floats:
        """A few Jacobians. Where the set is unbounded, some are from far away."""
        model, region = self.model, self.model.region if self._inherits else self.region
        chart, count = Chart(model.ring, region), min(max(_SAMPLED_ENTRIES // model.size**2, 1), affordable(model, 300))
        cube = np.random.default_rng(0).uniform(-1.3, 1.3, (count, len(chart.half))).clip(-1, 1)
        points = chart.points(np.vstack([cube, 0 * cube[:1]]))
        if region.where:
            points = points[in_region(model.objective, region, points)]
        if self.ball is not None:
            points = np.vstack([points, np.concatenate([floats_of(self.ball.center), chart.centre[model.size :]])])
        if model.field.is_affine and not model.problem.ranges:
            points = chart.centre[None]
        return jacobians_at(model, points)

    @cached_property
    def jacobians(self) -> Floats:
        """The samples, along the simplices."""
        if not self._simplices:
            return self._samples
        projector = to_floats(tangent_projector(self._simplices, range(self.model.size)))
        return projector @ self._samples @ projector

    @cached_property
    def seems_lipschitz(self) -> bool:
        bounded = np.isfinite(self.region.float_box).all()
        return bool(bounded or np.abs(self.jacobians).max(initial=0) < 100 * self.context.search.scale)

    @cached_property
    def seems_monotone(self) -> bool:
        witnessed = self.context.brackets["rho"].claim.lower
        covers = self._inherits or self.model.region.within(self.region)
        if witnessed is not None and witnessed >= 0 and covers and not (self._simplices or self.model.kinks):
            return False
        symmetric = self.jacobians + self.jacobians.mT
        if self._simplices:
            across = np.eye(self.model.size) - to_floats(tangent_projector(self._simplices, range(self.model.size)))
            symmetric = symmetric + across * self.context.search.scale
        return is_definite(symmetric, 1e-13 * self.context.search.scale)

    @cached_property
    def seems_dominant(self) -> bool:
        """This is judged at eta = 2 beta, the least that an explicit method can use."""
        if (self.ball is None and self.region != self.model.everywhere) or not self.seems_lipschitz:
            return False
        jacobians, known = self.jacobians, self.context.proved("beta") if self._inherits else None
        beta = float_nearest(known) if known else np.hypot.reduce(jacobians, axis=-1).max(initial=0)
        return is_definite(beta * (jacobians + jacobians.mT) + jacobians.mT @ jacobians)

    def _least(self, conditions: Sequence[Condition], known_suffices: bool = True) -> fmpq | None:
        key = tuple(conditions)
        if key not in self._bounds:
            known, found = self._known(conditions), None
            few = self.model.ring.dimension <= EASY_AXES
            if known is None or not (self._inherits or (known_suffices and not few and self.ball is None)):
                found = self._proved(conditions, 0.02 if few else 0.05 if self.ball else 0.3)
            best = max((bound for bound in (known, found) if bound is not None), default=None)
            self._bounds[key] = None if best is None else plain_below(best, 8)
        return self._bounds[key]

    def _known(self, conditions: Sequence[Condition]) -> fmpq | None:
        """The bound that the lemmas on the problem's region give, where they serve."""
        model = self.model
        if self.region == model.region or (self.region.within(model.region) and not model.kinks):
            with suppress(Unsupported):
                tasks = [task for condition in conditions for task in model.tasks(condition, model.region)]
                bounds = [bound for task in tasks if (bound := self.context.search.checker.proved(task)) is not None]
                return min(bounds) if tasks and len(bounds) == len(tasks) else None
        return None

    def _proved(self, conditions: Sequence[Condition], tolerance: float) -> fmpq | None:
        search, model = self.context.search, self.model
        if search.work_left <= 0:
            return None
        region = model.region if self._inherits and not model.kinks else self.region
        work = min(_BALL_WORK * self.context.effort * (1 if self.ball else 4), search.work_left / 2)
        with search.limited(work, solver=self.ball is None and self.context.effort > 2):
            return search.best(conditions, region, attainable(search, tolerance), without_kinks=True).bound

    @cached_property
    def basic(self) -> Constants:
        """Each player's curvature."""
        across = short_above(10 * self.context.search.scale, 1) if self._simplices else None
        negative = (self.context.proved("rho") or 0) < 0
        x, y = (self._least([curvature_of(self.model, side, across)], negative) for side in SIDES)
        return Constants(None if x is None or y is None else (x, y), across=across)

    @cached_property
    def lipschitz(self) -> Constants | None:
        """The basic constants, and beta."""
        bound = self._least([HessianBound(side) for side in SIDES]) if self.basic.curvature else None
        return replace(self.basic, beta=-bound) if bound else None

    def choices(self, method: Method, sharp: bool = True, dominance: bool = True) -> list[Constants]:
        """Sets of constants worth trying for the method. Without `sharp`, none that depends on its exact settings."""
        explicit, choices = "F" in method.step.oracles, []
        if self.seems_monotone and not explicit:
            return [self.basic]
        if self.seems_monotone and self.seems_lipschitz and (constants := self.lipschitz) and constants.rho < 0:
            discs = self._discs(method) if sharp else ()
            choices.append(replace(constants, discs=discs, bands=self._bands(method)))
        # Dominance only helps a method that looks ahead or back.
        looks = method.evaluations > 1 or method.name == "ogda" or (method.name == "custom" and method.slots > 1)
        if dominance and looks and method.name != "agda" and self.seems_dominant and (constants := self.lipschitz):
            choices += [replace(constants, dominance=some) for some in self._dominance(constants)]
        return choices

    def _dominance(self, constants: Constants) -> list[tuple[Dominant, ...]]:
        """A small eta sharpens the rate and narrows a basin, so on a ball the region's own is tried in and out."""
        found: list[Dominant] = []
        etas = [short_above(factor * fmpq(constants.beta), 2) for factor in (2, 6, fmpq(1, 3))[: 2 if self.ball else 3]]
        for eta in dict.fromkeys([*etas, *[self.context.eta] * self._inherits]):
            alpha = self._least([Dominance(side, eta) for side in SIDES]) if eta > constants.rho else None
            if not found and (alpha is None or alpha <= 0):
                return []
            found += [Dominant(eta, alpha)] if alpha is not None and eta + alpha > 0 else []
        return list(dict.fromkeys([tuple(found), tuple(found[: 2 if self.ball else None])]))

    def _bands(self, method: Method) -> tuple[InBand, ...]:
        """They are centred on each player's range of curvatures, in coordinates that make the two steps equal."""
        model, jacobians, own, other = self.model, self.jacobians, method.value("step"), method.value("step_max")
        if not model.has_objective or model.size > MATRIX_SIZE or not len(jacobians):
            return ()
        if self.ball is not None and own == other:
            return ()
        weights = fmpq(1), short_below(math.sqrt(float_nearest(other / own)), 3) if own and other else fmpq(1)
        spectra = []
        for block in (range(model.n), range(model.n, model.size)):
            values, vectors = np.linalg.eigh(to_floats(tangent_projector(self._simplices, block)))
            along = vectors[:, values > 0.5]
            spectra.append(np.linalg.eigvalsh(along.T @ jacobians[:, block][:, :, block] @ along))
        x, y = (short_below(float(one.min() + one.max()) / 2, 3) if one.size else fmpq(0) for one in spectra)
        bound = self._least([Band(side, (x, y), weights, self._simplices) for side in SIDES])
        return () if bound is None else (InBand((x, y), weights, -bound),)

    @cached_property
    def is_subdivided(self) -> bool:
        """Whether a condition that is not monotone in the Hessian can be proved quickly."""
        try:
            tasks = self.model.tasks(Disc(fmpq(1)), self.region) if self.model.size <= 32 else None
        except Unsupported:
            return False
        varying = [task for task in tasks or () if task.function.depends_on(2)]
        return tasks is not None and self.ball is None and all(0 < len(split_axes(t)) <= EASY_AXES for t in varying)

    def sampled_gda_rate(self, step: float) -> float:
        moves = np.eye(self.model.size) - step * self._samples
        return float(np.linalg.eigvalsh(moves.mT @ moves).max(initial=0.0))

    def _discs(self, method: Method) -> tuple[InDisc, ...]:
        """For plain GDA, the disc about 1/s is exactly the condition that its step contracts."""
        step = method.value("step")
        if method.name != "gda" or method.slots > 1 or step is None or step != method.value("step_max"):
            return ()
        if not self.is_subdivided or self.sampled_gda_rate(float_nearest(step)) >= 1:
            return ()
        bound = self._least([Disc(step)])
        return () if bound is None else (InDisc(step, bound),)


@once
def whole_domain(context: Context, region: Region) -> Domain:
    return Domain(context, region)


@once
def _ball_domain(context: Context, ball: Ball, inherits: bool) -> Domain:
    return Domain(context, require_inside(context.search.checker, ball), ball, inherits)


def ball_domains(context: Context) -> Iterator[Domain]:
    """Balls around the first equilibrium. The largest has the region's constants, and smaller ones have their own."""
    model, named = context.model, context.request.method is not None or context.effort > 4
    if not len(context.equilibria):
        return
    center = rational_center(context.field, context.equilibria[0])
    largest = largest_radius(context.field, center, WIDE_RADIUS)
    shrinks = (4, 16, 64) if model.size <= MATRIX_SIZE else (4, 32) if named else ()
    if context.request.starts is not None and model.size <= MATRIX_SIZE:
        shrinks = ()  # The start can be carried to a small ball instead.
    for shrink in (1, *shrinks) if largest > 0 else ():
        ball = Ball(center, largest if shrink == 1 else short_below(largest / shrink, 3))
        with suppress(Rejected, Unsupported):
            yield _ball_domain(context, ball, shrink == 1)
