"""Scoring held-out predictions as scikit-learn's scorers would score a fitted model."""

import inspect
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from numbers import Number
from traceback import format_exc
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._metrics import QUICK_METRICS, QuickMetric
from dualsvm.model_selection._splits import Readings, plain_labels
from dualsvm.model_selection._steps import params_of

SINGLE = ""  # It names the score where there is only one. Results call it "score".
_SHARED_METHODS = ("predict", "decision_function")


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def scorings_by_name(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, dict):
        return scoring
    return (
        {name: name for name in scoring} if isinstance(scoring, list | tuple) else {SINGLE: scoring}
    )


def accepts_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's own take any keywords.
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters


def is_plain_function(scoring: Any) -> bool:
    """Whether it may look at anything in the model. One from `make_scorer` only calls a method."""
    return callable(scoring) and type(scoring) is not type(get_scorer("accuracy"))


def method_asked(scorer: Any, estimator: Any, y: Any) -> str:
    """The method that a scorer from `make_scorer` would call. Its other errors are raised."""

    def respond(method: str) -> None:
        raise _Asked(method)

    try:
        scorer(_StandInEstimator(estimator, np.unique(y), respond), None, y)
    except _Asked as asked:
        return str(asked.args[0])
    raise TypeError("The scorer called no method of the model.")


class _Asked(Exception):
    pass


class _StandInEstimator(BaseEstimator):
    """Has an estimator's tags and methods. `respond` gives the answer of a method, by its name."""

    def __init__(self, estimator: Any, classes: Any, respond: Callable[[str], Any]) -> None:
        self.estimator = estimator
        self.classes_ = self.classes = classes
        self.respond = respond

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __getattr__(self, name: str) -> Any:
        def method(X: None) -> Any:
            return self.respond(name)

        if not (name.startswith(("predict", "decision")) and hasattr(self.estimator, name)):
            raise AttributeError(name)
        method.__name__ = name
        return method


class _Metric:
    """One scorer, and its keywords for all the rows."""

    def __init__(self, estimator: Any, scoring: Any, params: dict[str, Any]) -> None:
        self.scoring = scoring
        self.scorer = check_scoring(estimator, scoring)
        self.params = params

    def name_for(self, estimator: Any) -> str | None:
        """scikit-learn's name for it. The default is what our estimators' `score` computes."""
        if self.scoring is not None:
            return self.scoring if isinstance(self.scoring, str) else None
        if isinstance(estimator, ClassifierMixin):
            return "accuracy"
        return "r2" if isinstance(estimator, RegressorMixin) else None

    def quick_for(self, estimator: Any) -> QuickMetric | None:
        quick = QUICK_METRICS.get(self.name_for(estimator) or "")
        if quick is None or self.params.keys() - {"sample_weight"}:
            return None
        kind = ClassifierMixin if quick.is_for_classes else RegressorMixin
        return quick if isinstance(estimator, kind) else None

    def scorer_for(self, estimator: Any) -> Any:
        """A scorer that needs only the model's predictions."""
        return get_scorer(self.name_for(estimator)) if self.scoring is None else self.scorer

    def method_for(self, candidate: Candidate, y: Any) -> str | None:
        estimator = candidate.final
        if is_plain_function(self.scoring):
            return None
        if self.scoring is None and not self._reaches_score_as_given(candidate):
            return None
        if quick := self.quick_for(estimator):
            return quick.method
        with suppress(AttributeError, TypeError, ValueError):  # A real model will show the error.
            method = method_asked(self.scorer_for(estimator), estimator, y)
            return method if method in _SHARED_METHODS else None
        return None

    def _reaches_score_as_given(self, candidate: Candidate) -> bool:
        """Whether the SVM's `score` would get `params`. A Pipeline may route them elsewhere."""
        if self.name_for(candidate.final) is None or self.params.keys() - {"sample_weight"}:
            return False
        if not (self.params and candidate.pipeline is not None and is_routing()):
            return True
        requests = get_routing_for_object(candidate.final).score.requests
        return requests.get("sample_weight") is True


class Scorer:
    """Reads scores off fits.

    Parameters
    ----------
    estimator, scoring : As scikit-learn's `check_scoring` takes them.
    y : The caller's labels, which a scorer gets in their own type.
    n_rows : The number of rows in X.
    params : The keywords of the scorer, for all the rows.
    error_score : What a scorer that raises one of `tolerated` scores, with a warning.
    """

    def __init__(
        self,
        estimator: Any,
        scoring: Any,
        y: Any,
        n_rows: int,
        params: dict[str, Any],
        error_score: float | str = "raise",
        tolerated: tuple[type[Exception], ...] = (Exception,),
    ) -> None:
        self._y = y
        self._n_rows = n_rows
        self._vector = plain_labels(y, n_rows)
        self.error_score = error_score
        self._tolerated = () if error_score == "raise" else tolerated
        self._methods: dict[Hashable, frozenset[str] | None] = {}
        self._metrics = {
            name: _Metric(estimator, each, params_of_metric(estimator, scoring, name, params))
            for name, each in scorings_by_name(scoring).items()
        }

    @property
    def scorers(self) -> dict[str, Any]:
        return {name: metric.scorer for name, metric in self._metrics.items()}

    def methods_for(self, candidate: Candidate) -> frozenset[str] | None:
        if candidate.family not in self._methods:
            methods = [
                metric.method_for(candidate, self._vector) for metric in self._metrics.values()
            ]
            is_enough = self._vector is not None and None not in methods
            self._methods[candidate.family] = (
                frozenset(filter(None, methods)) if is_enough else None
            )
        return self._methods[candidate.family]

    def of_responses(
        self,
        estimator: Any,
        classes: NDArray[Any] | None,
        responses: dict[str, NDArray[Any]],
        rows: Ints,
        label_rows: Ints,
    ) -> Readings:
        readings = {}
        for name, metric in self._metrics.items():
            scores = self._quick_scores(metric, estimator, responses, rows, label_rows)
            for replica in np.flatnonzero(~np.isfinite(scores)):
                own = {method: response[replica] for method, response in responses.items()}
                model = _StandInEstimator(estimator, classes, own.__getitem__)
                scorer = metric.scorer_for(estimator)
                score = self._score(scorer, metric.params, model, None, rows, label_rows[replica])
                scores[replica] = _number(score, name)
            readings[name] = scores
        return readings

    def _quick_scores(
        self,
        metric: _Metric,
        estimator: Any,
        responses: dict[str, NDArray[Any]],
        rows: Ints,
        label_rows: Ints,
    ) -> Floats:
        """Each replica's score by `_metrics.py`, or NaN if it is left to scikit-learn's scorer."""
        assert self._vector is not None
        quick = metric.quick_for(estimator)
        # The quick AUC rounds otherwise than scikit-learn's, which could reorder a search's ties.
        if quick is not None and (quick.method == "predict" or len(label_rows) > 1):
            with np.errstate(all="ignore"), suppress(IndexError, TypeError, ValueError):
                weights = metric.params.get("sample_weight")
                if weights is not None:
                    weights = np.asarray(take_rows(weights, rows), np.float64)
                y = self._vector[label_rows]
                y = y if quick.is_for_classes else y.astype(np.float64, copy=False)
                return quick.function(y, responses[quick.method], weights)
        return np.full(len(label_rows), np.nan)

    def of_model(self, model: Any, X: Any, rows: Ints, label_rows: Ints) -> Readings:
        readings: Readings = {}
        for name, metric in self._metrics.items():
            score = self._score(metric.scorer, metric.params, model, X, rows, label_rows[0])
            scores = score if name == SINGLE and isinstance(score, dict) else {name: score}
            readings |= {key: np.array([_number(each, key)]) for key, each in scores.items()}
        return readings

    def _score(
        self, scorer: Any, params: dict[str, Any], model: Any, X: Any, rows: Ints, label_rows: Ints
    ) -> Any:
        params = params_of(params, rows, self._n_rows)
        try:
            if self._y is None:
                return scorer(model, X, **params)
            return scorer(model, X, take_rows(self._y, label_rows), **params)
        except self._tolerated:
            warnings.warn(
                "Scoring failed. The score on this train-test partition for these parameters will "
                f"be set to {self.error_score}. Details: \n{format_exc()}",
                stacklevel=2,
            )
            return self.error_score


def params_of_metric(
    estimator: Any, scoring: Any, name: str, params: dict[str, Any]
) -> dict[str, Any]:
    """Of several metrics, each gets only the keywords that it takes."""
    if name == SINGLE or not params:
        return params
    if is_routing():
        routed = process_routing(check_scoring(estimator, scoring), "score", **params)
        return dict(routed[name]["score"])
    is_weighted = accepts_weights(check_scoring(estimator, scorings_by_name(scoring)[name]))
    return params if is_weighted else {}


def _number(score: Any, name: str) -> Any:
    if hasattr(score, "item"):
        with suppress(ValueError):
            score = score.item()
    if not isinstance(score, Number):
        raise ValueError(
            f"scoring must return a number, got {score} ({type(score)}) instead. "
            f"(scorer={name or 'score'})"
        )
    return score
