"""Training rows in this process: where kernel values come from, and how threads share problems."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu import batching
from dualsvm._backends.cpu.linear.batch import open_batch
from dualsvm._backends.moments import Moments, distant_origin, moments, moved_to
from dualsvm._backends.protocol import Backend, Batch, Drive, Workload
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.class_blocks import ClassBlocks
from dualsvm._kernels.costs import MANY, SMALL
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, GivenMatrix, call_kernel, count_rows, take_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import EXTENSION, ExtendedMatrix, LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.products import CachedProductsMatrix, InvertedMatrix
from dualsvm._kernels.rounded_rows import RoundedRows
from dualsvm._kernels.rows import as_rows, narrowed
from dualsvm._kernels.shared_rows import SharedRows
from dualsvm._kernels.stored import StoredMatrix, bytes_for_all
from dualsvm._kernels.wide import wide_gram
from dualsvm._plan import MOST_WHOLE_ROWS, has_room_for_matrix, make_plan, without_class_blocks
from dualsvm._qp import pivoting
from dualsvm._qp.problems import MARGIN, ProblemSet, count_problems
from dualsvm._qp.state import State
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_MEMORY_PER_THREAD = 16 << 20
_FIRST_PAIRS = 2  # Their support vectors show whether class blocks pay.


class CpuBackend(Backend):
    device = "cpu"

    def __init__(self, X: Matrix, n_threads: int, memory: int, workload: Workload) -> None:
        self._X = X
        self.pool = ThreadPool(n_threads)
        self.memory = memory
        self.workload = workload
        self._free_memory = memory  # What the shared caches leave for the problems.
        self._buffers = Buffers()
        self._computed: KernelMatrix  # `matrix` without its cache.
        self._products: SharedRows | None = None  # It outlives a change of kernel.
        self._blocks: ClassBlocks | None = None

    def moments(self, weights: Floats | None) -> Moments:
        return moments(self._X, weights, self.pool)

    def take(self, rows: Ints) -> Matrix:
        return take_rows(self._X, rows, self.pool)

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        problem_ids = np.arange(count_problems(problems))
        shares_stored_values = self.plan.batching and self.plan.cache == "whole matrix"
        is_little_work = shares_stored_values and problems.starts[-1] < batching.FEWEST_ROWS
        if len(problem_ids) == 1 or is_little_work:
            may_pivot = self._may_pivot(len(problem_ids))
            drive(problem_ids, partial(self._open, self.matrix, n_at_once=1, may_pivot=may_pivot))
            return
        sizes = np.diff(problems.starts)
        blocks = self._class_blocks(sizes)
        if blocks and self.plan.class_blocks_from > 0 and len(sizes) > _FIRST_PAIRS:
            plan_with_blocks = self.plan
            self.plan = without_class_blocks(self.plan)
            self._blocks = None
            share = self._run_first_pairs(problems, drive)
            problem_ids = problem_ids[_FIRST_PAIRS:]
            if share >= plan_with_blocks.class_blocks_from:
                self.plan = plan_with_blocks
                self._blocks = blocks
        self._run_batches(problems, problem_ids, self._blocks, drive)

    def _run_first_pairs(self, problems: ProblemSet, drive: Drive) -> float:
        """Solve the first problems. Returns the share of their rows that are support vectors."""
        states: list[State] = []

        def drive_and_keep(problem_ids: Ints, open_batch: Callable[[State], Batch]) -> None:
            def open_and_keep(state: State) -> Batch:
                states.append(state)
                return open_batch(state)

            drive(problem_ids, open_and_keep)

        self._run_batches(problems, np.arange(_FIRST_PAIRS), None, drive_and_keep)
        return float(np.concatenate([state.variables.beta != 0 for state in states]).mean())

    def _run_batches(
        self, problems: ProblemSet, problem_ids: Ints, blocks: ClassBlocks | None, drive: Drive
    ) -> None:
        """Many batches run side by side, largest first. A few take all the threads in turn."""
        sizes = np.diff(problems.starts)[problem_ids]
        pairs: Ints = np.zeros((len(sizes), 2), np.int64)
        if self.workload.classes is not None:
            pairs = self.workload.classes[problems.ends[problem_ids]]
        if blocks:
            pairs = blocks.group_of[pairs]
        batches = self._batches(sizes, pairs, has_blocks=blocks is not None)
        loads = [int(sizes[batch].sum()) for batch in batches]
        n_at_once = min(self._most_at_once, len(batches))
        # With values in memory, a single problem has little for a second thread to do. Otherwise
        # a batch that dwarfs the others needs all the threads. The batches of outputs are alike.
        if not isinstance(self.matrix, StoredMatrix) and self.workload.n_outputs == 1:
            n_at_once = min(n_at_once, max(1, sum(loads) // max(loads) // 2))
        may_pivot = self._may_pivot(len(sizes))

        def solve(batch: Ints) -> None:
            matrix = self.matrix
            if blocks:
                first, second = pairs[batch[0]]
                matrix = blocks.between(first, second, self.pool.split(n_at_once))
            opener = partial(self._open, matrix, n_at_once=n_at_once, may_pivot=may_pivot)
            drive(problem_ids[batch], opener)

        if not blocks:  # With blocks, the present order lets each batch reuse the last one's.
            batches = [batches[index] for index in np.argsort(loads, kind="stable")[::-1]]
        self.pool.limited(n_at_once).map(solve, batches)

    def _batches(self, sizes: Ints, pairs: Ints, has_blocks: bool) -> list[Ints]:
        if not self.plan.batching:
            return batching.one_by_one(sizes)
        if self.workload.n_outputs > 1 and self.plan.cache in ("nothing", "rounded rows"):
            # The outputs of a batch share their checks' kernel values.
            return batching.evenly(sizes, pairs, self._most_at_once, batching.MOST_SHARING_ROWS)
        # Without a cache, the folds of a pair share kernel values only if they are in one batch.
        shares_checks = self.plan.cache == "nothing" and self.workload.uses > 1
        if has_blocks or shares_checks:
            return batching.by_pair(sizes, pairs)
        return batching.evenly(sizes, pairs, self._most_at_once)

    @property
    def _most_at_once(self) -> int:
        """How many batches may run side by side."""
        if isinstance(self._computed, CalledMatrix):  # The user's function may not be thread-safe.
            return 1
        return max(1, min(self.pool.size, self._free_memory // _MEMORY_PER_THREAD))

    def extended(self) -> Backend | None:
        if type(self._computed) is not LinearMatrix:
            return None
        twin = self.for_rows(self._X)
        twin.kernel = self.kernel
        twin.plan = make_plan(self.shape._replace(is_extended=True, suits_float32=False))
        twin.matrix = twin._computed = ExtendedMatrix(self._computed.values)
        twin.round_off = self.round_off._replace(extension=EXTENSION)
        return twin

    def for_rows(self, X: Matrix) -> "CpuBackend":
        return CpuBackend(X, self.pool.size, self._free_memory, Workload())

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> KernelMatrix:
        self.origin = distant_origin(self._X) if may_move else None
        X = moved_to(self._X, self.origin)
        if kernel.is_formula:
            rows = as_rows(X, self.pool)
            rows, _ = narrowed(rows, rows)
            matrix = FormulaMatrix(kernel, rows, rows)
            matrix.measure_left(self.pool)
            return matrix
        if kernel.function is None:
            return GivenMatrix(X.toarray() if sp.issparse(X) else X, self.pool)
        if has_room_for_matrix(count_rows(X), self.memory):
            return GivenMatrix(call_kernel(kernel.function, X, X), self.pool)
        return CalledMatrix(kernel.function, X, X)

    def _isolated_share(self, matrix: KernelMatrix, n_rows: int) -> float:
        if not (isinstance(matrix, FormulaMatrix) and self.kernel.is_normalised):
            return 0.0
        if not SMALL < n_rows <= MOST_WHOLE_ROWS:
            return 0.0
        return matrix.isolated_share(self.pool) if matrix.accuracy().suits_float32 else 0.0

    def _as_planned(self, matrix: KernelMatrix) -> KernelMatrix:
        self._free_memory = self.memory
        self._blocks = None
        if isinstance(matrix, FormulaMatrix):
            if self.plan.inverted_index:
                matrix = InvertedMatrix(matrix.kernel, matrix.left, matrix.right)
            if self.kernel.is_linear:
                matrix = LinearMatrix(matrix)
        self._computed = matrix
        if isinstance(matrix, GivenMatrix):
            return matrix
        if self.plan.cache == "whole matrix":
            return self._whole_matrix(matrix)
        if self.plan.cache == "shared rows":
            return self._shared_rows(matrix)
        if self.plan.cache == "rounded rows":
            return self._rounded_rows(matrix)
        return matrix

    def _open(self, matrix: KernelMatrix, state: State, n_at_once: int, may_pivot: bool) -> Batch:
        if may_pivot:
            self._pivot(matrix, state)
        memory = self._free_memory // n_at_once
        if self._blocks:  # They have the other half.
            memory //= 2
        pool = self.pool.split(n_at_once)
        return open_batch(state, matrix, self.plan, memory, self._buffers, pool)

    def _may_pivot(self, n_problems: int) -> bool:
        """The compiled loop solves a few tiny problems sooner than pivoting is set up."""
        return self.plan.pivoting and n_problems > MANY

    def _pivot(self, matrix: KernelMatrix, state: State) -> None:
        """Move the batch's tiny problems to the start that block principal pivoting finds."""
        problems = state.problems
        sizes = np.diff(problems.starts)
        if problems.form.kind != MARGIN or sizes.min() > pivoting.LARGEST:
            return
        if state.round.requests["max_steps"].min() < pivoting.MOST_STEPS:
            return
        spans = np.column_stack([problems.starts[:-1], sizes])
        if held := matrix.stored(problems.rows, spans, self.pool):
            steps = np.zeros(len(problems), np.int64)
            pivoting.start_by_pivoting(
                state.variables, problems.constants, held, steps, self._buffers
            )
            state.round.progress["steps"] = steps

    def _class_blocks(self, sizes: Ints) -> ClassBlocks | None:
        """The blocks, if the plan has them and they fit in memory."""
        classes = self.workload.classes
        if self.plan.cache != "class blocks" or classes is None:
            return None
        blocks = self._blocks or ClassBlocks(self.matrix, classes)
        n_bytes = blocks.bytes_for(self._most_at_once)
        fits = sizes.max() <= SMALL or n_bytes <= self._free_memory // 2
        self._blocks = blocks if fits and blocks.largest_class <= sizes.max() else None
        return self._blocks

    def _whole_matrix(self, matrix: KernelMatrix) -> StoredMatrix:
        rows = np.arange(self.shape.n_rows)
        values = matrix.values if isinstance(matrix, LinearMatrix) else matrix
        if self.plan.blas_products and isinstance(values, FormulaMatrix):
            return StoredMatrix(matrix, wide_gram(values, self.pool), rows, rows)
        return StoredMatrix.whole(matrix, rows if len(rows) <= SMALL else self._layout(), self.pool)

    def _shared_rows(self, matrix: KernelMatrix) -> SharedRows:
        if self.plan.product_cache and isinstance(matrix, FormulaMatrix):
            matrix = CachedProductsMatrix(matrix, self._product_cache(matrix))
        rows = self._products.rows if self._products else self._layout()
        n_caches = 2 if self._products else 1
        self._free_memory -= n_caches * bytes_for_all(len(rows))
        return self._shared_cache("kernel rows", matrix, rows)

    def _rounded_rows(self, matrix: KernelMatrix) -> RoundedRows:
        n_bytes = bytes_for_all(self.shape.n_rows) // 2
        self._free_memory -= n_bytes
        memory = self._buffers.take("rounded rows", n_bytes // 4, np.float32)
        return RoundedRows(matrix, self.shape.n_rows, memory)

    def _product_cache(self, matrix: FormulaMatrix) -> SharedRows:
        """The inner products of the rows, measured from the kernel's centre."""
        if self._products is None:
            rows = matrix.left
            if matrix.formula.centre.any():
                rows = as_rows(rows.as_matrix() - matrix.formula.centre, self.pool, dense=True)
            source = formula_matrix(Kernel("linear"), rows, rows)
            self._products = self._shared_cache("inner products", source, self._layout())
        return self._products

    def _shared_cache(self, name: str, source: KernelMatrix, rows: Ints) -> SharedRows:
        # Pages count as used only once they are written, so room for every row costs nothing.
        memory = self._buffers.take(name, bytes_for_all(len(rows)) // 8, np.float64)
        return SharedRows(source, rows, memory)

    def _layout(self) -> Ints:
        """The rows by class and then by fold, so that a problem's make a few unbroken runs."""
        keys = [key for key in (self.workload.folds, self.workload.classes) if key is not None]
        return np.lexsort(keys) if keys else np.arange(self.shape.n_rows)
