"""Dates as people write them, and the features that they give."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.dates import read_dates
from dualsvm._tables.columns.notation import Notation
from dualsvm._tables.features.date_column import DateColumn
from dualsvm._tables.features.scaling import Scaling


def read(column, **notation):
    frame = pd.DataFrame({"day": column}).set_axis(range(2, len(column) + 2))
    return read_dates(Cells(frame, Notation(**notation)), "day")


FORMS = [
    *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.000+05:30", "%Y/%m/%d %H:%M UTC"),
    *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y, %H:%M", "%m-%d-%Y %H:%M:%S"),
    *("%d %b %Y %H:%M", "%B %d, %Y %I:%M%p", "%a, %d %b %Y %H:%M:%S -0800", "%d-%b-%Y %H:%M"),
    *("%Y%m%dT%H%M", "%a %b %d %H:%M:%S %Y"),
]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(st.lists(st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2068, 1, 1))))
def test_what_strftime_writes_is_read_back(form, moments):
    moments = [each.replace(second=0, microsecond=0) for each in moments]
    moments += [datetime.datetime(2024, 1, 2, 15, 4), datetime.datetime(2024, 1, 31)]
    assert read([each.strftime(form) for each in moments]).clock.tolist() == moments


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["2024-01-31", "", "NA", "-"], ["2024-01-31", "NaT", "NaT", "NaT"]),
        (["2024-03", "Mar 2024", "1st March 2024", "2024.3.1"], ["2024-03-01"] * 4),
        ([20240131, None], ["2024-01-31", "NaT"]),
        (["14:30", "2:30 pm", datetime.time(14, 30)], ["1970-01-01T14:30"] * 3),
        ([datetime.date(1815, 6, 18), "18/6/1815"], ["1815-06-18"] * 2),
        (["99-01-31", "98-12-02"], ["1999-01-31", "1998-12-02"]),
        (["01/01/2024", "2/2/2024"], ["2024-01-01", "2024-02-02"]),
        (pd.to_datetime(["2024-07-01 09:00"]).tz_localize("Etc/GMT-2"), ["2024-07-01T09:00"]),
    ],
)
def test_other_spellings(column, expected):
    assert read(column).clock.tolist() == np.array(expected, "datetime64[us]").tolist()


def test_instants_allow_for_the_zone():
    instants = read(
        ["2024-01-01 12:00+05:30", "2024-01-01T12:00-0100", "2024-01-01 12:00"]
    ).instants
    assert [f"{each:%H:%M}" for each in instants.tolist()] == ["06:30", "13:00", "12:00"]


def test_day_and_month_are_settled_by_a_cell_the_user_or_the_model_and_never_guessed():
    cells = ["01/01/2024", "03/04/2024"]
    with pytest.raises(ValueError, match=r"Row 3.*'03/04/2024'.*--date-order dmy or .* mdy"):
        read(cells)
    with pytest.raises(ValueError, match="--date-order ymd"):
        read(["24-01-31"])
    assert read([*cells, "13/01/2024"]).order == "dmy"
    assert read(cells, date_order="mdy").clock[1] == np.datetime64("2024-03-04")
    assert read(cells, date_orders={"day": "dmy"}).clock[1] == np.datetime64("2024-04-03")
    assert read([*cells, "01/13/2024"], date_orders={"day": "dmy"}).order == "mdy"


@pytest.mark.parametrize(
    "fault",
    ["soon", "5", "March", "May 5", "now", "45322", "30/02/2024", "01/30/2024", "2024-31-01"],
)
def test_a_cell_that_is_no_date_is_named(fault):
    with pytest.raises(ValueError, match=f"Row 4, column 'day': '{fault}' is not a date"):
        read(["31/01/2024", "30/01/2024", fault])


def test_cycles_close_and_the_trend_is_held_unless_the_model_is_linear():
    seen = pd.Series(pd.date_range("2023-01-01", "2023-12-31", freq="7h"), name="t")
    new = pd.Series(pd.to_datetime(["2023-12-31 06:00", "2423-12-31 06:00", None]))
    column = DateColumn.learn(seen, Scaling())
    assert column.cycles == ["year", "week", "day"]
    assert_allclose(
        [column.encode(seen)[:, 0].mean(), column.encode(seen)[:, 0].std()], [0, 1], atol=1e-9
    )
    last, later, empty = column.encode(new)
    assert_allclose(later, last, atol=1e-9)  # the calendar repeats after 400 years
    assert_allclose([*last[-2:], *empty[1:]], [1, *[0] * 7], atol=1e-9)
    assert DateColumn.learn(seen, Scaling(trend="open")).encode(new)[1, 0] > 1000
    assert (
        DateColumn.learn(seen, Scaling(centres=False)).encode(new - pd.Timedelta(days=999)).min()
        >= 0
    )
    assert DateColumn.learn(seen.dt.floor("D")[:40], Scaling()).cycles == ["week"]
