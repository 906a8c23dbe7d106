"""One accepted claim as a theorem, with its proof. Every number in it is the claim's own, rounded to the safe side."""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import ascii_lowercase

from flint import fmpq
from msgspec.structs import replace

from certify.algebra.rounding import decimal
from certify.checker.claim import Ball, Claim, Failure, Guarantee, Terms
from certify.checker.kinds_of_point import KIND_WORDS
from certify.checker.phrases import printable_ball
from certify.checker.theorems.bound import Bound
from certify.checker.theorems.convergence import Convergence
from certify.checker.theorems.faces import FacePpm
from certify.checker.theorems.minty import MintyBound
from certify.checker.theorems.ppm import ProximalPoint
from certify.conditions.proximal import Norm
from certify.model.model import Model
from certify.report import prose, wording
from certify.report.content import constants
from certify.report.content.notation import uses
from certify.report.content.propositions import kind_name, statement
from certify.report.content.regions import is_feasible_set, norm_sentence
from certify.report.content.update_rule import method_of
from certify.report.document import Block, Inline, Items, Line, Mark, Paragraph, Proposition, Strong
from certify.results.records import limit_ball, target_of
from certify.results.request import ODES

_KIND_MEANINGS = {
    "saddle": r": $A \succ 0$ and $C \succ 0$ there",
    "minimax": r": $C \succ 0$ and $A + BC^{-1}B^\top \succ 0$ there",
}
_NECESSARY = (
    r" A local saddle is a local minimum in $x$ and a local maximum in $y$. At a local minimax point, $x$ need only be "
    r"locally best against the local reply of $y$ (Jin, Netrapalli and Jordan, 2020). Both need $C \succeq 0$, and "
    r"also $A + BC^{-1}B^\top \succeq 0$ if $C \succ 0$. Interval bounds on the Hessian at $z^*$ show that this fails."
)
_SLOPES = " Where a projection may act, bounds on a step's Jacobian mean bounds on its slopes between pairs of points."
_SUFFICIENT = " Interval bounds on the Hessian at $z^*$ show that both matrices are positive definite."


def title(model: Model, claim: Claim) -> str:
    if isinstance(claim, Bound):
        return constants.TITLES[claim.quantity]
    method = method_of(model, claim)
    if isinstance(claim, Guarantee):
        terms = claim.terms(model)
        name = method.family.title if method else wording.method_title(terms.method)
        if terms.noise_floor is not None:
            return f"a noise floor for {name}"
        return f"{'convergence of' if terms.converges else 'a residual bound for'} {name}"
    if isinstance(claim, Failure) and method:
        return f"failure of {method.family.title}"
    return kind_name(claim)


def theorem(model: Model, claim: Claim, asked: Line = ()) -> Proposition:
    """`asked` is a consequence that the user named."""
    proof = prose.authored(claim.argument())
    body: list[Block]
    later: list[Line] = []
    if isinstance(claim, Bound):
        body, proof = [Paragraph([*_constant(model, claim), *asked])], prose.authored(constants.argument(claim))
    elif isinstance(claim, Guarantee):
        first, *later = _proof_in_parts(claim)
        body, proof = _guarantee(model, claim), [*_symbols_of_proof(model, claim, proof), *first]
        if model.problem.constraints and any("Jacobian" in str(part) for line in (proof, *later) for part in line):
            later.append([Strong("Projections."), _SLOPES])
    else:
        body = [Paragraph(statement(model, claim))]
    if (method := method_of(model, claim)) and not method.memory and re.search(r"\bstates?\b", claim.argument()):
        proof = [*prose.authored("The method has no memory, so its state is $z$. "), *proof]
    return Proposition(1, title(model, claim), body, [proof, *later], "Theorem")


def _constant(model: Model, claim: Bound) -> Line:
    text = ""
    if isinstance(claim, MintyBound):
        solution = _located(Ball(claim.solution.center, claim.solution.radius))
        text = f"There is a stationary point {solution.rstrip(',')}. "
    return prose.authored(text + constants.definition(model, claim))


def _located(ball: Ball) -> str:
    """A ball that holds z*, with a radius that allows for the rounding of its centre."""
    if prose.is_cut_short(ball.center):
        radius = prose.rounded(ball.radius, "up", 2)
        rest = f", within ${radius}$ of a point that the certificate gives in full," if ball.radius else ""
        return f"$z^* \\approx {prose.printed_point(ball.center[:2], 4)[0][:-1]}, \\ldots)${rest}"
    centre, error = prose.printed_point(ball.center)
    if not ball.radius + error:
        return f"$z^* = {centre}$"
    return f"$z^*$ within ${prose.rounded(ball.radius + error, 'up', 2)}$ of ${centre}$"


def _guarantee(model: Model, claim: Guarantee) -> list[Block]:
    terms, target = claim.terms(model), target_of(claim)
    assert isinstance(target, Guarantee)
    own = target.terms(model)
    # Terms say all there is of a rate in a norm. Any other guarantee is given in its own words.
    in_terms = (own.rate, own.final_rate) != (None, None) and not own.divergence and own.noise_floor is None
    in_terms &= not (isinstance(target, FacePpm) and target.local)
    parts: list[Line] = [prose.authored(_rate(model, own))] if in_terms else [statement(model, target)]
    parts += map(prose.authored, _further_starts(model, claim, own) if isinstance(claim, Convergence) else ())
    if not in_terms and (meaning := _guarantee_formula(own)):
        parts[0] = [*parts[0], *prose.authored(f" {meaning}")]
    if terms.final_rate is not None and terms.final_rate != (own.final_rate if own.rate is None else own.rate):
        final = rf"$\|z_k - z^*\|^2 = O({_rate_latex(terms.final_rate)}^k)$"
        parts.append(prose.authored(f"From each of these starts, {final}. We call this the final rate."))
    if terms.kind:
        parts.append(prose.authored(f"$z^*$ is {KIND_WORDS[terms.kind]}{_KIND_MEANINGS.get(terms.kind, '')}."))  # type: ignore[index]
    solution = limit_ball(terms)
    opening: list[Inline] = []
    for text in terms.assumes:
        opening += [Mark("assumed"), " ", *prose.sentence(text), " "]
    if in_terms or (solution and len(parts) > 1):
        each = "For each value of the parameters, there" if model.problem.ranges else "There"
        point = _located(solution) if solution else "$z^*$"
        everywhere = _all_starts(model, terms) if len(parts) > 1 and not terms.assumes else ""
        reached = f"to which the iterates converge from {everywhere}. More exactly:"
        opening += prose.authored(
            f"{each} is a stationary point {point} {reached if everywhere else 'for which the following holds.'}"
        )
    closing = list(norm_sentence(terms.norm)) if terms.norm else []
    if isinstance(target, ProximalPoint):
        closing += [" " * bool(closing), *prose.sentence(f"here {target.prox_meaning(model)}")]
    labels = [f"({letter})" for letter in ascii_lowercase[: len(parts)]]
    middle = Items(parts, labels) if len(parts) > 1 else Paragraph(parts[0])
    return [*[Paragraph(opening)] * bool(opening), middle, *[Paragraph(closing)] * bool(closing)]


def _whole(model: Model) -> str:
    return "Z" if is_feasible_set(model) else r"R \cap Z" if model.problem.constraints else "R"


def _all_starts(model: Model, terms: Terms) -> str:
    """It is empty unless convergence is proved from the whole region."""
    if not terms.converges or terms.divergence or terms.noise_floor is not None:
        return ""
    if not isinstance(terms.basin, Ball):
        return _starts(model, terms.basin, terms.norm)
    return f"every start in ${_whole(model)}$" if terms.coverage and terms.coverage.share == 1 else ""


def _guarantee_formula(terms: Terms) -> str:
    """The formula for a guarantee that is not a rate in a norm."""
    if terms.noise_floor is not None:
        mean = r"\limsup_{n \to \infty} \frac{1}{n} \sum_{k < n} E\, \|z_k - z^*\|^2"
        floor = prose.scientific(decimal(terms.noise_floor, "up", 3))
        return rf"That is, ${mean} \le {floor}$, where the solution $z^*$ is a stationary point."
    if terms.divergence and terms.rate is not None:
        factor = "" if terms.overshoot is None else rf"{prose.rounded(terms.overshoot, 'up', 3)} \cdot "
        return (
            rf"The rate means that $D(z^*, z_k) \le {factor}{_rate_latex(terms.rate)}^k \, D(z^*, z_0)$, where $z^*$ "
            r"is that point, and $D(u, z)$ adds $\sum_i u_i \log(u_i/z_i)$ on each simplex to half the squared "
            "distance in any other variables."
        )
    return ""


def _rate_latex(rate: fmpq) -> str:
    text = wording.rate_text(rate)
    return f"({prose.scientific(text)})" if "e" in text else text


def _starts(model: Model, ball: Ball | str, norm: Norm) -> str:
    if not isinstance(ball, Ball):
        return "every start in $Z$" if ball == "feasible" else "every start"
    if not ball.radius:
        return "every state in a ball that the certificate gives"
    digits, radius = printable_ball(ball, norm, 7)
    length = rf"\|z_0{' - c' * any(ball.center)}\|{'_P' * bool(norm)}"
    centre = f", where ${prose.point('c', ball.center, digits)}$" * any(ball.center)
    inside = " in $Z$" * bool(model.problem.constraints)
    return rf"every start{inside} with ${length} \le {prose.scientific(decimal(radius, 'down', 4))}${centre}"


def _rate(model: Model, terms: Terms) -> str:
    starts = _starts(model, terms.basin, terms.norm)
    if terms.rate is None:
        assert terms.final_rate is not None
        return rf"From {starts}, $\|z_k - z^*\|^2 = O({_rate_latex(terms.final_rate)}^k)$."
    norm = "_P" * bool(terms.norm)
    factor = "" if terms.overshoot is None else rf"{prose.scientific(decimal(terms.overshoot, 'up', 3))} \cdot "
    bound = rf"\|z_k - z^*\|{norm}^2 \le {factor}{_rate_latex(terms.rate)}^k \, \|z_0 - z^*\|{norm}^2"
    return f"From {starts}, and for all $k$, ${bound}$."


def _further_starts(model: Model, claim: Convergence, own: Terms) -> Iterator[str]:
    """The starts beyond the theorem's own ball."""
    method = method_of(model, claim)

    def reaches(starts: str, steps: int) -> str:
        count = prose.counted(steps, "step")
        if method and method.memory:
            return rf"From {starts}, $z_k \to z^*$: within {count}, the state enters a ball on which it contracts."
        return rf"From {starts}, $z_k \to z^*$, and the rate in (a) applies after at most {count}."

    if claim.share and isinstance(own.basin, Ball):
        whole = _whole(model)
        share = f"a set of starts that fills at least {wording.share(claim.share)} of the volume of ${whole}$"
        if claim.steps:
            yield reaches(f"every start in ${whole}$" if claim.share == 1 else share, claim.steps)
        elif claim.share == 1:
            yield f"These starts include all of ${whole}$."
    if claim.decrease is not None and (wide := claim.wide_ball(model)):
        yield reaches(_starts(model, wide, own.norm), claim.decrease.steps)
    if claim.start is not None:
        lower, upper = claim.start.lower, claim.start.upper
        starts = f"${prose.point('z_0', lower)}$"
        if lower != upper:
            some = "every start" if (claim.start.leaves[1] >= 0).all() else "the certificate's cells"
            starts = f"{some} in the box with corners ${prose.point('u', lower)}$ and ${prose.point('v', upper)}$"
        yield reaches(starts, claim.start_steps)


def _proof_in_parts(claim: Guarantee) -> list[Line]:
    """The target's argument, and then each that `Convergence` adds, under its own heading."""
    whole = claim.argument()
    if not isinstance(claim, Convergence):
        return [prose.authored(whole)]
    first, grown = claim.target.argument(), replace(claim, limit=None).argument()
    if not (whole.startswith(grown) and grown.startswith(first)):
        return [prose.authored(whole)]
    kind = ""
    if claim.limit and claim.limit.kind:
        kind = _NECESSARY if claim.limit.kind == "neither" else _SUFFICIENT
    late = whole[len(grown) :].replace("Finally, late", "Late")
    later = {"Other starts.": grown[len(first) :], "The final rate.": late, "The kind of point.": kind}
    return [prose.authored(first), *([Strong(name), *prose.authored(text)] for name, text in later.items() if text)]


def _symbols_of_proof(model: Model, claim: Guarantee, proof: Line) -> list[Inline]:
    """Defines the symbols that the theorems' arguments take as known."""
    terms, target, known = claim.terms(model), target_of(claim), []
    if uses("q", proof):
        assert isinstance(target, Guarantee)
        own = target.terms(model)
        rate = own.final_rate if own.rate is None else own.rate
        most = "" if rate is None else rf" \le {_rate_latex(rate)}"
        known.append(f"$q{most}$ be the certificate's exact rate")
    if uses("P", proof) and not terms.norm and terms.method not in ODES:
        known.append(r"$P \succ 0$ be the certificate's matrix, with $\|w\|_P^2 = w^\top P w$")
    return prose.authored(f"Let {', and let '.join(known)}. ") if known else []
