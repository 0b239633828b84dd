"""A fit's results, laid out for a person."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dualsvm._explain.shapley import has_kernel
from dualsvm._runtime.types import Ints
from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.commands.output import for_shell
from dualsvm._tables.commands.results import Results, column_treatments, parameters, warnings_about
from dualsvm._tables.commands.split_wording import split_sentences, split_title
from dualsvm._tables.commands.terminal import printable
from dualsvm._tables.learning.column_choice import Alternative
from dualsvm._tables.learning.scores import TableScores, format_score, metric_title
from dualsvm._tables.learning.search import Findings
from dualsvm._tables.learning.tuning import Grid

_MANY_COLUMNS = 40
_PIPE_WIDTH = 1000  # A pipe has no edge to wrap at.


def print_summary(results: Results) -> None:
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(highlight=False, markup=False, emoji=False, width=width)
    with console.capture() as page:
        for part in _parts(results, min(console.width, 200)):
            console.print(Padding.indent(part, 2) if isinstance(part, Table) else part)
    print("\n".join(line.rstrip() for line in page.get().splitlines()))


def _parts(results: Results, width: int) -> Iterator[RenderableType]:
    yield from _data(results)
    yield _heading("Columns")
    yield _columns(column_treatments(results))
    if results.findings is not None:
        yield from _validation(results, results.findings, width)
    yield _heading("Model")
    yield _model(results)
    yield ""
    for warning in warnings_about(results):
        yield Text.assemble(("Warning: ", "bold yellow"), printable(warning))
    if results.output is None:
        yield "The model was not saved. To save it, add -o model.dsvm"
    else:
        name = printable(for_shell(results.output))
        yield f"Saved {name}. Next: dualsvm predict {name} NEW_DATA -o out.csv"


def _validation(results: Results, findings: Findings, width: int) -> Iterator[RenderableType]:
    metric = results.metric
    if findings.alternatives:
        remark = f"cross-validated {metric_title(metric)}; only a clear gain counts; * is chosen"
        yield _heading("Text and dates", remark)
        yield _alternatives(findings.alternatives, metric)
    if findings.grid is not None:
        yield _heading("Grid", f"cross-validated {metric_title(metric)}; * marks the best")
        yield _grid(findings.grid)
    method = split_title(results.examples, findings)
    if (scores := results.scores) is not None:
        yield _heading("Scores", method)
        yield _scores(scores, metric)
    if (alarm := results.alarm) is not None:
        yield _heading("Threshold", method)
        yield (
            f"  It flags {alarm.n_flagged:,} of the {len(alarm.held_out.rows):,} held-out rows. Of "
            f"new rows like these, expect about {100 * alarm.rate:.3g}% to be flagged."
        )
    yield _heading("Split")
    sentences = split_sentences(results.examples, findings, metric)
    yield _table([""], [[sentence] for sentence in sentences], numeric=False)
    if scores is not None and scores.classes is not None and scores.confusion is not None:
        yield from _confusion(scores.classes, scores.confusion, width)


def _heading(title: str, remark: str = "") -> Text:
    return Text.assemble("\n", (title, "bold"), f" ({remark})" if remark else "")


def _table(header: Sequence[object], rows: Sequence[Sequence[object]], numeric: bool) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(header), header_style="underline")
    for place, title in enumerate(header):
        is_figure = numeric and place > 0
        table.add_column(_cell(title), justify="right" if is_figure else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def _cell(value: object) -> Text:
    return value if isinstance(value, Text) else Text(printable(value))


def _data(results: Results) -> Iterator[str]:
    examples = results.examples
    size = f"{printable(results.data)}: {counted(len(examples.y), 'row')}."
    task = f"{size} Predicting {quote(examples.target)}"
    if examples.task == "anomaly":
        yield f"{size} Learning what is normal, to find anomalies."
    elif examples.task == "regression":
        yield f"{task} by regression, from {examples.y.min():.6g} to {examples.y.max():.6g}."
        if not results.is_task_told and not (examples.y % 1).any() and np.ptp(examples.y) < 100:
            yield "If its numbers name classes, use --task classification."
    else:
        classes = results.model.classes_
        yield f"{task} by classification, into {len(classes)} classes."
        if not results.is_task_told and len(classes) > 2 and classes.dtype.kind == "i":
            yield "If its numbers measure something, use --task regression."
    yield from map(printable, examples.notes)


def _columns(treatments: list[dict[str, str]]) -> Table:
    rows = [list(treatment.values()) for treatment in treatments]
    if len(rows) > _MANY_COLUMNS:
        runs = [list(run) for _, run in groupby(rows, key=lambda row: row[1:])]
        rows = [row for run in runs for row in (run if len(run) < 4 else [_span(run)])]
    return _table(["", "", ""], rows, numeric=False)


def _span(run: list[list[str]]) -> list[str]:
    return [f"{run[0][0]} to {run[-1][0]} ({len(run)} columns)", *run[0][1:]]


def _marked(score: float, metric: str, is_chosen: bool) -> Text:
    if is_chosen:
        return Text(f"{format_score(score, metric)}*", "bold")
    return Text(f"{format_score(score, metric)}\N{NO-BREAK SPACE}")


def _alternatives(alternatives: list[Alternative], metric: str) -> Table:
    rows = [
        [
            f"with {quoted(each.added)}" if each.added else "without",
            each.estimator,
            _marked(each.score, metric, each.is_chosen),
        ]
        for each in sorted(alternatives, key=lambda each: len(each.added))
    ]
    return _table(["", "", ""], rows, numeric=False)


def _grid(grid: Grid) -> Table:
    header = ["C", "score"] if grid.gammas is None else ["C \\ gamma"]
    header += [f"{gamma:.3g} " for gamma in grid.gammas or []]
    rows = []
    for row, (cost, scores) in enumerate(zip(grid.costs, grid.values, strict=True)):
        cells = [
            _marked(score, grid.metric, is_chosen=(row, column) == grid.best)
            for column, score in enumerate(scores)
        ]
        rows.append([f"{cost:g}", *cells])
    return _table(header, rows, numeric=True)


def _scores(scores: TableScores, metric: str) -> Table:
    constant = "the mean" if scores.classes is None else quote(scores.constant)
    rows = [
        [
            Text(metric_title(name), "bold" if name == metric else ""),
            format_score(scores.model[name], name),
            format_score(scores.baseline[name], name),
        ]
        for name in sorted(scores.model, key=lambda name: name != metric)
        if name in scores.baseline
    ]
    return _table(["", "model", f"baseline (always {constant})"], rows, numeric=True)


def _confusion(classes: Labels, confusion: Ints, width: int) -> Iterator[RenderableType]:
    labels = [str(label) for label in classes]
    counts = confusion.sum(axis=1)
    recalls = [
        f"{n / count:.3f}" if count else ""
        for n, count in zip(np.diag(confusion), counts, strict=True)
    ]
    digits = len(str(counts.max()))
    needed = sum(max(len(label), digits) + 2 for label in labels) + max(map(len, labels)) + 24
    if needed <= width:
        yield _heading("Confusion", "a row for each true class, a column for each prediction")
        header = labels
        middles = confusion.tolist()
    else:
        yield _heading("Classes", "the whole confusion table is in --json")
        errors = confusion - np.diag(np.diag(confusion))
        header = ["most often taken for"]
        middles = [[f"{labels[row.argmax()]} ({row.max()})" if row.any() else ""] for row in errors]
    rows = [
        [label, *middle, count, recall]
        for label, middle, count, recall in zip(labels, middles, counts, recalls, strict=True)
    ]
    yield _table(["", *header, "rows", "recall"], rows, numeric=True)


def _model(results: Results) -> Table:
    estimator = results.model.estimator
    certificate = estimator.certificate_
    settings = [
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in parameters(estimator).items()
    ]
    proof = f"{certificate.status}: relative duality gap {certificate.relative_gap:.1e}"
    if has_kernel(estimator):
        proof += f", KKT violation {certificate.kkt_violation:.1e}"
    if certificate.convex is False:
        proof = (
            f"{certificate.status}: KKT violation {certificate.kkt_violation:.1e}; the kernel is "
            "indefinite, so a better model may exist"
        )
    elif certificate.convex is None:
        proof += "; with this kernel the gap may not bound the distance to the optimum"
    rows = [[type(estimator).__name__, ", ".join(settings)]]
    if getattr(estimator, "class_weight", None) is not None and not results.is_weight_told:
        purpose = f"chosen for {metric_title(results.metric)}"
        rows.append(["class weights", f"{purpose}; --metric or --class-weight changes them"])
    if has_kernel(estimator):
        support = len(estimator.support_)
        total = len(results.examples.y)
        rows.append(["support vectors", f"{support:,} of {total:,} rows ({support / total:.0%})"])
    return _table(["", ""], [*rows, ["certificate", proof]], numeric=False)
