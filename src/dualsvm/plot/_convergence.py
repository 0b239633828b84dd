"""How a fit closed in on the optimum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from dualsvm._explain.diagnosis import names_of_pairs
from dualsvm._problems.history import history_of
from dualsvm._qp.gap import FINEST_TOLERANCE
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import Certificate
from dualsvm.plot._canvas import (
    BLUE,
    GREY,
    ORANGE,
    LegendEntry,
    add_legend,
    label_axes,
    new_axes,
    number,
    open_frame,
)
from dualsvm.plot._docstrings import with_shared_text
from dualsvm.plot._subject import find_pair, pair_title, subject_of

_FLOOR = 1e-16  # A logarithmic axis cannot show 0, which is drawn at this value.
_MAX_MARKED_POINTS = 40


@with_shared_text
def convergence(model: Any, *, pair: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the KKT violation, and how far the dual was below the final primal, step by step.

    Parameters
    ----------
    {model}
    pair : tuple of two class labels, default=None
        Beyond two classes, the pair to show. By default it is the one that took most steps.
    {ax}

    {returns}

    See Also
    --------
    dualsvm.SVC.history_ : The same figures as a table.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.convergence(SVC().fit(X, y))
    >>> ax.get_title()
    'optimal, relative gap ...'
    """
    subject = subject_of(model)
    fitted = subject.model
    history = history_of(fitted)
    if history is None or fitted.certificate is None or fitted.n_iter is None:
        raise ValueError(
            "A compressed model, or one from LIBSVM, has no history. Plot a fitted one."
        )
    pair_id = int(fitted.n_iter.argmax()) if pair is None else find_pair(fitted, pair)
    _, steps, _, duals, violations = history[history[:, 0] == pair_id].T
    certificate = fitted.certificate.parts[pair_id]
    # A fit that was stopped early may have no bound on its primal objective.
    reference = "primal" if np.isfinite(certificate.primal) else "dual"
    shortfalls = _shortfalls(duals, getattr(certificate, reference), certificate.dual)
    tol = max(subject.estimator.tol, FINEST_TOLERANCE)

    if ax is None:
        ax = new_axes(7.6, 3.8)
    violation_line = _draw_curve(ax, steps, violations, BLUE, dashes="solid", marker="o")
    shortfall_line = _draw_curve(ax, steps, shortfalls, ORANGE, dashes="dashed", marker="^")
    tol_line = ax.axhline(tol, c=GREY, lw=1, ls="dotted")
    ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5], min_n_ticks=1))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))

    title = _status_line(certificate)
    if len(fitted.intercept) > 1:
        slowest = ", the pair with most steps" if pair is None else ""
        title = f"{pair_title(names_of_pairs(fitted)[pair_id])}{slowest}\n{title}"
    label_axes(ax, "solver steps", "distance from the optimum", title)
    open_frame(ax)
    entries: list[LegendEntry] = [
        (violation_line, "KKT violation"),
        (shortfall_line, f"dual below the final\n{reference}, relative"),
        (tol_line, f"tol = {number(tol)}"),
    ]
    add_legend(ax, entries)
    return ax


def _shortfalls(duals: Floats, reference: float, final_dual: float) -> Floats:
    """How far each dual objective is below `reference`, relative to the final objectives."""
    scale = max(abs(reference), abs(final_dual))
    if scale <= 1e-12 * np.abs(duals).max():  # The optimum is 0, so the start gives the scale.
        scale = abs(duals[0]) or 1.0
    return (reference - duals) / scale


def _draw_curve(
    ax: Axes, steps: Floats, values: Floats, colour: str, dashes: str, marker: str
) -> Line2D:
    (line,) = ax.plot(steps, np.maximum(values, _FLOOR), c=colour, ls=dashes)
    if len(steps) <= _MAX_MARKED_POINTS:
        line.set(marker=marker, markersize=4)
    return line


def _status_line(certificate: Certificate) -> str:
    if certificate.convex is False:
        return f"{certificate.status}, with an indefinite kernel"
    return f"{certificate.status}, relative gap {number(certificate.relative_gap, 2)}"
