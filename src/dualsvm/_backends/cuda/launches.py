"""What Python and the CUDA sources must agree on: constants, programs and argument layouts."""

import math
from enum import IntEnum
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

from dualsvm._kernels.kernel import EXPONENTIAL, TANH, Kernel
from dualsvm._kernels.tiles import LARGEST_EXPANSION
from dualsvm._qp import working_set
from dualsvm._qp.subproblem import CLEARLY_NEGATIVE

Array: TypeAlias = Any  # C-ordered, on the device

THREADS = 256
TILE_ROWS = TILE_COLUMNS = 128  # float64 tiles have half as many columns
TILE_BYTES = 51 << 10  # of shared memory
LARGEST_WORKING_SET = 1024
BUCKETS = 2048
MOST_JOBS = 65535  # CUDA's limit on a grid's height


class Grade(IntEnum):
    """The arithmetic of inner products. The first two sum in float32."""

    HALF = 0  # rows rounded to float16
    SPLIT = 1  # and what the rounding left over, which gives about float32's accuracy
    DOUBLE = 2


class Kind(IntEnum):
    POLYNOMIAL = 0
    RBF = 1
    SIGMOID = 2
    RECOMPUTED_RBF = 3


CONSTANTS = {
    "THREADS": THREADS,
    "TILE_ROWS": TILE_ROWS,
    "TILE_COLUMNS": TILE_COLUMNS,
    "TILE_BYTES": TILE_BYTES,
    "LARGEST_WORKING_SET": LARGEST_WORKING_SET,
    "BUCKETS": BUCKETS,
    "LARGEST_EXPANSION": int(LARGEST_EXPANSION),
    "REDUCTION": working_set.REDUCTION,
    "KEPT_SHARE": working_set.KEPT_SHARE,
    "LEAST_WEIGHT": working_set.LEAST_WEIGHT,
    "CLEARLY_NEGATIVE": CLEARLY_NEGATIVE,
    **{member.name: member.value for member in (*Grade, *Kind)},
}


class Program(NamedTuple):
    """A file of source/. Only tiles.cu reads the grade and the kind."""

    file: str
    grade: Grade = Grade.DOUBLE
    kind: Kind = Kind.POLYNOMIAL

    def source(self, architecture: int) -> str:
        """The whole text, so that CuPy's cache of compiled code notices any change."""
        own = {"ARCH": architecture, "GRADE": self.grade, "KIND": self.kind}
        lines = [f"#define {name} ({value + 0})" for name, value in (CONSTANTS | own).items()]
        for line in _read(self.file).splitlines():
            lines.append(_read(line.split('"')[1]) if line.startswith("#include") else line)
        return "\n".join(lines)


ROWS, KERNEL_ROWS = Program("rows.cu"), Program("kernel_rows.cu")
SELECTION, SMO = Program("selection.cu"), Program("smo.cu")


class Jobs(NamedTuple):
    """Many products of kernel values at once. A job has a span of `rows` and one of `columns`.

    The sum for `rows[k]` goes to `places[k]`, or without them to k + job × `stride`.
    """

    rows: Array  # int32; -1 is a hole
    columns: Array
    weights: Array | None
    spans: Array  # int64, for each job: first row, number of rows, first column, number of columns
    places: Array | None
    stride: int
    most_rows: int  # in any one job
    most_columns: int


class Formula(NamedTuple):
    """With p = x·z, RBF is 2^(scale (p − |x|²/2 − |z|²/2)); the rest apply to scale p + shift."""

    kind: Kind
    scale: float
    shift: float
    degree: int
    gamma: float

    @classmethod
    def of(cls, kernel: Kernel) -> "Formula":
        outer_function, (gamma, coef0, degree) = kernel.family.outer_function, kernel.shape
        if outer_function == EXPONENTIAL:
            return cls(Kind.RBF, 2 * gamma / math.log(2), 0.0, 1, gamma)
        return cls(
            Kind.SIGMOID if outer_function == TANH else Kind.POLYNOMIAL, gamma, coef0, degree, gamma
        )


def blocks_for(count: int, each: int) -> int:
    return -(-count // each)


def _read(name: str) -> str:
    return (files(__package__) / "source" / name).read_text(encoding="utf-8")
