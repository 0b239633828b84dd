"""OneClassSVM and SVDD."""

import time
from collections.abc import Callable
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from dualsvm._backends.protocol import Backend
from dualsvm._estimators.advice import warn_if_constant
from dualsvm._estimators.base import BaseSVM
from dualsvm._estimators.inputs import Input, accepts_dask
from dualsvm._estimators.parameters import FRACTION
from dualsvm._problems.answers import Answers
from dualsvm._problems.formulations import Examples, enclosing_ball, one_class
from dualsvm._problems.model import Model
from dualsvm._qp.problems import Problems
from dualsvm._runtime.types import Floats, Ints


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
        fit = self._open(given, started)
        examples = self._examples(fit.backend, *given.taking_part())
        model = self._fit_one(fit, examples, self._cost_for(examples.weights))
        warn_if_constant(model, stacklevel=3)
        return self._finish(given, model)

    def decision_function(self, X: Any) -> Floats:
        """Positive inside the boundary and negative outside."""
        return self._decide(X, self._decisions_from)

    def score_samples(self, X: Any) -> Floats:
        """The decision value plus `offset_`: higher for more typical rows."""
        return self.decision_function(X) + self.offset_[0]

    def predict(self, X: Any) -> Ints:
        """+1 inside the boundary or on it, and -1 outside."""
        return self._decide(X, self._predictions_from)

    def _answers(self, classes: Any = None, label_order: Ints | None = None) -> Answers:
        return Answers(offset=self.offset_[0] if hasattr(self, "offset_") else 0.0)

    def _examples(self, backend: Backend, rows: Ints, weights: Floats) -> Examples:
        return Examples.of_one(rows, np.zeros(len(rows)), weights)

    def _cost_for(self, weights: Floats) -> float:
        return 1.0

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

    def _formulate(self, examples: Examples) -> Problems:
        return one_class(examples, float(self.nu))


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

    def _examples(self, backend: Backend, rows: Ints, weights: Floats) -> Examples:
        return Examples.of_one(rows, backend.matrix.diagonal()[rows], weights)

    def _cost_for(self, weights: Floats) -> float:
        return 1 / (float(self.nu) * float(weights.sum()))

    def _formulate(self, examples: Examples) -> Problems:
        return enclosing_ball(examples, float(self.nu))
