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
from dualsvm._tables.stored import Positive, StoredRecord

Cycle: TypeAlias = Literal["year", "week", "day"]
DAYS_IN: dict[Cycle, float] = {"year": 365.2425, "week": 7.0, "day": 1.0}


def _days(series: pd.Series) -> Floats:
    """Since 1970 began; NaN for no date."""
    return (series.to_numpy(MOMENT) - np.datetime64(0, "us")) / np.timedelta64(1, "D")


class Trend(StoredRecord):
    """In days. A date outside `low` and `high` counts as the nearer of them."""

    fill: float
    centre: float
    scale: Positive
    low: float | None
    high: float | None

    @classmethod
    def learn(cls, days: Floats, scaling: Scaling) -> Self:
        first = float(days.min())
        last = float(days.max())
        if scaling.centres:
            centre, scale = centre_and_scale(days)
        else:
            centre = first
            scale = last - first or 1.0
        is_open = scaling.trend == "open"
        return cls(
            fill=float(np.median(days)),
            centre=centre,
            scale=scale,
            low=None if is_open else first,
            high=None if is_open else last,
        )

    def encode(self, days: Floats) -> Floats:
        low = -np.inf if self.low is None else self.low
        bounded = np.nan_to_num(days, nan=self.fill).clip(low, self.high)
        return (bounded - self.centre) / self.scale


class DateColumn(StoredRecord):
    """A cycle is a sine and a cosine, so that its end lies next to its beginning."""

    kind: Literal["date"] = "date"
    name: str
    trend: Trend | None
    cycles: list[Cycle]
    centred: bool  # Whether the waves go from -1 to 1. Otherwise they go from 0 to 1.

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        if not self.feature_names:
            raise ValueError("a date needs a trend or a cycle")
        return self

    @classmethod
    def learn(cls, series: pd.Series, scaling: Scaling) -> Self:
        days = _days(series.dropna()) if series.notna().any() else np.zeros(1)
        # A small part of a cycle would only repeat the trend. A linear model needs a whole cycle,
        # or it would credit some of the trend to the cycle and then bend away from later rows.
        least_turns = 1.0 if scaling.trend == "open" else 0.5
        long_cycles: tuple[Cycle, ...] = ("year", "week")
        cycles = [cycle for cycle in long_cycles if np.ptp(days) > least_turns * DAYS_IN[cycle]]
        if np.ptp(days % 1) > 1e-6 or (not cycles and scaling.trend == "none"):
            cycles.append("day")
        trend = None if scaling.trend == "none" else Trend.learn(days, scaling)
        return cls(name=series.name, trend=trend, cycles=cycles, centred=scaling.centres)

    @property
    def feature_names(self) -> list[str]:
        parts = [] if self.trend is None else ["trend"]
        for cycle in self.cycles:
            parts += [f"{cycle}, sine", f"{cycle}, cosine"]
        return [f"{self.name}: {part}" for part in parts]

    def read(self, cells: Cells, column: Hashable) -> np.ndarray:
        return read_dates(cells, column).clock

    def encode(self, series: pd.Series) -> Floats:
        """An empty cell is put at the centre of each circle, equally far from every date."""
        days = _days(series)
        features = [] if self.trend is None else [self.trend.encode(days)]
        for cycle in self.cycles:
            turns = days % DAYS_IN[cycle] / DAYS_IN[cycle]
            for function in (np.sin, np.cos):
                wave = np.nan_to_num(function(2 * np.pi * turns))
                features.append(wave if self.centred else (1 + wave) / 2)
        return np.column_stack(features)
