"""The job that times a command as a whole process, interpreter start-up included."""

from __future__ import annotations

import json
import resource
import signal
import subprocess
import sys
from typing import Any

from benchmarks.worker import Clock

_REFUTED, _UNDECIDED = 1, 3


def command(clock: Clock, arguments: list[str], module: str = "certify") -> dict[str, Any]:
    # No timer counts a child's CPU time.
    with clock.timing(signal.ITIMER_REAL):
        done = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, encoding="utf-8")
    found: dict[str, Any] = {"peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}
    if done.returncode and not (done.returncode == _REFUTED and arguments[0] == "check"):
        found["status"] = "undecided" if done.returncode == _UNDECIDED else "failed"
        found["note"] = done.stderr.strip().rpartition("\n")[2]
    if "--json" in arguments and done.stdout:
        found |= summary(json.loads(done.stdout))
    return found


def summary(answer: dict[str, Any]) -> dict[str, Any]:
    """What matters here of the JSON of `bound` or `check`."""
    if "bounds" not in answer:
        return {"lower": answer["lower"], "upper": answer["upper"], "bracket": None not in _ends(answer)}
    return {
        "bracket": any(None not in _ends(bound) for bound in answer["bounds"].values()),
        "basin": any(guarantee["basin"] and not guarantee["assumes"] for guarantee in answer["guarantees"]),
    }


def _ends(bound: dict[str, Any]) -> tuple[float | None, float | None]:
    return bound["lower"], bound["upper"]
