"""A table model as an ONNX graph that takes its raw columns."""

import re
import unicodedata
from itertools import groupby, permutations
from typing import Any

import numpy as np
import pandas as pd

from dualsvm._onnx.characters import decomposed, matches, python_class
from dualsvm._onnx.estimators import add_estimator
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.trial import open_session
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.target import VERDICTS
from dualsvm._tables.description import Description
from dualsvm._tables.features.date_column import DateColumn
from dualsvm._tables.features.preparation import CategoryColumn, NamedPreparation, NumberColumn
from dualsvm._tables.onnx_columns import date_features, text_features

# Characters that a cell may have although its level does not.
_PUNCTUATION = " '’-–+.,0"
_MOST_ACCENTS_REORDERED = 4


def table_graph(description: Description, estimator: Any) -> Any:
    g = Graph()
    X = prepared_rows(g, description)
    add_estimator(g, estimator, estimator._fitted(), X, description.target, VERDICTS)
    graph = g.model(type(estimator).__name__)
    open_session(graph)  # This raises if ONNX Runtime cannot run the graph.
    return graph


def prepared_rows(g: Graph, description: Description) -> str:
    preparation = description.preparation
    if not isinstance(preparation, NamedPreparation):
        X = g.columns(g.input("X", float, (preparation.indices[-1] + 1,)), preparation.indices)
        return g("Div", g("Sub", X, preparation.centres), preparation.scales)
    reader = Cells(pd.DataFrame(), description.notation)
    missing_words = reader._missing_words
    missing_numbers = reader._missing_values
    parts = []
    for column in preparation.columns:
        if isinstance(column, NumberColumn):
            parts.append(_number(g, column, missing_numbers))
        elif isinstance(column, CategoryColumn):
            parts.append(_category(g, column, missing_words, description.match_case))
        elif isinstance(column, DateColumn):
            parts.append(date_features(g, column))
        else:
            parts.append(text_features(g, column, _cell_pattern("", missing_words)))
    return g("Concat", *parts, axis=1)


def _number(g: Graph, column: NumberColumn, markers: np.ndarray) -> str:
    x = g.input(column.name, float, (1,))
    is_missing = g("IsNaN", x)
    for marker in markers[np.isfinite(markers)]:
        is_missing = g("Or", is_missing, g("Equal", x, marker))
    return g("Div", g("Sub", g("Where", is_missing, column.fill, x), column.centre), column.scale)


def _category(g: Graph, column: CategoryColumn, markers: set[str], match_case: bool) -> str:
    known = "".join([*column.levels, *markers, *map(str.upper, markers), _PUNCTUATION])
    alphabet = set(unicodedata.normalize("NFKD", known))

    def level_flags(cell: str) -> str:
        cell = decomposed(g, cell, alphabet, fold_case=not match_case)
        flags = [matches(g, cell, _cell_pattern(level, markers)) for level in column.levels]
        return g.cast(g("Concat", *flags, axis=0))

    cells = g("Reshape", g.input(column.name, object, (1,)), [-1])
    distinct_cells, positions = g.unique(cells)
    distinct_flags = g.by_row(g("Unsqueeze", distinct_cells, [1]), level_flags, dtype=object)
    features = g("Gather", distinct_flags, positions)
    if column.other is None:
        return features
    is_other = g("Equal", g.total(features, axis=1, keep=True), 0.0)
    return g("Concat", features, g("Mul", g.cast(is_other), column.other), axis=1)


def _cell_pattern(level: str, markers: set[str]) -> str:
    """The cells that are read as this level. The level "" is that of the missing values."""
    spaces = python_class(r"\s") + "*"
    if level:
        return f"{spaces}(?:{_pattern(level)}){spaces}"
    choices = "|".join(_pattern(marker) for marker in ["", *sorted(markers)])
    return f"(?i){spaces}(?:{choices}){spaces}"


def _pattern(level: str) -> str:
    """The usual spellings that are read as this level."""
    if code := re.fullmatch(r"(-?)([0-9]+)(?:\.([0-9]+))?", level):
        sign, whole, fraction = code.groups("")
        # Trailing zeros leave the level the same, unless they make three digits after the mark,
        # as in 10,000, where the mark may separate thousands.
        tails = [f"[.,]{fraction}" if fraction else ""]
        if not fraction.endswith("0"):
            for n_zeros in range(1, 9):
                if len(fraction) + n_zeros != 3:
                    tails.append(f"[.,]{fraction}{'0' * n_zeros}")
        return rf"\+?{sign}0*{whole}(?:{'|'.join(tails)})"
    parts = []
    characters = unicodedata.normalize("NFKD", level)
    for are_accents, run in groupby(characters, key=lambda c: unicodedata.combining(c) > 0):
        text = "".join(run)
        parts.append(_in_any_order(text) if are_accents else _literal(text))
    # A spreadsheet puts an apostrophe before what looks like a formula.
    before = "'?" if level.startswith(tuple("=+@-")) else ""
    after = r"\.?" if level[-1:].isalpha() else ""
    return before + "".join(parts) + after


def _in_any_order(accents: str) -> str:
    """The orders of one letter's accents that Unicode counts as the same."""
    if len(accents) > _MOST_ACCENTS_REORDERED:
        return _literal(accents)
    orders = {"".join(order) for order in permutations(accents)}
    same = sorted(order for order in orders if unicodedata.normalize("NFD", order) == accents)
    return f"(?:{'|'.join(map(_literal, same))})"


def _literal(text: str) -> str:
    """The pattern of a text, with the characters that reading a cell folds into each of its own."""
    spellings = {" ": python_class(r"\s") + "+", "'": "['’]", "-": "[-–]"}
    return "".join(spellings.get(c, rf"\x{{{ord(c):x}}}") for c in text)
