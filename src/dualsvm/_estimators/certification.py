"""`certify`: a certificate for any fitted SVM, from its public attributes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.classifiers import SVC, NuSVC
from dualsvm._estimators.inputs import checked_weights, computed
from dualsvm._estimators.kernel_audit import audit_kernel_model
from dualsvm._estimators.linear import LinearSVC, LinearSVR
from dualsvm._estimators.linear_audit import audit_linear_model
from dualsvm._estimators.linear_base import LinearEstimator
from dualsvm._estimators.many_outputs import (
    ManyOutputs,
    checked_label_matrix,
    checked_target_matrix,
    has_many_columns,
)
from dualsvm._estimators.one_class import SVDD, OneClassSVM
from dualsvm._estimators.pipelines import split_model, training_rows, where_wrapped
from dualsvm._estimators.regressors import SVR, NuSVR
from dualsvm._problems.outputs import constant_certificate, joined_certificates
from dualsvm._solvers.certificate import Certificate

_KINDS = {
    kind.__name__: kind
    for kind in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD, LinearSVC, LinearSVR)
}
# These parameters say how a fit runs or what it offers. All the others define its problem.
_INCIDENTAL = {
    "cache_size",
    "checkpoint",
    "device",
    "max_iter",
    "max_time",
    "probability",
    "random_state",
    "verbose",
    "warm_start",
}


def certify(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Judge how far a fitted SVM is from the optimum, whichever library trained it.

    The objectives are computed afresh from the model's parameters, support vectors, coefficients
    and intercept. scikit-learn's linear models keep no multipliers, so their dual objective comes
    from solving the problem again.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD, LinearSVC or LinearSVR
        Fitted by dualsvm, scikit-learn or scikit-learn-intelex. It may end a Pipeline, whose other
        steps are then applied to X. A search stands for its `best_estimator_`.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows that the model was fitted on, in the same order.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their labels or targets. One-class models need none.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that the model was fitted with.

    Returns
    -------
    certificate : Certificate
        As `certificate_`. Its status is "optimal" if the relative gap and, for a kernel model, the
        KKT violation are within the model's `tol`, and otherwise "suboptimal". With an indefinite
        kernel it is "stationary" if the violation is. Up to 4,096 rows, `convex` is never None.

    Raises
    ------
    ValueError
        If the data contradict the model's shape, support vectors or bounds.

    Examples
    --------
    >>> import sklearn.svm
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import certify
    >>> X, y = load_iris(return_X_y=True)
    >>> certify(sklearn.svm.SVC(tol=1e-5).fit(X, y), X, y).relative_gap < 1e-3
    True
    """
    steps, model = split_model(model)
    _kind_of(model)  # A model that cannot be certified is refused before the steps run.
    X, y = computed(training_rows(steps, X), y)
    if isinstance(model, ManyOutputs) and hasattr(model, "estimators_"):
        return _audit_outputs(model, X, y, sample_weight)
    return _audit(model, X, y, sample_weight)


def _audit_outputs(model: Any, X: Any, y: Any, sample_weight: Any) -> Certificate:
    """Each column of y is a problem of its own."""
    fitted = model._fitted()
    n_rows = fitted.shape_fit[0]
    if not has_many_columns(y) or np.shape(y) != (n_rows, fitted.n_outputs):
        raise ValueError(
            f"y must be the matrix of shape {(n_rows, fitted.n_outputs)} that the model was fitted "
            "on."
        )
    constants = np.zeros(fitted.n_outputs)
    columns: Any
    if fitted.classes is None:
        columns = checked_target_matrix(model, y, n_rows)
    else:
        weights = checked_weights(sample_weight, n_rows)
        labels = checked_label_matrix(
            model, y, n_rows, np.ones(n_rows) if weights is None else weights
        )
        columns = labels.is_present.astype(np.int8)
        constants = labels.constants

    certificates = []
    for estimator, column, constant in zip(model.estimators_, columns, constants, strict=True):
        if constant == 0:
            certificates.append(_audit(estimator, X, column, sample_weight))
        elif (constant * estimator.decision_function(X) >= 1).all():
            certificates.append(constant_certificate())
        else:
            raise ValueError("y must be the labels that the model was fitted on, and these differ.")
    return joined_certificates(certificates)


def _audit(model: Any, X: Any, y: Any, sample_weight: Any) -> Certificate:
    auditor = _auditor_for(model)
    if isinstance(auditor, LinearEstimator):
        return audit_linear_model(auditor, model, X, y, sample_weight)
    return audit_kernel_model(auditor, model, X, y, sample_weight)


def _kind_of(model: Any) -> Any:
    """Our class for the same problem as this fitted model's."""
    names = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _KINDS]
    if not names:
        raise TypeError(
            f"certify takes a fitted {', '.join(_KINDS)}, but got {type(model).__name__}. It may "
            f"be alone, or the last step of a Pipeline.{where_wrapped(model)}"
        )
    check_is_fitted(model)
    return _KINDS[names[0]]


def _auditor_for(model: Any) -> Any:
    """An unfitted estimator of ours that poses the same problem as the model did."""
    auditor = _kind_of(model)()
    for name in auditor.get_params().keys() - _INCIDENTAL:
        if hasattr(model, name):
            setattr(auditor, name, getattr(model, name))
    return auditor
