"""What all the estimators share, whether they have a kernel or are linear."""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.advice import warn_if_short
from dualsvm._estimators.inputs import computed, is_dask
from dualsvm._estimators.notebook import NotebookDisplay
from dualsvm._estimators.parameters import check_parameter, check_parameters
from dualsvm._problems.answers import Answers
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.outputs import require_one_output
from dualsvm._problems.probabilities import model_probabilities
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats
from dualsvm._stored import upgraded_estimator

NO_STEP_LIMIT = 2**62

# It takes decision values of shape (n_rows, n_functions), and returns an answer for each row.
Reader = Callable[[Floats], Any]

# scikit-learn would read them from the signature twice in each `clone`, which slows RFE.
_parameter_names: WeakKeyDictionary[type, list[str]] = WeakKeyDictionary()


class Trained(NamedTuple):
    """What training gives."""

    model: Model | LinearModel
    advice: Warning | None = None  # It is about a model that is optimal, but may disappoint.


class SVMEstimator(NotebookDisplay, BaseEstimator):
    """The base of every estimator. Its model may come from a fit or from a file.

    A subclass provides `_train`, `_fitted`, `_fitted_answers` and `_read_values`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]]
    _takes_many_outputs: ClassVar[bool] = False

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__`, untouched, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the estimator's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of a kernel that is itself an estimator.

        Returns
        -------
        params : dict
            The values, by name.
        """
        if deep or type(self) not in _parameter_names:
            parameters: dict[str, Any] = super().get_params(deep)
            if not deep:
                _parameter_names[type(self)] = list(parameters)
            return parameters
        return {name: getattr(self, name) for name in _parameter_names[type(self)]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_estimator(type(self), state))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and prove in `certificate_` how near the optimum it is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, which may also be a Dask collection. With `kernel="precomputed"` it
            is their kernel matrix, of shape (n_samples, n_samples). It is never written to.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels, or the targets of a regression. SVR, NuSVR and LinearSVR also take a
            column for each target. SVC and LinearSVC also take a matrix, dense or sparse, with a
            column of 0 and 1 for each label. Each column is then fitted as if it were alone.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts a row k times, and 0 leaves it out.

        Returns
        -------
        self : object
            The fitted estimator. A fit that fails or is interrupted leaves the earlier model.

        Warns
        -----
        ConvergenceWarning
            If the fit stopped short of `tol`. The model still predicts.
        """
        return self._fit(X, y, sample_weight)

    def shapley_values(self, X_new: Any, background: Any) -> Floats:
        """Share each decision value out among the features, exactly.

        The model must be linear, or have the kernel "linear", "rbf", "laplacian" or "chi2".

        Parameters
        ----------
        X_new : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to explain.
        background : array-like or sparse matrix of shape (n_background, n_features)
            The rows to compare them with, such as 100 training rows taken at random.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features)
            A row's values add up to its decision value minus the background's mean one. Beyond two
            classes, that is the value of the predicted class against the runner-up.

        Examples
        --------
        >>> from dualsvm import SVC
        >>> X = [[0.0, 5.0], [2.0, 5.0]]
        >>> model = SVC(kernel="linear").fit(X, [0, 1])
        >>> model.shapley_values([[3.0, 5.0]], background=X).round(6).tolist()
        [[2.0, 0.0]]
        """
        from dualsvm._explain.shapley import shapley_array  # It needs pandas, which is slow.

        require_one_output(self._fitted(), "shapley_values")
        X_new, background = computed(X_new, background)
        return shapley_array(self, X_new, background)

    def _train(self, X: Any, y: Any, sample_weight: Any, started: float) -> Trained:
        """Check the input and solve. `max_time` counts from `started`, a `time.perf_counter`."""
        raise NotImplementedError

    def _fitted(self) -> Any:
        """The model. Raises NotFittedError if there is none."""
        raise NotImplementedError

    def _fitted_answers(self) -> Answers:
        """How to read the model's decision values. Raises NotFittedError if there is no model."""
        raise NotImplementedError

    def _read_values(self, X: Any, read: Reader, signs_only: bool) -> Any:
        """`_decide`, for rows that are in this process."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        """Every public `fit` calls this directly, so that warnings point at the user's line."""
        model, advice = self._train(X, y, sample_weight, time.perf_counter())
        self._adopt(model)
        assert model.certificate is not None
        warn_if_short(type(self).__name__, model.certificate, self.tol, stacklevel=3)
        if advice is not None:
            warnings.warn(advice, stacklevel=3)
        return self

    def _adopt(self, model: Any) -> Self:
        """Become the fitted estimator of this model. Subclasses add their own attributes."""
        self._model = model
        self.certificate_ = model.certificate
        # Rows that only a kernel function understands have no features.
        self._set_or_remove("n_features_in_", model.shape_fit[1] or None)
        self._set_or_remove("feature_names_in_", model.feature_names)
        self._set_or_remove("classes_", model.classes)
        return self

    def _set_or_remove(self, name: str, value: Any) -> None:
        """Set a fitted attribute, or if the value is None, remove what an earlier fit left."""
        if value is None:
            self.__dict__.pop(name, None)
        else:
            setattr(self, name, value)

    def _decide(self, X: Any, read: Reader, signs_only: bool = False) -> Any:
        """Apply `read` to X's decision values. With `signs_only`, it needs only their signs."""
        if is_dask(X):
            from dualsvm._estimators.on_dask import lazy_answers  # Dask is optional.

            return lazy_answers(self, self._fitted(), X, read)
        return self._read_values(X, read, signs_only)

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _pool(self) -> ThreadPool:
        check_parameter(self, "n_jobs")  # It may have been set since the fit.
        return ThreadPool(thread_count(self.n_jobs))

    def _deadline(self, started: float) -> float:
        return math.inf if self.max_time is None else started + float(self.max_time)

    def _max_steps(self) -> int:
        return NO_STEP_LIMIT if self.max_iter == -1 else int(self.max_iter)

    def _seed(self) -> int:
        """`random_state=None` is a fixed seed too, so that a fit depends on no global state."""
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return 0 if self.random_state is None else int(self.random_state)


def _offers_probabilities(estimator: "SVMClassifier") -> bool:
    if not estimator._wants_probabilities:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVMClassifier(ClassifierMixin, SVMEstimator):
    """The methods of every classifier."""

    def predict(self, X: Any) -> Any:
        """Predict the class of each row.

        SVC and NuSVC take the class that wins the most pairs. A tie goes to the first class,
        unless `break_ties` is set. LinearSVC takes the class with the largest decision value.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A precomputed kernel has a column for each training row. A Dask collection
            gives a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels from `classes_`. After a fit to a matrix of labels it is such a matrix, dense,
            with a 1 wherever the decision value is positive.
        """
        answers = self._fitted_answers()
        answers.check_tie_rule()
        return self._decide(X, answers.predictions, signs_only=True)

    def decision_function(self, X: Any) -> Floats:
        """Compute the decision values of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        values : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes there is one value, which is positive for `classes_[1]`. With more
            there is a score for each class. With `decision_function_shape="ovo"` there is a value
            for each pair instead, which is positive for the pair's first class. After a fit to a
            matrix of labels there is a value for each label.
        """
        return self._decide(X, self._fitted_answers().decisions)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class. It needs `probability=True` at `fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. The most probable class can differ from that of `predict`.
            After a fit to a matrix of labels, each column is the probability that a label is
            present, so a row need not sum to 1.
        """
        check_is_fitted(self, "_model")
        if self._model.prob_a is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._decide(X, partial(model_probabilities, self._model))

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        score : float
            The share of the rows that are predicted correctly, in all their labels.
        """
        from sklearn.metrics import accuracy_score  # It is slow to import.

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @property
    def _wants_probabilities(self) -> bool:
        # "deprecated" is scikit-learn's default, which comes with parameters copied from its SVC.
        return bool(self.probability) and self.probability != "deprecated"


class SVMRegressor(RegressorMixin, SVMEstimator):
    """The methods of every regressor."""

    def predict(self, X: Any) -> Floats:
        """Evaluate the fitted function at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A precomputed kernel has a column for each training row. A Dask collection
            gives a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted targets.
        """
        return self._decide(X, self._fitted_answers().predictions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the R² of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        score : float
            The share of the variance of y that the predictions explain. It is 1 at best. With
            many outputs it is the mean over them.
        """
        from sklearn.metrics import r2_score  # It is slow to import.

        y, predicted, sample_weight = computed(y, self.predict(X), sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))
