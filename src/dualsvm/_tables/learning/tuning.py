"""The scores of a search over C and gamma, and the choice among them."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from dualsvm._runtime.types import Floats
from dualsvm._tables.learning.scores import LOWER_IS_BETTER
from dualsvm._tables.stored import Positive, StoredRecord


class Grid(StoredRecord):
    """Scores with a row for each C and a column for each gamma, both ascending."""

    metric: str
    costs: Annotated[list[Positive], Field(min_length=1)]
    gammas: Annotated[list[Positive], Field(min_length=1)] | None  # None if there is no gamma.
    scores: list[list[float | None]]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        width = 1 if self.gammas is None else len(self.gammas)
        if [len(row) for row in self.scores] != [width] * len(self.costs):
            raise ValueError("the scores do not fill the grid")
        return self

    @classmethod
    def of(
        cls, costs: list[float], gammas: list[float] | None, scores: list[float], metric: str
    ) -> Self:
        """`scores` are in the order of the rows, with NaN where a score is undefined."""
        rows = np.reshape(scores, (len(costs), -1)).tolist()
        stored = [[None if np.isnan(score) else score for score in row] for row in rows]
        return cls(metric=metric, costs=costs, gammas=gammas, scores=stored)

    @property
    def values(self) -> Floats:
        """NaN where there is no score."""
        return np.array(self.scores, dtype=float)

    @property
    def best(self) -> tuple[int, int]:
        """Among equal scores, take a point off the edge, and then the smoothest model."""
        values = self.values
        scores = np.nan_to_num(-values if self.metric in LOWER_IS_BETTER else values, nan=-np.inf)
        tied = np.argwhere(scores == scores.max())
        is_on_edge = (tied == 0) | (tied == np.subtract(values.shape, 1))
        row, column = tied[np.count_nonzero(is_on_edge, axis=1).argmin()].tolist()
        return row, column

    @property
    def best_index(self) -> int:
        """The best point's index, counting along the rows."""
        return int(np.ravel_multi_index(self.best, self.values.shape))

    def edge_warnings(self) -> list[str]:
        found = []
        axes = [("C", self.costs), ("gamma", self.gammas or [])]
        for (name, values), index in zip(axes, self.best, strict=True):
            if len(values) < 2 or index not in (0, len(values) - 1):
                continue
            value = values[index]
            step = 0.1 if index == 0 else 10
            direction = "smaller" if index == 0 else "larger"
            beyond = ",".join(f"{value * step**power:g}" for power in range(3))
            found.append(
                f"The best {name}, {value:g}, lies on the edge of the grid, so a {direction} one "
                f"may be better. Try --{name} {beyond}"
            )
        return found
