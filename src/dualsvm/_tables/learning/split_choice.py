"""Choosing the split that tells how a model will do on new rows."""

from typing import NamedTuple

from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.roles import Role
from dualsvm._tables.learning.related_rows import (
    Relations,
    find_copies,
    find_identifiers,
    join_identifiers,
    names_individuals,
)
from dualsvm._tables.learning.spare_columns import Timeline, find_timeline, with_roles
from dualsvm._tables.learning.splitting import (
    TableSplit,
    shuffled_split,
    split_in_order,
    why_no_split,
)

_MANY_COPIES = 0.2  # As a share of the rows.


class Splits(NamedTuple):
    """The split to validate on, and one in order of time that may turn out to be fairer."""

    usual: TableSplit
    in_time: TableSplit | None = None
    is_too_coarse: bool = False  # Related rows were found, but too few groups to keep them whole.


def find_relations(examples: TableExamples, is_automatic: bool) -> list[Relations]:
    """The ways to group the rows, from the strictest to that which the options alone ask for."""
    as_asked = Relations(examples.groups)
    if not is_automatic:
        return [as_asked]
    identifiers = find_identifiers(examples) if examples.groups is None else []
    copies = find_copies(examples, identifiers)
    if examples.task == "anomaly" and copies.n_copies < _MANY_COPIES * len(examples.y):
        # New normal rows repeat old ones about this often too. Keeping the copies together would
        # lower the threshold, and so miss more anomalies than the rate of false alarms calls for.
        copies = as_asked
    return [join_identifiers(examples, copies, identifiers), copies, as_asked]


def without_individuals(examples: TableExamples, relations: Relations) -> TableExamples:
    """Leave out the features that say who a row is about. A new individual's would be unseen."""
    used = [name for name in relations.identifiers if name in examples.features]
    unwanted = [name for name in used if names_individuals(name)]
    if not unwanted or len(unwanted) == examples.features.shape[1]:
        return examples
    roles = dict.fromkeys(unwanted, Role("left out", "an identifier that repeats"))
    return with_roles(examples, roles, added={})


def choose_splits(
    examples: TableExamples, groupings: list[Relations], n_folds: int, seed: int, is_automatic: bool
) -> Splits:
    """`groupings` are those of `find_relations`. The first that gives folds is used."""
    if examples.ranks is not None:
        timeline = Timeline(str(examples.order_by), examples.ranks)
        in_order = _strictest_in_order(examples, timeline, groupings, n_folds)
        if in_order is None:
            raise ValueError(why_no_split(examples))
        return Splits(in_order)

    for relations in groupings:
        shuffled = shuffled_split(examples, relations, n_folds, seed)
        if shuffled is not None:
            break
    else:
        raise ValueError(why_no_split(examples))
    in_time = None
    if is_automatic and examples.task != "anomaly":
        found_timeline = find_timeline(examples)
        if found_timeline is not None:
            in_time = _strictest_in_order(examples, found_timeline, groupings, n_folds)
    return Splits(shuffled, in_time, is_too_coarse=relations is not groupings[0])


def _strictest_in_order(
    examples: TableExamples, timeline: Timeline, groupings: list[Relations], n_folds: int
) -> TableSplit | None:
    """Skip a grouping that leaves too little to learn from.

    If the same shops recur in every week, new rows will be of those shops too.
    """
    loosest = split_in_order(examples, timeline, groupings[-1], n_folds)
    if loosest is None:
        return None
    for relations in groupings[:-1]:
        split = split_in_order(examples, timeline, relations, n_folds)
        if split is not None and _n_training_rows(split) >= _n_training_rows(loosest) / 4:
            return split
    return loosest


def _n_training_rows(split: TableSplit) -> int:
    return sum(len(train) for train, _ in split.folds)
