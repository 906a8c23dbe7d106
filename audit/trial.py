"""Puts one random problem to certify, and judges every answer against the reference."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from random import Random
from typing import Any

import numpy as np
from basin_edges import run_from_edge
from cases import KINDS
from reference import SIGNS, Enclosure, Reference

import certify

PROVERS = ("auto", "auto", "auto", "order", "subdivision", "sos")
HAIR = Fraction(1, 10**12)
CHECK_EVERY = 23  # shares no factor with the number of kinds, so every kind gets its turn


@dataclass
class Findings:
    prover: str
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[tuple[str, str]] = field(default_factory=list)


def kind_of(index: int) -> str:
    return list(KINDS)[index % len(KINDS)]


class Trial:
    """Everything about it follows from the seed and the index. Values are scores, as the reference defines them."""

    def __init__(self, seed: int, index: int, seconds: float) -> None:
        self.rng, self.index, self.seconds = Random(f"{seed}/{index}"), index, seconds
        self.case = KINDS[kind_of(index)](self.rng)
        self.quantity, self.findings = self.rng.choice(list(SIGNS)), Findings(self.rng.choice(PROVERS))
        self.problem = certify.Problem.from_dict(self.case.problem_keys())
        with np.errstate(all="ignore"):
            self.reference = Reference(self.case, self.rng.getrandbits(32))
            self.scale = Fraction(f"{self.reference.typical_curvature():.1e}") or Fraction(1)
            self.options = self._options()

    def _options(self) -> dict[str, Fraction]:
        if self.quantity == "agda":
            return {"step": Fraction(f"{self.rng.uniform(0.05, 1) / self.scale:.1e}")}
        if not self.quantity.startswith("alpha"):
            return {}
        # One eta in ten is just too small, so that nothing may be proved.
        rho = min(max(-self._least("rho", None, rounds=2), self.scale / 5), 100 * self.scale)
        return {"eta": Fraction(f"{float(rho) * self.rng.choice([0.99, 1.1, 1.5, 1.5, 2, 2, 2, 2, 3, 5]):.3e}")}

    def _least(self, quantity: str, setting: Fraction | None, rounds: int = 14) -> Fraction | None:
        """A number that the true score does not exceed."""
        exact = self.case.closed_form(quantity, setting)
        if exact is not None:
            return SIGNS[quantity] * exact
        with np.errstate(all="ignore"):
            score = self.reference.score(quantity, setting, self.reference.worst_point(quantity, setting, rounds))
        return score and score[1]

    def run(self) -> Findings:
        started, counts = time.process_time(), self.findings.counts
        setting = next(iter(self.options.values()), None)
        least = self._least(self.quantity, setting)
        try:
            result = certify.bound(self.problem, self.quantity, tol=1e-3, **self._settings())
        except certify.InputError as error:
            if "must exceed rho" not in str(error):
                raise
            if "rho" not in self.case.infinite and -self._least("rho", None) < setting * Fraction(98, 100):
                self._fault("false refutation", str(error))
            counts["eta refused"] += 1
        else:
            seen = self._judge(result, least, "bound")
            self._reverify(result.certificate)
            least = min(least, seen[1]) if least is not None and seen else least
            finite = self._is_finite(least, setting)
            counts.update({"brackets": 1, "finite brackets": finite, "open finite brackets": finite and not result.met})
            if least is not None:
                self._claims(least, setting, finite)
        if self.index % CHECK_EVERY == 0:
            self._check()
        counts["seconds"] = time.process_time() - started
        return self.findings

    def _is_finite(self, least: Fraction | None, setting: Fraction | None) -> bool:
        """Whether a closed bracket seems to exist, so that its absence counts as undecided."""
        if least is None or least < -(10**4) * self.scale or self.quantity in self.case.infinite:
            return False
        return not self.quantity.startswith("alpha") or -self._least("rho", None, rounds=2) < setting

    def _settings(self) -> dict[str, Any]:
        return {**self.options, "prover": self.findings.prover, "time_limit": self.seconds}

    def _fault(self, kind: str, detail: str) -> None:
        self.findings.faults.append((kind, detail))

    def _judge(self, result: Any, least: Fraction | None, source: str) -> Enclosure | None:
        """Hold both sides of a bracket to the reference. Returns the score at its witness."""
        quantity, setting = result.quantity, _exact(result.claim.parameter)
        sign, source = SIGNS[quantity], f"{source}: {quantity} in [{result.lower}, {result.upper}]"
        proved, witnessed = [None if v is None else sign * v for v in (result.exact_lower, result.exact_upper)][::sign]
        seen = None if witnessed is None else self._at_witness(result.claim.witness, quantity, setting)
        if witnessed is not None:
            self.findings.counts["witnesses"] += 1
            if seen is None or seen[0] > witnessed:
                self._fault("false refutation", f"{source}, but its witness gives {seen and float(sign * seen[0])}")
        if proved is not None:
            if quantity in self.case.infinite:
                self._fault("false proof", f"{source}, but it is infinite")
            elif quantity.startswith("alpha") and -self._least("rho", None, rounds=2) >= setting:
                self._fault("false proof", f"{source}, but eta = {setting} does not exceed rho")
            for ceiling in (least, seen and seen[1]):
                if ceiling is not None and proved > ceiling:
                    self._fault("false proof", f"{source}, but the reference reaches {float(sign * ceiling)}")
        return seen

    def _at_witness(self, witness: Any, quantity: str, setting: Fraction | None) -> Enclosure | None:
        is_chord = hasattr(witness, "end")
        points = [list(map(_exact, point)) for point in ((witness.start, witness.end) if is_chord else [witness.point])]
        if not all(map(self.reference.contains, points)) or (is_chord and quantity != "rho"):
            return None
        return self.reference.chord_score(*points) if is_chord else self.reference.score(quantity, setting, *points)

    def _claims(self, least: Fraction, setting: Fraction | None, finite: bool) -> None:
        size, counts = max(abs(least), self.scale / 100), self.findings.counts
        exact = self.case.closed_form(self.quantity, setting)
        verdict = self._prove(least + HAIR * size, least)
        counts.update({"false claims": 1, "undecided false claims": verdict == "undecided"})
        if verdict == "proved":
            self._fault("false proof", f"{self.quantity} was proved 1e-12 beyond a value that it takes")
        if not finite:
            return
        # Without a closed form the claim is only likely, and a refutation stands if its witness is confirmed.
        margin = Fraction(1, 100) if exact is None else self.rng.choice((0, HAIR))
        verdict = self._prove(least - margin * size, least)
        counts.update({"true claims": verdict != "refuted", "undecided true claims": verdict == "undecided"})
        if verdict == "refuted" and exact is not None:
            self._fault("false refutation", f"{self.quantity} is {float(exact)} in closed form")

    def _prove(self, score: Fraction, least: Fraction) -> str:
        """The verdict on "the score is at least this", which is sometimes asked as its negation."""
        sign, negated = SIGNS[self.quantity], self.rng.random() < 0.25
        claim = f"{self.quantity} {('>=', '<')[negated] if sign > 0 else ('<=', '>')[negated]} {sign * score}"
        try:
            result = certify.prove(self.problem, claim, **self._settings())
        except certify.InputError as error:
            if "must exceed rho" not in str(error):
                raise
            return "undecided"
        verdict = result.verdict
        if negated and verdict != "undecided":
            verdict = "proved" if verdict == "refuted" else "refuted"
        seen = self._judge(result.bound, least, f"prove {claim}")
        if verdict == "refuted" and (seen is None or seen[0] >= score):
            self._fault("false refutation", f"{claim} was {result.verdict} with no witness to show for it")
        if verdict != "undecided":
            self._reverify(result.certificate)
        return verdict

    def _reverify(self, certificate: Any) -> None:
        if certificate is None or not certificate.claims:
            return
        self.findings.counts["certificates"] += 1
        try:
            again = certify.verify(certify.Certificate.decode(certificate.encode()))
        except (certify.InputError, certify.Rejected) as error:
            return self._fault("bad certificate", str(error))
        if again.certificate.claims != certificate.claims:
            self._fault("bad certificate", "its claims changed on the way through the file")

    def _check(self) -> None:
        analysis = certify.check(self.problem, tol=1e-2, time_limit=15 * self.seconds)
        self.findings.counts["checks"] += 1
        self._reverify(analysis.certificate)
        for quantity in SIGNS:
            result = analysis.bounds[quantity]
            if result.lower is not None or result.upper is not None:
                self._judge(result, self._least(quantity, _exact(result.claim.parameter), rounds=4), "check")
        for guarantee in analysis.guarantees:
            with np.errstate(all="ignore"):
                kept = run_from_edge(self.reference, self.problem, guarantee)
            self.findings.counts.update({"guarantees": 1, "guarantees run": kept is not None})
            if kept is False:
                self._fault("broken guarantee", guarantee.statement)


def _exact(value: Any) -> Fraction | None:
    return None if value is None else Fraction(str(value))
