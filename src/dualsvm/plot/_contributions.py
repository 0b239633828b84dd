"""One prediction, vote by vote."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes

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
from dualsvm.plot._subject import Subject, subject_of

_GAP = "\N{EM SPACE}"  # a browser would close up ordinary spaces in an SVG


def contributions(model: Any, x: Any, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw how the votes of training rows lead from the intercept to one decision value.

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, or a pipeline or search that ends in one.
    x : one row, as a vector, a Series, or a matrix or DataFrame of one row.
    top : how many support vectors to show, largest contribution first.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    subject, row = subject_of(model), _as_one_row(x)
    if is_table_model(model):
        terms = model.explain(row, top)
    else:
        terms = subject.estimator.explain(subject.prepared(row), top)
    ax = ax or new_axes(7.6, height_for(terms))
    draw_contributions(ax, subject, terms)
    return ax


def height_for(terms: pd.DataFrame) -> float:
    return 1.4 + 0.27 * len(terms)


def draw_contributions(ax: Axes, subject: Subject, terms: pd.DataFrame) -> None:
    """`terms` is `explain`'s table for one sample, whose last line is the intercept."""
    votes, start = terms.iloc[:-1], float(terms["contribution"].iloc[-1])
    sizes = votes["contribution"].to_numpy()
    levels = start + np.concatenate([[0], sizes.cumsum()])
    _draw_steps(ax, levels, sizes)
    title, axis_name = _wording(subject, terms, levels[-1])
    is_prediction = axis_name == "prediction"
    if not is_prediction:
        ax.axvline(0, color=INK, linewidth=0.8, zorder=1)

    places = np.arange(len(votes) + 2)
    # A LIBSVM file does not say which training rows its vectors were.
    noun = "vector" if subject.model.cost is None and subject.model.kernel.is_formula else "row"
    first = "intercept" if subject.model.squared_radius is None else "intercept − k(x, x)"
    names = [first, *(_name(vote, noun, is_prediction) for vote in votes.itertuples()), "total"]
    ax.set_yticks(places, names, fontsize="small", **AS_TEXT)
    amounts = [number(start, 4), *map(_amount, votes.itertuples()), number(levels[-1], 4)]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, amounts, fontsize="small")
    for side in ax, right:
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
        side.get_yticklabels()[-1].set_fontweight("bold")
    ax.set_ylim(places[-1] + 0.6, -0.6)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color="#eeeeee", linewidth=0.6)
    ax.set_axisbelow(True)
    label_axes(ax, axis_name, "", title)


def _draw_steps(ax: Axes, levels: Floats, sizes: Floats) -> None:
    places = np.arange(1, len(levels))
    ax.use_sticky_edges = False
    for chosen, style in (sizes >= 0, SOLID_BAR), (sizes < 0, HATCHED_BAR):
        starts = levels[:-1][chosen]
        ax.barh(places[chosen], sizes[chosen], 0.62, starts, linewidth=0.8, zorder=2, **style)
    ax.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, GREY, lw=0.7, zorder=1)
    ax.plot(levels[0], 0, "o", mfc="white", mec=INK, zorder=3)
    ax.plot(levels[-1], len(levels), "D", color=INK, gid="total", zorder=3)


def _wording(subject: Subject, terms: pd.DataFrame, total: float) -> tuple[str, str]:
    """The title, and the name of the axis."""
    classes = subject.model.classes
    if classes is None:
        if not hasattr(subject.estimator, "decision_function"):
            return f"Predicted: {number(total, 4)}", "prediction"
        verdict = "inside the boundary" if total >= 0 else "outlier"
        return f"Predicted: {verdict}", _between("outlier", "inside")
    if "pair" in terms:
        high, low = (class_name(label, 20) for label in terms["pair"].iloc[0])
        title = f"Predicted: {high}, ahead of {low}"
    else:
        low, high = (class_name(label, 20) for label in classes)
        title = f"Predicted: {high if total >= 0 else low}"
    return title, _between(low, high)


def _between(low: str, high: str) -> str:
    return f"← {low}{_GAP * 2}decision value{_GAP * 2}{high} →"


def _name(vote: Any, noun: str, is_prediction: bool) -> str:
    if vote.term == "others":
        return "all other support vectors"
    if pd.isna(vote.label):
        return f"{noun} {vote.row}"
    label = f"y = {number(vote.label, 4)}" if is_prediction else class_name(vote.label, 20)
    return f"{noun} {vote.row} ({label})"


def _amount(vote: Any) -> str:
    amount = f"{'+' * (vote.contribution >= 0)}{number(vote.contribution)}"
    if vote.term == "others":
        return amount
    return f"{amount}{_GAP}(α {number(vote.alpha)}, k {number(vote.similarity)})"


def _as_one_row(x: Any) -> Any:
    if isinstance(x, pd.Series):
        return x.to_frame().T.infer_objects()
    if isinstance(x, str):  # for a pipeline or a kernel that reads text
        return [x]
    if np.ndim(x) == 1 and (sp.issparse(x) or not isinstance(x[0], str)):
        return x.reshape(1, -1) if sp.issparse(x) else np.reshape(x, (1, -1))
    if np.ndim(x) == 0 or count_rows(x) != 1:
        raise ValueError(f"Expected one row, such as X[0], but got shape {np.shape(x)}.")
    return x
