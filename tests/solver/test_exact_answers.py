"""Problems whose answers are known in closed form, and the facts of docs/mathematics.md."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import EIGHT, EIGHT_LABELS, NINE, NINE_LABELS, blobs, kernel_values, minimise

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

QUARTERS = [1 / 4, 1 / 4, 0, 0, 1 / 2, 0, 0, 0]
# Rows, C, α where it is unique, w's first entry, b, and the optimum.
ANSWERS = [
    *[(8, C, QUARTERS, 1, -2, 1 / 2) for C in (np.inf, 1e6, 5, 1, 0.5)],
    (8, 0.2, None, 2 / 3, -1, 16 / 45),
    (9, 0.2, None, 1 / 3, -1, 37 / 45),
    (9, 0.5, None, 1 / 3, -1, 71 / 36),
    (9, 1, [1, 1, 0, 0, 1, 0, 0, 0, 1], 1 / 2, -1.25, 31 / 8),
    (9, 2, [2, 2, 0, 0, 2, 0, 0, 0, 2], 1, -2, 15 / 2),
    (9, 5, [37 / 8, 37 / 8, 0, 0, 17 / 4, 0, 0, 0, 5], 1, -2, 18),
]


def exactly(got, want):
    assert_allclose(got, want, rtol=0, atol=1e-12)


def linear(X, y, C):
    return SVC(kernel="linear", C=C).fit(X, y)


@pytest.mark.parametrize(("rows", "C", "alpha", "w", "b", "optimum"), ANSWERS)
def test_textbook_points_in_any_order(rows, C, alpha, w, b, optimum):
    rng = np.random.default_rng(0)
    for order in [np.arange(rows), *(rng.permutation(rows) for _ in range(20))]:
        model = linear(NINE[order], NINE_LABELS[order], C)
        certificate = model.certificate_
        assert (certificate.status, certificate.convex) == ("optimal", True)
        exactly([*model.coef_[0], *model.intercept_, model.margin_], [w, 0, b, 1 / w])
        exactly([certificate.primal, certificate.dual, certificate.gap], [optimum, optimum, 0])
        if alpha is not None:
            want = np.array(alpha)[order]
            exactly(model.alpha_, want)
            on_bound = (want == 0) | (want == C)
            assert_array_equal(model.alpha_[on_bound], want[on_bound])


def test_sums_of_multipliers_that_are_not_unique():
    alpha = linear(EIGHT, EIGHT_LABELS, 0.2).alpha_
    exactly([alpha[0] + alpha[1], alpha[4], alpha[5] + alpha[6]], [13 / 45, 1 / 5, 4 / 45])


def test_a_row_can_lie_on_the_margin_with_its_multiplier_at_the_bound():
    model = linear(NINE, NINE_LABELS, 2)
    exactly((NINE_LABELS * model.decision_function(NINE))[[0, 1, 4, 8]], [1, 1, 1, -2.5])
    assert_array_equal(model.alpha_[[0, 1, 4, 8]], 2)


def test_nine_points_have_no_hard_margin():
    with pytest.raises(ValueError, match="classes -1 and 1 are not separable"):
        linear(NINE, NINE_LABELS, np.inf)


@pytest.mark.parametrize("C", [np.inf, 1])
@pytest.mark.parametrize("each", [250, 2000])
def test_distant_rows_change_nothing(C, each):
    rng = np.random.default_rng(0)
    far = rng.uniform([20, -5], [40, 5], (2, each, 2))
    X, y = np.vstack([EIGHT, far[0], -far[1]]), np.r_[EIGHT_LABELS, np.repeat([1, -1], each)]
    model = SVC(kernel="linear", C=C, tol=1e-3 if each == 250 else 1e-12).fit(X, y)
    assert sorted(model.support_) == [0, 1, 4]
    exactly(model.alpha_[:8], QUARTERS)
    assert_array_equal(model.alpha_[8:], 0)


def test_hard_margin_identities_on_random_separable_sets():
    rng = np.random.default_rng(0)
    for _ in range(200):
        features, rows = rng.integers(2, 5), rng.integers(4, 40)
        normal, X = rng.normal(size=features), rng.normal(size=(rows, features))
        y = np.where(X @ normal > np.median(X @ normal), 1, -1)
        X += 0.2 * y[:, None] * normal / np.linalg.norm(normal)
        model = linear(X, y, np.inf)
        w, alpha = model.coef_[0], model.alpha_
        r = (y * model.decision_function(X)).min() / np.linalg.norm(w)
        assert_allclose([w @ w, alpha.sum(), model.margin_**-2], r**-2, rtol=1e-12)


def test_hard_margin_multipliers_pick_the_closest_points_of_the_hulls():
    X, y = blobs(40, apart=6)
    model = linear(X, y, np.inf)
    first, second = (np.average(X[y == k], axis=0, weights=model.alpha_[y == k]) for k in (0, 1))
    signed = X * (2 * y - 1)[:, None]
    convex = np.array([y == 0, y == 1], float), [1, 1], -np.eye(40), np.zeros(40)
    _, least, _ = minimise(2 * signed @ signed.T, np.zeros(40), *convex)
    assert_allclose([np.linalg.norm(first - second), 2 * model.margin_], least**0.5, rtol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_optimality_conditions_and_the_prediction_formula(kernel):
    X, y = blobs(150)
    model, signs = SVC(kernel=kernel, C=2).fit(X, y), 2 * y - 1
    alpha, margins = model.alpha_, signs * model.decision_function(X)
    free = (alpha > 0) & (alpha < 2)
    assert free.any() and (alpha == 0).any() and (alpha == 2).any()
    assert margins[alpha == 0].min() >= 1 - 1e-11 and margins[alpha == 2].max() <= 1 + 1e-11
    assert_allclose(margins[free], 1, atol=1e-11)
    exactly(alpha @ signs, 0)
    new = blobs(20, seed=1)[0]
    by_formula = kernel_values(model, new, X) @ (alpha * signs) + model.intercept_
    exactly(model.decision_function(new), by_formula)
    without_zeros = SVC(kernel=kernel, C=2, gamma=model.gamma_).fit(X[alpha > 0], y[alpha > 0])
    assert_allclose(without_zeros.decision_function(new), by_formula, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("steps", [0, 3, 20])
def test_the_gap_is_a_sum_of_terms_that_are_not_negative(steps):
    X, y = blobs(80)
    model = SVC(C=3, max_iter=steps).fit(X, y)
    shortfall = 1 - (2 * y - 1) * model.decision_function(X)
    terms = 3 * np.maximum(shortfall, 0) - model.alpha_ * shortfall
    assert terms.min() >= -1e-12
    assert_allclose(model.certificate_.gap, terms.sum(), rtol=1e-12)


@pytest.mark.parametrize(
    ("x", "y", "C", "b"),
    [
        ([0, 1, 2], [-1, 1, 1], 0.1, 0.85),  # a row with α = 0 sets one end of [0.8, 0.9]
        ([0, 1, 2], [1, -1, -1], 0.1, -0.85),
        ([-1, 0, 2, 5], [-1, -1, 1, 1], 0.01, -0.16),  # w = 0.08, so b is in [-0.92, 0.6]
    ],
)
def test_without_a_free_row_the_intercept_is_the_middle_of_its_interval(x, y, C, b):
    exactly(linear(np.c_[x], y, C).intercept_, b)


def test_an_interval_with_one_end_gives_that_end():
    X = blobs(12)[0]
    model = OneClassSVM(nu=1, gamma=0.3).fit(X)
    exactly(model.offset_, kernel_values(model, X, X).sum(axis=1).max())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_tube_that_holds_every_target_needs_no_support_vector(form):
    X = form(np.c_[[1.0, 2, 4, 8]])
    model = SVR(epsilon=10).fit(X, [-1, 0, 0, 7])
    assert len(model.support_) == 0 and model.margin_ == np.inf
    exactly(model.predict(X), 3)


def test_regression_through_a_line():
    X = np.c_[[0.0, 1, 2, 3, 4]]
    flattest = SVR(kernel="linear", C=np.inf, epsilon=0.5).fit(X, 2 * X[:, 0] + 1)
    exactly([*flattest.coef_[0], *flattest.intercept_], [1.75, 1.5])
    exactly(flattest.alpha_, [-7 / 16, 0, 0, 0, 7 / 16])
    tight = NuSVR(kernel="linear", C=10).fit(X, 2 * X[:, 0] + 1)
    exactly([*tight.coef_[0], *tight.intercept_], [2, 1])


def test_a_small_nu_gives_the_hard_margin():
    model = NuSVC(kernel="linear", nu=0.1).fit(EIGHT, EIGHT_LABELS)
    exactly([*model.alpha_, *model.intercept_], [*QUARTERS, -2])


@pytest.mark.parametrize("shift", [0, 1e6])
def test_the_ball_around_a_rectangle(shift):
    X = np.array([[0, 0], [6, 0], [0, 8], [6, 8], [2, 3], [4, 4.0]]) + shift
    model = SVDD(kernel="linear", nu=0.1).fit(X)
    assert_allclose(model.coef_[0] - shift, [3, 4], atol=1e-9)
    assert_allclose(model.decision_function(np.add([[3, 4], [3, 10]], shift)), [25, -11], atol=1e-8)


@pytest.mark.parametrize(("kernel", "same"), [("rbf", True), ("linear", False), ("poly", False)])
def test_the_ball_is_the_one_class_boundary_only_for_rbf(kernel, same):
    X, new = blobs(80)[0] + 1, blobs(300, seed=1)[0] + 1
    ball, plane = (kind(kernel=kernel, nu=0.2).fit(X).predict(new) for kind in (SVDD, OneClassSVM))
    assert np.array_equal(ball, plane) == same
