"""`dualsvm fit`, and the steps that `dualsvm tune` shares with it."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dualsvm
from dualsvm._runtime.command_faults import write_output
from dualsvm._tables.assembly import Evidence, table_model
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.roles import Role
from dualsvm._tables.commands import options
from dualsvm._tables.commands.inputs import read_examples
from dualsvm._tables.commands.output import check_output
from dualsvm._tables.commands.results import Results, as_json
from dualsvm._tables.commands.settings import ModelSettings, positive_number
from dualsvm._tables.commands.summary import print_summary
from dualsvm._tables.commands.terminal import progress
from dualsvm._tables.description import Validation
from dualsvm._tables.files.read import is_table
from dualsvm._tables.learning import anomalies
from dualsvm._tables.learning.calibration import needs_own_folds, recalibrate
from dualsvm._tables.learning.class_weights import weights_for_metric
from dualsvm._tables.learning.leaks import giveaway_columns
from dualsvm._tables.learning.scores import TableScores, choose_metric
from dualsvm._tables.learning.search import Findings, GridMaker, RecipeSearch
from dualsvm._tables.learning.selection import ChosenRecipe
from dualsvm._tables.learning.spare_columns import with_roles, with_text_and_dates
from dualsvm._tables.learning.split_choice import (
    Splits,
    choose_splits,
    find_relations,
    without_individuals,
)
from dualsvm._tables.learning.training import PreparedTable, Recipe, Trainer
from dualsvm._tables.learning.validation import Validator

_LONG_FIT = 20_000  # From this many rows, the estimator's own, fuller progress bar is shown.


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


def run_fit(job: Job, cost: float | None, gamma: str, nu: float | None) -> None:
    settings = ModelSettings(
        job.model,
        job.machine,
        job.columns.scale,
        nu=nu,
        cost=None if cost is None else positive_number(cost, "--C"),
        gamma=_gamma_of(gamma),
    )
    if job.columns.task == "anomaly":
        _check_anomaly_options(job, cost)
        LoadedJob(job, settings).set_alarm_and_finish()
    elif job.scoring.folds == 0:
        LoadedJob(job, settings).finish_unvalidated()
    else:
        LoadedJob(job, settings).search_and_finish()


def _gamma_of(text: str) -> float | str | None:
    """None is the default, "scale"."""
    if text == "scale":
        return None
    return text if text == "auto" else positive_number(text, "--gamma")


def _check_anomaly_options(job: Job, cost: float | None) -> None:
    rate = job.scoring.false_alarms
    if rate is not None and not 0 < rate < 1:
        raise ValueError(f"--false-alarms takes a share between 0 and 1, as in 0.05, not {rate:g}")
    if cost is not None:
        raise ValueError("--C does not apply to anomalies. --false-alarms sets how many are found")
    if job.scoring.folds < 2:
        raise ValueError("The threshold comes from held-out rows, so --folds must be 2 or more")


def _check_job(job: Job) -> None:
    scoring = job.scoring
    if scoring.false_alarms is not None and job.columns.task != "anomaly":
        raise ValueError("--false-alarms is for anomalies. Add --task anomaly, or leave it out")
    check_output(job.output, job.data)
    if job.output is not None and is_table(job.output):
        raise ValueError(
            f"-o names the model to save, and {job.output} is a table's name. Use .dsvm"
        )
    if scoring.folds == 1:
        raise ValueError("--folds takes 2 or more, or 0 to skip cross-validation")
    if scoring.split == "shuffled" and scoring.order_by is not None:
        raise ValueError("--split shuffled and --order-by contradict each other. Give only one")


class LoadedJob:
    """A job with its table read. Each of the public methods takes it to a saved model."""

    def __init__(self, job: Job, settings: ModelSettings) -> None:
        _check_job(job)
        self._job = job
        self._settings = settings
        self._is_split_automatic = job.scoring.split == "auto"
        with progress("Reading"):
            examples = read_examples(job.data, job.columns, job.scoring, job.reading)
            self._metric = choose_metric(job.scoring.metric, examples.task, examples.y)
            if examples.task == "anomaly":
                examples = anomalies.with_constant_columns(examples)
            elif job.scoring.folds:
                examples = with_text_and_dates(examples)
            self._groupings = find_relations(examples, self._is_split_automatic)
        self._examples = without_individuals(examples, self._groupings[0])
        self.trainer = Trainer(self._examples)
        self._validator = Validator(self.trainer, progress)

    def finish_unvalidated(self) -> None:
        self._finish(self._recipe(None, self._examples.has_text), Evidence())

    def search_and_finish(self, make_grid: GridMaker | None = None) -> None:
        examples = self._examples
        chooses_weights = examples.task == "classification" and not self._job.model.class_weight
        search = RecipeSearch(
            self._validator,
            self._metric,
            make_recipe=self._recipe,
            may_change_model=not self._settings.needs_kernel,
            class_weights=weights_for_metric(self._metric, examples.y) if chooses_weights else [],
            make_grid=make_grid,
        )
        splits = self._splits()
        findings = search.run(splits.usual, splits.in_time)
        split = findings.split
        held_out = findings.choice.held_out
        scores = TableScores.of(held_out, self._validator.classes)
        told_groups = [] if examples.group_by is None else [examples.group_by]
        validation = Validation(
            folds=len(split.folds),
            model=scores.model,
            baseline=scores.baseline,
            groups=[*told_groups, *split.relations.identifiers],
        )
        evidence = Evidence(validation, held_out, findings.grid, order_by=split.order_by)
        self._finish(findings.choice.recipe, evidence, findings, splits, scores)

    def set_alarm_and_finish(self) -> None:
        rate = self._job.scoring.false_alarms or anomalies.FALSE_ALARMS
        recipe = self._recipe(None, wants_linear=False)
        closed_columns = anomalies.closed_columns(self._examples, rate)
        recipe = recipe._replace(scaling=recipe.scaling._replace(closed_columns=closed_columns))
        splits = self._splits()
        split = splits.usual
        (held_out,) = self._validator.held_out([recipe], split.folds)
        typicalities = held_out.lead
        if self._examples.groups is None and not split.relations.identifiers:
            typicalities = anomalies.without_copies(typicalities, split.relations.groups)
        anomalies.check_enough(typicalities, rate)
        alarm = anomalies.Alarm.of(typicalities, rate)
        findings = Findings(ChosenRecipe(recipe, alarm.held_out), split, alternatives=[])
        evidence = Evidence(held_out=alarm.held_out, alarm=alarm, order_by=split.order_by)
        self._finish(recipe, evidence, findings, splits)

    def _recipe(self, columns: tuple[str, ...] | None, wants_linear: bool) -> Recipe:
        return self._settings.recipe(self._examples, self._metric, columns, wants_linear)

    def _splits(self) -> Splits:
        scoring = self._job.scoring
        return choose_splits(
            self._examples, self._groupings, scoring.folds, scoring.seed, self._is_split_automatic
        )

    def _finish(
        self,
        recipe: Recipe,
        evidence: Evidence,
        findings: Findings | None = None,
        splits: Splits | None = None,
        scores: TableScores | None = None,
    ) -> None:
        """Fit to all the rows, save the model, and print what was done."""
        job = self._job
        examples = _with_unchosen_left_out(self._examples, recipe)
        prepared = self.trainer.prepare(recipe)
        estimator = self._fit(recipe, prepared)
        if job.model.probability and findings is not None and needs_own_folds(findings.split):
            recalibrate(estimator, self._validator, recipe, findings.split)
        model = table_model(examples, prepared, estimator, job.data.name, self._metric, evidence)
        if job.output is not None:
            write_output(job.output, lambda path: dualsvm.save(model, path))
        results = Results(
            data=job.data,
            output=job.output,
            examples=examples,
            is_task_told=job.columns.task is not None,
            is_weight_told=bool(job.model.class_weight),
            model=model,
            metric=self._metric,
            findings=findings,
            scores=scores,
            alarm=evidence.alarm,
            giveaways=giveaway_columns(examples, self._groupings[0].groups),
            is_split_too_coarse=splits is not None and splits.is_too_coarse,
        )
        if job.scoring.json:
            print(as_json(results))
        else:
            print_summary(results)

    def _fit(self, recipe: Recipe, prepared: PreparedTable) -> Any:
        estimator = recipe.new_estimator()
        if self._job.model.probability:
            estimator.set_params(probability=True, random_state=self._job.scoring.seed)
        is_long = sys.stderr.isatty() and len(prepared.y) >= _LONG_FIT
        estimator.set_params(verbose=is_long)
        with nullcontext() if is_long else progress("Fitting"):
            estimator.fit(prepared.X, prepared.y)
        return estimator.set_params(verbose=False)


def _with_unchosen_left_out(examples: TableExamples, recipe: Recipe) -> TableExamples:
    if recipe.columns is None:
        return examples
    roles = {}
    for name in examples.features.columns.difference(recipe.columns):
        kind = examples.roles[name].kind
        what = "free text" if kind == "text" else "dates or times"
        reason = f"{what}, of no clear help in cross-validation; --{kind} uses the column anyway"
        roles[name] = Role("left out", reason)
    return with_roles(examples, roles, added={}) if roles else examples
