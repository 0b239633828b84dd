"""The probabilities of `-b 1`, where LIBSVM has its own way to them."""

import numpy as np

from dualsvm._libsvm.class_pairs import libsvm_sign
from dualsvm._libsvm.model_file import DENSITY_MARKS
from dualsvm._problems import coupling
from dualsvm._problems.model import Model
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


def class_probabilities(decisions: Floats, model: Model) -> Floats:
    """What svm-predict writes, from a decision value for each pair.

    LIBSVM couples the pairs by an iteration that it stops early, a few thousandths from the exact
    answer of `predict_proba`. Taking the same steps gives the same digits and the same labels.
    """
    assert model.prob_a is not None and model.prob_b is not None
    classes = len(model.n_support)
    decisions = libsvm_sign(model.n_support) * decisions.reshape(len(decisions), -1)
    sigmoids = model.prob_a, model.prob_b
    return coupling.class_probabilities(decisions, *sigmoids, classes, _minimise_as_libsvm)


def _minimise_as_libsvm(Q: Floats) -> Floats:
    """A coordinate at a time, stopping where LIBSVM does."""
    classes = Q.shape[1]
    p = np.full(Q.shape[:2], 1 / classes)
    for _ in range(max(100, classes)):
        Qp = np.einsum("nij,nj->ni", Q, p)
        unsettled = np.abs(Qp - (p * Qp).sum(axis=1)[:, None]).max(axis=1) >= 0.005 / classes
        if not unsettled.any():
            break
        for t in range(classes):
            change = unsettled * ((p * Qp).sum(axis=1) - Qp[:, t]) / Q[:, t, t]
            p[:, t] += change
            Qp += change[:, None] * Q[:, t]
            p, Qp = p / (1 + change[:, None]), Qp / (1 + change[:, None])
    return p
