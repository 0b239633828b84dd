"""Choosing which text and dates to learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from dualsvm._tables.learning.comparison import MetricJudge
from dualsvm._tables.learning.scores import measure
from dualsvm._tables.learning.selection import ChosenRecipe, Trials, choose_in_each_fold, contenders
from dualsvm._tables.learning.spare_columns import optional_columns, required_columns
from dualsvm._tables.learning.splitting import TableSplit
from dualsvm._tables.learning.training import Recipe
from dualsvm._tables.learning.validation import Validator

# A useless column gains this many standard errors in one table of twenty.
_CLEAR_GAIN = 1.645
# With more rows, a kernel model of text takes many times as long as the linear one.
_MOST_ROWS_FOR_TEXT_KERNEL = 3000

# It makes a recipe from its columns, and from whether a linear model is wanted.
RecipeMaker: TypeAlias = Callable[[tuple[str, ...] | None, bool], Recipe]


class Alternative(NamedTuple):
    """One way to fit that was tried, and its score before any choice was made."""

    added: tuple[str, ...]
    estimator: str
    score: float
    is_chosen: bool


@dataclass
class ColumnSearch:
    """Tries each optional column alone, and then together all those that helped.

    `may_change_model` is False if the options fix the kernel.
    """

    validator: Validator
    split: TableSplit
    judge: MetricJudge
    make_recipe: RecipeMaker
    may_change_model: bool
    _recipes: list[Recipe] = field(default_factory=list)
    _trials: Trials = field(default_factory=dict)
    # Text brings a linear model with it. To tell the text's gain from the model's, a linear model
    # is also tried without any optional column. That control is compared with, and never chosen.
    _control: int | None = None

    def run(self) -> tuple[ChosenRecipe, list[Alternative]]:
        examples = self.validator.examples
        optional = optional_columns(examples)
        required = required_columns(examples)
        if required is None or not optional:
            self._try([self.make_recipe(required, self._has_text(required or ()))])
            return ChosenRecipe(self._recipes[0], self._trials[0]), []

        if required:
            self._try([self.make_recipe(required, self._has_text(required))])
        helpful = []
        for name in optional:
            tried = self._try_adding(required, (name,))
            if not required or any(self._beats(index, 0, self._trials) for index in tried):
                helpful.append(name)
        if len(helpful) > 1:
            self._try_adding(required, tuple(helpful))

        winner = self._pick(self._trials)
        return self._fair_choice(winner), self._alternatives(required, winner)

    def _has_text(self, columns: tuple[str, ...]) -> bool:
        return any(self.validator.examples.roles[name].kind == "text" for name in columns)

    def _try(self, recipes: list[Recipe]) -> list[int]:
        """Cross-validate these recipes, and give their indices."""
        indices = list(range(len(self._recipes), len(self._recipes) + len(recipes)))
        self._recipes += recipes
        records = self.validator.held_out(recipes, self.split.folds)
        self._trials.update(zip(indices, records, strict=True))
        return indices

    def _try_adding(self, required: tuple[str, ...], added: tuple[str, ...]) -> list[int]:
        columns = required + added
        has_text = self._has_text(columns)
        if not self.may_change_model or self._has_text(required):
            return self._try([self.make_recipe(columns, has_text)])
        is_small = len(self.validator.examples.y) <= _MOST_ROWS_FOR_TEXT_KERNEL
        recipes = []
        if not has_text or (required and is_small):
            recipes.append(self.make_recipe(columns, False))
        # Only a linear model can extend a date's trend to later rows.
        if has_text or self.split.order_by is not None:
            recipes.append(self.make_recipe(columns, True))
        tried = self._try(recipes)
        needs_control = recipes[-1].is_linear and required and self._control is None
        if needs_control and self._beats(tried[-1], 0, self._trials):
            (self._control,) = self._try([self.make_recipe(required, True)])
        return tried

    def _beats(self, index: int, other: int, trials: Trials) -> bool:
        rivals = [other]
        if self._control in trials and self._recipes[index].is_linear:
            rivals.append(self._control)
        return all(
            self.judge.compare(trials[index], trials[rival]).exceeds(_CLEAR_GAIN)
            and self.judge.signed_score(trials[index]) > self.judge.signed_score(trials[rival])
            for rival in rivals
        )

    def _n_columns(self, index: int) -> int:
        return len(self._recipes[index].columns or ())

    def _pick(self, trials: Trials) -> int:
        """A recipe replaces one of fewer columns only if it is clearly better."""
        chosen: int | None = None
        eligible = [index for index in trials if index != self._control]
        for n_columns in sorted({self._n_columns(index) for index in eligible}):
            challengers = [index for index in eligible if self._n_columns(index) == n_columns]
            if chosen is not None:
                challengers = [index for index in challengers if self._beats(index, chosen, trials)]
            if challengers:
                chosen = max(challengers, key=lambda index: self.judge.signed_score(trials[index]))
        assert chosen is not None
        return chosen

    def _fair_choice(self, winner: int) -> ChosenRecipe:
        close = contenders(self._trials, winner, self.judge)
        rivals = [index for index in close if index not in (winner, self._control)]
        if all(self._n_columns(index) > self._n_columns(winner) for index in rivals):
            # The winner is the simplest of its equals, so it did not win by a lucky score.
            return ChosenRecipe(self._recipes[winner], self._trials[winner])
        trials = {index: self._trials[index] for index in close}
        return choose_in_each_fold(
            self.validator, self._recipes, trials, winner, self._pick, self.split.folds
        )

    def _alternatives(self, required: tuple[str, ...], winner: int) -> list[Alternative]:
        return [
            Alternative(
                added=tuple(name for name in recipe.columns or () if name not in required),
                estimator=type(recipe.estimator).__name__,
                score=measure(self._trials[index], self.judge.metric),
                is_chosen=index == winner,
            )
            for index, recipe in enumerate(self._recipes)
        ]
