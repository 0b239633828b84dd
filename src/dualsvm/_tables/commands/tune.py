"""`dualsvm tune`."""

import math

from dualsvm._kernels.kernel import family_of
from dualsvm._tables.commands.fit import Job, LoadedJob
from dualsvm._tables.commands.settings import ModelSettings, positive_number
from dualsvm._tables.learning.training import Recipe
from dualsvm.model_selection._axes import default_grid

_LINEAR_COSTS = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0]


def run_tune(job: Job, cost_lists: list[str] | None, gamma_lists: list[str] | None) -> None:
    costs = _values(cost_lists, "--C")
    gammas = _values(gamma_lists, "--gamma")
    if job.columns.task == "anomaly":
        raise ValueError("Without a target there is no score to tune by. Use `dualsvm fit`")
    if job.scoring.folds < 2:
        raise ValueError("tune chooses by cross-validation, so --folds must be 2 or more")
    if gammas and "gamma" not in family_of(job.model.kernel or "rbf").parameters:
        raise ValueError(f"The {job.model.kernel} kernel has no gamma. Leave out --gamma")
    settings = ModelSettings(job.model, job.machine, job.columns.scale, has_gamma_grid=bool(gammas))
    study = LoadedJob(job, settings)

    def make_grid(recipe: Recipe) -> tuple[list[float], list[float] | None]:
        if recipe.is_linear:
            return costs or _LINEAR_COSTS, None
        prepared = study.trainer.prepare(recipe)
        usual_costs, usual_gammas = default_grid(recipe.estimator, prepared.X, prepared.y)
        return costs or usual_costs, gammas or usual_gammas

    study.search_and_finish(make_grid)


def _values(lists: list[str] | None, option: str) -> list[float] | None:
    words = ",".join(lists or []).replace(",", " ").split()
    values = sorted({positive_number(word, option) for word in words})
    if math.inf in values:
        raise ValueError(f"{option} takes finite numbers in a grid")
    return values or None
