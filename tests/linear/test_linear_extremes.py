"""Outlying targets, rows and weights, huge columns and widths, and limits on time."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from fuzzer.linear import FORMS, model_of, primal_of, problems_of
from fuzzer.linear_optimum import optimum_of
from numpy.testing import assert_allclose
from oracles import blobs, values
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, LinearSVC, LinearSVR, certify

every_form = pytest.mark.parametrize("form", FORMS)


def examples(form, n_rows=600):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    y = X @ [1, -1, 0.5, -0.5] + 0.5 * random.normal(size=n_rows)
    if "tube" not in form:
        y = np.digitize(y, [-0.7, 0.7] if form == "crammer-singer" else [0.3])
    return X, y


def objective_of(model, X, y):
    rows, problems = problems_of(model, X, y, None)
    return float(sum(primal_of(model, rows, *problem) for problem in problems))


@pytest.mark.parametrize("placeholder", [999_999_999, -1e20, 9.97e36])
@pytest.mark.parametrize("count", [1, 100])
def test_a_far_target_pulls_no_harder_than_a_near_one(placeholder, count):
    X, y = examples("tube")
    y[:count] = 20 * np.sign(placeholder)
    expected = LinearSVR(tol=1e-9).fit(X, y)
    far = np.r_[np.full(count, placeholder), y[count:]]
    model = LinearSVR().fit(X, far)
    assert objective_of(model, X, y) < expected.certificate_.primal + 0.3
    assert model.certificate_.primal == pytest.approx(objective_of(model, X, far), rel=1e-12)
    assert certify(model, X, far).status == "optimal"
    model.coef_ = model.coef_ / 2
    assert certify(model, X, far).status == "suboptimal"


@every_form
@pytest.mark.parametrize("how", ["weights", "rows"])
def test_a_constant_loss_does_not_end_a_fit(form, how):
    """Without an intercept, a row of zeros has the same loss under every model."""
    X, y = examples(form, 600 if how == "weights" else 6)
    model = model_of(form, fit_intercept=False, C=1 if how == "weights" else 0.1)
    best = clone(model).set_params(tol=1e-9).fit(X, y).certificate_.primal
    count, weight = (2, 1e8) if how == "weights" else (20_000, 1)
    padded = np.r_[X, np.zeros((count, 4))], np.r_[y, np.resize(y, count)]
    model.fit(*padded, np.r_[np.ones(len(X)), np.full(count, weight)])
    assert objective_of(model, X, y) < best * 1.002


@every_form
@pytest.mark.parametrize("now", [1.7e9, 1.7e12, 1.7e18])
def test_the_bounds_beside_timestamps_hold_the_optimum(form, now):
    X, y = examples(form, 150)
    times = np.random.default_rng(1).uniform(0.9, 1, len(X))
    model = model_of(form).fit(np.c_[X, now * times], y)
    told = model.certificate_
    assert told.primal == pytest.approx(objective_of(model, np.c_[X, now * times], y), rel=1e-9)
    assert certify(model, np.c_[X, now * times], y).status == told.status == "optimal"
    # At this size the column's penalty is already too small to see, and Clarabel can still cope.
    rows, (problem,) = problems_of(model, np.c_[X, 1e7 * times], y, None)
    assert told.dual * (1 - 1e-7) <= optimum_of(model, rows, *problem) <= told.primal * (1 + 1e-7)


def _two_timestamps(X, random):
    created = 1.7e12 + random.uniform(0, 3e10, len(X))
    return np.c_[X[:, 1:], created, created + 1e6 * X[:, 0]]


def _text_and_timestamps(X, random):
    words = sp.random_array((len(X), 700), density=0.01, rng=random)
    return sp.hstack([X, words, 1.7e12 + random.uniform(0, 3e10, (len(X), 1))], format="csr")


AWKWARD = {
    "two timestamps": _two_timestamps,
    "text and timestamps": _text_and_timestamps,
    "a shared offset": lambda X, _: X + 1e7,
    "scales": lambda X, _: X * [1, 1e5, 1e10, 1e15],
    "a placeholder row": lambda X, _: np.r_[np.full((1, 4), 999_999_999), X[1:]],
}


@every_form
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("ignore:LinearSVR penalises the intercept")
def test_huge_columns_do_not_stall(form, name):
    X, y = examples(form)
    plain = model_of(form).fit(X, y).score(X[1:], y[1:])
    X = AWKWARD[name](X, np.random.default_rng(1))
    model = model_of(form).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.primal == pytest.approx(objective_of(model, X, y), rel=1e-5)
    assert model.score(X[1:], y[1:]) > plain - 0.07


@pytest.mark.parametrize("form", ["tube", "squared tube"])
@pytest.mark.parametrize("offset", ["in y", "in X"])
def test_an_intercept_that_the_penalty_withholds_is_named(form, offset):
    X, y = examples(form)
    if offset == "in X":
        X = X + np.array([2000, 0, 0, 0])
    else:
        y = y + 1e4
    model = model_of(form)
    with pytest.warns(UserWarning, match="intercept_scaling=") as caught:
        assert model.fit(X, y).score(X, y) < 0.7
    scaling = float(str(caught[0].message).split("intercept_scaling=")[1].split(",")[0])
    assert model.set_params(intercept_scaling=scaling).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize("form", ["tube", "squared tube"])
def test_a_harmless_offset_gives_no_warning(form):
    X, y = examples(form)
    assert model_of(form).fit(X + 3, y + 5).score(X + 3, y + 5) > 0.85


@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("limit", [{"max_time": 1e-9}, {"max_iter": 1}, {}])
def test_folds_that_stop_early_have_not_seen_their_rows(classes, limit):
    """The labels are noise, and the warm start knows them all by heart."""
    X, y = blobs(120, classes, features=140, apart=0)
    model = LinearSVC(warm_start=True).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(probability=True, **limit).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(X).max(axis=1).mean() < 1 / classes + 0.25


def test_short_folds_are_reported():
    X, y = blobs(700)
    model = LinearSVC(warm_start=True).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="folds .* max_time"):
        model.set_params(probability=True, max_time=1e-9).fit(X, y)


@pytest.mark.parametrize("model", [LinearSVC(), SVC()])
def test_row_numbers_are_refused_as_labels(model):
    with pytest.raises(ValueError, match=r"5000 classes in 5000 rows.*row numbers"):
        model.fit(np.ones((5000, 1)), np.arange(5000))


@every_form
def test_empty_columns_cost_only_their_coefficients(form):
    X, y = examples("crammer-singer" if form == "hinge" else form)
    columns = np.array([5, 70, 1 << 18, 1 << 20])
    parts = X.ravel(), np.tile(columns, len(X)), 4 * np.arange(len(X) + 1)
    wide = sp.csr_array(parts, shape=(len(X), 1 << 21))
    narrow = model_of(form, tol=1e-9).fit(X, y)
    tracemalloc.start()
    model = clone(narrow).fit(wide, y)
    status = certify(model, wide, y).status
    found = values(model, wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == "optimal"
    assert peak < model.coef_.nbytes + 3e6
    assert_allclose(found, values(narrow, X), atol=1e-3)
    assert model.set_params(warm_start=True, tol=1e-4).fit(wide, y).n_iter_ == 0
    if "tube" not in form:
        assert_allclose(values(model.sparsify(), wide), found)
        model.densify()
    model.coef_[..., 6] = 10  # A weight on an empty column is still penalised.
    assert certify(model, wide, y).status == "suboptimal"
