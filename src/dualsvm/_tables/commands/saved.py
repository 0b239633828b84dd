"""A saved model together with a file of rows for it, as `predict` and `report` need them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from dualsvm._explain.shapley import has_kernel
from dualsvm._libsvm.data_file import read_libsvm_data
from dualsvm._runtime.types import Matrix
from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.headers import by_position
from dualsvm._tables.columns.notation import Notation, Range
from dualsvm._tables.columns.unreadable import read_despite_faults
from dualsvm._tables.commands.inputs import is_libsvm, read_cells
from dualsvm._tables.commands.options import MachineOptions, ReadOptions
from dualsvm._tables.commands.settings import machine_settings
from dualsvm._tables.description import Description
from dualsvm._tables.features.preparation import (
    CategoryColumn,
    Column,
    IndexedPreparation,
    NamedPreparation,
    NumberColumn,
    checked_for,
    select_indices,
)
from dualsvm._tables.files.layout import Table, Unreadable, listed
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.model import (
    TableModel,
    background_of,
    description_of,
    grid_of,
    held_out_of,
    read_saved,
)
from dualsvm._tables.names import find_columns, name_key
from dualsvm._tables.reasons import choose_background, column_names


@dataclass(frozen=True)
class Saved:
    estimator: Any
    description: Description | None  # An estimator saved from Python has none.
    grid: Grid | None = None
    background: Matrix | None = None
    held_out: HeldOut | None = None

    @property
    def column_names(self) -> list[str] | None:
        if self.description is None:
            names = getattr(self.estimator, "feature_names_in_", None)
            return None if names is None else list(names)
        preparation = self.description.preparation
        return preparation.names if isinstance(preparation, NamedPreparation) else None

    @property
    def is_anomaly(self) -> bool:
        return self.description is not None and self.description.target.task == "anomaly"

    def background_for(self, X: Matrix) -> Matrix | None:
        """What Shapley values compare with: training rows as far as the model kept any, or X."""
        if self.background is not None:
            return self.background
        vectors = getattr(self.estimator, "support_vectors_", None)
        has_vectors = vectors is not None and vectors.shape[0]
        return choose_background(self.estimator, vectors if has_vectors else X)


@dataclass(frozen=True)
class FileRows:
    """A file's rows. A LIBSVM file has the columns `line` and `label`, and a matrix besides."""

    table: Table  # The cells as the file has them.
    cells: Cells  # The cells to read, after any change by --unreadable.
    matrix: Matrix | None = None
    notes: list[str] = field(default_factory=list)


def load_model(path: Path, machine: MachineOptions) -> Saved:
    model = read_saved(path)
    if isinstance(model, Pipeline):
        raise ValueError(
            f"{path} holds a Pipeline, which this command does not take. Open it in Python with "
            "dualsvm.load, or write it as ONNX with `dualsvm export`"
        )
    saved = Saved(model, None)
    if isinstance(model, TableModel):
        saved = Saved(
            estimator=model.estimator,
            description=description_of(model),
            grid=grid_of(model),
            background=background_of(model),
            held_out=held_out_of(model),
        )
    if saved.estimator._fitted().n_outputs is not None:
        raise ValueError(
            f"{path} holds a model of many outputs, which this command does not take. Open it in "
            "Python with dualsvm.load, or write it as ONNX with `dualsvm export`"
        )
    saved.estimator.set_params(
        **machine_settings(machine, has_kernel(saved.estimator)), verbose=False
    )
    if "decision_function_shape" in saved.estimator.get_params():
        saved.estimator.set_params(
            decision_function_shape="ovr"
        )  # This gives a score for each class.
    return saved


def read_rows(
    saved: Saved, path: Path, reading: ReadOptions, target: str | None = None
) -> FileRows:
    description = saved.description
    names = saved.column_names
    reads_libsvm = is_libsvm(path, by_default=not (names or target or reading.no_header))
    if description is not None and reads_libsvm and names is not None:
        raise ValueError(f"The model was made from a table, and {path} is a LIBSVM file")
    if description is not None and not reads_libsvm and names is None:
        raise ValueError(f"The model was made from a LIBSVM file, and {path} is a table")
    if reads_libsvm:
        data = read_libsvm_data(path)
        frame = pd.DataFrame(
            {"line": data.line_numbers, "label": data.labels}, index=data.line_numbers
        )
        return FileRows(Table(frame), Cells(frame, Notation()), data.features)
    usual = Notation() if description is None else description.notation
    is_by_position = description and description.width and reading.header_row is None
    if reading.no_header and names and not is_by_position:
        raise ValueError(
            f"The model finds its columns by name. Give {path} a header: {quoted(names)}"
        )
    reading = replace(reading, no_header=reading.no_header or bool(is_by_position))
    table, cells = read_cells(path, reading, names or [], usual)
    if description and description.width and is_by_position:
        frame = by_position(table.frame, description.width, description.target.name)
        cells = Cells(frame, cells.notation)
    return FileRows(table, cells, notes=list(table.notes))


def readable_rows(
    saved: Saved, rows: FileRows, policy: Unreadable, target: str | None = None
) -> FileRows:
    """Apply --unreadable to the cells that the model needs, and to those of `target`."""
    if rows.matrix is not None or policy == "stop":
        return rows
    description = saved.description

    def read_needed_cells(cells: Cells) -> None:
        if target is not None and is_regressor(saved.estimator):
            cells.numbers(target)
        if description is None:
            _bare_columns(saved, cells, target)
        elif isinstance(description.preparation, NamedPreparation):
            description.preparation.read(cells)

    _, cells, notes = read_despite_faults(read_needed_cells, rows.cells, policy)
    return replace(rows, cells=cells, notes=rows.notes + notes)


def shown_columns(
    saved: Saved, rows: FileRows, X: Matrix, zero_based: bool, target: str | None = None
) -> list[str]:
    """The names of the model's columns, as these rows' file has them."""
    if rows.matrix is not None and saved.description is not None:
        return column_names(saved.description.preparation)
    if rows.matrix is not None:
        first = 0 if zero_based else 1
        return [f"feature {first + place}" for place in range(X.shape[1])]
    present = rows.cells.frame.columns
    names = saved.column_names
    if names is not None:
        return list(map(str, find_columns(present, names)))
    return [name for name in present if target is None or name_key(name) != name_key(target)]


def prepare_rows(
    saved: Saved, rows: FileRows, zero_based: bool, target: str | None = None
) -> Matrix:
    """The rows as the estimator takes them. What had to be made up goes into `rows.notes`."""
    if saved.description is None:
        if rows.matrix is None:
            return _bare_columns(saved, rows.cells, target)
        return _bare_indices(saved.estimator, rows.matrix, zero_based)
    preparation = saved.description.preparation
    kernel = getattr(saved.estimator, "kernel", None)
    if isinstance(preparation, IndexedPreparation):
        assert rows.matrix is not None
        unseen = np.setdiff1d(rows.matrix.indices[rows.matrix.data != 0], preparation.indices)
        if len(unseen):
            rows.notes.append(f"Ignored features that training never saw: {quoted(unseen, 5)}")
        return checked_for(kernel, preparation.apply(rows.matrix), preparation)
    features, _, _ = read_despite_faults(preparation.read, rows.cells, "stop")
    features.index = rows.cells.frame.index
    for column in preparation.columns:
        series = features[column.name]
        remarks = [_describe_made_up(column, series)]
        if isinstance(column, NumberColumn):
            remarks.append(_describe_far_values(saved.description, column, series))
        rows.notes.extend(f"{quote(column.name)}: {remark}" for remark in remarks if remark)
    return checked_for(kernel, preparation.apply(features), preparation)


def _describe_made_up(column: Column, series: pd.Series) -> str | None:
    if isinstance(column, CategoryColumn):
        unseen = series[~series.isin([*column.levels, ""])]
        if unseen.empty:
            return None
        count = counted(len(unseen), "row")
        return f"{count} with a category new to the model: {quoted(unseen.unique(), 5)}"
    n_empty = int(series.isna().sum())
    if not n_empty:
        return None
    fill = f"{column.fill:.6g}" if isinstance(column, NumberColumn) else "no date"
    return f"{counted(n_empty, 'empty cell')} taken as {fill}"


def _describe_far_values(
    description: Description, column: NumberColumn, series: pd.Series
) -> str | None:
    seen = description.ranges.get(name_key(column.name))
    if seen is not None:
        extent = f"{seen.low:.6g} to {seen.high:.6g}"
    elif column.scale != 1:
        # A model from before ranges were stored knows only its mean and standard deviation.
        seen = Range.of(column.centre + column.scale * np.array([-5.0, 5.0]))
        extent = f"about {column.centre:.6g} ± {column.scale:.6g}"
    else:
        return None
    far = series[seen.is_far(series.to_numpy())]
    if far.empty:
        return None
    return (
        f"{counted(len(far), 'value')} far outside the training range ({extent}), such as "
        f"{far.iloc[0]:.6g} ({listed('row', far.index)}). Check the unit: such predictions are "
        "unreliable"
    )


def _bare_indices(estimator: Any, matrix: Matrix, zero_based: bool) -> Matrix:
    first = 0 if zero_based else 1
    width = estimator.n_features_in_
    if matrix.nnz and matrix.indices.min() < first:
        raise ValueError("The file has a feature of index 0. Add --zero-based")
    if matrix.nnz and matrix.indices.max() >= first + width:
        raise ValueError(
            f"The file has a feature of index {matrix.indices.max()}, and the model's last is "
            f"{first + width - 1}"
        )
    selected = select_indices(matrix, np.arange(first, first + width))
    names = getattr(estimator, "feature_names_in_", None)
    return selected if names is None else pd.DataFrame(selected.toarray(), columns=names)


def _bare_columns(saved: Saved, cells: Cells, target: str | None) -> Matrix:
    """An estimator saved from Python has no preparation: it needs a number in every cell."""
    frame = cells.frame
    names = saved.column_names
    if names is None:
        columns = [name for name in frame if target is None or name_key(name) != name_key(target)]
        _check_unnamed(columns, saved.estimator.n_features_in_)
    else:
        columns = find_columns(frame.columns, names)
    values = np.column_stack([cells.numbers(column) for column in columns])
    if np.isnan(values).any():
        row, place = np.argwhere(np.isnan(values))[0]
        raise ValueError(
            f"Row {frame.index[row]}, column {quote(columns[place])} has no value. Fill it, or "
            "make the model with `dualsvm fit`, which fills empty cells"
        )
    return values if names is None else pd.DataFrame(values, columns=names)


def _check_unnamed(columns: list[str], width: int) -> None:
    if len(columns) != width:
        raise ValueError(
            f"The model knows no column names, so it needs exactly its {width} columns in order, "
            f"and the table has {len(columns)}: {quoted(columns)}"
        )
    header = pd.to_numeric(pd.Series(columns), errors="coerce")
    if header.notna().all() and not (header.diff()[1:] == 1).all():
        raise ValueError(
            "The table's first row holds numbers. Add --no-header, or a row of column names"
        )
