"""Taking the paths of kernel estimators up through their values of C.

Paths with the same kernel advance together: one call of the solver takes all of them from one C
to the next. Small kernel matrices are stacked, so that the paths of several kernels do so too.
"""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualsvm._backends.cpu.stacked import Stack
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.formulations import Examples
from dualsvm._problems.warm_start import rescaled
from dualsvm._qp.problems import Problems, joined
from dualsvm._qp.state import Settings
from dualsvm._runtime.machine import cache_bytes
from dualsvm._runtime.types import Floats
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._folds import (
    Advance,
    FoldAnswers,
    Path,
    grouped,
    portions,
)
from dualsvm.model_selection._kernel_solver import (
    BatchSolver,
    KernelSolver,
    PosedFold,
    shortfalls_in,
)

# Each row of each problem takes about this many bytes while its batch is posed and solved.
_BYTES_PER_ROW = 200
_FEWEST_ROWS_AT_ONCE = 1 << 14
_MOST_ROWS_AT_ONCE = 1 << 19
_MOST_ROWS_ON_GPU = 1 << 23
# A stack of small matrices has at most this many rows, which is 32 MB. Paths whose problems have
# this many rows between them make a large enough batch without one.
_STACKED_ROWS = 1 << 13

Start = Callable[[Problems], Problems]


class _PosedPath(NamedTuple):
    path: Path
    posed: PosedFold
    kernel: Kernel
    settings: Settings
    examples: Examples | None = None  # They are known once the kernel is in use.
    first_row: int = 0  # In a stack, this is the number of its dataset's first row.


def rows_at_once(estimator: Any) -> int:
    """How many rows the problems of one call of the solver may have between them."""
    if getattr(estimator, "device", "cpu") != "cpu":
        return _MOST_ROWS_ON_GPU
    affordable = cache_bytes(getattr(estimator, "cache_size", "auto")) // (4 * _BYTES_PER_ROW)
    return int(np.clip(affordable, _FEWEST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE))


def solve_paths(
    solver: KernelSolver, paths: list[Path], advance: Advance, start: Start | None = None
) -> list[FoldAnswers]:
    """`start` may give the problems of each path's first candidate a start."""
    walker = Walker(advance, start)
    walker.run(solver, paths)
    return walker.found


def _posed(solver: KernelSolver, paths: list[Path]) -> list[_PosedPath]:
    posed_paths = []
    for related in grouped(paths, lambda path: (path.fold, path.candidates[0].family)).values():
        with suppress(ValueError):
            posed = PosedFold(related[0].estimator, related[0].fold)
            settings = solver.settings_of(related[0].estimator, related[0].fold)
            for path in related:
                kernel = solver.kernel_of(path.estimator, posed)
                posed_paths.append(_PosedPath(path, posed, kernel, settings))
    return posed_paths


def _batch_key(each: _PosedPath) -> Hashable:
    candidates = each.path.candidates
    return candidates[0].family, each.settings, len(candidates)


class Walker:
    """Takes paths up through their values of C, and collects the answers in `found`."""

    def __init__(self, advance: Advance, start: Start | None = None) -> None:
        self.found: list[FoldAnswers] = []
        self._advance = advance
        self._start = start
        self._stack: Stack | None = None
        self._stacked: list[_PosedPath] = []
        # The latest solution at the lowest C, by its folds and that C. The next gamma starts there.
        self._first_solution: dict[Hashable, Floats] = {}

    def allow_stacking(self, sizes: list[int], memory: int) -> None:
        """Set a stack aside for small matrices of so many rows each, in half of `memory` bytes."""
        n_rows = min(sum(sizes), _STACKED_ROWS, memory // (2 * 8 * SMALL))
        if len(sizes) > 1 and n_rows >= max(sizes):
            self._stack = Stack(n_rows, max(sizes))

    def run(self, solver: KernelSolver, paths: list[Path]) -> None:
        """Some of the paths may be left waiting in the stack."""
        for kernel, alike in grouped(_posed(solver, paths), lambda each: each.kernel).items():
            try:
                solver.use(kernel, alike[0].path.estimator)
                ready = [
                    each._replace(examples=each.posed.examples(each.path.estimator, solver.backend))
                    for each in alike
                ]
            except Exception:  # The user's kernel function may raise anything.
                continue
            is_few = sum(each.posed.size for each in ready) < _STACKED_ROWS
            is_limited = any(each.settings.is_limited for each in ready)
            if self._stack and is_few and not is_limited and Stack.takes(solver.backend):
                if not self._stack.has_room_for(solver.backend):
                    self.empty_stack()
                first_row = self._stack.add(solver.backend)
                self._stacked += [each._replace(first_row=first_row) for each in ready]
            else:
                self._solve(solver, ready)

    def empty_stack(self) -> None:
        if not (self._stack and self._stacked):
            return
        n_before = len(self.found)
        self._solve(BatchSolver(self._stack.emptied()), self._stacked)
        self._stacked = []
        # Some remedies for a stalled fit need its rows, so it is left to an ordinary fit.
        self.found[n_before:] = [held for held in self.found[n_before:] if not held.shortfalls]

    def _solve(self, solver: BatchSolver, paths: list[_PosedPath]) -> None:
        at_once = rows_at_once(paths[0].path.estimator)
        for alike in grouped(paths, _batch_key).values():
            for batch in portions(alike, lambda each: each.posed.size, at_once):
                # An error on one thread cancels the pool, and with it the batches that follow.
                with suppress(ValueError, CancelledError):
                    self._walk(solver, batch)

    def _walk(self, solver: BatchSolver, batch: list[_PosedPath]) -> None:
        folds = [each.posed for each in batch]
        asked = [each.posed.fold.asked + each.first_row for each in batch]
        n_problems = [posed.n_problems for posed in folds]
        n_steps = len(batch[0].path.candidates)
        costs = np.array([[candidate.cost for candidate in each.path.candidates] for each in batch])
        start_key = (*folds, *costs[:, 0])
        beta = self._first_solution.pop(start_key, None)
        for step in range(n_steps):
            started = time.perf_counter()
            problems = self._problems(batch, step)
            if beta is not None:
                with np.errstate(invalid="ignore"):  # Both values of C may be infinite.
                    ratios = (costs[:, step] / costs[:, max(0, step - 1)]).repeat(n_problems)
                problems = problems.starting_at(rescaled(problems, problems.by_row(beta), ratios))
            solutions = solver.solve(problems, batch[0].settings)
            beta = solutions.beta
            if step == 0 and n_steps > 1:
                self._first_solution = {start_key: beta}
            values = solver.values(folds, asked, problems, solutions)
            seconds = (time.perf_counter() - started) / len(problems)
            first = 0
            for each, own_values in zip(batch, values, strict=True):
                results = solutions.results[first : first + each.posed.n_problems]
                first += each.posed.n_problems
                candidate = each.path.candidates[step]
                self.found.append(_held_out(each.posed, candidate, own_values, results, seconds))
            self._advance(sum(len(posed.fold.train) for posed in folds))

    def _problems(self, batch: list[_PosedPath], step: int) -> Problems:
        """The problems of each path's candidate number `step`, end to end."""
        posed_before: dict[Hashable, Problems] = {}  # Paths that differ only in gamma share one.
        parts = []
        for each in batch:
            candidate = each.path.candidates[step]
            key = (id(each.examples), candidate.cost)
            if key not in posed_before:
                assert each.examples is not None
                posed_before[key] = each.posed.problems(candidate.final, each.examples)
            part = posed_before[key]
            parts.append(self._start(part) if self._start and step == 0 else part)
        problems = joined(parts)
        first_rows = np.array([each.first_row for each in batch])
        if not first_rows.any():
            return problems
        return replace(
            problems, rows=problems.rows + first_rows.repeat([len(part.rows) for part in parts])
        )


def _held_out(
    posed: PosedFold, candidate: Candidate, values: Floats, results: Any, seconds_each: float
) -> FoldAnswers:
    n_replicas, n_asked, n_functions = values.shape
    values = values.reshape(-1, n_functions)
    readers = {"predict": posed.answers.predictions, "decision_function": posed.answers.decisions}
    responses = {}
    for method in posed.fold.methods:
        response = readers[method](values)
        responses[method] = response.reshape(n_replicas, n_asked, *response.shape[1:])
    shortfalls = []
    if results["status"].any():
        shortfalls = shortfalls_in(candidate.final, results, n_functions)
    seconds = seconds_each * len(results)
    return FoldAnswers(posed.fold, candidate, posed.classes, responses, seconds, shortfalls)
