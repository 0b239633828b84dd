"""A column of text, as TF-IDF weights of its words and pairs of words."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from sklearn.feature_extraction.text import TfidfVectorizer

from dualsvm._runtime.types import Matrix
from dualsvm._tables.columns.cells import TEXT, Cells
from dualsvm._tables.stored import Positive, Stored

MAX_TERMS = 100_000
# These are a part of the file format. Thai, Lao, Burmese, Khmer, kana and Han put no spaces between
# words, so each character counts as one. `\w` lacks the marks within words of other scripts.
UNSPACED_SCRIPTS = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_WORD = rf"[{UNSPACED_SCRIPTS}]|(?:[^\W{UNSPACED_SCRIPTS}]+|[{_MARKS}])+"


def read_text(cells: Cells, column: Hashable) -> Any:
    return pd.array(cells.spellings(column), dtype=TEXT)


def _vectorizer(**settings: Any) -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=_WORD, ngram_range=(1, 2), sublinear_tf=True, **settings)


class TextColumn(Stored):
    kind: Literal["text"] = "text"
    name: str
    terms: Annotated[list[str], Field(min_length=1)]
    idf: list[Positive]

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if not len(set(self.terms)) == len(self.terms) == len(self.idf):
            raise ValueError("each term must be listed once, and have one idf")
        return self

    @classmethod
    def learn(cls, series: pd.Series) -> Self:
        texts, vectorizer = series.tolist(), _vectorizer(max_features=MAX_TERMS)
        if not any(map(vectorizer.build_tokenizer(), texts)):  # as may happen in one fold
            return cls(name=series.name, terms=[""], idf=[1.0])
        terms = vectorizer.fit(texts).get_feature_names_out()
        return cls(name=series.name, terms=terms.tolist(), idf=vectorizer.idf_.tolist())

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}: {term}" for term in self.terms]

    def read(self, cells: Cells, column: Hashable) -> Any:
        return read_text(cells, column)

    def encode(self, series: pd.Series) -> Matrix:
        """Each row has length 1, or 0 if it has no known word."""
        vectorizer = _vectorizer(vocabulary=self.terms)
        vectorizer.idf_ = np.array(self.idf)
        return vectorizer.transform(series.tolist())
