"""Where rows stand against a fitted model, and how near its multipliers are to their bounds.

A row takes part in one decision function for each other class. Arrays of shape (n_rows, n_rivals)
have a column for each of those, in the order of the rows of `dual_coef`. Without classes, or with
two, n_rivals is 1.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.formulations import side_factors
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import pair_number
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix


def values_in_chunks(model: Model, X: Matrix, pool: ThreadPool) -> Iterator[tuple[slice, Floats]]:
    """Yield some rows of X at a time, with their decision values, (n_rows, n_functions).

    With many classes, the values of all the rows would not fit in memory.
    """
    chunks = list(row_chunks(count_rows(X), len(model.intercept)))
    for rows in chunks:
        # Slicing would copy a sparse matrix, so a single chunk is passed as it is.
        yield rows, decider_of(model).values(X if len(chunks) == 1 else X[rows], pool)


def class_codes(model: Model, y: Any) -> Ints:
    """Each label's index among the model's classes, or -1 if it is not one of them."""
    assert model.classes is not None
    labels = pd.Index(np.asarray(y, dtype=object).ravel(), dtype=object)
    indices, distinct_labels = labels.factorize()
    code_of = {label: code for code, label in enumerate(model.classes.tolist())}
    codes = [code_of.get(label, -1) for label in distinct_labels]
    codes.append(-1)  # `factorize` gives a missing label the index -1, which picks this entry.
    return np.array(codes)[indices]


def support_codes(model: Model) -> Ints:
    """The index of each support vector's class."""
    return np.arange(len(model.n_support)).repeat(model.n_support)


def pairs_and_signs(model: Model, codes: Ints) -> tuple[Ints, Floats]:
    """For rows of these classes, their decision functions, and the signs that favour the rows.

    Both arrays are (n_rows, n_rivals).
    """
    n_classes = len(model.n_support)
    own = codes[:, None]
    if n_classes <= 2:
        return np.zeros_like(own), np.where(own == n_classes - 1, 1.0, -1.0)
    columns = np.arange(n_classes - 1)
    rivals = np.where(columns < own, columns, columns + 1)
    return pair_number(own, rivals, n_classes), np.where(own < rivals, 1.0, -1.0)


def class_margins(model: Model, values: Floats, codes: Ints) -> Floats:
    """y f(x), (n_rows, n_rivals), from the rows' decision values and the codes of their classes."""
    pairs, signs = pairs_and_signs(model, codes)
    return np.asarray(np.take_along_axis(values, pairs, axis=1) * signs)


def upper_bounds(model: Model, rows: Ints, codes: Ints) -> Floats:
    """The largest α that these training rows may have, (n_rows, n_rivals).

    For a quantile it is the bound on the side of the tube where the row's multiplier is. A row
    without one gets that of the upper side.
    """
    assert model.cost is not None
    weights = np.ones(len(rows)) if model.sample_weight is None else model.sample_weight[rows]
    if model.class_weight is not None:
        weights = weights * model.class_weight[codes]
    if model.quantile is not None:
        above, below = side_factors(model.quantile)
        is_below = np.isin(rows, model.support[model.dual_coef[0] < 0])
        weights = weights * np.where(is_below, below, above)
    weights = weights[:, None]
    pairs, _ = pairs_and_signs(model, codes)
    costs = model.cost[pairs]
    # A row without weight has the bound 0, even if C is infinite.
    return np.multiply(costs, weights, out=np.zeros(costs.shape), where=weights > 0)


def is_at_bound(size: Floats, upper: Floats, tolerance: float = 1e-14) -> NDArray[np.bool_]:
    """Whether multipliers of this size are at their upper bounds, within a relative tolerance."""
    return np.asarray((size > 0) & (size >= upper * (1 - tolerance)))


def training_mismatch(model: Model, X: Matrix, y: Any) -> str | None:
    """`data_mismatch` for a model that was fitted here, and so knows whether it is a regression."""
    return data_mismatch(model, X, y, is_regression=model.epsilon is not None)


def data_mismatch(model: Model, X: Matrix, y: Any, is_regression: bool) -> str | None:
    """Why X and y cannot be the training data, or None if the support vectors agree with them."""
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
            f"X must be the {n_rows} rows that the model was fitted on, in the same order, and "
            "after any earlier steps of its Pipeline. For other rows, use decision_function or "
            "explain."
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
    if not _is_numeric(X) or not _is_numeric(vectors) or vectors.size == 0:
        return True  # There is nothing to compare.
    rows = X[model.support]
    if rows.shape != vectors.shape:
        return False
    if sp.issparse(rows) or sp.issparse(vectors):
        rows = sp.csr_array(rows)
        vectors = sp.csr_array(vectors)
    # The same data may have been through float32, or a transformer that rounds differently.
    excess = abs(rows - vectors) - 1e-7 * abs(vectors)
    return bool(excess.max() <= 1e-10 * abs(vectors).max())


def _holds_the_targets(model: Model, y: Any) -> bool:
    if model.classes is not None:
        codes = class_codes(model, y)
        is_unknown = codes < 0
        if model.sample_weight is not None:  # A class without weight is not among the model's.
            is_unknown &= model.sample_weight != 0
        return np.array_equal(codes[model.support], support_codes(model)) and not is_unknown.any()
    targets = pd.to_numeric(np.ravel(y), errors="coerce")
    if not np.isfinite(targets).all():
        return False
    if model.targets is None:
        return True
    return bool(np.allclose(targets[model.support], model.targets, rtol=1e-7, atol=0))


def _is_numeric(X: Any) -> bool:
    return sp.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
