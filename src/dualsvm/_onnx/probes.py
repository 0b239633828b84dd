"""Rows on which to try a step's graph, built from what the step learnt.

The caller's example is often one ordinary row. Faults hide at the places that a fit singles out:
the edges of bins, rare, missing and unseen categories, stop words, capitals and accents.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.utils import get_tags

from dualsvm._onnx.columns import Block, Unsupported, dense, is_missing
from dualsvm._problems.model import LinearModel, Model
from dualsvm._runtime.types import Floats

_N_PROBES = 64
_MOST_ENTRIES = 1 << 21  # Very wide steps get fewer probe rows.

# Fitted attributes that are a row, or several rows, in the space of a step's input.
_LANDMARKS = (
    "mean_",
    "center_",
    "data_min_",
    "data_max_",
    "max_abs_",
    "xbar_",
    "quantiles_",
    "cluster_centers_",
    "X_fit_",
)

_AWKWARD_TEXTS = (
    "",
    " ",
    "Café CAFÉ cafe\u0301 naïve Straße İstanbul ΟΔΟΣ Σ Москва ﬁne 東京 🙂",
    "it's e-mail a_b x1 3.14 ² (a)\tb\n\nc\u00a0d  e",
)


def as_rows(step: Any, columns: list[NDArray[Any]]) -> Any:
    """Columns of any types as input for a step."""
    if not hasattr(step, "feature_names_in_"):
        are_alike = len({column.dtype for column in columns}) == 1
        return np.column_stack(columns if are_alike else [c.astype(object) for c in columns])
    import pandas as pd  # The step was fitted on a DataFrame. Other users need not have pandas.

    named = zip(step.feature_names_in_, columns, strict=True)
    return pd.DataFrame({name: pd.Series(column, dtype=column.dtype) for name, column in named})


def _spread_out(rows: Any, count: int) -> Any:
    """At most `count` of the rows, with the first and the last among them."""
    return rows[np.unique(np.linspace(0, rows.shape[0] - 1, count).astype(int))]


def _row_budget(width: int) -> int:
    return int(np.clip(_MOST_ENTRIES // width, 4, _N_PROBES))


def number_probes(step: Any, X: Block) -> Floats:
    """The step's landmarks, the floats on both sides of them, and random rows around them."""
    generator = np.random.default_rng(0)
    count = _row_budget(X.width) // 4
    landmarks = _spread_out(_landmarks(step, X.width, count), count).astype(X.dtype)
    spreads = np.abs(landmarks).max(axis=0) + 1
    shape = len(landmarks) + count, X.width
    around = np.resize(landmarks, shape) + spreads * generator.normal(size=shape)
    rows = np.vstack(
        [landmarks, np.nextafter(landmarks, np.inf), np.nextafter(landmarks, -np.inf), around]
    )
    # The floats next to 0 are subnormal, and runtimes may flush those to 0.
    rows[np.abs(rows) < np.finfo(X.dtype).tiny] = 0

    if getattr(step, "method", None) == "box-cox":
        rows = np.abs(rows) + 0.5
    elif isinstance(step, TfidfTransformer):
        rows = np.abs(rows).round()
    if get_tags(step).input_tags.allow_nan:
        rows[-1, ::2] = np.nan
    return rows.astype(X.dtype)


def _landmarks(step: Any, width: int, count: int) -> Floats:
    rows = [np.zeros((1, width))]
    for name in _LANDMARKS:
        learnt = getattr(step, name, None)
        if learnt is not None:
            rows.append(dense(_spread_out(learnt[None] if learnt.ndim == 1 else learnt, count)))
    if isinstance(step, Nystroem):
        rows.append(dense(_spread_out(step.components_, count)))
    if hasattr(step, "bin_edges_"):
        rows.append(np.column_stack([np.resize(edges, count) for edges in step.bin_edges_]))
    if hasattr(step, "threshold"):
        rows.append(np.full((1, width), step.threshold))
    return np.nan_to_num(np.vstack(rows), posinf=0, neginf=0)


def refuses_unseen(encoder: Any) -> bool:
    return getattr(encoder, "handle_unknown", None) == "error"


def unseen_category(categories: NDArray[Any]) -> NDArray[Any]:
    """An array of one value that is not among the categories, but is of their kind."""
    present = [category for category in categories if not is_missing(category)]
    if any(isinstance(category, str) for category in present):
        longest = max((str(category) for category in present), key=len)
        return np.array([f"not {longest}"], object)
    unused = min(set(range(len(present) + 1)) - set(present))
    return np.array([unused], object if categories.dtype == object else None)


def category_probes(encoder: Any, columns: list[Block]) -> list[NDArray[Any]]:
    """For each column: its categories, and a missing and an unseen one if the encoder allows."""
    choices = []
    for column, categories in zip(columns, encoder.categories_, strict=True):
        values = list(_spread_out(categories, _N_PROBES))
        if not refuses_unseen(encoder):
            values += [unseen_category(categories)[0], np.nan]
        if column.is_text:
            choices.append(np.array(values, object))
        else:
            choices.append(_representable(values, column.dtype))
    n_rows = max(len(values) for values in choices)
    return [np.resize(values, n_rows) for values in choices]


def _representable(numbers: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Those of the numbers that an input of this type can hold."""
    exact = np.array([np.nan if number is None else number for number in numbers], object)
    is_nan = np.isnan(exact.astype(float))
    if dtype.kind == "f":
        rounded = exact.astype(dtype)
        kept = rounded[(rounded.astype(float) == exact.astype(float)) | is_nan]
    else:
        rounded = exact[~is_nan].astype(np.int64).astype(dtype)
        kept = rounded[rounded.astype(object) == exact[~is_nan]]
    if not len(kept):
        raise Unsupported(f"none of a column's categories fits the example's type, {dtype}")
    return np.asarray(kept)


def missing_probes(step: Any, blocks: list[Block]) -> list[NDArray[Any]]:
    """For each block: a row without gaps, and a row with a gap wherever the step allows one."""
    marker = step.missing_values
    may_be_missing = np.ones(step.n_features_in_, bool)
    if getattr(step, "error_on_new", False):
        may_be_missing = np.isin(np.arange(step.n_features_in_), step.features_)

    arrays = []
    start = 0
    for block in blocks:
        rows = np.full((2, block.width), "a value" if block.is_text else 1, block.dtype)
        gaps = may_be_missing[start : start + block.width]
        start += block.width
        if block.is_text and (isinstance(marker, str) or is_missing(marker)):
            rows[1, gaps] = marker
        elif block.dtype.kind == "f" and not isinstance(marker, str):
            rows[1, gaps] = np.nan if is_missing(marker) else marker
        elif block.dtype.kind == "i" and isinstance(marker, int | np.integer):
            rows[1, gaps] = marker
        arrays.append(rows)
    return arrays


def text_probes(vectorizer: Any) -> NDArray[Any]:
    """Texts of the vocabulary's terms and the stop words, in several cases and surroundings."""
    generator = np.random.default_rng(0)
    terms = np.array(sorted(vectorizer.vocabulary_), object)
    stop_words = np.array(sorted(vectorizer.get_stop_words() or ["the"]), object)
    texts = list(_AWKWARD_TEXTS)
    for _ in range(_row_budget(len(terms)) // 4):
        words = " ".join(generator.choice(terms, 20)).split(" ")
        text = " ".join(words)
        texts.append(text)
        texts.append(f"{text.upper()} {text.title()}")
        texts.append(f" {generator.choice(stop_words)}, ".join(words))
        texts.append(text.replace("e", "é").replace("A", "Å"))
    return np.array(texts, object)


def estimator_probes(model: Model | LinearModel, example: Any) -> Floats:
    """Rows near the example and the support vectors, where decision values are not constant.

    The noise keeps them off the boundaries, where round-off alone would choose a class.
    """
    generator = np.random.default_rng(0)
    width = example.shape[1]
    count = _row_budget(width)
    centres = dense(_spread_out(example, count // 2)).astype(float)
    if isinstance(model, Model) and model.vectors.shape[0] and model.vectors.shape[1] == width:
        centres = np.vstack([centres, dense(_spread_out(model.vectors, count // 2))])
    spreads = centres.std(axis=0)
    spreads[spreads == 0] = 1 / np.sqrt(width)
    noise = generator.uniform(0, 0.1, (count, width))  # Some kernels take no negative values.
    return np.asarray(np.resize(centres, noise.shape) + noise * spreads)
