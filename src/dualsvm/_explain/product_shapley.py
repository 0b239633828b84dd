"""Shapley values of Σ weight k(vector, x), for a kernel that is a product over the features.

Let a and b be a player's factors of k at the row to explain and at a background row. Its value is
(a − b) ∫₀¹ Π (t a' + (1 − t) b') dt, with the product over the other players. That is
a polynomial in t, which Gauss–Legendre quadrature integrates exactly.
"""

import math
from functools import cache

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.kernel import MANHATTAN, PRODUCT, Kernel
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

_VECTORS_AT_ONCE = 128
_FACTORS_AT_ONCE = 1 << 21
_MOST_ROWS_AT_ONCE = 64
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
    """A value for each row of X and each player. A player's features begin at its start."""
    step = min(_MOST_ROWS_AT_ONCE, max(1, _FACTORS_AT_ONCE // (_VECTORS_AT_ONCE * X.shape[1])))

    def of_block(first: int) -> Floats:
        span = slice(first, first + _VECTORS_AT_ONCE)
        block, values = dense(vectors[span]).T.copy(), np.zeros((len(X), len(starts)))
        for others in np.split(background, range(step, len(background), step)):
            b, b_reach = _factors(kernel, others, block, starts)
            work = np.empty((2, *b.shape[1:])), np.empty((2, b.shape[2]))
            for at in range(0, len(X), step):
                pool.stop_if_cancelled()
                rows = X[at : at + step]
                a, a_reach = _factors(kernel, rows, block, starts)
                differs = np.logical_or.reduceat(rows[:, None] != others, starts, axis=2)
                nodes = _quadrature(_nodes_needed(differs.sum(axis=2).max(), a_reach + b_reach))
                _integrate(a, b, differs, weights[span], *nodes, *work, values[at : at + step])
        return values

    total, firsts = np.zeros((len(X), len(starts))), range(0, len(weights), _VECTORS_AT_ONCE)
    for at in range(0, len(firsts), 8 * pool.size):  # so that few results wait to be summed
        for values in pool.map(of_block, firsts[at : at + 8 * pool.size]):
            total += values
    return total / len(background)


def distances(kernel: Kernel, x: Floats, z: Floats) -> Floats:
    """Each feature's part of the distance that the kernel decays with."""
    gaps = x - z
    if kernel.family.inner_sum == MANHATTAN:
        return np.abs(gaps, out=gaps)
    with np.errstate(over="ignore"):
        gaps *= gaps
    return (
        gaps if kernel.family.inner_sum == PRODUCT else np.divide(gaps, x + z, gaps, where=gaps > 0)
    )


def dense(X: Matrix) -> Floats:
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def _factors(kernel: Kernel, X: Floats, block: Floats, starts: Ints) -> tuple[Floats, float]:
    """By row, player and vector; and the most that one kernel value's factors fall short of 1."""
    exponents = distances(kernel, X[:, :, None], block)
    if len(starts) < X.shape[1]:
        exponents = np.add.reduceat(exponents, starts, axis=1)
    exponents *= -kernel.gamma
    factors = np.exp(exponents, out=exponents)
    return factors, float(len(starts) - factors.sum(axis=1).min())


def _nodes_needed(players: int, reach: float) -> int:
    """Half the players are exact. Fewer do as well once the rule's error is below round-off.

    No factor is above 1, so the integrand's r-th derivative is at most (Σ |a − b|)^r ≤ reach^r.
    """
    exact = max(1, (int(players) + 1) // 2)
    for count in range(1, exact):
        constant = 4 * math.lgamma(count + 1) - 3 * math.lgamma(2 * count + 1)
        if constant + 2 * count * math.log(max(reach, 1e-9)) < _LOG_ROUND_OFF:
            return count
    return exact


@cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@compiled(reorder_sums=True)
def _integrate(
    a: Floats3D,
    b: Floats3D,
    differs: Bools3D,
    weights: Floats1D,
    nodes: Floats1D,
    node_weights: Floats1D,
    by_player: Writable[Floats3D],
    by_vector: Writable[Floats2D],
    out: Writable[Floats2D],
) -> None:
    """A pass up the players and one down give each the product of the others, without division."""
    players, count = a.shape[1], a.shape[2]
    before, sums, shared, running = by_player[0], by_player[1], by_vector[0], by_vector[1]
    for row in range(len(a)):
        own = a[row]
        for j in range(players):
            for v in range(count):
                sums[j, v] = 0.0
        for other in range(len(b)):
            theirs, plays = b[other], differs[row, other]
            for v in range(count):
                shared[v] = weights[v]
            for j in range(players):
                if not plays[j]:
                    for v in range(count):
                        shared[v] *= own[j, v]
            for node in range(len(nodes)):
                t = nodes[node]
                for v in range(count):
                    running[v] = shared[v]
                for j in range(players):
                    if plays[j]:
                        for v in range(count):
                            before[j, v] = running[v]
                            running[v] *= theirs[j, v] + t * (own[j, v] - theirs[j, v])
                for v in range(count):
                    running[v] = node_weights[node]
                for j in range(players):
                    k = np.uint64(players - 1 - j)
                    if plays[k]:
                        for v in range(count):
                            gap = own[k, v] - theirs[k, v]
                            sums[k, v] += before[k, v] * running[v] * gap
                            running[v] *= theirs[k, v] + t * gap
        for j in range(players):
            total = 0.0
            for v in range(count):
                total += sums[j, v]
            out[row, j] += total
