"""Finding out whether the penalty on the intercept has spoilt a regression."""

import math
from dataclasses import replace

import numpy as np

from dualsvm._linear.design import Design, design_of, matrix_of
from dualsvm._linear.outliers import typical_size
from dualsvm._linear.problem import Regression
from dualsvm._linear.run import LinearRun
from dualsvm._linear.solve import solve
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats

# A fit is spoilt if a free intercept would remove this share of the loss of a constant model.
_SPOILT_SHARE = 0.1
_NEGLIGIBLE_SHARE = 0.01  # Of the objective. A smaller possible gain needs no closer look.
_OUTLYING = 100  # Targets so many times further from the median than is typical are not compared.
_TRIAL_TOLERANCE = 1e-2
_TRIAL_STEPS = 200


def withheld_intercept(
    design: Design, regression: Regression, run: LinearRun, pool: ThreadPool
) -> float | None:
    """The intercept of a far better fit that the penalty rules out, or None if there is none.

    The objective is convex in the intercept, so freeing it gains at most its slope times the
    distance that it moves. Only where that could matter is the problem solved a second time.
    """
    if design.constant == 0 or not run.is_optimal:
        return None
    w, _ = run.answer()
    form, targets, cost = regression.one(0)
    slope = abs(w[-1]) / design.constant
    leverage = float(np.linalg.norm(design.offsets()))
    if slope * (1 + leverage) * np.abs(targets).max() <= (
        _NEGLIGIBLE_SHARE * run.bounds.stakes.typical
    ):
        return None

    centre = float(np.median(targets[cost > 0]))
    deviations = np.abs(targets - centre)
    spread = typical_size(deviations[cost > 0])
    cost = np.where(deviations <= _OUTLYING * spread, cost, 0.0)

    def loss_of(values: Floats | float) -> float:
        # The tube is left out, so that a wide one does not make a small change look large.
        return float(cost @ form._replace(epsilon=0.0).loss(targets, targets - values))

    notable = _SPOILT_SHARE * loss_of(centre)
    loss = loss_of(design.values(w))
    furthest = abs(centre) + 2 * spread * (1 + leverage)
    if not 0 < notable < min(loss, 2 * slope * furthest):
        return None

    # With this constant column, even the furthest intercept has a negligible penalty.
    constant = furthest / math.sqrt(_NEGLIGIBLE_SHARE * notable)
    if not design.constant < constant < 1e50:
        return None
    freed = design_of(matrix_of(design.rows), constant, pool)
    settings = replace(
        run.settings,
        tol=_TRIAL_TOLERANCE,
        max_steps=_TRIAL_STEPS,
        polish=False,
        observer=None,
        plan_observer=None,
    )
    start = np.append(w[:-1], w[-1] * design.constant / constant)
    (trial,) = solve(freed, regression, settings, pool, [(start, None)])
    better, _ = trial.answer()
    return constant * better[-1] if loss - loss_of(freed.values(better)) > notable else None
