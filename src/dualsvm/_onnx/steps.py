"""The steps before the estimator: which ones are accepted, how they nest, and trying each one.

A step is accepted only if its class is listed here, and its graph then equals it on probe rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from dualsvm._estimators.pipelines import Steps, steps_of
from dualsvm._onnx import probes
from dualsvm._onnx.category_steps import encode, impute, imputer_input, indicate_missing
from dualsvm._onnx.columns import (
    FLOAT32,
    FLOAT64,
    Block,
    Unsupported,
    as_floats,
    converted,
    merged,
    selected,
    single_columns,
    width_of,
)
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.number_steps import NUMBER_STEPS, SELECTORS
from dualsvm._onnx.text_steps import vectorize
from dualsvm._onnx.trial import in_python, require_same_columns
from dualsvm._runtime.containers import take


@contextmanager
def refusing(subject: str) -> Iterator[None]:
    """Turn the reason why something has no graph into an error that names it."""
    try:
        yield
    except Unsupported as reason:
        raise ValueError(f"{subject} cannot be exported to ONNX: {reason}.") from None


def add_steps(g: Graph, steps: Steps, blocks: list[Block], rows: Any) -> tuple[list[Block], Any]:
    """Apply the steps to `blocks` in the graph, and to the example's `rows` in Python.

    The example shows the names and types of the columns that reach each step.
    """
    for name, step in steps:
        with refusing(f"The step {name!r} ({type(step).__name__})"):
            if type(step) not in _CONVERTERS:
                raise Unsupported(
                    "no graph is known to equal it. Apply it before the graph, and export the "
                    "steps that follow it"
                )
            blocks = _CONVERTERS[type(step)](g, step, blocks, rows)
        rows = in_python(step.transform, rows)
        blocks = _typed_as(g, blocks, rows)
    return blocks, rows


def _typed_as(g: Graph, blocks: list[Block], rows: Any) -> list[Block]:
    """Give the blocks the type of a step's output, since later steps round as that type does."""
    if not hasattr(rows, "dtype") or not blocks:  # A DataFrame keeps each column's type.
        return blocks
    if any(block.is_text for block in blocks) or rows.dtype.kind not in "biuf":
        return [converted(g, b, FLOAT64) if b.dtype == FLOAT32 else b for b in blocks]
    return [merged(g, blocks, rows.dtype)]


def _try(
    g: Graph, step: Any, inputs: list[Block], arrays: list[Any], rows: Any, outputs: list[Block]
) -> None:
    """Compare a step with its graph. `arrays` and `rows` are the probes, in the form for each."""
    if not outputs:
        return
    try:
        expected = in_python(step.transform, rows)
    except (TypeError, ValueError) as error:
        raise Unsupported(f"it fails on rows of the example's types: {error}") from error
    require_same_columns(g, [block.tensor for block in inputs], arrays, outputs, expected)


def _number_step(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    X = as_floats(g, blocks)
    result = [NUMBER_STEPS[type(step)](g, step, X)]
    array = probes.number_probes(step, X)
    if not _accepts(step, array):  # A PowerTransformer refuses rows on which it overflows.
        array = array[[_accepts(step, row[None]) for row in array]]
    _try(g, step, [X], [array], array, result)
    return result


def _accepts(step: Any, rows: Any) -> bool:
    try:
        in_python(step.transform, rows)
    except ValueError:
        return False
    return True


def _function(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    # np.ravel is the usual way to hand an imputed column of text to a vectorizer.
    if step.func is None or (step.func is np.ravel and width_of(blocks) == 1):
        return blocks
    return _number_step(g, step, blocks, rows)


def _selector(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    return selected(g, blocks, step.get_support(indices=True))


def _encoder(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    columns = single_columns(g, blocks)
    result = encode(g, step, columns)
    values = probes.category_probes(step, columns)
    arrays = [column[:, None] for column in values]
    # An encoder that was fitted on Python objects needs its numbers as objects too.
    python_values = [
        column.astype(object) if categories.dtype == object else column
        for column, categories in zip(values, step.categories_, strict=True)
    ]
    _try(g, step, columns, arrays, probes.as_rows(step, python_values), result)
    return result


def _imputer(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    blocks = imputer_input(g, blocks)
    convert = impute if isinstance(step, SimpleImputer) else indicate_missing
    result = convert(g, step, blocks)
    arrays = probes.missing_probes(step, blocks)
    columns = [column for array in arrays for column in array.T]
    _try(g, step, blocks, arrays, probes.as_rows(step, columns), result)
    return result


def _vectorizer(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    if width_of(blocks) != 1 or not blocks[0].is_text:
        raise Unsupported("it needs one column of text")
    if "" in blocks[0].imputed_texts:
        raise Unsupported(
            "in ONNX the imputer before it would also fill the empty texts. Give that imputer "
            "strategy='constant' and fill_value=''"
        )
    result = [vectorize(g, step, blocks[0])]
    texts = probes.text_probes(step)
    _try(g, step, blocks, [texts[:, None]], texts, result)
    return result


def _branch(
    g: Graph, parent: Any, name: str, transformer: Any, blocks: list[Block], rows: Any
) -> list[Block]:
    """One transformer of a ColumnTransformer or a FeatureUnion, times its weight."""
    blocks, _ = add_steps(g, steps_of(transformer, name), blocks, rows)
    weight = (parent.transformer_weights or {}).get(name)
    if weight is None:
        return blocks
    X = as_floats(g, blocks)
    return [replace(X, name=g("Mul", X.name, np.asarray(weight, X.dtype)))]


def _column_transformer(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    result = []
    for name, transformer, selection in step.transformers_:
        indices = step._transformer_to_input_indices[name]
        if transformer == "drop" or not len(indices):
            continue
        if hasattr(step, "feature_names_in_") and hasattr(rows, "columns"):
            # The columns are found by name, and may stand in another order than at fit.
            positions = {column: index for index, column in enumerate(rows.columns)}
            indices = [positions[column] for column in step.feature_names_in_[indices]]
        own_rows = take(rows, indices[0] if np.isscalar(selection) else indices, axis=1)
        result += _branch(g, step, name, transformer, selected(g, blocks, indices), own_rows)
    return result


def _feature_union(g: Graph, step: Any, blocks: list[Block], rows: Any) -> list[Block]:
    result = []
    for name, transformer in step.transformer_list:
        if transformer != "drop":
            result += _branch(g, step, name, transformer, blocks, rows)
    return result


# A subclass may transform in its own way, so a step's very class must be here.
_CONVERTERS = {
    **dict.fromkeys(NUMBER_STEPS, _number_step),
    **dict.fromkeys(SELECTORS, _selector),
    FunctionTransformer: _function,
    OneHotEncoder: _encoder,
    OrdinalEncoder: _encoder,
    TargetEncoder: _encoder,
    SimpleImputer: _imputer,
    MissingIndicator: _imputer,
    CountVectorizer: _vectorizer,
    TfidfVectorizer: _vectorizer,
    ColumnTransformer: _column_transformer,
    FeatureUnion: _feature_union,
}
