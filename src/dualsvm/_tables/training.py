"""Fitting and cross-validating, with the preparation learnt from the training rows alone."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import clone

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Ints, Matrix
from dualsvm._tables.cells import Notation
from dualsvm._tables.examples import Examples
from dualsvm._tables.model import Description, Source, TableModel, Target, Validation
from dualsvm._tables.preparation import Preparation, centre_and_scale, learn_preparation
from dualsvm._tables.scores import Predictions, Scores
from dualsvm._tables.target import Labels

Split: TypeAlias = tuple[Ints, Ints]


class Prepared(NamedTuple):
    """Training rows as an estimator takes them, and what was learnt to make them so."""

    X: Matrix
    y: Labels
    preparation: Preparation
    target: Target


def learn_target(examples: Examples, rows: Ints | None) -> Target:
    y = examples.y if rows is None else examples.y[rows]
    centre, spread = centre_and_scale(y) if examples.task == "regression" else (0.0, 1.0)
    return Target(name=examples.target, task=examples.task, centre=centre, scale=spread)


def prepare(examples: Examples, scale: bool, rows: Ints | None = None) -> Prepared:
    features = examples.features if rows is None else take_rows(examples.features, rows)
    y = examples.y if rows is None else examples.y[rows]
    preparation, target = learn_preparation(features, scale), learn_target(examples, rows)
    return Prepared(preparation.apply(features), target.encode(y), preparation, target)


def split_rows(examples: Examples, folds: int, seed: int) -> list[Split]:
    """Shuffled folds that keep groups whole and classes in proportion; fewer if rows are few."""
    y, groups = examples.y, examples.groups
    is_classification = examples.task == "classification"
    codes = np.unique(y, return_inverse=True)[1] if is_classification else np.zeros(len(y), int)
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
        raise ValueError(
            f"Cross-validation needs {need}. Add data, or use `dualsvm fit --folds 0` to do without"
        )
    return splits


def for_classes(estimator: Any, y: Labels) -> Any:
    """A copy without weights for the classes that a fold happens to lack."""
    weights = estimator.get_params().get("class_weight")
    if not isinstance(weights, dict):
        return clone(estimator)
    present = set(pd.unique(y))
    kept = {label: weight for label, weight in weights.items() if label in present}
    return clone(estimator).set_params(class_weight=kept)


def cross_validate(
    examples: Examples,
    estimator: Any,
    splits: Sequence[Split],
    scale: bool,
    advance: Callable[[], object] = lambda: None,
) -> Scores:
    """Score each row's prediction by a model that saw nothing of its fold."""
    classes = classes_of(examples)
    values = np.empty_like(examples.y)
    decisions = np.empty(len(values)) if classes is not None and len(classes) == 2 else None
    for train, test in splits:
        X, y, preparation, target = prepare(examples, scale, train)
        fitted = for_classes(estimator, y).fit(X, y)
        held_out = preparation.apply(take_rows(examples.features, test))
        values[test] = target.decode(fitted.predict(held_out))
        if decisions is not None:
            decisions[test] = fitted.decision_function(held_out)
        advance()
    return Scores.of(examples.y, Predictions(values, decisions), classes)


def classes_of(examples: Examples) -> Labels | None:
    return np.unique(examples.y) if examples.task == "classification" else None


def fit_table(
    examples: Examples,
    estimator: Any,
    scale: bool,
    notation: Notation,
    file: str,
    validation: Validation | None,
) -> TableModel:
    X, y, preparation, target = prepare(examples, scale)
    description = Description(
        version=1,
        target=target,
        preparation=preparation,
        missing=list(notation.missing),
        match_case=notation.match_case,
        source=Source.of(file, examples.rows),
        validation=validation,
    )
    return TableModel(description, clone(estimator).fit(X, y))
