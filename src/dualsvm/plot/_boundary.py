"""The model over its one or two features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes
from sklearn.base import is_regressor

from dualsvm._explain.margins import class_margins, training_mismatch, values_in_chunks
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    AS_TEXT,
    BLUE,
    GREY,
    INK,
    LegendEntry,
    add_legend,
    is_flat,
    label_axes,
    line_entry,
    new_axes,
    plain,
)
from dualsvm.plot._docstrings import with_shared_text
from dualsvm.plot._marks import class_colour, dot_entry, draw_classes, draw_rings, draw_rows
from dualsvm.plot._subject import Subject, subject_of

# The mesh has this many points along each axis. With many classes it has fewer, down to the
# coarse number, so that it takes no more than `_MAX_MESH_VALUES` decision values.
_FINE_MESH = 200
_COARSE_MESH = 60
_MAX_MESH_VALUES = 2e7
_BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.6, "linestyle": "solid"}
_MARGIN: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": "dashed"}


@with_shared_text
def boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the boundary, the margins and the support vectors over two features.

    A ring's area is in proportion to α. It is solid if α is free, and dotted if α is at its
    bound. Regression on one feature shows the fit and its tube; on two, the fit's contours.

    Parameters
    ----------
    {model}
    X : {array-like, sparse matrix} of shape (n_samples, 2)
        The rows to draw, usually the training data. A regression may have one feature instead.
        A DataFrame's column names go on the axes.
    y : array-like of shape (n_samples,), default=None
        The rows' labels or targets. Only a regression on one feature cannot do without them.
    {ax}

    {returns}

    See Also
    --------
    kkt : Show the support vectors of a model with any number of features.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from dualsvm import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.boundary(SVC().fit(X, y), X, y)
    >>> ax.get_xlabel()
    'feature 0'
    """
    scene = Scene(subject_of(model).as_wide_as(X), X, y)
    is_new_figure = ax is None
    if ax is None:
        ax = new_axes(7.2, 4.6)
    add_legend(ax, scene.draw(ax))
    if is_new_figure and ax.get_aspect() == 1 and not scene.is_regression:
        # Axes with equal scales have a shape of their own, which the figure should follow.
        height = min(5.0, 0.75 + 4.8 * ax.get_data_ratio())
        ax.figure.set_figheight(height)  # type: ignore[union-attr]
    return ax


class _Mesh(NamedTuple):
    """The coordinates of a grid of points over the two features."""

    across: Floats
    up: Floats


class Scene:
    """A model and its rows, checked before anything is drawn."""

    def __init__(self, subject: Subject, X: Any, y: Any) -> None:
        self.subject = subject
        self.model = subject.model
        self.y = y
        self.is_regression = is_regressor(subject.estimator)
        self.columns = X.columns if isinstance(X, pd.DataFrame) else None
        self.points = plane_points(subject.estimator, X)
        if y is not None and np.size(y) != len(self.points):
            raise ValueError(f"X has {len(self.points)} rows and y has {np.size(y)}.")
        if y is None and self.points.shape[1] == 1:
            raise ValueError("A regression on one feature is drawn against y. Pass y.")
        self.centres = self._ring_centres(X)

    def draw(self, ax: Axes, names: Sequence[object] | None = None) -> list[LegendEntry]:
        """Draw the scene. `names` are those of the features, and then that of the target."""
        if names is None:
            names = self._default_names()
        if self.points.shape[1] == 1:
            entries = self._draw_curve(ax)
        else:
            entries = self._draw_plane(ax, target_name=plain(names[-1]))
        if self.centres is not None:
            entries += draw_rings(ax, self.model, self.centres)
        label_axes(ax, plain(names[0], 48), plain(names[1], 40))
        return entries

    def _default_names(self) -> list[object]:
        target_name = getattr(self.y, "name", None) or "y"
        if self.columns is not None:
            return [*self.columns, target_name]
        feature_names = [f"feature {index}" for index in range(self.points.shape[1])]
        return [*feature_names, target_name]

    def _ring_centres(self, X: Any) -> Floats | None:
        """Where the support vectors lie in the plot, (n_vectors, 2), or None if that is unknown."""
        model = self.model
        subject = self.subject
        rows = subject.rows(X)
        if subject.transform is None:
            vectors = model.vectors.toarray() if sp.issparse(model.vectors) else model.vectors
            centres = vectors[:, : self.points.shape[1]]
        elif training_mismatch(model, rows, subject.encoded(self.y)) is None:
            # A pipeline's vectors are transformed, so only its training rows can place them.
            centres = self.points[model.support]
        else:
            return None
        if centres.shape[1] == 2:
            return centres
        if model.targets is None:
            return None
        return np.column_stack([centres, subject.decoded(model.targets)])

    def _coordinates(self, feature: int, count: int) -> Floats:
        """`count` evenly spaced values of a feature, which reach a little beyond the marks."""
        values = self.points[:, feature]
        if self.centres is not None:
            values = np.concatenate([values, self.centres[:, feature]])
        extent = float(np.ptp(values)) or max(1.0, abs(float(values[0])))
        padding = 0.12 * extent
        return np.linspace(values.min() - padding, values.max() + padding, count)

    def _values(self, points: Floats) -> Floats:
        """At each point, each class's least margin against the others, or without classes f(x)."""
        model = self.model
        X = points if self.columns is None else pd.DataFrame(points, columns=self.columns)
        pool = self.subject.estimator._pool()
        chunks = []
        for _, values in values_in_chunks(model, self.subject.rows(X), pool):
            chunks.append(values if model.classes is None else _least_margins(model, values))
        return np.asarray(self.subject.decoded(np.concatenate(chunks)))

    def _draw_curve(self, ax: Axes) -> list[LegendEntry]:
        """Draw a regression on one feature: the rows, the fit and its tube."""
        x = self._coordinates(0, 2 * _FINE_MESH)
        fit = self._values(x[:, None])[:, 0]
        draw_rows(ax, np.column_stack([self.points, np.asarray(self.y, float)]), c=BLUE)
        ax.plot(x, fit, gid="fit", **_BOUNDARY)
        entries = [dot_entry("row"), line_entry("fit", **_BOUNDARY)]
        if self.model.epsilon:
            half_width = self.model.epsilon * self.subject.target_scale
            ax.plot(x, fit - half_width, gid="tube", **_MARGIN)
            ax.plot(x, fit + half_width, gid="tube", **_MARGIN)
            entries.append(line_entry("tube, ±ε", **_MARGIN))
        ax.set_xlim(x[0], x[-1])
        ax.margins(y=0.1)
        return entries

    def _draw_plane(self, ax: Axes, target_name: str) -> list[LegendEntry]:
        """Draw a model of two features, and its rows."""
        mesh = self._frame_plane(ax)
        points = np.stack(np.meshgrid(mesh.across, mesh.up), axis=-1).reshape(-1, 2)
        surfaces = self._values(points).T.reshape(-1, len(mesh.up), len(mesh.across))
        if self.is_regression:
            return self._draw_heights(ax, mesh, surfaces[0], target_name)
        return self._draw_regions(ax, mesh, surfaces)

    def _frame_plane(self, ax: Axes) -> _Mesh:
        """Set the limits and the aspect of the axes, and return a mesh that fills them."""
        affordable = np.sqrt(_MAX_MESH_VALUES / len(self.model.intercept))
        n_points = int(np.clip(affordable, _COARSE_MESH, _FINE_MESH))
        across = self._coordinates(0, n_points)
        up = self._coordinates(1, n_points)
        ratio = np.ptp(up) / np.ptp(across)
        if self.subject.transform is None and 0.2 < ratio < 2:
            # With equal scales, margins look as wide as they are. The shorter side is then
            # extended, until the plot is between half as tall as it is wide and square.
            ax.set_aspect("equal")
            up = up.mean() + (up - up.mean()) * max(1, 0.5 / ratio)
            across = across.mean() + (across - across.mean()) * max(1, ratio)
        ax.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
        return _Mesh(across, up)

    def _draw_regions(self, ax: Axes, mesh: _Mesh, surfaces: Floats) -> list[LegendEntry]:
        """Draw each class's region, or the inside of a one-class boundary, and the rows."""
        has_classes = self.model.classes is not None
        for code, surface in enumerate(surfaces):
            if surface.max() > 0:
                colour = class_colour(self.model, code)
                ax.contourf(mesh.across, mesh.up, surface, [0, np.inf], colors=[colour], alpha=0.07)
            if code > 0 or len(surfaces) != 2:  # Two classes share one boundary.
                _draw_level(ax, mesh, surface, 0, "boundary", _BOUNDARY)
            if has_classes:
                _draw_level(ax, mesh, surface, 1, "margin", _MARGIN)
        if has_classes and self.y is not None:
            entries = draw_classes(ax, self.model, self.points, self.y)
        else:
            draw_rows(ax, self.points, c=BLUE)
            entries = [dot_entry("row")]
        entries.append(line_entry("boundary", **_BOUNDARY))
        if has_classes:
            entries.append(line_entry("margin", **_MARGIN))
        return entries

    def _draw_heights(
        self, ax: Axes, mesh: _Mesh, surface: Floats, target_name: str
    ) -> list[LegendEntry]:
        """Draw the contours of a regression, and the rows coloured by their targets."""
        if not is_flat(surface):
            contours = ax.contour(
                mesh.across, mesh.up, surface, colors=GREY, linewidths=0.9, linestyles="solid"
            )
            ax.clabel(contours, fontsize="small")
        if self.y is None:
            draw_rows(ax, self.points, c=BLUE)
        else:
            targets = np.asarray(self.y, float).ravel()
            dots = draw_rows(
                ax, self.points, c=targets, cmap="cividis", edgecolors=INK, linewidths=0.3
            )
            bar = ax.figure.colorbar(dots, ax=ax, location="bottom", shrink=0.6, aspect=30)
            bar.set_label(target_name, **AS_TEXT)
        return [line_entry("contour of the fit", color=GREY, linewidth=0.9)]


def can_be_drawn(estimator: Any, n_features: int) -> bool:
    """Whether `boundary` can draw this estimator over so many features."""
    fits_plane = n_features == 2 or (n_features == 1 and is_regressor(estimator))
    return fits_plane and estimator.kernel != "precomputed"


def plane_points(estimator: Any, X: Any) -> Floats:
    """X as a dense array of floats. Raise a ValueError if it cannot be drawn."""
    shape = np.shape(X)
    if len(shape) != 2 or not can_be_drawn(estimator, shape[1]):
        given = "a precomputed kernel" if estimator.kernel == "precomputed" else f"shape {shape}"
        raise ValueError(
            f"A boundary is drawn over two features, or one in regression, but X has {given}. "
            "dualsvm.plot.kkt works in any dimension."
        )
    try:
        points = np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)
    except (TypeError, ValueError):
        points = None
    if points is None or not np.isfinite(points).all():
        raise ValueError("To be drawn, X must hold finite numbers. Drop or fill the other rows.")
    return points


def _least_margins(model: Model, values: Floats) -> Floats:
    """For each row and class, the least margin that the row would have as one of that class."""
    columns = []
    for code in range(len(model.n_support)):
        margins = class_margins(model, values, np.full(len(values), code))
        columns.append(margins.min(axis=1))
    return np.column_stack(columns)


def _draw_level(
    ax: Axes, mesh: _Mesh, surface: Floats, level: float, name: str, style: dict[str, Any]
) -> None:
    """Draw the contour at `level`, if the surface crosses it."""
    if not surface.min() < level < surface.max() or is_flat(surface):
        return
    contour = ax.contour(
        mesh.across,
        mesh.up,
        surface,
        [level],
        colors=style["color"],
        linewidths=style["linewidth"],
        linestyles=style["linestyle"],
        zorder=4,
    )
    contour.set_gid(name)
