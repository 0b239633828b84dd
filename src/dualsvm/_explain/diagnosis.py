"""Tables about a fit: how it went, and where each training row stands."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualsvm._explain.margins import (
    class_codes,
    class_margins,
    contests,
    is_at_bound,
    training_mismatch,
    upper_bounds,
    values_in_pieces,
)
from dualsvm._problems.decision import decider_of
from dualsvm._problems.history import history_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import CONVERGED

BOUNDS = np.array(["zero", "free", "upper"], dtype=object)
POSITIONS = np.array(["beyond", "on", "inside", "misclassified"], dtype=object)


def history_table(model: Model) -> pd.DataFrame:
    if (history := history_of(model)) is None:
        raise AttributeError("history_ is not known after compress, or for a LIBSVM file")
    table = pd.DataFrame(history[:, 1:], columns=["steps", "seconds", "dual", "violation"])
    if len(model.intercept) > 1:
        table.insert(0, "pair", names_of_pairs(model)[history[:, 0].astype(int)])
    return table.astype({"steps": np.int64})


def diagnosis_table(model: Model, X: Matrix, y: Any, pool: ThreadPool) -> pd.DataFrame:
    """`bound` comes from α and `position` from the margin: neither implies the other."""
    if mismatch := training_mismatch(model, X, y):
        raise ValueError(mismatch)
    n_rows, has_classes = model.shape_fit[0], model.classes is not None
    codes = class_codes(model, y) if has_classes else np.zeros(n_rows, np.int64)
    rows = np.flatnonzero(codes >= 0)  # a class without weight is in no contest
    margins = _margins(model, X, y, np.maximum(codes, 0), pool)[rows]
    alpha = np.zeros((n_rows, len(model.dual_coef)))
    alpha[model.support] = model.dual_coef.T
    size, upper = np.abs(alpha[rows]), upper_bounds(model, rows, codes[rows])
    pairs, signs = contests(model, codes[rows])
    is_upper = is_at_bound(size, upper)
    columns = {
        "row": np.broadcast_to(rows[:, None], size.shape),
        "alpha": size if model.epsilon is None else alpha,
        "slack_multiplier": np.where(is_upper, 0.0, upper - size),
        "functional_margin": margins,
        "slack": np.maximum(float(has_classes) - margins, 0),
        "bound": BOUNDS[(size > 0).astype(int) + is_upper],
        "position": POSITIONS[_positions(model, margins, pairs, signs)],
    }
    if len(model.intercept) > 1:
        columns = {"pair": names_of_pairs(model)[pairs], **columns}
    order = np.argsort(pairs, axis=None, kind="stable")
    return pd.DataFrame({name: column.ravel()[order] for name, column in columns.items()})


def pair_names(model: Model, first: Ints, second: Ints) -> NDArray[np.object_]:
    """A tuple of two labels for each."""
    classes: Any = model.classes
    names = zip(classes[first].tolist(), classes[second].tolist(), strict=True)
    return np.fromiter(names, dtype=object, count=len(first))


def names_of_pairs(model: Model) -> NDArray[np.object_]:
    return pair_names(model, *class_pairs(len(model.n_support)))


def _margins(model: Model, X: Matrix, y: Any, codes: Ints, pool: ThreadPool) -> Floats:
    if model.classes is not None:
        pieces = values_in_pieces(model, X, pool)
        return np.concatenate([class_margins(model, values, codes[at]) for at, values in pieces])
    values = decider_of(model).values(X, pool)
    if model.epsilon is None:
        return values
    return np.asarray(model.epsilon - np.abs(np.asarray(y, np.float64).reshape(-1, 1) - values))


def _positions(model: Model, margins: Floats, pairs: Ints, signs: Floats) -> Ints:
    blur = _blur(model, margins)[pairs]
    if model.classes is None:  # the margin is the boundary, so nothing lies inside it
        return np.select([margins > blur, margins >= -blur], [0, 1], 3)
    # As in `predict`, a value of exactly 0 goes to the pair's second class.
    is_first = signs < 0 if len(model.intercept) == 1 else signs > 0
    is_wrong = (margins < 0) | ((margins == 0) & is_first)
    return np.select([is_wrong, margins > 1 + blur, margins >= 1 - blur], [3, 0, 1], 2)


def _blur(model: Model, margins: Floats) -> Floats:
    """How far from the margin a row of each pair may be, and still count as on it."""
    assert model.certificate is not None
    parts = model.certificate.parts
    has_converged = np.array([part.status in (*CONVERGED, "stalled") for part in parts])
    violations = np.array([part.kkt_violation for part in parts])
    unit = 1.0 if model.classes is not None else max(np.abs(margins).max(), model.epsilon or 0.0)
    is_sphere = model.squared_radius is not None and model.coef is not None
    # A sphere is measured from its centre, so its intercept is never added.
    rounding = 1e-9 * unit + (0.0 if is_sphere else 1e-13 * np.abs(model.intercept))
    return np.asarray(np.where(has_converged & np.isfinite(violations), violations, 0) + rounding)
