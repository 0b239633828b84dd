"""The page's tables, as plain text: the template escapes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dualsvm._explain.margins import is_at_bound, support_codes, upper_bounds
from dualsvm._runtime.wording import counted
from dualsvm._tables.learning.scores import confusion_table
from dualsvm._tables.report.ranking import Ranking
from dualsvm._tables.report.study import MOST_SUSPECTS, Study
from dualsvm.plot._canvas import number, plain

_MOST_IN_A_CONFUSION_TABLE = 10
_MOST_CLASSES = 30
_MOST_COLUMNS = 30
_MOST_RANKED = 15

Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class PageTable:
    head: list[str]
    lines: list[list[str]]  # The first cell names the line.
    caption: str = ""
    words: set[int] = field(default_factory=set)  # The columns that hold no numbers.
    marked: set[tuple[int, int]] = field(default_factory=set)  # Bold cells, by line and column.


def text(value: object) -> str:
    return plain(value, 120)


def model_facts(study: Study) -> Facts:
    estimator = study.subject.estimator
    model = study.model
    if not study.subject.has_kernel:
        return _linear_facts(study)
    kernel = model.kernel
    settings = estimator.get_params()
    parts = [f"{name} {number(getattr(kernel, name), 4)}" for name in kernel.family.parameters]
    facts = [("Estimator", type(estimator).__name__), ("Kernel", ", ".join([kernel.name, *parts]))]
    n_vectors = model.dual_coef.shape[1]
    n_rows = model.shape_fit[0]
    if model.cost is None:  # A LIBSVM model file holds none of the other facts.
        return [*facts, ("Support vectors", f"{n_vectors:,}")]
    if "C" in settings or "nu" not in settings:
        facts.append(("C", number(settings.get("C", model.cost[0]), 4)))
    if "nu" in settings:
        facts.append(("nu", number(settings["nu"], 4)))
    if model.epsilon is not None:
        facts.append(("Tube, ε", f"±{number(study.tube, 4)}"))
    upper = upper_bounds(model, model.support, support_codes(model))
    bounded = int(is_at_bound(np.abs(model.dual_coef.T), upper).any(axis=1).sum())
    width = f", {counted(model.shape_fit[1], 'feature')}" if kernel.is_formula else ""
    facts += [
        ("Fitted on", counted(n_rows, "row") + width),
        ("Support vectors", f"{n_vectors:,} ({n_vectors / n_rows:.1%}), {bounded:,} bounded"),
    ]
    if study.task == "classes":
        least = number(float(np.min(estimator.margin_)))
        largest = number(float(np.max(estimator.margin_)))
        facts.append(("Margin", least if least == largest else f"{least} to {largest}"))
    return facts


def _linear_facts(study: Study) -> Facts:
    estimator = study.subject.estimator
    n_rows, width = study.model.shape_fit
    facts = [
        ("Estimator", type(estimator).__name__),
        ("Loss", estimator.loss.replace("_", " ")),
        ("C", number(estimator.C, 4)),
    ]
    if study.task == "regression":
        facts.append(("Tube, ε", f"±{number(study.tube, 4)}"))
    facts.append(("Fitted on", f"{counted(n_rows, 'row')}, {counted(width, 'feature')}"))
    return facts


def ranked_columns(ranking: Ranking, unit: float) -> list[tuple[str, float, str, str]]:
    """For each of the first columns: its name, bar length in percent, size, and telling words."""
    longest = float(ranking.sizes[0]) or 1.0
    lines = zip(ranking.names[:_MOST_RANKED], ranking.sizes, ranking.words, strict=False)
    return [
        (
            plain(name, 40),
            round(100 * size / longest, 1),
            number(size * unit),
            ", ".join(map(plain, words)),
        )
        for name, size, words in lines
    ]


def left_out_table(reasons: Mapping[str, str]) -> PageTable | None:
    lines = [[plain(name, 40), text(reason)] for name, reason in reasons.items()]
    more = len(lines) - _MOST_COLUMNS
    caption = f"And {more:,} more." if more > 0 else ""
    return (
        PageTable(["Column", "Why"], lines[:_MOST_COLUMNS], caption, words={1}) if lines else None
    )


def certificate_facts(study: Study) -> Facts:
    certificate = study.model.certificate
    if certificate is None:
        return []
    facts = [
        ("Status", certificate.status),
        ("Primal objective", number(certificate.primal, 8)),
        ("Dual objective", number(certificate.dual, 8)),
        ("Duality gap", number(certificate.gap, 2)),
        ("Relative gap", number(certificate.relative_gap, 2)),
    ]
    if certificate.convex is False:  # With an indefinite kernel, the gap bounds nothing.
        facts = [fact for fact in facts if fact[0] in ("Status", "Dual objective")]
    if study.subject.has_kernel:
        facts.append(("KKT violation", number(certificate.kkt_violation, 2)))
    facts.append(("Tolerance", number(study.subject.estimator.tol)))
    return facts


def score_table(scores: Mapping[str, Mapping[str, float]]) -> PageTable | None:
    metrics = dict.fromkeys(metric for column in scores.values() for metric in column)
    lines = [
        [text(metric), *(_score(column.get(metric)) for column in scores.values())]
        for metric in metrics
    ]
    return PageTable(["Score", *map(text, scores)], lines) if lines else None


def _score(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "–"
    is_ordinary = value == 0 or 0.001 <= abs(value) < 10
    return f"{value:.4f}".replace("-", "−") if is_ordinary else number(value, 5)


def class_table(study: Study) -> PageTable | None:
    if study.task != "classes" or study.y is None or (study.codes < 0).all():
        return None
    names = [text(label) for label in study.subject.estimator.classes_]
    predicted = study.verdicts.predicted
    count = len(names)
    known = (study.codes >= 0) & (predicted >= 0)
    confusion = confusion_table(study.codes[known], predicted[known], count)
    totals = confusion.sum(axis=1)
    right = confusion.diagonal()
    starts = {
        code: [names[code], f"{totals[code]:,}", f"{right[code] / totals[code]:.1%}"]
        for code in np.flatnonzero(totals).tolist()
    }
    head = [study.target_name, "Rows", "Right"]
    if count <= _MOST_IN_A_CONFUSION_TABLE:
        lines = [[*start, *(f"{n:,}" for n in confusion[code])] for code, start in starts.items()]
        marked = {(line, len(head) + code) for line, code in enumerate(starts)}
        caption = "A line for each true class, with how often each class was predicted for it."
        return PageTable([*head, *(f"→ {name}" for name in names)], lines, caption, marked=marked)
    worst = sorted(starts, key=lambda code: right[code] / totals[code])[:_MOST_CLASSES]
    lines = [[*starts[code], _commonest_mistake(confusion[code], code, names)] for code in worst]
    caption = "The hardest classes first."
    if len(worst) < len(starts):
        caption = f"The hardest {len(worst)} of {len(starts):,} classes."
    return PageTable([*head, "Most often taken for"], lines, caption, words={3})


def _commonest_mistake(counts: Any, code: int, names: list[str]) -> str:
    mistakes = np.where(np.arange(len(counts)) == code, 0, counts)
    return f"{names[mistakes.argmax()]} ({mistakes.max():,})" if mistakes.any() else "–"


def suspect_table(study: Study, cells: pd.DataFrame | None) -> PageTable | None:
    rows = study.suspects[:MOST_SUSPECTS]
    if not len(rows):
        return None
    columns = [("Row", [text(study.name_of(row)) for row in rows]), *_verdicts(study, rows)]
    words = set(range(1, len(columns) - 1)) if study.task == "classes" else set()
    total = len(study.suspects)
    caption = f"The worst {len(rows)} of {total:,}." if len(rows) < total else ""
    if cells is not None:
        shown = [place for place, name in enumerate(cells) if str(name) != study.target_name]
        if len(shown) > _MOST_COLUMNS:
            caption += f" The first {_MOST_COLUMNS} of {len(shown):,} columns."
        for place in shown[:_MOST_COLUMNS]:
            values = cells.iloc[rows, place]
            if pd.to_numeric(values.dropna().astype(str), errors="coerce").isna().any():
                words.add(len(columns))
            columns.append((text(cells.columns[place]), [_cell(value) for value in values]))
    lines = [list(line) for line in zip(*(values for _, values in columns), strict=True)]
    return PageTable([name for name, _ in columns], lines, caption.strip(), words)


def _verdicts(study: Study, rows: Any) -> list[tuple[str, list[str]]]:
    predicted = study.verdicts.predicted[rows]
    margins = study.verdicts.margins[rows]
    if study.task == "outliers":
        title = "Score" if study.is_held_out else "Decision value"
        return [(title, [number(value) for value in margins])]
    if study.task == "regression":
        actual = study.targets[rows]
        columns = (
            (study.target_name, actual),
            ("Predicted", predicted),
            ("Error", actual - predicted),
        )
        return [(name, [number(value, 4) for value in values]) for name, values in columns]
    classes = study.subject.estimator.classes_
    shown = [f"{margin:.2f}".replace("-", "−") for margin in margins]
    guesses = "Predicted", [text(label) for label in classes[predicted]]
    if study.y is None:
        return [guesses, ("Margin", shown)]
    actual = [text(label) for label in classes[study.codes[rows]]]
    return [
        (study.target_name, actual),
        guesses,
        ("Lead" if study.is_held_out else "y f(x)", shown),
    ]


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else text(value)
