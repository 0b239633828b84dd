"""Training rows in this process: where kernel values come from, and how threads share problems."""

from functools import partial

import numpy as np

from dualsvm._backends.cpu.linear.batch import open_batch
from dualsvm._backends.moments import Moments, distant_origin, moments, moved_to
from dualsvm._backends.protocol import Backend, Batch, Drive, Workload
from dualsvm._kernels.cache import KernelCache, bytes_for_all, cache_memory
from dualsvm._kernels.choice import formula_matrix, training_matrix
from dualsvm._kernels.class_blocks import ClassBlocks
from dualsvm._kernels.costs import EXPENSIVE, MODEST, SMALL, VERY_EXPENSIVE
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, count_rows, take_rows
from dualsvm._kernels.kernel import PRODUCT, Kernel
from dualsvm._kernels.linear import EXTENSION, ExtendedMatrix, LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.products import CachedProductsMatrix
from dualsvm._kernels.rows import as_rows
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._qp import pivoting
from dualsvm._qp.problems import MARGIN, ProblemSet
from dualsvm._qp.state import State
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_MEMORY_PER_THREAD = 16 << 20
_SHARED_MEMORY = 0.75  # of the cap may hold kernel rows that all the problems share
_BATCH_ROWS = 2048, 1 << 15  # enough to hide Python's share; few enough to stay in the CPU's cache
# A shared cache pays from the first number of uses if values are expensive. If they are not, it
# takes the second, and problems of at most _READABLE rows: larger ones shrink too well.
_FEW_USES, _MANY_USES, _READABLE = 3, 10, 5000


class CpuBackend(Backend):
    def __init__(self, X: Matrix, n_threads: int, memory: int, workload: Workload) -> None:
        self._X, self.team, self._cap, self._workload = X, Team(n_threads), memory, workload
        self._buffers, self._memory = Buffers(), memory
        self._products: KernelCache | None = None
        self._blocks: ClassBlocks | None = None

    def moments(self, weights: Floats | None) -> Moments:
        return moments(self._X, weights)

    def take(self, rows: Ints) -> Matrix:
        return take_rows(self._X, rows, self.team)

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Many batches run side by side, largest first; few take all the threads in turn."""
        sizes, matrix = np.diff(problems.starts), self.matrix
        numbers, source = np.arange(len(sizes)), getattr(matrix, "source", matrix)
        if len(sizes) == 1:
            drive(numbers, partial(self._open, matrix, 1, False))
            return
        is_serial = isinstance(source, CalledMatrix)  # the user's function may not be thread-safe
        most = 1 if is_serial else max(1, min(self.team.size, self._memory // _MEMORY_PER_THREAD))
        blocks = self._class_blocks(sizes, most)
        pairs = self._pairs(problems, blocks)
        batches = self._batches(numbers, sizes, pairs, blocks is not None, most)
        loads = [int(sizes[batch].sum()) for batch in batches]
        # With values in memory, a single problem has little for a second thread to do.
        ways = min(most, len(batches), max(1, sum(loads) // max(loads) // 2))
        ways = min(most, len(batches)) if isinstance(matrix, StoredMatrix) else ways

        def solve(batch: Ints) -> None:
            own = matrix
            if blocks and pairs is not None:
                first, second = pairs[batch[0]]
                own = blocks.between(first, second, self.team.split(ways))
            drive(batch, partial(self._open, own, ways, len(sizes) >= pivoting.LANES))

        if not blocks:  # whose order lets the next batch reuse values
            batches = [batches[k] for k in np.argsort(loads, kind="stable")[::-1]]
        self.team.limited(ways).map(solve, batches)

    def extended(self) -> Backend | None:
        source = getattr(self.matrix, "source", self.matrix)
        if type(source) is not LinearMatrix:
            return None
        twin = self.for_rows(self._X)
        twin.kernel = self.kernel
        twin.matrix, twin.suits_float32 = ExtendedMatrix(source), False
        twin.round_off = self.round_off._replace(extension=EXTENSION)
        return twin

    def for_rows(self, X: Matrix) -> "CpuBackend":
        return CpuBackend(X, self.team.size, self._memory, Workload())

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> KernelMatrix:
        self.origin = distant_origin(self._X) if may_move else None
        self._memory, self._blocks = self._cap, None
        matrix = training_matrix(kernel, moved_to(self._X, self.origin), self._cap, self.team)
        matrix = self._shared(matrix) if self._is_worth_keeping(matrix) else matrix
        self.gains_from_sampling = (
            matrix.gains_from_float32 and matrix.is_convex and matrix.accuracy().suits_float32
        )
        return matrix

    def _open(self, matrix: KernelMatrix, ways: int, are_many: bool, state: State) -> Batch:
        if are_many:
            self._pivot(matrix, state)
        memory = self._memory // ways // (2 if self._blocks else 1)
        return open_batch(state, matrix, memory, self._buffers, self.team.split(ways))

    def _pivot(self, matrix: KernelMatrix, state: State) -> None:
        problems, current = state.problems, state.round
        if not matrix.is_convex or problems.form.kind != MARGIN:
            return
        sizes = np.diff(problems.starts)
        if (
            sizes.min() > pivoting.LARGEST
            or current.requests["max_steps"].min() < pivoting.MOST_STEPS
        ):
            return
        spans = np.column_stack([problems.starts[:-1], sizes])
        if held := matrix.stored(problems.rows, spans, self.team):
            steps = np.zeros(len(problems), np.int64)
            pivoting.start_by_pivoting(
                state.variables, problems.constants, held, steps, self._buffers
            )
            current.progress["steps"] = steps

    def _pairs(self, problems: ProblemSet, blocks: ClassBlocks | None) -> Ints | None:
        """Each problem's two classes, or with blocks their groups."""
        if self._workload.classes is None:
            return None
        pairs = self._workload.classes[problems.ends]
        return blocks.group_of[pairs] if blocks else pairs

    def _batches(
        self, numbers: Ints, sizes: Ints, pairs: Ints | None, by_blocks: bool, ways: int
    ) -> list[Ints]:
        """Problems of one pair are neighbours, since they read the same kernel values."""
        keys = np.zeros(len(sizes), np.int64) if pairs is None else pairs[:, 0] << 32 | pairs[:, 1]
        numbers = numbers[keys[numbers].argsort(kind="stable")]
        ends = sizes[numbers].cumsum()
        if by_blocks:  # each block's problems, in parts if they are very many
            firsts = np.searchsorted(keys[numbers], keys[numbers])
            keys = firsts + (ends - ends[firsts]) // (2 * _BATCH_ROWS[1])
        elif isinstance(self.matrix, StoredMatrix) or 0 < self.matrix.cost < VERY_EXPENSIVE:
            count = max(1, min(ways, ends[-1] // _BATCH_ROWS[0]))
            count *= -(-ends[-1] // (count * _BATCH_ROWS[1]))  # the same for each thread
            keys = (ends - sizes[numbers] // 2) * count // (ends[-1] + 1)
        else:  # each has a cache of its own, or the linear kernel's methods
            keys = ends
        return np.split(numbers, np.flatnonzero(np.diff(keys)) + 1)

    def _class_blocks(self, sizes: Ints, ways: int) -> ClassBlocks | None:
        matrix, classes = self.matrix, self._workload.classes
        if classes is None or len(sizes) < 2 * _FEW_USES or isinstance(matrix, StoredMatrix):
            return None
        if sizes.max() > (MODEST if matrix.cost >= EXPENSIVE else SMALL):
            return None
        blocks = self._blocks or ClassBlocks(matrix, classes)
        fits = sizes.max() <= SMALL or blocks.bytes_for(ways) <= self._memory // 2
        self._blocks = blocks if fits and blocks.largest_class <= sizes.max() else None
        return self._blocks

    def _is_worth_keeping(self, matrix: KernelMatrix) -> bool:
        """Whether all the problems should share one cache of whole float64 kernel rows."""
        classes, _, uses, n_kernels = self._workload
        count = count_rows(self._X)
        if uses * n_kernels < _FEW_USES or isinstance(matrix, StoredMatrix) or not self._fits(1):
            return False
        size = count if classes is None else 2 * count / (classes.max() + 1)
        is_linear = isinstance(matrix, LinearMatrix)  # which has methods of its own
        if matrix.value_cost >= (VERY_EXPENSIVE if is_linear else EXPENSIVE):
            return uses >= _FEW_USES or uses * n_kernels >= _MANY_USES
        return uses >= _MANY_USES**2 or (uses >= _MANY_USES and size <= _READABLE and not is_linear)

    def _fits(self, n_caches: int) -> bool:
        return n_caches * bytes_for_all(count_rows(self._X)) <= _SHARED_MEMORY * self._cap

    def _shared(self, matrix: KernelMatrix) -> KernelCache:
        is_expensive = isinstance(matrix, FormulaMatrix) and matrix.cost >= EXPENSIVE
        if is_expensive and self._workload.n_kernels > 1 and self._fits(2):
            matrix = self._from_products(matrix)  # type: ignore[arg-type]
        rows = self._products.rows if self._products else self._layout()
        self._memory -= (2 if self._products else 1) * bytes_for_all(len(rows))
        return self._cache("kernel rows", matrix, rows)

    def _from_products(self, matrix: FormulaMatrix) -> FormulaMatrix:
        if matrix.kernel.family.overlap != PRODUCT:
            return matrix
        if self._products is None:
            rows = matrix.left
            if matrix.formula.centre.any():
                rows = as_rows(rows.as_matrix() - matrix.formula.centre, self.team, dense=True)
            source = formula_matrix(Kernel("linear"), rows, rows)
            self._products = self._cache("inner products", source, self._layout())
        return CachedProductsMatrix(matrix, self._products)

    def _cache(self, name: str, source: KernelMatrix, rows: Ints) -> KernelCache:
        memory = cache_memory(self._buffers, name, self._cap, len(rows), np.float64)
        return KernelCache(source, rows, memory, is_shared=True)

    def _layout(self) -> Ints:
        """By class and then by fold, so that a problem's rows make a few unbroken runs."""
        keys = [each for each in self._workload[1::-1] if each is not None]
        return np.lexsort(keys) if keys else np.arange(count_rows(self._X))
