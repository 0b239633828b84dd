"""From a command's paths and options to cells and training examples."""

from dataclasses import replace
from pathlib import Path

from dualsvm._cli.faults import output_fault
from dualsvm._io.libsvm_data import read_libsvm_data
from dualsvm._io.limits import check_class_count
from dualsvm._tables.columns.cells import Cells, Notation
from dualsvm._tables.columns.examples import (
    Choices,
    Examples,
    examples_from_cells,
    examples_from_matrix,
)
from dualsvm._tables.columns.headers import check_header
from dualsvm._tables.commands.options import ColumnOptions, ReadOptions, ScoringOptions
from dualsvm._tables.files.layout import Layout, Table
from dualsvm._tables.files.read import format_suffix, is_table, read_table

_LIBSVM = {".libsvm", ".svm", ".svmlight"}
_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def check_output(output: Path | None, *inputs: Path) -> None:
    if output is not None and (fault := output_fault(output, inputs)):
        raise ValueError(f"Cannot write {output}. {fault}. Give -o another name")


def is_libsvm(path: Path, by_default: bool) -> bool:
    """Go by the file's name where it tells, as a.csv and a.libsvm do and a.txt does not."""
    return format_suffix(path) in _LIBSVM or (by_default and not is_table(path))


def read_cells(
    path: Path, reading: ReadOptions, expected: list[str], usual: Notation
) -> tuple[Table, Cells]:
    """Read a table. `usual` supplies what the options leave unsaid."""
    separator = _NAMED_SEPARATORS.get(reading.separator or "", reading.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError("--separator takes one character, such as ';', or the word tab")
    if reading.decimal not in (None, ".", ","):
        raise ValueError("--decimal takes a point or a comma: --decimal . or --decimal ,")
    if reading.no_header and reading.header_row is not None:
        raise ValueError("--no-header and --header-row contradict each other. Give only one")
    given = reading.encoding, reading.sheet, reading.header_row, not reading.no_header
    table = read_table(path, Layout(separator, *given), expected)
    notation = replace(
        usual,
        decimal=reading.decimal,
        missing=tuple(reading.missing) if reading.missing else usual.missing,
        semicolons=table.separator == ";",
        date_order=reading.date_order,
    )
    return table, Cells(table.frame, notation)


def read_examples(
    path: Path, columns: ColumnOptions, scoring: ScoringOptions, reading: ReadOptions
) -> Examples:
    lists = columns.drop, columns.numeric, columns.categorical, columns.text, columns.date
    drop, numeric, categorical, text, date = (each or () for each in lists)
    choices = Choices(
        columns.target,
        columns.task,
        scoring.group,
        drop,
        numeric,
        categorical,
        text,
        date,
        scoring.order_by,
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
        names = [] if columns.target is None else [columns.target]
        table, cells = read_cells(path, reading, names, Notation(match_case=columns.match_case))
        notes = table.notes
        if table.header_row is not None and reading.header_row is None:
            notes = notes + check_header(cells, table.header_row)
        examples = examples_from_cells(cells, choices)
        width = table.frame.shape[1] if reading.no_header else None
        examples = replace(examples, notes=notes + examples.notes, width=width)
    if examples.task == "classification":
        check_class_count(len(set(examples.y.tolist())))
    return examples


def _read_libsvm_examples(path: Path, choices: Choices) -> Examples:
    try:
        data = read_libsvm_data(path)
    except ValueError as error:
        if format_suffix(path) in _LIBSVM:
            raise
        cure = (
            "name its --separator" if choices.task == "anomaly" else "name a column with --target"
        )
        raise ValueError(f"{error}\nIf it is a table, {cure}") from None
    return examples_from_matrix(data.features, data.labels, data.lines, choices.task)
