"""`certify`: a certificate for any fitted SVM, from its public attributes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from dualsvm._backends.protocol import Backend, Workload
from dualsvm._estimators.classifiers import SVC, NuSVC
from dualsvm._estimators.inputs import Input, checked_targets, computed, shape_of
from dualsvm._estimators.labels import Labels
from dualsvm._estimators.linear_certification import certify_linear
from dualsvm._estimators.one_class import SVDD, OneClassSVM
from dualsvm._estimators.pipelines import split_model, training_rows
from dualsvm._estimators.regressors import SVR, BaseSVR, NuSVR
from dualsvm._explain.margins import class_codes, data_mismatch
from dualsvm._kernels.kernel import Kernel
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

_KINDS = {kind.__name__: kind for kind in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD)}
_LINEAR = "LinearSVC", "LinearSVR"
_PARAMETERS = "C", "nu", "epsilon", "kernel", "gamma", "degree", "coef0", "tol"
_ROWS_AT_ONCE = 1 << 20  # in the pairs' problems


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
    X, y, sample_weight
        What the model was fitted on. One-class models need no y.

    Returns
    -------
    Certificate
        As `certificate_`. Its status is "optimal" if the relative gap and, for a kernel model, the
        KKT violation are within the model's `tol`, and otherwise "suboptimal". With an indefinite
        kernel it is "stationary" if the violation is. Up to 4,096 rows, `convex` is never None.
    """
    steps, model = split_model(model)
    X = training_rows(steps, X)
    if {each.__name__ for each in type(model).__mro__} & set(_LINEAR):
        return certify_linear(model, X, y, sample_weight)
    twin = _twin(model)
    given = twin._check_input(*computed(X), sample_weight)
    known, (y,) = _as_model(model, given), computed(y)
    if mismatch := data_mismatch(known, given.X, y, is_regression=isinstance(twin, BaseSVR)):
        raise ValueError(mismatch)
    if not _has_the_weights(known, given):
        raise ValueError("sample_weight must be the weights that the model was fitted with.")
    backend = twin._backend(given.X, Workload())
    # Only dualsvm weights the rows in gamma="scale", and it publishes the result.
    twin.gamma = getattr(model, "gamma_", twin.gamma)
    known = replace(known, kernel=twin._resolve_kernel(backend, known.shape_fit[1], None))
    backend.use(known.kernel, twin._shift_invariant)
    problems = _problems(twin, known, backend, given, y)
    coefficients, intercepts = Coefficients(known), _intercepts(known, backend)
    count, results = len(intercepts), []
    step = 1 + _ROWS_AT_ONCE // np.diff(problems.starts).max()
    try:
        for numbers in np.split(np.arange(count), range(step, count, step)):
            taken = problems.take(numbers)
            taken = taken.starting_at(variables_from(taken, coefficients.by_row(numbers, taken)))
            measure = partial(residuals_at, backend, tol=twin.tol)
            claimed = _as_claimed(taken, intercepts[numbers], known, measure)
            found = audit(backend, claimed, twin.tol)
            if known.coef is not None:
                for place in np.flatnonzero(found["status"] != OPTIMAL):
                    problem = taken.take(np.array([place]))
                    found[place] = _judged_by_w(backend, problem, known, numbers[place], twin.tol)
            results.append(found)
    except InfeasibleError:
        raise ValueError(
            "The model's coefficients break the constraints of its problem on these data. Pass "
            "the sample_weight that it was fitted with, and leave its parameters as they were."
        ) from None
    return certificate_of(np.concatenate(results), settled_convexity(backend))


def _judged_by_w(backend: Backend, problem: Problems, known: Model, number: int, tol: float) -> Any:
    """Our linear models predict by `coef_`, which can be more accurate than their multipliers."""
    assert known.coef is not None
    w = sp.csr_array(known.coef[number : number + 1])
    intercept = _intercepts(replace(known, coef=w, intercept=known.intercept[[number]]), backend)
    w = -w if len(known.n_support) == 2 else w
    space = WeightSpace(backend, problem, tol)
    claimed = _as_claimed(problem, intercept, known, partial(space.residuals, w=w))
    if problem.form.kind == NU_MARGIN:
        w = w * (np.abs(claimed.start).sum() / np.abs(problem.start).sum())
    claimed = claimed.starting_at(nearest_feasible(claimed, backend.round_off.norm_bounds))
    return results_of(space.residuals(claimed, w), tol)[0]


def _twin(model: Any) -> Any:
    """Our estimator for the same problem."""
    names = [each.__name__ for each in type(model).__mro__ if each.__name__ in _KINDS]
    if not names:
        raise TypeError(
            f"certify takes a fitted {', '.join([*_KINDS, *_LINEAR])}, but got "
            f"{type(model).__name__}. It may be alone, or the last step of a Pipeline."
        )
    check_is_fitted(model)
    twin = _KINDS[names[0]]()
    shared = [name for name in _PARAMETERS if hasattr(twin, name)]
    return twin.set_params(**{name: getattr(model, name) for name in shared})


def _as_model(model: Any, given: Input) -> Model:
    ours: Model | None = getattr(model, "_model", None)
    if ours is not None and ours.cost is None:
        return ours  # from a LIBSVM file, which is refused
    dual_coef, vectors, support = model.dual_coef_, model.support_vectors_, model.support_
    dual_coef = np.asarray(dual_coef.toarray() if sp.issparse(dual_coef) else dual_coef, np.float64)
    is_sklearn = type(model).__module__.partition(".")[0] == "sklearn"
    rows = given.taking_part()[0]
    if is_sklearn and support.max(initial=0) < len(rows):  # it numbers only the rows with weight
        support = rows[support]
    classes, class_weight = getattr(model, "classes_", None), getattr(model, "class_weight_", None)
    if classes is not None and len(classes) == 2:  # intelex does not group them by class
        order = np.argsort(dual_coef[0] > 0, kind="stable")
        support, dual_coef = support[order], dual_coef[:, order]
        vectors = vectors[order] if isinstance(model.kernel, str) and vectors.size else vectors
    if classes is not None and is_sklearn and "nu" in model.get_params():
        class_weight = np.ones(len(classes))  # its NuSVC ignores them
    return Model(
        kernel=Kernel("precomputed"),  # until gamma is known
        shape_fit=(model.shape_fit_[0], shape_of(given.X)[1]),
        support=np.asarray(support),
        vectors=vectors.astype(np.float64) if isinstance(model.kernel, str) else vectors,
        n_support=np.array([len(support)]) if classes is None else np.asarray(model.n_support_),
        dual_coef=dual_coef,
        intercept=np.asarray(model.intercept_, np.float64).ravel(),
        classes=classes,
        coef=None if ours is None or isinstance(model, SVDD) else ours.coef,
        cost=np.ones(1),
        class_weight=class_weight,
        sample_weight=given.weights if ours is None else ours.sample_weight,
        targets=None if ours is None else ours.targets,
        squared_radius=-float(model.offset_[0]) if isinstance(model, SVDD) else None,
    )


def _has_the_weights(known: Model, given: Input) -> bool:
    """Only our own models record them."""
    ours, theirs = (1.0 if each is None else each for each in (known.sample_weight, given.weights))
    return bool(np.allclose(ours, theirs, rtol=1e-6, atol=0))


def _problems(twin: Any, known: Model, backend: Backend, given: Input, y: Any) -> ProblemSet:
    (rows, weights), n_rows = given.taking_part(), known.shape_fit[0]
    if known.classes is not None and known.class_weight is not None:
        labels = Labels(known.classes, class_codes(known, y)[rows], known.class_weight, weights)
        return PairProblems(twin._pairs(labels, rows), twin._formulate)
    if not isinstance(twin, BaseSVR):
        return twin._formulate(twin._examples(backend, rows, weights))
    examples = Examples.of_one(rows, checked_targets(twin, y, n_rows, np.float64)[rows], weights)
    if (
        isinstance(twin, NuSVR)
        and np.abs(known.dual_coef).sum() < (1 - 1e-4) * twin.C * twin.nu * weights.sum()
    ):
        return epsilon_regression(examples, twin.C, 0.0)  # with budget to spare there is no tube
    return twin._formulate(examples)


def _intercepts(known: Model, backend: Backend) -> Floats:
    """With the signs of the QPs, and as seen from the backend's origin."""
    intercepts = known.intercept
    if backend.origin is not None and known.squared_radius is None:
        coef = weight_vectors(known, backend.origin) if known.coef is None else known.coef
        intercepts = moved_intercepts(intercepts, coef, backend.origin)
    return -intercepts if len(known.n_support) == 2 else intercepts


def _as_claimed(
    problems: Problems, b: Floats, known: Model, measure: Callable[[Problems], NDArray[Any]]
) -> Problems:
    """The inverse of decoding: the multipliers that give the model's functions."""
    form, b = problems.form, b - problems.constants["level"]
    if form.kind == NU_MARGIN:
        sizes = ragged.sums(np.abs(problems.start), problems.starts)
        margins = 2 * problems.constants["totals"][:, 0] / np.where(sizes > 0, sizes, np.nan)
        scaled = problems.starting_at(problems.start * ragged.repeated(margins, problems.starts))
        return prescribing(scaled, (b - 1) * margins, (b + 1) * margins)
    if form.kind == TUBE and form.n_groups == 2:  # ε is not public, so it is found again
        half_width = -np.diff(measure(problems)["equality_multipliers"])[:, 0] / 2
        return prescribing(problems, b + half_width, b - half_width)
    if form == BALL and known.kernel.is_linear:  # it predicts from its centre and its radius
        b = known.squared_radius - measure(problems)["quadratic"]
    return prescribing(problems, b * form.unit, b * form.unit)
