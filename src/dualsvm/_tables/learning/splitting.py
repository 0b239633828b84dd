"""Dividing the rows into folds: shuffled, or in order of time."""

import warnings
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from dualsvm._runtime.types import Ints
from dualsvm._runtime.wording import quote
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.learning.related_rows import Relations
from dualsvm._tables.learning.spare_columns import Timeline

# StratifiedGroupKFold balances the folds group by group. That is slow for many groups, and there
# chance balances them well enough.
_FEW_GROUPS = 200

Fold: TypeAlias = tuple[Ints, Ints]  # The training rows, and the held-out rows.


class TableSplit(NamedTuple):
    """The folds, with the rows that they keep together and the column that orders them."""

    folds: list[Fold]
    relations: Relations = Relations()
    order_by: str | None = None


def can_be_learnt(examples: TableExamples, train: Ints) -> bool:
    if examples.task == "classification" and len(train):
        return bool((examples.y[train] != examples.y[train[0]]).any())
    return len(train) > 0


def shuffled_split(
    examples: TableExamples, relations: Relations, n_folds: int, seed: int
) -> TableSplit | None:
    """Folds that keep groups whole and classes in proportion. They are fewer if rows are few."""
    if examples.task == "classification":
        codes = np.unique(examples.y, return_inverse=True)[1]
    else:
        codes = np.zeros(len(examples.y), dtype=np.int64)
    groups = np.arange(len(codes)) if relations.groups is None else relations.groups
    groups = np.unique(groups, return_inverse=True)[1]
    with warnings.catch_warnings():
        # The summary has its own warning about classes with too few rows.
        warnings.filterwarnings("ignore", "The least populated class")
        if relations.groups is not None and groups.max() < _FEW_GROUPS:
            folds = _balance_groups(codes, groups, n_folds, seed)
        else:
            folds = _deal_groups(codes, groups, n_folds, seed)
    folds = [(train, test) for train, test in folds if len(test)]
    if len(folds) < 2 or not all(can_be_learnt(examples, train) for train, _ in folds):
        return None
    return TableSplit(folds, relations)


def _balance_groups(codes: Ints, groups: Ints, n_folds: int, seed: int) -> list[Fold]:
    n_groups = int(groups.max()) + 1
    n_folds = min(n_folds, int(np.bincount(codes).max()), n_groups)
    if n_folds < 2:
        return []
    # The splitter places groups of one size in order, so the seed goes into their order.
    shuffled_groups = np.random.default_rng(seed).permutation(n_groups)[groups]
    return list(StratifiedGroupKFold(n_folds).split(codes, codes, shuffled_groups))


def _deal_groups(codes: Ints, groups: Ints, n_folds: int, seed: int) -> list[Fold]:
    """Stratify whole groups, each by the rarest class that it holds."""
    rarest_first = np.argsort(np.bincount(codes)[codes], kind="stable")
    first_of_group = np.unique(groups[rarest_first], return_index=True)[1]
    class_of_group = codes[rarest_first[first_of_group]]
    n_folds = min(n_folds, int(np.bincount(class_of_group).max()))
    if n_folds < 2:
        return []
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
    folds: list[Fold] = []
    for _, held_out_groups in splitter.split(class_of_group, class_of_group):
        is_held_out = np.isin(groups, held_out_groups)
        folds.append((np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)))
    return folds


def split_in_order(
    examples: TableExamples, timeline: Timeline, relations: Relations, n_folds: int
) -> TableSplit | None:
    """Consecutive blocks, each after the first predicted from all the rows before it.

    Rows of one moment stay in one block, and a block's own groups are not learnt from.
    """
    ranks = timeline.ranks
    rows_up_to_rank = np.bincount(ranks).cumsum()
    last_ranks = np.arange(len(rows_up_to_rank))
    if len(last_ranks) > n_folds + 1:
        block_ends = np.linspace(0, len(ranks), n_folds + 2)[1:]
        last_ranks = np.unique([np.abs(rows_up_to_rank - end).argmin() for end in block_ends])
    folds: list[Fold] = []
    for last_before, last in pairwise(last_ranks):
        is_train = ranks <= last_before
        is_test = ~is_train & (ranks <= last)
        if relations.groups is not None:
            is_train &= ~np.isin(relations.groups, relations.groups[is_test])
        train = np.flatnonzero(is_train)
        if can_be_learnt(examples, train):
            folds.append((train, np.flatnonzero(is_test)))
    return TableSplit(folds, relations, timeline.name) if folds else None


def why_no_split(examples: TableExamples) -> str:
    """The error for a table that cannot be split as the options ask."""
    has_classes = examples.task == "classification"
    if examples.order_by is not None:
        rows = "rows of two classes" if has_classes else "rows"
        groups = "" if examples.groups is None else ", and in other groups than the later rows"
        return (
            f"--order-by needs {rows} that come before the last value of "
            f"{quote(examples.order_by)}{groups}. Add data, or order by another column"
        )
    unit = "rows" if examples.groups is None else "groups"
    need = f"two classes with at least two {unit} each" if has_classes else f"two {unit}"
    cure = "" if examples.task == "anomaly" else ", or use `dualsvm fit --folds 0` to do without"
    return f"Cross-validation needs {need}. Add data{cure}"
