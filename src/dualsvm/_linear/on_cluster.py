"""Newton's method for the squared losses, with the rows on a cluster.

The client holds only w. All problems step together, so that they share each trip to the workers.
"""

from collections.abc import Sequence

import numpy as np

from dualsvm._linear import gap, systems
from dualsvm._linear.chunks import Chunks
from dualsvm._linear.fine_check import balanced_combination, dual_at
from dualsvm._linear.gap import Bounds
from dualsvm._linear.large_columns import Balancer, large_columns
from dualsvm._linear.outliers import LossSummary
from dualsvm._linear.run import LinearRun
from dualsvm._linear.stages import STAGE, StepReport, note_step
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_WIDEST_GRAM = 1024  # Wider problems take conjugate gradients.
_GRAM_ENTRIES = 1 << 22  # A chunk sends at most so many in one trip.
_FIRST_LENGTHS = np.array([1e-12, 1e-6, 1e-3, 0.03, 0.2, 0.5, 1.0, 2.0, 8.0])
_REFINEMENTS = 4
_FLAT_SHARE = 0.05  # A line search ends where the slope has fallen to this share.


def solve_on_cluster(chunks: Chunks, runs: Sequence[LinearRun]) -> None:
    width = len(chunks.column_norms)
    large = large_columns(chunks.column_norms, chunks.penalised_norm)
    pool = ThreadPool()
    w = np.array([np.zeros(width) if run.w is None else run.w for run in runs])
    decrements = np.full(len(runs), np.inf)
    stages = np.zeros(len(runs), STAGE)
    stages["primal"] = np.inf
    stages["marked_gap"] = np.inf
    problem_ids = np.arange(len(runs))
    while True:
        sums, combined, summaries = chunks.linearise(problem_ids, w[problem_ids])
        for index, problem_id in enumerate(problem_ids.tolist()):
            run = runs[problem_id]
            own_w = w[problem_id].copy()
            bounds = _bounds_of(chunks, own_w, sums[index], combined[index], summaries[index])
            if len(large) > 0:
                dual = _balanced_dual(chunks, problem_id, large, own_w, sums[index])
                bounds = bounds.improved(dual=dual)
            if run.is_checked:
                run.count_step(bounds.primal, bounds.dual)
            run.offer(own_w, np.empty(0), bounds)
            stage = stages[problem_id]
            decrement = float(decrements[problem_id])
            report = StepReport(
                bounds.primal,
                bounds.dual,
                row_gap=0.0,
                decrement=decrement,
                movement=0.0,
                is_exact=False,
            )
            note_step(stage, report, run.goal)
            run.is_stalled = bool(stage["is_stuck"])

        is_open = np.array(
            [runs[problem_id].wants_more(pool) for problem_id in problem_ids.tolist()]
        )
        problem_ids = problem_ids[is_open]
        if len(problem_ids) == 0:
            return
        open_w = w[problem_ids]
        downhill = combined[is_open] - open_w
        if width > _WIDEST_GRAM:
            first_run = runs[int(problem_ids[0])]
            direction = _iterated_directions(chunks, problem_ids, open_w, downhill, first_run)
        elif len(large) > 1:
            direction = _directions_by_qr(chunks, problem_ids, open_w, downhill)
        else:
            direction = _directions_by_cholesky(chunks, problem_ids, open_w, downhill)
        decrements[problem_ids] = np.vecdot(direction, downhill)
        lengths = _line_search(chunks, problem_ids, open_w, direction, decrements[problem_ids])
        w[problem_ids] += lengths[:, None] * direction


def _bounds_of(
    chunks: Chunks, w: Floats, sums: Floats, combined: Floats, summary: LossSummary
) -> Bounds:
    primal, dual = gap.objectives(sums, w, combined, chunks.column_norms, False)
    violation = gap.weight_violation(w, combined, False)
    return Bounds(primal, dual, violation, primal - dual, summary.stakes(float(w @ w) / 2))


def _balanced_dual(chunks: Chunks, problem_id: int, large: Ints, w: Floats, sums: Floats) -> float:
    """The dual at an exact β nearby, as in fine_check.py. Here each β can move by its own size."""
    balanced = balanced_combination(
        chunks.fine_combination(problem_id, w),
        Balancer(chunks.effects(problem_id, w, large)),
        large,
        wanted=w[large],
        column_norms=chunks.column_norms,
        largest_move=np.sqrt(sums[gap.SQUARES]),
    )
    return dual_at(sums, balanced, sums[gap.LINEAR_SIZE], is_l1=False) if balanced else 0.0


def _directions_by_cholesky(
    chunks: Chunks, problem_ids: Ints, w: Floats, downhill: Floats
) -> Floats:
    direction = np.empty(w.shape)
    per_trip = _GRAM_ENTRIES // w.shape[1] ** 2
    for first in range(0, len(w), per_trip):
        span = slice(first, first + per_trip)
        for index, gram in enumerate(chunks.grams(problem_ids[span], w[span]), first):
            direction[index] = systems.factorised(gram, 1.0)(downhill[index])
    return direction


def _directions_by_qr(chunks: Chunks, problem_ids: Ints, w: Floats, downhill: Floats) -> Floats:
    """Large columns may share an offset, which would swamp their differences in a Gram matrix."""
    direction = np.empty(w.shape)
    for index, problem_id in enumerate(problem_ids.tolist()):
        root = chunks.hessian_root(problem_id, w[index])
        direction[index] = systems.factorised_from_root(root, np.ones(w.shape[1]))(downhill[index])
    return direction


def _iterated_directions(
    chunks: Chunks, problem_ids: Ints, w: Floats, downhill: Floats, run: LinearRun
) -> Floats:
    def product(vectors: Floats) -> Floats:
        return vectors + chunks.products(vectors)

    def has_time() -> bool:
        return run.steps_left(ThreadPool()) > 0

    diagonal = 1 + systems.DIAGONAL_SHARE * chunks.hold_curvatures(problem_ids, w)
    direction, _ = systems.conjugate_gradients(
        product, lambda vectors: vectors / diagonal, downhill, systems.MOST_ITERATIONS, has_time
    )
    return direction


def _line_search(
    chunks: Chunks, problem_ids: Ints, w: Floats, direction: Floats, decrements: Floats
) -> Floats:
    """Each problem's step length at which the slope is about 0. A trip tries many lengths."""
    every_problem = np.arange(len(w))
    penalty_slope = np.vecdot(w, direction)[:, None]
    penalty_curvature = np.vecdot(direction, direction)[:, None]
    lengths = np.zeros((len(w), 1))
    slopes = -decrements[:, None]
    trials = np.tile(_FIRST_LENGTHS, (len(w), 1))
    for _ in range(_REFINEMENTS):
        loss_slopes = chunks.slopes(problem_ids, w, direction, trials)
        lengths = np.hstack([lengths, trials])
        slopes = np.hstack([slopes, penalty_slope + trials * penalty_curvature + loss_slopes])
        flattest = np.abs(slopes).argmin(axis=1)
        low = np.where(slopes < 0, lengths, 0).max(axis=1)
        is_flat = np.abs(slopes[every_problem, flattest]) <= _FLAT_SHARE * decrements
        if is_flat.all():
            break
        high = np.where(slopes < 0, lengths.max() * 8, lengths).min(axis=1)
        trials = np.linspace(low, high, len(_FIRST_LENGTHS) + 2, axis=1)[:, 1:-1]
    return np.where(is_flat, lengths[every_problem, flattest], low)
