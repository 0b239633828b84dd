"""Vectorised float64 sums in a fixed order."""

from dualsvm._runtime.lanes import VECTOR_BYTES, fill_vector, load_vector, maximum, total
from dualsvm._runtime.native import helper
from dualsvm._runtime.types import Floats

_LANES = VECTOR_BYTES // 8


@helper
def dot(a: Floats, b: Floats) -> float:
    whole, sums = len(a) // _LANES * _LANES, fill_vector(a, 0)
    for at in range(0, whole, _LANES):
        sums = sums + load_vector(a, at) * load_vector(b, at)
    rest = 0.0
    for k in range(whole, len(a)):
        rest += a[k] * b[k]
    return total(sums) + rest


@helper
def distance(a: Floats, centre: Floats, is_squared: bool) -> float:
    """The squared Euclidean or the Manhattan one. An empty centre is the origin."""
    whole, sums = len(a) // _LANES * _LANES, fill_vector(a, 0)
    for at in range(0, whole, _LANES):
        x = load_vector(a, at) - load_vector(centre, at) if len(centre) else load_vector(a, at)
        sums = sums + x * x if is_squared else sums + maximum(x, 0 - x)
    rest = 0.0
    for k in range(whole, len(a)):
        offset = a[k] - centre[k] if len(centre) else a[k]
        rest += offset * offset if is_squared else abs(offset)
    return total(sums) + rest
