"""SVCCV and SVRCV."""

import time
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from dualsvm._estimators.classifiers import _ATTRIBUTES as SVC_ATTRIBUTES
from dualsvm._estimators.classifiers import SVC, BaseSVC
from dualsvm._estimators.constraints import Interval, StrOptions
from dualsvm._estimators.docstrings import KERNEL_ATTRIBUTES, documented
from dualsvm._estimators.inputs import computed
from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._estimators.progress import counting_bar
from dualsvm._estimators.regressors import SVR, BaseSVR
from dualsvm._problems.model import Model
from dualsvm.model_selection._arguments import ONE_SCORING
from dualsvm.model_selection._axes import N_COSTS, N_GAMMAS, cost_axis, epsilon_axis, gamma_axis
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._docstrings import SEARCH_ATTRIBUTES, SEARCH_PARAMETERS
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._folds import changed
from dualsvm.model_selection._kernel_solver import fit_remembering
from dualsvm.model_selection._predictions import with_every_class_weighted
from dualsvm.model_selection._results import Scores, Search, grid_points, ranks
from dualsvm.model_selection._scales import Data
from dualsvm.model_selection._scoring import (
    SINGLE,
    Scorer,
    accepts_weights,
    is_plain_function,
    is_routing,
    method_asked,
)
from dualsvm.model_selection._splits import Request, Split, checked_splits

_FOLDS = 5
_SEARCH_CONSTRAINTS = {
    "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
    "gammas": [Interval(Integral, 1, None, closed="left"), "array-like"],
    "cv": ["cv_object"],
    "scoring": ONE_SCORING,
}
_OF_ONE_FIT = ("C", "gamma", "warm_start", "max_time", "checkpoint")


def _constraints(plain: type[KernelEstimator]) -> dict[str, Any]:
    kept = {k: v for k, v in plain._parameter_constraints.items() if k not in _OF_ONE_FIT}
    return kept | _SEARCH_CONSTRAINTS


def _requested_metadata(scoring: Any) -> dict[str, str | None]:
    """What a scorer's `set_score_request` said, if metadata routing is on.

    It maps each of the scorer's keywords to the argument of `fit` that fills it, or to None if the
    scorer declined it.
    """
    if not is_routing() or not callable(scoring):
        return {}
    routing = get_routing_for_object(scoring)
    requests = routing.score.requests if hasattr(routing, "score") else {}
    sources: dict[str, str | None] = {}
    for keyword, request in requests.items():
        if isinstance(request, bool):
            sources[keyword] = keyword if request else None
        elif isinstance(request, str) and request.isidentifier():
            sources[keyword] = request
    return sources


def _require_method(scorer: Any, estimator: Any, y: Any) -> None:
    try:
        method_asked(scorer, estimator, y)
    except AttributeError as error:
        raise ValueError(
            f"The scoring {scorer} needs a method that this model lacks"
            f"{str(error).partition('attributes')[2] or '.'} Choose another, or for "
            "predict_proba set probability=True."
        ) from None
    except ValueError:
        pass  # It will fail on every fold, and is reported there.


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


class BaseSearch(KernelEstimator):
    """Once fitted it is the model at the best point, with all that model's methods."""

    _plain: ClassVar[type[KernelEstimator]]
    _search: Search

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score every point of the grid on held-out rows, then fit all rows at the best one.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, or for a precomputed kernel its values, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, in both the fits and the scores.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, for a splitter such as `GroupKFold`.
        params : dict
            Further keywords for the scorer. With metadata routing on, its `set_score_request`
            decides what it gets of these, the weights and the groups.

        Returns
        -------
        self : estimator
            The fitted search.
        """
        X, y, groups = computed(X, y, groups)
        checked, weights, names = self._check_input(X, sample_weight)
        estimator = self._estimator_at({}).set_params(verbose=False)
        data = Data.of(estimator, checked, y, weights)
        # Splitters and scorers get pandas objects with their index, and a table keeps its names.
        X = X if names is not None or _is_pandas(X) else checked
        y = y if _is_pandas(y) and np.ndim(y) == 1 else data.y
        costs = cost_axis(data, self.Cs)
        gammas = gamma_axis(data, self.gammas)
        epsilon = getattr(self, "epsilon", None)
        epsilons = epsilon_axis(data, epsilon, getattr(self, "epsilons", None))
        points = grid_points(costs, gammas, epsilons)
        splits = self._splits(X, data.y, groups, len(points))
        scorer = self._scorer(estimator, y, {"sample_weight": weights, "groups": groups, **params})

        estimator = with_every_class_weighted(estimator, data.y)
        candidates = [Candidate(changed(estimator, **point)) for point in points]
        engine = Engine(candidates, X, y, {"sample_weight": weights}, predicts_lone_class=True)
        with counting_bar(type(self).__name__, len(splits) * len(points), self.verbose) as advance:
            trials = engine.run(splits, Request(scorer), advance)
        engine.warn_if_short(stacklevel=2)
        scores = Scores.of(trials, len(points), scorer)
        if SINGLE not in scores.test:
            raise TypeError(
                "The scoring must return one number, but it returned several. For several metrics "
                "at once, use dualsvm.model_selection.GridSearchCV."
            )
        means = scores.test[SINGLE].mean(axis=1)
        if np.isnan(means).all():
            warnings.warn(
                "No point of the grid has a score on every fold, so the first one was taken. Use "
                "fewer folds or another scoring.",
                stacklevel=2,
            )

        started = time.perf_counter()
        best = self._estimator_at(points[ranks(means).argmin()])
        if callable(self.kernel):
            fit_remembering(best, estimator.kernel, engine.dataset, y, {"sample_weight": weights})
        else:
            best.fit(X, y, weights)
        shape = (-1, len(gammas or [None]), len(splits))
        search = Search(
            costs,
            gammas,
            scores.test[SINGLE].reshape(shape),
            scores.fit_seconds.reshape(shape),
            scores.score_seconds.reshape(shape),
            epsilons,
        )
        return self._adopt_search(best._model, search, time.perf_counter() - started)

    def _scorer(self, estimator: Any, y: Any, metadata: dict[str, Any]) -> Scorer:
        """It gets the weights unless it declines them. A score that fails is NaN."""
        sources = _requested_metadata(self.scoring)
        if unwanted := metadata.keys() - {"sample_weight", "groups", *sources.values()}:
            raise TypeError(
                f"fit got {sorted(unwanted)}, which the scorer does not ask for. Turn on "
                "scikit-learn's enable_metadata_routing, and call the scorer's set_score_request."
            )
        scorer = check_scoring(estimator, self.scoring)
        if "sample_weight" not in sources and metadata["sample_weight"] is not None:
            if accepts_weights(scorer):
                sources["sample_weight"] = "sample_weight"
            else:
                warnings.warn(
                    f"The scoring {self.scoring!r} takes no sample_weight, so the fits are "
                    "weighted but the scores are not. Give it a sample_weight parameter.",
                    stacklevel=3,
                )
        if not is_plain_function(scorer):
            _require_method(scorer, estimator, y)
        params = {
            keyword: metadata[source]
            for keyword, source in sources.items()
            if source is not None and metadata.get(source) is not None
        }
        tolerated = (ValueError, ZeroDivisionError)
        return Scorer(estimator, self.scoring, y, len(y), params, np.nan, tolerated)

    def get_metadata_routing(self) -> Any:
        """As in GridSearchCV, `fit` wants what the splitter and the scorer want."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            is_wanted = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(is_wanted))
        for name in _requested_metadata(self.scoring).values():
            if name is not None and not request.fit.requests.get(name):
                request.fit.add_request(param=name, alias=True)
        return request

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted with the model at the best point.

        Returns
        -------
        estimator : sklearn.svm.SVC or sklearn.svm.SVR
            It has the same decision values. See `SVC.to_sklearn` for what it refuses.
        """
        model = self._fitted()
        return self._estimator_at(self.best_params_)._adopt(model).to_sklearn()

    def _adopt_search(self, model: Model, search: Search, refit_seconds: float) -> Self:
        self._search = search
        self.cv_results_ = search.table()
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_estimator_ = self._estimator_at(self.best_params_)._adopt(model)
        self.n_splits_ = search.scores.shape[2]
        self.refit_time_ = refit_seconds
        return self._adopt(model)

    def _estimator_at(self, point: dict[str, Any]) -> Any:
        shared = self.get_params(deep=False).keys() & self._plain._parameter_constraints.keys()
        parameters = {name: getattr(self, name) for name in shared}
        if parameters.get("epsilon") == "scale":  # Each point of the grid then has the number.
            del parameters["epsilon"]
        return self._plain(**parameters | point)

    def _splits(self, X: Any, y: Any, groups: Any, n_points: int) -> list[Split]:
        cv = self.cv
        if cv is None:  # as many folds as the rows can fill, so that tiny data still fit
            by_class = is_classifier(self)
            room = np.unique(y, return_counts=True)[1].max() if by_class else len(y) // 2
            cv = int(np.clip(room, 2, _FOLDS))
        elif not hasattr(cv, "split") and np.iterable(cv):
            return checked_splits(cv, len(y), n_points)
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        return checked_splits(splitter.split(X, y, groups), len(y), n_points)


@documented(SEARCH_PARAMETERS, SEARCH_ATTRIBUTES | SVC_ATTRIBUTES)
class SVCCV(BaseSearch, BaseSVC):
    """`SVC` with C and gamma chosen by cross-validation, in one pass that shares the work.

    Once fitted it is the best model, with all of `SVC`'s methods. It holds no Pipeline, so use
    `GridSearchCV` where a step in front of it learns from y.

    {reference}

    See Also
    --------
    dualsvm.model_selection.GridSearchCV : A search over any parameters, and over Pipelines.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVCCV
    >>> X, y = load_iris(return_X_y=True)
    >>> SVCCV(Cs=[0.1, 1], gammas=[0.01, 0.1]).fit(X, y).best_params_
    {'C': 1, 'gamma': 0.1}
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


@documented(SEARCH_PARAMETERS, SEARCH_ATTRIBUTES | KERNEL_ATTRIBUTES)
class SVRCV(BaseSearch, BaseSVR):
    """`SVR` with C and gamma chosen by cross-validation, in one pass that shares the work.

    Once fitted it is the best model, with all of `SVR`'s methods. It holds no Pipeline, so use
    `GridSearchCV` where a step in front of it learns from y.

    {reference}

    See Also
    --------
    dualsvm.model_selection.GridSearchCV : A search over any parameters, and over Pipelines.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dualsvm import SVRCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> SVRCV(Cs=[1, 100], gammas=["scale"], epsilon=10).fit(X, y).best_params_
    {'C': 100, 'gamma': 'scale'}
    """

    _plain = SVR
    _parameter_constraints: ClassVar[dict[str, Any]] = _constraints(SVR) | {
        "epsilon": [*SVR._parameter_constraints["epsilon"], StrOptions({"scale"})],
        "epsilons": ["array-like", None],
    }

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
