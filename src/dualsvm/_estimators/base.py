"""The course of a fit, which all the estimators share."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from dualsvm._backends.choice import open_backend
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._backends.remote import RemoteRows
from dualsvm._estimators.advice import warn_if_short
from dualsvm._estimators.fitted import FittedSVM
from dualsvm._estimators.inputs import Input, checked_input, on_float_rows, shape_of
from dualsvm._estimators.parameters import SHARED_CONSTRAINTS, meets_constraints
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.assembly import assemble, warm_started
from dualsvm._problems.model import Model
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.types import Floats
from dualsvm._solvers.checkpoint import Checkpoint
from dualsvm._solvers.loop import Observer
from dualsvm._solvers.retreat import retreated
from dualsvm._solvers.run import Settings, Solution, UnboundedError
from dualsvm._solvers.turns import solve_in_turns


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
        return tags

    @property
    def _cost(self) -> float:
        """What the weights are multiplied by to bound the multipliers."""
        return float(getattr(self, "C", 1.0))

    # A subclass's `fit` calls `_check_input`, `_open`, `_solve` or `_fit_one`, and `_finish`.

    def _check_input(self, X: Any, sample_weight: Any) -> Input:
        if not meets_constraints(self):
            self._validate_params()  # for its message
        return checked_input(self, X, sample_weight)

    def _open(self, given: Input, started: float) -> Fit:
        threads, memory = thread_count(self.n_jobs), cache_bytes(self.cache_size)
        backend, shape = open_backend(given.X, self.device, threads, memory), shape_of(given.X)
        kernel = self._resolve_kernel(backend, shape[1], given.weights)
        backend.use(kernel, self._shift_invariant)
        return Fit(backend, kernel, shape, self._settings(started))

    def _solve(self, fit: Fit, problems: Sequence[Problem], cost: float) -> list[Solution]:
        starts = problems
        if self.warm_start and self._can_resume(fit, problems):
            starts = warm_started(problems, self._unsigned_model(), cost)
        with ExitStack() as stack:
            observers: list[Observer] = []
            if self.checkpoint is not None:
                saver = Checkpoint(self.checkpoint, fit.backend, fit.kernel, fit.shape[0], problems)
                starts = saver.resumed(starts)
                observers.append(stack.enter_context(saver))
            if self.verbose:
                from dualsvm._estimators.progress import progress_bar

                bar = progress_bar(type(self).__name__, len(problems))
                observers.append(stack.enter_context(bar))
            solutions = solve_in_turns(fit.backend, starts, fit.settings, observers)
        solved = zip(problems, solutions, strict=True)
        return [retreated(fit.backend, *each, fit.settings) for each in solved]

    def _fit_one(self, fit: Fit, problem: Problem, cost: float) -> tuple[Model, Solution]:
        try:
            solutions = self._solve(fit, [problem], cost)
        except UnboundedError:
            raise ValueError(
                "With C=inf every target must lie within epsilon of the fit, and with this kernel "
                "no fit does that, as far as float64 can tell. Use a finite C or a larger epsilon."
            ) from None
        model = assemble(fit.backend, fit.kernel, fit.shape, [problem], solutions, cost)
        return model, solutions[0]

    def _finish(self, given: Input, model: Model, **fields: Any) -> Self:
        if callable(self.kernel) and isinstance(given.X, RemoteRows):
            fields["kernel"] = replace(model.kernel, function=partial(on_float_rows, self.kernel))
        fields |= {"feature_names": given.feature_names, "sample_weight": given.weights}
        self._adopt(replace(model, **fields))
        assert model.certificate is not None
        warn_if_short(type(self).__name__, model.certificate, self.tol, stacklevel=4)
        return self

    def _settings(self, started: float) -> Settings:
        return Settings(
            tol=float(self.tol),
            started=started,
            deadline=started + (math.inf if self.max_time is None else float(self.max_time)),
            max_steps=Settings.max_steps if self.max_iter == -1 else int(self.max_iter),
            shrinking=bool(self.shrinking),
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
                variance = backend.variance(weights)
            gamma = 1 / (n_features * variance) if variance else 1.0
            if not 0 < gamma < math.inf:
                raise ValueError(
                    "The variance of X is beyond the range of float64, so gamma='scale' has no "
                    "value. Scale the features, for example with StandardScaler."
                )
        return Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))

    def _can_resume(self, fit: Fit, problems: Sequence[Problem]) -> bool:
        """Any feasible start is correct; one from as many rows and pairs is likely to be good."""
        previous = getattr(self, "_model", None)
        return (
            previous is not None
            and previous.cost is not None
            and previous.shape_fit == fit.shape
            and len(previous.intercept) == len(problems)
        )

    def _unsigned_model(self) -> Model:
        """The fitted model with the signs of its QPs."""
        return self._model
