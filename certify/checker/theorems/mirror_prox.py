"""Mirror-prox converges on a monotone problem. The proofs are in docs/theory/convex-concave.md."""

from __future__ import annotations

import numpy as np
from flint import arb, fmpq

from certify.algebra.enclosure import Enclosure
from certify.algebra.functions import Floats
from certify.algebra.rounding import decimal, ends, float_below
from certify.checker.checker import Checker
from certify.checker.claim import Ball, Claim, Guarantee, Terms, Vector
from certify.checker.grid import Flags
from certify.checker.lemma import Lemma
from certify.checker.phrases import method_text, place
from certify.checker.solution import require_solution
from certify.checker.theorems.dissipation import every_start, starts
from certify.checker.theorems.mirror_norms import BlockNorms, blocks_of
from certify.checker.theorems.monotone import gap_name
from certify.checker.theorems.monotone_constants import (
    Lipschitz,
    Modulus,
    Pair,
    require_kkt_point,
    require_monotone,
    squared_diameters,
    steps_by_player,
)
from certify.conditions.pairs import simplices_of
from certify.errors import insist
from certify.methods.method import Method
from certify.model.entropy import LessEntropy, less_entropy
from certify.model.model import Model
from certify.model.stepping import EnclosedSteps

NAME = "mirror-prox"


def split_of(checker: Checker) -> LessEntropy:
    if "less entropy" not in checker.memo:
        checker.memo["less entropy"] = less_entropy(checker.model)
    return checker.memo["less entropy"]


def norms_of(checker: Checker) -> BlockNorms:
    """Of the objective less its entropy."""
    if "block norms" not in checker.memo:
        checker.memo["block norms"] = BlockNorms(split_of(checker).model)
    return checker.memo["block norms"]


def least_gain(split: LessEntropy, moduli: tuple[Modulus, Modulus], steps: Pair, step_beta: fmpq) -> fmpq:
    """A step divides the Bregman distance by at least 1 plus this, if `step_beta` is below 1."""
    gains, spare = [], 1 - step_beta**2
    for block in blocks_of(split.model):
        step = steps[block.player]
        pull = 2 * step * moduli[block.player].value
        gains.append(step * split.weights[tuple(block.indices)] if block.is_simplex else pull * spare / (pull + spare))
    return min(gains)


class RestConstants(Claim, tag="rest-constants", frozen=True):
    """Of the objective less its entropy. A Euclidean Lipschitz constant serves for l1 too, which is the larger norm."""

    moduli: tuple[Modulus, Modulus]
    lipschitz: Lipschitz | None = None

    def check(self, checker: Checker) -> None:
        require_monotone(checker, self.moduli)
        if self.lipschitz is not None:
            self.lipschitz.require(checker)


class MirrorProx(Guarantee, tag=NAME, frozen=True):
    """`step_beta` bounds the step times the Lipschitz constant of F, less the entropy, in the matching norms.

    If there is entropy, `lemmas` prove the constants, since the certificate's own are about the whole objective.
    A KKT point exists as in `MonotoneConvergence`. If it lies in `solution`, it is the only one.
    """

    method: Method
    constants: RestConstants
    step_beta: fmpq
    rate: fmpq | None = None
    lemmas: tuple[Lemma, ...] = ()
    near: Vector | None = None
    solution: Ball | None = None

    def check(self, checker: Checker) -> None:
        constants = self.constants
        insist(self.method.name == NAME and not self.method.batch, f"the theorem is about {NAME} with exact gradients")
        self.method.require_genuine(checker.model.problem)
        insist(0 <= self.step_beta < 1, "the step times beta is not in [0, 1)")
        split, steps = split_of(checker), steps_by_player(self.method)
        constants.check(checker if split.model is checker.model else Checker(split.model, self.lemmas))
        insist((constants.lipschitz or norms_of(checker)).times(steps) <= self.step_beta, "beta is more than is stated")
        require_kkt_point(checker, constants.moduli, self.near)
        if self.rate is not None:
            gain = least_gain(split, constants.moduli, steps, self.step_beta)
            insist(1 / (1 + gain) <= self.rate < 1, "the constants do not give this rate")
        if self.solution is not None:
            away = (require_solution(checker, self.solution.center) - Enclosure.of(self.solution.center)).length()
            insist((away <= float_below(self.solution.radius)).all(), "the solution is not proved to be in its ball")

    @property
    def overshoot(self) -> fmpq | None:
        """What shrinks is the sum of each player's distance over its step."""
        steps = steps_by_player(self.method)
        return None if self.rate is None or steps[0] == steps[1] else max(steps) / min(steps)

    def gap(self, model: Model) -> fmpq | None:
        """From a start that is uniform on each simplex, the mean of k extrapolated points has this gap over k."""
        steps, (x, y) = steps_by_player(self.method), squared_diameters(model, with_simplices=False)
        if x is None or y is None:
            return None
        total = (x / steps[0] + y / steps[1]) / 2
        for start, stop in simplices_of(model):
            logarithm = ends(arb(stop - start).log())
            assert logarithm is not None
            total += logarithm[1] / steps[start >= model.n]
        return total

    def covers_start(self, model: Model, start: Vector) -> bool:
        return model.is_feasible(start) and all(start[index] > 0 for index in _on_simplices(model))

    def covers_box(self, model: Model, lower: Vector, upper: Vector) -> bool:
        return self.covers_start(model, lower) if lower == upper else all(lower[i] > 0 for i in _on_simplices(model))

    def covers_cells(self, model: Model, lower: Floats, upper: Floats) -> Flags:
        return np.asarray(np.isfinite(upper - lower).all(axis=1) & (lower[:, _on_simplices(model)] > 0).all(axis=1))

    def is_limit(self, steps: EnclosedSteps, solutions: Enclosure) -> bool:
        """Those are the steps of a linear method, which this is not."""
        return False

    def terms(self, model: Model) -> Terms:
        has_simplex, gap = bool(simplices_of(model)), self.gap(model)
        return Terms(
            NAME,
            "monotone",
            self.method.parameters,
            starts(model),
            self.rate,
            solution=self.solution,
            constants={} if gap is None else {"gap_from_uniform" if has_simplex else "gap": gap},
            overshoot=self.overshoot,
            divergence="kl" if has_simplex else None,
        )

    def describe(self, model: Model) -> str:
        has_simplex, solution = bool(simplices_of(model)), self.solution
        where = "every feasible start with no zero entry on a simplex" if has_simplex else every_start(model)
        point = "a KKT point" if solution is None else f"the KKT point {place(model, solution.center, solution.radius)}"
        text = f"{method_text(self.method)} converges to {point} from {where}"
        if self.rate is not None:
            text += f", at rate {decimal(self.rate, 'up', 17)}{' in the Bregman (KL) distance' * has_simplex}"
        if self.overshoot is not None:
            text += f" with overshoot {decimal(self.overshoot, 'up', 3)}"
        if (gap := self.gap(model)) is not None:
            text += f"; {'from uniform weights, ' * has_simplex}the mean of its first k extrapolated points has a "
            text += f"{gap_name(model)} of at most {decimal(gap, 'up', 4)}/k"
        return text

    def argument(self) -> str:
        last = (
            r"So the moves tend to 0. A limit point is a KKT point, since a weight that ought to be positive would "
            r"grow geometrically near it, and taking it as $z^*$ shows that the whole sequence converges."
            if self.rate is None
            else r"The entropy on each simplex, and strong monotonicity elsewhere, make the fall a fixed share of $D$."
        )
        return (
            r"Less its entropy, $F$ is monotone on the feasible set, and the step times its Lipschitz constant is at "
            rf"most {decimal(self.step_beta, 'up', 4)} in the $\ell_1$ norm along each simplex and the Euclidean norm "
            r"elsewhere. Let $D$ be KL on the simplices plus half the squared distance elsewhere. By the three-point "
            rf"inequality of each mirror step and Pinsker's inequality, $D(z^*, z)$ falls at every step. {last}"
        )


def _on_simplices(model: Model) -> list[int]:
    return [index for simplex in simplices_of(model) for index in range(*simplex)]
