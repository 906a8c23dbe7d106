"""PDF through Typst, which needs no TeX, no network and no Typst package."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from importlib.resources import files
from importlib.util import find_spec
from typing import Any, assert_never

from certify.errors import InputError
from certify.report import document as d


def require_typst() -> None:
    if not (find_spec("typst") and find_spec("tex2typst")):
        raise InputError('a PDF needs the extra `pdf`: run pip install ".[pdf]" in the checkout, or write .tex')


def render(document: d.Document) -> bytes:
    import typst

    title = _string(d.one_line(document.title))
    style = files(__package__).joinpath("page.typ").read_text("utf-8")
    blocks = _blocks(document, document.blocks)
    body = "\n\n".join([f"#set document(title: {title}, date: none)", f"#headline({title})", *blocks])
    source = "\n\n".join([style, *_stand_ins(body), body])
    inputs: Any = {f"{picture.name}.svg": picture.draw("svg") for picture in document.pictures}
    # Typst's own fonts give the same pages everywhere. Other scripts need the system's.
    return typst.compile(inputs | {"main.typ": source.encode()}, ignore_system_fonts=source.isascii())


def _stand_ins(text: str) -> list[str]:
    """Typst would leave a blank where no font has a character. Its code point is shown instead, as in LaTeX."""
    import typst

    characters = sorted(character for character in set(text) if not character.isascii())
    fonts = typst.Fonts() if characters else None

    def missing(some: list[str]) -> list[str]:
        try:
            # An archival PDF must have every glyph, so only there is a missing one an error.
            source = f"#set document(date: datetime(year: 2000, month: 1, day: 1))\n#{_string(' '.join(some))}"
            typst.compile(source.encode(), font_paths=fonts or [], pdf_standards="a-2b")
        except typst.TypstError:
            return some if len(some) == 1 else missing(some[: len(some) // 2]) + missing(some[len(some) // 2 :])
        return []

    lacking = missing(characters) if characters else []
    if lacking:
        warnings.warn(
            f"no installed font has {''.join(lacking[:10])!r}, so the PDF shows such characters by their code points. "
            "Install a font for that script, such as one of the Noto family, or write .html",
            stacklevel=2,
        )
    return [f'#show {_string(character)}: box("(U+{ord(character):04X})")' for character in lacking]


def _string(text: str) -> str:
    """Inside a string literal, nothing is markup."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _math(latex: str) -> str:
    from tex2typst import tex2typst

    # Typst leaves no gap between a case and its condition.
    latex = re.sub(r"\\begin\{cases\}.*?\\end\{cases\}", lambda cases: cases[0].replace("&", r"& \quad "), latex)
    converted = tex2typst(latex, frac_to_slash=False)
    converted = re.sub(r"\bin\(", "in (", converted)  # A call would have to end in the same kind of bracket.
    # The converter puts spaces around a bar, and Typst would keep them.
    return re.sub(r'bar\.v\.double|(?<!\S)\|(?![")])', r'class("normal", \g<0>)', converted).strip()


def _inline(part: d.Inline) -> str:
    match part:
        case str():
            return f"#{_string(d.one_line(part))};"
        case d.Math(latex):
            return f"${_math(latex)}$"
        case d.Code(text):
            return f"#raw({_string(d.one_line(text))});"
        case d.Strong(text):
            return f"#strong({_string(d.one_line(text))});"
        case d.Mark(kind):
            return f"#marks.{kind};"
        case d.Ref(number):
            return f"#link(<proposition-{number}>)[{number}];"
    assert_never(part)


def _line(line: d.Line) -> str:
    return "".join(map(_inline, line))


def _blocks(document: d.Document, blocks: Sequence[d.Block]) -> Iterator[str]:
    """A paragraph that leads into a formula or a list stays on its page."""
    for block, following in zip(blocks, [*blocks[1:], None]):
        leads = isinstance(block, d.Paragraph) and isinstance(following, d.Display | d.Items)
        yield f"#block(width: 100%, sticky: true)[{_block(document, block)}]" if leads else _block(document, block)


def _block(document: d.Document, block: d.Block) -> str:
    match block:
        case d.Heading(text):
            return f"#heading({_string(text)})"
        case d.Paragraph(line):
            return f"#par[{_line(line)}]"
        case d.Display():
            return f"#fit($ {_math(block.latex)} $)"
        case d.Items(lines, labels) if labels:
            return f"#labelled({', '.join(f'{_string(name)}, [{_line(line)}]' for name, line in zip(labels, lines))})"
        case d.Items(lines):
            return f"#list({', '.join(f'[{_line(line)}]' for line in lines)})"
        case d.Table(header, rows):
            head, *body = (f"({''.join(f'[{_line(cell)}], ' for cell in row)})" for row in (header, *rows))
            return f"#ruled({head}, {', '.join(body)})"
        case d.Verdict(lines, proved):
            return f"#verdict({str(proved).lower()})[{''.join(f'#par[{_line(line)}]' for line in lines)}]"
        case d.Proposition(number, title, parts, paragraphs, kind):
            head = f"#block(sticky: true, above: 1.4em)[*{kind} {number}* #{_string(f'({title})')}]"
            stated, proof = _blocks(document, parts), "\n\n".join(map(_line, paragraphs))
            return "\n\n".join([f"{head} <{kind.lower()}-{number}>", *stated, f"_Proof._ {proof}#h(1fr)$square$"])
        case d.Picture(name, title, caption):
            label = d.Strong(f"{document.picture_label(block)}. {title}.")
            return f"#picture({_string(f'{name}.svg')}, {_string(title)})[{_line([label, ' ', *caption])}]"
        case d.Listing(text):
            return f"#raw({_string(text)}, block: true)"
        case d.Bibtex():
            return ""  # The list of references says the same to a reader.
    assert_never(block)
