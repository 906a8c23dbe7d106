"""LaTeX for pdflatex: a whole document, or a fragment to \\input."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import assert_never

from certify.derivation import name_latex
from certify.report import document as d

_PACKAGES = r"\usepackage{amsmath,amssymb,booktabs,graphicx}"
_PREAMBLE = rf"""\documentclass[10pt]{{article}}
\usepackage[T1]{{fontenc}}
\usepackage{{lmodern}}
\usepackage[a4paper,hmargin=25mm,vmargin=21mm]{{geometry}}
{_PACKAGES}
\setlength{{\parindent}}{{0pt}}
\setlength{{\parskip}}{{5pt plus 1pt}}
\setlength{{\topsep}}{{0pt}}
\setlength{{\partopsep}}{{0pt}}
\renewcommand{{\topfraction}}{{0.5}}
\renewcommand{{\textfraction}}{{0.05}}
\renewcommand{{\floatpagefraction}}{{0.45}}
\begin{{document}}"""
# \certifyfit shrinks a formula or a table only if it is wider than the line, which the host document decides.
_SETUP = r"""\begingroup
\sloppy
\csname @beginparpenalty\endcsname=10000
\providecommand{\certifyfit}[1]{\sbox0{#1}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi}
\ifcsname proposition\endcsname\else\newtheorem{proposition}{Proposition}\fi
\ifcsname theorem\endcsname\else\newtheorem{theorem}{Theorem}\fi"""
_MARKS = {
    "proved": r"\mbox{$\checkmark$\,\textsf{\textbf{proved}}}",
    "refuted": r"\mbox{$\times$\,\textsf{\textbf{refuted}}}",
    "assumed": r"\fbox{\textsf{ASSUMED}}",
    "observed": r"\mbox{$\circ$\,\textit{observed, not proved}}",
    "undecided": r"\textit{undecided}",
}
_SPECIAL = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_SYMBOLS = {"≤": r"\le", "≥": r"\ge", "−": "-", "×": r"\times", "∞": r"\infty", "→": r"\to", "≈": r"\approx"}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_ROWS_ON_A_PAGE = 40


def render(document: d.Document, fragment: bool = False) -> str:
    writer = _Writer(document, fragment)
    body = [_SETUP, *map(writer.block, document.blocks), r"\par\endgroup"]
    if fragment:
        parts = [f"% Needs {_PACKAGES}", rf"\section{{{_text(document.title)}}}", *body]
    else:
        title = rf"\begin{{center}}\LARGE\bfseries {_text(document.title)}\end{{center}}"
        parts = [_PREAMBLE, title, *body, r"\end{document}"]
    return "\n\n".join(parts) + "\n"


def _beyond_ascii(character: str) -> str:
    """pdflatex stops at a character that it has no glyph for, so such a one is given by its code point."""
    base, *accents = list(unicodedata.normalize("NFD", character))
    accented = base.isascii() and ord(character) < 0x180 and all(accent in _ACCENTS for accent in accents)
    if accented or character in "ßæÆøØłŁœŒ–—‘’“”…°±§²³·":
        return character
    latex = _SYMBOLS.get(character) or name_latex(character)
    return rf"\ensuremath{{{latex}}}" if re.fullmatch(r"\\[A-Za-z]+|-", latex) else f"(U+{ord(character):04X})"


def _encodable(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", lambda match: _beyond_ascii(match[0]), text)


def _text(text: str) -> str:
    escaped = "".join(_SPECIAL.get(character, character) for character in d.one_line(text))
    return _encodable(re.sub(r"([-,'])(?=\1)", r"\1{}", escaped))  # A doubled one would be a ligature.


@dataclass(frozen=True)
class _Writer:
    document: d.Document
    fragment: bool

    def inline(self, part: d.Inline) -> str:
        match part:
            case str():
                return _text(part)
            case d.Math(latex):
                return f"${_encodable(latex)}$"
            case d.Code(text):
                return rf"\texttt{{{_text(text)}}}"
            case d.Strong(text):
                return rf"\textbf{{{_text(text)}}}"
            case d.Mark(kind):
                return _MARKS[kind]
            case d.Ref(number):
                # Alone, the numbers are known, and one run of pdflatex is enough.
                return rf"\ref{{{self.label(number)}}}" if self.fragment else str(number)
        assert_never(part)

    def label(self, name: int | str) -> str:
        return f"certify:{self.document.key}:{name}"

    def line(self, line: d.Line) -> str:
        return "".join(map(self.inline, line))

    def block(self, block: d.Block) -> str:
        match block:
            case d.Heading(text):
                return rf"\subsection*{{{_text(text)}}}"
            case d.Paragraph(line):
                return self.line(line)
            case d.Display():
                return _centred(rf"$\displaystyle {_encodable(block.latex)}$")
            case d.Items(lines, labels):
                starts = [rf"\item[{_text(label)}] " for label in labels] or [r"\item "] * len(lines)
                items = "\n".join(start + self.line(line) for start, line in zip(starts, lines))
                return f"\\begin{{itemize}}\\raggedright\\setlength{{\\itemsep}}{{0pt}}\n{items}\n\\end{{itemize}}"
            case d.Table(header, rows):
                starts_ = range(0, len(rows), _ROWS_ON_A_PAGE)
                return "\n\n".join(self.table(d.Table(header, rows[at : at + _ROWS_ON_A_PAGE])) for at in starts_)
            case d.Verdict(lines):
                body = "\\par\\smallskip\n".join(map(self.line, lines))
                box = rf"\parbox{{\dimexpr\linewidth-2\fboxsep-2\fboxrule}}{{{body}}}"
                return rf"{{\setlength{{\fboxsep}}{{7pt}}\noindent\fbox{{{box}}}\par}}\medskip"
            case d.Proposition(number, title, parts, paragraphs, kind):
                body = "\n\n".join(map(self.block, parts))
                proof = "\n\n".join(map(self.line, paragraphs))
                label = self.label(number if kind == "Proposition" else "theorem")
                below = r"\leavevmode" if isinstance(parts[0], d.Items) else ""
                return (
                    rf"\begin{{{kind.lower()}}}[{_text(title)}]\label{{{label}}}\upshape{below}"
                    f"\n{body}\n\\end{{{kind.lower()}}}\n"
                    rf"\noindent\textit{{Proof.}} {proof}\nobreak\hfill$\square$"
                )
            case d.Picture(name, title, caption):
                return (
                    "\\begin{figure}[htbp]\n\\centering\n"
                    f"\\includegraphics[width=\\linewidth]{{{self.document.picture_path(block, 'pdf')}}}\n"
                    rf"\caption[{_text(title)}]{{\textbf{{{_text(title)}.}} {self.line(caption)}}}"
                    f"\\label{{{self.label(name)}}}\n\\end{{figure}}"
                )
            case d.Listing(text):
                rows_ = r" \\ ".join(map(_text, text.splitlines()))
                return _centred(rf"\ttfamily\small\begin{{tabular}}{{@{{}}l@{{}}}}{rows_}\end{{tabular}}")
            case d.Bibtex(text):
                return "\n".join(f"% {row}".rstrip() for row in ["For a .bib file:", *text.splitlines()])
        assert_never(block)

    def table(self, table: d.Table) -> str:
        head, *rows = (" & ".join(map(self.line, row)) + r" \\" for row in (table.header, *table.rows))
        start = rf"\small\begin{{tabular}}{{@{{}}{'l' * len(table.header)}@{{}}}}"
        return _centred("\n".join([start, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]))


def _centred(body: str) -> str:
    return f"\\begin{{center}}\\certifyfit{{{body}}}\\end{{center}}"
