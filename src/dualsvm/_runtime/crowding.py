"""Noticing that other processes have the cores, so that short jobs are better done alone.

A shared job ends only when its last thread does. A thread that loses its core in the middle of a
task keeps the others waiting for some milliseconds, which is longer than many jobs take.
"""

import time

# These are in seconds.
_MOST_CREDIT = 0.03  # A rare delay is paid from what sharing has saved before.
_TRIAL_CREDIT = 0.005
_ALONE = 0.2  # Sharing is tried again after so long.


class Crowding:
    """An account of the time that sharing jobs among threads has lately saved or lost."""

    def __init__(self) -> None:
        self._credit = _MOST_CREDIT
        self._alone_until = 0.0

    @property
    def is_crowded(self) -> bool:
        return time.perf_counter() < self._alone_until

    def record(self, elapsed: float, cpu_seconds: list[float]) -> None:
        """Take note of a shared job. `cpu_seconds` has the processor time of each thread in it."""
        if not all(cpu_seconds):  # The clock is too coarse for this job, as on Windows.
            return
        self._credit = min(_MOST_CREDIT, self._credit + sum(cpu_seconds) - elapsed)
        if self._credit < 0:
            self._credit = _TRIAL_CREDIT
            self._alone_until = time.perf_counter() + _ALONE
