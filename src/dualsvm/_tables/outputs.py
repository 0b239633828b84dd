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

AS_IT_IS = Target(name="", task="classification")  # for an estimator that was saved from Python


class Extras(NamedTuple):
    scores: bool = False
    probabilities: bool = False
    explain: int = 0  # training rows to name for each prediction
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
    target = AS_IT_IS if description is None else description.target
    columns = {"prediction": predictions_of(estimator, target, X)}
    if extras.scores:
        scores = target.decode(estimator.decision_function(X))
        columns |= {"score": scores} if scores.ndim == 1 else _by_class("score", estimator, scores)
    if extras.probabilities:
        columns |= _by_class("probability", estimator, estimator.predict_proba(X))
    if extras.explain:
        # No row votes for an anomaly, but the nearest normal ones tell what it lacks.
        asked = X, extras.explain, "both" if is_outlier_detector(estimator) else "for"
        terms = (
            votes_on(estimator, description, *asked) if description else estimator.explain(*asked)
        )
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
    """Each row's most telling columns. `cells` has the file's own values under those `names`."""
    target = AS_IT_IS if description is None else description.target
    preparation: Any = description and description.preparation
    found = column_values(estimator, preparation, X, background)
    values, rows = found.values * target.scale, np.arange(X.shape[0])
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :top]

    def shown(row: int, place: int) -> object:
        if place not in found.words:
            return cells[row, place]
        return telling_words(
            preparation.columns[place], found.words[place][[row]], values[row, place]
        )

    columns: dict[str, Any] = {}
    if found.pairs is not None:
        columns["reason_pair"] = _versus(found.pairs)
    for rank, places in enumerate(order.T, 1):
        columns[f"reason{rank}_column"] = [names[place] for place in places]
        columns[f"reason{rank}_value"] = pd.Series(map(shown, rows, places), dtype=object)
        columns[f"reason{rank}_contribution"] = values[rows, places]
    base = target.decode(found.totals) - values.sum(axis=1)
    values[rows[:, None], order] = 0
    columns |= {"reason_others": values.sum(axis=1), "reason_base": base}
    return pd.DataFrame(columns)


def _by_class(prefix: str, estimator: Any, values: np.ndarray) -> dict[str, Any]:
    pairs = zip(estimator.classes_, values.T, strict=True)
    return {f"{prefix}_{label}": column for label, column in pairs}


def _versus(pairs: Any) -> list[str]:
    return [f"{first} vs {second}" for first, second in pairs]


def _by_sample(terms: pd.DataFrame, top: int) -> dict[str, Any]:
    """Lay each sample's terms out side by side, so that the table keeps one row for it."""
    intercepts = terms[terms["term"] == "intercept"].set_index("sample")
    samples, columns = intercepts.index, {}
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
