"""What a parameter may be, in the notation of scikit-learn, whose own classes for it are private.

A parameter has a list of choices: those below, None, `callable`, a type, or a name in `_NAMED`.
"""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp


class InvalidParameterError(ValueError, TypeError):
    """It has the name and the bases of scikit-learn's."""


class Choice(NamedTuple):
    """One kind of value that a parameter may have."""

    allows: Callable[[Any], object]
    description: str  # It is empty if error messages should not offer this choice.


def Interval(kind: Any, low: float | None, high: float | None, *, closed: str) -> Choice:
    """Numbers of this kind in a range. `closed` is "left", "right", "both" or "neither"."""
    includes_low = closed in ("left", "both")
    includes_high = closed in ("right", "both")
    least = -math.inf if low is None else low
    most = math.inf if high is None else high

    def allows(value: Any) -> object:
        if not isinstance(value, kind):
            return False
        is_at_an_end = (includes_low and value == least) or (includes_high and value == most)
        return least < value < most or is_at_an_end

    noun = "an int" if kind is Integral else "a float"
    digits = 0 if kind is Integral else 1
    opening = "[" if includes_low else "("
    closing = "]" if includes_high else ")"
    ends = f"{opening}{least:.{digits}f}, {most:.{digits}f}{closing}"
    return Choice(allows, f"{noun} in the range {ends}")


def StrOptions(options: set[str]) -> Choice:
    listed = ", ".join(repr(option) for option in sorted(options))
    return Choice(
        lambda value: isinstance(value, str) and value in options, f"a str among {{{listed}}}"
    )


def Hidden(choice: Choice) -> Choice:
    """A choice that is accepted, but never suggested."""
    return choice._replace(description="")


def _is_array_like(value: Any) -> bool:
    is_sized = any(hasattr(value, name) for name in ("__len__", "shape", "__array__"))
    return is_sized and not (np.isscalar(value) or sp.issparse(value))


def _is_splitter(value: Any) -> bool:
    return hasattr(value, "split") and hasattr(value, "get_n_splits")


def _is_iterable(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


_BOOLEAN = Choice(lambda value: isinstance(value, bool | np.bool_), "an instance of 'bool'")
_NAMED: dict[str, list[Any]] = {
    "boolean": [_BOOLEAN],
    "verbose": [Interval(Integral, 0, None, closed="left"), _BOOLEAN],
    "random_state": [Interval(Integral, 0, 2**32, closed="left"), np.random.RandomState, None],
    "array-like": [Choice(_is_array_like, "an array-like")],
    "sparse matrix": [Choice(sp.issparse, "a sparse matrix")],
    "cv_object": [
        Interval(Integral, 2, None, closed="left"),
        Choice(_is_splitter, "an object implementing 'split' and 'get_n_splits'"),
        Choice(_is_iterable, "an iterable"),
        None,
    ],
}


def choices_of(listed: list[Any]) -> list[Choice]:
    """A parameter's list, with each name replaced by the choices that it stands for."""
    expanded = []
    for item in listed:
        expanded += _NAMED[item] if isinstance(item, str) else [item]
    return [_choice(item) for item in expanded]


def _choice(given: Any) -> Choice:
    if isinstance(given, Choice):
        return given
    if given is None:
        return Choice(lambda value: value is None, "None")
    if given is callable:
        return Choice(callable, "a callable")
    if hasattr(given, "is_satisfied_by"):  # A user's subclass may list scikit-learn's classes.
        return Choice(given.is_satisfied_by, str(given))
    return Choice(lambda value: isinstance(value, given), f"an instance of {given.__name__!r}")


def check_value(owner: str, name: str, choices: list[Choice], value: Any) -> None:
    for choice in choices:
        if choice.allows(value):
            return
    offered = [choice.description for choice in choices if choice.description]
    allowed = offered[-1]
    if len(offered) > 1:
        allowed = f"{', '.join(offered[:-1])} or {allowed}"
    raise InvalidParameterError(
        f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
    )
