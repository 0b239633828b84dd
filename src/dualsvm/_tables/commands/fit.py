"""`dualsvm fit`, and the steps that `dualsvm tune` shares with it."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dualsvm
from dualsvm._tables.columns.examples import Examples
from dualsvm._tables.commands import options
from dualsvm._tables.commands.inputs import check_output, read_examples
from dualsvm._tables.commands.results import Results, as_json
from dualsvm._tables.commands.settings import (
    build_estimator,
    choose_kernel,
    choose_scaling,
    positive_number,
)
from dualsvm._tables.commands.summary import print_summary
from dualsvm._tables.commands.terminal import progress
from dualsvm._tables.description import Validation
from dualsvm._tables.features.preparation import checked_for
from dualsvm._tables.features.scaling import Scaling
from dualsvm._tables.files.read import is_table
from dualsvm._tables.learning.anomalies import FALSE_ALARMS, Alarm, check_enough
from dualsvm._tables.learning.scores import choose_metric
from dualsvm._tables.learning.training import Evidence, fit_table, prepare
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.learning.validation import Folds, Split, Validated, split_rows

_LONG_FIT = 20_000  # rows from which the estimator's own, fuller progress bar is shown


@dataclass(frozen=True)
class Job:
    """What `fit` and `tune` are both told."""

    data: Path
    output: Path | None
    columns: options.ColumnOptions
    scoring: options.ScoringOptions
    model: options.ModelOptions
    reading: options.ReadOptions
    machine: options.MachineOptions


@dataclass(frozen=True)
class Study:
    """A job with its data read and split."""

    job: Job
    examples: Examples
    kernel: str | None  # None for a linear model
    metric: str
    splits: list[Split]
    scaling: Scaling


def run_fit(job: Job, cost: float | None, gamma: str, nu: float | None) -> None:
    settings: dict[str, Any] = {}
    if gamma != "scale":
        settings["gamma"] = gamma if gamma == "auto" else positive_number(gamma, "--gamma")
    if cost is not None:
        settings["C"] = positive_number(cost, "--C")
    if job.columns.task == "anomaly":
        _check_anomaly_options(job, cost)
    study = begin(job, needs_kernel=nu is not None or "gamma" in settings)
    if nu is not None and cost is not None and study.examples.task == "classification":
        raise ValueError("For classes, --nu takes the place of --C. Give only one of them")
    estimator = build_estimator(study.examples, study.kernel, job.model, job.machine, nu)
    estimator.set_params(**settings)
    validated = alarm = None
    if study.splits:
        with progress("Cross-validating", len(study.splits)) as advance:
            folds = Folds(study.examples, study.splits, study.scaling, advance)
            if study.examples.task == "anomaly":
                rate = job.scoring.false_alarms or FALSE_ALARMS
                check_enough(sum(len(test) for _, test in study.splits), rate)
                alarm = Alarm.of(folds.typicalities(estimator), rate)
            else:
                validated = folds.score(estimator)
    finish(study, estimator, validated, alarm=alarm)


def _check_anomaly_options(job: Job, cost: float | None) -> None:
    rate = job.scoring.false_alarms
    if rate is not None and not 0 < rate < 1:
        raise ValueError(f"--false-alarms takes a share between 0 and 1, as in 0.05, not {rate:g}")
    if cost is not None:
        raise ValueError("--C does not apply to anomalies. --false-alarms sets how many are found")
    if job.scoring.folds < 2:
        raise ValueError("The threshold comes from held-out rows, so --folds must be 2 or more")


def begin(job: Job, needs_kernel: bool) -> Study:
    if job.scoring.false_alarms is not None and job.columns.task != "anomaly":
        raise ValueError("--false-alarms is for anomalies. Add --task anomaly, or leave it out")
    check_output(job.output, job.data)
    if job.output is not None and is_table(job.output):
        raise ValueError(
            f"-o names the model to save, and {job.output} is a table's name. Use .dsvm"
        )
    if job.scoring.folds == 1:
        raise ValueError("--folds takes 2 or more, or 0 to skip cross-validation")
    with progress("Reading"):
        examples = read_examples(job.data, job.columns, job.scoring, job.reading)
    metric = choose_metric(job.scoring.metric, examples.task, examples.y)
    splits = split_rows(examples, job.scoring.folds, job.scoring.seed) if job.scoring.folds else []
    kernel = choose_kernel(examples, job.model, needs_kernel)
    scaling = choose_scaling(examples, kernel, job.columns.scale)
    if not scaling.centres:  # found now, since a fold may not see the row
        X, _, preparation, _ = prepare(examples, scaling)
        checked_for(kernel, X, preparation)
    return Study(job, examples, kernel, metric, splits, scaling)


def finish(
    study: Study,
    estimator: Any,
    validated: Validated | None,
    grid: Grid | None = None,
    alarm: Alarm | None = None,
) -> None:
    """Fit to all the rows, save the model, and print what was done."""
    job, folds = study.job, len(study.splits)
    if job.model.probability:
        estimator.set_params(probability=True, random_state=job.scoring.seed)
    scores, found = None, Evidence(held_out=alarm and alarm.held_out, alarm=alarm)
    if validated is not None:
        scores = validated.scores
        validation = Validation(folds=folds, model=scores.model, baseline=scores.baseline)
        found = Evidence(validation, validated.held_out, grid)
    estimator.set_params(verbose=sys.stderr.isatty() and len(study.examples.y) >= _LONG_FIT)
    with nullcontext() if estimator.verbose else progress("Fitting"):
        model = fit_table(
            study.examples, estimator, study.scaling, job.data.name, study.metric, found
        )
    model.estimator.set_params(verbose=False)
    if job.output is not None:
        dualsvm.save(model, job.output)
    results = Results(
        data=job.data,
        output=job.output,
        examples=study.examples,
        is_task_told=job.columns.task is not None,
        model=model,
        metric=study.metric,
        folds=folds,
        scores=scores,
        grid=grid,
        alarm=alarm,
    )
    if job.scoring.json:
        print(as_json(results))
    else:
        print_summary(results)
