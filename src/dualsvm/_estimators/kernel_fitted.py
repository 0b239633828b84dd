"""What a fitted kernel estimator offers: attributes, decision values, tables and export.

The tables are imported where they are used, because they need pandas, which is slow to import.
"""

import warnings
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualsvm._backends.cuda import device as devices
from dualsvm._estimators.base import Reader, SVMEstimator
from dualsvm._estimators.inputs import checked_rows, computed
from dualsvm._estimators.parameters import check_parameter
from dualsvm._estimators.width import at_one_width
from dualsvm._problems.answers import Answers, answers_of
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import require_one_output
from dualsvm._runtime.machine import cache_bytes
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._solvers.certificate import CONVERGED

if TYPE_CHECKING:
    import pandas as pd


class FittedKernelEstimator(SVMEstimator):
    """The part of a kernel estimator that uses its model. `KernelEstimator` adds the training."""

    _model: Model
    _is_one_class: ClassVar[bool] = False
    _was_pickled_on_gpu = False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("device") == "cuda" and "_model" in state:
            self._was_pickled_on_gpu = True

    @property
    def coef_(self) -> Matrix:
        """Each decision function's w, of shape (n_functions, n_features), for the linear kernel."""
        model = self._fitted()
        if not model.kernel.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef: Matrix = decider_of(model).coef.copy()
        entries = coef.data if sp.issparse(coef) else coef
        entries.flags.writeable = False
        return coef

    @property
    def alpha_(self) -> Matrix:
        """Each training row's multiplier. With several functions, a sparse row for each."""
        model = self._fitted()
        weights = decider_of(model).weights.tocoo()
        alpha = sp.csr_array(
            (
                weights.data if model.is_regression else np.abs(weights.data),
                (weights.col, model.support[weights.row]),
            ),
            shape=(model.n_functions, model.shape_fit[0]),
        )
        return alpha.toarray()[0] if model.n_functions == 1 else alpha

    @property
    def margin_(self) -> float | Floats:
        """1/|w| in feature space, which is half the band's width, for each decision function."""
        squared_norm = self._fitted().squared_norm
        if squared_norm is None:
            raise AttributeError("margin_ is not known after compress or load_libsvm_model")
        with np.errstate(divide="ignore"):
            margins = 1 / np.sqrt(np.maximum(squared_norm, 0))
        return float(margins[0]) if len(margins) == 1 else margins

    @property
    def history_(self) -> "pd.DataFrame":
        """The steps, seconds, dual objective and violation after each round of the solver."""
        from dualsvm._explain.diagnosis import history_table

        return history_table(self._fitted())

    def diagnose(self, X: Any, y: Any = None) -> "pd.DataFrame":
        """Tabulate each training row's multiplier beside where the row lies.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows that the model was fitted on, in the same order.
        y : array-like of shape (n_samples,), default=None
            Their labels or targets. One-class models need none.

        Returns
        -------
        table : DataFrame
            Its columns are row, alpha, slack_multiplier, functional_margin, slack, bound (zero,
            free or upper) and position (beyond, on, inside or misclassified). Beyond two classes a
            row appears once for each of its pairs, and there is a pair column.

        Examples
        --------
        >>> from dualsvm import SVC
        >>> X, y = [[0.0], [2.0], [5.0]], [0, 1, 1]
        >>> SVC(kernel="linear").fit(X, y).diagnose(X, y)["position"].tolist()
        ['on', 'on', 'beyond']
        """
        from dualsvm._explain.diagnosis import diagnosis_table

        model = self._fitted()
        require_one_output(model, "diagnose")
        X, y = computed(X, y)
        return diagnosis_table(model, checked_rows(self, X, reset=False), y, self._pool())

    def explain(self, X_new: Any, top: int | None = 10, side: str = "both") -> "pd.DataFrame":
        """Split each decision value into the votes of training rows.

        Parameters
        ----------
        X_new : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to explain.
        top : int or None, default=10
            How many support vectors to list for each, largest contribution first. None lists all.
        side : {"both", "for", "against"}, default="both"
            Whether to list only the votes that favour the prediction, or only those against it.

        Returns
        -------
        table : DataFrame
            Its columns are sample, term (support_vector, others or intercept), row, label, alpha,
            similarity and contribution. A sample's contributions add up to its decision value.
            Beyond two classes that is the value of the predicted class against the runner-up, and
            the pair column holds those two in that order.

        Examples
        --------
        >>> from dualsvm import SVC
        >>> model = SVC().fit([[0.0], [2.0]], ["low", "high"])
        >>> model.explain([[1.8]], top=1)["label"][0]
        'high'
        """
        from dualsvm._explain.explanation import vote_table

        require_one_output(self._fitted(), "explain")
        return vote_table(self, X_new, top, side)

    def to_sklearn(self) -> BaseEstimator:
        """Put this model into scikit-learn's own estimator, for tools that check the type.

        Returns
        -------
        estimator : estimator of `sklearn.svm`
            It is fitted, and has the same decision values. SVDD becomes a `OneClassSVM`.

        Raises
        ------
        ValueError
            If scikit-learn lacks the kernel, the kernel is a function, or an SVDD's is not "rbf".
        """
        from dualsvm._estimators.export import as_sklearn  # sklearn.svm is slow to import.

        require_one_output(self._fitted(), "to_sklearn")
        return as_sklearn(self, self._fitted())

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.support_ = model.support
        self.support_vectors_ = model.vectors
        self.n_support_ = model.n_support
        self.intercept_ = model.intercept
        self.dual_coef_ = model.dual_coef
        if sp.issparse(model.vectors):
            self.dual_coef_ = type(model.vectors)(model.dual_coef)
        self.shape_fit_ = model.shape_fit
        self.gamma_ = model.kernel.gamma
        self._gamma = self.gamma_  # scikit-learn's exporters read it under this name.
        has_converged = model.certificate is None or model.certificate.status in CONVERGED
        self.fit_status_ = 0 if has_converged else 1
        self.n_iter_: Any = model.n_iter
        if model.n_outputs is None:
            self.n_iter_ = 0 if model.n_iter is None else int(model.n_iter[0])
        self._set_or_remove("agreement_", model.agreement)
        return self

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):  # scikit-learn's check takes longer than a tiny prediction.
            check_is_fitted(self)
        return self._model

    def _fitted_answers(self) -> Answers:
        return answers_of(self._fitted(), vars(self), self._is_one_class)

    def _read_values(self, X: Any, read: Reader, signs_only: bool) -> Any:
        device = self._predicting_device()
        model, X = self._model_and_rows(X, device)
        memory = cache_bytes(self.cache_size)
        return decider_of(model).read_in_pieces(X, read, memory, self._pool(), device, signs_only)

    def _model_and_rows(self, X: Any, device: str = "cpu") -> tuple[Model, Matrix]:
        """The checked rows, and the model. One from a LIBSVM file is widened to fit them."""
        estimator = self
        if self._fitted().open_width:
            estimator, X = at_one_width(self, self._model, X)
        return estimator._model, checked_rows(estimator, X, reset=False, device=device)

    def _predicting_device(self) -> str:
        """A model that was pickled on a GPU must still predict where there is none."""
        check_parameter(self, "device")  # It may have been set since the fit.
        if self.device == "cuda" and self._was_pickled_on_gpu:
            try:
                devices.open_device()
            except devices.NoDeviceError:
                warnings.warn(
                    "This model was pickled with device='cuda', and no GPU can be used here, so it "
                    "predicts on the CPU. Call set_params(device='cpu') to silence this.",
                    stacklevel=5,
                )
                return "cpu"
        return str(self.device)
