"""The class weights under which a model serves the metric that judges it."""

from typing import Any, TypeAlias

import numpy as np

from dualsvm._tables.columns.target import Labels

ClassWeights: TypeAlias = str | dict[Any, float] | None


def weights_for_metric(metric: str, y: Labels) -> list[ClassWeights]:
    """The weights that are worth trying, with the likeliest first.

    Accuracy counts every row alike. Balanced accuracy and ROC AUC count every class alike. F1 lies
    between the two, and the better the model is, the nearer to accuracy, so it has three to try.
    """
    if metric == "accuracy":
        return [None]
    classes, counts = np.unique(y, return_counts=True)
    if metric not in ("f1", "f1_macro") or counts.max() < 1.5 * counts.min():
        return ["balanced"]
    halfway = np.sqrt(counts.mean() / counts).round(3)
    return [dict(zip(classes.tolist(), halfway.tolist(), strict=True)), None, "balanced"]
