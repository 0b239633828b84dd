"""From a model's decision values to its probabilities. This file needs NumPy alone."""

import numpy as np

from dualsvm._problems.coupling import class_probabilities
from dualsvm._problems.model import LinearModel, Model
from dualsvm._runtime.types import Floats

SMALLEST_POWERED = float(np.finfo(np.float64).tiny)  # It keeps `predict_log_proba` finite.


def model_probabilities(model: Model | LinearModel, values: Floats) -> Floats:
    """What `predict_proba` returns. `values` has the shape (n_rows, n_functions)."""
    assert model.prob_a is not None and model.prob_b is not None
    if model.n_outputs is not None:  # Each label has a sigmoid, written here so as not to overflow.
        return np.asarray(np.exp(-np.logaddexp(0, values * model.prob_a + model.prob_b)))
    if isinstance(model, LinearModel):
        return softmax_probabilities(values, model.prob_a, model.prob_b)
    if model.is_binary:  # The sigmoid takes values that are positive for the first class.
        values = -values
    coupled = class_probabilities(values, model.prob_a, model.prob_b, len(model.n_support))
    if model.prob_power is None:
        return coupled
    odds = (coupled / coupled.max(axis=1, keepdims=True)) ** model.prob_power
    return np.asarray(np.maximum(odds / odds.sum(axis=1, keepdims=True), SMALLEST_POWERED))


def softmax_probabilities(values: Floats, slopes: Floats, shifts: Floats) -> Floats:
    """LinearSVC's probabilities, which are the softmax of −(slope × value + shift)."""
    logits = -(values * slopes + shifts)
    if logits.shape[1] == 1:  # With two classes, the first one's logit is 0.
        logits = np.column_stack([np.zeros(len(logits)), logits])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
