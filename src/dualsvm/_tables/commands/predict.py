"""`dualsvm predict`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.command_faults import write_output
from dualsvm._runtime.types import Ints, Matrix
from dualsvm._runtime.wording import counted, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.target import VERDICTS
from dualsvm._tables.commands.options import MachineOptions, ReadOptions
from dualsvm._tables.commands.output import check_output
from dualsvm._tables.commands.saved import (
    FileRows,
    Saved,
    load_model,
    prepare_rows,
    read_rows,
    readable_rows,
    shown_columns,
)
from dualsvm._tables.commands.terminal import printable, progress, tell
from dualsvm._tables.features.preparation import select_indices
from dualsvm._tables.files.write import Dialect, check_writable, keeps_types, write_table
from dualsvm._tables.names import name_key
from dualsvm._tables.outputs import Extras, check_extras, predict_columns, reason_columns
from dualsvm._tables.types import TEXT

_BATCH = 20_000  # So many rows make one step of the progress bar.
_EXPLAINED_BATCH = 500
# Digits that are no number: a postcode, a telephone number or a long identifier.
_CODE = r"\s*(0\d|\+|\d{16})"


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
        rows = readable_rows(saved, read_rows(saved, data, reading), reading.unreadable)
        X = prepare_rows(saved, rows, zero_based)
    added = _predict(saved, rows, X, extras, zero_based)

    # The output shows each cell as the file has it, even one that --unreadable took as empty.
    frame = rows.table.frame.loc[rows.cells.frame.index].set_axis(rows.cells.frame.columns, axis=1)
    if keeps_types(output) and rows.table.separator is not None:
        frame = _typed(Cells(frame, rows.cells.notation))
    added = _named_apart(added, frame).set_axis(frame.index)
    result = pd.concat([frame, added], axis=1)
    dialect = _dialect(rows, escape)
    if output is None:
        write_table(result, None, dialect)
    else:
        write_output(output, lambda path: write_table(result, path, dialect))
    _tell_notes(rows)
    if output is not None and output.parent != Path("/dev"):  # /dev/stdout holds only the table.
        count = counted(len(frame), "row")
        print(printable(f"Wrote {count} to {output}, adding {quoted(added.columns, 6)}."))
        if extras.explain:
            source = saved.description and saved.description.source.file
            print(printable(f"Rows are numbered as in {source or 'the training array, from 0'}."))
        if extras.explain or extras.explain_columns:
            print(printable(_key_to_contributions(saved)))


def _predict(
    saved: Saved, rows: FileRows, X: Matrix, extras: Extras, zero_based: bool
) -> pd.DataFrame:
    """The columns to add to the table."""
    n_rows = X.shape[0]
    step = _EXPLAINED_BATCH if extras.explain_columns else _BATCH
    batches = np.split(np.arange(n_rows), range(step, n_rows, step))
    reasons = _reasons(saved, rows, X, zero_based, extras.explain_columns)
    parts = []
    with progress("Predicting", len(batches)) as advance:
        for positions in batches:
            batch = take_rows(X, positions)
            part = predict_columns(saved.estimator, saved.description, batch, extras)
            parts.append(part if reasons is None else part.join(reasons(positions)))
            advance()
    return pd.concat(parts)


def _tell_notes(rows: FileRows) -> None:
    if n_empty := _count_empty_rows(rows):
        tell(f"Note: skipped {counted(n_empty, 'wholly empty row')} inside the table")
    for note in rows.notes:
        tell(f"Note: {note}")


def _reasons(
    saved: Saved, rows: FileRows, X: Matrix, zero_based: bool, top: int
) -> Callable[[Ints], pd.DataFrame] | None:
    if not top:
        return None
    X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    names = shown_columns(saved, rows, X, zero_based)
    background = saved.background_for(X)
    if rows.matrix is None:
        cells = rows.cells.frame[names].to_numpy(object)
    elif saved.description is not None:
        cells = select_indices(rows.matrix, np.array(saved.description.preparation.indices))  # type: ignore[union-attr]
    else:
        cells = X

    def reasons_for(positions: Ints) -> pd.DataFrame:
        return reason_columns(
            saved.estimator,
            saved.description,
            X[positions],
            background,
            names,
            cells[positions],
            top,
        )

    return reasons_for


def _count_empty_rows(rows: FileRows) -> int:
    if rows.matrix is not None:
        return 0
    kept = rows.table.frame.index
    left_out = [number for number in rows.table.left_out if kept[0] < number < kept[-1]]
    return int(kept[-1] - kept[0] + 1 - len(kept) - len(left_out))


def _key_to_contributions(saved: Saved) -> str:
    if is_regressor(saved.estimator):
        return "A contribution above 0 raises the prediction, and one below 0 lowers it."
    classes = getattr(saved.estimator, "classes_", VERDICTS if saved.description else [-1, 1])
    above = quoted(classes[1:]) if len(classes) == 2 else "the prediction"
    below = quoted(classes[:1]) if len(classes) == 2 else "the runner-up"
    return f"A contribution above 0 favours {above}, and one below 0 favours {below}."


def _dialect(rows: FileRows, escape: bool) -> Dialect:
    cells = rows.cells
    table = rows.table
    separator = table.separator if table.separator in (";", "\t") else ","
    has_commas = separator != "," and (
        cells.notation.decimal == "," or cells.proven_decimals == {","}
    )
    return Dialect(separator, "," if has_commas else ".", table.has_byte_order_mark, escape)


def _typed(cells: Cells) -> pd.DataFrame:
    """Turn a text file's columns of numbers into numbers, for a format that tells them apart."""
    frame = cells.frame.copy()
    # A cell keeps its unit, and its value is not rescaled as the model's input may be.
    cells = cells.with_notation(replace(cells.notation, units={}, ranges={}))
    for name, series in cells.frame.items():
        if series.dtype != TEXT or series.str.match(_CODE).any():
            continue
        symbols = set(cells.try_numbers(name).symbols) - {""}
        if len(symbols) > 1:
            continue  # Without their currencies, the amounts could not be told apart.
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
    taken = set(map(name_key, frame.columns))
    suffix = ""
    number = 1
    while any(name_key(name + suffix) in taken for name in added):
        number += 1
        suffix = f"_{number}"
    return added.add_suffix(suffix)
