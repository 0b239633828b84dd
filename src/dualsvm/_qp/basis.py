"""The free variables that Newton steps keep optimal, with a Cholesky factor of their curvature.

Each group has a *pivot*, a variable that absorbs the others' moves and so keeps the group's sum.
A *member* stands for the direction that raises it and lowers its group's pivot. Members stay
linearly independent, so the factor exists however singular the kernel is.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.subproblem import Subproblem, gather_if_missing
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.sums import dot
from dualsvm._runtime.threads import serial_blas
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints1D, Writable

NONE = -1  # In place of a variable.
# Curvature below this share of the kernel's values is no proof of independence.
INDEPENDENT = 16 * EPSILON
# A new factor is stricter. Its members have not been tried by a step, and others can still enter.
_CLEARLY_INDEPENDENT = 1e4 * INDEPENDENT


class Basis(NamedTuple):
    """The basis of one working set of up to some `size`. Variables are indices in that set."""

    factor: Writable[Floats2D]  # (size, padded size) Upper triangular R. RᵀR is the curvature.
    members: Writable[Ints1D]  # (size,)
    n_members: Writable[Ints1D]  # (1,)
    pivots: Writable[Ints1D]  # (2,) One for each group, or NONE.
    entering: Writable[Ints1D]  # (1,) The variable whose move a bound interrupted, or NONE.

    @classmethod
    def blank(cls, factor: Floats) -> "Basis":
        return cls(
            factor=factor,
            members=np.empty(len(factor), np.int64),
            n_members=np.empty(1, np.int64),
            pivots=np.empty(2, np.int64),
            entering=np.empty(1, np.int64),
        )


@helper
def choose_members(basis: Basis, sub: Subproblem) -> None:
    """Make each group's first free variable its pivot, and the other free variables members.

    The factor is not yet theirs: `factorise` or `factorise_by_lapack` must follow.
    """
    basis.pivots[:] = NONE
    basis.entering[0] = NONE
    n_members = 0
    for v in range(len(sub.beta)):
        if sub.lower[v] < sub.beta[v] < sub.upper[v]:
            gather_if_missing(sub, v)
            if basis.pivots[sub.group[v]] == NONE:
                basis.pivots[sub.group[v]] = v
            else:
                basis.members[n_members] = v
                n_members += 1
    basis.n_members[0] = n_members


@helper
def curvature_between(gram: Floats, first: int, first_pivot: int, other: int, pivot: int) -> float:
    """The inner product, under the kernel, of the directions of two variables."""
    u = np.uint64(other)
    p = np.uint64(pivot)
    return (gram[first, u] - gram[first_pivot, u]) - (gram[first, p] - gram[first_pivot, p])


@helper(inline=False)
def factorise(basis: Basis, sub: Subproblem, remaining: Floats) -> None:
    """Find the members' factor by Cholesky's method, and drop those that depend on the others.

    The member with the most curvature left goes first, which reveals the rank. `remaining` is work
    space for those curvatures.
    """
    factor = basis.factor
    members = basis.members[: basis.n_members[0]]
    largest_value = 0.0
    for j, v in enumerate(members):
        pivot = basis.pivots[sub.group[v]]
        remaining[j] = curvature_between(sub.gram, v, pivot, v, pivot)
        largest_value = max(largest_value, abs(sub.gram[v, v]), abs(sub.gram[pivot, pivot]))

    for k in range(len(members)):
        best = k
        for j in range(k + 1, len(members)):
            if remaining[j] > remaining[best]:
                best = j
        if not remaining[best] > _CLEARLY_INDEPENDENT * largest_value:
            basis.n_members[0] = k
            return
        members[k], members[best] = members[best], members[k]
        remaining[k], remaining[best] = remaining[best], remaining[k]
        for i in range(k):
            factor[i, k], factor[i, best] = factor[i, best], factor[i, k]

        own_pivot = basis.pivots[sub.group[members[k]]]
        later = members[k + 1 :]
        row = factor[k, k + 1 : len(members)]
        for j, v in enumerate(later):
            pivot = basis.pivots[sub.group[v]]
            row[j] = curvature_between(sub.gram, members[k], own_pivot, v, pivot)
        _subtract_earlier_rows(factor, k, row)
        factor[k, k] = math.sqrt(remaining[k])
        inverse = 1 / factor[k, k]
        later_remaining = remaining[k + 1 :]
        for j in range(len(row)):
            row[j] *= inverse
            later_remaining[j] -= row[j] * row[j]


@helper
def _subtract_earlier_rows(factor: Floats, k: int, row: Floats) -> None:
    """row −= Σ factor[i, k] × factor[i, k + 1 :] over i < k.

    Taking four rows at a time lets each load and store of `row` serve all four.
    """
    for i in range(0, k - 3, 4):
        a = factor[i, k + 1 :]
        b = factor[i + 1, k + 1 :]
        c = factor[i + 2, k + 1 :]
        d = factor[i + 3, k + 1 :]
        weight_a = factor[i, k]
        weight_b = factor[i + 1, k]
        weight_c = factor[i + 2, k]
        weight_d = factor[i + 3, k]
        for j in range(len(row)):
            row[j] -= (weight_a * a[j] + weight_b * b[j]) + (weight_c * c[j] + weight_d * d[j])
    for i in range(k - k % 4, k):
        a = factor[i, k + 1 :]
        weight_a = factor[i, k]
        for j in range(len(row)):
            row[j] -= weight_a * a[j]


def factorise_by_lapack(basis: Basis, groups: Ints, gram: Floats) -> None:
    """`factorise`, for a factor too large for the processor's cache. `groups` is by variable."""
    members = basis.members[: basis.n_members[0]].copy()
    pivots = basis.pivots[groups[members]]
    largest_value = max(np.abs(gram[members, members]).max(), np.abs(gram[pivots, pivots]).max())
    least_curvature = _CLEARLY_INDEPENDENT * largest_value

    # LAPACK needs rows without padding, so it works in the start of the factor's memory.
    n_members = len(members)
    curvature = basis.factor.reshape(-1)[: n_members**2].reshape(n_members, n_members)
    _fill_curvature(gram, members, pivots, curvature)
    with serial_blas():
        _, order, rank, _ = dpstrf(curvature.T, tol=least_curvature, lower=1, overwrite_a=1)
    if not curvature[0, 0] ** 2 > least_curvature:  # LAPACK takes its first pivot, however small.
        rank = 0
    for k in reversed(range(rank)):  # Spread the rows out to the factor's own stride.
        basis.factor[k, :rank] = curvature[k, :rank].copy()
    basis.members[:rank] = members[order[:rank] - 1]
    basis.n_members[0] = rank


@compiled
def _fill_curvature(
    gram: Floats2D, members: Ints1D, pivots: Ints1D, curvature: Writable[Floats2D]
) -> None:
    """Write the (n_members, n_members) `curvature`. `pivots` has each member's pivot."""
    for k in range(len(members)):
        for j in range(len(members)):
            curvature[k, j] = curvature_between(gram, members[k], pivots[k], members[j], pivots[j])


@helper
def solve_lower(basis: Basis, vector: Floats) -> None:
    """Replace `vector` by R⁻ᵀ vector."""
    n_members = basis.n_members[0]
    for k in range(n_members):
        solved = vector[k] / basis.factor[k, k]
        vector[k] = solved
        row = basis.factor[k, k + 1 : n_members]
        rest = vector[k + 1 : n_members]
        for j in range(len(row)):
            rest[j] -= solved * row[j]


@helper
def solve_upper(basis: Basis, vector: Floats, solution: Floats) -> None:
    """Put R⁻¹ vector in `solution`."""
    n_members = basis.n_members[0]
    for k in range(n_members - 1, -1, -1):
        known = dot(basis.factor[k, k + 1 : n_members], solution[k + 1 : n_members])
        solution[k] = (vector[k] - known) / basis.factor[k, k]


@helper
def admit(basis: Basis, variable: int, column: Floats, curvature: float) -> None:
    """Add a member, given its column of R and the curvature that the others leave it."""
    n_members = basis.n_members[0]
    for k in range(n_members):
        basis.factor[k, n_members] = column[k]
    basis.factor[n_members, n_members] = math.sqrt(curvature)
    basis.members[n_members] = variable
    basis.n_members[0] = n_members + 1


@helper
def dismiss(basis: Basis, variable: int, groups: Ints) -> None:
    """Remove a member or a pivot. `groups` has the group of each variable."""
    group = groups[variable]
    if basis.pivots[group] == variable:
        _replace_pivot(basis, group, groups)
        return
    for at in range(basis.n_members[0]):
        if basis.members[at] == variable:
            _remove_member(basis, at)
            return


@helper
def _replace_pivot(basis: Basis, group: int, groups: Ints) -> None:
    """Make the group's first member its pivot, if it has any member."""
    members = basis.members[: basis.n_members[0]]
    at = 0
    while at < len(members) and groups[members[at]] != group:
        at += 1
    if at == len(members):
        basis.pivots[group] = NONE
        return
    basis.pivots[group] = members[at]
    # Each other member's new direction is its old one minus that of the new pivot.
    for k in range(at + 1):
        for j in range(at + 1, len(members)):
            if groups[members[j]] == group:
                basis.factor[k, j] -= basis.factor[k, at]
    _remove_member(basis, at)


@helper(inline=False)
def _remove_member(basis: Basis, at: int) -> None:
    """Delete column `at` of the factor, and make the factor triangular again."""
    factor = basis.factor
    n_members = basis.n_members[0]
    # Shifting the later columns left leaves one entry below the diagonal in each.
    for k in range(n_members):
        row = factor[k, max(at, k - 1) : n_members]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    # Givens rotations remove those entries.
    for k in range(at, n_members - 1):
        basis.members[k] = basis.members[k + 1]
        above = factor[k, k : n_members - 1]
        below = factor[k + 1, k : n_members - 1]
        length = math.hypot(above[0], below[0])
        cosine = above[0] / length
        sine = below[0] / length
        for j in range(len(above)):
            upper_entry = above[j]
            lower_entry = below[j]
            above[j] = cosine * upper_entry + sine * lower_entry
            below[j] = cosine * lower_entry - sine * upper_entry
    basis.n_members[0] = n_members - 1
