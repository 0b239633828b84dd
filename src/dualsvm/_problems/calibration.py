"""The folds behind `probability=True`, which are the same in every pair of classes.

Each pair's sigmoid is fitted to its held-out decision values. With more than two classes, a sample
of the held-out rows also gives the power to which the coupled probabilities are raised.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._kernels.costs import SMALL
from dualsvm._problems.decoding import Functions
from dualsvm._problems.formulations import Examples, c_classification
from dualsvm._problems.one_against_one import ClassPairs
from dualsvm._problems.pairs import class_pairs
from dualsvm._problems.power_sample import PowerSample
from dualsvm._problems.sigmoid import sigmoids_of
from dualsvm._qp.problems import Problems, ProblemSet
from dualsvm._qp.state import Settings
from dualsvm._runtime import ragged
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._solvers.solutions import Solutions
from dualsvm._solvers.solve import solve

N_FOLDS = 5
_NO_FOLD = N_FOLDS  # As a fold, it holds nothing out. As a row's fold, the row is never held out.
_FOLD_TOLERANCE = 1e-3  # Its effect on the sigmoid is far below that of the choice of folds.
_ROWS_AT_ONCE = 1 << 19  # The refits that are solved together have about this many rows.

# Coupling one row takes a time in proportion to the number of pairs, so the sample for the power
# shrinks as the classes grow. The smallest one fixes the mean confidence to about 0.03.
_SAMPLED_VALUES = 1 << 21
_FEWEST_SAMPLED_ROWS = 200
_MOST_SAMPLED_ROWS = 2000


class Folds(NamedTuple):
    """Each array has an entry for every training row."""

    fold_of: Ints
    class_of: Ints  # It is -1 for a row that no pair uses.
    weights: Floats  # These leave out the class weights, which must not change the frequencies.


def deal_folds(pairs: ClassPairs, weights: Floats, generator: np.random.Generator) -> Folds:
    """Stratified folds. The only row of a class is never held out."""
    fold_of = np.full(len(weights), _NO_FOLD)
    class_of = np.full(len(weights), -1)
    for code, rows in enumerate(np.split(pairs.rows, pairs.class_starts[1:-1])):
        class_of[rows] = code
        if len(rows) > 1:
            fold_of[generator.permutation(rows)] = np.arange(len(rows)) % N_FOLDS
    return Folds(fold_of, class_of, weights)


def draw_sample(folds: Folds, generator: np.random.Generator) -> PowerSample | None:
    """Held-out rows to fit the power to, or None if every class has a single row.

    They come from as few folds as will do, because each fold in use needs sigmoids of its own.
    """
    n_classes = int(folds.class_of.max()) + 1
    n_pairs = n_classes * (n_classes - 1) // 2
    size = int(np.clip(_SAMPLED_VALUES // n_pairs, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    fold_sizes = np.bincount(folds.fold_of, minlength=N_FOLDS)[:N_FOLDS]
    n_folds = min(N_FOLDS, 1 + int(np.searchsorted(fold_sizes.cumsum(), size)))
    rows = np.flatnonzero(folds.fold_of < n_folds)
    if not len(rows):
        return None

    # The first folds hold more than their share of a small class, so restore each class's weight.
    codes = folds.class_of[rows]
    is_used = folds.class_of >= 0
    class_totals = np.bincount(folds.class_of[is_used], folds.weights[is_used])
    drawn_totals = np.bincount(codes, folds.weights[rows])
    shares = folds.weights[rows] * class_totals[codes] / drawn_totals[codes]
    shares /= shares.sum()
    if len(rows) <= size:
        return PowerSample(rows, codes, shares * len(rows), n_classes)

    # Systematic sampling draws each row in proportion to its weight, with little repetition.
    order = generator.permutation(len(rows))
    marks = (np.arange(size) + 0.5) / size
    drawn, counts = np.unique(
        order[np.searchsorted(shares[order].cumsum(), marks)], return_counts=True
    )
    return PowerSample(rows[drawn], codes[drawn], counts.astype(np.float64), n_classes)


def fit_sigmoids(
    backend: Backend,
    pairs: ClassPairs,
    problems: ProblemSet,
    solutions: Solutions,
    settings: Settings,
    folds: Folds,
    sample: PowerSample | None,
) -> Floats:
    """A row of A and a row of B, where a pair's P(first class) = 1 / (1 + exp(A f + B)).

    It also records, in `sample`, what each pair makes of the sampled rows without their fold.
    """
    n_pairs = len(solutions.results)
    first, second = class_pairs(len(pairs.sizes))
    # With fewer rows than folds, holding one out would tip the balance against its own class.
    # The sigmoid of such a pair is fitted to its training values.
    is_small = np.minimum(pairs.sizes[first], pairs.sizes[second]) < N_FOLDS
    is_sampled = np.zeros(len(folds.fold_of), bool)
    if sample is not None:
        is_sampled[sample.rows] = True

    # Pairs of neighbouring classes go together, since they read the same kernel values.
    groups = pairs.class_starts[:-1] // SMALL
    order = np.lexsort([groups[second], groups[first]])
    step = 1 + _ROWS_AT_ONCE // (N_FOLDS * np.diff(pairs.starts).max())
    sigmoids = np.empty((n_pairs, 2))
    for pair_ids in np.split(order, np.arange(step, n_pairs, step)):
        taken = problems.take(pair_ids)
        batch = _Batch(
            taken,
            fold_of=folds.fold_of[taken.rows],
            weights=folds.weights[taken.rows],
            is_sampled=is_sampled[taken.rows],
            is_small=is_small[pair_ids],
        )
        batch.solve(backend, solutions.take(pair_ids), settings)
        sigmoids[pair_ids] = batch.sigmoids(backend.pool)
        if sample is not None and batch.has_sampled_rows:
            rows, pairs_in_batch, log_odds = batch.sampled_log_odds(backend.pool)
            sample.record(rows, pair_ids[pairs_in_batch], log_odds)
    return sigmoids.T.copy()


def fit_label_sigmoids(
    backend: Backend,
    problems: ProblemSet,
    solutions: Solutions,
    settings: Settings,
    weights: Floats,
    seed: int,
) -> Floats:
    """A row of A and a row of B, where a label's P(present) = 1 / (1 + exp(A f + B)).

    Each label gets the folds that a fit to its column alone would get. `weights` has one for each
    training row.
    """
    n_labels = len(solutions.results)
    step = 1 + _ROWS_AT_ONCE // (N_FOLDS * problems.starts[1])
    sigmoids = np.empty((n_labels, 2))
    for label_ids in np.split(np.arange(n_labels), np.arange(step, n_labels, step)):
        taken = problems.take(label_ids)
        rows = taken.rows[: taken.starts[1]]
        fold_of = []
        is_small = []
        for is_present in (taken.upper > 0).reshape(len(label_ids), -1):
            pair = ClassPairs(rows, is_present.astype(np.int64), weights[rows])
            fold_of.append(deal_folds(pair, weights, np.random.default_rng(seed)).fold_of[rows])
            is_small.append(pair.sizes.min() < N_FOLDS)
        batch = _Batch(
            taken,
            fold_of=np.concatenate(fold_of),
            weights=weights[taken.rows],
            is_sampled=np.zeros(len(taken.rows), bool),
            is_small=np.array(is_small),
        )
        batch.solve(backend, solutions.take(label_ids), settings)
        sigmoids[label_ids] = batch.sigmoids(backend.pool)
    return sigmoids.T.copy()


class _Refits(NamedTuple):
    """Problems that each repeat a pair without one fold. `entries` index the pairs' rows."""

    pairs: Ints
    starts: Ints
    entries: Ints
    is_held_out: Bools
    is_whole: Bools  # The entry's refit holds nothing out.


class _Batch:
    """Some pairs, with the refits that their sigmoids and the sample need.

    `is_small` has an entry for each pair. The other arrays have one for each of `problems.rows`.
    """

    def __init__(
        self, problems: Problems, fold_of: Ints, weights: Floats, is_sampled: Bools, is_small: Bools
    ) -> None:
        self._problems = problems
        self._signs = np.where(problems.upper > 0, 1.0, -1.0)
        self._weights = weights
        self._fold_of = fold_of
        self._is_sampled = is_sampled
        self._is_small = ragged.repeated(is_small, problems.starts)
        self.has_sampled_rows = bool(self._is_sampled.any())

        # These tables have a row for each pair, and a column for each fold and for no fold.
        pair_of = ragged.repeated(np.arange(len(problems)), problems.starts)
        self._holds_sample = np.zeros((len(problems), N_FOLDS + 1), bool)
        self._holds_sample[pair_of[self._is_sampled], self._fold_of[self._is_sampled]] = True
        self._is_solved = self._holds_sample.copy()
        self._is_solved[~is_small, :N_FOLDS] = True
        self._is_solved[is_small, _NO_FOLD] = True

    def solve(self, backend: Backend, solutions: Solutions, settings: Settings) -> None:
        """The refits are C-SVC problems even for NuSVC, whose nu need not be feasible in them."""
        settings = replace(settings, tol=max(settings.tol, _FOLD_TOLERANCE), keeps_output=True)
        problems = self._problems
        refits = self._refits(self._is_solved)
        entries = refits.entries
        scales = ragged.repeated(Functions.of(solutions).scales, problems.starts)
        bounds = ((problems.upper - problems.lower) * scales)[entries]
        bounds[refits.is_held_out] = 0.0
        examples = Examples(refits.starts, problems.rows[entries], self._signs[entries], bounds)
        start = (solutions.beta * scales)[entries]
        solved = solve(backend, c_classification(examples, 1.0).starting_at(start), settings)
        values = solved.output + ragged.repeated(Functions.of(solved).intercepts, refits.starts)

        is_read = np.where(self._is_small[entries], refits.is_whole, refits.is_held_out)
        self._values = np.empty(len(problems.rows))
        self._values[entries[is_read]] = values[is_read]
        holds_sample = self._holds_sample[self._is_solved]
        self._sampled_refit_values = values[ragged.repeated(holds_sample, refits.starts)]

    def sigmoids(self, pool: ThreadPool) -> Floats:
        return sigmoids_of(self._values, self._signs, self._weights, self._problems.starts, pool)

    def sampled_log_odds(self, pool: ThreadPool) -> tuple[Ints, Ints, Floats]:
        """The sampled rows, their pairs in this batch, and A f + B for each.

        A and B are fitted again without the row's fold. A row nudges the sigmoids of all its pairs
        towards its own class, and over many classes those nudges would add up to false confidence.
        """
        refits = self._refits(self._holds_sample)
        entries = refits.entries
        is_own = refits.is_held_out | self._is_small[entries]
        values = np.where(is_own, self._sampled_refit_values, self._values[entries])
        weights = np.where(refits.is_held_out, 0.0, self._weights[entries])
        slopes, shifts = sigmoids_of(values, self._signs[entries], weights, refits.starts, pool).T

        wanted = np.flatnonzero(refits.is_held_out & self._is_sampled[entries])
        refit_of = np.searchsorted(refits.starts, wanted, side="right") - 1
        log_odds = slopes[refit_of] * values[wanted] + shifts[refit_of]
        return self._problems.rows[entries[wanted]], refits.pairs[refit_of], log_odds

    def _refits(self, is_wanted: Bools) -> _Refits:
        """`is_wanted` has a row for each pair, and a column for each fold and for no fold."""
        pairs, left_out = np.nonzero(is_wanted)
        sizes = np.diff(self._problems.starts)[pairs]
        starts = ragged.starts_of(sizes)
        entries = ragged.ranges(self._problems.starts[pairs], sizes)
        left_out = ragged.repeated(left_out, starts)
        is_whole = left_out == _NO_FOLD
        is_held_out = (self._fold_of[entries] == left_out) & ~is_whole
        return _Refits(pairs, starts, entries, is_held_out, is_whole)
