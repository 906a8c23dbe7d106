"""Random problems against an independent reference. Prints its figures as Markdown, and each fault as it occurs."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter, defaultdict
from contextlib import suppress

from isolation import Failure, isolated, preload, use_processor_time
from trial import Trial, kind_of

FAULTS = ("false proof", "false refutation", "broken guarantee", "bad certificate", "crash", "hang")
SECONDS = 0.15
HANG_SECONDS = 30


def campaign(indices: range, seed: int, seconds: float, jobs: int, totals: dict[str, Counter[str]]) -> None:
    """Adds up counts for "all", for each prover, and for each kind under the default prover."""

    def run(index: int) -> object:
        use_processor_time()
        return Trial(seed, index, seconds).run()

    preload()
    for index, found in isolated(run, indices, HANG_SECONDS + 40 * seconds, jobs):
        totals["all"]["problems"] += 1
        for fault, detail in [(found.kind, found.detail)] if isinstance(found, Failure) else found.faults:
            totals["all"][fault] += 1
            print(f"{fault} in problem {index} ({kind_of(index)}): {detail}", file=sys.stderr, flush=True)
        if not isinstance(found, Failure):
            for group in ("all", f"`--prover {found.prover}`", *[kind_of(index)] * (found.prover == "auto")):
                totals[group].update(found.counts)
        if totals["all"]["problems"] % 100 == 0:
            print(f"{totals['all']['problems']} done in {totals['all']['seconds']:.0f} s", file=sys.stderr, flush=True)


def figures(totals: dict[str, Counter[str]], seed: int, seconds: float) -> str:
    def share(counts: Counter[str], part: str, whole: str) -> str:
        return f"{counts[f'{part} {whole}'] / counts[whole]:.0%}" if counts[whole] else "-"

    total = totals["all"]
    lines = [
        f"- {total['problems']:,} problems, seed {seed}, {seconds:g} s a question; "
        f"{total['seconds'] / 60:.1f} processor minutes in all.",
        f"- {total['brackets']:,} brackets, {total['false claims']:,} claims false by 1e-12, "
        f"{total['true claims']:,} true claims, {total['witnesses']:,} witnesses, "
        f"{total['certificates']:,} certificates.",
        f"- {total['checks']:,} runs of `check` gave {total['guarantees']:,} guarantees, "
        f"of which {total['guarantees run']:,} were run from the edge.",
        "- Faults: " + ", ".join(f"{fault} {total[fault]}" for fault in FAULTS) + ".",
        "",
        "| problems | count | brackets left wide | true claims undecided | false claims undecided |",
        "|---|---|---|---|---|",
    ]
    for group in sorted(totals, key=lambda name: (name == "all", name.startswith("`"), name)):
        counts = totals[group]
        columns = ("open", "finite brackets"), ("undecided", "true claims"), ("undecided", "false claims")
        lines.append(f"| {group} | {counts['brackets']} | {' | '.join(share(counts, *one) for one in columns)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the time limit of each question")
    parser.add_argument("--only", type=int, metavar="INDEX", help="print one problem and run it in this process")
    options = parser.parse_args()
    if options.only is not None:
        preload()
        use_processor_time()
        trial = Trial(options.seed, options.only, options.seconds)
        print(json.dumps(trial.case.problem_keys()), trial.quantity, trial.options, trial.findings.prover, flush=True)
        print(trial.run())
        return bool(trial.findings.faults)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with suppress(KeyboardInterrupt):  # Ctrl-C still gives the figures so far
        campaign(range(options.problems), options.seed, options.seconds, options.jobs, totals)
    print(figures(totals, options.seed, options.seconds))
    return any(totals["all"][fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
