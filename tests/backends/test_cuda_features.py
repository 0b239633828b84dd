"""The estimators' features, with rounds that really run on the device.

Fits of up to 512 rows are solved on the host, so these tests use more and count the launches.
"""

from collections import Counter

import numpy as np
import pytest
import sklearn.model_selection
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, blobs, data_for
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dualsvm import SVC, SVR, NuSVR, certify, leave_one_out, model_selection

N_ROWS = 520


@pytest.fixture
def launches(gpu, monkeypatch):
    """The number of launches of each CUDA kernel. The test must launch SMO."""
    counts = Counter()
    launch = gpu.launch

    def counted(program, name, *arguments, **options):
        counts[name] += 1
        launch(program, name, *arguments, **options)

    monkeypatch.setattr(gpu, "launch", counted)
    yield counts
    assert counts["smo"] > 0


def on_cpu(model):
    return clone(model).set_params(device="cpu")


@pytest.mark.parametrize(
    ("model", "apart"), [(SVC(C=1e4), 6), (SVR(epsilon=0, C=0.1), 1)], ids=["separable", "no tube"]
)
def test_the_certificate_is_that_of_the_returned_model(launches, model, apart):
    X, y = blobs(N_ROWS, apart=apart)
    model = clone(model).set_params(device="cuda").fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_certified(model, X, y, rounding=1e-8)
    assert certify(model, X, y).status == "optimal"


@pytest.mark.parametrize("kernel", ["sigmoid", "precomputed"])
def test_an_indefinite_kernel_is_stationary(launches, kernel):
    X, y = blobs(N_ROWS, apart=4)
    if kernel == "precomputed":  # Every pair of rows curves upwards, so SMO cannot see the fault.
        X = np.exp(-((cdist(X, X, "chebyshev") / 3) ** 2))
    certificate = SVC(kernel=kernel, gamma=0.01, C=0.1, device="cuda").fit(X, y).certificate_
    assert certificate.status == "stationary"
    assert certificate.convex is False
    assert certificate.gap == np.inf


def test_a_quantile_has_its_share_of_the_rows_below_it(launches):
    X, y = data_for(SVR, N_ROWS)
    model = SVR(quantile=0.9, epsilon=0, C=0.1, device="cuda").fit(X, y)
    residuals = y - model.predict(X)
    assert model.certificate_.status == "optimal"
    assert np.mean(residuals < -model.tol) <= 0.9
    assert np.mean(residuals > model.tol) <= 0.1
    assert_allclose(model.predict(X), on_cpu(model).fit(X, y).predict(X), atol=0.01)


def test_probabilities_have_the_power_that_the_cpu_finds(launches):
    X, y = blobs(N_ROWS, classes=3, apart=2)
    model = SVC(probability=True, device="cuda").fit(X, y)
    expected = on_cpu(model).fit(X, y)
    assert expected._model.prob_power != pytest.approx(1, abs=0.02)
    assert model._model.prob_power == pytest.approx(expected._model.prob_power, rel=0.01)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVR])
def test_many_outputs_equal_separate_fits(launches, kind):
    X, _ = blobs(N_ROWS)
    Y = np.column_stack([X[:, 0] + X[:, 1], np.sin(X[:, 2]), X[:, 3] - 0.5])
    method = "predict"
    if kind is SVC:
        Y = (Y > 0).astype(int)
        method = "decision_function"
    model = kind(C=0.3, device="cuda").fit(X, Y)
    assert model.certificate_.status == "optimal"
    expected = [getattr(on_cpu(model).fit(X, y), method)(X) for y in Y.T]
    assert_allclose(getattr(model, method)(X), np.column_stack(expected), atol=0.01)


@pytest.mark.parametrize("has_scaler", [False, True])
def test_a_search_scores_as_separate_fits_on_the_cpu_do(launches, has_scaler):
    X, y = data_for(SVR, N_ROWS)

    def scores(search, device):
        model = SVR(quantile=0.7, device=device)
        grid = {"C": [0.1, 0.3]}
        if has_scaler:
            model = make_pipeline(StandardScaler(), model)
            grid = {"svr__C": grid["C"]}
        return search(model, grid, cv=2, refit=False).fit(X, y).cv_results_["mean_test_score"]

    expected = scores(sklearn.model_selection.GridSearchCV, "cpu")
    assert_allclose(scores(model_selection.GridSearchCV, "cuda"), expected, atol=1e-3)


def test_folds_of_rows_that_lie_on_the_device(gpu, launches):
    X, y = blobs(N_ROWS, apart=3)
    model = SVC(device="cuda")
    options = {"cv": 3, "method": "decision_function"}
    found = model_selection.cross_val_predict(model, gpu.xp.asarray(X), y, **options)
    expected = sklearn.model_selection.cross_val_predict(on_cpu(model), X, y, **options)
    assert_allclose(found, expected, atol=0.01)


def test_permutations_score_as_on_the_cpu(launches):
    X, y = blobs(N_ROWS)
    model = SVC(device="cuda")
    options = {"cv": 2, "n_permutations": 3}
    _, found, _ = model_selection.permutation_test_score(model, X, y, **options)
    _, expected, _ = model_selection.permutation_test_score(on_cpu(model), X, y, **options)
    assert_allclose(found, expected, atol=0.011)


@pytest.mark.slow
def test_leaving_one_out_predicts_as_on_the_cpu(launches):
    X, y = blobs(N_ROWS, features=2, apart=4)
    model = SVC(kernel="poly", degree=2, coef0=1, C=0.1, device="cuda")
    assert_array_equal(leave_one_out(model, X, y), leave_one_out(on_cpu(model), X, y))
