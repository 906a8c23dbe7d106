"""The inequalities behind a claim, as a reader would write them. The checker has each in the form M >= bound N."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flint import fmpq

from certify.algebra.rounding import Direction
from certify.checker.checker import Accepted, Fact
from certify.conditions.contraction import CallWithin, Contracts
from certify.conditions.curvature import Curvature, Dominance, HessianBound
from certify.conditions.faces import FaceStep
from certify.conditions.fields import JacobianBound
from certify.conditions.minty import Minty, Preconditioned, TangentComonotone
from certify.conditions.odes import AgdaMatrix, AgdaNorm, Decay
from certify.conditions.pairs import Band, Disc
from certify.conditions.proximal import ProximalRate
from certify.conditions.scalar import AtLeast
from certify.model.model import Model
from certify.report import prose
from certify.report.content import regions
from certify.report.document import Inline, Line, Math, joined
from certify.report.linebreaks import LINE, width
from certify.results.analysis import Analysis

_RULES = {
    "order": "matrix order",
    "curvature": "a bound on the curvature",
    "deviation": "a bound on the Jacobian's deviation",
    "structure": "the way that the objective is composed",
    "entries": "entry bounds",
    "subdivision": "subdivision into boxes",
    "sos": "sums of squares",
}
_MOST_OF_A_FORM = 2  # A proof by faces may have hundreds.
_STEP_JACOBIAN = "$D$ is the Jacobian of one step"
_AGDA_MATRIX = (
    r"$M$ is symmetric, with blocks $M_{xx} = A + sA^2/2 + s^2 (ABB^\top + BB^\top A)/4$, "
    r"$M_{xy} = s(AB + BC)/2 + s^2 (A^2 B + BC^2)/4$ and $M_{yy} = C + sC^2/2 + s^2 (B^\top BC + CB^\top B)/4$"
)
_AGDA_NORM = r"$P$ has diagonal blocks $I$ and off-diagonal blocks $sB/2$ and $sB^\top/2$"
_DECAY = r"$-F^\top Q F$ is the derivative of $F^\top P F/2$ along the ODE that models the method at step $s$"
# These define the symbols of the conditions that are printed as the checker has them.
GLOSSES: dict[type, str] = {AgdaMatrix: _AGDA_MATRIX, AgdaNorm: _AGDA_NORM, Decay: _DECAY, FaceStep: _STEP_JACOBIAN}


class Hypothesis(NamedTuple):
    latex: str
    where: str = ""  # defines its own symbols; with mathematics between $ signs


def rules(analysis: Analysis, facts: Iterable[Fact], brief: bool = False) -> str:
    keys = {key for fact in facts for key in fact.lemmas}
    proofs = [lemma.proof for lemma in analysis.certificate.lemmas if (lemma.condition, lemma.region) in keys]
    tags = sorted({str(proof.__struct_config__.tag) for proof in proofs})
    if brief:
        return ", ".join(_RULES[tag] if tag in ("sos", "order") else tag for tag in tags)
    return " and ".join(_RULES.get(tag, tag) for tag in tags)


def lines(analysis: Analysis, item: Accepted) -> list[Line]:
    """Gives a line for each hypothesis, with its set and the rule that proves it."""
    model, sets = analysis.model, regions.Sets(analysis.model)
    ordered = sorted(item.facts, key=lambda fact: (fact.bound, fact.strict))
    strongest = {(fact.condition, fact.region): fact for fact in ordered}
    groups: dict[object, list[Fact]] = {}
    for fact in dict.fromkeys(strongest[fact.condition, fact.region] for fact in item.facts):
        apart_from_side = tuple((name, value) for name, value in vars(fact.condition).items() if name != "side")
        groups.setdefault((type(fact.condition), repr(apart_from_side), fact.region), []).append(fact)
    seen, found, glossed = Counter[type](), list[Line](), set[str]()
    for facts in groups.values():
        seen[kind := type(facts[0].condition)] += 1
        if seen[kind] <= _MOST_OF_A_FORM:
            stated = _together(model, facts, sets)
            line = [*joined(([Math(one.latex)] for one in stated), " and "), " on ", *sets.name(facts[0].region)]
            where = [text for text in dict.fromkeys(one.where for one in stated) if text and text not in glossed]
            glossed.update(where)
            line += [f", by {rule}." if (rule := rules(analysis, facts)) else "."]
            found.append([*line, *sets.new_centres(), *prose.authored(f" Here {'; '.join(where)}." * bool(where))])
    if hidden := sum(max(count - _MOST_OF_A_FORM, 0) for count in seen.values()):
        found.append([f"{hidden} more of these forms."])
    return found


def _together(model: Model, facts: Sequence[Fact], sets: regions.Sets) -> list[Hypothesis]:
    """The two sides of one condition, as one inequality where they make one."""
    condition, stated = facts[0].condition, [hypothesis(model, fact, sets) for fact in facts]
    if len(facts) != 2 or facts[0].bound != facts[1].bound:
        return stated
    most = _number(-facts[0].bound, "up")
    if type(condition) is HessianBound:
        return [Hypothesis(rf"\|J\| \le {most}")]
    if type(condition) is Band:
        weights, centre = (", ".join(map(prose.exact, pair)) for pair in (condition.weights, condition.centre))
        where = f"$U$ and $N$ multiply the two players' variables by $({weights})$ and by $({centre})$"
        along = r" \text{ along the simplices}" * bool(condition.simplices)
        if condition.weights == (1, 1) and not any(condition.centre):
            return [Hypothesis(rf"\|J\| \le {most}{along}")]
        return [Hypothesis(rf"\|U (J - N) U\| \le {most}{along}", where)]
    if type(condition) in (Curvature, Dominance) and facts[0].strict == facts[1].strict:
        return [Hypothesis(f"{stated[0].latex.split()[0]}, {stated[1].latex}", stated[0].where)]
    return stated


def hypothesis(model: Model, fact: Fact, sets: regions.Sets) -> Hypothesis:
    condition, bound = fact.condition, fact.bound
    match condition:
        case Contracts(method, norm):
            return _contraction(1 - bound / condition.bound_for(fmpq(0)), norm is not None, _STEP_JACOBIAN)
        case ProximalRate(eta, damping, norm):
            jacobian = (
                rf"I - \lambda J (\eta I + J)^{{-1}}$ at ${_setting('eta', eta)}$, ${_setting('lambda', damping)}"
            )
            return _contraction(-bound, norm is not None, f"$D = {jacobian}$")
        case CallWithin(method, _, norm, center, reach) if bound >= 0:
            where = f"$h$ is a point at which {method.family.title} calls $F$ in its step from $z$"
            where += ", and this bound keeps it where no projection acts" if model.problem.constraints else ""
            length = rf"\|{sets.offset('h', center)}\|{'' if norm is None else '_P'}"
            return Hypothesis(rf"{length} \le {_number(reach, 'up')}", where)
        case JacobianBound():
            return Hypothesis(rf"\|J\| \le {_number(-bound, 'up')}")
        case Disc(step):
            return Hypothesis(rf"\|I - tJ\|^2 \le {_number(1 - step * bound, 'up', 10)}", f"${_setting('t', step)}$")
        case Minty(center, offset):
            margin = (
                f" + {_number(-offset, 'down', 2)}" if offset < 0 else f" - {_number(offset, 'up', 2)}" * (offset > 0)
            )
            latex = (
                rf"\langle F(z), {sets.offset('z', center)} \rangle \ge {_number(bound, 'down')}\,\|F(z)\|^2{margin}"
            )
            return Hypothesis(latex)
        case TangentComonotone(r):
            plain = as_checked(model, fact)
            below = r"as $(J - K)^\top (J - K) \succeq 0$, the same then holds with $J^\top J$ in the brackets"
            return Hypothesis(plain.latex, f"${_setting('r', r)}$ and $K$ is a constant matrix; {below}")
        case Preconditioned():
            where = (
                r"$N$ is a constant matrix near $J^{-1}$. So $NF$ is strongly monotone on the box. At the centre its "
                "length is at most half the distance to the boundary, so the box holds exactly one zero of $F$"
            )
            return Hypothesis(as_checked(model, fact).latex, where)
    return as_checked(model, fact)


def _contraction(rate: fmpq, has_norm: bool, where: str) -> Hypothesis:
    most = _number(rate, "up", 10)
    return Hypothesis(rf"D^\top P D \preceq {most}\,P" if has_norm else rf"\|D\|^2 \le {most}", where)


def as_checked(model: Model, fact: Fact, bound: str | None = None) -> Hypothesis:
    """States the fact as the provers had it. `bound` is LaTeX for the bound, which is otherwise rounded."""
    condition = fact.condition
    latex, where = condition.inequality(model.ring)[1], GLOSSES.get(type(condition), "")
    if isinstance(condition, AtLeast):
        value = regions.in_coordinates(model, condition.value)
        is_short = value is not None and width(value) < LINE / 2
        latex, where = (rf"{value} \geq #", "") if is_short else (latex, "$g$ is a part of the problem's formula")
    if fact.strict:
        latex = latex.replace(r"\succeq #\,I", r"\succ #\,I").replace(r"\geq #", "> #")
    latex = latex.replace(r"#\,I", "0") if fact.bound == 0 else latex
    body, _, setting = latex.replace("#", bound or _number(fact.bound, "down")).partition(r"\ (")
    setting, _, after = setting.rpartition(")")
    return Hypothesis(f"{body}{after}".strip(), " and ".join(filter(None, [setting and f"${setting}$", where])))


def stacked(latex: str) -> str:
    """Sets each fraction upright, since a factor follows."""
    return re.sub(r"([0-9]+)/([0-9]+)", r"\\frac{\1}{\2}", latex)


def _number(value: fmpq, direction: Direction, digits: int = 7) -> str:
    return stacked(prose.rounded(value, direction, digits))


def _setting(name: str, value: fmpq) -> str:
    return prose.equals(prose.symbol(name), value)


def inline(analysis: Analysis, item: Accepted, most: int) -> list[Inline]:
    """Gives the first few hypotheses as running text."""
    found = lines(analysis, item)
    if len(found) > most:
        found[most:] = [[f"The certificate holds {len(found) - most} more of these inequalities."]]
    return joined(found, " ")
