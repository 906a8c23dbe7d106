"""Linear convergence of the damped proximal point method. The proofs are in docs/theory/proximal-point.md."""

from __future__ import annotations

from typing import Literal

import msgspec
from flint import fmpq

from certify.algebra.enclosure import Enclosure
from certify.algebra.metric import Metric, spectral_norm
from certify.algebra.rounding import decimal, exact, float_below, sqrt_above
from certify.checker.checker import Checker
from certify.checker.claim import LOCAL_PROX, Ball, Guarantee, Terms, Vector
from certify.checker.geometry import Norm, corner_above, field_at, length_above, require_inside
from certify.checker.phrases import ball_text, number
from certify.conditions.curvature import Curvature, Dominance, HessianBound
from certify.conditions.proximal import ProximalRate
from certify.errors import insist
from certify.model.implicit import STRAYING
from certify.model.model import Model
from certify.model.region import Region
from certify.model.stepping import EnclosedSteps

Form = Literal["talk", "talk-weak", "any-eta", "direct"]
# The stepper's Newton steps may each gain less than they predict. The spare eighth is for its few tiny unchecked ones.
DETOUR = fmpq(9, 8) / (1 - exact(STRAYING))


def _shape(eta: fmpq, rho: fmpq, alpha: fmpq) -> tuple[fmpq, fmpq]:
    """1 - t and d, where the prox's Jacobian T has <Tv, v> <= t |v|^2 and |Tv|^2 <= k <Tv, v>."""
    t, k = eta / (eta + alpha), eta / (eta - rho)
    return 1 - t, 1 - 2 * t + k * t


def any_eta_rate(eta: fmpq, rho: fmpq, alpha: fmpq, damping: fmpq) -> fmpq:
    """Valid for eta > max(rho, 0), alpha > 0 and 0 < damping <= 1."""
    gain, curvature = _shape(eta, rho, alpha)
    return 1 - 2 * damping * gain + damping**2 * curvature


def best_damping(eta: fmpq, rho: fmpq, alpha: fmpq) -> fmpq:
    gain, curvature = _shape(eta, rho, alpha)
    return gain / curvature if curvature > gain else fmpq(1)


class Branch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """rho and beta within a Euclidean radius of the domain's centre, where Newton's path from each iterate stays."""

    radius: fmpq
    rho: fmpq
    beta: fmpq


class ProximalPoint(Guarantee, tag="ppm", frozen=True):
    """z <- (1 - lambda) z + lambda prox(z) converges at `rate` from every start in `basin`.

    With no `domain`, the hypotheses are on the whole space and so is the basin. Otherwise they are on that ball, prox
    means the subproblem's solution inside it, and `stretch` bounds the squared norm of the prox's Jacobian.
    """

    form: Form
    eta: fmpq
    damping: fmpq
    rate: fmpq
    rho: fmpq
    alpha: fmpq | None = None
    norm: Norm = None
    domain: Ball | None = None
    stretch: fmpq | None = None
    basin: Ball | None = None
    unique_prox: bool = False  # rho < eta on the whole space as well
    initial: Vector | None = None  # a start that the basin holds
    branch: Branch | None = None

    def check(self, checker: Checker) -> None:
        model = checker.model
        insist(self.eta > 0 and self.eta > self.rho, "eta must exceed both 0 and rho")
        insist(0 < self.damping <= 1, "lambda must lie in (0, 1]")
        insist(0 <= self.rate < 1, "the rate must lie in [0, 1)")
        insist(self.alpha is None or self.alpha > 0, "dominance needs alpha > 0")
        if self.form != "direct":
            insist(self._follows_from_constants(self.damping, self.rate), "the constants do not give this rate")
        if self.form.startswith("talk"):
            stated = self.eta == 2 * self.rho and self.damping == self.alpha / (self.eta + self.alpha)
            insist(stated, "the dominance theorem has eta = 2 rho and lambda = 1/(1 + eta/alpha)")
        if self.domain is None:
            insist(not model.problem.constraints, "a claim about the whole space ignores the constraints")
            insist(self.basin is None and self.norm is None and self.initial is None, "a basin needs a domain")
            region = model.everywhere
        else:
            region = require_inside(checker, self.domain, self.norm)
        for side in ("x", "y"):
            checker.require(Curvature(side), -self.rho, region)
            if self.alpha is not None:
                checker.require(Dominance(side, self.eta), self.alpha, region)
            if self.unique_prox:
                checker.require(Curvature(side), -self.eta, model.everywhere, strict=True)
        self._require_rate(checker, region, self.damping, self.rate)
        if self.domain is not None:
            self._check_basin(checker, region, self.domain)
        if self.branch is not None:
            self._check_branch(checker, self.branch)

    def _check_branch(self, checker: Checker, branch: Branch) -> None:
        """No iterate is farther from the limit than its start, so one ball holds the path of every prox."""
        insist(self.domain is not None, "a branch needs a domain")
        assert self.domain is not None
        insist(0 <= branch.rho < self.eta and branch.beta >= 0, "the branch's constants are out of range")
        insist(self.branch_reach(checker, branch) <= branch.radius, "Newton's path may leave the branch's ball")
        region = require_inside(checker, Ball(self.domain.center, branch.radius))
        for side in ("x", "y"):
            checker.require(Curvature(side), -branch.rho, region)
            checker.require(HessianBound(side), -branch.beta, region)

    def branch_reach(self, checker: Checker, branch: Branch) -> fmpq:
        """A Euclidean radius that holds the domain, each iterate z, and all that Newton's steps reach from it."""
        assert self.domain is not None and self.basin is not None
        center, middle, radii = self.domain.center, *field_at(checker, self.domain.center)
        residual = length_above(middle, self.norm) + corner_above(radii, self.norm)
        # The limit is within `limit` of the centre, in the norm, and no iterate is farther from it than its start.
        limit = (1 + self.damping / (1 - sqrt_above(self.rate))) * residual / self.eta
        away = (
            self.basin.radius + length_above([a - b for a, b in zip(self.basin.center, center)], self.norm) + 2 * limit
        )
        widening = exact(float(spectral_norm(Metric(len(center), self.norm).unit_ball())))
        path = away * widening + DETOUR * (branch.beta * away + residual) * widening / (self.eta - branch.rho)
        return max(path, self.domain.radius * widening)

    def _follows_from_constants(self, damping: fmpq, rate: fmpq) -> bool:
        if self.alpha is None or self.norm is not None:
            return False
        return any_eta_rate(self.eta, self.rho, self.alpha, damping) <= rate

    def _require_rate(self, checker: Checker, region: Region, damping: fmpq, rate: fmpq) -> None:
        if not self._follows_from_constants(damping, rate):
            checker.require(ProximalRate(self.eta, damping, self.norm), -rate, region)

    def _check_basin(self, checker: Checker, region: Region, domain: Ball) -> None:
        stretch, basin = self.stretch, self.basin
        insist(stretch is not None and stretch > 0, "a basin needs a positive bound on the prox's Jacobian")
        insist(basin and len(basin.center) == len(domain.center) and basin.radius > 0, "the basin is malformed")
        assert stretch is not None and basin is not None
        self._require_rate(checker, region, fmpq(1), stretch)
        margin = self.margin(checker, basin.center)
        insist(margin is not None, "the step is not proved to map the prox's domain into itself")
        insist(basin.radius <= margin, "the basin reaches beyond the ball on which the prox is defined")
        insist(self.initial is None or basin.holds(self.initial, self.norm), "the basin misses the initial point")

    def margin(self, checker: Checker, center: Vector) -> fmpq | None:
        """The radius about `center` that lies in the ball (G(c), r/k), if the step maps that ball into itself."""
        assert self.domain is not None and self.stretch is not None
        middle, radii = field_at(checker, self.domain.center)
        error = corner_above(radii, self.norm) / self.eta
        reach = self.domain.radius / sqrt_above(self.stretch)
        moved = self.damping * (length_above(middle, self.norm) / self.eta + error)
        if moved > (1 - sqrt_above(self.rate)) * reach:
            return None
        offset = [g - c - f / self.eta for g, c, f in zip(center, self.domain.center, middle)]
        return reach - length_above(offset, self.norm) - error

    def terms(self, model: Model) -> Terms:
        parameters = {"eta": self.eta, "lambda": self.damping}
        assumes = () if self.domain is None or self.unique_prox or self.branch else (LOCAL_PROX,)
        return Terms("ppm", self.form, parameters, self.basin or "everywhere", self.rate, self.norm, assumes=assumes)

    def is_limit(self, steps: EnclosedSteps, solutions: Enclosure) -> bool:
        """The basin may reach beyond the domain, and a stationary point out there is not its own prox."""
        if self.domain is not None:
            away = Metric(steps.model.size, self.norm).length(solutions - Enclosure.of(self.domain.center))
            if not (away <= float_below(self.domain.radius)).all():
                return False
        return super().is_limit(steps, solutions)

    def describe(self, model: Model) -> str:
        starts = "" if self.basin is None else f" {ball_text(model, self.basin, self.norm)}"
        return (
            f"damped PPM with eta = {number(self.eta)} and lambda = {number(self.damping)} converges at rate "
            f"{decimal(self.rate, 'up', 12)} from every start{starts}; {self.prox_meaning(model)}"
        )

    def prox_meaning(self, model: Model) -> str:
        if self.domain is None or self.unique_prox:
            return "prox is the subproblem's only solution"
        return "prox means the subproblem's solution inside the region, near the limit point"

    def argument(self) -> str:
        rate = (
            r"The step's Jacobian is $I - \lambda J W^{-1}$, with $J$ taken at the proximal point. Its squared norm is "
            "verified to be at most $q$."
            if self.form == "direct"
            else r"By weak convexity and dominance, the prox's Jacobian $T = \eta W^{-1}$ has "
            r"$\langle Tv, v\rangle \le t\|v\|^2$ and $\|Tv\|^2 \le m\langle Tv, v\rangle$ for all $v$, where "
            r"$t = \eta/(\eta + \alpha)$ and $m = \eta/(\eta - \rho)$. So the step's Jacobian has squared norm at most "
            r"$1 - 2\lambda(1 - t) + \lambda^2(1 - 2t + mt) \le q$."
        )
        if self.domain is None:
            return rate + r" As $\rho < \eta$, the prox is defined everywhere, and Banach's theorem applies."
        return rate + (
            r" The certificate gives a ball, with centre $c$ and radius $r$, on which the verified inequalities hold. "
            r"As $\rho < \eta$, the map $G(z) = z + F(z)/\eta$ is one-to-one there. Its inverse, prox, is defined on "
            r"the ball of radius $r/\kappa$ about $G(c)$, where $\kappa$ bounds the norm of the prox's Jacobian. The "
            r"step moves $G(c)$ by $\lambda\|F(c)\|/\eta \le (1 - \sqrt{q})\,r/\kappa$, so it maps this second ball, "
            r"which holds the starts, into itself. Banach's theorem applies."
        )
