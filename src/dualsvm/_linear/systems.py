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
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

LARGEST_ORDER = 4096  # No larger matrix is factorised.
_DAMPING = 1e-14  # The diagonal is raised by this share, since the columns may be dependent.
_FLOAT32_TRACE = 3e7  # Below this trace, float32's errors are small beside the identity.
_CANCELLATION = 1e3  # A Gram matrix is summed afresh if amending it has shrunk it so many times.
_AMENDMENTS = 4  # Under a squared loss, a first Gram matrix makes about so many steps cheap.
_FORCING = 0.05  # Conjugate gradients reduce the residual to this share.
_FEWEST_ITERATIONS = 12
MOST_ITERATIONS = 2000
_SAMPLED_ROWS = 6  # The first step's sample has so many rows for each column.
_SAMPLED_STEPS = 3  # So many steps of conjugate gradients make up for the sample's errors.
# Threads share a product in up to so many parts, of at least so many entries each.
_MOST_PARTS = 4
_PART_ENTRIES = 1 << 19
# The preconditioner takes this share of the diagonal of Xᵀ H X. All of it would scatter the many
# eigenvalues of wide data that equal 1 (Hsia, Chiang and Lin, ACML 2018).
DIAGONAL_SHARE = 0.01


def is_small(design: Design) -> bool:
    """Whether plain loops solve the equations sooner than Python can call BLAS."""
    n_products = design.row_entries**2 * design.rows.n_rows
    is_short = design.row_entries < (16 if design.rows.is_dense else design.width / 4)
    return design.width <= 160 and (is_short or n_products < 2e6)


def direct_costs(design: Design, n_free: float) -> tuple[float, float]:
    """The nanoseconds to solve with a matrix of the columns, and with one of the free rows."""
    width = design.width
    entries = design.row_entries
    by_columns = by_rows = math.inf
    if width <= LARGEST_ORDER:
        row_cost = entries**2 / 2 if _has_short_rows(design) else width * (2 + width / 50)
        by_columns = n_free * row_cost + width**3 / 80 + 4 * width**2
    if n_free < min(width, LARGEST_ORDER):
        pair_cost = width / 50 + 5 if design.rows.is_dense else 10 + entries / 4
        by_rows = n_free**2 * pair_cost + n_free**3 / 80 + 2e5
    return by_columns, by_rows


def iteration_cost(design: Design, n_free: float) -> float:
    """The nanoseconds for a step of conjugate gradients."""
    entry_cost = 0.6 if design.rows.is_dense else 2.2
    return n_free * (10 + entry_cost * design.row_entries) + 5 * design.width + 2e4


class SolverChoice:
    """It chooses conjugate gradients while they have been cheaper than a factorisation."""

    def __init__(self) -> None:
        self._expected_steps = _FEWEST_ITERATIONS

    def iterated(
        self, iterate: Callable[[int], tuple[Floats, int]], affordable: float
    ) -> Floats | None:
        """The solution, or None if a factorisation, which costs `affordable` steps, is better."""
        if affordable <= self._expected_steps:
            return None
        most_steps = int(min(affordable, MOST_ITERATIONS))
        solution, n_steps = iterate(most_steps)
        has_converged = n_steps < most_steps
        self._expected_steps = n_steps if has_converged else 4 * n_steps
        return solution if has_converged or affordable > 2 * MOST_ITERATIONS else None


class System:
    """The equations of one problem, whose H changes from step to step."""

    def __init__(self, design: Design, is_smooth: bool, pool: ThreadPool) -> None:
        self._design = design
        self._is_smooth = is_smooth
        self._pool = pool
        self._choice = SolverChoice()
        self._may_sample = is_smooth
        self._gram: Floats = np.empty((0, 0))
        self._gram_curvature: Floats = np.zeros(design.rows.n_rows)  # The H of that matrix.
        self._largest_diagonal: Floats = np.zeros(design.width)  # Since it was summed afresh.

    def solve(self, curvature: Floats, right: Floats) -> Floats:
        """`curvature` is the diagonal of H. A row is free where that is not 0."""
        design = self._design
        free = np.flatnonzero(curvature)
        if len(free) == 0:
            return right
        n_changed = int(np.count_nonzero(curvature != self._gram_curvature))
        by_columns, _ = direct_costs(design, min(len(free), n_changed))
        _, by_rows = direct_costs(design, len(free))
        affordable = min(by_columns, by_rows) / iteration_cost(design, len(free))
        if self._is_smooth:
            affordable /= _AMENDMENTS
        solution = self._choice.iterated(partial(self._iterate, free, curvature, right), affordable)
        if solution is not None:
            return solution
        # At w = 0 every row is free, and the step is rough however well it is solved.
        is_tall_start = len(free) == len(curvature) > 2 * _SAMPLED_ROWS * design.width
        if is_tall_start and self._may_sample:
            self._may_sample = False
            return self._solve_by_sample(curvature, right)
        if by_columns <= by_rows:
            self._update_gram(curvature, may_amend=n_changed < len(free))
            return factorised(self._gram.copy(), 1.0)(right)
        # Woodbury's identity turns the equations into a system for the free rows.
        solve = factorised(row_gram_of(design, free, np.ones(len(right))), 1 / curvature[free])
        beta = np.zeros(len(curvature))
        beta[free] = solve(design.values(right)[free])
        return right - design.combined(beta)

    def _update_gram(self, curvature: Floats, may_amend: bool) -> None:
        """Find Xᵀ H X by amending the last one, unless too much of that would cancel."""
        change = curvature - self._gram_curvature
        self._gram_curvature = curvature.copy()
        if may_amend:
            self._gram += gram_of(self._design, change, self._pool)
            diagonal = self._gram.diagonal()
            self._largest_diagonal = np.maximum(self._largest_diagonal, diagonal)
            if (self._largest_diagonal < _CANCELLATION * (1 + diagonal)).all():
                return
        self._gram = gram_of(self._design, curvature, self._pool)
        self._largest_diagonal = self._gram.diagonal().copy()

    def _iterate(
        self, free: Ints, curvature: Floats, right: Floats, most_steps: int
    ) -> tuple[Floats, int]:
        diagonal = 1 + DIAGONAL_SHARE * diagonal_of(self._design, curvature)
        product = partial(self._product, free, curvature)
        return conjugate_gradients(product, lambda vector: vector / diagonal, right, most_steps)

    def _solve_by_sample(self, curvature: Floats, right: Floats) -> Floats:
        """A rough solution, from the matrix of a sample of the rows."""
        design = self._design
        n_rows = len(curvature)
        rows = np.random.default_rng(0).choice(n_rows, _SAMPLED_ROWS * design.width, replace=False)
        sampled = np.zeros(n_rows)
        sampled[rows] = curvature[rows] * (n_rows / len(rows))
        gram = gram_of(design, sampled, self._pool)
        # A rare feature may be missing from the sample, but still has its own curvature.
        missed = np.maximum(diagonal_of(design, curvature) - gram.diagonal(), 0)
        solve = factorised(gram, 1 + missed)
        product = partial(self._product, np.arange(n_rows), curvature)
        return conjugate_gradients(product, solve, right, _SAMPLED_STEPS)[0]

    def _product(self, free: Ints, curvature: Floats, vector: Floats) -> Floats:
        """The matrix times `vector`. Its parts do not depend on the threads, nor does the sum."""
        design = self._design
        n_parts = min(_MOST_PARTS, 1 + int(len(free) * design.row_entries) // _PART_ENTRIES)

        def part_of(rows: Ints) -> Floats:
            image = np.zeros(len(vector))
            _add_product(design, rows, curvature, vector, image)
            return image

        parts = self._pool.map(part_of, np.array_split(free, n_parts), brief=True)
        return np.asarray(sum(parts, vector))


def conjugate_gradients(
    product: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    most_steps: int,
    has_time: Callable[[], bool] = lambda: True,
) -> tuple[Floats, int]:
    """A rough solution and the steps taken. Each row of a matrix `right` is a system of its own.

    `product` multiplies by the matrix, and `precondition` by a rough inverse of it.
    """
    solution = np.zeros_like(right)
    residual = right.copy()
    direction = precondition(residual)
    size = np.vecdot(residual, direction)[..., None]
    enough = _FORCING**2 * size
    for step in range(most_steps):
        is_unsolved = size > enough
        if not is_unsolved.any() or not has_time():
            return solution, step
        image = product(direction)
        curvature = np.vecdot(direction, image)[..., None]
        length = np.where(is_unsolved & (curvature > 0), size / curvature, 0.0)
        solution += length * direction
        residual -= length * image
        preconditioned = precondition(residual)
        size_before = size
        size = np.vecdot(residual, preconditioned)[..., None]
        direction = preconditioned + np.where(is_unsolved, size / size_before, 0.0) * direction
    return solution, most_steps


def factorised(matrix: Floats, diagonal: Floats | float) -> Callable[[Floats], Floats]:
    """A function that solves equations with this matrix's lower half plus this diagonal.

    It overwrites the matrix's diagonal, and damps it as little as round-off allows.
    """
    whole_diagonal = matrix.diagonal() + diagonal
    for damping in (_DAMPING, 1e-11, 1e-7):
        np.fill_diagonal(matrix, whole_diagonal * (1 + damping))
        with suppress(LinAlgError):
            return partial(cho_solve, cho_factor(matrix.T, check_finite=False), check_finite=False)
    return lambda right: right / whole_diagonal


def root_of(design: Design, curvature: Floats, columns: Ints, pool: ThreadPool) -> Floats:
    """A triangular R with RᵀR = Xᵀ H X on these columns, by QR factorisations of blocks of rows."""
    free = np.flatnonzero(curvature)
    root = np.zeros((len(columns), len(columns)))
    block_size = max(4 * len(columns), 4096)
    for first in range(0, len(free), block_size):
        pool.stop_if_cancelled()
        rows = free[first : first + block_size]
        block = np.sqrt(curvature[rows, None]) * design.dense_columns(columns, rows)
        root = np.asarray(np.linalg.qr(np.vstack([root, block]), mode="r"))
    return root


def factorised_from_root(root: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """A function that solves equations with the matrix RᵀR plus this diagonal."""
    triangle = np.linalg.qr(np.vstack([root, np.diag(np.sqrt(diagonal))]), mode="r")
    return partial(cho_solve, (triangle, False), check_finite=False)


def row_gram_of(design: Design, rows: Ints, weights: Floats) -> Floats:
    """X diag(weights) Xᵀ for these rows."""
    X = design.with_constant(rows)
    roots = np.sqrt(weights)
    if design.rows.is_dense or design.row_entries > design.width / 20:
        X = X if design.rows.is_dense else X.toarray()
        X *= roots
        return np.asarray(X @ X.T)
    X.data *= roots[X.indices]
    return np.asarray((X @ X.T).toarray())


def gram_of(design: Design, curvature: Floats, pool: ThreadPool, may_round: bool = True) -> Floats:
    """The lower half of Xᵀ H X. H may have either sign. `may_round` allows float32."""
    matrix = np.zeros((design.width, design.width))
    if _has_short_rows(design):
        _add_gram(design, curvature, matrix)
        return matrix
    trace = np.abs(curvature) @ design.squared_lengths
    dtype = np.float32 if may_round and trace < _FLOAT32_TRACE else np.float64
    for sign in 1, -1:
        rows = np.flatnonzero(sign * curvature > 0)
        if len(rows) > 0:
            weights = sign * curvature[rows]
            matrix[:-1, :-1] += sign * weighted_gram(design.rows, rows, weights, pool, dtype)
    matrix[-1] = design.combined(design.constant * curvature)
    return matrix


def diagonal_of(design: Design, curvature: Floats) -> Floats:
    """The diagonal of Xᵀ H X."""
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
    """Write the solution to `step` (width,), by Cholesky's method.

    `curvature` is (n_rows,) and `downhill` is (width,). `matrix` (width, width) gets the factor.
    """
    for j in range(len(step)):
        for k in range(j + 1):
            matrix[j, k] = 0.0
    _add_gram(design, curvature, matrix)
    for j in range(len(step)):
        diagonal = matrix[j, j] + 1
        for k in range(j):
            entry = matrix[j, k]
            for m in range(k):
                entry -= matrix[j, m] * matrix[k, m]
            matrix[j, k] = entry / matrix[k, k]
        pivot = diagonal * (1 + _DAMPING)
        right = downhill[j]
        for m in range(j):
            pivot -= matrix[j, m] * matrix[j, m]
            right -= matrix[j, m] * step[m]
        matrix[j, j] = math.sqrt(pivot if pivot > _DAMPING * diagonal / 2 else diagonal)
        step[j] = right / matrix[j, j]
    for j in range(len(step) - 1, -1, -1):
        solved = step[j] / matrix[j, j]
        step[j] = solved
        for m in range(j):
            step[m] -= matrix[j, m] * solved


@compiled(reorder_sums=True)
def _add_gram(design: Design, curvature: Floats1D, matrix: Writable[Floats2D]) -> None:
    """Add the lower half of Xᵀ H X to `matrix` (width, width). `curvature` is (n_rows,)."""
    rows = design.rows
    last = matrix[-1]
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
    """Add Xᵀ H X times `vector` to `out`, both (width,). H is 0 outside the `free` rows."""
    for i in free:
        factor = curvature[i] * (dot_row(design.rows, i, vector) + design.constant * vector[-1])
        add_row(design.rows, i, factor, out)
        out[-1] += factor * design.constant


@compiled(reorder_sums=True)
def _add_squares(
    design: Design, free: Ints1D, curvature: Floats1D, out: Writable[Floats1D]
) -> None:
    """Add the diagonal of Xᵀ H X to `out` (width,). H is 0 outside the `free` rows."""
    rows = design.rows
    for i in free:
        for at in range(rows.starts[i], rows.starts[i + 1]):
            j = at - rows.starts[i] if rows.is_dense else rows.indices[at]
            out[j] += curvature[i] * rows.values[at] * rows.values[at]
        out[-1] += curvature[i] * design.constant * design.constant
