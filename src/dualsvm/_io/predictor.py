"""`load_predictor`. Nothing that this file imports may import more than NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualsvm._io.archive import explain_failure, read_archive
from dualsvm._io.model_record import ONE_CLASS, REGRESSORS, from_record
from dualsvm._io.pipeline_record import Step, checked_scalers, state_of
from dualsvm._io.scaling import scale_in_place
from dualsvm._kernels.reference import pieces
from dualsvm._problems.answers import answers_of, require_finite
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.probabilities import model_probabilities
from dualsvm._problems.reference import ReferenceDecider
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.files import DAMAGE, FilePath
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._runtime.wording import quoted
from dualsvm._stored import upgraded_predictor


def load_predictor(path: FilePath) -> "Predictor":
    """Read a saved model for prediction alone, with no other library than NumPy.

    Parameters
    ----------
    path : str or path-like
        A file from `save`. Like `load`, this is safe on an untrusted file.

    Returns
    -------
    predictor : Predictor
        It has those of `predict`, `decision_function`, `predict_proba`, `classes_`,
        `n_features_in_` and `feature_names_in_` that the estimator had. If a Pipeline was saved,
        it applies the scalers first.

    Raises
    ------
    ValueError
        If the model was made from a table, or `load` would refuse the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from dualsvm import SVC, load_predictor, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.dsvm")
    ...     save(SVC().fit([[0.0], [1.0]], ["low", "high"]), path)
    ...     predictor = load_predictor(path)
    >>> predictor.predict([[0.9]]).tolist()
    ['high']
    """
    content = read_archive(path, with_scipy=False)
    if "table" in content:
        raise ValueError(
            f"{path} was made from a table, and needs pandas to prepare its columns. Open it with "
            "dualsvm.load, or write it as ONNX with `dualsvm export`"
        )
    try:
        stored = content["estimator"]
        model = from_record(stored["model"], stored["type"])
        scalers = checked_scalers(content["pipeline"], model) if "pipeline" in content else []
        return Predictor(stored["type"], model, stored["parameters"], scalers)
    except DAMAGE as error:
        raise explain_failure(path, error) from error


class Predictor:
    """A saved model that can only predict. `load_predictor` makes it, and threads may share it.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that X must have.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if the model was fitted on a table with names.
    classes_ : ndarray of shape (n_classes,)
        A classifier's labels.
    """

    def __init__(
        self, name: str, model: Model | LinearModel, parameters: dict[str, Any], scalers: list[Step]
    ) -> None:
        self._name = name
        self._model = model
        self._decider = ReferenceDecider(model)
        self._scalers = scalers
        self._answers = answers_of(model, parameters, is_one_class=name in ONE_CLASS)
        self.n_features_in_ = model.shape_fit[1]
        if model.classes is not None:
            self.classes_ = model.classes
        feature_names = model.feature_names
        if scalers:  # The first step is the one that met the columns at fit.
            first = scalers[0]["attributes"]
            self.n_features_in_ = first.get("n_features_in_", self.n_features_in_)
            feature_names = first.get("feature_names_in_")
        if feature_names is not None:
            self.feature_names_in_ = feature_names

    def __repr__(self) -> str:
        return f"<predictor of a dualsvm {self._name}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded_predictor(state))

    def predict(self, X: Any) -> Any:
        """Predict as the estimator did.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        y : ndarray
            What the estimator's `predict` returns.
        """
        self._answers.check_tie_rule()
        return self._read(X, self._answers.predictions)

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """Compute the estimator's decision values. A regressor has none.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        values : ndarray
            What the estimator's `decision_function` returns.
        """
        if self._name in REGRESSORS:
            raise AttributeError(f"{self._name} has no decision_function. Use predict")
        return partial(self._read, read=self._answers.decisions)

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """Estimate the probability of each class. It needs `probability=True` at `fit`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        if self._model.prob_a is None or self._model.classes is None:
            raise AttributeError("predict_proba needs a classifier fitted with probability=True")
        return partial(self._read, read=partial(model_probabilities, self._model))

    def _read(self, X: Any, read: Callable[[Floats], Any]) -> Any:
        """Apply `read` to the decision values of a few rows at a time."""
        self._check_column_names(X)
        X = _float_rows(X)
        self._check_width(X.shape[1])
        X = self._scaled(X)
        self._check_signs(X)

        width = self._decider.width
        if not is_compressed(X):
            width = max(width, X.shape[1])
        answers = []
        for span in pieces(X.shape[0], width):
            with np.errstate(all="ignore"):
                values = self._decider.values(X[span])
            require_finite(values)
            answers.append(read(values))
        return np.concatenate(answers)

    def _check_column_names(self, X: Any) -> None:
        # Arrow tables have `column_names`, and those of pandas and Polars have `columns`.
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))
        has_names = bool(names) and all(isinstance(name, str) for name in names)
        if not (has_names and hasattr(self, "feature_names_in_")):
            return
        if names != self.feature_names_in_.tolist():
            raise ValueError(
                f"The model was fitted on the columns {quoted(self.feature_names_in_)}, in that "
                f"order, but X has {quoted(names)}."
            )

    def _check_width(self, n_features: int) -> None:
        model = self._model
        expected = self.n_features_in_
        if n_features == expected:
            return
        # A model from a LIBSVM file takes rows of any width. With a precomputed kernel they must
        # still reach its last support vector.
        if isinstance(model, Model) and model.open_width and not self._scalers:
            is_wide_enough = model.kernel.is_formula or n_features > expected
            if is_wide_enough:
                return
        raise ValueError(
            f"X has {n_features} features, but {self._name} is expecting {expected} features as "
            "input."
        )

    def _scaled(self, X: Matrix) -> Matrix:
        if self._scalers:
            X = X.copy()
        for scaler in self._scalers:
            scale_in_place(X, scaler["type"], state_of(scaler))
        return X.astype(float, copy=False)

    def _check_signs(self, X: Matrix) -> None:
        model = self._model
        if isinstance(model, Model) and model.kernel.family.needs_nonnegative and X.min() < 0:
            raise ValueError(
                f"Negative values in data: kernel={model.kernel.name!r} compares counts or shares."
            )


def _float_rows(X: Any) -> Matrix:
    """X as an array or as CSR. float32 stays as it is, because scikit-learn's scalers keep it."""
    is_sparse = hasattr(X, "tocsr")
    if not is_sparse:
        X = np.asarray(X)
    if X.ndim != 2 or X.shape[0] == 0:
        raise ValueError(
            f"Expected a 2D array with at least one row, but X has the shape {X.shape}. For a "
            "single row use X.reshape(1, -1)."
        )
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    try:
        X = X.tocsr().astype(dtype) if is_sparse else X.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must hold numbers alone, and no missing values: {error}") from None
    if is_sparse:
        X.sum_duplicates()  # `astype` has made a copy, so the caller's matrix is untouched.
    if not np.isfinite(X.data if is_sparse else X).all():
        raise ValueError("X contains NaN or infinity. Fill or drop those values.")
    return X
