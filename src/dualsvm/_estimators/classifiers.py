"""SVC and NuSVC."""

import time
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from dualsvm._estimators.base import BaseSVM, Fit
from dualsvm._estimators.inputs import accepts_dask, checked_targets, computed, shape_of
from dualsvm._estimators.labels import Labels, encode_labels
from dualsvm._estimators.parameters import FRACTION, POSITIVE_OR_INFINITE, Hidden, StrOptions
from dualsvm._problems.answers import Answers
from dualsvm._problems.calibration import deal_folds, draw_sample, fit_sigmoids
from dualsvm._problems.decoding import model_of
from dualsvm._problems.formulations import Examples, c_classification, nu_classification
from dualsvm._problems.model import Model
from dualsvm._problems.one_against_one import ClassPairs, PairProblems
from dualsvm._problems.probabilities import model_probabilities
from dualsvm._qp.problems import Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.solutions import Solutions


def _wants_probabilities(estimator: "BaseSVC") -> bool:
    return bool(estimator.probability) and estimator.probability != "deprecated"


def _offers_probabilities(estimator: "BaseSVC") -> bool:
    if not _wants_probabilities(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        # scikit-learn's own default, which arrives with parameters copied from its estimator.
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _fits_power = True  # `dualsvm-train` turns it off, since LIBSVM's model file cannot hold it.

    @accepts_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one model for each pair of classes. A weight of k counts a row k times."""
        started = time.perf_counter()
        given = self._check_input(X, sample_weight)
        y = checked_targets(self, y, shape_of(given.X)[0])
        labels = encode_labels(y, given.weights, self.class_weight)
        given = given._replace(weights=labels.sample_weight)
        pairs = self._pairs(labels, np.arange(len(y)))
        fit, problems = (
            self._open(given, started, labels.codes),
            PairProblems(pairs, self._formulate),
        )
        solutions = self._solve(fit, problems, self._cost, labels.classes)
        model = model_of(fit.backend, fit.kernel, fit.shape, problems, solutions, self._cost, pairs)
        if _wants_probabilities(self):
            weights = np.ones(len(y)) if given.weights is None else given.weights
            model = self._with_probabilities(model, fit, pairs, problems, solutions, weights)
        return self._finish(given, model, classes=labels.classes, class_weight=labels.class_weight)

    def predict(self, X: Any) -> Any:
        """The class with the most votes. A tie goes to the first, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._decide(X, self._predictions_from, signs=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        from sklearn.metrics import accuracy_score  # slow to load

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def decision_function(self, X: Any) -> Floats:
        """One value per row with two classes; otherwise one per class ("ovr") or pair ("ovo")."""
        return self._decide(X, self._decisions_from)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. The most probable class can differ from `predict`'s."""
        if self._fitted().prob_a is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._decide(X, self._probabilities_from)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _answers(self, classes: Any = None, label_order: Ints | None = None) -> Answers:
        return Answers(classes, self.break_ties, self.decision_function_shape == "ovo", label_order)

    def _probabilities_from(self, values: Floats) -> Floats:
        return model_probabilities(self._model, values)

    def _with_probabilities(
        self,
        model: Model,
        fit: Fit,
        pairs: ClassPairs,
        problems: PairProblems,
        solutions: Solutions,
        weights: Floats,
    ) -> Model:
        generator = self._generator()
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
        """`labels` are those of these rows."""
        weights, used = labels.class_weight[labels.codes], labels.codes >= 0
        if labels.sample_weight is not None:
            weights = weights * labels.sample_weight
        return ClassPairs(rows[used], labels.codes[used], weights[used])

    def _generator(self) -> np.random.Generator:
        """None is a fixed seed too: a fit depends on no global state."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state or 0)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.classes_: Any = model.classes
        unweighted = np.ones(len(model.n_support))
        self.class_weight_ = unweighted if model.class_weight is None else model.class_weight
        uncounted = np.zeros(len(model.intercept), np.int32)
        self.n_iter_ = uncounted if model.n_iter is None else model.n_iter
        self.probA_ = np.empty(0) if model.prob_a is None else model.prob_a
        self.probB_ = np.empty(0) if model.prob_b is None else model.prob_b
        return self


class SVC(BaseSVC):
    """Support vector classification, as `sklearn.svm.SVC`, with a certificate.

    `C` is the price of a margin error, and may be `inf` for the hard margin.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `device`,
    `warm_start`, `max_time` and `checkpoint`, and `certificate_`, `alpha_`, `margin_`, `gamma_`
    and `history_`. docs/api.md describes them all.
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


class NuSVC(BaseSVC):
    """Support vector classification, as `sklearn.svm.NuSVC`, with a certificate.

    At most a share `nu` of the rows are margin errors, and at least that share support vectors.

    The other parameters and the fitted attributes are scikit-learn's, with `n_jobs`, `device`,
    `warm_start`, `max_time` and `checkpoint`, and `certificate_`, `alpha_`, `margin_`, `gamma_`
    and `history_`. docs/api.md describes them all.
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
        if self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: nu={self.nu:g}, but one pair of classes allows at "
                f"most {limit:.6g}, twice the smaller class's share of their weight. Lower nu, or "
                "use class_weight='balanced'."
            )
        return pairs

    def _formulate(self, examples: Examples) -> Problems:
        return nu_classification(examples, float(self.nu))
