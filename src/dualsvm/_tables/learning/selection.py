"""Choosing among recipes, with a score that the choice does not flatter.

The best of several scores is partly luck. Nested cross-validation removes that luck: each fold is
scored by the recipe that would have been chosen from the fold's training rows alone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from dualsvm._runtime.types import Ints
from dualsvm._tables.learning.comparison import MetricJudge
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.splitting import Fold, can_be_learnt
from dualsvm._tables.learning.training import Recipe
from dualsvm._tables.learning.validation import Validator

# A recipe that trails the winner by this many standard errors would hardly win in any fold.
_BEYOND_DOUBT = 3.0

Trials: TypeAlias = dict[int, HeldOut]  # Held-out predictions, by the index of their recipe.
Rule: TypeAlias = Callable[[Trials], int]  # Gives the index of the recipe to choose.


class ChosenRecipe(NamedTuple):
    """A recipe, and fair held-out predictions for it.

    `overruled_rows` are those of the folds that chose another recipe, which predicts them.
    """

    recipe: Recipe
    held_out: HeldOut
    overruled_rows: Ints = np.array([], dtype=np.int64)
    is_nested: bool = False  # Whether the choice was close enough to be made again in each fold.

    def refined_by(self, later: "ChosenRecipe") -> "ChosenRecipe":
        """Add a later choice that built on this one. Folds that overruled this one keep theirs."""
        held_out = later.held_out.with_rows_of(self.held_out, self.overruled_rows)
        overruled_rows = np.union1d(self.overruled_rows, later.overruled_rows)
        return ChosenRecipe(
            later.recipe, held_out, overruled_rows, self.is_nested or later.is_nested
        )


def contenders(trials: Trials, winner: int, judge: MetricJudge) -> list[int]:
    """The winner, and the recipes that it does not beat beyond doubt, in order."""
    return [
        index
        for index, held_out in trials.items()
        if index == winner or not judge.compare(trials[winner], held_out).exceeds(_BEYOND_DOUBT)
    ]


def choose_in_each_fold(
    validator: Validator,
    recipes: Sequence[Recipe],
    trials: Trials,
    winner: int,
    rule: Rule,
    folds: Sequence[Fold],
) -> ChosenRecipe:
    """The winner, scored as `rule` would choose among `trials` without seeing each fold."""
    held_out = trials[winner]
    if len(trials) == 1:
        return ChosenRecipe(recipes[winner], held_out)
    overruled_rows = np.array([], dtype=np.int64)
    inner_trials = _inner_trials(validator, recipes, list(trials), folds)
    for (_, test), inner in zip(folds, inner_trials, strict=True):
        if not len(inner[winner].rows):
            continue  # The training rows are too few to be split again.
        chosen = rule(inner)
        if chosen != winner:
            held_out = held_out.with_rows_of(trials[chosen], test)
            overruled_rows = np.union1d(overruled_rows, test)
    return ChosenRecipe(recipes[winner], held_out, overruled_rows, is_nested=True)


def _inner_trials(
    validator: Validator, recipes: Sequence[Recipe], indices: list[int], folds: Sequence[Fold]
) -> list[Trials]:
    """For each outer fold, cross-validation within its training rows.

    The inner folds are the other outer folds, cut down to those rows. So they keep the same groups
    whole, and a model that lacks folds i and j serves both of them: five folds need ten more fits.
    """
    training_sets: dict[bytes, Ints] = {}
    uses: dict[bytes, list[tuple[int, Ints]]] = {}  # Each use is an outer fold and its inner test.
    for outer, (outer_train, _) in enumerate(folds):
        for other_train, other_test in folds:
            train = np.intersect1d(outer_train, other_train, assume_unique=True)
            test = np.intersect1d(outer_train, other_test, assume_unique=True)
            if len(test) and can_be_learnt(validator.examples, train):
                training_sets[train.tobytes()] = train
                uses.setdefault(train.tobytes(), []).append((outer, test))

    inner_trials = [{index: validator.unpredicted() for index in indices} for _ in folds]
    for key, train in training_sets.items():
        every_test = np.unique(np.concatenate([test for _, test in uses[key]]))
        records = validator.held_out([recipes[index] for index in indices], [(train, every_test)])
        for outer, test in uses[key]:
            inner = inner_trials[outer]
            for index, record in zip(indices, records, strict=True):
                inner[index] = inner[index].with_rows_of(record, test)
    return inner_trials
