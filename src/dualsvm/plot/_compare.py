"""The same data at several C."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from dualsvm._estimators.base import BaseSVM
from dualsvm._runtime.wording import counted
from dualsvm.plot._boundary import Scene, plane_points
from dualsvm.plot._canvas import AS_TEXT, add_legend, fill_legend, new_axes, number
from dualsvm.plot._subject import subject_of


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
    estimator : SVC, SVR or NuSVR, or a pipeline that ends in one. It is left as it is.
    X, y : training data, as for `boundary`.
    Cs : the values of C.
    axes : one Axes for each value, optional

    Returns
    -------
    array of Axes
    """
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not (isinstance(last, BaseSVM) and hasattr(last, "C")):
        raise TypeError(f"Expected a dualsvm SVC, SVR or NuSVR, but got {type(last).__name__}.")
    if np.ndim(Cs) != 1 or not len(Cs):
        raise ValueError(f"Cs must be a list of one or more values, but got {Cs!r}.")
    if axes is not None and np.size(np.array(axes)) != len(Cs):
        raise ValueError(f"Give one Axes for each of the {len(Cs)} values of C.")
    plane_points(last, X)
    scenes = [Scene(subject_of(_at(estimator, C).fit(X, y)), X, y) for C in Cs]
    panels = _new_panels(len(Cs)) if axes is None else np.array(axes).ravel()
    keys: dict[str, Any] = {}
    for ax, scene, C in zip(panels, scenes, Cs, strict=True):
        keys |= {label: handle for handle, label in scene.draw(ax)}
        ax.set_title(_title(scene.subject.estimator, C), fontsize="medium", **AS_TEXT)
        if axes is None and not ax.get_subplotspec().is_first_col():
            ax.set_ylabel("")
    entries = [(handle, label) for label, handle in keys.items()]
    if axes is None:
        columns = min(len(entries), 2 * min(len(Cs), 3))
        fill_legend(ax.figure, entries, loc="outside lower center", ncols=columns, frameon=False)
        _fit_height(panels)
    else:
        add_legend(ax, entries)
    return panels


def _at(estimator: Any, C: float) -> Any:
    copy = clone(estimator)
    (copy[-1] if isinstance(copy, Pipeline) else copy).set_params(C=C, checkpoint=None)
    return copy


def _new_panels(count: int) -> NDArray[Any]:
    n_lines = -(-count // 3)
    across = -(-count // n_lines)
    layout = {"nrows": n_lines, "ncols": across, "sharey": True, "squeeze": False}
    panels = new_axes(0.5 + 3.3 * across, 0.4 + 3.5 * n_lines, **layout).ravel()
    for spare in panels[count:]:
        spare.remove()
    return np.asarray(panels[:count])


def _fit_height(panels: NDArray[Any]) -> None:
    """Panels with equal scales have a shape of their own, which the figure should follow."""
    first = panels[0]
    if first.get_aspect() == 1:
        n_lines = first.get_gridspec().nrows
        first.figure.set_figheight(0.4 + n_lines * (1.1 + 3.1 * first.get_data_ratio()))


def _title(estimator: Any, C: float) -> str:
    margins = np.atleast_1d(estimator.margin_)
    margin = f"{'least ' * (len(margins) > 1)}margin {number(margins.min())}"
    return f"C = {number(C)}\n{margin}, {counted(len(estimator.support_), 'support vector')}"
