"""What a search found, as plain arrays and in the layout of scikit-learn's `cv_results_`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from dualsvm._runtime.types import Floats
from dualsvm.model_selection._scoring import SINGLE, Scorer
from dualsvm.model_selection._splits import Trial


class Scores(NamedTuple):
    """Arrays of shape (n_candidates, n_splits). `test` and `train` have one for each metric."""

    fit_seconds: Floats
    score_seconds: Floats
    test: dict[str, Floats]
    train: dict[str, Floats]

    @classmethod
    def of(
        cls, trials: Sequence[Trial], n_candidates: int, scorer: Scorer, has_train: bool = False
    ) -> "Scores":
        """`trials` are in the engine's order. One that failed gets the scorer's `error_score`."""

        def table(values: list[Any]) -> Floats:
            return np.array(values, np.float64).reshape(-1, n_candidates).T.copy()

        def scores(readings: list[dict[str, Any]], name: str) -> Floats:
            return table(
                [each[name][0] if name in each else scorer.error_score for each in readings]
            )

        # A function may return several scores, so their names are known only from its answers.
        several = (trial.test for trial in trials if trial.test.keys() - {SINGLE})
        names = next(several, scorer.scorers)
        test = [trial.test for trial in trials]
        train = [trial.train for trial in trials]
        return cls(
            table([trial.fit_seconds for trial in trials]),
            table([trial.score_seconds for trial in trials]),
            {name: scores(test, name) for name in names},
            {name: scores(train, name) for name in names if has_train},
        )

    def table(self, points: list[dict[str, Any]]) -> dict[str, Any]:
        """`cv_results_`, for candidates with these parameters."""
        table = _summary("fit_time", self.fit_seconds) | _summary("score_time", self.score_seconds)
        for name in dict.fromkeys(name for point in points for name in point):
            table[f"param_{name}"] = _parameter_column(points, name)
        table["params"] = points
        for name, scores in self.test.items():
            key = name or "score"
            table |= _by_split(f"test_{key}", scores) | _summary(f"test_{key}", scores)
            table[f"rank_test_{key}"] = ranks(table[f"mean_test_{key}"])
            if name in self.train:
                table |= _by_split(f"train_{key}", self.train[name])
                table |= _summary(f"train_{key}", self.train[name])
        return table


class Search(NamedTuple):
    """The results of SVCCV or SVRCV, as they are saved.

    The arrays have an axis for C, one for gamma and one for the split. With `epsilons`, the first
    axis has every epsilon at each C, which is GridSearchCV's order.
    """

    costs: list[Any]
    gammas: list[Any] | None  # It is None where the kernel has no gamma. That axis has length 1.
    scores: Floats
    fit_seconds: Floats
    score_seconds: Floats
    epsilons: list[Any] | None = None

    @property
    def n_epsilons(self) -> int:
        return len(self.epsilons or [None])

    def table(self) -> dict[str, Any]:
        """`cv_results_`: an entry for each point, with gamma varying fastest."""
        shape = (-1, self.scores.shape[2])
        scores = Scores(
            self.fit_seconds.reshape(shape),
            self.score_seconds.reshape(shape),
            test={SINGLE: self.scores.reshape(shape)},
            train={},
        )
        return scores.table(grid_points(self.costs, self.gammas, self.epsilons))


def grid_points(
    costs: list[Any], gammas: list[Any] | None, epsilons: list[Any] | None
) -> list[dict[str, Any]]:
    """In the order of scikit-learn's ParameterGrid. An axis that is None is left out."""
    points: list[dict[str, Any]] = [{}]
    for name, values in {"C": costs, "epsilon": epsilons, "gamma": gammas}.items():
        if values:
            points = [point | {name: value} for point in points for value in values]
    return points


def ranks(means: Floats) -> NDArray[np.int32]:
    """The best is 1, tied scores have the same rank, and NaN ranks last."""
    losses = np.where(np.isnan(means), np.inf, -means)
    return np.asarray(rankdata(losses, method="min"), np.int32)


def report_failures(trials: Sequence[Trial], error_score: float | str, stacklevel: int) -> None:
    """Warn of failed fits, or raise if all failed. Programs match scikit-learn's wording."""
    errors = Counter(trial.error for trial in trials if trial.error is not None)
    if not errors:
        return
    details = "\n".join(
        f"{'-' * 80}\n{count} fits failed with the following error:\n{error}"
        for error, count in errors.items()
    )
    details = f"\n\nBelow are more details about the failures:\n{details}"
    if errors.total() == len(trials):
        raise ValueError(
            f"\nAll the {len(trials)} fits failed.\nIt is very likely that your model is "
            "misconfigured.\nYou can try to debug the error by setting error_score='raise'."
            + details
        )
    warnings.warn(
        f"\n{errors.total()} fits failed out of a total of {len(trials)}.\nThe score on these "
        f"train-test partitions for these parameters will be set to {error_score}.\nIf these "
        "failures are not expected, you can try to debug them by setting error_score='raise'."
        + details,
        FitFailedWarning,
        stacklevel=stacklevel + 1,
    )


def _by_split(name: str, scores: Floats) -> dict[str, Any]:
    return {f"split{number}_{name}": column.copy() for number, column in enumerate(scores.T)}


def _summary(name: str, values: Floats) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _parameter_column(points: list[dict[str, Any]], name: str) -> Any:
    """It is masked at the points that do not set this parameter."""
    values = {index: point[name] for index, point in enumerate(points) if name in point}
    try:
        array = np.array(list(values.values()))
        dtype = array.dtype if array.ndim == 1 and array.dtype.kind != "U" else object
    except ValueError:  # The values are sequences of different lengths.
        dtype = object
    column = np.ma.MaskedArray(np.empty(len(points), dtype), mask=True)
    for index, value in values.items():
        column[index] = value
    return column
