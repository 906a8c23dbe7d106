"""Feeds certify damaged and forged certificates, odd rules and odd problems. Each must get an answer or a refusal."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

from isolation import Failure, isolated, preload, stop_the_clock, use_processor_time

import numpy as np  # isort: skip
from judging import Judge
from odd_rules import judged_rule, odd_rule
from oddities import odd_request
from questions import Question
from tampering import forged, single_claims, tampered

import certify

STORED = Path(__file__).parent.parent / "tests" / "certificates"
VERIFY_LIMIT = 8
VERIFY_SECONDS = 10
QUESTION_SECONDS = 0.3
PROBLEM_SECONDS = 15
FORGERIES_EACH = 20
FAULTS = ("false acceptance", "crash", "hang", "other file opened")


def _display(result: Any) -> None:
    """A result is of no use if it cannot be printed."""
    str(result)
    if hasattr(result, "to_json"):
        json.dumps(result.to_json(), allow_nan=False)


def _verify(path: Path) -> str | Failure:
    opened: list[Any] = []
    use_processor_time()
    sys.addaudithook(lambda event, arguments: opened.append(arguments[0]) if event == "open" else None)
    try:
        outcome, analysis = "accepted", certify.verify(path, time_limit=VERIFY_LIMIT)
    except certify.Unsupported:
        outcome, analysis = "undecided", None
    except (certify.InputError, certify.Rejected) as error:
        outcome, analysis = "rejected" if isinstance(error, certify.Rejected) else "refused", None
    if others := [name for name in map(str, opened) if name != str(path) and not name.endswith((".py", ".pyc"))]:
        return Failure("other file opened", others[0])
    _display(analysis)
    return outcome


def _ask(request: tuple[str, dict[str, Any], dict[str, Any]]) -> str:
    job, keys, options = request
    use_processor_time()
    try:
        result = getattr(certify, job)(certify.Problem.from_dict(keys), **options)
    except certify.InputError:
        return "refused"
    _display(result)
    if (certificate := getattr(result, "certificate", None)) and certificate.claims:
        certify.verify(certify.Certificate.decode(certificate.encode()))
    return "answered"


def _tally(outcomes: Iterable[tuple[str, str | Failure]]) -> Counter[str]:
    counts = Counter[str]()
    for label, outcome in outcomes:
        counts[outcome.kind if isinstance(outcome, Failure) else outcome] += 1
        if isinstance(outcome, Failure):
            print(f"{outcome.kind} in {label}\n    {outcome.detail}", file=sys.stderr, flush=True)
    return counts


def stored_claims(pattern: str) -> list[dict[str, Any]]:
    """Of the stored certificates, which have every kind of claim and of proof: one claim of each shape from each."""
    corpus = {}
    for path in sorted(STORED.glob(pattern)):
        for document in single_claims(certify.Certificate.load(path)):
            [claim] = document["claims"]
            corpus.setdefault((path, claim["kind"], frozenset(claim), claim.get("target", {}).get("kind")), document)
    return list(corpus.values())


def fuzz_certificates(corpus: list[dict[str, Any]], count: int, seed: int, jobs: int, folder: Path) -> Counter[str]:
    """The files that cause a fault are left in the folder."""
    (bait := folder / "bait.csv").write_text("1\n")

    def files() -> Iterable[tuple[Path, str]]:
        for index in range(count):
            original = corpus[index % len(corpus)]
            data, edits = tampered(Random(f"{seed}/{index}"), original, corpus, bait)
            (path := folder / f"{seed}-{index}.json").write_bytes(data)
            yield path, f"{path} ({original['claims'][0]['kind']}): {edits}"

    def outcomes() -> Iterable[tuple[str, str | Failure]]:
        for (path, label), outcome in isolated(lambda item: _verify(item[0]), files(), VERIFY_SECONDS, jobs):
            if not isinstance(outcome, Failure):
                path.unlink()
            yield label, outcome

    counts = _tally(outcomes())
    bait.unlink()
    return counts


def fuzz_problems(count: int, seed: int, jobs: int) -> Counter[str]:
    requests = (odd_request(Random(f"{seed}/{index}"), QUESTION_SECONDS) for index in range(count))
    return _tally((json.dumps(request), end) for request, end in isolated(_ask, requests, PROBLEM_SECONDS, jobs))


def _forgeries(seed: int, index: int) -> list[tuple[str, str | Failure]]:
    """Of the claims that answer one question of the end-to-end audit. What is accepted must hold in its reference."""
    question, outcomes = Question(seed, index), []
    try:
        analysis = certify.check(certify.Problem(**question.keys()), time_limit=1, **question.keywords())
    except certify.InputError:
        return []
    documents = list(single_claims(analysis.certificate)) if analysis.certificate.claims else []
    kinds = (
        "bound",
        "envelope",
        "convex-envelope",
        "ode-basin",
        "ode-everywhere",
    )  # the reference has no view of these
    documents = [one for one in documents if one["claims"][0]["kind"] not in kinds]
    for _ in range(FORGERIES_EACH * bool(documents)):
        data, edit = forged(question.rng, document := question.rng.choice(documents))
        label = f"question {index} ({document['claims'][0]['kind']}): {edit}"
        try:
            verified = certify.verify(certify.Certificate.decode(data))
        except (certify.InputError, certify.Rejected):
            outcomes.append((label, "rejected"))
            continue
        judge = Judge(question, verified.to_json() | {"verdict": "verified"})
        judge.guarantees([guarantee.covers for guarantee in verified.guarantees])
        judge.landscape()
        outcomes.append((label, Failure("false acceptance", judge.faults[0][1]) if judge.faults else "accepted"))
    return outcomes


def fuzz_claims(count: int, seed: int, jobs: int) -> Counter[str]:
    ends = isolated(np.errstate(all="ignore")(lambda index: _forgeries(seed, index)), range(count), 60, jobs)
    return _tally(
        one for index, end in ends for one in ([(f"question {index}", end)] if isinstance(end, Failure) else end)
    )


def fuzz_rules(count: int, seed: int, jobs: int) -> Counter[str]:
    rules = (odd_rule(Random(f"{seed}/{index}")) for index in range(count))
    return _tally((json.dumps(keys)[:600], end) for keys, end in isolated(judged_rule, rules, PROBLEM_SECONDS, jobs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--certificates", type=int, default=0, help="how many stored certificates to damage")
    parser.add_argument("--stored", default="*.json", metavar="PATTERN", help="which of them")
    parser.add_argument("--forgeries", type=int, default=0, help=f"questions, for {FORGERIES_EACH} forged claims each")
    parser.add_argument("--rules", type=int, default=0)
    parser.add_argument("--problems", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options, total = parser.parse_args(), Counter[str]()
    stop_the_clock()
    preload()

    def report(counts: Counter[str], what: str) -> None:
        total.update(counts)
        ends = ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()) if name not in FAULTS)
        faults = ", ".join(f"{name} {counts[name]}" for name in FAULTS if counts[name]) or "none"
        print(f"- {counts.total():,} {what}: {ends}. Faults: {faults}.", flush=True)

    if options.certificates:
        corpus, folder = stored_claims(options.stored), Path(tempfile.mkdtemp(prefix="certify-fuzz-"))
        counts = fuzz_certificates(corpus, options.certificates, options.seed, options.jobs, folder)
        if not any(folder.iterdir()):
            folder.rmdir()
        report(counts, f"damaged certificates, of {len({one['claims'][0]['kind'] for one in corpus})} kinds of claim")
    others = (fuzz_claims, options.forgeries, "forged claims"), (fuzz_rules, options.rules, "odd rules")
    for fuzz, count, what in (*others, (fuzz_problems, options.problems, "odd problems")):
        if count:
            report(fuzz(count, options.seed, options.jobs), what)
    return any(total[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
