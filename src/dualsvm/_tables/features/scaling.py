"""Putting a table's columns on one scale."""

from typing import Literal, NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation, or a scale of 1 where the values do not vary."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    # Dividing first keeps the squares of very large or very small numbers within float64's range.
    size = np.abs(values).max()
    mean = float((values / size).mean() * size)
    deviation = float((values / size).std() * size)
    return mean, deviation or 1.0


class Scaling(NamedTuple):
    """How columns become features, which depends on the kernel and on the task.

    Attributes
    ----------
    scales
        Whether numbers are scaled at all.
    centres
        False for a kernel that compares counts, which needs 0 to mean none.
    trend
        What becomes of a date's trend. A linear model extends it ("open"). Under any other kernel
        a row far beyond the training dates would resemble no row, so the trend stops at the last
        of them ("bounded"). A detector of anomalies would find every later row odd ("none").
    closed_columns
        Only for anomalies: the columns of categories in which an unseen value is an anomaly.
    """

    scales: bool = True
    centres: bool = True
    trend: Literal["open", "bounded", "none"] = "bounded"
    closed_columns: frozenset[str] | None = None

    def learn(self, values: Floats) -> tuple[float, float]:
        """What to subtract, and what to divide by."""
        if not self.scales:
            return 0.0, 1.0
        if self.centres:
            return centre_and_scale(values)
        return 0.0, float(np.abs(values).max()) or 1.0
