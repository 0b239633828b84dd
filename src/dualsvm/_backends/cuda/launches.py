"""What Python and the CUDA sources must agree on: constants, programs and argument layouts."""

import math
from enum import IntEnum
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.tiles import LARGEST_EXPANSION

Array: TypeAlias = Any  # C-ordered, on the card

THREADS = 256
TILE_ROWS = TILE_TERMS = 128  # float64 tiles have half as many terms
TILE_BYTES = 51 << 10  # of shared memory
LARGEST_BLOCK = 1024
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
    MENDED_RBF = 3


CONSTANTS = {
    "THREADS": THREADS,
    "TILE_ROWS": TILE_ROWS,
    "TILE_TERMS": TILE_TERMS,
    "TILE_BYTES": TILE_BYTES,
    "LARGEST_BLOCK": LARGEST_BLOCK,
    "BUCKETS": BUCKETS,
    "LARGEST_EXPANSION": int(LARGEST_EXPANSION),
    "REDUCTION_PERCENT": 10,  # a block is solved to this share of its violation
    "KEPT_PERCENT": 50,  # of a block may be free variables from the last one
    "PATIENCE_PERCENT": 50,  # of the violation: a variable this far clear of it has settled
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
        lines = [f"#define {name} {value:d}" for name, value in (CONSTANTS | own).items()]
        for line in _read(self.file).splitlines():
            lines.append(_read(line.split('"')[1]) if line.startswith("#include") else line)
        return "\n".join(lines)


ROWS, LINES = Program("rows.cu"), Program("lines.cu")
SELECTION, PAIR_STEPS = Program("selection.cu"), Program("pair_steps.cu")


class Jobs(NamedTuple):
    """Many products of kernel values at once. A job has a span of `rows` and one of `terms`.

    The sum for `rows[k]` goes to `places[k]`, or without them to k + job × `stride`.
    """

    rows: Array  # int32; -1 is a hole
    terms: Array
    weights: Array | None
    spans: Array  # int64, for each job: first row, number of rows, first term, number of terms
    places: Array | None
    stride: int
    most_rows: int  # in any one job
    most_terms: int


class Formula(NamedTuple):
    """With p = x·z, RBF is 2^(scale (p − |x|²/2 − |z|²/2)); the rest apply to scale p + shift."""

    kind: Kind
    scale: float
    shift: float
    degree: int
    gamma: float

    @classmethod
    def of(cls, kernel: Kernel) -> "Formula":
        gamma = float(kernel.gamma)
        if kernel.name == "linear":
            return cls(Kind.POLYNOMIAL, 1.0, 0.0, 1, 1.0)
        if kernel.name == "rbf":
            return cls(Kind.RBF, 2 * gamma / math.log(2), 0.0, 1, gamma)
        kind = Kind.SIGMOID if kernel.name == "sigmoid" else Kind.POLYNOMIAL
        return cls(kind, gamma, float(kernel.coef0), int(kernel.degree), gamma)


def blocks_for(count: int, each: int) -> int:
    return -(-count // each)


def _read(name: str) -> str:
    return (files(__package__) / "source" / name).read_text(encoding="utf-8")
