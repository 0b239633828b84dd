"""The free variables that Newton steps keep optimal, with a Cholesky factor of their curvature.

Each group has a *pivot*, which absorbs the others' moves and so keeps the group's sum. A *member*
stands for the direction "raise me, lower my pivot". Members stay linearly independent, so the
factor exists however singular the kernel is.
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

# Entries of `state`, after the two groups' pivots. A pivot or entering variable of -1 is none.
COUNT, ENTERING = 2, 3
# Curvature below this share of the kernel's values is no proof of independence.
INDEPENDENT = 16 * EPSILON
WORTH_FACTORISING = 96  # free variables; fewer are as quick to admit one at a time


class Basis(NamedTuple):
    factor: Writable[Floats2D]  # upper triangular R, with RᵀR the members' curvature
    members: Writable[Ints1D]
    state: Writable[Ints1D]


def blank_basis(factor: Floats) -> Basis:
    return Basis(factor, np.empty(len(factor), np.int64), np.array([-1, -1, 0, -1]))


def factorise(basis: Basis, sets: WorkingSets, p: int, gram: Floats) -> None:
    """Start an empty basis from problem p's free variables at once, if there are many."""
    own, factor = slice(sets.starts[p], sets.starts[p] + sets.sizes[p]), basis.factor
    group, beta = sets.group[own], sets.beta[own]
    free = np.flatnonzero((beta > sets.lower[own]) & (beta < sets.upper[own]))
    if len(free) < WORTH_FACTORISING:
        return
    groups, firsts = np.unique(group[free], return_index=True)
    basis.state[groups] = free[firsts]
    members = np.delete(free, firsts)
    curvature = factor.reshape(-1)[: len(members) ** 2].reshape(len(members), len(members))
    _fill_curvature(gram, members, basis.state[group[members]], curvature)
    floor = 1e4 * INDEPENDENT * np.abs(gram[free, free]).max()
    with serial_blas():
        _, order, rank, _ = dpstrf(curvature.T, tol=floor, lower=1, overwrite_a=1)
    if not curvature[0, 0] ** 2 > floor:  # LAPACK takes the first pivot whatever its size
        rank = 0
    for k in reversed(range(rank)):  # spread the rows out to the factor's own stride
        factor[k, :rank] = curvature[k, :rank].copy()
    basis.members[:rank], basis.state[COUNT] = members[order[:rank] - 1], rank


@compiled
def _fill_curvature(
    gram: Floats2D, members: Ints1D, pivots: Ints1D, curvature: Writable[Floats2D]
) -> None:
    for k in range(len(members)):
        own, pivot = gram[members[k]], gram[pivots[k]]
        for j in range(len(members)):
            a, b = np.uint64(members[j]), np.uint64(pivots[j])
            curvature[k, j] = (own[a] - pivot[a]) - (own[b] - pivot[b])


@helper
def solve_lower(basis: Basis, vector: Floats) -> None:
    """Replace `vector` by R⁻ᵀ vector."""
    count = basis.state[COUNT]
    for k in range(count):
        solved = vector[k] = vector[k] / basis.factor[k, k]
        row, rest = basis.factor[k, k + 1 : count], vector[k + 1 : count]
        for j in range(len(row)):
            rest[j] -= solved * row[j]


@helper
def solve_upper(basis: Basis, vector: Floats, solution: Floats) -> None:
    """Put R⁻¹ vector in `solution`."""
    count = basis.state[COUNT]
    for k in range(count - 1, -1, -1):
        row, rest = basis.factor[k, k + 1 : count], solution[k + 1 : count]
        solution[k] = (vector[k] - dot(row, rest)) / basis.factor[k, k]


@helper
def admit(basis: Basis, variable: int, column: Floats, curvature: float) -> None:
    count = basis.state[COUNT]
    for k in range(count):
        basis.factor[k, count] = column[k]
    basis.factor[count, count] = math.sqrt(curvature)
    basis.members[count], basis.state[COUNT] = variable, count + 1


@helper
def dismiss(basis: Basis, variable: int, group: Ints) -> None:
    """Remove a member or a pivot. A pivot's place goes to the first member of its group."""
    factor, members, count = basis.factor, basis.members, basis.state[COUNT]
    is_pivot = basis.state[group[variable]] == variable
    at = 0
    while at < count and not (
        group[members[at]] == group[variable] if is_pivot else members[at] == variable
    ):
        at += 1
    if is_pivot:
        basis.state[group[variable]] = members[at] if at < count else -1
    if at == count:
        return
    for k in range(at + 1 if is_pivot else 0):
        for j in range(at + 1, count):
            if group[members[j]] == group[variable]:
                factor[k, j] -= factor[k, at]
    for k in range(count):  # close the gap, which leaves one entry below the diagonal
        row = factor[k, max(at, k - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(at, count - 1):  # and rotate those away
        members[k] = members[k + 1]
        above, below = factor[k, k : count - 1], factor[k + 1, k : count - 1]
        length = math.hypot(above[0], below[0])
        cosine, sine = above[0] / length, below[0] / length
        for j in range(len(above)):
            a, b = above[j], below[j]
            above[j], below[j] = cosine * a + sine * b, cosine * b - sine * a
    basis.state[COUNT] = count - 1
