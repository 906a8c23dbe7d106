"""Rechecking a stored certificate."""

from __future__ import annotations

import time
from pathlib import Path

from certify.allocator import warm_allocator
from certify.checker.certificate import Certificate
from certify.errors import InputError, Unsupported
from certify.results.analysis import Analysis

DEFAULT_SECONDS = 600.0


def verify(certificate: str | Path | Certificate, *, time_limit: float | None = None) -> Analysis:
    """Recheck every claim from the objective up, with no solver. Raises `Rejected` unless all of them hold.

    Once `time_limit` seconds have passed, this raises `Unsupported` before the next claim, lemma or step of a cell.
    """
    seconds, started = DEFAULT_SECONDS if time_limit is None else time_limit, time.monotonic()
    if not seconds > 0:
        raise InputError(f"the time limit must be a positive number, not {time_limit}")

    def require_time() -> None:
        if time.monotonic() - started > seconds:
            raise TimeoutError  # The checker would report `Unsupported` as a rejection.

    warm_allocator()
    stored = certificate if isinstance(certificate, Certificate) else Certificate.load(certificate)
    try:
        model, accepted = stored.recheck(require_time)
    except TimeoutError:
        raise Unsupported("the time ran out before every claim was checked: raise --time-limit") from None
    model.poll = lambda: None  # The result carries cells on this model later, when the limit no longer applies.
    return Analysis(model, tuple(accepted), stored)
