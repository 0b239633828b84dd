"""Keeping a loss that no model can remove out of the stopping rule.

One target of 1e9, or two heavy rows that contradict each other, add nearly the same huge amount
to every model's objective. A gap that is small beside that objective says nothing about the other
rows, so the gap must also be small beside the part of the objective that is at stake.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._linear.problem import LinearProblem, Regression, excess_of
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Ints

# Rows are sorted by size into bins that each span a factor of 4. Unlike a median, a histogram can
# be summed over the chunks of a cluster.
_N_BINS = 1024
_OUTLYING_BINS = 3  # A row is an outlier if it is more than so many bins above the median row.
_ALIKE = 4.0**_OUTLYING_BINS

# On ordinary data the whole objective is within this factor of both measures of what is at stake.
_ALLOWANCE = 10.0
# If w = 0 is optimal then nothing is at stake, and this share of its loss stands in.
_LEAST_SHARE = 1e-6
# Round-off hides whether a model can remove less than about this share of the objective.
_UNRESOLVED = 1e-9

# In multiples of the median target: where clipping starts to pay, and the size that it leaves.
_FAR_TARGET = 1e6
_CLIPPED_TARGET = 1e3


class Stakes(NamedTuple):
    """Two measures of the part of the objective that depends on the model, and a lower limit."""

    typical: float  # The objective without the loss of the outlying rows.
    removed: float  # How far the objective lies below that of w = 0.
    least: float

    def size(self, primal: float, gap: float) -> float:
        removable = max(self.removed + gap, gap, _UNRESOLVED * primal)
        return max(_ALLOWANCE * min(self.typical, removable), self.least)


class LossSummary(NamedTuple):
    """What `Stakes` needs from the rows. Every field adds up over chunks of rows."""

    counts: Floats  # Of the rows in each bin.
    losses: Floats  # The total loss in each bin.
    counts_at_zero: Floats  # Of the rows in each bin, when w = 0.
    removed: float  # How far the loss lies below that of w = 0.

    def stakes(self, penalty: float) -> Stakes:
        last_ordinary = _median_bin(self.counts) + _OUTLYING_BINS
        typical = penalty + float(self.losses[: last_ordinary + 1].sum())
        median_at_zero = 4.0 ** (_median_bin(self.counts_at_zero) - _N_BINS / 2)
        least = _LEAST_SHARE * median_at_zero * float(self.counts_at_zero[1:].sum())
        return Stakes(typical, self.removed - penalty, least)


def classifier_stakes(cost: Floats, primal: float) -> Stakes | None:
    """A classifier's stakes if its rows have similar costs, so that none can be an outlier."""
    highest = cost.max()
    lowest = cost.min() or cost.min(where=cost > 0, initial=highest)
    if highest > _ALIKE * lowest:
        return None
    at_zero = float(cost.sum())
    return Stakes(primal, at_zero - primal, _LEAST_SHARE * at_zero)


def classifier_summary(cost: Floats, losses: Floats) -> LossSummary:
    """At w = 0 each row's loss is its cost, so only a large cost can make a row an outlier."""
    bins = _bins_of(cost)
    counts = _histogram(bins)
    return LossSummary(counts, _histogram(bins, losses), counts, float((cost - losses).sum()))


def loss_summary(problem: LinearProblem, values: Floats) -> LossSummary:
    """`values` are the decision values of the rows."""
    form, target, cost = problem
    residual = target - values
    losses = cost * form.loss(target, residual)
    if form.is_hinge:
        return classifier_summary(cost, losses)
    sizes: Floats
    sizes_at_zero: Floats
    if form.is_squared:
        sizes = cost * residual**2
        sizes_at_zero = cost * target**2
        near = target
    else:
        sizes = cost * np.abs(residual)
        sizes_at_zero = cost * np.abs(target)
        # Moving a far target closer changes both losses alike, and saves their difference from
        # being rounded away.
        near = np.minimum(np.abs(target), np.abs(values) + form.epsilon) * np.sign(target)
    removed = cost @ (form.loss(near, near) - form.loss(near, near - values))
    bins = _bins_of(sizes)
    counts_at_zero = _histogram(_bins_of(sizes_at_zero))
    return LossSummary(_histogram(bins), _histogram(bins, losses), counts_at_zero, float(removed))


def stakes_of(problem: LinearProblem, w: Floats, values: Floats, primal: float) -> Stakes:
    """The histogram is made only if a quicker look cannot rule out outliers."""
    if problem.form.is_hinge and (stakes := classifier_stakes(problem.cost, primal)):
        return stakes
    penalty = problem.form.penalty(w)
    if not problem.form.is_hinge:
        # If most rows have a quarter of the mean loss, then outliers cannot hold nearly all of it.
        threshold = (primal - penalty) / (4 * len(values))
        n_above, at_zero = _count_losses_above(problem, values, threshold)
        if 2 * n_above > len(values):
            return Stakes(primal, at_zero - primal, _LEAST_SHARE * at_zero)
    return loss_summary(problem, values).stakes(penalty)


@compiled(reorder_sums=True)
def _count_losses_above(
    problem: LinearProblem, values: Floats1D, threshold: float
) -> tuple[int, float]:
    """How many rows have a larger loss at `values` (n_rows,), and the total loss at w = 0."""
    form = problem.form
    count = 0
    at_zero = 0.0
    for i in range(len(values)):
        target = problem.target[i]
        slack = max(excess_of(form, target, target - values[i]), 0.0)
        loss = problem.cost[i] * (slack * slack if form.is_squared else slack)
        count += 1 if loss > threshold else 0
        slack = max(excess_of(form, target, target), 0.0)
        at_zero += problem.cost[i] * (slack * slack if form.is_squared else slack)
    return count, at_zero


def gap_of_rows(
    problem: LinearProblem, residual: Floats, beta: Floats, residual_errors: Floats
) -> float:
    """The rows' share of the gap under an unsquared loss, without subtracting large numbers.

    A row whose multiplier is at its bound adds exactly 0, however large its loss is.
    """
    form, target, cost = problem
    side = target if form.is_hinge else np.sign(residual)
    excess = side * residual - form.epsilon
    alpha = side * beta
    beyond = (cost - alpha) * (np.maximum(excess, 0) + residual_errors)
    within = form.epsilon * (np.abs(beta) - alpha) - alpha * np.minimum(excess, 0)
    # Round-off could put these rows on the other side of their loss's kink.
    errors_in_doubt = np.where(excess < residual_errors, residual_errors, 0.0)
    return float((beyond + within).sum() + 2 * np.abs(beta) @ errors_in_doubt)


def with_far_targets_clipped(regression: Regression) -> Regression | None:
    """The same regression with its outlying targets moved in, or None if it has none.

    Under the unsquared loss a row beyond the tube pulls with a force of C at any distance, so the
    optimum stays the same as long as the moved targets are still beyond the tube.
    """
    form = regression.form
    sizes = np.abs(regression.targets)
    threshold = sizes.max() / _FAR_TARGET
    if form.is_squared or not ((sizes > 0) & (sizes < threshold)).any():
        return None
    typical = typical_size(sizes[regression.weights > 0]) + form.epsilon
    if not 0 < typical < threshold:
        return None
    limit = _CLIPPED_TARGET * typical
    return regression._replace(targets=regression.targets.clip(-limit, limit))


def typical_size(sizes: Floats) -> float:
    """The lower median of the positive values, or 0 if there are none."""
    positive = sizes[sizes > 0]
    if len(positive) == 0:
        return 0.0
    middle = (len(positive) - 1) // 2
    return float(np.partition(positive, middle)[middle])


def _bins_of(sizes: Floats) -> Ints:
    """The leading ten bits of each number's exponent. Zeros are in bin 0."""
    return np.abs(sizes).view(np.int64) >> 53


def _histogram(bins: Ints, amounts: Floats | None = None) -> Floats:
    return np.bincount(bins, amounts, _N_BINS).astype(np.float64)


def _median_bin(counts: Floats) -> int:
    """Bin 0 is left out, since it holds the rows without weight."""
    running = counts[1:].cumsum()
    return 1 + int(running.searchsorted(running[-1] / 2))
