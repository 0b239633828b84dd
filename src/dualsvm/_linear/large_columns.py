"""Columns, such as timestamps, that are far too large for the penalty to matter.

Such a column hurts twice. It ruins the conditioning of every method, which `Rescaling` mends. And
its entry of u = Xᵀβ is a sum of huge terms that must cancel almost exactly, which no float64 β can
do, so the dual objective is lost in round-off. `Balancer` proves that an exact β lies close by.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular

from dualsvm._linear.design import Design, design_of, matrix_of
from dualsvm._linear.outliers import typical_size
from dualsvm._linear.problem import LinearProblems, ManyTargets, Regression
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Floats, Ints

# These are multiples of the `penalised_norm`. A column is large from the first, if some column
# reaches the second. Below that the methods need no help.
_LARGE = 3e4
_HARMFUL = 3e6
_MOST_LARGE_COLUMNS = 1024
_ENTRIES_TO_SPARE = 1 << 22
_SAMPLE_SIZE = 255
_DEPENDENT = 1e-13  # A unit column with less than this left in a QR factorisation is dependent.


def large_columns_of(design: Design, problems: LinearProblems) -> Ints:
    """There are none if a dense copy of them would far outweigh a sparse design."""
    most = max(2 * design.row_entries, _ENTRIES_TO_SPARE / design.rows.n_rows)
    large = large_columns(design.column_norms, penalised_norm(problems))
    return large if len(large) <= most else large[:0]


def penalised_norm(problems: LinearProblems) -> float:
    """The norm of a column at which the penalty holds its weight back as much as the loss does."""
    weight = _rough_median(problems.weights)
    if isinstance(problems, Regression | ManyTargets):
        curvature = problems.cost * weight
        if not problems.form.is_squared:
            curvature /= _rough_median(problems.targets) or 1.0
    else:
        curvature = float(problems.own.min()) * weight
    if curvature == 0:
        return math.inf
    if problems.form.is_l1:
        # The L1 penalty fades only with the first power of a column's norm.
        return 100 / (curvature * math.sqrt(len(problems.weights)))
    return 1 / math.sqrt(curvature)


def _rough_median(values: Floats) -> float:
    """Of the sizes that are not 0. A sample is enough, since only the power of ten matters."""
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    return typical_size(np.abs(sample)) or typical_size(np.abs(values))


def large_columns(column_norms: Floats, unit: float) -> Ints:
    """The large columns, given the `penalised_norm`. There are none if they are too many."""
    if column_norms.max() > _HARMFUL * unit:
        columns = np.flatnonzero(column_norms > _LARGE * unit)
        if len(columns) <= _MOST_LARGE_COLUMNS:
            return columns
    return np.empty(0, np.int64)


class Rescaling(NamedTuple):
    """A design whose large columns are replaced by smaller ones, with the same span.

    Their weights are then larger and so more penalised, but still far less than the tolerance
    notices. That is only a guess: every answer is judged on the real design.
    """

    design: Design
    others: Ints  # The columns that are kept. They come first, and the constant one is last.
    large: Ints
    rotation: Floats
    factors: Floats

    def original_weights(self, w: Floats) -> Floats:
        original = np.zeros((len(self.others) + len(self.large), *w.shape[1:]))
        original[self.others] = np.delete(w, self._new_columns, axis=0)[: len(self.others)]
        original[self.large] = (self.rotation * self.factors) @ w[self._new_columns]
        return original

    def rescaled_weights(self, original: Floats) -> Floats:
        w = np.zeros((self.design.width, *original.shape[1:]))
        kept = np.delete(np.arange(len(w)), self._new_columns)[: len(self.others)]
        w[kept] = original[self.others]
        w[self._new_columns] = (self.rotation / self.factors).T @ original[self.large]
        return w

    @property
    def _new_columns(self) -> slice:
        return slice(-1 - len(self.large), -1)


def rescaling_of(
    design: Design, large: Ints, unit: float, room: float, may_rotate: bool, pool: ThreadPool
) -> Rescaling:
    """Shrink the large columns to `room` times the size from which a column counts as large.

    The L2 penalty allows them to be rotated first. That gathers an offset which they share into
    one column, and leaves their differences in columns of their own.
    """
    block = design.dense_columns(large)
    rotation = np.eye(len(large))
    if may_rotate:
        rotation = np.linalg.svd(np.linalg.qr(block, mode="r")).Vh.T
        block = block @ rotation
    largest_norm = room * _LARGE * unit
    factors = largest_norm / np.maximum(np.linalg.norm(block, axis=0), largest_norm)
    block *= factors

    others = np.setdiff1d(np.arange(design.width), large)
    features = others[others < design.rows.n_features]
    constant = design.constant if len(features) < len(others) else 0.0
    kept = matrix_of(design.rows)[:, features]
    if design.rows.is_dense:
        X = np.hstack([kept, block])
    else:
        X = sp.hstack([kept, sp.csr_array(block)], format="csr")
    return Rescaling(design_of(X, constant, pool), others, large, rotation, factors)


class Balancer:
    """Finds the smallest change of β that gives chosen entries of u = Xᵀβ their wanted values.

    A move is a change of β that can be made in either direction, together with all other moves,
    without leaving the limits. `effects` (n_moves, n_entries) says what each does to the entries.
    """

    def __init__(self, effects: Floats) -> None:
        self.effect_norms = np.linalg.norm(effects, axis=0)
        scales = np.where(self.effect_norms > 0, self.effect_norms, 1.0)
        basis, triangle, order = qr(effects / scales, mode="economic", pivoting=True)
        rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT))
        self._entries = order[:rank]
        self._basis = basis[:, :rank]
        inverse = solve_triangular(triangle[:rank, :rank], np.eye(rank), trans="T")
        self._inverse = inverse / scales[self._entries]

    @property
    def is_controlled(self) -> Bools:
        """For each entry, whether the moves can set it independently of the others."""
        return np.isin(np.arange(len(self.effect_norms)), self._entries)

    def amounts(self, mismatch: Floats) -> Floats:
        """How much of each move adds `mismatch` to the controlled entries."""
        return np.asarray(self._basis @ (self._inverse @ mismatch[self._entries]))

    def distance(self, mismatch: Floats, errors: Floats) -> float:
        """A bound on the norm of the exact amounts, if `mismatch` is known to within `errors`."""
        known = np.linalg.norm(self._inverse @ mismatch[self._entries])
        unknown = np.linalg.norm(np.abs(self._inverse) @ errors[self._entries])
        # The factor of 2 covers the round-off of the factorisation.
        return 2 * float(known + unknown)
