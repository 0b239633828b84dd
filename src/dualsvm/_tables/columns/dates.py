"""Reading a column of dates and times. pandas parses them; this decides what may be tried."""

import re
import warnings
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualsvm._tables.columns.cells import Cells, DateOrder
from dualsvm._tables.names import name_key

MOMENT = "datetime64[us]"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"\d\d?(?:\.|st|nd|rd|th)?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?"
DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t,]+{_TIME}.*)?|{_TIME}",
    re.IGNORECASE,
)
# pandas would fill in whatever a cell lacks, so it is given only those that name a year.
_WITH_YEAR = re.compile(
    rf"\d{{4}}[-/.]\d|\d{{8}}(?:t\d+)?$|{_WEEKDAY}(?:{_DAY}[- /]?{_MONTH}[- /,]*\d\d"
    rf"|{_MONTH}[- ](?:{_DAY},? (?:{_TIME} ?)?)?\d{{4}})",
    re.IGNORECASE,
)
_SHORT_FIRST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d),?(.*)")
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_CLOCK = re.compile(_TIME, re.IGNORECASE)
_ZONE = re.compile(rf"({_TIME}) ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$", re.IGNORECASE)
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")


class Dates(NamedTuple):
    clock: np.ndarray  # as written, in whatever time zone; NaT where a cell is empty
    instants: np.ndarray  # in UTC where a cell names its zone
    order: DateOrder | None  # of a column such as 31/01/2024


def read_dates(cells: Cells, column: Hashable) -> Dates:
    series = cells.frame[column]
    if pd.api.types.is_datetime64_any_dtype(series):
        clock = series.dt.tz_localize(None).to_numpy(MOMENT)
        return Dates(
            clock, series.dt.tz_convert(None).to_numpy(MOMENT) if series.dt.tz else clock, None
        )
    codes, distinct = pd.factorize(cells.spellings(column))
    texts, offsets = zip(*map(_split_zone, distinct), strict=True)
    is_filled = np.array([text.strip("-–—.") != "" for text in texts])
    readings = {order: _parse(texts, order) for order in _candidates(texts, cells)}
    faults = {order: is_filled & np.isnat(reading) for order, reading in readings.items()}
    fewest = min(each.sum() for each in faults.values())
    orders = [order for order in readings if faults[order].sum() == fewest]
    usual = cells.notation.date_orders.get(name_key(column))
    order, *rivals = [usual] if usual in orders else orders
    if fewest and _SERIAL.fullmatch(texts[codes[faults[order][codes].argmax()]]):
        raise ValueError(
            f"{cells.locate(column, faults[order][codes])} is not a date, but may be a "
            "spreadsheet's number for one. Format the column as dates, or use it as --numeric"
        )
    if fewest:
        raise ValueError(
            f"{cells.locate(column, faults[order][codes])} is not a date or a time like the "
            "others. Write it as in 2024-01-31 14:30, or pass it to --missing if it means that "
            "there is no value"
        )
    for rival in rivals:
        if (differs := is_filled & (readings[rival] != readings[order])).any():
            cures = " or ".join(f"--date-order {each}" for each in orders)
            raise ValueError(
                f"{cells.locate(column, differs[codes])} could have its day or its month first. "
                f"Say which with {cures}"
            )
    clock = readings[order]
    instants = clock - np.array(offsets, "timedelta64[m]")
    return Dates(clock[codes], instants[codes], None if rivals else order)


def _split_zone(text: str) -> tuple[str, int]:
    """The text without its time zone, and that zone's minutes ahead of UTC."""
    if not (match := _ZONE.search(text)):
        return text, 0
    minutes = 60 * int(match[3] or 0) + int(match[4] or 0)
    return text[: match.end(1)].rstrip(), -minutes if match[2] == "-" else minutes


def _candidates(texts: tuple[str, ...], cells: Cells) -> tuple[DateOrder | None, ...]:
    matches = [match for text in texts if (match := _SHORT_FIRST.fullmatch(text))]
    if not matches:
        return (None,)
    if cells.notation.date_order is not None:
        return (cells.notation.date_order,)
    may_start_with_year = all(match[2] == "-" and len(match[4]) == 2 for match in matches)
    return (
        _ORDERS
        if may_start_with_year or "ymd" in cells.notation.date_orders.values()
        else _ORDERS[:2]
    )


def _parse(texts: tuple[str, ...], order: DateOrder | None) -> np.ndarray:
    spelt = pd.Series([_with_year(text, order) for text in texts], dtype=object)
    moments = np.full(len(spelt), np.datetime64("NaT"), MOMENT)
    for form in ("ISO8601", "mixed"):  # the second is a hundred times slower
        if (left := np.isnat(moments) & spelt.notna().to_numpy()).any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of a zone's name that it does not know
                parsed = pd.to_datetime(spelt[left], errors="coerce", format=form, utc=True)
            moments[left] = parsed.dt.tz_localize(None).to_numpy(MOMENT)
        # It would swap the day and the month of 2024-31-01.
        spelt = spelt.where(~spelt.str.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)", na=False))
    return moments


def _with_year(text: str, order: DateOrder | None) -> str | None:
    """A spelling that can be read in one way only. A time of day alone falls on 1970-01-01."""
    if order is not None and (match := _SHORT_FIRST.fullmatch(text)):
        parts = dict(zip(order, (match[1], match[3], match[4]), strict=True))
        year = int(parts["y"])
        year += 0 if len(parts["y"]) == 4 else 2000 if year < 69 else 1900  # as POSIX has it
        return f"{year:04}-{parts['m']:0>2}-{parts['d']:0>2}{match[5]}"
    if _CLOCK.fullmatch(text):
        return f"1970-01-01 {text}"
    return text if _WITH_YEAR.match(text) else None
