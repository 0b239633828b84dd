"""Newton's method for the squared losses, with the rows on a cluster.

The client holds only w. All problems step together, so that they share each trip to the workers.
"""

from collections.abc import Sequence

import numpy as np

from dualsvm._linear import systems
from dualsvm._linear.chunks import Chunks
from dualsvm._linear.gap import Bounds, objectives, weight_violation
from dualsvm._linear.run import LinearRun
from dualsvm._linear.stages import STAGE, note_step
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

_GRAM_ENTRIES = 1 << 22  # that a chunk may send; wider problems take conjugate gradients
_WIDEST_GRAM = 1024
_FIRST_LENGTHS = np.array([1e-12, 1e-6, 1e-3, 0.03, 0.2, 0.5, 1.0, 2.0, 8.0])
_REFINEMENTS = 4


def solve_on_cluster(chunks: Chunks, runs: Sequence[LinearRun]) -> None:
    width, team = len(chunks.column_norms), Team()
    w = np.array([np.zeros(width) if run.w is None else run.w for run in runs])
    stages, decrements = np.zeros(len(runs), STAGE), np.full(len(runs), np.inf)
    stages["primal"] = stages["marked_gap"] = np.inf
    numbers = np.arange(len(runs))
    while True:
        sums, combined = chunks.linearise(numbers, w[numbers])
        for p, own_sums, pull in zip(numbers.tolist(), sums, combined.copy(), strict=True):
            primal, dual = objectives(own_sums, w[p], pull, chunks.column_norms, False)
            if runs[p].is_checked:
                runs[p].note([(primal, dual)])
            found = Bounds(primal, dual, weight_violation(w[p], pull, False))
            runs[p].offer(w[p].copy(), np.empty(0), found)
            note_step(stages[p], (primal, dual, 0.0, float(decrements[p]), 0.0), False, 0.0)
            runs[p].is_stalled = bool(stages[p]["is_stuck"])
        is_open = np.array([runs[p].wants_more(team) for p in numbers.tolist()])
        if not len(numbers := numbers[is_open]):
            return
        downhill = combined[is_open] - w[numbers]
        direction = _directions(chunks, numbers, w[numbers], downhill, runs[int(numbers[0])])
        decrements[numbers] = np.vecdot(direction, downhill)
        lengths = _line_search(chunks, numbers, w[numbers], direction, decrements[numbers])
        w[numbers] += lengths[:, None] * direction


def _directions(
    chunks: Chunks, numbers: Ints, w: Floats, downhill: Floats, run: LinearRun
) -> Floats:
    width = w.shape[1]
    if width <= _WIDEST_GRAM:
        direction, at_once = np.empty(w.shape), _GRAM_ENTRIES // width**2
        for first in range(0, len(w), at_once):
            own = slice(first, first + at_once)
            for p, gram in enumerate(chunks.grams(numbers[own], w[own]), first):
                direction[p] = systems.factorised(gram, 1.0)(downhill[p])
        return direction

    def product(vectors: Floats) -> Floats:
        return vectors + chunks.products(vectors)

    diagonal = 1 + systems.DIAGONAL_SHARE * chunks.hold_curvatures(numbers, w)
    most, is_wanted = systems.MOST_ITERATIONS, lambda: run.steps_left(Team()) > 0
    return systems.conjugate_gradients(product, diagonal, downhill, most, is_wanted)[0]


def _line_search(
    chunks: Chunks, numbers: Ints, w: Floats, direction: Floats, decrements: Floats
) -> Floats:
    """Where the rising slope is 0. Many lengths are tried on each trip."""
    lengths, slopes = np.zeros((len(w), 1)), -decrements[:, None]
    trials, each = np.tile(_FIRST_LENGTHS, (len(w), 1)), np.arange(len(w))
    for _ in range(_REFINEMENTS):
        penalty = (
            np.vecdot(w, direction)[:, None] + trials * np.vecdot(direction, direction)[:, None]
        )
        found = penalty + chunks.slopes(numbers, w, direction, trials)
        lengths, slopes = np.hstack([lengths, trials]), np.hstack([slopes, found])
        best = np.abs(slopes).argmin(axis=1)
        low = np.where(slopes < 0, lengths, 0).max(axis=1)
        is_flat = np.abs(slopes[each, best]) <= 0.05 * decrements
        if is_flat.all():
            break
        high = np.where(slopes < 0, lengths.max() * 8, lengths).min(axis=1)
        trials = np.linspace(low, high, len(_FIRST_LENGTHS) + 2, axis=1)[:, 1:-1]
    return np.where(is_flat, lengths[each, best], low)
