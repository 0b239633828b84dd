"""Which rows and columns are learnt from, and as what."""

import numpy as np
import pandas as pd
import pytest

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.examples import Choices, examples_from_cells
from dualsvm._tables.columns.notation import Notation
from dualsvm._tables.columns.roles import infer_role
from dualsvm._tables.columns.target import task_of_numbers

N = 120
rng = np.random.default_rng(0)


def cycle(*values):
    return [values[row % len(values)] for row in range(N)]


def examples_of(y, notation=None, task=None, **columns):
    frame = pd.DataFrame({"x": np.linspace(0, 1, len(y)), **columns, "y": y}).astype(object)
    cells = Cells(frame.set_axis(range(2, len(y) + 2)), notation or Notation())
    return examples_from_cells(cells, Choices("y", task))


@pytest.mark.parametrize(
    ("name", "column", "kind", "reason"),
    [
        ("age", rng.integers(18, 90, N), "number", ""),
        ("income", rng.choice(10**6, N, replace=False), "number", ""),
        ("humid", rng.random(N), "number", ""),
        ("index", rng.random(N), "number", ""),
        ("paid", cycle(1, 5, 9), "number", ""),
        ("colour", cycle("red", "green", ""), "category", ""),
        ("doors", cycle("2", "3", "4", "5more"), "category", ""),
        ("flag", cycle("x", ""), "category", ""),
        ("flag", cycle(1, None), "category", ""),
        ("flag", cycle(True, False), "category", ""),
        ("store_id", cycle(11, 12, 17), "category", ""),
        ("ZipCode", cycle(10115, 80331), "category", ""),
        ("branch", cycle("007", "120"), "category", ""),
        ("grade", pd.Categorical(cycle(1, 2, 3)), "category", ""),
        ("answer", cycle("I do not agree at all", "I agree with all of it"), "category", ""),
        ("n", rng.permutation(N) + 1000, "left out", "identifier"),
        ("case", rng.choice(3 * N, N, replace=False), "left out", "identifier"),
        ("CustomerID", rng.choice(10**6, N), "left out", "identifier"),
        ("phone", rng.integers(2 * 10**9, 9 * 10**9, N), "left out", "identifier"),
        ("code", [f"A-{row}" for row in range(N)], "left out", "identifier"),
        ("wing", [f"{row}.5 {'cm'[row % 2]}m" for row in range(N)], "left out", "'cm', 'mm'"),
        ("year", range(1900, 1900 + N), "number", ""),
        ("season", range(1900, 1900 + N), "number", ""),
        ("age", range(N), "number", ""),
        ("revenue", rng.integers(2 * 10**9, 9 * 10**9, N), "number", ""),
        ("rent", [f"{1000 + row:,}.00" for row in range(N)], "number", ""),
        ("AccountNo", rng.integers(10**7, 10**8, N), "left out", "identifier"),
        ("n", ["?x", *range(1, N)], "left out", "identifier"),
        ("seats", ["five", "4 or 5", *cycle(2, 4, 5, 7)[2:]], "number", ""),
        ("weight", ["095", *rng.integers(100, 999, N - 1)], "number", ""),
        ("fee", [*"abcdefghijklmnopqrst", *rng.integers(100, 999, N - 20)], "number", ""),
        ("children", ["3+", "3+", *cycle(0, 1, 2)[2:]], "category", ""),
        ("ticket", [f"PC {row}" if row % 4 == 0 else row**2 for row in range(N)], "left out", ""),
        ("room", cycle("R1", "R2", "R3"), "category", ""),
        ("note", [f"call back on day {row}" for row in range(N)], "left out", "free text"),
        ("day", pd.date_range("2024-01-01", periods=N), "left out", "dates"),
        ("day", cycle("31/01/2024", "1/2/2024"), "left out", "dates"),
        ("day", cycle("31 Jan 2024", "1 Feb 2024"), "left out", "dates"),
        ("site", cycle("north"), "left out", "the same"),
        ("site", cycle(3), "left out", "the same"),
        ("blank", cycle("", "NA"), "left out", "empty"),
    ],
)
def test_roles(name, column, kind, reason):
    role = infer_role(Cells(pd.DataFrame({name: column}), Notation()), name)
    assert role.kind == kind
    assert reason in role.reason


def test_a_role_is_judged_once_the_decimal_mark_is_settled():
    frame = pd.DataFrame({"pay": [f"{row}.000" for row in range(10, 50)], "rate": "0,5"})
    assert infer_role(Cells(frame, Notation(semicolons=True)), "pay").kind == "number"


@pytest.mark.parametrize("fault_rows", [[5], range(5, 40)])
def test_words_among_numbers_are_an_error_and_not_a_reason_to_drop_the_column(fault_rows):
    age = [("unknown" if row in fault_rows else str(20 + row / 2)) for row in range(N)]
    with pytest.raises(ValueError, match=r"Row 7, column 'age': 'unknown'.*--missing"):
        examples_of(cycle("a", "b"), age=age)
    examples = examples_of(cycle("a", "b"), Notation(missing=("unknown",)), age=age)
    assert examples.features["age"].isna().sum() == len(fault_rows)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (cycle(0.5, 1.5), "classification"),
        (cycle(-1, 0, 1), "classification"),
        (np.arange(520) % 26 + 1, "classification"),
        (cycle(0.5, 1.5, 2.5), "regression"),
        (rng.poisson(12, 2000), "regression"),
        (rng.integers(18, 66, 2000), "regression"),
        ([3, 9, 4, 12, 7], "regression"),
    ],
)
def test_task_of_numbers(values, task):
    assert task_of_numbers(np.array(values, dtype=float)) == task


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (["1", "0.0", "+1"], [1, 0, 1]),
        (["TRUE", "false", True], [True, False, True]),
        (["+", "-", "None"], ["+", "-", "None"]),
        (["01", "02", "01"], ["01", "02", "01"]),
        (["0.5", "1", "0.50"], ["0.5", "1", "0.5"]),
        (["1", "1", "none"], ["1", "1", "none"]),
    ],
)
def test_labels(y, labels):
    found = examples_of(y).y.tolist()
    assert found == labels
    assert list(map(type, found)) == list(map(type, labels))


def test_spellings_of_a_class_are_merged_aloud_unless_case_is_to_count():
    y = ["Yes", "no", "yes ", "Yes"]
    merged = examples_of(y)
    assert merged.y.tolist() == ["Yes", "no", "Yes", "Yes"]
    assert merged.notes == ["The class 'Yes' takes in 'yes'. --match-case keeps letter case apart."]
    assert examples_of(y, Notation(match_case=True)).y.tolist() == ["Yes", "no", "yes", "Yes"]


def test_rows_without_a_target_are_left_out_aloud():
    examples = examples_of(["EU", "NA", "", "AS"])
    assert examples.rows.tolist() == [2, 5]
    assert "2 rows without a target (3, 4). 'NA' counts as no value" in examples.notes[0]
    assert examples_of(["EU", "NA", "", "AS"], Notation(missing=("",))).rows.tolist() == [2, 3, 5]


@pytest.mark.parametrize(
    ("last", "row", "is_kept"),
    [
        (["Source: the station", "2020", "", ""], 7, False),
        (["Source: the station", "2020", "", ""], 6, True),
        (["sea gull", "3", "", ""], 7, True),
        (["snowy owl", "3", "1", "2"], 7, True),
    ],
)
def test_a_footnote_is_no_example(last, row, is_kept):
    rows = [[kind, f"{x}.5", "1", "2"] for x, kind in enumerate(["auk", "sea gull"] * 2)]
    frame = pd.DataFrame([*rows, last], index=[2, 3, 4, 5, row], columns=["y", "a", "b", "c"])
    examples = examples_from_cells(Cells(frame, Notation()), Choices("y"))
    assert examples.rows.tolist() == [2, 3, 4, 5] + [row] * is_kept
    assert bool(examples.notes) != is_kept


def test_cells_that_ran_together_point_to_the_separator():
    cells = Cells(pd.DataFrame({"length width y": ["1 2 a", "3 4 b"]}), Notation())
    with pytest.raises(ValueError, match="--separator"):
        examples_from_cells(cells, Choices("y"))


def test_a_row_of_totals_is_no_example():
    frame = pd.DataFrame({"x": ["1.5", "2", "4", "Total"], "y": ["1.5", "3", "2", "6.5"]})
    examples = examples_from_cells(Cells(frame, Notation()), Choices("y"))
    assert examples.y.tolist() == [1.5, 3, 2]


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        (cycle("a"), None, "'a' in every row"),
        (cycle(""), None, "no value in any row"),
        ([f"no {row}" for row in range(N)], None, "holds text with 120 different values"),
        (cycle("a", "b"), "regression", "Row 2, column 'y': 'a' is not a finite number"),
        (["kg", *np.linspace(0, 9, N)], None, "Row 2, column 'y': 'kg'"),
    ],
)
def test_targets_that_cannot_be_learnt(y, task, message):
    with pytest.raises(ValueError, match=message):
        examples_of(y, task=task)


def test_the_user_overrules_the_inference():
    frame = pd.DataFrame(
        {"year": range(N), "grade": cycle(1, 2, 3), "a,b": 1.5, "c": 2, "site": cycle("n", "s", "")}
    ).assign(y=cycle(0, 1))
    choices = Choices("Y", None, "site", ["a,b"], numeric=["YEAR,c"], categorical=["grade"])
    examples = examples_from_cells(Cells(frame, Notation()), choices)
    assert {name: role.kind for name, role in examples.roles.items()} == {
        "year": "number",
        "grade": "category",
        "a,b": "left out",
        "c": "number",
        "site": "left out",
    }
    assert len(set(examples.groups)) == 2 + N / 3
