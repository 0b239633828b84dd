"""The folds of LinearSVC and LinearSVR. Each value of C starts from the solution below it."""

import copy
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Floats, Matrix
from dualsvm.model_selection._folds import (
    Advance,
    Dataset,
    Fold,
    FoldAnswers,
    Path,
    changed,
    grouped,
    ignore_single_shortfalls,
    paths_of,
    shortfalls_of,
)

# A fit reads its rows about this many times, and a factorisation of n rows costs n such passes
# at about this many times their speed.
_PASSES_PER_FIT = 30
_FACTORISING_SPEED = 10
# Paths run side by side on data of between so many entries. With fewer, a fit is mostly Python,
# which threads cannot share. With more, copies of the rows would take much memory, and Ctrl-C
# would wait long for the other threads' fits to end.
_FEWEST_ENTRIES = 1 << 16
_MOST_ENTRIES = 1 << 22


def fit_linear_folds(folds: Sequence[Fold], advance: Advance) -> list[FoldAnswers]:
    """Fit every candidate of every fold. A fit that fails is left out of the answer."""
    paths = [path for fold in folds for path in paths_of(fold)]
    jobs = []
    for (dataset, _), alike in grouped(paths, lambda p: (p.fold.dataset, _is_l2(p))).items():
        with suppress(TypeError, ValueError):
            X = _rows_for(dataset, alike)
            jobs += [(X, path) for path in alike]
    if not jobs:
        return []
    n_threads = thread_count(paths[0].estimator.n_jobs)
    is_moderate = all(_FEWEST_ENTRIES <= X.size <= _MOST_ENTRIES for X, _ in jobs)
    ways = min(n_threads, len(jobs)) if is_moderate else 1
    pool = ThreadPool(ways)

    def walk(number: int) -> list[FoldAnswers]:
        X, path = jobs[number]
        # The last jobs would leave threads idle, so they get them all.
        n_beside = min(ways, len(jobs) - number // ways * ways)
        try:
            return _walk(X, path, n_threads // n_beside, pool, advance)
        except ValueError:
            return []

    with warnings.catch_warnings():
        ignore_single_shortfalls()
        return [held for found in pool.map(walk, range(len(jobs))) for held in found]


def _is_l2(path: Path) -> bool:
    return bool(getattr(path.estimator, "penalty", "l2") == "l2")


def _rows_for(dataset: Dataset, paths: list[Path]) -> Matrix:
    """The checked rows, with no more columns than rows if the fits are many enough to pay."""
    X = dataset.checked("linear", _checked)
    if sp.issparse(X) or not _is_l2(paths[0]):
        return X
    n_rows, n_features = X.shape
    n_fits = sum(len(path.candidates) * len(path.fold.train) for path in paths)
    is_worth_it = n_fits * _PASSES_PER_FIT * _FACTORISING_SPEED > 2 * n_rows
    return _rotated(X) if n_features > 2 * n_rows and is_worth_it else X


def _checked(X: Any) -> Matrix:
    """Sparse rows are put in order once, or else every fit would do that to its own copy."""
    X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _rotated(X: Floats) -> Floats:
    """The rows in an orthonormal basis of their span, of shape (n_rows, n_rows).

    Under the L2 penalty w lies in that span, and a rotation changes no inner product. So every
    fold has the same objective and decision values as before, and learns nothing of other rows.
    """
    columns = np.array(X.T, np.float64, order="F")
    triangle = scipy.linalg.qr(columns, mode="raw", overwrite_a=True, check_finite=False)[1]
    return np.ascontiguousarray(triangle.T)


def _walk(
    X: Matrix, path: Path, n_threads: int, pool: ThreadPool, advance: Advance
) -> list[FoldAnswers]:
    fold = path.fold
    X_asked = take_rows(X, fold.asked)
    responses: list[dict[str, list[Any]]] = [
        {method: [] for method in fold.methods} for _ in path.candidates
    ]
    found = [FoldAnswers(fold, candidate, None, {}, 0.0, []) for candidate in path.candidates]
    for train in fold.train:
        X_train = take_rows(X, train)
        model = quiet_copy(path.estimator, n_threads)
        for step, candidate in enumerate(path.candidates):
            pool.stop_if_cancelled()
            started = time.perf_counter()
            model.C = candidate.final.C
            model.fit(X_train, fold.y, fold.weights)
            for method in fold.methods:
                responses[step][method].append(getattr(model, method)(X_asked))
            found[step].shortfalls.extend(shortfalls_of(model, model.certificate_))
            found[step] = found[step]._replace(
                classes=getattr(model, "classes_", None),
                seconds=found[step].seconds + time.perf_counter() - started,
            )
            advance(1)
    for held, lists in zip(found, responses, strict=True):
        held.responses.update({method: np.array(each) for method, each in lists.items()})
    return found


def has_multiplier(model: Any) -> Bools:
    """For each training row of a fitted model, whether any of its multipliers is not 0."""
    return np.asarray(np.column_stack(model._multipliers).any(axis=1))


def quiet_copy(estimator: Any, n_threads: int | None) -> Any:
    """A copy that starts each fit from its last, and computes no probabilities."""
    model = changed(estimator, warm_start=True, verbose=0, n_jobs=n_threads)
    model.random_state = copy.deepcopy(estimator.random_state)
    if hasattr(model, "probability"):
        model.probability = False
    return model
