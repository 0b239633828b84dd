"""GridSearchCV."""

import time
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable

from dualsvm._estimators.parameters import check_parameters
from dualsvm._estimators.progress import counting_bar
from dualsvm._kernels.given import count_rows
from dualsvm.model_selection._arguments import are_plain, routed_by_search
from dualsvm.model_selection._candidates import Candidate, candidates_of
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._kernel_solver import fit_remembering
from dualsvm.model_selection._results import Scores, report_failures
from dualsvm.model_selection._scoring import SINGLE, Scorer
from dualsvm.model_selection._splits import Request, checked_splits


class GridSearchCV(model_selection.GridSearchCV):
    """Search a grid of parameters by cross-validation, sharing the work among its fits.

    It has the parameters, methods and results of `sklearn.model_selection.GridSearchCV`. Where
    the estimator is one of dualsvm's, alone or at the end of a Pipeline, the earlier steps are
    fitted once in each fold, kernel values are computed once, and each value of C starts from the
    solution at the one below it. Any other estimator is searched by scikit-learn's own code.

    Parameters
    ----------
    estimator : estimator or Pipeline
        It is cloned, and not changed.
    param_grid : dict or list of dict
        The values to try, by parameter name, such as ``{"svc__C": [1, 10]}``. Every combination
        within a dict is a candidate.
    scoring : str, callable, list, tuple or dict, default=None
        One metric or several. None is the estimator's `score`. A scorer that needs probabilities,
        or is a plain function of the model, gets a separate fit of the SVM for each candidate.
    n_jobs : int, default=None
        How many of joblib's workers to use for fits that cannot be shared and for steps other
        than scalers, or for everything under a backend that you chose, such as Dask's. Shared
        fits run in this process, on the threads of the SVM's own `n_jobs`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the rows. With several metrics, it is the name of
        the one that decides. A callable takes `cv_results_` and returns the best index.
    cv : int, splitter or iterable of (train, test), default=None
        None is 5 folds. A number of folds is stratified for a classifier.
    verbose : int, default=0
        Above 0, a progress bar is shown.
    pre_dispatch : int or str, default="2*n_jobs"
        How many blocks of fits are handed to joblib's workers ahead of time.
    error_score : "raise" or float, default=nan
        The score of a fit that fails, which is reported by a `FitFailedWarning`.
    return_train_score : bool, default=False
        Whether `cv_results_` also has scores on the training rows.

    Attributes
    ----------
    cv_results_ : dict of ndarray of shape (n_candidates,)
        Parameters, scores, ranks and times, ready for `pandas.DataFrame`. Fits that were solved
        together share their time evenly.
    best_estimator_ : estimator
        The best candidate, fitted on all the rows. It is absent if `refit` is False.
    best_params_ : dict
        Its parameters. A tie goes to the first candidate.
    best_score_ : float
        Its mean held-out score. It is absent if `refit` is a callable.
    best_index_ : int
        Its position in `cv_results_`.
    scorer_ : callable or dict of callable
        The scorer, or one for each metric.
    multimetric_ : bool
        Whether there are several metrics.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        The seconds that fitting `best_estimator_` took.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from dualsvm import SVC
    >>> from dualsvm.model_selection import GridSearchCV
    >>> X, y = load_wine(return_X_y=True)
    >>> grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.01, 0.1]}
    >>> search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(X, y)
    >>> search.best_params_
    {'svc__C': 10, 'svc__gamma': 0.1}
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and then fit the best on all the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,), default=None
            The labels or targets.
        **params : dict
            Keywords of the estimator's `fit`, such as `sample_weight`, and `groups` for the
            splitter. With metadata routing on, each goes to whatever has requested it.

        Returns
        -------
        self : GridSearchCV
            The fitted search.
        """
        candidates = shared_candidates(self) if are_plain(X=X, y=y) else None
        if candidates is None:
            super().fit(X, y, **params)
            return self
        check_scoring(self.estimator, self.scoring)
        if isinstance(self.scoring, list | tuple | dict):
            self._require_deciding_metric(self.scoring)
        X, y = indexable(X, y)
        metadata = routed_by_search(self, params)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        n_rows = count_rows(X)
        splits = checked_splits(cv.split(X, y, **metadata.split), n_rows, len(candidates))
        scorer = Scorer(self.estimator, self.scoring, y, n_rows, metadata.score, self.error_score)
        engine = Engine(
            candidates, X, y, metadata.fit, n_jobs=self.n_jobs, pre_dispatch=self.pre_dispatch
        )
        request = Request(scorer, self.error_score == "raise", self.return_train_score)
        with counting_bar("GridSearchCV", len(splits) * len(candidates), self.verbose) as advance:
            trials = engine.run(splits, request, advance)
        report_failures(trials, self.error_score, stacklevel=2)
        engine.warn_if_short(stacklevel=2)

        scores = Scores.of(trials, len(candidates), scorer, self.return_train_score)
        results = scores.table(list(ParameterGrid(self.param_grid)))
        _warn_if_not_finite(results)
        self.n_splits_ = len(splits)
        self.multimetric_ = SINGLE not in scores.test
        if self.multimetric_:
            self._require_deciding_metric(scores.test)
        if self.refit or not self.multimetric_:
            self._choose(results)
        if self.refit:
            self._refit(candidates[self.best_index_], engine, y, metadata.fit)
        self.scorer_ = scorer.scorers.get(SINGLE, scorer.scorers)
        self.cv_results_ = results
        return self

    def _get_doc_link(self) -> str:
        """A notebook shows the parameters' tooltips only if there is a page to link to."""
        return model_selection.GridSearchCV(self.estimator, self.param_grid)._get_doc_link()

    def _require_deciding_metric(self, names: Any) -> None:
        is_named = isinstance(self.refit, str) and self.refit in names
        if not (is_named or self.refit is False or callable(self.refit)):
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a "
                "callable to refit the best candidate. If none is to be chosen, set refit=False. "
                f"{self.refit!r} was passed."
            )

    def _choose(self, results: dict[str, Any]) -> None:
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(index) < len(results["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            metric = self.refit if self.multimetric_ else "score"
            index = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][index]
        self.best_index_ = index
        self.best_params_ = results["params"][index]

    def _refit(self, best: Candidate, engine: Engine, y: Any, fit_params: dict[str, Any]) -> None:
        model = best.whole()
        started = time.perf_counter()
        if best.can_share and best.pipeline is None and callable(getattr(model, "kernel", None)):
            fit_remembering(model, best.final.kernel, engine.dataset, y, fit_params)
        elif y is None:
            model.fit(engine.dataset.X, **fit_params)
        else:
            model.fit(engine.dataset.X, y, **fit_params)
        self.refit_time_ = time.perf_counter() - started
        self.best_estimator_ = model
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_


def shared_candidates(search: Any) -> list[Candidate] | None:
    """The candidates of a grid search, ours or scikit-learn's, if any of them is our SVM.

    A subclass may search in its own way, and only scikit-learn's code calls its callbacks.
    """
    if type(search) not in (GridSearchCV, model_selection.GridSearchCV):
        return None
    if getattr(search, "_skl_callbacks", None):
        return None
    try:
        check_parameters(search)
        candidates = candidates_of(search.estimator, ParameterGrid(search.param_grid))
    except (TypeError, ValueError):
        return None
    return candidates if any(candidate.is_ours for candidate in candidates) else None


def _warn_if_not_finite(results: dict[str, Any]) -> None:
    for key, means in results.items():
        if key.startswith(("mean_test_", "mean_train_")) and not np.isfinite(means).all():
            warnings.warn(
                f"One or more of the {key.split('_')[1]} scores are non-finite: {means}",
                stacklevel=3,
            )
