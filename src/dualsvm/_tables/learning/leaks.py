"""Finding a column that alone gives the answer away, as one filled in after the event does."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.columns.examples import TableExamples

_LEAST_ROWS = 20
_MOST_ROWS = 20_000
_MOST_CLASS_ERRORS = 0.04  # About 2% of wrong labels, since each spoils two pairs of neighbours.
_MOST_RANK_ERROR = 0.005


def giveaway_columns(examples: TableExamples, groups: Ints | None) -> list[str]:
    """The features by which rows can be sorted so that neighbours nearly always share their target.

    That needs no model, and finds a copy of the target under any coding, as well as a column that
    is empty for one class only. One row stands for each group, whose rows would agree anyway.
    """
    if examples.task == "anomaly" or not isinstance(examples.features, pd.DataFrame):
        return []
    # The shuffle also decides the order of ties, which the file's own order must not.
    rows = np.random.default_rng(0).permutation(len(examples.y))
    if groups is not None:
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    rows = rows[:_MOST_ROWS]
    if len(rows) < _LEAST_ROWS:
        return []
    is_told_by_order: Callable[[Any], bool]
    if examples.task == "regression":
        target = rankdata(examples.y[rows])
        is_told_by_order = _neighbours_have_close_ranks
    else:
        target = pd.factorize(examples.y[rows])[0]
        is_told_by_order = _neighbours_share_a_class
    found = []
    for name, series in examples.features.iloc[rows].items():
        if is_told_by_order(target[_sorting_order(series, target)]):
            found.append(name)
    return found


def _sorting_order(series: pd.Series, target: np.ndarray) -> Ints:
    """Categories have no order of their own, so the common ones go by their mean target."""
    codes = pd.factorize(series.to_numpy(), sort=True)[0] + 1  # Empty cells come first.
    if series.dtype.kind in "fM":
        return np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    means = np.bincount(codes, weights=target) / np.maximum(counts, 1)
    # The mean of a rare category is little more than its rows' own targets.
    return np.lexsort([codes, np.where(counts >= 10, means, -1.0)[codes]])


def _neighbours_have_close_ranks(ranks: Floats) -> bool:
    unexplained_variance = np.square(np.diff(ranks)).mean() / 2
    return bool(unexplained_variance < _MOST_RANK_ERROR * ranks.var())


def _neighbours_share_a_class(classes: Ints) -> bool:
    """A class that is given away forms a single run of neighbours."""
    counts = np.bincount(classes)
    starts_run = np.diff(classes, prepend=-1) != 0
    extra_runs = np.bincount(classes[starts_run]) - 1
    is_judged = counts >= 5
    if np.count_nonzero(is_judged) < 2:
        return False
    return bool(np.mean(extra_runs[is_judged] / counts[is_judged]) <= _MOST_CLASS_ERRORS)
