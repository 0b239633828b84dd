"""Putting a fitted estimator, its preparation and its scores together as a table model."""

from typing import Any, NamedTuple

from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.description import VERSION, Description, Source, Validation
from dualsvm._tables.learning.anomalies import Alarm
from dualsvm._tables.learning.scores import HeldOut
from dualsvm._tables.learning.training import PreparedTable
from dualsvm._tables.learning.tuning import Grid
from dualsvm._tables.model import TableModel
from dualsvm._tables.names import name_key
from dualsvm._tables.reasons import choose_background


class Evidence(NamedTuple):
    """What cross-validation found, for the model to keep."""

    validation: Validation | None = None
    held_out: HeldOut | None = None
    grid: Grid | None = None
    alarm: Alarm | None = None
    order_by: str | None = None


def table_model(
    examples: TableExamples,
    prepared: PreparedTable,
    estimator: Any,
    file: str,
    metric: str,
    evidence: Evidence,
) -> TableModel:
    """Put an estimator that was fitted to all the rows together with its description."""
    notation = examples.notation
    alarm = evidence.alarm
    left_out = {name: role.reason for name, role in examples.roles.items() if role.reason}
    unused = {name_key(name) for name in left_out}
    description = Description(
        version=VERSION,
        target=prepared.target if alarm is None else alarm.target_for(estimator),
        preparation=prepared.preparation,
        missing=list(notation.missing),
        match_case=notation.match_case,
        source=Source.of(file, examples.rows),
        validation=evidence.validation,
        units=dict(notation.units),
        date_orders=dict(notation.date_orders),
        decimals=dict(notation.decimals),
        ranges={key: seen for key, seen in notation.ranges.items() if key not in unused},
        width=examples.width,
        left_out=left_out,
        metric=metric,
        order_by=evidence.order_by,
        false_alarms=None if alarm is None else alarm.rate,
    )
    background = choose_background(estimator, prepared.X, prepared.y)
    return TableModel(description, estimator, evidence.grid, background, evidence.held_out)
