"""Newton's equations (I + Xᵀ H X) s = b, where H is diagonal and most of it may be 0."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from dualsvm._kernels.gram import weighted_gram
from dualsvm._kernels.linear import add_row, dot_row
from dualsvm._linear.design import Design
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

LARGEST_ORDER = 4096  # of a matrix to factorise
_DAMPING = 1e-14  # of the diagonal, since columns may be dependent
_FLOAT32_TRACE, _CANCELLATION = 1e6, 1e3
_AMENDMENTS = 4  # later steps that a first matrix makes cheap
_FORCING = 0.05  # by which conjugate gradients reduce the residual
_FEWEST_ITERATIONS, MOST_ITERATIONS = 12, 2000
# Of the rows' diagonal in the preconditioner. All of it would scatter the many eigenvalues of wide
# data that equal 1 (Hsia, Chiang and Lin, ACML 2018).
DIAGONAL_SHARE = 0.01


def is_small(design: Design) -> bool:
    """Whether plain loops solve the equations sooner than Python can call BLAS."""
    pairs = design.row_entries**2 * len(design.squared_lengths)
    is_short = design.row_entries < (16 if design.rows.is_dense else design.width / 4)
    return design.width <= 160 and (is_short or pairs < 2e6)


def direct_costs(design: Design, n_free: float) -> tuple[float, float]:
    """Nanoseconds to factorise a matrix with a row for each column, and for each free row."""
    width, entries = design.width, design.row_entries
    by_columns = n_free * (entries**2 / 2 if _has_short_rows(design) else width * (2 + width / 50))
    by_rows = n_free**2 * (width / 50 + 5 if design.rows.is_dense else 10 + entries / 4)
    return (
        by_columns + width**3 / 80 + 4 * width**2 if width <= LARGEST_ORDER else math.inf,
        by_rows + n_free**3 / 80 + 2e5 if n_free < min(width, LARGEST_ORDER) else math.inf,
    )


def iteration_cost(design: Design, n_free: float) -> float:
    """Nanoseconds for a step of conjugate gradients."""
    entry = 0.6 if design.rows.is_dense else 2.2
    return n_free * (10 + entry * design.row_entries) + 5 * design.width + 2e4


class Choice:
    """Conjugate gradients while they are cheaper than a factorisation, as far as it has seen."""

    def __init__(self) -> None:
        self._needed = _FEWEST_ITERATIONS

    def iterated(
        self, iterate: Callable[[int], tuple[Floats, int]], affordable: float
    ) -> Floats | None:
        """None if the factorisation, which costs as much as `affordable` steps, is better."""
        if affordable <= self._needed:
            return None
        most = int(min(affordable, MOST_ITERATIONS))
        step, used = iterate(most)
        self._needed = used if used < most else 4 * used
        return step if used < most or affordable > 2 * MOST_ITERATIONS else None


class System:
    def __init__(self, design: Design, is_smooth: bool, team: Team) -> None:
        self._design, self._team, self._choice = design, team, Choice()
        self._is_smooth = is_smooth
        self._gram: Floats = np.empty((0, 0))
        self._peak: Floats = np.zeros(design.width)  # of its diagonal
        self._summed: Floats = np.zeros(design.rows.n_rows)  # the H of that matrix

    def solve(self, curvature: Floats, right: Floats) -> Floats:
        design, free = self._design, np.flatnonzero(curvature)
        if not len(free):
            return right
        n_changed = int(np.count_nonzero(curvature != self._summed))
        by_columns = direct_costs(design, min(len(free), n_changed))[0]
        by_rows = direct_costs(design, len(free))[1]
        affordable = min(by_columns, by_rows) / iteration_cost(design, len(free))
        if self._is_smooth and not len(self._gram):
            affordable /= _AMENDMENTS
        iterate = partial(self._iterate, free, curvature, right)
        if (step := self._choice.iterated(iterate, affordable)) is not None:
            return step
        if by_columns <= by_rows:
            return factorised(self._amended(curvature, n_changed < len(free)), 1.0)(right)
        # Woodbury's identity
        beta, matrix = np.zeros(len(curvature)), row_gram_of(design, free, np.ones(len(right)))
        beta[free] = factorised(matrix, 1 / curvature[free])(design.values(right)[free])
        return right - design.combined(beta)

    def _amended(self, curvature: Floats, is_close: bool) -> Floats:
        """A copy of Xᵀ H X, from the last one unless too much of that would cancel."""
        design, summed, self._summed = self._design, self._summed, curvature.copy()
        if is_close:
            self._gram += gram_of(design, curvature - summed, self._team)
            self._peak = np.maximum(self._peak, self._gram.diagonal())
        if not (is_close and (self._peak < _CANCELLATION * (1 + self._gram.diagonal())).all()):
            self._gram = gram_of(design, curvature, self._team)
            self._peak = self._gram.diagonal().copy()
        return self._gram.copy()

    def _iterate(
        self, free: Ints, curvature: Floats, right: Floats, most: int
    ) -> tuple[Floats, int]:
        def product(vector: Floats) -> Floats:
            self._team.stop_if_cancelled()
            _add_product(self._design, free, curvature, vector, out := vector.copy())
            return out

        diagonal = 1 + DIAGONAL_SHARE * diagonal_of(self._design, curvature)
        return conjugate_gradients(product, diagonal, right, most)


def conjugate_gradients(
    product: Callable[[Floats], Floats],
    diagonal: Floats,
    right: Floats,
    most: int,
    is_wanted: Callable[[], bool] = lambda: True,
) -> tuple[Floats, int]:
    """A rough solution and the steps taken. Each row of a matrix `right` is a system of its own."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual / diagonal
    size = np.vecdot(residual, direction)[..., None]
    enough = _FORCING**2 * size
    for step in range(most):
        if not (is_live := size > enough).any() or not is_wanted():
            return solution, step
        image = product(direction)
        curvature = np.vecdot(direction, image)[..., None]
        length = np.where(is_live & (curvature > 0), size / curvature, 0.0)
        solution += length * direction
        residual -= length * image
        scaled, before = residual / diagonal, size
        size = np.vecdot(residual, scaled)[..., None]
        direction = scaled + np.where(is_live, size / before, 0.0) * direction
    return solution, most


def factorised(matrix: Floats, diagonal: Floats | float) -> Callable[[Floats], Floats]:
    """Solves with this lower half plus this diagonal, at the least damping that rounding allows."""
    whole = matrix.diagonal() + diagonal
    for damping in (_DAMPING, 1e-11, 1e-7):
        np.fill_diagonal(matrix, whole * (1 + damping))
        with suppress(LinAlgError):
            return partial(cho_solve, cho_factor(matrix.T, check_finite=False), check_finite=False)
    return lambda right: right / whole


def root_of(design: Design, curvature: Floats, columns: Ints, team: Team) -> Floats:
    """A triangular R with RᵀR = Xᵀ H X on these columns, by QR factorisations of blocks of rows."""
    free = np.flatnonzero(curvature)
    root = np.zeros((len(columns), len(columns)))
    block_size = max(4 * len(columns), 4096)
    for first in range(0, len(free), block_size):
        team.stop_if_cancelled()
        rows = free[first : first + block_size]
        block = np.sqrt(curvature[rows, None]) * design.dense_columns(columns, rows)
        root = np.linalg.qr(np.vstack([root, block]), mode="r")
    return root


def factorised_from_root(root: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """A function that solves equations with the matrix RᵀR plus this diagonal."""
    triangle = np.linalg.qr(np.vstack([root, np.diag(np.sqrt(diagonal))]), mode="r")
    return partial(cho_solve, (triangle, False), check_finite=False)


def row_gram_of(design: Design, rows: Ints, weights: Floats) -> Floats:
    """X diag(weights) Xᵀ for these rows."""
    X, roots = design.with_constant(rows), np.sqrt(weights)
    if design.rows.is_dense or design.row_entries > design.width / 20:
        X = X if design.rows.is_dense else X.toarray()
        X *= roots
        return np.asarray(X @ X.T)
    X.data *= roots[X.indices]
    return np.asarray((X @ X.T).toarray())


def gram_of(design: Design, curvature: Floats, team: Team, may_round: bool = True) -> Floats:
    """The lower half of Xᵀ H X. H may have either sign."""
    matrix = np.zeros((design.width, design.width))
    if _has_short_rows(design):
        _add_gram(design, curvature, matrix)
        return matrix
    # Float32 serves while its errors are small beside the identity.
    is_small = np.abs(curvature) @ design.squared_lengths < _FLOAT32_TRACE
    dtype = np.float32 if may_round and is_small else np.float64
    for sign in 1, -1:
        if len(rows := np.flatnonzero(sign * curvature > 0)):
            weights = sign * curvature[rows]
            matrix[:-1, :-1] += sign * weighted_gram(design.rows, rows, weights, team, dtype)
    matrix[-1] = design.combined(design.constant * curvature)
    return matrix


def diagonal_of(design: Design, curvature: Floats) -> Floats:
    """Of Xᵀ H X."""
    squares = np.zeros(design.width)
    _add_squares(design, np.flatnonzero(curvature), curvature, squares)
    return squares


def _has_short_rows(design: Design) -> bool:
    return not design.rows.is_dense and design.row_entries < design.width / 6


@helper(inline=False, reorder_sums=True)
def solve_small(
    design: Design,
    curvature: Floats,
    downhill: Floats,
    matrix: Floats,
    step: Floats,
) -> None:
    """By Cholesky's method."""
    for j in range(len(step)):
        for k in range(j + 1):
            matrix[j, k] = 0.0
    _add_gram(design, curvature, matrix)
    for j in range(len(step)):
        own = matrix[j, j] + 1
        for k in range(j):
            entry = matrix[j, k]
            for m in range(k):
                entry -= matrix[j, m] * matrix[k, m]
            matrix[j, k] = entry / matrix[k, k]
        pivot, right = own * (1 + _DAMPING), downhill[j]
        for m in range(j):
            pivot -= matrix[j, m] * matrix[j, m]
            right -= matrix[j, m] * step[m]
        matrix[j, j] = math.sqrt(pivot if pivot > _DAMPING * own / 2 else own)
        step[j] = right / matrix[j, j]
    for j in range(len(step) - 1, -1, -1):
        found = step[j] = step[j] / matrix[j, j]
        for m in range(j):
            step[m] -= matrix[j, m] * found


@compiled(reorder_sums=True)
def _add_gram(design: Design, curvature: Floats1D, matrix: Writable[Floats2D]) -> None:
    rows, last = design.rows, matrix[-1]
    for i in range(len(curvature)):
        if curvature[i] == 0:
            continue
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        indices = rows.indices[rows.starts[i] : rows.starts[i + 1]]
        for a in range(len(values)):
            factor = curvature[i] * values[a]
            if rows.is_dense:
                for b in range(a + 1):
                    matrix[a, b] += factor * values[b]
            else:
                line = matrix[np.uint32(indices[a])]
                for b in range(a + 1):
                    line[np.uint32(indices[b])] += factor * values[b]
        add_row(rows, i, curvature[i] * design.constant, last)
        last[-1] += curvature[i] * design.constant * design.constant


@compiled(reorder_sums=True)
def _add_product(
    design: Design, free: Ints1D, curvature: Floats1D, vector: Floats1D, out: Writable[Floats1D]
) -> None:
    for i in free:
        factor = curvature[i] * (dot_row(design.rows, i, vector) + design.constant * vector[-1])
        add_row(design.rows, i, factor, out)
        out[-1] += factor * design.constant


@compiled(reorder_sums=True)
def _add_squares(
    design: Design, free: Ints1D, curvature: Floats1D, out: Writable[Floats1D]
) -> None:
    rows = design.rows
    for i in free:
        for at in range(rows.starts[i], rows.starts[i + 1]):
            j = at - rows.starts[i] if rows.is_dense else rows.indices[at]
            out[j] += curvature[i] * rows.values[at] * rows.values[at]
        out[-1] += curvature[i] * design.constant * design.constant
