"""Tables about the fit of a kernel model: how it went, and where each training row stands."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualsvm._explain.margins import (
    class_codes,
    class_margins,
    is_at_bound,
    pairs_and_signs,
    training_mismatch,
    upper_bounds,
    values_in_chunks,
)
from dualsvm._explain.standing import standing_columns
from dualsvm._problems.decision import decider_of
from dualsvm._problems.history import history_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import CONVERGED


def history_table(model: Model) -> pd.DataFrame:
    """The table of `history_`."""
    history = history_of(model)
    if history is None:
        raise AttributeError("history_ is not known after compress, or for a LIBSVM file")
    table = pd.DataFrame(history[:, 1:], columns=["steps", "seconds", "dual", "violation"])
    if model.n_outputs is not None:
        table.insert(0, "output", history[:, 0].astype(np.int64))
    elif len(model.intercept) > 1:
        table.insert(0, "pair", names_of_pairs(model)[history[:, 0].astype(int)])
    return table.astype({"steps": np.int64})


def diagnosis_table(model: Model, X: Matrix, y: Any, pool: ThreadPool) -> pd.DataFrame:
    """The table of `diagnose`, for checked rows X."""
    mismatch = training_mismatch(model, X, y)
    if mismatch is not None:
        raise ValueError(mismatch)
    n_rows = model.shape_fit[0]
    has_classes = model.classes is not None
    codes = class_codes(model, y) if has_classes else np.zeros(n_rows, np.int64)
    rows = np.flatnonzero(codes >= 0)  # The rows of a class without weight are in no problem.

    # These arrays are (n_rows, n_rivals).
    margins = _margins(model, X, y, np.maximum(codes, 0), pool)[rows]
    pairs, signs = pairs_and_signs(model, codes[rows])
    upper = upper_bounds(model, rows, codes[rows])
    coefficients = np.zeros((n_rows, len(model.dual_coef)))
    coefficients[model.support] = model.dual_coef.T
    sizes = np.abs(coefficients[rows])

    columns = standing_columns(
        rows=np.broadcast_to(rows[:, None], sizes.shape),
        alpha=sizes if model.epsilon is None else coefficients,
        slack_multipliers=upper - sizes,
        is_upper=is_at_bound(sizes, upper),
        margins=margins,
        tolerance=_margin_tolerances(model, margins)[pairs],
        is_misclassified=_is_misclassified(model, margins, signs) if has_classes else None,
    )
    if len(model.intercept) > 1:
        columns = {"pair": names_of_pairs(model)[pairs]} | columns
    order = np.argsort(pairs, axis=None, kind="stable")
    return pd.DataFrame({name: column.ravel()[order] for name, column in columns.items()})


def pair_names(model: Model, first: Ints, second: Ints) -> NDArray[np.object_]:
    """A tuple of two labels for each first and second class code."""
    assert model.classes is not None
    names = zip(model.classes[first].tolist(), model.classes[second].tolist(), strict=True)
    return np.fromiter(names, dtype=object, count=len(first))


def names_of_pairs(model: Model) -> NDArray[np.object_]:
    """The two labels of each of the model's decision functions."""
    first, second = class_pairs(len(model.n_support))
    return pair_names(model, first, second)


def _margins(model: Model, X: Matrix, y: Any, codes: Ints, pool: ThreadPool) -> Floats:
    """y f(x) for a classifier, ε − |y − f(x)| for a regression, and f(x) for a one-class model."""
    if model.classes is not None:
        chunks = [
            class_margins(model, values, codes[rows])
            for rows, values in values_in_chunks(model, X, pool)
        ]
        return np.concatenate(chunks)
    values = decider_of(model).values(X, pool)
    if model.epsilon is None:
        return values
    residuals = np.asarray(y, np.float64).reshape(-1, 1) - values
    return np.asarray(model.epsilon - np.abs(residuals))


def _is_misclassified(model: Model, margins: Floats, signs: Floats) -> NDArray[np.bool_]:
    # As in `predict`, a value of exactly 0 goes to the pair's second class. A positive value
    # favours that class if there are only two, and the first class otherwise.
    is_in_first_class = signs < 0 if len(model.intercept) == 1 else signs > 0
    return np.asarray((margins < 0) | ((margins == 0) & is_in_first_class))


def _margin_tolerances(model: Model, margins: Floats) -> Floats:
    """For each decision function, how far from the margin a row may be and still count as on it.

    That is the KKT violation at which the fit converged, plus the round-off of a decision value.
    """
    assert model.certificate is not None
    parts = model.certificate.parts
    has_converged = np.array([part.status in (*CONVERGED, "stalled") for part in parts])
    violations = np.array([part.kkt_violation for part in parts])
    scale = 1.0 if model.classes is not None else max(np.abs(margins).max(), model.epsilon or 0.0)
    round_off: Floats | float = 1e-9 * scale
    # A linear SVDD measures the distance from its centre, and never adds its intercept.
    if model.squared_radius is None or model.coef is None:
        round_off = round_off + 1e-13 * np.abs(model.intercept)
    return np.asarray(np.where(has_converged & np.isfinite(violations), violations, 0) + round_off)
