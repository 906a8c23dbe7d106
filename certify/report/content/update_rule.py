"""A method's update rule, typeset from the same lines that the checker and the stepper read."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from certify.checker.claim import Claim, Failure, Guarantee
from certify.checker.theorems.stability_spectrum import Spectral
from certify.derivation import expression_latex, name_latex
from certify.methods.method import CUSTOM, Method
from certify.model.model import Model
from certify.problem.references import children
from certify.problem.syntax import Binary, Call, Name, Negate, Node, Number, Sum
from certify.report import prose
from certify.report.document import Block, Display, Inline, Line, Math, Paragraph, joined
from certify.report.linebreaks import LINE, broken, width
from certify.results.request import ODES

_SETTING_WORDS = {
    "step": "step size",
    "step_max": "max player's step size",
    "eta": "proximal parameter",
    "lambda": "damping",
    "gamma": "max player's damping",
    "momentum": "momentum",
    "inner_steps": "number of ascent steps",
}
_ORACLES = {
    "prox": r"$\operatorname{prox}(u, \eta)$ is the point $w$ that is stationary for $F(w) + \eta(w - u)$",
    "diag": r"$\operatorname{diag}(a, b)$ multiplies the min variables by $a$ and the max variables by $b$",
    "players": r"$\operatorname{players}(u, v)$ takes its min variables from $u$ and its max variables from $v$",
    "part": "$[u]_x$ and $[u]_y$ are the min and the max variables of $u$",
    "square": r"$\operatorname{square}$ acts on each entry",
    "rescale": r"$\operatorname{rescale}(m, v, e) = m/(\sqrt{v} + e)$, entry by entry",
    "mirror": (
        r"$\operatorname{mirror}(z, g, s)$ minimises $s \langle g, u \rangle$ plus a distance from $z$ over feasible "
        r"$u$: the KL divergence on each simplex, and half the squared distance elsewhere. It takes in any entropy "
        "terms, which $F$ then leaves out"
    ),
}
_PROJECTION = r"$\Pi$ is the projection onto $Z$"
_PROXIMAL_MAP = r"$\Pi(u, t)$ is the proximal map at step $t$ of constraints and kinks, which $F$ omits"
_MOST_LINES = 12
_IN_FULL = {
    "gda": "gradient descent-ascent",
    "agda": "alternating gradient descent-ascent",
    "ogda": "optimistic gradient descent-ascent",
    "egm": "the extragradient method",
    "feg": "the fast extragradient method",
    "ppm": "the proximal point method",
    "ppm-one-sided": "the proximal point method",
}
_ODE_FORMULAS = {
    "gda-ode": r"GDA ODE: $\dot z = -(I + sJ/2) F$.",
    "ppm-ode": r"PPM ODE: $\dot z = -(I - sJ/2) F$.",
    "agda-ode": r"AGDA ODE: $\dot z = -(I + sH/2) F$, where $H$ has the rows of blocks $(A, B)$ and $(B^\top, C)$.",
}


def method_of(model: Model, claim: Claim) -> Method | None:
    """The discrete method that a claim is about, if there is one."""
    if isinstance(claim, Failure):
        return claim.subject()
    if isinstance(claim, Spectral):
        return claim.rule
    if isinstance(claim, Guarantee) and (terms := claim.terms(model)).method not in ODES:
        return Method.of(terms.method, terms.parameters, model.problem)
    return None


def ode_lines(names: Collection[str]) -> list[Line]:
    """The continuous-time models among the methods with these names."""
    return [prose.authored(text) for name, text in _ODE_FORMULAS.items() if name in names]


def _named(method: Method) -> str:
    title, in_full = method.family.title, _IN_FULL.get(method.name)
    if method.name == "egm" and method.value("lambda") != 1:
        in_full = "the extragradient method, damped as in EG+"
    return title[0].upper() + title[1:] + (f" ({in_full})" if in_full else "")


def settings(method: Method) -> list[Inline]:
    """An example is "step size s = 0.1, damping lambda = 1"."""
    symbols = {parameter.name: parameter.symbol for parameter in method.family.parameters}
    parts: list[Line] = []
    for name, value in method.parameters.items():
        word = "" if method.name == CUSTOM else _SETTING_WORDS.get(name, "")
        if name in symbols:
            parts.append([f"{word} " * bool(word), Math(f"{name_latex(symbols[name])} = {prose.exact(value)}")])
    return joined([joined(parts[:-1]), parts[-1]], " and ") if len(parts) > 1 else joined(parts)


class UpdateRule:
    """Projections that do nothing on this problem are left out."""

    def __init__(self, model: Model, method: Method) -> None:
        self._model, self._method, self._oracles = model, method, set[str]()
        self._vectors = {"z", *dict(method.rule.memory), *dict(method.rule.update)}
        self._memory = [f"{name_latex(name)} = {self._latex(node)}" for name, node in method.rule.memory]
        self._lines = _with_repeats([self._assignment(name, node) for name, node in method.rule.update])

    def blocks(self) -> list[Block]:
        """Gives the rule in full, with its settings."""
        method, own = self._method, self._model.problem.method
        name = own.name.strip() if method.name == CUSTOM and own else ""
        title = f"The method “{name}”" if name else _named(method)
        values = settings(method)
        opening: list[Inline] = [title, *([", with ", *values, ","] if values else []), " starts from "]
        opening += [Math("z = z_0"), *self._memory_line(), ". Each step sets", ", in order," * (len(self._lines) > 1)]
        closing = r"Here $z_k$ is $z$ after $k$ steps" + "".join(f"; {text}" for text in self.definitions()) + "."
        if method.memory:
            closing += " The state is $z$ together with the memory."
        if method.batch:
            closing += f" Each call of $F$ uses a fresh minibatch of {method.batch} rows, drawn with replacement."
        return [Paragraph(opening), Display(self._rows()), Paragraph(prose.authored(closing))]

    def line(self) -> Line:
        """Gives the rule in brief, for a list of methods."""
        lines = joined(([Math(" ".join(line))] for line in self._lines[:_MOST_LINES]), "; ")
        return [f"{_named(self._method)}: ", *lines, *self._memory_line(), "."]

    def definitions(self) -> list[str]:
        texts = _ORACLES | {"Pi": _PROXIMAL_MAP if self._model.kinks else _PROJECTION}
        return [text for name, text in texts.items() if name in self._oracles]

    def _memory_line(self) -> list[Inline]:
        values = joined([Math(latex)] for latex in self._memory)
        return [", with the memory at first ", *values] if values else []

    def _rows(self) -> list[tuple[str, str]]:
        whole = r", \qquad ".join(" ".join(line) for line in self._lines)
        if width(whole) < LINE:
            return [("", whole + "." * (not whole.endswith(")}")))]
        rows: list[tuple[str, str]] = []
        for left, right in self._lines[:_MOST_LINES]:
            first, *rest = broken(right, LINE - 8, _MOST_LINES) or [r"\leftarrow \text{(see the certificate)}"]
            rows += [(left, first), *(("", rf"\quad {{}} {row}") for row in rest)]
        more = len(self._lines) - _MOST_LINES
        return rows + [("", rf"\text{{and {more} more lines, which are in the certificate}}")] * (more > 0)

    def _assignment(self, name: str, node: Node) -> tuple[str, str]:
        if isinstance(node, Call) and node.function == "players" and Name(name) in node.arguments:
            moved = 1 - node.arguments.index(Name(name))
            self._oracles.add("part")
            side, value = "xy"[moved], self._latex(node.arguments[moved])
            return side if name == "z" else f"[{name_latex(name)}]_{side}", rf"\leftarrow [{value}]_{side}"
        return name_latex(name), rf"\leftarrow {self._latex(node)}"

    def _latex(self, node: Node) -> str:
        return expression_latex(self._plain(node))

    def _plain(self, node: Node) -> Node:
        match node:
            case Binary("*", Number(value) as zero, _) if not value:
                return zero
            case Binary(_, left, right):
                return replace(node, left=self._plain(left), right=self._plain(right))
            case Negate(operand):
                return Negate(self._plain(operand))
            case Sum(terms):
                return Sum(tuple(map(self._plain, terms)))
            case Call("project", (point, *_)) if not (self._model.kinks or self._model.problem.constraints):
                return self._plain(point)
            case Call(function, arguments):
                if function == "project":
                    function, arguments = "Pi", arguments if self._model.kinks else arguments[:1]
                function = "diag" if function == "players" and not self._is_vector(node) else function
                self._oracles.add(function)
                return Call(function, tuple(map(self._plain, arguments)))
        return node

    def _is_vector(self, node: Node) -> bool:
        return node.name in self._vectors if isinstance(node, Name) else any(map(self._is_vector, children(node)))


def _with_repeats(lines: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Lines that end the rule by repeating, as inner steps do, are given once."""
    for length in (1, 2):
        last, times = list(lines[-length:]), 1
        while len(lines) >= (times + 1) * length and list(lines[-(times + 1) * length : -times * length]) == last:
            times += 1
        if times > 1:
            note = f"{times} times" if length == 1 else f"these two, {times} times"
            return [*lines[: -times * length], *last[:-1], (last[-1][0], rf"{last[-1][1]} \quad \text{{({note})}}")]
    return list(lines)
