"""sympy objects are read as they were meant, or refused with what to change."""

import re

import pytest
import sympy

from certify.errors import InputError
from certify.problem import Problem, limits
from certify.problem.from_sympy import to_text

x, y, n = sympy.symbols("x y n")
A = sympy.MatrixSymbol("A", 2, 2)


@pytest.mark.parametrize(
    ("expression", "text"),
    [(-x * y, "-x*y"), (x - 2 * y, "x - 2*y"), (A[0, 1], "A[0,1]"), (A.applyfunc(sympy.sin), "sin(A)")],
    ids=str,
)
def test_an_expression_is_written_as_a_person_would_type_it(expression, text):
    assert to_text(expression) == text


def test_a_function_of_entries_may_use_other_symbols():
    assert to_text(A.applyfunc(lambda entry: entry**x)) == "A^x"


REFUSALS = {
    "a symbol named pi": (sympy.Symbol("pi") * x, "rename the symbol `pi`"),
    "a symbol that would read as a sum": (sympy.Symbol("x+y") * x, "rename the symbol `x+y`"),
    "an explicit matrix": (sympy.Matrix([x, y]), "an explicit matrix cannot stand here"),
    "a symbolic index": (A[0, n], "a sympy index must be a whole number"),
    "no last piece": (sympy.Piecewise((x, x > 0), (y, y > 0)), "must end with (value, True)"),
    "two shapes": (A[0, 0] + sympy.MatrixSymbol("A", 3, 3)[0, 0], "two symbols named `A`"),
}


@pytest.mark.parametrize(("objective", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_an_objective_that_text_cannot_express_is_refused(objective, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        Problem(objective, min=[x], max=[y], let={"A": [[1, 2], [3, 4]]})


def test_an_expression_is_not_a_variable():
    with pytest.raises(InputError, match="a sympy Mul is not a variable"):
        Problem(x * y, min=[2 * x], max=[y])


def test_writing_stops_at_the_limit_on_nesting(monkeypatch):
    monkeypatch.setattr(limits, "NESTING", 2)
    assert to_text(sympy.sin(sympy.cos(x))) == "sin(cos(x))"
    with pytest.raises(InputError, match="nested more than 2 deep"):
        to_text(sympy.exp(sympy.sin(sympy.cos(x))))


def test_writing_stops_at_the_limit_on_length(monkeypatch):
    monkeypatch.setattr(limits, "EXPRESSION_CHARACTERS", 6)
    assert to_text(sympy.sin(x)) == "sin(x)"
    with pytest.raises(InputError, match="the sympy expression is too long"):
        to_text(sympy.sinh(x))
    with pytest.raises(InputError, match="the conditions of a Piecewise are too involved"):
        to_text(sympy.Piecewise((sympy.sin(x), x > 0), (sympy.cos(x), True)))


def test_a_symbolic_length_fits_any_data_but_the_other_length_must_match():
    objective = sympy.MatrixSymbol("U", n, 2)[0, 1] * x * y
    assert Problem(objective, min=[x], max=[y], let={"U": [[1, 2]] * 3}).constants["U"].shape == (3, 2)
    with pytest.raises(InputError, match="takes it to be a n by 2 matrix"):
        Problem(objective, min=[x], max=[y], let={"U": [[1, 2, 3]] * 2})


def test_text_takes_a_sympy_column_as_a_vector():
    """As a column, c would broadcast against w, and q would be (1 + 2)(w[0] + w[1])."""
    problem = Problem("x*q", min="x", max="w[2]", let={"c": sympy.Matrix([1, 2]), "q": "sum(c*w)"})
    assert problem.constants["c"].tolist() == [1, 2]


def test_a_column_keeps_both_axes_if_one_entry_of_a_field_indexes_it_in_sympy():
    field = [sympy.IndexedBase("c")[1, 0] * x, "y"]
    assert Problem(field=field, min="x", max="y", let={"c": sympy.Matrix([1, 2])}).constants["c"].tolist() == [[1], [2]]
