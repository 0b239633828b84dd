"""A compressed sparse row (CSR) matrix for `load_predictor`, which must not import SciPy."""

from dataclasses import dataclass
from typing import Any

from dualsvm._runtime.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Compressed:
    """The arrays of a CSR matrix, under SciPy's names."""

    data: Floats
    indices: Ints
    indptr: Ints
    shape: tuple[int, int]

    @property
    def dtype(self) -> Any:
        return self.data.dtype


def is_compressed(matrix: Any) -> bool:
    """Whether `matrix` is `Compressed` or SciPy's CSR, and not a dense array."""
    return isinstance(matrix, Compressed) or getattr(matrix, "format", None) == "csr"
