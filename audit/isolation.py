"""Runs each trial in a forked process, so that a hang or a crash costs one trial and is reported."""

from __future__ import annotations

import gc
import math
import multiprocessing
import os
import pkgutil
import resource
import signal
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

# Scripts import this module before NumPy. A forked process must not inherit a pool of threads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

MEMORY = 2 * 2**30


@dataclass(frozen=True)
class Failure:
    kind: str  # "crash" or "hang"
    detail: str


class _OutOfTime(BaseException):
    """Not an Exception, so that the code on trial cannot swallow it."""


def import_libraries() -> None:
    """Pay once for the imports that certify puts off, and not in every fork."""
    import certify

    for found in pkgutil.walk_packages(certify.__path__, "certify."):
        if found.name.split(".")[1] not in ("__main__", "pytorch", "report", "sweeps"):
            import_module(found.name)
    for library in ("scipy.optimize", "scipy.integrate", "clarabel", "scs", "cvxpy"):
        import_module(library)


def preload() -> None:
    """Pay once for the parser and the tables too."""
    import certify

    import_libraries()
    str(certify.check(certify.Problem("x^2 + tanh(x*y) - y^2", ["x"], ["y"]), method="gda", time_limit=1))
    gc.freeze()


def use_processor_time() -> None:
    """Make certify's time limits count processor time, so that a busy machine gives the same figures."""
    time.monotonic = time.process_time


def stop_the_clock() -> None:
    """Leave certify's searches limited by their counted work alone, so that every machine gives the same figures."""
    time.monotonic = lambda: 0.0


def isolated(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    seconds: float | Callable[[Any], float],
    jobs: int = 1,
    memory: int | None = MEMORY,
) -> Iterator[tuple[Any, Any]]:
    """Each item with function(item), or with a Failure. `seconds` is processor time for one item."""
    context, running = multiprocessing.get_context("fork"), {}

    def finished() -> tuple[Any, Any]:
        reader = wait(list(running))[0]
        item, process = running.pop(reader)
        with reader:
            try:
                return item, reader.recv()
            except EOFError:
                process.join()
                kind = "hang" if process.exitcode == -signal.SIGXCPU else "crash"
                return item, Failure(kind, f"the process ended with code {process.exitcode}")
            finally:
                process.join()

    for item in items:
        reader, writer = context.Pipe(duplex=False)
        limit = seconds(item) if callable(seconds) else seconds
        process = context.Process(target=_serve, args=(function, item, writer, limit, memory))
        process.start()
        writer.close()
        running[reader] = item, process
        if len(running) >= jobs:
            yield finished()
    while running:
        yield finished()


def _serve(function: Callable[[Any], Any], item: Any, writer: Connection, seconds: float, memory: int | None) -> None:
    def interrupt(*_: object) -> None:
        raise _OutOfTime(f"over {seconds:g} s")

    # The timer says where the time went. The limit also stops compiled code, which the timer cannot.
    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(seconds) + 2, math.ceil(seconds) + 4))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if memory:
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    try:
        result = function(item)
    except BaseException as error:
        result = Failure("hang" if isinstance(error, _OutOfTime) else "crash", _located(error))
    signal.setitimer(signal.ITIMER_PROF, 0)
    writer.send(result)


def _located(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "certify" in Path(frame.filename).parts] or frames
    places = " < ".join(f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in ours[:-6:-1])
    return f"{type(error).__name__}: {str(error)[:160]} at {places}"
