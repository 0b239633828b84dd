"""The model over its one or two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes
from sklearn.base import is_regressor

from dualsvm._explain.margins import class_margins, training_mismatch, values_in_pieces
from dualsvm._runtime.types import Floats
from dualsvm.plot._canvas import (
    AS_TEXT,
    BLUE,
    GREY,
    INK,
    Key,
    add_legend,
    is_flat,
    label_axes,
    line_key,
    new_axes,
    plain,
)
from dualsvm.plot._marks import class_colour, draw_classes, draw_rings, draw_rows, plain_key
from dualsvm.plot._subject import Subject, subject_of

_MESH, _COARSE_MESH = 200, 60  # points along each axis
_MESH_VALUES = 2e7  # decision values over the whole mesh, which many classes would exceed
_BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.6, "linestyle": "solid"}
_MARGIN: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": "dashed"}


def boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the boundary, the margins and the support vectors over two features.

    A ring's area is in proportion to α. It is solid if α is free, and dotted if α is at its
    bound. Regression on one feature shows the fit and its tube; on two, the fit's contours.

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, or a pipeline or search that ends in one.
    X, y : the rows to draw and their labels, usually the training data.
        A DataFrame's column names go on the axes. One-class models need no y.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    scene = Scene(subject_of(model).as_wide_as(X), X, y)
    is_ours, ax = ax is None, ax or new_axes(7.2, 4.6)
    add_legend(ax, scene.draw(ax))
    if is_ours and ax.get_aspect() == 1 and not scene.is_regression:
        ax.figure.set_figheight(min(5.0, 0.75 + 4.8 * ax.get_data_ratio()))  # type: ignore[union-attr]
    return ax


class Scene:
    """A model and its rows, checked before anything is drawn."""

    def __init__(self, subject: Subject, X: Any, y: Any) -> None:
        self.subject, self.model, self.y = subject, subject.model, y
        self.is_regression = is_regressor(subject.estimator)
        self.columns = X.columns if isinstance(X, pd.DataFrame) else None
        self.points = plane_points(subject.estimator, X)
        if y is not None and np.size(y) != len(self.points):
            raise ValueError(f"X has {len(self.points)} rows and y has {np.size(y)}.")
        if y is None and self.points.shape[1] == 1:
            raise ValueError("A regression on one feature is drawn against y. Pass y.")
        self.centres = self._ring_centres(X)

    def draw(self, ax: Axes, names: Sequence[object] | None = None) -> list[Key]:
        """`names` are those of the features, and then of the target."""
        width = self.points.shape[1]
        if names is None:
            unnamed = [f"feature {place}" for place in range(width)]
            target = getattr(self.y, "name", None) or "y"
            names = [*(unnamed if self.columns is None else self.columns), target]
        keys = self._draw_curve(ax) if width == 1 else self._draw_plane(ax, plain(names[-1]))
        if self.centres is not None:
            keys += draw_rings(ax, self.model, self.centres)
        label_axes(ax, plain(names[0], 48), plain(names[1], 40))
        return keys

    def _ring_centres(self, X: Any) -> Floats | None:
        """A pipeline's vectors are transformed, so only its training rows can place them."""
        model, subject = self.model, self.subject
        rows = subject.rows(X)
        if subject.transform is None:
            vectors = model.vectors.toarray() if sp.issparse(model.vectors) else model.vectors
            centres = vectors[:, : self.points.shape[1]]
        elif training_mismatch(model, rows, subject.encoded(self.y)) is None:
            centres = self.points[model.support]
        else:
            return None
        if centres.shape[1] == 2:
            return centres
        if model.targets is None:
            return None
        return np.column_stack([centres, subject.decoded(model.targets)])

    def _span(self, feature: int, count: int) -> Floats:
        values = self.points[:, feature]
        if self.centres is not None:
            values = np.concatenate([values, self.centres[:, feature]])
        room = 0.12 * (float(np.ptp(values)) or max(1.0, abs(float(values[0]))))
        return np.linspace(values.min() - room, values.max() + room, count)

    def _values(self, points: Floats) -> Floats:
        """Each class's least margin against the others; without classes, the function itself."""
        model, estimator = self.model, self.subject.estimator
        named = points if self.columns is None else pd.DataFrame(points, columns=self.columns)
        pieces = []
        for _, values in values_in_pieces(model, self.subject.rows(named), estimator._pool()):
            if model.classes is not None:
                codes = (np.full(len(values), code) for code in range(len(model.classes)))
                values = np.column_stack([class_margins(model, values, c).min(1) for c in codes])
            pieces.append(values)
        return np.asarray(self.subject.decoded(np.concatenate(pieces)))

    def _draw_curve(self, ax: Axes) -> list[Key]:
        x = self._span(0, 2 * _MESH)
        fit = self._values(x[:, None])[:, 0]
        draw_rows(ax, np.column_stack([self.points, np.asarray(self.y, float)]), c=BLUE)
        ax.plot(x, fit, gid="fit", **_BOUNDARY)
        keys = [plain_key("row"), line_key("fit", **_BOUNDARY)]
        if self.model.epsilon:
            half_width = self.model.epsilon * self.subject.target_units[1]
            ax.plot(x, fit - half_width, x, fit + half_width, gid="tube", **_MARGIN)
            keys.append(line_key("tube, ±ε", **_MARGIN))
        ax.set_xlim(x[0], x[-1])
        ax.margins(y=0.1)
        return keys

    def _draw_plane(self, ax: Axes, target: str) -> list[Key]:
        side = int(np.clip(np.sqrt(_MESH_VALUES / len(self.model.intercept)), _COARSE_MESH, _MESH))
        across, up = self._span(0, side), self._span(1, side)
        ratio = np.ptp(up) / np.ptp(across)
        if self.subject.transform is None and 0.2 < ratio < 2:
            ax.set_aspect("equal")  # so that margins look as wide as they are
            up = up.mean() + (up - up.mean()) * max(1, 0.5 / ratio)
            across = across.mean() + (across - across.mean()) * max(1, ratio)
        mesh = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
        surfaces = self._values(mesh).T.reshape(-1, side, side)
        ax.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
        if self.is_regression:
            return self._draw_heights(ax, across, up, surfaces[0], target)
        has_classes = self.model.classes is not None
        for code, surface in enumerate(surfaces):
            if surface.max() > 0:
                shade: dict[str, Any] = {"colors": [class_colour(self.model, code)], "alpha": 0.07}
                ax.contourf(across, up, surface, [0, np.inf], **shade)
            if code or len(surfaces) != 2:  # two classes share their boundary
                _draw_level(ax, across, up, surface, 0, "boundary", _BOUNDARY)
            if has_classes:
                _draw_level(ax, across, up, surface, 1, "margin", _MARGIN)
        if has_classes and self.y is not None:
            keys = draw_classes(ax, self.model, self.points, self.y)
        else:
            draw_rows(ax, self.points, c=BLUE)
            keys = [plain_key("row")]
        keys.append(line_key("boundary", **_BOUNDARY))
        return [*keys, line_key("margin", **_MARGIN)] if has_classes else keys

    def _draw_heights(
        self, ax: Axes, across: Floats, up: Floats, surface: Floats, target: str
    ) -> list[Key]:
        if not is_flat(surface):
            lines = ax.contour(across, up, surface, colors=GREY, linewidths=0.9, linestyles="solid")
            ax.clabel(lines, fontsize="small")
        if self.y is None:
            draw_rows(ax, self.points, c=BLUE)
        else:
            style = {"cmap": "cividis", "edgecolors": INK, "linewidths": 0.3}
            dots = draw_rows(ax, self.points, c=np.asarray(self.y, float).ravel(), **style)
            bar = ax.figure.colorbar(dots, ax=ax, location="bottom", shrink=0.6, aspect=30)
            bar.set_label(target, **AS_TEXT)
        return [line_key("contour of the fit", color=GREY, linewidth=0.9)]


def can_be_drawn(estimator: Any, n_features: int) -> bool:
    fits_plane = n_features == 2 or (n_features == 1 and is_regressor(estimator))
    return fits_plane and estimator.kernel != "precomputed"


def plane_points(estimator: Any, X: Any) -> Floats:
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
        points = np.array(np.nan)
    if not np.isfinite(points).all():
        raise ValueError("To be drawn, X must hold finite numbers. Drop or fill the other rows.")
    return points


def _draw_level(
    ax: Axes, across: Floats, up: Floats, surface: Floats, level: float, name: str, style: Any
) -> None:
    if surface.min() < level < surface.max() and not is_flat(surface):
        plural = {f"{key}s": value for key, value in style.items()}
        ax.contour(across, up, surface, [level], zorder=4, **plural).set_gid(name)
