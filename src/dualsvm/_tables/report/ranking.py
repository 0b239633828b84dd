"""Which columns matter: the mean size of their Shapley values."""

from typing import Any, NamedTuple

import numpy as np

from dualsvm._estimators.shapley import is_additive
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._tables.features.preparation import Preparation
from dualsvm._tables.reasons import column_values

_WORK = 4e8  # rows × background rows × support vectors × features: a few seconds
_LEAST_ROWS, _MOST_ROWS, _MOST_ADDITIVE_ROWS = 10, 200, 5000
_MOST_VALUES = 1 << 24
_MOST_WORDS = 12


class Ranking(NamedTuple):
    """The weightiest first."""

    names: list[str]
    sizes: Floats
    words: list[list[str]]  # of a text column: those that weigh most over the rows
    n_rows: int


def rank_columns(
    estimator: Any, preparation: Preparation | None, X: Matrix, background: Matrix, names: list[str]
) -> Ranking:
    count, background = _affordable(estimator, background, len(names))
    rows = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:count])
    found = column_values(estimator, preparation, X[rows], background)
    sizes, words = np.abs(found.values).mean(axis=0), {}
    for place, values in found.words.items():
        weights = np.asarray(abs(values).sum(axis=0)).ravel()
        terms = preparation.columns[place].terms  # type: ignore[union-attr]
        heaviest = np.argsort(-weights, kind="stable")[:_MOST_WORDS]
        words[place] = [terms[at] for at in heaviest if weights[at] > 0]
    order = np.argsort(-sizes, kind="stable").tolist()
    return Ranking(
        [names[at] for at in order], sizes[order], [words.get(at, []) for at in order], len(rows)
    )


def _affordable(estimator: Any, background: Matrix, n_columns: int) -> tuple[int, Matrix]:
    """How many rows to explain, and against which of the background's."""
    if is_additive(estimator):
        return int(np.clip(_MOST_VALUES // n_columns, _LEAST_ROWS, _MOST_ADDITIVE_ROWS)), background
    vectors = estimator.support_vectors_
    # Sparse rows are compared on all the features that any of a few dozen has.
    pairs = _WORK / max(1, min(vectors.shape[0] * vectors.shape[1], 30 * vectors.size))
    if pairs < 4 * _LEAST_ROWS * background.shape[0]:
        background = background[::4]
    return int(np.clip(pairs / background.shape[0], _LEAST_ROWS, _MOST_ROWS)), background
