"""The columns that a prediction adds to a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from dualsvm._runtime.types import Matrix
from dualsvm._tables.description import Description
from dualsvm._tables.model import in_table_terms


class Extras(NamedTuple):
    scores: bool = False
    probabilities: bool = False
    explain: int = 0  # training rows to name for each prediction


def check_extras(estimator: Any, extras: Extras) -> None:
    if is_regressor(estimator) and (extras.scores or extras.probabilities):
        raise ValueError("--scores and --probabilities are for classes, and this is a regression")
    if extras.probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            "The model has no probabilities. Fit it again with --probability, or use --scores"
        )


def predict_columns(
    estimator: Any, description: Description | None, X: Matrix, extras: Extras
) -> pd.DataFrame:
    values = estimator.predict(X)
    columns = {"prediction": values if description is None else description.target.decode(values)}
    if extras.scores:
        scores = estimator.decision_function(X)
        columns |= {"score": scores} if scores.ndim == 1 else _by_class("score", estimator, scores)
    if extras.probabilities:
        columns |= _by_class("probability", estimator, estimator.predict_proba(X))
    if extras.explain:
        terms = estimator.explain(X, top=extras.explain)
        terms = terms if description is None else in_table_terms(terms, description)
        columns |= _by_sample(terms)
    return pd.DataFrame(columns)


def _by_class(prefix: str, estimator: Any, values: np.ndarray) -> dict[str, Any]:
    pairs = zip(estimator.classes_, values.T, strict=True)
    return {f"{prefix}_{label}": column for label, column in pairs}


def _by_sample(terms: pd.DataFrame) -> dict[str, Any]:
    """Lay each sample's terms out side by side, so that the table keeps one row for it."""
    intercepts = terms[terms["term"] == "intercept"].set_index("sample")
    samples, columns = intercepts.index, {}
    if "pair" in terms:
        columns["why_pair"] = [f"{first} vs {second}" for first, second in intercepts["pair"]]
    votes = terms[terms["term"] == "support_vector"].astype({"row": "Int64"})
    for rank, vote in votes.groupby(votes.groupby("sample").cumcount() + 1):
        vote = vote.set_index("sample").reindex(samples)
        for field in ("row", "label", "similarity", "contribution"):
            columns[f"why{rank}_{field}"] = vote[field].array
    others = terms[terms["term"] == "others"].set_index("sample")["contribution"]
    columns["why_others"] = others.reindex(samples, fill_value=0.0).to_numpy()
    columns["why_intercept"] = intercepts["contribution"].to_numpy()
    return columns
