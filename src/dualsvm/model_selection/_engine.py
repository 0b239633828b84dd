"""One backend for all the fits of a search, and the record of those that stopped short."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dualsvm._backends.protocol import Workload
from dualsvm._estimators.advice import explaining_unbounded, warn_if_short
from dualsvm._estimators.inputs import shape_of
from dualsvm._kernels.kernel import Kernel, family_of
from dualsvm._qp.problems import ProblemSet
from dualsvm._runtime.types import Ints
from dualsvm._solvers.solutions import Solutions, certificate_of
from dualsvm._solvers.solve import solve
from dualsvm.model_selection._fold import Data, Fold


def uses_gamma(estimator: Any) -> bool:
    return "gamma" in family_of(estimator.kernel).parameters


def may_have_several_optima(estimator: Any) -> bool:
    """Whether its kernel is a formula that need not be positive semidefinite."""
    if family_of(estimator.kernel).link is None:
        return False
    return not Kernel(estimator.kernel, 1.0, estimator.degree, estimator.coef0).is_convex


class Engine:
    """`tests` are the sets of rows that will be held out, and `n_fits` those at each gamma."""

    def __init__(
        self, data: Data, tests: Sequence[Ints], n_fits: int, gammas: Sequence[Any]
    ) -> None:
        self.data, estimator = data, data.estimator
        self._settings = estimator._settings(time.perf_counter(), np.count_nonzero(data.weights))
        self._kernel: Kernel | None = None
        self._short: list[Any] = []
        self._n_solved = 0
        # Where there may be several optima, only the same start gives the same answer.
        self.may_warm_start = not may_have_several_optima(estimator)

        held_in = np.full(len(data.y), len(tests))
        for number in reversed(range(len(tests))):
            held_in[tests[number]] = number
        n_kernels, spread = len(gammas), 1
        if uses_gamma(estimator) and "scale" in gammas:  # each fold then has a kernel of its own
            spread = len(tests) or n_fits
        classes = None if data.classes is None else data.y
        self.backend = estimator._backend(
            data.X, Workload(classes, held_in, n_fits // spread, n_kernels * spread)
        )

    @property
    def wants_large_batches(self) -> bool:
        """A GPU gains more from solving every C at once than from warm starts."""
        return bool(self.data.estimator.device != "cpu")

    def kernel_of(self, fold: Fold, gamma: Any) -> Kernel:
        estimator = self.data.estimator
        estimator.gamma = gamma if uses_gamma(estimator) else 0.0
        return estimator._resolve_kernel(self.backend, shape_of(self.data.X)[1], fold.weights)

    def use(self, kernel: Kernel) -> None:
        if kernel != self._kernel:
            self.backend.use(kernel, self.data.estimator._shift_invariant)
            self._kernel = kernel

    def solve(self, problems: ProblemSet, keeps_output: bool = False) -> Solutions:
        with explaining_unbounded(are_folds=True):
            solutions = solve(
                self.backend, problems, replace(self._settings, keeps_output=keeps_output)
            )
        self._n_solved += len(solutions.results)
        self._short.append(solutions.results[solutions.results["status"] != 0])
        return solutions

    def warn_if_short(self, stacklevel: int) -> None:
        if n_short := sum(map(len, self._short)):
            name = type(self.data.estimator).__name__
            count = f"In {n_short} of {self._n_solved} held-out problems, {name}"
            certificate = certificate_of(np.concatenate(self._short))
            warn_if_short(count, certificate, self._settings.tol, stacklevel + 1)
