"""`load_predictor`. Nothing that this file imports may import more than NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualsvm._io.archive import explain_failure, read_archive
from dualsvm._io.linear_record import from_linear_record
from dualsvm._io.model_record import from_record
from dualsvm._io.pipeline_record import Step, checked_scalers, state_of
from dualsvm._io.scaling import scale_in_place
from dualsvm._kernels.reference import pieces
from dualsvm._problems.answers import Answers
from dualsvm._problems.coupling import model_probabilities
from dualsvm._problems.linear_model import LinearModel
from dualsvm._problems.model import Model
from dualsvm._problems.reference import Functions
from dualsvm._problems.softmax import probabilities_of
from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.files import DAMAGE, FilePath
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._runtime.wording import quoted

_CLASSIFIERS = ("SVC", "NuSVC", "SVCCV", "LinearSVC")
_REGRESSORS = ("SVR", "NuSVR", "SVRCV", "LinearSVR")
_ONE_CLASS = ("OneClassSVM", "SVDD")


def load_predictor(path: FilePath) -> "Predictor":
    """Read a saved model for prediction alone, with NumPy and without compiling.

    Parameters
    ----------
    path : str or path-like
        A file from `save`. Like `load`, this is safe on a stranger's file.

    Returns
    -------
    predictor
        It has those of `predict`, `decision_function`, `predict_proba`, `classes_`,
        `n_features_in_` and `feature_names_in_` that the estimator had. If a Pipeline was saved,
        it applies the scalers first.

    Raises
    ------
    ValueError
        If the model was made from a table, or `load` would refuse the file.
    """
    content = read_archive(path, with_scipy=False)
    if "table" in content:
        raise ValueError(
            f"{path} was made from a table, and needs pandas to prepare its columns. Open it with "
            "dualsvm.load, or write it as ONNX with `dualsvm export`"
        )
    try:
        stored = content["estimator"]
        if (name := stored["type"]) not in _CLASSIFIERS + _REGRESSORS + _ONE_CLASS:
            raise ValueError(f"unknown estimator {name!r}")
        read = from_linear_record if name.startswith("Linear") else from_record
        model = read(stored["model"], has_classes=name in _CLASSIFIERS)
        scalers = checked_scalers(content["pipeline"], model) if "pipeline" in content else []
        return Predictor(name, model, stored["parameters"], scalers)
    except DAMAGE as error:
        raise explain_failure(path, error) from error


class Predictor:
    """What `load_predictor` returns. Threads may share it."""

    def __init__(
        self, name: str, model: Model | LinearModel, parameters: dict[str, Any], scalers: list[Step]
    ) -> None:
        self._name = name
        self._model = model
        self._functions = Functions(model)
        self._scalers = scalers
        self._has_probabilities = model.prob_a is not None and name in _CLASSIFIERS
        self._answers = answers_of(model, parameters, name in _ONE_CLASS)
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

    def predict(self, X: Any) -> Any:
        """As the estimator's."""
        model, answers = self._model, self._answers
        if isinstance(model, LinearModel) and model.classes is not None:
            return model.classes[self._read(X, _largest)]
        if answers.break_ties and answers.by_pair:
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._read(X, answers.predictions)

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """As the estimator's. A regressor has none."""
        if self._name in _REGRESSORS:
            raise AttributeError(f"{self._name} has no decision_function. Use predict")
        return lambda X: self._read(X, self._answers.decisions)

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """As the estimator's, for a classifier that was fitted with probability=True."""
        if not self._has_probabilities:
            raise AttributeError("predict_proba needs a classifier fitted with probability=True")
        return lambda X: self._read(X, self._probabilities)

    def _probabilities(self, values: Floats) -> Floats:
        model = self._model
        assert model.prob_a is not None and model.prob_b is not None
        if isinstance(model, LinearModel):
            return probabilities_of(values, model.prob_a, model.prob_b)
        return model_probabilities(model, values)

    def _read(self, X: Any, read: Callable[[Floats], Any]) -> Any:
        X, answers = self._checked(X), []
        for span in pieces(
            X.shape[0], max(self._functions.width, 0 if is_compressed(X) else X.shape[1])
        ):
            with np.errstate(all="ignore"):
                values = self._functions.values(X[span])
            if not np.isfinite(values).all():
                raise ValueError(
                    "The kernel's values overflow on these rows. Scale them as the training data "
                    "were."
                )
            answers.append(read(values))
        return np.concatenate(answers)

    def _checked(self, X: Any) -> Matrix:
        model, names = self._model, list(getattr(X, "column_names", getattr(X, "columns", ())))
        is_named = hasattr(self, "feature_names_in_") and all(isinstance(n, str) for n in names)
        if names and is_named and names != self.feature_names_in_.tolist():
            raise ValueError(
                f"The model was fitted on the columns {quoted(self.feature_names_in_)}, in that "
                f"order, but X has {quoted(names)}."
            )
        X = _float_rows(X)
        width = self.n_features_in_
        is_open = isinstance(model, Model) and model.open_width and not self._scalers
        if isinstance(model, Model) and is_open and not model.kernel.is_formula:
            is_open = X.shape[1] >= width
        if X.shape[1] != width and not is_open:
            raise ValueError(
                f"X has {X.shape[1]} features, but {self._name} is expecting {width} features as "
                "input."
            )
        if self._scalers:
            X = X.copy()
            for scaler in self._scalers:
                scale_in_place(X, scaler["type"], state_of(scaler))
        X = X.astype(float, copy=False)
        if isinstance(model, Model) and model.kernel.family.needs_nonnegative and X.min() < 0:
            raise ValueError(
                f"Negative values in data: kernel={model.kernel.name!r} compares counts or shares."
            )
        return X


def answers_of(
    model: Model | LinearModel, parameters: dict[str, Any], is_one_class: bool
) -> Answers:
    if isinstance(model, LinearModel):  # its decisions are its values, as those of pairs are
        return Answers(model.classes, by_pair=True)
    offset = model.intercept[0] if model.squared_radius is None else model.squared_radius
    return Answers(
        model.classes,
        bool(parameters.get("break_ties")),
        parameters.get("decision_function_shape") == "ovo",
        model.label_order,
        float(offset) if is_one_class else None,
    )


def _largest(values: Floats) -> Any:
    return values.argmax(axis=1) if values.shape[1] > 1 else (values[:, 0] > 0).astype(np.intp)


def _float_rows(X: Any) -> Matrix:
    """float32 stays as it is, because scikit-learn's scalers round to it."""
    is_sparse = hasattr(X, "tocsr")
    X = X if is_sparse else np.asarray(X)
    if X.ndim != 2 or not X.shape[0]:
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
        X.sum_duplicates()  # in a copy
    if not np.isfinite(X.data if is_sparse else X).all():
        raise ValueError("X contains NaN or infinity. Fill or drop those values.")
    return X
