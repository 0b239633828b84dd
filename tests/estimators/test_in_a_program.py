"""The estimators among scikit-learn's tools, threads and processes."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ESTIMATORS, blobs, data_for, values
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from dualsvm import SVC

TOOLS = {
    "Pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "GridSearchCV": lambda model: GridSearchCV(model, {"C": [0.01, 1, 100]}, cv=3),
    "CalibratedClassifierCV": lambda model: CalibratedClassifierCV(model, ensemble=False),
    "OneVsRestClassifier": OneVsRestClassifier,
    "RFE": lambda model: RFE(model.set_params(kernel="linear")),
    "Bagging": lambda model: BaggingClassifier(model.set_params(gamma=0.3), 3, random_state=0),
    "AdaBoost": lambda model: AdaBoostClassifier(model.set_params(gamma=0.3, C=99), n_estimators=3),
}


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_inside_scikit_learns_tools(tool):
    X, y = blobs(90, classes=3)
    ours, theirs = (tool(model).fit(X, y) for model in (SVC(), svm.SVC(tol=1e-9)))
    method = "predict_proba" if hasattr(theirs, "predict_proba") else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)


def test_folds_of_a_precomputed_kernel_are_cut_both_ways():
    X, y = blobs(60)
    want = cross_val_predict(SVC(kernel="linear"), X, y)
    assert_array_equal(cross_val_predict(SVC(kernel="precomputed"), X @ X.T, y), want)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_copies_keep_everything(kind, kernel, tmp_path):
    X, y = data_for(kind, 60, classes=3)
    model = kind(kernel=kernel).fit(X := X + 3, y)  # a linear boundary cannot go round the origin
    want = values(model, X)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_array_equal(values(twin, X), want)
        assert twin.certificate_ == model.certificate_ and twin.history_.equals(model.history_)


def test_a_pickle_grows_with_the_support_vectors_and_not_the_rows():
    X, y = blobs(5000, apart=8)
    assert len(pickle.dumps(SVC().fit(X, y))) < X.nbytes / 10


def fitted_values(seed):
    X, y = blobs(1500, seed=seed)
    return SVC(n_jobs=2, tol=1e-9).fit(X, y).decision_function(X)


def test_fits_and_predictions_from_several_threads():
    X, y = blobs(1500)
    shared, want = SVC().fit(X, y), [fitted_values(seed) for seed in range(4)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = [each["num_threads"] for each in threadpool_info()]
        assert_array_equal(list(pool.map(fitted_values, range(4))), want)
        assert [each["num_threads"] for each in threadpool_info()] == before
        pieces = list(pool.map(shared.decision_function, np.split(X, 10)))
    assert_array_equal(np.concatenate(pieces), shared.decision_function(X))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_fit_after_a_fork():
    want, context = fitted_values(0), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_array_equal(fitted_values(0), want), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_heavy_libraries_load_only_when_used():
    program = """
import sys, dualsvm
assert not {"sklearn", "numba", "pandas"} & set(sys.modules)
dualsvm.SVC().fit([[0], [1]], [0, 1]).predict([[2]])
assert not {"numba", "llvmlite", "matplotlib", "dask", "cupy", "sklearn.svm"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)
