"""OneClassSVM and SVDD."""

import time
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from dualsvm._backends.moments import moved_to
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._estimators.base import BaseSVM, Fit
from dualsvm._estimators.inputs import Input, accepts_dask
from dualsvm._estimators.parameters import FRACTION
from dualsvm._problems.formulations import enclosing_ball, one_class
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints

# Free support vectors lie on the boundary. Rounding must not decide which side they fall.
ON_THE_BOUNDARY = 1e-12


class BaseOneClass(OutlierMixin, BaseSVM):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "nu": [FRACTION],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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

    @accepts_dask
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Describe the rows of X; y is ignored. A weight of k counts a row k times."""
        started = time.perf_counter()
        given = self._check_input(X, sample_weight)
        model = self._describe(self._open(given, started), *given.taking_part())
        return self._finish(given, model)

    def decision_function(self, X: Any) -> Floats:
        """Positive inside the boundary and negative outside."""
        return self._decide(X, self._values_from)

    def score_samples(self, X: Any) -> Floats:
        """The decision value plus `offset_`: higher for more typical rows."""
        return self.decision_function(X) + self.offset_[0]

    def predict(self, X: Any) -> Ints:
        """+1 inside the boundary or on it, and -1 outside."""
        return self._decide(X, self._sides_from)

    def _values_from(self, values: Floats) -> Floats:
        values = values[:, 0]
        return np.where(np.abs(values) <= ON_THE_BOUNDARY * abs(self.offset_[0]), 0.0, values)

    def _sides_from(self, values: Floats) -> Ints:
        return np.where(self._values_from(values) >= 0, 1, -1)

    def _describe(self, fit: Fit, rows: Ints, weights: Floats) -> Model:
        return self._fit_one(fit, self._problem(fit.backend, rows, weights), self._cost)[0]

    def _problem(self, backend: Backend, rows: Ints, weights: Floats) -> Problem:
        raise NotImplementedError

    def _adopt(self, model: Model) -> Self:
        radius = model.squared_radius
        self.offset_ = -(model.intercept if radius is None else np.array([radius]))
        return super()._adopt(model)


class OneClassSVM(BaseOneClass):
    """Outlier detection, as `sklearn.svm.OneClassSVM`, with a certificate.

    At most a share `nu` of the training rows fall outside the boundary.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `device`,
    `warm_start`, `max_time` and `checkpoint`, and `certificate_`, `alpha_`, `margin_`, `gamma_`
    and `history_`. docs/api.md describes them all.
    """

    _shift_invariant = False  # it separates the rows from the origin

    def _problem(self, backend: Backend, rows: Ints, weights: Floats) -> Problem:
        return one_class(rows, weights, float(self.nu))


class SVDD(BaseOneClass):
    """Support vector data description: the smallest ball in feature space around the rows.

    At most a share `nu` of the training rows fall outside it. The decision value is R² minus the
    squared distance from the centre, and `offset_` is −R². The interface is `OneClassSVM`'s,
    but the kernel cannot be precomputed.
    """

    def _check_input(self, X: Any, sample_weight: Any) -> Input:
        if self.kernel == "precomputed":
            raise ValueError(
                "SVDD needs k(x, x) for each new row, which a precomputed kernel does not give. "
                "Pass the kernel as a function, or use OneClassSVM."
            )
        return super()._check_input(X, sample_weight)

    def _problem(self, backend: Backend, rows: Ints, weights: Floats) -> Problem:
        return enclosing_ball(rows, backend.diagonal()[rows], weights, float(self.nu))

    def _describe(self, fit: Fit, rows: Ints, weights: Floats) -> Model:
        cost = 1 / (float(self.nu) * float(weights.sum()))
        model, solution = self._fit_one(fit, self._problem(fit.backend, rows, weights), cost)
        squared_norm, origin = solution.evidence.quadratic, fit.backend.origin
        intercept = 2 * float(solution.evidence.offsets[0])
        squared_radius = intercept + squared_norm
        if fit.kernel.is_convex:  # otherwise squared distances can really be negative
            squared_radius = max(0.0, squared_radius)
        if origin is not None:  # the centre was found among moved rows
            centre = moved_to(model.coef, -origin)
            squared_norm += float(2 * (model.coef @ origin)[0] + origin @ origin)  # type: ignore[operator]
            model, intercept = replace(model, coef=centre), squared_radius - squared_norm
        return replace(
            model,
            intercept=np.array([intercept]),
            squared_norm=np.array([squared_norm]),
            squared_radius=squared_radius,
        )
