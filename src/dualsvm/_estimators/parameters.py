"""What the estimators' parameters may be."""

import os
from functools import cache
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np

from dualsvm._estimators.constraints import Choice, Interval, StrOptions, check_value, choices_of
from dualsvm._kernels.kernel import NAMES

POSITIVE = Interval(Real, 0, None, closed="neither")
POSITIVE_OR_INFINITE = Interval(Real, 0, np.inf, closed="right")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="right")

SHARED_CONSTRAINTS: dict[str, Any] = {
    "tol": [POSITIVE],
    "verbose": ["verbose"],
    "max_iter": [Interval(Integral, -1, None, closed="left")],
    "n_jobs": [
        None,
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
    ],
    "warm_start": ["boolean"],
    "max_time": [None, POSITIVE_OR_INFINITE],
}
KERNEL_CONSTRAINTS: dict[str, Any] = SHARED_CONSTRAINTS | {
    "kernel": [StrOptions(set(NAMES)), callable],
    "degree": [Interval(Integral, 0, None, closed="left")],
    "gamma": [StrOptions({"scale", "auto"}), NOT_NEGATIVE],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "shrinking": ["boolean"],
    "cache_size": [StrOptions({"auto"}), POSITIVE],
    "device": [StrOptions({"cpu", "cuda"})],
    "checkpoint": [None, str, os.PathLike],
}


def check_parameters(estimator: Any) -> None:
    """Check every parameter against the estimator's `_parameter_constraints`."""
    owner = type(estimator).__name__
    for name, choices in _choices_by_parameter(estimator.__class__).items():
        check_value(owner, name, choices, getattr(estimator, name))


def check_parameter(estimator: Any, name: str) -> None:
    """Check one parameter, unless the estimator is of a subclass that does not take it."""
    choices = _choices_by_parameter(estimator.__class__).get(name)
    if choices is not None:
        check_value(type(estimator).__name__, name, choices, getattr(estimator, name))


def check_arguments(owner: str, constraints: dict[str, Any], values: dict[str, Any]) -> None:
    """Check the arguments of the function called `owner`."""
    for name, listed in constraints.items():
        check_value(owner, name, choices_of(listed), values[name])


@cache
def _choices_by_parameter(kind: Any) -> dict[str, list[Choice]]:
    listed = kind._parameter_constraints
    names = sorted(listed.keys() & signature(kind.__init__).parameters.keys())
    return {name: choices_of(listed[name]) for name in names if listed[name] != "no_validation"}
