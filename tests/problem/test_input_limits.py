"""Each limit on a problem's size is met by one input and passed by the next, and constants are enclosed tightly."""

import math

import pytest
from flint import fmpq

from certify.errors import InputError
from certify.problem import Problem, limits, parse_number
from certify.problem.declarations import read_names
from certify.problem.grammar import parse
from certify.problem.records import Variable

VARIABLES = {"x": (), "y": (), "w": (5,), "A": (4, 32), "B": (32, 3)}
LET = {"c": [1, 2, 3], "M": [[1, 2, 3], [4, 5, 6]], "n": [1, 255], "e": [1, -3], "f(t)": "t + t"}
TOO_DEEP = "nested more than 120 deep"


def shapes(let=LET):
    return read_names(let, {name: Variable(name, shape) for name, shape in VARIABLES.items()})[0]


def enclosure(text):
    return tuple(end.item() for end in shapes().constant(parse(text)))


@pytest.mark.parametrize(
    ("limit", "text", "needed"),
    [
        ("DEGREE", "x^2 * y^3", 5),
        ("DEGREE", "sumsq(w^3)", 6),
        ("DEGREE", "(x + y^4)^2", 8),
        ("DEGREE", "(x^2)^y", 2),
        ("DEGREE", "x^e", 3),
        ("DEGREE", "x^2.5", 3),
        # 255 has 8 bits, and 15 has 4.
        ("COMPUTED_BITS", "n * 15", 12),
        ("COMPUTED_BITS", "(255*x + y) * 15", 12),
        ("COMPUTED_BITS", "255^(15*x)", 12),
        ("COMPUTED_BITS", "1/255 + 1/15", (1 + 8) + (1 + 4)),
        # Written out, this is x*y + x*y: four names, two products and a sum.
        ("EXPANSION", "f(x*y)", 7),
        # Entries read and written, with sixteen multiplications of a matrix product counted as one.
        ("ARRAY_WORK", "x * w", 1 + 5 + 5),
        ("ARRAY_WORK", "w + w + w", 3 * 5),
        ("ARRAY_WORK", "A @ B", 128 + 96 + 12 + 4 * 32 * 3 // 16),
    ],
)
def test_an_expression_may_use_up_a_limit_and_no_more(monkeypatch, limit, text, needed):
    enough, short = shapes(), shapes()
    monkeypatch.setattr(limits, limit, needed)
    enough.check(parse(text))
    monkeypatch.setattr(limits, limit, needed - 1)
    with pytest.raises(InputError, match=rf"(limit of|hold \(|more than) ?{needed - 1}\b"):
        short.check(parse(text))


@pytest.mark.parametrize(
    ("text", "needed"),
    # Each value costs its entries, and each multiplication of a product but the first of an entrywise one costs 1.
    [("2 * 3", 1 + 1 + 1), ("c * 2", 3 + 1 + 2 + 3), ("M @ c", 6 + 3 + 6 + 2)],
)
def test_constant_arithmetic_has_a_budget(monkeypatch, text, needed):
    monkeypatch.setattr(limits, "CONSTANT_WORK", needed)
    shapes().constant(parse(text))
    monkeypatch.setattr(limits, "CONSTANT_WORK", needed - 1)
    with pytest.raises(InputError, match="take too much arithmetic"):
        shapes().constant(parse(text))


@pytest.mark.parametrize(("fits", "deeper"), [("-" * 120 + "x", "-" * 122 + "x"), ("x" + "*x" * 120, "x" + "*x" * 121)])
def test_text_may_nest_120_operations(fits, deeper):
    parse(fits)
    with pytest.raises(InputError, match=TOO_DEEP):
        parse(deeper)


@pytest.mark.parametrize(
    ("let", "text"),
    [
        ({f"a{k}": f"-a{k + 1}" for k in range(700)} | {"a700": "x"}, "a0"),
        ({f"f{k}(t)": f"f{k + 1}(t)" for k in range(1100)} | {"f1100(t)": "t"}, "f0(x)"),
    ],
    ids=["names", "functions"],
)
def test_a_long_chain_of_definitions_is_refused_before_python_runs_out_of_stack(let, text):
    with pytest.raises(InputError, match=TOO_DEEP):
        shapes(let).check(parse(text))


def test_nesting_counts_the_arguments_written_out():
    known = shapes({"g(t)": "1 + " + "-" * 50 + "t"})
    known.check(parse("g(g(x))"))
    with pytest.raises(InputError, match=TOO_DEEP):
        known.check(parse("g(g(g(x)))"))


def test_a_rule_remembers_at_most_eight_vectors():
    def with_memory(count):
        memory = {f"m{k}": "z" for k in range(count)}
        return Problem("x*y", min="x", max="y", method={"memory": memory, "update": "z = z - F(z)"})

    assert len(with_memory(8).method.memory) == 8
    with pytest.raises(InputError, match="8 names in its memory"):
        with_memory(9)


NUMBERS = {
    "both sides of the point": (
        "1" * 2000 + "." + "1" * 2000,
        fmpq(10**4000 // 9, 10**2000),
        "1" * 2001 + "." + "0" * 2000,
    ),
    "the exponent": ("1000e-4000", fmpq(1, 10**3997), "1000e-4001"),
    "the denominator": ("." + "0" * 3998 + "1", fmpq(1, 10**3999), "." + "0" * 3999 + "1"),
    "a negative number": (1 - 10**4000, fmpq(1 - 10**4000), -(10**4000)),
}


@pytest.mark.parametrize(("fits", "value", "longer"), NUMBERS.values(), ids=NUMBERS)
def test_a_number_may_have_4000_digits(fits, value, longer):
    assert parse_number(fits) == value
    with pytest.raises(InputError, match="more than 4000 digits"):
        parse_number(longer)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("relu(-3)", 0),
        ("relu(3)", 3),
        ("huber(1, 2)", fmpq(1, 2)),
        ("cos(0) / 3 + log(1)", fmpq(1, 3)),
        ("piecewise(5, 1 < 2, 7)", 5),
        ("piecewise(5, 2 <= 1, 7)", 7),
        ("piecewise(5, pi > 4, 7)", 7),
        ("piecewise(5, 2 >= 2, 7)", 5),
    ],
)
def test_a_rational_constant_is_exact(text, value):
    assert enclosure(text) == (value, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [("sigmoid(log(3))", fmpq(3, 4)), ("exp(log(1e30))", fmpq(10**30)), ("-exp(-log(7))", fmpq(-1, 7))],
)
def test_other_constants_lie_between_close_ends_as_short_as_floats(text, value):
    lower, upper = enclosure(text)
    assert lower < value < upper and upper - lower <= abs(value) / 2**50
    assert all(fmpq(*float(end).as_integer_ratio()) == end for end in (lower, upper))


def test_an_end_is_never_much_longer_than_a_typed_number():
    lower, upper = enclosure("exp(-1000000)")
    assert lower == 0 < upper and math.log10(int(upper.q)) < limits.DIGITS
    assert enclosure("exp(8000)")[0] > 10**3474
    with pytest.raises(InputError, match="too large to evaluate"):
        enclosure("exp(8400)")


def test_a_comparison_of_constants_is_never_guessed():
    with pytest.raises(InputError, match="is undefined"):
        enclosure("piecewise(5, sin(pi) < 0, 7)")
