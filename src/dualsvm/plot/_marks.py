"""The marks for rows: a shape for each class, and a ring around each support vector."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dualsvm._explain.margins import class_codes, is_at_bound, support_codes, upper_bounds
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import BLUE, GREY, INK, ORANGE, Key, class_name, line_key, scatter

_COLOURS = BLUE, ORANGE, "#00805e", "#b8568c", "#3d3d3d", "#3f9fd6", "#b5441b"
_SHAPES = "o", "^", "P", "s", "v", "D", "X", "p", "*", "<", ">"
_LISTED_CLASSES = 12
_MANY_RINGS = 250
_RINGS: dict[str, dict[str, Any]] = {
    "free": {"edgecolors": INK, "linewidths": 1.3, "linestyles": "solid"},
    "bounded": {"edgecolors": "#444444", "linewidths": 0.85, "linestyles": [(0, (1.6, 1.6))]},
}


def _look(model: Model, code: int) -> int:
    """Of two classes the positive one comes first, to match the bars that raise a value."""
    return 1 - code if len(model.n_support) == 2 else code


def class_colour(model: Model, code: int) -> str:
    return _COLOURS[_look(model, code) % len(_COLOURS)]


def _class_style(model: Model, code: int) -> dict[str, Any]:
    """Neighbours differ in shape and in fill, besides colour."""
    look, colour = _look(model, code), class_colour(model, code)
    face = "white" if look % 2 else colour
    return {"marker": _SHAPES[look % len(_SHAPES)], "facecolors": face, "edgecolors": colour}


def _room_for_each(ax: Axes, count: int) -> float:
    """In inches. Marks shrink as the plot fills."""
    return float(ax.bbox.width / ax.figure.dpi / np.sqrt(max(count, 1)))


def mark_area(ax: Axes, count: int) -> float:
    return float(np.clip(48 * _room_for_each(ax, count), 3, 42))


def draw_rows(ax: Axes, points: Floats, **style: Any) -> Any:
    area = style.get("s") or mark_area(ax, len(points))
    style = {"s": area, "linewidths": min(1.0, area / 12), "zorder": 3} | style
    return scatter(ax, points[:, 0], points[:, 1], **style)


def draw_classes(ax: Axes, model: Model, points: Floats, y: Any) -> list[Key]:
    codes, area = class_codes(model, y), mark_area(ax, len(points))
    keys: list[Key] = []
    labels: Any = model.classes
    for code, label in enumerate(labels):
        style = _class_style(model, code)
        draw_rows(ax, points[codes == code], s=area, gid=f"class-{code}", **style)
        faces = {"mfc": style["facecolors"], "mec": style["edgecolors"]}
        keys.append(line_key(class_name(label), linestyle="", marker=style["marker"], **faces))
    if len(keys) > _LISTED_CLASSES:
        more = len(keys) - _LISTED_CLASSES + 1
        keys[-more:] = [(Patch(visible=False), f"and {more} more classes")]
    if (codes < 0).any():
        draw_rows(ax, points[codes < 0], s=area, marker="x", c=GREY, gid="class-unknown")
        keys.append(line_key("not a class of the model", linestyle="", marker="x", color=GREY))
    return keys


def draw_rings(ax: Axes, model: Model, centres: Floats) -> list[Key]:
    """Beyond two classes a ring shows the row's largest α, and is bounded if any α is."""
    sizes = np.abs(model.dual_coef.T)
    if not sizes.any():
        return []
    largest = float(np.clip(380 * _room_for_each(ax, len(sizes)), 36, 620))
    areas = largest * sizes.max(axis=1) / sizes.max()
    is_bounded: Any = np.zeros(len(sizes), bool)
    if model.cost is not None:
        upper = upper_bounds(model, model.support, support_codes(model))
        is_bounded = is_at_bound(sizes, upper).any(axis=1)
    free = "free" if model.cost is not None else "support vector"  # LIBSVM's files hold no C
    keys: list[Key] = []
    for kind, name, chosen in ("free", free, ~is_bounded), ("bounded", "bounded", is_bounded):
        if chosen.any():
            style = {"facecolors": "none", "zorder": 5 if kind == "free" else 4, **_RINGS[kind]}
            rings = scatter(ax, *centres[chosen].T, s=areas[chosen], gid=kind, **style)
            if chosen.sum() > _MANY_RINGS:  # they would bury the rows
                rings.set(alpha=0.35, zorder=2)
            keys.append((ax.scatter([], [], s=110, **style), f"{name}, area ∝ α"))
    return keys


def plain_key(label: str) -> Key:
    return Line2D([], [], linestyle="", marker="o", markersize=4, color=BLUE), label
