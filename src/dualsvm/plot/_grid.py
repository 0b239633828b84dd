"""A search's scores as a heat map."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from dualsvm._runtime.types import Floats, Ints
from dualsvm.plot._canvas import AS_TEXT, INK, is_number, label_axes, new_axes, number, plain

_MOST_NUMBERED = 11, 16  # columns and lines
_MOST_TICKS = 16
_ABSENT = "–"


def grid(search: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a search's mean test scores as a heat map, with the best one framed.

    C runs across and gamma up; without them, the first parameters that vary take their places.
    If still more vary, a cell shows its best score.

    Parameters
    ----------
    search : a fitted SVCCV, SVRCV or GridSearchCV, or its `cv_results_`.
    metric : str, optional
        Which score to show, if the search has several. By default the one that it refits on.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    results = getattr(search, "cv_results_", search)
    if not isinstance(results, Mapping | pd.DataFrame) or "params" not in results:
        raise TypeError("Expected a fitted SVCCV, SVRCV or GridSearchCV, or its cv_results_.")
    metric = _choose_metric(results, metric, getattr(search, "refit", None))
    scores, points = np.asarray(results[f"mean_test_{metric}"], float), list(results["params"])
    if not np.isfinite(scores).any():
        raise ValueError("Every fit of this search failed, so there is no score to draw.")
    best, name = int(np.nanargmax(scores)), f"mean test {plain(metric)}"
    return draw_grid(ax, points, scores, best, name)


def draw_grid(
    ax: Axes | None,
    points: list[dict[str, Any]],
    scores: Floats,
    best: int,
    name: str,
    *,
    is_error: bool = False,
) -> Axes:
    """Good cells are light: those of high scores, or of low errors."""
    across, up, *hidden = _choose_parameters(points)
    (columns, x_ticks), (lines, y_ticks) = _places(points, across), _places(points, up)
    cells = np.full((len(y_ticks), len(x_ticks)), np.nan)
    better = np.fmin if is_error else np.fmax
    better.at(cells, (lines, columns), np.where(np.isfinite(scores), scores, np.nan))

    width, height = np.clip(2.4 + 0.7 * len(x_ticks), 5, 11), 1.7 + 0.42 * min(len(y_ticks), 14)
    ax = ax or new_axes(width, height)
    _draw_cells(ax, cells, name, is_error)
    frame: dict[str, Any] = {"fill": False, "ec": INK, "lw": 2.2, "clip_on": False, "zorder": 3}
    corner = columns[best] - 0.5, lines[best] - 0.5
    halo = withStroke(linewidth=4.4, foreground="white")
    ax.add_patch(Rectangle(corner, 1, 1, gid="best", path_effects=[halo], **frame))
    for axis, ticks in (ax.xaxis, x_ticks), (ax.yaxis, y_ticks if up else []):
        step = 1 + (len(ticks) - 1) // _MOST_TICKS if ticks else 1
        axis.set_ticks(range(0, len(ticks), step), ticks[::step], fontsize="small", **AS_TEXT)
    label_axes(
        ax, _short(across), _short(up), _title(points[best], scores[best], across, up, hidden)
    )
    return ax


def _choose_metric(results: Any, asked: str | None, refit: object) -> str:
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    chosen = asked or (metrics[0] if len(metrics) == 1 else refit)
    if not isinstance(chosen, str) or chosen not in metrics:
        raise ValueError(f"metric must be one of the search's scores: {', '.join(metrics)}.")
    return chosen


def _choose_parameters(points: list[dict[str, Any]]) -> list[str]:
    """The parameter across, the one up or "", and any others that vary."""
    names = list(dict.fromkeys(name for point in points for name in point))
    varying = [name for name in names if len(_places(points, name)[1]) > 1]
    rank = {"C": 0, "nu": 1, "gamma": 2}
    fixed = [name for name in names if name not in varying and _short(name) in rank]
    shown = [*sorted(varying, key=lambda name: rank.get(_short(name), 3)), *fixed][:2]
    shown.sort(key=lambda name: rank.get(_short(name), 3))
    return [*[*shown, "", ""][:2], *(name for name in varying if name not in shown)]


def _places(points: list[dict[str, Any]], name: str) -> tuple[Ints, list[str]]:
    """Each point's place along an axis, and the axis's labels: words first, then rising numbers."""
    values = [point.get(name, _ABSENT) for point in points]
    keys = [(1, float(v), "") if is_number(v) else (0, 0.0, str(v)) for v in values]
    ordered = sorted(set(keys))
    place_of = {key: place for place, key in enumerate(ordered)}
    labels = [number(size) if has_size else plain(word, 16) for has_size, size, word in ordered]
    return np.array([place_of[key] for key in keys]), labels


def _short(name: str) -> str:
    """Without a pipeline's prefix."""
    return plain(name.rpartition("__")[2])


def _shaded_range(merits: Floats) -> tuple[float, float]:
    """A few hopeless cells would use up the shades that the good ones need."""
    low, high = float(np.nanquantile(merits, 0.25, method="lower")), float(np.nanmax(merits))
    low = low if low < high else float(np.nanmin(merits))
    return low if low < high else high - (abs(high) or 1.0) / 100, high


def _draw_cells(ax: Axes, cells: Floats, name: str, is_error: bool) -> None:
    merits = -cells if is_error else cells
    palette, bad_end = ("cividis_r", "max") if is_error else ("cividis", "min")
    low, high = _shaded_range(merits)
    shades = Normalize(-high, -low) if is_error else Normalize(low, high)
    colours = mpl.colormaps[palette].with_extremes(bad="white")
    image = ax.imshow(cells, colours, shades, origin="lower", aspect="auto", interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, extend=bad_end if np.nanmin(merits) < low else "neither")
    bar.set_label(name, **AS_TEXT)
    bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    ax.tick_params(length=0, pad=6)
    ax.spines[:].set_visible(False)
    if cells.shape[1] > _MOST_NUMBERED[0] or cells.shape[0] > _MOST_NUMBERED[1]:
        return
    is_dark = merits <= low + 0.52 * (high - low)
    for line, column in np.ndindex(cells.shape):
        score, ink = float(cells[line, column]), "white" if is_dark[line, column] else INK
        ax.text(column, line, _score(score), c=ink, ha="center", va="center", fontsize="small")


def _score(value: float) -> str:
    if np.isnan(value):
        return _ABSENT
    return f"{value:.4f}".replace("-", "−") if 0.01 <= abs(value) < 10 else number(value, 4)


def _title(point: dict[str, Any], score: float, across: str, up: str, hidden: list[str]) -> str:
    settings = [
        f"{_short(name)} = {_places([point], name)[1][0]}"
        for name in (across, up, *hidden)
        if name in point
    ]
    title = f"Best: {_score(score)} at {', '.join(settings)}"
    return f"{title}\neach cell at its best {', '.join(map(_short, hidden))}" if hidden else title
