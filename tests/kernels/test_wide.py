"""Sparse rows with far more columns than values."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import values

from dualsvm import SVC, SVDD, SVR, certify, load, save

WIDTH = 2**28


def narrow_and_wide(count, has_constant):
    """The later rows use columns that the earlier ones do not."""
    random = np.random.default_rng(0)
    X = random.random((count, 300)) * (random.random((count, 300)) < 0.03)
    X[: count // 2, ::7] = 0
    X[:, 150] = 50 * has_constant
    narrow = sp.csr_array(X)
    columns = np.sort(random.choice(WIDTH, 300, replace=False))
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (count, WIDTH))
    return narrow, wide


@pytest.mark.parametrize("has_constant", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        SVC(gamma=0.3),
        SVC(kernel="laplacian", gamma=0.3),
        SVC(kernel="linear", probability=True),
        SVR(kernel="linear"),
        SVDD(kernel="linear"),
    ],
    ids=repr,
)
def test_unused_columns_change_nothing_and_take_no_memory(model, has_constant, tmp_path):
    narrow, wide = narrow_and_wide(240, has_constant)
    y = np.arange(120) % 3
    want = values(model.fit(narrow[:120], y), narrow)
    tracemalloc.start()
    try:
        save(model.fit(wide[:120], y), tmp_path / "model.dsvm")
        loaded = load(tmp_path / "model.dsvm")
        got = values(loaded, wide)
        first = values(loaded, wide[:1])
        status = certify(loaded, wide[:120], y).status
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < WIDTH / 4
    assert status == "optimal"
    assert loaded.support_vectors_.shape[1] == WIDTH
    assert_allclose(got, want, atol=1e-8)
    assert_allclose(first, want[:1], atol=1e-8)
