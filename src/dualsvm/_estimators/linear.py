"""LinearSVC, LinearSVR and l1_min_c."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from dualsvm._estimators.inputs import checked_targets, computed
from dualsvm._estimators.labels import encode_labels
from dualsvm._estimators.linear_base import BaseLinear, Task, Training
from dualsvm._estimators.parameters import Interval, StrOptions, check_arguments
from dualsvm._linear.intercept import withheld_intercept
from dualsvm._linear.problem import (
    HINGE,
    CrammerSinger,
    LinearForm,
    LinearProblems,
    OneVsRest,
    Regression,
)
from dualsvm._linear.run import LinearSettings
from dualsvm._linear.solve import Start, resume, solve
from dualsvm._problems.linear_probability import N_FOLDS, calibration_of, held_out_values
from dualsvm._problems.model import LinearModel
from dualsvm._problems.probabilities import softmax_probabilities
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


def _offers_probabilities(estimator: "LinearSVC") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class LinearSVC(ClassifierMixin, BaseLinear):
    """Linear support vector classification, as `sklearn.svm.LinearSVC`, with a certificate.

    `tol` bounds the relative duality gap. `dual` has no effect: the data choose the method.

    The other parameters and the fitted attributes are scikit-learn's, with `probability`,
    `n_jobs`, `warm_start` and `max_time`, and `certificate_` and `history_`. docs/linear.md
    describes them all.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseLinear._parameter_constraints,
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
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def decision_function(self, X: Any) -> Floats:
        """One value per row with two classes, and otherwise one per class."""
        return self._decide(X, _decisions_from)

    def predict(self, X: Any) -> Any:
        """The class with the largest decision value."""
        return self._decide(X, self._predictions_from)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        from sklearn.metrics import accuracy_score  # It is slow to import.

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. The most probable class can differ from `predict`'s."""
        if not hasattr(self, "probA_"):
            check_is_fitted(self)
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._decide(X, self._probabilities_from)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which saves memory after the L1 penalty."""
        check_is_fitted(self)
        return self._with_coef(csr(self.coef_))

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self)
        return self._with_coef(self.coef_.toarray("F") if sp.issparse(self.coef_) else self.coef_)

    def _with_coef(self, coef: Any) -> Self:
        self.coef_ = coef
        if hasattr(self, "_model"):
            self._model = replace(self._model, coef=coef)
        return self

    def _predictions_from(self, values: Floats) -> Any:
        if values.shape[1] == 1:
            return self.classes_.take((values[:, 0] > 0).astype(np.intp))
        return self.classes_.take(values.argmax(axis=1))

    def _probabilities_from(self, values: Floats) -> Floats:
        return softmax_probabilities(values, self.probA_, self.probB_)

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
        y = checked_targets(self, y, n_rows)
        labels = encode_labels(y, weights, self.class_weight, by_pairs=False)
        weights = np.ones(n_rows) if labels.sample_weight is None else labels.sample_weight
        problems = self._problems_of(np.maximum(labels.codes, 0), weights, labels.class_weight)
        return problems, {"classes": labels.classes, "class_weight": labels.class_weight}

    def _problems_of(
        self, codes: Ints, weights: Floats, class_weight: Floats
    ) -> OneVsRest | CrammerSinger:
        n_classes = len(class_weight)
        own = float(self.C) * class_weight
        if n_classes == 2:
            if self._is_joint:
                own = 2 * own  # Crammer and Singer's problem is half of the hinge's at twice the C.
            return OneVsRest(self._form, codes, weights, own, rest=own, positives=np.array([1]))
        if self._is_joint:
            return CrammerSinger(codes, weights, own)
        rest = np.full(n_classes, float(self.C))
        return OneVsRest(self._form, codes, weights, own, rest, positives=np.arange(n_classes))

    def _ws(self, functions: Floats) -> list[Floats]:
        if self._is_joint and functions.shape[1] > 1:
            return [np.ascontiguousarray(functions)]
        return super()._ws(functions)

    def _objective_scale(self, n_functions: int) -> float:
        return 0.5 if self._is_joint and n_functions == 1 else 1.0

    def _train(
        self, task: Task, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Training:
        """With probabilities, the fit and each fold get an equal share of `max_time`."""
        design = task.design
        problems = task.problems
        if not self.probability or isinstance(problems, Regression):
            return super()._train(task, settings, pool, starts)
        runs = solve(design, problems, settings.with_share_of_time(1 + N_FOLDS), pool, starts)
        tolerance = max(settings.tol, _FOLD_TOLERANCE)
        fold_settings = replace(settings, tol=tolerance, polish=False, observer=None)
        fold_statuses: set[int] = set()

        def fit_fold(weights: Floats, fold: int) -> Floats:
            # A fold starts from zeros. Any other model has seen the held-out rows, and a fold that
            # stopped early would still remember them.
            own_settings = fold_settings.with_share_of_time(N_FOLDS - fold)
            fold_runs = solve(design, problems._replace(weights=weights), own_settings, pool)
            fold_statuses.update(run.status for run in fold_runs)
            return design.times(np.column_stack([run.answer()[0] for run in fold_runs]))

        generator = np.random.default_rng(settings.seed)
        values = held_out_values(problems.codes, problems.weights, generator, fit_fold)
        slopes, shifts = calibration_of(values, problems.codes, problems.weights)
        if interrupted := [run for run in runs if run.status == MAX_TIME]:
            resume(design, problems, interrupted, settings, pool)
        advice = None
        if fold_statuses & {MAX_ITER, MAX_TIME} and all(run.is_optimal for run in runs):
            limit = "max_time" if MAX_TIME in fold_statuses else "max_iter"
            advice = ConvergenceWarning(_SHORT_FOLDS.format(limit=limit))
        return Training(runs, {"prob_a": slopes, "prob_b": shifts}, advice)

    def _adopt(self, model: LinearModel) -> Self:
        self.classes_: Any = model.classes
        if model.prob_a is None or model.prob_b is None:
            self.__dict__.pop("probA_", None)
            self.__dict__.pop("probB_", None)
        else:
            self.probA_ = model.prob_a
            self.probB_ = model.prob_b
        return super()._adopt(model)


class LinearSVR(RegressorMixin, BaseLinear):
    """Linear support vector regression, as `sklearn.svm.LinearSVR`, with a certificate.

    `tol` bounds the relative duality gap. `dual` has no effect: the data choose the method.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `warm_start`
    and `max_time`, and `certificate_` and `history_`. docs/linear.md describes them all.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseLinear._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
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
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def predict(self, X: Any) -> Floats:
        """X · `coef_` + `intercept_`."""
        return self._decide(X, _decisions_from)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance that `predict` explains."""
        from sklearn.metrics import r2_score  # It is slow to import.

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    @property
    def _form(self) -> LinearForm:
        return LinearForm(
            is_hinge=False, is_squared=self.loss.startswith("squared"), epsilon=float(self.epsilon)
        )

    def _pose(
        self, y: Any, n_rows: int, weights: Floats | None
    ) -> tuple[LinearProblems, dict[str, Any]]:
        targets = np.array(checked_targets(self, y, n_rows, np.float64))
        weights = np.ones(n_rows) if weights is None else weights
        return Regression(self._form, targets, weights, float(self.C)), {}

    def _train(
        self, task: Task, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Training:
        assert isinstance(task.problems, Regression)
        training = super()._train(task, settings, pool, starts)
        intercept = withheld_intercept(task.design, task.problems, training.runs[0], pool)
        if intercept is None:
            return training
        scaling = 10.0 ** math.ceil(math.log10(max(abs(intercept), 10 * self._constant)))
        message = _WITHHELD_INTERCEPT.format(intercept=intercept, scaling=scaling)
        return training._replace(advice=UserWarning(message))

    def _adopt(self, model: LinearModel) -> Self:
        super()._adopt(model)
        self.coef_ = model.coef[0]
        return self


def _decisions_from(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values


_L1_MIN_C = {
    "X": ["array-like", "sparse matrix"],
    "y": ["array-like"],
    "loss": [StrOptions({"squared_hinge", "log"})],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
}


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C at and below which the L1 penalty leaves every weight at 0, as in scikit-learn.

    Parameters
    ----------
    X, y : the training data. Class and sample weights are taken to be 1.
    loss : "squared_hinge" for LinearSVC, or "log" for logistic regression.
    fit_intercept, intercept_scaling : as the model will have them.
    """
    from sklearn.preprocessing import LabelBinarizer

    check_arguments("l1_min_c", _L1_MIN_C, locals())
    X = check_array(X, accept_sparse=["csr", "csc"], dtype=np.float64, input_name="X")
    check_consistent_length(X, y)
    signs = LabelBinarizer(neg_label=-1).fit_transform(y)
    constant = intercept_scaling if fit_intercept else 0.0
    steepest = max(np.abs(X.T @ signs).max(), constant * np.abs(signs.sum(axis=0)).max())
    if not steepest:
        raise ValueError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this "
            "data, because each column sums to the same in a class as in the rest."
        )
    # At f = 0 the squared hinge has a slope of 2, and the logistic loss of 1/2.
    return float(1 / (steepest * (2 if loss == "squared_hinge" else 0.5)))
