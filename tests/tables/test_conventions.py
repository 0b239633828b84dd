"""Amounts and units in training, and new rows that are read as the training rows were."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.examples import Choices, examples_from_cells
from dualsvm._tables.columns.notation import Notation, Range
from dualsvm._tables.columns.unreadable import read_despite_faults

RENTS = list(range(450, 4450, 100))
RATES = np.linspace(5, 25, 41).tolist()


def cells_of(notation=None, **columns):
    frame = pd.DataFrame(columns, dtype=object)
    return Cells(frame.set_axis(range(2, len(frame) + 2)), notation or Notation())


def learn(column, policy="stop", **others):
    cells = cells_of(x=column, y=[row % 2 for row in range(len(column))], **others)
    examples, _, notes = read_despite_faults(
        lambda each: examples_from_cells(each, Choices("y")), cells, policy
    )
    return replace(examples, notes=notes)


def read_new(examples, column, **others):
    return cells_of(examples.notation, x=column, **others).numbers("x").tolist()


@pytest.mark.parametrize(
    "spell",
    [
        "R${:,}".format,
        "{:,} km".format,
        "{:,}".format,
        "EUR {:,.2f}".format,
        "${:,}/month".format,
        lambda rent: f"R$ {rent:,}".replace(",", "."),
        lambda rent: f"{rent:,} km".replace(",", "."),
    ],
)
def test_amounts_are_numbers_as_features_as_the_target_and_in_new_rows(spell):
    column = [spell(rent) for rent in RENTS]
    examples = learn(column, share=np.linspace(0, 1, 40).round(2).astype(str))
    assert examples.features["x"].tolist() == RENTS
    assert read_new(examples, [spell(1250)]) == [1250]
    as_target = examples_from_cells(cells_of(x=column, size=np.sqrt(RENTS)), Choices("x"))
    assert as_target.task == "regression"
    assert as_target.y.tolist() == RENTS


def test_three_decimals_are_not_taken_for_thousands():
    assert learn(["$3.459", "$3.129", "$2.999"] * 2).features["x"].max() == 3.459
    assert learn(["1.250", "2", "3", "4", "2.125", "7.500"]).features["x"].max() == 7.5


def test_one_small_amount_shows_that_many_points_separate_thousands():
    amounts = [776, *range(1017, 60_000, 1931)]
    column = [f"{amount:,}".replace(",", ".") for amount in amounts]
    assert learn(column).features["x"].tolist() == amounts
    assert learn(["999", *column[1:]]).features["x"][1] == 1.017


def test_new_rows_from_another_locale():
    examples = learn([f"{rent:,}" for rent in RENTS])
    assert read_new(examples, ["1.250"], share=["0,5"]) == [1250]
    examples = learn([f"{rate:.2f}" for rate in RATES])
    assert read_new(examples, ["12,125"], share=["0,5"]) == [12.125]


@pytest.mark.parametrize("odd", ["17.3 km/kg", "high", "€12", "12%"])
@pytest.mark.parametrize("form", ["{} kmpl", "CHF {}"])
def test_a_few_odd_cells_are_named_and_do_not_retype_the_column(form, odd):
    column = [form.format(rate) for rate in RATES]
    column[7] = column[30] = odd
    with pytest.raises(ValueError, match=r"Row 9, column 'x'.*--unreadable"):
        learn(column)

    emptied = learn(column, "empty")
    assert np.flatnonzero(emptied.features["x"].isna()).tolist() == [7, 30]
    assert "rows 9, 32" in emptied.notes[0]
    skipped = learn(column, "skip-row")
    assert skipped.features["x"].tolist() == np.delete(RATES, [7, 30]).tolist()
    assert "rows 9, 32" in skipped.notes[0]


def test_a_unit_without_a_number_is_no_value():
    column = ["null bhp", " bhp", "0", "74 BHP", *[f"{rate} bhp" for rate in RATES]]
    assert learn(column).features["x"].fillna(-1).tolist() == [-1, -1, 0, 74, *RATES]


def test_a_currency_may_be_spelt_otherwise_but_may_not_change():
    examples = learn([f"€{rent}" for rent in RENTS])
    assert read_new(examples, ["EUR 500", "600 €", "700"]) == [500, 600, 700]
    with pytest.raises(ValueError, match=r"'\$500' is not a finite number with the unit '€'"):
        read_new(examples, ["$500"])


def test_a_target_in_mixed_units_does_not_become_classes():
    prices = [f"{row % 60 + 1} {'Lakh' if row % 2 else 'Cr'}" for row in range(240)]
    with pytest.raises(ValueError, match="holds text with 60 different values"):
        examples_from_cells(cells_of(x=np.sqrt(range(240)), y=prices), Choices("y"))


@pytest.mark.parametrize("new", [["6.0"], [6.0], ["0.06"], [0.06], ["6%"]])
def test_a_percentage_is_on_the_training_scale_with_or_without_its_sign(new):
    assert read_new(learn([f"{rate}%" for rate in RATES]), new) == approx([0.06])


def test_a_percent_sign_that_training_lacked():
    assert read_new(learn(RATES), ["6%"]) == approx([6])
    assert read_new(learn([rate / 100 for rate in RATES]), ["6%"]) == approx([0.06])


def test_a_percentage_that_could_be_on_either_scale_is_an_error():
    examples = learn([f"{rate}%" for rate in range(0, 800, 20)])
    with pytest.raises(ValueError, match=r"'6\.0' lacks the % sign"):
        read_new(examples, ["6.0"])


def test_a_stray_bare_number_among_the_training_percentages():
    examples = learn(["6.0", "0", *[f"{rate}%" for rate in RATES]])
    assert examples.features["x"][:2].tolist() == approx([0.06, 0])


def test_no_range_is_kept_of_a_column_that_is_left_out():
    examples = learn(RENTS, customer_id=range(9000, 9040), phone=np.arange(40) * 7919 + 10**9)
    assert examples.notation.ranges.keys() == {"x"}


@pytest.mark.parametrize(
    ("value", "is_far"), [(2500, False), (7000, False), (9000, True), (3.5, True), (-4000, True)]
)
def test_what_is_far_outside_a_range(value, is_far):
    grams = Range.of(np.array([2700.0, 4000, 6300]))
    assert grams.is_far(np.array([value])) == is_far
