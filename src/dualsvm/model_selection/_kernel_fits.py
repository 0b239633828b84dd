"""How the folds of kernel estimators are divided into jobs, and the jobs among the threads.

A *job* has the paths that are on the same rows, and one backend for them all.
"""

import time
from collections.abc import Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from dualsvm._estimators.inputs import shape_of
from dualsvm._kernels.costs import EXPENSIVE, OUTER_FUNCTION_COST, SMALL
from dualsvm._kernels.given import count_rows
from dualsvm._kernels.stored import bytes_for_all
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm.model_selection._candidates import key_of
from dualsvm.model_selection._folds import (
    Advance,
    Fold,
    FoldAnswers,
    Path,
    changed,
    grouped,
    paths_of,
)
from dualsvm.model_selection._kernel_solver import (
    KernelSolver,
    may_have_several_optima,
    uses_gamma,
)
from dualsvm.model_selection._walk import Walker

# A job may keep two whole kernel matrices, and needs room for its working sets beside them.
_MATRICES_PER_JOB = 3


def fit_kernel_folds(folds: Sequence[Fold], advance: Advance) -> list[FoldAnswers]:
    """Fit every candidate of every fold. A fit that fails is left out of the answer."""
    paths = [path for fold in folds for whole in paths_of(fold) for path in _walkable(whole)]
    jobs = [part for job in grouped(paths, _job_key).values() for part in _divided(job)]
    started = time.perf_counter()
    ways = _ways_to_run(jobs)
    if ways == 1:
        return _run_jobs(jobs, advance, started)
    pool = ThreadPool(thread_count(paths[0].estimator.n_jobs))
    # Small jobs stay together, so that they can be stacked.
    n_shares = ways if all(_count_rows(job) <= SMALL for job in jobs) else len(jobs)
    found: list[list[FoldAnswers]] = [[] for _ in range(n_shares)]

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


def _job_key(path: Path) -> tuple[object, ...]:
    names = ("kernel", "device", "n_jobs", "cache_size")
    parameters = {name: getattr(path.estimator, name) for name in names}
    return path.fold.dataset, type(path.estimator), key_of(parameters)


def _problems_at_once(job: list[Path]) -> float:
    """About how many problems each call of the solver would have."""
    classes = job[0].fold.dataset.classes
    n_classes = 2 if classes is None else int(classes.max()) + 1
    n_fits = sum(len(path.fold.train) for path in job)
    return n_fits * n_classes * (n_classes - 1) / 2 / len(set(map(_kernel_key, job)))


def _divided(job: list[Path]) -> list[list[Path]]:
    """A job for each kernel, if each has one problem at a time and they have nothing to share."""
    # With more features, every gamma would read one cache of inner products.
    is_cheap = OUTER_FUNCTION_COST + shape_of(job[0].fold.dataset.X)[1] < EXPENSIVE
    if _count_rows(job) <= SMALL or not is_cheap or _problems_at_once(job) > 1:
        return [job]
    return list(grouped(job, _kernel_key).values())


def _ways_to_run(jobs: list[list[Path]]) -> int:
    """How many jobs to run side by side, if they cannot keep all the threads busy one at a time."""
    ways = len(jobs)
    for job in jobs:
        estimator = job[0].estimator
        n_threads = thread_count(estimator.n_jobs)
        if callable(estimator.kernel) or estimator.device != "cpu":
            return 1  # The user's function may not be thread-safe.
        has_many_problems = _problems_at_once(job) >= 2 * n_threads
        has_replicas = any(len(path.fold.train) > 1 for path in job)
        if has_many_problems and (has_replicas or _count_rows(job) > SMALL):
            return 1
        needed = _MATRICES_PER_JOB * bytes_for_all(_count_rows(job))
        ways = min(ways, n_threads, cache_bytes(estimator.cache_size) // needed)
    return max(1, ways)


def _run_jobs(
    jobs: list[list[Path]],
    advance: Advance,
    started: float,
    pool: ThreadPool | None = None,
    ways: int = 1,
) -> list[FoldAnswers]:
    """Run these jobs in turn, with `pool` and with one part in `ways` of the memory."""
    walker = Walker(advance)
    if small := [job for job in jobs if _count_rows(job) <= SMALL]:
        sizes = [_count_rows(job) for job in small for _ in set(map(_kernel_key, job))]
        memory = min(cache_bytes(job[0].estimator.cache_size) for job in small)
        walker.allow_stacking(sizes, memory // ways)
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
