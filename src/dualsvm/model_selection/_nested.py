"""Nested validation: a grid search within each split, with all the inner fits in one engine."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from dualsvm._kernels.given import count_rows, take_rows
from dualsvm.model_selection._arguments import routed_by_search
from dualsvm.model_selection._candidates import Candidate, candidate_of, final_of
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._folds import Advance, grouped
from dualsvm.model_selection._grid_search import shared_candidates
from dualsvm.model_selection._results import Scores
from dualsvm.model_selection._scoring import (
    SINGLE,
    Scorer,
    is_plain_function,
    params_of_metric,
    scorings_by_name,
)
from dualsvm.model_selection._splits import Request, Split, Trial, checked_splits
from dualsvm.model_selection._steps import params_of, rows_of


class SplitRunner:
    """Runs one estimator on splits. If it is a grid search, each split is nested validation.

    Use `SplitRunner.of` to make one, and `open` before `run`.
    """

    def __init__(self, estimator: Any, candidates: list[Candidate], is_nested: bool) -> None:
        self._estimator = estimator
        self.candidates = candidates
        self.is_nested = is_nested

    @classmethod
    def of(cls, estimator: Any, scoring: Any, keeps_models: bool = False) -> "SplitRunner | None":
        """None if it is left to scikit-learn's code. A search of ours then shares its own fits."""
        if Candidate(final_of(estimator)).is_ours:
            return cls(estimator, [candidate_of(clone(estimator))], is_nested=False)
        # The outer fit is only the best candidate, so nothing may ask for the search itself.
        if keeps_models or any(map(is_plain_function, scorings_by_name(scoring).values())):
            return None
        candidates = shared_candidates(estimator)
        if candidates is None or (name := _deciding_metric(estimator)) is None:
            return None
        if scoring is None and is_plain_function(scorings_by_name(estimator.scoring)[name]):
            return None
        return cls(estimator, candidates, is_nested=True)

    def scorer(
        self, scoring: Any, y: Any, n_rows: int, params: dict[str, Any], error_score: float | str
    ) -> Scorer:
        """A search's own `score` is the metric by which it chose."""
        if not self.is_nested or scoring is not None:
            return Scorer(self._estimator, scoring, y, n_rows, params, error_score)
        search = self._estimator
        name = _deciding_metric(search) or SINGLE
        if params:  # Only metadata routing gives an outer score any keywords.
            params = dict(process_routing(search, "score", **params).scorer.score)
            params = params_of_metric(search.estimator, search.scoring, name, params)
        scoring = scorings_by_name(search.scoring)[name]
        return Scorer(search.estimator, scoring, y, n_rows, params, error_score)

    def open(self, X: Any, y: Any, fit_params: dict[str, Any], **options: Any) -> None:
        """`options` are those of `Engine`."""
        self._X = X
        self._y = y
        self._fit_params = fit_params
        self._options = options
        if self.is_nested:
            search = self._estimator
            self._inner = routed_by_search(search, fit_params)
            _require_inner_groups(search.cv, self._inner.split)
            fit_params = self._inner.fit
            options = options | {"n_jobs": options["n_jobs"] or search.n_jobs}
        self.engine = Engine(self.candidates, X, y, fit_params, **options)

    def run(self, splits: Sequence[Split], request: Request, advance: Advance) -> list[Trial]:
        """A trial for each split, in their order. Nested splits have one replica each."""
        if not self.is_nested:
            return self.engine.run(splits, request, advance)
        inner_trials = self._search_within(splits, advance)
        chosen = []
        troubled = []
        for split in splits:
            best = self._best(inner_trials.get(split.number, []))
            if best is None:
                troubled.append(split)
            else:
                chosen.append(split._replace(candidates=[best]))
        trials = self.engine.run(chosen, request, lambda n_fits: None) if chosen else []
        for trial in trials:
            inner = inner_trials[trial.split]
            trial.fit_seconds += sum(each.fit_seconds + each.score_seconds for each in inner)
        if troubled:
            # Where an inner fit or score failed, a real search raises or warns as it should.
            whole = [Candidate(clone(self._estimator))]
            engine = Engine(whole, self._X, self._y, self._fit_params, **self._options)
            trials += engine.run(troubled, request, lambda n_fits: None)
        for trial in trials:
            trial.candidate = 0
        return sorted(trials, key=lambda trial: trial.split)

    def _search_within(self, splits: Sequence[Split], advance: Advance) -> dict[int, list[Trial]]:
        """The inner trials, by the number of their outer split."""
        search = self._estimator
        inner_splits: list[Split] = []
        outer_numbers = []
        for split in splits:
            for inner in self._splits_within(split):
                inner_splits.append(inner._replace(number=len(inner_splits)))
                outer_numbers.append(split.number)
        if not inner_splits:
            return {}
        n_rows = count_rows(self._X)
        self._scorer = Scorer(
            search.estimator, search.scoring, self._y, n_rows, self._inner.score, np.nan
        )
        share = len(splits) / (len(inner_splits) * len(self.candidates))
        request = Request(self._scorer, raises=False, polishes=False)
        trials = self.engine.run(inner_splits, request, lambda n_fits: advance(n_fits * share))
        return grouped(trials, lambda trial: outer_numbers[trial.split])

    def _splits_within(self, outer: Split) -> list[Split]:
        """The search's splits of the outer training rows. There are none if its splitter fails."""
        search = self._estimator
        train = outer.train
        X = rows_of(self._X, train, train, is_pairwise=self.candidates[0].is_pairwise)
        y = None if self._y is None else take_rows(self._y, outer.label_rows(train)[0])
        split_params = params_of(self._inner.split, train, count_rows(self._X))
        # A clone of the search would have its own copy of the splitter, and of its random state.
        cv = check_cv(copy.deepcopy(search.cv), y, classifier=is_classifier(search.estimator))
        try:
            splits = checked_splits(
                cv.split(X, y, **split_params), len(train), len(self.candidates)
            )
        except ValueError:
            return []
        return [
            outer._replace(
                train=train[each.train], test=train[each.test], candidates=each.candidates
            )
            for each in splits
        ]

    def _best(self, trials: list[Trial]) -> int | None:
        """The first candidate with the highest mean score, or None if anything failed."""
        if not trials:
            return None
        scores = Scores.of(trials, len(self.candidates), self._scorer).test
        if not all(np.isfinite(each).all() for each in scores.values()):
            return None
        deciding = scores.get(_deciding_metric(self._estimator) or SINGLE)
        return None if deciding is None else int(deciding.mean(axis=1).argmax())


def _require_inner_groups(cv: Any, split_params: dict[str, Any]) -> None:
    """scikit-learn's own error would puzzle a user who has given the outer splitter its groups."""
    is_by_group = type(cv).__module__.startswith("sklearn.") and "Group" in type(cv).__name__
    if is_by_group and split_params.get("groups") is None:
        raise ValueError(
            f"The 'groups' parameter should not be None for the search's own {type(cv).__name__}. "
            "`groups=` reaches only the outer splitter, so pass params={'groups': groups} too."
        )


def _deciding_metric(search: Any) -> str | None:
    """The name of the metric by which a search refits, or None if it takes more to know."""
    check_scoring(search.estimator, search.scoring)
    names = scorings_by_name(search.scoring)
    if callable(search.refit) or not search.refit:
        return None
    if SINGLE in names:
        # A function may return several scores, of which `refit` names one.
        return SINGLE if search.refit is True or not is_plain_function(search.scoring) else None
    return search.refit if search.refit in names else None
