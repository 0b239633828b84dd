"""The plots that apply to a study, as images that the page can hold."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dualsvm import plot
from dualsvm._explain.explanation import vote_table
from dualsvm._kernels.given import take_rows
from dualsvm._problems.history import history_of
from dualsvm._tables.learning.scores import LOWER_IS_BETTER, metric_title
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.model import unscale_terms
from dualsvm._tables.report.curves import draw_curves
from dualsvm._tables.report.study import Study
from dualsvm.plot import _canvas as canvas
from dualsvm.plot._boundary import Scene, can_be_drawn
from dualsvm.plot._contributions import draw_contributions, height_for
from dualsvm.plot._grid import draw_grid
from dualsvm.plot._kkt import draw_kkt
from dualsvm.plot._marks import draw_rows

_WIDTH = 8.4
_HISTOGRAM_BINS = 40
# The browser sets the text, so it can show any script. The salt makes the page repeatable.
_STYLE = ["default", {"svg.fonttype": "none", "svg.hashsalt": "dualsvm"}]


@dataclass(frozen=True)
class Image:
    title: str
    caption: str
    address: str  # It is a data: URL, so the page needs no other file.


def curve_images(study: Study) -> Iterator[Image]:
    """For two classes, with the rarer one as the class to find."""
    classes = study.model.classes
    if classes is None or len(classes) != 2 or study.y is None:
        return
    is_scored = ~np.isnan(study.verdicts.margins)
    codes = study.codes[is_scored]
    margins = study.verdicts.margins[is_scored]
    counts = np.bincount(codes, minlength=2)
    if not counts.all():
        return
    rarer = 1 if counts[1] <= counts[0] else 0
    name = canvas.class_name(classes[rarer], 20)
    scores = np.where(codes == rarer, margins, -margins)
    caption = (
        f"What can be had by flagging more rows, or fewer, as {name}. The dot is the model's own "
        "threshold, and the dashes are guessing."
    )
    if study.is_held_out:
        caption += " Each row is scored by a model that did not see it."

    def draw(roc: Axes, recall: Axes) -> None:
        draw_curves(roc, recall, codes == rarer, scores, name)

    yield _image("ROC and precision-recall curves", caption, 3.6, draw, panels=2)


def fit_images(study: Study) -> Iterator[Image]:
    """How the model sits among the rows."""
    if study.subject.has_kernel and getattr(study.X, "ndim", 0) == 2 and _fits_plane(study):
        caption = (
            "Each support vector has a ring whose area follows its α. A dotted ring is a row at "
            "its bound. The axes are the features as the model sees them, after any scaling."
        )
        yield _image("The model", caption, 4.8, lambda ax: _draw_scene(ax, study))
    if study.task == "regression" and study.y is not None:
        caption = "A perfect model would put every row on the diagonal."
        yield _image("Predicted against actual", caption, 4.2, lambda ax: _draw_fit(ax, study))
    elif study.task == "regression" or np.isfinite(study.outcome.margins).any():
        title, caption = _spread_wording(study)
        yield _image(title, caption, 3.0, lambda ax: _draw_spread(ax, study))


def solver_images(study: Study, grid: Grid | None) -> Iterator[Image]:
    """The evidence that the fit is the optimum."""
    estimator = study.subject.estimator
    if study.diagnosis is not None:
        caption = "At the optimum every training row lies on the grey step."
        if "pair" in study.diagnosis:
            caption += " A row appears once for each other class."
        diagnosis = study.diagnosis

        def draw(ax: Axes) -> None:
            draw_kkt(ax, study.subject, diagnosis, study.named_rows, study.y)

        yield _image("Optimality conditions", caption, 3.4, draw)
    history = history_of(study.model) if study.subject.has_kernel else None
    if history is not None and history[:, 1].any():
        caption = "A fit is optimal once both lines are at the tolerance or below it."
        if np.bincount(history[:, 0].astype(int)).max() <= 2:
            caption += " This one took a single round, so only its start and its end are known."
        yield _image("Convergence", caption, 3.3, lambda ax: plot.convergence(estimator, ax=ax))
    caption = (
        "The cross-validated score at each setting that was tried. The best of many scores "
        "is partly luck, so expect new rows to score a little lower than it."
    )
    if hasattr(estimator, "cv_results_"):
        yield _image("Tuning", caption, 4.2, lambda ax: plot.grid(estimator, ax=ax))
    elif grid is not None and np.isfinite(grid.values).any():
        height = 1.7 + 0.42 * min(grid.values.shape[1], 6)
        yield _image("Tuning", caption, height, lambda ax: _draw_grid(ax, grid))


def vote_image(study: Study, row: int) -> Image:
    subject = study.subject
    terms = vote_table(subject.estimator, take_rows(study.named_rows, np.array([row])), 10)
    is_vote = terms["term"] == "support_vector"
    positions = terms.loc[is_vote, "row"].to_numpy(np.int64)
    terms["row"] = terms["row"].astype(object)
    if study.training_row_names is not None:
        terms.loc[is_vote, "row"] = study.training_row_names(positions)
    elif study.diagnosis is not None:
        terms.loc[is_vote, "row"] = [canvas.plain(study.name_of(index)) for index in positions]
    if study.task != "classes":
        centre, scale = subject.target_units
        unscale_terms(terms, centre, scale)
    title = f"The votes on row {canvas.plain(study.name_of(row))}"
    caption = (
        "Each training row votes with its importance α times its similarity k to this row. Solid "
        "bars raise the total, and hatched bars lower it."
    )
    if study.is_held_out:
        caption += " This is the final model, in which the row has a vote of its own."
    return _image(
        title, caption, height_for(terms), lambda ax: draw_contributions(ax, subject, terms)
    )


def _image(
    title: str, caption: str, height: float, draw: Callable[..., object], panels: int = 1
) -> Image:
    svg = io.BytesIO()
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # Matplotlib's own font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=(_WIDTH, height), layout="compressed")
        draw(*figure.subplots(1, panels, squeeze=False)[0])
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", dpi=160, metadata=unsigned, bbox_inches="tight")
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Image(title, caption, address)


def _fits_plane(study: Study) -> bool:
    width = study.X.shape[1]
    return can_be_drawn(study.subject.estimator, width) and (width == 2 or study.y is not None)


def _draw_scene(ax: Axes, study: Study) -> None:
    y = study.targets if study.task == "regression" and study.y is not None else study.y
    features = study.feature_names
    if features is None:
        features = [f"feature {index}" for index in range(study.X.shape[1])]
    scene = Scene(study.subject, study.named_rows, y)
    canvas.add_legend(ax, scene.draw(ax, [*features, study.target_name]))


def _draw_fit(ax: Axes, study: Study) -> None:
    points = np.column_stack([study.targets, study.verdicts.predicted])
    ends = np.array([np.nanmin(points), np.nanmax(points)])
    draw_rows(ax, points[np.isfinite(points).all(axis=1)], c=canvas.BLUE, alpha=0.55, linewidths=0)
    (diagonal,) = ax.plot(ends, ends, c=canvas.INK, lw=1.2, zorder=4)
    entries: list[canvas.LegendEntry] = [(diagonal, "no error")]
    if study.tube:
        edges = ends[:, None] + [-study.tube, study.tube]
        lower_edge, _ = ax.plot(ends, edges, c=canvas.INK, lw=0.7, ls="--", zorder=4)
        entries.append((lower_edge, "tube, ±ε"))
    canvas.label_axes(ax, canvas.plain(study.target_name, 60), "predicted")
    canvas.open_frame(ax)
    canvas.add_legend(ax, entries)


def _draw_grid(ax: Axes, grid: Grid) -> None:
    gammas = [{}] if grid.gammas is None else [{"gamma": gamma} for gamma in grid.gammas]
    points = [{"C": cost, **gamma} for cost in grid.costs for gamma in gammas]
    best = grid.best_index
    name = metric_title(grid.metric)
    is_error = grid.metric in LOWER_IS_BETTER
    draw_grid(ax, points, grid.values.ravel(), best, canvas.plain(name), is_error=is_error)


def _spread_wording(study: Study) -> tuple[str, str]:
    if study.task == "regression":
        return "Predictions", "The data have no target to compare them with."
    if study.task == "outliers":
        return "Decision values", "Rows below 0 are outliers."
    if study.y is None:
        return "Margins", "How far the predicted class is ahead. Near 0 it is a close call."
    caption = "Rows below 0 are on the wrong side, and rows from 0 to 1 are inside the margin."
    if len(study.subject.estimator.classes_) > 2:
        caption += " Each row counts once, against the class that it does worst against."
    return "Margins", caption


def _draw_spread(ax: Axes, study: Study) -> None:
    """Draw a histogram of the margins, or of a regression's predictions."""
    values = study.outcome.predicted if study.task == "regression" else study.outcome.margins
    values = values[np.isfinite(values)]
    extent = max(1.0, abs(values[0])) if canvas.is_flat(values) else np.ptp(values)
    width = extent / _HISTOGRAM_BINS
    if study.task == "classes" and width < 1:  # No bar may straddle 0 or 1.
        width = 1 / np.ceil(1 / max(width, 0.02))
    # Rows on the margin, give or take the tolerance, belong together.
    bins = np.floor(values / width + np.where(values > width, 0.05, 0.0))
    starts, counts = np.unique(bins, return_counts=True)
    is_wrong = (starts < 0) & (study.task != "regression")
    for chosen, style in (~is_wrong, canvas.SOLID_BAR), (is_wrong, canvas.HATCHED_BAR):
        ax.bar((starts[chosen] + 0.5) * width, counts[chosen], 0.86 * width, lw=0.6, **style)
    entries: list[canvas.LegendEntry] = []
    if study.task != "regression":
        entries.append((ax.axvline(0, c=canvas.INK, lw=1, ls="solid"), "boundary"))
    if study.task == "classes":
        entries.append((ax.axvline(1, c=canvas.INK, lw=1, ls="dashed"), "margin"))
    names = {"regression": "predicted", "outliers": "decision value", "classes": "y f(x)"}
    canvas.label_axes(ax, names[study.task], "rows")
    ax.locator_params(axis="y", integer=True)
    canvas.open_frame(ax)
    if entries:
        canvas.add_legend(ax, entries)
