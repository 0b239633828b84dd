"""A short kernel expansion close to a long one, as there is where features are few.

It is the Nyström projection on to a few landmarks (Williams and Seeger, NIPS 2000).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs, dpstrf

from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats, Ints

LANDMARKS = 768  # candidates at a time, of which half at most may be independent
_DRAWS = 3
_LEAST_PIVOT = 1e-12  # of the largest


class Projection(NamedTuple):
    rows: Ints
    weights: Floats
    squared_distance: float  # from the long expansion in feature space, but for round-off


def project(
    matrix: KernelMatrix, rows: Ints, weights: Floats, outputs: Floats, pool: ThreadPool
) -> Projection | None:
    """`outputs` are K[rows, rows] @ weights. The kernel must be positive semidefinite.

    Landmarks are drawn from where the projection so far is worst. None means that the rank is high.
    """
    random, misses, chosen = np.random.default_rng(0), np.ones(len(rows)), np.empty(0, np.int64)
    for _ in range(_DRAWS):
        new = min(LANDMARKS - len(chosen), len(rows) - 1)
        drawn = np.argpartition(-misses / (1 - random.random(len(rows))), new)[:new]
        chosen = np.union1d(chosen, drawn)
        kept, short = _interpolate(matrix, rows[chosen], outputs[chosen], pool)
        chosen = chosen[kept]
        if 2 * len(chosen) >= LANDMARKS:
            return None
        errors = outputs - matrix.matvec(rows, rows[chosen], short, np.float64, pool)
        misses = np.square(errors)
    distance = abs(math.fsum(weights * errors) - math.fsum(short * errors[chosen]))
    return Projection(rows[chosen], short, distance)


def _interpolate(
    matrix: KernelMatrix, rows: Ints, outputs: Floats, pool: ThreadPool
) -> tuple[Ints, Floats]:
    """The places of some independent rows, and the weights that give them these outputs."""
    gram = np.empty((len(rows), stride(len(rows))))
    matrix.fill_gram(rows, gram, pool)
    with serial_blas():
        factor, order, rank, _ = dpstrf(
            gram[:, : len(rows)], tol=_LEAST_PIVOT * gram.diagonal().max()
        )
        kept = order[: max(rank, 1)] - 1
        return kept, dpotrs(factor[: len(kept), : len(kept)], outputs[kept])[0]
