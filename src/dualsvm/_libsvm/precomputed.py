"""LIBSVM's rows of a precomputed kernel: `0:id`, then the value against each training row."""

import numpy as np
from numpy.typing import NDArray

from dualsvm._libsvm.data_file import LibsvmData
from dualsvm._libsvm.text import LineError
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.types import Floats, Ints, Matrix


class SerialError(LineError):
    """A fault in `0:id`, for which LIBSVM has other words than for the rest of a line."""

    def __str__(self) -> str:
        path, line_number, cause = self.args
        return f"Wrong input format: {cause}\n{path}: line {line_number}"


def serial_numbers(rows: Matrix, line_numbers: Ints, largest: int, path: FilePath) -> Ints:
    """The training rows, counted from 1, that the CSR `rows` stand for."""
    _check_first_column(rows, line_numbers, path)
    serials = rows.data[rows.indptr[:-1]]
    is_wrong = (serials < 1) | (serials > largest) | (serials % 1 != 0)
    if is_wrong.any():
        raise SerialError(path, line_numbers[is_wrong][0], "sample_serial_number out of range")
    return serials.astype(np.int64)


def kernel_values(data: LibsvmData, serials: Ints, path: FilePath) -> Floats:
    """The kernel values, (n_rows, n_serials), against the training rows with these numbers."""
    rows = data.features
    _check_first_column(rows, data.line_numbers, path)
    # As in LIBSVM, zeros are written out. A short row is then a fault, and not a sparse one.
    largest = int(serials.max(initial=0))
    is_complete = _has_every_index(rows, largest)
    if not is_complete.all():
        raise LineError(
            path,
            data.line_numbers[~is_complete][0],
            f"a precomputed kernel needs every index from 1 to {largest}, zeros too",
        )
    return np.array([rows.data[start + serials] for start in rows.indptr[:-1]])


def _check_first_column(rows: Matrix, line_numbers: Ints, path: FilePath) -> None:
    has_serial = _has_every_index(rows, 0)
    if not has_serial.all():
        cause = "first column must be 0:sample_serial_number"
        raise SerialError(path, line_numbers[~has_serial][0], cause)


def _has_every_index(rows: Matrix, largest: int) -> NDArray[np.bool_]:
    """Whether each CSR row has all the indices from 0 to `largest`.

    Indices ascend, so that is the case if the row's entry at position `largest` has that index.
    """
    is_long_enough = np.diff(rows.indptr) > largest
    starts = rows.indptr[:-1][is_long_enough]
    has_all = np.zeros(rows.shape[0], bool)
    has_all[is_long_enough] = rows.indices[starts + largest] == largest
    return has_all
