"""A reduced set of support vectors, by orthogonal least squares (Chen, Cowan and Grant, 1991).

Each step takes the vector that most lowers the squared error of the decision values on some rows.
The vectors stay training rows, so sparse ones stay sparse, and each keeps its class.

With many classes, only the pairs that are hardest to tell apart choose the vectors. The other
pairs are then fitted to the chosen vectors, in batches.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.reference import Vectors, pieces
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, coefficients_by_function
from dualsvm._runtime.types import Floats, Ints, Matrix

_CANDIDATES_PER_VECTOR = 4
_FEWEST_CANDIDATES = 2000
_MOST_CANDIDATES = 6000
# About this many pairs choose the vectors, but each class is in at least `_FEWEST_RIVALS` of them.
_CHOOSING_PAIRS = 1500
_FEWEST_RIVALS = 4
# The other pairs are fitted on at most this many rows of a class, or on more for each vector.
_ROWS_PER_CLASS = 200
_ROWS_PER_VECTOR = 4
# The ridge is this share of the mean curvature. It keeps the coefficients small, so that
# prediction can prove most signs in float32.
_RIDGE = 1e-6


class Sample(NamedTuple):
    """Rows, grouped by the class that the model gives them, and its decision values there.

    A regressor's rows are one group. A one-class model's are two: outside and inside.
    """

    rows: Matrix
    group_sizes: Ints
    # With more than two classes, column c has the value of the pair of class c and the row's own
    # class, since a pair needs to be right only on the rows that go to one of its two classes.
    # Otherwise there is one column.
    values: Floats


class _Targets(NamedTuple):
    """The rows on which some decision functions are imitated. Each array is (functions, rows)."""

    rows: Ints
    values: Floats
    weights: Floats  # They are 0 in the padding of a function with fewer rows than the others.


def _two_groups(sizes: Ints, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """For items that are sorted by group, the indices of those in each pair of groups.

    Also returns each item's side: 0 for the first group, 1 for the second, and -1 for the padding
    that gives every pair the same length.
    """
    starts = sizes.cumsum() - sizes
    n_first = sizes[first, None]
    n_both = n_first + sizes[second, None]
    positions = np.arange(n_both.max())
    is_first = positions < n_first
    indices = positions + np.where(is_first, starts[first, None], starts[second, None] - n_first)
    sides = np.where(is_first, 0, 1)
    is_padding = positions >= n_both
    return np.where(is_padding, 0, indices), np.where(is_padding, -1, sides)


def _targets(sample: Sample, first: Ints, second: Ints) -> _Targets:
    """For the functions that separate the groups `first` from the groups `second`."""
    rows, sides = _two_groups(sample.group_sizes, first, second)
    if sample.values.shape[1] == 1:
        values = sample.values[rows, 0]
    else:
        values = sample.values[rows, np.where(sides == 0, second[:, None], first[:, None])]

    # An error matters most near the boundary, where it can change a sign. Each side is weighted
    # on its own scale and gets the same total, so that a rare class counts like a common one.
    weights = np.zeros(values.shape)
    for side in (0, 1):
        is_on_side = sides == side
        sizes = np.where(is_on_side, np.abs(values), 0.0)
        mean_sizes = _divided(sizes.sum(axis=1), is_on_side.sum(axis=1))
        nearness = np.where(is_on_side, 1 / (1 + _divided(2 * sizes, mean_sizes[:, None]) ** 2), 0)
        weights += _divided(nearness, nearness.sum(axis=1, keepdims=True))
    return _Targets(rows, values, weights)


def _divided(numerators: Floats, denominators: Floats) -> Floats:
    """The quotients, with 0 where a denominator is 0."""
    return numerators / np.where(denominators > 0, denominators, np.inf)


class _Selection:
    """One function's candidates, and a Cholesky factor of their Gram matrix that grows by rows."""

    def __init__(
        self,
        vectors: Vectors,
        rows: Matrix,
        sums: Floats,
        weights: Floats,
        has_free_intercept: bool,
        n_vectors: int,
    ) -> None:
        """`sums` are what the weighted sum of the vectors' kernel values should be at `rows`."""
        n_candidates = len(vectors.norms)
        gram = np.zeros((n_candidates, n_candidates))
        slopes = np.zeros(n_candidates)
        column_totals = np.zeros(n_candidates)
        for span in pieces(len(weights), vectors.width // 8):
            roots = np.sqrt(weights[span])
            values = vectors.values(rows[span]) * roots[:, None]
            gram += values.T @ values
            slopes += (roots * sums[span]) @ values
            column_totals += roots @ values

        # Fitting the intercept too is the same as centring the columns and the targets.
        self._column_means = np.zeros(n_candidates)
        self._target_mean = 0.0
        if has_free_intercept and weights.any():
            self._column_means = column_totals / weights.sum()
            self._target_mean = float(weights @ sums / weights.sum())
        self._ridge = _RIDGE * (gram.trace() / n_candidates if gram.any() else 1.0)
        gram -= np.outer(column_totals, self._column_means)
        gram[np.diag_indices(n_candidates)] += self._ridge

        self._gram = gram
        self._slopes = slopes - column_totals * self._target_mean
        self._curvatures = gram.diagonal().copy()
        self._factor = np.empty((min(n_vectors, n_candidates), n_candidates))
        self._projections = np.empty(n_candidates)
        self.taken: list[int] = []

    def gains(self) -> Floats:
        """How far each candidate would lower the squared error."""
        return self._slopes**2 / self._curvatures

    def take(self, candidate: int) -> None:
        step = len(self.taken)
        root = np.sqrt(self._curvatures[candidate])
        earlier_rows = self._factor[:step]
        row = (self._gram[candidate] - earlier_rows[:, candidate] @ earlier_rows) / root
        self._factor[step] = row
        self._projections[step] = self._slopes[candidate] / root
        self._slopes -= row * self._projections[step]
        self._curvatures = np.maximum(self._curvatures - row * row, self._ridge)
        self.taken.append(candidate)

    def solution(self) -> tuple[Floats, float]:
        """The coefficients of the candidates taken, and the change in the intercept."""
        n_taken = len(self.taken)
        upper = np.triu(self._factor[:n_taken, self.taken])
        coefficients = np.linalg.solve(upper, self._projections[:n_taken])
        shift = self._target_mean - self._column_means[self.taken] @ coefficients
        return coefficients, float(shift)


class _Function(NamedTuple):
    """A decision function that takes part in choosing the vectors."""

    function_id: int
    first: int  # `first` and `second` are its two classes. Both are 0 in a model without classes.
    second: int
    members: Ints  # These are the candidates of those classes.
    selection: _Selection


def candidates_of(model: Model, n_vectors: int, generator: np.random.Generator) -> Ints:
    """A sorted sample of positions among the support vectors.

    The classes take turns, so a rare class keeps all its vectors. Within a class, those with
    large coefficients are the likelier.
    """
    wanted = np.clip(_CANDIDATES_PER_VECTOR * n_vectors, _FEWEST_CANDIDATES, _MOST_CANDIDATES)
    sizes = np.abs(model.dual_coef).sum(axis=0) + np.finfo(float).tiny
    with np.errstate(over="ignore"):
        keys = generator.exponential(size=len(sizes)) / sizes
    by_class = np.split(keys, model.n_support.cumsum()[:-1])
    ranks = np.concatenate([own.argsort().argsort() for own in by_class])
    return np.sort(ranks.argsort(kind="stable")[: max(wanted, n_vectors)])


def reduced(
    model: Model, n_vectors: int, candidates: Ints, sample: Sample, has_free_intercept: bool
) -> Model:
    """The model with `n_vectors` of the candidates, fitted to its decision values on the sample."""
    n_classes = len(model.n_support)
    owners = np.arange(n_classes).repeat(model.n_support)[candidates]
    choosing = _choosing_functions(sample, n_classes)
    functions = [
        _function(model, function_id, candidates, owners, sample, has_free_intercept, n_vectors)
        for function_id in choosing
    ]
    kept = _choose(functions, owners, n_classes, n_vectors)

    smaller = replace(
        without_certificate(model),
        support=model.support[candidates[kept]],
        vectors=model.vectors[candidates[kept]],
        n_support=np.bincount(owners[kept], minlength=n_classes).astype(model.n_support.dtype),
        dual_coef=np.zeros((len(model.dual_coef), n_vectors)),
        intercept=model.intercept.copy(),
    )
    for function in functions:
        taken = function.members[function.selection.taken]
        lines = _coefficient_lines(owners[taken], function.first, function.second)
        coefficients, shift = function.selection.solution()
        smaller.dual_coef[lines, np.searchsorted(kept, taken)] = coefficients
        smaller.intercept[function.function_id] += shift
    _fit_pairs(smaller, np.setdiff1d(np.arange(model.n_functions), choosing), sample)
    return smaller if model.coef is None else _with_coef(smaller)


def _coefficient_lines(owners: Ints, first: Ints | int, second: Ints | int) -> Ints:
    """The rows of `dual_coef` in which vectors of the classes `owners` hold a pair's value."""
    return np.where(owners == second, first, second - 1)


def _choosing_functions(sample: Sample, n_classes: int) -> list[int]:
    """All the functions of a few classes. Of many, each class's pairs with its nearest rivals."""
    first, second = class_pairs(n_classes)
    most_rivals = max(_FEWEST_RIVALS, 2 * _CHOOSING_PAIRS // n_classes)
    if n_classes - 1 <= most_rivals:
        return list(range(max(1, len(first))))

    # A pair's margin is the mean size of its values, on the rows of either class.
    groups = np.split(np.abs(sample.values), sample.group_sizes.cumsum()[:-1])
    margins = np.array([_divided(own.sum(axis=0), np.array(len(own))) for own in groups])
    order = np.argsort(margins[first, second] + margins[second, first], kind="stable")
    n_rivals = [0] * n_classes
    chosen = []
    for pair_id, one, other in np.column_stack([order, first[order], second[order]]).tolist():
        have_room = max(n_rivals[one], n_rivals[other]) < most_rivals
        lacks_a_rival = min(n_rivals[one], n_rivals[other]) == 0
        if have_room or lacks_a_rival:
            chosen.append(pair_id)
            n_rivals[one] += 1
            n_rivals[other] += 1
    return chosen


def _function(
    model: Model,
    function_id: int,
    candidates: Ints,
    owners: Ints,
    sample: Sample,
    has_free_intercept: bool,
    n_vectors: int,
) -> _Function:
    n_groups = len(sample.group_sizes)
    if n_groups == 1:  # A regressor has no boundary, so its rows weigh the same.
        rows = sample.rows
        values = sample.values[:, 0]
        weights = np.ones(len(values))
    else:
        first_groups, second_groups = class_pairs(n_groups)
        targets = _targets(sample, first_groups[[function_id]], second_groups[[function_id]])
        rows = sample.rows[targets.rows[0]]
        values = targets.values[0]
        weights = targets.weights[0]

    first = 0
    second = 0
    if model.classes is not None:
        first_classes, second_classes = class_pairs(n_groups)
        first = int(first_classes[function_id])
        second = int(second_classes[function_id])
    members = np.flatnonzero((owners == first) | (owners == second))
    vectors = Vectors(model.kernel, model.vectors[candidates[members]])
    sums = values - model.intercept[function_id]
    if model.is_svdd:  # SVDD's decision value is twice the sum, minus k(x, x).
        sums = (sums + vectors.diagonal(rows)) / 2
    selection = _Selection(vectors, rows, sums, weights, has_free_intercept, n_vectors)
    return _Function(function_id, first, second, members, selection)


def _choose(functions: list[_Function], owners: Ints, n_classes: int, n_vectors: int) -> Ints:
    """Take the candidate that gains most over all the functions, `n_vectors` times."""
    gains = np.zeros(len(owners))
    functions_of_class: list[list[_Function]] = [[] for _ in range(n_classes)]
    for function in functions:
        gains[function.members] += function.selection.gains()
        for own_class in {function.first, function.second}:
            functions_of_class[own_class].append(function)

    is_taken = np.zeros(len(owners), bool)
    lacks_a_vector = np.bincount(owners, minlength=n_classes) > 0
    for n_left in range(n_vectors, 0, -1):
        is_allowed = ~is_taken
        # A class without a vector is seldom predicted, so the last ones go to such classes.
        if n_left <= lacks_a_vector.sum():
            is_allowed &= lacks_a_vector[owners]
        best = int(np.where(is_allowed, gains, -np.inf).argmax())
        is_taken[best] = True
        lacks_a_vector[owners[best]] = False
        for function in functions_of_class[owners[best]]:
            gains[function.members] -= function.selection.gains()
            function.selection.take(int(np.searchsorted(function.members, best)))
            gains[function.members] += function.selection.gains()
    return np.flatnonzero(is_taken)


def _fit_pairs(model: Model, pair_ids: Ints, sample: Sample) -> None:
    """Write these pairs' coefficients and intercepts, by least squares on the model's vectors.

    Pairs with the same number of vectors and a like number of rows are solved as one batch.
    """
    if not len(pair_ids):
        return
    sample = _thinned(sample, np.maximum(_ROWS_PER_CLASS, _ROWS_PER_VECTOR * model.n_support))
    vectors = Vectors(model.kernel, model.vectors)
    kernel_values = np.empty((sample.rows.shape[0], len(model.support)), np.float32)
    for span in pieces(len(kernel_values), vectors.width):
        kernel_values[span] = vectors.values(sample.rows[span])

    first, second = class_pairs(len(model.n_support))
    n_rows = (sample.group_sizes[first] + sample.group_sizes[second])[pair_ids]
    n_columns = (model.n_support[first] + model.n_support[second])[pair_ids]
    _, row_bits = np.frexp(n_rows)
    for width, bits in np.unique(np.column_stack([n_columns, row_bits]), axis=0):
        alike = pair_ids[(n_columns == width) & (row_bits == bits)]
        for span in pieces(len(alike), int((width + 1) * max(2**bits, width))):
            _fit_batch(model, alike[span], sample, kernel_values)


def _thinned(sample: Sample, most_rows: Ints) -> Sample:
    """The first rows of each group. Rows are in random order, so those stand for the rest."""
    sizes = np.minimum(sample.group_sizes, most_rows)
    starts = sample.group_sizes.cumsum() - sample.group_sizes
    kept = np.concatenate(
        [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    )
    return Sample(sample.rows[kept], sizes, sample.values[kept])


def _fit_batch(model: Model, pair_ids: Ints, sample: Sample, kernel_values: Floats) -> None:
    """Write the coefficients and intercepts of pairs that have the same number of vectors."""
    first_classes, second_classes = class_pairs(len(model.n_support))
    first = first_classes[pair_ids]
    second = second_classes[pair_ids]
    targets = _targets(sample, first, second)
    columns, sides = _two_groups(model.n_support, first, second)
    width = columns.shape[1]
    features = kernel_values[targets.rows[:, :, None], columns[:, None, :]].astype(float)

    # The weights of each pair add up to 1, so that products with them are means.
    weights = _divided(targets.weights, targets.weights.sum(axis=1, keepdims=True))
    weighted = (features * weights[:, :, None]).transpose(0, 2, 1)
    feature_means = weighted.sum(axis=2)
    target_means = (weights * targets.values).sum(axis=1)
    gram = weighted @ features
    traces = np.trace(gram, axis1=1, axis2=2)
    ridges = _RIDGE * np.where(traces > 0, traces / max(1, width), 1.0)
    gram -= feature_means[:, :, None] * feature_means[:, None, :]
    gram += ridges[:, None, None] * np.eye(width)
    slopes = weighted @ (targets.values - target_means[:, None])[:, :, None]
    coefficients = np.linalg.solve(gram, slopes)[:, :, 0]

    owners = np.where(sides == 0, first[:, None], second[:, None])
    lines = _coefficient_lines(owners, first[:, None], second[:, None])
    model.dual_coef[lines, columns] = coefficients
    model.intercept[pair_ids] = target_means - (feature_means * coefficients).sum(axis=1)


def without_certificate(model: Model) -> Model:
    """Drop all that describes the fit, since the coefficients are no longer its multipliers."""
    return replace(
        model,
        certificate=None,
        history=None,
        n_iter=None,
        squared_norm=None,
        cost=None,
        sample_weight=None,
        targets=None,
    )


def _with_coef(model: Model) -> Model:
    """Sum the linear kernel's w again, and for SVDD the radius around that new centre."""
    coef = coefficients_by_function(model.dual_coef, model.n_support).T @ model.vectors
    model = replace(model, coef=type(model.vectors)(coef) if sp.issparse(coef) else coef)
    if not model.is_svdd:
        return model
    centre = coef.data if sp.issparse(coef) else coef.ravel()
    return replace(model, squared_radius=float(model.intercept[0] + centre @ centre))
