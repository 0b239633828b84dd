"""A kernel function with its parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dualsvm._runtime.types import Floats, Matrix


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

    def diagonal(self, norms: Floats) -> Floats:
        """A formula's k(x, x), given |x|²."""
        if self.name in ("rbf", "linear"):
            return np.ones(len(norms)) if self.name == "rbf" else norms.copy()
        argument = self.gamma * norms + self.coef0
        return np.tanh(argument) if self.name == "sigmoid" else argument**self.degree

    def amplitudes(self, norms: Floats) -> Floats:
        """For a formula, an a with |k(x, z)| ≤ a(x) a(z), given |x|²."""
        if self.name == "poly":
            return np.sqrt(self.gamma * norms + abs(self.coef0)) ** self.degree
        return np.sqrt(norms) if self.name == "linear" else np.ones(len(norms))
