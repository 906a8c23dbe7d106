"""Where the line falls between a heading, an index and data, and what a file that is on the line is told."""

import re

import numpy as np
import pytest

from certify.errors import InputError
from certify.problem import limits
from certify.problem.data import read_data_file


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_data_file({"file": name, **options}, tmp_path).array.astype(float).tolist()

    return read


LAYOUTS = {
    "0, 1 above some whole numbers is data": ("0,1\n1.5,2\n0,1\n1,3\n", {}, [[0, 1], [1.5, 2], [0, 1], [1, 3]]),
    "0, 1 near the numbers below is data": ("0,1\n0,-2\n1,-1\n2,0\n", {}, [[0, 1], [0, -2], [1, -1], [2, 0]]),
    "one comma that cannot group settles the others": ("1,125;2,5\n3;4\n", {}, [[1.125, 2.5], [3, 4]]),
    "a point shows that commas separate": ("title\n1,5\n2.5,3\n", {}, [[1, 5], [2.5, 3]]),
    "a long frame with numbered columns": (
        ",0,1\n" + "".join(f"{row},{row + 5},7\n" for row in range(30)),
        {},
        [[row + 5, 7] for row in range(30)],
    ),
    "NA under a title is a name": ("Ions,serum,\nK,NA,CL\n1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
    "some lines end in a separator": ("1,2\n3,4,\n", {}, [[1, 2], [3, 4]]),
    "a double-spaced column": ("1\n\n2\n\n3\n", {}, [1, 2, 3]),
    "names above a line of units": ("mass,count\nkg,n\n1,2\n3,4\n", {"columns": ["mass"]}, [1, 3]),
    "unquoted row names": ("a b\nx 1 2\ny 3 4\n", {}, [[1, 2], [3, 4]]),
    "nothing skipped": ("1,2\n3,4\n", {"skip": 0}, [[1, 2], [3, 4]]),
}


@pytest.mark.parametrize(("text", "options", "numbers"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_row_and_column_of_data_is_kept(read, text, options, numbers):
    assert read(text, **options) == numbers


DOUBTS = {
    "an unnamed column with a gap": ("a,,b\n1,5,2\n3,,4\n", "row 3, column 2: the cell is empty"),
    "a missing value": ("1,2\n3,NaN\n", "row 2, column 2: `NaN` is not a finite number"),
    "text with a gap": ("a,b\n1,x\n2,\n", "column 2, `b`, holds text"),
    "unnamed text": ("1,x\n2,y\n", "drop = [2], or choose by name or number, as in columns = [1]"),
    "an endless cell": ("1,2\n3," + "4" * 200_000, "row 2 is not CSV"),
    "a numeric header with a gap": (",2023,,2025\nNorth,1,2,3\nSouth,4,5,6\n", "column 1 holds text"),
    "labels of which some are numbers": (",5,6\n1,2,3\nx,4,5\n", "row 1, column 1: the cell is empty"),
    "labels of which some are decimals": (",0,1\n1.5,2,3\n2,4,5\n", "row 1, column 1: the cell is empty"),
    "a row of a word and NA": ("a,b\nx,NA\n1,2\n", "row 2, column 1: `x` is not a number"),
    "a gap between two numbers": ("1\n\n2\n", "row 2, column 1: the cell is empty"),
    "a first value that pandas left empty": ('x\n""\n1\n2\n', "row 2, column 1: the cell is empty"),
    "a short header with a gap": ("a,,b\nx,1,2,3\ny,4,5,6\n", "column 1 holds text"),
    "a short header above a count": ("a,b\n1,5,6\n2,7,8\n", "column 1 has no heading and counts the rows"),
}


@pytest.mark.parametrize(("text", "reason"), DOUBTS.values(), ids=DOUBTS)
def test_what_may_be_data_is_reported_and_never_passed_over(read, text, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        read(text)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"colums": [1]}, "unknown key `colums`. Did you mean `columns`?"),
        ({"file": 3}, "`file` must be a path in quotes, not a number"),
        ({"skip": True}, "`skip` must be the number of lines"),
        ({"skip": -1}, "`skip` must be the number of lines"),
        ({"decimal": ";"}, "`decimal` must be"),
        ({"name": "data.XLSX"}, ".XLSX files are not supported"),
        ({"columns": [1], "drop": [2]}, "give `columns` or `drop`, not both"),
        ({"columns": [1, 2.0]}, "`columns` must list names or numbers"),
        ({"columns": ["a"]}, "several columns are named `a`"),
        ({"columns": ["a"], "skip": 0}, "no header names the columns"),
    ],
)
def test_a_key_that_cannot_be_followed_is_refused(read, options, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        read("a,a\n1,2\n3,4\n", **options)


def test_a_npy_file_takes_no_key_that_it_would_ignore(tmp_path):
    np.save(tmp_path / "data.npy", np.eye(2))
    with pytest.raises(InputError, match="apply to CSV files only"):
        read_data_file({"file": "data.npy", "drop": [1]}, tmp_path)


def test_a_table_may_fill_the_limit_on_entries(read, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_ENTRIES", 4)
    assert read("1,2\n3,4\n") == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="past the limit of 4 entries"):
        read("1,2\n3,4\n5,6\n")
