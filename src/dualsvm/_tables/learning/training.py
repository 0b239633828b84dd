"""Preparing the examples, and fitting a model to all of them."""

from typing import Any, NamedTuple

from sklearn.base import clone

from dualsvm._kernels.given import take_rows
from dualsvm._runtime.types import Ints, Matrix
from dualsvm._tables.columns.examples import Examples
from dualsvm._tables.columns.target import Labels
from dualsvm._tables.description import Description, Source, Target, Validation
from dualsvm._tables.features.preparation import Preparation, learn_preparation
from dualsvm._tables.features.scaling import Scaling, centre_and_scale
from dualsvm._tables.learning.anomalies import Alarm
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.model import TableModel
from dualsvm._tables.reasons import choose_background


class Prepared(NamedTuple):
    """Every row as an estimator takes it, and what was learnt to make it so."""

    X: Matrix
    y: Labels
    preparation: Preparation
    target: Target


def prepare(examples: Examples, scaling: Scaling, train: Ints | None = None) -> Prepared:
    """Learn from the rows `train`, or from all, and apply that to all."""
    features = examples.features if train is None else take_rows(examples.features, train)
    y = examples.y if train is None else examples.y[train]
    centre, spread = centre_and_scale(y) if examples.task == "regression" else (0.0, 1.0)
    target = Target(name=examples.target, task=examples.task, centre=centre, scale=spread)
    preparation = learn_preparation(features, scaling)
    X = preparation.apply(examples.features)
    return Prepared(X, target.encode(examples.y), preparation, target)


class Evidence(NamedTuple):
    """What cross-validation found, for the model to keep."""

    validation: Validation | None = None
    held_out: HeldOut | None = None
    grid: Grid | None = None
    alarm: Alarm | None = None


def fit_table(
    examples: Examples, estimator: Any, scaling: Scaling, file: str, metric: str, found: Evidence
) -> TableModel:
    X, y, preparation, target = prepare(examples, scaling)
    estimator, notation = clone(estimator).fit(X, y), examples.notation
    description = Description(
        version=2,
        target=target if found.alarm is None else found.alarm.target_for(estimator),
        preparation=preparation,
        missing=list(notation.missing),
        match_case=notation.match_case,
        source=Source.of(file, examples.rows),
        validation=found.validation,
        units=dict(notation.units),
        date_orders=dict(notation.date_orders),
        width=examples.width,
        left_out={name: role.reason for name, role in examples.roles.items() if role.reason},
        metric=metric,
        order_by=examples.order_by,
        false_alarms=None if found.alarm is None else found.alarm.rate,
    )
    background = choose_background(estimator, X, y)
    return TableModel(description, estimator, found.grid, background, found.held_out)
