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
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.sums import dot
from dualsvm._runtime.threads import serial_blas
from dualsvm._runtime.types import Floats, Floats2D, Ints, Ints1D, Writable

NONE = -1  # In place of a variable.
# Curvature below this share of the kernel's values is no proof of independence.
INDEPENDENT = 16 * EPSILON
# From so many free variables, LAPACK is quicker than admitting them one at a time.
WORTH_FACTORISING = 96


class Basis(NamedTuple):
    """The basis of one working set of up to some `size`. Variables are indices in that set."""

    factor: Writable[Floats2D]  # (size, padded size) Upper triangular R. RᵀR is the curvature.
    members: Writable[Ints1D]  # (size,)
    n_members: Writable[Ints1D]  # (1,)
    pivots: Writable[Ints1D]  # (2,) One for each group, or NONE.
    entering: Writable[Ints1D]  # (1,) The variable whose move a bound interrupted, or NONE.

    @classmethod
    def blank(cls, factor: Floats) -> "Basis":
        """It must be cleared before use."""
        return cls(
            factor=factor,
            members=np.empty(len(factor), np.int64),
            n_members=np.empty(1, np.int64),
            pivots=np.empty(2, np.int64),
            entering=np.empty(1, np.int64),
        )


@helper
def clear(basis: Basis) -> None:
    basis.n_members[0] = 0
    basis.pivots[:] = NONE
    basis.entering[0] = NONE


def factorise(basis: Basis, sets: WorkingSets, p: int, gram: Floats) -> None:
    """Fill an empty basis with problem p's free variables at once, if there are many."""
    own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
    group = sets.group[own]
    beta = sets.beta[own]
    free = np.flatnonzero((beta > sets.lower[own]) & (beta < sets.upper[own]))
    if len(free) < WORTH_FACTORISING:
        return
    groups, firsts = np.unique(group[free], return_index=True)
    basis.pivots[groups] = free[firsts]
    members = np.delete(free, firsts)

    # LAPACK needs rows without padding, so it works in the start of the factor's memory.
    n_members = len(members)
    curvature = basis.factor.reshape(-1)[: n_members**2].reshape(n_members, n_members)
    _fill_curvature(gram, members, basis.pivots[group[members]], curvature)
    least_curvature = 1e4 * INDEPENDENT * np.abs(gram[free, free]).max()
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
        member_row = gram[members[k]]
        pivot_row = gram[pivots[k]]
        for j in range(len(members)):
            member = np.uint64(members[j])
            pivot = np.uint64(pivots[j])
            at_member = member_row[member] - pivot_row[member]
            at_pivot = member_row[pivot] - pivot_row[pivot]
            curvature[k, j] = at_member - at_pivot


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
