"""From a command's paths and options to cells and training examples."""

from dataclasses import replace
from pathlib import Path

from dualsvm._cli.faults import output_fault
from dualsvm._cli.tables.options import ColumnOptions, ReadOptions
from dualsvm._io.libsvm_data import read_libsvm_data
from dualsvm._io.limits import check_class_count
from dualsvm._io.table_read import Layout, Table, format_suffix, is_table, read_table
from dualsvm._tables.cells import Cells, Notation
from dualsvm._tables.examples import Choices, Examples, examples_from_cells, examples_from_matrix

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
    layout = Layout(separator, reading.encoding, reading.sheet, reading.header_row)
    table = read_table(path, layout, expected)
    missing = tuple(reading.missing) if reading.missing else usual.missing
    notation = Notation(reading.decimal, missing, usual.match_case, table.separator == ";")
    return table, Cells(table.frame, notation)


def read_examples(
    path: Path, columns: ColumnOptions, group: str | None, reading: ReadOptions
) -> tuple[Examples, Notation]:
    lists = (columns.drop or (), columns.numeric or (), columns.categorical or ())
    choices = Choices(columns.target, columns.task, group, *lists)
    notation = Notation(match_case=columns.match_case)
    if is_libsvm(path, by_default=columns.target is None):
        examples = _read_libsvm_examples(path, choices)
    else:
        names = [] if columns.target is None else [columns.target]
        table, cells = read_cells(path, reading, names, notation)
        examples, notation = examples_from_cells(cells, choices), cells.notation
        examples = replace(examples, notes=table.notes + examples.notes)
    if examples.task == "classification":
        check_class_count(len(set(examples.y.tolist())))
    return examples, notation


def _read_libsvm_examples(path: Path, choices: Choices) -> Examples:
    if choices != Choices(task=choices.task):
        raise ValueError(
            f"{path} is read as a LIBSVM file, which has no named columns. Do without --target, "
            "--group, --drop, --numeric and --categorical"
        )
    try:
        data = read_libsvm_data(path)
    except ValueError as error:
        if format_suffix(path) in _LIBSVM:
            raise
        raise ValueError(f"{error}\nIf it is a table, name a column with --target") from None
    return examples_from_matrix(data.features, data.labels, data.lines, choices.task)
