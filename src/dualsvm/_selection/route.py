"""Whether a search should keep kernel lines, or leave each problem to the usual backend.

Kept lines are read for every row in float64. The usual backend computes values in float32 and
sets settled rows aside, which is quicker unless values are dear or are used many times.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._selection.fold import Data

# Rows of one problem: lines always pay below the first, and cheap ones may up to the second.
_SMALL, _MODERATE = 640, 5000
# Features, with a sparse entry counting twice. A linear kernel has methods of its own.
_DEAR, _DEAR_IF_LINEAR = 36, 128
_FEW_USES, _MANY_USES, _MANY_SPLITS = 3, 10, 50


class Workload(NamedTuple):
    n_splits: int
    n_costs: int
    gammas: Sequence[Any]


def uses_gamma(estimator: Any) -> bool:
    return estimator.kernel in ("rbf", "poly", "sigmoid")


def lines_pay(data: Data, workload: Workload) -> bool:
    n_splits, n_costs, gammas = workload
    is_linear = data.estimator.kernel == "linear"
    size = len(data.y) * (1 if data.classes is None else 2 / len(data.classes))
    has_own_kernels = uses_gamma(data.estimator) and all(gamma == "scale" for gamma in gammas)
    uses = n_costs * (1 if has_own_kernels else n_splits)
    if size <= _SMALL or (n_splits >= _MANY_SPLITS and not has_own_kernels):
        return True
    if _features(data) > (_DEAR_IF_LINEAR if is_linear else _DEAR):
        return uses >= _FEW_USES or n_splits * len(gammas) >= _MANY_USES
    return uses >= _MANY_USES and size <= _MODERATE and not is_linear


def _features(data: Data) -> float:
    if callable(data.estimator.kernel):
        return np.inf
    if data.estimator.kernel == "precomputed":
        return 0
    sample = data.X[:: 1 + len(data.y) // 256]
    entries = sample.nnz if sp.issparse(sample) else np.count_nonzero(sample)
    return float(min(sample.shape[1], 2 * entries / sample.shape[0]))
