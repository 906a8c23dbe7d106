"""Sentences and numbers as the parts of a line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby

from flint import fmpq

from certify.algebra.rounding import Direction, decimal
from certify.report.document import Inline, Math
from certify.report.wording import exact_number

_GREEK = "alpha|beta|gamma|delta|eta|kappa|lambda|mu|rho|Phi"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_OPERATORS = "exp|inf|max(?=_)|min(?=_)"
_NAME = rf"(?:{_GREEK}|{_OPERATORS}|(?<=\()prox|[A-Za-z])(?![A-Za-z])"
_ATOM = rf"(?:{_NAME}(?:_(?:{_GREEK}|max|[A-Za-z0-9])(?![A-Za-z]))?[*']?|{_NUMBER}|[|)\]])"
_FORMULA = re.compile(rf"(?:(?>{_ATOM})(?:\^-?(?:[0-9]+|[A-Za-z](?![A-Za-z])))?|[-+/(\[=<>,]|\.\.\.)+")
_TELLING = re.compile(rf"{_GREEK}|[=<>^_|*]|[0-9]|\b[B-HJ-Zb-z]\b")
_ENTRY = rf"(?:-?{_NUMBER}(?:/[0-9]+)?|\.\.\.)"
_TUPLE = re.compile(rf"([(\[]{_ENTRY}(?:, {_ENTRY})+[)\]])")
_LONGEST_TUPLE = 40  # characters
_SYMBOLS = {"step": "s", "minty": "r", "comonotone": "r_c", "agda": r"\mu", "agda_decay": r"\nu"}
_RELATIONS = ("=", "<", ">", "<=", ">=")


def authored(text: str) -> list[Inline]:
    """Our own sentences, with mathematics between $ signs."""
    return [Math(_uniform(part)) if place % 2 else part for place, part in enumerate(text.split("$")) if part]


def _uniform(latex: str) -> str:
    """Writes transposes and the norms of vectors in one way, however a theorem writes them."""
    return re.sub(r"(?<!\\)\|([zF][^|]*)\|", r"\\|\1\\|", re.sub(r"\^T(?![A-Za-z])", r"^\\top ", latex))


def typeset(sentence: str) -> list[Inline]:
    """A plain sentence such as "PPM at eta = 40 converges", with its formulas set as mathematics."""
    line: list[Inline] = []
    for place, part in enumerate(_TUPLE.split(sentence)):
        if place % 2:
            # A formula does not break at its commas, so a long tuple stays text.
            line.append(Math(_latex(part)) if len(part) <= _LONGEST_TUPLE else re.sub("(?<!e)-", "−", part))
        else:
            line += [" " * part.startswith(" "), *_typeset_words(part), " " * (part.endswith(" ") and part != " ")]
    return [part for part in line if part != ""]


def _typeset_words(sentence: str) -> list[Inline]:
    sentence = sentence.replace("step_max =", "s_max =").replace("beta1 =", "beta_1 =").replace("beta2 =", "beta_2 =")
    sentence = re.sub(r"\b(eta|lambda|gamma|r) (?=[0-9])", r"\1 = ", sentence)
    words, line = re.sub(r"\b(with|at|and) step (?:= )?(?=[0-9])", r"\1 s = ", sentence).split(), list[Inline]()
    for is_formula, places in groupby(range(len(words)), lambda place: _is_formula(words, place)):
        run = " ".join(words[place] for place in places)
        # TeX does not break a formula at a comma, so each part stands alone.
        for part in re.split(r"(?<=[,;:.]) ", run) if is_formula else [run]:
            body = part if part.endswith("...") else part.rstrip(",;:.")
            line += (
                [" ", Math(_latex(body)), part[len(body) :]] if is_formula and _TELLING.search(body) else [" ", part]
            )
    return line[1:]


def _is_formula(words: Sequence[str], place: int) -> bool:
    if words[place] in ("a", "A"):
        return any(word in _RELATIONS for word in words[max(place - 1, 0) : place + 2])
    return bool(_FORMULA.fullmatch(words[place].rstrip(",;:.")))


def _latex(formula: str) -> str:
    formula = re.sub(r"([0-9.]+e[-+]?[0-9]+)\^", r"(\1)^", re.sub(r"\^(-?\w+)", r"^{\1}", formula))
    formula = re.sub(rf"(?<![\w.]){_NUMBER}", lambda match: scientific(match[0]), formula)
    formula = re.sub(rf"(?<![A-Za-z])({_GREEK}|{_OPERATORS})(?![A-Za-z])", r"\\\1 ", formula)
    for plain, latex in (("<=", r"\le "), (">=", r"\ge "), ("*", "^*"), ("...", r"\ldots ")):
        formula = formula.replace(plain, latex)
    formula = formula.replace(" _", "_").replace("_max", r"_{\mathit{max}}").replace("prox", r"\operatorname{prox}")
    return re.sub(r"(\S)\^\*\^", r"{\1^*}^", re.sub(r"\|([zF][^|]*)\|", r"\\|\1\\|", formula)).strip()


def sentence(text: str) -> list[Inline]:
    """Adds a full stop, and a capital unless the text opens with a name."""
    line = typeset(text.rstrip(".") + ".")
    if isinstance(first := line[0], str) and re.match(r"[a-z-]+( |$)", first):
        line[0] = first[0].upper() + first[1:]
    return line


def scientific(text: str) -> str:
    digits, _, exponent = text.partition("e")
    if not exponent:
        return digits
    power = f"10^{{{int(exponent)}}}"
    return digits[:-1] + power if digits in ("1", "-1") else rf"{digits} \cdot {power}"


def rounded(value: fmpq, direction: Direction, digits: int = 7) -> str:
    """LaTeX: exact if that is short, else rounded in `direction`."""
    text = decimal(value, direction, digits)
    return str(value) if value.height_bits() <= 14 and len(text) > digits else scientific(text)


def exact(value: fmpq) -> str:
    return scientific(exact_number(value) or str(value))


def equals(name: str, value: fmpq) -> str:
    """LaTeX for a setting, which has no safe side: exact, or said to be approximate."""
    is_short = len(exact_number(value) or "?" * 99) <= 12
    return f"{name} = {exact(value)}" if is_short else rf"{name} \approx {rounded(value, 'nearest')}"


def is_cut_short(values: Sequence[fmpq]) -> bool:
    return len(values) > 3 and (len(values) > 8 or sum(len(rounded(v, "nearest")) for v in values) > 40)


def point(name: str, values: Sequence[fmpq], digits: int = 7) -> str:
    """LaTeX for name = (...), cut short in many dimensions."""
    if len(values) > 3 and not any(values):
        return f"{name} = 0"
    shown = [*values[:2], values[-1]] if is_cut_short(values) else values
    is_exact = all(rounded(value, "down", digits) == rounded(value, "up", digits) for value in shown)
    texts = [rounded(value, "nearest", digits) for value in shown]
    texts[2:2] = [r"\ldots"] * (len(shown) < len(values))
    relation = "=" if is_exact else r"\approx"
    return f"{name} {relation} ({', '.join(texts)})"


def printed_point(values: Sequence[fmpq], digits: int = 7) -> tuple[str, fmpq]:
    """LaTeX for a tuple of decimals, and at least its distance from the point."""
    texts = [decimal(value, "nearest", digits) for value in values]
    error = sum((abs(fmpq(*Fraction(text).as_integer_ratio()) - value) for text, value in zip(texts, values)), fmpq(0))
    return f"({', '.join(map(scientific, texts))})", error


def symbol(name: str) -> str:
    """LaTeX for the name of one of our own quantities or parameters."""
    if name in _SYMBOLS:
        return _SYMBOLS[name]
    return _latex(name) if _FORMULA.fullmatch(name) else r"\text{" + name.replace("_", " ") + "}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
