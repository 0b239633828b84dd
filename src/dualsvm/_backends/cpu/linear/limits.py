"""When a linear method must stop."""

import time
from typing import NamedTuple

from dualsvm._runtime.threads import ThreadPool


class Limits(NamedTuple):
    goal: float  # A violation that need not be bettered.
    max_steps: int
    deadline: float
    shrinking: bool
    pool: ThreadPool

    def allow(self, steps: int) -> bool:
        """Whether the method may go on to so many steps. This is also where Ctrl-C is heard."""
        self.pool.stop_if_cancelled()
        return steps <= self.max_steps and time.perf_counter() < self.deadline
