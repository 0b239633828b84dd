"""The kernels that LIBSVM lacks, against scikit-learn on the same kernel precomputed."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, kernel_values, values
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel
from sklearn.model_selection import GridSearchCV

import dualsvm
from dualsvm import SVC, SVCCV, SVDD, SVR

pytestmark = pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto", "minmax"])
GAMMA = 0.2


def reference(kernel, A, B):
    if kernel == "minmax":
        return kernel_values(SVC(kernel=kernel), A, B)
    if kernel != "tanimoto":
        return (chi2_kernel if kernel == "chi2" else laplacian_kernel)(A, B, gamma=GAMMA)
    shared = A @ B.T
    either = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - shared
    return np.where(either > 0, shared / either.clip(1e-300), 1.0)


def rows_for(kernel, count, density=1.0, classes=2):
    X, y = blobs(count, classes, features=9)
    X = X * (np.random.default_rng(1).random(X.shape) < density)
    return X if kernel == "laplacian" else np.abs(X), y


@pytest.mark.parametrize("count, density, classes", [(80, 1, 3), (1500, 1, 2), (1500, 0.25, 2)])
def test_a_classifier_is_the_one_of_the_precomputed_kernel(kernel, count, density, classes):
    X, y = rows_for(kernel, count + 70, density, classes)
    train, labels, new = X[:count], y[:count], X[count:]
    model = SVC(kernel=kernel, gamma=GAMMA, tol=1e-8).fit(train, labels)
    peer = sklearn.svm.SVC(kernel="precomputed", tol=1e-8)
    peer.fit(reference(kernel, train, train), labels)
    expected = peer.decision_function(reference(kernel, new, train))
    assert model.certificate_.status == "optimal" and model.certificate_.convex
    assert_allclose(model.decision_function(new), expected, atol=1e-4)
    assert_allclose(model.decision_function(sp.csr_array(new[:2])), expected[:2], atol=1e-4)
    from_sparse = SVC(kernel=kernel, gamma=GAMMA, tol=1e-8).fit(sp.csr_array(train), labels)
    assert from_sparse.certificate_ == model.certificate_


def test_a_regression_is_the_one_of_the_precomputed_kernel(kernel):
    X = rows_for(kernel, 700)[0]
    y, K = np.sin(X[:, 0]) + X[:, 1], reference(kernel, X, X)
    peer = sklearn.svm.SVR(kernel="precomputed", tol=1e-8).fit(K, y)
    model = SVR(kernel=kernel, gamma=GAMMA, tol=1e-8).fit(X, y)
    assert_allclose(model.predict(X), peer.predict(K), atol=1e-4)


def test_a_search_scores_as_separate_fits_do(kernel):
    X, y = rows_for(kernel, 150)
    grid = {"C": [0.5, 8]} | ({} if kernel in ("tanimoto", "minmax") else {"gamma": [0.05, 0.4]})
    shared = SVCCV(kernel=kernel, Cs=grid["C"], gammas=[0.05, 0.4], cv=3).fit(X, y)
    apart = GridSearchCV(SVC(kernel=kernel), grid, cv=3).fit(X, y)
    assert_allclose(shared.cv_results_["mean_test_score"], apart.cv_results_["mean_test_score"])


@pytest.mark.parametrize("kind", [SVC, SVDD])
def test_a_saved_model_gives_the_same_values(kernel, kind, tmp_path):
    X, y = rows_for(kernel, 60)
    model = kind(kernel=kernel).fit(X, y)
    dualsvm.save(model, tmp_path / "model.dsvm")
    assert_array_equal(values(dualsvm.load(tmp_path / "model.dsvm"), X), values(model, X))


def test_exporters_and_the_gpu_refuse_it_by_name(kernel, tmp_path):
    X, y = rows_for(kernel, 30)
    model = SVC(kernel=kernel).fit(X, y)
    with pytest.raises(ValueError, match=kernel):
        model.to_sklearn()
    with pytest.raises(ValueError, match=kernel):
        dualsvm.save_libsvm_model(model, tmp_path / "model")
    with pytest.raises(ValueError, match=kernel):
        SVC(kernel=kernel, device="cuda").fit(X, y)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_only_the_laplacian_takes_negative_input(kernel, form):
    X, y = rows_for("chi2", 30)
    model = SVC(kernel=kernel).fit(X, y)
    X[7, 2] = -0.5
    for use in model.predict, lambda rows: model.fit(rows, y).predict(rows):
        if kernel == "laplacian":
            assert use(form(X)).shape == y.shape
        else:
            with pytest.raises(ValueError, match=rf"{kernel}.*-0\.5.*MinMaxScaler"):
                use(form(X))
