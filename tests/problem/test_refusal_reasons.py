"""Each malformed part of a problem, a start or an argument is refused, with its own reason."""

import math

import numpy as np
import pytest
from flint import fmpq
from kit import refused

from certify.problem import Problem
from certify.problem.arguments import require_positive, require_problem
from certify.problem.grammar import parse
from certify.problem.hints import domain_advice
from certify.problem.messages import printable
from certify.problem.starts import read_starts

KEYS = {"objective": "x*y", "min": ["x", "w[2]"], "max": ["y", "V[2,2]"], "let": {"c": [1, 2], "d": [1, 2, 3]}}
PIECEWISE = "must read piecewise(value, condition, ..., otherwise)"
RADIUS = "the radius of a ball must be one positive rational number"
PAIRS = "give one pair [lower, upper] for all entries, or a list of 2 such pairs"


def problem(**changes):
    return Problem(**KEYS | changes)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"title": 3}, "title: expected text in quotes, found a number"),
        ({"min": 5}, "min: expected a list of at least one variable"),
        ({"min": ["x", "w[0]"]}, "min: w[0]: an array has no entries"),
        ({"min": ["x", "x"]}, "min: `x` is declared twice"),
        ({"max": ["y", "y"]}, "max: `y` is declared twice"),
        ({"objective": None, "field": "xwyV"}, "field: expected a list of 4 expressions"),
        ({"let": [1]}, "let: expected a table of names and values, found a list of 1"),
        ({"let": {"a": 1, " a": 2}}, "let: a name is given twice"),
        ({"let": {"2a": 1}}, "`2a` is not a name"),
        ({"let": {"a": 1, "a(t)": "t"}}, "`a` is defined twice"),
        ({"let": {"a(t)": "t", "a": 1}}, "`a` is defined twice"),
        ({"let": {"ln(t)": "t"}}, "`ln` is built in"),
        ({"let": {"f()": "1"}}, "a function needs a parameter"),
        ({"let": {"f(t, t)": "t"}}, "two parameters have the same name"),
        ({"let": {"f(t)": "t(2)"}}, "`t` is not a function"),
        ({"let": {"a": "data.csv"}}, "to read a data file, write { file"),
        ({"let": {"a": np.ma.array([1, 2], mask=[0, 1])}}, "the array has masked entries"),
        ({"let": {"a": [[1, 2], 3]}}, "row 2 is a number, but other rows are lists"),
        ({"let": {"a": []}}, "an array has no entries"),
        ({"let": {"a": [[], []]}}, "an array has no entries"),
        ({"let": {"a": {"range": ["-inf", 1]}}}, "a range needs finite ends"),
        ({"objective": "piecewise(x)"}, PIECEWISE),
        ({"objective": "piecewise(x, x < 1, y, y < 1)"}, PIECEWISE),
        ({"objective": "piecewise(x, x < 1, y, y, 0)"}, PIECEWISE),
        ({"objective": "w[1.5]"}, "an index is a whole number"),
        ({"objective": "w[-3]"}, "`w[-3]` is out of range"),
        ({"objective": "sum(w[::0])"}, "the step of a slice cannot be zero"),
        ({"objective": "sum(w[2:])"}, "`w[2:]` selects no entries"),
        ({"objective": "sum(w, axis=-2)"}, "which has no axis -2"),
        ({"objective": "trace(w)"}, "trace needs a square matrix, not a vector of 2"),
        ({"objective": "sum(huber(w, c - 1))"}, "the width must be a positive constant"),
        ({"where": "x"}, "`x` is not an inequality"),
        ({"where": "q <= 1"}, "`q` is not declared"),
        ({"where": "1 <= q"}, "`q` is not declared"),
        ({"region": {"x + y": [0, 1]}}, "`x + y` is not a min or max variable"),
        ({"region": {"x": 5}}, "expected an interval [lower, upper], found a number"),
        ({"region": {"w": [[0, 1], 2]}}, PAIRS),
        ({"region": {"w": (np.zeros(2), np.ones(2))}}, "a tuple of arrays could be ends or pairs"),
        ({"region": {"w": [0, "d"]}}, "each end must be a scalar or a vector of 2"),
        ({"region": {"x": [0, "2^y"]}}, "`2^y` must be constant"),
        ({"constraints": {"where": ["x <= 1"]}}, "inequality constraints are not supported"),
        ({"constraints": {"w[0]": [0, 1]}}, "a constraint covers a whole variable"),
        ({"constraints": {"w[::-1]": [0, 1]}}, "a constraint covers a whole variable"),
        ({"constraints": {"w": [0, 1], "(w)": "simplex"}}, "`w` is constrained twice"),
        ({"constraints": {"w": {"ball": "c"}}}, RADIUS),
        ({"constraints": {"w": {"ball": "inf"}}}, RADIUS),
        ({"constraints": {"w": {"ball": 0}}}, RADIUS),
        ({"method": {"name": 3, "update": "z = z"}}, "name: expected text in quotes"),
        ({"method": {"update": ["z = z", 3]}}, "update: expected a list of lines"),
        ({"method": {"update": "z = 1/z"}}, "`1/z` is not linear"),
        ({"method": {"update": "z = z^2"}}, "`z^2` is not linear"),
    ],
)
def test_a_malformed_problem_is_refused(changes, reason):
    with refused(reason):
        problem(**changes)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (["objective"], "expected the keys of a problem, found a list of 1"),
        ({"objective": "x*y", "min": ["x"]}, "the key `max` is missing"),
    ],
)
def test_stored_keys_must_be_a_whole_table(keys, reason):
    with refused(reason):
        Problem.from_dict(keys)


def test_a_field_has_no_objective_to_give():
    with refused("this needs an objective"):
        Problem(field=["y", "-x"], min="x", max="y").require_objective()


def test_one_text_may_declare_several_variables():
    assert [one.declaration for one in problem(min="x, W[2,3], u").min] == ["x", "W[2,3]", "u"]


@pytest.mark.parametrize(
    ("given", "sides"), [((np.array([0, 1]), [2, 3]), [(0, 1), (2, 3)]), ([0, "c"], [(0, 1), (0, 2)])]
)
def test_each_entry_gets_its_own_interval(given, sides):
    assert [(side.lower, side.upper) for side in problem(region={"w": given}).box[1:3]] == sides


@pytest.mark.parametrize(
    ("region", "is_kept"),
    [({}, False), ({"w": [0, "inf"]}, False), ({"w": [[0, 1], ["-inf", "inf"]]}, True)],
)
def test_one_constrained_coordinate_is_enough_to_keep_the_whole_line(region, is_kept):
    assert problem(region=region, constraints={"w": [0, 1]}).keeps_whole_line == is_kept


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ({"x": [1, 2, 3]}, "x: expected a scalar, one number or a range, found a list of 3"),
        ({"V": [[1, 2], 3]}, "V: expected a 2 by 2 matrix"),
        ({"V": ([1, 2], 3)}, "V: expected a 2 by 2 matrix"),
    ],
)
def test_a_start_needs_the_shape_of_its_variable(start, reason):
    with refused(reason):
        read_starts(problem(), dict.fromkeys("xwyV", 0) | start)


def test_a_path_is_not_a_problem():
    require_problem(problem())
    with refused("expected a Problem"):
        require_problem("quartic.toml")


@pytest.mark.parametrize("value", [0, -1, math.inf, math.nan])
def test_a_tolerance_is_positive_and_finite(value):
    require_positive({"tol": 1e-300, "the time limit": None})
    with refused(f"tol must be a positive number, not {value}"):
        require_positive({"tol": value})


def test_xlogx_is_advised_if_any_variable_is_on_a_simplex():
    both, box = (problem(constraints={"x": [0, 1]} | more).constraints for more in ({"w": "simplex"}, {}))
    assert "`xlogx(w)`" in domain_advice(parse("log(w)"), both)
    assert domain_advice(parse("log(w)"), box) == domain_advice(parse("log(w)"), ()) == ""


def test_a_syntax_error_quotes_the_text_around_it():
    with refused("column 3, near `x ? y + 1`"):
        parse("x ? y + 1")
    with refused("column 42, near `" + "+x" * 10 + "?y`"):
        parse("y" + "+x" * 20 + "?y")


def test_a_long_text_is_cut_to_the_width():
    assert printable("abcdefghij", 10) == "abcdefghij"
    assert printable("abcdefghijk", 10) == "abcdefg..."


def test_only_a_short_name_is_read_as_a_product():
    with refused("For a product write `x*y*x*y"):
        problem(objective="xy" * 20)
    with refused("is not declared. A name is"):
        problem(objective="xy" * 21)


def test_a_negative_superscript_is_the_power_typed_with_a_caret():
    raised, typed = parse("x⁻²").right, parse("x^-2").right
    assert raised == typed and raised.operand.value == fmpq(2)
    assert (raised.text, raised.operand.text) == (typed.text, typed.operand.text)
