"""One backend for all the fits of a search, and the record of those that stopped short."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.choice import open_backend
from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.lines.backend import LineBackend, lines_fit
from dualsvm._backends.problem import Problem
from dualsvm._estimators.advice import warn_if_short
from dualsvm._estimators.inputs import shape_of
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.assembly import Function
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.types import Floats, Ints
from dualsvm._selection.fold import Data, Fold
from dualsvm._selection.route import Workload, lines_pay, uses_gamma
from dualsvm._solvers.certificate import Certificate, combine
from dualsvm._solvers.loop import solve
from dualsvm._solvers.run import Solution, UnboundedError

_FUNCTIONS_AT_ONCE = 64


class Engine:
    """`tests` are the sets of rows that will be held out, which decide the layout."""

    def __init__(self, data: Data, tests: Sequence[Ints], workload: Workload) -> None:
        self.data, estimator = data, data.estimator
        self._settings = estimator._settings(time.perf_counter())
        self._kernel: Kernel | None = None
        self._short: list[Certificate] = []
        self._n_solved = 0
        # Where there may be several optima, only the same start and order give the same answer.
        shape = Kernel(str(estimator.kernel), 1.0, estimator.degree, estimator.coef0)
        self.may_warm_start = shape.is_convex or estimator.kernel not in ("poly", "sigmoid")

        threads, memory = thread_count(estimator.n_jobs), cache_bytes(estimator.cache_size)
        self.backend = open_backend(data.X, estimator.device, threads, memory)
        self._place: Ints | None = None
        may_share = type(self.backend) is CpuBackend and self.may_warm_start
        if may_share and lines_fit(len(data.y), memory) and lines_pay(data, workload):
            classes = np.zeros(len(data.y), int) if data.classes is None else data.y
            order = _layout(classes, tests)
            many_gammas = len(workload.gammas) > 1 or "scale" in workload.gammas
            self.backend = LineBackend(data.X, threads, memory, order, classes, many_gammas)
            self._place = np.argsort(order)

    @property
    def wants_large_batches(self) -> bool:
        """A GPU gains more from solving every C at once than from warm starts."""
        return bool(self.data.estimator.device != "cpu")

    def arrangement(self, rows: Ints) -> Ints:
        """The order in which to give these rows to the backend."""
        return np.arange(len(rows)) if self._place is None else self._place[rows].argsort()

    def fold(self, train: Ints) -> Fold:
        return self.data.fold(train[self.arrangement(train)])

    def kernel_of(self, fold: Fold, gamma: Any) -> Kernel:
        estimator = self.data.estimator
        estimator.gamma = gamma if uses_gamma(estimator) else 0.0
        return estimator._resolve_kernel(self.backend, shape_of(self.data.X)[1], fold.weights)

    def use(self, kernel: Kernel) -> None:
        if kernel != self._kernel:
            self.backend.use(kernel, self.data.estimator._shift_invariant)
            self._kernel = kernel

    def solve(self, problems: Sequence[Problem]) -> list[Solution]:
        try:
            solutions = solve(self.backend, problems, self._settings)
        except UnboundedError:
            raise ValueError(
                "C=inf allows no error on the training rows, and with this kernel no fit avoids "
                "one, as far as float64 can tell. Use a finite C."
            ) from None
        self._n_solved += len(solutions)
        self._short += [s.certificate for s in solutions if s.certificate.status != "optimal"]
        return solutions

    def values(self, fold: Fold, functions: Sequence[Function], rows: Ints) -> Floats:
        """A row for each of `rows` and a column for each function."""
        arrangement, sums = self.arrangement(rows), np.empty((len(functions), len(rows)))
        for first in range(0, len(functions), _FUNCTIONS_AT_ONCE):
            span = slice(first, first + _FUNCTIONS_AT_ONCE)
            sums[span, arrangement] = self._sums(functions[span], rows[arrangement])
        intercepts = np.array([function.intercept for function in functions])
        return fold.values(sums.T, intercepts, self.backend, rows)

    def _sums(self, functions: Sequence[Function], rows: Ints) -> Any:
        assert self._kernel is not None
        is_shared = isinstance(self.backend, LineBackend)
        takes_many = is_shared or (type(self.backend) is CpuBackend and self._kernel.is_formula)
        if len(functions) == 1 or not takes_many:
            return [self.backend.times(rows, each.rows, each.weights) for each in functions]
        terms = np.flatnonzero(np.bincount(np.concatenate([each.rows for each in functions])))
        weights = np.zeros((len(functions), len(terms)))
        arrangement = self.arrangement(terms)  # neighbouring terms then serve the same functions
        column = np.empty(len(self.data.y), int)
        column[terms[arrangement]] = np.arange(len(terms))
        for line, each in zip(weights, functions, strict=True):
            line[column[each.rows]] = each.weights
        if isinstance(self.backend, LineBackend):
            return self.backend.times_each(rows, terms[arrangement], weights)
        return self.backend.times(rows, terms, sp.csr_array(weights.T))

    def warn_if_short(self, stacklevel: int) -> None:
        if self._short:
            name = type(self.data.estimator).__name__
            count = f"In {len(self._short)} of {self._n_solved} held-out problems, {name}"
            warn_if_short(count, combine(self._short), self._settings.tol, stacklevel + 1)


def _layout(classes: Ints, tests: Sequence[Ints]) -> Ints:
    """By class and then by fold, so that a problem's rows make a few unbroken stretches."""
    held_in = np.full(len(classes), len(tests))
    for number in reversed(range(len(tests))):
        held_in[tests[number]] = number
    return np.lexsort((held_in, classes))
