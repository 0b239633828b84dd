"""A model's history, with the rows that a fit of many classes leaves out."""

import numpy as np

from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import parts_of


def history_of(model: Model) -> Floats | None:
    """`model.history`, with at least one row for each problem.

    A problem without rows gets one from its certificate, at the time of the fit's last round.
    """
    recorded = model.history
    if recorded is None or model.certificate is None or model.n_iter is None:
        return recorded
    missing = np.setdiff1d(np.arange(len(model.n_iter)), recorded[:, 0].astype(np.int64))
    if not len(missing):
        return recorded

    parts = parts_of(model.certificate)
    seconds = np.full(len(missing), recorded[:, 2].max(initial=0))
    added = np.column_stack(
        [missing, model.n_iter[missing], seconds, parts.dual[missing], parts.kkt_violation[missing]]
    )
    rows = np.vstack([recorded, added])
    return rows[rows[:, 0].argsort(kind="stable")]
