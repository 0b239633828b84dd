"""A detector of anomalies: what it watches, and its threshold.

The threshold comes from the scores of held-out rows. nu bounds the share of *training* rows outside
the boundary, but each of those has its own vote in its favour. A fresh row lacks that vote, so far
more fresh rows fall outside.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._tables.columns.dates import read_dates
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.roles import Role
from dualsvm._tables.description import Target
from dualsvm._tables.features.preparation import MAX_LEVELS
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.spare_columns import with_roles

FALSE_ALARMS = 0.05
NU = 0.5
_LEAST_THRESHOLD = 1e-9  # A score is a difference of numbers near 1, so less would round away.


def with_constant_columns(examples: TableExamples) -> TableExamples:
    """Use each constant column as a category of one value, so that a change in it is seen."""
    cells = examples.cells
    if cells is None:
        return examples
    added: dict[str, object] = {}
    for name, role in examples.roles.items():
        if role.kind != "left out" or name in examples.told:
            continue
        words = cells.words(name)
        if words[0] != "" and (words == words[0]).all() and not _holds_dates(examples, name):
            added[name] = pd.Categorical(words)
    return with_roles(examples, dict.fromkeys(added, Role("category")), added)


def _holds_dates(examples: TableExamples, name: str) -> bool:
    """One day's rows all have that day's date, and the next day's rows are no anomalies for it."""
    assert examples.cells is not None
    if not np.isnan(examples.cells.try_numbers(name).values).all():
        return False
    try:
        read_dates(examples.cells, name)
    except ValueError:
        return False
    return True


def closed_columns(examples: TableExamples, rate: float) -> frozenset[str]:
    """The columns of categories in which an unseen value is rare enough to be an anomaly.

    The share of rows whose value occurs once estimates how often a fresh normal row has an unseen
    one (Good, 1953). Together such rows may take up half of the false alarms that `rate` allows.
    """
    if not isinstance(examples.features, pd.DataFrame):
        return frozenset()
    unseen_shares = {}
    for name, series in examples.features.select_dtypes("category").items():
        counts = series.value_counts().to_numpy()
        n_rare = np.count_nonzero(counts[:MAX_LEVELS] == 1) + counts[MAX_LEVELS:].sum()
        unseen_shares[name] = n_rare / len(series)
    totals = pd.Series(unseen_shares, dtype=float).sort_values(kind="stable").cumsum()
    return frozenset(totals.index[totals <= rate / 2])


def typicality(estimator: Any, X: Matrix) -> Floats:
    """0 far from every training row, and 1 on the boundary, however many rows were fitted."""
    return estimator.score_samples(X) / estimator.offset_[0]


def without_copies(typicalities: Floats, groups: Ints | None) -> Floats:
    """Count each row once, or many copies of one odd row would set the threshold by themselves."""
    if groups is None:
        return typicalities
    return np.where(pd.Series(groups).duplicated(), np.nan, typicalities)


def check_enough(typicalities: Floats, rate: float) -> None:
    n_held_out = np.count_nonzero(~np.isnan(typicalities))
    if n_held_out < (needed := math.ceil(1 / rate - 1e-9) - 1):
        raise ValueError(
            f"A false-alarm rate of {rate:g} needs at least {needed:,} held-out rows to be set "
            f"by, and there are {n_held_out:,}. Add rows, or raise --false-alarms"
        )


class Alarm(NamedTuple):
    """A row is an anomaly if its typicality is below `threshold`."""

    rate: float
    threshold: float
    held_out: HeldOut

    @classmethod
    def of(cls, typicalities: Floats, rate: float) -> "Alarm":
        """A fresh row is below the k-th lowest of n like it with probability k / (n + 1)."""
        known = np.sort(typicalities[~np.isnan(typicalities)])
        rank = max(1, math.floor(rate * (len(known) + 1) + 1e-9))
        threshold = max(float(known[min(rank, len(known)) - 1]), _LEAST_THRESHOLD)
        held_out = HeldOut(
            actual=np.zeros(len(typicalities)),
            predicted=np.where(np.isnan(typicalities), np.nan, 0.0),
            lead=typicalities - threshold,
        )
        return cls(rate, threshold, held_out)

    @property
    def n_flagged(self) -> int:
        return int((self.held_out.lead < 0).sum())

    @property
    def is_too_low(self) -> bool:
        """Whether more rows than were allowed resemble no other at all."""
        return self.threshold == _LEAST_THRESHOLD

    def target_for(self, estimator: Any) -> Target:
        """The score is typicality − threshold."""
        scale = 1 / float(estimator.offset_[0])
        return Target(name="", task="anomaly", centre=1 - self.threshold, scale=scale)
