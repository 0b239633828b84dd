"""From a Pipeline of scikit-learn's scalers to its record, and back."""

from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.base import SVMEstimator
from dualsvm._estimators.pipelines import unwrapped
from dualsvm._io.pipeline_record import (
    COMMON_ATTRIBUTES,
    ESTIMATOR,
    PASSTHROUGH,
    PIPELINE,
    SCALERS,
    Step,
    checked_scalers,
)


def taken_apart(model: Any) -> tuple[list[Step] | None, Any]:
    """The record of the model's steps, or None if it is no Pipeline, and its final estimator."""
    if not isinstance(model, SVMEstimator):  # SVCCV and SVRCV are stored with their scores.
        model = unwrapped(model)
    if not isinstance(model, Pipeline):
        return None, model
    _refuse_subclass(model)
    name, last = model.steps[-1]
    last_steps, estimator = taken_apart(last)
    steps = [_step_record(step_name, step) for step_name, step in model.steps[:-1]]
    if last_steps is None:
        steps.append({"name": name, "type": ESTIMATOR})
    else:
        steps.append({"name": name, "type": PIPELINE, "steps": last_steps})
    return steps, estimator


def _refuse_subclass(pipeline: Pipeline) -> None:
    kind = type(pipeline)
    if kind is not Pipeline:
        raise TypeError(
            f"{kind.__module__}.{kind.__name__} is a subclass of Pipeline, which cannot be saved "
            "because the file holds no code. Put its fitted steps in scikit-learn's Pipeline"
        )


def _step_record(name: str, step: Any) -> Step:
    step = unwrapped(step)
    if step is None or isinstance(step, str):
        return {"name": name, "type": PASSTHROUGH}
    if isinstance(step, Pipeline):
        _refuse_subclass(step)
        steps = [_step_record(step_name, each) for step_name, each in step.steps]
        return {"name": name, "type": PIPELINE, "steps": steps}

    kind = type(step).__name__
    if kind not in SCALERS or type(step) is not getattr(preprocessing, kind):
        raise TypeError(
            f"The step {name!r} ({kind}) cannot be saved, because the file holds only "
            f"scikit-learn's own {', '.join(SCALERS)}. Keep this Pipeline with skops or "
            "dualsvm.to_onnx, or save its last step alone"
        )
    check_is_fitted(step)
    attribute_names = (*SCALERS[kind].arrays, *COMMON_ATTRIBUTES)
    return {
        "name": name,
        "type": kind,
        "parameters": step.get_params(),
        "attributes": {key: getattr(step, key) for key in attribute_names if hasattr(step, key)},
        "output": getattr(step, "_sklearn_output_config", {}).get("transform"),
    }


def put_together(steps: list[Step], estimator: Any) -> Pipeline:
    checked_scalers(steps, estimator._fitted())
    return _pipeline(steps, estimator)


def _pipeline(steps: list[Step], estimator: Any) -> Pipeline:
    return Pipeline([(step["name"], _restored(step, estimator)) for step in steps])


def _restored(step: Step, estimator: Any) -> Any:
    if step["type"] == ESTIMATOR:
        return estimator
    if step["type"] == PASSTHROUGH:
        return PASSTHROUGH
    if step["type"] == PIPELINE:
        return _pipeline(step["steps"], estimator)

    scaler = getattr(preprocessing, step["type"])()
    for name, value in step["parameters"].items():
        # An older scikit-learn may lack a parameter, which does no harm if that is switched off.
        if value or hasattr(scaler, name):
            scaler.set_params(**{name: value})
    for name, value in step["attributes"].items():
        setattr(scaler, name, value)
    if hasattr(scaler, "n_samples_seen_"):  # `partial_fit` needs NumPy's number, not Python's.
        scaler.n_samples_seen_ = np.asarray(scaler.n_samples_seen_)[()]
    return scaler.set_output(transform=step["output"])
