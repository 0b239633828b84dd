"""SVR and NuSVR."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np

from dualsvm._backends.protocol import Workload
from dualsvm._estimators.base import SVMRegressor
from dualsvm._estimators.constraints import Interval
from dualsvm._estimators.docstrings import KERNEL_ATTRIBUTES, KERNEL_PARAMETERS, documented
from dualsvm._estimators.inputs import TrainingData, checked_targets, shape_of
from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._estimators.many_outputs import (
    ESTIMATORS_ATTRIBUTE,
    ManyOutputs,
    checked_target_matrix,
    has_many_columns,
)
from dualsvm._estimators.parameters import (
    FRACTION,
    KERNEL_CONSTRAINTS,
    NOT_NEGATIVE,
    POSITIVE,
    POSITIVE_OR_INFINITE,
)
from dualsvm._problems.decoding import model_of, with_epsilons
from dualsvm._problems.formulations import Examples, epsilon_regression, nu_regression
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import OutputProblems
from dualsvm._qp.problems import Problems

_QUANTILE = {
    "quantile": """float
        In (0, 1). The function then estimates this quantile of y: a target above the tube costs
        2 C `quantile` for each unit, and one below it 2 C (1 - `quantile`). Use `epsilon=0` with
        it. None is the same as 0.5, the median.""",
}
_WIDE_TUBE = (
    "Nearly all the targets lie within epsilon={epsilon:g} of the fit, where they cost nothing, so "
    "the fit is not their {quantile:g} quantile. Use epsilon=0 with quantile."
)
_FEWEST_OUTSIDE = 0.1  # With a smaller share of support vectors, the tube hides the quantile.
_NU_PARAMETERS = {
    "nu": """float
        In (0, 1]. At most this share of the rows lie outside the tube, and at least this share are
        support vectors.""",
    "C": """float
        The cost of one unit of error. A larger C fits the training rows more closely.""",
}


class BaseSVR(SVMRegressor, KernelEstimator):
    """A kernel regressor fits a tube around the targets."""

    def _fit_model(self, data: TrainingData, y: Any, started: float) -> Model:
        if self._takes_many_outputs and has_many_columns(y):
            return self._fit_target_matrix(data, y, started)
        y = checked_targets(self, y, shape_of(data.X)[0], np.float64)
        rows, weights = data.weighted_rows()
        fit = self._open(data, started, Workload())
        model = self._solve_one(fit, Examples.of_one(rows, y[rows], weights), self._cost)
        epsilon = float(self.epsilon) if model.epsilon is None else model.epsilon
        return model.with_fields(
            epsilon=epsilon, targets=y[model.support], sample_weight=data.weights
        )

    def _fit_target_matrix(self, data: TrainingData, y: Any, started: float) -> Model:
        targets = checked_target_matrix(self, y, shape_of(data.X)[0])
        n_outputs = len(targets)
        rows, weights = data.weighted_rows()

        def examples_of(output: int) -> Examples:
            return Examples.of_one(rows, targets[output, rows], weights)

        fit = self._open(data, started, Workload(uses=n_outputs, n_outputs=n_outputs))
        problems = OutputProblems(rows, n_outputs, examples_of, self._formulate)
        solutions = self._solve(fit, problems, self._cost, outputs=np.arange(n_outputs))
        model = model_of(fit.backend, fit.kernel, fit.shape, problems, solutions, self._cost)
        if model.epsilons is None:
            model = with_epsilons(model, np.full(n_outputs, float(self.epsilon)))
        return replace(
            model,
            n_outputs=n_outputs,
            targets=targets[:, model.support],
            sample_weight=data.weights,
        )


@documented(KERNEL_PARAMETERS | _QUANTILE, KERNEL_ATTRIBUTES | ESTIMATORS_ATTRIBUTE)
class SVR(ManyOutputs, BaseSVR):
    """Support vector regression, as `sklearn.svm.SVR`, with a proof of each fit.

    It finds a smooth function whose errors are mostly within `epsilon`, and pays `C` for each unit
    beyond that. Both are in the units of y, so scale y as well as the features.

    y may have a column for each of many targets. They share kernel values and support vectors, and
    the predictions are those of `MultiOutputRegressor`.

    {reference}

    See Also
    --------
    NuSVR : The same, with a limit on the share of rows outside the tube in place of epsilon.
    LinearSVR : A linear regressor for very many rows or features.
    SVRCV : This regressor, with C and gamma chosen by cross-validation.

    Examples
    --------
    >>> import numpy as np
    >>> from dualsvm import SVR
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> model = SVR(C=10, epsilon=0.05).fit(X, y)
    >>> round(float(np.abs(model.predict(X) - y).max()), 3)
    0.05
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KERNEL_CONSTRAINTS,
        "C": [POSITIVE_OR_INFINITE],
        "epsilon": [NOT_NEGATIVE],
        "quantile": [Interval(Real, 0, 1, closed="neither"), None],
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
        quantile: float | None = None,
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

    def _formulate(self, examples: Examples) -> Problems:
        return epsilon_regression(examples, self._cost, float(self.epsilon), self._quantile)

    def _fit_model(self, data: TrainingData, y: Any, started: float) -> Model:
        return super()._fit_model(data, y, started).with_fields(quantile=self._quantile)

    def _advice(self, model: Model, y: Any) -> Warning | None:
        if self._quantile in (None, 0.5) or self.epsilon == 0:
            return None
        weights = model.sample_weight
        n_rows = model.shape_fit[0] if weights is None else np.count_nonzero(weights)
        is_hidden = np.count_nonzero(model.dual_coef, axis=1) < _FEWEST_OUTSIDE * n_rows
        if not is_hidden.any():
            return None
        # A constant target is its own quantile, so there the tube hides nothing.
        if model.n_outputs is None:
            spreads = np.ptp(np.asarray(y, np.float64))
        else:
            spreads = np.ptp(checked_target_matrix(self, y, model.shape_fit[0]), axis=1)
        if not (is_hidden & (spreads > 0)).any():
            return None
        return UserWarning(_WIDE_TUBE.format(epsilon=self.epsilon, quantile=self._quantile))

    @property
    def _quantile(self) -> float | None:
        # A user's subclass may have an `__init__` of its own, without this parameter.
        quantile = getattr(self, "quantile", None)
        return None if quantile is None else float(quantile)


@documented(KERNEL_PARAMETERS | _NU_PARAMETERS, KERNEL_ATTRIBUTES | ESTIMATORS_ATTRIBUTE)
class NuSVR(ManyOutputs, BaseSVR):
    """Support vector regression, as `sklearn.svm.NuSVR`, with a proof of each fit.

    It is `SVR` with another parameter: the tube is made as narrow as leaves at most a share `nu` of
    the rows outside it.

    {reference}

    See Also
    --------
    SVR : The same, with a given width of the tube in place of nu.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dualsvm import NuSVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = NuSVR(nu=0.2, C=100).fit(X, y)
    >>> len(model.support_) >= 0.2 * len(X)
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KERNEL_CONSTRAINTS,
        "C": [POSITIVE],  # The multipliers sum to C nu n, so C must be finite.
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

    def _formulate(self, examples: Examples) -> Problems:
        return nu_regression(examples, self._cost, float(self.nu))
