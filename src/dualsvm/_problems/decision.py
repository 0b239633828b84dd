"""A model's decision values at new rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.expansion import Expansion
from dualsvm._backends.cuda import device as devices
from dualsvm._backends.moments import distant_origin, moved_to
from dualsvm._kernels.choice import self_similarities
from dualsvm._kernels.columns import gather_columns, is_wide, select_columns, used_columns
from dualsvm._kernels.given import count_rows
from dualsvm._problems.device_decision import DeviceDecider
from dualsvm._problems.model import Model
from dualsvm._problems.pair_sums import pair_sums
from dualsvm._problems.pairs import coefficients_by_pair
from dualsvm._problems.weight_vectors import weight_vectors
from dualsvm._runtime.buffers import PADDING
from dualsvm._runtime.lanes import PANEL_BYTES
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_DENSE_COEF_LIMIT = 1 << 24
_MOST_TOTALS = 1000  # pairs, whose running sums for a panel of rows stay in the CPU's cache
_VALUES_AT_ONCE, _MOST_PIECES = 1 << 22, 4
_BYTES_PER_VALUE = 16  # with the copies that reading makes


class Decider:
    """What is worth preparing once for a model. It must not refer to the model itself."""

    def __init__(self, model: Model) -> None:
        self._kernel, self._intercept, self._coef = model.kernel, model.intercept, model.coef
        self._vectors, self._support = model.vectors, model.support
        self._squared_radius = model.squared_radius
        self._twin = replace(model)
        self._on_devices: dict[devices.Device, DeviceDecider] = {}
        self._are_many = len(model.intercept) > _MOST_TOTALS
        if self._coef is None and self._kernel.is_linear and _is_w_quicker(model):
            self._coef = self.coef

    def in_pieces(
        self, X: Matrix, read: Callable[[Floats], Any], memory: int, team: Team, **how: Any
    ) -> Any:
        """`read` the answer off a few rows' values at a time, so that none are held for long."""
        count, width = count_rows(X), len(self._intercept) + self._are_many * len(self._support)
        ways = min(team.size, _MOST_PIECES)
        wanted = max(_VALUES_AT_ONCE // width, PANEL_BYTES // 8)  # fewer rows cost as much
        step = max(1, min(wanted, memory // _BYTES_PER_VALUE // ways // width))
        if count <= step or width == 1:
            return read(self.values(X, team, **how))
        step -= step % PADDING if step > PADDING else 0
        is_serial = self._kernel.function is not None or how.get("device", "cpu") != "cpu"
        ways = 1 if is_serial or self._coef is not None or count < 4 * ways * step else ways

        def answer(first: int, team: Team) -> Any:
            return read(self.values(X[first : first + step], team, **how))

        start = answer(0, team)
        answers = np.empty((count, *start.shape[1:]), start.dtype)
        answers[:step] = start
        team.limited(ways).map(
            lambda at: np.copyto(answers[at : at + step], answer(at, team.split(ways))),
            range(step, count, step),
        )
        return answers

    def values(self, X: Matrix, team: Team, device: str = "cpu", signs: bool = False) -> Floats:
        """A row for each row of X, and a column for each function. `signs` may be all we need."""
        sums = self._on_cpu(X, team, signs) if device == "cpu" else self._on_device(X, team)
        if not np.isfinite(sums).all():
            raise ValueError(
                "The kernel's values overflow on these rows. Scale them as the training data were."
            )
        return sums

    @cached_property
    def weights(self) -> Matrix:
        return coefficients_by_pair(self._twin.dual_coef, self._twin.n_support)

    @cached_property
    def coef(self) -> Matrix:
        """The linear kernel's w."""
        return weight_vectors(self._twin, None) if self._twin.coef is None else self._twin.coef

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self._kernel, self._vectors, self._support)

    @cached_property
    def _weights(self) -> Matrix:
        return (
            self.weights if len(self._intercept) > 1 else np.array(self._twin.dual_coef[0], float)
        )

    def _on_cpu(self, X: Matrix, team: Team, signs: bool) -> Floats:
        if self._coef is not None and self._squared_radius is not None:
            return self._inside_sphere(X)[:, None]
        if self._coef is not None:
            sums = self._products(X)
        elif self._are_many:
            values, model = self.expansion.kernel_rows(X, team), self._twin
            sums = pair_sums(values, count_rows(X), model.dual_coef, model.n_support, team)
        else:
            threshold = -float(self._intercept[0]) if signs and len(self._intercept) == 1 else None
            sums = self.expansion.values(X, self._weights, team, threshold)
        if self._squared_radius is not None:
            sums = 2 * sums - self_similarities(self._kernel, X)[:, None]
        sums += self._intercept
        return sums

    def _on_device(self, X: Matrix, team: Team) -> Floats:
        holder = devices.open_device(X)
        if holder not in self._on_devices:
            self._on_devices[holder] = DeviceDecider(holder, self._twin, self.weights)
        return self._on_devices[holder].values(X, team)

    @cached_property
    def _used(self) -> Ints | None:
        """The columns in which a very wide w has values."""
        return used_columns(self._coef) if is_wide(self._coef) else None

    @cached_property
    def _columns(self) -> Matrix:
        coef: Matrix = self._coef
        if not sp.issparse(coef):
            return np.ascontiguousarray(coef.T)
        if self._used is not None:
            coef = gather_columns(coef, self._used)
        fits = coef.shape[0] * coef.shape[1] <= _DENSE_COEF_LIMIT
        return coef.T.toarray(order="C") if fits else coef.T.tocsr()

    def _products(self, X: Matrix) -> Floats:
        if self._used is not None:
            X = select_columns(X, self._used)
        products = X @ self._columns
        return np.asarray(products.toarray() if sp.issparse(products) else products)

    def _inside_sphere(self, X: Matrix) -> Floats:
        """R² − |x − centre|², measured from near the data so that nothing large cancels."""
        origin = distant_origin(self._vectors)
        X, centre = moved_to(X, origin), moved_to(self._coef, origin)
        squared_norms = self_similarities(self._kernel, X)
        if sp.issparse(centre):
            X = select_columns(X, centre.indices)
        centre = centre.data if sp.issparse(centre) else centre[0]
        distances = squared_norms - 2 * (X @ centre) + centre @ centre
        return np.asarray(self._squared_radius - distances)


def _is_w_quicker(model: Model) -> bool:
    """Whether each pair's w predicts more quickly than the support vectors, and is not huge."""
    vectors, n_pairs = model.vectors, len(model.intercept)
    per_row = vectors.size / max(1, vectors.shape[0])
    size = min(n_pairs * vectors.shape[1], vectors.size * len(model.dual_coef))
    return size <= _DENSE_COEF_LIMIT and n_pairs * per_row < vectors.size + model.dual_coef.size


_deciders: WeakKeyDictionary[Model, Decider] = WeakKeyDictionary()


def decider_of(model: Model) -> Decider:
    """Kept beside the model and not in it, so that it is never pickled, saved or compared."""
    if model not in _deciders:
        _deciders[model] = Decider(model)
    return _deciders[model]


def decide(
    model: Model, X: Matrix, read: Callable[[Floats], Any], memory: int, team: Team, **how: Any
) -> Any:
    """`Decider.in_pieces`, with the decider that is kept for this model."""
    return decider_of(model).in_pieces(X, read, memory, team, **how)
