"""What the backends ask of a kernel matrix."""

from abc import ABC, abstractmethod

import numpy as np

from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

Precision = type[np.float32] | type[np.float64]


class KernelMatrix(ABC):
    """The values k(left row, right row), which need never be held all at once.

    `rows` index the left side and `terms` the right. In training the two sides are the same.
    """

    is_convex: bool
    # In dense features: what computing one value costs, and what `times` pays for each.
    value_cost: float
    cost: float
    gains_from_float32 = False  # if not, `times` works in float64 whatever it is asked

    @abstractmethod
    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        """K[rows, terms] @ weights, in float64.

        `weights` is a vector, or CSR with a row per term. The result then has a row per column.
        """

    @abstractmethod
    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        """Put K[rows, terms[j]] in out[slots[j]], a padded row of either precision."""

    @abstractmethod
    def amplitudes(self) -> Floats:
        """An a for the left rows with |K[i, j]| ≤ a[i] a[j], which sizes rounding errors."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """k(x, x) for the left rows."""

    @property
    def suits_float32(self) -> bool:
        """Whether the steps that lead to a value stay well within float32's range."""
        return True

    def float32_error(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        """A bound on the error of `times` in float32."""
        return np.zeros(len(rows))


def require_finite_kernel(largest_amplitude: float) -> None:
    if not largest_amplitude < 1e140:
        raise ValueError(
            "The kernel's values overflow on these data. Scale the features, for example with "
            "StandardScaler, or lower gamma or degree."
        )
