"""From examples to a recipe, and to a score for it that holds for new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, product
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone

from dualsvm._tables.learning.class_weights import ClassWeights
from dualsvm._tables.learning.column_choice import Alternative, ColumnSearch, RecipeMaker
from dualsvm._tables.learning.comparison import Difference, MetricJudge
from dualsvm._tables.learning.scores import measure, measure_each
from dualsvm._tables.learning.selection import ChosenRecipe, Trials, choose_in_each_fold, contenders
from dualsvm._tables.learning.splitting import Fold, TableSplit, can_be_learnt
from dualsvm._tables.learning.training import Recipe
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.learning.validation import Validator

# Later rows score much worse if their loss is higher by this much or is doubled, beyond chance.
_MUCH_MORE_LOSS = 0.05
_BEYOND_CHANCE = 2.0  # In standard errors.

# It gives the values of C, and of gamma if there is one, at which to try a recipe.
GridMaker: TypeAlias = Callable[[Recipe], tuple[list[float], list[float] | None]]


class TimeCheck(NamedTuple):
    """One model's scores on shuffled folds, and on later rows by the column `name`."""

    name: str
    shuffled_score: float
    later_score: float
    is_much_worse: bool


class Findings(NamedTuple):
    choice: ChosenRecipe
    split: TableSplit
    alternatives: list[Alternative]
    grid: Grid | None = None
    time_check: TimeCheck | None = None


@dataclass(frozen=True)
class RecipeSearch:
    """Chooses the columns, then the class weights, then C and gamma if there is a `make_grid`."""

    validator: Validator
    metric: str
    make_recipe: RecipeMaker
    may_change_model: bool
    class_weights: list[ClassWeights]  # Those to try. The recipes start with the first.
    make_grid: GridMaker | None

    def run(self, usual: TableSplit, in_time: TableSplit | None) -> Findings:
        """Search on the usual split, and again on `in_time` if later rows score much worse."""
        findings = self._on(usual)
        if in_time is None:
            return findings
        time_check = self._check_time(findings.choice, usual, in_time)
        if time_check.is_much_worse:
            findings = self._on(in_time)
        return findings._replace(time_check=time_check)

    def _on(self, split: TableSplit) -> Findings:
        judge = MetricJudge(self.metric, split.relations.groups)
        columns = ColumnSearch(
            self.validator, split, judge, self.make_recipe, self.may_change_model
        )
        choice, alternatives = columns.run()
        if len(self.class_weights) > 1:
            choice = choice.refined_by(self._choose_weights(choice.recipe, split, judge))
        if self.make_grid is None:
            return Findings(choice, split, alternatives)
        costs, gammas = self.make_grid(choice.recipe)
        tuned, grid = self._tune(choice.recipe, costs, gammas, split, judge)
        return Findings(choice.refined_by(tuned), split, alternatives, grid)

    def _choose_weights(
        self, recipe: Recipe, split: TableSplit, judge: MetricJudge
    ) -> ChosenRecipe:
        recipes = [
            recipe._replace(estimator=clone(recipe.estimator).set_params(class_weight=weights))
            for weights in self.class_weights
        ]
        trials = dict(enumerate(self.validator.held_out(recipes, split.folds)))

        def best(trials: Trials) -> int:
            return max(trials, key=lambda index: judge.signed_score(trials[index]))

        return choose_in_each_fold(self.validator, recipes, trials, best(trials), best, split.folds)

    def _tune(
        self,
        recipe: Recipe,
        costs: list[float],
        gammas: list[float] | None,
        split: TableSplit,
        judge: MetricJudge,
    ) -> tuple[ChosenRecipe, Grid]:
        gamma_axis: list[float | None] = list(gammas) if gammas else [None]
        recipes = [
            recipe._replace(cost=cost, gamma=gamma) for cost, gamma in product(costs, gamma_axis)
        ]

        def grid_of(trials: Trials) -> Grid:
            scores = [np.nan] * len(recipes)
            for index, score in zip(
                trials, measure_each(trials.values(), self.metric), strict=True
            ):
                scores[index] = score
            return Grid.of(costs, gammas, scores, self.metric)

        def best(trials: Trials) -> int:
            index = grid_of(trials).best_index
            return index if index in trials else next(iter(trials))  # No score may be defined.

        trials = dict(enumerate(self.validator.held_out(recipes, split.folds)))
        grid = grid_of(trials)
        winner = grid.best_index
        close = {index: trials[index] for index in contenders(trials, winner, judge)}
        choice = choose_in_each_fold(self.validator, recipes, close, winner, best, split.folds)
        return choice, grid

    def _check_time(
        self, choice: ChosenRecipe, shuffled: TableSplit, in_time: TableSplit
    ) -> TimeCheck:
        judge = MetricJudge(self.metric, shuffled.relations.groups)
        (later,) = self.validator.held_out([choice.recipe], in_time.folds)
        is_much_worse = _is_much_better(judge.compare(choice.held_out, later))
        if is_much_worse:
            # Folds in order of time learn from fewer rows, which alone may explain the loss.
            sizes = [len(train) for train, _ in in_time.folds]
            (control,) = self.validator.held_out([choice.recipe], self._thinned(shuffled, sizes))
            is_much_worse = judge.compare(control, later).exceeds(_BEYOND_CHANCE)
        return TimeCheck(
            name=str(in_time.order_by),
            shuffled_score=measure(choice.held_out, self.metric),
            later_score=measure(later, self.metric),
            is_much_worse=is_much_worse,
        )

    def _thinned(self, split: TableSplit, sizes: list[int]) -> list[Fold]:
        """The same folds, with samples of their training rows that have these sizes in turn."""
        generator = np.random.default_rng(0)
        folds = []
        for (train, test), n_train in zip(split.folds, cycle(sizes)):
            sample = np.sort(generator.permutation(train)[:n_train])
            folds.append(
                (sample if can_be_learnt(self.validator.examples, sample) else train, test)
            )
        return folds


def _is_much_better(difference: Difference) -> bool:
    is_large = difference.gain > min(_MUCH_MORE_LOSS, difference.loss)
    return is_large and difference.exceeds(_BEYOND_CHANCE)
