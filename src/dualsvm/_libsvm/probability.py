"""The probabilities of `-b 1`, where LIBSVM has its own way to them."""

import numpy as np

from dualsvm._io.limits import DENSITY_MARKS
from dualsvm._libsvm.class_pairs import libsvm_sign
from dualsvm._problems import coupling
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats

_MARKS_PER_SIDE = DENSITY_MARKS // 2


def laplace_scale(residuals: Floats) -> float:
    """The mean size of held-out residuals, without those beyond five standard deviations."""
    sizes = np.abs(residuals)
    # The standard deviation of a Laplace distribution is √2 times its mean size.
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())


def density_marks(decisions: Floats) -> Floats | None:
    """The decision values at which a one-class model's probability rises by a step.

    Each side of 0 is cut into bins of equal count, and the marks are the middles of the bins.
    The result is None if a side has too few rows to fill its bins.
    """
    outside = np.sort(decisions[decisions < 0])
    inside = np.sort(decisions[decisions >= 0])
    if min(len(outside), len(inside)) < _MARKS_PER_SIDE:
        return None
    bins = np.arange(_MARKS_PER_SIDE)
    edges_below = outside[bins * len(outside) // _MARKS_PER_SIDE]
    edges_above = inside[(bins + 1) * len(inside) // _MARKS_PER_SIDE - 1]
    edges = np.concatenate([edges_below, [0], edges_above])
    return (edges[:-1] + edges[1:]) / 2


def normal_probability(decisions: Floats, marks: Floats) -> Floats:
    """A one-class model's probability that each row is no outlier."""
    n_passed = np.searchsorted(marks, decisions, side="right")
    return np.clip(n_passed / DENSITY_MARKS, 0.001, 0.999)


def class_probabilities(decisions: Floats, model: Model) -> Floats:
    """The probabilities that svm-predict writes, from a decision value for each pair.

    LIBSVM couples the pairs by an iteration that it stops early, a few thousandths from the exact
    answer of `predict_proba`. Taking the same steps gives the same digits and the same labels.
    """
    assert model.prob_a is not None and model.prob_b is not None
    n_classes = len(model.n_support)
    decisions = libsvm_sign(model.n_support) * decisions.reshape(len(decisions), -1)
    return coupling.class_probabilities(
        decisions, model.prob_a, model.prob_b, n_classes, _minimise_as_libsvm
    )


def _minimise_as_libsvm(Q: Floats) -> Floats:
    """Minimise p·Qp subject to Σ p = 1, by coordinate descent that stops where LIBSVM's does.

    Q is (n_rows, n_classes, n_classes), and the result is (n_rows, n_classes).
    """
    n_classes = Q.shape[1]
    p = np.full(Q.shape[:2], 1 / n_classes)
    for _ in range(max(100, n_classes)):
        Qp = np.einsum("nij,nj->ni", Q, p)
        objective = (p * Qp).sum(axis=1)
        has_converged = np.abs(Qp - objective[:, None]).max(axis=1) < 0.005 / n_classes
        if has_converged.all():
            break
        for t in range(n_classes):
            objective = (p * Qp).sum(axis=1)
            step = np.where(has_converged, 0.0, objective - Qp[:, t]) / Q[:, t, t]
            p[:, t] += step
            Qp += step[:, None] * Q[:, t]
            # Rescaling restores Σ p = 1.
            p /= 1 + step[:, None]
            Qp /= 1 + step[:, None]
    return p
