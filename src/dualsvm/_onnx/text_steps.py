"""CountVectorizer and TfidfVectorizer."""

import re
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import (
    TfidfVectorizer,
    strip_accents_ascii,
    strip_accents_unicode,
)

from dualsvm._onnx.characters import (
    ANY_CHARACTER,
    find_all,
    joined,
    lower_case,
    matches,
    python_class,
    sliced,
    without_accents,
)
from dualsvm._onnx.columns import FLOAT32, FLOAT64, Block, Unsupported, converted
from dualsvm._onnx.graph import Graph
from dualsvm._onnx.number_steps import tf_idf

_ACCENT_STRIPPERS = {"ascii": strip_accents_ascii, "unicode": strip_accents_unicode}

# The token patterns that can be exported: runs of one class of characters, of some least length.
_RUN_PATTERN = re.compile(
    r"""
    (?:\(\?u\))?
    (?P<boundary>\\b)?
    (?P<class> \\[wSd] | \[\^?(?:\\.|[^\]\\])+\] )
    (?P<repeats>(?P=class)*)
    (?: \+ | \{(?P<least>[1-9][0-9]?),\} )
    (?(boundary)\\b)
    """,
    re.VERBOSE,
)


def vectorize(g: Graph, vectorizer: Any, texts: Block) -> Block:
    _check_settings(vectorizer)
    n_terms = len(vectorizer.vocabulary_)
    counts = g.by_row(texts.name, lambda text: _term_counts(g, vectorizer, text), dtype=object)
    if vectorizer.binary:
        counts = g("Min", counts, 1.0)
    result = Block(counts, FLOAT64, n_terms)
    if not isinstance(vectorizer, TfidfVectorizer):
        return converted(g, result, vectorizer.dtype)
    dtype = FLOAT32 if vectorizer.dtype == FLOAT32 else FLOAT64
    return tf_idf(g, vectorizer, converted(g, result, dtype))


def _check_settings(vectorizer: Any) -> None:
    for name in ("analyzer", "preprocessor", "tokenizer", "strip_accents"):
        if callable(getattr(vectorizer, name)):
            raise Unsupported(f"its {name} is a function, and ONNX holds no Python")
    if vectorizer.input != "content":
        raise Unsupported(f"with input={vectorizer.input!r} it reads files")
    if vectorizer.ngram_range[0] < 1:
        raise Unsupported("its ngram_range must start at 1 or more")
    if vectorizer.analyzer == "char_wb" and vectorizer.fixed_vocabulary_:
        raise Unsupported("with analyzer='char_wb' it must learn its own vocabulary")


def _term_counts(g: Graph, vectorizer: Any, text: str) -> str:
    """How often each term of the vocabulary occurs in one text."""
    text = _preprocessed(g, vectorizer, text)
    shortest, longest = vectorizer.ngram_range
    if vectorizer.analyzer == "word":
        terms = n_grams(g, _words(g, vectorizer, text), shortest, longest, separator=" ")
    elif vectorizer.analyzer == "char":
        terms = n_grams(g, _characters(g, text), shortest, longest, separator="")
    else:
        # A word that is shorter than `shortest` counts as one term, so every length is looked up.
        # An n-gram that spans two words has two spaces in a row, and is in no vocabulary.
        terms = n_grams(g, _characters_of_padded_words(g, text), 1, longest, separator="")

    vocabulary = {term: int(index) for term, index in vectorizer.vocabulary_.items()}
    return count_terms(g, terms, vocabulary, len(vocabulary))


def count_terms(g: Graph, terms: str, vocabulary: dict[str, int], n_terms: int) -> str:
    """How often each index below `n_terms` occurs, when `terms` are looked up in `vocabulary`."""
    # Terms outside the vocabulary are counted in an extra last entry.
    indices = g("Concat", g.lookup(terms, vocabulary, default=n_terms), [n_terms], axis=0)
    ones = g("Expand", 1.0, g("Shape", indices))
    counts = g("ScatterElements", np.zeros(n_terms + 1), indices, ones, reduction="add")
    return sliced(g, counts, 0, n_terms)


def _preprocessed(g: Graph, vectorizer: Any, text: str) -> str:
    if vectorizer.lowercase:
        known = "".join([*vectorizer.vocabulary_, *(vectorizer.get_stop_words() or ())])
        text = lower_case(g, text, has_greek="σ" in known or "ς" in known)
    if vectorizer.strip_accents is not None:
        text = without_accents(g, text, _ACCENT_STRIPPERS[vectorizer.strip_accents])
    return text


def _words(g: Graph, vectorizer: Any, text: str) -> str:
    words = _tokens(g, text, vectorizer.token_pattern)
    if stop_words := vectorizer.get_stop_words():
        is_kept = g.lookup(words, dict.fromkeys(sorted(stop_words), 0), default=1)
        words = g("Compress", words, g.cast(is_kept, bool))
    return words


def _tokens(g: Graph, text: str, pattern: str) -> str:
    """``re.findall(pattern, text)``"""
    parts = _RUN_PATTERN.fullmatch(pattern)
    if parts is None:
        raise Unsupported(
            f"its token_pattern {pattern!r} is not a run of one class of characters, as "
            r"'\b\w\w+\b', '\S+' and '[a-z]{3,}' are"
        )
    characters = python_class(parts["class"])
    least = len(parts["repeats"]) // len(parts["class"]) + int(parts["least"] or 1)
    if not parts["boundary"]:
        runs = find_all(g, text, f"{characters}+")
    elif python_class(rf"(?=\w){parts['class']}") == characters:
        # Between two boundaries, a run of word characters is a whole word.
        runs = find_all(g, text, python_class(r"\w") + "+")
        runs = g("Compress", runs, matches(g, runs, f"{characters}+"))
    else:
        raise Unsupported(
            rf"its token_pattern {pattern!r} has \b around characters that are not all in \w"
        )
    return g("Compress", runs, matches(g, runs, f"{ANY_CHARACTER}{{{least},}}"))


def _characters(g: Graph, text: str) -> str:
    """The characters of a text, where two or more spaces of any kind become one space."""
    spaces = python_class(r"\s") + "{2,}"
    pieces = find_all(g, text, f"{spaces}|{ANY_CHARACTER}")
    return g("Where", matches(g, pieces, spaces), g.text(" "), pieces)


def _characters_of_padded_words(g: Graph, text: str) -> str:
    space = g.text(" ")
    words = find_all(g, text, python_class(r"\S") + "+")
    padded = g("StringConcat", g("StringConcat", space, words), space)
    return find_all(g, joined(g, padded), ANY_CHARACTER)


def n_grams(g: Graph, tokens: str, shortest: int, longest: int, separator: str) -> str:
    """All runs of `shortest` to `longest` tokens, each joined by `separator`."""
    by_length = [tokens]
    for length in range(2, longest + 1):
        beginnings = g("StringConcat", sliced(g, by_length[-1], 0, -1), g.text(separator))
        by_length.append(g("StringConcat", beginnings, sliced(g, tokens, length - 1)))
    return g("Concat", *by_length[shortest - 1 :], axis=0)
