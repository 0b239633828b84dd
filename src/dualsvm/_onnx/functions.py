"""A model's decision values as standard operators in float64.

ONNX's own SVM operators work in float32, which moves rows across a boundary, and lack four of
our kernels.
"""

import numpy as np

from dualsvm._kernels.kernel import (
    CHI_SQUARED,
    EXPONENTIAL,
    MANHATTAN,
    POWER,
    PRODUCT,
    RATIO,
    Kernel,
)
from dualsvm._kernels.reference import LARGEST_EXPANSION
from dualsvm._onnx.graph import Graph, require_room
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.types import Floats, Matrix

_TINY = float(np.finfo(float).tiny)


def decision_values(g: Graph, model: Model | LinearModel, X: str) -> str:
    """A column for each decision function."""
    if isinstance(model, LinearModel) or model.coef is not None:
        coef = _dense(model.coef)
        if isinstance(model, Model) and model.squared_radius is not None:
            distances = squared_norms(g, g("Sub", X, coef[0]))
            return g("Sub", float(model.squared_radius), distances)
        return g("Add", g("MatMul", X, coef.T), model.intercept.astype(float))
    kernel = model.kernel
    if kernel.function is not None:
        raise ValueError(
            "A model with a callable kernel cannot be exported, because ONNX holds no Python. "
            "Fit it with a named kernel, or with kernel='precomputed'."
        )
    if not len(model.support):
        sums = g("MatMul", X, np.zeros((model.shape_fit[1], len(model.intercept))))
    elif kernel.is_formula:
        sums = _weighted_sums(g, model, kernel_values(g, kernel, _dense(model.vectors), X))
    else:
        sums = _weighted_sums(g, model, g.columns(X, model.support))
    if model.squared_radius is not None:
        # SVDD's decision value has twice the sum, and subtracts k(x, x).
        diagonal = 1.0 if kernel.is_normalised else _outer_function(g, kernel, squared_norms(g, X))
        sums = g("Sub", g("Add", sums, sums), diagonal)
    return g("Add", sums, model.intercept.astype(float))


def _dense(matrix: Matrix) -> Floats:
    require_room(8 * matrix.shape[0] * matrix.shape[1])
    return np.asarray(matrix.toarray() if is_compressed(matrix) else matrix, float)


def squared_norms(g: Graph, rows: str) -> str:
    """Of shape (rows, 1)."""
    return g.total(g("Mul", rows, rows), 1, keep=True)


def kernel_values(g: Graph, kernel: Kernel, vectors: Floats, X: str) -> str:
    """Of shape (rows, vectors), for any named kernel but the linear one."""
    if kernel.family.outer_function == EXPONENTIAL:
        return g("Exp", g("Mul", _distances(g, kernel, vectors, X), -float(kernel.gamma)))
    if kernel.family.outer_function != RATIO:
        return _outer_function(g, kernel, g("MatMul", X, vectors.T))
    if kernel.family.inner_sum == MANHATTAN:
        stored_vectors = g.constant(vectors)
        shared = g.by_row(X, lambda row: g.total(g("Min", stored_vectors, row), 1))
        sizes = g("Add", g.total(X, 1, keep=True), vectors.sum(axis=1))
    else:
        shared = g("MatMul", X, vectors.T)
        sizes = g("Add", squared_norms(g, X), (vectors * vectors).sum(axis=1))
    union = g("Sub", sizes, shared)
    # Two rows of zeros are equal, so their value is 1.
    return g("Where", g("Greater", union, 0.0), g("Div", shared, union), 1.0)


def _outer_function(g: Graph, kernel: Kernel, products: str) -> str:
    """The polynomial or the sigmoid kernel, from inner products."""
    gamma, coef0, degree = kernel.shape
    argument = g("Add", g("Mul", products, gamma), coef0)
    if kernel.family.outer_function == POWER:
        return g("Pow", argument, float(degree))
    return g("Tanh", argument)


def _distances(g: Graph, kernel: Kernel, vectors: Floats, X: str) -> str:
    """The squared Euclidean, Manhattan or chi-squared distance from each row to each vector."""
    inner_sum = kernel.family.inner_sum
    centre = vectors.mean(axis=0)
    centred = vectors - centre
    norms = (centred * centred).sum(axis=1)
    if inner_sum == PRODUCT and kernel.gamma * norms.max() < LARGEST_EXPANSION:
        # The expansion |x|² + |z|² − 2x·z is one matrix product, and cancels little at this size.
        X = g("Sub", X, centre)
        return g("Add", g("MatMul", X, -2 * centred.T), g("Add", squared_norms(g, X), norms))
    stored_vectors = g.constant(vectors)

    def distances_of(row: str) -> str:
        differences = g("Sub", stored_vectors, row)
        if inner_sum == MANHATTAN:
            return g.total(g("Abs", differences), 1)
        terms = g("Mul", differences, differences)
        if inner_sum == CHI_SQUARED:
            terms = g("Div", terms, g("Max", g("Add", stored_vectors, row), _TINY))
        return g.total(terms, 1)

    return g.by_row(X, distances_of)


def _weighted_sums(g: Graph, model: Model, values: str) -> str:
    """A vector has a coefficient against each other class, and a pair adds up its two classes."""
    coefficients = model.dual_coef.T.astype(float)
    if len(model.n_support) <= 2:
        return g("MatMul", values, coefficients)
    n_rivals = len(model.dual_coef)
    sums_by_class = []
    for own in np.split(np.arange(len(coefficients)), model.n_support.cumsum()[:-1]):
        if len(own):
            sums_by_class.append(g("MatMul", g.columns(values, own), coefficients[own]))
        else:  # After `compress`, a class may have no vectors.
            sums_by_class.append(g("MatMul", g.columns(values, [0]), np.zeros((1, n_rivals))))
    sums = g.side_by_side(sums_by_class)
    first, second = class_pairs(len(model.n_support))
    of_first = g.columns(sums, first * n_rivals + second - 1)
    of_second = g.columns(sums, second * n_rivals + first)
    return g("Add", of_first, of_second)
