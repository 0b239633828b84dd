"""What a table model knows besides its estimator: target, preparation, source and scores."""

from typing import Annotated, Final, Literal, Self

import numpy as np
from pydantic import Field

from dualsvm._runtime.types import Ints
from dualsvm._tables.columns.notation import DateOrder, DecimalMark, Notation, Range
from dualsvm._tables.columns.target import Labels, Task
from dualsvm._tables.features.preparation import Preparation
from dualsvm._tables.stored import Count, Positive, StoredRecord

VERSION: Final = 3


class Target(StoredRecord):
    """The estimator of a regression learns (y - centre) / scale.

    The score of an anomaly is likewise its decision value × scale + centre, and it has no name.
    """

    name: str
    task: Task
    centre: float = 0.0
    scale: Positive = 1.0

    def encode(self, y: Labels) -> Labels:
        return (y - self.centre) / self.scale if self.task == "regression" else y

    def decode(self, y: Labels) -> Labels:
        return y if self.task == "classification" else y * self.scale + self.centre


class Source(StoredRecord):
    """Where the training rows came from. Their numbers are kept as runs without a gap."""

    file: str
    run_starts: list[Count]
    run_lengths: list[Count]

    @classmethod
    def of(cls, file: str, rows: Ints) -> Self:
        firsts = np.flatnonzero(np.diff(rows, prepend=rows[0]) != 1)
        lengths = np.diff(firsts, append=len(rows))
        return cls(file=file, run_starts=rows[firsts].tolist(), run_lengths=lengths.tolist())

    def row_numbers(self, positions: Ints) -> Ints:
        """The file's own numbers for these positions among the training rows."""
        firsts = np.cumsum([0, *self.run_lengths])
        runs = np.searchsorted(firsts, positions, side="right") - 1
        return np.array(self.run_starts, dtype=np.int64)[runs] + positions - firsts[runs]


class Validation(StoredRecord):
    """Cross-validated scores by metric."""

    folds: Count
    model: dict[str, float]
    baseline: dict[str, float]
    groups: list[str] = Field(default_factory=list)  # The columns whose equal values shared a fold.


class Description(StoredRecord):
    version: Literal[1, 2, 3]
    target: Target
    preparation: Annotated[Preparation, Field(discriminator="kind")]
    missing: list[str]
    match_case: bool
    source: Source
    validation: Validation | None
    units: dict[str, str] = Field(default_factory=dict)
    date_orders: dict[str, DateOrder] = Field(default_factory=dict)
    decimals: dict[str, DecimalMark] = Field(default_factory=dict)
    ranges: dict[str, Range] = Field(default_factory=dict)
    width: Annotated[int, Field(ge=1, le=2**24)] | None = None  # Only for a table without a header.
    left_out: dict[str, str] = Field(default_factory=dict)
    metric: str | None = None
    order_by: str | None = None
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None

    @property
    def notation(self) -> Notation:
        return Notation(
            missing=tuple(self.missing),
            match_case=self.match_case,
            units=self.units,
            date_orders=self.date_orders,
            decimals=self.decimals,
            ranges=self.ranges,
        )
