"""cross_validate, cross_val_score and cross_val_predict."""

import copy
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from dualsvm._estimators.progress import counting_bar
from dualsvm._kernels.given import count_rows
from dualsvm.model_selection._arguments import are_plain, dense_labels, routed
from dualsvm.model_selection._nested import SplitRunner
from dualsvm.model_selection._predictions import PredictionReader, in_row_order
from dualsvm.model_selection._results import Scores, report_failures
from dualsvm.model_selection._splits import Request, checked_splits, is_partition, plain_labels


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Score an estimator on each split, by one metric or several.

    It has the parameters and results of `sklearn.model_selection.cross_validate`. The folds of a
    dualsvm estimator share their work, and so do all the inner fits of a `GridSearchCV`, which
    makes this nested validation. Any other estimator goes to scikit-learn's own code.

    Parameters
    ----------
    estimator : estimator, Pipeline or GridSearchCV
        It is cloned, and not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
    y : array-like of shape (n_samples,), default=None
        The labels or targets.
    groups : array-like of shape (n_samples,), default=None
        Each row's group, for a splitter such as `GroupKFold`. With metadata routing on, it goes
        in `params` instead.
    scoring : str, callable, list, tuple or dict, default=None
        One metric or several. None is the estimator's `score`.
    cv : int, splitter or iterable of (train, test), default=None
        None is 5 folds. A number of folds is stratified for a classifier.
    n_jobs : int, default=None
        How many of joblib's workers to use where they help, as in `GridSearchCV`.
    verbose : int, default=0
        Above 0, a progress bar is shown.
    params : dict, default=None
        Keywords of the estimator's `fit`, such as `sample_weight`. With metadata routing on, each
        goes to whatever has requested it.
    pre_dispatch : int or str, default="2*n_jobs"
        How many blocks of fits are handed to joblib's workers ahead of time.
    return_train_score : bool, default=False
        Whether to score the training rows too.
    return_estimator : bool, default=False
        Whether to return each split's model. Each is then an ordinary fit of its own.
    return_indices : bool, default=False
        Whether to return each split's rows.
    error_score : "raise" or float, default=nan
        The score of a fit that fails, which is reported by a `FitFailedWarning`.

    Returns
    -------
    results : dict of ndarray of shape (n_splits,)
        "fit_time", "score_time" and "test_score", or "test_<name>" for each of several metrics.
        On request it also has "train_score" or "train_<name>", "estimator" and "indices".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC
    >>> from dualsvm.model_selection import cross_validate
    >>> X, y = load_iris(return_X_y=True)
    >>> results = cross_validate(SVC(), X, y, cv=3, scoring=["accuracy", "f1_macro"])
    >>> results["test_accuracy"]
    array([0.96, 0.98, 0.94])
    """
    y = dense_labels(y)
    options = {
        "groups": groups,
        "cv": cv,
        "n_jobs": n_jobs,
        "verbose": verbose,
        "params": params,
        "pre_dispatch": pre_dispatch,
        "return_train_score": return_train_score,
        "return_estimator": return_estimator,
        "return_indices": return_indices,
        "error_score": error_score,
    }
    validation = None
    if are_plain(X=X, y=y, scorings=scoring, **options):
        scorer = check_scoring(estimator, scoring) if hasattr(estimator, "fit") else None
        validation = SplitRunner.of(estimator, scoring, return_estimator)
    if validation is None:
        return dict(model_selection.cross_validate(estimator, X, y, scoring=scoring, **options))

    X, y = indexable(X, y)
    n_rows = count_rows(X)
    cv = check_cv(cv, y, classifier=is_classifier(estimator))
    metadata = routed("cross_validate", estimator, cv, scorer, groups, params)
    pairs = list(cv.split(X, y, **metadata.split))
    splits = checked_splits(pairs, n_rows)
    reader = validation.scorer(scoring, y, n_rows, metadata.score, error_score)
    request = Request(reader, error_score == "raise", return_train_score, return_estimator)
    validation.open(X, y, metadata.fit, n_jobs=n_jobs, pre_dispatch=pre_dispatch)
    with counting_bar("cross_validate", len(splits), verbose) as advance:
        trials = validation.run(splits, request, advance)
    report_failures(trials, error_score, stacklevel=2)
    validation.engine.warn_if_short(stacklevel=2)

    scores = Scores.of(trials, 1, reader, return_train_score)
    results: dict[str, Any] = {
        "fit_time": scores.fit_seconds[0],
        "score_time": scores.score_seconds[0],
    }
    if return_estimator:
        results["estimator"] = [trial.model for trial in trials]
    if return_indices:
        trains, tests = zip(*pairs, strict=True)
        results["indices"] = {"train": trains, "test": tests}
    for name, test_scores in scores.test.items():
        results[f"test_{name or 'score'}"] = test_scores[0]
        if return_train_score:
            results[f"train_{name or 'score'}"] = scores.train[name][0]
    return results


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Any:
    """Score an estimator on each split, by one metric.

    It has the parameters and results of `sklearn.model_selection.cross_val_score`, and shares
    work as `cross_validate` does.

    Parameters
    ----------
    estimator : estimator, Pipeline or GridSearchCV
        It is cloned, and not changed. With a search, this is nested validation.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
    y : array-like of shape (n_samples,), default=None
        The labels or targets.
    groups : array-like of shape (n_samples,), default=None
        Each row's group, for a splitter such as `GroupKFold`. With metadata routing on, it goes
        in `params` instead.
    scoring : str or callable, default=None
        The metric. None is the estimator's `score`.
    cv : int, splitter or iterable of (train, test), default=None
        None is 5 folds. A number of folds is stratified for a classifier.
    n_jobs : int, default=None
        How many of joblib's workers to use where they help, as in `GridSearchCV`.
    verbose : int, default=0
        Above 0, a progress bar is shown.
    params : dict, default=None
        Keywords of the estimator's `fit`, such as `sample_weight`. With metadata routing on, each
        goes to whatever has requested it.
    pre_dispatch : int or str, default="2*n_jobs"
        How many blocks of fits are handed to joblib's workers ahead of time.
    error_score : "raise" or float, default=nan
        The score of a fit that fails, which is reported by a `FitFailedWarning`.

    Returns
    -------
    scores : ndarray of shape (n_splits,)
        The score on each split's held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC
    >>> from dualsvm.model_selection import GridSearchCV, cross_val_score
    >>> X, y = load_iris(return_X_y=True)
    >>> cross_val_score(GridSearchCV(SVC(), {"C": [1, 10]}), X, y, cv=3)
    array([0.98, 0.98, 0.94])
    """
    y = dense_labels(y)
    options = {
        "groups": groups,
        "cv": cv,
        "n_jobs": n_jobs,
        "verbose": verbose,
        "params": params,
        "pre_dispatch": pre_dispatch,
        "error_score": error_score,
    }
    if not are_plain(X=X, y=y, scoring=scoring, **options):
        return model_selection.cross_val_score(estimator, X, y, scoring=scoring, **options)
    # Under a name, a function that returns several scores is refused.
    scorings = {"score": scoring} if callable(scoring) else scoring
    return cross_validate(estimator, X, y, scoring=scorings, **options)["test_score"]


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Predict each row by the model of the split that holds it out.

    It has the parameters and results of `sklearn.model_selection.cross_val_predict`, and shares
    work as `cross_validate` does.

    Parameters
    ----------
    estimator : estimator, Pipeline or GridSearchCV
        It is cloned, and not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
    y : array-like of shape (n_samples,), default=None
        The labels or targets.
    groups : array-like of shape (n_samples,), default=None
        Each row's group, for a splitter such as `GroupKFold`. With metadata routing on, it goes
        in `params` instead.
    cv : int, splitter or iterable of (train, test), default=None
        It must hold out each row exactly once. None is 5 folds, stratified for a classifier.
    n_jobs : int, default=None
        How many of joblib's workers to use where they help, as in `GridSearchCV`.
    verbose : int, default=0
        Above 0, a progress bar is shown.
    params : dict, default=None
        Keywords of the estimator's `fit`, such as `sample_weight`. With metadata routing on, each
        goes to whatever has requested it.
    pre_dispatch : int or str, default="2*n_jobs"
        How many blocks of fits are handed to joblib's workers ahead of time.
    method : {"predict", "decision_function", "predict_proba", "predict_log_proba"}, \
default="predict"
        The method to call. Probabilities take an ordinary fit for each split.

    Returns
    -------
    predictions : ndarray of shape (n_samples,) or (n_samples, n_classes)
        What that method gives for each row.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC
    >>> from dualsvm.model_selection import cross_val_predict
    >>> X, y = load_iris(return_X_y=True)
    >>> int((cross_val_predict(SVC(), X, y) != y).sum())
    5
    """
    y = dense_labels(y)
    options = {
        "groups": groups,
        "n_jobs": n_jobs,
        "verbose": verbose,
        "params": params,
        "pre_dispatch": pre_dispatch,
        "method": method,
    }
    validation = None
    if are_plain(X=X, y=y, cv=cv, **options) and hasattr(estimator, method):
        X, y = indexable(X, y)
        if y is None or plain_labels(y, count_rows(X)) is not None:
            validation = SplitRunner.of(estimator, scoring="accuracy")
    if validation is None:
        return model_selection.cross_val_predict(estimator, X, y, cv=cv, **options)

    n_rows = count_rows(X)
    cv = check_cv(cv, y, classifier=is_classifier(estimator))
    unused_cv = copy.deepcopy(cv)
    metadata = routed("cross_val_predict", estimator, cv, None, groups, params)
    splits = checked_splits(cv.split(X, y, **metadata.split), n_rows)
    if not is_partition(splits, n_rows):
        raise ValueError("cross_val_predict only works for partitions")
    is_by_class = method != "predict" and y is not None
    # As in scikit-learn, the models whose answers have a column for each class are fitted on codes.
    labels = np.unique(y, return_inverse=True)[1] if is_by_class else y
    validation.open(X, labels, metadata.fit, n_jobs=n_jobs, pre_dispatch=pre_dispatch)
    with counting_bar("cross_val_predict", len(splits), verbose) as advance:
        trials = validation.run(splits, Request(PredictionReader(method)), advance)
    if is_by_class and any(
        np.size(each.test.get("classes", [])) <= labels.max() for each in trials
    ):
        # A fold lacks a class, and scikit-learn has its own warnings and fillers for that.
        return model_selection.cross_val_predict(estimator, X, y, cv=unused_cv, **options)
    validation.engine.warn_if_short(stacklevel=2)
    return in_row_order(splits, trials, method)
