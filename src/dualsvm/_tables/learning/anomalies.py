"""The threshold of a detector of anomalies, from the scores of held-out rows.

nu bounds the share of *training* rows outside the boundary. Each of those has its own vote in its
favour, which a fresh row lacks, so far more fresh rows fall outside.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats, Matrix
from dualsvm._tables.description import Target
from dualsvm._tables.learning.scores import HeldOut

FALSE_ALARMS = 0.05
NU = 0.5
_LEAST_THRESHOLD = 1e-9  # a score is a difference of numbers near 1


def typicality(estimator: Any, X: Matrix) -> Floats:
    """0 far from every training row, and 1 on the boundary, however many rows were fitted."""
    return estimator.score_samples(X) / estimator.offset_[0]


def check_enough(n_held_out: int, rate: float) -> None:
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
        zeros = np.zeros(len(typicalities))
        return cls(rate, threshold, HeldOut(zeros, 0 * typicalities, typicalities - threshold))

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
