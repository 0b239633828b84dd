"""A table model's columns of dates and of text, as parts of an ONNX graph."""

import unicodedata

import numpy as np

from dualsvm._onnx.characters import decomposed, find_all, lower_case, matches, python_class
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.text_steps import count_terms, n_grams
from dualsvm._tables.columns.text import UNSPACED_SCRIPTS, WORD_MARKS
from dualsvm._tables.features.date_column import DAYS_IN, DateColumn
from dualsvm._tables.features.text_column import TextColumn

_SECONDS_IN_A_DAY = 86_400.0
_KANA_VOICING_MARKS = "\u3099\u309a"
# Splitting these off a character, as the stroke off ≠, would make a word of their own.
_UNSPLIT_MARKS = {"\u0338", "\u102e"}
_HANGUL_LETTERS = {chr(code) for code in range(0x1100, 0x1200)}


def date_features(g: Graph, column: DateColumn) -> str:
    """The input is the seconds since 1970 began, by the clock as written, or NaN for no date."""
    days = g("Div", g.input(column.name, float, (1,)), _SECONDS_IN_A_DAY)
    is_empty = g("IsNaN", days)
    features = []
    if (trend := column.trend) is not None:
        filled = g("Where", is_empty, trend.fill, days)
        if trend.low is not None:
            filled = g("Max", filled, trend.low)
        if trend.high is not None:
            filled = g("Min", filled, trend.high)
        features.append(g("Div", g("Sub", filled, trend.centre), trend.scale))
    for cycle in column.cycles:
        turns = g("Div", days, DAYS_IN[cycle])
        angle = g("Mul", g("Sub", turns, g("Floor", turns)), 2 * np.pi)
        # The cosine is a shifted sine, because not every runtime has Cos in float64.
        waves = g("Where", is_empty, 0.0, g("Sin", g("Add", angle, [0.0, np.pi / 2])))
        features.append(waves if column.centred else g("Div", g("Add", waves, 1.0), 2.0))
    return g.side_by_side(features)


def text_features(g: Graph, column: TextColumn, missing_pattern: str) -> str:
    """The TF-IDF weights of each row. A cell that matches `missing_pattern` has no term.

    A graph can take accented letters apart but cannot compose them, so the texts and the
    vocabulary are compared in their decomposed forms.
    """
    alphabet = {chr(code) for code in range(0x10000)} - _UNSPLIT_MARKS
    terms = [_decomposed_term(term) for term in column.terms]
    known = set("".join(terms))
    if not known & _HANGUL_LETTERS:
        alphabet -= _HANGUL_LETTERS  # This spares the graph a table of 11,000 syllables.
    vocabulary = {term: index for index, term in enumerate(terms)}
    unspaced_word = python_class(f"[{UNSPACED_SCRIPTS}]") + f"[{_KANA_VOICING_MARKS}]?"
    spaced_word = python_class(rf"[^\W{UNSPACED_SCRIPTS}]|[{WORD_MARKS}]") + "+"

    def term_counts(text: str) -> str:
        text = decomposed(g, text, alphabet, fold_case=False)
        text = g("Where", matches(g, text, missing_pattern), g.text(""), text)
        text = lower_case(g, text, has_greek=bool(known & {"σ", "ς"}))
        words = find_all(g, text, f"{unspaced_word}|{spaced_word}")
        found = n_grams(g, words, shortest=1, longest=2, separator=" ")
        return count_terms(g, found, vocabulary, len(terms))

    counts = g.by_row(g.input(column.name, object, (1,)), term_counts, dtype=object)
    damped = g("Where", g("Equal", counts, 0.0), 0.0, g("Add", g("Log", counts), 1.0))
    weights = g("Mul", damped, column.idf)
    lengths = g("Sqrt", g.total(g("Mul", weights, weights), axis=1, keep=True))
    return g("Div", weights, g("Max", lengths, np.finfo(np.float64).tiny))


def _decomposed_term(term: str) -> str:
    forms = ((character, unicodedata.normalize("NFKD", character)) for character in term)
    return "".join(character if _UNSPLIT_MARKS & set(form) else form for character, form in forms)
