"""Encoders and imputers: the steps that take text as well as numbers, and know missing values.

ONNX has no missing text. ONNX Runtime reads a missing value in an array of objects as Python prints
it: "nan" or "None". Those texts stand for it here, and so does "".
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from dualsvm._onnx.columns import (
    FLOAT32,
    FLOAT64,
    TEXT,
    Block,
    Unsupported,
    converted,
    dense,
    is_missing,
    merged,
    selected,
    width_of,
)
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.probes import as_rows, refuses_unseen, unseen_category
from dualsvm._onnx.trial import in_python


def encode(g: Graph, encoder: Any, columns: list[Block]) -> list[Block]:
    """A OneHotEncoder, OrdinalEncoder or TargetEncoder, given blocks of one column each.

    What each category becomes is read off the encoder's own output. So dropped, infrequent,
    missing and unseen categories need no rules here.
    """
    names = getattr(encoder, "feature_names_in_", range(len(columns)))
    blocks = []
    for column, name, categories, table in zip(
        columns, names, encoder.categories_, _encodings(encoder), strict=True
    ):
        if table.shape[1] == 0:  # The column's only category is dropped.
            continue
        if column.is_text:
            codes = _text_codes(g, column, categories, name)
        else:
            codes = _number_codes(g, column, categories, name)
        if refuses_unseen(encoder):
            message = f"{type(encoder).__name__} was given an unknown category in column {name}"
            codes = g.unless(g("Equal", codes, len(categories)), message, codes)

        if isinstance(encoder, OneHotEncoder):
            # The table is sparse, and may be too large to hold dense.
            hot_columns = np.full(table.shape[0], -1, np.int64)
            rows, own_columns = table.nonzero()
            hot_columns[rows] = own_columns
            all_columns = np.arange(table.shape[1], dtype=np.int64)
            encoded = g.cast(g("Equal", g("Gather", hot_columns, codes), all_columns), table.dtype)
        else:
            encoded = g("Flatten", g("Gather", dense(table), codes))
        blocks.append(Block(encoded, table.dtype, table.shape[1]))
    return blocks


def _encodings(encoder: Any) -> list[Any]:
    """For each column, a matrix with a row for each category, and a last row for unseen ones."""
    n_rows = max(len(categories) for categories in encoder.categories_)
    known = [np.resize(categories, n_rows) for categories in encoder.categories_]
    if not refuses_unseen(encoder):
        known = [np.append(column, unseen_category(column)) for column in known]
    encoded = in_python(_as_matrices(encoder).transform, as_rows(encoder, known))

    tables = []
    start = 0
    for categories, width in zip(encoder.categories_, _output_widths(encoder), strict=True):
        rows = [*range(len(categories)), encoded.shape[0] - 1]
        tables.append(encoded[rows][:, start : start + width])
        start += width
    return tables


def _as_matrices(encoder: Any) -> Any:
    """A copy of the encoder that returns no DataFrame, and one-hot columns only sparse."""
    twin = copy.deepcopy(encoder).set_output(transform="default")
    return twin.set_params(sparse_output=True) if isinstance(twin, OneHotEncoder) else twin


def _output_widths(encoder: Any) -> list[int]:
    n_columns = len(encoder.categories_)
    if isinstance(encoder, TargetEncoder):
        return [len(encoder.encodings_) // n_columns] * n_columns
    if not isinstance(encoder, OneHotEncoder):
        return [1] * n_columns
    widths = [len(categories) for categories in encoder.categories_]
    for index, infrequent in enumerate(getattr(encoder, "infrequent_categories_", ())):
        if infrequent is not None:
            widths[index] -= len(infrequent) - 1
    if encoder.drop_idx_ is not None:
        for index, dropped in enumerate(encoder.drop_idx_):
            if dropped is not None:
                widths[index] -= 1
    return widths


def _missing_code(categories: NDArray[Any]) -> int:
    """The index of the missing value among the categories, or else the code of an unseen one."""
    is_learnt = len(categories) > 0 and is_missing(categories[-1])  # Encoders sort it last.
    return len(categories) - 1 if is_learnt else len(categories)


def _text_codes(g: Graph, column: Block, categories: NDArray[Any], name: Any) -> str:
    """Each text's index among the categories, or `len(categories)` if it is not among them."""
    codes = {str(category): code for code, category in enumerate(categories)}
    if len(codes) < len(categories):
        raise Unsupported(
            f"two categories of column {name!r} are the same as text, such as None and 'None'. "
            "Rename one of them"
        )
    if clashes := column.imputed_texts & codes.keys():
        raise Unsupported(
            f"column {name!r} has the category {min(clashes)!r}, which in ONNX the imputer before "
            "it would read as a missing value. Rename that category, or make it missing"
        )
    codes.setdefault("", _missing_code(categories))
    return g.lookup(column.name, codes, default=len(categories))


def _number_codes(g: Graph, column: Block, categories: NDArray[Any], name: Any) -> str:
    """Each number's index among the categories, or `len(categories)` if it is not among them."""
    if any(isinstance(category, str) for category in categories):
        raise Unsupported(f"column {name!r} had text at fit, but has numbers in the example")
    numbers = np.array([np.nan if is_missing(each) else each for each in categories])
    # float64 cannot tell large integers apart, such as identifiers.
    are_integers = numbers.dtype.kind in "biu" and column.dtype.kind in "biu"
    dtype = np.int64 if are_integers else np.float64
    values = g.cast(column.name, dtype)

    # A last column of ones is the first match for a number that matches no category.
    matches = g.cast(g("Equal", values, numbers.astype(dtype)), np.float32)
    codes = g("ArgMax", g("Pad", matches, [0, 0, 0, 1], np.float32(1)), axis=1)
    if are_integers:
        return codes
    return g("Where", g("IsNaN", values), _missing_code(categories), codes)


def imputer_input(g: Graph, blocks: list[Block]) -> list[Block]:
    """The rows as an imputer validates them: numbers alone become one array."""
    if any(block.is_text for block in blocks):
        return [replace(block, name=g("Identity", block.name)) for block in blocks]
    return [merged(g, blocks)]


def impute(g: Graph, imputer: Any, blocks: list[Block]) -> list[Block]:
    """A SimpleImputer."""
    fills = imputer.statistics_
    is_kept = np.array([imputer.keep_empty_features or not is_missing(fill) for fill in fills])
    fills = fills.copy()
    # The imputer rounds its values to the type of the rows that it was fitted on.
    fills[is_kept] = fills[is_kept].astype(getattr(imputer, "_fill_dtype", fills.dtype))

    filled = []
    gaps = []
    start = 0
    for block in blocks:
        own_fills = fills[start : start + block.width]
        start += block.width
        is_gap = _gaps(g, block, imputer.missing_values)
        gaps.append(is_gap)
        filled.append(_filled(g, block, is_gap.name, own_fills, imputer.missing_values))

    result = filled if is_kept.all() else selected(g, filled, np.flatnonzero(is_kept))
    if imputer.add_indicator:
        indicators = selected(g, gaps, imputer.indicator_.features_)
        dtype = FLOAT32 if filled[0].dtype == FLOAT32 else FLOAT64
        result += [converted(g, block, dtype) for block in indicators]
    return result


def indicate_missing(g: Graph, indicator: Any, blocks: list[Block]) -> list[Block]:
    """A MissingIndicator."""
    gaps = [_gaps(g, block, indicator.missing_values) for block in blocks]
    others = np.setdiff1d(np.arange(width_of(blocks)), indicator.features_)
    result = merged(g, selected(g, gaps, indicator.features_))
    if indicator.error_on_new and len(others):
        message = "MissingIndicator was given a missing value in a column that had none at fit"
        is_new = merged(g, selected(g, gaps, others)).name
        result = replace(result, name=g.unless(is_new, message, result.name))
    return [result]


def _missing_texts(marker: Any) -> frozenset[str]:
    """The texts that stand for an imputer's `missing_values`."""
    if isinstance(marker, str):
        return frozenset([marker])
    if not is_missing(marker):
        return frozenset()
    return frozenset(["", str(marker)])


def _gaps(g: Graph, block: Block, marker: Any) -> Block:
    if block.is_text:
        codes = g.lookup(block.name, dict.fromkeys(sorted(_missing_texts(marker)), 1), default=0)
        is_gap = g.cast(codes, bool)
    elif marker is None:
        raise Unsupported("missing_values=None cannot be told from NaN in a column of numbers")
    elif is_missing(marker):
        is_gap = g("IsNaN", g.cast(block.name))
    else:
        # No number equals a marker that is text, just as none equals NaN.
        number = np.nan if isinstance(marker, str) else marker
        dtype = FLOAT32 if block.dtype == FLOAT32 else FLOAT64
        is_gap = g("Equal", converted(g, block, dtype).name, dtype.type(number))
    return Block(is_gap, np.dtype(bool), block.width)


def _filled(g: Graph, block: Block, is_gap: str, fills: NDArray[Any], marker: Any) -> Block:
    if block.is_text:
        fill_texts = [str(fill) for fill in fills]
        texts = g("Where", is_gap, g.text(fill_texts), block.name)
        changed = {text for text in _missing_texts(marker) if {text} != set(fill_texts)}
        return Block(texts, TEXT, block.width, block.imputed_texts | changed)
    if block.dtype.kind != "f" and is_missing(marker):
        return block  # Integers have no NaN.
    if any(isinstance(fill, str) for fill in fills):
        raise Unsupported("it would put text into a column that has numbers in the example")
    block = converted(g, block, FLOAT32 if block.dtype == FLOAT32 else FLOAT64)
    return replace(block, name=g("Where", is_gap, fills.astype(block.dtype), block.name))
