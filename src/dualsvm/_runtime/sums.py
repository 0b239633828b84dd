"""Float64 sums on SIMD vectors. Their order is fixed, so the same input gives the same bits."""

import math

from dualsvm._runtime.lanes import VECTOR_BYTES, fill_vector, largest, load_vector, maximum, total
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D

_LANES = VECTOR_BYTES // 8


@helper
def dot(a: Floats, b: Floats) -> float:
    """The inner product of two arrays of shape (n,). Nothing is written."""
    n_in_vectors = len(a) // _LANES * _LANES
    sums = fill_vector(a, 0)
    for start in range(0, n_in_vectors, _LANES):
        sums = sums + load_vector(a, start) * load_vector(b, start)
    remainder = 0.0
    for k in range(n_in_vectors, len(a)):
        remainder += a[k] * b[k]
    return total(sums) + remainder


@helper
def distance(a: Floats, centre: Floats, is_squared: bool) -> float:
    """The squared Euclidean distance from `a` to `centre`, or else the Manhattan distance.

    `a` has shape (n,). `centre` has that shape too, or is empty for the origin. Nothing is written.
    """
    has_centre = len(centre) > 0
    n_in_vectors = len(a) // _LANES * _LANES
    sums = fill_vector(a, 0)
    for start in range(0, n_in_vectors, _LANES):
        x = load_vector(a, start)
        if has_centre:
            x = x - load_vector(centre, start)
        sums = sums + x * x if is_squared else sums + maximum(x, 0 - x)
    remainder = 0.0
    for k in range(n_in_vectors, len(a)):
        offset = a[k] - centre[k] if has_centre else a[k]
        remainder += offset * offset if is_squared else abs(offset)
    return total(sums) + remainder


@compiled(reorder_sums=True)
def has_finite_sum(values: Floats1D) -> bool:
    """A quick proof that every value is finite. Huge finite values can fail it too."""
    running_sum = 0.0
    for k in range(len(values)):
        running_sum += values[k]
    return abs(running_sum) < math.inf


@compiled
def largest_size(values: Floats1D) -> float:
    """The largest absolute value, in one pass. It is 0 if there are none."""
    n_in_vectors = len(values) // _LANES * _LANES
    sizes = fill_vector(values, 0)
    for at in range(0, n_in_vectors, _LANES):
        lanes = load_vector(values, at)
        sizes = maximum(sizes, maximum(lanes, 0 - lanes))
    size = largest(sizes)
    for k in range(n_in_vectors, len(values)):
        size = max(size, abs(values[k]))
    return size
