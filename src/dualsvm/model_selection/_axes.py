"""The values of C, gamma and epsilon that SVCCV and SVRCV try."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from dualsvm._backends.protocol import Workload
from dualsvm._estimators.inputs import shape_of
from dualsvm._kernels.kernel import EXPONENTIAL, family_of
from dualsvm.model_selection._folds import changed
from dualsvm.model_selection._kernel_solver import uses_gamma
from dualsvm.model_selection._scales import Data, given_scale, linear_scale, target_scale

N_COSTS = 7
N_GAMMAS = 6
# The ends of the default grids. A regression's C and epsilon are in units of the targets' scale.
# Where no gamma takes the units of X out of the kernel, C is also divided by the kernel's scale.
# Gamma is in units of "scale". Polynomial and sigmoid kernels grow wild at a large gamma.
_EPSILON = 0.1
_LINEAR_COSTS = (2.0**-4, 2.0**8)
_COSTS = (2.0**-2, 2.0**10)
_REGRESSION_COSTS = (2.0**-4, 2.0**8)
_EXPONENTIAL_GAMMAS = (2.0**-6, 2.0**4)
_OTHER_GAMMAS = (2.0**-5, 1.0)


def default_grid(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None
) -> tuple[list[float], list[float] | None]:
    """Ascending values of C, and of gamma if the kernel has one."""
    data = Data.of(estimator, X, y, sample_weight)
    return cost_axis(data, N_COSTS), gamma_axis(data, N_GAMMAS)


def cost_axis(data: Data, Cs: Any) -> list[Any]:
    if not isinstance(Cs, Integral):
        return _listed("Cs", Cs, "a count, or a list of finite numbers above 0", _is_cost)
    is_regression = is_regressor(data.estimator)
    lowest, highest = _REGRESSION_COSTS if is_regression else _COSTS
    unit = target_scale(data) if is_regression else 1.0
    if data.estimator.kernel == "linear":
        scale = linear_scale(data)
        lowest, highest = _LINEAR_COSTS
        highest *= scale.total / scale.typical
        unit /= scale.total
    elif family_of(data.estimator.kernel).outer_function is None:
        unit /= given_scale(data)
    return _spread((lowest, highest), int(Cs), unit)


def gamma_axis(data: Data, gammas: Any) -> list[Any] | None:
    estimator = data.estimator
    if not uses_gamma(estimator):
        return None
    if not isinstance(gammas, Integral):
        wanted = "a count, or a list of 'scale', 'auto' or finite numbers from 0"
        return _listed("gammas", gammas, wanted, _is_gamma)
    estimator = changed(estimator, gamma="scale")
    backend = estimator._backend(data.X, Workload())
    scale = estimator._resolve_kernel(backend, shape_of(data.X)[1], data.weights).gamma
    is_exponential = family_of(estimator.kernel).outer_function == EXPONENTIAL
    return _spread(_EXPONENTIAL_GAMMAS if is_exponential else _OTHER_GAMMAS, int(gammas), scale)


def epsilon_axis(data: Data, epsilon: Any, epsilons: Any) -> list[Any] | None:
    """None where the caller fixed epsilon. A derived value is listed, so that results report it."""
    if epsilons is not None:
        return _listed("epsilons", epsilons, "a list of finite numbers from 0", _is_from_zero)
    return [_rounded(_EPSILON * target_scale(data))] if epsilon == "scale" else None


def _spread(ends: tuple[float, float], count: int, unit: float) -> list[float]:
    """Evenly on a log scale, to four digits. A single value is the unit itself."""
    lowest, highest = ends
    factors = np.geomspace(lowest, highest, count) if count > 1 else [1.0]
    return [_rounded(unit * factor) for factor in factors]


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _listed(name: str, values: Any, wanted: str, is_valid: Any) -> list[Any]:
    items = values if np.iterable(values) else ()
    listed = [value.item() if isinstance(value, np.generic) else value for value in items]
    if not listed or not all(map(is_valid, listed)):
        raise ValueError(f"{name} must be {wanted}; got {values!r}.")
    return listed


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_cost(value: Any) -> bool:
    return _is_finite(value) and value > 0


def _is_gamma(value: Any) -> bool:
    return value in ("scale", "auto") if isinstance(value, str) else _is_from_zero(value)


def _is_from_zero(value: Any) -> bool:
    return _is_finite(value) and value >= 0
