"""Plots of what a model rests on, in Matplotlib.

Each function draws on the axes that it is given, or on a new figure, and returns the axes.
Shapes, fills and dashes carry the meaning, so the plots can be read without colour.
"""

# ruff: noqa: E402  (the extra is checked before the imports that need it)
from dualsvm._runtime.extras import require_extra as _require_extra

_require_extra("plot", "dualsvm.plot")

from dualsvm.plot._boundary import boundary
from dualsvm.plot._compare import compare_c
from dualsvm.plot._contributions import contributions
from dualsvm.plot._convergence import convergence
from dualsvm.plot._grid import grid
from dualsvm.plot._kkt import kkt

__all__ = ["boundary", "compare_c", "contributions", "convergence", "grid", "kkt"]
