"""Telling the user that a fit stopped short, and what to do about it."""

import math
import warnings

from sklearn.exceptions import ConvergenceWarning

from dualsvm._solvers.certificate import Certificate

_CURES = {
    "max_iter": "It reached max_iter. Raise it. In Python, warm_start=True lets a refit go on.",
    "max_time": "It reached max_time. Raise it. In Python, warm_start=True lets a refit go on.",
    "stalled": (
        "Float64 rounding allows no further progress. Scale the features (StandardScaler), "
        "lower C, or raise tol."
    ),
}
_NO_MARGIN = (
    "At this nu the classes overlap so much that there is no margin, and the model is "
    "meaningless. Raise nu, or use a more flexible kernel."
)


def warn_if_short(name: str, certificate: Certificate, tol: float, stacklevel: int) -> None:
    if certificate.status == "optimal":
        return
    has_no_margin = certificate.status == "stalled" and math.isinf(certificate.kkt_violation)
    warnings.warn(
        # Programs filter the warning by scikit-learn's first words.
        ("Solver terminated early: " if certificate.status == "max_iter" else "")
        + f"{name} stopped short of tol={tol:g} with status {certificate.status!r}: the KKT "
        f"violation is {certificate.kkt_violation:.3g} and the relative duality gap is "
        f"{certificate.relative_gap:.3g}. "
        + (_NO_MARGIN if has_no_margin else _CURES[certificate.status]),
        ConvergenceWarning,
        stacklevel=stacklevel + 1,
    )
