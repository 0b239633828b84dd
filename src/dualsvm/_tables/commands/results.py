"""What a fit found, and the advice that follows from it."""

import json
import math
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dualsvm._explain.shapley import has_kernel
from dualsvm._kernels.kernel import family_of
from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.features.date_column import DateColumn
from dualsvm._tables.features.preparation import CategoryColumn, NamedPreparation, NumberColumn
from dualsvm._tables.features.text_column import TextColumn
from dualsvm._tables.learning.anomalies import Alarm
from dualsvm._tables.learning.scores import TableScores
from dualsvm._tables.learning.search import Findings
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.model import TableModel, description_of
from dualsvm._tables.names import name_key

_CERTIFICATE = ("status", "primal", "dual", "gap", "relative_gap", "kkt_violation", "convex")


@dataclass(frozen=True)
class Results:
    data: Path
    output: Path | None
    examples: TableExamples
    is_task_told: bool
    is_weight_told: bool
    model: TableModel
    metric: str
    findings: Findings | None  # None without cross-validation.
    scores: TableScores | None
    alarm: Alarm | None
    giveaways: list[str]  # The columns that alone give the answer away.
    is_split_too_coarse: bool

    @property
    def folds(self) -> int:
        return 0 if self.findings is None else len(self.findings.split.folds)

    @property
    def grid(self) -> Grid | None:
        return None if self.findings is None else self.findings.grid


def column_treatments(results: Results) -> list[dict[str, str]]:
    """Each column's name, its role, and what was done to it."""
    preparation = description_of(results.model).preparation
    features = results.examples.features
    if not isinstance(preparation, NamedPreparation):
        is_scaled = any(preparation.centres) or set(preparation.scales) != {1}
        name = counted(len(preparation.indices), "feature")
        return [{"name": name, "role": "number", "treatment": "scaled" if is_scaled else "as is"}]
    done = {}
    for column in preparation.columns:
        done[column.name] = _TREATMENTS[column.kind](column, features[column.name])
        if unit := results.examples.notation.units.get(name_key(column.name)):
            done[column.name] = f"in {unit}; {done[column.name]}"
    return [
        {"name": name, "role": role.kind, "treatment": done.get(name, role.reason)}
        for name, role in results.examples.roles.items()
    ]


def _treat_number(column: NumberColumn, series: pd.Series) -> str:
    treatment = "as is" if (column.centre, column.scale) == (0, 1) else "scaled"
    if empty := int(series.isna().sum()):
        treatment += f"; {counted(empty, 'empty cell')} filled with the median, {column.fill:.6g}"
    return treatment


def _treat_category(column: CategoryColumn, series: pd.Series) -> str:
    levels = [level for level in column.levels if level]
    shown = ", ".join(level[:20] for level in levels[:3]) + (", ..." if len(levels) > 3 else "")
    treatment = f"{counted(len(levels), 'value')} ({shown})"
    if empty := int((series == "").sum()):
        treatment += f"; one more for {counted(empty, 'empty cell')}"
    if rare := len(series.cat.categories) - len(column.levels):
        treatment += f"; {counted(rare, 'rarer value')} pooled"
    if column.is_closed:
        treatment += "; any other is an anomaly"
    return treatment


def _treat_date(column: DateColumn, series: pd.Series) -> str:
    parts = [] if column.trend is None else ["trend"]
    if column.cycles:
        parts.append(f"cycles of {', '.join(column.cycles)}")
    if empty := int(series.isna().sum()):
        parts.append(counted(empty, "empty cell"))
    return "; ".join(parts)


def _treat_text(column: TextColumn, series: pd.Series) -> str:
    n_terms = len([term for term in column.terms if term])
    return f"TF-IDF of {n_terms:,} words and pairs of words"


_TREATMENTS: dict[str, Any] = {
    "number": _treat_number,
    "category": _treat_category,
    "date": _treat_date,
    "text": _treat_text,
}


def parameters(estimator: Any) -> dict[str, Any]:
    """The settings that shape this model."""
    settings = estimator.get_params()
    of_kernel: tuple[str, ...] = ("loss",)
    if has_kernel(estimator):
        settings["gamma"] = estimator.gamma_
        of_kernel = family_of(estimator.kernel).parameters
    names = ["kernel", "C", "nu", *of_kernel, "epsilon", "class_weight"]
    return {name: settings[name] for name in names if settings.get(name) is not None}


def warnings_about(results: Results) -> list[str]:
    scores = results.scores
    metric = results.metric
    found = [] if results.grid is None else results.grid.edge_warnings()
    if results.alarm is not None and results.alarm.is_too_low:
        found.append(
            "More rows than --false-alarms allows resemble no other row at all, and so are "
            "flagged. Lower --gamma, or try --kernel laplacian."
        )
    if results.giveaways:
        found.append(_giveaway_warning(results))
    if results.is_split_too_coarse:
        found.append(
            "Some rows are copies or share an identifier, but they form too few groups to be kept "
            "in one fold each. So the score may be too high. Add rows of other individuals."
        )
    if scores is None:
        return found
    if metric in scores.model and not scores.beats_baseline(metric):
        cure = "Try `dualsvm tune`" if results.grid is None else "Try other columns or another grid"
        found.append(f"The model is no better than the baseline. {cure}.")
    if scores.classes is None or scores.confusion is None:
        return found
    counts = scores.confusion.sum(axis=1)
    if (is_rare := counts < results.folds).any():
        found.append(_about_rare_classes(scores.classes[is_rare], scores.classes[~is_rare]))
    is_missed = (np.diag(scores.confusion) < counts / 2) & (counts < counts.max() / 2) & ~is_rare
    if is_missed.any() and results.model.estimator.class_weight is None:
        found.append(
            f"Most rows of {quoted(scores.classes[is_missed])} are missed. "
            "--class-weight balanced makes rare classes count as much as common ones."
        )
    return found


def _giveaway_warning(results: Results) -> str:
    names = quoted(results.giveaways, 5)
    subject = f"The column {names}" if len(results.giveaways) == 1 else f"Each of {names}"
    return (
        f"{subject} alone gives {quote(results.examples.target)} away. If it is not known before "
        "the answer is, the score will not hold for new rows: leave it out with --drop."
    )


def _split_facts(results: Results) -> dict[str, Any] | None:
    if results.findings is None:
        return None
    split = results.findings.split
    check = results.findings.time_check
    facts: dict[str, Any] = {
        "order_by": split.order_by,
        "group": results.examples.group_by,
        "identifiers": list(split.relations.identifiers),
        "copies": split.relations.n_copies,
        "nested": results.findings.choice.is_nested,
        "time_check": None,
    }
    if check is not None:
        facts["time_check"] = {
            "column": check.name,
            "shuffled": check.shuffled_score,
            "later": check.later_score,
        }
    return facts


def _alternatives(results: Results) -> list[dict[str, Any]]:
    tried = [] if results.findings is None else results.findings.alternatives
    return [
        {
            "added": list(each.added),
            "estimator": each.estimator,
            "score": each.score,
            "chosen": each.is_chosen,
        }
        for each in tried
    ]


def as_json(results: Results) -> str:
    examples = results.examples
    estimator = results.model.estimator
    scores = results.scores
    document: dict[str, Any] = {
        "data": str(results.data),
        "output": None if results.output is None else str(results.output),
        "target": examples.target or None,
        "task": examples.task,
        "rows": len(examples.y),
        "columns": column_treatments(results),
        "metric": results.metric,
        "folds": results.folds,
        "split": _split_facts(results),
        "alternatives": _alternatives(results),
        "scores": scores and scores.model,
        "baseline": scores and scores.baseline,
        "estimator": type(estimator).__name__,
        "parameters": parameters(estimator),
        "support_vectors": len(estimator.support_) if has_kernel(estimator) else None,
        "certificate": {name: getattr(estimator.certificate_, name) for name in _CERTIFICATE},
        "notes": examples.notes,
        "warnings": warnings_about(results),
    }
    if examples.task == "classification":
        document["classes"] = estimator.classes_
        document["confusion"] = scores and scores.confusion
        document["recall"] = scores and scores.recalls
    if (alarm := results.alarm) is not None:
        document["false_alarms"] = {
            "rate": alarm.rate,
            "held_out": len(alarm.held_out.rows),
            "flagged": alarm.n_flagged,
        }
    if results.grid is not None:
        grid = results.grid
        document["grid"] = {"C": grid.costs, "gamma": grid.gammas, "scores": grid.scores}
    return json.dumps(_plain(document), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Only what JSON can say: no arrays, and null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _about_rare_classes(rare: np.ndarray, common: np.ndarray) -> str:
    warning = f"Too few rows to be in every fold, so scored unreliably: {quoted(rare)}."
    words = [label for label in common.tolist() if isinstance(label, str)]
    for label in rare.tolist():
        if alike := get_close_matches(str(label), words, n=1, cutoff=0.8):
            return f"{warning} If {quote(label)} is a slip for {quote(alike[0])}, correct it."
    return f"{warning} Add rows of such a class, or merge it with another."
