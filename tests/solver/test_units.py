"""Ordinary problems in awkward units: tiny and huge targets, outliers, and timestamps."""

import numpy as np
import pytest
import scipy.sparse as sp
from fuzzer.extended import objectives
from libsvm_helpers import ours, succeed, write_data
from numpy.testing import assert_allclose
from oracles import values

from dualsvm import (
    SVC,
    SVCCV,
    SVDD,
    SVR,
    NuSVC,
    NuSVR,
    certify,
    load_libsvm_model,
    save_libsvm_model,
)


def regression(count=600):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 5))
    return X, X[:, 0] + 0.1 * random.normal(size=count)


def in_unit(kind, unit):
    return SVR(C=unit, epsilon=0.1 * unit) if kind is SVR else NuSVR(C=unit)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("unit", [1e-20, 1e-4, 1e9, 1e20])
@pytest.mark.parametrize("outlier", [0, 1e9])
def test_the_unit_of_y_changes_neither_status_nor_model(kind, unit, outlier):
    X, y = regression()
    y[0] += outlier
    want = in_unit(kind, 1.0).fit(X, y).predict(X)
    model = in_unit(kind, unit).fit(X, unit * y)
    assert model.certificate_.status == certify(model, X, unit * y).status == "optimal"
    assert_allclose(model.predict(X) / unit, want, atol=0.03)


@pytest.mark.parametrize("kind", [SVR, NuSVR, SVC])
def test_two_huge_weights_that_clash_do_not_end_a_fit(kind):
    X, y = regression()
    X[1], y[1] = X[0], -y[0]
    y = y > 0 if kind is SVC else 1e-5 * y
    model = SVC(gamma=0.2) if kind is SVC else in_unit(kind, 1e-5).set_params(gamma=0.2)
    weights = np.r_[1e7, 1e7, np.ones(len(y) - 2)]
    assert model.fit(X, y, sample_weight=weights).score(X[2:], y[2:]) > 0.95


@pytest.mark.parametrize("model", [NuSVR(C=1e4, gamma=10), SVR(C=1e5, gamma=10, epsilon=0)])
def test_tiny_targets_are_interpolated_with_a_true_certificate(model):
    X, y = regression()
    y *= 1e-4
    told = model.fit(X, y).certificate_
    ((primal, dual),) = objectives(model, X, y, None, None)
    assert told.status == certify(model, X, y).status == "optimal"
    assert told.dual <= dual and primal <= told.primal


def test_an_epsilon_of_zero_takes_no_more_steps_than_a_small_one():
    X, y = regression()
    steps = [SVR(C=100, epsilon=epsilon).fit(X, y).n_iter_ for epsilon in (0, 0.01)]
    assert steps[0] < 3 * steps[1]


@pytest.mark.parametrize("unit", [1e-6, 1e8])
def test_the_unit_of_x_does_not_change_a_ball(unit):
    X = regression()[0]
    X[0] = 1e4
    want = SVDD(kernel="linear", nu=0.1).fit(X).predict(X)
    model = SVDD(kernel="linear", nu=0.1).fit(unit * X)
    assert model.certificate_.status == "optimal"
    assert np.mean(model.predict(unit * X) == want) > 0.99


def with_timestamps(count, per_second):
    """The rows, the same with time in days, and a target that depends on time."""
    random = np.random.default_rng(1)
    X = random.normal(size=(count, 4))
    seconds = random.integers(0, 30_000_000, count)
    y = X.sum(axis=1) + seconds / 1e7 - 1.5 + random.normal(size=count)
    return np.c_[X, (1.7e9 + seconds) * per_second], np.c_[X, seconds / 86400], y


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR])
@pytest.mark.parametrize(
    ("count", "per_second", "form"),
    [(150, 1, np.asarray), (150, 1e3, sp.csr_array), (700, 1e3, np.asarray)],
)
def test_a_column_of_timestamps(kind, count, per_second, form):
    X, in_days, y = with_timestamps(count, per_second)
    y = y > 0 if kind in (SVC, NuSVC) else y
    model = kind(kernel="linear").fit(form(X), y)
    want = kind(kernel="linear", tol=1e-6).fit(in_days, y)
    assert_allclose(values(model, form(X)), values(want, in_days), atol=0.02)
    told = model.certificate_
    assert told.status == certify(model, form(X), y).status == "optimal"
    ((primal, dual),) = objectives(model, X, y, None, None)
    slack = 1e-9 * abs(dual)
    assert told.dual <= dual + slack and primal <= told.primal + slack


def test_pairs_folds_and_probabilities_beside_timestamps():
    X, in_days, y = with_timestamps(180, 1e3)
    y = np.digitize(y, [-1, 1])
    got, want = (SVCCV(kernel="linear", Cs=[0.1, 1], cv=3).fit(each, y) for each in (X, in_days))
    scores = got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"]
    assert_allclose(*scores, atol=0.012)
    got, want = (
        SVC(kernel="linear", probability=True).fit(each, y).predict_proba(each)
        for each in (X, in_days)
    )
    assert_allclose(got, want, atol=0.02)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_exports_beside_timestamps_equal_the_model(n_classes, form, tmp_path):
    X, _, y = with_timestamps(120, 1e3)
    X = form(X)
    model = SVC(kernel="linear") if n_classes else SVR(kernel="linear")
    model.fit(X, y.argsort().argsort() * n_classes // len(y) if n_classes else y)
    save_libsvm_model(model, tmp_path / "model")
    for exported in model.to_sklearn(), load_libsvm_model(tmp_path / "model"):
        assert_allclose(values(exported, X), values(model, X), atol=1e-9)


def test_the_commands_beside_timestamps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _, y = with_timestamps(120, 1e3)
    write_data("data", X, np.sign(y))
    succeed(ours("train", "-q -t 0 data model"))
    succeed(ours("predict", "-q data model out"))
    assert np.mean(np.loadtxt("out") == np.sign(y)) > 0.8
