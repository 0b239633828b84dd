"""Each multiplier against its row's margin."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    AS_TEXT,
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    Key,
    add_legend,
    label_axes,
    line_key,
    new_axes,
    open_frame,
    scatter,
)
from dualsvm.plot._subject import Subject, find_pair, pair_title, subject_of

_STYLES: dict[str, dict[str, Any]] = {
    "zero": {"marker": "|", "s": 55, "c": GREY, "linewidths": 1.0},
    "free": {"marker": "o", "s": 30, "facecolors": "white", "edgecolors": BLUE},
    "upper": {"marker": "^", "s": 34, "c": ORANGE, "edgecolors": "#7a4a0a", "linewidths": 0.4},
    "corner": {"marker": "D", "s": 44, "c": INK, "edgecolors": "white", "linewidths": 0.6},
}
_GUIDE: dict[str, Any] = {"color": PALE, "linewidth": 3.5, "solid_joinstyle": "miter"}


def kkt(model: Any, X: Any, y: Any = None, *, pair: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each training row's α against y f(x). At the optimum they all lie on one step.

    Rows that are on the margin with α at its bound have a mark of their own. Regression shows
    the signed α against the residual, and one-class models α against f(x).

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, or a pipeline or search that ends in one.
    X, y : the training data, with any number of features. One-class models need no y.
    pair : two class labels, optional
        Beyond two classes, the one pair to show. By default all are shown together.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    subject = subject_of(model)
    X, y = subject.prepared(X), subject.encoded(y)
    table, title = subject.estimator.diagnose(X, y), ""
    if pair is not None:
        place = find_pair(subject.model, pair)
        names = names_of_pairs(subject.model)[place]
        table = table[table["pair"].isin([names])] if "pair" in table else table
        title = pair_title(names)
    elif "pair" in table:
        title = f"All {len(subject.model.intercept):,} pairs of classes"
    ax = ax or new_axes(7.6, 3.8)
    draw_kkt(ax, subject, table, X, y)
    ax.set_title(title, fontsize="medium", **AS_TEXT)
    return ax


def draw_kkt(ax: Axes, subject: Subject, table: pd.DataFrame, X: Any, y: Any) -> None:
    """`table` is `diagnose`'s, for the prepared X and y."""
    model, scale = subject.model, subject.target_units[1]
    bounds = table["alpha"].abs() + table["slack_multiplier"]
    table, bounds = table[bounds > 0], bounds[bounds > 0].to_numpy()  # the others had no weight
    # In the target's own units, as the residuals here and the votes in `contributions` are.
    alpha, bounds = scale * table["alpha"].to_numpy(), scale * bounds
    x, top = table["functional_margin"].to_numpy(), bounds[0]
    x_name, y_name = "y f(x)" if model.classes is not None else "f(x)", "α"
    if model.epsilon is not None:
        residuals = np.asarray(y, np.float64).ravel() - subject.estimator.predict(X)
        x, x_name, y_name = scale * residuals[table["row"]], "residual, y − f(x)", "α − α*"
    if not np.allclose(bounds, top, rtol=1e-9, atol=0):
        alpha, top, y_name = alpha / bounds, 1.0, f"{y_name}, as a share of its bound"

    keys = _draw_rows(ax, table, x, alpha, subject)
    # A bound far above every α would flatten them all.
    height = 1.1 * (top if top <= 2 * np.abs(alpha).max() else np.abs(alpha).max() or min(top, 1))
    if model.epsilon is None:
        _draw_step(ax, x, float(model.classes is not None), top, height)
    else:
        _draw_two_steps(ax, x, scale * model.epsilon, top, height)
    if model.classes is not None:
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle="dotted", zorder=0)
        keys.append(line_key("boundary", color=GREY, linewidth=0.8, linestyle="dotted"))
    label_axes(ax, x_name, y_name)
    open_frame(ax)
    add_legend(ax, [*keys, line_key("allowed by KKT", **_GUIDE)])


def _draw_rows(
    ax: Axes, table: pd.DataFrame, x: Floats, alpha: Floats, subject: Subject
) -> list[Key]:
    model = subject.model
    edge = "boundary" if model.epsilon is None else "tube"
    edge, bound = ("margin", "α = C") if model.classes is not None else (edge, "bounded")
    names = {"zero": "α = 0", "free": "free", "upper": bound, "corner": f"{bound}, on the {edge}"}
    is_corner = ((table["bound"] == "upper") & (table["position"] == "on")).to_numpy()
    if is_corner.any():
        names["upper"] += f", off the {edge}"
    keys: list[Key] = []
    for kind, style in _STYLES.items():
        chosen = is_corner if kind == "corner" else (table["bound"] == kind).to_numpy() & ~is_corner
        if count := int(chosen.sum()):
            marks = scatter(ax, x[chosen], alpha[chosen], gid=kind, zorder=3, **style)
            keys.append((marks, f"{names[kind]} ({count:,})"))
    return keys


def _reach(x: Floats, *marks: float) -> tuple[float, float]:
    low, high = min(x.min(), *marks), max(x.max(), *marks)
    room = 0.06 * (high - low or 1.0)
    return low - room, high + room


def _draw_step(ax: Axes, x: Floats, margin: float, top: float, height: float) -> None:
    (left, right), top = _reach(x, 0, margin), min(top, 2 * height)
    ax.plot([left, margin, margin, right], [top, top, 0, 0], gid="kkt", zorder=1, **_GUIDE)
    ax.set(xlim=(left, right), ylim=(-0.07 * height, height))


def _draw_two_steps(ax: Axes, x: Floats, epsilon: float, top: float, height: float) -> None:
    (left, right), top = _reach(x, -epsilon, epsilon), min(top, 2 * height)
    corners = [left, -epsilon, -epsilon, epsilon, epsilon, right], [-top, -top, 0, 0, top, top]
    ax.plot(*corners, gid="kkt", zorder=1, **_GUIDE)
    ax.set(xlim=(left, right), ylim=(-height, height))
