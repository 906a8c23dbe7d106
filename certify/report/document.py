"""What a report says, apart from its format. A `str` is always plain text, which each renderer escapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Math:
    latex: str  # needs amsmath and amssymb only, and holds no text of the user's but names


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Mark:
    """How much a statement is worth. Each kind has its own word and shape, so that none depends on colour."""

    kind: Literal["proved", "refuted", "assumed", "observed", "undecided"]


@dataclass(frozen=True)
class Ref:
    """The number of a proposition."""

    number: int


Inline = str | Math | Code | Strong | Mark | Ref
Line = Sequence[Inline]  # never a bare `str`


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Display:
    """Rows of LaTeX, each split where the rows align."""

    rows: Sequence[tuple[str, str]]

    @property
    def latex(self) -> str:
        if len(self.rows) == 1:
            return " ".join(self.rows[0]).strip()
        body = " \\\\\n".join(f"{left} &{right}".strip() for left, right in self.rows)
        return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


@dataclass(frozen=True)
class Items:
    """A list. With no labels, it has bullets."""

    lines: Sequence[Line]
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    header: Sequence[Line]
    rows: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Verdict:
    lines: Sequence[Line]
    proved: bool


@dataclass(frozen=True)
class Proposition:
    number: int
    title: str
    body: Sequence[Block]
    proof: Sequence[Line]  # its paragraphs
    kind: Literal["Proposition", "Theorem"] = "Proposition"  # Each kind has its own numbers.


@dataclass(frozen=True)
class Picture:
    name: str  # of its file, without the suffix
    title: str
    caption: Line
    draw: Callable[[str], bytes]  # from "svg" or "pdf"


@dataclass(frozen=True)
class Listing:
    text: str  # ASCII, in short lines, and never the user's


@dataclass(frozen=True)
class Bibtex:
    text: str


Block = Heading | Paragraph | Display | Items | Table | Verdict | Proposition | Picture | Listing | Bibtex


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    key: str = ""  # the start of the certificate's hash; it names the files that go with the report

    @property
    def pictures(self) -> list[Picture]:
        return [block for block in self.blocks if isinstance(block, Picture)]

    def picture_path(self, picture: Picture, kind: str) -> str:
        return f"figures-{self.key}/{picture.name}.{kind}"

    def picture_label(self, picture: Picture) -> str:
        return f"Figure {self.pictures.index(picture) + 1}"


def joined(lines: Iterable[Line], separator: str = ", ") -> list[Inline]:
    return [part for line in lines for part in (separator, *line)][1:]


def one_line(text: str) -> str:
    """Line breaks and control characters become spaces, since they could end a heading or steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
