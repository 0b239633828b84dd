"""Kernel values of dense rows, from the tensor cores."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite

from dualsvm._backends.cuda import pacing
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import (
    ROWS,
    THREADS,
    TILE_ROWS,
    WARP_SIZE,
    Arithmetic,
    DeviceArray,
    DeviceFormula,
    Jobs,
    KernelKind,
    Portion,
    Program,
    blocks_for,
    tile_layout,
)
from dualsvm._backends.cuda.values import KernelValues
from dualsvm._kernels.tiles import LARGEST_EXPANSION
from dualsvm._runtime.types import Floats

_FORMULA_COST = 40  # Turning an inner product into a kernel value, in multiply-adds.
# With more features than this, starting in plain float16 saves more than correcting it costs.
_ROUGH_START_FEATURES = 128
# Rows are scaled to a length below 2 to this power before rounding. float16 overflows at 2^16.
_FLOAT16_EXPONENT = 15
_FILL_COLUMNS = 128  # A thread block fills this many columns.


class Operand(NamedTuple):
    """Rows as tiles.cu reads them."""

    values: DeviceArray
    pitch: int  # The bytes from one row to the next, which are a multiple of 16.
    norms: DeviceArray  # The squared norms of `values`.
    original: DeviceArray  # The caller's rows in float64, from which RBF values are recomputed.
    n_features: int


class DenseRows:
    """The rows of X, which is float64, measured from `origin`. They are checked for NaN."""

    def __init__(self, device: Device, X: DeviceArray, origin: Floats | None = None) -> None:
        self.device = device
        self.X = X
        xp = device.xp
        n_rows, n_features = X.shape

        # tiles.cu copies 16 bytes at a time, so each row must start on a multiple of 16.
        self._width = 2 * blocks_for(n_features, 2)
        self._moved = X
        if origin is not None or self._width != n_features or device.address(X) % 16 != 0:
            self._moved = xp.zeros((n_rows, self._width))
            self._moved[:, :n_features] = X
        if origin is not None:
            self._moved[:, :n_features] -= device.upload(origin, np.float64)

        self._grid = (blocks_for(n_rows, THREADS // WARP_SIZE),)
        self._exceeds_float16 = xp.zeros(1, np.int32)
        norms = xp.empty(n_rows)
        arguments = (self._moved, n_rows, self._width, norms, self._exceeds_float16)
        device.launch(ROWS, "measure_rows", self._grid, arguments)
        self.exact = Operand(self._moved, 8 * self._width, norms, X, n_features)
        self.norms: Floats = device.download(norms)
        self.largest_norm = float(self.norms.max(initial=0))
        if not math.isfinite(self.largest_norm):
            require_finite(device, X)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def fits_float16(self) -> bool:
        """Whether float16 holds every entry exactly, as it does counts, pixels and indicators."""
        return not self.device.download(self._exceeds_float16)[0]

    def rounded(self, arithmetic: Arithmetic, scale: float) -> Operand:
        """The rows times `scale`, in one or two float16 parts."""
        xp = self.device.xp
        n_parts = 2 if arithmetic is Arithmetic.SPLIT else 1
        width = 32 * blocks_for(n_parts * self._width, 32)
        values = xp.empty((len(self), width), np.float16)
        norms = xp.empty(len(self))
        arguments = (self._moved, len(self), self._width, scale, n_parts, values, width, norms)
        self.device.launch(ROWS, "round_rows", self._grid, arguments)
        return self.exact._replace(values=values, pitch=2 * width, norms=norms)


class TiledValues(KernelValues):
    """Kernel values from tiles.cu, in one arithmetic."""

    def __init__(
        self,
        device: Device,
        formula: DeviceFormula,
        left: Operand,
        right: Operand,
        arithmetic: Arithmetic,
        memory: int,
    ) -> None:
        self.device = device
        self.n_rows = len(left.norms)
        self.memory = memory
        self.cost = _FORMULA_COST + left.n_features
        self._formula = formula
        self._left = left
        self._right = right
        self._arithmetic = arithmetic
        self._program = Program("tiles.cu", arithmetic, formula.kind)
        self._shared_bytes = tile_layout(device.architecture, arithmetic).shared_bytes

    def add(self, jobs: Jobs, out: DeviceArray) -> None:
        """Go over the columns in passes, so that one thread block's work fits in a launch.

        The passes fix the order of each sum, so they follow the data's shape and not the clock.
        """
        if jobs.max_columns == 0:
            return
        tile_columns = self._arithmetic.tile_columns
        n_tiles = max(1, int(pacing.LAUNCH_SECONDS / self._slowest_seconds(tile_columns)))
        pass_columns = min(n_tiles * tile_columns, jobs.max_columns)
        pacer = pacing.Pacer(self.device, self._slowest_seconds(pass_columns))
        for first_column in range(0, jobs.max_columns, pass_columns):
            whole_grid = Portion(
                first_block=0,
                row_blocks=blocks_for(jobs.max_rows, TILE_ROWS),
                column_blocks=1,
                first_column=first_column,
                block_columns=pass_columns,
            )
            self._launch("add_tiles", whole_grid, pacer, jobs, out)

    def fill(self, jobs: Jobs, out: DeviceArray) -> None:
        whole_grid = Portion(
            first_block=0,
            row_blocks=blocks_for(jobs.max_rows, TILE_ROWS),
            column_blocks=blocks_for(jobs.max_columns, _FILL_COLUMNS),
            first_column=0,
            block_columns=_FILL_COLUMNS,
        )
        pacer = pacing.Pacer(self.device, self._slowest_seconds(_FILL_COLUMNS))
        self._launch(f"fill_tiles_{out.dtype.name}", whole_grid, pacer, jobs, out)

    def _slowest_seconds(self, n_columns: int) -> float:
        """The time of a thread block with this many columns, on the slowest GPU."""
        is_double = self._arithmetic is Arithmetic.DOUBLE
        rate = pacing.SLOWEST_FLOAT64_RATE if is_double else pacing.SLOWEST_FLOAT16_RATE
        return TILE_ROWS * n_columns * self.cost / rate

    def _launch(
        self, name: str, whole_grid: Portion, pacer: pacing.Pacer, jobs: Jobs, out: DeviceArray
    ) -> None:
        n_blocks = len(jobs.spans) * whole_grid.column_blocks * whole_grid.row_blocks
        for blocks in pacer.launches(n_blocks):
            portion = whole_grid._replace(first_block=blocks.start)
            arguments = (portion, self._left, self._right, self._formula, jobs, out)
            self.device.launch(
                self._program, name, (len(blocks),), arguments, shared_bytes=self._shared_bytes
            )


class DenseValues(TiledValues):
    """Kernel values in float64. Both sides must be measured from the same origin."""

    def __init__(
        self, formula: DeviceFormula, left: DenseRows, right: DenseRows, memory: int
    ) -> None:
        largest_half_norms = formula.scale * (left.largest_norm + right.largest_norm) / 2
        if formula.kind is KernelKind.RBF and not largest_half_norms < LARGEST_EXPANSION:
            formula = formula._replace(kind=KernelKind.RECOMPUTED_RBF)
        super().__init__(left.device, formula, left.exact, right.exact, Arithmetic.DOUBLE, memory)
        self._rows = left
        self._rounded: TiledValues | None = None

    def rounded(self, roughly: bool) -> KernelValues:
        """The same kernel on rounded rows, with sums in float32.

        It is only for training, where the two sides are the same rows. Data that float32 cannot
        serve stay in float64.
        """
        rows = self._rows
        largest_argument = self._formula.scale * rows.largest_norm
        is_in_range = rows.largest_norm > 1e-100 and 1e-20 < largest_argument < 1e20
        if self._formula.kind is KernelKind.RECOMPUTED_RBF or not is_in_range:
            return self

        is_wide = rows.X.shape[1] > _ROUGH_START_FEATURES
        one_part_serves = rows.fits_float16 or (roughly and is_wide)
        arithmetic = Arithmetic.HALF if one_part_serves else Arithmetic.SPLIT
        if self._rounded is None or self._rounded._arithmetic is not arithmetic:
            self._rounded = None  # The new copy of the rows needs its memory.
            self._rounded = self._in_arithmetic(arithmetic)
        return self._rounded

    def _in_arithmetic(self, arithmetic: Arithmetic) -> TiledValues:
        # The scale is a power of two, so it rounds nothing.
        _, exponent = math.frexp(math.sqrt(self._rows.largest_norm))
        scale = 2.0 ** (_FLOAT16_EXPONENT - exponent)
        operand = self._rows.rounded(arithmetic, scale)
        formula = self._formula._replace(scale=self._formula.scale / scale**2)
        return TiledValues(self.device, formula, operand, operand, arithmetic, self.memory)


def require_finite(device: Device, X: DeviceArray) -> None:
    """Raise scikit-learn's own error for NaN or infinity."""
    extremes = device.xp.stack([X.min(), X.max()])
    assert_all_finite(device.download(extremes), input_name="X")
