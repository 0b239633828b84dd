"""A linear model beside its training data: where each row stands."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dualsvm._linear.audit import best_multipliers, bounds_of
from dualsvm._linear.joint import leads_of
from dualsvm._linear.problem import CrammerSinger
from dualsvm._problems.model import LinearModel
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import parts_of

if TYPE_CHECKING:
    import pandas as pd

_MISMATCH = (
    "X, y and sample_weight must be those that the model was fitted on, in the same order, and "
    "its parameters as they were."
)


def history_table(model: LinearModel) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(model.history[:, 1:], columns=["steps", "seconds", "primal", "dual"])
    table["relative_gap"] = ((table.primal - table.dual) / table.primal).where(table.primal != 0, 0)
    if len(model.n_iter) > 1 and model.classes is not None:
        table.insert(0, "class", model.classes[model.history[:, 0].astype(int)])
    return table.astype({"steps": np.int64})


def diagnosis_table(estimator: Any, X: Any, y: Any, sample_weight: Any) -> "pd.DataFrame":
    """`bound` comes from α and `position` from the margin: neither implies the other."""
    import pandas as pd

    model = estimator._fitted()
    if sample_weight is None and np.shape(X)[:1] == model.shape_fit[:1]:
        sample_weight = estimator._weights
    task, ws = posed(estimator, estimator, X, y, sample_weight)
    design = task.design
    problems = task.problems
    betas = own_multipliers(estimator, task, ws) or best_multipliers(
        design, problems, ws, estimator.tol, estimator._pool()
    )
    bounds = bounds_of(design, problems, ws, betas, estimator.tol)
    certified = parts_of(model.certificate).primal
    primals = np.array([each.primal for each in bounds])
    primals *= estimator._objective_scale(problems.n_functions)
    if len(certified) != len(primals) or not np.allclose(primals, certified, rtol=1e-5, atol=0):
        raise ValueError(f"{_MISMATCH} For other rows, use decision_function or predict.")
    values = design.times(np.column_stack(ws))
    tables = []
    for problem_id, (beta, part) in enumerate(zip(betas, model.certificate.parts, strict=True)):
        columns = _row_columns(
            task, problem_id, beta, values, has_converged=part.status == "optimal"
        )
        if len(betas) > 1 and model.classes is not None:
            columns = {"class": model.classes[[problem_id]].repeat(len(beta)), **columns}
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    scale = estimator._objective_scale(problems.n_functions)
    table[["alpha", "slack_multiplier"]] *= scale
    return table


def _row_columns(
    task: Any, problem_id: int, beta: Floats, values: Floats, has_converged: bool
) -> dict[str, Any]:
    """The columns of the table for one problem."""
    from dualsvm._explain.diagnosis import BOUNDS, POSITIONS  # It loads pandas, which is slow.

    problem = task.problems.one(problem_id)
    form = problem.form
    upper = problem.cost
    wanted_margin = 1.0
    unit = 1.0
    if isinstance(problem, CrammerSinger):
        leads = leads_of(values, problem.codes)
        leads[problem.own_entries] = np.inf
        margins = leads.min(axis=1)
        alpha = beta[problem.own_entries]
        is_wrong = values.argmax(axis=1) != problem.codes
    elif form.is_hinge:
        margins = problem.target * values[:, problem_id]
        alpha = np.abs(beta)
        is_wrong = (values[:, problem_id] > 0) != (problem.target > 0)
    else:
        margins = form.epsilon - np.abs(problem.target - values[:, problem_id])
        alpha = beta
        is_wrong = np.zeros(len(beta), bool)
        wanted_margin = 0.0
        unit = float(np.abs(problem.target).max())

    size = np.abs(alpha)
    excess = wanted_margin - margins
    is_upper = (size > 0) & (size >= upper * (1 - 1e-12)) & (not form.is_squared)
    is_free = (size > 0) & ~is_upper & (has_converged and not form.is_squared)
    # The free rows would lie on the margin, so their scatter is the precision of the fit.
    precision = np.abs(excess[is_free]).max(initial=0.0) + 1e-9 * unit
    zero, free, at_upper = range(len(BOUNDS))
    beyond, on, inside, misclassified = range(len(POSITIONS))
    positions = np.select(
        [is_wrong, excess < -precision, excess <= precision],
        [misclassified, beyond, on],
        default=inside if form.is_hinge else misclassified,
    )
    return {
        "row": np.arange(len(beta)),
        "alpha": alpha,
        "slack_multiplier": np.where(is_upper | form.is_squared, 0.0, upper - size),
        "functional_margin": margins,
        "slack": np.maximum(excess, 0),
        "bound": BOUNDS[np.select([is_upper, size > 0], [at_upper, free], default=zero)],
        "position": POSITIONS[positions],
    }


def posed(
    estimator: Any, model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, list[Floats]]:
    task = estimator._task(X, y, sample_weight, estimator._pool(), estimator.coef_)
    if estimator.coef_.shape[-1] != task.fields["shape_fit"][1]:
        raise ValueError(_MISMATCH)
    functions = estimator._stacked(task.columns)
    classes = task.fields.get("classes")
    if classes is not None and len(classes) < len(model.classes_) == len(functions.T):
        # scikit-learn keeps a class without weight.
        functions = functions[:, np.isin(model.classes_, classes)]
    if (
        functions.shape != (task.design.width, task.problems.n_functions)
        or not (classes is None or np.isin(classes, model.classes_).all())
        or (hasattr(model, "_fitted") and model._fitted().shape_fit != task.fields["shape_fit"])
        or (np.any(model.intercept_) and not estimator.fit_intercept)
    ):
        raise ValueError(_MISMATCH)
    return task, estimator._ws(functions)


def own_multipliers(model: Any, task: Any, ws: list[Floats]) -> list[Floats]:
    betas: list[Floats] = list(getattr(model, "_multipliers", []))
    if len(betas) != len(ws) or betas[0].ndim != ws[0].ndim:
        return []
    return [task.problems.one(problem_id).feasible(beta) for problem_id, beta in enumerate(betas)]
