"""Training rows that are not in this process."""

from abc import ABC, abstractmethod

from dualsvm._backends.protocol import Backend
from dualsvm._runtime.types import Matrix


class RemoteRows(ABC):
    """Rows that were validated where they lie, and that bring their own backend."""

    shape: tuple[int, int]
    header: Matrix  # An array or a table without rows, which has the columns' names if any.

    @abstractmethod
    def open_backend(self, n_threads: int, memory: int) -> Backend:
        """`n_threads` and `memory` are the limits for this process, not for the workers."""
