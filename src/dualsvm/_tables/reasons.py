"""Shapley values by a table's columns. A category or a date is one player, and so is each word."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualsvm._explain.shapley import Shapley, has_shapley_values, is_additive
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.features.preparation import NamedPreparation, Preparation
from dualsvm._tables.features.text_column import TextColumn

BACKGROUND_ROWS = 32  # The time for a row's Shapley values grows in proportion.


class ColumnValues(NamedTuple):
    values: Floats  # By row and column.
    totals: Floats  # The decision values that they share out.
    pairs: Any  # Beyond two classes, the predicted one and the runner-up.
    words: dict[int, Matrix]  # For each text column, the values of the terms that each row has.


def choose_background(estimator: Any, X: Matrix, y: Labels | None = None) -> Matrix | None:
    """Rows spread evenly over the target's values; or the mean of all, where that is enough."""
    if not has_shapley_values(estimator):
        return None
    if is_additive(estimator):
        return np.asarray(X.mean(axis=0)).reshape(1, -1)
    order = np.random.default_rng(0).permutation(X.shape[0])
    if y is not None:
        order = order[np.argsort(y[order], kind="stable")]
    count = min(BACKGROUND_ROWS, len(order))
    # The ordered rows are cut into `count` equal runs, and each run gives its middle row.
    middles = (2 * np.arange(count) + 1) * len(order) // (2 * count)
    return X[order[middles]]


def checked_background(rows: Any, width: int) -> Matrix:
    """Refuse rows from a file that `choose_background` could not have given."""
    if not (
        (sparse.issparse(rows) or isinstance(rows, np.ndarray))
        and rows.dtype == float
        and rows.shape[1:] == (width,)
        and 0 < rows.shape[0] <= BACKGROUND_ROWS
        and np.isfinite(rows.data if sparse.issparse(rows) else rows).all()
    ):
        raise ValueError("the background rows are damaged")
    return rows


def column_names(preparation: Preparation) -> list[str]:
    if isinstance(preparation, NamedPreparation):
        return preparation.names
    return preparation.feature_names


def column_values(
    estimator: Any, preparation: Preparation | None, X: Matrix, background: Matrix
) -> ColumnValues:
    """The Shapley values of prepared rows. Without a preparation, each feature is a column."""
    columns = preparation.columns if isinstance(preparation, NamedPreparation) else []
    widths = [len(column.feature_names) for column in columns] or [1] * X.shape[1]
    column_of = np.repeat(np.arange(len(widths)), widths)  # It has an entry for each feature.
    starts = np.cumsum([0, *widths])
    texts = [index for index, column in enumerate(columns) if isinstance(column, TextColumn)]

    shapley = Shapley(estimator, X, background)
    words = {}
    if not texts:
        values = shapley.of_players(column_of)
    else:
        if is_additive(estimator):  # The words then add up to their column's value.
            values = shapley.of_players(column_of)
            entry_values = shapley.of_stored_entries()
        else:
            values, entry_values = _with_words_as_players(shapley, X, column_of, texts)
        words = {index: entry_values[:, starts[index] : starts[index + 1]] for index in texts}
    return ColumnValues(values, shapley.decisions.values, shapley.decisions.pairs, words)


def _with_words_as_players(
    shapley: Shapley, X: Matrix, column_of: Ints, texts: list[int]
) -> tuple[Floats, Matrix]:
    """Each column's sum over its players, and the value of the player of each entry of CSR X."""
    starts_player = np.isin(column_of, texts) | (np.diff(column_of, prepend=-1) > 0)
    player_of = starts_player.cumsum() - 1
    column_of_player = column_of[starts_player]
    values = np.zeros((X.shape[0], column_of[-1] + 1))
    entry_values = X.copy()
    for chunk in shapley.chunks(player_of):
        np.add.at(values, (chunk.rows[:, None], column_of_player[chunk.players]), chunk.values)
        for row, row_values in zip(chunk.rows, chunk.values, strict=True):
            entries = slice(X.indptr[row], X.indptr[row + 1])
            players = player_of[X.indices[entries]]
            entry_values.data[entries] = row_values[np.searchsorted(chunk.players, players)]
    return values, entry_values


def telling_words(column: TextColumn, values: Matrix, total: float, most: int = 3) -> str:
    """Of one row's terms, those that pull hardest in the direction of their column's total."""
    pulls = values.data if total >= 0 else -values.data
    strongest = np.argsort(-pulls, kind="stable")[:most]
    return ", ".join(column.terms[values.indices[entry]] for entry in strongest if pulls[entry] > 0)
