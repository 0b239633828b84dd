"""The same data at several C."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dualsvm._estimators.kernel_base import KernelEstimator
from dualsvm._runtime.wording import counted
from dualsvm.plot._boundary import Scene, plane_points
from dualsvm.plot._canvas import AS_TEXT, add_legend, fill_legend, new_axes, number
from dualsvm.plot._subject import subject_of

_MAX_PANELS_ACROSS = 3


def compare_c(
    estimator: Any,
    X: Any,
    y: Any,
    Cs: Sequence[float] = (0.1, 1.0, 10.0),
    *,
    axes: Sequence[Axes] | NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Fit a copy of the estimator at each C, and draw their boundaries side by side.

    Each title gives the margin and the number of support vectors.

    Parameters
    ----------
    estimator : SVC, SVR or NuSVR, or a pipeline that ends in one
        The model to copy. It need not be fitted, and is left as it is.
    X : {array-like, sparse matrix} of shape (n_samples, 2)
        The training rows. A regression may have one feature instead.
    y : array-like of shape (n_samples,)
        The rows' labels or targets.
    Cs : sequence of float, default=(0.1, 1.0, 10.0)
        The values of C.
    axes : array-like of matplotlib.axes.Axes, default=None
        The axes to draw on, one for each value of C. By default a new figure is made.

    Returns
    -------
    axes : ndarray of matplotlib.axes.Axes, of shape (len(Cs),)
        The axes that hold the plots.

    See Also
    --------
    boundary : Draw one fitted model.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> axes = plot.compare_c(SVC(), X, y, Cs=[1, 100])
    >>> [ax.get_title().splitlines()[0] for ax in axes]
    ['C = 1', 'C = 100']
    """
    svm = _last_step(estimator)
    if not (isinstance(svm, KernelEstimator) and hasattr(svm, "C")):
        raise TypeError(f"Expected a dualsvm SVC, SVR or NuSVR, but got {type(svm).__name__}.")
    if np.ndim(Cs) != 1 or len(Cs) == 0:
        raise ValueError(f"Cs must be a list of one or more values, but got {Cs!r}.")
    if axes is not None and np.size(np.array(axes)) != len(Cs):
        raise ValueError(f"Give one Axes for each of the {len(Cs)} values of C.")
    plane_points(svm, X)  # Data that cannot be drawn is refused before any fit.
    scenes = [Scene(subject_of(_copy_with_c(estimator, C).fit(X, y)), X, y) for C in Cs]

    is_new_figure = axes is None
    panels = _new_panels(len(Cs)) if is_new_figure else np.array(axes).ravel()
    handle_of_label: dict[str, Any] = {}
    for ax, scene, C in zip(panels, scenes, Cs, strict=True):
        for handle, label in scene.draw(ax):
            handle_of_label[label] = handle
        ax.set_title(_title(scene.subject.estimator, C), fontsize="medium", **AS_TEXT)
        if is_new_figure and not ax.get_subplotspec().is_first_col():
            ax.set_ylabel("")

    entries = [(handle, label) for label, handle in handle_of_label.items()]
    if is_new_figure:
        n_columns = min(len(entries), 2 * min(len(Cs), _MAX_PANELS_ACROSS))
        figure = panels[0].figure
        fill_legend(figure, entries, loc="outside lower center", ncols=n_columns, frameon=False)
        _fit_height(panels)
    else:
        add_legend(panels[-1], entries)
    return panels


def _last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def _copy_with_c(estimator: Any, C: float) -> Any:
    """An unfitted copy. It has no checkpoint, so that it cannot overwrite the original's."""
    copy = clone(estimator)
    _last_step(copy).set_params(C=C, checkpoint=None)
    return copy


def _new_panels(count: int) -> NDArray[Any]:
    n_rows = math.ceil(count / _MAX_PANELS_ACROSS)
    n_columns = math.ceil(count / n_rows)
    width = 0.5 + 3.3 * n_columns
    height = 0.4 + 3.5 * n_rows
    grid = new_axes(width, height, nrows=n_rows, ncols=n_columns, sharey=True, squeeze=False)
    panels = grid.ravel()
    for spare in panels[count:]:
        spare.remove()
    return np.asarray(panels[:count])


def _fit_height(panels: NDArray[Any]) -> None:
    """Panels with equal scales have a shape of their own, which the figure should follow."""
    first = panels[0]
    if first.get_aspect() == 1:
        n_rows = first.get_gridspec().nrows
        first.figure.set_figheight(0.4 + n_rows * (1.1 + 3.1 * first.get_data_ratio()))


def _title(estimator: Any, C: float) -> str:
    margins = np.atleast_1d(estimator.margin_)
    name = "least margin" if len(margins) > 1 else "margin"
    vectors = counted(len(estimator.support_), "support vector")
    return f"C = {number(C)}\n{name} {number(margins.min())}, {vectors}"
