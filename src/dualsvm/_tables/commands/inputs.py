"""From a command's paths and options to cells and training examples."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from dualsvm._io.limits import check_class_count
from dualsvm._libsvm.data_file import read_libsvm_data
from dualsvm._tables.columns.cells import Cells, UnreadableCells
from dualsvm._tables.columns.dates import read_dates
from dualsvm._tables.columns.examples import (
    Choices,
    TableExamples,
    examples_from_cells,
    examples_from_matrix,
)
from dualsvm._tables.columns.headers import check_header, starts_with_units
from dualsvm._tables.columns.notation import DecimalMark, Notation
from dualsvm._tables.columns.unreadable import read_despite_faults
from dualsvm._tables.commands.options import ColumnOptions, ReadOptions, ScoringOptions
from dualsvm._tables.files.layout import Layout, Table, Unreadable
from dualsvm._tables.files.read import format_suffix, is_table, read_table

_LIBSVM = {".libsvm", ".svm", ".svmlight"}
_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def is_libsvm(path: Path, by_default: bool) -> bool:
    """Go by the file's name where it tells, as a.csv and a.libsvm do and a.txt does not."""
    return format_suffix(path) in _LIBSVM or (by_default and not is_table(path))


def read_cells(
    path: Path, reading: ReadOptions, expected: list[str], usual: Notation
) -> tuple[Table, Cells]:
    """Read a table. `usual` supplies what the options leave unsaid."""
    layout = _layout_of(reading)
    decimal = _decimal_of(reading)
    table = read_table(path, layout, expected)
    notation = replace(
        usual,
        decimal=decimal,
        missing=tuple(reading.missing) if reading.missing else usual.missing,
        semicolons=table.separator == ";",
        date_order=reading.date_order,
    )
    if table.header_row is not None and starts_with_units(Cells(table.frame, notation)):
        note = f"Left out row {table.frame.index[0]}, which names the columns' units."
        table = replace(table, frame=table.frame.iloc[1:], notes=[*table.notes, note])
    return table, Cells(table.frame, notation)


def _layout_of(reading: ReadOptions) -> Layout:
    separator = _NAMED_SEPARATORS.get(reading.separator or "", reading.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError('--separator takes one character, such as ";", or the word tab')
    if reading.no_header and reading.header_row is not None:
        raise ValueError("--no-header and --header-row contradict each other. Give only one")
    return Layout(
        separator=separator,
        encoding=reading.encoding,
        sheet=reading.sheet,
        header_row=reading.header_row,
        has_header=not reading.no_header,
        unreadable=reading.unreadable,
    )


def _decimal_of(reading: ReadOptions) -> DecimalMark | None:
    if reading.decimal not in (None, ".", ","):
        raise ValueError("--decimal takes a point or a comma: --decimal . or --decimal ,")
    return cast(DecimalMark | None, reading.decimal)


def read_examples(
    path: Path, columns: ColumnOptions, scoring: ScoringOptions, reading: ReadOptions
) -> TableExamples:
    choices = Choices(
        target=columns.target,
        task=columns.task,
        group=scoring.group,
        drop=columns.drop or (),
        numeric=columns.numeric or (),
        categorical=columns.categorical or (),
        text=columns.text or (),
        date=columns.date or (),
        order_by=scoring.order_by,
    )
    names_columns = choices != Choices(task=choices.task) or reading.no_header
    if is_libsvm(path, by_default=not (names_columns or reading.separator)):
        if names_columns:
            raise ValueError(
                f"{path} is read as a LIBSVM file, which has no named columns. Do without "
                "--target, --no-header and the other options that name columns"
            )
        examples = _read_libsvm_examples(path, choices)
    else:
        examples = _read_table_examples(path, choices, reading, columns.match_case)
    if examples.task == "classification":
        check_class_count(len(set(examples.y.tolist())))
    return examples


def _read_table_examples(
    path: Path, choices: Choices, reading: ReadOptions, match_case: bool
) -> TableExamples:
    expected = [] if choices.target is None else [choices.target]
    table, cells = read_cells(path, reading, expected, Notation(match_case=match_case))
    notes = list(table.notes)
    if table.header_row is not None and reading.header_row is None:
        notes += check_header(cells, table.header_row)
    read = partial(_examples_of, choices, reading.unreadable)
    examples, _, changes = read_despite_faults(read, cells, reading.unreadable)
    width = table.frame.shape[1] if reading.no_header else None
    return replace(examples, notes=notes + changes + examples.notes, width=width)


def _examples_of(choices: Choices, policy: Unreadable, cells: Cells) -> TableExamples:
    examples = examples_from_cells(cells, choices)
    if policy == "stop" or examples.cells is None:
        return examples
    # A column of dates is optional, so an unreadable cell would only leave it out. With
    # --unreadable, such a cell is dealt with here, and the column stays usable.
    for name, role in examples.roles.items():
        if role.could_be == "date":
            try:
                read_dates(examples.cells, name)
            except UnreadableCells as fault:
                if 2 * len(fault.rows) < len(examples.rows):
                    raise
            except ValueError:
                continue  # The summary will say that the order of day and month is unclear.
    return examples


def _read_libsvm_examples(path: Path, choices: Choices) -> TableExamples:
    try:
        data = read_libsvm_data(path)
    except ValueError as error:
        if format_suffix(path) in _LIBSVM:
            raise
        cure = (
            "name its --separator" if choices.task == "anomaly" else "name a column with --target"
        )
        raise ValueError(f"{error}\nIf it is a table, {cure}") from None
    return examples_from_matrix(data.features, data.labels, data.line_numbers, choices.task)
