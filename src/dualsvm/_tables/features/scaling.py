"""Putting numbers on one scale."""

from typing import Literal, NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation, or a scale of 1 where the values do not vary."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    size = np.abs(values).max()  # squares of very large or very small numbers leave the range
    return float((values / size).mean() * size), float((values / size).std() * size) or 1.0


class Scaling(NamedTuple):
    """Counts are not centred, since a kernel that compares them needs 0 to mean none."""

    scales: bool = True
    centres: bool = True
    # A date's trend. A linear model can extend it. Under any other kernel a row far beyond the
    # training dates would resemble no row, and to a detector of anomalies every later row is odd.
    trend: Literal["open", "bounded", "none"] = "bounded"

    def learn(self, values: Floats) -> tuple[float, float]:
        """What to subtract, and what to divide by."""
        if self.scales and self.centres:
            return centre_and_scale(values)
        return 0.0, float(np.abs(values).max() * self.scales) or 1.0
