"""Shared, warm-started folds against a separate fit for each."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.svm import SVC as TheirSVC

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm.model_selection._predictions import (
    PredictionReader,
    cross_val_predictions,
    held_out_answers,
)


def held_out_grid(estimator, X, y, splits, costs, gammas, method="decision_function"):
    """Each point's parameters and split, with the answers at the held-out rows."""
    points = [{"C": cost, "gamma": gamma} for cost in costs for gamma in gammas]
    trials = held_out_answers(estimator, points, X, y, splits, PredictionReader(method))
    assert len(trials) == len(points) * len(splits)
    return [(points[t.candidate], splits[t.split], t.test[method][0]) for t in trials]


def folds_of(X, count=4):
    return list(KFold(count, shuffle=True, random_state=0).split(X))


def in_row_order(splits, answers):
    return np.concatenate(answers)[np.argsort(np.concatenate([test for _, test in splits]))]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVC(C=30, gamma=0.3, class_weight="balanced", break_ties=True),
        SVC(kernel="linear", class_weight={0: 3, 2: 0.5}),
        SVC(gamma="auto", class_weight={1: 0}),
        SVC(kernel="poly", coef0=1),
        SVC(kernel="sigmoid", C=5),
        SVC(kernel=laplacian_kernel),
        SVC(gamma=0.3, cache_size=0.01),
        NuSVC(nu=0.3),
        SVR(C=3),
        SVR(kernel="linear"),
        NuSVR(gamma=0.2),
        OneClassSVM(nu=0.3),
        SVDD(nu=0.2, gamma=0.1),
        SVDD(nu=0.2, kernel="linear"),
    ],
    ids=lambda each: repr(each).partition(" at 0x")[0],  # the same in every worker
)
@pytest.mark.usefixtures("either_route")
def test_every_estimator_predicts_as_separate_fits_do(
    estimator, weighted, blobs, separate_fits, fits_alone
):
    X, y = blobs(120, n_classes=3)
    X[:, 0] += 30
    X /= 30 if estimator.kernel in ("poly", "sigmoid") else 1
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 2 if weighted else None
    splits = folds_of(X)
    expected = in_row_order(splits, separate_fits(estimator, X, y, splits, weights))
    assert_allclose(cross_val_predictions(estimator, X, y, splits, weights), expected, atol=1e-6)
    assert not fits_alone


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "n_features", "form", "options"),
    [
        (1400, 2, 4, np.asarray, {}),
        (1400, 2, 4, np.asarray, {"cache_size": 8}),
        (1300, 3, 60, np.asarray, {"n_jobs": 3}),
        (200, 4, 200, lambda X: sp.csr_array(X * (X > 0.7)), {"class_weight": "balanced"}),
        (200, 2, 60, lambda X: X * np.where(np.arange(200) == 7, 1e7, 1)[:, None], {}),
    ],
)
def test_decision_values_over_a_grid(
    n_rows, n_classes, n_features, form, options, blobs, separate_fits
):
    X, y = blobs(n_rows, n_classes, n_features)
    X, splits = form(X), folds_of(X, 3)
    estimator = SVC(tol=1e-7, decision_function_shape="ovo", **options)
    costs, gammas = [20.0, 0.001, 1.0], [0.3 / n_features, "scale", 2 / n_features]
    for point, split, found in held_out_grid(estimator, X, y, splits, costs, gammas)[::2]:
        alone = clone(estimator).set_params(**point)
        (expected,) = separate_fits(alone, X, y, [split], method="decision_function")
        assert_allclose(found, expected, atol=2e-5)


@pytest.mark.usefixtures("either_route")
def test_regression_over_a_grid(wave, separate_fits):
    X, y = wave(900)
    splits, costs, gammas = folds_of(X, 3), [0.01, 1.0, 10.0], [0.2, 1.0]
    for point, split, found in held_out_grid(SVR(tol=1e-7), X, y, splits, costs, gammas, "predict"):
        (expected,) = separate_fits(SVR(tol=1e-7, **point), X, y, [split])
        assert_allclose(found, expected, atol=2e-5)


@pytest.mark.usefixtures("either_route")
def test_splits_may_overlap_and_repeat_rows(blobs, separate_fits):
    X, y = blobs(150)
    splits = list(ShuffleSplit(2, test_size=0.3, train_size=0.5, random_state=0).split(X))
    splits.append((np.random.default_rng(0).integers(0, 100, 140), np.arange(149, 90, -1)))
    for point, split, found in held_out_grid(SVC(tol=1e-9), X, y, splits, [1.0, 8.0], ["scale"]):
        (expected,) = separate_fits(SVC(**point), X, y, [split], method="decision_function")
        assert_allclose(found, expected, atol=1e-7)


@pytest.mark.usefixtures("either_route")
def test_precomputed_kernel_against_libsvm(blobs, separate_fits):
    X, y = blobs(150, n_classes=3)
    K, splits = laplacian_kernel(X), folds_of(X)
    theirs = separate_fits(TheirSVC(kernel="precomputed", tol=1e-8), K, y, splits)
    ours = cross_val_predictions(SVC(kernel="precomputed"), K, y, splits)
    assert_array_equal(ours, in_row_order(splits, theirs))


def test_a_fold_may_lack_a_class(blobs, separate_fits):
    X, y = blobs(90, n_classes=3)
    y = np.array(["ant", "bee", "cicada"])[y]
    X, y = X[np.argsort(y)], np.sort(y)
    splits, estimator = list(KFold(3).split(X)), SVC(class_weight="balanced")
    assert "ant" not in y[splits[0][0]]
    expected = np.concatenate(separate_fits(estimator, X, y, splits))
    assert_array_equal(cross_val_predictions(estimator, X, y, splits), expected)


def test_a_fold_with_one_class_predicts_it():
    X, y = np.arange(6.0)[:, None], np.array([4, 4, 4, 9, 9, 9])
    assert_array_equal(cross_val_predictions(SVC(), X, y, KFold(2).split(X)), y[::-1])


@pytest.mark.usefixtures("either_route")
def test_threads_do_not_change_the_answer(blobs):
    X, y = blobs(900, n_classes=3, n_features=60)
    one, many = (
        [
            found
            for *_, found in held_out_grid(SVC(n_jobs=n), X, y, folds_of(X), [1, 9], [0.01, 0.03])
        ]
        for n in (1, 4)
    )
    assert_array_equal(one, many)


def test_stopping_short_warns_once(blobs):
    X, y = blobs(100)
    with pytest.warns(ConvergenceWarning, match="In 4 of 4 .* 'max_iter'") as caught:
        cross_val_predictions(SVC(max_iter=2), X, y, folds_of(X))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([], "at least one split"),
        ([(np.arange(10), np.arange(10, 99))], "does not list rows"),
        ([(np.arange(10), np.arange(10, 20))], "exactly once"),
    ],
)
def test_bad_splits(splits, message, blobs):
    with pytest.raises(ValueError, match=message):
        cross_val_predictions(SVC(), *blobs(20), splits)


@pytest.mark.usefixtures("either_route")
def test_a_hard_margin_that_does_not_exist(blobs):
    X, y = blobs(100, n_features=1)
    with pytest.raises(ValueError, match="finite C"):
        cross_val_predictions(SVC(kernel="linear", C=np.inf), X, y, folds_of(X))


@pytest.mark.parametrize("cache_size", [0.5, 20, "auto"])
def test_many_free_multipliers(cache_size, blobs, separate_fits):
    """More than a block can hold, under the two lower caps."""
    X, y = blobs(1300, n_features=50)
    splits, estimator = folds_of(X)[:3], SVC(C=10, gamma=0.05, tol=1e-6, cache_size=cache_size)
    expected = separate_fits(estimator, X, y, splits, method="decision_function")
    found = [each for *_, each in held_out_grid(estimator, X, y, splits, [10], [0.05])]
    assert_allclose(found, expected, atol=2e-5)


def test_kept_lines_stay_within_the_cap(blobs):
    X, y = blobs(3000, n_features=60)
    splits, peaks = folds_of(X), {}
    for cap in (200, 110, 30):  # room for two stores of 73 MB, for one, and for none
        tracemalloc.start()
        list(held_out_grid(SVC(cache_size=cap, n_jobs=1), X, y, splits, [0.4, 0.5], [0.003, 0.01]))
        peaks[cap] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    assert all(peak < cap + 10 for cap, peak in peaks.items()), peaks
    assert peaks[200] > 140 > peaks[110] > 70
