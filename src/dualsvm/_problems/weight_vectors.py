"""The linear kernel's w, from the support vectors."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.moments import entries_of_origin, moved_to
from dualsvm._kernels.columns import (
    gather_columns,
    is_wide,
    scatter_columns,
    select_columns,
    used_columns,
)
from dualsvm._kernels.costs import MANY
from dualsvm._kernels.precise import precise_product
from dualsvm._kernels.rows import read_only
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, coefficients_by_function
from dualsvm._problems.reference import ReferenceDecider
from dualsvm._runtime import ragged
from dualsvm._runtime.sums import largest_size
from dualsvm._runtime.types import Floats, Matrix

# Where Σ |β| x² is larger than this, float64 sums leave f with an error above 1e-11.
_CANCELLING = 1e5
_PROBES = 16  # Two ways of predicting are compared at about this many support vectors.
_NOTICEABLE = 1e-3  # This is a share of the margin, or of the range of the predictions.


def weight_vectors(model: Model, origin: Matrix | None, largest_norm: float = math.inf) -> Matrix:
    """Each function's w = Σ β (x − origin), in a matrix of shape (n_functions, n_features).

    The sums are in double-double precision where the round-off of float64 would show in f.
    `largest_norm` is a bound on the length of a row, if one is known.
    """
    vectors = moved_to(model.vectors, origin)
    is_precise = origin is not None or _may_cancel(model, largest_norm)
    if len(model.dual_coef) == 1 and not (is_precise or sp.issparse(vectors)):
        return np.einsum("pv,vf->pf", model.dual_coef, vectors)
    weights = coefficients_by_function(model.dual_coef, model.n_support).T.tocsr()
    # A sparse product sets aside memory for every column.
    columns = used_columns(vectors) if is_wide(vectors) else None
    narrow = vectors if columns is None else gather_columns(vectors, columns)
    coef = precise_product(weights, narrow) if is_precise else weights @ narrow
    if columns is not None:
        coef = scatter_columns(coef, columns, vectors.shape[1])
    return type(vectors)(coef).sorted_indices() if sp.issparse(vectors) else coef


def with_weight_vectors(
    model: Model, origin: Matrix | None, solved_ws: dict[int, Matrix], largest_norm: float
) -> Model:
    """The model with its `coef`, as seen from the caller's origin and not the backend's.

    `solved_ws` has, as CSR rows, the w that the solver found for some of the functions. The `coef`
    of many functions is large, so it is left out if it can safely be summed later.
    """
    may_wait = model.n_functions > MANY and origin is None and not solved_ws
    if may_wait and not _may_cancel(model, largest_norm):
        return model
    coef = _with_rows(weight_vectors(model, origin, largest_norm), solved_ws)
    if origin is None:
        return model.with_fields(coef=coef)
    if model.squared_radius is None:
        return model.with_fields(
            coef=coef, intercept=moved_intercepts(model.intercept, coef, -origin)
        )
    assert model.squared_norm is not None
    # SVDD's centre moves with the origin: |c + origin|² = |c|² + |origin|² + 2 c · origin.
    _, shift = entries_of_origin(origin)
    squared_norm = moved_intercepts(model.squared_norm + shift @ shift, 2 * coef, origin)
    return replace(
        model,
        coef=moved_to(coef, -origin),
        intercept=model.squared_radius - squared_norm,
        squared_norm=squared_norm,
    )


def moved_intercepts(intercepts: Floats, coef: Matrix, origin: Matrix) -> Floats:
    """Each b + w · origin, which is the intercept for rows that are measured from `origin`."""
    columns, values = entries_of_origin(origin)
    selected = select_columns(coef, columns)
    selected = selected.toarray() if sp.issparse(selected) else selected
    terms = np.vstack([selected.T, intercepts])
    return np.asarray(precise_product(np.append(values, 1.0)[None], terms)[0])


def for_kernel_predictors(model: Model) -> Model:
    """The same functions, for LIBSVM and scikit-learn, which sum over the support vectors.

    Beside a column of timestamps that sum loses every digit. Each function's w then becomes its
    only support vector, which is no training row: its entry in `support` is -1.
    """
    if model.coef is None or not len(model.support):
        return model
    probes = model.vectors[:: 1 + len(model.support) // _PROBES]
    by_w = ReferenceDecider(model).values(probes)
    by_vectors = ReferenceDecider(replace(model, coef=None)).values(probes)
    unit = 1.0 if model.classes is not None else np.ptp(by_w)
    if np.abs(by_vectors - by_w).max() <= _NOTICEABLE * unit:
        return model

    n_functions = model.n_functions
    dual_coef = np.zeros((len(model.dual_coef), n_functions))
    if model.classes is None:
        dual_coef[0] = 1
        n_support = np.array([1])
    else:  # Each pair's vector belongs to its first class.
        first, second = class_pairs(len(model.n_support))
        dual_coef[second - 1, np.arange(n_functions)] = 1
        n_support = np.bincount(first, minlength=len(model.n_support))
    return replace(
        model,
        support=np.full(n_functions, -1, np.int32),
        vectors=model.coef,
        n_support=n_support.astype(np.int32),
        dual_coef=dual_coef,
    )


def _with_rows(coef: Matrix, rows: dict[int, Matrix]) -> Matrix:
    """`coef` with some of its rows replaced. A dense one is overwritten."""
    if not rows:
        return coef
    if sp.issparse(coef):
        all_rows = [rows[k] if k in rows else coef[k : k + 1] for k in range(coef.shape[0])]
        return type(coef)(sp.vstack(all_rows, format="csr"))
    for index, row in rows.items():
        coef[index] = row.toarray()
    return coef


def _may_cancel(model: Model, largest_norm: float) -> bool:
    """Whether the terms of w are so large that summing them in float64 would spoil f."""
    # As a rule even this rough bound is harmless, and it needs no pass over the vectors.
    if 2 * float(np.abs(model.dual_coef).sum()) * largest_norm * largest_norm <= _CANCELLING:
        return False
    if not len(model.support):
        return False
    entries = model.vectors.data if sp.issparse(model.vectors) else model.vectors
    largest_entry = largest_size(read_only(entries, np.float64).ravel())
    class_starts = ragged.starts_of(model.n_support)[:-1][model.n_support > 0]
    class_totals = np.add.reduceat(np.abs(model.dual_coef), class_starts, axis=1)
    return bool(2 * class_totals.max() * largest_entry * largest_entry > _CANCELLING)
