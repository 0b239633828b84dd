"""Cross-validation, with the preparation learnt inside each fold. This is the only fold loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone

from dualsvm._explain.shapley import has_kernel
from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.learning.anomalies import typicality
from dualsvm._tables.learning.scores import HeldOut, leads
from dualsvm._tables.learning.splitting import Fold
from dualsvm._tables.learning.training import Prepared, Recipe, Trainer
from dualsvm.model_selection._predictions import held_out_answers

# Given an activity and its number of steps, it shows a bar and gives the function that advances it.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Outcome(NamedTuple):
    """What one recipe's model of one fold makes of the rows that it did not see."""

    predicted: Labels
    decisions: Floats | None = None  # As from `decision_function`, or an anomaly's typicality.
    classes: Labels | None = None  # Those that the fold's training rows have.
    values: Floats | None = None  # A classifier's raw functions: one for each pair, or each class.


class Validator:
    """Predicts each row by a model that saw nothing of its fold."""

    def __init__(self, trainer: Trainer, progress: Progress) -> None:
        self.examples = trainer.examples
        self.trainer = trainer
        self._progress = progress
        y = self.examples.y
        self.classes = np.unique(y) if self.examples.task == "classification" else None
        self._actual = _coded(y, self.classes).astype(float)

    def unpredicted(self) -> HeldOut:
        """A record in which no row has a prediction yet."""
        n_rows = len(self._actual)
        return HeldOut(self._actual, np.full(n_rows, np.nan), np.full(n_rows, np.nan))

    def held_out(self, recipes: Sequence[Recipe], folds: Sequence[Fold]) -> list[HeldOut]:
        """The predictions of each recipe. No row may be held out by two of the folds."""
        records = [self.unpredicted() for _ in recipes]
        for index, test, outcome in self.outcomes(recipes, folds):
            record = records[index]
            record.predicted[test] = _coded(outcome.predicted, self.classes)
            if outcome.decisions is None:
                continue
            if self.classes is None:
                record.lead[test] = outcome.decisions
            else:
                own = _coded(self.examples.y[test], outcome.classes)
                record.lead[test] = leads(outcome.decisions, own)
        return records

    def outcomes(
        self, recipes: Sequence[Recipe], folds: Sequence[Fold]
    ) -> Iterator[tuple[int, Ints, Outcome]]:
        """Each recipe on each fold, as the recipe's index, the held-out rows and the outcome."""
        # Recipes that differ only in C and gamma share their preparation and their kernel values.
        families: dict[object, list[int]] = {}
        for index, recipe in enumerate(recipes):
            families.setdefault((recipe.columns, id(recipe.estimator)), []).append(index)
        with self._progress("Cross-validating", len(folds) * len(recipes)) as advance:
            for (train, test), indices in product(folds, families.values()):
                family = [recipes[index] for index in indices]
                prepared = self.trainer.prepare(family[0], train)
                for member, outcome in _fit_family(family, prepared, train, test):
                    predicted = outcome.predicted
                    if self.examples.task == "regression":
                        predicted = prepared.target.decode(predicted)
                    yield indices[member], test, outcome._replace(predicted=predicted)
                    advance()


def _coded(y: Labels, classes: Labels | None) -> Any:
    return y if classes is None else pd.Index(classes).get_indexer(y)


def _fit_family(
    family: list[Recipe], prepared: Prepared, train: Ints, test: Ints
) -> Iterator[tuple[int, Outcome]]:
    """Each recipe's index in the family, with its outcome."""
    if len(family) > 1 and has_kernel(family[0].estimator):
        yield from _fit_kernel_grid(family, prepared, train, test)
        return
    X_train = prepared.X[train]
    X_test = prepared.X[test]
    y_train = prepared.y[train]
    estimator = _for_classes(family[0].estimator, y_train)
    estimator.set_params(warm_start=len(family) > 1)
    for member, recipe in enumerate(family):
        estimator.set_params(**recipe.point)
        estimator.fit(X_train, y_train)
        if prepared.target.task == "anomaly":
            yield member, Outcome(np.zeros(len(test)), typicality(estimator, X_test))
        elif prepared.target.task == "regression":
            yield member, Outcome(estimator.predict(X_test))
        else:
            yield member, _classify(estimator, X_test)


def _fit_kernel_grid(
    family: list[Recipe], prepared: Prepared, train: Ints, test: Ints
) -> Iterator[tuple[int, Outcome]]:
    """All the family's points on one fold, sharing their kernel values."""
    is_classification = prepared.target.task == "classification"
    trials = held_out_answers(
        family[0].estimator,
        [recipe.point for recipe in family],
        prepared.X,
        prepared.y,
        [(train, test)],
        ["predict", "decision_function"] if is_classification else ["predict"],
    )
    for trial in trials:
        found = {name: by_replica[0] for name, by_replica in trial.test.items()}
        outcome = Outcome(found["predict"], found.get("decision_function"), found.get("classes"))
        yield trial.candidate, outcome


def _classify(fitted: Any, X: Any) -> Outcome:
    """The predictions and the decision values, from one pass over the rows."""
    values = fitted._decide(X, lambda values: values)
    answers = fitted._fitted_answers()
    return Outcome(answers.predictions(values), answers.decisions(values), fitted.classes_, values)


def _for_classes(estimator: Any, y: Labels) -> Any:
    """A copy without weights for the classes that a fold happens to lack."""
    weights = estimator.get_params().get("class_weight")
    if not isinstance(weights, dict):
        return clone(estimator)
    present = set(pd.unique(y))
    kept = {label: weight for label, weight in weights.items() if label in present}
    return clone(estimator).set_params(class_weight=kept)
