"""`certify` for LinearSVC and LinearSVR, ours or scikit-learn's."""

from typing import Any

from dualsvm._estimators.linear_base import LinearEstimator
from dualsvm._explain.linear_diagnosis import own_multipliers, posed
from dualsvm._linear.audit import best_multipliers, bounds_of
from dualsvm._linear.run import certificate_of
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm._solvers.certificate import Certificate
from dualsvm._solvers.stopping import OPTIMAL, SUBOPTIMAL


def audit_linear_model(
    auditor: LinearEstimator, estimator: Any, X: Any, y: Any, sample_weight: Any
) -> Certificate:
    """The primal is the estimator's own. The dual comes from its multipliers, or from a solve."""
    auditor.coef_ = estimator.coef_
    auditor.intercept_ = estimator.intercept_
    task, ws = posed(auditor, estimator, X, y, sample_weight)
    tol = max(auditor.tol, FINEST_TOLERANCE)
    betas = own_multipliers(estimator, task, ws)
    bounds = bounds_of(task.design, task.problems, ws, betas, tol) if betas else []
    if not bounds or not all(each.meets(tol) for each in bounds):
        betas = best_multipliers(task.design, task.problems, ws, tol, auditor._pool())
        bounds = bounds_of(task.design, task.problems, ws, betas, tol)
    statuses = [OPTIMAL if each.meets(tol) else SUBOPTIMAL for each in bounds]
    return certificate_of(statuses, bounds, auditor._objective_scale(task.problems))
