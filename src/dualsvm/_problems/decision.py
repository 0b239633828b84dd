"""A kernel model's decision values at new rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dualsvm._backends.cpu.expansion import Expansion
from dualsvm._backends.cuda import device as devices
from dualsvm._kernels.given import count_rows
from dualsvm._problems.answers import decision_values, require_finite
from dualsvm._problems.kernel_sums import (
    LARGEST_DENSE_COEF,
    CentreSums,
    DeviceSums,
    FusedSums,
    KernelSums,
    ManyPairSums,
    WeightVectorSums,
)
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import coefficients_by_function
from dualsvm._problems.weight_vectors import weight_vectors
from dualsvm._runtime.buffers import PADDING
from dualsvm._runtime.lanes import PANEL_BYTES
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Matrix

# The running sums of this many functions, for one panel of rows, stay in the CPU's cache.
_MOST_FUSED_FUNCTIONS = 1000
_VALUES_AT_ONCE = 1 << 22
_MOST_PIECES_AT_ONCE = 4
_FEWEST_PIECES_PER_THREAD = 4
_BYTES_PER_VALUE = 16  # This counts the copies that reading the answer makes.
_PANEL_ROWS = PANEL_BYTES // 8  # Fewer rows than one float64 panel cost as much as a whole one.


class Decider:
    """Computes one model's decision values, and keeps what is worth preparing only once."""

    def __init__(self, model: Model) -> None:
        # `decider_of` drops a decider when its model dies, so the decider must hold only a copy.
        self._model = model.with_fields()
        self._on_devices: dict[devices.Device, DeviceSums] = {}
        self._uses_w = model.coef is not None or (model.kernel.is_linear and _is_w_quicker(model))
        has_pairs = model.n_outputs is None
        self._holds_kernel_values = has_pairs and model.n_functions > _MOST_FUSED_FUNCTIONS

    def values(
        self, X: Matrix, pool: ThreadPool, device: str = "cpu", signs_only: bool = False
    ) -> Floats:
        """The decision values, of shape (n_rows, n_functions).

        With `signs_only`, a value may be rough where its sign is certain.
        """
        source = self._on_cpu if device == "cpu" else self._on_device(X)
        sums = source.sums(X, pool, signs_only)
        self_similarities = source.self_similarities(X, pool) if self._model.is_svdd else None
        values = decision_values(sums, source.intercept, self_similarities)
        require_finite(values)
        return values

    def read_in_pieces(
        self,
        X: Matrix,
        read: Callable[[Floats], Any],
        memory: int,
        pool: ThreadPool,
        device: str = "cpu",
        signs_only: bool = False,
    ) -> Any:
        """Apply `read` to the values of a few rows at a time, so that they take little memory."""
        n_rows = count_rows(X)
        n_threads = min(pool.size, _MOST_PIECES_AT_ONCE)
        step = self._rows_per_piece(memory // n_threads)
        if n_rows <= step or self._model.n_functions == 1:
            return read(self.values(X, pool, device, signs_only))

        if step > PADDING:
            step -= step % PADDING
        # The user's kernel function may not be thread-safe, and BLAS has threads of its own.
        is_serial = self._model.kernel.function is not None or device != "cpu" or self._uses_w
        if is_serial or n_rows < _FEWEST_PIECES_PER_THREAD * n_threads * step:
            n_threads = 1

        first_piece = read(self.values(X[:step], pool, device, signs_only))
        answers = np.empty((n_rows, *first_piece.shape[1:]), first_piece.dtype)
        answers[:step] = first_piece

        def read_piece(start: int) -> None:
            span = slice(start, start + step)
            answers[span] = read(self.values(X[span], pool.split(n_threads), device, signs_only))

        pool.limited(n_threads).map(read_piece, range(step, n_rows, step))
        return answers

    @cached_property
    def weights(self) -> Matrix:
        """The coefficients, as CSR of shape (n_vectors, n_functions)."""
        return coefficients_by_function(self._model.dual_coef, self._model.n_support)

    @cached_property
    def coef(self) -> Matrix:
        """The linear kernel's w, of shape (n_functions, n_features)."""
        if self._model.coef is None:
            return weight_vectors(self._model, origin=None)
        return self._model.coef

    @cached_property
    def expansion(self) -> Expansion:
        """The kernel between new rows and the support vectors."""
        return Expansion(self._model.kernel, self._model.vectors, self._model.support)

    def _rows_per_piece(self, memory: int) -> int:
        values_per_row = self._model.n_functions
        if self._holds_kernel_values:
            values_per_row += len(self._model.support)
        wanted = max(_VALUES_AT_ONCE // values_per_row, _PANEL_ROWS)
        affordable = memory // _BYTES_PER_VALUE // values_per_row
        return max(1, min(wanted, affordable))

    @cached_property
    def _on_cpu(self) -> KernelSums:
        model = self._model
        if self._uses_w and model.is_svdd:
            return CentreSums(model, self.coef)
        if self._uses_w:
            return WeightVectorSums(model, self.coef)
        if self._holds_kernel_values:
            return ManyPairSums(model, self.expansion)
        if model.n_functions == 1:
            return FusedSums(model, self.expansion, np.array(model.dual_coef[0], float))
        return FusedSums(model, self.expansion, self.weights)

    def _on_device(self, X: Matrix) -> KernelSums:
        device = devices.open_device(X)
        if device not in self._on_devices:
            self._on_devices[device] = DeviceSums(self._model, device, self.weights)
        return self._on_devices[device]


def _is_w_quicker(model: Model) -> bool:
    """Whether each function's w predicts more quickly than the support vectors, and is not huge."""
    n_vectors, n_features = model.vectors.shape
    n_entries = model.vectors.size  # For a sparse matrix, this counts the stored values.
    coef_entries = min(model.n_functions * n_features, n_entries * len(model.dual_coef))
    cost_by_w = model.n_functions * (n_entries / max(1, n_vectors))
    cost_by_vectors = n_entries + model.dual_coef.size
    return bool(coef_entries <= LARGEST_DENSE_COEF and cost_by_w < cost_by_vectors)


_deciders: WeakKeyDictionary[Model, Decider] = WeakKeyDictionary()


def decider_of(model: Model) -> Decider:
    """The model's decider. It is kept outside the model, so that it is never pickled or saved."""
    if model not in _deciders:
        _deciders[model] = Decider(model)
    return _deciders[model]
