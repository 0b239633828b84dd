"""Where rows stand against a fitted model, and how near its multipliers are to their bounds.

Each array has a column for each contest of a row: its class against every other class in turn,
as in `dual_coef`. Without classes, or with two, there is one column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import pair_number
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_VALUES_AT_ONCE = 1 << 22


def values_in_pieces(model: Model, X: Matrix, pool: ThreadPool) -> Iterator[tuple[slice, Floats]]:
    """Decision values for a few rows at a time: with many classes all of them would not fit."""
    count, step = count_rows(X), max(1, _VALUES_AT_ONCE // len(model.intercept))
    for first in range(0, count, step):
        span = slice(first, first + step)
        yield span, decider_of(model).values(X if count <= step else X[span], pool)


def class_codes(model: Model, y: Any) -> Ints:
    """Each label's place among the model's classes, or -1."""
    labels = pd.Index(np.asarray(y, dtype=object).ravel(), dtype=object)
    places, distinct = labels.factorize()
    known: Any = model.classes
    code_of = {label: code for code, label in enumerate(known.tolist())}
    return np.array([*(code_of.get(label, -1) for label in distinct), -1])[places]


def support_codes(model: Model) -> Ints:
    return np.arange(len(model.n_support)).repeat(model.n_support)


def contests(model: Model, codes: Ints) -> tuple[Ints, Floats]:
    """For rows of these classes: each contest's pair, and the sign that favours the row."""
    n_classes = len(model.n_support)
    own, lines = codes[:, None], np.arange(max(1, n_classes - 1))
    if n_classes <= 2:
        return np.zeros_like(own), np.where(own == n_classes - 1, 1.0, -1.0)
    others = lines + (lines >= own)
    return pair_number(own, others, n_classes), np.where(own < others, 1.0, -1.0)


def class_margins(model: Model, values: Floats, codes: Ints) -> Floats:
    """y f(x) in each contest."""
    pairs, signs = contests(model, codes)
    return np.asarray(np.take_along_axis(values, pairs, axis=1) * signs)


def upper_bounds(model: Model, rows: Ints, codes: Ints) -> Floats:
    """The largest α that these training rows may have in each contest."""
    assert model.cost is not None
    weights = np.ones(len(rows)) if model.sample_weight is None else model.sample_weight[rows]
    if model.class_weight is not None:
        weights = weights * model.class_weight[codes]
    costs, weights = model.cost[contests(model, codes)[0]], weights[:, None]
    return np.multiply(costs, weights, out=np.zeros(costs.shape), where=weights > 0)


def is_at_bound(size: Floats, upper: Floats) -> NDArray[np.bool_]:
    return np.asarray((size > 0) & (size >= upper * (1 - 1e-14)))


def training_mismatch(model: Model, X: Matrix, y: Any) -> str | None:
    return data_mismatch(model, X, y, is_regression=model.epsilon is not None)


def data_mismatch(model: Model, X: Matrix, y: Any, is_regression: bool) -> str | None:
    """Why these cannot be the training data, as far as the support vectors tell."""
    n_rows = model.shape_fit[0]
    if model.agreement is not None:
        return "A compressed model solves no SVM problem. Use the model that it was made from."
    if model.cost is None:
        return (
            "A LIBSVM model file holds neither C nor its vectors' rows, so it cannot be matched "
            "with its training data. Fit the model with dualsvm."
        )
    if count_rows(X) != n_rows or not _holds_the_vectors(model, X):
        return (
            f"X must be the {n_rows} rows that the model was fitted on, in the same order. For "
            "other rows, use decision_function or explain."
        )
    if model.classes is None and not is_regression:
        return None
    if y is None or np.size(y) != n_rows:
        return f"y must be the {n_rows} values that the model was fitted on."
    if not _holds_the_targets(model, y):
        return "y must be the values that the model was fitted on, and these differ from them."
    return None


def _holds_the_vectors(model: Model, X: Matrix) -> bool:
    vectors = model.vectors
    if not (_is_numeric(X) and _is_numeric(vectors) and vectors.size):
        return True
    rows = X[model.support]
    if rows.shape != vectors.shape:
        return False
    if sp.issparse(rows) or sp.issparse(vectors):
        rows, vectors = sp.csr_array(rows), sp.csr_array(vectors)
    # The same data may have been through float32, or a transformer that rounds differently.
    excess = abs(rows - vectors) - 1e-7 * abs(vectors)
    return bool(excess.max() <= 1e-10 * abs(vectors).max())


def _holds_the_targets(model: Model, y: Any) -> bool:
    if model.classes is not None:
        codes = class_codes(model, y)
        strangers = codes < 0 if model.sample_weight is None else model.sample_weight[codes < 0]
        return np.array_equal(codes[model.support], support_codes(model)) and not strangers.any()
    targets = pd.to_numeric(np.ravel(y), errors="coerce")
    same = model.targets is None or np.allclose(
        targets[model.support], model.targets, rtol=1e-7, atol=0
    )
    return bool(same and np.isfinite(targets).all())


def _is_numeric(X: Any) -> bool:
    return sp.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
