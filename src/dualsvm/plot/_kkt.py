"""Each multiplier against its row's margin."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    AS_TEXT,
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    LegendEntry,
    add_legend,
    label_axes,
    line_entry,
    new_axes,
    open_frame,
    scatter,
)
from dualsvm.plot._docstrings import with_shared_text
from dualsvm.plot._subject import Subject, find_pair, pair_title, subject_of

_STYLES: dict[str, dict[str, Any]] = {
    "zero": {"marker": "|", "s": 55, "c": GREY, "linewidths": 1.0},
    "free": {"marker": "o", "s": 30, "facecolors": "white", "edgecolors": BLUE},
    "upper": {"marker": "^", "s": 34, "c": ORANGE, "edgecolors": "#7a4a0a", "linewidths": 0.4},
    "corner": {"marker": "D", "s": 44, "c": INK, "edgecolors": "white", "linewidths": 0.6},
}
_GUIDE: dict[str, Any] = {"color": PALE, "linewidth": 3.5, "solid_joinstyle": "miter"}


@with_shared_text
def kkt(model: Any, X: Any, y: Any = None, *, pair: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each training row's α against y f(x). At the optimum they all lie on one step.

    Rows that are on the margin with α at its bound have a mark of their own. Regression shows
    the signed α against the residual, and one-class models α against f(x).

    Parameters
    ----------
    {model}
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows that the model was fitted on, in the same order.
    y : array-like of shape (n_samples,), default=None
        The labels or targets that it was fitted on. One-class models need none.
    pair : tuple of two class labels, default=None
        Beyond two classes, the one pair to show. By default all are shown together.
    {ax}

    {returns}

    See Also
    --------
    dualsvm.SVC.diagnose : The same figures as a table.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.kkt(SVC().fit(X, y), X, y)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('y f(x)', 'α')
    """
    subject = subject_of(model)
    X = subject.prepared(X)
    y = subject.encoded(y)
    table = subject.estimator.diagnose(X, y)
    title = ""
    if pair is not None:
        pair_id = find_pair(subject.model, pair)
        labels = names_of_pairs(subject.model)[pair_id]
        title = pair_title(labels)
        if "pair" in table:
            table = table[table["pair"].isin([labels])]
    elif "pair" in table:
        title = f"All {len(subject.model.intercept):,} pairs of classes"
    if ax is None:
        ax = new_axes(7.6, 3.8)
    draw_kkt(ax, subject, table, X, y)
    ax.set_title(title, fontsize="medium", **AS_TEXT)
    return ax


def draw_kkt(ax: Axes, subject: Subject, table: pd.DataFrame, X: Any, y: Any) -> None:
    """Draw `table`, which is what `diagnose` gives for the prepared X and the encoded y."""
    model = subject.model
    bounds = (table["alpha"].abs() + table["slack_multiplier"]).to_numpy()
    has_weight = bounds > 0
    table = table[has_weight]
    # α is shown in the target's own units, as are the residuals and the votes of `contributions`.
    scale = subject.target_scale
    alpha = scale * table["alpha"].to_numpy()
    bounds = scale * bounds[has_weight]

    if model.epsilon is None:
        x = table["functional_margin"].to_numpy()
        x_name = "f(x)" if model.classes is None else "y f(x)"
        y_name = "α"
    else:
        residuals = np.asarray(y, np.float64).ravel() - subject.estimator.predict(X)
        x = scale * residuals[table["row"]]
        x_name = "residual, y − f(x)"
        y_name = "α − α*"
    bound = bounds[0]
    if not np.allclose(bounds, bound, rtol=1e-9, atol=0):
        alpha = alpha / bounds
        bound = 1.0
        y_name += ", as a share of its bound"

    entries = _draw_rows(ax, table, x, alpha, model)
    height = _axis_height(alpha, bound)
    if model.epsilon is not None:
        _draw_two_steps(ax, x, scale * model.epsilon, bound, height)
    elif model.classes is None:
        _draw_step(ax, x, 0.0, bound, height)
    else:
        _draw_step(ax, x, 1.0, bound, height)
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle="dotted", zorder=0)
        entries.append(line_entry("boundary", color=GREY, linewidth=0.8, linestyle="dotted"))
    entries.append(line_entry("allowed by KKT", **_GUIDE))
    label_axes(ax, x_name, y_name)
    open_frame(ax)
    add_legend(ax, entries)


def _draw_rows(
    ax: Axes, table: pd.DataFrame, x: Floats, alpha: Floats, model: Model
) -> list[LegendEntry]:
    """Draw each row with the mark of its kind, which is one of the keys of `_STYLES`."""
    is_corner = ((table["bound"] == "upper") & (table["position"] == "on")).to_numpy()
    kinds = np.where(is_corner, "corner", table["bound"].to_numpy())
    names = _kind_names(model, has_corners=bool(is_corner.any()))
    entries: list[LegendEntry] = []
    for kind, style in _STYLES.items():
        chosen = kinds == kind
        if chosen.any():
            marks = scatter(ax, x[chosen], alpha[chosen], gid=kind, zorder=3, **style)
            entries.append((marks, f"{names[kind]} ({np.count_nonzero(chosen):,})"))
    return entries


def _kind_names(model: Model, has_corners: bool) -> dict[str, str]:
    if model.classes is not None:
        bounded = "α = C"
        edge = "margin"
    else:
        bounded = "bounded"
        edge = "boundary" if model.epsilon is None else "tube"
    return {
        "zero": "α = 0",
        "free": "free",
        "upper": f"{bounded}, off the {edge}" if has_corners else bounded,
        "corner": f"{bounded}, on the {edge}",
    }


def _axis_height(alpha: Floats, bound: float) -> float:
    """The axis reaches the bound, unless that is so far above every α as to flatten them all."""
    largest = np.abs(alpha).max()
    if bound <= 2 * largest:
        return 1.1 * bound
    return 1.1 * (largest or min(bound, 1))


def _x_limits(x: Floats, first_mark: float, last_mark: float) -> tuple[float, float]:
    """Limits that take in the rows and two more values, with a little to spare."""
    low = min(x.min(), first_mark, last_mark)
    high = max(x.max(), first_mark, last_mark)
    padding = 0.06 * (high - low or 1.0)
    return low - padding, high + padding


def _draw_step(ax: Axes, x: Floats, margin: float, bound: float, height: float) -> None:
    """Draw where the KKT conditions hold: α is at its bound before the margin, and 0 beyond it."""
    left, right = _x_limits(x, 0, margin)
    top = min(bound, 2 * height)  # The bound may be infinite.
    ax.plot([left, margin, margin, right], [top, top, 0, 0], gid="kkt", zorder=1, **_GUIDE)
    ax.set(xlim=(left, right), ylim=(-0.07 * height, height))


def _draw_two_steps(ax: Axes, x: Floats, epsilon: float, bound: float, height: float) -> None:
    """Draw where the KKT conditions hold in regression: α is 0 in the tube, and bounded outside."""
    left, right = _x_limits(x, -epsilon, epsilon)
    top = min(bound, 2 * height)  # The bound may be infinite.
    corners_x = [left, -epsilon, -epsilon, epsilon, epsilon, right]
    corners_y = [-top, -top, 0, 0, top, top]
    ax.plot(corners_x, corners_y, gid="kkt", zorder=1, **_GUIDE)
    ax.set(xlim=(left, right), ylim=(-height, height))
