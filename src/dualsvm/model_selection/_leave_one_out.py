"""leave_one_out."""

import copy
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import indexable

from dualsvm._estimators.inputs import checked_targets, checked_weights, computed
from dualsvm._estimators.labels import encode_labels
from dualsvm._estimators.parameters import check_parameters
from dualsvm._kernels.given import count_rows, take_rows
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._runtime.wording import quoted
from dualsvm.model_selection._candidates import (
    KERNEL_ESTIMATORS,
    LINEAR_ESTIMATORS,
    candidate_of,
    final_name,
    final_of,
)
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._folds import (
    Fold,
    ignore_single_shortfalls,
    shortfalls_of,
)
from dualsvm.model_selection._kernel_leave_one_out import KernelLeaveOneOut
from dualsvm.model_selection._linear_fits import has_multiplier, quiet_copy
from dualsvm.model_selection._predictions import PredictionReader, with_every_class_weighted
from dualsvm.model_selection._scoring import is_routing
from dualsvm.model_selection._search import BaseSearch
from dualsvm.model_selection._splits import Request, Split

_ROW_NUMBERS_AT_ONCE = 1 << 21


def leave_one_out(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, method: str = "predict"
) -> NDArray[Any]:
    """Predict each row by the model fitted on all the others.

    The result is that of a separate fit for each row. With `SVC`, `SVR`, `LinearSVC` and
    `LinearSVR`, a row whose multiplier is 0 needs no refit, unless `gamma="scale"` or
    `class_weight="balanced"` makes the problem depend on it. Every refit starts from the solution
    on all the rows. A Pipeline's steps are fitted again without each row, so its refits start anew.

    Parameters
    ----------
    estimator : a dualsvm estimator, or a Pipeline that ends in one
        Only its parameters are read. It need not be fitted, and is not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, as `fit` takes them.
    y : array-like of shape (n_samples,), default=None
        The labels or targets. One-class models need none.
    sample_weight : array-like of shape (n_samples,), default=None
        The SVM's weights. A Pipeline's other steps get them only by metadata routing.
    method : {"predict", "decision_function"}, default="predict"
        The method to call.

    Returns
    -------
    answers : ndarray of shape (n_samples,) or (n_samples, n_columns)
        What that method gives for each held-out row.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC, leave_one_out
    >>> X, y = load_iris(return_X_y=True)
    >>> (leave_one_out(SVC(gamma=0.25), X, y) != y).nonzero()[0]
    array([ 70,  77,  83, 106])
    """
    final = final_of(estimator)
    _require_ours(final)
    _require_method(final, method)
    X, y = computed(X, y)
    (X,) = indexable(X)
    n_rows = count_rows(X)
    weights = checked_weights(sample_weight, n_rows)
    takes_part = np.ones(n_rows, bool) if weights is None else weights > 0
    if np.count_nonzero(takes_part) < 2:
        raise ValueError("leave_one_out needs two rows or more with a positive weight.")
    is_supervised = is_classifier(final) or is_regressor(final)
    is_vector = np.ndim(y) < 2 or np.shape(y)[1] == 1
    if is_supervised and is_vector:
        y = checked_targets(final, y, n_rows)
    is_only_of_class = np.zeros(n_rows, bool)
    if is_classifier(final) and is_vector:
        is_only_of_class = _only_rows_of_their_class(final, y, weights, method)
        estimator = with_every_class_weighted(estimator, y)
    candidate = candidate_of(clone(estimator))
    name = "" if is_routing() else final_name(estimator)
    weights_name = f"{name}__sample_weight" if name else "sample_weight"
    fit_params = {} if weights is None else {weights_name: weights}
    engine = Engine([candidate], X, y, fit_params, predicts_lone_class=True)

    answers: dict[int, Any] = {}
    if type(estimator) in KERNEL_ESTIMATORS and is_vector:
        rows = np.flatnonzero(takes_part)
        whole = Fold(
            engine.dataset,
            train=rows[None],
            y=y[rows] if is_supervised else np.zeros(len(rows)),
            weights=None if weights is None else weights[rows],
            test=np.arange(n_rows),
            asked=np.arange(n_rows),
            candidates=[candidate],
            methods=frozenset([method]),
        )
        refits = KernelLeaveOneOut(whole)
        answers = {row: refits.answers[row] for row in np.flatnonzero(refits.is_answered).tolist()}
        engine.count(refits.shortfalls, refits.n_fits)
    elif type(estimator) in LINEAR_ESTIMATORS and is_vector:
        rows = np.flatnonzero(~is_only_of_class)
        answers = _linear_refits(engine, X, y, weights, rows, method)

    # Each row that is left gets a split of its own.
    everything = np.arange(n_rows)
    left = [row for row in range(n_rows) if row not in answers]
    at_once = max(1, _ROW_NUMBERS_AT_ONCE // n_rows)
    for first in range(0, len(left), at_once):
        splits = [
            Split(row, np.delete(everything, row), np.array([row]))
            for row in left[first : first + at_once]
        ]
        for trial in engine.run(splits, Request(PredictionReader(method)), lambda n_fits: None):
            answers[trial.split] = trial.test[method][0, 0]
    engine.warn_if_short(stacklevel=2)
    dtype = y.dtype if is_classifier(final) and is_vector and method == "predict" else None
    return np.array([answers[row] for row in range(n_rows)], dtype)


def _require_ours(estimator: Any) -> None:
    if isinstance(estimator, BaseSearch) or hasattr(estimator, "param_grid"):
        raise TypeError(
            "leave_one_out needs one C and one gamma. Pass the search's best_estimator_, or use "
            "cross_val_predict with cv=LeaveOneOut() to repeat the search for each row."
        )
    if isinstance(estimator, type):
        raise TypeError(f"Expected an estimator, not its class. Pass {estimator.__name__}().")
    if not isinstance(estimator, KERNEL_ESTIMATORS + LINEAR_ESTIMATORS):
        kind = type(estimator)
        raise TypeError(
            f"Expected a dualsvm estimator such as SVC(), or a Pipeline that ends in one, but got "
            f"{kind.__module__}.{kind.__name__}. For others, use cross_val_predict."
        )
    check_parameters(estimator)


def _require_method(estimator: Any, method: str) -> None:
    if method not in ("predict", "decision_function"):
        raise ValueError(f"method must be 'predict' or 'decision_function'; got {method!r}.")
    if not hasattr(estimator, method):
        raise ValueError("A regression has no decision_function. Use method='predict'.")


def _only_rows_of_their_class(estimator: Any, y: Any, weights: Floats | None, method: str) -> Bools:
    labels = encode_labels(y, weights, estimator.class_weight, by_pairs=False)
    takes_part = labels.codes >= 0
    has_one_row = np.bincount(labels.codes[takes_part]) == 1
    if method == "decision_function" and has_one_row.any():
        raise ValueError(
            f"A class with one row has no decision value once that row is held out: "
            f"{quoted(labels.classes[has_one_row])}. Drop such rows, or use method='predict'."
        )
    return np.asarray(takes_part & has_one_row[labels.codes])


def _linear_refits(
    engine: Engine, X: Any, y: Any, weights: Floats | None, rows: Ints, method: str
) -> dict[int, Any]:
    """The answers at these rows. A refit gives its row a weight of 0, and starts from the whole."""
    estimator = engine.candidates[0].final
    weights = np.ones(len(y)) if weights is None else weights
    with warnings.catch_warnings():
        ignore_single_shortfalls()
        whole = quiet_copy(estimator, estimator.n_jobs).fit(X, y, weights)
        engine.count(shortfalls_of(whole, whole.certificate_), n_fits=1)
        answers = dict(zip(rows.tolist(), getattr(whole, method)(X)[rows], strict=True))
        is_balanced = getattr(estimator, "class_weight", None) == "balanced"
        matters = weights > 0 if is_balanced else has_multiplier(whole)
        for row in rows[matters[rows]].tolist():
            others = weights.copy()
            others[row] = 0
            refit = copy.copy(whole).fit(X, y, others)
            engine.count(shortfalls_of(refit, refit.certificate_), n_fits=1)
            answers[row] = getattr(refit, method)(take_rows(X, np.array([row])))[0]
    return answers
