"""The recipe of a model, and the examples as that recipe prepares them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dualsvm._explain.shapley import has_kernel
from dualsvm._runtime.types import Ints, Matrix
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.description import Target
from dualsvm._tables.features.preparation import Preparation, Preparer, checked_for
from dualsvm._tables.features.scaling import Scaling, centre_and_scale


class Recipe(NamedTuple):
    """One way to make a model of a table.

    `columns` is None for all of them. A point of a grid has a `cost` and perhaps a `gamma`, which
    replace those of the unfitted `estimator`.
    """

    columns: tuple[str, ...] | None
    estimator: Any
    scaling: Scaling
    cost: float | None = None
    gamma: float | None = None

    @property
    def is_linear(self) -> bool:
        return not has_kernel(self.estimator)

    @property
    def point(self) -> dict[str, float]:
        point = {"C": self.cost, "gamma": self.gamma}
        return {name: value for name, value in point.items() if value is not None}

    def new_estimator(self) -> Any:
        return clone(self.estimator).set_params(**self.point)


class PreparedTable(NamedTuple):
    """Every row as an estimator takes it, and what was learnt to make it so."""

    X: Matrix
    y: Labels
    preparation: Preparation
    target: Target


class Trainer:
    """Prepares one table's examples for any recipe and any fold."""

    def __init__(self, examples: TableExamples) -> None:
        self.examples = examples
        self._preparer = Preparer(examples.features)

    def prepare(self, recipe: Recipe, train: Ints | None = None) -> PreparedTable:
        """Learn from the rows `train`, or from all, and apply that to all."""
        examples = self.examples
        if train is None:
            train = np.arange(len(examples.y))
        target = Target(name=examples.target, task=examples.task)
        if examples.task == "regression":
            centre, scale = centre_and_scale(examples.y[train])
            target = Target(name=examples.target, task=examples.task, centre=centre, scale=scale)
        preparation, X = self._preparer.learn(recipe.scaling, train, recipe.columns)
        X = checked_for(getattr(recipe.estimator, "kernel", None), X, preparation)
        return PreparedTable(X, target.encode(examples.y), preparation, target)
