"""A default search finds the same model whatever units X and y are measured in."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from dualsvm import SVCCV, SVR, SVRCV, certify, load, save


@pytest.fixture(scope="module")
def plane():
    random = np.random.default_rng(0)
    X = random.random((80, 4))
    return X, X @ [3.0, -2.0, 1.0, 0.0] + 0.05 * random.normal(size=80)


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize(
    "kernel", ["rbf", "linear", "laplacian", "chi2", "tanimoto", "precomputed", dot]
)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e3, 1e-4), (1e-3, 1e3)])
def test_regression_ignores_both_units(plane, kernel, x_unit, y_unit):
    def fitted_values(X, y):
        X = dot(X, X) if kernel == "precomputed" else X
        return SVRCV(kernel=kernel, Cs=4, gammas=2, cv=2).fit(X, y).predict(X)

    X, y = plane
    plain = fitted_values(X, y)
    assert np.std(plain - y) < 0.15 * np.std(y)
    assert_allclose(fitted_values(x_unit * X, y_unit * y) / y_unit, plain, atol=0.03)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_linear_grid_reaches_the_small_c_of_wide_data(container, unit):
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 150)) + 0.25 * y[:, None]
    best = SVCCV(kernel="linear", Cs=np.logspace(-5, 1, 13)).fit(X, y).best_score_
    search = SVCCV(kernel="linear").fit(container(unit * X), y)
    assert search.best_score_ >= best - 0.02
    lowest_cost = search.cv_results_["param_C"].min()
    assert lowest_cost == pytest.approx(1 / (16 * (unit * X).var(axis=0).sum()), rel=1e-3)


def test_the_linear_grid_reaches_the_columns_that_a_large_one_dwarfs():
    X = np.random.default_rng(0).normal(size=(100, 4))
    y = X[:, 1] > X[:, 2]
    assert SVCCV(kernel="linear").fit(X * [1000, 1, 1, 1], y).best_score_ > 0.9


def test_one_wild_target_does_not_widen_the_tube(plane):
    X, y = plane
    search = SVRCV(Cs=3, gammas=2, scoring="neg_median_absolute_error", cv=2)
    search.fit(X, np.r_[1e6, y[1:]])
    assert search.score(X[1:], y[1:]) > 0.95


def test_the_derived_epsilon_is_reported_and_kept(plane, tmp_path):
    X, y = plane
    search = SVRCV(Cs=2, gammas=1, cv=2).fit(X, y)
    assert search.best_params_["epsilon"] == pytest.approx(0.1 * y.std(), rel=1e-3)
    assert_allclose(SVR(**search.best_params_).fit(X, y).predict(X), search.predict(X))
    assert certify(search, X, y).status == "optimal"

    save(search, tmp_path / "model.dsvm")
    loaded = load(tmp_path / "model.dsvm")
    assert loaded.epsilon == "scale"
    assert loaded.best_estimator_.epsilon == search.best_params_["epsilon"]
    assert loaded.to_sklearn().epsilon == search.best_params_["epsilon"]
