"""The one pass over a given kernel matrix, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dualsvm._kernels.symmetry import norm_bounds_of, symmetric
from dualsvm._runtime.threads import ThreadPool


def indefinite(n_rows):
    halves = np.random.default_rng(n_rows).normal(size=(n_rows, n_rows))
    K = halves + halves.T
    K[0, 0] = 0
    return K


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_rows", [2, 15, 17, 256, 601])
def test_a_symmetric_matrix_keeps_its_values_and_gets_numpys_bounds(n_rows, order):
    K = np.asarray(indefinite(n_rows), order=order)
    checked = symmetric(K, ThreadPool(2))
    assert checked.asymmetry == 0
    assert_array_equal(checked.values, K)
    assert_allclose(checked.norm_bounds, norm_bounds_of(K), rtol=1e-14)


@pytest.mark.parametrize("entry", [(0, 1), (1, 0), (255, 256), (600, 3), (300, 599), (600, 599)])
def test_one_changed_entry_is_averaged_or_refused(entry):
    K = indefinite(601)
    K[entry] += 1e-6
    checked = symmetric(K, ThreadPool(2))
    assert checked.asymmetry == np.abs(K - K.T).max()
    assert_array_equal(checked.values, (K + K.T) / 2)
    products = np.outer(checked.norm_bounds, checked.norm_bounds)
    assert (np.abs(checked.values) <= products * (1 + 1e-14)).all()

    K[entry] += 1e-3
    with pytest.raises(ValueError, match="not symmetric"):
        symmetric(K, ThreadPool(2))
