"""The marks for rows: a shape for each class, and a ring around each support vector."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dualsvm._explain.margins import class_codes, is_at_bound, support_codes, upper_bounds
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    LegendEntry,
    class_name,
    line_entry,
    scatter,
)

_COLOURS = BLUE, ORANGE, "#00805e", "#b8568c", "#3d3d3d", "#3f9fd6", "#b5441b"
_SHAPES = "o", "^", "P", "s", "v", "D", "X", "p", "*", "<", ">"
_LISTED_CLASSES = 12
_MANY_RINGS = 250
_RINGS: dict[str, dict[str, Any]] = {
    "free": {"edgecolors": INK, "linewidths": 1.3, "linestyles": "solid", "zorder": 5},
    "bounded": {
        "edgecolors": "#444444",
        "linewidths": 0.85,
        "linestyles": [(0, (1.6, 1.6))],
        "zorder": 4,
    },
}


def _style_index(model: Model, code: int) -> int:
    """With two classes the positive one is blue, to match the bars that raise a value."""
    return 1 - code if len(model.n_support) == 2 else code


def class_colour(model: Model, code: int) -> str:
    return _COLOURS[_style_index(model, code) % len(_COLOURS)]


def _inches_per_mark(ax: Axes, count: int) -> float:
    """The width that each of `count` marks has to itself. Marks shrink as the plot fills."""
    return float(ax.bbox.width / ax.figure.dpi / np.sqrt(max(count, 1)))


def mark_area(ax: Axes, count: int) -> float:
    """The area of each of `count` marks, in square points."""
    return float(np.clip(48 * _inches_per_mark(ax, count), 3, 42))


def draw_rows(ax: Axes, points: Floats, **style: Any) -> Any:
    """Draw a mark at each of the points, (n_rows, 2)."""
    area = style.get("s") or mark_area(ax, len(points))
    style = {"s": area, "linewidths": min(1.0, area / 12), "zorder": 3} | style
    return scatter(ax, points[:, 0], points[:, 1], **style)


def draw_classes(ax: Axes, model: Model, points: Floats, y: Any) -> list[LegendEntry]:
    """Draw each row with the mark of its class."""
    assert model.classes is not None
    codes = class_codes(model, y)
    area = mark_area(ax, len(points))
    entries: list[LegendEntry] = []
    for code, label in enumerate(model.classes):
        # Consecutive classes differ in shape and in fill, so that no reader needs the colour.
        index = _style_index(model, code)
        shape = _SHAPES[index % len(_SHAPES)]
        colour = class_colour(model, code)
        fill = colour if index % 2 == 0 else "white"
        draw_rows(
            ax,
            points[codes == code],
            s=area,
            gid=f"class-{code}",
            marker=shape,
            facecolors=fill,
            edgecolors=colour,
        )
        entries.append(line_entry(class_name(label), ls="", marker=shape, mfc=fill, mec=colour))
    if len(entries) > _LISTED_CLASSES:
        n_unlisted = len(entries) - _LISTED_CLASSES + 1
        entries[-n_unlisted:] = [(Patch(visible=False), f"and {n_unlisted} more classes")]
    if (codes < 0).any():
        draw_rows(ax, points[codes < 0], s=area, marker="x", c=GREY, gid="class-unknown")
        entries.append(line_entry("not a class of the model", ls="", marker="x", color=GREY))
    return entries


def draw_rings(ax: Axes, model: Model, centres: Floats) -> list[LegendEntry]:
    """Draw a ring around each support vector, with an area in proportion to its α.

    Beyond two classes a ring shows the row's largest α, and counts as bounded if any α is.
    """
    alpha = np.abs(model.dual_coef.T)
    if not alpha.any():
        return []
    largest_area = float(np.clip(380 * _inches_per_mark(ax, len(alpha)), 36, 620))
    areas = largest_area * alpha.max(axis=1) / alpha.max()
    is_bounded: Any
    if model.cost is None:  # LIBSVM's files hold no C, so nothing is known to be free or bounded.
        is_bounded = np.zeros(len(alpha), bool)
        names = {"free": "support vector"}
    else:
        upper = upper_bounds(model, model.support, support_codes(model))
        is_bounded = is_at_bound(alpha, upper).any(axis=1)
        names = {"free": "free", "bounded": "bounded"}

    entries: list[LegendEntry] = []
    for kind, name in names.items():
        chosen = is_bounded if kind == "bounded" else ~is_bounded
        if not chosen.any():
            continue
        x, y = centres[chosen].T
        rings = scatter(ax, x, y, s=areas[chosen], gid=kind, facecolors="none", **_RINGS[kind])
        if np.count_nonzero(chosen) > _MANY_RINGS:  # So many rings would hide the rows.
            rings.set(alpha=0.35, zorder=2)
        sample = ax.scatter([], [], s=110, facecolors="none", **_RINGS[kind])
        entries.append((sample, f"{name}, area ∝ α"))
    return entries


def dot_entry(label: str) -> LegendEntry:
    """The legend entry of rows that have no class."""
    return Line2D([], [], linestyle="", marker="o", markersize=4, color=BLUE), label
