"""SIMD vectors for compiled code.

A value of *lanes* is a generic LLVM vector, which the compiler maps on to the registers that the
processor has. Left to itself the compiler would not keep a tile of sums in registers, vectorise an
exponential, or find an argmax without a branch. Lanes add, subtract, multiply and divide with
each other and with scalars, and the products fuse with the sums.

Offsets count elements from the start of a contiguous array, and are not checked.
`native_build/lanes.py` emits the instructions of the functions that are declared here.
"""

from typing import Any, TypeAlias

from dualsvm._runtime.native import intrinsic
from dualsvm._runtime.types import Floats

VECTOR_BYTES = 64
PANEL_BYTES = 256
INDEX_BITS = 12

Lanes: TypeAlias = Any


@intrinsic
def load_vector(array: Floats, offset: int) -> Lanes:
    """Load `VECTOR_BYTES` bytes of the array's elements."""


@intrinsic
def fill_vector(array: Floats, value: float) -> Lanes:
    """Repeat `value` over `VECTOR_BYTES` bytes, in the array's precision."""


@intrinsic
def load_panel(array: Floats, offset: int) -> Lanes:
    """Load `PANEL_BYTES` bytes of the array's elements."""


@intrinsic
def fill_panel(array: Floats, value: float) -> Lanes:
    """Repeat `value` over `PANEL_BYTES` bytes, in the array's precision."""


@intrinsic
def load_eight(array: Floats, offset: int) -> Lanes:
    """Load eight elements, whatever their precision."""


@intrinsic
def load_like(lanes: Lanes, array: Floats, offset: int) -> Lanes:
    """Load as many elements as `lanes` has."""


@intrinsic
def lane_count(lanes: Lanes) -> int:
    """The number of lanes, which is a constant."""


@intrinsic
def has_wide_registers() -> bool:
    """Whether the code is being compiled for AVX-512, where four panels fit in the registers."""


@intrinsic
def store(array: Floats, offset: int, lanes: Lanes) -> None:
    """Store lanes in an array of the same precision."""


@intrinsic
def add_to(array: Floats, offset: int, lanes: Lanes) -> None:
    """Add lanes of either precision to a float64 array."""


@intrinsic
def store_transposed(array: Floats, offset: int, stride: int, square: tuple[Lanes, ...]) -> None:
    """Store lane k of each vector of `square` at offset + k × stride, in the array's precision."""


@intrinsic
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane, or `b` where either is NaN. One of them may be a scalar."""


@intrinsic
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The smaller in each lane, or `b` where either is NaN. One of them may be a scalar."""


@intrinsic
def where_below(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """In each lane, `then` if a < b. Any but `a` may be a scalar."""


@intrinsic
def largest(lanes: Lanes) -> float:
    """The largest lane. None may be NaN."""


@intrinsic
def total(lanes: Lanes) -> float:
    """The sum of the lanes."""


@intrinsic
def tagged(lanes: Lanes, first_index: int) -> Lanes:
    """Overwrite each finite lane's last bits with its index, so that a maximum is an argmax."""


@intrinsic
def tag_of(value: float) -> int:
    """The index that `tagged` wrote into a lane."""


@intrinsic
def exp2(lanes: Lanes) -> Lanes:
    """2**x for x below 127, to within four roundings."""
