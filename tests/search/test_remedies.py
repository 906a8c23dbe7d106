"""The advice that comes with an undecided verdict. Each piece is followed as a user would, by editing the problem."""

import os
import re

import numpy as np
import pytest
from kit import example, plane

import certify
from certify.cli import run
from certify.search import check as job

REPELLING = "-x^2 - x^4/4 + x*y + 3*y^2/2 + y^4/4"  # Its curvatures at the origin are -2 and -3.
slow = pytest.mark.skipif(not os.environ.get("CERTIFY_SLOW"), reason="set CERTIFY_SLOW=1")


def advice(analysis):
    return [note for note in analysis.notes if " is enough: " in note]


def penalty(analysis):
    assert analysis.verdict == "undecided"
    (note,) = advice(analysis)
    return re.fullmatch("Appending `(.*)` to the objective is enough: .*", note)[1]


def weights(text):
    return [float(weight) for weight in re.findall(r"([\d.e-]+)/2\*", text)]


def exit_code(folder, objective, side, *options):
    path = folder / "changed.toml"
    path.write_text(f'min = ["x"]\nmax = ["y"]\nobjective = "{objective}"\n[region]\nx = {side}\ny = {side}\n')
    return run(["check", str(path), *options])


def test_the_term_that_repels_is_blamed_and_the_advice_leads_to_a_proof(tmp_path):
    analysis = certify.check(plane(REPELLING), method="ppm")
    # On the region's edge the quartic terms cost more, but at the solution they cost nothing.
    blame = "min player's curvature falls to about -2, with `x^2` most to blame, and the max player's curvature falls "
    assert any(f"{blame}to about -3, with `y^2` most to blame" in note for note in analysis.notes)
    # These weights would make the whole region convex-concave.
    assert np.less(weights(penalty(analysis)), [5, 6]).all()
    assert not any("would help" in note for note in analysis.notes)
    assert exit_code(tmp_path, f"{REPELLING} {penalty(analysis)}", [-1, 1], "--method", "ppm", "--time-limit", "5") == 0


def test_the_weight_is_enough_for_the_given_step(tmp_path):
    objective = "-x^4/4 + x*y + y^4/4"
    text = penalty(certify.check(plane(objective, None), method="gda", step=0.1))
    # With the weight w, a step at the origin has the eigenvalues 1 - w/10 +- i/10.
    least = 10 * (1 - np.sqrt(0.99))
    assert all(least < weight < 5 * least for weight in weights(text)) and len(weights(text)) == 2
    assert exit_code(tmp_path, f"{objective} {text}", "[-inf, inf]", "--method", "gda", "--step", "0.1") == 0


@slow
def test_only_the_player_that_needs_it_is_regularised():
    text = penalty(certify.check(plane("x - y^2"), method="egm"))
    assert "y" not in text
    assert certify.check(plane(f"x - y^2 {text}"), method="egm").converges


def test_the_advice_serves_the_given_start():
    question = {"method": "gda", "momentum": 0, "start": [0.9, 0.9]}
    analysis = certify.check(plane(REPELLING), **question)
    (first, second), (x, y) = weights(penalty(analysis)), question["start"]
    steps = [float(step) for step in re.findall(r"step\w* = ([\d.]+)", advice(analysis)[0])]
    for _ in range(10000):
        x, y = x - steps[0] * ((first - 2) * x - x**3 + y), y + steps[-1] * (x + (3 - second) * y + y**3)
    assert max(abs(x), abs(y)) < 1e-6
    assert certify.check(plane(f"{REPELLING} {penalty(analysis)}"), time_limit=5, **question).converges


@slow
def test_a_noise_floor_needs_the_whole_feasible_set_to_be_convex_concave():
    question = {"method": "gda", "step": 0.1, "batch": 8}
    text = penalty(certify.check(example("robust-training", gamma="0.4"), **question))
    gamma = 0.4 + weights(text)[-1]
    assert gamma > 0.56  # The loss's curvature in d reaches 0.563.
    keys = example("robust-training", gamma="0.4").to_dict()
    changed = certify.Problem.from_dict(keys | {"objective": f"{keys['objective']} {text}"})
    assert certify.check(changed, **question).converges


def test_a_field_is_regularised_entry_by_entry():
    def problem(weight):
        return certify.Problem(field=[f"y - x + {weight}*x", f"-x - y + {weight}*y"], min=["x"], max=["y"])

    (note,) = advice(certify.check(problem(0), method="gda"))
    weight = re.match(r"Adding (\S+) times each variable", note)[1]
    assert 1 < float(weight) < 1.5  # The eigenvalues are weight - 1 +- i.
    assert certify.check(problem(weight), method="gda").converges


def test_a_region_too_wide_to_find_the_solution_in_is_shrunk(tmp_path):
    objective = "exp(-(y - 1)^2) - exp(-(x - 1)^2)"
    (note,) = advice(certify.check(plane(objective, (-700, 900)), method="gda", step=0.1))
    side = [
        float(end) for end in re.match(r"Shrinking the region to x in \[(.*), (.*)\], y in \[\1, \2\]", note).groups()
    ]
    assert -700 < side[0] < 1 < side[1] < 900
    assert exit_code(tmp_path, objective, side, "--method", "gda", "--step", "0.1", "--time-limit", "5") == 0


@pytest.mark.parametrize(
    ("objective", "question"),
    [
        ("x^2 + x*y - y^2", {"method": "gda"}),  # It converges.
        ("x^2 + x*y - y^2", {"method": "gda", "step": 2}),  # A shorter step is proved to converge.
        (REPELLING, {"method": "adam"}),  # No theorem covers it on any problem.
    ],
)
def test_no_change_is_tried_where_none_is_called_for(objective, question, monkeypatch):
    monkeypatch.setattr(job, "_retry", lambda *_: pytest.fail("a changed problem was tried"))
    assert not any("blame" in note for note in certify.check(plane(objective), **question).notes)


def test_a_change_that_is_not_proved_is_not_offered(monkeypatch):
    retry = job._retry
    monkeypatch.setattr(job, "_retry", lambda context, _: retry(context, context.model.problem))
    assert not advice(certify.check(plane(REPELLING), method="gda", step=0.1))


def test_changed_problems_draw_on_the_time_limit(monkeypatch):
    retry, work = job._retry, []

    def counted(context, problem):
        before, analysis = context.search.deadline.spent, retry(context, problem)
        work.append((before, context.search.deadline.spent))
        return analysis

    monkeypatch.setattr(job, "_retry", counted)
    context = job.prepare(plane(REPELLING), job.request_for(plane(REPELLING), "gda", {}))
    with context.search.limited(0.2):
        limit = context.search.deadline.spent + 0.2
        job.check(context)
    assert work and all(before < limit and before < after for before, after in work)


@slow
def test_a_network_without_weight_decay_is_given_some():
    problem, question = example("jobs/network", wd=0), {"method": "gda", "step": 0.2}
    text, keys = penalty(certify.check(problem, **question)), problem.to_dict()
    assert "sumsq(W) + sumsq(b) + sumsq(v)" in text and "sumsq(d)" not in text
    changed = certify.Problem.from_dict(keys | {"objective": f"{keys['objective']} {text}"})
    assert certify.check(changed, **question).converges


def test_a_box_of_starts_in_many_variables_gets_a_narrower_one_that_works():
    objective = "sum(x^4/12 - 0.03*x^2) + 3*x @ y - sum(y^4/12 - 0.03*y^2)"
    problem = certify.Problem(objective, ["x[5]"], ["y[5]"], {"x": (-1, 1), "y": (-1, 1)})

    def ask(half):
        start = f"x={0.4 - half}:{0.4 + half},y={-half}:{half}"
        return certify.check(problem, method="egm", step=0.1, start=start, time_limit=15, tol=0.1)

    wide = ask(0.5)
    (factor,) = re.findall(r"Try a box of starts that is (\d+) times narrower", " ".join(wide.notes))
    assert wide.verdict == "undecided" and not any("Try --step" in note or "is enough" in note for note in wide.notes)
    assert ask(0.5 / int(factor)).verdict == "converges"
