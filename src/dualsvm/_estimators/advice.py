"""Telling the user that a fit stopped short, and what to do about it."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from dualsvm._problems.pairs import class_pairs
from dualsvm._solvers.certificate import CONVERGED, Certificate, parts_of
from dualsvm._solvers.loop import UnboundedError

_RESUME = "Raise it. In Python, warm_start=True lets a refit go on."
_ROUND_OFF = (
    "Float64 rounding allows no further progress. Scale the features (StandardScaler), lower C, "
    "or raise tol."
)
_NO_MARGIN = (
    "At this nu the classes overlap so much that there is no margin, and the model is "
    "meaningless. Raise nu, or use a more flexible kernel."
)
_ZERO_OPTIMUM = (
    "The optimal objective is 0, as far as float64 can tell, so no gap is small beside it. The "
    "model is constant or nearly so: the rows or the targets are all alike, or a one-class "
    "model's rows surround the origin. Check the data, or use the RBF kernel."
)
_COSTLY_ROUND_OFF = (
    "The multipliers meet tol, but the gap counts the rounding of each decision value C times, "
    "and that is large beside the objective. Lower C, centre or scale the data, or raise tol."
)


def warn_if_short(name: str, certificate: Certificate, tol: float, stacklevel: int) -> None:
    """The one warning of every fit that has not converged, whether kernel or linear."""
    if certificate.status in CONVERGED:
        return
    # Programs filter the warning by scikit-learn's first words.
    opening = "Solver terminated early: " if certificate.status == "max_iter" else ""
    gap = f"the relative duality gap is {certificate.relative_gap:.3g}"
    if certificate.convex is False:
        gap = "the kernel is indefinite"
    warnings.warn(
        f"{opening}{name} stopped short of tol={tol:g} with status {certificate.status!r}: the KKT "
        f"violation is {certificate.kkt_violation:.3g} and {gap}. {_cause(certificate, tol)}",
        ConvergenceWarning,
        stacklevel=stacklevel + 1,
    )


def _cause(certificate: Certificate, tol: float) -> str:
    if certificate.status != "stalled":
        return f"It reached {certificate.status}. {_RESUME}"
    if math.isinf(certificate.kkt_violation):
        return _NO_MARGIN
    if certificate.kkt_violation > tol:
        return _ROUND_OFF
    parts = parts_of(certificate)
    worst = parts.relative_gap.argmax()
    return _ZERO_OPTIMUM if parts.dual[worst] <= 0 <= parts.primal[worst] else _COSTLY_ROUND_OFF


@contextmanager
def explaining_unbounded(
    classes: Any = None, are_folds: bool = False, outputs: Any = None
) -> Iterator[None]:
    """Turn the solver's UnboundedError into a ValueError that says why C=inf failed."""
    try:
        yield
    except UnboundedError as error:
        cure = "Use a finite C"
        if are_folds:
            cause = "allows no error on the training rows, and with this kernel no fit avoids one"
        elif outputs is not None:
            column = outputs[error.problem_id]
            cause = f"allows no error in column {column} of y, and this kernel cannot avoid one"
        elif classes is None:
            cause = "needs every target within epsilon of the fit, which this kernel cannot do"
            cure = "Use a finite C or a larger epsilon"
        else:
            first, second = class_pairs(len(classes))
            cause = (
                f"asks for a hard margin, but classes {classes[first[error.problem_id]]} and "
                f"{classes[second[error.problem_id]]} are not separable with this kernel"
            )
        raise ValueError(f"C=inf {cause}, as far as float64 can tell. {cure}.") from None
