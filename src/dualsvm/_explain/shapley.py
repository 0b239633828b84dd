"""Exact Shapley values: a decision value, shared out among the features.

A feature that is left out takes its value from a background row. A *player* is one feature, or a
run of them that come and go together, as a category's flags do.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._explain.decisions import kernel_decisions, linear_decisions
from dualsvm._explain.product_shapley import distances, product_shapley
from dualsvm._kernels.kernel import EXPONENTIAL, FAMILIES
from dualsvm._problems.decision import decider_of
from dualsvm._runtime.chunks import rows_per_chunk, slices
from dualsvm._runtime.containers import csr, dense
from dualsvm._runtime.types import Floats, Ints, Matrix

# The exponential of a sum over the features is a product over the features.
_PRODUCT_KERNELS = [name for name in FAMILIES if FAMILIES[name].outer_function == EXPONENTIAL]
KERNELS = ("linear", *_PRODUCT_KERNELS)
# A chunk of sparse rows is made dense in every feature that any of them has, so it is kept short.
_SPARSE_CHUNK_ROWS = 64


class ShapleyChunk(NamedTuple):
    """The Shapley values of some rows. Those of the players that are not listed are 0."""

    rows: Ints
    players: Ints
    values: Floats  # (len(rows), len(players))


def shapley_array(estimator: Any, X_new: Any, background: Any) -> Floats:
    """The result of `shapley_values`, in which each feature is a player."""
    check_kernel(estimator, "estimate them with shap's KernelExplainer")
    X = _checked_rows(estimator, X_new)
    background = _checked_rows(estimator, background)
    if X.shape[1] != background.shape[1]:  # A model from a LIBSVM file takes any width.
        raise ValueError(
            f"X_new has {X.shape[1]} features, and background has {background.shape[1]}."
        )
    return Shapley(estimator, X, background).of_players(np.arange(X.shape[1]))


def _checked_rows(estimator: Any, X: Any) -> Matrix:
    if not has_kernel(estimator):
        return estimator._checked_rows(X)
    _, rows = estimator._model_and_rows(X)
    return rows


def has_kernel(estimator: Any) -> bool:
    """False for LinearSVC and LinearSVR, which have no kernel and keep no support vectors."""
    return hasattr(estimator, "kernel")


def has_shapley_values(estimator: Any) -> bool:
    model = estimator._fitted()
    return not has_kernel(estimator) or model.kernel.name in KERNELS


def is_additive(estimator: Any) -> bool:
    """Whether the function is w·x + b, so that only the background's mean matters."""
    model = estimator._fitted()
    return not has_kernel(estimator) or (model.kernel.is_linear and model.squared_radius is None)


def check_kernel(estimator: Any, cure: str) -> None:
    """Raise a ValueError that ends with `cure`, unless the kernel has exact Shapley values."""
    if not has_shapley_values(estimator):
        raise ValueError(
            f"The {estimator._fitted().kernel.name} kernel has no closed form for Shapley values. "
            f"Fit with one of {', '.join(KERNELS)}, or {cure}."
        )


class Shapley:
    """The Shapley values of checked rows X against checked background rows.

    The methods take `player_of`, (n_features,), which has each feature's player. It must ascend.
    """

    def __init__(self, estimator: Any, X: Matrix, background: Matrix) -> None:
        self._estimator = estimator
        self._X = X
        self._background = background
        self._model = estimator._fitted()
        if not has_kernel(estimator):
            self.decisions = linear_decisions(self._model, X)
            return
        self.decisions = kernel_decisions(estimator, X)
        if self._model.open_width and X.shape[1] > self._model.shape_fit[1]:
            self._model, _ = estimator._model_and_rows(X[:1])  # This model is as wide as X.

    def of_players(self, player_of: Ints) -> Floats:
        """All the values, (n_rows, n_players)."""
        values = np.zeros((self._X.shape[0], player_of[-1] + 1))
        for chunk in self.chunks(player_of):
            values[np.ix_(chunk.rows, chunk.players)] = chunk.values
        return values

    def of_stored_entries(self) -> Matrix:
        """For an additive model: a CSR matrix with the value of each entry that X stores."""
        X = csr(self._X)
        values = X.copy()
        row_of_entry = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        for function_id, entries in _groups(self.decisions.function_ids[row_of_entry]):
            features = X.indices[entries]
            signs = self.decisions.signs[row_of_entry[entries]]
            weights = self._weight_vector(function_id)[features] * signs
            values.data[entries] = weights * (X.data[entries] - self._background_mean[features])
        return values

    def chunks(self, player_of: Ints) -> Iterator[ShapleyChunk]:
        """Yield the values of some rows at a time, for a caller that cannot hold them all."""
        for function_id, rows in _groups(self.decisions.function_ids):
            if is_additive(self._estimator):
                chunks = self._additive_chunks(function_id, rows, player_of)
            else:
                chunks = self._nonadditive_chunks(function_id, rows, player_of)
            for chunk in chunks:
                signs = self.decisions.signs[chunk.rows, None]
                # Adding 0.0 turns -0.0 into 0.0.
                yield chunk._replace(values=chunk.values * signs + 0.0)

    @cached_property
    def _background_mean(self) -> Floats:
        return np.asarray(self._background.mean(axis=0)).ravel()

    def _weight_vector(self, function_id: int) -> Floats:
        """The w of a linear decision function, (n_features,), or a linear SVDD's centre."""
        if has_kernel(self._estimator):
            return dense(decider_of(self._model).coef[[function_id]])[0]
        coef = self._model.coef
        if coef.shape[0] == 1:
            return dense(coef)[0]
        winner, runner_up = divmod(function_id, coef.shape[0])
        return dense(coef[[winner]])[0] - dense(coef[[runner_up]])[0]

    def _additive_chunks(
        self, function_id: int, rows: Ints, player_of: Ints
    ) -> Iterator[ShapleyChunk]:
        """A feature's value is w × (x − the background's mean), and a player's is their sum."""
        x = self._X[rows]
        mean = self._background_mean
        # This matrix is (n_features, n_players), with each feature's w in its player's column.
        row_starts = np.arange(len(player_of) + 1)
        weights = sp.csr_array((self._weight_vector(function_id), player_of, row_starts))
        values = dense(x @ weights) - mean @ weights if sp.issparse(x) else (x - mean) @ weights
        yield ShapleyChunk(rows, np.arange(player_of[-1] + 1), values)

    def _nonadditive_chunks(
        self, function_id: int, rows: Ints, player_of: Ints
    ) -> Iterator[ShapleyChunk]:
        """The values that depend on each background row, and not only on their mean."""
        n_features = self._X.shape[1]
        is_sparse = sp.issparse(self._X) and sp.issparse(self._background)
        step = _SPARSE_CHUNK_ROWS if is_sparse else rows_per_chunk(n_features)
        for part in slices(len(rows), step):
            x = self._X[rows[part]]
            background = self._background
            features = np.arange(n_features)
            if is_sparse:
                # A feature that is 0 on both sides has the value 0, and is left out. Feature 0
                # always stays, so that there is at least one.
                features = np.union1d(np.concatenate([x.indices, [0]]), background.indices)
                x = x[:, features]
                background = background[:, features]
            x = dense(x)
            background = dense(background)
            players, starts = np.unique(player_of[features], return_index=True)
            if self._model.kernel.is_linear:
                # A linear SVDD's value is R² less each feature's squared distance from the centre.
                centre = self._weight_vector(function_id)[features]
                changes = ((background - centre) ** 2).mean(axis=0) - (x - centre) ** 2
                values = np.add.reduceat(changes, starts, axis=1)
            else:
                vectors, weights = _expansion(self._model, function_id, features)
                kernel = self._model.kernel
                pool = self._estimator._pool()
                values = product_shapley(kernel, vectors, weights, x, background, starts, pool)
            yield ShapleyChunk(rows[part], players, values)


def _groups(function_ids: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct id, with the indices at which it stands."""
    order = np.argsort(function_ids, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(function_ids[order])) + 1):
        if len(indices) > 0:
            yield int(function_ids[indices[0]]), indices


def _expansion(model: Any, function_id: int, features: Ints) -> tuple[Matrix, Floats]:
    """A decision function's vectors and their weights, for rows that are 0 outside `features`."""
    column = decider_of(model).weights[:, [function_id]].tocoo()
    vectors = model.vectors[column.row]
    weights = column.data
    if model.squared_radius is not None:  # SVDD's decision value has twice the sum.
        weights = 2 * weights
    if len(features) == vectors.shape[1]:
        return vectors, weights
    # The other features give each vector's kernel value a fixed factor, which joins its weight.
    vectors = sp.csr_array(vectors)
    other_distances = vectors.copy()
    other_distances.data = distances(model.kernel, np.zeros(vectors.nnz), vectors.data)
    other_distances.data[np.isin(vectors.indices, features)] = 0
    factors = np.exp(-model.kernel.gamma * other_distances.sum(axis=1))
    return vectors[:, features], weights * factors
