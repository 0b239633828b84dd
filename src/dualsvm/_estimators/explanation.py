"""A decision as a vote of training rows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dualsvm._estimators.diagnosis import pair_names
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_scores, pair_number, winners
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_VALUES_AT_ONCE = 1 << 21


def explanation_table(
    model: Model, X: Matrix, top: int | None, break_ties: bool, team: Team
) -> pd.DataFrame:
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise ValueError(f"top must be a whole number of 0 or more, or None for all; got {top!r}.")
    n_vectors = model.dual_coef.shape[1]
    top = n_vectors if top is None else min(top, n_vectors)
    step = max(64, _VALUES_AT_ONCE // max(1, n_vectors))
    pieces = [
        _explain(model, X[first : first + step], first, top, break_ties, team)
        for first in range(0, count_rows(X), step)
    ]
    return pd.concat(pieces, ignore_index=True)


def _explain(
    model: Model, X: Matrix, first_sample: int, top: int, break_ties: bool, team: Team
) -> pd.DataFrame:
    decider = decider_of(model)
    values = decider.values(X, team)
    samples = np.arange(len(values))
    pairs, signs, names = _contests(model, values, break_ties)
    weights = decider.weights[:, pairs].toarray().T
    similarities = decider.expansion().similarities(X, team)
    contributions, intercepts = (
        weights * similarities * signs[:, None],
        model.intercept[pairs] * signs,
    )
    if model.squared_radius is not None:
        contributions *= 2
        intercepts = intercepts - self_similarities(model.kernel, X)

    importance = np.where(weights != 0, np.abs(contributions), -1.0)
    best = np.argsort(-importance, axis=1, kind="stable")[:, :top]
    is_listed = np.take_along_axis(weights, best, axis=1) != 0
    owners, vectors = np.nonzero(is_listed)[0], best[is_listed]
    listed = contributions[owners, vectors]
    # The rest is taken as a difference, so that the parts add up to the value itself.
    rest = values[samples, pairs] * signs - intercepts - np.bincount(owners, listed, len(samples))
    has_rest = np.flatnonzero((weights != 0).sum(axis=1) > top)

    alpha = weights[owners, vectors]
    votes = {
        "row": pd.array(model.support[vectors], dtype="Int64"),
        "label": pd.Series(_labels(model)[vectors], dtype=object),
        "alpha": np.abs(alpha) if model.epsilon is None else alpha,
        "similarity": similarities[owners, vectors],
    }
    parts = [
        {"sample": owners, "term": "support_vector", **votes, "contribution": listed},
        {"sample": has_rest, "term": "others", "contribution": rest[has_rest]},
        {"sample": samples, "term": "intercept", "contribution": intercepts},
    ]
    table = pd.concat(map(pd.DataFrame, parts)).sort_values("sample", kind="stable")
    if names:
        table.insert(1, "pair", [names[sample] for sample in table["sample"]])
    return table.assign(sample=table["sample"] + first_sample)


def _contests(model: Model, values: Floats, break_ties: bool) -> tuple[Ints, Floats, list[Any]]:
    """For each row: the pair of winner and runner-up, and the sign that favours the winner."""
    count, n_classes = len(values), len(model.n_support)
    if n_classes <= 2:
        return np.zeros(count, np.int64), np.ones(count), []
    winner, scores = winners(values, n_classes, break_ties), class_scores(values, n_classes)
    scores[np.arange(count), winner] = -np.inf
    runner_up = scores.argmax(axis=1)
    signs = np.where(winner < runner_up, 1.0, -1.0)
    return pair_number(winner, runner_up, n_classes), signs, pair_names(model, winner, runner_up)


def _labels(model: Model) -> Any:
    """Each support vector's class, or its target in regression."""
    if model.classes is not None:
        return model.classes.repeat(model.n_support)
    return np.full(model.dual_coef.shape[1], None) if model.targets is None else model.targets
