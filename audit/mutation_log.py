"""What a mutation run has learnt, kept in a file so that the run can be resumed or given more tests."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Recording:
    """One test's run with no mutant. Bit `places[key]` of a mask stands for that mutant."""

    digest: str  # of the test's file, since an edited test must be recorded again
    seconds: float
    places: Mapping[str, int]
    reached: int
    searched: int  # those that it first meets in a search

    def has(self, mask: int, key: str) -> bool:
        return key in self.places and bool(mask >> self.places[key] & 1)


def _function_of(key: str) -> str:
    return key.split(":")[0]


class Log:
    def __init__(self, path: Path | None) -> None:
        self.path, self.tests, self.killers = path, dict[str, Recording](), dict[str, str]()
        self.missed = defaultdict[str, set[tuple[str, str]]](set)
        self._kills, self._places = defaultdict[str, Counter[str]](Counter), dict[str, int]()
        for line in path.read_text().splitlines() if path and path.exists() else ():
            self._learn(json.loads(line))

    def _learn(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"watched": keys}:
                self._places = {key: place for place, key in enumerate(keys)}
            case {"test": test, "digest": digest, "seconds": seconds, "masks": masks}:
                self.tests[test] = Recording(digest, seconds, self._places, *(int(mask, 16) for mask in masks))
            case {"mutant": key, "killer": killer, "passed": passed}:
                for test, seconds in passed.items():
                    if recording := self.tests.get(test):
                        recording.seconds = seconds
                        self.missed[key].add((test, recording.digest))
                if killer:
                    self.killers[key] = killer
                    self._kills[_function_of(key)][killer] += 1
                    self._kills[key.split()[0]][killer] += 1

    def _add(self, **entry: Any) -> None:
        self._learn(entry)
        if self.path:
            with self.path.open("a") as file:
                print(json.dumps(entry), file=file)

    def watch(self, keys: Sequence[str]) -> None:
        self._add(watched=keys)

    def add_recording(self, test: str, digest: str, seconds: float, reached: Mapping[str, bool]) -> None:
        """`reached` tells, for each mutant that the test meets, whether it first does so in a search."""
        bits = {1 << self._places[key]: searched for key, searched in reached.items() if key in self._places}
        masks = sum(bits), sum(bit for bit, searched in bits.items() if searched)
        self._add(test=test, digest=digest, seconds=seconds, masks=[hex(mask) for mask in masks])

    def add_trial(self, key: str, killer: str | None, passed: Mapping[str, float]) -> None:
        self._add(mutant=key, killer=killer, passed={test: round(seconds, 3) for test, seconds in passed.items()})

    def untried(self, key: str, tests: Sequence[str]) -> Iterator[str]:
        """The tests that reach the mutant, likeliest kill for its time first, and a case of each before a second."""
        found = {test: one for test in tests if (one := self.tests[test]).has(one.reached, key)}
        nearby, in_file = self._kills[_function_of(key)], self._kills[key.split()[0]]
        turns, costs = Counter[str](), {}
        for test in sorted(found, key=lambda test: found[test].seconds / (1 + nearby[test])):
            one, function = found[test], test.split("[")[0]
            turns[function] += 1
            if (test, one.digest) not in self.missed[key]:
                promise = 1 + 10 * nearby[test] ** 0.5 + in_file[test] ** 0.5
                costs[test] = (one.seconds + 0.01) * turns[function] * (1 + 9 * one.has(one.searched, key)) / promise
        return iter(sorted(costs, key=costs.__getitem__))
