"""LaTeX for an expression as it was typed, straight from its tree."""

from __future__ import annotations

import re
import unicodedata

from certify.problem.syntax import Binary, Call, Compare, Index, Name, Negate, Node, Number, Sum, Transpose

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_GREEK = frozenset(
    re.findall(
        r"\w+",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
        "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    )
)
_OPERATORS = {name: "\\" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log")}
_OPERATORS |= {"atan": r"\arctan", "trace": r"\operatorname{tr}"}
_COMPARISONS = {"<": "<", ">": ">", "<=": r"\le", ">=": r"\ge"}


def expression_latex(node: Node) -> str:
    """The result is for math mode, and has no delimiters."""
    return _typeset(node)[0]


def name_latex(name: str) -> str:
    """Greek by name, with trailing digits or what follows `_` as a subscript. Nothing else becomes a command."""
    match = re.fullmatch(r"([^\W_]+?)(?:_([^\W_]+)|([0-9]+))", name)
    return f"{_word(match[1])}_{{{_word(match[2] or match[3])}}}" if match else _word(name)


def _word(word: str) -> str:
    if len(word) == 1 and (letter := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(word, ""))):
        spelt = letter[2].replace("LAMDA", "LAMBDA").lower()
        spelt = spelt.title() if letter[1] == "CAPITAL" else spelt
        word = spelt if spelt in _GREEK else word
    if word in _GREEK:
        return "\\" + word
    if re.fullmatch(r"[A-Za-z]|[0-9]+", word):
        return word
    escaped = re.sub(r"\W", "", word).replace("_", r"\_")
    return rf"\mathit{{{escaped}}}" if word.isascii() else rf"\text{{{escaped}}}"


def _bracket(latex: str) -> str:
    return rf"\left({latex}\right)"


def _at_least(binding: int, node: Node) -> str:
    latex, own = _typeset(node)
    return latex if own >= binding else _bracket(latex)


def _typeset(node: Node) -> tuple[str, int]:
    """The LaTeX, and how tightly it binds."""
    match node:
        case Number(value):
            digits, _, exponent = (node.text or str(value)).lower().partition("e")
            return (rf"{digits} \cdot 10^{{{int(exponent)}}}", _PRODUCT) if exponent else (digits, _ATOM)
        case Name(name):
            return name_latex(name), _ATOM
        case Negate(operand):
            return "-" + _unsigned(_PRODUCT, operand), _PRODUCT
        case Sum((first, *rest)):
            terms = [
                f" - {_unsigned(_PRODUCT, t.operand)}" if isinstance(t, Negate) else f" + {_unsigned(_PRODUCT, t)}"
                for t in rest
            ]
            return _at_least(_PRODUCT, first) + "".join(terms), _SUM
        case Binary("/", left, right):
            return rf"\frac{{{expression_latex(left)}}}{{{expression_latex(right)}}}", _POWER
        case Binary("^", left, right):
            return f"{_at_least(_ATOM, left)}^{{{expression_latex(right)}}}", _POWER
        case Binary(operator, left, right):
            second = _unsigned(_POWER, right)
            # Juxtaposition is `*`, so the matrix product needs a sign of its own.
            sign = r" \cdot " if operator == "@" else r" \times " if re.match(r"[0-9.]|\\frac", second) else r" \, "
            return _at_least(_PRODUCT, left) + sign + second, _PRODUCT
        case Transpose(operand):
            return rf"{_at_least(_ATOM, operand)}^{{\top}}", _POWER
        case Index(operand, indices):
            base = _at_least(_ATOM, operand)
            return f"{f'{{{base}}}' if '_' in base else base}_{{{','.join(map(_subscript, indices))}}}", _ATOM
        case Compare(operator, left, right):
            return f"{expression_latex(left)} {_COMPARISONS[operator]} {expression_latex(right)}", _SUM
        case Call(name, arguments):
            axis = [] if node.axis is None else [rf"\text{{axis}} = {node.axis}"]
            return _call(name, [*map(expression_latex, arguments), *axis])
    raise TypeError(node)


def _unsigned(binding: int, node: Node) -> str:
    latex = _at_least(binding, node)
    return _bracket(latex) if latex.startswith("-") else latex


def _subscript(index: int | slice) -> str:
    if isinstance(index, int):
        return str(index)
    return ":".join("" if end is None else str(end) for end in (index.start, index.stop, index.step)).removesuffix(":")


def _call(name: str, arguments: list[str]) -> tuple[str, int]:
    match name:
        case "sqrt":
            return rf"\sqrt{{{arguments[0]}}}", _POWER
        case "abs":
            return rf"\left|{arguments[0]}\right|", _ATOM
        case "sumsq":
            return rf"\left\|{arguments[0]}\right\|^{{2}}", _POWER
        case "piecewise":
            conditions = [*arguments[1::2], r"\text{otherwise}"]
            rows = r" \\ ".join(f"{value} & {condition}" for value, condition in zip(arguments[::2], conditions))
            return rf"\begin{{cases}} {rows} \end{{cases}}", _SUM
    head = _OPERATORS.get(name) or name_latex(name).replace(r"\mathit", r"\operatorname", 1)
    return head + _bracket(", ".join(arguments)), _ATOM
