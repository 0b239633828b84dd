"""What cells are taken to mean."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.notation import Notation
from dualsvm._tables.names import find_columns

nan = np.nan
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def cells_of(column, other=None, **notation):
    frame = pd.DataFrame({"x": column} | ({} if other is None else {"other": other}))
    return Cells(frame.set_axis(range(2, len(frame) + 2)), Notation(**notation))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["1", "-2.5", "+.5", "1e3", " 7 ", "8."], [1, -2.5, 0.5, 1000, 7, 8]),
        (["1,5", "-0,25", "3", "1,5E2"], [1.5, -0.25, 3, 150]),
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\u00a0234,5", "2\u202f000"], [1234.5, 2000]),
        (["1'234.5", "1,234,567"], [1234.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["$1,200.50", "-$3", "(40)", "5 €"], [1200.5, -3, -40, 5]),
        (["R$1,000.50", "R$ 850", "-R$3", "US$ 7", "HK$.5"], [1000.5, 850, -3, 7, 0.5]),
        (["CHF 1'200.50", "12 CHF", "CHF-3", "(CHF 4)", "CHF 5.-"], [1200.5, 12, -3, -4, 5]),
        (["Rs. 1,23,456.50", "₹12,34,56,789", "Rs.500/-"], [123456.5, 123456789, 500]),
        (["1.234,5 zł", "kr 12,-", "R 1 200", "Rp15.000", "₩ 7"], [1234.5, 12, 1200, 15000, 7]),
        (["0.25-", "3"], [-0.25, 3]),
        (["€1.5M", "€500K", "$2 bn", "₹5.5 Lakh", "€0"], [1.5e6, 5e5, 2e9, 5.5e5, 0]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["１２", "−3"], [12, -3]),
        (["1", "", "NA", "n/a", "#DIV/0!", "-", "None", "?"], [1, *[nan] * 7]),
        ([1.234, "2,5", None, Decimal("0.5")], [1.234, 2.5, nan, 0.5]),
        (pd.array([1, None], dtype="Int64"), [1, nan]),
    ],
)
def test_numbers_as_people_write_them(column, expected):
    assert_array_equal(cells_of(column).numbers("x"), expected)


@pytest.mark.parametrize(
    "fault",
    ["about 3", "inf", "1e999", "1_000", "1.2.3", "2020-01-02", "12,34,56", "ABC 12", "R2", "5m"],
)
def test_a_cell_that_is_no_number_is_named_with_its_row(fault):
    with pytest.raises(ValueError, match=rf"Row 3, column 'x': '{fault}' is not a finite number"):
        cells_of(["1.5", fault, "2.5"]).numbers("x")


@pytest.mark.parametrize(
    ("cell", "other", "notation", "expected"),
    [
        ("1,234", "0.5", {}, 1234),
        ("1,234", "0,5", {}, 1.234),
        ("1.234", "0,5", {"semicolons": True}, 1234),
        ("1.234", "0.5", {"semicolons": True}, 1.234),
        ("1,234", "7", {"decimal": ","}, 1.234),
        ("1,234", "7", {"decimal": "."}, 1234),
        ("1,234", "7", {}, None),
        ("1.234", "7", {"semicolons": True}, None),
        ("1.234", "1,2", {}, None),
    ],
)
def test_an_ambiguous_mark_is_settled_by_other_columns_or_by_the_user(
    cell, other, notation, expected
):
    cells = cells_of([cell], [other], **notation)
    if expected is None:
        with pytest.raises(ValueError, match=r"Row 2.*--decimal"):
            cells.numbers("x")
    else:
        assert cells.numbers("x")[0] == expected


def test_the_users_markers_replace_the_usual_ones_for_words_only():
    told = {"missing": ("-999", "unknown")}
    assert_array_equal(
        cells_of(["-999.0", "Unknown", "NA", "1"], **told).numbers("x"), [nan, nan, nan, 1]
    )
    assert_array_equal(cells_of([-999.0, 1.0], **told).numbers("x"), [nan, 1])
    assert list(cells_of(["NA", "unknown", ""], **told).words("x")) == ["na", "", ""]


@pytest.mark.parametrize(
    "spellings",
    [
        ["male", " Male ", "MALE.", "ｍａｌｅ"],
        ["caf\u00e9", "cafe\u0301"],
        ["2", "2.0", 2, 2.0, "02", "+2"],
        ["2.5", "2,50", 2.5],
        [True, "TRUE", "true"],
        ["=1+1", "'=1+1"],
        [None, "", nan, "NA", pd.NA, pd.NaT],
    ],
)
def test_spellings_of_one_category(spellings):
    assert len(set(cells_of(pd.Series(spellings, dtype=object)).words("x"))) == 1


def test_categories_that_differ_stay_apart():
    column = ["10", "10,000", "-10", "None", "-", "+", "", str(2**60), str(2**60 + 1)]
    assert len(set(cells_of(column).words("x"))) == len(column)
    assert len(set(cells_of(["Aa", "AA", "aa"], match_case=True).words("x"))) == 3


@quick
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_floats_are_read_back_exactly(values, mark):
    column = [repr(value).replace(".", mark) for value in values]
    assert cells_of(column, decimal=mark).numbers("x").tolist() == values


@quick
@given(st.lists(st.text("0123456789.,eE+-%$() '’²٣\n_a", max_size=8), min_size=1))
def test_any_text_is_a_finite_number_or_a_fault_with_its_row(column):
    try:
        assert not np.isinf(cells_of(column).numbers("x")).any()
    except ValueError as error:
        assert str(error).startswith("Row ")


@quick
@given(
    st.lists(st.from_regex(r"\A([+-]?[0-9]{1,4}(\.[0-9]{2,3})?(e1)?)?\Z"), min_size=1, max_size=4)
)
def test_the_quick_reading_of_bare_numbers_equals_the_general_one(column):
    quickly = cells_of(pd.array(column, dtype="string")).try_numbers("x")
    generally = cells_of(pd.Series(column, dtype=object)).try_numbers("x")
    for found, expected in zip(quickly, generally, strict=True):
        assert_array_equal(found, expected)


def test_columns_are_found_apart_from_case_and_spacing():
    assert find_columns([" Body  Mass", "x", "X", 3], ["body_mass", "X", "3"]) == [
        " Body  Mass",
        "X",
        3,
    ]
    with pytest.raises(ValueError, match="any of the columns 'Ab', 'AB'"):
        find_columns(["Ab", "AB"], ["ab"])
    with pytest.raises(ValueError, match="no column 'X'"):
        find_columns(["x"], ["x", "X"])
    with pytest.raises(ValueError, match=r"no columns 'weight', 'age'. Is 'wieght' meant"):
        find_columns(["wieght", "sex"], ["weight", "sex", "age"])
