"""One HTML file that loads nothing: MathML for the mathematics, and the figures inside it."""

from __future__ import annotations

import re
from base64 import b64encode
from html import escape
from importlib.resources import files
from typing import assert_never

from math_core import LatexToMathML

from certify.report import document as d

_MARKS = {
    "proved": "✓ proved",
    "refuted": "✗ refuted",
    "assumed": "! assumed",
    "observed": "observed, not proved",
    "undecided": "undecided",
}
_SHORT_BRACKETS = re.compile(r"\\left\(((?:(?!\\left|\\right|\\frac|\\sum|\\begin).)*)\\right\)")
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
<h1>{title}</h1>
{body}
</main>
</body>
</html>
"""


def render(document: d.Document) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(_block(document, block) for block in document.blocks)
    return _PAGE.format(title=_text(document.title), style=style, body=body)


def _text(text: str) -> str:
    return escape(d.one_line(text))


def _math(latex: str, display: bool = False) -> str:
    changed = 1
    while changed:  # Browsers set a bracket that may stretch too loosely.
        latex, changed = _SHORT_BRACKETS.subn(r"(\1)", latex)
    return LatexToMathML().convert_with_local_state(latex, displaystyle=display)


def _inline(part: d.Inline) -> str:
    match part:
        case str():
            return _text(part)
        case d.Math(latex):
            return _math(latex)
        case d.Code(text):
            return f"<code>{_text(text)}</code>"
        case d.Strong(text):
            return f"<strong>{_text(text)}</strong>"
        case d.Mark(kind):
            return f'<span class="mark {kind}">{_MARKS[kind]}</span>'
        case d.Ref(number):
            return f'<a href="#proposition-{number}">{number}</a>'
    assert_never(part)


def _line(line: d.Line) -> str:
    html = ""
    for before, part in zip(["", *line], line):
        # A browser may break the line after a formula, which would strand its comma.
        if isinstance(before, d.Math) and isinstance(part, str) and part[:1] in tuple(",.;:)"):
            start = html.rindex("<math")
            html = f'{html[:start]}<span class="together">{html[start:]}{part[0]}</span>{_text(part[1:])}'
        else:
            html += _inline(part)
    return html


def _block(document: d.Document, block: d.Block) -> str:
    match block:
        case d.Heading(text):
            return f"<h2>{_text(text)}</h2>"
        case d.Paragraph(line):
            return f"<p>{_line(line)}</p>"
        case d.Display():
            return f'<div class="wide">{_math(block.latex, display=True)}</div>'
        case d.Items(lines, labels) if labels:
            entries = (f"<dt>{_text(label)}</dt><dd>{_line(line)}</dd>" for label, line in zip(labels, lines))
            return f"<dl>{''.join(entries)}</dl>"
        case d.Items(lines):
            return f"<ul>{''.join(f'<li>{_line(line)}</li>' for line in lines)}</ul>"
        case d.Table(header, rows):
            head = "".join(f"<th>{_line(cell)}</th>" for cell in header)
            body = "\n".join(f"<tr>{''.join(f'<td>{_line(cell)}</td>' for cell in row)}</tr>" for row in rows)
            return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>'
        case d.Verdict(lines, proved):
            body = "".join(f"<p>{_line(line)}</p>" for line in lines)
            return f'<section class="verdict {"yes" if proved else "no"}">{body}</section>'
        case d.Proposition(number, title, parts, paragraphs, kind):
            return (
                f'<section class="proposition" id="{kind.lower()}-{number}">'
                f"<h3>{kind} {number} <span>({_text(title)})</span></h3>"
                f"{''.join(_block(document, part) for part in parts)}"
                f"<p><em>Proof.</em> {'</p><p>'.join(map(_line, paragraphs))}&nbsp;∎</p></section>"
            )
        case d.Picture(_, title, caption, draw):
            source = f"data:image/svg+xml;base64,{b64encode(draw('svg')).decode()}"
            return (
                f'<figure><img alt="{_text(title)}" src="{source}"><figcaption><strong>'
                f"{document.picture_label(block)}. {_text(title)}.</strong> {_line(caption)}</figcaption></figure>"
            )
        case d.Listing(text):
            return f"<pre>{escape(text)}</pre>"
        case d.Bibtex(text):
            return f"<details><summary>BibTeX</summary><pre>{escape(text)}</pre></details>"
    assert_never(block)
