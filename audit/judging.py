"""Holds certify's answer to one question against the reference. It reads only JSON, words and public functions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from iterations import ADAM_DEFAULTS, DEFAULTS, Run, jacobians, residual, solution_near
from questions import Question

CODES = {"converges": 0, "fails": 1, "undecided": 3}
OPENINGS = {"converges": "Proved: ", "fails": "Fails: ", "undecided": "Undecided: "}
SLACK = 1e-6  # relative, for the floats of the reference
NOISE = 1e-20  # a squared distance that rounding alone can give
_NUMBER = r"-?\d+(?:/\d+|\.\d+)?(?:e[-+]?\d+)?"
_GUARANTEES_RUN = 4


def _value(text: str) -> float:
    return float(Fraction(text))


def _printed_settings(text: str) -> dict[str, Any]:
    found = {name: _value(value) for name, value in re.findall(rf"(\w+) = ({_NUMBER})", text)}
    if "beta1" in found:
        found["betas"] = [found.pop("beta1"), found.pop("beta2")]
    return {name: int(value) if name in ("inner_steps", "batch") else value for name, value in found.items()}


class Judge:
    def __init__(self, question: Question, answer: dict[str, Any]) -> None:
        self.question, self.game, self.answer, self.random = question, question.game, answer, question.random
        self.faults: list[tuple[str, str]] = []
        self.counts = Counter[str]()
        self.starts = None if question.lower is None else question.starts()
        self.limits: list[Any] = []

    def expect(self, holds: Any, what: str, detail: str, kind: str = "false statement") -> None:
        self.counts[what] += 1
        if not holds:
            self.faults.append((kind, f"{what}: {detail}"))

    def run_of(self, claim: dict[str, Any]) -> Run:
        return Run(self.game, claim["method"], claim["parameters"], self.question.rule)

    def exit_code(self, code: int) -> None:
        verdict = self.answer["verdict"]
        self.expect(code == CODES[verdict], "exit code", f"{code} for {verdict}", "wrong exit code")

    def verdict(self) -> str:
        """Returns what the reference observes of the question itself."""
        question, verdict, best = self.question, self.answer["verdict"], self.answer["recommended"]
        if verdict == "converges":
            self.expect(best and not best["assumes"], "verdict", "no guarantee is recommended without assumptions")
        if best:
            self.settings(best["method"], best["parameters"])
        if question.run is None:
            self.expect(verdict != "fails", "verdict", "`fails`, with a setting left open")
            return "settings left open"
        if self.starts is None:
            self.expect(verdict != "fails", "verdict", "`fails`, with no start")
            seen = question.run.observe(np.vstack([question.samples[:8], question.samples[:4] / 10]))
            outcome = next(name for name in ("converges", "unclear", "does not converge") if name in seen.outcomes)
        else:
            named = [one["start"] for one in self.answer["claims"] if "start" in one]
            seen = question.run.observe(np.vstack([self.starts, *named]))
            outcome = next(name for name in ("does not converge", "unclear", "converges") if name in seen.outcomes)
            self.expect(verdict != "fails" or outcome != "converges", "verdict", "`fails`, but every run converges")
            if verdict == "converges" and outcome == "does not converge":
                self.expect(self._is_only_slow(self.starts), "verdict", "`converges`, but a run does not")
                outcome = "unclear"
        self.limits += list(seen.path[-1, seen.outcomes == "converges"])
        return outcome

    def settings(self, method: str, stated: dict[str, Any]) -> None:
        """What was given is unchanged, and with a step given the rest have their defaults."""
        question, given = self.question, self.question.settings
        self.expect(question.method in (None, method), "settings", f"{method} answers for {question.method}")
        defaults = DEFAULTS | {"step_max": stated.get("step"), "batch": None}
        wanted = {"batch": None} | (ADAM_DEFAULTS if method == "adam" else {}) | given
        if "step" in given:
            wanted = {"lambda": 1, "momentum": 0, "inner_steps": 1, "step_max": given["step"]} | wanted
        changed = [name for name, value in wanted.items() if (defaults | stated).get(name) != value]
        self.expect(not changed, "settings", f"{stated} answers for {given}")

    def guarantees(self, covers: list[Callable[[Any], Any]]) -> None:
        """`covers` has that function of each guarantee."""
        best = self.answer["recommended"] and {k: v for k, v in self.answer["recommended"].items() if k != "why"}
        pairs = [pair for pair in zip(self.answer["guarantees"], covers) if not pair[0]["assumes"]]
        pairs = [pair for pair in pairs if not pair[0]["method"].endswith("-ode")]
        self.question.rng.shuffle(pairs)
        for promise, own in sorted(pairs, key=lambda pair: pair[0] != best)[:_GUARANTEES_RUN]:
            self.guarantee(promise, own, promise == best and self.answer["verdict"] == "converges")

    def _basin_starts(self, promise: dict[str, Any], norm: Any) -> Any:
        game, basin = self.game, promise["basin"]
        if basin == "everywhere":
            starts = game.prox(self.random.normal(size=(8, game.size)) * np.geomspace(0.3, 30, 8)[:, None])
            return 0.99 * starts + 0.01 * self.question.samples.mean(axis=0) if game.simplices else starts
        directions = self.random.normal(size=(24 * bool(basin["radius"]), game.size))
        lengths = np.sqrt(np.einsum("ki,ij,kj->k", directions, norm, directions))
        edge = basin["center"] + (1 - 1e-9) * basin["radius"] * directions / lengths[:, None]
        return edge[np.abs(game.prox(edge) - edge).max(axis=1, initial=0) < 1e-14][:10]

    def guarantee(self, promise: dict[str, Any], covers: Callable[[Any], Any], is_verdict: bool) -> None:
        game, run, about = self.game, self.run_of(promise), promise["statement"]
        norm = np.array(promise["norm"]) if isinstance(promise["norm"], list) else np.eye(game.size)
        near, region = self._basin_starts(promise, norm), game.sample(self.random, 600)
        covered, coverage = covers(region), promise.get("coverage")
        self.counts[f"run: by {promise['theorem']}"] += 1
        self.counts[f"run: from {'everywhere' if promise['basin'] == 'everywhere' else 'a ball'}"] += 1
        self.counts["run: from cells"] += bool(coverage and coverage["steps"])
        self.counts["run: from a followed start"] += "steps" in promise
        if coverage and "factor" not in promise:
            share, spread = coverage["share"], 5 * np.sqrt(coverage["share"] * (1 - coverage["share"]) / len(region))
            self.expect(covered.mean() >= share - spread - 0.005, "coverage", f"{covered.mean()} < {share}: {about}")
        # The covered points nearest to those left out are the likeliest to be wrong.
        gaps = np.linalg.norm(region[covered][:, None] - region[~covered], axis=2).min(axis=1, initial=np.inf)
        given = self.starts if is_verdict and self.starts is not None else near[:0]
        starts = np.vstack([near, region[covered][np.argsort(gaps)[:16]], given])
        if not len(starts):
            return
        delay = int(max(promise.get("steps", 0), coverage["steps"] if coverage else 0))
        steps = min((8 if run.solves else 1) * delay + (400 if is_verdict else 80), 4000)
        if "noise_floor" in promise:
            return self._noise_floor(promise, run)
        seen = run.observe(starts, steps)
        path, rate = seen.path, promise["rate"] or promise.get("final_rate")
        is_lost = ~(np.abs(path[-1]) < 1e9).all(axis=1) & (seen.outcomes != "unclear")
        self.expect(not is_lost.any(), "convergence", f"the run from {starts[is_lost.argmax()]} is lost: {about}")
        self.limits += list(path[-1, seen.outcomes == "converges"])
        # Only a run that should long since have arrived, or that rests, is held to have stalled.
        is_due = rate and promise.get("overshoot", 1) * rate ** max(len(path) - delay, 0) < 1e-8
        stalled = (seen.outcomes == "does not converge") & (
            (np.ptp(path[-8:], axis=0).max(axis=1) < 1e-12) | bool(is_due)
        )
        if stalled.any():  # A steady drift toward a far solution looks the same for a while.
            stalled[stalled] = run.observe(starts[stalled], 8000).outcomes == "does not converge"
        self.expect(not stalled.any(), "convergence", f"the run from {starts[stalled.argmax()]} stalls: {about}")
        self._limit(promise, run, seen, norm, len(near), delay)

    def _limit(self, promise: dict[str, Any], run: Run, seen: Any, norm: Any, in_basin: int, delay: int) -> None:
        game, about, ball = self.game, promise["statement"], promise.get("solution")
        for end in seen.path[-1, seen.outcomes == "converges"] if ball else ():
            away = np.linalg.norm(end - ball["center"])
            self.expect(away <= ball["radius"] + 1e-5, "solution", f"a run ends at {end}: {about}")
        solution = solution_near(game, ball["center"] if ball else seen.path[-1, 0])
        if np.isnan(solution).any() or not (promise["rate"] is not None or "final_rate" in promise):
            return
        if ball:
            away = np.linalg.norm(solution - ball["center"])
            self.expect(away <= ball["radius"] + 1e-9, "solution", f"it is {solution}: {about}")
            self._kind(solution, ball["kind"])
        if (local := run.local_rate(solution)) is not None and (ball or not game.constraints):
            final = promise.get("final_rate", promise["rate"])
            self.expect(local <= final + 1e-4, "final rate", f"the step's Jacobian gives {local}: {about}")
        if promise["rate"] is None:
            return
        distance = self._distances(seen.path, solution, "kl" if promise["norm"] == "kl" else norm)
        floor = 1e-11 if promise["norm"] == "kl" else NOISE * np.abs(norm).max() * (1 + solution @ solution)
        factors = promise.get("overshoot", 1) * (1 + SLACK) * promise["rate"] ** np.arange(len(distance))[:, None]
        # With memory, a start that is carried to the basin does not arrive there as a fresh start.
        late = distance[delay:, in_basin:] if len(run.begin(solution[None])) == 1 else distance[:0]
        for part in (distance[:, :in_basin], late):
            if part.size:
                excess = np.sqrt(part) - np.sqrt(factors[: len(part)] * part[0]) - np.sqrt(floor)
                step, row = np.unravel_index(np.nan_to_num(excess, nan=-1).argmax(), excess.shape)
                detail = f"{part[step, row]} after {step} steps, from {part[0, row]}: {about}"
                self.expect(not (excess > 0).any(), "rate", detail)

    def _distances(self, path: Any, solution: Any, norm: Any) -> Any:
        """Squared, in this norm; or for "kl", in the divergence of mirror-prox."""
        game, offsets = self.game, path - solution
        if not isinstance(norm, str):
            return np.einsum("kri,ij,krj->kr", offsets, norm, offsets)
        on_simplex = np.repeat([side in game.simplices for side in "xy"], [game.n, game.m])
        divergence = np.where(solution > 1e-300, solution * np.log(solution / path), 0) + offsets
        return np.where(on_simplex, divergence, offsets**2 / 2).sum(axis=2)

    def _is_only_slow(self, starts: Any) -> bool:
        """A far longer run gains ground: in its residual, or else toward the solution that is named."""
        run, ball = self.question.run, self.answer["recommended"].get("solution")
        seen = run.observe(starts, 20_000)
        stalled = seen.path[:, seen.outcomes == "does not converge"]
        if not stalled.size or not ball:
            return not stalled.size
        norm = "kl" if run.method == "mirror-prox" else np.eye(self.game.size)
        early, late = np.array_split(self._distances(stalled, np.array(ball["center"]), norm), 2)
        return bool((late.max(axis=0) < (1 - SLACK) * early.max(axis=0)).all())

    def _noise_floor(self, promise: dict[str, Any], run: Run) -> None:
        exact = Run(self.game, run.method, run.settings | {"batch": None}, run.rule)
        solution = solution_near(self.game, exact.path(self.question.samples[:1], 200)[-1, 0])
        mean = ((run.path([solution], 1500)[300:] - solution) ** 2).sum(axis=2).mean()
        self.expect(not mean > 1.5 * promise["noise_floor"] + NOISE, "noise floor", f"{mean}: {promise['statement']}")

    def _kind(self, point: Any, kind: str | None) -> None:
        n, slope = self.game.n, jacobians(self.game.field, point[None])[1][0]
        if kind is None or self.game.entries:
            return
        a, b, c = slope[:n, :n], slope[:n, n:], slope[n:, n:]
        own, other, schur = (np.linalg.eigvalsh(one)[0] for one in (a, c, a + b @ np.linalg.pinv(c) @ b.T))
        holds = {"saddle": min(own, other) > -1e-4, "minimax": min(other, schur) > -1e-4}
        holds["neither"] = min(other, schur) < 1e-4
        is_free = np.abs(self.game.field(point[None]) + self.game.kink_slope(point[None])).max() < 1e-8
        self.expect(holds[kind] or not is_free, "kind of point", f"{point} is not {kind}")

    def landscape(self) -> None:
        """Constants, stationary points and their stability, and failures."""
        game, bounds = self.game, self.answer["bounds"]
        inner = [z for z in self.question.samples if all(abs(z @ a + b) > 1e-3 for a, b in game.marks)]
        if inner and not game.simplices:
            slopes = sum(jacobians(game.field, np.array(inner), h)[1] for h in (1e-6, -1e-6)) / 2
            seen = {
                "rho": -np.linalg.eigvalsh(slopes + slopes.swapaxes(1, 2)).min() / 2,
                "beta": np.linalg.norm(slopes, 2, axis=(1, 2)).max(),
            }
            for name, value in seen.items():
                if (upper := bounds[name]["upper"]) is not None:
                    self.expect(value <= upper + 1e-5 * (1 + seen["beta"]), "constants", f"{name} = {value} > {upper}")
        for claim in self.answer["claims"]:
            if claim["kind"] == "stationary-points":
                self._stationary_points(claim)
            elif "start" in claim:
                [end] = self.run_of(claim).observe([claim["start"]], 400).outcomes
                self.expect(end != "converges", "failure", f"the run converges: {claim['statement']}")
            elif claim["kind"] == "stability" and not claim["for_every_step"] and claim["parameters"]:
                point = solution_near(game, claim["center"])
                if np.isfinite(point).all() and (rate := self.run_of(claim).local_rate(point)) is not None:
                    holds = rate < 1 + 1e-4 if claim["verdict"] == "attracting" else rate > 1 - 1e-4
                    self.expect(holds, "stability", f"the rate is {rate}: {claim['statement']}")

    def _stationary_points(self, claim: dict[str, Any]) -> None:
        game, points, about = self.game, claim["points"], claim["statement"]
        for point in points:
            if point["radius"] < 1e-7:
                size = np.abs(residual(game, np.array([point["center"]]))).max()
                self.expect(size < 1e-4, "stationary points", f"the residual is {size}: {about}")
                self._kind(np.array(point["center"]), point["kind"])
        for limit in self.limits[:40] if claim["complete"] else ():
            if game.in_region(limit[None], 1e-6)[0]:
                listed = any(np.abs(limit - point["center"]).max() <= point["radius"] + 1e-3 for point in points)
                self.expect(listed, "stationary points", f"{limit} is left out: {about}")

    def sentences(self, words: str) -> None:
        verdict, best = self.answer["verdict"], self.answer["recommended"]
        paragraphs = [" ".join(part.split()) for part in re.split(r"\n(?=[A-Z]\w+: |note: |proved: |\n)", words)]
        headline, lines = paragraphs[0], {text.split(":")[0]: text for text in paragraphs}
        self.expect(headline.startswith(OPENINGS[verdict]), "words", f"{headline} for {verdict}")
        self.expect(not re.search(r"\b(nan|None|fmpq|np\.\w+)\b", words), "words", words)
        if self.starts is not None and self.game.constraints:
            moved = np.abs(self.game.prox(self.starts) - self.starts).max()
            self.expect(moved < 1e-10 or "projected first" in " ".join(paragraphs), "words", "no word of projecting")
        if verdict == "fails":
            stated = _printed_settings(headline.split(" does not converge")[0])
            self.settings(self.question.method or "ppm", stated)
        if "Instead" in lines and self.starts is not None:
            stated = _printed_settings(lines["Instead"].split(" converges")[0])
            titles = {"one-sided": "ppm-one-sided", "AGDA": "agda", "OGDA": "ogda"}
            titles |= {name.upper(): name for name in ("gda", "egm", "ppm", "feg")} | {"mirror-prox": "mirror-prox"}
            if method := next((name for title, name in titles.items() if title in lines["Instead"]), None):
                last = Run(self.game, method, stated).observe(self.starts, 300)
                is_lost = ~(np.abs(last.path[-1]) < 1e9).all(axis=1) & (last.outcomes != "unclear")
                self.expect(not is_lost.any(), "words", f"a run is lost: {lines['Instead']}")
        if verdict == "converges":
            self.expect("Try --step" not in words, "words", "another step is urged for one that is proved")
            self._headline(headline, lines.get("From", ""), best)

    def _headline(self, headline: str, origin: str, best: dict[str, Any]) -> None:
        stated = _printed_settings(headline.split(" converges")[0])
        self.expect(stated == best["parameters"], "words", f"{headline} for {best['parameters']}")
        self.expect(("given start" in headline) == (self.starts is not None), "words", headline)
        self.expect(("noise floor" in headline) == ("batch" in self.question.settings), "words", headline)
        is_whole = best["basin"] == "everywhere" or best.get("coverage", {}).get("share") == 1
        self.expect(is_whole or "locally" in headline or self.starts is not None, "words", headline)
        phrases = {
            "at rate": "rate",
            "overshoot": "overshoot",
            "finally at": "final_rate",
            "distance of": "noise_floor",
        }
        for phrase, key in (phrases | {"the final rate": "final_rate"}).items():
            if match := re.search(f"{phrase} ({_NUMBER})", headline):
                self.expect(_value(match[1]) >= best[key] * (1 - 1e-15), "words", f"{headline} for {key} {best[key]}")
        is_silent = best["rate"] is not None and best.get("overshoot", 1) > 1 and "overshoot" not in headline
        is_silent = is_silent and "after at most" not in headline  # A state that was carried has other memory.
        self.expect(not is_silent, "words", f"{headline} for overshoot {best.get('overshoot')}")
        if match := re.search(f"({_NUMBER})% of the region", origin):
            self.expect(_value(match[1]) <= 100 * best["coverage"]["share"] + 1e-12, "words", origin)
        if match := re.search(rf"radius ({_NUMBER}) at \(([^.]*(?:\.\d[^.]*?)*)\)", origin):
            self.expect(_value(match[1]) <= best["basin"]["radius"] * (1 + 1e-9), "words", origin)

    def stepper(self, make: Callable[[str, dict[str, Any]], Callable[[Any], Any]]) -> None:
        """It must follow the reference from the projected start, for as long as rounding is not amplified."""
        best, run = self.answer["recommended"], self.question.run
        if not (run or best) or "batch" in self.question.settings:
            return
        method, settings = (best["method"], best["parameters"]) if best else (run.method, self.question.settings)
        run, z = Run(self.game, method, settings, self.question.rule), self.question.samples[0]
        z = z if self.starts is None else self.game.prox(self.starts[:1])[0]
        nudges = 1e-11 * np.vstack([0 * z, np.eye(len(z)), -np.eye(len(z))])
        path, step = run.path(z + nudges, 12), make(method, settings)
        for count, (expected, *others) in enumerate(path[1:], 1):
            size = 1 + np.abs(expected).max()
            if not (np.abs(others - expected).max() < 1e-8 * size and size < 1e6):
                break
            # Outside the region a subproblem may have several solutions.
            if run.solves and not self.game.in_region(path[count - 1 : count + 1, 0]).all():
                break
            z = step(z)
            holds = np.abs(z - expected).max() < 1e-7 * size
            self.expect(holds, "stepper", f"step {count} gives {z}, not {expected}", "wrong step")
            if not holds:
                break
