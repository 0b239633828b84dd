"""Reading the column to predict, as classes or as a quantity."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.notation import Notation
from dualsvm._tables.columns.roles import FEW, MANY_CODES, count_quantities, holds_numbers

Task: TypeAlias = Literal["classification", "regression", "anomaly"]
Labels: TypeAlias = NDArray[Any]

VERDICTS = np.array(["anomaly", "normal"], dtype=object)


def rows_with_target(cells: Cells, column: Hashable) -> Bools:
    reading = cells.try_numbers(column)
    has_word = cells.spellings(column) != ""
    has_number = ~np.isnan(reading.values)
    # Beside a single number, as in 1 and "none", a word for no value is the other class.
    if holds_numbers(cells, column, reading) and len(np.unique(reading.values[has_number])) > 1:
        return has_number | (reading.unreadable & has_word)
    return has_word


def infer_task(cells: Cells, column: Hashable) -> Task:
    reading = cells.try_numbers(column)
    if holds_numbers(cells, column, reading) and not np.isnan(reading.values).all():
        cure = ", or use --task classification if it is a class"
        values = cells.numbers(column, cure)
        return "classification" if np.isnan(values).any() else task_of_numbers(values)
    words = cells.words(column)
    count = len(pd.unique(words))
    # Amounts in mixed units, such as 80 Lakh and 1.2 Cr, must not pass for so many classes.
    if count > max(FEW, len(words) / 2) or count_quantities(words) > MANY_CODES:
        raise ValueError(
            f"The target {quote(column)} holds text with {count:,} different values in "
            f"{len(words):,} rows, such as {quoted(cells.spellings(column)[:3])}. Choose a column "
            "of classes or of bare numbers, or insist with --task classification"
        )
    return "classification"


def task_of_numbers(values: Floats) -> Task:
    """Numbers are classes if they are few, or if they number many groups of like size."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return "classification"
    if (distinct != np.round(distinct)).any():
        return "regression"
    is_few = len(distinct) <= min(FEW, len(values) / 3)
    is_numbered = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    is_even = counts.min() >= max(8, counts.max() / 3)
    return "classification" if is_few or (is_numbered and is_even) else "regression"


def labels_of_numbers(values: Floats) -> Labels:
    if (values == np.round(values)).all() and np.abs(values).max() < 2**53:
        return values.astype(np.int64)
    return np.array([repr(value).removesuffix(".0") for value in values.tolist()], dtype=object)


def label_indices(labels: Iterable[object], classes: Labels) -> Ints:
    """Each label's position among the classes, however it is spelt; -1 if it is none of them."""
    frame = pd.DataFrame({"label": pd.Series([*classes.tolist(), *labels], dtype=object)})
    positions = np.full(len(frame) - len(classes), -1)
    for match_case in (False, True):  # A match that includes letter case comes last, and wins.
        words = Cells(frame, Notation(missing=(), match_case=match_case)).words("label")
        position_of = {word: position for position, word in enumerate(words[: len(classes)])}
        found = np.array([position_of.get(word, -1) for word in words[len(classes) :]])
        positions = np.where(found >= 0, found, positions)
    return positions


def read_labels(cells: Cells, column: Hashable) -> tuple[Labels, list[str]]:
    """Give each class one label, and say which spellings were taken for one class."""
    spellings = pd.Series(cells.spellings(column))
    words = cells.words(column)
    is_padded = spellings.str.match(r"0\d").any()
    if not is_padded and (np.abs(cells.try_numbers(column).values) < 2**53).all():
        return labels_of_numbers(cells.numbers(column)), []
    if set(words) <= {"true", "false"}:
        return words == "true", []
    label_of = {}
    notes = []
    for word, group in spellings.groupby(words):
        usual, *others = group.value_counts().index
        label_of[word] = usual
        if others:
            by_case = len({spelling.casefold() for spelling in [usual, *others]}) <= len(others)
            cure = " --match-case keeps letter case apart." if by_case else ""
            notes.append(f"The class {quote(usual)} takes in {quoted(others)}.{cure}")
    return np.array([label_of[word] for word in words], dtype=object), notes
