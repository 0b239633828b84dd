"""SVR and NuSVR."""

import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from dualsvm._backends.problem import Problem
from dualsvm._estimators.base import BaseSVM, Fit
from dualsvm._estimators.inputs import accepts_dask, checked_targets, computed, shape_of
from dualsvm._estimators.parameters import FRACTION, POSITIVE_OR_INFINITE
from dualsvm._problems.assembly import assemble
from dualsvm._problems.formulations import epsilon_regression, nu_regression
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.loop import solve
from dualsvm._solvers.retreat import retreated

_DROWNING = 1e12  # bound × kernel value, in units of the targets


class BaseSVR(RegressorMixin, BaseSVM):
    @accepts_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of k counts a row k times."""
        started = time.perf_counter()
        given = self._check_input(X, sample_weight)
        y = checked_targets(self, y, shape_of(given.X)[0], np.float64)
        rows, weights = given.taking_part()
        level = float(np.median(y[rows]))  # targets far from 0 would drown the objective
        fit = self._open(given, started)
        model = self._regress(fit, rows, y[rows] - level, self._cost * weights)
        intercept, targets = model.intercept + level, y[model.support]
        return self._finish(given, model, intercept=intercept, targets=targets)

    def predict(self, X: Any) -> Floats:
        """The fitted function at each row."""
        return self._decide(X, np.ravel)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of y that `predict` explains."""
        from sklearn.metrics import r2_score  # slow to load

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def _regress(self, fit: Fit, rows: Ints, y: Floats, bounds: Floats) -> Model:
        model, solution = self._fit_one(fit, self._problem(rows, y, bounds), self._cost)
        return replace(model, epsilon=self._tube(solution.evidence.offsets))

    def _problem(self, rows: Ints, y: Floats, bounds: Floats) -> Problem:
        raise NotImplementedError

    def _tube(self, offsets: Floats) -> float:
        raise NotImplementedError


class SVR(BaseSVR):
    """Support vector regression, as `sklearn.svm.SVR`, with a certificate.

    Errors up to `epsilon` are free, and each unit beyond it costs `C`.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `device`,
    `warm_start`, `max_time` and `checkpoint`, and `certificate_`, `alpha_`, `margin_`, `gamma_`
    and `history_`. docs/api.md describes them all.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "C": [POSITIVE_OR_INFINITE],
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
        max_time: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _problem(self, rows: Ints, y: Floats, bounds: Floats) -> Problem:
        return epsilon_regression(rows, y, bounds, float(self.epsilon))

    def _tube(self, offsets: Floats) -> float:
        return float(self.epsilon)


class NuSVR(BaseSVR):
    """Support vector regression, as `sklearn.svm.NuSVR`, with a certificate.

    The tube is as narrow as leaves at most a share `nu` of the rows outside it.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `device`,
    `warm_start`, `max_time` and `checkpoint`, and `certificate_`, `alpha_`, `margin_`, `gamma_`
    and `history_`. docs/api.md describes them all.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="neither")],  # the multipliers sum to C nu n
        "nu": [FRACTION],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
        max_time: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _problem(self, rows: Ints, y: Floats, bounds: Floats) -> Problem:
        return nu_regression(rows, y, bounds, float(self.nu))

    def _tube(self, offsets: Floats) -> float:
        return max(0.0, float(offsets[0] - offsets[1]) / 2)

    def _regress(self, fit: Fit, rows: Ints, y: Floats, bounds: Floats) -> Model:
        """Unspent budget sits in α and α* alike, where a large C drowns their difference."""
        largest_term = bounds.max() * np.abs(fit.backend.diagonal()).max()
        if largest_term > _DROWNING * np.abs(y).max() > 0:
            return self._tubeless(fit, rows, y, bounds) or super()._regress(fit, rows, y, bounds)
        model = super()._regress(fit, rows, y, bounds)
        has_stalled = model.certificate is not None and model.certificate.status == "stalled"
        if has_stalled and np.abs(model.dual_coef).sum() < 0.99 * self.nu * bounds.sum():
            return self._tubeless(fit, rows, y, bounds) or model
        return model

    def _tubeless(self, fit: Fit, rows: Ints, y: Floats, bounds: Floats) -> Model | None:
        """SVR with no tube has the same optimum, if it keeps within the budget."""
        problem = epsilon_regression(rows, y, bounds, 0.0)
        (solution,) = solve(fit.backend, [problem], fit.settings)
        solution = retreated(fit.backend, problem, solution, fit.settings)
        model = assemble(fit.backend, fit.kernel, fit.shape, [problem], [solution], self._cost)
        is_affordable = np.abs(model.dual_coef).sum() <= self.nu * bounds.sum()
        return replace(model, epsilon=0.0) if is_affordable else None
