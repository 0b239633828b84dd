"""What the loop asks of each problem in a round, and what the round reports back."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime.types import ArrayOf

REQUEST = np.dtype(
    [
        ("goal", np.float64),  # a violation that need not be bettered
        ("max_steps", np.int64),
        ("rounds", np.int64),  # so far
        ("precise", np.bool_),  # float64 kernel values, and Newton steps where SMO zigzags
    ],
    align=True,
)
RequestRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(REQUEST, 1)]
PROGRESS = np.dtype(
    [
        ("steps", np.int64),
        ("gain", np.float64),  # the rise in the dual objective
        ("violation", np.float64),  # afterwards, among the active variables
        ("zigzagged", np.bool_),  # SMO ran out of steps
        ("curved_down", np.bool_),  # the kernel is not positive semidefinite
    ],
    align=True,
)
ProgressRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(PROGRESS, 1)]
