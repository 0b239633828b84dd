"""One step of Mehrotra's predictor-corrector method (SIAM Journal on Optimization 2, 1992).

An interior-point method keeps pairs of positive variables, a slack and its dual variable, and
drives the product of each pair to 0. The caller solves Newton's equations for its own problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualsvm._runtime.types import Floats

_SHORT_OF_THE_BOUND = 0.995
_SHORTEST_STEP = 1e-9


class InteriorPoint(NamedTuple):
    """An iterate, or a direction. `slack` and `dual` have the same shape."""

    slack: Floats
    dual: Floats
    free: Floats  # The variables that have no bounds.

    @property
    def complementarity(self) -> float:
        return float(np.vdot(self.slack, self.dual))

    def moved(self, direction: "InteriorPoint", length: float) -> "InteriorPoint":
        return InteriorPoint(
            self.slack + length * direction.slack,
            self.dual + length * direction.dual,
            self.free + length * direction.free,
        )


def mehrotra_step(
    point: InteriorPoint,
    direction_towards: Callable[[Floats | float], InteriorPoint],
    shares: Floats | float,
    damps_correction: bool,
) -> InteriorPoint | None:
    """The next iterate, or None once round-off leaves nothing to gain.

    `direction_towards` gives Newton's direction towards these products of the pairs. `shares` sum
    to 1, and say how the products are to be divided among the pairs. `damps_correction` scales the
    second-order term by the predictor's length, which is safer from a poor start.
    """
    predictor = direction_towards(0.0)
    length = _longest_step(point, predictor)
    total = point.complementarity
    centring = np.square(np.divide(point.moved(predictor, length).complementarity, total))
    correction = predictor.slack * predictor.dual
    if damps_correction:
        correction *= length
    corrector = direction_towards(centring * total * shares - correction)
    length = _longest_step(point, corrector)
    if length > _SHORTEST_STEP and all(np.isfinite(part).all() for part in corrector):
        return point.moved(corrector, length)
    return None


def _longest_step(point: InteriorPoint, direction: InteriorPoint) -> float:
    """The longest step, up to 1, that keeps every pair clearly positive."""
    fastest_fall = -min((direction.slack / point.slack).min(), (direction.dual / point.dual).min())
    return float(1 / max(1.0, fastest_fall / _SHORT_OF_THE_BOUND))
