"""`compress`."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_outlier_detector, is_regressor
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline

from dualsvm._backends.digest import row_hashes
from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._estimators.linear_base import LinearEstimator
from dualsvm._estimators.pipelines import unwrapped, where_wrapped
from dualsvm._kernels.reference import pieces
from dualsvm._problems.compression import Sample, candidates_of, reduced, without_certificate
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import require_one_output
from dualsvm._problems.pairs import pair_number
from dualsvm._runtime.types import Floats, Ints, Matrix

_HELD_OUT_SHARE = 0.2
_FEWEST_ROWS = 10
_MOST_ROWS = 30_000
_MOST_VALUES_SEARCHED = 600_000  # This limits the rows times the classes.


def compress(model: Any, n_vectors: int, X: Any) -> Any:
    """A model with fewer support vectors that imitates this one on rows like X.

    It is quicker and smaller, but solves no SVM problem, so its `certificate_` is None. Every
    class counts the same, however rare it is.

    Parameters
    ----------
    model : estimator
        A fitted kernel model, a Pipeline that ends in one, or a search over either. It is not
        changed.
    n_vectors : int
        How many of the support vectors to keep.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows like those to be predicted, such as the training rows. They need no labels. A fifth
        of them are held out to measure `agreement_`.

    Returns
    -------
    model : estimator
        Of the same class, or for a search that of its best estimator. Its `agreement_` is the
        worst class's: of the held-out rows that the original gives a class, the share that get
        the same from this model. A one-class model's classes are inside and outside. For a
        regressor it is the R² of its predictions against the original's. In a Pipeline it is an
        attribute of the last step.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, compress
    >>> X, y = make_moons(1000, noise=0.3, random_state=0)
    >>> small = compress(SVC().fit(X, y), 20, X)
    >>> len(small.support_), small.agreement_ > 0.95
    (20, True)
    """
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        rows = model[:-1].transform(X) if len(model) > 1 else X
        return Pipeline([*model.steps[:-1], (name, compress(last, n_vectors, rows))])
    _check_arguments(model, n_vectors)
    original, X = model._model_and_rows(X)
    if X.shape[0] < _FEWEST_ROWS:
        raise ValueError(
            f"X has {X.shape[0]} rows, and compress needs at least {_FEWEST_ROWS}, to fit on some "
            "and measure on others. Give it the training rows."
        )

    generator = np.random.default_rng(0)
    X = X[generator.permutation(X.shape[0])[: _n_rows_to_search(model, original)]]
    groups, values = _decisions(model, original, X)
    held_out, used = _split_each_group(groups)

    if n_vectors >= len(original.support):
        smaller = without_certificate(original)
    else:
        candidates = candidates_of(original, n_vectors, generator)
        # The vectors mark the boundary, so they are fitted on too, unless they are held out.
        # Those that are rows of X count twice, and their values are known already.
        vectors = original.vectors[candidates]
        hashes = row_hashes(vectors)
        used = np.concatenate([used, used[np.isin(row_hashes(X[used]), hashes)]])
        vectors = vectors[~np.isin(hashes, row_hashes(X[np.concatenate([held_out, used])]))]
        vector_groups, vector_values = _decisions(model, original, vectors)
        sample = _grouped_sample(
            rows=_stacked(X[used], vectors),
            groups=np.concatenate([groups[used], vector_groups]),
            values=np.concatenate([values[used], vector_values]),
            n_groups=_n_groups(model, original),
        )
        # Far from the data a one-class model's value is its intercept, which must stay negative.
        has_free_intercept = not is_outlier_detector(model)
        smaller = reduced(original, n_vectors, candidates, sample, has_free_intercept)

    new_groups, new_values = _decisions(model, smaller, X[held_out])
    if is_regressor(model):
        agreement = r2_score(values[held_out], new_values)
    else:
        agreement = _worst_agreement(groups[held_out], new_groups)
    return clone(model)._adopt(replace(smaller, agreement=float(agreement)))


def _check_arguments(model: Any, n_vectors: int) -> None:
    if isinstance(model, LinearEstimator):
        raise TypeError(f"{type(model).__name__} holds no support vectors, so none can be dropped.")
    if not isinstance(model, KernelEstimator):
        cure = " Of a table's model, give it `model.estimator` and rows from `model.transform`."
        if inside := where_wrapped(model):
            cure = f"{inside} Compress that, and then tune any threshold or calibration again."
        raise TypeError(
            "compress takes a fitted dualsvm estimator, or a Pipeline that ends in one, but got a "
            f"{type(model).__name__}.{cure}"
        )
    require_one_output(model._fitted(), "compress")
    kernel = model._fitted().kernel
    if not kernel.is_formula:
        raise ValueError(
            f"A model with a {kernel.name} kernel cannot be compressed. Fit it with a named one."
        )
    if isinstance(n_vectors, bool) or not isinstance(n_vectors, Integral) or n_vectors < 1:
        raise ValueError(f"n_vectors must be a whole number of 1 or more, not {n_vectors!r}.")


def _n_groups(estimator: Any, model: Model) -> int:
    return 1 if is_regressor(estimator) else max(2, len(model.n_support))


def _n_rows_to_search(estimator: Any, model: Model) -> int:
    """More rows are predicted than are fitted on, to find those of rare classes."""
    if is_regressor(estimator):
        return _MOST_ROWS
    return max(_MOST_ROWS, _MOST_VALUES_SEARCHED // _n_groups(estimator, model))


def _decisions(estimator: Any, model: Model, rows: Matrix) -> tuple[Ints, Floats]:
    """Each row's group, and its decision values as a `Sample` holds them.

    The group is the index of the predicted class, or 1 inside a one-class boundary, or else 0.
    """
    n_groups = _n_groups(estimator, model)
    groups = np.zeros(rows.shape[0], np.intp)
    values = np.empty((rows.shape[0], n_groups if n_groups > 2 else 1))
    class_indices = None if model.classes is None else np.arange(n_groups)
    answers = estimator._fitted_answers()._replace(classes=class_indices)
    for span in pieces(rows.shape[0], model.n_functions // 8):
        all_values = decider_of(model).values(rows[span], estimator._pool())
        if n_groups > 1:
            groups[span] = np.maximum(answers.predictions(all_values), 0)  # Outside is -1.
        if n_groups > 2:
            own_pairs = pair_number(groups[span, None], np.arange(n_groups), n_groups)
            values[span] = np.take_along_axis(all_values, own_pairs, axis=1)
        else:
            values[span] = all_values
    return groups, values


def _split_each_group(groups: Ints) -> tuple[Ints, Ints]:
    """The indices of the rows to hold out and of those to fit on. Rows come in random order.

    The groups take turns until `_MOST_ROWS` are taken, so only the largest ones lose rows. Every
    group has a row held out.
    """
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    taken = np.argsort(ranks, kind="stable")[:_MOST_ROWS]
    n_held_out = np.maximum(1, np.round(_HELD_OUT_SHARE * np.bincount(groups[taken])))
    is_held_out = ranks[taken] < n_held_out[groups[taken]]
    return taken[is_held_out], taken[~is_held_out]


def _stacked(rows: Matrix, vectors: Matrix) -> Matrix:
    if sp.issparse(rows) or sp.issparse(vectors):
        return sp.vstack([sp.csr_array(rows), sp.csr_array(vectors)], format="csr")
    return np.vstack([rows, vectors])


def _grouped_sample(rows: Matrix, groups: Ints, values: Floats, n_groups: int) -> Sample:
    order = np.argsort(groups, kind="stable")
    return Sample(rows[order], np.bincount(groups, minlength=n_groups), values[order])


def _worst_agreement(expected: Ints, found: Ints) -> float:
    sizes = np.bincount(expected)
    matches = np.bincount(expected, weights=found == expected)
    return float((matches[sizes > 0] / sizes[sizes > 0]).min())
