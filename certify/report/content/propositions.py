"""All claims but the theorem and the brackets, as numbered propositions. Claims of one kind share one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from string import ascii_lowercase

from certify.checker.checker import Accepted
from certify.checker.claim import Claim, Guarantee, Terms
from certify.checker.theorems.bound import Bound
from certify.model.model import Model
from certify.report import prose, wording
from certify.report.content import hypotheses
from certify.report.content.notation import uses
from certify.report.content.regions import norm_sentence
from certify.report.document import Block, Inline, Items, Line, Mark, Paragraph, Proposition, Ref, Strong
from certify.results.analysis import Analysis
from certify.results.records import target_of

Part = list[Accepted]
_MOST_PARTS, _MOST_PLACES, _MOST_HYPOTHESES, _LONG_PASSAGE = 8, 8, 3, 300
_MOST_TITLES = 3  # LaTeX cannot break the heading of a proposition
_PLACE = re.compile(r"\b(?:at|near|of) \([-0-9.e+, ]+\)")


def _sentence(model: Model, claim: Claim) -> str:
    return with_tuples(model, claim.describe(model))


def with_tuples(model: Model, text: str) -> str:
    """Writes each point as a tuple, in place of its named coordinates."""
    values = model.format_point([0] * model.size)
    pattern = "(\\S+?)".join(map(re.escape, re.split(r"(?<== )0", values))) + r"(?=[.,;:)]?(?: |$)|\)[.,;:])"

    def as_tuple(match: re.Match[str]) -> str:
        entries = match.groups()
        return f"({', '.join(entries if len(entries) == model.size else [*entries[:-1], '...', entries[-1]])})"

    text = re.sub(rf"\b{pattern}", as_tuple, text)
    return re.sub(r"\((\([^()]*\))\)", r"\1", text)


def statement(model: Model, claim: Claim) -> list[Inline]:
    return prose.sentence(_sentence(model, claim))


def kind_name(claim: Claim) -> str:
    return str(claim.__struct_config__.tag).replace("-", " ")


class Propositions:
    """Each has lettered parts. Claims that differ only in the point that they are about share a part."""

    def __init__(self, analysis: Analysis, lead: Accepted | None = None) -> None:
        self._analysis, self._lead = analysis, lead
        claims = [g.accepted for g in analysis.guarantees]
        claims += [item for item in analysis.other_claims if not isinstance(item.claim, Bound)]
        kinds: dict[type, dict[object, Part]] = {}
        for item in (item for item in claims if item is not lead):
            kind = type(target_of(item.claim))
            kinds.setdefault(kind, {}).setdefault(self._likeness(item.claim), []).append(item)
        self._groups = [list(parts.values()) for parts in kinds.values()]
        self.shown = [part[0] for parts in self._groups for part in parts[:_MOST_PARTS]]

    def _terms(self, claim: Claim) -> Terms | None:
        return claim.terms(self._analysis.model) if isinstance(claim, Guarantee) else None

    def _likeness(self, claim: Claim) -> object:
        text, terms = _sentence(self._analysis.model, claim), self._terms(claim)
        pattern = _PLACE.sub("", text) if len(_PLACE.findall(text)) == 1 else text
        return pattern, claim.argument(), terms and (terms.norm, terms.assumes)

    def _title(self, item: Accepted) -> str:
        for guarantee in self._analysis.guarantees:
            if guarantee.accepted is item:
                return wording.method_name(guarantee)
        return kind_name(item.claim)

    def reference(self, item: Accepted) -> tuple[Inline, ...]:
        if item is self._lead:
            return ("Theorem",)
        return next(
            ("Prop. ", Ref(number), ascii_lowercase[place] if len(parts) > 1 and place < _MOST_PARTS else "")
            for number, parts in enumerate(self._groups, 1)
            for place, part in enumerate(parts)
            if item in part
        )

    def blocks(self) -> list[Block]:
        found: list[Block] = []
        first_use: dict[str, int] = {}
        for number, parts in enumerate(self._groups, 1):
            titles = dict.fromkeys(self._title(part[0]) for part in parts)
            title = ", ".join(titles) if len(titles) <= _MOST_TITLES else "several methods"
            proof = _proof([part[0].claim.argument() for part in parts[:_MOST_PARTS]], number, first_use)
            if isinstance(parts[0][0].claim, Guarantee) and uses("q", proof):
                proof = [*prose.authored("Let $q$ be the rate. "), *proof]
            if verified := hypotheses.inline(self._analysis, parts[0][0], _MOST_HYPOTHESES):
                proof = [*proof, Strong("Verified for (a):" if len(parts) > 1 else "Verified:"), " ", *verified]
            found.append(Proposition(number, title, self._body(parts), [proof]))
        return found

    def _body(self, parts: Sequence[Part]) -> list[Block]:
        lines = list(map(self._part, parts[:_MOST_PARTS]))
        if len(lines) == 1:
            return [Paragraph(lines[0])]
        more = sum(map(len, parts[_MOST_PARTS:]))
        rest = [Paragraph([f"The certificate holds {more} more."])] if more else []
        return [Items(lines, [f"({letter})" for letter in ascii_lowercase[: len(lines)]]), *rest]

    def _part(self, part: Part) -> Line:
        model, terms = self._analysis.model, self._terms(part[0].claim)
        line = statement(model, part[0].claim)
        sentences = list(dict.fromkeys(_sentence(model, item.claim) for item in part))
        if places := [place.replace("of ", "about ") for text in sentences[1:] for place in _PLACE.findall(text)]:
            more = f", and for {len(places) - _MOST_PLACES} more" * (len(places) > _MOST_PLACES)
            line += [" ", *prose.sentence(f"likewise {', '.join(places[:_MOST_PLACES])}{more}")]
        if terms and terms.norm:
            line += [" ", *norm_sentence(terms.norm)]
        for text in terms.assumes if terms else ():
            line += [" ", Mark("assumed"), " ", *prose.sentence(text)]
        return line


def _proof(arguments: Sequence[str], number: int, first_use: dict[str, int]) -> Line:
    """One proof for all parts. The opening and the ending that they share are given once."""
    parts: dict[tuple[str, ...], list[str]] = {}
    for letter, argument in zip(ascii_lowercase, arguments):
        parts.setdefault(tuple(re.split(r"(?<=[a-z$)]\.) (?=[A-Z$])", argument.strip())), []).append(letter)
    first = next(iter(parts))
    if len(parts) == 1:
        return _passage(first, number, first_use)
    start = _shared(list(parts))
    end = _shared([sentences[start:][::-1] for sentences in parts])
    line = _passage(first[:start], number, first_use)
    for sentences, letters in parts.items():
        if own := sentences[start : len(sentences) - end]:
            line += [Strong(f"For ({', '.join(letters)}):"), " ", *_passage(own, number, first_use)]
    return line + ([Strong("In each case:"), " ", *_passage(first[-end:], number, first_use)] if end else [])


def _shared(sequences: Sequence[Sequence[str]]) -> int:
    """The length of their common beginning."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*sequences))))


def _passage(sentences: Sequence[str], number: int, first_use: dict[str, int]) -> list[Inline]:
    """A long run of sentences that an earlier proof holds word for word is cited instead."""
    line: list[Inline] = []
    for source, group in groupby(sentences, lambda sentence: first_use.setdefault(sentence, number)):
        text = " ".join(group)
        if source == number or len(text) < _LONG_PASSAGE:
            line += [*prose.authored(text), " "]
        else:
            line += [f"{'Continue' if line else 'Argue'} as in the proof of Proposition ", Ref(source), ". "]
    return line
