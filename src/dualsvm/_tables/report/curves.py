"""ROC and precision-recall curves, for two classes."""

import numpy as np
from matplotlib.axes import Axes
from sklearn import metrics

from dualsvm._runtime.types import Bools, Floats
from dualsvm.plot import _canvas as canvas


def draw_curves(roc: Axes, recall: Axes, is_positive: Bools, scores: Floats, name: str) -> None:
    """A higher score speaks for the class `name`."""
    false_rates, true_rates, _ = metrics.roc_curve(is_positive, scores)
    roc.plot(false_rates, true_rates, c=canvas.BLUE)
    roc.plot([0, 1], [0, 1], c=canvas.GREY, lw=1, ls="dashed")
    title = f"ROC: area {metrics.auc(false_rates, true_rates):.3f}"
    canvas.label_axes(roc, "share of the other rows flagged", f"share of {name} found", title)

    precisions, recalls, _ = metrics.precision_recall_curve(is_positive, scores)
    recall.plot(recalls, precisions, c=canvas.BLUE, drawstyle="steps-post")
    recall.axhline(float(is_positive.mean()), c=canvas.GREY, lw=1, ls="dashed")
    title = f"Average precision {metrics.average_precision_score(is_positive, scores):.3f}"
    canvas.label_axes(recall, f"share of {name} found", "share of flags that are right", title)

    is_flagged = scores > 0
    found = is_flagged[is_positive].mean()
    roc.plot(is_flagged[~is_positive].mean(), found, "o", c=canvas.INK, clip_on=False)
    if is_flagged.any():
        recall.plot(found, np.mean(is_positive[is_flagged]), "o", c=canvas.INK, clip_on=False)
    for ax in (roc, recall):
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        canvas.open_frame(ax)
