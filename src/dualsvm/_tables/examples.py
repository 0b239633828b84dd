"""Choosing the rows and columns to learn from, and saying what was chosen."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.cells import TEXT, Cells
from dualsvm._tables.names import find_columns, name_key
from dualsvm._tables.preparation import Features
from dualsvm._tables.roles import Role, infer_role
from dualsvm._tables.target import (
    Labels,
    Task,
    infer_task,
    labels_of_numbers,
    read_labels,
    rows_with_target,
    task_of_numbers,
)

_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
_MOST_FOOTNOTES = 10


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. The rest is inferred."""

    target: str | None = None
    task: Task | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()


@dataclass(frozen=True)
class Examples:
    """Training rows, read but not yet prepared."""

    features: Features
    y: Labels
    task: Task
    target: str
    rows: Ints  # each row's number in its file
    groups: Ints | None = None
    roles: dict[str, Role] = field(default_factory=dict)  # every column but the target, in order
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(distinct := pd.unique(self.y)) < 2:
            raise ValueError(
                f"The target {quote(self.target)} is {quoted(distinct)} in every row, so there "
                "is nothing to learn. It needs at least two different values"
            )


def examples_from_matrix(
    features: Matrix, labels: Floats, rows: Ints, task: Task | None
) -> Examples:
    task = task or task_of_numbers(labels)
    y = labels if task == "regression" else labels_of_numbers(labels)
    return Examples(features, y, task, "label", rows)


def examples_from_cells(cells: Cells, choices: Choices) -> Examples:
    if choices.target is None:
        names = quoted(cells.frame.columns, 30)
        raise ValueError(f"Name the column to predict with --target. The columns are {names}")
    (target,) = find_columns(cells.frame.columns, [choices.target])
    told = _told_roles(cells, choices, target)
    cells, notes = usable_rows(cells, target)
    task = choices.task or infer_task(cells, target)
    y, merges = (cells.numbers(target), []) if task == "regression" else read_labels(cells, target)
    columns = [column for column in cells.frame.columns if column != target]
    roles = {column: told.get(column) or infer_role(cells, column) for column in columns}
    return Examples(
        features=_read_features(cells, roles),
        y=y,
        task=task,
        target=str(target),
        rows=cells.frame.index.to_numpy(),
        groups=None if choices.group is None else _read_groups(cells, choices.group),
        roles=roles,
        notes=notes + merges,
    )


def usable_rows(cells: Cells, target: Hashable) -> tuple[Cells, list[str]]:
    """Leave out the rows that are no examples: footnotes, totals, and those without a target."""
    frame, notes = cells.frame, []
    if count := _count_footnotes(frame):
        start = frame.index[-count]
        notes.append(
            f"Left out {counted(count, 'row')} of notes below the table, from row {start}."
        )
        frame = frame.iloc[:-count]
    if _ends_in_totals(frame):
        notes.append(f"Left out row {frame.index[-1]}, which sums up the others.")
        frame = frame.iloc[:-1]
    kept = rows_with_target(Cells(frame, cells.notation), target)
    if not kept.any():
        raise ValueError(f"The target {quote(target)} has no value in any row")
    if not kept.all():
        lost = frame[target][~kept]
        rows = ", ".join(map(str, lost.index[:5])) + (", ..." if len(lost) > 5 else "")
        markers = sorted({str(cell).strip() for cell in lost.dropna()} - {""})
        cure = f" {quoted(markers)} counts as no value; --missing changes that." if markers else ""
        notes.append(f"Left out {counted(len(lost), 'row')} without a target ({rows}).{cure}")
    return Cells(frame[kept], cells.notation), notes


def _count_footnotes(frame: pd.DataFrame) -> int:
    """Closing lines such as "Source: ...": set apart by an empty row, short, and new in wording."""
    tail = frame.iloc[-_MOST_FOOTNOTES - 1 :]
    for place in np.flatnonzero(np.diff(tail.index) > 1) + 1:
        text = tail.iloc[place:].astype(TEXT).fillna("").map(name_key)
        is_short = (text.iloc[:, (frame.shape[1] + 1) // 2 :] == "").all(axis=None)
        first, above = text.iloc[:, 0], frame.iloc[: -len(text), 0]
        is_prose = first.str.contains("[ :]").all()
        if is_short and is_prose and not above.drop_duplicates().map(name_key).isin(first).any():
            return len(text)
    return 0


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    first = frame.iloc[:, 0]
    word = name_key(first.iloc[-1]).rstrip(":")
    return word in _TOTALS and not (first.iloc[:-1].map(name_key) == word).any()


def _told_roles(cells: Cells, choices: Choices, target: Hashable) -> dict[Hashable, Role]:
    group = [] if choices.group is None else [choices.group]
    told: dict[Hashable, Role] = {}
    # Later options win, so that a group can be a feature too.
    for option, names, role in [
        ("--group", group, Role("left out", "keeps its rows in one fold (--group)")),
        ("--numeric", choices.numeric, Role("number")),
        ("--categorical", choices.categorical, Role("category")),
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


def _read_features(cells: Cells, roles: dict[str, Role]) -> pd.DataFrame:
    used = [column for column, role in roles.items() if role.kind != "left out"]
    if not used:
        reasons = "".join(f"\n  {quote(name)}: {role.reason}" for name, role in roles.items())
        raise ValueError(
            f"No column is left to learn from. --numeric or --categorical keeps one.{reasons}"
        )
    cure = ", or name the column in --categorical or --drop"
    # In order of name, so that the order of the file's columns cannot change a rounding.
    return pd.DataFrame(
        {
            column: cells.numbers(column, cure)
            if roles[column].kind == "number"
            else pd.Categorical(cells.words(column))
            for column in sorted(used, key=name_key)
        }
    )


def _read_groups(cells: Cells, name: str) -> Ints:
    (column,) = find_columns(cells.frame.columns, [name])
    words = cells.words(column)
    groups, _ = pd.factorize(words)
    # A row that names no group is a group of its own.
    return np.where(words == "", len(words) + np.arange(len(words)), groups)
