"""`dualsvm predict`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Ints, Matrix
from dualsvm._runtime.wording import counted, quoted
from dualsvm._tables.columns.cells import TEXT, Cells
from dualsvm._tables.columns.target import VERDICTS
from dualsvm._tables.commands.inputs import check_output
from dualsvm._tables.commands.options import MachineOptions, ReadOptions
from dualsvm._tables.commands.saved import (
    Rows,
    Saved,
    load_model,
    prepare_rows,
    read_rows,
    shown_columns,
)
from dualsvm._tables.commands.terminal import printable, progress, tell
from dualsvm._tables.features.preparation import select_indices
from dualsvm._tables.files.write import Dialect, check_writable, keeps_types, write_table
from dualsvm._tables.names import name_key
from dualsvm._tables.outputs import Extras, check_extras, predict_columns, reason_columns

_BATCH = 20_000  # rows between two steps of the progress bar
_EXPLAINED_BATCH = 500
_CODE = r"\s*(0\d|\+|\d{16})"  # digits that are no number: a postcode, a phone, a long identifier


def run_predict(
    model: Path,
    data: Path,
    output: Path | None,
    extras: Extras,
    escape: bool,
    zero_based: bool,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    check_output(output, model, data)
    if output is not None:
        check_writable(output)
    saved = load_model(model, machine)
    check_extras(saved.estimator, extras)
    with progress("Reading"):
        rows = read_rows(saved, data, reading)
        X = prepare_rows(saved, rows, zero_based)
    step = _EXPLAINED_BATCH if extras.explain_columns else _BATCH
    batches, parts = np.split(np.arange(X.shape[0]), range(step, X.shape[0], step)), []
    reasons = _reasons(saved, rows, X, zero_based, extras.explain_columns)
    with progress("Predicting", len(batches)) as advance:
        for positions in batches:
            batch = take_rows(X, positions)
            part = predict_columns(saved.estimator, saved.description, batch, extras)
            parts.append(part if reasons is None else part.join(reasons(positions)))
            advance()
    frame = _typed(rows.cells) if keeps_types(output) else rows.cells.frame
    added = _named_apart(pd.concat(parts), frame).set_axis(frame.index)
    write_table(pd.concat([frame, added], axis=1), output, _dialect(rows, escape))
    if empty := _count_empty_rows(rows):
        tell(f"Note: skipped {counted(empty, 'wholly empty row')} inside the table")
    for note in rows.notes:
        tell(f"Note: {note}")
    if output is not None and output.parent != Path("/dev"):  # as in /dev/stdout
        count = counted(len(frame), "row")
        print(printable(f"Wrote {count} to {output}, adding {quoted(added.columns, 6)}."))
        if extras.explain:
            source = saved.description and saved.description.source.file
            print(printable(f"Rows are numbered as in {source or 'the training array, from 0'}."))
        if extras.explain or extras.explain_columns:
            print(printable(_key_to_contributions(saved)))


def _reasons(
    saved: Saved, rows: Rows, X: Matrix, zero_based: bool, top: int
) -> Callable[[Ints], pd.DataFrame] | None:
    if not top:
        return None
    X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    names, background = shown_columns(saved, rows, X, zero_based), saved.background_for(X)
    if rows.matrix is None:
        cells = rows.cells.frame[names].to_numpy(object)
    elif saved.description is not None:
        cells = select_indices(rows.matrix, np.array(saved.description.preparation.indices))  # type: ignore[union-attr]
    else:
        cells = X

    def of(positions: Ints) -> pd.DataFrame:
        given = X[positions], background, names, cells[positions], top
        return reason_columns(saved.estimator, saved.description, *given)

    return of


def _count_empty_rows(rows: Rows) -> int:
    numbers = rows.cells.frame.index.union(rows.table.repeated_headers)
    return int(numbers[-1] - numbers[0] + 1 - len(numbers)) if rows.matrix is None else 0


def _key_to_contributions(saved: Saved) -> str:
    if is_regressor(saved.estimator):
        return "A contribution above 0 raises the prediction, and one below 0 lowers it."
    classes = getattr(saved.estimator, "classes_", VERDICTS if saved.description else [-1, 1])
    above, below = "the prediction", "the runner-up"
    if len(classes) == 2:
        above, below = quoted(classes[1:]), quoted(classes[:1])
    return f"A contribution above 0 favours {above}, and one below 0 favours {below}."


def _dialect(rows: Rows, escape: bool) -> Dialect:
    cells, table = rows.cells, rows.table
    separator = table.separator if table.separator in (";", "\t") else ","
    has_commas = separator != "," and (
        cells.notation.decimal == "," or cells.proven_decimals == {","}
    )
    return Dialect(separator, "," if has_commas else ".", table.has_byte_order_mark, escape)


def _typed(cells: Cells) -> pd.DataFrame:
    """Turn a text file's columns of numbers into numbers, for a format that tells them apart."""
    frame = cells.frame.copy()
    if cells.notation.units:  # a unit is the user's to keep
        cells = Cells(cells.frame, replace(cells.notation, units={}))
    for name, series in cells.frame.items():
        if series.dtype != TEXT or series.str.match(_CODE).any():
            continue
        try:
            numbers = pd.Series(cells.numbers(name), index=frame.index)
        except ValueError:
            continue
        # A dash or a word may stand for no value to the model, but it is the user's to keep.
        is_blank = series[numbers.isna()].str.strip().isin(["", "NA", "NaN", "nan"])
        if numbers.notna().any() and is_blank.all():
            frame[name] = numbers.convert_dtypes() if numbers.abs().max() < 1e15 else numbers
    return frame


def _named_apart(added: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Number the new columns if the table has such names already, as an earlier output does."""
    taken, suffix, number = set(map(name_key, frame.columns)), "", 1
    while any(name_key(name + suffix) in taken for name in added):
        number += 1
        suffix = f"_{number}"
    return added.add_suffix(suffix)
