"""One prediction, vote by vote."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes
from sklearn.base import is_regressor

from dualsvm._io.saved_model import is_table_model
from dualsvm._kernels.given import count_rows
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    AS_TEXT,
    GREY,
    HATCHED_BAR,
    INK,
    SOLID_BAR,
    class_name,
    label_axes,
    new_axes,
    number,
)
from dualsvm.plot._docstrings import with_shared_text
from dualsvm.plot._subject import Subject, subject_of

_GAP = "\N{EM SPACE}"  # A browser would close up ordinary spaces in an SVG file.


@with_shared_text
def contributions(model: Any, x: Any, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw how the votes of training rows lead from the intercept to one decision value.

    Parameters
    ----------
    {model}
    x : array-like of shape (n_features,) or (1, n_features)
        The row to explain: a vector, a Series, or a matrix or DataFrame of one row.
    top : int, default=10
        How many support vectors to show, largest contribution first. The others share one bar.
    {ax}

    {returns}

    See Also
    --------
    dualsvm.SVC.explain : The same votes as a table, for many rows.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.contributions(SVC().fit(X, y), [0.0, 1.0], top=5)
    >>> ax.get_title()
    'Predicted: class 0'
    """
    subject = subject_of(model)
    row = _as_one_row(x)
    if is_table_model(model):
        terms = model.explain(row, top)
    else:
        terms = subject.estimator.explain(subject.prepared(row), top)
    if ax is None:
        ax = new_axes(7.6, height_for(terms))
    draw_contributions(ax, subject, terms)
    return ax


def height_for(terms: pd.DataFrame) -> float:
    """The height in inches of the plot of these terms."""
    return 1.4 + 0.27 * len(terms)


def draw_contributions(ax: Axes, subject: Subject, terms: pd.DataFrame) -> None:
    """Draw `terms`, which is `explain`'s table for one sample. Its last row is the intercept."""
    votes = terms.iloc[:-1]
    intercept = float(terms["contribution"].iloc[-1])
    steps = votes["contribution"].to_numpy()
    running_sums = intercept + np.concatenate([[0], steps.cumsum()])
    total = running_sums[-1]
    _draw_steps(ax, running_sums, steps)
    is_regression = is_regressor(subject.estimator)
    if not is_regression:
        ax.axvline(0, color=INK, linewidth=0.8, zorder=1)

    model = subject.model
    # A LIBSVM file does not say which training rows its vectors were.
    noun = "vector" if model.cost is None and model.kernel.is_formula else "row"
    names = ["intercept" if model.squared_radius is None else "intercept − k(x, x)"]
    amounts = [number(intercept, 4)]
    for vote in votes.itertuples():
        names.append(_name(vote, noun, is_regression))
        amounts.append(_amount(vote))
    names.append("total")
    amounts.append(number(total, 4))
    _label_bars(ax, names, amounts)
    title, axis_name = _title_and_axis_name(subject, terms, total)
    label_axes(ax, axis_name, "", title)


def _draw_steps(ax: Axes, running_sums: Floats, steps: Floats) -> None:
    """Draw a waterfall. The intercept is at height 0, the bars follow, and the total is last."""
    heights = np.arange(len(running_sums))
    ax.use_sticky_edges = False
    for chosen, style in ((steps >= 0, SOLID_BAR), (steps < 0, HATCHED_BAR)):
        ax.barh(
            heights[1:][chosen],
            width=steps[chosen],
            height=0.62,
            left=running_sums[:-1][chosen],
            linewidth=0.8,
            zorder=2,
            **style,
        )
    ax.vlines(running_sums, heights, heights + 1, GREY, lw=0.7, zorder=1)
    ax.plot(running_sums[0], 0, "o", mfc="white", mec=INK, zorder=3)
    ax.plot(running_sums[-1], len(running_sums), "D", color=INK, gid="total", zorder=3)


def _label_bars(ax: Axes, names: list[str], amounts: list[str]) -> None:
    """Put the names on the left and the amounts on the right, from the top down."""
    heights = np.arange(len(names))
    ax.set_yticks(heights, names, fontsize="small", **AS_TEXT)
    right = ax.secondary_yaxis("right")
    right.set_yticks(heights, amounts, fontsize="small")
    for side in (ax, right):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
        side.get_yticklabels()[-1].set_fontweight("bold")
    ax.set_ylim(heights[-1] + 0.6, -0.6)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color="#eeeeee", linewidth=0.6)
    ax.set_axisbelow(True)


def _title_and_axis_name(subject: Subject, terms: pd.DataFrame, total: float) -> tuple[str, str]:
    classes = subject.model.classes
    if is_regressor(subject.estimator):
        return f"Predicted: {number(total, 4)}", "prediction"
    if classes is None:
        verdict = "inside the boundary" if total >= 0 else "outlier"
        return f"Predicted: {verdict}", _between("outlier", "inside")
    if "pair" in terms:
        winner, runner_up = [class_name(label, 20) for label in terms["pair"].iloc[0]]
        return f"Predicted: {winner}, ahead of {runner_up}", _between(runner_up, winner)
    negative, positive = [class_name(label, 20) for label in classes]
    return f"Predicted: {positive if total >= 0 else negative}", _between(negative, positive)


def _between(low: str, high: str) -> str:
    return f"← {low}{_GAP * 2}decision value{_GAP * 2}{high} →"


def _name(vote: Any, noun: str, is_regression: bool) -> str:
    if vote.term == "others":
        return "all other support vectors"
    if pd.isna(vote.label):
        return f"{noun} {vote.row}"
    label = f"y = {number(vote.label, 4)}" if is_regression else class_name(vote.label, 20)
    return f"{noun} {vote.row} ({label})"


def _amount(vote: Any) -> str:
    amount = number(vote.contribution)
    if vote.contribution >= 0:
        amount = f"+{amount}"
    if vote.term == "others":
        return amount
    return f"{amount}{_GAP}(α {number(vote.alpha)}, k {number(vote.similarity)})"


def _as_one_row(x: Any) -> Any:
    if isinstance(x, pd.Series):
        return x.to_frame().T.infer_objects()
    if isinstance(x, str):  # A pipeline or a kernel function may take text.
        return [x]
    if np.ndim(x) == 1 and (sp.issparse(x) or not isinstance(x[0], str)):
        return x.reshape(1, -1) if sp.issparse(x) else np.reshape(x, (1, -1))
    if np.ndim(x) == 0 or count_rows(x) != 1:
        raise ValueError(f"Expected one row, such as X[0], but got shape {np.shape(x)}.")
    return x
