"""The scores of a search over C and gamma, and the choice among them."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from dualsvm._runtime.types import Floats
from dualsvm._tables.learning.scores import LOWER_IS_BETTER, Scores
from dualsvm._tables.stored import Positive, Stored


class Grid(Stored):
    """Scores with a row for each C and a column for each gamma, both ascending."""

    metric: str
    costs: Annotated[list[Positive], Field(min_length=1)]
    gammas: Annotated[list[Positive], Field(min_length=1)] | None  # None for the linear kernel
    scores: list[list[float | None]]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if list(map(len, self.scores)) != [len(self.gammas or [None])] * len(self.costs):
            raise ValueError("the scores do not fill the grid")
        return self

    @classmethod
    def of(
        cls, costs: list[float], gammas: list[float] | None, table: list[list[Scores]], metric: str
    ) -> Self:
        scores = [[each.model.get(metric) for each in row] for row in table]
        return cls(metric=metric, costs=costs, gammas=gammas, scores=scores)

    @property
    def values(self) -> Floats:
        """NaN where there is no score."""
        return np.array(self.scores, dtype=float)

    @property
    def best(self) -> tuple[int, int]:
        """Among equal scores, take a point off the edge, and then the smoothest model."""
        values = self.values
        merit = np.nan_to_num(-values if self.metric in LOWER_IS_BETTER else values, nan=-np.inf)
        tied = np.argwhere(merit == merit.max())
        edges = ((tied == 0) | (tied == np.subtract(values.shape, 1))).sum(axis=1)
        row, place = tied[edges.argmin()].tolist()
        return row, place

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
