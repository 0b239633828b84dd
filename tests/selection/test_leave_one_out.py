"""leave_one_out against a separate fit for each row."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import Pipeline

from dualsvm import (
    SVC,
    SVCCV,
    SVDD,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    leave_one_out,
)
from dualsvm.model_selection._kernel_solver import KernelSolver


def without_each(rows, n_rows):
    return [(np.delete(np.arange(n_rows), row), [row]) for row in rows]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVC(gamma=0.5, C=10),
        SVC(gamma=0.5, C=0.01),
        SVC(gamma=1.0, C=np.inf, break_ties=True),
        SVC(gamma=0.5, class_weight="balanced"),
        SVC(kernel="linear", class_weight={0: 2, 1: 0}),
        SVC(kernel="sigmoid", gamma=0.3),
        NuSVC(nu=0.2, gamma=0.3),
        SVR(),
        SVR(gamma=0.3, epsilon=0.4),
        SVR(kernel="linear", C=1e-3, epsilon=0.7),
        NuSVR(gamma=0.3),
        OneClassSVM(gamma=0.1),
        SVDD(gamma=0.1),
        LinearSVC(class_weight={0: 2}),
        LinearSVC(class_weight="balanced"),
        LinearSVR(epsilon=0.4),
    ],
    ids=repr,
)
def test_equals_brute_force(estimator, weighted, blobs, separate_fits, fits_alone):
    X, y = blobs(45, n_classes=3)
    weights = np.random.default_rng(2).integers(0, 4, len(y)) / 2 if weighted else None
    expected = separate_fits(estimator, X, y, without_each(range(45), 45), weights)
    assert_allclose(leave_one_out(estimator, X, y, weights), np.concatenate(expected), atol=1e-7)
    assert not fits_alone


@pytest.mark.parametrize("final", [SVC(), LinearSVC(loss="hinge")], ids=repr)
def test_a_pipeline_is_fitted_again_without_each_row(final, blobs):
    X, y = blobs(24, n_features=12)
    weights = 1.0 + np.arange(24) % 3
    model = Pipeline([("select", SelectKBest(k=3)), ("svm", final)])
    options = {"cv": LeaveOneOut(), "params": {"svm__sample_weight": weights}}
    expected = cross_val_predict(model, X, y, method="decision_function", **options)
    found = leave_one_out(model, X, y, weights, method="decision_function")
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_equals_libsvm(form, blobs):
    X, y = blobs(70)
    y, options = np.array(["no", "yes"])[y], {"C": 5, "gamma": 0.4}
    expected = cross_val_predict(svm.SVC(tol=1e-8, **options), X, y, cv=LeaveOneOut())
    if form == "precomputed":
        X, options["kernel"] = rbf_kernel(X, gamma=0.4), form
    X = sp.csr_array(X) if form == "sparse" else X
    assert_array_equal(leave_one_out(SVC(**options), X, y), expected)


@pytest.mark.parametrize("C", [1e-4, 3.0])
@pytest.mark.parametrize("cache_size", ["auto", 1])
def test_beyond_the_size_that_is_solved_to_rounding(C, cache_size, wave, separate_fits):
    X, y = wave(540)
    estimator = SVR(C=C, gamma=0.5, epsilon=0.5 if C > 1 else 2, tol=1e-7, cache_size=cache_size)
    rows = np.r_[estimator.fit(X, y).support_[:6], 0:3]
    expected = separate_fits(estimator, X, y, without_each(rows, 540))
    assert_allclose(leave_one_out(estimator, X, y)[rows], np.concatenate(expected), atol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(3, 12), st.sampled_from([1e-3, 0.1, 1.0, 100.0]))
@example(39, 3, 1.0)  # without its last row, every multiplier falls to 0
def test_tiny_regressions_with_repeated_rows(seed, n_rows, C):
    generator = np.random.default_rng(seed)
    X, y = generator.integers(0, 3, (n_rows, 2)), generator.normal(size=n_rows)
    estimator = SVR(C=C, gamma=0.7, epsilon=0.3)
    expected = cross_val_predict(estimator, X, y, cv=LeaveOneOut())
    assert_allclose(leave_one_out(estimator, X, y), expected, atol=1e-7)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("C", [0.02, 5.0, np.inf])
def test_two_classes_where_wrong_rows_need_no_refit(C, blobs):
    X, y = blobs(80, seed=3)
    estimator = SVC(C=C, gamma=0.8, class_weight={0: 1.5})
    expected = cross_val_predict(estimator, X, y, cv=LeaveOneOut())
    assert_array_equal(leave_one_out(estimator, X, y), expected)


def test_only_support_vectors_are_refitted(blobs, monkeypatch):
    X, y = blobs(200)
    estimator, counts, solve = SVC(gamma=0.2), [], KernelSolver.solve
    monkeypatch.setattr(
        KernelSolver, "solve", lambda e, each, s: counts.append(len(each)) or solve(e, each, s)
    )
    leave_one_out(estimator, X, y)
    assert not hasattr(estimator, "support_")
    assert sum(counts) <= 1 + len(estimator.fit(X, y).support_) < 150


def test_the_only_row_of_a_class_gets_another_class():
    X, estimator = np.array([[0.0], [0.1], [5.0], [5.1], [6.0]]), SVC(gamma=1.0, C=10)
    assert leave_one_out(estimator, X, [0, 0, 1, 1, 2]).tolist() == [0, 0, 1, 1, 1]
    assert leave_one_out(estimator, X[:3], [0, 0, 1]).tolist() == [0, 0, 0]


def test_stopping_short_warns(blobs):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        leave_one_out(SVC(gamma=1.0, max_iter=1), *blobs(30))


def test_bad_input(blobs):
    X, y = blobs(20)
    with pytest.raises(TypeError, match="dualsvm estimator"):
        leave_one_out(svm.SVC(), X, y)
    with pytest.raises(TypeError, match=r"Pass SVC\(\)"):
        leave_one_out(SVC, X, y)
    with pytest.raises(TypeError, match="best_estimator_"):
        leave_one_out(SVCCV(), X, y)
    with pytest.raises(ValueError, match="two rows"):
        leave_one_out(SVR(), X[:1], y[:1])
    with pytest.raises(ValueError, match="requires y"):
        leave_one_out(SVC(), X)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (SVC(gamma=0.5), 2),
        (SVC(), 2),
        (SVC(gamma=0.5), 3),
        (SVC(gamma=0.5, decision_function_shape="ovo"), 4),
        (NuSVC(nu=0.2, gamma=0.3), 2),
        (SVDD(gamma=0.1), 2),
    ],
    ids=repr,
)
def test_decision_values_equal_brute_force(estimator, n_classes, blobs, separate_fits):
    X, y = blobs(40, n_classes)
    expected = separate_fits(
        estimator, X, y, without_each(range(40), 40), None, "decision_function"
    )
    found = leave_one_out(estimator, X, y, method="decision_function")
    assert_allclose(found, np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "method", "message"),
    [
        (SVC(), "predict_proba", "method must be"),
        (SVR(), "decision_function", "regression has no"),
        (SVC(), "decision_function", "class with one row .* '2'"),
    ],
)
def test_a_method_without_an_answer_is_refused(estimator, method, message):
    with pytest.raises(ValueError, match=message):
        leave_one_out(estimator, np.arange(5.0)[:, None], [0, 0, 1, 1, 2], method=method)


@pytest.mark.parametrize("estimator", [SVR(), SVC(), LinearSVC()], ids=repr)
def test_a_matrix_of_labels_or_targets(estimator, blobs):
    X, _ = blobs(16)
    Y = (X[:, :2] > 0).astype(int)
    expected = cross_val_predict(estimator, X, Y, cv=LeaveOneOut())
    assert_allclose(leave_one_out(estimator, X, Y), expected, atol=1e-7)
