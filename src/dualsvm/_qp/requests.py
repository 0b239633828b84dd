"""What the loop requests of each problem in a round, and what the round reports back."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime.types import ArrayOf, Floats2D, Ints1D, Writable

REQUEST = np.dtype(
    [
        ("goal", np.float64),  # The round may stop once the violation is this small.
        ("max_steps", np.int64),  # What is left of `max_iter`.
        ("rounds", np.int64),  # How many rounds the problem has had.
        ("precise", np.bool_),  # Use float64 kernel values, and Newton steps where SMO zigzags.
    ],
    align=True,
)
RequestRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(REQUEST, 1)]

# These numbers come from the working gradient, so only a check can confirm them.
PROGRESS = np.dtype(
    [
        ("steps", np.int64),
        ("gain", np.float64),  # The rise in the dual objective.
        ("violation", np.float64),  # After the round, among the active variables.
        ("zigzagged", np.bool_),  # SMO ran out of steps.
        ("curved_down", np.bool_),  # A step showed that the kernel is not positive semidefinite.
    ],
    align=True,
)
ProgressRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(PROGRESS, 1)]

MOST_TRACED_VARIABLES = 64  # The history of a working set up to this size shows every step.
MOST_TRACED_STEPS = 1024  # One round of such a set never takes more.

# The columns of `Round.trace`: a step's problem, and where its round stood before that step.
TRACED_PROBLEM = 0
TRACED_STEPS = 1
TRACED_GAIN = 2
TRACED_VIOLATION = 3
TRACE_COLUMNS = 4


class Round(NamedTuple):
    """The current round of a batch."""

    requests: Writable[RequestRecords]  # (n_problems,)
    progress: Writable[ProgressRecords]  # (n_problems,)
    # The history of a tiny problem shows every step. Steps that do not fit here are left out.
    trace: Writable[Floats2D]  # (capacity, TRACE_COLUMNS)
    n_traced: Writable[Ints1D]  # (1,)

    @classmethod
    def blank(cls, n_problems: int, trace_capacity: int = 0) -> "Round":
        return cls(
            requests=np.zeros(n_problems, REQUEST),
            progress=np.zeros(n_problems, PROGRESS),
            trace=np.empty((trace_capacity, TRACE_COLUMNS)),
            n_traced=np.zeros(1, np.int64),
        )
