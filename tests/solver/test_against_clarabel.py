"""Every formulation against an interior-point solver that shares nothing with ours."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import ESTIMATORS, assert_certified, blobs, clarabel_dual, data_for, minimise, values

from dualsvm import SVC, SVR, NuSVC

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 2, "coef0": 1.0},
    "rbf": {"kernel": "rbf"},
}


def assert_agrees(model, X, y, weights=None, atol=1e-4):
    optimum, want = clarabel_dual(model, X, y, weights)
    assert model.certificate_.status == "optimal"
    assert_allclose([model.certificate_.dual, model.certificate_.primal], optimum, rtol=1e-6)
    errors = values(model, X) - want
    size = np.abs(model.alpha_)
    bounds = model._model.cost * (1 if weights is None else weights)
    if ((size > 0) & (size < bounds * (1 - 1e-9))).sum() < (3 if hasattr(model, "nu") else 1):
        # The equality multipliers need not be unique, and in NuSVC they also set the scale.
        errors = want - np.polyval(np.polyfit(values(model, X), want, 1), values(model, X))
    assert np.abs(errors).max() <= atol * max(1, np.abs(want).max())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("variation", ["plain", "duplicates", "weights"])
def test_dual(kind, kernel, variation):
    X, y = data_for(kind, 61, seed=len(variation))
    X, rng = X + 1, np.random.default_rng(0)
    if variation == "duplicates":
        X[40:] = X[:21]  # some with the same target and some with another
    weights = rng.uniform(0.2, 3, len(X)) if variation == "weights" else None
    settings = KERNELS[kernel] | ({"nu": 0.7} if kind is NuSVC else {})  # leaves a margin
    model = kind(**settings).fit(X, y, sample_weight=weights)
    assert_agrees(model, X, y, weights)
    assert_certified(model, X, y, weights)


@pytest.mark.parametrize("kind", [SVC, SVR])
@given(
    kernel=st.sampled_from(list(KERNELS)),
    rows=st.integers(8, 50),
    log_c=st.floats(-4, 5),
    seed=st.integers(0, 2**16),
)
def test_dual_at_tiny_and_huge_c(kind, kernel, rows, log_c, seed):
    X, y = data_for(kind, rows, features=3, seed=seed)
    model = kind(C=10**log_c, **KERNELS[kernel]).fit(X, y)
    assert_agrees(model, X, y, atol=1e-3)
    assert_certified(model, X, y, rounding=1e-6)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_dual_with_the_minmax_kernel(kind, form):
    X, y = data_for(kind, 61, features=6)
    X = np.floor(2 * X).clip(0)
    X[:2] = 0
    model = kind(kernel="minmax").fit(form(X), y)
    assert_agrees(model, X, y)
    assert_certified(model, X, y)


@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize(("rows", "features"), [(60, 3), (20, 50), (1500, 6)])
def test_linear_primal(rows, features, C):
    """Over w, b and the slacks."""
    X, y = blobs(rows, features=features)
    signed = (2 * y - 1)[:, None] * np.c_[X, np.ones(rows)]
    P = sp.diags(np.r_[np.ones(features), np.zeros(1 + rows)])
    q = np.r_[np.zeros(features + 1), np.full(rows, C)]
    below = -sp.bmat([[signed, sp.eye(rows)], [None, sp.eye(rows)]])
    x, optimum, _ = minimise(P, q, np.empty((0, len(q))), [], below, np.repeat([-1, 0], rows))
    model = SVC(kernel="linear", C=C, tol=1e-8).fit(X, y)
    assert_allclose(model.coef_[0], x[:features], atol=1e-5)
    assert_allclose([model.certificate_.dual, model.certificate_.primal], optimum, rtol=1e-7)
    if ((model.alpha_ > 0) & (model.alpha_ < C)).any():
        assert_allclose(model.intercept_, x[features], atol=1e-5)
