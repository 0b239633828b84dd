"""The lasso on a Gram matrix, against scikit-learn's, and the L1 fits that use it."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.linear_model import LassoLars

from dualsvm import LinearSVC
from dualsvm._linear import dense_lasso
from dualsvm._linear.proximal import ProximalNewton


@pytest.mark.parametrize("seed", range(4))
def test_every_step_descends_and_the_end_is_the_lassos_optimum(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(80, 30)).cumsum(axis=1)  # Neighbouring columns are alike.
    y = X[:, 3] - X[:, 20] + random.normal(size=80)
    gram = X.T @ X
    w = np.zeros(30)
    slopes = X.T @ y

    def objective():
        return np.abs(w).sum() + np.square(y - X @ w).sum() / 2

    for _ in range(30):
        if is_solved := dense_lasso.make_passes(gram, slopes, w, 1e-8, 5):
            break
        before = objective()
        dense_lasso.solve_on_support(gram, slopes, w)
        assert objective() <= before + 1e-10
        assert_allclose(slopes, X.T @ (y - X @ w), atol=1e-8)
    assert is_solved
    assert_allclose(w, LassoLars(alpha=1 / 80, fit_intercept=False).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_fit_by_gram_matrices_equals_one_without(form, monkeypatch):
    X, y = load_digits(return_X_y=True)
    X = form(np.c_[X, X[:, 20]] / 16)  # The copied column makes the Gram matrix singular.
    model = LinearSVC(penalty="l1", C=0.5, tol=1e-7)
    calls = []
    solve = dense_lasso.solve_on_support
    monkeypatch.setattr(dense_lasso, "solve_on_support", lambda *a: calls.append(solve(*a)))
    by_gram = model.fit(X, y == 8).decision_function(X)
    assert calls
    assert model.certificate_.status == "optimal"
    monkeypatch.setattr(ProximalNewton, "_gram_if_it_pays", lambda *_: None)
    assert_allclose(by_gram, model.fit(X, y == 8).decision_function(X), atol=2e-3)
