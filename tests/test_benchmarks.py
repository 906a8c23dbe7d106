"""The benchmark's references, caps and ratios, and one small run from end to end. No peer is needed."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

import certify  # noqa: E402
from benchmarks import basins, comparison, features, tables  # noqa: E402
from benchmarks.cases import PLANAR, Catalogue  # noqa: E402
from benchmarks.measuring import Limits, measure  # noqa: E402
from benchmarks.reference import calculated, reference  # noqa: E402
from benchmarks.results import Results  # noqa: E402
from certify.model.model import Model  # noqa: E402
from certify.search.equilibria import FloatField  # noqa: E402


@pytest.fixture
def catalogue(tmp_path):
    return Catalogue(tmp_path, seed=7)


def test_the_benchmarks_own_formulas_reproduce_the_reference_file(catalogue):
    for case in [*map(catalogue.planar_example, PLANAR), catalogue.dense_example(2), catalogue.coupled_example(8)]:
        stored = reference(case)
        assert stored.source == "reference file"
        assert calculated(case).value == pytest.approx(stored.value, rel=1e-7), case.name


def test_generated_files_state_the_problems_that_the_references_solve(catalogue):
    rectangular = catalogue.coupled("rectangular", 3, columns=2, well="gaussian")
    cases = [catalogue.planar(family, family) for family in PLANAR]
    for case in [*cases, catalogue.dense(2, "dense"), rectangular, replace(rectangular, quantity="alpha_y")]:
        truth = reference(case)
        found = certify.bound(certify.load(case.path), case.quantity, eta=case.eta, tol=1e-3)
        assert truth.is_safe(found.lower), case.name
        assert truth.gap(found.lower) < 2e-3, case.name


def test_the_seed_alone_decides_a_problem(tmp_path):
    first, again, other = (Catalogue(tmp_path, seed).dense(2, "dense").path.read_text() for seed in (1, 1, 2))
    assert first == again != other


def test_a_run_that_is_stopped_or_fails_has_no_time(catalogue):
    call = {"function": "bound", "path": catalogue.dense_example(4).path, "arguments": ["alpha"]}
    stopped = measure("library:call", call | {"options": {"eta": 11, "tol": 1e-9}}, Limits(cap=0.01))
    assert stopped == {"status": "timeout", "cap": 0.01}
    failed = measure("library:call", call | {"options": {"eta": -1}}, Limits(cap=60))
    assert failed["status"] == "failed" and "eta must be positive" in failed["note"] and "wall" not in failed


@pytest.mark.parametrize(
    ("ours", "peer", "ratio"),
    [
        ({"status": "ok", "wall": 7, "cpu": 1}, {"status": "ok", "wall": 10, "cpu": 10}, "10x faster"),
        ({"status": "ok", "wall": 4, "cpu": 4}, {"status": "ok", "wall": 9, "cpu": 2}, "**2x slower**"),
        ({"status": "undecided", "wall": 1, "cpu": 1}, {"status": "ok", "wall": 99, "cpu": 99}, ""),
        ({"status": "ok", "wall": 1, "cpu": 1}, {"status": "loose", "wall": 99, "cpu": 99}, ""),
        ({"status": "ok", "wall": 1, "cpu": 1}, {"status": "timeout", "cap": 60}, ""),
        ({"status": "ok", "wall": 1, "cpu": 1}, {"status": "failed"}, ""),
    ],
)
def test_a_ratio_is_of_cpu_times_and_needs_both_sides_to_succeed(ours, peer, ratio):
    place = {"suite": "peers", "case": "dense-2"}
    results = Results([place | ours | {"tool": "auto"}, place | peer | {"tool": "scip"}])
    row = next(line for line in tables.markdown(results, "").splitlines() if line.startswith("| dense-2"))
    assert row.split("|")[-2].strip() == ratio


def test_only_our_own_unsafe_bound_fails_the_run():
    records = [{"tool": tool, "safe": safe} for tool in ("auto", "scip") for safe in (True, False)]
    assert comparison.unsafe([*records, {"tool": "verify"}]) == [{"tool": "auto", "safe": False}]


def test_the_basin_benchmarks_own_fields_are_those_of_its_problems():
    for case in [*basins.named_cases(), basins.random_case(2, 7, 1), basins.random_case(4, 7, 1)]:
        points = np.random.default_rng(0).uniform(-1, 1, (5, len(case.radii)))
        own, parsed = np.array(case.field(points.T)).T, FloatField(Model(case.problem))(points)
        assert own == pytest.approx(parsed), case.name


@pytest.mark.parametrize("is_flow", [False, True])
def test_a_basin_is_judged_against_the_true_one(is_flow):
    # The starts that converge are those with |x| < 1.
    case = basins.Case("cubic", None, lambda z: [z[0] - z[0] ** 3, z[1]], (2, 2))
    starts = np.array([[x, 1.0] for x in (-1.5, -0.99, -0.5, 0.2, 0.99, 1.01)])
    ends = basins.limits(case.field, starts, 0.05, is_flow)
    assert basins.judged(case, np.abs(starts[:, 0]) < 0.6, ends) == (0.5, 0)
    assert basins.judged(case, starts[:, 0] > 0.6, ends) == (0.25, 1)


def test_every_features_problem_can_be_read_and_has_the_size_that_is_printed(catalogue):
    for feature in features.features():
        problem = certify.load(catalogue.write(feature.name, feature.draw(catalogue.random("any"), feature.size)))
        size = len(problem.coordinates) if feature.unit == "variables" else len(problem.constants["X"])
        assert size == feature.size, feature.name


def test_a_feature_is_timed_through_the_api_and_the_command_line(catalogue):
    options = {"method": "gda", "step": 0.01, "start": 0.5, "steps": 20, "proved": False}
    feature = features.Feature("run", features.wells, 2, "variables", "simulate", options)
    api, command = features.timings(catalogue, feature, 2, Limits(cap=60, repeats=1), "both")
    assert (api["status"], command["status"]) == ("ok", "ok")
    assert api["answer"] == "unfinished after 20 steps"


def test_a_small_run(tmp_path):
    flags = ["--suite", "peers", "--case", "quartic", "--tool", "auto", "--repeats", "2", "--json", tmp_path / "r.json"]
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / "run.py", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    search, verify = json.loads((tmp_path / "r.json").read_text())["records"]
    assert search["lower"] == pytest.approx(-20 + 100**2 / (40 + 172), rel=1e-3)
    assert search["safe"] and search["certificate_bytes"] > 0
    assert (verify["suite"], verify["status"]) == ("verify", "ok")
    assert "### CPU seconds to bound alpha" in done.stdout
