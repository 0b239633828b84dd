"""LinearSVC and LinearSVR."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.base import SVMClassifier, SVMRegressor
from dualsvm._estimators.constraints import StrOptions
from dualsvm._estimators.docstrings import CLASSES, LINEAR_ATTRIBUTES, LINEAR_PARAMETERS, documented
from dualsvm._estimators.inputs import checked_targets
from dualsvm._estimators.labels import encode_labels
from dualsvm._estimators.linear_base import LinearEstimator, LinearTask, Solved
from dualsvm._estimators.many_outputs import (
    ESTIMATORS_ATTRIBUTE,
    LabelMatrix,
    ManyOutputs,
    checked_label_matrix,
    checked_target_matrix,
    has_many_columns,
)
from dualsvm._estimators.parameters import NOT_NEGATIVE
from dualsvm._linear.intercept import withheld_intercept
from dualsvm._linear.problem import (
    HINGE,
    CrammerSinger,
    LinearForm,
    LinearProblems,
    ManyLabels,
    ManyTargets,
    OneVsRest,
    Regression,
)
from dualsvm._linear.run import LinearSettings
from dualsvm._linear.solve import Start, resume, solve
from dualsvm._problems.answers import Answers
from dualsvm._problems.linear_probability import (
    N_FOLDS,
    calibration_of,
    held_out_values,
    label_calibration,
    rarest_labels,
)
from dualsvm._problems.model import LinearModel
from dualsvm._runtime.containers import csr
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.stopping import MAX_ITER, MAX_TIME

_FOLD_TOLERANCE = 1e-3  # The choice of folds changes the probabilities far more than this.
_SHORT_FOLDS = (
    "LinearSVC's decision function is optimal, but the folds that its probabilities come from "
    "stopped short at {limit}, so those are rough. Raise {limit}."
)
_WITHHELD_INTERCEPT = (
    "LinearSVR penalises the intercept, as scikit-learn's does, and here that spoils the fit: one "
    "with an intercept near {intercept:.3g} has far smaller errors. Set "
    "intercept_scaling={scaling:g}, or standardise X and y (StandardScaler and "
    "TransformedTargetRegressor), or use SVR(kernel='linear'), whose intercept is free."
)

_CLASSIFIER_PARAMETERS = LINEAR_PARAMETERS | {
    "penalty": """{"l2", "l1"}
        The norm of the weights. "l1" sets many of them to exactly 0, and needs the squared
        hinge.""",
    "loss": """{"squared_hinge", "hinge"}
        What a row pays for falling short of the margin: the square of the shortfall, or itself.""",
    "multi_class": """{"ovr", "crammer_singer"}
        "ovr" fits each class against the rest. "crammer_singer" fits all classes in one problem,
        and ignores `loss` and `penalty`.""",
}
_CLASSIFIER_ATTRIBUTES = {
    **CLASSES,
    "coef_": """ndarray of shape (n_functions, n_features)
        The weights. Beyond two classes there is a decision function for each class, with a matrix
        of labels one for each label, and otherwise there is one.""",
    "intercept_": """ndarray of shape (n_functions,)
        The functions' constants. With `fit_intercept=False` it is the number 0.0.""",
    "probA_": """ndarray of shape (n_functions,)
        With `probability=True`, the slopes that turn decision values into log odds.""",
    "probB_": """ndarray of shape (n_functions,)
        The shifts that go with those slopes.""",
    **LINEAR_ATTRIBUTES,
    **ESTIMATORS_ATTRIBUTE,
}
_REGRESSOR_PARAMETERS = LINEAR_PARAMETERS | {
    "loss": """{"epsilon_insensitive", "squared_epsilon_insensitive"}
        What a row pays for its error beyond `epsilon`: that excess, or its square.""",
}
_REGRESSOR_ATTRIBUTES = {
    "coef_": """ndarray of shape (n_features,) or (n_outputs, n_features)
        The weights.""",
    "intercept_": """ndarray of shape (1,) or (n_outputs,)
        The function's constant. With `fit_intercept=False` it is the number 0.0.""",
    **LINEAR_ATTRIBUTES,
    **ESTIMATORS_ATTRIBUTE,
}


@documented(_CLASSIFIER_PARAMETERS, _CLASSIFIER_ATTRIBUTES)
class LinearSVC(ManyOutputs, SVMClassifier, LinearEstimator):
    """Linear support vector classification, as `sklearn.svm.LinearSVC`, with a proof of each fit.

    It suits text, embeddings, and any data with many features, rows or classes. The model is a
    weight vector for each class, and holds no training rows.

    y may be a matrix with a column of 0 and 1 for each label. The labels share the passes over the
    rows, and the predictions are those of `OneVsRestClassifier`.

    {reference}

    See Also
    --------
    SVC : With `kernel="linear"`, the textbook SVM, which has support vectors and a free intercept.
    l1_min_c : The C at which the L1 penalty first allows a weight.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from dualsvm import LinearSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LinearSVC(C=10).fit(X, y)
    >>> model.coef_.shape
    (3, 13)
    >>> model.certificate_.status
    'optimal'
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearEstimator._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "probability": ["boolean"],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        probability: bool = False,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which saves memory after the L1 penalty.

        Returns
        -------
        self : object
            The estimator.
        """
        check_is_fitted(self)
        return self._with_coef(csr(self.coef_))

    def densify(self) -> Self:
        """Hold `coef_` as an array again, after `sparsify`.

        Returns
        -------
        self : object
            The estimator.
        """
        check_is_fitted(self)
        return self._with_coef(self.coef_.toarray("F") if sp.issparse(self.coef_) else self.coef_)

    def _with_coef(self, coef: Any) -> Self:
        self.coef_ = coef
        if hasattr(self, "_model"):
            self._model = replace(self._model, coef=coef)
        return self

    def _fitted_answers(self) -> Answers:
        return super()._fitted_answers()._replace(classes=self.classes_)

    @property
    def _is_joint(self) -> bool:
        return bool(self.multi_class == "crammer_singer")

    @property
    def _form(self) -> LinearForm:
        if self._is_joint:
            return HINGE
        return LinearForm(
            is_hinge=True, is_squared=self.loss == "squared_hinge", is_l1=self.penalty == "l1"
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._form.is_l1 and not self._form.is_squared:
            raise ValueError(
                "Unsupported set of arguments: The combination of penalty='l1' and loss='hinge' "
                f"is not supported, with dual={self.dual} or otherwise. Use loss='squared_hinge' "
                "or penalty='l2'."
            )

    def _pose(
        self, y: Any, n_rows: int, weights: Floats | None
    ) -> tuple[LinearProblems, dict[str, Any]]:
        if has_many_columns(y):
            weights = np.ones(n_rows) if weights is None else weights
            matrix = checked_label_matrix(self, y, n_rows, weights)
            return self._label_problems(matrix, weights), matrix.model_fields()
        y = checked_targets(self, y, n_rows)
        labels = encode_labels(y, weights, self.class_weight, by_pairs=False)
        weights = np.ones(n_rows) if labels.sample_weight is None else labels.sample_weight
        # A row that is left out has no weight, so any class will do for it.
        problems = self._problems_of(np.maximum(labels.codes, 0), weights, labels.class_weight)
        return problems, {"classes": labels.classes, "class_weight": labels.class_weight}

    def _problems_of(
        self, codes: Ints, weights: Floats, class_weight: Floats
    ) -> OneVsRest | CrammerSinger:
        n_classes = len(class_weight)
        if n_classes == 2:
            own = self._binary_cost * class_weight
            return OneVsRest(self._form, codes, weights, own, rest=own, positives=np.array([1]))
        own = float(self.C) * class_weight
        if self._is_joint:
            return CrammerSinger(codes, weights, own)
        rest = np.full(n_classes, float(self.C))
        return OneVsRest(self._form, codes, weights, own, rest, positives=np.arange(n_classes))

    def _label_problems(self, labels: LabelMatrix, weights: Floats) -> ManyLabels:
        costs = self._binary_cost * labels.class_weight[labels.varying]
        return ManyLabels(
            self._form,
            labels.is_present,
            weights,
            own=costs[:, 1],
            rest=costs[:, 0],
            label_ids=labels.varying,
        )

    @property
    def _binary_cost(self) -> float:
        """With two classes, Crammer and Singer's problem is half of the hinge's at twice the C."""
        return 2 * float(self.C) if self._is_joint else float(self.C)

    def _objective_scale(self, problems: LinearProblems) -> float:
        return 0.5 if self._is_joint and not isinstance(problems, CrammerSinger) else 1.0

    def _solve(
        self, task: LinearTask, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Solved:
        """With probabilities, the fit and each fold get an equal share of `max_time`."""
        design = task.design
        problems = task.problems
        assert not isinstance(problems, Regression | ManyTargets)
        if problems.size == 0:  # Every label is constant.
            no_sigmoids = {"prob_a": np.empty(0), "prob_b": np.empty(0)}
            return Solved([], no_sigmoids if self.probability else {})
        if not self.probability:
            return super()._solve(task, settings, pool, starts)
        runs = solve(design, problems, settings.with_share_of_time(1 + N_FOLDS), pool, starts)
        tolerance = max(settings.tol, _FOLD_TOLERANCE)
        fold_settings = replace(
            settings, tol=tolerance, polish=False, observer=None, plan_observer=None
        )
        fold_statuses: set[int] = set()

        def fit_fold(weights: Floats, fold: int) -> Floats:
            # A fold starts from zeros. Any other model has seen the held-out rows, and a fold that
            # stopped early would still remember them.
            own_settings = fold_settings.with_share_of_time(N_FOLDS - fold)
            fold_runs = solve(design, problems._replace(weights=weights), own_settings, pool)
            fold_statuses.update(run.status for run in fold_runs)
            return design.times(np.column_stack([run.answer()[0] for run in fold_runs]))

        generator = np.random.default_rng(settings.seed)
        if isinstance(problems, ManyLabels):
            # All labels have the same folds, so that they can share the passes over the rows.
            is_present = problems.is_present[problems.label_ids]
            values = held_out_values(
                rarest_labels(is_present), problems.weights, generator, fit_fold
            )
            slopes, shifts = label_calibration(values, is_present, problems.weights)
        else:
            values = held_out_values(problems.codes, problems.weights, generator, fit_fold)
            slopes, shifts = calibration_of(values, problems.codes, problems.weights)
        interrupted = [run for run in runs if run.status == MAX_TIME]
        if interrupted:  # They get the time that the folds did not use.
            resume(design, problems, interrupted, settings, pool)
        advice = None
        if fold_statuses & {MAX_ITER, MAX_TIME} and all(run.is_optimal for run in runs):
            limit = "max_time" if MAX_TIME in fold_statuses else "max_iter"
            advice = ConvergenceWarning(_SHORT_FOLDS.format(limit=limit))
        return Solved(runs, {"prob_a": slopes, "prob_b": shifts}, advice)

    def _adopt(self, model: LinearModel) -> Self:
        self._set_or_remove("probA_", model.prob_a)
        self._set_or_remove("probB_", model.prob_b)
        return super()._adopt(model)


@documented(_REGRESSOR_PARAMETERS, _REGRESSOR_ATTRIBUTES)
class LinearSVR(ManyOutputs, SVMRegressor, LinearEstimator):
    """Linear support vector regression, as `sklearn.svm.LinearSVR`, with a proof of each fit.

    With the defaults it minimises the absolute errors, so outlying targets do little harm. The
    penalty applies to the intercept too, so standardise the features and the targets.

    y may have a column for each of many targets. The predictions are those of
    `MultiOutputRegressor`.

    {reference}

    See Also
    --------
    SVR : With `kernel="linear"`, the textbook SVM, which has support vectors and a free intercept.

    Examples
    --------
    >>> from dualsvm import LinearSVR
    >>> X = [[-2], [-1], [0], [1], [2]]
    >>> LinearSVR(C=10).fit(X, [-4, -2, 50, 2, 4]).coef_.round(6).tolist()
    [2.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearEstimator._parameter_constraints,
        "epsilon": [NOT_NEGATIVE],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def _form(self) -> LinearForm:
        return LinearForm(
            is_hinge=False, is_squared=self.loss.startswith("squared"), epsilon=float(self.epsilon)
        )

    def _pose(
        self, y: Any, n_rows: int, weights: Floats | None
    ) -> tuple[LinearProblems, dict[str, Any]]:
        weights = np.ones(n_rows) if weights is None else weights
        if has_many_columns(y):
            matrix = checked_target_matrix(self, y, n_rows)
            problems = ManyTargets(self._form, matrix, weights, float(self.C))
            return problems, {"n_outputs": len(matrix)}
        targets = np.array(checked_targets(self, y, n_rows, np.float64))
        return Regression(self._form, targets, weights, float(self.C)), {}

    def _solve(
        self, task: LinearTask, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Solved:
        solved = super()._solve(task, settings, pool, starts)
        problems = task.problems
        for run in solved.runs:
            regression = (
                problems.alone(run.problem_id) if isinstance(problems, ManyTargets) else problems
            )
            assert isinstance(regression, Regression)
            intercept = withheld_intercept(task.design, regression, run, pool)
            if intercept is not None:
                scaling = 10.0 ** math.ceil(math.log10(max(abs(intercept), 10 * self._constant)))
                message = _WITHHELD_INTERCEPT.format(intercept=intercept, scaling=scaling)
                return solved._replace(advice=UserWarning(message))
        return solved

    def _adopt(self, model: LinearModel) -> Self:
        super()._adopt(model)
        if model.n_outputs is None:
            self.coef_ = model.coef[0]
        return self
