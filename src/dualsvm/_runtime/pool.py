"""Threads that stay awake for a few milliseconds between jobs.

A fit hands out work hundreds of times a second. A thread that slept in between is slow to wake,
and in a virtual machine is often woken on the core of the thread that called it.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from dualsvm._runtime.accelerate import keep_accelerate_serial
from dualsvm._runtime.memory_access import read_shared
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Ints1D

_MOST_THREADS = 1024  # they start only as they are needed
_LOOKS = 15_000_000  # at a counter, before going to sleep


class Pool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(
            _MOST_THREADS, thread_name_prefix="dualsvm", initializer=keep_accelerate_serial
        )
        self._jobs: deque[tuple[Future[None], Callable[[], None]]] = deque()
        self._lock, self._awake = threading.Lock(), 0
        self._offered, self._finished = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def submit(self, job: Callable[[], None]) -> Future[None]:
        """The job must not raise."""
        future: Future[None] = Future()
        with self._lock:
            self._jobs.append((future, job))
            self._offered += 1
            is_short = len(self._jobs) > self._awake
        if is_short:
            self._threads.submit(self._serve)
        return future

    def wait(self, futures: Sequence[Future[None]]) -> None:
        while True:
            seen = int(self._finished[0])
            if all(future.done() for future in futures):
                return
            if not _changes_soon(self._finished, seen, _LOOKS):
                wait(futures)

    def _serve(self) -> None:
        is_patient = True
        with self._lock:
            self._awake += 1
        while True:
            with self._lock:
                seen, taken = int(self._offered[0]), self._jobs.popleft() if self._jobs else None
                if taken or not is_patient:
                    self._awake -= 1
            if taken:
                self._run(*taken)
            elif not is_patient:
                return
            is_patient = bool(taken) or _changes_soon(self._offered, seen, _LOOKS)

    def _run(self, future: Future[None], job: Callable[[], None]) -> None:
        is_wanted = future.set_running_or_notify_cancel()
        if is_wanted:
            job()
        with self._lock:
            self._awake += 1
            if is_wanted:
                future.set_result(None)
                self._finished += 1


@compiled
def _changes_soon(counter: Ints1D, seen: int, looks: int) -> bool:
    while looks and read_shared(counter) == seen:
        looks -= 1
    return looks > 0
