"""The course of a fit, which all the estimators share."""

import math
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from dualsvm._backends.choice import open_backend
from dualsvm._backends.protocol import Backend, Workload
from dualsvm._backends.remote import RemoteRows
from dualsvm._estimators.advice import explaining_unbounded, warn_if_short
from dualsvm._estimators.fitted import FittedSVM
from dualsvm._estimators.inputs import Input, checked_input, on_float_rows, shape_of
from dualsvm._estimators.parameters import SHARED_CONSTRAINTS, check_parameters
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.kernel import NAMES, Kernel, family_of
from dualsvm._problems.decoding import model_of
from dualsvm._problems.formulations import Examples
from dualsvm._problems.model import Model
from dualsvm._problems.warm_start import warm_started
from dualsvm._qp.problems import Problems, ProblemSet
from dualsvm._qp.state import Settings
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.types import Floats
from dualsvm._solvers.checkpoint import Checkpoint
from dualsvm._solvers.loop import Observer
from dualsvm._solvers.solutions import Solutions
from dualsvm._solvers.solve import solve


@dataclass(frozen=True)
class Fit:
    """The checked input of one fit, on its backend."""

    backend: Backend
    kernel: Kernel
    shape: tuple[int, int]
    settings: Settings


class BaseSVM(FittedSVM):
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS
    _shift_invariant = True  # moving the origin changes the intercept alone

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads the names off each `__init__`, and wants the values untouched."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = (
            self.kernel in NAMES and family_of(self.kernel).needs_nonnegative
        )
        return tags

    @property
    def _cost(self) -> float:
        """What the weights are multiplied by to bound the multipliers."""
        return float(getattr(self, "C", 1.0))

    # A subclass's `fit` calls `_check_input`, `_open`, `_solve` or `_fit_one`, and `_finish`.

    def _check_input(self, X: Any, sample_weight: Any) -> Input:
        check_parameters(self)
        return checked_input(self, X, sample_weight)

    def _formulate(self, examples: Examples) -> Problems:
        raise NotImplementedError

    def _backend(self, X: Any, workload: Workload) -> Backend:
        threads, memory = thread_count(self.n_jobs), cache_bytes(self.cache_size)
        return open_backend(X, self.device, threads, memory, workload)

    def _open(self, given: Input, started: float, classes: Any = None) -> Fit:
        backend, shape = self._backend(given.X, Workload(classes)), shape_of(given.X)
        kernel = self._resolve_kernel(backend, shape[1], given.weights)
        backend.use(kernel, self._shift_invariant)
        if self.verbose >= 2:
            print(backend.plan, file=sys.stderr)
        return Fit(backend, kernel, shape, self._settings(started, len(given.taking_part()[0])))

    def _solve(self, fit: Fit, problems: ProblemSet, cost: float, classes: Any = None) -> Solutions:
        starts, count = problems, len(problems.starts) - 1
        if self.warm_start and self._can_resume(fit, count):
            starts = warm_started(problems, self._model, cost)
        with ExitStack() as stack, explaining_unbounded(classes):
            observers: list[Observer] = []
            if self.checkpoint is not None:
                saver = Checkpoint(self.checkpoint, fit.backend, fit.kernel, fit.shape[0], problems)
                starts = saver.resumed(starts)
                observers.append(stack.enter_context(saver))
            if self.verbose:
                from dualsvm._estimators.progress import progress_bar

                observers.append(stack.enter_context(progress_bar(type(self).__name__, count)))
            return solve(fit.backend, starts, fit.settings, observers)

    def _fit_one(self, fit: Fit, examples: Examples, cost: float) -> Model:
        problem = self._formulate(examples)
        solution = self._solve(fit, problem, cost)
        return model_of(fit.backend, fit.kernel, fit.shape, problem, solution, cost)

    def _finish(self, given: Input, model: Model, **fields: Any) -> Self:
        if callable(self.kernel) and isinstance(given.X, RemoteRows):
            fields["kernel"] = replace(model.kernel, function=partial(on_float_rows, self.kernel))
        fields |= {"feature_names": given.feature_names, "sample_weight": given.weights}
        self._adopt(replace(model, **fields))
        assert model.certificate is not None
        warn_if_short(type(self).__name__, model.certificate, self.tol, stacklevel=4)
        return self

    def _settings(self, started: float, n_rows: int) -> Settings:
        return Settings(
            tol=float(self.tol),
            started=started,
            deadline=started + (math.inf if self.max_time is None else float(self.max_time)),
            max_steps=Settings.max_steps if self.max_iter == -1 else int(self.max_iter),
            shrinking=bool(self.shrinking),
            polish=n_rows <= SMALL,
        )

    def _resolve_kernel(self, backend: Backend, n_features: int, weights: Floats | None) -> Kernel:
        if callable(self.kernel):
            return Kernel("callable", 0.0, function=self.kernel)
        gamma = self.gamma
        if self.kernel == "precomputed":
            gamma = 0.0
        elif gamma == "auto":
            gamma = 1 / n_features
        elif gamma == "scale":
            with np.errstate(over="ignore", invalid="ignore"):
                moments = backend.moments(weights)
                spread = family_of(self.kernel).spread(moments.mean, moments.variance)
            gamma = 1 / (n_features * spread) if spread else 1.0
            if not 0 < gamma < math.inf:
                raise ValueError(
                    "The variance of X is beyond the range of float64, so gamma='scale' has no "
                    "value. Scale the features, for example with StandardScaler."
                )
        return Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))

    def _can_resume(self, fit: Fit, n_problems: int) -> bool:
        """Any feasible start is correct; one from as many rows and pairs is likely to be good."""
        previous = getattr(self, "_model", None)
        return (
            previous is not None
            and previous.cost is not None
            and previous.shape_fit == fit.shape
            and len(previous.intercept) == n_problems
        )
