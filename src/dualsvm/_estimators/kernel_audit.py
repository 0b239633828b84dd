"""`certify` for a kernel model: from its public attributes back to the QP's variables.

The `auditor` is an unfitted estimator of ours with the parameters of the `estimator` under audit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._backends.protocol import Backend, Workload
from dualsvm._estimators.inputs import TrainingData, checked_targets, shape_of
from dualsvm._estimators.labels import Labels
from dualsvm._estimators.one_class import SVDD
from dualsvm._estimators.regressors import BaseSVR, NuSVR
from dualsvm._explain.margins import class_codes, data_mismatch
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.decoding import tube_half_widths
from dualsvm._problems.formulations import BALL, Examples, epsilon_regression
from dualsvm._problems.model import Model
from dualsvm._problems.one_against_one import PairProblems
from dualsvm._problems.warm_start import Coefficients, variables_from
from dualsvm._problems.weight_vectors import moved_intercepts, weight_vectors
from dualsvm._qp.problems import NU_MARGIN, TUBE, Problems, ProblemSet
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats
from dualsvm._solvers.audit import (
    InfeasibleError,
    audit,
    nearest_feasible,
    prescribing,
    residuals_at,
    results_of,
)
from dualsvm._solvers.certificate import Certificate
from dualsvm._solvers.curvature import settled_convexity
from dualsvm._solvers.primal_weights import WeightSpace
from dualsvm._solvers.solutions import certificate_of
from dualsvm._solvers.stopping import OPTIMAL

_ROWS_AT_ONCE = 1 << 20  # The problems that are audited together have about this many rows.
_SPENT_BUDGET = 1 - 1e-4  # NuSVR's multipliers have spent their budget if they reach this share.


def audit_kernel_model(
    auditor: Any, estimator: Any, X: Any, y: Any, sample_weight: Any
) -> Certificate:
    data = auditor._check_input(X, sample_weight)
    model = _as_model(estimator, data)
    mismatch = data_mismatch(model, data.X, y, is_regression=isinstance(auditor, BaseSVR))
    if mismatch is not None:
        raise ValueError(mismatch)
    if not _has_the_weights(model, data):
        raise ValueError("sample_weight must be the weights that the model was fitted with.")

    backend = auditor._backend(data.X, Workload())
    # Only dualsvm weights the rows in gamma="scale", and it publishes the result.
    auditor.gamma = getattr(estimator, "gamma_", auditor.gamma)
    model = replace(model, kernel=auditor._resolve_kernel(backend, model.shape_fit[1], None))
    backend.use(model.kernel, auditor._shift_invariant)
    problems = _problems(auditor, model, backend, data, y)
    try:
        results = _audit_in_batches(backend, problems, model, auditor.tol)
    except InfeasibleError:
        raise ValueError(
            "The model's coefficients break the constraints of its problem on these data. Pass "
            "the sample_weight that it was fitted with, and leave its parameters as they were."
        ) from None
    return certificate_of(results, settled_convexity(backend))


def _audit_in_batches(
    backend: Backend, problems: ProblemSet, model: Model, tol: float
) -> NDArray[Any]:
    """The solver's record of results for each problem, at the model's coefficients."""
    coefficients = Coefficients(model)
    intercepts = _intercepts(model, backend)
    measure = partial(residuals_at, backend, tol=tol)
    step = 1 + _ROWS_AT_ONCE // np.diff(problems.starts).max()
    batches = []
    for first in range(0, model.n_functions, step):
        problem_ids = np.arange(first, min(first + step, model.n_functions))
        taken = problems.take(problem_ids)
        taken = taken.starting_at(variables_from(taken, coefficients.by_row(problem_ids, taken)))
        results = audit(backend, _as_claimed(taken, intercepts[problem_ids], model, measure), tol)
        if model.coef is not None:
            for index in np.flatnonzero(results["status"] != OPTIMAL):
                problem = taken.take(np.array([index]))
                results[index] = _judged_by_w(backend, problem, model, problem_ids[index], tol)
        batches.append(results)
    return np.concatenate(batches)


def _judged_by_w(
    backend: Backend, problem: Problems, model: Model, problem_id: int, tol: float
) -> Any:
    """Our linear models predict by `coef_`, which can be more accurate than their multipliers."""
    assert model.coef is not None
    w = sp.csr_array(model.coef[problem_id : problem_id + 1])
    one_function = replace(model, coef=w, intercept=model.intercept[[problem_id]])
    intercept = _intercepts(one_function, backend)
    if model.is_binary:
        w = -w
    space = WeightSpace(backend, problem, tol)
    claimed = _as_claimed(problem, intercept, model, partial(space.residuals, w=w))
    if problem.form.kind == NU_MARGIN:  # The multipliers have been rescaled, and w goes with them.
        w = w * (np.abs(claimed.start).sum() / np.abs(problem.start).sum())
    claimed = claimed.starting_at(nearest_feasible(claimed, backend.round_off.norm_bounds))
    return results_of(space.residuals(claimed, w), tol)[0]


def _as_model(estimator: Any, data: TrainingData) -> Model:
    """The estimator's public attributes, and what only our own estimators record."""
    own: Model | None = getattr(estimator, "_model", None)
    if own is not None and own.cost is None:
        return own  # It was compressed or read from a LIBSVM file, and `data_mismatch` refuses it.

    dual_coef = estimator.dual_coef_
    dual_coef = np.asarray(dual_coef.toarray() if sp.issparse(dual_coef) else dual_coef, np.float64)
    vectors = estimator.support_vectors_
    support = estimator.support_
    classes = getattr(estimator, "classes_", None)
    class_weight = getattr(estimator, "class_weight_", None)
    has_named_kernel = isinstance(estimator.kernel, str)
    is_scikit_learns = type(estimator).__module__.partition(".")[0] == "sklearn"

    weighted_rows, _ = data.weighted_rows()
    if is_scikit_learns and support.max(initial=0) < len(weighted_rows):
        support = weighted_rows[support]  # scikit-learn numbers only the rows that have weight.
    if classes is not None and len(classes) == 2:
        # scikit-learn-intelex does not group the support vectors of two classes by class.
        order = np.argsort(dual_coef[0] > 0, kind="stable")
        support = support[order]
        dual_coef = dual_coef[:, order]
        if has_named_kernel and vectors.size:
            vectors = vectors[order]
    if classes is not None and is_scikit_learns and "nu" in estimator.get_params():
        class_weight = np.ones(len(classes))  # scikit-learn's NuSVC ignores the class weights.

    is_svdd = isinstance(estimator, SVDD)
    return Model(
        kernel=Kernel("precomputed"),  # This stands in until gamma is known.
        shape_fit=(estimator.shape_fit_[0], shape_of(data.X)[1]),
        support=np.asarray(support),
        vectors=vectors.astype(np.float64) if has_named_kernel else vectors,
        n_support=np.asarray([len(support)] if classes is None else estimator.n_support_),
        dual_coef=dual_coef,
        intercept=np.asarray(estimator.intercept_, np.float64).ravel(),
        classes=classes,
        coef=None if own is None or is_svdd else own.coef,
        cost=np.ones(1),  # It is not read, but a model without one would be refused.
        class_weight=class_weight,
        sample_weight=data.weights if own is None else own.sample_weight,
        targets=None if own is None else own.targets,
        squared_radius=-float(estimator.offset_[0]) if is_svdd else None,
    )


def _has_the_weights(model: Model, data: TrainingData) -> bool:
    recorded = 1.0 if model.sample_weight is None else model.sample_weight
    given = 1.0 if data.weights is None else data.weights
    return bool(np.allclose(recorded, given, rtol=1e-6, atol=0))


def _problems(
    auditor: Any, model: Model, backend: Backend, data: TrainingData, y: Any
) -> ProblemSet:
    """The problems that the model's fit solved."""
    rows, weights = data.weighted_rows()
    if model.classes is not None and model.class_weight is not None:
        labels = Labels(model.classes, class_codes(model, y)[rows], model.class_weight, weights)
        return PairProblems(auditor._pairs(labels, rows), auditor._formulate)
    if not isinstance(auditor, BaseSVR):
        return auditor._formulate(auditor._examples(backend, rows, weights))

    targets = checked_targets(auditor, y, model.shape_fit[0], np.float64)
    examples = Examples.of_one(rows, targets[rows], weights)
    if isinstance(auditor, NuSVR):
        budget = auditor.C * auditor.nu * weights.sum()
        if np.abs(model.dual_coef).sum() < _SPENT_BUDGET * budget:  # The tube has closed.
            return epsilon_regression(examples, auditor.C, epsilon=0.0)
    return auditor._formulate(examples)


def _intercepts(model: Model, backend: Backend) -> Floats:
    """The intercepts with the signs of the QPs, and as seen from the backend's origin."""
    intercepts = model.intercept
    if backend.origin is not None and not model.is_svdd:
        coef = weight_vectors(model, backend.origin) if model.coef is None else model.coef
        intercepts = moved_intercepts(intercepts, coef, backend.origin)
    return -intercepts if model.is_binary else intercepts


def _as_claimed(
    problems: Problems,
    intercepts: Floats,
    model: Model,
    measure: Callable[[Problems], NDArray[Any]],
) -> Problems:
    """The problems, at the β and the equality multipliers that give the model's functions.

    This is the inverse of decoding. `measure` gives the residuals of problems at their starts.
    """
    form = problems.form
    b = intercepts - problems.constants["level"]
    if form.kind == NU_MARGIN:  # Undo the scaling that made the margin 1.
        sizes = ragged.sums(np.abs(problems.start), problems.starts)
        margins = 2 * problems.constants["totals"][:, 0] / np.where(sizes > 0, sizes, np.nan)
        scaled = problems.starting_at(problems.start * ragged.repeated(margins, problems.starts))
        return prescribing(scaled, (b - 1) * margins, (b + 1) * margins)
    if form.kind == TUBE and form.n_groups == 2:  # NuSVR's ε is not public, so it is found again.
        half_widths = tube_half_widths(measure(problems)["equality_multipliers"])
        return prescribing(problems, b + half_widths, b - half_widths)
    if form == BALL and model.kernel.is_linear:  # It predicts from its centre and its radius.
        b = model.squared_radius - measure(problems)["quadratic"]
    return prescribing(problems, b * form.unit, b * form.unit)
