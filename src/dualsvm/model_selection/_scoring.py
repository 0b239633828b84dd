"""Scoring held-out predictions as scikit-learn's scorers would score a fitted model."""

import inspect
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._folds import HeldOut


def _accuracy(y: NDArray[Any], predicted: NDArray[Any], weights: Floats) -> float:
    return float(np.where(y == predicted, weights, 0).sum() / weights.sum())


def _neg_squared_error(y: Floats, predicted: Floats, weights: Floats) -> float:
    return -float((weights * (y - predicted) ** 2).sum() / weights.sum())


# scikit-learn's checks of the input take longer than a warm-started fit.
_QUICK = {"accuracy": _accuracy, "neg_mean_squared_error": _neg_squared_error}


def requested_metadata(scoring: Any) -> dict[str, str | None]:
    """What a scorer's `set_score_request` said, if metadata routing is on.

    It maps each of the scorer's keywords to the argument of `fit` that fills it, or to None if the
    scorer declined it.
    """
    if not get_config()["enable_metadata_routing"] or not callable(scoring):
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


class Scorer:
    """A score that fails is NaN, with a warning.

    `y` holds the caller's labels. `metadata` holds the other arguments of `fit`, by name.
    """

    def __init__(self, estimator: Any, scoring: Any, y: Any, metadata: dict[str, Any]) -> None:
        self._estimator = estimator
        self._y = y
        if scoring is None:
            scoring = "accuracy" if is_classifier(estimator) else "r2"
        self._scorer = check_scoring(estimator, scoring)
        is_usual = isinstance(scoring, str) and (scoring == "accuracy") == is_classifier(estimator)
        self._quick = _QUICK.get(scoring) if is_usual else None
        self._keywords = self._routed(scoring, metadata)

    def _routed(self, scoring: Any, metadata: dict[str, Any]) -> dict[str, Any]:
        """The scorer's keywords for all the rows. It gets the weights unless it declines them."""
        sources = requested_metadata(scoring)
        if unwanted := metadata.keys() - {"sample_weight", "groups", *sources.values()}:
            raise TypeError(
                f"fit got {sorted(unwanted)}, which the scorer does not ask for. Turn on "
                "scikit-learn's enable_metadata_routing, and call the scorer's set_score_request."
            )
        if "sample_weight" not in sources and metadata["sample_weight"] is not None:
            if _accepts_weights(self._scorer):
                sources["sample_weight"] = "sample_weight"
            else:
                warnings.warn(
                    f"The scoring {scoring!r} takes no sample_weight, so the fits are weighted "
                    "but the scores are not. Give it a sample_weight parameter.",
                    stacklevel=5,
                )
        return {
            keyword: metadata[source]
            for keyword, source in sources.items()
            if source is not None and metadata.get(source) is not None
        }

    @property
    def needs_model(self) -> bool:
        """Whether it may ask for more than predictions and decision values."""
        if type(self._scorer) is not type(get_scorer("accuracy")):  # not from make_scorer
            return True
        try:
            self._scorer(_Probe(self._estimator, self._y), None, self._y)
        except _Asked as asked:
            return asked.args[0] not in ("predict", "decision_function")
        except AttributeError as error:
            raise ValueError(
                f"The scoring {self._scorer} needs a method that this model lacks"
                f"{str(error).partition('attributes')[2] or '.'} Choose another, or for "
                "predict_proba set probability=True."
            ) from None
        except ValueError:  # it will fail on every fold, which is reported there
            pass
        return True

    def of_held_out(self, held: HeldOut) -> float:
        if self._quick is not None:
            all_weights = self._keywords.get("sample_weight")
            weights = np.ones(len(held.rows)) if all_weights is None else all_weights[held.rows]
            if weights.any():
                return self._quick(self._y[held.rows], held.predictions, weights)
        return self.of_model(_Replay(self._estimator, held), None, held.rows)

    def of_model(self, model: Any, X: Any, rows: Ints) -> float:
        """`X` is what the model should see of these rows."""
        keywords = {name: self._of_rows(value, rows) for name, value in self._keywords.items()}
        try:
            score = self._scorer(model, X, self._of_rows(self._y, rows), **keywords)
        except (ValueError, ZeroDivisionError) as error:
            warnings.warn(f"Scoring failed on a fold, whose score is NaN: {error}", stacklevel=2)
            return np.nan
        if not hasattr(score, "__float__"):
            raise TypeError(
                f"The scoring must return one number, but it returned {score!r}. For several "
                "metrics at once, use GridSearchCV."
            )
        return float(score)

    def _of_rows(self, value: Any, rows: Ints) -> Any:
        """As in scikit-learn, a value that has no entry for each row is passed whole."""
        if isinstance(value, list | tuple):
            is_by_row = len(value) == len(self._y)
        else:
            is_by_row = getattr(value, "shape", ())[:1] == (len(self._y),)
        if not is_by_row:
            return value
        return value[rows] if isinstance(value, np.ndarray) else _safe_indexing(value, rows)


class _Asked(Exception):
    pass


class _Probe(BaseEstimator):
    """Has the estimator's methods, and shows which of them a scorer calls."""

    def __init__(self, estimator: Any, y: NDArray[Any]) -> None:
        self.estimator, self.y, self.classes_ = estimator, y, np.unique(y)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __getattr__(self, name: str) -> Any:
        def method(*_: Any) -> None:
            raise _Asked(name)

        if not (name.startswith(("predict", "decision")) and hasattr(self.estimator, name)):
            raise AttributeError(name)
        method.__name__ = name
        return method


class _Replay(BaseEstimator):
    """Gives a scorer the answers that are already known, in place of a fitted model."""

    def __init__(self, estimator: Any, held: HeldOut) -> None:
        self.estimator, self.held = estimator, held
        self.classes_ = getattr(held.fold, "classes", None)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def predict(self, X: None) -> NDArray[Any]:
        return self.held.predictions

    def decision_function(self, X: None) -> Floats:
        return self.held.decisions


def _accepts_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's own take any keywords
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters
