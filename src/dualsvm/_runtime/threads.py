"""Running compiled functions on several cores.

They release the GIL, so a plain thread pool serves, which is safe after a fork too.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dualsvm._runtime.accelerate import keep_accelerate_serial, serial_accelerate
from dualsvm._runtime.crowding import Crowding

Task = TypeVar("Task")
Result = TypeVar("Result")


class ThreadPool:
    """One fit's share of the process's threads. The caller's thread is one of them."""

    def __init__(self, size: int = 1, cancelled: list[bool] | None = None) -> None:
        self.size = size
        # Pools that are derived from one another share this list. Any entry cancels them all.
        self._cancelled = [] if cancelled is None else cancelled

    def split(self, n_tasks: int) -> "ThreadPool":
        """A pool for each of `n_tasks` tasks that run side by side."""
        return self.limited(max(1, self.size // n_tasks))

    def limited(self, size: int) -> "ThreadPool":
        """A pool of at most `size` threads, which is cancelled with this one."""
        return ThreadPool(min(size, self.size), self._cancelled)

    def stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise CancelledError

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], brief: bool = False
    ) -> list[Result]:
        """Results in the tasks' order. An error or Ctrl-C stops every thread at its next task.

        `brief` tasks take milliseconds. They are not shared while other processes have the cores.
        """
        if len(tasks) == 1:
            self.stop_if_cancelled()
            return [function(tasks[0])]
        results: list[Any] = [None] * len(tasks)
        errors: list[BaseException] = []
        waiting = deque(range(len(tasks)))  # An iterator is not thread-safe without the GIL.

        def next_index() -> int | None:
            try:
                return waiting.popleft()
            except IndexError:
                return None

        def work(goes_on: Callable[[], bool] = lambda: True) -> None:
            try:
                while goes_on() and (index := next_index()) is not None:
                    self.stop_if_cancelled()
                    results[index] = function(tasks[index])
            except BaseException as error:
                errors.append(error)
                self._cancelled.append(True)

        work(lambda: self.size == 1 or (brief and _shared.crowding.is_crowded))
        if waiting and not errors:
            began = time.perf_counter()
            cpu_seconds = self._share(work, n_helpers=min(self.size, len(waiting)) - 1)
            if brief:
                _shared.crowding.record(time.perf_counter() - began, cpu_seconds)
        if errors:
            # The first error made the other threads raise CancelledError. Report the first.
            raise min(errors, key=lambda error: isinstance(error, CancelledError))
        return results

    def _share(self, work: Callable[[], None], n_helpers: int) -> list[float]:
        """Run `work` here and on the helpers at once. Returns each thread's processor time."""
        cpu_seconds: list[float] = []

        def clocked_work() -> None:
            before = time.thread_time()
            work()
            cpu_seconds.append(time.thread_time() - before)

        helpers = [_shared.executor.submit(clocked_work) for _ in range(n_helpers)]
        clocked_work()
        # A helper that has not started by now is not waited for, as when the cores are busy.
        started = [helper for helper in helpers if not helper.cancel()]
        if started:
            self._wait(started)
        return cpu_seconds

    def _wait(self, helpers: Sequence[Future[None]]) -> None:
        """After Ctrl-C the helpers must still end, since they write to the caller's arrays."""
        try:
            wait(helpers)
        except KeyboardInterrupt:
            self._cancelled.append(True)
            wait(helpers)
            raise


class _Shared:
    """What all fits in a process have in common."""

    def __init__(self) -> None:
        self.blas_limit: Any = None
        self.renew()

    def renew(self) -> None:
        """A forked child has the parent's executor and locks, but none of its threads."""
        self.executor = ThreadPoolExecutor(
            os.cpu_count(), thread_name_prefix="dualsvm", initializer=keep_accelerate_serial
        )
        self.crowding = Crowding()
        self.blas_lock = threading.Lock()
        self.blas_holders = 0


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.renew)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread. The limit is process-wide, so its holders are counted."""
    with _shared.blas_lock:
        if _shared.blas_limit is None:
            _shared.blas_limit = _blas_libraries().limit(limits=1)
        _shared.blas_holders += 1
    try:
        with serial_accelerate():
            yield
    finally:
        with _shared.blas_lock:
            _shared.blas_holders -= 1
            if not _shared.blas_holders:
                _shared.blas_limit.restore_original_limits()
                _shared.blas_limit = None


@cache
def _blas_libraries() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which must be found too. It is slow to import.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")
