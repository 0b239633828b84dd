"""The record of a batch's progress, from which `history_` is made."""

import numpy as np

from dualsvm._qp.problems import NU_MARGIN, Form
from dualsvm._qp.requests import (
    TRACED_GAIN,
    TRACED_PROBLEM,
    TRACED_STEPS,
    TRACED_VIOLATION,
    Round,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats, Floats2D, Ints1D, Writable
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


@compiled
def spread_seconds(lines: Writable[Floats2D], began: float, ended: float) -> None:
    """Turn the rising amounts of work in the seconds column into times from `began` to `ended`."""
    for line in lines:
        line[SECONDS] = began + (ended - began) * (line[SECONDS] / lines[-1, SECONDS])


@compiled
def finish_lines(
    lines: Writable[Floats2D], monitors: MonitorRecords, form: Form, is_wanted: Bools1D
) -> int:
    """Move the wanted problems' lines to the front, in the estimator's scale, and count them.

    `monitors` and `is_wanted` are (n_problems,).
    """
    n_kept = 0
    for k in range(len(lines)):
        p = int(lines[k, PROBLEM])
        if is_wanted[p]:
            unit = monitors[p].best.unit if monitors[p].best.unit > 0 else 1.0
            _copy_line(lines[k], lines[n_kept])
            lines[n_kept, DUAL] /= unit**2 if form.kind == NU_MARGIN else unit
            lines[n_kept, VIOLATION] /= unit
            n_kept += 1
    return n_kept


def joined_lines(pieces: list[Floats]) -> Floats:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def in_order(pieces: list[Floats]) -> Floats:
    """The lines by problem and then by step. A check replaces the round that led to it."""
    lines = joined_lines(pieces)
    order = np.lexsort((lines[:, STEPS], lines[:, PROBLEM]))
    ordered = np.empty(lines.shape)
    return ordered[: _copy_last_of_each_step(lines, order, ordered)].copy()


@compiled
def _copy_last_of_each_step(lines: Floats2D, order: Ints1D, out: Writable[Floats2D]) -> int:
    """Write the lines to `out` in this order, each over any before it of its problem and step.

    It returns how many lines `out` then has.
    """
    last = -1
    for k in order:
        line = lines[k]
        if last < 0 or line[PROBLEM] != out[last, PROBLEM] or line[STEPS] != out[last, STEPS]:
            last += 1
        _copy_line(line, out[last])
    return last + 1


@helper
def _copy_line(line: Floats, out: Floats) -> None:
    for column in range(HISTORY_COLUMNS):
        out[column] = line[column]
