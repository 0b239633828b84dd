"""What every fitted estimator offers: attributes, decision values, tables and export."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualsvm._backends.cuda import device as devices
from dualsvm._estimators.inputs import checked_rows, computed, is_dask
from dualsvm._estimators.parameters import check_parameters
from dualsvm._estimators.width import at_one_width
from dualsvm._problems.answers import Answers
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import CONVERGED

if TYPE_CHECKING:
    import pandas as pd


class FittedSVM(BaseEstimator):
    """The model may come from a fit or from a file."""

    _model: Model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _adopt(self, model: Model) -> Self:
        """Become a fitted estimator."""
        self._model = model
        self.support_, self.support_vectors_ = model.support, model.vectors
        self.n_support_, self.intercept_ = model.n_support, model.intercept
        is_sparse = sp.issparse(model.vectors)
        self.dual_coef_ = type(model.vectors)(model.dual_coef) if is_sparse else model.dual_coef
        self.shape_fit_, self.gamma_ = model.shape_fit, model.kernel.gamma
        self._gamma = self.gamma_  # private in scikit-learn, but programs read it
        self.certificate_ = model.certificate
        self.fit_status_ = int(
            model.certificate is not None and model.certificate.status not in CONVERGED
        )
        self.n_iter_: Any = 0 if model.n_iter is None else int(model.n_iter[0])
        for name in ("n_features_in_", "feature_names_in_", "agreement_"):
            self.__dict__.pop(name, None)
        if model.agreement is not None:
            self.agreement_ = model.agreement
        if model.shape_fit[1]:
            self.n_features_in_ = model.shape_fit[1]
        if model.feature_names is not None:
            self.feature_names_in_ = model.feature_names
        return self

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model

    def _pool(self) -> ThreadPool:
        return ThreadPool(thread_count(self.n_jobs))

    def _decide(self, X: Any, read: Callable[[Floats], Any], signs: bool = False) -> Any:
        """`read` the answer off X's decision values, which have a column for each function."""
        if is_dask(X):
            from dualsvm._estimators.on_dask import lazy_answers

            return lazy_answers(self, self._fitted(), X, read)
        device = self._predicting_device()
        model, X = self._model_and_rows(X, device)
        memory = cache_bytes(self.cache_size)
        return decider_of(model).read_in_pieces(X, read, memory, self._pool(), device, signs)

    def _answers(self, classes: Any = None, label_order: Ints | None = None) -> Answers:
        return Answers()

    def _predictions_from(self, values: Floats) -> Any:
        return self._answers(self._model.classes, self._model.label_order).predictions(values)

    def _decisions_from(self, values: Floats) -> Floats:
        return self._answers(self._model.classes, self._model.label_order).decisions(values)

    def _predicting_device(self) -> str:
        """A model that was pickled on a GPU must still predict where there is none."""
        if self.device not in ("cpu", "cuda"):  # it was set after the fit
            check_parameters(self)
        if self.device == "cuda" and getattr(self, "_came_from_gpu", False):
            try:
                devices.open_device()
            except devices.NoDeviceError:
                warnings.warn(
                    "This model was pickled with device='cuda', and no GPU can be used here, so it "
                    "predicts on the CPU. Call set_params(device='cpu') to silence this.",
                    stacklevel=4,
                )
                return "cpu"
        return str(self.device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("device") == "cuda" and "_model" in state:
            self._came_from_gpu = True

    def _model_and_rows(self, X: Any, device: str = "cpu") -> tuple[Model, Matrix]:
        model = self._fitted()
        estimator, X = at_one_width(self, model, X) if model.open_width else (self, X)
        return estimator._model, checked_rows(estimator, X, reset=False, device=device)

    @property
    def coef_(self) -> Matrix:
        """w for each decision function. Only the linear kernel has it."""
        if not self._fitted().kernel.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef: Matrix = decider_of(self._model).coef.copy()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def alpha_(self) -> Matrix:
        """A multiplier per training row; a sparse row of them per pair beyond two classes."""
        model = self._fitted()
        weights = decider_of(model).weights.tocoo()
        values = weights.data if model.epsilon is not None else np.abs(weights.data)
        shape = len(model.intercept), model.shape_fit[0]
        alpha = sp.csr_array((values, (weights.col, model.support[weights.row])), shape=shape)
        return alpha.toarray()[0] if shape[0] == 1 else alpha

    @property
    def margin_(self) -> float | Floats:
        """1/|w| in feature space, which is half the band's width; one per pair of classes."""
        squared_norm = self._fitted().squared_norm
        if squared_norm is None:
            raise AttributeError("margin_ is not known after compress or load_libsvm_model")
        with np.errstate(divide="ignore"):
            margins = 1 / np.sqrt(np.maximum(squared_norm, 0))
        return float(margins[0]) if len(margins) == 1 else margins

    @property
    def history_(self) -> "pd.DataFrame":
        """Steps, seconds, dual objective and violation after each round, or each step if tiny."""
        from dualsvm._explain.diagnosis import history_table

        return history_table(self._fitted())

    def diagnose(self, X: Any, y: Any = None) -> "pd.DataFrame":
        """Tabulate each training row's multiplier beside where the row lies.

        Parameters
        ----------
        X, y : the data that the model was fitted on. One-class models need no y.

        Returns
        -------
        DataFrame with columns row, alpha, slack_multiplier, functional_margin, slack, bound
        (zero, free, upper) and position (beyond, on, inside, misclassified). Beyond two classes
        a row appears once for each of its pairs, and there is a pair column.
        """
        from dualsvm._explain.diagnosis import diagnosis_table

        model, (X, y) = self._fitted(), computed(X, y)
        return diagnosis_table(model, checked_rows(self, X, reset=False), y, self._pool())

    def explain(self, X_new: Any, top: int | None = 10, side: str = "both") -> "pd.DataFrame":
        """Split each decision value into the votes of training rows.

        Parameters
        ----------
        X_new : the rows to explain.
        top : how many support vectors to list for each, largest contribution first. None lists all.
        side : "for" or "against" lists only the votes that favour, or oppose, the prediction.

        Returns
        -------
        DataFrame with columns sample, term (support_vector, others, intercept), row, label,
        alpha, similarity and contribution. A sample's contributions add up to its decision
        value. Beyond two classes that is the value of the predicted class against the
        runner-up, and the pair column holds those two in that order.
        """
        from dualsvm._explain.explanation import vote_table

        return vote_table(self, X_new, top, side)

    def shapley_values(self, X_new: Any, background: Any) -> Floats:
        """Share each decision value out among the features, exactly.

        Parameters
        ----------
        X_new : the rows to explain.
        background : the rows to compare them with, such as 100 training rows taken at random.

        Returns
        -------
        ndarray of shape (rows, features). A row's values add up to its decision value minus the
        background's mean one. Beyond two classes that is the value of the pair that `explain`
        uses. The kernel must be linear, rbf, laplacian or chi2.
        """
        from dualsvm._explain.shapley import shapley_array

        X_new, background = computed(X_new, background)
        return shapley_array(self, X_new, background)

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted with this model, for tools that check the type."""
        from dualsvm._estimators.export import as_sklearn

        return as_sklearn(self, self._fitted())
