"""What a search found, as plain arrays and in GridSearchCV's layout."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from dualsvm._runtime.types import Floats


class Search(NamedTuple):
    """The arrays have an axis for C, one for gamma and one for the split.

    With `epsilons`, the first axis has every epsilon at each C, which is GridSearchCV's order.
    """

    costs: list[Any]
    gammas: list[Any] | None  # None where the kernel has no gamma; that axis then has length 1
    scores: Floats
    fit_seconds: Floats
    score_seconds: Floats
    epsilons: list[Any] | None = None

    @classmethod
    def blank(
        cls, costs: list[Any], gammas: list[Any] | None, epsilons: list[Any] | None, n_splits: int
    ) -> "Search":
        shape = len(costs) * len(epsilons or [None]), len(gammas or [None]), n_splits
        return cls(costs, gammas, np.zeros(shape), np.zeros(shape), np.zeros(shape), epsilons)

    @property
    def n_epsilons(self) -> int:
        return len(self.epsilons or [None])

    def parameters(self, line: int, gamma: int) -> dict[str, Any]:
        cost, epsilon = divmod(line, self.n_epsilons)
        point = {"C": self.costs[cost]}
        point |= {"epsilon": self.epsilons[epsilon]} if self.epsilons else {}
        return point | ({"gamma": self.gammas[gamma]} if self.gammas else {})

    def best(self) -> dict[str, Any]:
        """The first of the points with the highest mean score."""
        means = self.scores.mean(axis=2)
        place = np.unravel_index(_ranks(means.ravel()).argmin(), means.shape)
        return self.parameters(*map(int, place))

    def table(self) -> dict[str, Any]:
        """`cv_results_`: an entry for each point, with gamma varying fastest."""
        points = [self.parameters(*place) for place in np.ndindex(self.scores.shape[:2])]
        table = self._summary("fit_time", self.fit_seconds)
        table |= self._summary("score_time", self.score_seconds)
        for name in points[0]:
            values = [point[name] for point in points]
            kind = object if any(isinstance(value, str) for value in values) else None
            table[f"param_{name}"] = np.ma.MaskedArray(values, mask=False, dtype=kind)
        table["params"] = points
        for split, scores in enumerate(self.scores.reshape(len(points), -1).T):
            table[f"split{split}_test_score"] = scores.copy()
        table |= self._summary("test_score", self.scores)
        return table | {"rank_test_score": _ranks(table["mean_test_score"])}

    @staticmethod
    def _summary(name: str, values: Floats) -> dict[str, Any]:
        by_point = values.reshape(-1, values.shape[2])
        with np.errstate(invalid="ignore"):
            return {f"mean_{name}": by_point.mean(axis=1), f"std_{name}": by_point.std(axis=1)}


def _ranks(means: Floats) -> Any:
    return rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
