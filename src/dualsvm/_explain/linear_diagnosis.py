"""Tables about the fit of a linear model: how it went, and where each training row stands."""

from typing import Any

import numpy as np
import pandas as pd

from dualsvm._explain.margins import is_at_bound
from dualsvm._explain.standing import standing_columns
from dualsvm._linear.audit import best_multipliers, bounds_of
from dualsvm._linear.joint import leads_of
from dualsvm._linear.problem import CrammerSinger, LinearProblem, ws_of
from dualsvm._problems.model import LinearModel
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import parts_of

_BOUND_TOLERANCE = 1e-12  # A multiplier this near to its bound, relatively, counts as on it.
_MISMATCH = (
    "X, y and sample_weight must be those that the model was fitted on, in the same order, and "
    "its parameters as they were."
)


def history_table(model: LinearModel) -> pd.DataFrame:
    """The table of `history_`."""
    table = pd.DataFrame(model.history[:, 1:], columns=["steps", "seconds", "primal", "dual"])
    table["relative_gap"] = ((table.primal - table.dual) / table.primal).where(table.primal != 0, 0)
    if model.n_outputs is not None:
        table.insert(0, "output", model.history[:, 0].astype(np.int64))
    elif len(model.n_iter) > 1 and model.classes is not None:
        table.insert(0, "class", model.classes[model.history[:, 0].astype(int)])
    return table.astype({"steps": np.int64})


def diagnosis_table(estimator: Any, X: Any, y: Any, sample_weight: Any) -> pd.DataFrame:
    """The table of `diagnose`."""
    model = estimator._fitted()
    if sample_weight is None and np.shape(X)[:1] == model.shape_fit[:1]:
        sample_weight = estimator._weights
    task, ws = posed(estimator, estimator, X, y, sample_weight)
    design = task.design
    problems = task.problems
    betas = own_multipliers(estimator, task, ws)
    if not betas:  # A stored model keeps no multipliers, so they are found again.
        betas = best_multipliers(design, problems, ws, estimator.tol, estimator._pool())

    # The model holds no training rows. Its primal objective tells whether these are the same.
    scale = estimator._objective_scale(problems)
    bounds = bounds_of(design, problems, ws, betas, estimator.tol)
    primals = scale * np.array([each.primal for each in bounds])
    certified = parts_of(model.certificate).primal
    if len(certified) != len(primals) or not np.allclose(primals, certified, rtol=1e-5, atol=0):
        raise ValueError(f"{_MISMATCH} For other rows, use decision_function or predict.")

    values = design.times(np.column_stack(ws))
    tables = []
    for problem_id, (beta, part) in enumerate(zip(betas, model.certificate.parts, strict=True)):
        has_converged = part.status == "optimal"
        if isinstance(problems, CrammerSinger):
            columns = _joint_columns(problems, beta, values, has_converged)
        else:
            problem = problems.one(problem_id)
            columns = _single_columns(problem, beta, values[:, problem_id], has_converged)
        if len(betas) > 1 and model.classes is not None:
            columns = {"class": model.classes[[problem_id]].repeat(len(beta))} | columns
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    table[["alpha", "slack_multiplier"]] *= scale
    return table


def _joint_columns(
    problem: CrammerSinger, beta: Floats, values: Floats, has_converged: bool
) -> dict[str, Any]:
    """The columns of Crammer and Singer's problem. `beta` and `values` are (n_rows, n_classes).

    A row's margin is its own class's lead over the best of the other classes.
    """
    leads = leads_of(values, problem.codes)
    leads[problem.own_entries] = np.inf
    margins = leads.min(axis=1)
    alpha = beta[problem.own_entries]
    is_upper = is_at_bound(alpha, problem.cost, _BOUND_TOLERANCE)
    is_free = (alpha > 0) & ~is_upper
    return standing_columns(
        rows=np.arange(len(alpha)),
        alpha=alpha,
        slack_multipliers=problem.cost - alpha,
        is_upper=is_upper,
        margins=margins,
        tolerance=_margin_tolerance(1 - margins[is_free], 1.0, has_converged),
        is_misclassified=values.argmax(axis=1) != problem.codes,
    )


def _single_columns(
    problem: LinearProblem, beta: Floats, values: Floats, has_converged: bool
) -> dict[str, Any]:
    """The columns of a problem with one decision function. `beta` and `values` are (n_rows,)."""
    form = problem.form
    slack_multipliers: Floats
    sizes = np.abs(beta)
    if form.is_squared:
        # A squared loss puts no upper bound on a multiplier, and holds no row on the margin.
        is_upper = np.zeros(len(beta), bool)
        is_on_margin = np.zeros(len(beta), bool)
        slack_multipliers = np.zeros(len(beta))
    else:
        is_upper = is_at_bound(sizes, problem.cost, _BOUND_TOLERANCE)
        is_on_margin = (sizes > 0) & ~is_upper
        slack_multipliers = problem.cost - sizes

    if form.is_hinge:
        margins = problem.target * values
        is_misclassified = (values > 0) != (problem.target > 0)
        tolerance = _margin_tolerance(1 - margins[is_on_margin], 1.0, has_converged)
    else:
        margins = form.epsilon - np.abs(problem.target - values)
        is_misclassified = None
        target_scale = float(np.abs(problem.target).max())
        tolerance = _margin_tolerance(margins[is_on_margin], target_scale, has_converged)
    return standing_columns(
        rows=np.arange(len(beta)),
        alpha=sizes if form.is_hinge else beta,
        slack_multipliers=slack_multipliers,
        is_upper=is_upper,
        margins=margins,
        tolerance=tolerance,
        is_misclassified=is_misclassified,
    )


def _margin_tolerance(free_offsets: Floats, scale: float, has_converged: bool) -> float:
    """How far from the margin a row may be and still count as on it.

    At the optimum the rows with free multipliers lie on the margin, so their offsets from it
    measure the precision of a converged fit. Round-off is allowed for in proportion to `scale`.
    """
    precision = np.abs(free_offsets).max(initial=0.0) if has_converged else 0.0
    return float(precision + 1e-9 * scale)


def posed(
    estimator: Any, model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, list[Floats]]:
    """The problems that `model` should have solved on this data, and its w for each of them.

    `model` may be scikit-learn's. `estimator` is ours, with the same parameters and coefficients.
    """
    task = estimator._task(X, y, sample_weight, estimator._pool(), estimator.coef_)
    shape_fit = task.fields["shape_fit"]
    if estimator.coef_.shape[-1] != shape_fit[1]:
        raise ValueError(_MISMATCH)
    functions = estimator._stacked(task.columns)
    classes = task.fields.get("classes")
    if classes is not None and len(classes) < len(model.classes_) == functions.shape[1]:
        # scikit-learn keeps a function for a class without weight, and we keep none.
        functions = functions[:, np.isin(model.classes_, classes)]

    is_ours = hasattr(model, "_fitted")
    if (
        functions.shape != (task.design.width, task.problems.n_functions)
        or (classes is not None and not np.isin(classes, model.classes_).all())
        or (is_ours and model._fitted().shape_fit != shape_fit)
        or (np.any(model.intercept_) and not estimator.fit_intercept)
    ):
        raise ValueError(_MISMATCH)
    return task, ws_of(task.problems, functions)


def own_multipliers(model: Any, task: Any, ws: list[Floats]) -> list[Floats]:
    """The multipliers that the fit left for each problem, made feasible, or [] if it left none."""
    betas: list[Floats] = list(getattr(model, "_multipliers", []))
    if len(betas) != len(ws) or betas[0].ndim != ws[0].ndim:
        return []
    return [task.problems.one(problem_id).feasible(beta) for problem_id, beta in enumerate(betas)]
