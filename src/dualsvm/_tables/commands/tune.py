"""`dualsvm tune`."""

import math

from dualsvm._kernels.kernel import family_of
from dualsvm._selection.grid import default_grid
from dualsvm._tables.commands.fit import Job, begin, finish
from dualsvm._tables.commands.settings import build_estimator, positive_number
from dualsvm._tables.commands.terminal import progress
from dualsvm._tables.learning.training import prepare
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.learning.validation import Folds

_LINEAR_COSTS = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0]


def run_tune(job: Job, cost_lists: list[str] | None, gamma_lists: list[str] | None) -> None:
    costs, gammas = _values(cost_lists, "--C"), _values(gamma_lists, "--gamma")
    if job.columns.task == "anomaly":
        raise ValueError("Without a target there is no score to tune by. Use `dualsvm fit`")
    if job.scoring.folds < 2:
        raise ValueError("tune chooses by cross-validation, so --folds must be 2 or more")
    if gammas and "gamma" not in family_of(job.model.kernel or "rbf").parameters:
        raise ValueError(f"The {job.model.kernel} kernel has no gamma. Leave out --gamma")
    study = begin(job, needs_kernel=bool(gammas))
    examples, scaling = study.examples, study.scaling
    estimator = build_estimator(examples, study.kernel, job.model, job.machine)
    usual_costs, usual_gammas = _LINEAR_COSTS, None
    if study.kernel is not None:
        usual_costs, usual_gammas = default_grid(estimator, *prepare(examples, scaling)[:2])
    costs, gammas = costs or usual_costs, gammas or usual_gammas
    fits = len(study.splits) * len(costs) * len(gammas or [None])
    with progress("Tuning", fits) as advance:
        table = Folds(examples, study.splits, scaling, advance).score_grid(estimator, costs, gammas)
    grid = Grid.of(costs, gammas, [[each.scores for each in row] for row in table], study.metric)
    row, place = grid.best
    estimator.set_params(C=costs[row], **{"gamma": gammas[place]} if gammas else {})
    finish(study, estimator, table[row][place], grid)


def _values(lists: list[str] | None, option: str) -> list[float] | None:
    words = ",".join(lists or []).replace(",", " ").split()
    values = sorted({positive_number(word, option) for word in words})
    if math.inf in values:
        raise ValueError(f"{option} takes finite numbers in a grid")
    return values or None
