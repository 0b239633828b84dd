"""A kernel function with its parameters."""

from collections.abc import Callable
from dataclasses import dataclass

from dualsvm._runtime.types import Matrix


@dataclass(frozen=True)
class Kernel:
    """`name` is linear, poly, rbf, sigmoid, precomputed, or callable with its `function`."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Matrix, Matrix], Matrix] | None = None

    @property
    def is_convex(self) -> bool:
        """Whether the kernel is positive semidefinite by construction."""
        if self.name == "poly":
            return self.coef0 >= 0 or self.degree <= 1
        return self.name in ("linear", "rbf")

    @property
    def is_formula(self) -> bool:
        """Whether we compute the values ourselves, from inner products of rows."""
        return self.name not in ("precomputed", "callable")
