"""Training rows on a GPU, and how many problems it takes at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cuda import arrays
from dualsvm._backends.cuda.batch import CudaBatch
from dualsvm._backends.cuda.card import Card
from dualsvm._backends.cuda.dense import DenseRows, DenseValues, require_finite
from dualsvm._backends.cuda.launches import Array, Formula
from dualsvm._backends.cuda.matrix import CardMatrix
from dualsvm._backends.cuda.rounds import bytes_for
from dualsvm._backends.cuda.stored import SparseRows, SparseValues, StoredValues, sparse_norms
from dualsvm._backends.cuda.values import Values
from dualsvm._backends.moments import distant_origin, moments, moved_to
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Batch, Result
from dualsvm._kernels.choice import training_matrix
from dualsvm._kernels.given import call_kernel, count_rows, require_symmetric, symmetric, take_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix, require_finite_kernel
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_MOST_PROBLEMS = 1024  # several for each multiprocessor; more would only wait for the slowest
_SAMPLE = 256  # rows, from which to choose the origin
_ENTRIES_AT_ONCE = 1 << 24
_ENTRIES_PER_TASK = 1 << 18


class CudaBackend:
    """A dense X may be on the card or the host, in any precision, and is checked for NaN here."""

    def __init__(self, card: Card, X: Matrix, n_threads: int, memory: int) -> None:
        self._card, self._X, self._team, self._host_memory = card, X, Team(n_threads), memory
        self._memory = min(memory, card.memory // 4) // 2  # for problems; as much for kernel values
        self.origin: Floats | None = None

    def variance(self, weights: Floats | None) -> float:
        if sp.issparse(self._X):
            return moments(self._X, weights).variance
        with self._card.in_use():
            X = self._dense.X
            each = np.ones(len(X)) if weights is None else weights
            shares = self._card.upload(each[:, None] / (each.sum() * X.shape[1]), np.float64)
            step = max(1, _ENTRIES_AT_ONCE // X.shape[1])
            spans = [slice(first, first + step) for first in range(0, len(X), step)]
            # Measured from an entry, so that constant data have a variance of exactly 0.
            level = X[int(each.argmax()), 0]
            mean = level + sum(((X[span] - level) * shares[span]).sum() for span in spans)
            return float(sum(((X[span] - mean) ** 2 * shares[span]).sum() for span in spans))

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        for name in ("_matrix", "_for_host"):  # make room
            vars(self).pop(name, None)
        with self._card.in_use():
            if kernel.is_formula:
                values, norms = self._computed(kernel, shift_invariant)
                with np.errstate(over="ignore"):
                    sizes = kernel.diagonal(norms), kernel.amplitudes(norms)
            else:
                K, xp = self._given(kernel), self._card.xp
                values = StoredValues(self._card, K, self._memory)
                largest = xp.maximum(K.max(axis=1), -K.min(axis=1))
                sizes = self._card.download(K.diagonal()), np.sqrt(self._card.download(largest))
        require_finite_kernel(float(sizes[1].max()))
        self._kernel, self._matrix = kernel, CardMatrix(values, *sizes, kernel.is_convex)
        self._for_host: KernelMatrix | None = None if kernel.name == "linear" else self._matrix

    def diagonal(self) -> Floats:
        return self._matrix.diagonal()

    def times(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        return self._matrix.times(rows, terms, weights, np.float64, self._team)

    def take(self, rows: Ints) -> Matrix:
        X, card = self._X, self._card
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
            return _gathered(X, rows, self._team)
        if not arrays.is_on_card(X):
            return take_rows(X, rows)
        with card.in_use():
            return card.download(X[card.upload(rows, np.int64)].astype(np.float64, copy=False))

    def run(
        self, problems: Sequence[Problem], drive: Callable[[Batch, Sequence[int]], list[Result]]
    ) -> list[Result]:
        results: list[Result] = []
        with self._card.in_use():
            for numbers in self._batches(problems):
                together = problems[numbers.start : numbers.stop], self._host_memory, self._team
                results += drive(CudaBatch(self._matrix, self._host_matrix, *together), numbers)
        return results

    def _batches(self, problems: Sequence[Problem]) -> Iterator[range]:
        """Every problem of a batch gets the room of the largest."""
        count = min(_MOST_PROBLEMS, max(1, self._memory // max(map(bytes_for, problems))))
        for first in range(0, len(problems), count):
            yield range(first, min(first + count, len(problems)))

    def _host_matrix(self) -> KernelMatrix:
        if self._for_host is None:
            X = moved_to(self.take(np.arange(count_rows(self._X))), self.origin)
            self._for_host = training_matrix(self._kernel, X, self._host_memory, self._team)
        return self._for_host

    @cached_property
    def _dense(self) -> DenseRows:
        return DenseRows(self._card, arrays.dense_on(self._card, self._X, self._team))

    def _computed(self, kernel: Kernel, shift_invariant: bool) -> tuple[Values, Floats]:
        """The kernel's values, and the squared norms of the rows as moved."""
        formula, moves = Formula.of(kernel), kernel.name == "linear" and shift_invariant
        if arrays.stays_sparse(self._X, self._card.memory // 8):
            self.origin = distant_origin(self._X) if moves else None
            X = moved_to(self._X, self.origin)
            both = SparseRows.of(self._card, X)
            return SparseValues(self._card, formula, both, both, self._memory), sparse_norms(X)
        rows, origin = self._dense, None
        if moves or kernel.name == "rbf":
            origin = distant_origin(self._card.download(rows.X[:: 1 + len(rows) // _SAMPLE]))
        rows = rows if origin is None else DenseRows(self._card, rows.X, origin)
        self.origin = origin if moves else None
        return DenseValues(formula, rows, rows, self._memory), rows.norms

    def _given(self, kernel: Kernel) -> Array:
        """The whole matrix, without the asymmetry of rounding."""
        X, card = self._X, self._card
        if 8 * count_rows(X) ** 2 > card.memory // 4:
            raise MemoryError(
                f"A precomputed or callable kernel is held whole on the GPU, and one of "
                f"{count_rows(X)} rows is too large for it. Use a built-in kernel or device='cpu'."
            )
        if kernel.function is not None:
            return card.upload(symmetric(call_kernel(kernel.function, X, X)), float, self._team)
        K = arrays.dense_on(card, X, self._team)
        require_finite(card, K)
        asymmetry = float((K - K.T).max())
        require_symmetric(asymmetry, max(float(K.max()), -float(K.min())))
        return card.upload(K - (K - K.T) / 2, np.float64) if asymmetry else K


def _gathered(X: Floats, rows: Ints, team: Team) -> Floats:
    """X[rows] in float64. Touching that much fresh memory is slow on one thread."""
    out, step = np.empty((len(rows), X.shape[1])), 1 + _ENTRIES_PER_TASK // max(1, X.shape[1])
    spans = [slice(first, first + step) for first in range(0, len(rows), step)]
    team.map(lambda span: np.copyto(out[span], X[rows[span]]), spans)
    return out
