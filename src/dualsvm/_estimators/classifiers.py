"""SVC and NuSVC."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np

from dualsvm._backends.protocol import Workload
from dualsvm._estimators.base import SVMClassifier
from dualsvm._estimators.constraints import Hidden, StrOptions
from dualsvm._estimators.docstrings import CLASSES, KERNEL_ATTRIBUTES, KERNEL_PARAMETERS, documented
from dualsvm._estimators.inputs import TrainingData, checked_targets, shape_of
from dualsvm._estimators.kernel_base import Fit, KernelEstimator
from dualsvm._estimators.labels import Labels, encode_labels
from dualsvm._estimators.many_outputs import (
    ESTIMATORS_ATTRIBUTE,
    LabelMatrix,
    ManyOutputs,
    checked_label_matrix,
    has_many_columns,
)
from dualsvm._estimators.parameters import FRACTION, KERNEL_CONSTRAINTS, POSITIVE_OR_INFINITE
from dualsvm._problems.calibration import (
    N_FOLDS,
    deal_folds,
    draw_sample,
    fit_label_sigmoids,
    fit_sigmoids,
)
from dualsvm._problems.decoding import model_of, model_without_functions
from dualsvm._problems.formulations import Examples, c_classification, nu_classification
from dualsvm._problems.model import Model
from dualsvm._problems.one_against_one import ClassPairs, PairProblems
from dualsvm._problems.outputs import OutputProblems, with_constant_labels
from dualsvm._qp.problems import Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.solutions import Solutions

_ATTRIBUTES = {
    **CLASSES,
    **KERNEL_ATTRIBUTES,
    "class_weight_": """ndarray of shape (n_classes,) or (n_labels, 2)
        Each class's factor of C, or for each label, that of its absence and its presence.""",
    "probA_": """ndarray of shape (n_functions,)
        The slopes of the sigmoids behind `predict_proba`. Without probabilities it is empty.""",
    "probB_": """ndarray of shape (n_functions,)
        The shifts of those sigmoids.""",
}
_NU = {
    "nu": """float
        In (0, 1]. At most this share of the rows are margin errors, and at least this share are
        support vectors. It may be up to twice the smaller class's share of each pair.""",
}


class BaseSVC(SVMClassifier, KernelEstimator):
    """A kernel classifier solves one problem for each pair of classes."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KERNEL_CONSTRAINTS,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _fits_power = True  # `dualsvm-train` turns it off, since LIBSVM's model file cannot hold it.

    @property
    def _n_fits(self) -> int:
        """How often each problem is solved, counting the folds of its probabilities."""
        return 1 + N_FOLDS if self._wants_probabilities else 1

    def _fit_model(self, data: TrainingData, y: Any, started: float) -> Model:
        if self._takes_many_outputs and has_many_columns(y):
            return self._fit_label_matrix(data, y, started)
        y = checked_targets(self, y, shape_of(data.X)[0])
        labels = encode_labels(y, data.weights, self.class_weight)
        pairs = self._pairs(labels, np.arange(len(y)))
        data = data._replace(weights=labels.sample_weight)
        fit = self._open(data, started, Workload(labels.codes, uses=self._n_fits))
        problems = PairProblems(pairs, self._formulate)
        solutions = self._solve(fit, problems, self._cost, labels.classes)
        model = model_of(fit.backend, fit.kernel, fit.shape, problems, solutions, self._cost, pairs)
        model = model.with_fields(
            classes=labels.classes,
            class_weight=labels.class_weight,
            sample_weight=labels.sample_weight,
        )
        if self._wants_probabilities:
            return self._with_probabilities(model, fit, pairs, problems, solutions)
        return model

    def _fit_label_matrix(self, data: TrainingData, y: Any, started: float) -> Model:
        n_rows = shape_of(data.X)[0]
        weights = np.ones(n_rows) if data.weights is None else data.weights
        labels = checked_label_matrix(self, y, n_rows, weights)
        n_problems = max(1, len(labels.varying))
        workload = Workload(uses=n_problems * self._n_fits, n_outputs=n_problems)
        fit = self._open(data, started, workload)
        if len(labels.varying):
            model = self._solve_labels(fit, labels, weights)
        else:
            model = model_without_functions(fit.backend, fit.kernel, fit.shape)
            if self._wants_probabilities:
                model = replace(model, prob_a=np.empty(0), prob_b=np.empty(0))
        model = with_constant_labels(model, labels.constants)
        return replace(model, sample_weight=data.weights, **labels.model_fields())

    def _solve_labels(self, fit: Fit, labels: LabelMatrix, weights: Floats) -> Model:
        """A model with a function for each label that varies."""
        rows = np.flatnonzero(weights)
        varying = labels.varying

        def examples_of(problem_id: int) -> Examples:
            is_present = labels.is_present[varying[problem_id], rows]
            absent_weight, present_weight = labels.class_weight[varying[problem_id]]
            signs = np.where(is_present, 1.0, -1.0)
            class_weights = np.where(is_present, present_weight, absent_weight)
            return Examples.of_one(rows, signs, class_weights * weights[rows])

        problems = OutputProblems(rows, len(varying), examples_of, self._formulate)
        solutions = self._solve(fit, problems, self._cost, outputs=varying)
        model = model_of(fit.backend, fit.kernel, fit.shape, problems, solutions, self._cost)
        if not self._wants_probabilities:
            return model
        slopes, shifts = fit_label_sigmoids(
            fit.backend, problems, solutions, fit.settings, weights, self._seed()
        )
        return replace(model, prob_a=slopes, prob_b=shifts)

    def _with_probabilities(
        self,
        model: Model,
        fit: Fit,
        pairs: ClassPairs,
        problems: PairProblems,
        solutions: Solutions,
    ) -> Model:
        weights = np.ones(fit.shape[0]) if model.sample_weight is None else model.sample_weight
        generator = np.random.default_rng(self._seed())
        folds = deal_folds(pairs, weights, generator)
        needs_power = self._fits_power and len(pairs.sizes) > 2
        sample = draw_sample(folds, generator) if needs_power else None
        slopes, shifts = fit_sigmoids(
            fit.backend, pairs, problems, solutions, fit.settings, folds, sample
        )
        model = replace(model, prob_a=slopes, prob_b=shifts)
        if sample is None:
            return model
        return replace(model, prob_power=sample.fit_power(model, fit.backend, self.device))

    def _pairs(self, labels: Labels, rows: Ints) -> ClassPairs:
        """The pairs of classes among these rows, whose labels are `labels`."""
        weights = labels.class_weight[labels.codes]
        if labels.sample_weight is not None:
            weights = weights * labels.sample_weight
        is_used = labels.codes >= 0
        return ClassPairs(rows[is_used], labels.codes[is_used], weights[is_used])

    def _adopt(self, model: Model) -> Self:
        """A model from a LIBSVM file has neither class weights nor counts of steps."""
        super()._adopt(model)
        self.class_weight_ = model.class_weight
        if model.class_weight is None:
            self.class_weight_ = np.ones(len(model.n_support))
        self.n_iter_ = model.n_iter
        if model.n_iter is None:
            self.n_iter_ = np.zeros(model.n_functions, np.int32)
        self.probA_ = np.empty(0) if model.prob_a is None else model.prob_a
        self.probB_ = np.empty(0) if model.prob_b is None else model.prob_b
        return self


@documented(KERNEL_PARAMETERS, _ATTRIBUTES | ESTIMATORS_ATTRIBUTE)
class SVC(ManyOutputs, BaseSVC):
    """Support vector classification, as `sklearn.svm.SVC`, with a proof of each fit.

    It finds the boundary with the widest margin between two classes, and pays `C` for each unit by
    which a row falls short of the margin. With more classes it does so for each pair, and the pairs
    vote. Scale the features first, for example with `StandardScaler`.

    y may be a matrix with a column of 0 and 1 for each label. The labels share kernel values and
    support vectors, and the predictions are those of `OneVsRestClassifier`.

    {reference}

    See Also
    --------
    NuSVC : The same, with a limit on the share of errors in place of C.
    LinearSVC : A linear classifier for text and for very many rows or classes.
    SVCCV : This classifier, with C and gamma chosen by cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualsvm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=2).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    >>> model.certificate_.status
    'optimal'
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVC._parameter_constraints,
        "C": [POSITIVE_OR_INFINITE],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
        max_time: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _formulate(self, examples: Examples) -> Problems:
        return c_classification(examples, self._cost)


@documented(KERNEL_PARAMETERS | _NU, _ATTRIBUTES)
class NuSVC(BaseSVC):
    """Support vector classification, as `sklearn.svm.NuSVC`, with a proof of each fit.

    It is `SVC` with another parameter: `nu` limits the share of the rows that fall short of the
    margin, and the C that achieves this is solved for.

    {reference}

    See Also
    --------
    SVC : The same, with a cost for each error in place of nu.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from dualsvm import NuSVC
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = NuSVC(nu=0.3).fit(X, y)
    >>> len(model.support_) >= 0.3 * len(X)
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVC._parameter_constraints,
        "nu": [FRACTION],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
        max_time: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _pairs(self, labels: Labels, rows: Ints) -> ClassPairs:
        pairs = super()._pairs(labels, rows)
        totals = ragged.sums(pairs.weights, pairs.class_starts)
        limit = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > limit * (1 + 1e-12):  # The margin is for round-off.
            raise ValueError(
                f"specified nu is infeasible: nu={self.nu:g}, but one pair of classes allows at "
                f"most {limit:.6g}, twice the smaller class's share of their weight. Lower nu, or "
                "use class_weight='balanced'."
            )
        return pairs

    def _formulate(self, examples: Examples) -> Problems:
        return nu_classification(examples, float(self.nu))
