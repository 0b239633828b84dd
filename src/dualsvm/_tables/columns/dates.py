"""Reading a column of dates and times. pandas parses them; this decides what it may try."""

import re
import warnings
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Bools
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.notation import DateOrder
from dualsvm._tables.names import name_key

MOMENT = "datetime64[us]"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"\d\d?(?:\.|st|nd|rd|th)?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?"

# Cells that are plainly dates or times. A column of them is not taken for categories.
DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}"
    rf"|{_WEEKDAY}({_DAY}[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}}))"
    rf"([ t,]+{_TIME}.*)?|{_WEEKDAY}{_MONTH} {_DAY} {_TIME}.* \d{{4}}|{_TIME}",
    re.IGNORECASE,
)
# pandas would fill in whatever a cell lacks, so it is given only those that name a year.
_WITH_YEAR = re.compile(
    rf"\d{{4}}[-/.]\d|\d{{8}}(?:t\d+)?$|{_WEEKDAY}(?:{_DAY}[- /]?{_MONTH}[- /,]*\d\d"
    rf"|{_MONTH}[- ](?:{_DAY},? (?:{_TIME} ?(?:(?:utc|gmt|[+-]\d{{4}}) )?)?)?\d{{4}})",
    re.IGNORECASE,
)
# A date such as 01/02/2024, whose parts could be in several orders, and what follows it.
_UNORDERED = re.compile(
    r"^(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<third>\d{4}|\d\d)(?!\d)"
    r",?(?P<rest>.*)"
)
_ZONE = re.compile(
    rf"^(?P<clock>.*?{_TIME}) ?(?:z|utc|gmt)?(?P<offset>[+-]\d\d:?(?:\d\d)?)?$", re.IGNORECASE
)
_TIME_ALONE = re.compile(_TIME, re.IGNORECASE)
_NO_SUCH_MONTH = re.compile(r"\d{4}[-/.](1[3-9]|[2-9]\d)")
_SPREADSHEET_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_FORMATS: dict[DateOrder, list[str]] = {
    "dmy": ["%d/%m/%Y", "%d/%m/%y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y"],
    "ymd": ["%y/%m/%d"],
}


class Dates(NamedTuple):
    clock: np.ndarray  # As written, in whatever time zone. An empty cell is NaT.
    instants: np.ndarray  # In UTC where a cell names its zone.
    order: DateOrder | None  # The order of a column such as 31/01/2024.


def read_dates(cells: Cells, column: Hashable) -> Dates:
    series = cells.frame[column]
    if pd.api.types.is_datetime64_any_dtype(series):
        clock = series.dt.tz_localize(None).to_numpy(MOMENT)
        instants = series.dt.tz_convert(None).to_numpy(MOMENT) if series.dt.tz else clock
        return Dates(clock, instants, None)

    codes, distinct = pd.factorize(cells.spellings(column))
    texts = pd.Series(distinct, dtype=object)
    zones = texts.str.extract(_ZONE)
    texts = zones["clock"].astype(object).fillna(texts).str.rstrip()
    is_filled = (texts.str.strip("-–—.") != "").to_numpy(bool)[codes]

    parts = texts.str.extract(_UNORDERED).dropna().astype(object)
    readings = {order: _parse(texts, parts, order)[codes] for order in _orders(parts, cells)}
    order, is_certain = _choose_order(cells, column, readings, is_filled)
    clock = readings[order]
    instants = clock - _offsets(zones["offset"])[codes]
    return Dates(clock, instants, order if is_certain else None)


def _orders(parts: pd.DataFrame, cells: Cells) -> list[DateOrder | None]:
    """The orders of day, month and year to try."""
    if parts.empty:
        return [None]
    if cells.notation.date_order is not None:
        return [cells.notation.date_order]
    may_start_with_year = ((parts["mark"] == "-") & (parts["third"].str.len() == 2)).all()
    if may_start_with_year or "ymd" in cells.notation.date_orders.values():
        return ["dmy", "mdy", "ymd"]
    return ["dmy", "mdy"]


def _choose_order(
    cells: Cells, column: Hashable, readings: dict[DateOrder | None, np.ndarray], is_filled: Bools
) -> tuple[DateOrder | None, bool]:
    """The order that reads every cell, and whether it is the only one that does."""
    faults = {order: is_filled & np.isnat(reading) for order, reading in readings.items()}
    fewest = min(each.sum() for each in faults.values())
    orders = [order for order in readings if faults[order].sum() == fewest]
    trained = cells.notation.date_orders.get(name_key(column))
    order, *rivals = [trained] if trained in orders else orders
    if fewest:
        raise _no_dates(cells, column, faults[order])
    for rival in rivals:
        differs = is_filled & (readings[rival] != readings[order])
        if differs.any():
            cures = " or ".join(f"--date-order {each}" for each in orders)
            raise ValueError(
                f"{cells.locate(column, differs)} could have its day or its month first. "
                f"Say which with {cures}"
            )
    return order, not rivals


def _no_dates(cells: Cells, column: Hashable, faults: Bools) -> ValueError:
    if _SPREADSHEET_SERIAL.fullmatch(cells.spellings(column)[faults.argmax()]):
        complaint = (
            "is not a date, but may be a spreadsheet's number for one. Format the column as "
            "dates, or use it as --numeric"
        )
    else:
        complaint = (
            "is not a date or a time like the others. Write it as in 2024-01-31 14:30, or pass it "
            "to --missing if it means that there is no value"
        )
    return cells.fault(column, faults, complaint)


def _parse(texts: pd.Series, parts: pd.DataFrame, order: DateOrder | None) -> np.ndarray:
    """Each text's moment, or NaT. `parts` holds the pieces of those that need an order."""
    spelt = texts.where(texts.str.match(_WITH_YEAR) & ~texts.str.match(_NO_SUCH_MONTH))
    is_time = texts.str.fullmatch(_TIME_ALONE)
    spelt[is_time] = "1970-01-01 " + texts[is_time]
    if order is not None:
        # pandas' own `dayfirst` is only a preference, so each order gets exact formats.
        days = _to_moments(
            parts["first"] + "/" + parts["second"] + "/" + parts["third"], _FORMATS[order]
        )
        iso_days = pd.Series(np.datetime_as_string(days, "D"), parts.index, dtype=object)
        spelt[parts.index] = (iso_days + parts["rest"]).where(~np.isnat(days))
    return _to_moments(spelt, ["ISO8601", "mixed"])  # The second is a hundred times slower.


def _offsets(zones: pd.Series) -> np.ndarray:
    """How far each zone, such as +05:30, is ahead of UTC. A cell without one is taken as UTC."""
    midnights = "2000-01-01T00:00" + zones.astype(object).fillna("Z")
    offsets = np.datetime64("2000-01-01", "us") - _to_moments(midnights, ["ISO8601"])
    return np.where(np.isnat(offsets), np.timedelta64(0, "us"), offsets)


def _to_moments(texts: pd.Series, formats: list[str]) -> np.ndarray:
    """Parse each text by the first of pandas' formats that suits it."""
    moments = np.full(len(texts), np.datetime64("NaT", "us"))
    for form in formats:
        is_left = np.isnat(moments) & texts.notna().to_numpy()
        if is_left.any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # pandas warns of a zone's name that it lacks.
                parsed = pd.to_datetime(texts[is_left], errors="coerce", format=form, utc=True)
            moments[is_left] = parsed.dt.tz_localize(None).to_numpy(MOMENT)
    return moments
