"""The columns that a prediction adds to a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector, is_regressor

from dualsvm._explain.shapley import check_kernel
from dualsvm._runtime.types import Matrix
from dualsvm._tables.description import Description, Target
from dualsvm._tables.model import predictions_of, votes_on
from dualsvm._tables.reasons import column_values, telling_words

# An estimator that was saved from Python has no description, so its answers are left as they are.
AS_IT_IS = Target(name="", task="classification")


class Extras(NamedTuple):
    """What `dualsvm predict` was asked for besides the predictions."""

    scores: bool = False
    probabilities: bool = False
    explain: int = 0  # It is the number of training rows to name for each prediction.
    explain_columns: int = 0


def check_extras(estimator: Any, extras: Extras) -> None:
    if is_regressor(estimator) and (extras.scores or extras.probabilities):
        raise ValueError("--scores and --probabilities are for classes, and this is a regression")
    if extras.probabilities and not hasattr(estimator, "predict_proba"):
        cure = (
            "Fit it again with --probability, or use" if hasattr(estimator, "classes_") else "Use"
        )
        raise ValueError(f"The model has no probabilities. {cure} --scores")
    if extras.explain and not hasattr(estimator, "explain"):
        raise ValueError(
            f"A {type(estimator).__name__} keeps no training rows for --explain to name. Use "
            "--explain-columns, or fit again with --kernel linear"
        )
    if extras.explain_columns:
        check_kernel(estimator, "use --explain")


def predict_columns(
    estimator: Any, description: Description | None, X: Matrix, extras: Extras
) -> pd.DataFrame:
    """The prediction for each prepared row, and the extras other than `explain_columns`."""
    target = AS_IT_IS if description is None else description.target
    columns = {"prediction": predictions_of(estimator, target, X)}
    if extras.scores:
        scores = target.decode(estimator.decision_function(X))
        columns |= {"score": scores} if scores.ndim == 1 else _by_class("score", estimator, scores)
    if extras.probabilities:
        columns |= _by_class("probability", estimator, estimator.predict_proba(X))
    if extras.explain:
        # No row votes for an anomaly, but the nearest normal ones tell what it lacks.
        side = "both" if is_outlier_detector(estimator) else "for"
        if description is None:
            terms = estimator.explain(X, extras.explain, side)
        else:
            terms = votes_on(estimator, description, X, extras.explain, side)
        columns |= _by_sample(terms, min(extras.explain, len(estimator.support_)))
    return pd.DataFrame(columns)


def reason_columns(
    estimator: Any,
    description: Description | None,
    X: Matrix,
    background: Matrix,
    names: list[str],
    cells: Matrix,
    top: int,
) -> pd.DataFrame:
    """Each row's `top` columns by Shapley value. `cells` has the file's values under `names`."""
    target = AS_IT_IS if description is None else description.target
    preparation: Any = None if description is None else description.preparation
    found = column_values(estimator, preparation, X, background)
    values = found.values * target.scale
    rows = np.arange(X.shape[0])
    top_columns = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :top]

    def shown(row: int, column: int) -> object:
        """A cell's own value, or for a text the words that matter most."""
        if column not in found.words:
            return cells[row, column]
        word_values = found.words[column][[row]]
        return telling_words(preparation.columns[column], word_values, values[row, column])

    reasons: dict[str, Any] = {}
    if found.pairs is not None:
        reasons["reason_pair"] = _versus(found.pairs)
    for rank, columns in enumerate(top_columns.T, 1):
        reasons[f"reason{rank}_column"] = [names[column] for column in columns]
        reasons[f"reason{rank}_value"] = pd.Series(map(shown, rows, columns), dtype=object)
        reasons[f"reason{rank}_contribution"] = values[rows, columns]
    base = target.decode(found.totals) - values.sum(axis=1)
    values[rows[:, None], top_columns] = 0
    reasons["reason_others"] = values.sum(axis=1)
    reasons["reason_base"] = base
    return pd.DataFrame(reasons)


def _by_class(prefix: str, estimator: Any, values: np.ndarray) -> dict[str, Any]:
    pairs = zip(estimator.classes_, values.T, strict=True)
    return {f"{prefix}_{label}": column for label, column in pairs}


def _versus(pairs: Any) -> list[str]:
    return [f"{first} vs {second}" for first, second in pairs]


def _by_sample(terms: pd.DataFrame, top: int) -> dict[str, Any]:
    """Lay each sample's terms out side by side, so that the table keeps one row for it."""
    intercepts = terms[terms["term"] == "intercept"].set_index("sample")
    samples = intercepts.index
    columns = {}
    if "pair" in terms:
        columns["why_pair"] = _versus(intercepts["pair"])
    votes = terms[terms["term"] == "support_vector"].astype({"row": "Int64"})
    ranks = votes.groupby("sample").cumcount() + 1
    for rank in range(1, top + 1):
        vote = votes[ranks == rank].set_index("sample").reindex(samples)
        for field in ("row", "label", "similarity", "contribution"):
            columns[f"why{rank}_{field}"] = vote[field].array
    others = terms[terms["term"] == "others"].set_index("sample")["contribution"]
    columns["why_others"] = others.reindex(samples, fill_value=0.0).to_numpy()
    columns["why_intercept"] = intercepts["contribution"].to_numpy()
    return columns
