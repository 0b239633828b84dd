"""OneClassSVM and SVDD."""

from collections.abc import Callable
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from dualsvm._backends.protocol import Backend, Workload
from dualsvm._estimators.docstrings import KERNEL_ATTRIBUTES, KERNEL_PARAMETERS, documented
from dualsvm._estimators.inputs import TrainingData
from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._estimators.parameters import FRACTION, KERNEL_CONSTRAINTS
from dualsvm._problems.formulations import Examples, enclosing_ball, one_class
from dualsvm._problems.model import Model
from dualsvm._qp.problems import Problems
from dualsvm._runtime.types import Floats, Ints

_NO_BOUNDARY = (
    "The rows surround the origin, so no plane separates them from it: the optimal OneClassSVM is "
    "constant, and calls every row normal. Use the RBF kernel, or SVDD."
)
_PARAMETERS = KERNEL_PARAMETERS | {
    "nu": """float
        In (0, 1]. At most this share of the training rows fall outside the boundary, and at least
        this share are support vectors.""",
}
_ATTRIBUTES = KERNEL_ATTRIBUTES | {
    "offset_": """ndarray of shape (1,)
        `score_samples` minus `decision_function`. It is -`intercept_`, or for SVDD -R².""",
}


class BaseOneClass(OutlierMixin, KernelEstimator):
    """A one-class estimator draws a boundary around most of the rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {**KERNEL_CONSTRAINTS, "nu": [FRACTION]}
    _is_one_class = True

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw the boundary, and prove in `certificate_` how near the optimum it is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, which may also be a Dask collection. With `kernel="precomputed"` it
            is their kernel matrix, of shape (n_samples, n_samples).
        y : object, default=None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts a row k times, and 0 leaves it out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    def predict(self, X: Any) -> Ints:
        """Tell the ordinary rows from the outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A precomputed kernel has a column for each training row. A Dask collection
            gives a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            +1 inside the boundary or on it, and -1 outside.
        """
        return self._decide(X, self._fitted_answers().predictions)

    def decision_function(self, X: Any) -> Floats:
        """Measure how far inside the boundary each row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        values : ndarray of shape (n_samples,)
            Positive inside the boundary, 0 on it, and negative outside.
        """
        return self._decide(X, self._fitted_answers().decisions)

    def score_samples(self, X: Any) -> Floats:
        """Score how typical each row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The decision value plus `offset_`. It is higher for more typical rows.
        """
        return self.decision_function(X) + self.offset_[0]

    def _fit_model(self, data: TrainingData, y: Any, started: float) -> Model:
        fit = self._open(data, started, Workload())
        rows, weights = data.weighted_rows()
        examples = self._examples(fit.backend, rows, weights)
        model = self._solve_one(fit, examples, self._cost_for(weights))
        return model.with_fields(sample_weight=data.weights)

    def _examples(self, backend: Backend, rows: Ints, weights: Floats) -> Examples:
        return Examples.of_one(rows, np.zeros(len(rows)), weights)

    def _cost_for(self, weights: Floats) -> float:
        """The factor by which these weights bound their rows' multipliers."""
        return 1.0

    def _adopt(self, model: Model) -> Self:
        if model.squared_radius is None:
            self.offset_ = -model.intercept
        else:
            self.offset_ = np.array([-model.squared_radius])
        return super()._adopt(model)


@documented(_PARAMETERS, _ATTRIBUTES)
class OneClassSVM(BaseOneClass):
    """Outlier detection, as `sklearn.svm.OneClassSVM`, with a proof of each fit.

    It separates the rows from the origin of the kernel's feature space. With the RBF kernel that
    draws a boundary around them, outside which at most a share `nu` of the training rows fall.

    {reference}

    See Also
    --------
    SVDD : A ball around the rows, which also suits the linear and polynomial kernels.

    Examples
    --------
    >>> import numpy as np
    >>> from dualsvm import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> OneClassSVM(nu=0.1, gamma=0.1).fit(X).predict([[0, 0], [6, 6]]).tolist()
    [1, -1]
    """

    _shift_invariant = False  # It separates the rows from the origin.

    def _formulate(self, examples: Examples) -> Problems:
        return one_class(examples, float(self.nu))

    def _advice(self, model: Model, y: Any) -> Warning | None:
        is_constant = model.coef is not None and abs(model.coef).sum() == 0
        return UserWarning(_NO_BOUNDARY) if is_constant else None


@documented(_PARAMETERS, _ATTRIBUTES)
class SVDD(BaseOneClass):
    """Support vector data description: the smallest ball in feature space around the rows.

    At most a share `nu` of the training rows fall outside the ball. The decision value is R² minus
    the squared distance from its centre, which for the linear kernel is `coef_`. The kernel cannot
    be "precomputed".

    {reference}

    See Also
    --------
    OneClassSVM : It draws the same boundary with the RBF kernel.

    Examples
    --------
    >>> from dualsvm import SVDD
    >>> model = SVDD(kernel="linear", nu=0.1).fit([[0, 0], [2, 0], [1, 0.5]])
    >>> model.coef_.round(6).tolist()
    [[1.0, 0.0]]
    >>> model.predict([[1, 0.9], [1, 1.1]]).tolist()
    [1, -1]
    """

    def _check_input(self, X: Any, sample_weight: Any) -> TrainingData:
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
