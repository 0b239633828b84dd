"""LIBSVM's rows of a precomputed kernel: `0:id`, then the value against each training row."""

import numpy as np

from dualsvm._libsvm.data_file import LibsvmData
from dualsvm._libsvm.text import LineError
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.types import Floats, Ints, Matrix


class SerialError(LineError):
    """A fault in `0:id`, for which LIBSVM has other words than for the rest of a line."""

    def __str__(self) -> str:
        path, line, cause = self.args
        return f"Wrong input format: {cause}\n{path}: line {line}"


def serial_numbers(rows: Matrix, lines: Ints, largest: int, path: FilePath) -> Ints:
    """The training rows, counted from 1, that the CSR `rows` stand for."""
    _check_first_column(rows, lines, path)
    serials = rows.data[rows.indptr[:-1]]
    wrong = (serials < 1) | (serials > largest) | (serials % 1 != 0)
    if wrong.any():
        raise SerialError(path, lines[wrong][0], "sample_serial_number out of range")
    return serials.astype(np.int64)


def kernel_values(data: LibsvmData, serials: Ints, path: FilePath) -> Floats:
    """Each row's kernel values against the training rows with these serial numbers."""
    rows = data.features
    _check_first_column(rows, data.lines, path)
    # As in LIBSVM, zeros are written out. A short row is then a fault, and not a sparse one.
    needed = int(serials.max(initial=0))
    complete = np.diff(rows.indptr) > needed
    complete[complete] = rows.indices[rows.indptr[:-1][complete] + needed] == needed
    if not complete.all():
        raise LineError(
            path,
            data.lines[~complete][0],
            f"a precomputed kernel needs every index from 1 to {needed}, zeros too",
        )
    return np.array([rows.data[start + serials] for start in rows.indptr[:-1]])


def _check_first_column(rows: Matrix, lines: Ints, path: FilePath) -> None:
    present = np.diff(rows.indptr) > 0
    present[present] = rows.indices[rows.indptr[:-1][present]] == 0
    if not present.all():
        raise SerialError(path, lines[~present][0], "first column must be 0:sample_serial_number")
