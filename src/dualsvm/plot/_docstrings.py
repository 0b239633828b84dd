"""The text that the plots' docstrings share, so that each entry is written once."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Plot = TypeVar("Plot", bound=Callable[..., Any])

_SHARED = {
    "{model}": """model : estimator
    A fitted dualsvm kernel estimator, a Pipeline or search that ends in one, or a table model.""",
    "{ax}": """ax : matplotlib.axes.Axes, default=None
    The axes to draw on. By default a new figure is made.""",
    "{returns}": """Returns
-------
ax : matplotlib.axes.Axes
    The axes that hold the plot.""",
}


def with_shared_text(plot: Plot) -> Plot:
    """A decorator that puts the shared entries in place of their names in the docstring."""
    if plot.__doc__ is None:  # `python -OO` drops docstrings.
        return plot
    text = inspect.cleandoc(plot.__doc__)
    for name, entry in _SHARED.items():
        text = text.replace(name, entry)
    plot.__doc__ = text
    return plot
