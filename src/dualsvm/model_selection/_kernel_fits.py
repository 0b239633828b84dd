"""The order in which the folds of kernel estimators are solved, so that they share the most.

Paths on the same rows form a *job*, which has one backend. Within it, paths with the same kernel
advance together: one call of the solver takes all of them from one C to the next.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dualsvm._kernels.cache import bytes_for_all
from dualsvm._kernels.given import count_rows
from dualsvm._kernels.kernel import Kernel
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

Start = Callable[[Problems], Problems]


class _PosedPath(NamedTuple):
    path: Path
    posed: PosedFold
    kernel: Kernel
    settings: Settings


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
    ways = _ways_to_run(jobs)
    if ways == 1:
        return [held for job in jobs for held in _run_job(job, advance)]
    pool = ThreadPool(thread_count(paths[0].estimator.n_jobs))

    found: list[list[HeldOut]] = [[] for _ in jobs]

    def run_beside_others(number: int) -> None:
        found[number] = _run_job(jobs[number], advance, pool.split(ways), ways)

    with suppress(CancelledError):  # A fit that fails may cancel the pool.
        pool.map(run_beside_others, range(len(jobs)))
    return [held for own in found for held in own]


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
        needed = _MATRICES_PER_JOB * bytes_for_all(count_rows(job[0].fold.dataset.X))
        affordable = cache_bytes(estimator.cache_size) // needed
        ways = min(ways, thread_count(estimator.n_jobs), affordable)
    return max(1, ways)


def _run_job(
    paths: list[Path], advance: Advance, pool: ThreadPool | None = None, ways: int = 1
) -> list[HeldOut]:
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
            started=time.perf_counter(),
            pool=pool,
        )
    except (TypeError, ValueError):
        return []
    return solve_paths(solver, paths, advance)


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
    found: list[HeldOut] = []
    first_solutions: dict[Hashable, Floats] = {}
    for kernel, same_kernel in grouped(_posed(solver, paths), lambda each: each.kernel).items():
        estimator = same_kernel[0].path.estimator
        try:
            solver.use(kernel, estimator)
        except Exception:  # The user's kernel function may raise anything.
            continue
        for alike in grouped(same_kernel, _batch_key).values():
            for batch in portions(alike, lambda each: each.posed.size, rows_at_once(estimator)):
                # An error on one thread cancels the pool, and with it the batches that follow.
                with suppress(ValueError, CancelledError):
                    _walk(solver, batch, start, first_solutions, found, advance)
    return found


def _posed(solver: KernelSolver, paths: list[Path]) -> list[_PosedPath]:
    posed_paths = []
    for related in grouped(paths, lambda path: (path.fold, path.candidates[0].family)).values():
        with suppress(ValueError):
            posed = PosedFold(related[0].estimator, related[0].fold)
            settings = solver.settings_of(related[0].estimator)
            for path in related:
                kernel = solver.kernel_of(path.estimator, posed)
                posed_paths.append(_PosedPath(path, posed, kernel, settings))
    return posed_paths


def _batch_key(each: _PosedPath) -> Hashable:
    candidates = each.path.candidates
    return candidates[0].family, each.settings, len(candidates)


def _walk(
    solver: KernelSolver,
    batch: list[_PosedPath],
    start: Start | None,
    first_solutions: dict[Hashable, Floats],
    found: list[HeldOut],
    advance: Advance,
) -> None:
    """Take these paths up through their values of C, and add the answers to `found`.

    `first_solutions` keeps the latest solution at the lowest C, where the next gamma starts.
    """
    folds = [each.posed for each in batch]
    examples = [each.posed.examples(each.path.estimator, solver.backend) for each in batch]
    n_problems = [posed.n_problems for posed in folds]
    n_steps = len(batch[0].path.candidates)
    costs = np.array([[candidate.cost for candidate in each.path.candidates] for each in batch])
    batch_key = (*folds, *costs[:, 0])
    beta = first_solutions.pop(batch_key, None)
    for step in range(n_steps):
        started = time.perf_counter()
        candidates = [each.path.candidates[step] for each in batch]
        parts = [
            posed.problems(candidate.final, own)
            for posed, candidate, own in zip(folds, candidates, examples, strict=True)
        ]
        problems = joined(parts if start is None or step > 0 else list(map(start, parts)))
        if beta is not None:
            with np.errstate(invalid="ignore"):  # Both values of C may be infinite.
                ratios = (costs[:, step] / costs[:, max(0, step - 1)]).repeat(n_problems)
            problems = problems.starting_at(rescaled(problems, problems.by_row(beta), ratios))
        solutions = solver.solve(problems, batch[0].settings)
        beta = solutions.beta
        if step == 0 and n_steps > 1:
            first_solutions.clear()
            first_solutions[batch_key] = beta
        values = solver.values(folds, problems, solutions)
        seconds = (time.perf_counter() - started) / len(problems)
        first = 0
        for posed, candidate, own_values in zip(folds, candidates, values, strict=True):
            results = solutions.results[first : first + posed.n_problems]
            first += posed.n_problems
            found.append(_held_out(posed, candidate, own_values, results, seconds))
        advance(sum(len(posed.fold.train) for posed in folds))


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
