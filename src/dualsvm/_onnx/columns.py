"""Rows on their way through a graph, as blocks of columns that each have one type."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._onnx.graph import Graph, Tensor

TEXT = np.dtype(object)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


class Unsupported(Exception):
    """No graph equals this step. The message gives the reason; the caller adds the step's name."""


@dataclass(frozen=True)
class Block:
    """Adjacent columns of one type: a value of the graph, of shape (rows, width)."""

    name: str
    dtype: np.dtype[Any]
    width: int
    # The texts that an imputer has read as missing values, and so replaced.
    imputed_texts: frozenset[str] = frozenset()

    @property
    def is_text(self) -> bool:
        return self.dtype == TEXT

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.name, self.dtype, (self.width,))


def is_data_frame(rows: Any) -> bool:
    return hasattr(rows, "iloc") and rows.ndim == 2


def dense(rows: Any) -> NDArray[Any]:
    return np.asarray(rows.toarray() if sp.issparse(rows) else rows)


def is_missing(value: Any) -> bool:
    """Whether a single value is None, NaN or pandas' NA."""
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or bool(is_nan) or type(value).__name__ == "NAType"


def feed_of(example: Any) -> dict[str, NDArray[Any]]:
    """A DataFrame is an input for each column, and anything else is the input "X"."""
    if not is_data_frame(example):
        return {"X": _input_array("X", dense(example))}
    return {
        str(name): _input_array(name, np.asarray(column))[:, None]
        for name, column in example.items()
    }


def _input_array(name: Any, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUT":
        raise ValueError(f"ONNX has no type for {name!r}, which holds {array.dtype}.")
    present = [cell for cell in array.flat if not is_missing(cell)]
    if not present or any(isinstance(cell, str) for cell in present):
        return as_texts(array)
    numbers = [np.nan if is_missing(cell) else cell for cell in array.flat]
    return np.array(numbers, float).reshape(array.shape)


def as_texts(array: NDArray[Any]) -> NDArray[Any]:
    """Each cell as Python prints it, which is also how ONNX Runtime reads an array of objects."""
    return np.array([str(cell) for cell in array.flat], object).reshape(array.shape)


def add_inputs(g: Graph, feed: dict[str, NDArray[Any]]) -> list[Block]:
    blocks = []
    for name, array in feed.items():
        value = g.input(name, array.dtype, array.shape[1:])
        if array.ndim == 1:
            blocks.append(Block(g("Unsqueeze", value, [1]), array.dtype, 1))
        else:
            blocks.append(Block(value, array.dtype, array.shape[1]))
    return blocks


def width_of(blocks: list[Block]) -> int:
    return sum(block.width for block in blocks)


def converted(g: Graph, block: Block, dtype: Any) -> Block:
    if block.dtype == dtype:
        return block
    return Block(g.cast(block.name, dtype), np.dtype(dtype), block.width)


def merged(g: Graph, blocks: list[Block], dtype: Any = None) -> Block:
    """All the columns as one new block of numbers, by default of the type that NumPy would give."""
    if any(block.is_text for block in blocks):
        raise Unsupported(
            "it needs numbers, but the example gives it text. To mix the two, make the example a "
            "DataFrame whose columns have their own types"
        )
    if dtype is None:
        dtype = np.result_type(*{block.dtype for block in blocks})
    names = [converted(g, block, dtype).name for block in blocks]
    return Block(g("Concat", *names, axis=1), np.dtype(dtype), width_of(blocks))


def as_floats(g: Graph, blocks: list[Block]) -> Block:
    """As scikit-learn validates rows: float32 stays, and any other type becomes float64."""
    dtype = np.result_type(*{block.dtype for block in blocks})
    return merged(g, blocks, FLOAT32 if dtype == FLOAT32 else FLOAT64)


def selected(g: Graph, blocks: list[Block], indices: Any) -> list[Block]:
    """The columns at these indices, in their order."""
    starts = np.cumsum([0] + [block.width for block in blocks])
    owners = np.searchsorted(starts, indices, side="right") - 1
    result = []
    for owner, run in groupby(zip(owners, indices, strict=True), key=lambda pair: pair[0]):
        own_indices = [index - starts[owner] for _, index in run]
        block = blocks[owner]
        name = g.columns(block.name, own_indices)
        result.append(replace(block, name=name, width=len(own_indices)))
    return result


def single_columns(g: Graph, blocks: list[Block]) -> list[Block]:
    return [
        replace(block, name=g.columns(block.name, [index]), width=1)
        for block in blocks
        for index in range(block.width)
    ]
