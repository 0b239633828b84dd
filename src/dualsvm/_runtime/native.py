"""The decorators of compiled functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dualsvm._runtime.jit import Helper, Leaf


def compiled(function: Callable[..., Any] | None = None, *, reorder_sums: bool = False) -> Any:
    """Mark a function that is compiled, and that Python may call.

    Its annotations are its signature, so they must use the exact types of `_runtime/types.py`.
    `reorder_sums` lets the compiler reorder floating-point sums, so that they vectorise.
    """
    if function is None:
        return partial(compiled, reorder_sums=reorder_sums)
    return Leaf(function, reorder_sums)


def helper(
    function: Callable[..., Any] | None = None, *, inline: bool = True, reorder_sums: bool = False
) -> Any:
    """Mark a function that only compiled code calls. It takes its types from each caller."""
    if function is None:
        return partial(helper, inline=inline, reorder_sums=reorder_sums)
    return Helper(function, reorder_sums) if inline else Leaf(function, reorder_sums)
