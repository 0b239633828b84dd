"""Many small pairs: pivoting in vector lanes, prediction in pieces, and what is built on access."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

import dualsvm
from dualsvm import SVC, certify
from dualsvm._plan import forced_plan
from dualsvm._qp import pivoting


def clouds(n_classes, each, width, seed=0):
    """Classes of unequal sizes."""
    random = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), random.integers(n_classes, size=n_classes * (each - 1))]
    X = random.normal(size=(n_classes, width))[y] + random.normal(size=(len(y), width))
    return X / width**0.5, y


@pytest.mark.parametrize(
    ("settings", "width", "share"),
    [
        ({"C": 10}, 60, 0.99),
        ({"C": 0.05}, 60, 0.3),
        ({"C": 30}, 2, 0.1),
        ({"C": np.inf}, 30, 0.99),
        ({"kernel": "linear", "class_weight": "balanced"}, 60, 0.8),
        ({"kernel": "linear"}, 3, 0.0),
    ],
    ids=str,
)
def test_pivoting_finds_what_smo_finds(settings, width, share, monkeypatch):
    X, y = clouds(14, 6, width)
    X[-1], y[-1] = X[0], y[0]  # which makes the kernel matrix of 13 pairs singular
    solved, start = [], pivoting.start_by_pivoting
    model = SVC(decision_function_shape="ovo", device="cpu", **settings)
    monkeypatch.setattr(pivoting, "start_by_pivoting", lambda *a: start(*a) or solved.extend(a[3]))
    found = model.fit(X, y).decision_function(X)
    assert certify(model, X, y).relative_gap < 1e-9
    assert np.count_nonzero(solved[13:]) >= share * 78
    with forced_plan(pivoting=False):
        assert_allclose(found, model.fit(X, y).decision_function(X), atol=1e-7)


def test_one_row_alone_gets_the_values_and_the_vote_that_it_gets_among_others():
    X, y = clouds(50, 4, 5)
    model = SVC(decision_function_shape="ovo", device="cpu").fit(X, y)
    rows = np.random.default_rng(0).normal(size=(20, 5))
    theirs = model.to_sklearn()
    alone = np.vstack([model.decision_function(row) for row in rows[:, None]])
    assert_allclose(alone, theirs.decision_function(rows), atol=1e-10)
    assert [model.predict(row)[0] for row in rows[:, None]] == theirs.predict(rows).tolist()


def test_a_limit_on_steps_and_an_audit_leave_the_start_alone():
    X, y = clouds(12, 6, 40)
    with pytest.warns(sklearn.exceptions.ConvergenceWarning):
        model = SVC(max_iter=1).fit(X, y)
    assert model.n_iter_.max() == 1 and certify(model, X, y).status == "suboptimal"


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_predictions_in_pieces_are_scikit_learns(kernel, form):
    X, y = clouds(50, 4, 9)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel, probability=True).fit(X, y)
    with pytest.warns(UserWarning, match="cannot hold the power"):
        twin = model.to_sklearn()
    whole = model.predict_proba(X)
    for cache_size, count in ("auto", 200), (0.3, 200), (0.001, 5), ("auto", 1):
        rows, model.cache_size = form(X[:count]), cache_size
        assert_array_equal(model.predict(rows), twin.predict(X[:count]))
        assert_allclose(model.predict_proba(rows), whole[:count], atol=1e-12)
        for shape in "ovr", "ovo":
            model.decision_function_shape = twin.decision_function_shape = shape
            assert_allclose(
                model.decision_function(rows), twin.decision_function(X[:count]), atol=1e-10
            )


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_nothing_holds_rows_by_pairs(method):
    X, y = clouds(60, 2, 5)
    model, rows = SVC(probability=True, cache_size=2, device="cpu").fit(X, y), np.tile(X, (20, 1))
    getattr(model, method)(X)
    tracemalloc.start()
    try:
        getattr(model, method)(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(rows) * len(model.intercept_) / 4


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_stored_model_is_small_and_whole(kernel, tmp_path):
    X, y = clouds(70, 3, 32)
    model, theirs = SVC(kernel=kernel).fit(X, y), sklearn.svm.SVC(kernel=kernel, tol=1e-8).fit(X, y)
    dualsvm.save(model, path := tmp_path / "model.dsvm")
    assert max(path.stat().st_size, len(pickle.dumps(model))) < 2 * len(pickle.dumps(theirs))
    for each in dualsvm.load(path), pickle.loads(pickle.dumps(model)):
        last = each.history_.groupby("pair", sort=False).last()
        assert_allclose(last["dual"], [part.dual for part in each.certificate_.parts], rtol=1e-9)
        assert_array_equal(last["steps"], each.n_iter_)
        if kernel == "linear":
            assert_allclose(each.coef_, theirs.coef_, atol=1e-5)
