"""What the plots share: axes, colours, legends, and users' text."""

import unicodedata
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from dualsvm._runtime.types import Floats

BLUE, ORANGE, INK, GREY, PALE = "#0b5fa5", "#cf7200", "#1a1a1a", "#6f6f6f", "#d4d4d4"
SOLID_BAR: dict[str, Any] = {"facecolor": BLUE, "edgecolor": BLUE}
HATCHED_BAR: dict[str, Any] = {"facecolor": "#fdf1df", "edgecolor": ORANGE, "hatch": "/////"}
# For any text that holds a user's words, so that a dollar sign is a dollar sign.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

Key = tuple[Artist, str]  # an entry of a legend

_MANY_POINTS = 1000


def new_axes(width: float, height: float, **layout: Any) -> Any:
    import matplotlib.pyplot as plt  # it picks a backend, which callers with axes do not need

    engine = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07, compress=True)
    return plt.subplots(figsize=(width, height), layout=engine, **layout)[1]


def plain(value: object, longest: int = 32) -> str:
    """One short line. Control characters have no glyph, and would break an SVG file."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)  # labels read from a file are often floats
    letters = (" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(value))
    text = " ".join("".join(letters).split())
    if len(text) <= longest:
        return text
    tail = longest // 3  # names often differ only in how they end
    return f"{text[: longest - tail - 1]}…{text[-tail:]}"


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_flat(values: Floats) -> bool:
    """A model with w = 0 is, and a plot of it would trace its rounding errors."""
    return bool(np.ptp(values) <= 1e-9 * np.abs(values).max())


def class_name(label: object, longest: int = 32) -> str:
    """A bare number would be taken for a measurement."""
    return f"class {plain(label)}".replace("-", "−") if is_number(label) else plain(label, longest)


def number(value: float, digits: int = 3) -> str:
    """To at least `digits` figures, and without an exponent where people would write none."""
    if np.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value + 0.0:.{digits}g}"
    return text.replace("e-0", "e-").replace("e+0", "e+").replace("e+", "e").replace("-", "−")


def label_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)
    ax.set_title(title, fontsize="medium", **AS_TEXT)


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def line_key(label: str, **style: Any) -> Key:
    return Line2D([], [], **style), label


def add_legend(ax: Axes, keys: Sequence[Key]) -> None:
    """Beside the axes if the figure's layout will make room there, and otherwise within them."""
    if ax.figure.get_layout_engine() is None:
        fill_legend(ax, keys, loc="best", framealpha=0.85)
    else:
        fill_legend(ax, keys, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def fill_legend(owner: Any, keys: Sequence[Key], **placement: Any) -> None:
    handles, labels = [handle for handle, _ in keys], [label for _, label in keys]
    for text in owner.legend(handles, labels, fontsize="small", **placement).get_texts():
        text.set(**AS_TEXT)


def scatter(ax: Axes, x: Floats, y: Floats, **style: Any) -> PathCollection:
    """Of a great many points, draw one for each spot that the eye can tell from the next."""
    is_crowded = len(x) > _MANY_POINTS
    if is_crowded:
        across, up = (np.rint(600 * (v - v.min()) / (np.ptp(v) or 1.0)) for v in (x, y))
        kept = np.unique(1000 * across + up, return_index=True)[1]
        x, y = x[kept], y[kept]
        style = {k: v[kept] if isinstance(v, np.ndarray) else v for k, v in style.items()}
    return ax.scatter(x, y, rasterized=is_crowded, **style)
