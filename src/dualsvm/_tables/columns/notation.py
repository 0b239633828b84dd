"""How a table's cells are written: what the user said, and what training found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

import numpy as np

from dualsvm._runtime.types import Bools, Floats
from dualsvm._tables.stored import Positive, StoredRecord

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = ("NA", "N/A", "NaN", "null", "<NA>", "?", r"\N", *_SPREADSHEET_ERRORS)


class Range(StoredRecord):
    """The extent of a column's numbers in training."""

    low: float
    high: float
    typical: Positive  # The median size of the values other than 0.

    @classmethod
    def of(cls, values: Floats) -> Self:
        """`values` are finite, and there is at least one."""
        sizes = np.abs(values[values != 0])
        typical = float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0
        return cls(low=float(values.min()), high=float(values.max()), typical=typical)

    def is_far(self, values: Floats) -> Bools:
        """Which values lie beyond the range by half its length, or by a factor of ten."""
        length = self.high - self.low
        is_far = (values < self.low - length / 2) | (values > self.high + length / 2)
        # Kilograms in a column of grams are near 0, which may be near the range's lower end.
        if self.low > length / 20:
            is_far |= values < self.low / 10
        return is_far

    def suits(self, values: Floats) -> bool:
        """Whether the values could be from this column, a few outliers apart."""
        return bool(self.is_far(values).mean() <= 0.1)

    def factor_from_typical(self, values: Floats) -> float:
        """How many times larger or smaller than usual the values are. None of them may be 0."""
        ratio = float(np.median(np.abs(values))) / self.typical
        return max(ratio, 1 / ratio)


@dataclass(frozen=True)
class Notation:
    """How the cells are written, as far as the user, the file or the model has said."""

    decimal: DecimalMark | None = None
    missing: tuple[str, ...] = MISSING
    match_case: bool = False
    semicolons: bool = False  # Such files often come from places that write 1.234 for 1234.
    date_order: DateOrder | None = None
    # The rest is what training found in single columns, which are keyed by their `name_key`.
    units: Mapping[str, str] = field(default_factory=dict)
    date_orders: Mapping[str, DateOrder] = field(default_factory=dict)
    decimals: Mapping[str, DecimalMark] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
