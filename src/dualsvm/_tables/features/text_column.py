"""A column of text, as TF-IDF weights of its words and pairs of words."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.columns.text import UNSPACED_SCRIPTS, WORD_MARKS, read_text
from dualsvm._tables.stored import Positive, StoredRecord

MAX_TERMS = 100_000
# A text that fills this many rows is a stock phrase. With fewer, the rows may be copies of one row.
_STOCK_PHRASE_ROWS = 5

# This pattern is a part of the file format.
_WORD = rf"[{UNSPACED_SCRIPTS}]|(?:[^\W{UNSPACED_SCRIPTS}]+|[{WORD_MARKS}])+"


def _term_counter(vocabulary: list[str] | None = None) -> CountVectorizer:
    return CountVectorizer(
        token_pattern=_WORD, ngram_range=(1, 2), vocabulary=vocabulary, dtype=np.float64
    )


def _tf_idf(counts: Matrix, idf: Floats) -> Matrix:
    """Each row gets length 1, or 0 if it has no term."""
    transformer = TfidfTransformer(sublinear_tf=True)
    transformer.idf_ = idf
    return sparse.csr_array(transformer.transform(counts.sorted_indices()))


class TextColumn(StoredRecord):
    kind: Literal["text"] = "text"
    name: str
    terms: Annotated[list[str], Field(min_length=1)]
    idf: list[Positive]

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if not len(set(self.terms)) == len(self.terms) == len(self.idf):
            raise ValueError("each term must be listed once, and have one idf")
        return self

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}: {term}" for term in self.terms]

    def read(self, cells: Cells, column: Hashable) -> Any:
        return read_text(cells, column)

    def encode(self, series: pd.Series) -> Matrix:
        counts = _term_counter(self.terms).transform(series.tolist())
        return _tf_idf(counts, np.array(self.idf))


class TermCounts:
    """The terms of a column's distinct texts, counted once and then shared by every fold."""

    def __init__(self, series: pd.Series) -> None:
        self._name = series.name
        self._text_of_row, distinct = pd.factorize(series)
        texts = distinct.tolist()
        counter = _term_counter()
        split_into_words = counter.build_tokenizer()
        if any(split_into_words(text) for text in texts):
            self._counts = sparse.csr_array(counter.fit_transform(texts))
            self._terms = counter.get_feature_names_out()
        else:
            self._counts = sparse.csr_array((len(texts), 0))
            self._terms = np.array([], dtype=object)

    def learn(self, train: Ints) -> tuple[TextColumn, Matrix]:
        """The vocabulary of the rows `train`, and every row of the column encoded by it."""
        rows_per_text = np.bincount(self._text_of_row[train], minlength=self._counts.shape[0])
        has_term = self._counts.sign()
        kept = self._shared_terms(rows_per_text, has_term)
        if not len(kept):
            # The empty term matches nothing, and gives the column the one feature that it needs.
            column = TextColumn(name=self._name, terms=[""], idf=[1.0])
            return column, sparse.csr_array((len(self._text_of_row), 1))
        rows_per_term = (rows_per_text @ has_term)[kept]
        idf = 1 + np.log((1 + len(train)) / (1 + rows_per_term))
        column = TextColumn(name=self._name, terms=self._terms[kept].tolist(), idf=idf.tolist())
        return column, _tf_idf(self._counts[:, kept], idf)[self._text_of_row]

    def _shared_terms(self, rows_per_text: Ints, has_term: Matrix) -> Ints:
        """The commonest of the terms that several rows have, in ascending order.

        A term of a single row may be somebody's name or secret, and would be saved with the model.
        """
        texts_per_term = (rows_per_text > 0).astype(float) @ has_term
        stock_phrases_per_term = (rows_per_text >= _STOCK_PHRASE_ROWS).astype(float) @ has_term
        shared = np.flatnonzero((texts_per_term >= 2) | (stock_phrases_per_term >= 1))
        occurrences = (rows_per_text @ self._counts)[shared]
        commonest = np.argsort(-occurrences, kind="stable")[:MAX_TERMS]
        return np.sort(shared[commonest])
