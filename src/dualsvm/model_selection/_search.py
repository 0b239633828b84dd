"""SVCCV and SVRCV."""

import time
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from dualsvm._estimators.base import BaseSVM
from dualsvm._estimators.classifiers import SVC, BaseSVC
from dualsvm._estimators.inputs import checked_targets, computed, shape_of
from dualsvm._estimators.parameters import Interval, StrOptions
from dualsvm._estimators.regressors import SVR, BaseSVR
from dualsvm._problems.model import Model
from dualsvm.model_selection._engine import may_have_several_optima
from dualsvm.model_selection._fold import checked_data
from dualsvm.model_selection._folds import Split, checked_splits
from dualsvm.model_selection._grid import N_COSTS, N_GAMMAS, cost_axis, epsilon_axis, gamma_axis
from dualsvm.model_selection._results import Search
from dualsvm.model_selection._scoring import Scorer, requested_metadata
from dualsvm.model_selection._trials import Trial, separate_trials, shared_trials

_FOLDS = 5
_SEARCH_CONSTRAINTS = {
    "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
    "gammas": [Interval(Integral, 1, None, closed="left"), "array-like"],
    "cv": ["cv_object"],
    "scoring": [StrOptions(set(get_scorer_names())), callable, None],
}
_OF_ONE_FIT = ("C", "gamma", "warm_start", "max_time", "checkpoint")


def _constraints(plain: type[BaseSVM]) -> dict[str, Any]:
    kept = {k: v for k, v in plain._parameter_constraints.items() if k not in _OF_ONE_FIT}
    return kept | _SEARCH_CONSTRAINTS


def _needs_copies(estimator: Any, splits: list[Split]) -> bool:
    """Shared work turns a repeated training row into a weight, and may reach another optimum."""
    return may_have_several_optima(estimator) and any(
        np.bincount(train).max() > 1 for train, _ in splits
    )


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


class BaseSearch(BaseSVM):
    """Once fitted it is the model at the best point, with all that model's methods."""

    _plain: ClassVar[type[BaseSVM]]
    _search: Search

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score every point of the grid on held-out rows, then fit all rows at the best one.

        `sample_weight` weights both the fits and the scores. `groups` goes to the splitter.
        With metadata routing, the scorer's `set_score_request` decides what the scores get, from
        those two and from `params`.
        """
        X, y, groups = computed(X, y, groups)
        checked, weights, names = self._check_input(X, sample_weight)
        given_y = y
        y = checked_targets(self, y, shape_of(checked)[0], None if is_classifier(self) else float)
        X = X if names is not None or _is_pandas(X) else checked  # A table keeps its labels.
        estimator = self._estimator_at({}).set_params(verbose=False)
        data = checked_data(estimator, checked, y, weights)
        splits = self._splits(X, y, groups)
        epsilons = epsilon_axis(
            data, getattr(self, "epsilon", None), getattr(self, "epsilons", None)
        )
        axes = cost_axis(data, self.Cs), gamma_axis(data, self.gammas), epsilons
        search = Search.blank(*axes, len(splits))
        metadata = {"sample_weight": weights, "groups": groups, **params}
        scored_y = given_y if callable(self.scoring) and _is_pandas(given_y) else y
        scorer = Scorer(estimator, self.scoring, scored_y, metadata)
        if scorer.needs_model or _needs_copies(estimator, splits):
            trials = separate_trials(search, splits, scorer, estimator, X, y, weights)
        else:
            trials = shared_trials(search, splits, scorer, data)
        for place, *found in self._shown(trials, search.scores.size):
            search.scores[place], search.fit_seconds[place], search.score_seconds[place] = found
        if np.isnan(search.scores.mean(axis=2)).all():
            warnings.warn(
                "No point of the grid has a score on every fold, so the first one was taken. Use "
                "fewer folds or another scoring.",
                stacklevel=2,
            )
        started = time.perf_counter()
        best = self._estimator_at(search.best()).fit(X, y, weights)
        return self._adopt_search(best._model, search, time.perf_counter() - started)

    def get_metadata_routing(self) -> Any:
        """As in GridSearchCV, `fit` wants what the splitter and the scorer want."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            is_wanted = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(is_wanted))
        for name in requested_metadata(self.scoring).values():
            if name is not None and not request.fit.requests.get(name):
                request.fit.add_request(param=name, alias=True)
        return request

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted with the model at the best point."""
        model = self._fitted()
        return self._estimator_at(self.best_params_)._adopt(model).to_sklearn()

    def _adopt_search(self, model: Model, search: Search, refit_seconds: float) -> Self:
        self._search, self.cv_results_ = search, search.table()
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_estimator_ = self._estimator_at(self.best_params_)._adopt(model)
        self.n_splits_, self.refit_time_ = search.scores.shape[2], refit_seconds
        return self._adopt(model)

    def _estimator_at(self, point: dict[str, Any]) -> Any:
        shared = self._parameter_constraints.keys() & self._plain._parameter_constraints.keys()
        parameters = {name: getattr(self, name) for name in shared}
        if parameters.get("epsilon") == "scale":  # Each point of the grid then has the number.
            del parameters["epsilon"]
        return self._plain(**parameters | point)

    def _splits(self, X: Any, y: Any, groups: Any) -> list[Split]:
        cv = self.cv
        if cv is None:  # as many folds as the rows can fill, so that tiny data still fit
            by_class = is_classifier(self)
            room = np.unique(y, return_counts=True)[1].max() if by_class else len(y) // 2
            cv = int(np.clip(room, 2, _FOLDS))
        elif not hasattr(cv, "split") and np.iterable(cv):
            return checked_splits(cv, len(y))
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        return checked_splits(splitter.split(X, y, groups), len(y))

    def _shown(self, trials: Iterable[Trial], total: int) -> Iterable[Trial]:
        if not self.verbose:
            return trials
        from rich.console import Console
        from rich.progress import track

        return track(trials, type(self).__name__, total, console=Console(stderr=True))


class SVCCV(BaseSearch, BaseSVC):
    """`SVC` with C and gamma chosen by cross-validation, in one pass that shares the work.

    Parameters
    ----------
    Cs : int or list of float
        The values of C, or how many to spread on a log scale from 1/4 to 1024. With a linear,
        precomputed or callable kernel the range follows the size of the kernel's values.
    gammas : int or list of float, "scale" and "auto"
        The values of gamma, or how many to spread on a log scale around "scale".
    cv : int, splitter or list of (train, test), optional
        As in GridSearchCV. The default is 5 stratified folds, or fewer if the rows are too few.
    scoring : str or callable, optional
        As in GridSearchCV, for one metric. The default is accuracy.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_
        As in GridSearchCV.

    The other parameters, attributes and methods are `SVC`'s. docs/tuning.md has the details.
    """

    _plain = SVC
    _parameter_constraints: ClassVar[dict[str, Any]] = _constraints(SVC)

    def __init__(
        self,
        *,
        Cs: Any = N_COSTS,
        gammas: Any = N_GAMMAS,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())


class SVRCV(BaseSearch, BaseSVR):
    """`SVR` with C and gamma chosen by cross-validation, in one pass that shares the work.

    Parameters
    ----------
    Cs : int or list of float
        The values of C, or how many to spread on a log scale from 1/16 to 256 times the
        standard deviation of y. With a linear, precomputed or callable kernel the range also
        follows the size of the kernel's values.
    gammas : int or list of float, "scale" and "auto"
        The values of gamma, or how many to spread on a log scale around "scale".
    cv : int, splitter or list of (train, test), optional
        As in GridSearchCV. The default is 5 folds, or fewer if the rows are too few.
    scoring : str or callable, optional
        As in GridSearchCV, for one metric. The default is R².
    epsilon : float or "scale"
        The tube's half-width, in the units of y. "scale" is a tenth of the standard deviation of
        y, and `best_params_` reports the number.
    epsilons : list of float, optional
        Values of epsilon to search too, in the units of y. The default keeps `epsilon`.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_
        As in GridSearchCV.

    The other parameters, attributes and methods are `SVR`'s. docs/tuning.md has the details.
    """

    _plain = SVR
    _parameter_constraints: ClassVar[dict[str, Any]] = _constraints(SVR) | {
        "epsilon": [*SVR._parameter_constraints["epsilon"], StrOptions({"scale"})],
        "epsilons": ["array-like", None],
    }
    epsilons: Any = None  # for a pickle that has none

    def __init__(
        self,
        *,
        Cs: Any = N_COSTS,
        gammas: Any = N_GAMMAS,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        epsilon: float | str = "scale",
        epsilons: Any = None,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())
