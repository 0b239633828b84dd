"""The optimum of a linear problem, by Clarabel."""

import clarabel
import numpy as np
import scipy.sparse as sp


def optimum_of(model, X, w, target, cost):
    """Of the textbook primal, over w, its sizes under the L1 penalty, and the slacks."""
    X, (n, d), each_row = X.astype(float), X.shape, sp.eye_array(len(X))
    if w.ndim == 2:
        leads = [
            sp.hstack([sp.diags_array(own) @ sp.csr_array(X) for own in (target - rival).T])
            for rival in np.eye(w.shape[1])
        ]
        rows, bounds = [-lead for lead in leads], list(target.T - 1.0)
    elif hasattr(model, "epsilon"):
        rows, bounds = [X, -X], [model.epsilon + target, model.epsilon - target]
    else:
        rows, bounds = [-target[:, None] * X], [-np.ones(n)]
    is_l1, is_squared = getattr(model, "penalty", "") == "l1", model._form.is_squared
    blocks = [[sp.csr_array(each), None, -each_row] for each in rows]
    blocks += [[None, None, -each_row]]
    blocks += [[sign * sp.eye_array(d, w.size), -sp.eye_array(d), None] for sign in (1, -1)]
    curvatures = np.r_[np.full(w.size, 1.0 - is_l1), np.full(d, 0.0), 2 * cost * is_squared]
    slopes = np.r_[np.zeros(w.size), np.full(d, 1.0 * is_l1), cost * (not is_squared)]
    A, b = sp.block_array(blocks, format="csc"), np.concatenate([*bounds, np.zeros(n + 2 * d)])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-10, 1e-10
    P, cones = sp.diags_array(curvatures, format="csc"), [clarabel.NonnegativeConeT(len(b))]
    return clarabel.DefaultSolver(P, slopes, A, b, cones, settings).solve().obj_val
