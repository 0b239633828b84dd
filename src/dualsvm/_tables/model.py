"""An estimator together with the preparation of its table."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from dualsvm._explain.explanation import vote_table
from dualsvm._io.saved_model import read_model
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.types import Floats, Matrix
from dualsvm._stored import forwarder
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.headers import by_position
from dualsvm._tables.columns.target import VERDICTS, Labels
from dualsvm._tables.description import VERSION, Description, Target
from dualsvm._tables.features.preparation import NamedPreparation
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.names import find_columns, positions
from dualsvm._tables.reasons import checked_background, column_values
from dualsvm._tables.types import Features

_SUITS = {
    "classification": is_classifier,
    "regression": is_regressor,
    "anomaly": is_outlier_detector,
}


def _estimator_has(method: str) -> Any:
    return available_if(lambda model: getattr(model.estimator, method))


class TableModel:
    """A model from `dualsvm fit` or `dualsvm tune`, as `load` returns it.

    It predicts from a raw DataFrame, as `dualsvm predict` does from a file. It works with
    scikit-learn's scorers and `permutation_importance`, but cannot be fitted again.

    Attributes
    ----------
    estimator : SVC, NuSVC, LinearSVC, SVR, NuSVR, LinearSVR or OneClassSVM
        Fitted to the prepared rows, which `transform` gives.
    classes_ : ndarray of shape (n_classes,)
        The labels that `predict` can give. A regression has none.
    certificate_ : Certificate
        The proof of the estimator's fit.
    """

    # These defaults serve pickles from before the attributes existed.
    _grid: Grid | None = None
    _background: Matrix | None = None
    _held_out: HeldOut | None = None

    def __init__(
        self,
        description: Description,
        estimator: Any,
        grid: Grid | None = None,
        background: Matrix | None = None,
        held_out: HeldOut | None = None,
    ) -> None:
        self.estimator = estimator
        self._description = description
        self._grid = grid
        self._background = background
        self._held_out = held_out

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"TableModel(target={self._description.target.name!r}, estimator={self.estimator})"

    @property
    def classes_(self) -> Labels:
        return VERDICTS.copy() if self._task == "anomaly" else self.estimator.classes_

    @property
    def certificate_(self) -> Any:
        return self.estimator.certificate_

    @property
    def _task(self) -> str:
        return self._description.target.task

    def fit(self, X: Features, y: Any = None) -> None:
        """Refuse to fit. scikit-learn's tools of inspection need this method to exist.

        Parameters
        ----------
        X : object
            It is ignored.
        y : object, default=None
            It is ignored.

        Raises
        ------
        TypeError
            Always. Make a new model with `dualsvm fit`.
        """
        raise TypeError("A table model cannot be fitted again. Make a new one with `dualsvm fit`")

    def transform(self, X: Features) -> Matrix:
        """Prepare the rows as the training rows were prepared.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.

        Returns
        -------
        rows : ndarray or sparse matrix of shape (n_samples, n_features)
            What `estimator` takes.
        """
        preparation = self._description.preparation
        if not isinstance(preparation, NamedPreparation):
            return preparation.apply(sparse.csr_array(X))
        cells = Cells(self._named(X), self._description.notation)
        return preparation.apply(preparation.read(cells))

    def predict(self, X: Features) -> Labels:
        """Predict each row of a table.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows. Columns are matched by name, and those that the model does not use are
            ignored. After `--no-header`, read the file with `pandas.read_csv(path, header=None)`.
            A model made from a LIBSVM file takes a matrix instead, whose column j holds the
            feature of index j.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            A class, a value in the target's own units, or "anomaly" or "normal".
        """
        return predictions_of(self.estimator, self._description.target, self.transform(X))

    @_estimator_has("decision_function")
    def decision_function(self, X: Features) -> Floats:
        """Compute the decision values of each row. A regression has none.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            As in `dualsvm.SVC.decision_function`. An anomaly's value is below 0.
        """
        return self._description.target.decode(self.estimator.decision_function(self.transform(X)))

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Features) -> Floats:
        """Estimate the probability of each class. It needs a model made with `--probability`.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self.estimator.predict_proba(self.transform(X))

    def score(self, X: Features, y: Labels, sample_weight: Any = None) -> float:
        """Compute the accuracy of `predict`, or in regression its R².

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.
        y : array-like of shape (n_samples,)
            Their true labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        score : float
            It is 1 at best.
        """
        measure = r2_score if self._task == "regression" else accuracy_score
        return float(measure(y, self.predict(X), sample_weight=sample_weight))

    @_estimator_has("explain")
    def explain(self, X: Features, top: int | None = 10, side: str = "both") -> pd.DataFrame:
        """Split each decision value into the votes of training rows. It needs a kernel model.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.
        top : int or None, default=10
            How many support vectors to list for each row. None lists all.
        side : {"both", "for", "against"}, default="both"
            Whether to list only the votes that favour the prediction, or only those against it.

        Returns
        -------
        table : DataFrame
            As in `dualsvm.SVC.explain`, with `row` as the training file numbers it. In regression,
            `label`, `alpha` and `contribution` are in the target's own units.
        """
        return votes_on(self.estimator, self._description, self.transform(X), top, side)

    def shapley_values(self, X_new: Features, background: Features | None = None) -> Floats:
        """Share each decision value out among the table's columns, exactly.

        Parameters
        ----------
        X_new : DataFrame of shape (n_samples, n_columns)
            The raw rows, as for `predict`.
        background : DataFrame of shape (n_background, n_columns), default=None
            The rows to compare them with. By default these are the training rows that
            `dualsvm predict --explain-columns` uses.

        Returns
        -------
        values : ndarray of shape (n_samples, n_columns)
            As in `dualsvm.SVC.shapley_values`. A column that the model does not use gets 0.
        """
        description = self._description
        X = self.transform(X_new)
        others = self._background if background is None else self.transform(background)
        if others is None:
            raise ValueError("This model is from a release that kept no background. Give one")
        preparation = description.preparation
        found = column_values(self.estimator, preparation, X, others).values
        if isinstance(preparation, NamedPreparation):
            columns = self._named(X_new).columns
            used = find_columns(columns, preparation.names)
            indices = np.array([columns.get_loc(name) for name in used])
        else:
            indices = np.array(preparation.indices)
        values = np.zeros((len(found), max(np.shape(X_new)[1], indices.max() + 1)))
        values[:, indices] = found * description.target.scale
        return values

    def _saved_parts(self) -> dict[str, Any]:
        """What `dualsvm.save` writes beside the estimator."""
        return describe(self)

    def _to_onnx(self) -> Any:
        """What `dualsvm.to_onnx` returns."""
        from dualsvm._tables.onnx_graph import table_graph  # ONNX is an optional dependency.

        return table_graph(self._description, self.estimator)

    def _named(self, X: Features) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            raise TypeError("This model finds its columns by name, so it needs a pandas DataFrame")
        width = self._description.width
        if width is None or X.columns.isin(positions(width)).any():
            return X
        return by_position(X, width, self._description.target.name)


def predictions_of(estimator: Any, target: Target, X: Matrix) -> Labels:
    if target.task != "anomaly":
        return target.decode(estimator.predict(X))
    anomaly, normal = VERDICTS
    scores = target.decode(estimator.decision_function(X))
    return np.array(np.where(scores >= 0, normal, anomaly), dtype=object)


def votes_on(
    estimator: Any, description: Description, X: Matrix, top: int | None, side: str
) -> pd.DataFrame:
    """`explain`'s table for prepared rows, with the file's row numbers and the target's units."""
    target = description.target
    threshold = -target.centre / target.scale if target.task == "anomaly" else 0.0
    terms = vote_table(estimator, X, top, side, threshold)
    is_row = terms["term"] == "support_vector"
    indices = terms.loc[is_row, "row"].to_numpy(np.int64)
    terms.loc[is_row, "row"] = description.source.row_numbers(indices)
    if target.task != "classification":
        unscale_terms(terms, target.centre, target.scale)
    return terms


def description_of(model: TableModel) -> Description:
    """For the commands. `load` hands a TableModel to users, so its own surface stays small."""
    return model._description


def grid_of(model: TableModel) -> Grid | None:
    """The search that chose C and gamma, if `dualsvm tune` made the model."""
    return model._grid


def background_of(model: TableModel) -> Matrix | None:
    """Prepared training rows for Shapley values to start from; or their mean, if that is enough."""
    return model._background


def held_out_of(model: TableModel) -> HeldOut | None:
    return model._held_out


def describe(model: TableModel) -> dict[str, Any]:
    """Everything but the estimator, as plain data under the saved document's keys."""
    parts = {
        "table": model._description.model_dump(mode="json") | {"version": VERSION},
        "tuning": None if model._grid is None else model._grid.model_dump(mode="json"),
        "background": model._background,
        "held_out": None if model._held_out is None else model._held_out._asdict(),
    }
    return {key: part for key, part in parts.items() if part is not None}


def read_saved(path: FilePath) -> Any:
    """As `dualsvm.load`, for the commands."""
    return read_model(path, restore)


def restore(content: dict[str, Any], estimator: Any) -> TableModel:
    """The inverse of `describe`. Raises ValueError for anything that it could not have made."""
    description = content["table"]
    version = description.get("version") if isinstance(description, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError("the table model comes from a newer release. Upgrade dualsvm")
    try:
        checked = Description.model_validate(description)
        grid = Grid.model_validate(content["tuning"]) if "tuning" in content else None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))[:100]
        raise ValueError(f"the table's {error.title.lower()} is damaged at {place!r}") from error
    if mismatch := _find_mismatch(checked, estimator):
        raise ValueError(f"the table's description and its estimator differ in {mismatch}")
    background = content.get("background")
    held_out = content.get("held_out")
    if background is not None:
        background = checked_background(background, estimator.n_features_in_)
    if held_out is not None:
        n_classes = len(estimator.classes_) if is_classifier(estimator) else None
        held_out = HeldOut(**held_out).checked(sum(checked.source.run_lengths), n_classes)
    return TableModel(checked, estimator, grid, background, held_out)


def unscale_terms(terms: pd.DataFrame, centre: float, scale: float) -> None:
    """Put the explanation of a regression, or of an anomaly, into the table model's units."""
    terms["label"] = terms["label"].astype(float) * scale + centre
    terms[["alpha", "contribution"]] *= scale
    terms.loc[terms["term"] == "intercept", "contribution"] += centre


def _find_mismatch(description: Description, estimator: Any) -> str | None:
    rows, width = estimator._fitted().shape_fit
    source = description.source
    if not _SUITS[description.target.task](estimator):
        return "their task"
    if len(description.preparation.feature_names) != width:
        return "their number of features"
    if len(source.run_starts) != len(source.run_lengths) or sum(source.run_lengths) != rows:
        return "their number of training rows"
    return None


__getattr__ = forwarder(__name__)
