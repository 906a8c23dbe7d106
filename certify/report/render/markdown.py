"""Markdown with tables and $ mathematics, as GitHub and Jupyter read it."""

from __future__ import annotations

import re
from typing import assert_never

from certify.report import document as d

_MARKS = {
    "proved": "**✓ proved**",
    "refuted": "**✗ refuted**",
    "assumed": "**⚠ ASSUMED**",
    "observed": "*○ observed, not proved*",
    "undecided": "*? undecided*",
}
# Markdown would read these before the mathematics is typeset.
_IN_MATH = {
    r"\|": r"\Vert ",
    "|": r"\vert ",
    r"\,": " ",
    r"\{": r"\lbrace ",
    r"\}": r"\rbrace ",
    "*": r"{\ast}",
    "<": " < ",
    "\\\\": "\\\\",
}


def render(document: d.Document) -> str:
    title = [f"# {_text(document.title)}"] if document.title else []
    return "\n\n".join([*title, *(_block(document, block) for block in document.blocks)]) + "\n"


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#$&|~])", r"\\\1", d.one_line(text))


def _math(latex: str) -> str:
    return re.sub(" +", " ", re.sub(r"\\.|[|*<]", lambda match: _IN_MATH.get(match[0], match[0]), latex)).strip()


def _inline(part: d.Inline) -> str:
    match part:
        case str():
            return _text(part)
        case d.Math(latex):
            return f"${_math(latex)}$"
        case d.Code(text):
            return f"`{d.one_line(text)}`" if "`" not in text else _text(text)
        case d.Strong(text):
            return f"**{_text(text)}**"
        case d.Mark(kind):
            return _MARKS[kind]
        case d.Ref(number):
            return str(number)
    assert_never(part)


def _line(line: d.Line) -> str:
    return "".join(map(_inline, line))


def _block(document: d.Document, block: d.Block) -> str:
    match block:
        case d.Heading(text):
            return f"## {_text(text)}"
        case d.Paragraph(line):
            return _line(line)
        case d.Display():
            return f"$$\n{_math(block.latex)}\n$$"
        case d.Items(lines, labels):
            starts = [f"- {_text(label)} " for label in labels] or ["- "] * len(lines)
            return "\n".join(start + _line(line) for start, line in zip(starts, lines))
        case d.Table(header, rows):
            cells = [list(map(_line, header)), ["---"] * len(header), *(list(map(_line, row)) for row in rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        case d.Verdict(lines):
            return "\n>\n".join(f"> {_line(line)}" for line in lines)
        case d.Proposition(number, title, body, paragraphs, kind):
            parts = [f"### {kind} {number} ({_text(title)})", *(_block(document, part) for part in body)]
            proof = "\n\n".join(map(_line, paragraphs))
            return "\n\n".join([*parts, f"*Proof.* {proof} ∎"])
        case d.Picture(_, title, caption):
            image = f"![{_text(title)}]({document.picture_path(block, 'svg')})"
            return f"{image}\n\n**{document.picture_label(block)}. {_text(title)}.** {_line(caption)}"
        case d.Listing(text):
            return f"```\n{text}\n```"
        case d.Bibtex(text):
            return f"```bibtex\n{text}\n```"
    assert_never(block)
