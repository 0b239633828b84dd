"""`l1_min_c`."""

from typing import Any

import numpy as np
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_array, check_consistent_length

from dualsvm._estimators.constraints import StrOptions
from dualsvm._estimators.parameters import POSITIVE, check_arguments

_SLOPE_AT_ZERO = {"squared_hinge": 2.0, "log": 0.5}  # Each loss has this slope where f = 0.
_CONSTRAINTS = {
    "X": ["array-like", "sparse matrix"],
    "y": ["array-like"],
    "loss": [StrOptions(set(_SLOPE_AT_ZERO))],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [POSITIVE],
}


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Find the C at and below which the L1 penalty leaves every weight at 0, as in scikit-learn.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Their labels. Class and sample weights are taken to be 1.
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        "squared_hinge" is for LinearSVC, and "log" for logistic regression.
    fit_intercept : bool, default=True
        Whether the model will have an intercept.
    intercept_scaling : float, default=1.0
        The model's `intercept_scaling`.

    Returns
    -------
    C : float
        The lowest value worth searching from.

    Examples
    --------
    >>> from dualsvm import l1_min_c
    >>> l1_min_c([[-1.0], [1.0]], [0, 1])
    0.25
    """
    check_arguments("l1_min_c", _CONSTRAINTS, locals())
    X = check_array(X, accept_sparse=["csr", "csc"], dtype=np.float64, input_name="X")
    check_consistent_length(X, y)
    signs = LabelBinarizer(neg_label=-1).fit_transform(y)
    constant = intercept_scaling if fit_intercept else 0.0
    steepest = max(np.abs(X.T @ signs).max(), constant * np.abs(signs.sum(axis=0)).max())
    if steepest == 0:
        raise ValueError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this "
            "data, because each column sums to the same in a class as in the rest."
        )
    return float(1 / (steepest * _SLOPE_AT_ZERO[loss]))
