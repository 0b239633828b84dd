"""permutation_test_score."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import gammaln
from sklearn import model_selection
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state, indexable

from dualsvm._estimators.progress import counting_bar
from dualsvm._kernels.given import count_rows, take_rows
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._arguments import are_plain, dense_labels, routed
from dualsvm.model_selection._nested import SplitRunner
from dualsvm.model_selection._scoring import SINGLE
from dualsvm.model_selection._splits import Request, Split, Trial, checked_splits, plain_labels
from dualsvm.model_selection._steps import ignores_labels

_SPLITTERS_THAT_IGNORE_Y = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.LeaveOneOut,
    model_selection.LeavePGroupsOut,
    model_selection.LeavePOut,
    model_selection.PredefinedSplit,
    model_selection.RepeatedKFold,
    model_selection.ShuffleSplit,
    model_selection.TimeSeriesSplit,
    type(check_cv([])),  # It wraps a list of splits.
)
_STRATIFIED_FOLDS = (model_selection.StratifiedKFold, model_selection.StratifiedGroupKFold)
# Shuffling within tiny folds reaches too few labellings. It must keep this share of the logarithm
# of their number.
_LEAST_FREEDOM = 0.75
_ROW_NUMBERS_AT_ONCE = 1 << 21


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Floats, float]:
    """Test whether a cross-validated score is better than chance, by shuffling the labels.

    It has the parameters and results of `sklearn.model_selection.permutation_test_score`. For a
    dualsvm estimator, all the permutations of a fold are solved together on one kernel matrix.
    Any other estimator goes to scikit-learn's own code.

    scikit-learn draws stratified folds again for each permutation. Where that would stop the fits
    from sharing work, this function keeps the folds of the true labels, and shuffles within each
    held-out fold. That is an equally valid test, with other random permutations. With any other
    splitter, the permutations and their scores are scikit-learn's.

    Parameters
    ----------
    estimator : estimator, Pipeline or GridSearchCV
        It is cloned, and not changed. A step that may use y is fitted for each permutation.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
    y : array-like of shape (n_samples,)
        The labels or targets.
    groups : array-like of shape (n_samples,), default=None
        Labels are shuffled only within each group. The splitter gets the groups too.
    cv : int, splitter or iterable of (train, test), default=None
        None is 5 folds. A number of folds is stratified for a classifier.
    n_permutations : int, default=100
        How many times to shuffle y.
    n_jobs : int, default=None
        How many of joblib's workers to use where they help, as in `GridSearchCV`.
    random_state : int, RandomState or None, default=0
        The seed of the permutations.
    verbose : int, default=0
        Above 0, a progress bar is shown.
    scoring : str or callable, default=None
        The metric. None is the estimator's `score`.
    params : dict, default=None
        Keywords of the estimator's `fit`, such as `sample_weight`. With metadata routing on, each
        goes to whatever has requested it.

    Returns
    -------
    score : float
        The mean held-out score with the true labels.
    permutation_scores : ndarray of shape (n_permutations,)
        The same for each permutation.
    pvalue : float
        (1 + the number of permutations that score as well or better) / (1 + n_permutations).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC
    >>> from dualsvm.model_selection import permutation_test_score
    >>> X, y = load_iris(return_X_y=True)
    >>> score, permutation_scores, pvalue = permutation_test_score(SVC(), X, y, n_permutations=99)
    >>> print(f"{score:.3f} {pvalue}")
    0.967 0.01
    """
    y = dense_labels(y)
    options = {
        "groups": groups,
        "cv": cv,
        "n_permutations": n_permutations,
        "n_jobs": n_jobs,
        "random_state": random_state,
        "verbose": verbose,
        "scoring": scoring,
        "params": params,
    }
    validation = SplitRunner.of(estimator, scoring) if are_plain(X=X, y=y, **options) else None
    if validation is not None:
        X, y, groups = indexable(X, y, groups)
        is_supervised = is_classifier(estimator) or is_regressor(estimator)
        if not is_supervised or plain_labels(y, count_rows(X)) is None:
            validation = None
    if validation is None:
        score, scores, pvalue = model_selection.permutation_test_score(estimator, X, y, **options)
        return score, scores, pvalue

    cv = check_cv(cv, y, classifier=is_classifier(estimator))
    scorer = check_scoring(estimator, scoring)
    metadata = routed("permutation_test_score", estimator, cv, scorer, groups, params)
    reader = validation.scorer(scoring, y, count_rows(X), metadata.score, "raise")
    candidate = validation.candidates[0]
    shares_folds = (
        not validation.is_nested
        and candidate.can_share
        and ignores_labels(candidate.pipeline)
        and reader.methods_for(candidate) is not None
    )
    permutations = _Permutations(X, y, groups, cv, metadata.split, shares_folds)
    validation.open(X, y, metadata.fit, n_jobs=n_jobs, shuffles_labels=True)
    n_labellings = 1 + n_permutations
    request = Request(reader, polishes=False)
    means = []
    with counting_bar("Permutations", n_labellings * permutations.n_splits, verbose) as advance:
        for splits in permutations.blocks(n_labellings, check_random_state(random_state)):
            means.append(_mean_scores(validation.run(splits, request, advance)))
    validation.engine.warn_if_short(stacklevel=2)
    scores = np.concatenate(means)
    pvalue = (np.count_nonzero(scores[1:] >= scores[0]) + 1) / n_labellings
    return scores[0], scores[1:], np.float64(pvalue)


class _Permutations:
    """Draws permutations and their splits. Number 0 leaves the labels as they are."""

    def __init__(
        self, X: Any, y: Any, groups: Any, cv: Any, split_params: dict[str, Any], shares_folds: bool
    ) -> None:
        self._X = X
        self._y = y
        self._cv = cv
        self._split_params = split_params
        self._n_rows = count_rows(X)
        self._true_splits = self._splits_for(y)
        self.n_splits = len(self._true_splits)

        # Labels move only among the rows of one cell.
        cell_of = np.zeros(self._n_rows, np.int64)
        if groups is not None:
            cell_of = np.unique(groups, return_inverse=True)[1].ravel()
        self._keeps_splits = shares_folds and _always_splits_alike(cv)
        if shares_folds and type(cv) in _STRATIFIED_FOLDS:
            finer = cell_of * self.n_splits
            for split in self._true_splits:
                finer[split.test] += split.number
            if _freedom(y, finer) >= _LEAST_FREEDOM * _freedom(y, cell_of):
                cell_of = finer
                self._keeps_splits = True
        order = cell_of.argsort(kind="stable")
        self._cells = np.split(order, np.flatnonzero(np.diff(cell_of[order])) + 1)

    def _splits_for(self, y: Any) -> list[Split]:
        return checked_splits(self._cv.split(self._X, y, **self._split_params), self._n_rows)

    def blocks(self, n_labellings: int, generator: np.random.RandomState) -> Iterator[list[Split]]:
        """Yield the splits of as many consecutive permutations at a time as fit in memory.

        `n_labellings` counts the true labels too. If all the permutations have the same splits, a
        block has each split once, with all the shuffles. Otherwise each split has one shuffle.
        """
        size_of_one = self._n_rows * (1 if self._keeps_splits else self.n_splits)
        at_once = max(1, _ROW_NUMBERS_AT_ONCE // size_of_one)
        for first in range(0, n_labellings, at_once):
            ids = range(first, min(first + at_once, n_labellings))
            if self._keeps_splits:
                shuffles = np.array([self._shuffle(permutation, generator) for permutation in ids])
                yield [
                    split._replace(shuffles=shuffles, permutations=np.array(ids))
                    for split in self._true_splits
                ]
            else:
                splits = []
                for permutation in ids:
                    splits += self._own_splits(permutation, generator)
                yield [split._replace(number=number) for number, split in enumerate(splits)]

    def _own_splits(self, permutation: int, generator: np.random.RandomState) -> list[Split]:
        """Draw one permutation, and ask the splitter for the splits of its labels."""
        shuffle = self._shuffle(permutation, generator)
        splits = self._true_splits
        if permutation > 0:
            splits = self._splits_for(take_rows(self._y, shuffle))
        ids = np.array([permutation])
        return [split._replace(shuffles=shuffle[None], permutations=ids) for split in splits]

    def _shuffle(self, permutation: int, generator: np.random.RandomState) -> Ints:
        """It takes the same random numbers as scikit-learn does, if the cells are the groups."""
        shuffle = np.arange(self._n_rows)
        if permutation > 0:
            for rows in self._cells:
                shuffle[rows] = generator.permutation(rows)
        return shuffle


def _always_splits_alike(cv: Any) -> bool:
    """Whether the splitter gives the same splits at every call, whatever y is."""
    if type(cv) not in _SPLITTERS_THAT_IGNORE_Y:
        return False
    is_random = hasattr(cv, "random_state") and getattr(cv, "shuffle", True)
    return not is_random or isinstance(cv.random_state, Integral)


def _freedom(y: Any, cell_of: Ints) -> float:
    """The logarithm of the number of labellings that shuffling within these cells can give."""
    classes, codes = np.unique(y, return_inverse=True)
    cell_sizes = np.unique(cell_of, return_counts=True)[1]
    class_sizes = np.unique(cell_of * len(classes) + codes, return_counts=True)[1]
    return float(gammaln(cell_sizes + 1).sum() - gammaln(class_sizes + 1).sum())


def _mean_scores(trials: list[Trial]) -> Floats:
    """Each permutation's mean over its splits. The trials are in the order of the splits."""
    if any(SINGLE not in trial.test for trial in trials):
        raise ValueError("scoring must return one number in a permutation test, and not several.")
    ids = np.concatenate([trial.permutations for trial in trials])
    scores = np.concatenate([trial.test[SINGLE] for trial in trials])
    order = ids.argsort(kind="stable")
    by_permutation = np.split(scores[order], np.flatnonzero(np.diff(ids[order])) + 1)
    return np.array([each.sum() / len(each) for each in by_permutation])
