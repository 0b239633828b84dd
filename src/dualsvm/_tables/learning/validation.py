"""Cross-validation, with the preparation learnt inside each fold."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import clone

from dualsvm._estimators.shapley import has_kernel
from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import quote
from dualsvm._selection.grid import held_out_grid
from dualsvm._tables.columns.examples import Examples
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.features.scaling import Scaling
from dualsvm._tables.learning.anomalies import typicality
from dualsvm._tables.learning.scores import HeldOut, Predictions, Scores, leads
from dualsvm._tables.learning.training import prepare

Split: TypeAlias = tuple[Ints, Ints]


class Outcome(NamedTuple):
    """What one setting's model of one split makes of the rows that it did not see."""

    setting: int
    predicted: Labels
    decisions: Floats | None  # for classes
    classes: Labels | None  # those that it knows


class Validated(NamedTuple):
    scores: Scores
    held_out: HeldOut


def split_rows(examples: Examples, folds: int, seed: int) -> list[Split]:
    """Shuffled folds that keep groups whole and classes in proportion; fewer if rows are few."""
    y, groups = examples.y, examples.groups
    is_classification = examples.task == "classification"
    codes = np.unique(y, return_inverse=True)[1] if is_classification else np.zeros(len(y), int)
    if examples.ranks is not None:
        return _split_in_order(examples, examples.ranks, codes, folds)
    folds = min(folds, int(np.bincount(codes).max()))
    if groups is not None:
        folds = min(folds, len(np.unique(groups)))
        # The splitter places groups of one size in order, so the seed goes into their order.
        distinct, groups = np.unique(groups, return_inverse=True)
        groups = np.random.default_rng(seed).permutation(len(distinct))[groups]
        splitter = model_selection.StratifiedGroupKFold(max(folds, 2))
    else:
        splitter = model_selection.StratifiedKFold(max(folds, 2), shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # the summary says so
        splits = list(splitter.split(codes, codes, groups)) if folds > 1 else []
    splits = [(train, test) for train, test in splits if len(test)]
    if len(splits) < 2 or (is_classification and any(np.ptp(codes[s[0]]) == 0 for s in splits)):
        unit = "rows" if groups is None else "groups"
        need = f"two classes with at least two {unit} each" if is_classification else f"two {unit}"
        cure = ", or use `dualsvm fit --folds 0` to do without" * (examples.task != "anomaly")
        raise ValueError(f"Cross-validation needs {need}. Add data{cure}")
    return splits


def _split_in_order(examples: Examples, ranks: Ints, codes: Ints, folds: int) -> list[Split]:
    """Consecutive blocks, each after the first predicted from all before it. Ties stay together."""
    ends = np.bincount(ranks).cumsum()
    aims = np.linspace(0, len(ranks), min(folds, len(ends)) + 2)[1:]
    lasts = np.unique([np.abs(ends - aim).argmin() for aim in aims])
    splits: list[Split] = []
    for before, last in pairwise(lasts if len(ends) > folds + 1 else range(len(ends))):
        is_test, is_train = (ranks > before) & (ranks <= last), ranks <= before
        if examples.groups is not None:
            is_train &= ~np.isin(examples.groups, examples.groups[is_test])
        known = len(np.unique(codes[is_train]))
        if known > (examples.task == "classification"):
            splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    if not splits:
        need = "of two classes " * (examples.task == "classification")
        groups = ", and in other groups than the later rows" * (examples.groups is not None)
        raise ValueError(
            f"--order-by needs rows {need}that come before the last value of "
            f"{quote(examples.order_by)}{groups}. Add data, or order by another column"
        )
    return splits


@dataclass(frozen=True)
class Folds:
    """Scores each row's prediction by a model that saw nothing of its fold."""

    examples: Examples
    splits: Sequence[Split]
    scaling: Scaling
    advance: Callable[[], object]  # called after each fit

    def score(self, estimator: Any) -> Validated:
        def fit(X: Matrix, y: Labels, train: Ints, test: Ints) -> Iterator[Outcome]:
            fitted = _for_classes(estimator, y[train]).fit(take_rows(X, train), y[train])
            yield _outcome(0, fitted, take_rows(X, test))

        return self._score_each(fit, 1)[0]

    def score_grid(
        self, estimator: Any, costs: Sequence[float], gammas: Sequence[float] | None
    ) -> list[list[Validated]]:
        """What `score` would give at each C (rows) and gamma, with the work shared."""
        gamma_axis = gammas or [0.0]
        width = len(gamma_axis)

        def fit(X: Matrix, y: Labels, train: Ints, test: Ints) -> Iterator[Outcome]:
            for each in held_out_grid(estimator, X, y, [(train, test)], costs, gamma_axis):
                classes = each.fold.classes
                decisions = None if classes is None else each.decisions
                yield Outcome(each.cost * width + each.gamma, each.predictions, decisions, classes)

        def fit_linear(X: Matrix, y: Labels, train: Ints, test: Ints) -> Iterator[Outcome]:
            model = _for_classes(estimator, y[train]).set_params(warm_start=True)
            seen, unseen = take_rows(X, train), take_rows(X, test)
            for place, cost in enumerate(costs):
                yield _outcome(place, model.set_params(C=cost).fit(seen, y[train]), unseen)

        found = self._score_each(fit if has_kernel(estimator) else fit_linear, len(costs) * width)
        return [found[start : start + width] for start in range(0, len(found), width)]

    def typicalities(self, estimator: Any) -> Floats:
        """For anomalies. NaN for a row that no fold holds out."""
        found = np.full(len(self.examples.y), np.nan)
        for train, test in self.splits:
            X = prepare(self.examples, self.scaling, train).X
            found[test] = typicality(clone(estimator).fit(take_rows(X, train)), take_rows(X, test))
            self.advance()
        return found

    @cached_property
    def _classes(self) -> Labels | None:
        return np.unique(self.examples.y) if self.examples.task == "classification" else None

    def _coded(self, y: Labels, classes: Labels | None) -> Any:
        return y if classes is None else pd.Index(classes).get_indexer(y)

    def _score_each(
        self, fit: Callable[[Matrix, Labels, Ints, Ints], Iterator[Outcome]], n_settings: int
    ) -> list[Validated]:
        truth = self.examples.y
        predicted, lead = np.full((2, n_settings, len(truth)), np.nan)
        for train, test in self.splits:
            X, y, _, target = prepare(self.examples, self.scaling, train)
            for each in fit(X, y, train, test):
                values = target.decode(each.predicted)
                predicted[each.setting, test] = self._coded(values, self._classes)
                if each.decisions is not None:
                    own = self._coded(truth[test], each.classes)
                    lead[each.setting, test] = leads(each.decisions, own)
                self.advance()
        actual = self._coded(truth, self._classes).astype(float)
        every = [HeldOut(actual, *parts) for parts in zip(predicted, lead, strict=True)]
        return [Validated(self._scores(held_out), held_out) for held_out in every]

    def _scores(self, held_out: HeldOut) -> Scores:
        rows, classes = held_out.rows, self._classes
        actual, values, lead = (part[rows] for part in held_out)
        decisions = None
        if classes is not None:
            values = classes[values.astype(int)]
            decisions = np.where(actual == 1, lead, -lead) if len(classes) == 2 else None
        return Scores.of(self.examples.y[rows], Predictions(values, decisions), classes)


def _outcome(setting: int, fitted: Any, rows: Matrix) -> Outcome:
    if not hasattr(fitted, "classes_"):
        return Outcome(setting, fitted.predict(rows), None, None)
    values = fitted._decide(rows, lambda values: values)  # computed once for both answers
    decisions = values[:, 0] if values.shape[1] == 1 else values
    if has_kernel(fitted):
        decisions = fitted._decisions_from(values)
    return Outcome(setting, fitted._predictions_from(values), decisions, fitted.classes_)


def _for_classes(estimator: Any, y: Labels) -> Any:
    """A copy without weights for the classes that a fold happens to lack."""
    weights = estimator.get_params().get("class_weight")
    if not isinstance(weights, dict):
        return clone(estimator)
    present = set(pd.unique(y))
    kept = {label: weight for label, weight in weights.items() if label in present}
    return clone(estimator).set_params(class_weight=kept)
