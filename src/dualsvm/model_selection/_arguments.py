"""Which calls can share work, and where their metadata go.

A call whose arguments are not plainly valid is handed to scikit-learn, which then raises its own
error.
"""

import warnings
from numbers import Integral, Real
from typing import Any, NamedTuple

import scipy.sparse as sp
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from dualsvm._estimators.constraints import Interval, StrOptions
from dualsvm._estimators.inputs import is_dask
from dualsvm._estimators.parameters import check_arguments
from dualsvm.model_selection._scoring import accepts_weights, is_routing, scorings_by_name

ONE_SCORING = [StrOptions(set(get_scorer_names())), callable, None]
_CONSTRAINTS: dict[str, Any] = {
    "X": ["array-like", "sparse matrix"],
    "y": ["array-like", None],
    "groups": ["array-like", None],
    "cv": ["cv_object"],
    "scoring": ONE_SCORING,
    "scorings": [*ONE_SCORING, list, tuple, dict],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
    "params": [dict, None],
    "pre_dispatch": [Integral, str],
    "error_score": [StrOptions({"raise"}), Real],
    "return_train_score": ["boolean"],
    "return_estimator": ["boolean"],
    "return_indices": ["boolean"],
    "n_permutations": [Interval(Integral, 1, None, closed="left")],
    "random_state": ["random_state"],
    "method": [StrOptions({"predict", "decision_function", "predict_proba", "predict_log_proba"})],
}


class Metadata(NamedTuple):
    """The keywords of the estimator's `fit`, the splitter and the scorer, for all the rows."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]


def dense_labels(y: Any) -> Any:
    """scikit-learn's validation functions fail on a sparse matrix of labels, which `fit` takes."""
    return y.toarray() if sp.issparse(y) else y


def are_plain(**arguments: Any) -> bool:
    """Dask collections are not: scikit-learn's code leaves their rows on the cluster."""
    try:
        check_arguments("", {name: _CONSTRAINTS[name] for name in arguments}, arguments)
    except ValueError:
        return False
    if arguments.get("groups") is not None and is_routing():
        return False
    return not any(map(is_dask, arguments.values()))


def routed(
    owner: str, estimator: Any, cv: Any, scorer: Any, groups: Any, params: dict[str, Any] | None
) -> Metadata:
    """As scikit-learn's functions route them. `scorer` is None for one that scores nothing."""
    if not is_routing():
        return Metadata(params or {}, {"groups": groups}, {})
    router = MetadataRouter(owner=owner)
    router.add(estimator=estimator, method_mapping=_called_by_fit("fit"))
    router.add(splitter=cv, method_mapping=_called_by_fit("split"))
    if scorer is not None:
        router.add(scorer=scorer, method_mapping=_called_by_fit("score"))
    return _metadata_of(process_routing(router, "fit", **(params or {})), scorer is not None)


def routed_by_search(search: Any, params: dict[str, Any]) -> Metadata:
    """As scikit-learn's GridSearchCV routes them. Without routing, scores get the weights too."""
    if is_routing():
        return _metadata_of(process_routing(search, "fit", **params), is_scored=True)
    fit_params = dict(params)
    split_params = {"groups": fit_params.pop("groups", None)}
    score_params = {}
    if params.get("sample_weight") is not None:
        for name, scoring in scorings_by_name(search.scoring).items():
            scorer = check_scoring(search.estimator, scoring)
            if accepts_weights(scorer):
                score_params["sample_weight"] = params["sample_weight"]
                continue
            warnings.warn(
                f"The scoring {name and f'{name}='}{scorer} does not support sample_weight, so the "
                "fits are weighted but the scores are not. Give it a sample_weight parameter.",
                stacklevel=3,
            )
    return Metadata(fit_params, split_params, score_params)


def _called_by_fit(method: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=method)


def _metadata_of(routing: Any, is_scored: bool) -> Metadata:
    score_params = dict(routing.scorer.score) if is_scored else {}
    return Metadata(dict(routing.estimator.fit), dict(routing.splitter.split), score_params)
