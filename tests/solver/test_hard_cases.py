"""Kinds of input on which SVM solvers have hung, crashed or been silently wrong."""

import warnings
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from fuzzer.extended import objectives
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    EIGHT,
    EIGHT_LABELS,
    ESTIMATORS,
    IN_SKLEARN,
    assert_certified,
    blobs,
    data_for,
    kernel_values,
    naive_certificate,
    values,
)
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

rational = np.vectorize(Fraction, otypes=[object])


def exact_violation(model, X, y):
    """Of a polynomial or linear SVC, with no rounding at all."""
    beta, signs = np.zeros(len(y)), 2 * y - 1
    beta[model.support_] = model.dual_coef_[0]
    K = rational(X) @ rational(model.support_vectors_).T
    if model.kernel == "poly":
        K = (Fraction(model.gamma_) * K + Fraction(model.coef0)) ** model.degree
    gradient = signs - K @ rational(model.dual_coef_[0])
    rises, falls = beta < np.maximum(signs, 0) * model.C, beta > np.minimum(signs, 0) * model.C
    return float(gradient[rises].max() - gradient[falls].min())


@pytest.mark.parametrize(
    ("settings", "scale", "shift"),
    [
        ({"kernel": "linear"}, [1e-4, 1, 5e4], 0),
        ({"kernel": "linear"}, 1, [0, 1e9, -1e6]),
        ({"kernel": "linear", "C": 1e9}, 1, 0),
        ({"kernel": "poly", "gamma": 1.0, "coef0": 1.0}, 10, 15),
        ({"kernel": "poly", "gamma": 1.0, "degree": 2}, 1, 200),
    ],
    ids=str,
)
def test_badly_scaled_rows_meet_the_conditions_in_exact_arithmetic(settings, scale, shift):
    X, y = blobs(70, features=3)
    X = X * scale + shift
    assert exact_violation(SVC(**settings).fit(X, y), X, y) <= 2e-3


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_raw_measurements(load, kernel):
    X, y = load(return_X_y=True)
    model = SVC(kernel=kernel, gamma="auto", C=10).fit(X, y == 1)
    assert naive_certificate(model, X, y == 1, dtype=np.longdouble).violation <= 2e-3


@pytest.mark.parametrize("rows", [60, 1200])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_kernel_values_beyond_float32(rows, unit):
    X, y = blobs(rows)
    want = SVC(kernel="poly", gamma=1.0, degree=2, C=0.1, tol=1e-6).fit(X, y).decision_function(X)
    model = SVC(kernel="poly", gamma=1.0, degree=2, C=0.1 / unit**4, tol=1e-6).fit(X * unit, y)
    assert_allclose(model.decision_function(X * unit), want, atol=1e-3)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("rows", [60, 1200])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rbf_depends_on_neither_origin_nor_units(kind, rows, form):
    X, y = data_for(kind, rows)
    want, moved = values(kind(tol=1e-6).fit(X, y), X), form((X + 1e7) * 1e25)
    assert_allclose(values(kind(tol=1e-6).fit(moved, y), moved), want, atol=1e-4)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_targets_far_from_zero(kind):
    X, y = data_for(kind, 900)
    near, far = (kind(tol=1e-6).fit(X, y + level).predict(X) - level for level in (0, 1e8))
    assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-60, 1e-5, 1e60])
def test_the_hard_margin_has_no_scale(unit):
    model = SVC(kernel="linear", C=np.inf).fit(EIGHT * unit, EIGHT_LABELS)
    assert_allclose(model.decision_function(EIGHT * unit), EIGHT[:, 0] - 2, atol=1e-12)


@pytest.mark.parametrize("rows", [10, 1200])
@pytest.mark.parametrize("spread", [0, 1], ids=["zeros", "random"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_no_hard_margin_exists_for_equal_rows_with_different_targets(rows, spread, kernel):
    X, y = blobs(rows, apart=10)
    X[1], y[1] = X[0], 1 - y[0]
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X * spread, y)
    with pytest.raises(ValueError, match="finite C or a larger epsilon"):
        SVR(kernel=kernel, C=np.inf).fit(X * spread, y)


@pytest.mark.parametrize("rows", [50, 1200])
def test_nu_classification_depends_on_neither_order_nor_units(rows):
    X, y = blobs(rows, apart=1)
    want = NuSVC(kernel="linear", nu=0.7, tol=1e-8).fit(X, y).decision_function(X)
    model = NuSVC(kernel="linear", nu=0.7).fit(X[::-1] * 1e-4, y[::-1])
    assert_allclose(model.decision_function(X * 1e-4), want, atol=2e-2)


@pytest.mark.parametrize("kind", [NuSVC, NuSVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("nu", [1e-30, 1e-6, 1.0])
def test_extreme_nu(kind, nu):
    X, y = data_for(kind, 40)
    model = kind(nu=nu, gamma=1.0).fit(X, y)
    assert model.certificate_.status == "optimal" and np.isfinite(values(model, X)).all()
    if nu >= 1e-6:
        assert_certified(model, X, y, rounding=1e-7)


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize("gamma", [1e-10, 0.25, 5.0])
def test_only_rows_on_their_bound_are_outliers(kind, gamma):
    X = blobs(200)[0]
    model = kind(nu=0.2, gamma=gamma).fit(X)
    is_bounded = model.alpha_ >= model._model.cost * (1 - 1e-12)
    outliers = model.predict(X) < 0
    assert is_bounded[outliers].all() and outliers.sum() >= is_bounded.sum() - 1


def test_the_largest_feasible_nu_puts_the_smaller_class_on_its_bound():
    X, y = blobs(70)[0], np.arange(70) < 11
    model = NuSVC(nu=22 / 70).fit(X, y)
    assert_array_equal(model.alpha_[y], model.alpha_.max())
    with pytest.raises(ValueError, match=r"nu is infeasible.*at most 0\.314286"):
        NuSVC(nu=0.315).fit(X, y)


@pytest.mark.parametrize("rows", [100, 1000])
def test_a_nu_that_leaves_no_margin_says_so(rows):
    X, y = blobs(rows, features=2, apart=0.5)
    with pytest.warns(ConvergenceWarning, match="no margin.*Raise nu"):
        model = NuSVC(kernel="linear", nu=0.05).fit(X, y)
    assert model.certificate_.status == "stalled" and np.isfinite(values(model, X)).all()


def test_nu_regression_with_a_budget_far_beyond_its_needs_interpolates():
    X, y = data_for(NuSVR, 30)
    model = NuSVR(C=1e9, gamma=1.0).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-10)
    assert abs(model.alpha_.sum()) < 1e-12


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("rows", [6, 2600])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_rows_that_are_all_the_same(kind, rows, kernel):
    X, y = np.full((rows, 3), 0.1), data_for(kind, rows)[1]
    weights = np.random.default_rng(0).uniform(1, 2, rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(there is no margin|optimal objective is 0)")
        model = kind(kernel=kernel).fit(X, y, sample_weight=weights)
    assert model.certificate_.status == "optimal" or kind in (NuSVC, SVDD)
    assert model.gamma_ == 1 and np.isfinite(values(model, X)).all()


def test_a_block_in_which_nothing_can_move():
    """Its searches used to return a padding lane, and read beyond the kernel's last row."""
    X = blobs(450, features=10)[0]
    X[0] *= 1e5
    weights = np.full(450, 1e-8)
    assert_certified(OneClassSVM().fit(X, sample_weight=weights), X, weights=weights)


@pytest.mark.parametrize("rows", [40, 900])
def test_an_optimum_of_zero_is_exact_or_named(rows):
    ball = SVDD(kernel="linear").fit(np.full((rows, 2), 0.3)).certificate_
    assert (ball.status, ball.primal, ball.dual) == ("optimal", 0, 0)
    with pytest.warns(ConvergenceWarning, match="optimal objective is 0"):
        plane = OneClassSVM(kernel="poly").fit(blobs(rows, features=2, apart=0)[0]).certificate_
    assert plane.status == "stalled" and abs(plane.dual) < 1e-6


@pytest.mark.parametrize("kind", IN_SKLEARN)
@pytest.mark.parametrize("rows", [50, 900])
def test_an_indefinite_kernel_ends_at_a_kkt_point(kind, rows):
    y, noise = data_for(kind, rows)[1], np.random.default_rng(0).normal(size=(rows, rows))
    K = noise + noise.T
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if kind is NuSVC else "error")  # its margin can be negative
        model = kind(kernel="precomputed").fit(K, y)
    assert model.certificate_.convex is False
    if kind is not NuSVC:
        assert model.certificate_.status == "stationary"
        assert_certified(model, K, y)


def test_convex_is_unknown_for_a_given_kernel_that_never_curves_down():
    X, y = blobs(50)
    assert SVC(kernel="precomputed").fit(X @ X.T, y).certificate_.convex is None


@pytest.mark.parametrize("cache_size", ["auto", 1e-3])
def test_an_asymmetric_kernel_is_refused(cache_size):
    X, y = blobs(50)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(X @ X[::-1].T, y)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=lambda A, B: A @ B.T + A[:, :1], cache_size=cache_size).fit(X, y)


def test_the_asymmetry_of_rounding_is_accepted():
    X, y = blobs(50)
    exact = SVC().fit(X, y)
    K = kernel_values(exact, X, X) * np.random.default_rng(0).normal(1, 1e-7, (50, 50))
    rounded = SVC(kernel="precomputed").fit(K, y)
    assert_allclose(rounded.decision_function(K), exact.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("rows", [80, 800])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_tolerance_below_rounding_stalls_near_the_rounding_bound(kind, rows):
    X, y = data_for(kind, rows)
    with pytest.warns(ConvergenceWarning, match="'stalled'.*Scale the features"):
        model = kind(kernel="linear", C=1e8, tol=1e-12).fit(X, y)
    bound = np.finfo(float).eps * (X**2).sum(axis=1).max() * np.abs(model.alpha_).sum()
    assert model.fit_status_ == 1 and model.certificate_.kkt_violation < 8 * bound
    assert model.certificate_.relative_gap < 1e-4


@pytest.mark.parametrize("rows", [100, 700])
@pytest.mark.parametrize("unit", [1e8, 1e30])
@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.slow
def test_a_fit_that_rounding_swamps_is_still_a_good_model_with_a_true_gap(kind, rows, unit):
    X, y = data_for(kind, rows)
    is_provable = unit < 1e15  # Beyond that, no float64 multipliers come near to giving w.
    with nullcontext() if is_provable else pytest.warns(ConvergenceWarning, match="'stalled'"):
        model = kind(kernel="linear").fit(X * unit, y)
    assert model.score(X * unit, y) > kind(kernel="linear").fit(X, y).score(X, y) - 0.05
    ((primal, dual),) = objectives(model, X * unit, y, None, None)
    told = model.certificate_
    assert_allclose(told.primal, float(primal), rtol=1e-4)
    if is_provable:
        assert told.status == "optimal"
        assert told.dual <= dual * (1 + 1e-9)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("seed", range(8))
def test_conditions_that_hold_only_in_the_noise_are_not_optimal(kind, seed):
    X, y = data_for(kind, 4 + 2 * seed, seed=seed)
    with pytest.warns(ConvergenceWarning, match="'stalled'"):
        kind(kernel="poly", gamma=10.0).fit(X + 1e9, y)


def test_steps_that_rounding_keeps_short_do_not_creep_for_ever():
    X = np.array([[0, -5000], [0, 0], [0, 0], [0, 0], [0.3, -6000]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = NuSVR(kernel="precomputed", C=1e19, nu=0.1, max_iter=10**5)
        model.fit(X @ X.T, [0.8, 0.2, 0.3, 0.4, -1])
    assert model.certificate_.status in ("stalled", "optimal")


def test_one_distant_row_beyond_the_margin_spoils_nothing():
    X, y = blobs(60)
    near = SVC(kernel="poly", gamma=0.3).fit(X, y)
    far = 1e6 * X[near.decision_function(X).argmax()]
    model = SVC(kernel="poly", gamma=0.3).fit(np.vstack([X, far]), np.r_[y, 1])
    assert_allclose(model.decision_function(X), near.decision_function(X), atol=1e-2)


def test_a_tolerance_below_the_finest_counts_as_the_finest():
    X, y = blobs(800)
    assert SVC(tol=1e-300).fit(X, y).certificate_.kkt_violation <= 1e-12
