"""Cross-validation, with the preparation learnt inside each fold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.learning.anomalies import typicality
from dualsvm._tables.learning.scores import HeldOut, leads
from dualsvm._tables.learning.splitting import Fold
from dualsvm._tables.learning.training import PreparedTable, Recipe, Trainer
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._predictions import PredictionReader, held_out_answers

# Given an activity and its number of steps, it shows a bar and gives the function that advances it.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class FoldOutcome(NamedTuple):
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
    ) -> Iterator[tuple[int, Ints, FoldOutcome]]:
        """Each recipe on each fold, as the recipe's index, the held-out rows and the outcome."""
        # Recipes that differ only in C and gamma share their preparation and their kernel values.
        families: dict[object, list[int]] = {}
        for index, recipe in enumerate(recipes):
            families.setdefault((recipe.columns, id(recipe.estimator)), []).append(index)
        with self._progress("Cross-validating", len(folds) * len(recipes)) as advance:
            for (train, test), indices in product(folds, families.values()):
                family = [recipes[index] for index in indices]
                prepared = self.trainer.prepare(family[0], train)
                for member, outcome in _fit_family(family, prepared, train, test, advance):
                    predicted = outcome.predicted
                    if self.examples.task == "regression":
                        predicted = prepared.target.decode(predicted)
                    yield indices[member], test, outcome._replace(predicted=predicted)


def _coded(y: Labels, classes: Labels | None) -> Any:
    return y if classes is None else pd.Index(classes).get_indexer(y)


def _fit_family(
    family: list[Recipe],
    prepared: PreparedTable,
    train: Ints,
    test: Ints,
    advance: Callable[[], None],
) -> Iterator[tuple[int, FoldOutcome]]:
    """Each recipe's index in the family, with its outcome."""

    def advance_by(n_fits: float) -> None:
        for _ in range(round(n_fits)):
            advance()

    trials = held_out_answers(
        family[0].estimator,
        [recipe.point for recipe in family],
        prepared.X,
        prepared.y,
        [(train, test)],
        _OutcomeReader(prepared.target.task, is_shared=len(family) > 1),
        advance=advance_by,
    )
    for trial in trials:
        found = {name: by_replica[0] for name, by_replica in trial.test.items()}
        outcome = FoldOutcome(
            predicted=found["predict"],
            decisions=found.get("decision_function"),
            classes=found.get("classes"),
            values=found.get("values"),
        )
        yield trial.candidate, outcome


class _OutcomeReader(PredictionReader):
    """A lone recipe gets a real model, which also gives its raw functions or its typicality."""

    def __init__(self, task: str, is_shared: bool) -> None:
        methods = ["predict", "decision_function"] if task == "classification" else ["predict"]
        super().__init__(*methods)
        self._task = task
        self._is_shared = is_shared and task != "anomaly"

    def methods_for(self, candidate: Candidate) -> frozenset[str] | None:
        return super().methods_for(candidate) if self._is_shared else None

    def of_model(self, model: Any, X: Any, rows: Ints, label_rows: Ints) -> dict[str, Any]:
        if self._task == "regression":
            return super().of_model(model, X, rows, label_rows)
        if self._task == "anomaly":
            found = {"predict": np.zeros(len(rows)), "decision_function": typicality(model, X)}
        else:  # One pass over the rows gives all of these.
            values = model._decide(X, lambda values: values)
            answers = model._fitted_answers()
            found = {
                "predict": answers.predictions(values),
                "decision_function": answers.decisions(values),
                "classes": model.classes_,
                "values": values,
            }
        return {name: each[None] for name, each in found.items()}
