"""A lasso with few columns, solved on its Gram matrix G.

The objective is ‖w‖₁ plus a quadratic with the Hessian G. `slopes` is that quadratic's negative
gradient at w, and both functions keep it so. Coordinate descent finds the weights that are not 0,
but crawls where columns are alike, as neighbouring pixels are. A Newton step then finishes.
"""

import numpy as np

from dualsvm._linear.systems import factorised
from dualsvm._qp.coordinate_descent import shrunk
from dualsvm._runtime.native import compiled
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Writable

_LENGTHS = (1.0, 0.5, 0.25, 0.1)


@compiled
def make_passes(
    gram: Floats2D,
    slopes: Writable[Floats1D],
    w: Writable[Floats1D],
    tolerance: float,
    n_passes: int,
) -> bool:
    """Pass over the weights, and return whether a pass met the tolerance.

    `gram` is (n_columns, n_columns). It updates `slopes` and `w`, both (n_columns,).
    """
    for _ in range(n_passes):
        violation = 0.0
        for j in range(len(w)):
            row = gram[j]
            curvature = row[j] + 1e-200
            new = shrunk(w[j] + slopes[j] / curvature, 1 / curvature)
            step = new - w[j]
            if step != 0:
                for k in range(len(slopes)):
                    slopes[k] -= step * row[k]
                w[j] = new
                violation = max(violation, abs(step) * curvature)
        if violation <= tolerance:
            return True
    return False


def solve_on_support(gram: Floats, slopes: Floats, w: Floats) -> None:
    """Take a Newton step on the weights that are not 0. One that would change sign stops at 0."""
    support = np.flatnonzero(w)
    if not len(support):
        return
    old = w[support]
    signs = np.sign(old)
    rows = gram[support]
    downhill = slopes[support] - signs
    direction = factorised(rows.take(support, axis=1), 0.0)(downhill)
    for length in _LENGTHS:
        new = old + length * direction
        new[new * signs < 0] = 0.0
        step = new - old
        change = step @ rows
        if step @ (downhill - change[support] / 2) > 0:
            w[support] = new
            slopes -= change
            return
