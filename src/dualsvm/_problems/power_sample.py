"""The held-out rows to which the power of `power.py` is fitted."""

from functools import partial

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._problems.decision import Decider
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, pair_number
from dualsvm._problems.power import couple_by_sweeps, likeliest_power
from dualsvm._runtime.types import Floats, Ints

_VALUES_AT_ONCE = 1 << 22


class PowerSample:
    """Training rows in ascending order, and what the pairs that have not seen them make of them.

    Only the pairs of a row's own class were trained on it. Their log odds come from the folds,
    through `record`, and those of all the other pairs from the model itself.
    """

    def __init__(self, rows: Ints, codes: Ints, weights: Floats, n_classes: int) -> None:
        self.rows = rows
        self._codes = codes
        self._weights = weights
        self._n_classes = n_classes
        # A column for each other class, in order.
        self._own_log_odds = np.empty((len(rows), n_classes - 1))

    def record(self, rows: Ints, pair_ids: Ints, log_odds: Floats) -> None:
        """Keep A f + B of some rows, each in a pair of its own class."""
        positions = np.searchsorted(self.rows, rows)
        first_classes, second_classes = class_pairs(self._n_classes)
        first = first_classes[pair_ids]
        second = second_classes[pair_ids]
        columns = np.where(self._codes[positions] == first, second - 1, first)
        self._own_log_odds[positions, columns] = log_odds

    def fit_power(self, model: Model, backend: Backend, device: str) -> float:
        """`model` has its sigmoids, and `backend` holds its training rows."""
        decider = Decider(model)
        step = max(1, _VALUES_AT_ONCE // max(model.n_functions, model.shape_fit[1]))
        coupled = []
        for start in range(0, len(self.rows), step):
            positions = np.arange(start, min(start + step, len(self.rows)))
            values = decider.values(backend.take(self.rows[positions]), backend.pool, device)
            n_parts = min(backend.pool.size, len(positions))
            parts = zip(
                np.array_split(positions, n_parts), np.array_split(values, n_parts), strict=True
            )
            coupled += backend.pool.map(partial(self._coupled, model), list(parts))
        return likeliest_power(np.concatenate(coupled), self._codes, self._weights)

    def _coupled(self, model: Model, part: tuple[Ints, Floats]) -> Floats:
        """The probabilities of the rows at some positions, given the model's values there."""
        assert model.prob_a is not None and model.prob_b is not None
        positions, values = part
        log_odds = np.multiply(values, model.prob_a, order="C")
        log_odds += model.prob_b
        codes = self._codes[positions, None]
        columns = np.arange(self._n_classes - 1)
        rivals = np.where(columns < codes, columns, columns + 1)
        own_pairs = pair_number(codes, rivals, self._n_classes)
        np.put_along_axis(log_odds, own_pairs, self._own_log_odds[positions], axis=1)
        return couple_by_sweeps(log_odds, self._n_classes)
