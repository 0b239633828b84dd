"""`dualsvm report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from dualsvm._explain.shapley import has_kernel, has_shapley_values
from dualsvm._runtime.command_faults import write_output
from dualsvm._runtime.files import atomic_path
from dualsvm._runtime.types import Matrix
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.columns.rows import usable_rows
from dualsvm._tables.columns.target import Labels, label_indices
from dualsvm._tables.commands.headline import alarm_headline, score_headline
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
from dualsvm._tables.description import Target
from dualsvm._tables.files.read import format_suffix, is_table
from dualsvm._tables.learning.scores import HeldOut, TableScores, leads, metric_title
from dualsvm._tables.model import predictions_of
from dualsvm._tables.names import find_columns, name_key
from dualsvm._tables.outputs import AS_IT_IS
from dualsvm._tables.report.page import render_report
from dualsvm._tables.report.ranking import Ranking, rank_columns
from dualsvm.plot._canvas import plain


def run_report(
    model: Path,
    data: Path,
    output: Path,
    target: str | None,
    show: list[str],
    zero_based: bool,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    check_output(output, model, data)
    if _holds_a_table_or_model(output):
        raise ValueError(f"-o names the page to write, which would replace {output}. Use .html")
    saved = load_model(model, machine)
    with progress("Writing the report"):
        rows = read_rows(saved, data, reading, target)
        column = _target_column(saved, rows, target)
        if column is not None or saved.is_anomaly:
            rows = _as_in_training(rows, column)
        rows = readable_rows(saved, rows, reading.unreadable, column)
        if column is not None and reading.unreadable == "empty":
            rows = _as_in_training(rows, column)  # A row whose target was emptied has no score.
        y = None if column is None else _true_values(saved.estimator, rows, column)
        X = prepare_rows(saved, rows, zero_based, column)
        used = shown_columns(saved, rows, X, zero_based, column)
        cells = _cells_to_show(rows, used, show)
        ranking = _rank(saved, X, used)
        title = f"{model.name} on {data.name}"
        page = _render(saved, rows, X, y, column, cells, ranking, title)
    write_output(output, lambda path: _write_page(page, path))
    for note in rows.notes:
        tell(f"Note: {note}")
    print(printable(f"Wrote {output}. Open it in a browser."))


def _write_page(page: str, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _target_column(saved: Saved, rows: FileRows, asked: str | None) -> Any:
    if not (is_classifier(saved.estimator) or is_regressor(saved.estimator)):
        return None
    columns = rows.cells.frame.columns
    if rows.matrix is not None:
        return "label"
    if asked is not None:
        return find_columns(columns, [asked])[0]
    known = None if saved.description is None else saved.description.target.name
    if known is not None and name_key(known) in map(name_key, columns):
        return find_columns(columns, [known])[0]
    cause = "The model names no target" if known is None else f"No column is {quote(known)}"
    rows.notes.append(f"{cause}, so these rows are not scored. --target names the true values.")
    return None


def _cells_to_show(rows: FileRows, used: list[str], asked: list[str]) -> pd.DataFrame | None:
    """A page gets passed around, so it holds only the model's own columns and those asked for."""
    if rows.matrix is not None:
        if asked:
            raise ValueError("A LIBSVM file has no named columns, so do without --show")
        return None
    frame = rows.cells.frame
    present = {name_key(name) for name in frame.columns}
    names = []
    for text in asked:
        names += [text] if name_key(text) in present else text.split(",")
    extra = find_columns(frame.columns, [name for name in names if name.strip()])
    # Those asked for come first, since the page cuts a wide table short.
    in_file_order = [name for name in frame.columns if str(name) in used]
    return frame[list(dict.fromkeys([*extra, *in_file_order]))]


def _as_in_training(rows: FileRows, column: str | None) -> FileRows:
    if rows.matrix is not None:
        return rows
    cells, notes = usable_rows(rows.cells, column)
    return replace(rows, cells=cells, notes=rows.notes + notes)


def _true_values(estimator: Any, rows: FileRows, column: str) -> Labels:
    """Numbers, or the model's own labels. A class that it never saw keeps its spelling."""
    if is_regressor(estimator):
        return rows.cells.numbers(column)
    classes = estimator.classes_
    spellings = rows.cells.spellings(column)
    codes = label_indices(spellings, classes)
    if (codes < 0).all():
        raise ValueError(
            f"The column {quote(column)} holds none of the model's classes, {quoted(classes)}. "
            "Name the right column with --target"
        )
    if (codes >= 0).all():
        return classes[codes]
    return np.where(codes >= 0, classes.astype(object)[codes], spellings)


def _render(
    saved: Saved,
    rows: FileRows,
    X: Matrix,
    y: Labels | None,
    column: str | None,
    cells: pd.DataFrame | None,
    ranking: Ranking | None,
    title: str,
) -> str:
    estimator = saved.estimator
    description = saved.description
    target = AS_IT_IS if description is None else description.target
    scores = None if y is None else _score(estimator, X, y, target)
    headline = score_headline(description, scores)
    if description is not None and description.false_alarms is not None:
        headline = alarm_headline(description.false_alarms, predictions_of(estimator, target, X))
    return render_report(
        estimator,
        X,
        None if y is None else target.encode(y),
        title=title,
        feature_names=description.preparation.feature_names if description else saved.column_names,
        scores=_score_columns(saved, scores),
        row_names=rows.cells.frame.index.tolist(),
        training_row_names=description.source.row_numbers if description else None,
        cells=cells,
        target_name=column or target.name or None,
        target_units=(target.centre, target.scale),
        grid=saved.grid,
        notes=rows.notes,
        headline=headline,
        ranking=ranking,
        left_out=_left_out(saved, rows, column),
        held_out=saved.held_out,
        training_mean=None if has_kernel(estimator) else saved.background,
    )


def _rank(saved: Saved, X: Matrix, names: list[str]) -> Ranking | None:
    if not has_shapley_values(saved.estimator):
        return None
    X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    preparation = saved.description.preparation if saved.description else None
    return rank_columns(saved.estimator, preparation, X, saved.background_for(X), names)


def _left_out(saved: Saved, rows: FileRows, target: str | None) -> dict[str, str] | None:
    """Those of training, and any others that these rows have."""
    if saved.description is None or saved.column_names is None:
        return None
    reasons = saved.description.left_out
    known = set(map(name_key, [*reasons, *saved.column_names, target]))
    cause = "not used" if saved.description.metric is None else "not in the training table"
    return reasons | {name: cause for name in rows.cells.frame if name_key(name) not in known}


def _score_columns(saved: Saved, scores: TableScores | None) -> dict[str, dict[str, float]]:
    columns = {}
    validation = saved.description.validation if saved.description else None
    if validation is not None:
        columns[f"Cross-validated in training, {validation.folds} folds"] = validation.model
    if scores is not None:
        constant = "the mean" if scores.classes is None else plain(scores.constant, 24)
        columns |= {"These rows": scores.model, f"Always {constant}": scores.baseline}
    return {
        heading: {metric_title(metric): score for metric, score in column.items()}
        for heading, column in columns.items()
    }


def _score(estimator: Any, X: Matrix, y: Labels, target: Target) -> TableScores:
    predicted = target.decode(estimator.predict(X))
    lead = np.full(len(y), np.nan)
    if is_regressor(estimator):
        return TableScores.of(HeldOut(np.asarray(y, dtype=float), predicted, lead), None)
    # Labels are compared as text, because an unseen class may be of another type than the model's.
    known = estimator.classes_.astype(str)
    classes = np.concatenate([known, np.setdiff1d(y.astype(str), known)])
    actual_codes = pd.Index(classes).get_indexer(y.astype(str))
    predicted_codes = pd.Index(classes).get_indexer(predicted.astype(str))
    if len(classes) == 2:
        lead = leads(estimator.decision_function(X), actual_codes)
    return TableScores.of(
        HeldOut(actual_codes.astype(float), predicted_codes.astype(float), lead), classes
    )


def _holds_a_table_or_model(path: Path) -> bool:
    """A page may have any name, and may replace an earlier page."""
    if not (path.is_file() and (is_table(path) or format_suffix(path) == ".dsvm")):
        return False
    with path.open("rb") as file:
        return file.read(9).lower() != b"<!doctype"
