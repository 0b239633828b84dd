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

BLUE = "#0b5fa5"
ORANGE = "#cf7200"
INK = "#1a1a1a"
GREY = "#6f6f6f"
PALE = "#d4d4d4"
SOLID_BAR: dict[str, Any] = {"facecolor": BLUE, "edgecolor": BLUE}
HATCHED_BAR: dict[str, Any] = {"facecolor": "#fdf1df", "edgecolor": ORANGE, "hatch": "/////"}
# Text that holds a user's words takes these options, so that a dollar sign starts no formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

LegendEntry = tuple[Artist, str]

_MANY_POINTS = 1000
_SPOTS_PER_AXIS = 600  # The eye cannot tell apart points that are closer than one such spot.
_UNPRINTABLE = ("Cc", "Cs", "Cn")  # These are Unicode's control, surrogate and unassigned codes.


def new_axes(width: float, height: float, **layout: Any) -> Any:
    """The axes of a new figure of this size in inches. `layout` goes to `pyplot.subplots`."""
    # Importing pyplot picks a backend, which a caller who brings axes does not need.
    import matplotlib.pyplot as plt

    engine = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07, compress=True)
    _, axes = plt.subplots(figsize=(width, height), layout=engine, **layout)
    return axes


def plain(value: object, longest: int = 32) -> str:
    """A user's value as one line of at most `longest` characters."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)  # Labels that were read from a file are often floats.
    # Control characters have no glyph, and would break an SVG file.
    letters = [" " if unicodedata.category(c) in _UNPRINTABLE else c for c in str(value)]
    text = " ".join("".join(letters).split())
    if len(text) <= longest:
        return text
    tail = longest // 3  # The end is kept, because names often differ only there.
    return f"{text[: longest - tail - 1]}…{text[-tail:]}"


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_flat(values: Floats) -> bool:
    """Whether the values differ only by round-off, as when w = 0. Contours would trace noise."""
    return bool(np.ptp(values) <= 1e-9 * np.abs(values).max())


def class_name(label: object, longest: int = 32) -> str:
    """A label as text. A number gets the word "class", or it would be taken for a measurement."""
    if is_number(label):
        return f"class {plain(label)}".replace("-", "−")
    return plain(label, longest)


def number(value: float, digits: int = 3) -> str:
    """A number to at least `digits` figures, without an exponent where people would write none."""
    if np.isinf(value):
        return "∞" if value > 0 else "−∞"
    if 10**digits <= abs(value) + 0.5 < 1e9:
        text = f"{value:,.0f}"
    else:
        text = f"{value + 0.0:.{digits}g}"  # Adding 0.0 turns -0.0 into 0.0.
    text = text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return text.replace("-", "−")


def label_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)
    ax.set_title(title, fontsize="medium", **AS_TEXT)


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def line_entry(label: str, **style: Any) -> LegendEntry:
    """A legend entry that shows a line or a marker in this style."""
    return Line2D([], [], **style), label


def add_legend(ax: Axes, entries: Sequence[LegendEntry]) -> None:
    """Put a legend beside the axes if the figure's layout will make room, and else within them."""
    if ax.figure.get_layout_engine() is None:
        fill_legend(ax, entries, loc="best", framealpha=0.85)
    else:
        fill_legend(ax, entries, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def fill_legend(owner: Any, entries: Sequence[LegendEntry], **placement: Any) -> None:
    """Give axes or a figure a legend, whose labels are shown as plain text."""
    handles = [handle for handle, _ in entries]
    labels = [label for _, label in entries]
    for text in owner.legend(handles, labels, fontsize="small", **placement).get_texts():
        text.set(**AS_TEXT)


def scatter(ax: Axes, x: Floats, y: Floats, **style: Any) -> PathCollection:
    """As `Axes.scatter`, but of very many points only one is drawn on each visible spot."""
    is_crowded = len(x) > _MANY_POINTS
    if is_crowded:
        spots = (_SPOTS_PER_AXIS + 1) * _spots(x) + _spots(y)
        _, kept = np.unique(spots, return_index=True)
        x = x[kept]
        y = y[kept]
        for name, value in style.items():
            if isinstance(value, np.ndarray):
                style[name] = value[kept]
    return ax.scatter(x, y, rasterized=is_crowded, **style)


def _spots(values: Floats) -> Floats:
    """The values, mapped on to the whole numbers from 0 to `_SPOTS_PER_AXIS`."""
    return np.rint(_SPOTS_PER_AXIS * (values - values.min()) / (np.ptp(values) or 1.0))
