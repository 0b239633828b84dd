"""Searching over C and gamma, with the preparation learnt inside each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Floats
from dualsvm._selection.grid import held_out_grid
from dualsvm._tables.examples import Examples
from dualsvm._tables.preparation import learn_preparation
from dualsvm._tables.scores import LOWER_IS_BETTER, Predictions, Scores
from dualsvm._tables.training import Split, classes_of, learn_target


def score_grid(
    examples: Examples,
    estimator: Any,
    splits: Sequence[Split],
    scale: bool,
    costs: Sequence[float],
    gammas: Sequence[float] | None,
    advance: Callable[[], object],
) -> list[list[Scores]]:
    """What `cross_validate` would give at each C (rows) and gamma, with the work shared."""
    classes, gamma_axis = classes_of(examples), gammas or [0.0]
    shape = (len(costs), len(gamma_axis), len(examples.y))
    values = np.empty(shape, examples.y.dtype)
    decisions = np.empty(shape) if classes is not None and len(classes) == 2 else None
    for train, test in splits:
        target = learn_target(examples, train)
        X = learn_preparation(take_rows(examples.features, train), scale).apply(examples.features)
        y = target.encode(examples.y)
        for held_out in held_out_grid(estimator, X, y, [(train, test)], costs, gamma_axis):
            where = (held_out.cost, held_out.gamma, held_out.rows)
            values[where] = target.decode(held_out.predictions)
            if decisions is not None:
                decisions[where] = held_out.decisions
            advance()

    def score(*point: int) -> Scores:
        predictions = Predictions(values[point], None if decisions is None else decisions[point])
        return Scores.of(examples.y, predictions, classes)

    return [[score(row, place) for place in range(shape[1])] for row in range(shape[0])]


@dataclass(frozen=True)
class Grid:
    """Scores with a row for each C and a column for each gamma, both ascending."""

    costs: list[float]
    gammas: list[float] | None  # None for the linear kernel
    scores: Floats
    best: tuple[int, int]

    @classmethod
    def of(
        cls, costs: list[float], gammas: list[float] | None, table: list[list[Scores]], metric: str
    ) -> Self:
        """Among equal scores, take a point off the edge, and then the smoothest model."""
        scores = np.array([[each.model.get(metric, np.nan) for each in row] for row in table])
        merit = np.nan_to_num(-scores if metric in LOWER_IS_BETTER else scores, nan=-np.inf)
        tied = np.argwhere(merit == merit.max())
        edges = ((tied == 0) | (tied == np.subtract(scores.shape, 1))).sum(axis=1)
        row, place = tied[edges.argmin()].tolist()
        return cls(costs, gammas, scores, (row, place))

    def edge_warnings(self) -> list[str]:
        found = []
        axes = [("C", self.costs), ("gamma", self.gammas or [])]
        for (name, values), place in zip(axes, self.best, strict=True):
            if len(values) > 1 and place in (0, len(values) - 1):
                value, step = values[place], 10 if place else 0.1
                beyond = ",".join(f"{value * step**power:.3g}" for power in range(3))
                found.append(
                    f"The best {name}, {value:.3g}, lies on the edge of the grid, so a "
                    f"{'larger' if place else 'smaller'} one may be better. Try --{name} {beyond}"
                )
        return found
