"""`certify`: a certificate for any fitted SVM, from its public attributes."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.classifiers import SVC, NuSVC
from dualsvm._estimators.inputs import computed
from dualsvm._estimators.kernel_audit import audit_kernel_model
from dualsvm._estimators.linear import LinearSVC, LinearSVR
from dualsvm._estimators.linear_audit import audit_linear_model
from dualsvm._estimators.linear_base import LinearEstimator
from dualsvm._estimators.one_class import SVDD, OneClassSVM
from dualsvm._estimators.pipelines import split_model, training_rows
from dualsvm._estimators.regressors import SVR, NuSVR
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
    y : array-like of shape (n_samples,), default=None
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
    auditor = _auditor_for(model)
    X, y = computed(training_rows(steps, X), y)
    if isinstance(auditor, LinearEstimator):
        return audit_linear_model(auditor, model, X, y, sample_weight)
    return audit_kernel_model(auditor, model, X, y, sample_weight)


def _auditor_for(model: Any) -> Any:
    """An unfitted estimator of ours that poses the same problem as the model did."""
    names = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _KINDS]
    if not names:
        raise TypeError(
            f"certify takes a fitted {', '.join(_KINDS)}, but got {type(model).__name__}. It may "
            "be alone, or the last step of a Pipeline."
        )
    check_is_fitted(model)
    auditor = _KINDS[names[0]]()
    for name in auditor.get_params().keys() - _INCIDENTAL:
        if hasattr(model, name):
            setattr(auditor, name, getattr(model, name))
    return auditor
