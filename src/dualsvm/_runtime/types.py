"""Names for the kinds of array that pass between layers.

`Floats`, `Ints` and `Bools` are for plain Python. The names that end in a number of dimensions
are for compiled functions, whose annotations are their signatures: the build compiles exactly
those types, and each call checks its arguments against them.
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# A two-dimensional NumPy array or a SciPy CSR matrix. SciPy ships no types to say so with.
Matrix: TypeAlias = Any


class OneOf:
    """A type that varies. A function is compiled once for each option.

    All the annotations of a function that name the same `OneOf` take the same option.
    """

    def __init__(self, *options: Any) -> None:
        self.options = options


@dataclass(frozen=True)
class ArrayOf:
    """An aligned, C-contiguous array. `dtype` may be a `OneOf`."""

    dtype: Any
    ndim: int
    writable: bool = False


@dataclass(frozen=True)
class RecordOf:
    """One element of a structured array. Writing to a field writes to that array."""

    dtype: np.dtype[Any]


# Compiled code can write only to the arrays that are marked so, as in `Writable[Floats1D]`.
WRITABLE = "writable"
_Array = TypeVar("_Array")
Writable: TypeAlias = Annotated[_Array, WRITABLE]

Floats1D: TypeAlias = Annotated[Floats, ArrayOf(np.float64, 1)]
Floats2D: TypeAlias = Annotated[Floats, ArrayOf(np.float64, 2)]
Floats3D: TypeAlias = Annotated[Floats, ArrayOf(np.float64, 3)]
Ints1D: TypeAlias = Annotated[Ints, ArrayOf(np.int64, 1)]
Ints2D: TypeAlias = Annotated[Ints, ArrayOf(np.int64, 2)]
Bools1D: TypeAlias = Annotated[Bools, ArrayOf(np.bool_, 1)]
Bools2D: TypeAlias = Annotated[Bools, ArrayOf(np.bool_, 2)]
Bools3D: TypeAlias = Annotated[Bools, ArrayOf(np.bool_, 3)]

Float32s1D: TypeAlias = Annotated[Floats, ArrayOf(np.float32, 1)]
Float32s2D: TypeAlias = Annotated[Floats, ArrayOf(np.float32, 2)]
Int8s1D: TypeAlias = Annotated[Ints, ArrayOf(np.int8, 1)]
Int32s1D: TypeAlias = Annotated[Ints, ArrayOf(np.int32, 1)]
UInt32s1D: TypeAlias = Annotated[Ints, ArrayOf(np.uint32, 1)]

# Arrays in the precision of the round in progress.
WORKING_PRECISION = OneOf(np.float32, np.float64)
Reals1D: TypeAlias = Annotated[Floats, ArrayOf(WORKING_PRECISION, 1)]
Reals2D: TypeAlias = Annotated[Floats, ArrayOf(WORKING_PRECISION, 2)]
