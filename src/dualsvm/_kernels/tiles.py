"""The arguments of the compiled kernel sweep, and the sizes of its pieces.

A *panel* is 64 rows (32 in float64), transposed so that one feature of them all is one vector.
A *tile* is the inner sums of a panel with up to `TILE_COLUMNS` columns of the kernel matrix. It is
turned into kernel values and summed while it is in the CPU's first-level cache. `panels.py` makes
the inner sums, and `sweep.py` does the rest.
"""

from typing import NamedTuple

from dualsvm._kernels.rows import Rows
from dualsvm._runtime.types import (
    Floats1D,
    Floats2D,
    Int32s1D,
    Ints1D,
    Reals1D,
    Reals2D,
    Writable,
)

TILE_COLUMNS = 32
# An exponent comes from s(x, x) + s(z, z) − 2 s(x, z), which cancels when the norms are large.
# Beyond this size it is summed from the differences instead.
LARGEST_EXPANSION = 256.0
NEGLIGIBLE = 2.0**-59  # It is just above the least value that `exp2` gives in float32.
# Long sums are made in blocks of so many terms, which keeps their worst-case error small.
INNER_SUM_BLOCK = 64
NORM_BLOCK = 16
MIRRORED_ROWS = 256  # So many rows share a row of `Sums.mirrored`, and therefore a thread.
NOT_SYMMETRIC = 1 << 62  # As `Sweep.diagonal`, it makes a sweep compute every tile and mirror none.
SQUARE = 8  # Transposes are made in registers, eight rows by eight columns at a time.


class Formula(NamedTuple):
    """A kernel as compiled code takes it.

    Rows enter as (x − centre) × scale, which turns exp(−γ distance) into 2^(−distance / 2).
    """

    outer_function: int
    inner_sum: int
    gamma: float
    coef0: float
    degree: int
    scale: float
    centre: Floats1D  # (n_features,) for dense rows, and otherwise empty.


class Gathered(NamedTuple):
    """Some rows of the data, centred, scaled and rounded to the working precision."""

    rows: Ints1D  # (n,) Their indices in the data.
    values: Writable[Reals1D]  # Row j is values[starts[j]:starts[j + 1]].
    indices: Writable[Int32s1D]  # Each value's feature. It is empty for dense rows.
    starts: Writable[Ints1D]  # (n + 1,)
    half_norms: Writable[Reals1D]  # (n,) s(z, z) / 2


class Sums(NamedTuple):
    """Where a sweep adds its weighted kernel values.

    With one output, `starts` and `outputs` are empty, and column j has the weight weights[j].
    With several, the three arrays are a CSR matrix of columns × outputs.
    """

    weights: Reals1D
    starts: Ints1D
    outputs: Ints1D
    out: Writable[Floats2D]  # (n_outputs, n_rows)
    # In a symmetric sweep, row i also adds row_weights[i] × its values to the columns' sums, in
    # mirrored[i // MIRRORED_ROWS]. Otherwise both are empty.
    row_weights: Reals1D  # (n_rows,), padded
    mirrored: Writable[Floats2D]


class Sweep(NamedTuple):
    """The kernel values of left[rows] against `columns`, which were gathered from `right`.

    They are added to `sums`. If there are `slots`, column j's values are kept in kept[slots[j]].
    In a symmetric sweep column j is row `diagonal + j`. The tiles above the diagonal are then
    skipped, and those below it serve for their mirror images too.
    """

    left: Rows
    rows: Ints1D
    right: Rows
    columns: Gathered
    sums: Sums
    kept: Writable[Reals2D]  # Its rows are padded.
    slots: Ints1D
    diagonal: int


class InnerProducts(NamedTuple):
    """Inner products that were not made in tiles, for some rows and columns of a sweep.

    Those of column `first_column + j` are values[slots[j], first_position:] × factor.
    """

    values: Reals2D  # Its rows are padded.
    slots: Ints1D
    first_column: int
    first_position: int
    factor: float
    half_norms: Reals1D  # (n_rows,) s(x, x) / 2


class Scratch(NamedTuple):
    """One thread's work space. A panel's width is the number of its rows."""

    panel: Writable[Reals1D]  # (n_vectors × width,)
    half_norms: Writable[Reals1D]  # (width,) s(x, x) / 2 for the panel's rows.
    norms: Writable[Floats1D]  # (width,) It is all 0 between panels.
    tile: Writable[Reals1D]  # (TILE_COLUMNS × width,)
    totals: Writable[Floats1D]  # (n_outputs × width,) It is all 0 between panels.
    # For compressed rows, each feature's vector in the panel. Vector 0 is all zeros, and stands
    # for the features that the panel lacks. The array is all 0 between calls.
    vector_of: Writable[Int32s1D]
