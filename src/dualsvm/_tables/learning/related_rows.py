"""Finding the rows that must share a fold: copies of a row, and the rows of one identifier.

A model that has learnt one such row can recognise the others. If they lay in different folds, the
score would reward that, though it is of no use on new rows.
"""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.roles import FEW, KEY_WORD, MANY_CODES, Role, names_a_category
from dualsvm._tables.learning.spare_columns import natural_role, optional_columns, required_columns
from dualsvm._tables.names import words_of_name

# These patterns match a name as `words_of_name` spells it.
_INDIVIDUAL = (
    "(patient|subject|subj|participant|respondent|volunteer|person|individual|donor|customer|cust"
    "|client|user|member|visitor|guest|employee|student|pupil|player|driver|speaker|author|writer"
    "|reviewer|household|family|account|device|session|animal|specimen)"
)
_NAME_OF_INDIVIDUALS = re.compile(
    rf"{_INDIVIDUAL}|(.* )?{_INDIVIDUAL} ?{KEY_WORD}|mrn|ssn|pid|e ?mail"
)
_NAME_OF_KEY = re.compile(r"(.* )?(id|uuid|guid)|id .*")
_NUMBERED_CODE = re.compile(r"([^\d]+)\d+")

_LEAST_IDENTIFIERS = 5
_MOST_COMPARED_COLUMNS = 50
_LARGEST_GROUP = 0.4  # As a share of the rows. A larger group would leave too little to train on.
_MOST_COPIES = 0.05  # A row that makes up a larger share of the table is simply a common case.
_ODDS_OF_A_COPY = 5
_ODDS_DESPITE_OTHER_TEXT = 10_000  # Two passengers may agree in everything but their names.
_LEAST_TEXT_LENGTH = 12  # Shorter texts, such as "thank you", are often equal by chance.


class Relations(NamedTuple):
    """Rows of equal `groups` share a fold. It is None if every row stands alone."""

    groups: Ints | None = None
    identifiers: tuple[str, ...] = ()  # The columns that were found to be repeating identifiers.
    n_copies: int = 0  # The rows that repeat an earlier row.


def find_copies(examples: TableExamples, identifiers: list[str]) -> Relations:
    """Join the rows that agree in their features or in a long text, and those of `--group`."""
    features = examples.features
    if isinstance(features, pd.DataFrame):
        labellings = list(_copies_in_table(examples, identifiers))
    else:
        patterns = _patterns_of_matrix(features)
        labellings = [_true_copies(examples, patterns, least_matches=np.zeros(len(patterns)))]
    groups = _merge(labellings)
    n_copies = len(groups) - len(np.unique(groups))
    if examples.groups is not None:
        return Relations(_merge([groups, examples.groups]), n_copies=n_copies)
    if not n_copies or _is_too_large(groups):
        return Relations()
    return Relations(groups, n_copies=n_copies)


def join_identifiers(
    examples: TableExamples, copies: Relations, identifiers: list[str]
) -> Relations:
    """Also join the rows of each identifier, unless that chains too many rows together.

    In a table of customers and the products that they bought, the two together link every row.
    """
    relations = copies
    for name in identifiers:
        groups = _codes_of_identifier(examples, name)
        if relations.groups is not None:
            groups = _merge([relations.groups, groups])
        if not _is_too_large(groups):
            relations = Relations(groups, (*relations.identifiers, name), copies.n_copies)
    return relations


def find_identifiers(examples: TableExamples) -> list[str]:
    """The columns that name an individual who has several rows, the surest first."""
    if examples.cells is None:
        return []
    found = [name for name in examples.roles if _is_repeating_identifier(examples, name)]
    return sorted(found, key=lambda name: not names_individuals(name))


def names_individuals(name: Hashable) -> bool:
    return _NAME_OF_INDIVIDUALS.fullmatch(words_of_name(name)) is not None


def _is_repeating_identifier(examples: TableExamples, name: str) -> bool:
    spelt_name = words_of_name(name)
    role = natural_role(examples, name)
    if role is None or role.could_be == "date" or names_a_category(name):
        return False
    values = _filled_values(examples, name, role)
    distinct = pd.unique(values)
    if not _LEAST_IDENTIFIERS <= len(distinct) < len(values):
        return False
    if examples.task == "classification" and len(distinct) < 2 * len(pd.unique(examples.y)):
        return False  # Holding out one value would hold out a whole class.
    if role.kind == "left out":
        return role.could_be is None or names_individuals(name)
    if examples.task == "anomaly":
        return False  # An unseen user or device is what the detector should find.

    if names_individuals(name):
        # A column such as "subject" or "account" may also hold a few ordinary words.
        has_key = re.search(rf"{KEY_WORD}$", spelt_name) is not None
        are_codes = all(re.search(r"\d", str(value)) for value in distinct)
        if has_key or len(distinct) > (FEW if are_codes else MANY_CODES):
            return True
    if len(distinct) <= FEW or len(values) < 2 * len(distinct):
        return False
    looks_like_key = role.kind == "category" and (
        _NAME_OF_KEY.fullmatch(spelt_name) is not None or _are_numbered_codes(distinct)
    )
    return _behaves_as_identifier(examples, name, looks_like_key)


def _filled_values(examples: TableExamples, name: str, role: Role) -> np.ndarray:
    """The cells that have a value. Fractions identify nobody, so such a column gives none."""
    assert examples.cells is not None
    if role.kind == "number":
        numbers = examples.cells.try_numbers(name).values
        numbers = numbers[np.isfinite(numbers)]
        return numbers if (numbers == np.round(numbers)).all() else numbers[:0]
    words = examples.cells.words(name)
    return words[words != ""]


def _are_numbered_codes(distinct: np.ndarray) -> bool:
    """Whether the values are one prefix with a number after it, as in P001 and P002."""
    matches = [_NUMBERED_CODE.fullmatch(value) for value in distinct]
    return all(matches) and len({match[1] for match in matches if match}) == 1


def _behaves_as_identifier(examples: TableExamples, name: str, looks_like_key: bool) -> bool:
    """Whether the rows of one value are nearly the same row, in the target and in the features."""
    features = examples.features
    is_number = name in features and features[name].dtype == float
    values = features[name].to_numpy() if is_number else _codes_of_identifier(examples, name)
    codes = np.unique(values, return_inverse=True)[1]
    target = examples.y if examples.task == "regression" else pd.factorize(examples.y)[0]
    target_share = _share_explained(codes, target)
    if looks_like_key and target_share > 0.95:
        return True
    if target_share < 0.5:
        return False
    others = features.drop(columns=name, errors="ignore").select_dtypes(float).to_numpy()
    others = others[:, :_MOST_COMPARED_COLUMNS]
    if others.shape[1] < 3:
        return False
    if np.quantile([_share_explained(codes, other) for other in others.T], 0.4) < 0.8:
        return False
    # Close values of a measurement have similar rows too, and close values of an identifier do not.
    runs_of_four = codes // 4
    return bool(np.median([_share_explained(runs_of_four, other) for other in others.T]) < 0.6)


def _share_explained(codes: Ints, values: np.ndarray) -> float:
    """1 if rows of equal code have equal values, and about 0 if the codes tell nothing."""
    is_known = ~np.isnan(values)
    codes = codes[is_known]
    values = values[is_known]
    counts = np.bincount(codes)
    degrees_of_freedom = len(values) - np.count_nonzero(counts)
    if degrees_of_freedom < 1 or np.ptp(values) == 0:
        return 0.0
    values = values / np.abs(values).max()
    means = np.bincount(codes, weights=values) / np.maximum(counts, 1)
    variance_within = np.square(values - means[codes]).sum() / degrees_of_freedom
    return float(1 - variance_within / values.var(ddof=1))


def _codes_of_identifier(examples: TableExamples, name: str) -> Ints:
    """A row stands alone if its cell is empty, or holds a filler such as 0 or "guest"."""
    assert examples.cells is not None
    words = examples.cells.words(name)
    codes = pd.factorize(words)[0]
    counts = np.bincount(codes)
    is_filler = (counts > len(codes) / 5) & (counts > 5 * np.median(counts))
    return _separated(codes, (words == "") | is_filler[codes])


def _separated(codes: Ints, stands_alone: np.ndarray) -> Ints:
    return np.where(stands_alone, len(codes) + np.arange(len(codes)), codes)


def _copies_in_table(examples: TableExamples, identifiers: list[str]) -> Iterator[Ints]:
    """A copy may have an identifier or a date of its own, so those do not have to agree."""
    features = examples.features
    plain = [name for name in required_columns(examples) or () if name not in identifiers]
    texts = [name for name in optional_columns(examples) if examples.roles[name].kind == "text"]
    yield _equal_rows(examples, features[plain + texts], _ODDS_OF_A_COPY)
    if plain and texts:
        yield _equal_rows(examples, features[plain], _ODDS_DESPITE_OTHER_TEXT)
    yield from _equal_texts(features)


def _equal_rows(examples: TableExamples, features: pd.DataFrame, odds: float) -> Ints:
    """Join the rows that are equal `odds` times as often as independent columns would make them."""
    n_rows = len(features)
    patterns = np.zeros(n_rows, dtype=np.int64)
    chance_of_match = np.ones(n_rows)
    for _, series in features.items():
        codes = pd.factorize(series, use_na_sentinel=False)[0]
        patterns = pd.factorize(patterns * n_rows + codes)[0]
        if patterns.max() == n_rows - 1:
            return patterns  # Every row already differs from every other.
        chance_of_match *= np.bincount(codes)[codes] / n_rows
    return _true_copies(examples, patterns, least_matches=odds * n_rows * chance_of_match)


def _patterns_of_matrix(matrix: Matrix) -> Ints:
    """Equal rows get equal codes."""
    code_of: dict[tuple[bytes, bytes], int] = {}
    patterns = np.empty(matrix.shape[0], dtype=np.int64)
    for row in range(matrix.shape[0]):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        key = (matrix.indices[span].tobytes(), matrix.data[span].tobytes())
        patterns[row] = code_of.setdefault(key, len(code_of))
    return patterns


def _true_copies(examples: TableExamples, patterns: Ints, least_matches: Floats) -> Ints:
    """Separate the equal rows that are no copies, because new rows will equal them just as often.

    `least_matches` is how many other rows must equal each row before chance is ruled out.
    """
    sizes = np.bincount(patterns)[patterns]
    is_common_case = sizes > max(_MOST_COPIES * len(patterns), 3)
    is_copy = (sizes - 1 > least_matches) & ~is_common_case
    if not is_copy.any():
        return np.arange(len(patterns))
    if examples.task == "regression":
        by_pattern = pd.Series(examples.y).groupby(patterns)
        spread = by_pattern.transform("max") - by_pattern.transform("min")
        has_one_target = spread.to_numpy() <= examples.y.std() / 2
    else:
        n_targets = pd.Series(examples.y).groupby(patterns).transform("nunique")
        has_one_target = n_targets.to_numpy() == 1
    if has_one_target[is_copy].mean() < 1 / 3:
        return np.arange(len(patterns))  # Equal rows with different targets are separate events.
    return _separated(patterns, ~is_copy)


def _equal_texts(features: pd.DataFrame) -> Iterator[Ints]:
    """A retweet is a copy, even if its author and its time are new."""
    for _, series in features.items():
        if isinstance(series.dtype, pd.StringDtype):
            codes = pd.factorize(series.str.lower())[0]
            is_short = series.str.len().to_numpy() < _LEAST_TEXT_LENGTH
            is_common_case = np.bincount(codes)[codes] > max(_MOST_COPIES * len(codes), 3)
            yield _separated(codes, is_short | is_common_case)


def _merge(labellings: list[Ints]) -> Ints:
    """The smallest groups such that rows of equal code, in any labelling, are in one group."""
    n_rows = len(labellings[0])
    first_rows = []
    for codes in labellings:
        _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
        first_rows.append(firsts[inverse])
    rows = np.tile(np.arange(n_rows), len(labellings))
    links = sparse.coo_array(
        (np.ones(len(rows)), (rows, np.concatenate(first_rows))), shape=(n_rows, n_rows)
    )
    return connected_components(links, directed=False)[1].astype(np.int64)


def _is_too_large(groups: Ints) -> bool:
    return bool(np.bincount(groups).max() > _LARGEST_GROUP * len(groups))
