"""Kernels that are not positive semidefinite by construction."""

import pickle

import numpy as np
import pytest
import sklearn.svm
from scipy.spatial.distance import cdist

from dualsvm import SVC, SVCCV, SVR, OneClassSVM, certify, load, save


def sample(count, n_classes=2):
    y = np.arange(count) % n_classes
    return np.random.default_rng(0).normal(size=(count, 6)) + 0.5 * y[:, None], y


def gaussian(A, B):
    return np.exp(-cdist(A, B, "sqeuclidean") / 20)


def chebyshev(A, B):
    """Every pair of rows curves upwards, so SMO's own steps cannot see that it is indefinite."""
    return np.exp(-((cdist(A, B, "chebyshev") / 3) ** 2))


def assert_stationary(told):
    assert (told.status, told.convex) == ("stationary", False)
    assert told.primal == told.gap == told.relative_gap == np.inf
    assert told.kkt_violation <= 1e-3 and np.isfinite(told.dual)


@pytest.mark.parametrize("count", [90, 700])
@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="precomputed"),
        SVR(kernel="precomputed"),
        OneClassSVM(kernel="precomputed"),
        SVC(kernel=chebyshev, cache_size=1),
        SVC(kernel="sigmoid", gamma=0.002),
        SVC(kernel="poly", degree=2, coef0=-0.01),
    ],
    # A function's address differs between the processes of pytest-xdist.
    ids=lambda model: repr(model).partition(" at 0x")[0],
)
def test_an_indefinite_kernel_is_stationary_and_claims_no_bound(model, count):
    X, y = sample(count)
    X = chebyshev(X, X) if model.kernel == "precomputed" else X
    model.fit(X, y)
    assert model.fit_status_ == 0
    assert_stationary(model.certificate_)
    assert_stationary(certify(model, X, y))


def test_a_few_wrong_values_in_a_large_matrix_are_found():
    X, y = sample(1500)
    K = gaussian(X, X)
    K[700, 20] = K[20, 700] = K[700, 20] - 0.8
    assert SVC(kernel="precomputed", C=1e-3).fit(K, y).certificate_.convex is False


@pytest.mark.parametrize("count", [200, 900])
@pytest.mark.parametrize("kernel", [gaussian, lambda A, B: A @ B.T], ids=["rbf", "linear"])
@pytest.mark.parametrize(
    "rounded",
    [np.asarray, np.float32, lambda K: K.round(4), lambda K: np.float32(K) * np.float64(0.37)],
    ids=["float64", "float32", "text", "rescaled"],
)
def test_rounding_does_not_make_a_kernel_indefinite(count, kernel, rounded):
    X, y = sample(count)
    X[:20] *= 1e-3  # whose values lose all their digits in text
    X[20:40] = X[40:60]
    K = rounded(kernel(X, X))
    model = SVC(kernel="precomputed", C=10).fit(K, y)
    assert (model.certificate_.status, model.certificate_.convex) == ("optimal", None)
    assert certify(model, K, y).convex is True


def test_curvature_that_the_fixed_sum_rules_out_does_not_count():
    X, y = sample(600)
    K = -cdist(X, X)
    assert np.linalg.eigvalsh(K)[0] < -100
    told = certify(SVC(kernel="precomputed").fit(K, y), K, y)
    assert (told.status, told.convex) == ("optimal", True)


def test_another_librarys_model_can_be_stationary():
    X, y = sample(90)
    K = chebyshev(X, X)
    theirs = sklearn.svm.SVC(kernel="precomputed", tol=1e-5).fit(K, y).set_params(tol=1e-3)
    assert_stationary(certify(theirs, K, y))


def test_the_status_survives_searches_files_and_pickles(tmp_path):
    X, y = sample(120, n_classes=3)
    model = SVCCV(kernel="sigmoid", Cs=[1, 2], gammas=[0.05], cv=2).fit(X, y).best_estimator_
    save(model, tmp_path / "model.dsvm")
    for copy in load(tmp_path / "model.dsvm"), pickle.loads(pickle.dumps(model)):
        assert copy.fit_status_ == 0
        assert copy.certificate_ == model.certificate_
        for told in copy.certificate_, *copy.certificate_.parts:
            assert_stationary(told)


def test_a_limit_outranks_it():
    X, y = sample(120, n_classes=3)
    with pytest.warns(UserWarning, match="'max_iter'.*the kernel is indefinite"):
        told = SVC(kernel="sigmoid", max_iter=2).fit(X, y).certificate_
    assert (told.status, told.primal) == ("max_iter", np.inf)
