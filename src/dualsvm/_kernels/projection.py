"""A short kernel expansion that is close to a long one. There is one where features are few.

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

_CANDIDATES = 768  # If half of so many rows are independent, the matrix's rank counts as high.
_DRAWS = 3
_LEAST_PIVOT = 1e-12  # As a share of the largest.


class Projection(NamedTuple):
    rows: Ints
    weights: Floats
    squared_distance: float  # From the long expansion in feature space, apart from round-off.


def project(
    matrix: KernelMatrix, rows: Ints, weights: Floats, outputs: Floats, pool: ThreadPool
) -> Projection | None:
    """Project Σ weights × φ(rows). It returns None if the kernel matrix's rank is high.

    `outputs` are K[rows, rows] @ weights. The kernel must be positive semidefinite. Each draw of
    landmarks favours the rows where the projection so far is worst.
    """
    generator = np.random.default_rng(0)
    squared_errors = np.ones(len(rows))
    landmarks: Ints = np.empty(0, np.int64)
    for _ in range(_DRAWS):
        n_new = min(_CANDIDATES - len(landmarks), len(rows) - 1)
        priorities = squared_errors / (1 - generator.random(len(rows)))
        candidates = np.union1d(landmarks, np.argpartition(-priorities, n_new)[:n_new])
        independent, short_weights = _interpolate(
            matrix, rows[candidates], outputs[candidates], pool
        )
        landmarks = candidates[independent]
        if 2 * len(landmarks) >= _CANDIDATES:
            return None
        errors = outputs - matrix.matvec(rows, rows[landmarks], short_weights, np.float64, pool)
        squared_errors = np.square(errors)
    distance = abs(math.fsum(weights * errors) - math.fsum(short_weights * errors[landmarks]))
    return Projection(rows[landmarks], short_weights, distance)


def _interpolate(
    matrix: KernelMatrix, rows: Ints, outputs: Floats, pool: ThreadPool
) -> tuple[Ints, Floats]:
    """The indices of some independent rows, and the weights that give them these outputs."""
    gram = np.empty((len(rows), stride(len(rows))))
    matrix.fill_gram(rows, gram, pool)
    least_pivot = _LEAST_PIVOT * gram.diagonal().max()
    with serial_blas():
        factor, order, rank, _ = dpstrf(gram[:, : len(rows)], tol=least_pivot)
        rank = max(rank, 1)
        independent = order[:rank] - 1  # LAPACK counts from 1.
        weights, _ = dpotrs(factor[:rank, :rank], outputs[independent])
    return independent, weights
