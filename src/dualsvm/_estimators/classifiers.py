"""SVC and NuSVC."""

import time
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if

from dualsvm._backends.problem import Problem
from dualsvm._estimators.base import BaseSVM, Fit
from dualsvm._estimators.inputs import accepts_dask, checked_targets, computed, shape_of
from dualsvm._estimators.labels import Labels, encode_labels
from dualsvm._estimators.parameters import FRACTION, POSITIVE_OR_INFINITE
from dualsvm._problems.assembly import assemble
from dualsvm._problems.formulations import c_classification, largest_nu, nu_classification
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, class_scores, winners
from dualsvm._problems.probability import class_probabilities, fit_sigmoids
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.run import UnboundedError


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

    @accepts_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one model for each pair of classes. A weight of k counts a row k times."""
        started = time.perf_counter()
        given = self._check_input(X, sample_weight)
        y = checked_targets(self, y, shape_of(given.X)[0])
        labels = encode_labels(y, given.weights, self.class_weight)
        given = given._replace(weights=labels.sample_weight)
        problems = [self._problem(*pair) for pair in labels.pairs()]
        try:
            model = self._fit_pairs(self._open(given, started), problems, labels)
        except UnboundedError as error:
            raise _not_separable(labels, error.number) from None
        return self._finish(given, model, classes=labels.classes, class_weight=labels.class_weight)

    def predict(self, X: Any) -> Any:
        """The class with the most votes. A tie goes to the first, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._decide(X, self._classes_from, signs=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        from sklearn.metrics import accuracy_score  # slow to load

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def decision_function(self, X: Any) -> Floats:
        """One value per row with two classes; otherwise one per class ("ovr") or pair ("ovo")."""
        return self._decide(X, self._scores_from)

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

    def _classes_from(self, values: Floats) -> Any:
        order = self._model.label_order
        return self.classes_[winners(values, len(self.classes_), self.break_ties, order)]

    def _scores_from(self, values: Floats) -> Floats:
        if len(self.classes_) == 2:
            return values[:, 0]
        is_by_pair = self.decision_function_shape == "ovo"
        return values if is_by_pair else class_scores(values, len(self.classes_))

    def _probabilities_from(self, values: Floats) -> Floats:
        values = -values if len(self.classes_) == 2 else values
        return class_probabilities(values, self.probA_, self.probB_, len(self.classes_))

    def _problem(self, rows: Ints, signs: Floats, weights: Floats) -> Problem:
        raise NotImplementedError

    def _fit_pairs(self, fit: Fit, problems: list[Problem], labels: Labels) -> Model:
        solutions = self._solve(fit, problems, self._cost)
        model = assemble(
            fit.backend, fit.kernel, fit.shape, problems, solutions, self._cost, labels.codes
        )
        if _wants_probabilities(self):
            weights = (
                np.ones(fit.shape[0]) if labels.sample_weight is None else labels.sample_weight
            )
            solved = problems, solutions, weights, fit.settings, self._generator()
            slopes, shifts = fit_sigmoids(fit.backend, *solved)
            model = replace(model, prob_a=slopes, prob_b=shifts)
        return _flipped_if_binary(model)

    def _generator(self) -> np.random.Generator:
        """None is a fixed seed too: a fit depends on no global state."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state or 0)

    def _unsigned_model(self) -> Model:
        return _flipped_if_binary(self._model)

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

    def _problem(self, rows: Ints, signs: Floats, weights: Floats) -> Problem:
        return c_classification(rows, signs, self._cost * weights)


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

    def _problem(self, rows: Ints, signs: Floats, weights: Floats) -> Problem:
        limit = largest_nu(signs, weights)
        if self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: nu={self.nu:g}, but one pair of classes allows at "
                f"most {limit:.6g}, twice the smaller class's share of their weight. Lower nu, or "
                "use class_weight='balanced'."
            )
        return nu_classification(rows, signs, weights, min(float(self.nu), limit))


def _flipped_if_binary(model: Model) -> Model:
    """A pair's value is positive for its first class, but with only two classes for the second."""
    if len(model.n_support) != 2:
        return model
    coef = None if model.coef is None else -model.coef
    return replace(model, dual_coef=-model.dual_coef, intercept=0.0 - model.intercept, coef=coef)


def _not_separable(labels: Labels, pair: int) -> ValueError:
    first, second = (labels.classes[side[pair]] for side in class_pairs(len(labels.classes)))
    return ValueError(
        f"C=inf asks for a hard margin, but classes {first} and {second} are not separable with "
        "this kernel, as far as float64 can tell. Use a finite C."
    )
