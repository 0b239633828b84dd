"""Exact Shapley values: a decision value, shared out among the features.

A feature that is left out takes its value from a background row. A *player* is one feature, or a
run of them that come and go together, as a category's flags do.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._explain.diagnosis import pair_names
from dualsvm._explain.explanation import Contests, contests_of
from dualsvm._explain.product_shapley import dense, distances, product_shapley
from dualsvm._kernels.kernel import EXPONENTIAL, FAMILIES
from dualsvm._problems.decision import decider_of
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Floats, Ints, Matrix

KERNELS = (
    "linear",
    *(name for name, family in FAMILIES.items() if family.outer_function == EXPONENTIAL),
)
_ENTRIES_AT_ONCE = 1 << 20
_SPARSE_ROWS_AT_ONCE = 64  # each brings features of its own, which all must then be given


class Piece(NamedTuple):
    """The values of some rows. Those of the players that it does not list are 0."""

    rows: Ints
    players: Ints
    values: Floats


def shapley_array(estimator: Any, X_new: Any, background: Any) -> Floats:
    check_kernel(estimator, "estimate them with shap's KernelExplainer")
    X, others = (
        estimator._model_and_rows(each)[1]
        if has_kernel(estimator)
        else estimator._checked_rows(each)
        for each in (X_new, background)
    )
    if X.shape[1] != others.shape[1]:  # a model from a LIBSVM file takes any width
        raise ValueError(f"X_new has {X.shape[1]} features, and background has {others.shape[1]}.")
    return Shapley(estimator, X, others).of_players(np.arange(X.shape[1]))


def has_kernel(estimator: Any) -> bool:
    """LinearSVC and LinearSVR have none, and no support vectors."""
    return hasattr(estimator, "kernel")


def has_shapley_values(estimator: Any) -> bool:
    model = estimator._fitted()
    return not has_kernel(estimator) or model.kernel.name in KERNELS


def is_additive(estimator: Any) -> bool:
    """Whether the function is w·x + b, so that only the background's mean matters."""
    model = estimator._fitted()
    return not has_kernel(estimator) or (model.kernel.is_linear and model.squared_radius is None)


def check_kernel(estimator: Any, cure: str) -> None:
    if not has_shapley_values(estimator):
        raise ValueError(
            f"The {estimator._fitted().kernel.name} kernel has no closed form for Shapley values. "
            f"Fit with one of {', '.join(KERNELS)}, or {cure}."
        )


class Shapley:
    """For checked rows. `owners` has each feature's player, in ascending order."""

    def __init__(self, estimator: Any, X: Matrix, background: Matrix) -> None:
        self._estimator, self._X, self._background = estimator, X, background
        self._model = model = estimator._fitted()
        if not has_kernel(estimator):
            self.contests = _linear_contests(model, X)
            return
        self.contests = contests_of(estimator, X)
        if model.open_width and X.shape[1] > model.shape_fit[1]:
            self._model = estimator._model_and_rows(X[:1])[0]

    def of_players(self, owners: Ints) -> Floats:
        values = np.zeros((self._X.shape[0], owners[-1] + 1))
        for piece in self.pieces(owners):
            values[np.ix_(piece.rows, piece.players)] = piece.values
        return values

    def of_stored_entries(self) -> Matrix:
        """For an additive model and CSR rows: the value of each feature that a row has."""
        X, mean = csr(self._X), self._mean
        values, rows = X.copy(), np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        for function, entries in _groups(self.contests.functions[rows]):
            features, signs = X.indices[entries], self.contests.signs[rows[entries]]
            weights = self._weights(function)[features] * signs
            values.data[entries] = weights * (X.data[entries] - mean[features])
        return values

    def pieces(self, owners: Ints) -> Iterator[Piece]:
        of_rows = self._additive if is_additive(self._estimator) else self._with_background
        for function, alike in _groups(self.contests.functions):
            for rows, players, values in of_rows(function, alike, owners):
                yield Piece(rows, players, values * self.contests.signs[rows, None] + 0.0)  # no -0

    @cached_property
    def _mean(self) -> Floats:
        return np.asarray(self._background.mean(axis=0)).ravel()

    def _weights(self, function: int) -> Floats:
        if has_kernel(self._estimator):
            return dense(decider_of(self._model).coef[[function]])[0]
        coef = self._model.coef
        first, second = (dense(coef[[each]])[0] for each in divmod(function, coef.shape[0]))
        return first if coef.shape[0] == 1 else first - second

    def _additive(self, function: int, rows: Ints, owners: Ints) -> Iterator[Piece]:
        x, count = self._X[rows], len(owners)
        sums = sp.csr_array((self._weights(function), owners, np.arange(count + 1)))
        values = dense(x @ sums) - self._mean @ sums if sp.issparse(x) else (x - self._mean) @ sums
        yield Piece(rows, np.arange(owners[-1] + 1), values)

    def _with_background(self, function: int, alike: Ints, owners: Ints) -> Iterator[Piece]:
        X, model = self._X, self._model
        is_sparse = sp.issparse(X) and sp.issparse(self._background)
        step = _SPARSE_ROWS_AT_ONCE if is_sparse else max(1, _ENTRIES_AT_ONCE // X.shape[1])
        for rows in np.split(alike, range(step, len(alike), step)):
            x, z, features = X[rows], self._background, np.arange(X.shape[1])
            if is_sparse:  # a feature that is 0 on both sides has the value 0
                features = np.union1d(np.append(x.indices, 0), z.indices)
                x, z = x[:, features], z[:, features]
            x, z = dense(x), dense(z)
            players, starts = np.unique(owners[features], return_index=True)
            if model.kernel.is_linear:  # a ball: R² less a squared distance for each feature
                centre = self._weights(function)[features]
                changes = ((z - centre) ** 2).mean(axis=0) - (x - centre) ** 2
                yield Piece(rows, players, np.add.reduceat(changes, starts, axis=1))
            else:
                given = function, x, z, features, starts, self._estimator._pool()
                yield Piece(rows, players, _of_product_kernel(model, *given))


def _groups(functions: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(functions, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(functions[order])) + 1):
        if len(alike):
            yield int(functions[alike[0]]), alike


def _linear_contests(model: Any, X: Matrix) -> Contests:
    """With a function for each class, a contest's number is winner × classes + runner-up."""
    values, rows = dense(X @ model.coef.T) + model.intercept, np.arange(X.shape[0])
    if values.shape[1] == 1:
        return Contests(np.zeros_like(rows), np.ones(len(rows)), values[:, 0], None)
    winner = values.argmax(axis=1)
    best, values[rows, winner] = values[rows, winner], -np.inf
    runner_up = values.argmax(axis=1)
    names = pair_names(model, winner, runner_up)
    leads = best - values[rows, runner_up]
    return Contests(winner * values.shape[1] + runner_up, np.ones(len(rows)), leads, names)


def _of_product_kernel(
    model: Any, function: int, x: Floats, z: Floats, features: Ints, starts: Ints, pool: Any
) -> Floats:
    column = decider_of(model).weights[:, [function]].tocoo()
    vectors = model.vectors[column.row]
    weights = column.data * (1.0 if model.squared_radius is None else 2.0)
    if len(features) < vectors.shape[1]:  # the other features give each vector a fixed factor
        vectors = sp.csr_array(vectors)
        rest = vectors.copy()
        rest.data = distances(model.kernel, np.zeros(rest.nnz), rest.data)
        rest.data[np.isin(rest.indices, features)] = 0
        weights = weights * np.exp(-model.kernel.gamma * rest.sum(axis=1))
        vectors = vectors[:, features]
    return product_shapley(model.kernel, vectors, weights, x, z, starts, pool)
