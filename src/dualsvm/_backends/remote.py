"""Training rows that are not in this process."""

from abc import ABC, abstractmethod

from dualsvm._backends.protocol import Backend
from dualsvm._runtime.types import Matrix


class RemoteRows(ABC):
    """They have been checked where they lie, and they bring their own backend."""

    shape: tuple[int, int]
    header: Matrix  # an array or a table without rows, which has the columns' names if any

    @abstractmethod
    def open_backend(self, n_threads: int, memory: int) -> Backend:
        """The threads and the memory are this process's."""
