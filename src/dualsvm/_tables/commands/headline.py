"""The report's first answer: how good the model is, in words."""

from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.target import VERDICTS, Labels
from dualsvm._tables.description import Description
from dualsvm._tables.learning.scores import TableScores, beats, metric_title
from dualsvm._tables.report.page import Headline
from dualsvm.plot._canvas import number

_MEANINGS = {
    "balanced_accuracy": "the share of each class that it gets right, averaged over the classes",
    "accuracy": "the share of rows that it gets right",
    "roc_auc": "the chance that it ranks a row of each class the right way round",
    "r2": "the share of the target's variance that it explains",
}


def score_headline(description: Description | None, scores: TableScores | None) -> Headline | None:
    """By cross-validation if there was any, since these rows may be the training rows."""
    if description is not None and (validation := description.validation) is not None:
        model = validation.model
        baseline = validation.baseline
        where = (
            f"In cross-validation, on {_held_out_rows(description.order_by, validation.groups)},"
        )
    elif scores is not None:
        model = scores.model
        baseline = scores.baseline
        where = "On these rows"
    else:
        return None
    asked = description.metric if description else None
    metric = next((name for name in (asked, *model) if name in model and name in baseline), None)
    if metric is None:
        return None
    is_good = beats(model[metric], baseline[metric], metric)
    meaning = f" ({_MEANINGS[metric]})" if metric in _MEANINGS else ""
    guess = "the mean" if "mae" in model else "the commonest class"
    return Headline(
        "Better than the baseline." if is_good else "No better than the baseline.",
        f"{where} its {metric_title(metric)}{meaning} is {number(model[metric])}. Always answering "
        f"with {guess} scores {number(round(baseline[metric], 12))}.",
        is_good,
    )


def _held_out_rows(order_by: str | None, groups: list[str]) -> str:
    rows = "rows" if order_by is None else f"rows later by {quote(order_by)}"
    if groups:
        return f"{rows} with values of {quoted(groups)} that it had not seen"
    return "rows that it had not seen" if order_by is None else rows


def alarm_headline(rate: float, verdicts: Labels) -> Headline:
    flagged = int((verdicts == VERDICTS[0]).sum())
    return Headline(
        f"It flags {flagged:,} of {counted(len(verdicts), 'row')} ({flagged / len(verdicts):.1%}).",
        f"Its threshold was set on held-out rows so that it flags about {100 * rate:.3g}% of new "
        "rows that are normal. How many true anomalies it finds cannot be told without labels.",
    )
