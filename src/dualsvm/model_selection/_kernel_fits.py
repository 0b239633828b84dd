"""The order in which the folds of kernel estimators are solved, so that they share the most.

Paths on the same rows form a *job*, which has one backend. Within it, paths with the same kernel
advance together: one call of the solver takes all of them from one C to the next. Small kernel
matrices are stacked, so that the paths of several kernels and jobs advance together too.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualsvm._backends.cpu.stacked import Stack
from dualsvm._kernels.cache import bytes_for_all
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.given import count_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.formulations import Examples
from dualsvm._problems.warm_start import rescaled
from dualsvm._qp.problems import Problems, joined
from dualsvm._qp.state import Settings
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats
from dualsvm.model_selection._candidates import Candidate, key_of
from dualsvm.model_selection._folds import (
    Advance,
    Fold,
    HeldOut,
    Path,
    changed,
    grouped,
    paths_of,
    portions,
)
from dualsvm.model_selection._kernel_solver import (
    BatchSolver,
    KernelSolver,
    PosedFold,
    may_have_several_optima,
    shortfalls_in,
    uses_gamma,
)

# Each row of each problem takes about this many bytes while its batch is posed and solved.
_BYTES_PER_ROW = 200
_FEWEST_ROWS_AT_ONCE = 1 << 14
_MOST_ROWS_AT_ONCE = 1 << 19
_MOST_ROWS_ON_GPU = 1 << 23
# A job may keep two whole kernel matrices, and needs room for its working sets beside them.
_MATRICES_PER_JOB = 3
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


def fit_kernel_folds(folds: Sequence[Fold], advance: Advance) -> list[HeldOut]:
    """Fit every candidate of every fold. A fit that fails is left out of the answer."""
    paths = [path for fold in folds for whole in paths_of(fold) for path in _walkable(whole)]
    jobs = list(grouped(paths, _job_key).values())
    started = time.perf_counter()
    ways = _ways_to_run(jobs)
    if ways == 1:
        return _run_jobs(jobs, advance, started)
    pool = ThreadPool(thread_count(paths[0].estimator.n_jobs))
    # Small jobs stay together, so that they can be stacked.
    n_shares = ways if all(_count_rows(job) <= SMALL for job in jobs) else len(jobs)
    found: list[list[HeldOut]] = [[] for _ in range(n_shares)]

    def run_beside_others(share: int) -> None:
        found[share] = _run_jobs(jobs[share::n_shares], advance, started, pool.split(ways), ways)

    with suppress(CancelledError):  # A fit that fails may cancel the pool.
        pool.map(run_beside_others, range(n_shares))
    return [held for own in found for held in own]


def _count_rows(job: list[Path]) -> int:
    return count_rows(job[0].fold.dataset.X)


def _walkable(path: Path) -> list[Path]:
    """The path, or each of its candidates alone where one should not start from another."""
    estimator = path.estimator
    if may_have_several_optima(estimator):
        # Only the same rows and the same start lead to the optimum that a separate fit finds.
        if path.fold.has_repeats:
            return []
    elif estimator.max_iter == -1 and estimator.device == "cpu":
        return [path]
    # Under max_iter, a head start would flatter the score. A GPU gains more from a large batch.
    return [Path(path.fold, [candidate]) for candidate in path.candidates]


def _job_key(path: Path) -> Hashable:
    names = ("kernel", "device", "n_jobs", "cache_size")
    parameters = {name: getattr(path.estimator, name) for name in names}
    return path.fold.dataset, type(path.estimator), key_of(parameters)


def _ways_to_run(jobs: list[list[Path]]) -> int:
    """How many jobs to run side by side. A thread for each beats all threads on one small job."""
    ways = len(jobs)
    if len({job[0].fold.dataset for job in jobs}) < max(2, len(jobs)):
        return 1
    for job in jobs:
        estimator = job[0].estimator
        if callable(estimator.kernel) or estimator.device != "cpu":
            return 1  # The user's function may not be thread-safe.
        needed = _MATRICES_PER_JOB * bytes_for_all(_count_rows(job))
        affordable = cache_bytes(estimator.cache_size) // needed
        ways = min(ways, thread_count(estimator.n_jobs), affordable)
    return max(1, ways)


def _run_jobs(
    jobs: list[list[Path]],
    advance: Advance,
    started: float,
    pool: ThreadPool | None = None,
    ways: int = 1,
) -> list[HeldOut]:
    """Run these jobs in turn, with `pool` and with one part in `ways` of the memory."""
    walker = _Walker(advance)
    walker.allow_stacking(jobs, ways)
    for paths in jobs:
        estimator = paths[0].estimator
        if ways > 1:
            megabytes = cache_bytes(estimator.cache_size) / 2**20
            estimator = changed(estimator, cache_size=megabytes / ways)
        tests = {id(path.fold.test): path.fold.test for path in paths}
        try:
            solver = KernelSolver(
                paths[0].fold.dataset,
                estimator,
                tests=list(tests.values()),
                n_fits=sum(len(path.candidates) * len(path.fold.train) for path in paths),
                n_kernels=len(set(map(_kernel_key, paths))),
                started=started,
                pool=pool,
            )
        except (TypeError, ValueError):
            continue
        walker.run(solver, paths)
    walker.empty_stack()
    return walker.found


def _kernel_key(path: Path) -> Hashable:
    """Equal for paths that will turn out to have the same kernel."""
    estimator = path.estimator
    if not uses_gamma(estimator):
        return None
    own_rows = id(path.fold.test) if estimator.gamma == "scale" else None
    return estimator.gamma, estimator.degree, estimator.coef0, own_rows


def solve_paths(
    solver: KernelSolver, paths: list[Path], advance: Advance, start: Start | None = None
) -> list[HeldOut]:
    """`start` may give the problems of each path's first candidate a start."""
    walker = _Walker(advance, start)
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


class _Walker:
    """Takes paths up through their values of C, and collects the answers in `found`."""

    def __init__(self, advance: Advance, start: Start | None = None) -> None:
        self.found: list[HeldOut] = []
        self._advance = advance
        self._start = start
        self._stack: Stack | None = None
        self._stacked: list[_PosedPath] = []
        # The latest solution at the lowest C, by its folds and that C. The next gamma starts there.
        self._first_solution: dict[Hashable, Floats] = {}

    def allow_stacking(self, jobs: list[list[Path]], ways: int) -> None:
        """Set a stack aside, if the jobs have several small matrices and the memory allows."""
        small = [job for job in jobs if _count_rows(job) <= SMALL]
        sizes = [_count_rows(job) for job in small for _ in set(map(_kernel_key, job))]
        if len(sizes) > 1:
            memory = min(cache_bytes(job[0].estimator.cache_size) for job in small) // ways
            n_rows = min(sum(sizes), _STACKED_ROWS, memory // (2 * 8 * SMALL))
            self._stack = Stack(n_rows, max(sizes)) if n_rows >= max(sizes) else None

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
        posed_before: dict[Hashable, Problems] = {}  # In a stack, several gammas have the same.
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
) -> HeldOut:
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
    return HeldOut(posed.fold, candidate, posed.classes, responses, seconds, shortfalls)
