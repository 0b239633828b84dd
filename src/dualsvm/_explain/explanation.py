"""A decision value as the sum of the votes of training rows: the table of `explain`."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from dualsvm._explain.decisions import decisions_from
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.types import Floats, Ints, Matrix

_TERMS = np.array(["support_vector", "others", "intercept"], dtype=object)
_SIDES = ("both", "for", "against")
_COLUMNS = ("sample", "pair", "term", "row", "label", "alpha", "similarity", "contribution")
# Each chunk reads all the support vectors, which fewer rows than this would not repay.
_MIN_CHUNK_ROWS = 16


def vote_table(
    estimator: Any, X: Any, top: int | None, side: str = "both", threshold: float = 0.0
) -> pd.DataFrame:
    """The table of `explain`. `threshold` is the decision value at which the prediction changes."""
    model, X = estimator._model_and_rows(X)
    if not isinstance(side, str) or side not in _SIDES:
        raise ValueError(f"side must be 'both', 'for' or 'against'; got {side!r}.")
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise ValueError(f"top must be a whole number of 0 or more, or None for all; got {top!r}.")
    n_vectors = model.dual_coef.shape[1]
    top = n_vectors if top is None else min(int(top), n_vectors)

    step = max(_MIN_CHUNK_ROWS, rows_per_chunk(max(n_vectors, len(model.intercept))))
    chunks = []
    for rows in slices(count_rows(X), step):
        chunk = _term_columns(estimator, model, X[rows], top, side, threshold)
        chunk["sample"] += rows.start
        chunks.append(chunk)
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return _as_table(model, columns)


def _term_columns(
    estimator: Any, model: Model, X: Matrix, top: int, side: str, threshold: float
) -> dict[str, Any]:
    """Arrays with an entry for each term. A term that is no support vector has the `vector` -1."""
    decider = decider_of(model)
    pool = estimator._pool()
    decisions = decisions_from(estimator, decider.values(X, pool))
    n_samples = len(decisions.values)
    signs = decisions.signs[:, None]

    # These three arrays are (n_samples, n_vectors).
    weights = decider.weights[:, decisions.function_ids].T.toarray(order="C")
    similarities = decider.expansion.similarities(X, pool) if weights.size else weights
    contributions = weights * similarities
    contributions *= signs
    intercepts = model.intercept[decisions.function_ids] * decisions.signs
    if model.squared_radius is not None:
        # SVDD's decision value has twice the sum, and subtracts k(x, x).
        contributions *= 2
        intercepts = intercepts - self_similarities(model.kernel, X)

    may_list = weights != 0
    if side != "both":
        # A distant row's vote underflows to 0, so its direction comes from its factors' signs.
        raises_value = (weights * signs > 0) == (similarities >= 0)
        if decisions.pairs is not None:  # The value has been signed to favour the winner.
            is_predicted_high = np.ones(n_samples, bool)
        else:
            neutral = intercepts if is_regressor(estimator) else threshold
            is_predicted_high = decisions.values >= neutral
        favours_prediction = raises_value == is_predicted_high[:, None]
        may_list &= favours_prediction if side == "for" else ~favours_prediction
    samples, vectors = _largest(np.where(may_list, np.abs(contributions), -1.0), top)
    listed = contributions[samples, vectors]

    # The other votes are taken as a difference, so that the terms add up to the value itself.
    others = decisions.values - intercepts - np.bincount(samples, listed, minlength=n_samples)
    n_listed = np.bincount(samples, minlength=n_samples)
    samples_with_others = np.flatnonzero(np.count_nonzero(weights, axis=1) > n_listed)

    # Each column has the listed votes, then the sums of the others, and then the intercepts.
    blank = np.full(len(samples_with_others) + n_samples, np.nan)
    columns = {
        "sample": np.concatenate([samples, samples_with_others, np.arange(n_samples)]),
        "term": _TERMS.repeat([len(samples), len(samples_with_others), n_samples]),
        "vector": np.concatenate([vectors, np.full(len(blank), -1)]),
        "alpha": np.concatenate([weights[samples, vectors], blank]),
        "similarity": np.concatenate([similarities[samples, vectors], blank]),
        "contribution": np.concatenate([listed, others[samples_with_others], intercepts]),
    }
    columns["contribution"] += 0.0  # Adding 0.0 turns -0.0 into 0.0.
    if decisions.pairs is not None:
        columns["pair"] = decisions.pairs[columns["sample"]]
    order = np.argsort(columns["sample"], kind="stable")
    return {name: column[order] for name, column in columns.items()}


def _largest(sizes: Floats, top: int) -> tuple[Ints, Ints]:
    """The rows and columns of each row's `top` largest sizes, largest first.

    Negative sizes are left out, and a tie goes to the earlier column.
    """
    if top == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    least_kept = np.partition(sizes, -top, axis=1)[:, [-top]]
    rows, columns = np.nonzero(sizes >= np.maximum(least_kept, 0))
    columns = columns[np.lexsort((-sizes[rows, columns], rows))]
    rank_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
    is_kept = rank_in_row < top
    return rows[is_kept], columns[is_kept]


def _as_table(model: Model, columns: dict[str, Any]) -> pd.DataFrame:
    """Replace each term's `vector` by its training row and its label. The index -1 has neither."""
    vectors = columns.pop("vector")
    columns["row"] = pd.array(model.support, dtype="Int64").take(vectors, allow_fill=True)
    labels = np.concatenate([_labels(model), [np.nan]])[vectors]
    columns["label"] = pd.Series(labels, dtype=labels.dtype)
    if model.classes is not None:
        columns["alpha"] = np.abs(columns["alpha"])
    return pd.DataFrame({name: columns[name] for name in _COLUMNS if name in columns})


def _labels(model: Model) -> Any:
    """Each support vector's class, or its target in regression."""
    if model.classes is not None:
        return model.classes.astype(object).repeat(model.n_support)
    return np.full(model.dual_coef.shape[1], np.nan) if model.targets is None else model.targets
