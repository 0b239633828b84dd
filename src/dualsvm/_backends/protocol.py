"""What the loop asks of a backend."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from dualsvm._backends.moments import Moments, entries_of_origin
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix, Products, require_finite_kernel
from dualsvm._qp.gap import RoundOff
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.state import State
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix


class Batch(Protocol):
    """The heavy steps on the problems of one `State`. `places` say on which of them."""

    def select(self, places: Ints) -> Ints:
        """Choose each problem's working set. Returns the places that then have one to solve."""

    def solve(self, places: Ints) -> None:
        """Improve each working set, with the other variables held still."""

    def update(self, places: Ints) -> None:
        """Take the moves, bring the working gradient up to date, shrink, and report progress."""

    def fetch(self, places: Ints) -> None:
        """Bring β into the state."""

    def refresh(self, places: Ints, products: Products) -> None:
        """Add the products in float64. Start again from that Kβ, and leave it and its extremes."""


Drive = Callable[[Ints, Callable[[State], Batch]], None]


class Workload(NamedTuple):
    """What the problems to come have in common, so that they can share kernel values."""

    classes: Ints | None = None  # each row's, or -1. A problem has the rows of two classes at most.
    # Where the same rows are solved many times:
    folds: Ints | None = None  # rows that are held out together have the same number
    uses: int = 1  # of each kernel
    n_kernels: int = 1


class Backend(ABC):
    """The training rows of one fit, wherever they are held."""

    team: Team
    gains_from_batches = False  # even the smallest problems are then worth float32 rounds
    gains_from_sampling = False  # kernel values are what a large problem's rounds pay for
    has_local_rows = True  # the host can afford to `take` all of them
    kernel: Kernel
    origin: Matrix | None = None  # what `use` subtracted from every row; see `distant_origin`
    # These three are of the kernel in use, on the rows as moved.
    matrix: KernelMatrix
    round_off: RoundOff
    suits_float32: bool

    @abstractmethod
    def moments(self, weights: Floats | None) -> Moments:
        """Of all the data's entries, with each row counted `weights` times."""

    @abstractmethod
    def take(self, rows: Ints) -> Matrix:
        """The caller's rows, on the host."""

    @abstractmethod
    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Put the problems into batches, and `drive` each by its numbers and a way to open it."""

    @abstractmethod
    def _matrix_for(self, kernel: Kernel, may_move: bool) -> KernelMatrix:
        """It sets `origin`, if it moves the rows."""

    def extended(self) -> "Backend | None":
        """The same rows and kernel with more precise checks, if it has any."""
        return None

    def for_rows(self, X: Matrix) -> "Backend":
        """A CPU backend for other rows, within this one's limits. It needs `has_local_rows`."""
        raise NotImplementedError

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        """Fix the kernel. If the problems do not depend on the origin, rows may be moved."""
        self.kernel = kernel
        with np.errstate(over="ignore", invalid="ignore"):
            self.matrix = self._matrix_for(kernel, kernel.is_linear and shift_invariant)
            norm_bounds = self.matrix.norm_bounds()
            require_finite_kernel(float(norm_bounds.max()))
            value_error, asymmetry, suits_float32 = self.matrix.accuracy()
        distance = 0.0 if self.origin is None else math.hypot(*entries_of_origin(self.origin)[1])
        self.round_off = RoundOff(norm_bounds, float(value_error), asymmetry, distance)
        self.suits_float32 = bool(suits_float32)
