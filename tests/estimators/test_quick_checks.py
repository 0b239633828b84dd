"""The native passes that stand in for NumPy's and scikit-learn's in a tiny fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dualsvm import SVC
from dualsvm._backends.moments import distant_origin
from dualsvm._runtime.sums import largest_size


def table():
    return np.random.default_rng(0).integers(-5, 6, size=(30, 7)), np.arange(30) % 2


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float32, ">f8", np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_plain_array_gives_the_model_of_its_list(dtype, order):
    X, y = table()
    model = SVC().fit(np.array(X, dtype, order=order), y)
    assert_array_equal(model.dual_coef_, SVC().fit(X.tolist(), y).dual_coef_)


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("at", [0, 100, 209])
def test_a_value_that_is_not_finite_is_found_anywhere(fault, at):
    X, y = table()
    X = np.array(X, np.float32, order="F")
    X.flat[at] = fault
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        SVC().fit(X, y)


@pytest.mark.parametrize("count", [0, 3, 16, 37])
def test_the_largest_size_is_numpys(count):
    values = np.random.default_rng(count).normal(size=count)
    assert largest_size(values) == largest_size(-values) == np.abs(values).max(initial=0)


def test_the_far_columns_are_those_four_deviations_from_0():
    X = np.random.default_rng(0).normal(size=(50, 6)) + np.array([0, 3, 6, -6, 1e15, 0])
    X[:, 5] = 0
    is_far = np.abs(X.mean(axis=0)) > 4 * X.std(axis=0)
    assert_array_equal(distant_origin(X), np.where(is_far, np.median(X, axis=0), 0))
    assert is_far.tolist() == [False, False, True, True, True, False]
