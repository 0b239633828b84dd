"""A decision as a vote of training rows."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from dualsvm._explain.diagnosis import pair_names
from dualsvm._explain.margins import values_in_pieces
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_scores, pair_number, winners
from dualsvm._runtime.types import Floats, Ints, Matrix

_VALUES_AT_ONCE = 1 << 21
_TERMS = np.array(["support_vector", "others", "intercept"], dtype=object)
_SIDES = {"both": 0, "for": 1, "against": -1}


class Contests(NamedTuple):
    """What is explained for each row. Beyond two classes it is the winner against the runner-up."""

    functions: Ints
    signs: Floats  # that make the function favour the winner
    values: Floats  # with that sign
    names: Any  # a pair of labels for each row, or None


def contests_of(estimator: Any, X: Matrix) -> Contests:
    model = estimator._fitted()
    if model.open_width:
        model, X = estimator._model_and_rows(X)
    pieces = values_in_pieces(model, X, estimator._pool())
    fields = zip(*(_contests(estimator, values) for _, values in pieces), strict=True)
    return Contests(*(None if parts[0] is None else np.concatenate(parts) for parts in fields))  # type: ignore[arg-type]


def vote_table(
    estimator: Any, X: Any, top: int | None, side: str = "both", threshold: float = 0.0
) -> pd.DataFrame:
    """`threshold` is the decision value at which the prediction changes."""
    model, X = estimator._model_and_rows(X)
    if not isinstance(side, str) or side not in _SIDES:
        raise ValueError(f"side must be 'both', 'for' or 'against'; got {side!r}.")
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise ValueError(f"top must be a whole number of 0 or more, or None for all; got {top!r}.")
    n_vectors = model.dual_coef.shape[1]
    top = n_vectors if top is None else min(int(top), n_vectors)
    step = max(16, _VALUES_AT_ONCE // max(n_vectors, len(model.intercept)))
    pieces = []
    for first in range(0, count_rows(X), step):
        piece = _explain(estimator, model, X[first : first + step], top, _SIDES[side], threshold)
        piece["sample"] += first
        pieces.append(piece)
    return _as_table(model, {key: np.concatenate([p[key] for p in pieces]) for key in pieces[0]})


def _explain(
    estimator: Any, model: Model, X: Matrix, top: int, side: int, threshold: float
) -> dict[str, Any]:
    """Each term's columns. A term that is no support vector has -1 as its `vector`."""
    decider, pool = decider_of(model), estimator._pool()
    pairs, signs, totals, names = _contests(estimator, decider.values(X, pool))
    samples = np.arange(len(totals))
    weights = decider.weights[:, pairs].T.toarray(order="C")
    similarities = decider.expansion.similarities(X, pool) if weights.size else weights
    contributions, intercepts = weights * similarities, model.intercept[pairs] * signs
    contributions *= signs[:, None]
    if model.squared_radius is not None:
        contributions *= 2
        intercepts = intercepts - self_similarities(model.kernel, X)

    may_list = weights != 0
    if side:  # by the factors' signs, since a distant row's vote underflows to 0
        is_raising = (weights * signs[:, None] > 0) == (similarities >= 0)
        is_high = (totals >= (intercepts if is_regressor(estimator) else threshold)) | (
            names is not None
        )
        may_list &= is_raising == (is_high == (side > 0))[:, None]
    owners, vectors = _largest(np.where(may_list, np.abs(contributions), -1.0), top)
    listed = contributions[owners, vectors]
    # The rest is taken as a difference, so that the parts add up to the value itself.
    rest = totals - intercepts - np.bincount(owners, listed, len(samples))
    n_listed = np.bincount(owners, minlength=len(samples))
    has_rest = np.flatnonzero(np.count_nonzero(weights, axis=1) > n_listed)
    blank = np.full(len(has_rest) + len(samples), np.nan)
    columns = {
        "sample": np.concatenate([owners, has_rest, samples]),
        "term": _TERMS.repeat([len(owners), len(has_rest), len(samples)]),
        "vector": np.concatenate([vectors, np.full(len(blank), -1)]),
        "alpha": np.concatenate([weights[owners, vectors], blank]),
        "similarity": np.concatenate([similarities[owners, vectors], blank]),
        "contribution": np.concatenate([listed, rest[has_rest], intercepts]) + 0.0,  # no -0.0
    }
    if names is not None:
        columns["pair"] = names[columns["sample"]]
    order = np.argsort(columns["sample"], kind="stable")
    return {key: column[order] for key, column in columns.items()}


def _largest(sizes: Floats, top: int) -> tuple[Ints, Ints]:
    """Where each row's `top` largest sizes of 0 or more are, in order. Ties go to the earliest."""
    if not top:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    least = np.partition(sizes, -top, axis=1)[:, [-top]]
    owners, places = np.nonzero(sizes >= np.maximum(least, 0))
    places = places[np.lexsort((-sizes[owners, places], owners))]
    is_kept = np.arange(len(owners)) - np.searchsorted(owners, owners) < top
    return owners[is_kept], places[is_kept]


def _contests(estimator: Any, values: Floats) -> Contests:
    model, break_ties = estimator._fitted(), getattr(estimator, "break_ties", False)
    count, n_classes = len(values), len(model.n_support)
    if n_classes <= 2:
        return Contests(np.zeros(count, np.int64), np.ones(count), values[:, 0], None)
    winner = winners(values, n_classes, break_ties, model.label_order)
    scores = class_scores(values, n_classes)
    scores[np.arange(count), winner] = -np.inf
    runner_up = scores.argmax(axis=1)
    signs = np.where(winner < runner_up, 1.0, -1.0)
    pairs = pair_number(winner, runner_up, n_classes)
    totals = values[np.arange(count), pairs] * signs
    return Contests(pairs, signs, totals, pair_names(model, winner, runner_up))


def _as_table(model: Model, columns: dict[str, Any]) -> pd.DataFrame:
    vector = columns.pop("vector")
    columns["row"] = pd.array(model.support, dtype="Int64").take(vector, allow_fill=True)
    labels = np.append(_labels(model), np.nan)[vector]
    columns["label"] = pd.Series(labels, dtype=labels.dtype)
    if model.classes is not None:
        columns["alpha"] = np.abs(columns["alpha"])
    names = "sample", "pair", "term", "row", "label", "alpha", "similarity", "contribution"
    return pd.DataFrame({name: columns[name] for name in names if name in columns})


def _labels(model: Model) -> Any:
    """Each support vector's class, or its target in regression."""
    if model.classes is not None:
        return model.classes.astype(object).repeat(model.n_support)
    return np.full(model.dual_coef.shape[1], np.nan) if model.targets is None else model.targets
