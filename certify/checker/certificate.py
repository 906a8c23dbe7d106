"""The certificate file: reading, writing and rechecking it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from flint import fmpq, fmpz

from certify.checker.checker import Accepted, Checker
from certify.checker.claim import Claim, Vector
from certify.checker.lemma import Key, Lemma
from certify.checker.rules.rows import data_sums
from certify.errors import InputError, Rejected
from certify.model.model import Model
from certify.output import write_atomically
from certify.problem import Problem

FORMAT = 1
MAX_BYTES = 200_000_000
MAX_DIGITS = 20_000
_PATIENCE = 10  # times the usual limits on writing a problem out; past that, it takes minutes and gigabytes
_RATIONAL = re.compile(r"(-?[0-9]+)(?:/(0*[1-9][0-9]*))?")


class _Header(msgspec.Struct):
    format: int


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    problem: dict[str, Any]
    point: Vector
    claims: list[Any]
    lemmas: list[Lemma]
    region_as_typed: bool = False  # written only where release 0.1.0 read the region differently


@dataclass(frozen=True)
class Certificate:
    """Untrusted until `recheck` returns."""

    problem: Problem
    point: Vector  # in the region, so that no claim is vacuous
    claims: tuple[Claim, ...]
    lemmas: tuple[Lemma, ...]

    @staticmethod
    def of(problem: Problem, point: Vector, accepted: Iterable[Accepted], lemmas: Mapping[Key, Lemma]) -> Certificate:
        """With only the lemmas that these claims use."""
        accepted = list(accepted)
        keys = dict.fromkeys(key for item in accepted for fact in item.facts for key in fact.lemmas)
        return Certificate(problem, point, tuple(item.claim for item in accepted), tuple(lemmas[key] for key in keys))

    def encode(self) -> bytes:
        """JSON, with a line for each claim and each lemma."""

        def lines(items: Iterable[Any]) -> bytes:
            return b",\n".join(msgspec.json.encode(item, enc_hook=_encode_rational) for item in items)

        parts = FORMAT, lines([self.problem.to_dict()]), lines([self.point]), lines(self.claims), lines(self.lemmas)
        mark = b',\n"region_as_typed":true' if _was_read_differently(self.problem) else b""
        return b'{"format":%d,\n"problem":%b,\n"point":%b,\n"claims":[\n%b\n],\n"lemmas":[\n%b\n]%b}\n' % (*parts, mark)

    def save(self, path: str | Path) -> None:
        write_atomically(path, self.encode())

    @staticmethod
    def load(path: str | Path) -> Certificate:
        try:
            with Path(path).open("rb") as file:
                data = file.read(min(Path(path).stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        return Certificate.decode(data)

    @staticmethod
    def decode(data: bytes) -> Certificate:
        from certify.checker.kinds import AnyClaim  # only reading needs every theorem loaded

        if len(data) > MAX_BYTES:
            raise InputError(f"the certificate is larger than the limit of {MAX_BYTES // 10**6} MB")
        try:
            text = data.decode("utf-8-sig")
            version = msgspec.json.decode(text, type=_Header).format
            if version != FORMAT:
                raise InputError(f"the certificate has format {version}; this release reads format {FORMAT}")
            file = msgspec.convert(_current(msgspec.json.decode(text)), _File, dec_hook=_decode_rational)
            claims = msgspec.convert(file.claims, tuple[AnyClaim, ...], dec_hook=_decode_rational)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"not a certificate: {error}") from None
        certificate = Certificate(Problem.from_dict(file.problem), file.point, claims, tuple(file.lemmas))
        if _was_read_differently(certificate.problem) and not file.region_as_typed:
            return _with_current_region(certificate)
        return certificate

    def recheck(self, poll: Callable[[], None] = lambda: None) -> tuple[Model, list[Accepted]]:
        """Raises `Rejected` unless every claim holds. `poll` may stop the work, by raising."""
        if not self.claims:
            raise Rejected("the certificate claims nothing")
        model = Model(self.problem, poll=poll)
        try:
            return self._recheck(model)
        except Rejected:
            # Release 0.1.0 wrote every problem out as polynomials, and its proofs may lean on those.
            if not model.objective.is_expanded or data_sums(model.objective):
                patient = Model(self.problem, _PATIENCE, poll)
                with suppress(Rejected):
                    if patient.objective.is_expanded:
                        return self._recheck(patient)
            raise

    def _recheck(self, model: Model) -> tuple[Model, list[Accepted]]:
        checker, accepted = Checker(model, self.lemmas), []
        if not checker.model.contains(self.point):
            raise Rejected("the point that shows the region to be nonempty lies outside it")
        for number, claim in enumerate(self.claims, 1):
            model.poll()
            try:
                accepted.append(checker.accept(claim))
            except Rejected as reason:
                raise Rejected(f"claim {number} ({claim.__struct_config__.tag}): {reason}") from None
        return checker.model, accepted


def _current(document: dict[str, Any]) -> dict[str, Any]:
    """With the claims of earlier releases restated. Those of today pass through unchanged."""
    from certify.migration import migrated

    try:
        if isinstance(document.get("claims"), list):
            document["claims"] = [migrated(claim, document) for claim in document["claims"]]
    except InputError as error:
        raise Rejected(f"a claim of an earlier release is malformed: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"not a certificate: a claim of an earlier release is malformed ({error!r})") from None
    return document


def _with_current_region(certificate: Certificate) -> Certificate:
    from certify.migration.region import restated

    return restated(certificate)


def _encode_rational(value: Any) -> str:
    return str(fmpq(value))


def _was_read_differently(problem: Problem) -> bool:
    return bool(problem.examined_sets) or problem.keeps_whole_line


def _decode_rational(kind: type, value: Any) -> fmpq:
    match = _RATIONAL.fullmatch(value) if isinstance(value, str) and len(value) <= MAX_DIGITS else None
    if not match:
        raise ValueError(f'Expected a string such as "-3/4", of at most {MAX_DIGITS} characters')
    return fmpq(fmpz(match[1]), fmpz(match[2] or 1))
