"""Shapley values of Σ weight k(vector, x), for a kernel that is a product over the features.

Let a and b be a player's factors of k at the row to explain and at a background row. Its value is
(a − b) ∫₀¹ Π (t a' + (1 − t) b') dt, with the product over the other players. That is
a polynomial in t, which Gauss–Legendre quadrature integrates exactly.
"""

import math
from functools import cache

import numpy as np

from dualsvm._kernels.kernel import MANHATTAN, PRODUCT, Kernel
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.containers import dense
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Bools3D,
    Floats,
    Floats1D,
    Floats2D,
    Floats3D,
    Ints,
    Matrix,
    Writable,
)

# One job for a thread is a block of this many vectors. Its factors are made for a chunk of rows.
_BLOCK_VECTORS = 128
_MAX_CHUNK_ROWS = 64
_MAX_CHUNK_FACTORS = 1 << 21
# Only this many jobs for each thread are given out together, since their results wait in memory.
_JOBS_PER_THREAD = 8
_LOG_ROUND_OFF = math.log(2.0**-56)


def product_shapley(
    kernel: Kernel,
    vectors: Matrix,
    weights: Floats,
    X: Floats,
    background: Floats,
    starts: Ints,
    pool: ThreadPool,
) -> Floats:
    """The Shapley values, (n_rows, n_players). `starts` has each player's first feature."""
    n_players = len(starts)
    step = min(_MAX_CHUNK_ROWS, rows_per_chunk(_BLOCK_VECTORS * X.shape[1], _MAX_CHUNK_FACTORS))

    def sums_of_block(block: slice) -> Floats:
        columns = dense(vectors[block]).T.copy()
        n_vectors = columns.shape[1]
        player_work = np.empty((2, n_players, n_vectors))
        vector_work = np.empty((2, n_vectors))
        sums = np.zeros((len(X), n_players))
        for others in slices(len(background), step):
            b, b_deficit = _factors(kernel, background[others], columns, starts)
            for rows in slices(len(X), step):
                pool.stop_if_cancelled()
                a, a_deficit = _factors(kernel, X[rows], columns, starts)
                feature_differs = X[rows, None] != background[others]
                differs = np.logical_or.reduceat(feature_differs, starts, axis=2)
                n_nodes = _nodes_needed(differs.sum(axis=2).max(), a_deficit + b_deficit)
                nodes, node_weights = _quadrature(n_nodes)
                _integrate(
                    a,
                    b,
                    differs,
                    weights[block],
                    nodes,
                    node_weights,
                    player_work,
                    vector_work,
                    sums[rows],
                )
        return sums

    total = np.zeros((len(X), n_players))
    blocks = list(slices(len(weights), _BLOCK_VECTORS))
    for jobs in slices(len(blocks), _JOBS_PER_THREAD * pool.size):
        for sums in pool.map(sums_of_block, blocks[jobs]):
            total += sums
    return total / len(background)


def distances(kernel: Kernel, x: Floats, z: Floats) -> Floats:
    """Each feature's term of the distance that the kernel decays with."""
    terms = x - z
    if kernel.family.inner_sum == MANHATTAN:
        return np.abs(terms, out=terms)
    with np.errstate(over="ignore"):
        terms *= terms
    if kernel.family.inner_sum == PRODUCT:  # This is the RBF kernel.
        return terms
    return np.divide(terms, x + z, out=terms, where=terms > 0)


def _factors(kernel: Kernel, X: Floats, columns: Floats, starts: Ints) -> tuple[Floats, float]:
    """Each player's factor of each kernel value, (n_rows, n_players, n_vectors), and their deficit.

    `columns` is (n_features, n_vectors). The deficit is the largest Σ (1 − factor) over the
    players of any one kernel value.
    """
    n_players = len(starts)
    exponents = distances(kernel, X[:, :, None], columns)
    if n_players < X.shape[1]:
        exponents = np.add.reduceat(exponents, starts, axis=1)
    exponents *= -kernel.gamma
    factors = np.exp(exponents, out=exponents)
    return factors, float(n_players - factors.sum(axis=1).min())


def _nodes_needed(n_players: int, deficit: float) -> int:
    """How many quadrature nodes make the integral exact up to round-off.

    Half as many nodes as players are always enough. Fewer do as well once the rule's error bound is
    below round-off: no factor is above 1, so the integrand's r-th derivative is at most
    (Σ |a − b|)^r, and Σ |a − b| is at most `deficit`.
    """
    n_exact = max(1, (int(n_players) + 1) // 2)
    for n_nodes in range(1, n_exact):
        log_constant = 4 * math.lgamma(n_nodes + 1) - 3 * math.lgamma(2 * n_nodes + 1)
        log_derivative = 2 * n_nodes * math.log(max(deficit, 1e-9))
        if log_constant + log_derivative < _LOG_ROUND_OFF:
            return n_nodes
    return n_exact


@cache
def _quadrature(n_nodes: int) -> tuple[Floats, Floats]:
    """The nodes and weights of the Gauss–Legendre rule on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (nodes + 1) / 2, weights / 2


@compiled(reorder_sums=True)
def _integrate(
    a: Floats3D,
    b: Floats3D,
    differs: Bools3D,
    weights: Floats1D,
    nodes: Floats1D,
    node_weights: Floats1D,
    player_work: Writable[Floats3D],
    vector_work: Writable[Floats2D],
    out: Writable[Floats2D],
) -> None:
    """Add each player's integral, summed over the background rows and the vectors, to `out`.

    The factors `a` are (n_rows, n_players, n_vectors), and `b` the same for the background rows.
    `differs` is (n_rows, n_background, n_players), and says where a player's features are not those
    of a background row. `weights` is (n_vectors,), and `nodes` and `node_weights` are (n_nodes,).

    This writes `out`, (n_rows, n_players), and overwrites `player_work`, (2, n_players, n_vectors),
    and `vector_work`, (2, n_vectors).
    """
    n_players = a.shape[1]
    n_vectors = a.shape[2]
    products_before = player_work[0]
    sums = player_work[1]
    constant = vector_work[0]
    running = vector_work[1]
    for row in range(len(a)):
        a_row = a[row]
        for j in range(n_players):
            for v in range(n_vectors):
                sums[j, v] = 0.0
        for other in range(len(b)):
            b_row = b[other]
            player_differs = differs[row, other]
            # A player that is the same in both rows has the value 0, and a factor without t.
            for v in range(n_vectors):
                constant[v] = weights[v]
            for j in range(n_players):
                if not player_differs[j]:
                    for v in range(n_vectors):
                        constant[v] *= a_row[j, v]
            for node in range(len(nodes)):
                # One pass up the players and one pass down give each player the product of the
                # others' factors. Dividing the whole product would fail where a factor is 0.
                t = nodes[node]
                for v in range(n_vectors):
                    running[v] = constant[v]
                for j in range(n_players):
                    if player_differs[j]:
                        for v in range(n_vectors):
                            products_before[j, v] = running[v]
                            running[v] *= b_row[j, v] + t * (a_row[j, v] - b_row[j, v])
                for v in range(n_vectors):
                    running[v] = node_weights[node]
                for j in range(n_players):
                    # An unsigned index spares Numba's test for a negative one.
                    k = np.uint64(n_players - 1 - j)
                    if player_differs[k]:
                        for v in range(n_vectors):
                            difference = a_row[k, v] - b_row[k, v]
                            sums[k, v] += products_before[k, v] * running[v] * difference
                            running[v] *= b_row[k, v] + t * difference
        for j in range(n_players):
            total = 0.0
            for v in range(n_vectors):
                total += sums[j, v]
            out[row, j] += total
