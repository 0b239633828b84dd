"""Reading a column of free text, and the scripts whose words need a rule of their own."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from dualsvm._tables.columns.cells import Cells
from dualsvm._tables.types import TEXT

# These patterns are a part of the file format. Thai, Lao, Burmese, Khmer, kana and Han put no
# spaces between words, so each character counts as one. `\w` lacks the marks within the words of
# some other scripts.
UNSPACED_SCRIPTS = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
WORD_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"


def read_text(cells: Cells, column: Hashable) -> Any:
    return pd.array(cells.spellings(column), dtype=TEXT)
