"""An estimator together with the preparation of its table."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from dualsvm._runtime.types import Floats, Matrix
from dualsvm._tables.cells import Cells
from dualsvm._tables.description import (  # noqa: F401  (earlier pickles look for them here)
    VERSION,
    Description,
    Source,
    Target,
    Validation,
)
from dualsvm._tables.preparation import Features, NamedPreparation
from dualsvm._tables.target import Labels
from dualsvm._tables.tuning import Grid


class TableModel:
    """Predicts from a raw DataFrame, as `dualsvm predict` does from a file.

    Columns are matched by name. A model made from a LIBSVM file takes a matrix instead, whose
    column j holds the feature of index j.

    Attributes
    ----------
    estimator : SVC, NuSVC, SVR or NuSVR
        Fitted to the prepared rows, which `transform` gives.
    """

    _grid: Grid | None = None  # for a pickle that has none

    def __init__(self, description: Description, estimator: Any, grid: Grid | None = None) -> None:
        self._description = description
        self._grid = grid
        self.estimator = estimator

    def __repr__(self) -> str:
        return f"TableModel(target={self._description.target.name!r}, estimator={self.estimator})"

    @property
    def classes_(self) -> Labels:
        return self.estimator.classes_

    @property
    def certificate_(self) -> Any:
        return self.estimator.certificate_

    def transform(self, X: Features) -> Matrix:
        """The prepared rows, as the estimator takes them."""
        preparation = self._description.preparation
        if not isinstance(preparation, NamedPreparation):
            return preparation.apply(sparse.csr_matrix(X))
        if not isinstance(X, pd.DataFrame):
            raise TypeError("This model finds its columns by name, so it needs a pandas DataFrame")
        return preparation.apply(preparation.read(Cells(X, self._description.notation)))

    def predict(self, X: Features) -> Labels:
        """A class for each row, or a value in the target's own units."""
        return self._description.target.decode(self.estimator.predict(self.transform(X)))

    def decision_function(self, X: Features) -> Floats:
        return self.estimator.decision_function(self.transform(X))

    def predict_proba(self, X: Features) -> Floats:
        return self.estimator.predict_proba(self.transform(X))

    def score(self, X: Features, y: Labels) -> float:
        """Accuracy, or R² in regression."""
        measure = accuracy_score if is_classifier(self.estimator) else r2_score
        return float(measure(y, self.predict(X)))

    def explain(self, X: Features, top: int | None = 10) -> pd.DataFrame:
        """As the estimator's, with `row` as the training file numbers it.

        In regression, `label`, `alpha` and `contribution` are in the target's own units.
        """
        return in_table_terms(self.estimator.explain(self.transform(X), top=top), self._description)


def description_of(model: TableModel) -> Description:
    """For the commands. `load` hands a TableModel to users, so its own surface stays small."""
    return model._description


def grid_of(model: TableModel) -> Grid | None:
    """The search that chose C and gamma, if `dualsvm tune` made the model."""
    return model._grid


def describe(model: TableModel) -> dict[str, Any]:
    """Everything but the estimator, as plain JSON data under the saved document's keys."""
    # The grid stands apart, because readers refuse a description with a field that is new to them.
    parts = {"table": model._description, "tuning": model._grid}
    return {key: part.model_dump(mode="json") for key, part in parts.items() if part is not None}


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
    return TableModel(checked, estimator, grid)


def in_table_terms(terms: pd.DataFrame, description: Description) -> pd.DataFrame:
    target, is_row = description.target, terms["term"] == "support_vector"
    positions = terms.loc[is_row, "row"].to_numpy(np.int64)
    terms.loc[is_row, "row"] = description.source.row_numbers(positions)
    if target.task == "regression":
        unscale_terms(terms, target.centre, target.scale)
    return terms


def unscale_terms(terms: pd.DataFrame, centre: float, scale: float) -> None:
    """Put the explanation of a regression into the target's own units."""
    terms["label"] = terms["label"].astype(float) * scale + centre
    terms[["alpha", "contribution"]] *= scale
    terms.loc[terms["term"] == "intercept", "contribution"] += centre


def _find_mismatch(description: Description, estimator: Any) -> str | None:
    suits_task = is_regressor if description.target.task == "regression" else is_classifier
    rows, width = estimator.shape_fit_
    source = description.source
    if not suits_task(estimator):
        return "their task"
    if len(description.preparation.feature_names) != width:
        return "their number of features"
    if len(source.run_starts) != len(source.run_lengths) or sum(source.run_lengths) != rows:
        return "their number of training rows"
    return None
