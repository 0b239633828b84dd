"""Running compiled functions on several cores.

They release the GIL, so a plain thread pool serves, which is safe after a fork too.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dualsvm._runtime.accelerate import serial_accelerate
from dualsvm._runtime.pool import Pool

Task = TypeVar("Task")
Result = TypeVar("Result")


class Team:
    """The threads of one fit. The caller's thread is one of them."""

    def __init__(self, size: int = 1, cancelled: list[bool] | None = None) -> None:
        self.size = size
        self._cancelled = [] if cancelled is None else cancelled

    def split(self, ways: int) -> "Team":
        """A team for each of `ways` tasks that run side by side. It is cancelled with this one."""
        return Team(max(1, self.size // ways), self._cancelled)

    def limited(self, size: int) -> "Team":
        return Team(min(size, self.size), self._cancelled)

    def stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise CancelledError

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Results in the tasks' order. An error or Ctrl-C stops every thread at its next task."""
        if len(tasks) == 1:
            self.stop_if_cancelled()
            return [function(tasks[0])]
        results: list[Any] = [None] * len(tasks)
        waiting = deque(range(len(tasks)))  # an iterator is not thread-safe without the GIL

        def next_number() -> int | None:
            try:
                return waiting.popleft()
            except IndexError:
                return None

        def work() -> None:
            try:
                for number in iter(next_number, None):
                    self.stop_if_cancelled()
                    results[number] = function(tasks[number])
            except BaseException as error:
                errors.append(error)
                self._cancelled.append(True)

        errors: list[BaseException] = []
        helpers = [_shared.pool.submit(work) for _ in range(min(self.size, len(tasks)) - 1)]
        work()
        if started := [each for each in helpers if not each.cancel()]:
            try:
                _shared.pool.wait(started)
            except KeyboardInterrupt:
                self._cancelled.append(True)
                _shared.pool.wait(started)
                raise
        if errors:
            raise min(errors, key=lambda error: isinstance(error, CancelledError))
        return results


class _Shared:
    """What all fits in a process have in common."""

    def __init__(self) -> None:
        self.blas_limit: Any = None
        self.renew()

    def renew(self) -> None:
        """A forked child has the parent's pool and locks, but none of its threads."""
        self.pool = Pool()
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
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be found too)

    return ThreadpoolController().select(user_api="blas")
