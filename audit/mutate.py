"""Makes small changes to the trusted code, one at a time, and lists those that no test notices."""

from __future__ import annotations

import argparse
import gc
import hashlib
import re
import sys
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from isolation import Failure, import_libraries, isolated, use_processor_time
from mutants import Switches, mutants_of
from mutation_log import Log
from size import ROOT, trusted_files

import pytest  # isort: skip
from _pytest.runner import runtestprotocol  # isort: skip

EQUIVALENT = Path(__file__).with_name("equivalent")
SESSION_SECONDS = 10**6
# A mutant hangs if its tests take this many seconds more than this many times their usual time.
HANG_SECONDS, HANG_RATIO = 3, 5
_SEARCHES = ("certify.provers", "certify.search")


def _run(items: list[pytest.Item]) -> Iterator[tuple[str, bool, float]]:
    """Each test's name, whether it passes, and its time."""
    for item, following in zip(items, [*items[1:], None]):
        started = time.process_time()
        passes = not any(report.failed for report in runtestprotocol(item, log=False, nextitem=following))
        yield item.nodeid, passes, time.process_time() - started


def _is_searching() -> bool:
    """A search expects rejections and carries on, so a test that meets a mutant only there seldom notices it."""
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(_SEARCHES):
        frame = frame.f_back
    return frame is not None


@cache
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:8]


class Session:
    """A pytest plugin. Tests run only in forks of it, so nothing that one has cached can hide a mutant."""

    def __init__(self, switches: Switches, keys: list[str], log: Log, options: argparse.Namespace) -> None:
        self.switches, self.keys, self.log, self.options = switches, keys, log, options
        self.items: dict[str, pytest.Item] = {}
        self._seconds_alone: dict[str, float | None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        """Only the outcome matters, and writing out a traceback would take longer than most tests."""
        error = call.excinfo
        outcome = "passed" if error is None else "skipped" if error.errisinstance(pytest.skip.Exception) else "failed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = {item.nodeid: item for item in session.items}
        gc.freeze()
        if self.options.killers:
            known = Log(self.options.killers).killers
            self._try((key, [known[key]]) for key in self._alive() if known.get(key) in self.items)
        if self._alive() and self.options.seconds:
            self._record_new_tests()
            for share in (0.15, 0.85):  # The first round shows which tests are good at each function.
                self._try((key, self._plan(key, share * self.options.seconds)) for key in self._alive())
        return True

    def _alive(self) -> list[str]:
        return [key for key in self.keys if key not in self.log.killers]

    def _forked(self, function: Callable[[Any], Any], items: Any, seconds: Any) -> Iterator[tuple[Any, Any]]:
        return isolated(function, items, seconds, self.options.jobs, 3 * 2**31)

    def _record_new_tests(self) -> None:
        files, alive = defaultdict(list), self._alive()
        for name, item in self.items.items():
            known = self.log.tests.get(name)
            is_stale = known is None or known.digest != _digest(item.path)
            if is_stale or (self.options.record and not known.places.keys() >= set(alive)):
                files[item.path].append(item)
        self.log.watch(alive)
        for items, entries in self._forked(self._record, files.values(), SESSION_SECONDS):
            if isinstance(entries, Failure):
                raise RuntimeError(entries.detail)
            for test, passes, seconds, reached in entries:
                self.log.add_recording(test, _digest(items[0].path), seconds, reached if passes else {})
                if not passes:
                    print(f"{test} fails with no mutant.", file=sys.__stderr__)

    def _record(self, items: list[pytest.Item]) -> list[tuple[str, bool, float, dict[str, bool]]]:
        entries, reached = [], dict[str, bool]()
        self.switches.report = lambda key: key in reached or reached.setdefault(key, _is_searching())
        for outcome in _run(items):
            entries.append((*outcome, reached))
            reached = {}
        return entries

    def _plan(self, key: str, allowance: float) -> list[str]:
        plan = []
        for test in self.log.untried(key, self.items):
            if (seconds := self.log.tests[test].seconds + 0.005) <= allowance:
                plan.append(test)
                allowance -= seconds
        return plan

    def _patience(self, plan: tuple[str, list[str]]) -> float:
        usual = [self.log.tests[test].seconds if test in self.log.tests else self._alone(test) for test in plan[1]]
        return HANG_SECONDS + HANG_RATIO * sum(seconds or 0 for seconds in usual)

    def _try(self, plans: Iterable[tuple[str, list[str]]]) -> None:
        for (key, tests), end in self._forked(self._attack, (plan for plan in plans if plan[1]), self._patience):
            if isinstance(end, Failure):  # The process died, so each test is tried alone to see which did it.
                if len(tests) > 1:
                    self._try((key, [test]) for test in tests if key not in self.log.killers)
                    continue
                end = [(tests[0], False, float(SESSION_SECONDS))]
            passed, killer = {test: seconds for test, passes, seconds in end if passes}, None
            if len(passed) < len(end):
                (test, _, seconds), alone = end[-1], self._alone(end[-1][0])
                was_cut = sum(outcome[2] for outcome in end) >= 0.9 * self._patience((key, tests))
                # A test kills nothing if it also fails with no mutant, or if it was only slower than foreseen.
                if alone is None or (was_cut and seconds < HANG_RATIO * alone):
                    passed[test] = alone or seconds
                else:
                    killer = test
            self.log.add_trial(key, killer, passed)

    def _attack(self, plan: tuple[str | None, list[str]]) -> list[tuple[str, bool, float]]:
        """The outcome of each test, up to the first that fails."""
        self.switches.active, outcomes = plan[0], []
        for outcome in _run([self.items[name] for name in plan[1]]):
            outcomes.append(outcome)
            if not outcome[1]:
                break
        return outcomes

    def _alone(self, test: str) -> float | None:
        """The test's time in a fork of its own with no mutant, or None if it fails there."""
        if test not in self._seconds_alone:
            [(_, end)] = self._forked(self._attack, [(None, [test])], SESSION_SECONDS)
            self._seconds_alone[test] = None if isinstance(end, Failure) or not end[0][1] else end[0][2]
        return self._seconds_alone[test]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", help="the tests to use (default: all)")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the mutants of files whose path matches")
    parser.add_argument("--seconds", type=float, default=4, help="the usual time of the tests that one mutant faces")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--log", type=Path, help="keep results here; a second run tries survivors on further tests")
    parser.add_argument("--record", action="store_true", help="find again which tests reach mutants new to the log")
    parser.add_argument("--killers", type=Path, help="an older log; each mutant first faces its killer from there")
    parser.add_argument("--package", type=Path, help="mutate all of this folder, in place of the trusted part")
    return parser.parse_args()


def main() -> int:
    options = _options()
    package = (options.package or ROOT / "certify").resolve()
    parts = [package.rglob("*.py")] if options.package else trusted_files(package).values()
    files = [path for part in parts for path in part if re.search(options.only, path.relative_to(package).as_posix())]
    mutants, log = mutants_of(package, files), Log(options.log)
    groups = [group for path in EQUIVALENT.glob("*.toml") for group in tomllib.loads(path.read_text())["equivalent"]]
    listed, names = {key for group in groups for key in group["mutants"]}, {mutant.file for mutant in mutants.values()}
    if keys := [key for key in mutants if key not in listed and key not in log.killers]:
        (switches := Switches(package, [mutants[key] for key in keys])).install()
        use_processor_time()
        if not options.package:
            import_libraries()
        tests = options.tests or [str(ROOT / "tests"), "--ignore-glob=*/test_audit.py"]
        output, sys.stdout = sys.stdout, sys.stderr
        if code := pytest.main(
            ["-q", "--capture=sys", "-p", "no:cacheprovider", *tests], [Session(switches, keys, log, options)]
        ):
            sys.exit(f"the tests could not be run: {code!r}")
        sys.stdout = output
    alive = [key for key in keys if key not in log.killers]
    for key in alive:
        is_reached = any(test.has(test.reached, key) for test in log.tests.values())
        why = f"unnoticed in {len(log.missed[key])}" if is_reached else "never reached"
        print(f"{mutants[key].file}:{mutants[key].line} ({why}) {key.split(maxsplit=1)[1]}")
    gone = [key for key in sorted(listed) if key.split()[0] in names and key not in mutants]
    for key in gone:
        print(f"listed as equivalent, but no longer a mutant: {key}")
    same = len(listed.intersection(mutants))
    killed = len(mutants) - same - len(alive)
    print(f"- {len(mutants):,} mutants: {killed:,} killed, {same} equivalent, {len(alive)} surviving.")
    return bool(alive or gone)


if __name__ == "__main__":
    sys.exit(main())
