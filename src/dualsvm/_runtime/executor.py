"""The process's worker threads, which spin for a few milliseconds before they go to sleep.

A fit hands out work hundreds of times a second. A thread that slept in between is slow to wake,
and in a virtual machine is often woken on the core of the thread that called it.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from dualsvm._runtime.accelerate import keep_accelerate_serial
from dualsvm._runtime.memory_access import read_shared
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Ints1D

_MOST_THREADS = 1024  # Threads start only as they are needed.
_SPIN_READS = 15_000_000  # A thread reads a counter so many times before it goes to sleep.


class _Job(NamedTuple):
    future: Future[None]
    function: Callable[[], None]
    spins: bool


class SpinningExecutor:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(
            _MOST_THREADS, thread_name_prefix="dualsvm", initializer=keep_accelerate_serial
        )
        self._jobs: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._n_idle = 0  # Threads that are awake and looking for a job.
        # These counters are arrays, so that compiled code can watch them without the GIL.
        self._n_submitted = np.zeros(1, np.int64)
        self._n_finished = np.zeros(1, np.int64)

    def submit(self, function: Callable[[], None], spins: bool = True) -> Future[None]:
        """`function` must not raise. With `spins`, its thread then waits awake for the next."""
        future: Future[None] = Future()
        with self._lock:
            self._jobs.append(_Job(future, function, spins))
            self._n_submitted += 1
            needs_thread = len(self._jobs) > self._n_idle
        if needs_thread:
            self._threads.submit(self._serve)
        return future

    def wait(self, futures: Sequence[Future[None]], spins: bool = True) -> None:
        while True:
            seen = int(self._n_finished[0])
            if all(future.done() for future in futures):
                return
            if not (spins and _changes_soon(self._n_finished, seen, _SPIN_READS)):
                wait(futures)

    def _serve(self) -> None:
        """Run jobs until none has come for a while."""
        keeps_looking = True
        with self._lock:
            self._n_idle += 1
        while True:
            with self._lock:
                seen = int(self._n_submitted[0])
                job = self._jobs.popleft() if self._jobs else None
                if job or not keeps_looking:
                    self._n_idle -= 1
            if job:
                self._run(job)
                keeps_looking = job.spins
            elif keeps_looking:
                keeps_looking = _changes_soon(self._n_submitted, seen, _SPIN_READS)
            else:
                return

    def _run(self, job: _Job) -> None:
        is_wanted = job.future.set_running_or_notify_cancel()
        if is_wanted:
            job.function()
        # The thread counts as idle before the caller wakes, or the caller would start another.
        with self._lock:
            self._n_idle += 1
            if is_wanted:
                job.future.set_result(None)
                self._n_finished += 1


@compiled
def _changes_soon(counter: Ints1D, seen: int, n_reads: int) -> bool:
    """Whether `counter` (1,), which another thread writes, leaves `seen` within so many reads."""
    while n_reads and read_shared(counter) == seen:
        n_reads -= 1
    return n_reads > 0
