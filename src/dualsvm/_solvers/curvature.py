"""Whether a kernel that is not positive semidefinite by construction makes a convex problem.

The multipliers have a fixed sum, so only the curvature along directions that sum to 0 matters.
One such direction with negative curvature proves that the duality gap bounds nothing.
"""

import math

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.linalg.blas import dsyr2
from scipy.linalg.lapack import dpotrf

from dualsvm._backends.protocol import Backend
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.symmetry import symmetric
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.threads import serial_blas
from dualsvm._runtime.types import Floats, Ints

# Rounding each of m × m values by a share δ moves an eigenvalue by about δ√m. Values from the user
# may have been through float32, or through text with four decimals. Ours have only float64's error.
_GIVEN_ROUNDING = 1e-4
_OWN_ROUNDING = 1e-9
_LANCZOS_STEPS = 12
_THINNING = 8  # Lanczos steps see one row in so many, if they have to compute the values.
_SAMPLED_ROWS = 256  # Factorising so many takes about a millisecond.
_MOST_FACTORISED = 4096  # So many rows take 134 MB and about a second.


def searched_convexity(backend: Backend) -> bool | None:
    """True by construction, False if a quick search finds negative curvature, and otherwise None.

    Factorising a sample of the rows finds curvature that is slight but widespread. Lanczos steps
    on many more rows find curvature that is strong but confined to a few of them.
    """
    if backend.matrix.is_convex:
        return True
    n_rows = len(backend.round_off.norm_bounds)
    if n_rows <= SMALL:
        return None if _is_semidefinite(backend, np.arange(n_rows)) else False
    if not _is_semidefinite(backend, _sample(n_rows, _SAMPLED_ROWS)):
        return False
    size = n_rows if backend.kernel.name == "precomputed" else n_rows // _THINNING
    return False if _curves_down(backend, _sample(n_rows, max(size, SMALL))) else None


def settled_convexity(backend: Backend) -> bool | None:
    """As `searched_convexity`, but it is never None for a matrix that is small enough."""
    convex = searched_convexity(backend)
    n_rows = len(backend.round_off.norm_bounds)
    if convex is None and n_rows <= _MOST_FACTORISED:
        return _is_semidefinite(backend, np.arange(n_rows))
    return convex


def _is_semidefinite(backend: Backend, rows: Ints) -> bool:
    """Whether these rows' matrix has a Cholesky factor, once rounding is allowed for."""
    n_rows = len(rows)
    padded = np.empty((n_rows, stride(n_rows)))
    backend.matrix.fill_gram(rows, padded, backend.pool)
    gram = np.ascontiguousarray(padded[:, :n_rows])
    scales = _scales(symmetric(gram, backend.pool).norm_bounds)
    gram *= scales
    gram *= scales[:, None]

    # Scaled directions that sum to 0 are at right angles to `normal`. This projects it out.
    normal = scales / np.linalg.norm(scales)
    with serial_blas():
        image = gram @ normal
        image -= (image @ normal) / 2 * normal
        # BLAS and LAPACK work in place on the transpose, which has Fortran's layout.
        projected = dsyr2(-1.0, normal, image, a=gram.T, lower=True, overwrite_a=True)
        projected[np.diag_indices(n_rows)] += _allowance(backend, n_rows)
        _, failed_at = dpotrf(projected, lower=True, clean=False, overwrite_a=True)
    return bool(failed_at == 0)


def _curves_down(backend: Backend, rows: Ints) -> bool:
    """Whether Lanczos steps on these rows' matrix reach an eigenvalue that is clearly negative."""
    scales = _scales(backend.round_off.norm_bounds[rows])
    allowance = _allowance(backend, len(rows))
    basis = np.zeros((_LANCZOS_STEPS + 1, len(rows)))
    basis[0] = scales / np.linalg.norm(scales)  # Later directions stay at right angles to it.
    image = np.random.default_rng(0).standard_normal(len(rows))
    diagonal: list[float] = []
    lengths: list[float] = []
    for step in range(1, _LANCZOS_STEPS + 1):
        with serial_blas():
            for _ in range(2):  # The second pass removes what the first one's rounding left.
                image -= basis.T @ (basis @ image)
        length = math.sqrt(np.square(image).sum())
        if step > 1 and length <= allowance:  # The matrix has no more directions to show.
            return False
        lengths.append(length)
        basis[step] = image / length
        image = scales * backend.matrix.gram_matvec(rows, scales * basis[step], backend.pool)
        diagonal.append(float((basis[step] * image).sum()))
        least = eigvalsh_tridiagonal(diagonal, lengths[1:])[0] if step > 1 else diagonal[0]
        if least < -allowance:
            return True
    return False


def _scales(norm_bounds: Floats) -> Floats:
    """Factors for the rows and columns that bring every value to at most 1 in size.

    Short rows are not lengthened beyond the median, since that would magnify their rounding.
    """
    return 1 / np.maximum(norm_bounds, np.median(norm_bounds) or 1.0)


def _allowance(backend: Backend, n_rows: int) -> float:
    """How far below 0 the rounding of the values alone could put an eigenvalue."""
    rounding = _OWN_ROUNDING if backend.kernel.is_formula else _GIVEN_ROUNDING
    return rounding * math.sqrt(n_rows)


def _sample(n_rows: int, size: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
