"""Double-double sums, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from dualsvm._kernels.precise import precise_product

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_terms_that_cancel_to_fifteen_digits_leave_a_correct_sum(form):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 7)) * (random.random((60, 7)) < 0.6) * 10.0 ** np.arange(0, 70, 10)
    weights = random.normal(size=(3, 60))
    X = np.vstack([X, X * (1 + 1e-15)])
    weights = np.hstack([weights, -weights])
    want = (exact(weights) @ exact(X)).astype(float)
    assert not np.allclose(weights @ X, want, rtol=1e-3, atol=0)
    got = precise_product(weights, form(X))
    np.testing.assert_allclose(got.toarray() if sp.issparse(got) else got, want, rtol=1e-12)
