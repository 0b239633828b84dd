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
    told = parts_of(model.certificate).primal
    primals = np.array([each.primal for each in bounds])
    primals *= estimator._objective_scale(problems.n_functions)
    if len(told) != len(primals) or not np.allclose(primals, told, rtol=1e-5, atol=0):
        raise ValueError(f"{_MISMATCH} For other rows, use decision_function or predict.")
    values, tables = design.times(np.column_stack(ws)), []
    for p, (beta, part) in enumerate(zip(betas, model.certificate.parts, strict=True)):
        columns = _standing(task, p, beta, values, has_converged=part.status == "optimal")
        if len(betas) > 1 and model.classes is not None:
            columns = {"class": model.classes[p : p + 1].repeat(len(beta)), **columns}
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    scale = estimator._objective_scale(problems.n_functions)
    table[["alpha", "slack_multiplier"]] *= scale
    return table


def _standing(
    task: Any, p: int, beta: Floats, values: Floats, has_converged: bool
) -> dict[str, Any]:
    from dualsvm._explain.diagnosis import BOUNDS, POSITIONS

    problems, rows, level, unit = task.problems, np.arange(len(beta)), 1.0, 1.0
    if isinstance(problems, CrammerSinger):
        leads = leads_of(values, problems.codes)
        leads[rows, problems.codes] = np.inf
        margins, alpha, upper = leads.min(axis=1), beta[rows, problems.codes], problems.cost
        is_wrong, is_squared = values.argmax(axis=1) != problems.codes, False
    else:
        form, target, upper = problems.one(p)
        margins, alpha, is_squared = target * values[:, p], np.abs(beta), form.is_squared
        is_wrong = (values[:, p] > 0) != (target > 0)
        if not form.is_hinge:
            margins, alpha, level = form.epsilon - np.abs(target - values[:, p]), beta, 0.0
            is_wrong, unit = np.zeros(len(beta), bool), float(np.abs(target).max())
    size, excess = np.abs(alpha), level - margins
    is_upper = (size > 0) & (size >= upper * (1 - 1e-12)) & (not is_squared)
    is_free = (size > 0) & ~is_upper & (has_converged and not is_squared)
    # The free rows would lie on the margin, so their scatter is the precision of the fit.
    blur = np.abs(excess[is_free]).max(initial=0.0) + 1e-9 * unit
    places = np.select([is_wrong, excess < -blur, excess <= blur], [3, 0, 1], 2 if level else 3)
    return {
        "row": rows,
        "alpha": alpha,
        "slack_multiplier": np.where(is_upper | is_squared, 0.0, upper - size),
        "functional_margin": margins,
        "slack": np.maximum(excess, 0),
        "bound": BOUNDS[(size > 0).astype(int) + is_upper],
        "position": POSITIONS[places],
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
    return [task.problems.one(p).feasible(beta) for p, beta in enumerate(betas)]
