"""The columns of `diagnose`, which kernel and linear models share.

`bound` comes from a row's multiplier and `position` from its margin. Neither implies the other: a
row may be on the margin with its multiplier at 0, or at its upper bound.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime.types import Floats, Ints

_BOUNDS = np.array(["zero", "free", "upper"], dtype=object)
_POSITIONS = np.array(["beyond", "on", "inside", "misclassified"], dtype=object)
_ZERO, _FREE, _UPPER = range(3)
_BEYOND, _ON, _INSIDE, _MISCLASSIFIED = range(4)


def standing_columns(
    *,
    rows: Ints,
    alpha: Floats,
    slack_multipliers: Floats,
    is_upper: NDArray[np.bool_],
    margins: Floats,
    tolerance: Floats | float,
    is_misclassified: NDArray[np.bool_] | None,
) -> dict[str, Any]:
    """The table's columns, from arrays of one shape with an entry for each multiplier.

    A classifier's margins should reach 1. Other models pass None for `is_misclassified`: their
    margins should reach 0, which is the boundary itself, so no row can be inside the margin.
    A row counts as on the margin if it is within `tolerance` of it.
    """
    if is_misclassified is None:
        level = 0.0
        positions = np.full(margins.shape, _MISCLASSIFIED)
    else:
        level = 1.0
        positions = np.full(margins.shape, _INSIDE)
    shortfalls = level - margins
    positions[shortfalls <= tolerance] = _ON
    positions[shortfalls < -tolerance] = _BEYOND
    if is_misclassified is not None:
        positions[is_misclassified] = _MISCLASSIFIED
    bounds = np.select([is_upper, alpha != 0], [_UPPER, _FREE], _ZERO)
    return {
        "row": rows,
        "alpha": alpha,
        "slack_multiplier": np.where(is_upper, 0.0, slack_multipliers),
        "functional_margin": margins,
        "slack": np.maximum(shortfalls, 0),
        "bound": _BOUNDS[bounds],
        "position": _POSITIONS[positions],
    }
