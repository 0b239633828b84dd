"""A model's decision values in plain NumPy.

`load_predictor` predicts with this file, and the estimators' compiled code is tested against it.
"""

import numpy as np

from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.reference import Vectors
from dualsvm._problems.answers import decision_values
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._stored import forwarder

_FEATURES_PER_NUMBER = 64  # A row is taken to hold at least one number for so many features.


class ReferenceDecider:
    """Evaluating one row takes about `width` numbers of memory, so pass it `pieces` of rows."""

    def __init__(self, model: Model | LinearModel) -> None:
        self._model = model
        n_features = model.shape_fit[1]
        kernel_width = n_features  # A precomputed kernel's rows are its values.
        if model.coef is not None:
            self._vectors = Vectors(Kernel("linear"), model.coef)
            kernel_width = self._vectors.width
        elif isinstance(model, Model) and model.kernel.is_formula:
            self._vectors = Vectors(model.kernel, model.vectors)
            kernel_width = self._vectors.width
        self.width = max(model.n_functions, n_features // _FEATURES_PER_NUMBER, kernel_width)

    def values(self, X: Matrix) -> Floats:
        """The decision values, of shape (n_rows, n_functions)."""
        model = self._model
        if isinstance(model, LinearModel):
            return decision_values(self._vectors.values(X), model.intercept)
        if model.coef is not None and model.squared_radius is not None:
            # The distance from the centre is summed directly, so that nothing large cancels.
            distances = self._vectors.distances(X, np.zeros(X.shape[0], np.intp))
            return np.asarray(model.squared_radius - distances[:, None])

        if model.coef is not None:
            sums = self._vectors.values(X)
        elif model.kernel.is_formula:
            sums = _weighted_sums(model, self._vectors.values(X))
        elif is_compressed(X):
            sums = _weighted_sums(model, X[:, model.support].toarray())
        else:
            sums = _weighted_sums(model, X[:, model.support])
        self_similarities = self._vectors.diagonal(X) if model.is_svdd else None
        return decision_values(sums, model.intercept, self_similarities)


def _weighted_sums(model: Model, kernel_values: Floats) -> Floats:
    """Each function's Σ β k(vector, x), from kernel values of shape (n_rows, n_vectors)."""
    n_classes = len(model.n_support)
    if n_classes <= 2:
        return kernel_values @ model.dual_coef.T
    # A vector has a coefficient against each other class, and a pair adds up its two classes.
    by_class = np.empty((len(kernel_values), n_classes, n_classes - 1))
    start = 0
    for own_class, n_vectors in enumerate(model.n_support.tolist()):
        own = slice(start, start + n_vectors)
        by_class[:, own_class] = kernel_values[:, own] @ model.dual_coef[:, own].T
        start += n_vectors
    first, second = class_pairs(n_classes)
    return np.asarray(by_class[:, first, second - 1] + by_class[:, second, first])


__getattr__ = forwarder(__name__)
