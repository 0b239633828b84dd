"""`certify` for LinearSVC and LinearSVR, ours or scikit-learn's."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.linear import LinearSVC, LinearSVR
from dualsvm._explain.linear_diagnosis import own_multipliers, posed
from dualsvm._linear.audit import best_multipliers, bounds_of
from dualsvm._linear.run import certificate_of
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm._solvers.certificate import Certificate
from dualsvm._solvers.stopping import OPTIMAL, SUBOPTIMAL


def certify_linear(model: Any, X: Any, y: Any, sample_weight: Any) -> Certificate:
    """The primal is the model's own. The dual comes from its multipliers, or from a solve."""
    check_is_fitted(model)
    twin = LinearSVC() if is_classifier(model) else LinearSVR()
    twin.set_params(
        **{key: getattr(model, key) for key in twin.get_params() if hasattr(model, key)}
    )
    twin.__dict__.update(coef_=model.coef_, intercept_=model.intercept_)
    task, ws = posed(twin, model, X, y, sample_weight)
    betas = own_multipliers(model, task, ws)
    tol = max(twin.tol, FINEST_TOLERANCE)
    bounds = bounds_of(task.design, task.problems, ws, betas, tol) if betas else []
    if not bounds or not all(each.meets(tol) for each in bounds):
        betas = best_multipliers(task.design, task.problems, ws, tol, twin._pool())
        bounds = bounds_of(task.design, task.problems, ws, betas, tol)
    statuses = [OPTIMAL if each.meets(tol) else SUBOPTIMAL for each in bounds]
    scale = twin._objective_scale(task.problems.n_functions)
    return certificate_of(statuses, bounds, scale)
