"""The table of kernels, and a kernel with its parameters. This file needs NumPy alone.

Every formula is an *outer function* applied to an *inner sum* s(x, z). The inner sum runs over the
features, and a feature adds 0 to it wherever either row is 0. So one loop serves all the kernels,
on dense and on sparse rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats, Matrix

# The inner sums. Each defines a distance, s(x, x) + s(z, z) − 2 s(x, z).
PRODUCT = 0  # The distance is |x − z|².
MANHATTAN = 1  # The distance is |x − z|₁.
CHI_SQUARED = 2  # The distance is Σ (x − z)² / (x + z).

# The outer functions.
POWER = 0  # (γs + coef0)^degree
EXPONENTIAL = 1  # exp(−γ distance)
TANH = 2  # tanh(γs + coef0)
RATIO = 3  # s / (s + distance)


def _variance(mean: float, variance: float) -> float:
    return variance


def _deviation(mean: float, variance: float) -> float:
    return float(variance**0.5)


def _chi_squared(mean: float, variance: float) -> float:
    """About half of (x − z)²/(x + z), both where entries are alike and where most are 0."""
    if variance == 0:
        return 0.0
    return mean / (1 + 2 * mean * (mean / variance))


class Family(NamedTuple):
    """A row of the table of kernels."""

    outer_function: int | None  # It is None if the user supplies the values.
    inner_sum: int = PRODUCT
    parameters: tuple[str, ...] = ()
    # For gamma="scale": one feature's spread in the kernel's units, from the entries' mean and
    # variance.
    spread: Callable[[float, float], float] = _variance
    needs_nonnegative: bool = False
    in_libsvm: bool = True  # LIBSVM has this kernel, and so do scikit-learn's estimators.
    on_gpu: bool = True


FAMILIES = {
    "linear": Family(POWER),
    "poly": Family(POWER, parameters=("degree", "gamma", "coef0")),
    "rbf": Family(EXPONENTIAL, parameters=("gamma",)),
    "sigmoid": Family(TANH, parameters=("gamma", "coef0")),
    "laplacian": Family(
        EXPONENTIAL,
        MANHATTAN,
        parameters=("gamma",),
        spread=_deviation,
        in_libsvm=False,
        on_gpu=False,
    ),
    "chi2": Family(
        EXPONENTIAL,
        CHI_SQUARED,
        parameters=("gamma",),
        spread=_chi_squared,
        needs_nonnegative=True,
        in_libsvm=False,
        on_gpu=False,
    ),
    "tanimoto": Family(RATIO, needs_nonnegative=True, in_libsvm=False, on_gpu=False),
    "minmax": Family(RATIO, MANHATTAN, needs_nonnegative=True, in_libsvm=False, on_gpu=False),
    "precomputed": Family(None),
    "callable": Family(None, in_libsvm=False),
}
NAMES = tuple(name for name in FAMILIES if name != "callable")


def family_of(kernel: object) -> Family:
    """The family that an estimator's `kernel` parameter names."""
    return FAMILIES["callable" if callable(kernel) else str(kernel)]


@dataclass(frozen=True)
class Kernel:
    """`name` is a key of FAMILIES. A callable kernel also has its `function`."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Matrix, Matrix], Matrix] | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def is_formula(self) -> bool:
        """Whether we compute the values ourselves."""
        return self.family.outer_function is not None

    @property
    def is_linear(self) -> bool:
        return self.name == "linear"

    @property
    def is_convex(self) -> bool:
        """Whether the kernel is positive semidefinite by construction."""
        if self.family.outer_function != POWER:
            return self.is_normalised
        _, coef0, degree = self.shape
        return coef0 >= 0 or degree <= 1

    @property
    def is_normalised(self) -> bool:
        """Whether k(x, x) is 1 and every value is from 0 to 1."""
        return self.family.outer_function in (EXPONENTIAL, RATIO)

    @property
    def is_stationary(self) -> bool:
        """Whether the kernel depends on x − z alone."""
        family = self.family
        return family.outer_function == EXPONENTIAL and family.inner_sum != CHI_SQUARED

    @property
    def shape(self) -> tuple[float, float, int]:
        """The outer function's γ, coef0 and degree. One that the kernel lacks has no effect."""
        used = self.family.parameters
        return (
            float(self.gamma) if "gamma" in used else 1.0,
            float(self.coef0) if "coef0" in used else 0.0,
            int(self.degree) if "degree" in used else 1,
        )

    def from_inner_sums(self, sums: Floats, left_norms: Floats, right_norms: Floats) -> Floats:
        """k(x, z) from s(x, z), s(x, x) and s(z, z), in plain NumPy."""
        outer_function = self.family.outer_function
        gamma, coef0, degree = self.shape
        if outer_function == EXPONENTIAL:
            return np.exp(gamma * (2 * sums - left_norms - right_norms))
        if outer_function == RATIO:
            # Two rows of zeros are equal, and so have the value 1.
            union = left_norms + right_norms - sums
            return np.divide(sums, union, out=np.ones(union.shape), where=union != 0)
        argument = gamma * sums + coef0
        return np.tanh(argument) if outer_function == TANH else argument**degree

    def diagonal(self, norms: Floats) -> Floats:
        """k(x, x), given s(x, x)."""
        if self.is_normalised:
            return np.ones(len(norms))
        return self.from_inner_sums(norms, norms, norms)

    def norm_bounds(self, norms: Floats) -> Floats:
        """An a(x) for each row, with |k(x, z)| ≤ a(x) a(z), given s(x, x)."""
        if self.family.outer_function != POWER:
            return np.ones(len(norms))
        gamma, coef0, degree = self.shape
        return np.sqrt(gamma * norms + abs(coef0)) ** degree
