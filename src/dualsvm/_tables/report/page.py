"""Putting the page together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from dualsvm import __version__
from dualsvm._kernels.given import count_rows
from dualsvm._runtime.types import Floats, Ints
from dualsvm._runtime.wording import counted
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.report import figures, tables
from dualsvm._tables.report.ranking import Ranking
from dualsvm._tables.report.study import Study
from dualsvm.plot._subject import Subject


class Headline(NamedTuple):
    """How good the model is, in a sentence or two."""

    lead: str
    text: str
    is_good: bool = True


def render_report(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    title: str,
    feature_names: Sequence[object] | None = None,
    scores: Mapping[str, Mapping[str, float]] | None = None,
    row_names: Sequence[object] | None = None,
    training_row_names: Callable[[Ints], Any] | None = None,
    cells: pd.DataFrame | None = None,
    target_name: str | None = None,
    target_units: tuple[float, float] = (0.0, 1.0),
    grid: Grid | None = None,
    notes: Sequence[str] = (),
    headline: Headline | None = None,
    ranking: Ranking | None = None,
    left_out: Mapping[str, str] | None = None,
    held_out: HeldOut | None = None,
    training_mean: Floats | None = None,
) -> str:
    """One page that needs no other file and runs no script.

    Parameters
    ----------
    X, y : as the estimator takes them. y is None if the data have no target.
    scores : for each column's heading, the value of each metric.
    row_names : what to call each row of X.
    training_row_names : what to call the training rows at these positions.
    cells : the columns to show beside the doubtful rows, as the file has them.
    target_units : the estimator learnt (y - centre) / scale.
    grid : the search that chose C and gamma, unless the estimator is itself a search.
    notes : sentences to put under the title.
    ranking : the columns by weight, if the kernel has Shapley values.
    left_out : why each unused column is so, if the model was made from a table.
    held_out, training_mean : what a table model keeps of its training rows.
    """
    subject = Subject(estimator, target_units=target_units).as_wide_as(X)
    study = Study(
        subject=subject,
        X=subject.rows(X),
        y=y,
        feature_names=feature_names,
        target_name=tables.text(target_name or "y"),
        row_names=row_names,
        training_row_names=training_row_names,
        held_out=held_out,
        training_mean=training_mean,
    )
    _, target_scale = target_units
    vote_images = []
    if subject.has_kernel and len(study.suspects):
        vote_images.append(figures.vote_image(study, study.suspects[0]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=tables.text(title),
        version=__version__,
        task=study.task,
        is_target_scaled=study.task == "regression" and target_scale != 1,
        has_target=y is not None,
        is_training=study.is_training,
        is_held_out=study.is_held_out,
        has_kernel=subject.has_kernel,
        headline=headline,
        ranking=ranking,
        ranked=ranking and tables.ranked_columns(ranking, target_scale),
        knows_columns=left_out is not None,
        left_out=tables.left_out_table(left_out or {}),
        n_rows=counted(count_rows(study.X), "row"),
        notes=[*notes, *_strangers(study)],
        certificate=study.model.certificate,
        model_facts=tables.model_facts(study),
        certificate_facts=tables.certificate_facts(study),
        scores=tables.score_table(scores or {}),
        classes=tables.class_table(study),
        suspects=tables.suspect_table(study, cells),
        curve_images=list(figures.curve_images(study)),
        fit_images=list(figures.fit_images(study)),
        vote_images=vote_images,
        solver_images=list(figures.solver_images(study, grid)),
    )


def _strangers(study: Study) -> list[str]:
    if study.task != "classes" or study.y is None or not (study.codes < 0).any():
        return []
    labels = np.asarray(study.y, dtype=object).ravel()[study.codes < 0]
    examples = ", ".join(tables.text(label) for label in pd.unique(labels)[:3])
    return [
        f"The model does not know the label of {counted(len(labels), 'row')} (such as {examples}). "
        "The table of classes, the margins and the rows to check leave such rows out."
    ]
