"""Looking inside Pipelines and searches, for the functions that take a model as people have it."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import check_is_fitted

Steps = list[tuple[str, Any]]


# These wrappers change the answers of the model in this attribute, so it cannot stand for them.
_WRAPPED_IN = {
    "TransformedTargetRegressor": "regressor_",
    "TunedThresholdClassifierCV": "estimator_",
    "FixedThresholdClassifier": "estimator_",
    "CalibratedClassifierCV": "calibrated_classifiers_[k].estimator",
    "OneVsRestClassifier": "estimators_[k]",
    "MultiOutputRegressor": "estimators_[k]",
}


def where_wrapped(model: Any) -> str:
    """For an error message: a sentence on where a wrapper holds its model, or "" for any other."""
    attribute = _WRAPPED_IN.get(type(model).__name__)
    if attribute is None:
        return ""
    return f" The model inside is its `{attribute}`, which lacks what the wrapper does to answers."


def unwrapped(model: Any) -> Any:
    """The model that predicts for a search or a FrozenEstimator. Any other model is returned."""
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_)
    # The base class of scikit-learn's searches is private, so they are known by their parameters.
    if all(hasattr(model, name) for name in ("estimator", "refit", "error_score")):
        check_is_fitted(model)
        raise ValueError(
            f"This {type(model).__name__} has refit=False, so it holds no model. Fit one with its "
            "best_params_."
        )
    return model


def steps_of(model: Any, name: str = "") -> Steps:
    """The named steps that a model applies, with nested Pipelines and searches spread out."""
    model = unwrapped(model)
    if model is None or isinstance(model, str):  # The string is "passthrough".
        return []
    if not isinstance(model, Pipeline):
        return [(name, model)]
    return [step for own_name, each in model.steps for step in steps_of(each, own_name)]


def split_model(model: Any) -> tuple[Steps, Any]:
    """The steps before a model's final estimator, and that estimator."""
    steps = steps_of(model)
    if not steps:
        return [], model
    return steps[:-1], steps[-1][1]


def training_rows(steps: Steps, X: Any) -> Any:
    """The rows that the final estimator was fitted on, from those that the steps were given."""
    for name, step in steps:
        parts = [step, *step.get_params().values()] if hasattr(step, "get_params") else [step]
        if any(isinstance(part, TargetEncoder) for part in parts):
            raise ValueError(
                f"The step {name!r} has a TargetEncoder, whose transform does not give the rows "
                "that it gave at fit. Pass the last step, and the rows from fit_transform."
            )
        X = step.transform(X)
    return X
