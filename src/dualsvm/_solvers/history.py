"""The record of a batch's progress, from which `history_` is made."""

import numpy as np

from dualsvm._qp.requests import (
    TRACED_GAIN,
    TRACED_PROBLEM,
    TRACED_STEPS,
    TRACED_VIOLATION,
    Round,
)
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats2D, Ints1D, Writable
from dualsvm._solvers.stopping import MonitorRecords

# A history has these columns, and a line for each round, check and traced step of each problem.
PROBLEM = 0
STEPS = 1
SECONDS = 2
DUAL = 3
VIOLATION = 4
HISTORY_COLUMNS = 5


@compiled
def log_problems(
    indices: Ints1D, monitors: MonitorRecords, seconds: float, lines: Writable[Floats2D]
) -> None:
    """Write where these problems stand to `lines`, (len(indices), HISTORY_COLUMNS)."""
    for k, p in enumerate(indices):
        lines[k, PROBLEM] = p
        lines[k, STEPS] = monitors[p].steps
        lines[k, SECONDS] = seconds
        lines[k, DUAL] = monitors[p].dual
        lines[k, VIOLATION] = monitors[p].violation


@compiled
def log_traced_steps(
    round_: Round, monitors: MonitorRecords, began: float, ended: float, lines: Writable[Floats2D]
) -> None:
    """Move the round's trace to `lines`, (n_traced, HISTORY_COLUMNS), and empty it.

    The monitors must not have recorded the round yet. Steps are not timed, so they get even times
    from `began` to `ended`.
    """
    for k in range(round_.n_traced[0]):
        traced = round_.trace[k]
        p = int(traced[TRACED_PROBLEM])
        share_of_round = traced[TRACED_STEPS] / round_.progress[p].steps
        lines[k, PROBLEM] = p
        lines[k, STEPS] = monitors[p].steps + traced[TRACED_STEPS]
        lines[k, SECONDS] = began + (ended - began) * share_of_round
        lines[k, DUAL] = monitors[p].dual + traced[TRACED_GAIN]
        lines[k, VIOLATION] = traced[TRACED_VIOLATION]
    round_.n_traced[0] = 0


def in_order(pieces: list[Floats]) -> Floats:
    """The lines by problem and then by step. A check replaces the round that led to it."""
    lines = np.concatenate(pieces)
    lines = lines[np.lexsort((lines[:, STEPS], lines[:, PROBLEM]))]
    problems = lines[:, PROBLEM]
    steps = lines[:, STEPS]
    is_last = np.ones(len(lines), bool)
    is_last[:-1] = (problems[1:] != problems[:-1]) | (steps[1:] != steps[:-1])
    return lines[is_last]
