"""How a fit closed in on the optimum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._problems.history import history_of
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm.plot._canvas import (
    BLUE,
    GREY,
    ORANGE,
    Key,
    add_legend,
    label_axes,
    new_axes,
    number,
    open_frame,
)
from dualsvm.plot._subject import find_pair, pair_title, subject_of

_FLOOR = 1e-16  # where a logarithmic axis shows 0


def convergence(model: Any, *, pair: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the KKT violation, and how far the dual was below the final primal, step by step.

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, or a pipeline or search that ends in one.
    pair : two class labels, optional
        Beyond two classes, the pair to show. By default it is the one that took most steps.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    subject = subject_of(model)
    fitted = subject.model
    history = history_of(fitted)
    if history is None or fitted.certificate is None or fitted.n_iter is None:
        raise ValueError(
            "A compressed model, or one from LIBSVM, has no history. Plot a fitted one."
        )
    place = int(fitted.n_iter.argmax()) if pair is None else find_pair(fitted, pair)
    steps, _, dual, violation = history[history[:, 0] == place, 1:].T
    certificate = fitted.certificate.parts[place]
    reference = "primal" if np.isfinite(certificate.primal) else "dual"
    best = getattr(certificate, reference)
    size = max(abs(best), abs(certificate.dual))
    shortfall = (best - dual) / (size if size > 1e-12 * np.abs(dual).max() else abs(dual[0]) or 1.0)

    ax = ax or new_axes(7.6, 3.8)
    keys: list[Key] = []
    for values, name, colour, dashes, marker in (
        (violation, "KKT violation", BLUE, "solid", "o"),
        (shortfall, f"dual below the final\n{reference}, relative", ORANGE, "dashed", "^"),
    ):
        marks: dict[str, Any] = {"marker": marker, "markersize": 4} if len(steps) <= 40 else {}
        (line,) = ax.plot(steps, np.maximum(values, _FLOOR), c=colour, ls=dashes, **marks)
        keys.append((line, name))
    tol = max(subject.estimator.tol, FINEST_TOLERANCE)
    keys.append((ax.axhline(tol, c=GREY, lw=1, ls="dotted"), f"tol = {number(tol)}"))
    ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5], min_n_ticks=1))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    title = f"{certificate.status}, relative gap {number(certificate.relative_gap, 2)}"
    if certificate.convex is False:
        title = f"{certificate.status}, with an indefinite kernel"
    if len(fitted.intercept) > 1:
        slowest = ", the pair with most steps" if pair is None else ""
        title = f"{pair_title(names_of_pairs(fitted)[place])}{slowest}\n{title}"
    label_axes(ax, "solver steps", "distance from the optimum", title)
    open_frame(ax)
    add_legend(ax, keys)
    return ax
