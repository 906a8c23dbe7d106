"""Definitions of the symbols that claims share. A report gives each once, before the first passage that uses it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass

from certify.model.model import Model
from certify.report import prose
from certify.report.document import Block, Display, Math, Paragraph

# A pattern that finds the symbol, and its definition. One may use those above it.
_CALCULUS = (
    ("J", "the matrix $J$ is the Jacobian of $F$"),
    (r"\\operatorname\{sym\}", r"we write $\operatorname{sym}$ for the mean of a matrix and its transpose"),
    (
        r"\\(succ|prec)",
        r"between matrices, $\succeq$ means that the difference is positive semidefinite, and $\succ$ that it is "
        "positive definite",
    ),
    (r"(?<!\\)\|", r"the size $|v|$ is the modulus of a number, or the norm of a vector"),
    (r"\bd[Fz]\b", "between two points, $dz$ is the change in $z$ and $dF$ the change in $F$"),
    ("k < T", "in a bound, $T$ is any number of steps"),
    (r"E\\,", "the expectation over the minibatches is $E$"),
    (r"W(?! *=)", r"we put $W = \eta I + J$"),
)
_OF_AN_OBJECTIVE = (
    ("[ABC]", r"the Hessian's blocks are $A = \nabla^2_{xx} L$, $B = \nabla^2_{xy} L$ and $C = -\nabla^2_{yy} L$"),
    (
        r"S_\{?[xy]",
        r"for a number $\eta > 0$, the Schur expressions are $S_x = A + B (\eta I + C)^{-1} B^\top$ and "
        r"$S_y = C + B^\top (\eta I + A)^{-1} B$",
    ),
    (
        r"L_\{?\\eta",
        r"the saddle envelope is $L_\eta(x, y) = \min_u \max_v L(u, v) + \eta(\|u - x\|^2 - \|v - y\|^2)/2$",
    ),
)
_CONSTANTS = (
    (r"\\rho", r"weak convexity-concavity with the constant $\rho$ means $J + J^\top \succeq -2\rho I$"),
    (r"\\beta(?!_)", r"the number $\beta$ is a Lipschitz constant of $F$"),
)
_DOMINANCE = r"\\alpha", r"interaction dominance with the constant $\alpha$ means $S_x, S_y \succeq \alpha I$"
_FIELD_DOMINANCE = (
    r"\\alpha",
    r"dominance with the constant $\alpha$ means $\operatorname{sym} (\eta I + J)^{-1} \preceq I/(\eta + \alpha)$",
)


def formulas_in(thing: object) -> Iterator[str]:
    """All the mathematics in some blocks or lines."""
    if isinstance(thing, Math | Display):
        yield re.sub(r"\\(text|mathit)\{[^{}]*\}", "", thing.latex)
    elif isinstance(thing, list | tuple):
        for part in thing:
            yield from formulas_in(part)
    elif is_dataclass(thing):
        yield from formulas_in([getattr(thing, field.name) for field in fields(thing)])


def uses(pattern: str, thing: object) -> bool:
    """A letter does not count where it is part of a command's name."""
    text = " ".join(formulas_in(thing))
    return bool(re.search(pattern, text if r"\\" in pattern else re.sub(r"\\[A-Za-z]+", " ", text)))


class Notation:
    def __init__(self, model: Model) -> None:
        self._model = model
        own = (*_OF_AN_OBJECTIVE, *_CONSTANTS, _DOMINANCE) if model.has_objective else (*_CONSTANTS, _FIELD_DOMINANCE)
        self._undefined = [*_CALCULUS, *own]

    def leave_out(self, symbol: Math) -> None:
        """Drops the definition of a symbol that a theorem defines itself."""
        self._undefined = [entry for entry in self._undefined if not uses(entry[0], symbol)]

    def needed_by(self, blocks: Iterable[Block], opening: str = "", constants: bool = True) -> list[Block]:
        """A paragraph with the definitions that these blocks need, and that have not been given yet.

        Without `constants`, the Greek letters in the blocks are the problem's own.
        """
        used: list[object] = list(blocks)
        needed: list[tuple[str, str]] = []
        for entry in reversed(self._undefined):
            if uses(entry[0], used) and (constants or entry in (*_CALCULUS, *_OF_AN_OBJECTIVE)):
                needed.insert(0, entry)
                used.append(prose.authored(entry[1]))
        self._undefined = [entry for entry in self._undefined if entry not in needed]
        text = " ".join([opening, *(f"{text[0].upper()}{text[1:]}." for _, text in needed)]).strip()
        return [Paragraph(prose.authored(text))] if text else []

    def basics(self, own_names: Iterable[str]) -> str:
        """What every report uses. `own_names` are the problem's, as LaTeX."""
        model, problem = self._model, self._model.problem
        sides = [[variable.name for variable in side] for side in (problem.min, problem.max)]
        text = ""
        if clashes := [f"${name}$" for name in own_names]:
            verb = "refers" if len(clashes) == 1 else "refer"
            text = f"From here on, {', '.join(clashes)} no longer {verb} to the problem's formulas. "
        text += "Write $z = (x, y)$"
        if sides != [["x"], ["y"]]:
            groups = ("min", "max") if model.has_objective else ("first group of", "second group of")
            text += ", where $x$ holds the {} variables and $y$ the {} variables".format(*groups)
        text += r", and $F = (\nabla_x L, -\nabla_y L)$. " if model.has_objective else ". "
        text += "Norms are Euclidean, and $I$ is the identity. "
        if problem.constraints:
            text += (
                r"A point $z^* \in Z$ is stationary (a KKT point) if "
                r"$\langle F(z^*), z - z^* \rangle \ge 0$ for all $z \in Z$"
            )
        else:
            text += "A point $z^*$ is stationary if $F(z^*) = 0$"
        text += ", with some subgradient at each kink. Derivatives leave the kinks out." if model.kinks else "."
        return text
