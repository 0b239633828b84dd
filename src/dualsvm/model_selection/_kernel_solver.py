"""Posing and solving the folds of a kernel estimator on one backend.

This file and `_linear_fits.py` hold the package's calls to the estimators' private methods.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from dualsvm._backends.protocol import Backend, Workload
from dualsvm._estimators.advice import explaining_unbounded
from dualsvm._estimators.inputs import checked_targets, shape_of
from dualsvm._estimators.labels import encode_labels
from dualsvm._kernels.kernel import Kernel, family_of
from dualsvm._kernels.matrix import Products
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._problems.answers import Answers
from dualsvm._problems.decoding import Functions, values_at
from dualsvm._problems.formulations import BALL, Examples
from dualsvm._qp.problems import Problems
from dualsvm._qp.state import Settings
from dualsvm._runtime import ragged
from dualsvm._runtime.machine import cache_bytes
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.solutions import Solutions, certificate_of
from dualsvm._solvers.solve import solve
from dualsvm.model_selection._folds import Dataset, Fold, Shortfall, changed, shortfalls_of


def uses_gamma(estimator: Any) -> bool:
    return "gamma" in family_of(estimator.kernel).parameters


def may_have_several_optima(estimator: Any) -> bool:
    """Whether its kernel is a formula that need not be positive semidefinite."""
    if family_of(estimator.kernel).outer_function is None:
        return False
    return not Kernel(estimator.kernel, 1.0, estimator.degree, estimator.coef0).is_convex


def checked_rows(dataset: Dataset, estimator: Any) -> Matrix:
    """The dataset's rows, checked and converted as the estimator's `fit` would."""
    key = (type(estimator), estimator.kernel if isinstance(estimator.kernel, str) else None)
    return dataset.checked((key, estimator.device), lambda X: estimator._check_input(X, None).X)


def fit_remembering(
    estimator: Any, function: Any, dataset: Dataset, y: Any, fit_params: dict[str, Any]
) -> None:
    """Fit all the dataset's rows, with the values that the folds had from the kernel `function`.

    The estimator's own kernel is that function, or a clone of it.
    """
    own_function = estimator.kernel
    estimator.kernel = dataset.remembered(function, cache_bytes(estimator.cache_size))
    try:
        estimator.fit(dataset.X, y, **fit_params)
    finally:
        estimator.kernel = own_function
    model = estimator._model
    estimator._adopt(replace(model, kernel=replace(model.kernel, function=own_function)))


class PosedFold:
    """A fold as the estimator's own `fit` would see it, whatever C and gamma are.

    Raises ValueError where that `fit` would.
    """

    def __init__(self, estimator: Any, fold: Fold) -> None:
        self.fold = fold
        self.classes = None
        self.weights = fold.weights
        self.n_functions = 1
        self._rows = fold.train[0]
        if isinstance(estimator, ClassifierMixin):
            labels = encode_labels(fold.y, fold.weights, estimator.class_weight)
            if len(fold.train) > 1 and labels.sample_weight is not fold.weights:
                raise ValueError("A class of weight 0 leaves each replica with other rows.")
            self._pairs = estimator._pairs(labels, self._rows)
            self.classes = labels.classes
            self.weights = labels.sample_weight
            self.n_functions = len(self._pairs.starts) - 1
        self.answers: Answers = estimator._answers(self.classes)
        self.is_binary = self.classes is not None and len(self.classes) == 2
        self.n_problems = len(fold.train) * self.n_functions

    @property
    def size(self) -> int:
        """The number of rows in all the problems together."""
        uses_of_a_row = 1 if self.classes is None else len(self.classes) - 1
        return self.fold.train.size * uses_of_a_row

    @cached_property
    def _pair_examples(self) -> Examples:
        examples: Examples = self._pairs.examples()
        return examples

    def examples(self, estimator: Any, backend: Backend) -> Examples:
        """Those of the first replica. SVDD's depend on the kernel that the backend is using."""
        if self.classes is not None:
            return self._pair_examples
        n_rows = len(self._rows)
        weights = np.ones(n_rows) if self.weights is None else self.weights
        if isinstance(estimator, RegressorMixin):
            targets = checked_targets(estimator, self.fold.y, n_rows, np.float64)
            return Examples.of_one(self._rows, targets, weights)
        return estimator._examples(backend, self._rows, weights)

    def problems(self, estimator: Any, examples: Examples) -> Problems:
        """Those of every replica in turn. Replicas differ only in which rows they name."""
        problems: Problems = estimator._formulate(examples)
        train = self.fold.train
        if len(train) == 1:
            return problems
        position_of = np.empty(self._rows.max() + 1, np.int64)
        position_of[self._rows] = np.arange(len(self._rows))
        rows = train.take(position_of[problems.rows], axis=1)
        if len(problems) == 1:
            return _repeated_in_row_order(problems, rows)
        repeated = problems.take(np.tile(np.arange(len(problems)), len(train)))
        return replace(repeated, rows=rows.ravel())


def _repeated_in_row_order(problem: Problems, rows: Ints) -> Problems:
    """The problem on each line of `rows`, sorted so that all can share one Gram submatrix."""
    n_replicas, n_rows = rows.shape
    order = rows.argsort(axis=1)
    variables = np.hstack([order + copy * n_rows for copy in range(problem.form.copies)]).ravel()
    return Problems(
        form=problem.form,
        starts=n_rows * np.arange(n_replicas + 1),
        rows=np.take_along_axis(rows, order, axis=1).ravel(),
        target=problem.target[variables],
        lower=problem.lower[variables],
        upper=problem.upper[variables],
        group=problem.group[variables],
        start=problem.start[variables],
        constants=problem.constants.repeat(n_replicas),
    )


class BatchSolver:
    """Solves the problems of many folds at once on one backend, and evaluates their functions."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def solve(self, problems: Problems, settings: Settings) -> Solutions:
        with explaining_unbounded(are_folds=True):
            return solve(self.backend, problems, settings)

    def values(
        self,
        folds: Sequence[PosedFold],
        asked: Sequence[Ints],
        problems: Problems,
        solutions: Solutions,
    ) -> list[Floats]:
        """Each fold's decision values, of shape (n_replicas, n_asked, n_functions).

        `asked` has each fold's rows to predict, and `problems` their problems, end to end.
        """
        is_stored = isinstance(self.backend.matrix, StoredMatrix)
        if is_stored and not solutions.weight_vectors and problems.form != BALL:
            by_problem = self._stored_values(folds, asked, problems, solutions)
        else:
            by_problem = self._computed_values(folds, asked, problems, solutions)
        return [
            values.reshape(len(posed.fold.train), posed.n_functions, -1).transpose(0, 2, 1)
            for posed, values in zip(folds, by_problem, strict=True)
        ]

    def _computed_values(
        self,
        folds: Sequence[PosedFold],
        asked: Sequence[Ints],
        problems: Problems,
        solutions: Solutions,
    ) -> list[Floats]:
        """A fold's problems go together, so that each kernel value is computed once for all."""
        by_problem = []
        first = 0
        for posed, rows in zip(folds, asked, strict=True):
            ids = first + np.arange(posed.n_problems)
            first += posed.n_problems
            values = values_at(
                self.backend,
                problems.take(ids),
                solutions.take(ids),
                posed.is_binary,
                rows,
            )
            by_problem.append(values.T)
        return by_problem

    def _stored_values(
        self,
        folds: Sequence[PosedFold],
        asked: Sequence[Ints],
        problems: Problems,
        solutions: Solutions,
    ) -> list[Floats]:
        """With the kernel values in memory, one compiled call serves every fold."""
        n_problems = np.array([posed.n_problems for posed in folds])
        n_asked = np.array([len(rows) for rows in asked])
        weights = problems.by_row(solutions.beta)
        support = np.flatnonzero(weights)
        support_starts = np.searchsorted(support, problems.starts)
        value_starts = ragged.starts_of(n_asked.repeat(n_problems))
        spans = np.column_stack(
            [
                ragged.starts_of(n_asked)[:-1].repeat(n_problems),
                np.diff(value_starts),
                support_starts[:-1],
                np.diff(support_starts),
                value_starts[:-1],
            ]
        )
        values = np.zeros(value_starts[-1])
        products = Products(
            np.concatenate(asked), problems.rows[support], weights[support], spans, values
        )
        self.backend.matrix.add_products(products, np.float64, self.backend.pool)

        # With two classes, a positive value means the second, which is the QP's negative class.
        signs = np.array([-1.0 if posed.is_binary else 1.0 for posed in folds]).repeat(n_problems)
        functions = Functions.of(solutions)
        values *= ragged.repeated(signs * functions.scales, value_starts)
        values += ragged.repeated(signs * functions.intercepts, value_starts)
        return np.split(values, (n_problems * n_asked).cumsum()[:-1])


class KernelSolver(BatchSolver):
    """One backend for many fits on a dataset's rows.

    Parameters
    ----------
    estimator : It gives the kind of kernel, the device and the limits on threads and memory.
    tests : The sets of rows that will be held out.
    n_fits, n_kernels : How many fits are to come, and with how many different kernels.
    started : The time, on the clock of `time.perf_counter`, from which `max_time` counts.
    pool : The threads to use, if other solvers run beside this one.
    """

    def __init__(
        self,
        dataset: Dataset,
        estimator: Any,
        tests: Sequence[Ints],
        n_fits: int,
        n_kernels: int,
        started: float,
        pool: ThreadPool | None = None,
    ) -> None:
        X = checked_rows(dataset, estimator)
        self._n_rows, self._n_features = shape_of(X)
        held_out_in = np.full(self._n_rows, len(tests))
        for number in reversed(range(len(tests))):
            held_out_in[tests[number]] = number
        workload = Workload(dataset.classes, held_out_in, n_fits // n_kernels, n_kernels)
        super().__init__(estimator._backend(X, workload))
        if pool is not None:
            self.backend.pool = pool
        self._dataset = dataset
        self._started = started
        self._kernels: dict[Hashable, Kernel] = {}
        self._in_use: tuple[Kernel, bool] | None = None

    def kernel_of(self, estimator: Any, posed: PosedFold) -> Kernel:
        """With gamma="scale", it comes from the fold's training rows alone."""
        if callable(estimator.kernel):
            function = self._dataset.remembered(estimator.kernel, cache_bytes(estimator.cache_size))
            return self._resolved(changed(estimator, kernel=function), None)
        if not uses_gamma(estimator):
            return self._resolved(changed(estimator, gamma=0.0), None)
        if estimator.gamma != "scale":
            return self._resolved(estimator, None)
        weights = posed.fold.weights_by_row(posed.weights)
        key = (weights.tobytes(), estimator.degree, estimator.coef0)
        if key not in self._kernels:
            self._kernels[key] = self._resolved(estimator, weights)
        return self._kernels[key]

    def _resolved(self, estimator: Any, weights: Floats | None) -> Kernel:
        kernel: Kernel = estimator._resolve_kernel(self.backend, self._n_features, weights)
        return kernel

    def use(self, kernel: Kernel, estimator: Any) -> None:
        wanted = (kernel, estimator._shift_invariant)
        if wanted != self._in_use:
            self._in_use = None
            self.backend.use(kernel, estimator._shift_invariant)
            self._in_use = wanted

    def settings_of(self, estimator: Any, fold: Fold) -> Settings:
        settings: Settings = estimator._settings(self._started, self._n_rows)
        return settings if fold.polishes else replace(settings, polish=False)


def shortfalls_in(estimator: Any, results: Any, n_functions: int) -> list[Shortfall]:
    """`results` are the solver's, for fits that have `n_functions` problems each."""
    by_fit = results.reshape(-1, n_functions)
    doubtful = by_fit[by_fit["status"].any(axis=1)]
    return [each for fit in doubtful for each in shortfalls_of(estimator, certificate_of(fit))]
