"""The named constants: what each means, the table of their brackets, and what their witnesses refute."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from certify.checker.theorems.bound import Bound
from certify.checker.witness import Chord, Witness
from certify.conditions.odes import AgdaMatrix, AgdaNorm, Decay
from certify.conditions.quantities import QUANTITIES
from certify.model.model import Model
from certify.report import prose, wording
from certify.report.content.hypotheses import GLOSSES, rules
from certify.report.document import Block, Inline, Items, Line, Mark, Math, Paragraph, Table
from certify.report.linebreaks import LINE, width
from certify.results.analysis import Analysis

TITLES = {
    "rho": "weak convexity-concavity",
    "beta": "smoothness",
    "alpha_x": "interaction dominance in x",
    "alpha_y": "interaction dominance in y",
    "alpha": "interaction dominance",
    "agda": "the AGDA condition",
    "agda_decay": "decay along the AGDA ODE",
    "comonotone": "the comonotonicity constant",
    "minty": "the weak Minty constant",
}
_MEANINGS = {
    "rho": r"A, C \succeq -\rho I",
    "beta": r"\|J\| \le \beta",
    "alpha_x": r"S_x \succeq \alpha_x I",
    "alpha_y": r"S_y \succeq \alpha_y I",
    "alpha": r"S_x, S_y \succeq \alpha I",
    "agda": r"M \succeq \mu I",
    "agda_decay": r"Q \succeq \nu P",
    "comonotone": r"\operatorname{sym} J + r_c J^\top J \succeq 0",
    "minty": r"\langle F(z), z - z^* \rangle \ge -r \|F(z)\|^2",
}
_FIELD_MEANINGS = {"rho": r"\operatorname{sym} J \succeq -\rho I"} | {
    name: rf"\operatorname{{sym}} (\eta I + J)^{{-1}} \preceq I/(\eta + \{name})"
    for name in ("alpha", "alpha_x", "alpha_y")
}
_SYMBOLS = {"agda": GLOSSES[AgdaMatrix], "agda_decay": f"{GLOSSES[AgdaNorm]}, and {GLOSSES[Decay]}"}


def meaning(model: Model, quantity: str) -> str:
    return (_MEANINGS if model.has_objective else _MEANINGS | _FIELD_MEANINGS)[quantity]


def definition(model: Model, claim: Bound) -> str:
    """The constant's definition and its bracket, with mathematics between $ signs."""
    name, parameter = claim.quantity, QUANTITIES[claim.quantity].parameter
    text = f"Fix ${prose.symbol(parameter)} = {prose.exact(claim.parameter)}$. " if parameter else ""
    if parameter == "eta":
        definite = (
            r"$\eta I + A$ and $\eta I + C$ are" if model.has_objective else r"$\eta I + \operatorname{sym} J$ is"
        )
        text += f"{'Suppose that' if claim.lower is None else 'Then'} {definite} positive definite on $R$. "
    best = "greatest" if QUANTITIES[name].sign > 0 else "least nonnegative" if name == "comonotone" else "least"
    text += f"Let ${prose.symbol(name)}$ be the {best} number such that ${meaning(model, name)}$ at every $z$ in $R$"
    text += ", for every value of the parameters" * bool(model.problem.ranges)
    return text + (f", where {_SYMBOLS[name]}" if name in _SYMBOLS else "") + f". Then ${bracket_latex(claim)}$."


def argument(claim: Bound) -> str:
    if type(claim) is not Bound:
        return claim.argument()
    proved, witnessed = _sides(claim)
    text = f"The inequalities listed below hold at every point of $R$, so ${proved}$. " * bool(proved)
    reason = f"One place in $R$, the witness below, gives ${witnessed}$."
    return (text + reason * bool(witnessed)).strip()


def _sides(claim: Bound) -> tuple[str, str]:
    """LaTeX for the side of the bracket that holds throughout, and for the witness's. A missing one is empty."""
    lower = "" if claim.lower is None else bracket_latex(replace(claim, upper=None))
    upper = "" if claim.upper is None else bracket_latex(replace(claim, lower=None))
    return (lower, upper) if QUANTITIES[claim.quantity].sign > 0 else (upper, lower)


def witness_sentence(model: Model, claim: Bound) -> str:
    """What the witness shows, with mathematics between $ signs. It is empty if no side rests on one."""
    if claim.witness is None or not (side := _sides(claim)[1]):
        return ""
    beyond = side.replace(r" \le ", " > ").replace(r" \ge ", " < ")
    place = "Somewhere on the witness," if isinstance(claim.witness, Chord) else "At the witness"
    inequality = meaning(model, claim.quantity)
    return f"{place} {witness_text(claim.witness)}, the inequality ${inequality}$ fails for every ${beyond}$."


def witness_text(witness: Witness | Chord, digits: int = 7) -> str:
    point = f"${prose.point('z', witness.point, digits)}$"
    return f"a segment with midpoint {point}" if isinstance(witness, Chord) else point


def setting(claim: Bound) -> list[Inline]:
    values = wording.bound_settings(claim).items()
    return [part for name, value in values for part in (" at ", Math(prose.equals(prose.symbol(name), value)))]


def bracket_latex(claim: Bound) -> str:
    name = prose.symbol(claim.quantity)
    lower = None if claim.lower is None else prose.rounded(claim.lower, "down")
    upper = None if claim.upper is None else prose.rounded(claim.upper, "up")
    if lower and upper:
        return f"{name} = {lower}" if lower == upper else rf"{lower} \le {name} \le {upper}"
    return rf"{name} \ge {lower}" if lower else rf"{name} \le {upper}" if upper else name


def table(analysis: Analysis) -> list[Block]:
    rows: list[list[Line]] = []
    has_alpha = _is_known(analysis, "alpha")
    for item in analysis.accepted:
        if isinstance(claim := item.claim, Bound):
            if not analysis.model.has_objective and claim.quantity in ("alpha_x", "alpha_y") and has_alpha:
                continue  # A field has only one dominance constant.
            stated: list[Inline] = [Math(meaning(analysis.model, claim.quantity)), *setting(claim)]
            witness = _witness_cell(claim.witness) if claim.witness else []
            rows.append([[Math(bracket_latex(claim))], stated, [rules(analysis, item.facts, brief=True)], witness])
    return [Table([["Proved bracket"], ["Inequality"], ["Rule"], ["Witness"]], rows)] if rows else []


def _witness_cell(witness: Witness | Chord) -> Line:
    fits = width(prose.point("z", witness.point, 4)) < LINE / 3
    return prose.authored(witness_text(witness, 4)) if fits else ["in the certificate"]


def brackets(analysis: Analysis) -> list[Block]:
    if not (blocks := table(analysis)):
        return []
    text = (
        "Each constant is the best for which its inequality holds at every point of $R$. The rule proves one side of "
        "the bracket, and rigorous evaluation at the witness proves the other."
    )
    text += "".join(
        f" For ${prose.symbol(name)}$, {words}." for name, words in _SYMBOLS.items() if _is_known(analysis, name)
    )
    text += r" No convergence claim rests on the AGDA condition, $M \succ 0$." * _is_known(analysis, "agda")
    smoothness, modulus = analysis.envelope
    if smoothness is not None:
        text += r" Wherever the proximal point lies in $R$, the saddle envelope $L_\eta$ has smoothness at most "
        text += f"${prose.rounded(smoothness, 'up', 5)}$"
        strength = modulus and f" and is strongly convex-concave with modulus ${prose.rounded(modulus, 'down', 5)}$"
        text += f"{strength or ''}."
    unknown = [f"${prose.symbol(name)}$" for name in ("rho", "beta", "alpha") if not _is_known(analysis, name)]
    text += f" The certificate says nothing of {', '.join(unknown)}." if unknown else ""
    return [Paragraph(prose.authored(text)), *blocks]


def _is_known(analysis: Analysis, name: str) -> bool:
    return any(claim.quantity == name for claim in analysis.claims_of(Bound))


def refutations(analysis: Analysis) -> list[Block]:
    lines = [[Mark("refuted"), " ", *line] for line in _refuted(analysis)]
    closing = "A refuted condition rules out the theorems that need it on all of $R$. It does not prove divergence."
    return [Items(lines), Paragraph(prose.authored(closing))] if lines else []


def _refuted(analysis: Analysis) -> Iterator[Line]:
    model, claims = analysis.model, {name: bound.claim for name, bound in analysis.bounds.items()}
    if not model.has_objective:
        return
    rho = claims["rho"]
    if rho.witness and rho.lower is not None and rho.lower > 0:
        where = f"{'somewhere on' if isinstance(rho.witness, Chord) else 'at'} {witness_text(rho.witness)}"
        least = prose.rounded(-rho.lower, "up")
        yield prose.authored(f"Convexity-concavity: {where}, the curvature of $A$ or $C$ is at most ${least}$.")
    conditions = {
        "alpha_x": ("Dominance in $x$", "$S_x$"),
        "alpha_y": ("Dominance in $y$", "$S_y$"),
        "alpha": ("Dominance", "$S_x$ or $S_y$"),
        "agda": (r"$M \succ 0$", "$M$"),
        "agda_decay": ("Decay of the AGDA ODE", "$P^{-1} Q$"),
    }
    failing = [n for n in conditions if claims[n].witness and (upper := claims[n].upper) is not None and upper <= 0]
    for name in failing:
        claim, (subject, matrix) = claims[name], conditions[name]
        if name == "alpha" and {"alpha_x", "alpha_y"} & set(failing):
            continue
        assert claim.witness
        where, most = prose.point("z", claim.witness.point), prose.rounded(claim.upper, "up")
        text = f": at ${where}$, {matrix} has an eigenvalue of at most ${most}$."
        if (name == "alpha_x" and model.n > model.m) or (name == "alpha_y" and model.m > model.n):
            text += " This side has more variables than the other, so some direction gets no help from interaction."
        yield [*prose.authored(subject), *setting(claim), *prose.authored(text)]
