"""Types that the readers of files, of columns and of features share."""

from typing import TypeAlias

import pandas as pd

from dualsvm._runtime.types import Matrix

TEXT = "string[pyarrow]"  # This is the dtype of a column of text.
Features: TypeAlias = pd.DataFrame | Matrix
