"""What the loop asks of a backend."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from dualsvm._backends.moments import Moments, entries_of_origin
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix, Products, require_finite_kernel
from dualsvm._plan import Device, Plan, Shape, make_plan
from dualsvm._qp.gap import RoundOff
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.state import State
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix


class Batch(Protocol):
    """The heavy steps on the problems of one `State`. `indices` say which of those problems."""

    def select(self, indices: Ints, /) -> Ints:
        """Choose each problem's working set. Returns the indices that then have one to solve."""

    def solve(self, indices: Ints, /) -> None:
        """Improve each working set, with the other variables held still."""

    def update(self, indices: Ints, /) -> None:
        """Take the moves, bring the working gradient up to date, shrink, and report progress."""

    def fetch(self, indices: Ints, /) -> None:
        """Bring β into the state."""

    def refresh(self, indices: Ints, products: Products, /) -> None:
        """Add the products in float64, and go on from that Kβ.

        Afterwards the state holds that Kβ and its KKT extremes.
        """


# Takes one batch through the loop, given its problem ids and a function that opens it.
Drive = Callable[[Ints, Callable[[State], Batch]], None]


class Workload(NamedTuple):
    """What the problems to come have in common, so that they can share kernel values."""

    classes: Ints | None = None  # Each row's class, or -1. A problem has at most two classes.
    folds: Ints | None = None  # Rows that are held out together have the same number.
    uses: int = 1  # The fits with each kernel.
    n_kernels: int = 1
    n_outputs: int = 1  # The columns of y that are solved together. `uses` counts each of them.

    def problem_sizes(self, n_rows: int) -> tuple[int, int, float]:
        """How many problems one fit has, the rows of the largest, and their mean."""
        if self.classes is None:
            return 1, n_rows, n_rows
        sizes = sorted(np.bincount(self.classes + 1).tolist()[1:])
        n_pairs = len(sizes) * (len(sizes) - 1) // 2
        return n_pairs, sum(sizes[-2:]), 2 * sum(sizes) / max(2, len(sizes))


class Backend(ABC):
    """The training rows of one fit, wherever they are held."""

    device: ClassVar[Device]
    can_take_all_rows = True  # The host can afford to `take` all of them.
    pool: ThreadPool
    memory: int  # The cap on what the host keeps, in bytes.
    workload = Workload()
    digest: str | None = None  # A cluster hashes its rows where they lie; see `digest.py`.

    # `use` sets these.
    kernel: Kernel
    origin: Matrix | None = None  # It was subtracted from every row; see `distant_origin`.
    shape: Shape
    plan: Plan
    matrix: KernelMatrix
    round_off: RoundOff

    @abstractmethod
    def moments(self, weights: Floats | None) -> Moments:
        """The moments of all the data's entries, with each row counted `weights` times."""

    @abstractmethod
    def take(self, rows: Ints) -> Matrix:
        """The caller's rows, on the host."""

    @abstractmethod
    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Put the problems into batches, and `drive` each batch."""

    @abstractmethod
    def _matrix_for(self, kernel: Kernel, may_move: bool) -> KernelMatrix:
        """The kernel matrix, without any cache. It sets `origin` if it moves the rows."""

    def _isolated_share(self, matrix: KernelMatrix, n_rows: int) -> float:
        """That field of `Shape`. It is 0 unless a plan could make use of it."""
        return 0.0

    def _as_planned(self, matrix: KernelMatrix) -> KernelMatrix:
        """`matrix` behind whatever cache the plan asks for."""
        return matrix

    def extended(self) -> "Backend | None":
        """The same rows and kernel with more precise checks, if it has any."""
        return None

    def for_rows(self, X: Matrix) -> "Backend":
        """A CPU backend for other rows, within this one's limits. It needs `can_take_all_rows`."""
        raise NotImplementedError

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        """Fix the kernel and make the plan. If the origin does not matter, rows may be moved."""
        self.kernel = kernel
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = self._matrix_for(kernel, kernel.is_linear and shift_invariant)
            norm_bounds = matrix.norm_bounds()
            require_finite_kernel(float(norm_bounds.max()))
            accuracy = matrix.accuracy()
        distance = 0.0
        if self.origin is not None:
            _, coordinates = entries_of_origin(self.origin)
            distance = math.hypot(*coordinates)
        self.round_off = RoundOff(
            norm_bounds, float(accuracy.value_error), accuracy.asymmetry, distance
        )
        n_problems, largest_problem, mean_problem = self.workload.problem_sizes(len(norm_bounds))
        self.shape = Shape(
            device=self.device,
            memory=self.memory,
            kernel=kernel,
            n_rows=len(norm_bounds),
            n_features=matrix.n_features,
            value_cost=matrix.value_cost,
            suits_float32=bool(accuracy.suits_float32),
            shares_few_features=matrix.shares_few_features,
            suits_blas=matrix.suits_blas,
            isolated_share=self._isolated_share(matrix, len(norm_bounds)),
            n_problems=n_problems,
            largest_problem=largest_problem,
            mean_problem=mean_problem,
            n_fits=self.workload.uses,
            n_kernels=self.workload.n_kernels,
            n_outputs=self.workload.n_outputs,
        )
        self.plan = make_plan(self.shape)
        self.matrix = self._as_planned(matrix)
