"""A column of dates, as a trend and as places in the year, the week and the day."""

from collections.abc import Hashable
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import model_validator

from dualsvm._runtime.types import Floats
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.dates import MOMENT, read_dates
from dualsvm._tables.features.scaling import Scaling, centre_and_scale
from dualsvm._tables.stored import Positive, Stored

Cycle: TypeAlias = Literal["year", "week", "day"]
_DAYS_IN: dict[Cycle, float] = {"year": 365.2425, "week": 7.0, "day": 1.0}


def _days(series: pd.Series) -> Floats:
    """Since 1970 began; NaN for no date."""
    return (series.to_numpy(MOMENT) - np.datetime64(0, "us")) / np.timedelta64(1, "D")


class Trend(Stored):
    """In days. A date outside `low` and `high` counts as the nearer of them."""

    fill: float
    centre: float
    scale: Positive
    low: float | None
    high: float | None

    @classmethod
    def learn(cls, days: Floats, scaling: Scaling) -> Self:
        low, high = float(days.min()), float(days.max())
        centre, scale = centre_and_scale(days) if scaling.centres else (low, high - low or 1.0)
        ends = (
            {"low": low, "high": high} if scaling.trend != "open" else {"low": None, "high": None}
        )
        return cls(fill=float(np.median(days)), centre=centre, scale=scale, **ends)

    def encode(self, days: Floats) -> Floats:
        low = -np.inf if self.low is None else self.low
        return (np.nan_to_num(days, nan=self.fill).clip(low, self.high) - self.centre) / self.scale


class DateColumn(Stored):
    """A cycle is a sine and a cosine, so that its end lies next to its beginning."""

    kind: Literal["date"] = "date"
    name: str
    trend: Trend | None
    cycles: list[Cycle]
    centred: bool  # or else the cycles go from 0 to 1

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        if not self.feature_names:
            raise ValueError("a date needs a trend or a cycle")
        return self

    @classmethod
    def learn(cls, series: pd.Series, scaling: Scaling) -> Self:
        days = _days(series.dropna()) if series.notna().any() else np.zeros(1)
        # Less than half a cycle would only repeat the trend.
        long: tuple[Cycle, ...] = "year", "week"
        cycles = [cycle for cycle in long if np.ptp(days) > _DAYS_IN[cycle] / 2]
        if np.ptp(days % 1) > 1e-6 or (not cycles and scaling.trend == "none"):
            cycles.append("day")
        trend = None if scaling.trend == "none" else Trend.learn(days, scaling)
        return cls(name=series.name, trend=trend, cycles=cycles, centred=scaling.centres)

    @property
    def feature_names(self) -> list[str]:
        waves = [f"{cycle}, {wave}" for cycle in self.cycles for wave in ("sine", "cosine")]
        return [f"{self.name}: {part}" for part in ["trend"] * (self.trend is not None) + waves]

    def read(self, cells: Cells, column: Hashable) -> np.ndarray:
        return read_dates(cells, column).clock

    def encode(self, series: pd.Series) -> Floats:
        """No date is the middle of each circle, and so equally far from every date."""
        days = _days(series)
        turns = [days % _DAYS_IN[cycle] / _DAYS_IN[cycle] for cycle in self.cycles]
        waves = [np.nan_to_num(wave(2 * np.pi * t)) for t in turns for wave in (np.sin, np.cos)]
        trend = [] if self.trend is None else [self.trend.encode(days)]
        return np.column_stack(trend + [w if self.centred else (1 + w) / 2 for w in waves])
