"""Reading JSON as a table: an object on each line, or one array of objects."""

import io
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from dualsvm._runtime.wording import counted
from dualsvm._tables.files.delimited import BYTE_ORDER_MARK
from dualsvm._tables.files.layout import Layout, Table, listed
from dualsvm._tables.types import TEXT

_BEGINNING = re.compile(rf'{BYTE_ORDER_MARK}?\s*(\[\s*)?\{{\s*"[^"\n]*"\s*:')


def begins_as_json(text: str) -> bool:
    return bool(_BEGINNING.match(text))


def read_json(path: Path, text: str, layout: Layout) -> Table:
    """Lines keep their numbers, and the objects of an array are numbered from 1."""
    if not layout.has_header or layout.header_row is not None:
        raise ValueError(f"{path} is JSON, which has no header. Its keys name the columns")
    text = text.removeprefix(BYTE_ORDER_MARK)
    if text.lstrip().startswith("["):
        noun = "item"
        values = _parse_array(path, text)
    else:
        noun = "line"
        lines = enumerate(io.StringIO(text, newline=None), 1)
        values = {number: _parse_line(line) for number, line in lines if line.strip()}

    records = {number: value for number, value in values.items() if isinstance(value, dict)}
    faulty = [number for number in values if number not in records]
    if faulty and layout.unreadable != "skip-row":
        cause = values[faulty[0]]
        detail = f" ({cause.msg})" if isinstance(cause, json.JSONDecodeError) else ""
        raise ValueError(
            f"{path}, {noun} {faulty[0]} is not a whole JSON object{detail}. Each row must be one "
            'object such as {"size": 3}, on a line of its own or in one array. '
            "--unreadable skip-row leaves such rows out"
        )
    notes = []
    if faulty:
        count = counted(len(faulty), noun)
        notes.append(f"Left out {count} without a JSON object ({listed(noun, faulty)}).")
    # As objects, the cells keep their types: pandas would round long integers beside a null.
    cells = [_flatten(record) for record in records.values()]
    frame = pd.DataFrame(cells, index=list(records), dtype=object)
    return Table(frame.apply(_as_text_if_it_is), left_out=faulty, notes=notes)


def _parse_array(path: Path, text: str) -> dict[int, Any]:
    try:
        return dict(enumerate(json.loads(text), 1))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno} is not JSON ({error.msg}). Each row must be one object "
            'such as {"size": 3}, on a line of its own or in one array'
        ) from None


def _parse_line(line: str) -> Any:
    """The line's value, or the error that says why it has none."""
    try:
        return json.loads(line.lstrip(BYTE_ORDER_MARK))  # Joined files have several marks.
    except json.JSONDecodeError as error:
        return error


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested object gives columns such as `user.age`, and a list stays JSON text."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key.strip()
        if isinstance(value, dict):
            cells |= _flatten(value, f"{name}.")
        elif isinstance(value, list):
            cells[name] = json.dumps(value, ensure_ascii=False)
        else:
            cells[name] = value
    return cells


def _as_text_if_it_is(series: pd.Series) -> pd.Series:
    is_text = pd.api.types.infer_dtype(series, skipna=True) == "string"
    return series.astype(TEXT) if is_text else series
