"""Which columns matter: the mean size of their Shapley values."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dualsvm._explain.shapley import is_additive
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._tables.features.preparation import Preparation
from dualsvm._tables.reasons import column_values

_WORK = 4e8  # Rows × background rows × support vectors × features. It takes a few seconds.
_LEAST_ROWS = 10
_MOST_ROWS = 200
_MOST_ADDITIVE_ROWS = 5000
_MOST_VALUES = 1 << 24
_MOST_WORDS = 12
_FILLER_WORDS = ENGLISH_STOP_WORDS - {"no", "not", "never", "cannot"}


class Ranking(NamedTuple):
    """The weightiest first."""

    names: list[str]
    sizes: Floats
    words: list[list[str]]  # For a column of text, its most telling terms.
    n_rows: int


def rank_columns(
    estimator: Any, preparation: Preparation | None, X: Matrix, background: Matrix, names: list[str]
) -> Ranking:
    count, background = _affordable(estimator, background, len(names))
    rows = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:count])
    found = column_values(estimator, preparation, X[rows], background)
    sizes = np.abs(found.values).mean(axis=0)
    words = {}
    for index, values in found.words.items():
        terms = preparation.columns[index].terms  # type: ignore[union-attr]
        words[index] = _telling_terms(terms, values)
    order = np.argsort(-sizes, kind="stable").tolist()
    return Ranking(
        names=[names[index] for index in order],
        sizes=sizes[order],
        words=[words.get(index, []) for index in order],
        n_rows=len(rows),
    )


def _telling_terms(terms: list[str], values: Matrix) -> list[str]:
    """The terms that move the score most where they occur, from their values in each row.

    A plain sum over the rows would favour words such as "the", which move every row a little. So
    the number of rows counts only by its logarithm, and English filler words are passed over.
    """
    sizes = abs(values)
    n_rows = np.asarray(sizes.sign().sum(axis=0)).ravel()
    totals = np.asarray(sizes.sum(axis=0)).ravel()
    weights = totals / np.maximum(n_rows, 1) * np.log1p(n_rows)
    telling: list[str] = []
    for index in np.argsort(-weights, kind="stable"):
        if len(telling) == _MOST_WORDS or weights[index] == 0:
            break
        if not _FILLER_WORDS.issuperset(terms[index].split()):
            telling.append(terms[index])
    return telling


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
