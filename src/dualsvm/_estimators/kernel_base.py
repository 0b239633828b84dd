"""The course of a kernel estimator's fit."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dualsvm._backends.choice import open_backend
from dualsvm._backends.protocol import Backend, Workload
from dualsvm._estimators.advice import explaining_unbounded
from dualsvm._estimators.base import Trained
from dualsvm._estimators.inputs import TrainingData, checked_input, is_dask, on_float_rows, shape_of
from dualsvm._estimators.kernel_fitted import FittedKernelEstimator
from dualsvm._estimators.parameters import KERNEL_CONSTRAINTS
from dualsvm._estimators.progress import fit_bar, print_plan
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.kernel import NAMES, Kernel, family_of
from dualsvm._problems.answers import Answers, kernel_answers
from dualsvm._problems.decoding import model_of
from dualsvm._problems.formulations import Examples
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import with_outputs
from dualsvm._problems.warm_start import warm_started
from dualsvm._qp.problems import Problems, ProblemSet
from dualsvm._qp.state import Settings
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.checkpoint import Checkpoint
from dualsvm._solvers.curvature import searched_convexity
from dualsvm._solvers.loop import Observer
from dualsvm._solvers.solutions import Solutions, certificate_of
from dualsvm._solvers.solve import solve


@dataclass(frozen=True)
class Fit:
    """One fit, ready to solve: its rows are on the backend, and its kernel is in use there."""

    backend: Backend
    kernel: Kernel
    shape: tuple[int, int]
    settings: Settings


class KernelEstimator(FittedKernelEstimator):
    """The base of the estimators that solve the one QP.

    A subclass states its QP in `_formulate`. Its `_fit_model` calls `_open`, and then `_solve_one`,
    or `_solve` if it has several problems.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = KERNEL_CONSTRAINTS
    _shift_invariant = True  # Moving the origin changes nothing but the intercept.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        if self.kernel in NAMES:
            tags.input_tags.positive_only = family_of(self.kernel).needs_nonnegative
        return tags

    def _formulate(self, examples: Examples) -> Problems:
        """The QP of these examples."""
        raise NotImplementedError

    def _fit_model(self, data: TrainingData, y: Any, started: float) -> Model:
        """Check y, solve, and decode the solution."""
        raise NotImplementedError

    def _advice(self, model: Model, y: Any) -> Warning | None:
        """A warning about a model that may be optimal and still of no use."""
        return None

    @property
    def _cost(self) -> float:
        """The factor by which the rows' weights bound their multipliers."""
        return float(getattr(self, "C", 1.0))

    def _train(self, X: Any, y: Any, sample_weight: Any, started: float) -> Trained:
        if is_dask(X):
            model = self._fit_on_cluster(X, y, sample_weight, started)
        else:
            model = self._check_and_fit(X, y, sample_weight, started)
        return Trained(model, self._advice(model, y))

    def _fit_on_cluster(self, X: Any, y: Any, sample_weight: Any, started: float) -> Model:
        from dualsvm._estimators.on_dask import on_cluster  # Dask is optional.

        with on_cluster(self, X, y, sample_weight) as (rows, targets, weights):
            model = self._check_and_fit(rows, targets, weights, started)
        if not callable(self.kernel):
            return model
        kernel = replace(model.kernel, function=partial(on_float_rows, self.kernel))
        return replace(model, kernel=kernel)

    def _check_and_fit(self, X: Any, y: Any, sample_weight: Any, started: float) -> Model:
        data = self._check_input(X, sample_weight)
        model = self._fit_model(data, y, started)
        if data.feature_names is None:
            return model
        return model.with_fields(feature_names=data.feature_names)

    def _check_input(self, X: Any, sample_weight: Any) -> TrainingData:
        self._check_parameters()
        return checked_input(self, X, sample_weight)

    def _backend(self, X: Any, workload: Workload) -> Backend:
        n_threads = thread_count(self.n_jobs)
        memory = cache_bytes(self.cache_size)
        return open_backend(X, self.device, n_threads, memory, workload)

    def _open(self, data: TrainingData, started: float, workload: Workload) -> Fit:
        backend = self._backend(data.X, workload)
        shape = shape_of(data.X)
        kernel = self._resolve_kernel(backend, shape[1], data.weights)
        backend.use(kernel, self._shift_invariant)
        if self.verbose >= 2:
            print_plan(backend.plan)
        n_rows = shape[0] if data.weights is None else int(np.count_nonzero(data.weights))
        return Fit(backend, kernel, shape, self._settings(started, n_rows))

    def _solve(
        self,
        fit: Fit,
        problems: ProblemSet,
        cost: float,
        classes: Any = None,
        outputs: Ints | None = None,
    ) -> Solutions:
        """Solve, from a warm start or a checkpoint if there is one.

        The problems are those of the pairs of `classes`, or of these `outputs`, or there is one.
        """
        n_problems = len(problems.starts) - 1
        previous = self._model_to_resume(fit, n_problems, outputs)
        started_problems = problems if previous is None else warm_started(problems, previous, cost)
        with explaining_unbounded(classes, outputs=outputs):
            if self.checkpoint is None and not self.verbose:
                return solve(fit.backend, started_problems, fit.settings)
            return self._solve_observed(fit, problems, started_problems)

    def _solve_observed(
        self, fit: Fit, problems: ProblemSet, started_problems: ProblemSet
    ) -> Solutions:
        """Solve with a checkpoint, a progress bar or both."""
        with ExitStack() as stack:
            observers: list[Observer] = []
            if self.checkpoint is not None:
                checkpoint = Checkpoint(
                    self.checkpoint, fit.backend, fit.kernel, fit.shape[0], problems
                )
                started_problems = checkpoint.resumed(started_problems)
                observers.append(stack.enter_context(checkpoint))
            if not self.verbose:
                return solve(fit.backend, started_problems, fit.settings, observers)

            bar = stack.enter_context(fit_bar(self, len(problems.starts) - 1))
            observers.append(bar.observe_kernel)
            solutions = solve(fit.backend, started_problems, fit.settings, observers)
            bar.finish(certificate_of(solutions.results, searched_convexity(fit.backend)))
            return solutions

    def _solve_one(self, fit: Fit, examples: Examples, cost: float) -> Model:
        problem = self._formulate(examples)
        solution = self._solve(fit, problem, cost)
        return model_of(fit.backend, fit.kernel, fit.shape, problem, solution, cost)

    def _answers(self, classes: Any) -> Answers:
        """How to read the decision values of a fold that has these classes, or None."""
        return kernel_answers(vars(self), classes, offset=0.0 if self._is_one_class else None)

    def _settings(self, started: float, n_rows: int) -> Settings:
        return Settings(
            tol=float(self.tol),
            started=started,
            deadline=self._deadline(started),
            max_steps=self._max_steps(),
            shrinking=bool(self.shrinking),
            polish=n_rows <= SMALL,
        )

    def _resolve_kernel(self, backend: Backend, n_features: int, weights: Floats | None) -> Kernel:
        """The kernel, with a number for gamma."""
        if callable(self.kernel):
            return Kernel("callable", gamma=0.0, function=self.kernel)
        gamma = self.gamma
        if self.kernel == "precomputed":
            gamma = 0.0
        elif gamma == "auto":
            gamma = 1 / n_features
        elif gamma == "scale":
            gamma = self._scaled_gamma(backend, n_features, weights)
        return Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))

    def _scaled_gamma(self, backend: Backend, n_features: int, weights: Floats | None) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = backend.moments(weights)
            spread = family_of(self.kernel).spread(moments.mean, moments.variance)
        gamma = 1.0 if spread == 0 else 1 / (n_features * spread)
        if not 0 < gamma < math.inf:
            raise ValueError(
                "The variance of X is beyond the range of float64, so gamma='scale' has no "
                "value. Scale the features, for example with StandardScaler."
            )
        return gamma

    def _model_to_resume(self, fit: Fit, n_problems: int, outputs: Ints | None) -> Model | None:
        """Any start is correct, and one from a fit of the same shape is likely to be good."""
        if not (self.warm_start and hasattr(self, "_model")):
            return None
        previous = self._model
        if previous.cost is None or previous.shape_fit != fit.shape:
            return None
        if outputs is None:
            is_alike = previous.n_outputs is None and previous.n_functions == n_problems
            return previous if is_alike else None
        if previous.n_outputs is None or previous.n_outputs <= outputs.max():
            return None
        return with_outputs(previous, outputs)
