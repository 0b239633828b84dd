"""What `-b 1` adds to the model file of a regression or a one-class SVM."""

import numpy as np

from dualsvm._io.libsvm_text import DENSITY_MARKS
from dualsvm._runtime.types import Floats

SIDE = DENSITY_MARKS // 2


def laplace_scale(residuals: Floats) -> float:
    """The mean size of held-out residuals, without those beyond five standard deviations."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())


def density_marks(decisions: Floats) -> Floats | None:
    """The middles of bins of equal count on each side of 0, if both sides can fill theirs."""
    outside, inside = np.sort(decisions[decisions < 0]), np.sort(decisions[decisions >= 0])
    if min(len(outside), len(inside)) < SIDE:
        return None
    steps = np.arange(SIDE)
    below = outside[steps * len(outside) // SIDE]
    above = inside[(steps + 1) * len(inside) // SIDE - 1]
    edges = np.concatenate([below, [0], above])
    return (edges[:-1] + edges[1:]) / 2


def normal_probability(decisions: Floats, marks: Floats) -> Floats:
    passed = np.searchsorted(marks, decisions, side="right")
    return np.clip(passed / DENSITY_MARKS, 0.001, 0.999)
