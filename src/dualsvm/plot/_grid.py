"""A search's scores as a heat map."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from dualsvm._runtime.types import Floats, Ints
from dualsvm.plot._canvas import AS_TEXT, INK, is_number, label_axes, new_axes, number, plain
from dualsvm.plot._docstrings import with_shared_text

# In a larger grid the cells are too small to hold their scores.
_MAX_NUMBERED_COLUMNS = 11
_MAX_NUMBERED_ROWS = 16
_MAX_TICKS = 16
# These parameters take the axes first, in this order.
_PREFERRED = ("C", "nu", "gamma")
_ABSENT = "–"


@with_shared_text
def grid(search: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a search's mean test scores as a heat map, with the best one framed.

    C runs across and gamma up; without them, the first parameters that vary take their places.
    If still more vary, a cell shows its best score.

    Parameters
    ----------
    search : SVCCV, SVRCV, GridSearchCV or dict
        A fitted search, or its `cv_results_`.
    metric : str, default=None
        Which score to show, if the search has several. By default the one that it refits on.
    {ax}

    {returns}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVCCV, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.grid(SVCCV(Cs=[1, 10], gammas=[0.1, 1]).fit(X, y))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('C', 'gamma')
    """
    results = getattr(search, "cv_results_", search)
    if not isinstance(results, Mapping | pd.DataFrame) or "params" not in results:
        raise TypeError("Expected a fitted SVCCV, SVRCV or GridSearchCV, or its cv_results_.")
    metric = _choose_metric(results, metric, getattr(search, "refit", None))
    scores = np.asarray(results[f"mean_test_{metric}"], float)
    if not np.isfinite(scores).any():
        raise ValueError("Every fit of this search failed, so there is no score to draw.")
    best = int(np.nanargmax(scores))
    return draw_grid(ax, list(results["params"]), scores, best, f"mean test {plain(metric)}")


class _Parameters(NamedTuple):
    """Which parameters the plot shows. An axis without one has the name ""."""

    across: str
    up: str
    hidden: list[str]  # These vary too, and each cell shows the best score over them.


def draw_grid(
    ax: Axes | None,
    points: list[dict[str, Any]],
    scores: Floats,
    best: int,
    name: str,
    *,
    is_error: bool = False,
) -> Axes:
    """Draw a score for each point of a grid, and frame the point with the index `best`.

    Good cells are light. They have high scores, or low ones if `is_error`. `name` is the score's.
    """
    parameters = _choose_parameters(points)
    columns, x_labels = _positions(points, parameters.across)
    rows, y_labels = _positions(points, parameters.up)
    cells = np.full((len(y_labels), len(x_labels)), np.nan)
    better = np.fmin if is_error else np.fmax
    better.at(cells, (rows, columns), np.where(np.isfinite(scores), scores, np.nan))

    if ax is None:
        width = np.clip(2.4 + 0.7 * len(x_labels), 5, 11)
        height = 1.7 + 0.42 * min(len(y_labels), 14)
        ax = new_axes(width, height)
    _draw_cells(ax, cells, name, is_error)
    _frame_cell(ax, rows[best], columns[best])
    _set_ticks(ax.xaxis, x_labels)
    _set_ticks(ax.yaxis, y_labels if parameters.up else [])
    title = _title(points[best], scores[best], parameters)
    label_axes(ax, _short_name(parameters.across), _short_name(parameters.up), title)
    return ax


def _choose_metric(results: Any, asked: str | None, refit: object) -> str:
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    chosen = asked or (metrics[0] if len(metrics) == 1 else refit)
    if not isinstance(chosen, str) or chosen not in metrics:
        raise ValueError(f"metric must be one of the search's scores: {', '.join(metrics)}.")
    return chosen


def _choose_parameters(points: list[dict[str, Any]]) -> _Parameters:
    """The axes go to parameters that vary, and then to preferred ones that have a single value."""
    varying = []
    fixed = []
    for name in dict.fromkeys(name for point in points for name in point):
        _, labels = _positions(points, name)
        if len(labels) > 1:
            varying.append(name)
        elif _short_name(name) in _PREFERRED:
            fixed.append(name)
    candidates = sorted(varying, key=_preference) + fixed
    shown = sorted(candidates[:2], key=_preference)
    return _Parameters(
        across=shown[0] if len(shown) > 0 else "",
        up=shown[1] if len(shown) > 1 else "",
        hidden=[name for name in varying if name not in shown],
    )


def _preference(name: str) -> int:
    name = _short_name(name)
    return _PREFERRED.index(name) if name in _PREFERRED else len(_PREFERRED)


def _positions(points: list[dict[str, Any]], name: str) -> tuple[Ints, list[str]]:
    """Each point's position along a parameter's axis, and the labels of that axis.

    Values that are words come first, and then the numbers in ascending order.
    """
    values = [point.get(name, _ABSENT) for point in points]
    values = [float(value) if is_number(value) else str(value) for value in values]
    words = sorted({value for value in values if isinstance(value, str)})
    numbers = sorted({value for value in values if isinstance(value, float)})
    position_of = {value: position for position, value in enumerate([*words, *numbers])}
    labels = [plain(word, 16) for word in words] + [number(value) for value in numbers]
    return np.array([position_of[value] for value in values]), labels


def _short_name(name: str) -> str:
    """A parameter's name without a pipeline's prefix."""
    return plain(name.rpartition("__")[2])


def _shaded_range(gains: Floats) -> tuple[float, float]:
    """The values at the two ends of the colour scale, where higher is better.

    The worst quarter is left out, or a few hopeless cells would use up the shades.
    """
    high = float(np.nanmax(gains))
    low = float(np.nanquantile(gains, 0.25, method="lower"))
    if low == high:
        low = float(np.nanmin(gains))
    if low == high:
        low = high - (abs(high) or 1.0) / 100
    return low, high


def _draw_cells(ax: Axes, cells: Floats, name: str, is_error: bool) -> None:
    gains = -cells if is_error else cells
    low, high = _shaded_range(gains)
    if is_error:
        palette = "cividis_r"
        shades = Normalize(-high, -low)
        bad_end = "max"
    else:
        palette = "cividis"
        shades = Normalize(low, high)
        bad_end = "min"
    colours = mpl.colormaps[palette].with_extremes(bad="white")
    image = ax.imshow(cells, colours, shades, origin="lower", aspect="auto", interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, extend=bad_end if np.nanmin(gains) < low else "neither")
    bar.set_label(name, **AS_TEXT)
    bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    ax.tick_params(length=0, pad=6)
    ax.spines[:].set_visible(False)

    n_rows, n_columns = cells.shape
    if n_columns > _MAX_NUMBERED_COLUMNS or n_rows > _MAX_NUMBERED_ROWS:
        return
    is_dark = gains <= low + 0.52 * (high - low)
    for row, column in np.ndindex(cells.shape):
        text = _score_text(float(cells[row, column]))
        colour = "white" if is_dark[row, column] else INK
        ax.text(column, row, text, c=colour, ha="center", va="center", fontsize="small")


def _frame_cell(ax: Axes, row: int, column: int) -> None:
    frame = Rectangle(
        (column - 0.5, row - 0.5),
        width=1,
        height=1,
        gid="best",
        fill=False,
        edgecolor=INK,
        linewidth=2.2,
        path_effects=[withStroke(linewidth=4.4, foreground="white")],
        clip_on=False,
        zorder=3,
    )
    ax.add_patch(frame)


def _set_ticks(axis: Axis, labels: list[str]) -> None:
    step = max(1, math.ceil(len(labels) / _MAX_TICKS))
    axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize="small", **AS_TEXT)


def _score_text(value: float) -> str:
    if np.isnan(value):
        return _ABSENT
    return f"{value:.4f}".replace("-", "−") if 0.01 <= abs(value) < 10 else number(value, 4)


def _title(point: dict[str, Any], score: float, parameters: _Parameters) -> str:
    settings = []
    for name in (parameters.across, parameters.up, *parameters.hidden):
        if name in point:
            _, labels = _positions([point], name)
            settings.append(f"{_short_name(name)} = {labels[0]}")
    title = f"Best: {_score_text(score)} at {', '.join(settings)}"
    if parameters.hidden:
        hidden = ", ".join(_short_name(name) for name in parameters.hidden)
        title += f"\neach cell at its best {hidden}"
    return title
