"""Tables about a fit: how it went, and where each training row stands."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dualsvm._kernels.given import count_rows
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

BOUNDS = ("zero", "free", "upper")
POSITIONS = ("beyond", "on", "inside", "misclassified")
_ROUNDING = 1e-9


def history_table(model: Model) -> pd.DataFrame:
    if model.history is None:
        raise AttributeError("history_ is not known for a model read from a LIBSVM file")
    table = pd.DataFrame(model.history[:, 1:], columns=["steps", "seconds", "dual", "violation"])
    if len(model.intercept) > 1:
        first, second = (side[model.history[:, 0].astype(int)] for side in _pairs(model))
        table.insert(0, "pair", pair_names(model, first, second))
    return table.astype({"steps": np.int64})


def diagnosis_table(model: Model, X: Matrix, y: Any, team: Team) -> pd.DataFrame:
    _require_training_rows(model, X)
    values, rows = decider_of(model).values(X, team), np.arange(model.shape_fit[0])
    if model.classes is None and model.epsilon is None:
        return _table(model, 0, rows, values[:, 0], needed=0.0)
    if y is None or np.size(y) != len(rows):
        raise ValueError(f"diagnose needs the y that the model was fitted on: {len(rows)} values.")
    y = np.ravel(y)
    if model.epsilon is not None:
        return _table(model, 0, rows, model.epsilon - np.abs(y - values[:, 0]), needed=0.0)

    codes = pd.Index(model.classes).get_indexer(y)
    if (codes[model.support] != np.arange(len(model.n_support)).repeat(model.n_support)).any():
        raise ValueError("diagnose needs the y that the model was fitted on; these labels differ.")
    is_binary, tables = len(model.intercept) == 1, []
    for pair, (first, second) in enumerate(zip(*_pairs(model), strict=True)):
        rows = np.flatnonzero((codes == first) | (codes == second))
        signs = np.where(codes[rows] == (second if is_binary else first), 1.0, -1.0)
        table = _table(model, pair, rows, signs * values[rows, pair], 1.0, codes[rows])
        if not is_binary:
            table.insert(0, "pair", pair_names(model, [first], [second]) * len(rows))
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def pair_names(model: Model, first: Any, second: Any) -> list[tuple[Any, Any]]:
    classes: Any = model.classes
    return list(zip(classes[first].tolist(), classes[second].tolist(), strict=True))


def _pairs(model: Model) -> tuple[Ints, Ints]:
    return class_pairs(len(model.n_support))


def _table(
    model: Model, pair: int, rows: Ints, margins: Floats, needed: float, codes: Ints | None = None
) -> pd.DataFrame:
    """`bound` comes from α and `position` from the margin: neither implies the other."""
    assert model.cost is not None and model.certificate is not None
    alpha = np.zeros(model.shape_fit[0])
    alpha[model.support] = decider_of(model).weights[:, [pair]].toarray()[:, 0]
    alpha, size = alpha[rows], np.abs(alpha[rows])
    weights = np.ones(len(rows)) if model.sample_weight is None else model.sample_weight[rows]
    if model.class_weight is not None:
        weights = weights * model.class_weight[codes]
    upper = np.multiply(model.cost[pair], weights, out=np.zeros(len(rows)), where=weights > 0)
    is_upper = (size > 0) & (size >= upper * (1 - 1e-14))

    certificate = model.certificate.parts[pair]
    scale = 1.0 if codes is not None else max(abs(model.intercept[pair]), np.abs(margins).max())
    blur = (certificate.status == "optimal") * np.nan_to_num(certificate.kkt_violation)
    shortfall = np.where(np.abs(needed - margins) <= blur + _ROUNDING * scale, 0, needed - margins)
    position = 1 + np.sign(shortfall).astype(int) + ((margins < 0) & (needed > 0))
    return pd.DataFrame(
        {
            "row": rows,
            "alpha": size if model.epsilon is None else alpha,
            "slack_multiplier": np.where(is_upper, 0.0, upper - size),
            "functional_margin": margins,
            "slack": np.maximum(needed - margins, 0),
            "bound": np.array(BOUNDS)[(size > 0).astype(int) + is_upper],
            "position": np.array(POSITIONS)[position],
        }
    )


def _require_training_rows(model: Model, X: Matrix) -> None:
    if model.cost is None or model.certificate is None:
        raise ValueError(
            "A LIBSVM model file holds neither C nor its vectors' rows, which diagnose needs. "
            "Fit the model with dualsvm."
        )
    same = count_rows(X) == model.shape_fit[0]
    if same and model.kernel.is_formula and len(model.support):
        difference = abs(sp.csr_array(X[model.support]) - sp.csr_array(model.vectors)).max()
        same = difference <= 1e-6 * abs(model.vectors).max()
    if not same:
        raise ValueError(
            f"diagnose needs the {model.shape_fit[0]} rows that the model was fitted on, in the "
            "same order. For other rows, use decision_function or explain."
        )
