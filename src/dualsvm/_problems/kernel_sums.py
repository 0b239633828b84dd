"""The sums Σ β k(vector, x) of a model at new rows, on the CPU or on a GPU.

`Decider` picks one of these classes, and turns its sums into decision values.
"""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.expansion import Expansion
from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.expansion import CudaExpansion
from dualsvm._backends.moments import distant_origin, moved_to
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.columns import gather_columns, is_wide, select_columns, used_columns
from dualsvm._kernels.given import count_rows
from dualsvm._problems.model import Model
from dualsvm._problems.pair_sums import pair_sums
from dualsvm._problems.weight_vectors import moved_intercepts
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Matrix

LARGEST_DENSE_COEF = 1 << 24  # A matrix of weight vectors with more entries stays sparse.


class KernelSums(ABC):
    """One way to compute a model's sums.

    A subclass that measures the rows from another origin has the `intercept` and the
    `self_similarities` that go with that origin.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self.intercept = model.intercept

    @abstractmethod
    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        """A new array of shape (n_rows, n_functions).

        With `signs_only`, a sum may be rough where that cannot change the decision value's sign.
        """

    def self_similarities(self, X: Matrix, pool: ThreadPool) -> Floats:
        """k(x, x) for each row, which SVDD needs."""
        return self_similarities(self._model.kernel, X)


class FusedSums(KernelSums):
    """Each kernel value is added to its functions' sums at once, and never written to memory.

    `weights` is CSR of shape (n_vectors, n_functions), or a vector if there is one function.
    """

    def __init__(self, model: Model, expansion: Expansion, weights: Matrix) -> None:
        super().__init__(model)
        self._expansion = expansion
        self._weights = weights

    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        threshold = None
        if signs_only and self._model.n_functions == 1:
            threshold = -float(self.intercept[0])
        return self._expansion.values(X, self._weights, pool, threshold)


class ManyPairSums(KernelSums):
    """For so many class pairs that their running sums would not stay in the CPU's cache."""

    def __init__(self, model: Model, expansion: Expansion) -> None:
        super().__init__(model)
        self._expansion = expansion

    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        model = self._model
        kernel_values = self._expansion.kernel_rows(X, pool)
        return pair_sums(kernel_values, count_rows(X), model.dual_coef, model.n_support, pool)


class WeightVectorSums(KernelSums):
    """The linear kernel's sums, as products with each function's w."""

    def __init__(self, model: Model, coef: Matrix) -> None:
        super().__init__(model)
        # A product with a very wide w would set memory aside for every column.
        self._used_columns = used_columns(coef) if is_wide(coef) else None
        if self._used_columns is not None:
            coef = gather_columns(coef, self._used_columns)
        if not sp.issparse(coef):
            self._by_feature = np.ascontiguousarray(coef.T)
        elif coef.shape[0] * coef.shape[1] <= LARGEST_DENSE_COEF:
            self._by_feature = coef.T.toarray(order="C")
        else:
            self._by_feature = coef.T.tocsr()

    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        if self._used_columns is not None:
            X = select_columns(X, self._used_columns)
        products = X @ self._by_feature
        return np.asarray(products.toarray() if sp.issparse(products) else products)


class CentreSums(KernelSums):
    """For SVDD with the linear kernel, the products of the rows with the ball's centre.

    Both are measured from an origin near the data, so that nothing large cancels.
    """

    def __init__(self, model: Model, centre: Matrix) -> None:
        super().__init__(model)
        assert model.squared_radius is not None
        self.origin = distant_origin(model.vectors)
        self.centre = moved_to(centre, self.origin)
        self.intercept = model.squared_radius - self_similarities(model.kernel, self.centre)

    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        X = moved_to(X, self.origin)
        if sp.issparse(self.centre):
            products = select_columns(X, self.centre.indices) @ self.centre.data
        else:
            products = X @ self.centre[0]
        return np.asarray(products)[:, None]

    def self_similarities(self, X: Matrix, pool: ThreadPool) -> Floats:
        return super().self_similarities(moved_to(X, self.origin), pool)


class DeviceSums(KernelSums):
    """The sums on a GPU, where the model stays. `weights` is CSR (n_vectors, n_functions)."""

    def __init__(self, model: Model, device: Device, weights: Matrix) -> None:
        super().__init__(model)
        self._origin = None
        vectors = model.vectors
        if model.coef is not None:  # Each w serves as its function's only vector.
            vectors = model.coef
            weights = sp.eye_array(model.n_functions, format="csr")
        if model.coef is not None and model.is_svdd:
            ball = CentreSums(model, model.coef)
            vectors = ball.centre
            self._origin = ball.origin
            self.intercept = ball.intercept
        if self._origin is not None:
            # The device multiplies the rows as they are, so the intercept makes up for the origin.
            self.intercept = moved_intercepts(self.intercept, 2 * vectors, -self._origin)
        self._expansion = CudaExpansion(device, model.kernel, vectors, model.support, weights)

    def sums(self, X: Matrix, pool: ThreadPool, signs_only: bool) -> Floats:
        return self._expansion.values(X, pool)

    def self_similarities(self, X: Matrix, pool: ThreadPool) -> Floats:
        return self._expansion.self_similarities(X, pool, self._origin)
