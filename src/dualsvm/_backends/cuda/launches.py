"""What Python and the CUDA sources must agree on: constants, programs and argument layouts."""

import math
from enum import IntEnum
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

from dualsvm._kernels.kernel import EXPONENTIAL, TANH, Kernel
from dualsvm._kernels.tiles import LARGEST_EXPANSION
from dualsvm._qp import violators, working_set
from dualsvm._qp.subproblem import CLEARLY_NEGATIVE

DeviceArray: TypeAlias = Any  # A CuPy array in C order.

WARP_SIZE = 32
THREADS = 256  # A thread block has this many, unless its kernel says otherwise.
TILE_ROWS = 128
LARGEST_WORKING_SET = 1024
BUCKETS = 2048  # See selection.cu.

# The shared memory of one multiprocessor in KB, by compute capability. Others have 100.
_SHARED_KB = {75: 64, 80: 164, 87: 164, 90: 228, 100: 228, 103: 228, 110: 228}
_RESERVED_BYTES = 1024  # CUDA takes this much shared memory from each thread block.


class Arithmetic(IntEnum):
    """How inner products are computed. The first two sum in float32."""

    HALF = 0  # The rows are rounded to float16.
    SPLIT = 1  # A second float16 holds the remainder, which gives about float32's accuracy.
    DOUBLE = 2

    @property
    def tile_columns(self) -> int:
        """A tile's products must fit in the registers, where a float64 takes two."""
        return 64 if self is Arithmetic.DOUBLE else 128


class KernelKind(IntEnum):
    """The function that turns an inner product into a kernel value."""

    POLYNOMIAL = 0
    RBF = 1
    SIGMOID = 2
    RECOMPUTED_RBF = 3  # Values that cancellation spoils are computed again from differences.


class TileLayout(NamedTuple):
    """How tiles.cu uses one multiprocessor."""

    stages: int  # The depth of the pipeline of copies into shared memory.
    resident_blocks: int  # This many thread blocks run at once, and so share the registers.
    shared_bytes: int  # The size of the struct `Shared`.


def tile_layout(architecture: int, arithmetic: Arithmetic) -> TileLayout:
    """The deepest pipeline that leaves room for two thread blocks on a multiprocessor."""
    real_bytes = 8 if arithmetic is Arithmetic.DOUBLE else 4
    n_columns = arithmetic.tile_columns
    stage_bytes = 64 * (TILE_ROWS + n_columns) + 2 * real_bytes * n_columns
    other_bytes = TILE_ROWS * (2 * 8 + real_bytes + 4) + 4 * 8
    # Before compute capability 8.0, copies and float64 products both pass through the registers.
    # Two thread blocks would then have too few of those, and a third stage would hide no waiting.
    if architecture < 80:
        return TileLayout(stages=2, resident_blocks=1, shared_bytes=2 * stage_bytes + other_bytes)
    room = 1024 * _SHARED_KB.get(architecture, 100) // 2 - _RESERVED_BYTES
    stages = min(3, (room - other_bytes) // stage_bytes)
    return TileLayout(stages, resident_blocks=2, shared_bytes=stages * stage_bytes + other_bytes)


class Program(NamedTuple):
    """A file of source/. Only tiles.cu reads the arithmetic and the kind."""

    file: str
    arithmetic: Arithmetic = Arithmetic.DOUBLE
    kind: KernelKind = KernelKind.POLYNOMIAL

    def source(self, architecture: int) -> str:
        """The text with its headers pasted in, so that CuPy's cache notices a change in them."""
        constants = self._constants(architecture)
        lines = [f"#define {name} ({value})" for name, value in constants.items()]
        for line in _read_source(self.file).splitlines():
            if line.startswith("#include"):
                header = line.split('"')[1]
                lines.append(_read_source(header))
            else:
                lines.append(line)
        return "\n".join(lines)

    def _constants(self, architecture: int) -> dict[str, float]:
        layout = tile_layout(architecture, self.arithmetic)
        constants: dict[str, float] = {
            "ARCH": architecture,
            "ARITHMETIC": self.arithmetic.value,
            "KIND": self.kind.value,
            "THREADS": THREADS,
            "TILE_ROWS": TILE_ROWS,
            "TILE_COLUMNS": self.arithmetic.tile_columns,
            "STAGES": layout.stages,
            "RESIDENT_BLOCKS": layout.resident_blocks,
            "SHARED_BYTES": layout.shared_bytes,
            "LARGEST_WORKING_SET": LARGEST_WORKING_SET,
            "BUCKETS": BUCKETS,
            "LARGEST_EXPANSION": int(LARGEST_EXPANSION),
            "REDUCTION": working_set.REDUCTION,
            "KEPT_SHARE": working_set.KEPT_SHARE,
            "LEAST_WEIGHT": violators.LEAST_WEIGHT,
            "CLEARLY_NEGATIVE": CLEARLY_NEGATIVE,
        }
        constants.update({member.name: member.value for member in Arithmetic})
        constants.update({member.name: member.value for member in KernelKind})
        return constants


ROWS = Program("rows.cu")
KERNEL_ROWS = Program("kernel_rows.cu")
SELECTION = Program("selection.cu")
SMO = Program("smo.cu")


class Jobs(NamedTuple):
    """Many blocks of the kernel matrix at once. A job has a span of `rows` and one of `columns`.

    The sum for `rows[k]` goes to `destinations[k]`, or without those to k + job × `stride`.
    """

    rows: DeviceArray  # int32. Here and in `columns`, -1 is padding.
    columns: DeviceArray
    weights: DeviceArray | None  # One for each entry of `columns`, if the values are to be summed.
    spans: DeviceArray  # int64 (n_jobs, 4): first row, count of rows, first column, count of those.
    max_rows: int  # No job has more.
    max_columns: int
    destinations: DeviceArray | None = None
    stride: int = 0


class Portion(NamedTuple):
    """The part of a grid of thread blocks that one launch covers.

    The grid is (jobs, column_blocks, row_blocks), and its thread blocks are numbered in C order.
    """

    first_block: int
    row_blocks: int
    column_blocks: int
    first_column: int  # It is counted from each job's first column.
    block_columns: int  # Each thread block takes this many columns.


class DeviceFormula(NamedTuple):
    """A kernel as a function of the inner product p = x·z.

    RBF is 2^(scale (p − |x|²/2 − |z|²/2)). The other kinds apply their function to scale p + shift.
    """

    kind: KernelKind
    scale: float
    shift: float
    degree: int
    gamma: float

    @classmethod
    def of(cls, kernel: Kernel) -> "DeviceFormula":
        gamma, coef0, degree = kernel.shape
        outer_function = kernel.family.outer_function
        if outer_function == EXPONENTIAL:
            scale = 2 * gamma / math.log(2)
            return cls(KernelKind.RBF, scale, shift=0.0, degree=1, gamma=gamma)
        kind = KernelKind.SIGMOID if outer_function == TANH else KernelKind.POLYNOMIAL
        return cls(kind, scale=gamma, shift=coef0, degree=degree, gamma=gamma)


def blocks_for(count: int, per_block: int) -> int:
    """How many blocks hold `count` items."""
    return (count + per_block - 1) // per_block


def _read_source(name: str) -> str:
    return (files(__package__) / "source" / name).read_text(encoding="utf-8")
