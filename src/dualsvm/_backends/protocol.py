"""What the loop asks of a backend, and what it is told in return."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from dualsvm._backends.problem import Problem
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.types import Floats, Ints, Matrix

Result = TypeVar("Result")


class Plan(NamedTuple):
    """The loop's orders for one problem in one round."""

    goal: float  # a violation that need not be bettered
    max_steps: int
    deadline: float  # on the clock of time.perf_counter
    precise: bool  # float64 kernel values, and Newton steps where pair steps zigzag
    shrinking: bool  # variables that look settled may be set aside until the next recheck


class Progress(NamedTuple):
    """What a round achieved, by the working gradient."""

    steps: int
    gain: float  # the rise in the dual objective
    violation: float  # among the variables that are not set aside
    zigzagged: bool = False  # pair steps ran out before they solved the block
    curved_down: bool = False  # the kernel is not positive semidefinite
    trace: Floats | None = None  # on a tiny problem, each step's gain and the violation before it


class Evidence(NamedTuple):
    """The state of a problem by float64 kernel values, over all its variables."""

    violation: float
    offsets: Floats  # each group's b
    linear: float  # tᵀβ
    quadratic: float  # βᵀKβ
    gap: float
    least_margin: float  # min t (Kβ + b), where the problem has a margin
    rounding: float  # a bound on the rounding error of one entry of the gradient
    drift: float  # how far the working gradient was out


class Batch(Protocol):
    """Problems that advance together. Each mapping's keys are positions in `problems`."""

    problems: Sequence[Problem]
    is_convex: bool

    def may_round(self, number: int) -> bool:
        """Whether this problem is scaled well enough to start in low precision."""

    def select(self, plans: Mapping[int, Plan]) -> Any:
        """Choose a block of variables for each problem."""

    def solve(self, blocks: Any, plans: Mapping[int, Plan]) -> Any:
        """Improve each block, with the other variables held still."""

    def apply(self, moves: Any, plans: Mapping[int, Plan]) -> dict[int, Progress]:
        """Take the moves, and bring the working gradient up to date."""

    def recheck(self, plans: Mapping[int, Plan]) -> dict[int, Evidence]:
        """Replace the working gradient by the true one, and bring back what was set aside."""

    def multipliers(self, number: int) -> Floats:
        """A copy of β on the host."""


class Backend(Protocol):
    """The training rows of one fit, wherever they are held."""

    origin: Floats | None  # what `use` subtracted from every row

    def variance(self, weights: Floats | None) -> float:
        """Of all the data's entries, with each row counted `weights` times."""

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        """Fix the kernel. If the problems do not depend on the origin, rows may be moved."""

    def diagonal(self) -> Floats:
        """k(x, x) for each row, as moved."""

    def run(
        self, problems: Sequence[Problem], drive: Callable[[Batch, Sequence[int]], list[Result]]
    ) -> list[Result]:
        """Put the problems into batches and `drive` each, giving it their places in `problems`."""

    def times(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        """K[rows, terms] @ weights in float64, on the host."""

    def take(self, rows: Ints) -> Matrix:
        """The caller's rows, on the host."""
