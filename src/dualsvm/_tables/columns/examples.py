"""Choosing the rows and columns to learn from, and saying what was chosen."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.conventions import learn_conventions
from dualsvm._tables.columns.dates import read_dates
from dualsvm._tables.columns.notation import DateOrder, Notation
from dualsvm._tables.columns.roles import FEW, Role, holds_numbers, infer_role
from dualsvm._tables.columns.rows import usable_rows
from dualsvm._tables.columns.target import (
    Labels,
    Task,
    infer_task,
    labels_of_numbers,
    read_labels,
    task_of_numbers,
)
from dualsvm._tables.columns.text import read_text
from dualsvm._tables.names import find_columns, name_key
from dualsvm._tables.types import Features


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. The rest is inferred."""

    target: str | None = None
    task: Task | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    date: Sequence[str] = ()
    order_by: str | None = None


@dataclass(frozen=True)
class TableExamples:
    """Training rows, read but not yet prepared."""

    features: Features
    y: Labels  # In a search for anomalies, it is 0 for every row.
    task: Task
    target: str
    rows: Ints  # Each row's number in its file.
    groups: Ints | None = None
    roles: dict[str, Role] = field(default_factory=dict)  # Every column but the target, in order.
    notes: list[str] = field(default_factory=list)
    notation: Notation = field(default_factory=Notation)
    order_by: str | None = None
    ranks: Ints | None = None  # Each row's rank in that column. Equal values share one.
    width: int | None = None  # Only for a table without a header.
    cells: Cells | None = None  # These rows in every column, including those that are left out.
    told: frozenset[Hashable] = frozenset()  # The columns whose role an option gave.
    group_by: str | None = None

    @property
    def has_text(self) -> bool:
        return any(role.kind == "text" for role in self.roles.values())

    def __post_init__(self) -> None:
        if self.task != "anomaly" and len(distinct := pd.unique(self.y)) < 2:
            raise ValueError(
                f"The target {quote(self.target)} is {quoted(distinct)} in every row, so there "
                "is nothing to learn. It needs at least two different values"
            )


def examples_from_matrix(
    features: Matrix, labels: Floats, rows: Ints, task: Task | None
) -> TableExamples:
    if task == "anomaly":
        return TableExamples(features, np.zeros(len(rows)), task, "", rows)
    task = task or task_of_numbers(labels)
    y = labels if task == "regression" else labels_of_numbers(labels)
    return TableExamples(features, y, task, "label", rows)


def examples_from_cells(cells: Cells, choices: Choices) -> TableExamples:
    target = _find_target(cells, choices)
    told = _told_roles(cells, choices, target)
    cells, notes = usable_rows(cells, target)
    columns = [column for column in cells.frame.columns if column != target]
    measured = [column for column in columns if column not in told or told[column].kind == "number"]
    if target is not None and _may_be_a_quantity(cells, target, choices.task):
        measured.append(target)
    cells = learn_conventions(cells, measured)
    task, y, merges = _read_target(cells, target, choices.task)
    roles = {column: told.get(column) or infer_role(cells, column) for column in columns}
    notes += merges + _use_what_is_left(roles)
    features, notation = _read_features(cells, roles)
    notation = _without_unused(notation, roles)
    order_by = None if choices.order_by is None else _find(cells, choices.order_by)
    return TableExamples(
        features=features,
        y=y,
        task=task,
        target="" if target is None else str(target),
        rows=cells.frame.index.to_numpy(),
        groups=None if choices.group is None else _read_groups(cells, choices.group),
        roles=roles,
        notes=notes,
        notation=notation,
        order_by=None if order_by is None else str(order_by),
        ranks=None if order_by is None else _read_ranks(cells, order_by),
        cells=cells,
        told=frozenset(told),
        group_by=None if choices.group is None else str(_find(cells, choices.group)),
    )


def _find(cells: Cells, name: str) -> Hashable:
    return find_columns(cells.frame.columns, [name])[0]


def _find_target(cells: Cells, choices: Choices) -> Hashable | None:
    if choices.task == "anomaly":
        if choices.target is not None:
            raise ValueError(
                "Anomalies are found without a target. To leave that column out, name it in --drop"
            )
        return None
    if choices.target is None:
        names = quoted(cells.frame.columns, 30)
        raise ValueError(f"Name the column to predict with --target. The columns are {names}")
    return _find(cells, choices.target)


def _may_be_a_quantity(cells: Cells, target: Hashable, task: Task | None) -> bool:
    """A few values with a unit, such as 10 mg and 20 mg, are the names of classes."""
    return task == "regression" or (task is None and cells.frame[target].nunique() > FEW)


def _read_target(
    cells: Cells, target: Hashable | None, task: Task | None
) -> tuple[Task, Labels, list[str]]:
    if target is None:
        return "anomaly", np.zeros(len(cells.frame)), []
    task = task or infer_task(cells, target)
    if task == "regression":
        return task, cells.numbers(target), []
    labels, notes = read_labels(cells, target)
    return task, labels, notes


def _use_what_is_left(roles: dict[str, Role]) -> list[str]:
    """Without any other column, learn from the text and the dates."""
    if any(role.kind != "left out" for role in roles.values()):
        return []
    spare = {name: role.could_be for name, role in roles.items() if role.could_be}
    roles |= {name: Role(kind, could_be=kind) for name, kind in spare.items()}
    if len(spare) > 1:
        return []  # Cross-validation chooses among them, and the summary says what it chose.
    return [
        f"No other column is left, so {quote(name)} is used as if by --{kind}."
        for name, kind in spare.items()
    ]


def _told_roles(cells: Cells, choices: Choices, target: Hashable | None) -> dict[Hashable, Role]:
    group = [] if choices.group is None else [choices.group]
    order = [] if choices.order_by is None else [choices.order_by]
    told: dict[Hashable, Role] = {}
    # Later options win, so that a group can be a feature too.
    for option, names, role in [
        ("--group", group, Role("left out", "keeps its rows in one fold (--group)")),
        ("--order-by", order, Role("left out", "orders the folds (--order-by)")),
        ("--numeric", choices.numeric, Role("number")),
        ("--categorical", choices.categorical, Role("category")),
        ("--text", choices.text, Role("text")),
        ("--date", choices.date, Role("date")),
        ("--drop", choices.drop, Role("left out", "as asked (--drop)")),
    ]:
        for column in find_columns(cells.frame.columns, _split_names(cells, names)):
            if column == target:
                raise ValueError(f"{quote(column)} is the target, so it cannot go in {option}")
            told[column] = role
    return told


def _split_names(cells: Cells, names: Sequence[str]) -> list[str]:
    """`a,b` names two columns, unless one column has that very name."""
    present = set(map(name_key, cells.frame.columns))
    lists = [[name] if name_key(name) in present else name.split(",") for name in names]
    return [name for parts in lists for name in parts if name.strip()]


def _read_features(cells: Cells, roles: dict[str, Role]) -> tuple[pd.DataFrame, Notation]:
    """The used columns' values, and the notation that other files are taken to share."""
    used = [column for column, role in roles.items() if role.kind != "left out"]
    if not used:
        reasons = "".join(f"\n  {quote(name)}: {role.reason}" for name, role in roles.items())
        raise ValueError(
            "No column is left to learn from. --numeric, --categorical, --text or --date keeps "
            f"one.{reasons}"
        )
    features = {}
    orders: dict[str, DateOrder] = {}
    # In order of name, so that the order of the file's columns cannot change a rounding.
    for column in sorted(used, key=name_key):
        match roles[column].kind:
            case "number":
                cure = ", or name the column in --categorical or --drop"
                features[column] = cells.numbers(column, cure)
            case "category":
                features[column] = pd.Categorical(cells.words(column))
            case "text":
                features[column] = read_text(cells, column)
            case _:
                dates = read_dates(cells, column)
                features[column] = dates.clock
                if dates.order is not None:
                    orders[name_key(column)] = dates.order
    return pd.DataFrame(features), replace(cells.notation, date_orders=orders)


def _without_unused(notation: Notation, roles: dict[str, Role]) -> Notation:
    """A model must hold nothing of a column that is left out, which may be private."""
    unused = {name_key(name) for name, role in roles.items() if role.kind != "number"}
    ranges = {key: seen for key, seen in notation.ranges.items() if key not in unused}
    return replace(notation, ranges=ranges)


def _read_ranks(cells: Cells, column: Hashable) -> Ints:
    is_number = holds_numbers(cells, column, cells.try_numbers(column))
    values = cells.numbers(column) if is_number else read_dates(cells, column).instants
    is_empty = pd.isna(values)
    if is_empty.any():
        rows = cells.frame.index[is_empty]
        raise ValueError(
            f"Row {rows[0]} has no value in {quote(column)}, so --order-by cannot place it. Fill "
            "the cell, or remove the row"
        )
    return np.unique(values, return_inverse=True)[1]


def _read_groups(cells: Cells, name: str) -> Ints:
    words = cells.words(_find(cells, name))
    groups, _ = pd.factorize(words)
    # A row that names no group is a group of its own.
    return np.where(words == "", len(words) + np.arange(len(words)), groups)
