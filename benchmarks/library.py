"""The jobs that time certify in process. Each call reads its problem afresh, so a repeat finds nothing cached."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import certify
from benchmarks.cpu_clock import use_cpu_clock
from benchmarks.process import summary
from benchmarks.worker import Clock

_POINTS = 10_000
use_cpu_clock()


def call(
    clock: Clock, function: str, path: Path, arguments: list[Any], options: dict[str, Any], save: Path | None = None
) -> dict[str, Any]:
    """Time `certify.<function>(problem, *arguments, **options)`, and save its certificate if asked."""
    run, load = getattr(certify, function), certify.load
    started = time.process_time()
    problem = load(path) if path.suffix == ".toml" else path
    found: dict[str, Any] = {"load_cpu": time.process_time() - started}
    with clock.timing():
        result = run(problem, *arguments, **options)
        if function == "derive":
            result.text()
    if function in ("bound", "check"):
        found |= summary(result.to_json())
        if not (result.met if function == "bound" else result.converges):
            found |= {"status": "undecided", "note": getattr(result, "reason", "")}
    if function == "prove" and result.verdict != "proved":
        found["status"] = result.verdict
    if save and result.certificate:
        result.certificate.save(save)
        found["certificate_bytes"] = save.stat().st_size
    return found


def verify(clock: Clock, path: Path) -> dict[str, Any]:
    run = certify.verify
    with clock.timing():
        run(path)
    return {}


def feature(clock: Clock, function: str, path: Path, certificate: Path, options: dict[str, Any]) -> dict[str, str]:
    """One row of `benchmarks.features`. Reading the problem is timed, and so is whatever is imported on first use."""
    if function == "covers":
        analysis = certify.verify(certificate)
        points = np.random.default_rng(0).uniform(-1, 1, (_POINTS, analysis.model.size))
        with clock.timing():
            covered = analysis.recommended.covers(points)
        return {"answer": f"{covered.mean():.0%} of {_POINTS:,} points"}
    if function == "from_torch":
        import_module("torch").set_num_threads(1)
    with clock.timing():
        return {"answer": _answer(function, path, certificate, options)}


def _answer(function: str, path: Path, certificate: Path, options: dict[str, Any]) -> str:
    if function == "verify":
        return f"{len(certify.verify(certificate).accepted)} claims hold"
    problem = _traced(path) if function == "from_torch" else certify.load(path)
    if function == "simulate":
        run = certify.simulate(problem, **options)
        return f"{run.outcome} after {len(run.path) - 1:,} steps"
    if function == "stepper":
        step = certify.stepper(problem, options["method"], step=options["step"])
        point = np.full(len(problem.box), options["start"])
        for _ in range(options["steps"]):
            point = step(point)
        return f"{options['steps']:,} steps"
    if function == "report":
        return certify.write_report(problem, "report.html", **options).verdict
    if function == "sweep":
        with ThreadPoolExecutor(1) as executor:
            over = dict([options["over"].split("=")])
            found = certify.sweep(problem, over, method=options["method"], executor=executor)
        rates = sum(cell.rate is not None for cell in found.cells)
        return f"{rates} rates in {len(found.cells)} cells; thresholds: {len(found.thresholds)}"
    analysis = certify.check(problem, **options)
    analysis.certificate.save(certificate)
    return analysis.verdict


def _traced(path: Path) -> certify.Problem:
    """The classifier of `benchmarks.features`, from its data files."""
    import torch

    features, labels = (torch.tensor(np.loadtxt(f"{path.with_suffix('')}-{key}.csv", delimiter=",")) for key in "Xv")
    weights, shift = (torch.zeros(features.shape[1], dtype=torch.float64, requires_grad=True) for _ in "wd")

    def loss() -> torch.Tensor:
        fit = torch.nn.functional.softplus(-labels * ((features + shift) @ weights)).mean()
        return fit + weights.square().sum() / 20 - 2 * shift.square().sum()

    return certify.from_torch(loss, {"w": weights}, {"d": shift}, region={"w": (-2, 2), "d": (-0.5, 0.5)})
