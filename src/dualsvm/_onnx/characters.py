"""Python's rules for characters, written into a graph.

ONNX's own StringNormalizer depends on a locale, and its regular expressions have other character
classes than Python's. So every class and mapping here is listed from Python's own Unicode tables,
and the graph reads text in the same way on any system. Each function takes a vector of strings.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from dualsvm._onnx.graph import TEXT_OPSET, Graph

ANY_CHARACTER = "(?s:.)"
_END = np.iinfo(np.int64).max


@cache
def _all_characters() -> str:
    code_points = np.arange(sys.maxunicode + 1, dtype="<u4")
    is_surrogate = (code_points >= 0xD800) & (code_points <= 0xDFFF)
    return code_points[~is_surrogate].tobytes().decode("utf-32-le")


@cache
def _assigned_characters() -> str:
    """Only these can have a case or an accent."""
    unassigned = ("Cn", "Co")
    return "".join(c for c in _all_characters() if unicodedata.category(c) not in unassigned)


def _class_of(characters: Iterable[str]) -> str:
    """A character class for RE2, the engine of ONNX's regular expressions."""
    codes = np.unique(np.frombuffer("".join(characters).encode("utf-32-le"), "<u4"))
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    ranges = (rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs)
    return f"[{''.join(ranges)}]"


def _negated(character_class: str) -> str:
    return f"[^{character_class[1:]}"


@cache
def python_class(pattern: str) -> str:
    """The class for RE2 of the characters that match Python's `pattern`, such as ``\\w``."""
    return _class_of(re.findall(f"(?:{pattern})+", _all_characters()))


def find_all(g: Graph, text: str, pattern: str) -> str:
    """The longest matches of an RE2 pattern in one text, from left to right."""
    matches = g(
        "Tokenizer",
        text,
        domain="com.microsoft",
        tokenexp=pattern,
        mark=0,
        mincharnum=1,
        pad_value="",
    )
    return g("Reshape", matches, [-1])


def matches(g: Graph, texts: str, pattern: str) -> str:
    g.opsets[""] = TEXT_OPSET
    return g("RegexFullMatch", texts, pattern=pattern)


def sliced(g: Graph, texts: str, start: int, stop: int | None = None, step: int = 1) -> str:
    """``texts[start:stop:step]``"""
    return g("Slice", texts, [start], [_END if stop is None else stop], [0], [step])


def joined(g: Graph, pieces: str) -> str:
    """``["".join(pieces)]``. Neighbours are joined in pairs, which halves their number."""
    padding = g.text([""])

    def in_pairs(texts: str) -> str:
        padded = g("Concat", texts, padding, axis=0)
        return g("StringConcat", sliced(g, padded, 0, -1, 2), sliced(g, padded, 1, None, 2))

    return g.until_one_is_left(g("Concat", pieces, padding, axis=0), in_pairs)


@cache
def _changes(function: Callable[[str], str]) -> dict[str, str]:
    """The characters that `function` changes, and what each becomes."""
    results = ((character, function(character)) for character in _assigned_characters())
    return {character: result for character, result in results if result != character}


def _replaced_pieces(
    g: Graph, text: str, changed: str, replacements: dict[str, str]
) -> tuple[str, str]:
    """Split a text into single characters of the class `changed`, and the runs between them.

    Returns the pieces, and the same with each changed character replaced. One that `replacements`
    lacks is deleted.
    """
    pieces = find_all(g, text, f"{_negated(changed)}+|{ANY_CHARACTER}")
    kept = {character: result for character, result in replacements.items() if result}
    results = g(
        "LabelEncoder",
        pieces,
        domain="ai.onnx.ml",
        keys_strings=list(kept),
        values_strings=list(kept.values()),
        default_string="",
    )
    return pieces, g("Where", matches(g, pieces, changed), results, pieces)


def without_accents(g: Graph, text: str, strip: Callable[[str], str]) -> str:
    """Apply one of scikit-learn's two functions that strip accents."""
    replacements = _changes(strip)
    keeps_only_ascii = strip(chr(sys.maxunicode)) == ""
    changed = python_class(r"[^\x00-\x7f]") if keeps_only_ascii else _class_of(replacements)
    _, results = _replaced_pieces(g, text, changed, replacements)
    return joined(g, results)


def decomposed(g: Graph, text: str, alphabet: set[str], fold_case: bool) -> str:
    """A text in Unicode's form NFKD, except that neighbouring accents keep their order.

    Only characters that become part of `alphabet` are replaced, which keeps the graph small.
    """
    changes = _changes(_decompose_and_fold if fold_case else _decompose)
    replacements = {old: new for old, new in changes.items() if alphabet.issuperset(new)}
    _, results = _replaced_pieces(g, text, _class_of(replacements), replacements)
    return joined(g, results)


def _decompose(text: str) -> str:
    return unicodedata.normalize("NFKD", text)


def _decompose_and_fold(text: str) -> str:
    return _decompose(unicodedata.normalize("NFKC", text).casefold())


def lower_case(g: Graph, text: str, has_greek: bool) -> str:
    """``text.lower()``. Without `has_greek`, the two small forms of Σ are not told apart."""
    replacements = _changes(str.lower)
    pieces, results = _replaced_pieces(g, text, _class_of(replacements), replacements)
    if has_greek:
        results = g("Where", _is_final_sigma(g, pieces), g.text("ς"), results)
    return joined(g, results)


def _is_final_sigma(g: Graph, pieces: str) -> str:
    """Σ becomes ς after a letter, unless one follows. Accents and apostrophes do not count.

    This is the only rule of `str.lower` that looks at other characters. A piece may consist only
    of characters that do not count, so two pieces on each side are read.
    """
    cased, ignored = _sigma_context()
    padding = g.text(["", ""])
    padded = g("Concat", padding, pieces, padding, axis=0)
    before = g("StringConcat", sliced(g, padded, 0, -4), sliced(g, padded, 1, -3))
    after = g("StringConcat", sliced(g, padded, 3, -1), sliced(g, padded, 4))
    follows_letter = matches(g, before, f"{ANY_CHARACTER}*{cased}{ignored}*")
    precedes_letter = matches(g, after, f"{ignored}*{cased}{ANY_CHARACTER}*")
    ends_word = g("And", follows_letter, g("Not", precedes_letter))
    return g("And", matches(g, pieces, "Σ"), ends_word)


@cache
def _sigma_context() -> tuple[str, str]:
    """The classes of the letters that have a case, and of the characters that do not count."""
    cased = []
    ignored = []
    for character in _assigned_characters():
        if f"{character}Σ".lower().endswith("ς"):
            cased.append(character)
        elif f"A{character}Σ".lower().endswith("ς"):
            ignored.append(character)
    return _class_of(cased), _class_of(ignored)
