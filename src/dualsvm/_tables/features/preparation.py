"""What is learnt from the training rows to turn features into a matrix.

Features are either a LIBSVM file's CSR matrix, or a DataFrame whose types tell its columns' kinds:
floats, categoricals, datetimes and strings.
"""

from collections.abc import Hashable, Sequence
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import sparse

from dualsvm._kernels.kernel import family_of
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._runtime.wording import quote
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.features.date_column import DateColumn
from dualsvm._tables.features.scaling import Scaling
from dualsvm._tables.features.text_column import TermCounts, TextColumn
from dualsvm._tables.names import find_columns
from dualsvm._tables.stored import Count, Positive, StoredRecord
from dualsvm._tables.types import Features

MAX_LEVELS = 200
# A row with a feature of this size resembles no training row, under any kernel and any scaling.
_FAR_AWAY = 1e15


class NumberColumn(StoredRecord):
    kind: Literal["number"] = "number"
    name: str
    fill: float
    centre: float
    scale: Positive

    @classmethod
    def learn(cls, name: str, values: Floats, scaling: Scaling) -> Self:
        is_empty = np.isnan(values)
        fill = 0.0 if is_empty.all() else float(np.median(values[~is_empty]))
        centre, spread = scaling.learn(np.where(is_empty, fill, values))
        return cls(name=name, fill=fill, centre=centre, scale=spread)

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def read(self, cells: Cells, column: Hashable) -> Floats:
        return cells.numbers(column)

    def encode(self, series: pd.Series) -> Floats:
        values = series.to_numpy()
        filled = np.where(np.isnan(values), self.fill, values)
        return ((filled - self.centre) / self.scale)[:, None]


class CategoryColumn(StoredRecord):
    kind: Literal["category"] = "category"
    name: str
    levels: Annotated[list[str], Field(min_length=1)]
    # Only for anomalies: the size of one more feature, which marks any value outside the levels.
    other: Positive | None = None

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is listed twice")
        return self

    @classmethod
    def learn(cls, series: pd.Series, scaling: Scaling) -> Self:
        counts = series.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        levels = sorted(counts[counts > 0].index[:MAX_LEVELS])
        if scaling.closed_columns is None:
            return cls(name=series.name, levels=levels)
        # Without a feature of its own, an unseen value would lie amid the known ones, and so look
        # more normal than any of them.
        other = _FAR_AWAY if series.name in scaling.closed_columns else 1.0
        return cls(name=series.name, levels=levels, other=other)

    @property
    def is_closed(self) -> bool:
        """Whether a value outside the levels makes its row an anomaly."""
        return self.other == _FAR_AWAY

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.name}={level or '(empty)'}" for level in self.levels]
        if self.other is not None:
            names.append(f"{self.name}=(other)")
        return names

    def read(self, cells: Cells, column: Hashable) -> pd.Categorical:
        return pd.Categorical(cells.words(column))

    def encode(self, series: pd.Series) -> np.ndarray:
        """A value outside the levels is 0 for each of them, and so equally far from all."""
        level_of_category = pd.Index(self.levels).get_indexer(series.cat.categories)
        level_of_row = level_of_category[series.cat.codes.to_numpy()]
        flags = level_of_row[:, None] == np.arange(len(self.levels))
        if self.other is None:
            return flags
        return np.column_stack([flags, np.where(level_of_row < 0, self.other, 0.0)])


Column: TypeAlias = NumberColumn | CategoryColumn | DateColumn | TextColumn


def _side_by_side(parts: list[Matrix]) -> Matrix:
    """The result is sparse if any part is."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr", dtype=float)
    return np.hstack(parts, dtype=float)


class NamedPreparation(StoredRecord):
    """For a table, whose columns have names."""

    kind: Literal["named"] = "named"
    columns: Annotated[list[Annotated[Column, Field(discriminator="kind")]], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len(set(self.names)) < len(self.columns):
            raise ValueError("a column is listed twice")
        return self

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    def read(self, cells: Cells) -> pd.DataFrame:
        found = find_columns(cells.frame.columns, self.names)
        pairs = zip(self.columns, found, strict=True)
        return pd.DataFrame({column.name: column.read(cells, key) for column, key in pairs})

    def apply(self, features: pd.DataFrame) -> Matrix:
        """Sparse if any column is text."""
        return _side_by_side([column.encode(features[column.name]) for column in self.columns])


class IndexedPreparation(StoredRecord):
    """For a LIBSVM file, whose features have indices. A sparse feature stays sparse."""

    kind: Literal["indexed"] = "indexed"
    indices: Annotated[list[Count], Field(min_length=1)]
    centres: list[float]
    scales: list[Positive]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.indices) == len(self.centres) == len(self.scales):
            raise ValueError("indices, centres and scales differ in length")
        if (np.diff(self.indices) <= 0).any():
            raise ValueError("the indices do not ascend")
        return self

    @classmethod
    def learn(cls, features: Matrix, scaling: Scaling) -> Self:
        indices = np.unique(features.indices) if features.nnz else np.array([1])
        centres = np.zeros(len(indices))
        scales = np.ones(len(indices))
        if scaling.scales:
            columns = select_indices(features, indices).tocsc()
            sizes = abs(columns).max(axis=0).toarray().ravel()
            scales[sizes > 0] = sizes[sizes > 0]
            # Standardising a rare feature would magnify it, and a flag needs no scaling.
            for place in np.flatnonzero(np.diff(columns.indptr) > features.shape[0] / 2):
                values = columns[:, [place]].toarray().ravel()
                if not np.isin(values, (0, 1)).all():
                    centres[place], scales[place] = scaling.learn(values)
        return cls(indices=indices.tolist(), centres=centres.tolist(), scales=scales.tolist())

    @property
    def feature_names(self) -> list[str]:
        return [f"feature {index}" for index in self.indices]

    def apply(self, features: Matrix) -> Matrix:
        matrix = select_indices(features, np.array(self.indices))
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        matrix = (matrix - ones @ sparse.csr_array([self.centres])).sorted_indices()
        matrix.data /= np.array(self.scales)[matrix.indices]
        # The training rows alone decide this, so that a model always meets one kind of input.
        is_dense = np.count_nonzero(self.centres) > len(self.centres) / 2
        return matrix.toarray() if is_dense else matrix


Preparation: TypeAlias = NamedPreparation | IndexedPreparation


class Preparer:
    """Learns preparations from any rows and columns of one table."""

    def __init__(self, features: Features) -> None:
        self._features = features
        # Taking a column out of a DataFrame costs more than preparing it, so that is done once.
        self._series = dict(features.items()) if isinstance(features, pd.DataFrame) else {}
        self._term_counts: dict[str, TermCounts] = {}

    def learn(
        self, scaling: Scaling, train: Ints, names: Sequence[str] | None = None
    ) -> tuple[Preparation, Matrix]:
        """What the rows `train` teach, and every row prepared by that.

        `names` are the columns to use, by default all. A LIBSVM file has no names.
        """
        if not isinstance(self._features, pd.DataFrame):
            preparation = IndexedPreparation.learn(self._features[train], scaling)
            return preparation, preparation.apply(self._features)
        columns = []
        parts = []
        wanted = set(self._series if names is None else names)
        for name, series in self._series.items():
            if name in wanted:
                column, part = self._learn_column(series, scaling, train)
                columns.append(column)
                parts.append(part)
        return NamedPreparation(columns=columns), _side_by_side(parts)

    def _learn_column(
        self, series: pd.Series, scaling: Scaling, train: Ints
    ) -> tuple[Column, Matrix]:
        if isinstance(series.dtype, pd.StringDtype):
            if series.name not in self._term_counts:
                self._term_counts[series.name] = TermCounts(series)
            return self._term_counts[series.name].learn(train)
        column: Column
        if isinstance(series.dtype, pd.CategoricalDtype):
            column = CategoryColumn.learn(series.iloc[train], scaling)
        elif series.dtype.kind == "M":
            column = DateColumn.learn(series.iloc[train], scaling)
        else:
            column = NumberColumn.learn(series.name, series.to_numpy()[train], scaling)
        return column, column.encode(series)


def checked_for(kernel: str | None, X: Matrix, preparation: Preparation) -> Matrix:
    """The estimator would refuse these rows too, but it cannot name the column."""
    if kernel and family_of(kernel).needs_nonnegative and X.shape[0] and X.min() < 0:
        name = preparation.feature_names[(X < 0).sum(axis=0).argmax()]
        raise ValueError(
            f"The {kernel} kernel compares counts or shares, but {quote(name)} has negative "
            "values. Correct them, or fit with --kernel laplacian or rbf"
        )
    return X


def select_indices(features: Matrix, indices: Ints) -> Matrix:
    """Take ascending columns, which may lie past the edge, at a cost free of the matrix's width."""
    positions = np.searchsorted(indices, features.indices).clip(max=len(indices) - 1)
    kept = (indices[positions] == features.indices) & (features.data != 0)
    starts = np.concatenate([[0], np.cumsum(kept)])[features.indptr]
    shape = (features.shape[0], len(indices))
    return sparse.csr_array(
        (features.data[kept], positions[kept], starts), shape=shape, dtype=float
    )
