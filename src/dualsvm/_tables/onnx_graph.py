"""A table model as an ONNX graph that takes its raw columns."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from dualsvm._onnx.estimators import add_estimator
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.trial import open_session
from dualsvm._runtime.wording import quote
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.target import VERDICTS
from dualsvm._tables.description import Description
from dualsvm._tables.features.preparation import CategoryColumn, NamedPreparation, NumberColumn

_REGEX_OPSET = 20
_SPACE = r"[\s\p{Z}]"
# What reading a cell folds into these. The runtime's own patterns fold the case of one letter.
_SPELLINGS = {" ": f"{_SPACE}+", "'": "['’]", "-": "[-–]", "ss": "(?:ss|ß)"}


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
    refused = [
        f"{quote(column.name)} ({column.kind})"
        for column in preparation.columns
        if not isinstance(column, NumberColumn | CategoryColumn)
    ]
    if refused:
        raise ValueError(
            f"ONNX takes columns of numbers and categories, so it cannot take "
            f"{', '.join(refused)}. Fit again with --drop for each, or use `dualsvm predict`"
        )
    reader = Cells(pd.DataFrame(), description.notation)
    words, numbers = reader._missing_words, reader._missing_values
    parts = []
    for column in preparation.columns:
        if isinstance(column, NumberColumn):
            parts.append(_number(g, column, numbers))
        elif isinstance(column, CategoryColumn):
            g.opsets[""] = _REGEX_OPSET
            parts.append(_category(g, column, words, description.match_case))
    return g("Concat", *parts, axis=1)


def _number(g: Graph, column: NumberColumn, markers: np.ndarray) -> str:
    x = g.input(column.name, float, (1,))
    is_missing = g("IsNaN", x)
    for marker in markers[np.isfinite(markers)]:
        is_missing = g("Or", is_missing, g("Equal", x, marker))
    return g("Div", g("Sub", g("Where", is_missing, column.fill, x), column.centre), column.scale)


def _category(g: Graph, column: CategoryColumn, markers: set[str], match_case: bool) -> str:
    x, flags = g.input(column.name, object, (1,)), []
    for level in column.levels:
        choices = "|".join(map(_pattern, [level] if level else ["", *sorted(markers)]))
        case = "" if match_case and level else "(?i)"
        if not case:
            choices = choices.replace(_SPELLINGS["ss"], "ss")
        flags.append(g("RegexFullMatch", x, pattern=f"{case}{_SPACE}*(?:{choices}){_SPACE}*"))
    features = g.cast(g("Concat", *flags, axis=1))
    if column.other is None:
        return features
    is_other = g("Equal", g.total(features, axis=1, keep=True), 0.0)
    return g("Concat", features, g("Mul", g.cast(is_other), column.other), axis=1)


def _pattern(level: str) -> str:
    """The usual spellings that are read as this level."""
    if code := re.fullmatch(r"(-?)([0-9]+)(?:\.([0-9]+))?", level):
        sign, whole, fraction = code.groups("")
        # With three digits after the mark, as in 10,000, zeros count.
        counts = range(1 if fraction.endswith("0") else 9)
        zeros = ["0" * count for count in counts if not count or len(fraction) + count != 3]
        tails = [f"[.,]{fraction}{each}" if fraction + each else "" for each in zeros]
        return rf"\+?{sign}0*{whole}(?:{'|'.join(tails)})"
    forms = dict.fromkeys([level, unicodedata.normalize("NFD", level)])
    either = "|".join(re.sub(r"ss|[^0-9A-Za-z]", _literal, form) for form in forms)
    before = "'?" if level.startswith(tuple("=+@-")) else ""
    return f"{before}(?:{either})" + r"\.?" * level[-1:].isalpha()


def _literal(match: re.Match[str]) -> str:
    return _SPELLINGS.get(match[0]) or rf"\x{{{ord(match[0]):x}}}"
