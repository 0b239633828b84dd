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
    return X[order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]]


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
    is_named = isinstance(preparation, NamedPreparation)
    return preparation.names if is_named else preparation.feature_names  # type: ignore[union-attr]


def column_values(
    estimator: Any, preparation: Preparation | None, X: Matrix, background: Matrix
) -> ColumnValues:
    """Without a preparation, each feature is a column."""
    columns = preparation.columns if isinstance(preparation, NamedPreparation) else []
    widths = [len(column.feature_names) for column in columns] or [1] * X.shape[1]
    owners = np.repeat(np.arange(len(widths)), widths)  # The column of each feature.
    starts = np.cumsum([0, *widths])
    texts = [place for place, column in enumerate(columns) if isinstance(column, TextColumn)]
    is_first = np.isin(owners, texts) | (np.diff(owners, prepend=-1) > 0)
    shapley = Shapley(estimator, X, background)
    if texts and is_additive(estimator):  # The words then add up to their column's value.
        values = shapley.of_players(owners)
        present = shapley.of_stored_entries()
    else:
        values, present = _by_words(shapley, X, is_first.cumsum() - 1, owners[is_first], texts)
    words = {place: present[:, starts[place] : starts[place + 1]] for place in texts}
    return ColumnValues(values, shapley.decisions.values, shapley.decisions.pairs, words)


def _by_words(
    shapley: Shapley, X: Matrix, players: Ints, columns: Ints, texts: list[int]
) -> tuple[Floats, Matrix]:
    """Each column's sum over its players, and the value of the player of each entry of X."""
    if not texts:
        return shapley.of_players(players), None
    values = np.zeros((X.shape[0], columns[-1] + 1))
    present = X.copy()
    for chunk in shapley.chunks(players):
        np.add.at(values, (chunk.rows[:, None], columns[chunk.players]), chunk.values)
        for row, found in zip(chunk.rows, chunk.values, strict=True):
            span = slice(X.indptr[row], X.indptr[row + 1])
            present.data[span] = found[np.searchsorted(chunk.players, players[X.indices[span]])]
    return values, present


def telling_words(column: TextColumn, values: Matrix, total: float, most: int = 3) -> str:
    """Of one row's terms, those that pull hardest in the direction of their column's total."""
    pulls = values.data * (1 if total >= 0 else -1)
    order = np.argsort(-pulls, kind="stable")[:most]
    return ", ".join(column.terms[values.indices[at]] for at in order if pulls[at] > 0)
