"""What the certificate promises, on inputs at the edge of float64."""

import numpy as np
import pytest
import sklearn.svm
from fuzzer.cases import verdict_on
from fuzzer.extended import objectives
from libsvm_helpers import needs_programs, ours, succeed, theirs, write_data
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from dualsvm import SVC, SVCCV, SVDD, SVR, NuSVR, OneClassSVM, certify

may_stall = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def normal(*shape, seed=3):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_a_slice_of_the_fuzzer_finds_no_fault(first):
    verdicts = [verdict_on(seed) for seed in range(first, first + 20)]
    assert not [verdict for verdict in verdicts if verdict.fault]
    assert sum(verdict.status == "optimal" for verdict in verdicts) >= 13


@may_stall
@pytest.mark.parametrize("model", [SVR(C=1e6, epsilon=0), NuSVR(C=1e6), SVR(C=1e9)])
@pytest.mark.parametrize("level", [0, 3e9])
def test_the_bounds_hold_for_the_model_that_is_returned(model, level):
    X = normal(150, 2)
    y = np.cos(X[:, 1]) + level
    told = model.fit(X, y).certificate_
    ((primal, dual),) = objectives(model, X, y, None, None)
    size = max(abs(told.primal), abs(told.dual))
    assert told.relative_gap == pytest.approx((told.primal - told.dual) / size)
    error = 1e-11 * size + model.C * len(X) * level * np.finfo(np.longdouble).eps  # the oracle's
    assert told.primal >= primal - error and told.dual <= dual + error
    assert told.status != "optimal" or told.relative_gap <= model.tol


def test_an_optimum_of_zero_is_returned_exactly():
    X = normal(700, 3)
    told = SVR(epsilon=2).fit(X, np.sin(X[:, 0])).certificate_
    assert (told.status, told.primal, told.dual) == ("optimal", 0, 0)


@pytest.mark.parametrize("count", [100, 600])
def test_rows_around_the_origin_give_the_zero_function_and_not_noise(count):
    X = normal(count, 3)
    with pytest.warns(UserWarning, match="surround the origin"):
        model = OneClassSVM(kernel="linear").fit(X)
    for told in model.certificate_, certify(model, X):
        assert (told.status, told.primal, told.dual) == ("optimal", 0, 0)
    assert not model.decision_function(100 * normal(50, 3, seed=0)).any()


@pytest.mark.parametrize("C", [30, 1e4, 1e9])
@pytest.mark.parametrize(("count", "n_classes"), [(200, 2), (700, 2), (900, 3)])
def test_the_primal_of_separable_classes_is_that_of_the_returned_model(C, count, n_classes):
    y = np.arange(count) % n_classes
    X = normal(count, 20) + 0.5 * y[:, None]
    model = SVC(C=C).fit(X, y)
    exact = objectives(model, X, y, None, None)
    for told in model.certificate_, certify(model, X, y):
        assert told.status == "optimal"
        assert_allclose([(part.primal, part.dual) for part in told.parts], exact, rtol=model.tol)
    for part, (primal, dual) in zip(model.certificate_.parts, exact, strict=True):
        assert part.dual <= dual * (1 + 1e-12) and primal <= part.primal * (1 + 1e-12)


def test_certify_charges_another_library_for_the_slack_that_its_model_has():
    y = np.arange(300) % 2
    X = normal(300, 20) + 0.5 * y[:, None]
    theirs = sklearn.svm.SVC(C=1e6).fit(X, y)
    margins = (2 * y - 1) * theirs.decision_function(X)
    told = certify(theirs, X, y)
    assert told.status == "suboptimal"
    assert told.primal > 1e6 * np.maximum(1 - margins, 0).sum()


@pytest.mark.parametrize("count", [300, 1200])
def test_the_intercept_is_the_same_from_any_start(count):
    """With balanced classes and a small C no multiplier is free, but for round-off."""
    y = np.arange(count) % 7 < 2
    X, settings = normal(count, 4) + y[:, None], {"class_weight": "balanced", "gamma": 0.2}
    cold, warm = SVC(C=1e-3, **settings).fit(X, y), SVC(warm_start=True, **settings)
    for earlier in 7e-4, 3e-3, 10:
        warm.set_params(C=earlier).fit(X, y).set_params(C=1e-3).fit(X, y)
        assert warm.intercept_ == pytest.approx(cold.intercept_, abs=1e-9)
    costs, scoring = [1e-3, 1.7e-3], {"cv": 3, "scoring": "balanced_accuracy"}
    shared = SVCCV(Cs=costs, gammas=[0.2], class_weight="balanced", **scoring).fit(X, y)
    apart = GridSearchCV(cold, {"C": costs}, **scoring).fit(X, y)
    assert_allclose(shared.cv_results_["mean_test_score"], apart.cv_results_["mean_test_score"])


@pytest.mark.parametrize("tol", [0.5, 1e-3, 1e-9])
@pytest.mark.parametrize("count", [50, 512, 513, 1400])
@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_at_most_a_share_nu_is_outside(kind, count, tol):
    X = normal(count, 15)
    model = kind(nu=0.03, gamma=0.15, tol=tol).fit(X)
    for predictor in model, model.to_sklearn():
        assert np.mean(predictor.predict(X) < 0) <= 0.03


@may_stall
@pytest.mark.filterwarnings("ignore:The rows surround the origin")
@pytest.mark.parametrize("seed", range(4))
def test_at_most_a_share_nu_is_outside_where_w_vanishes(seed):
    X = normal(300, 3, seed=seed) * (normal(300, 3, seed=9) > 0.8)
    model = OneClassSVM(kernel="linear", nu=0.05).fit(X)
    for predictor in model, model.to_sklearn():
        assert np.mean(predictor.predict(X) < 0) <= 0.05


@needs_programs
@pytest.mark.parametrize("count", [70, 800])
def test_the_commands_keep_the_boundary_inside(count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data("data", normal(count, 6).round(3), np.ones(count))
    succeed(ours("train", "-q -s 2 -n 0.05 -g 0.5 data model"))
    for program in ours, theirs:
        succeed(program("predict", "-q data model out"))
        assert np.mean(np.loadtxt("out") < 0) <= 0.05
