"""Breaking a long formula into rows that fit a page. No format does this well by itself."""

from __future__ import annotations

import re

LINE = 78  # in characters of average width
_SQUEEZE = 1.25  # A row this much too wide is still legible when a renderer scales it down.
_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\\.|\S")
_OPENERS, _CLOSERS = ("{", r"\left", r"\begin"), ("}", r"\right", r"\end")
_INVISIBLE = (r"\left", r"\right", r"\mathit", r"\mathrm", r"\text", r"\operatorname", r"\limits", r"\,")


def width(latex: str) -> float:
    """An estimate, in characters."""
    return _measure(_TOKEN.findall(latex)[::-1])


def _measure(tokens: list[str]) -> float:
    """Measures the tokens up to the end of the current group. They are popped from the end of the list."""
    rows = [[0.0]]
    while tokens and (token := tokens.pop()) != "}" and not token.startswith(r"\end"):
        if token == "&":
            rows[-1].append(2.0)
        elif token == "\\\\":
            rows.append([0.0])
        else:
            rows[-1][-1] += _token_width(token, tokens)
    columns = range(max(map(len, rows)))
    return sum(max(row[column] for row in rows if column < len(row)) for column in columns)


def _token_width(token: str, rest: list[str]) -> float:
    def argument() -> float:
        return _token_width(rest.pop(), rest) if rest else 0.0

    if token == "{" or token.startswith(r"\begin"):
        return _measure(rest) + 2 * (token != "{")
    if token == r"\frac":
        return max(argument(), argument()) + 0.5
    if token in "^_":
        return 0.75 * argument()
    if token in _INVISIBLE:
        return 0.2
    return 2.3 if token in "+-=" else 2.5 if token in (r"\sin", r"\cos", r"\exp", r"\log", r"\sum") else 1.0


def _terms(latex: str) -> list[str]:
    """Splits the formula before each sign that is outside all groups."""
    depth, cuts = 0, [0]
    for match in _TOKEN.finditer(latex):
        token = re.sub(r"\{\w+\}", "", match[0])
        depth += (token in _OPENERS) - (token in _CLOSERS)
        if depth == 0 and token in "+-" and latex[: match.start()].rstrip()[-1:] not in ("", "(", "=", ","):
            cuts.append(match.start())
    return [latex[start:stop].strip() for start, stop in zip(cuts, [*cuts[1:], None])]


def broken(latex: str, limit: float, most: int) -> list[str] | None:
    """At most `most` rows of about `limit` characters, or None if there is no such way."""
    if len(latex) > 12 * LINE * most:
        return None
    terms: list[str] = []
    for term in _terms(latex):
        # Brackets that do not stretch may open on one row and close on another.
        terms += _terms(term.replace(r"\left(", "(").replace(r"\right)", ")")) if width(term) > limit else [term]
    rows, used = [terms[0]], width(terms[0])
    for term in terms[1:]:
        used += width(term)
        if used <= limit:
            rows[-1] += f" {term}"
        else:
            rows.append(term)
            used = width(term) + 2
    return rows if len(rows) <= most and max(map(width, rows)) <= _SQUEEZE * limit else None


def equation(left: str, *sides: str, most: int = 4, indent: float | None = None) -> list[tuple[str, str]]:
    """Rows for left = side = ..., leaving out each side that cannot be made to fit. `left` takes `indent`."""
    limit = max(LINE - (width(left) if indent is None else indent) - 2, LINE / 3)
    rows: list[tuple[str, str]] = []
    for first, *rest in filter(None, (broken(side, limit, most) for side in sides)):
        if len(rows) == 1 and not rest and width(f"{rows[0][1]} = {first}") <= limit:
            rows[0] = left, f"{rows[0][1]} = {first}"
        else:
            rows += [("" if rows else left, f"= {first}"), *(("", rf"\quad {{}} {row}") for row in rest)]
    return rows
