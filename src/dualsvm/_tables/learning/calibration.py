"""Calibrating a classifier's probabilities on the table's own folds.

An estimator calibrates on shuffled folds. Where rows are copies, share an identifier or drift in
time, those folds make it as overconfident as they would make its score.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dualsvm._problems.linear_probability import calibration_of
from dualsvm._problems.pairs import class_pairs
from dualsvm._problems.power import couple_by_sweeps, likeliest_power
from dualsvm._problems.sigmoid import sigmoids_of
from dualsvm._runtime.types import Floats, Ints
from dualsvm._tables.learning.splitting import TableSplit
from dualsvm._tables.learning.training import Recipe
from dualsvm._tables.learning.validation import Validator

_FEW_REPEATS = 0.05  # So small a share of related rows hardly changes the calibration.
_MOST_VALUES = 1 << 24  # Held-out rows × pairs of classes. A sample of the rows keeps below it.


def needs_own_folds(split: TableSplit) -> bool:
    groups = split.relations.groups
    has_repeats = groups is not None and len(np.unique(groups)) < (1 - _FEW_REPEATS) * len(groups)
    return has_repeats or split.order_by is not None


def recalibrate(estimator: Any, validator: Validator, recipe: Recipe, split: TableSplit) -> None:
    """Replace the fitted estimator's calibration, unless the folds lack some of its classes."""
    classes = estimator.classes_
    model = estimator._fitted()
    n_rows = len(validator.examples.y)
    is_sampled = np.random.default_rng(0).permutation(n_rows) < _MOST_VALUES // len(model.intercept)
    all_values = []
    all_rows = []
    for _, test, outcome in validator.outcomes([recipe], split.folds):
        assert outcome.values is not None and outcome.classes is not None
        if len(outcome.classes) == len(classes):
            all_values.append(outcome.values[is_sampled[test]])
            all_rows.append(test[is_sampled[test]])
    if not all_rows:
        return
    values = np.concatenate(all_values)
    codes = np.searchsorted(classes, validator.examples.y[np.concatenate(all_rows)])
    if len(np.unique(codes)) < len(classes):
        return
    if recipe.is_linear:
        slopes, shifts = calibration_of(values, codes, np.ones(len(codes)))
        estimator._adopt(replace(model, prob_a=slopes, prob_b=shifts))
    else:
        estimator._adopt(_calibrated_by_pairs(model, values, codes, len(classes)))


def _calibrated_by_pairs(model: Any, values: Floats, codes: Ints, n_classes: int) -> Any:
    if n_classes == 2:
        values = -values  # A sigmoid takes values that are positive for its pair's first class.
    rows_of_class = [np.flatnonzero(codes == code) for code in range(n_classes)]
    pair_values = []
    pair_signs = []
    first_classes, second_classes = class_pairs(n_classes)
    for pair, (first, second) in enumerate(zip(first_classes, second_classes, strict=True)):
        rows = np.concatenate([rows_of_class[first], rows_of_class[second]])
        pair_values.append(values[rows, pair])
        pair_signs.append(np.where(codes[rows] == first, 1.0, -1.0))
    signs = np.concatenate(pair_signs)
    starts = np.cumsum([0] + [len(each) for each in pair_signs])
    sigmoids = sigmoids_of(np.concatenate(pair_values), signs, np.ones(len(signs)), starts)
    slopes, shifts = sigmoids.T.copy()
    model = replace(model, prob_a=slopes, prob_b=shifts)
    if n_classes == 2:
        return model
    coupled = couple_by_sweeps(np.ascontiguousarray(values * slopes + shifts), n_classes)
    return replace(model, prob_power=likeliest_power(coupled, codes, np.ones(len(codes))))
