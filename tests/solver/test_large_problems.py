"""Certificates of problems that need working sets, shrinking, float32, the cache and screening."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import ESTIMATORS, assert_certified, blobs, data_for, kernel_values

from dualsvm import SVC, SVR, NuSVC
from dualsvm._backends.cpu import screening
from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cpu.screening import Screening
from dualsvm._kernels.recent_rows import RecentRows
from dualsvm._plan import forced_plan


@pytest.fixture
def used(monkeypatch, request):
    """Counts calls, so that a test fails if its problem stops reaching the part it is for."""
    if request.config.getoption("--device"):
        pytest.skip("these are parts of the CPU backend")
    counts = Counter()

    def count(owner, name, label):
        method = getattr(owner, name)

        def counted(self, *arguments):
            counts[label(*arguments)] += 1
            return method(self, *arguments)

        monkeypatch.setattr(owner, name, counted)

    count(CpuBatch, "_source", lambda precision: precision.__name__)
    count(RecentRows, "add_products", lambda *_: "cache")
    count(RecentRows, "narrow", lambda *_: "shrinking")
    count(Screening, "refresh", lambda *_: "screening")
    return counts


@pytest.mark.parametrize("tol", [1e-3, 1e-10])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_certificate_is_the_naive_one(kind, tol, used):
    X, y = data_for(kind, 2200)
    weights = np.random.default_rng(0).integers(0, 8, len(X)) / 2
    model = kind(tol=tol).fit(X, y, sample_weight=weights)
    assert model.certificate_.status == "optimal" and used["float32"] > 1
    assert_certified(model, X, y, weights, rounding=2e-11)


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR])
def test_with_the_cache_shrinking_and_screening(kind, used):
    X, y = data_for(kind, 3000, features=6)
    X = X @ np.random.default_rng(0).normal(size=(6, 200))
    model = kind(cache_size=8, tol=1e-4).fit(X, y)
    assert {"float32", "cache", "shrinking", "screening"} <= used.keys()
    assert_certified(model, X, y)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "poly", "coef0": 1.0},
        {"kernel": "sigmoid", "gamma": 0.005},
        {"kernel": "linear"},
        {"kernel": "rbf", "C": 100.0, "shrinking": False},
        {"kernel": "rbf", "C": np.inf},
    ],
    ids=str,
)
@pytest.mark.parametrize("density", [1, 0.2])
def test_each_kernel_on_dense_and_sparse_rows(settings, density):
    X, y = blobs(1600, features=30, apart=4)
    X *= np.random.default_rng(0).random(X.shape) < density
    X[:, -1] = np.linspace(1, 2, len(X))  # no two rows are equal
    model = SVC(**settings).fit(sp.csr_array(X), y)
    assert model.certificate_.status == ("stationary" if model.kernel == "sigmoid" else "optimal")
    assert_certified(model, X, y, rounding=1e-8)


def test_a_stored_kernel_and_a_called_one_reach_the_same_optimum():
    X, y = blobs(1300)
    by_formula = SVC(tol=1e-9).fit(X, y)
    K = kernel_values(by_formula, X, X)

    def look_up(A, B):
        return K[np.ix_(A[:, 0], B[:, 0])]

    stored = SVC(kernel="precomputed", tol=1e-9).fit(K, y)
    called = SVC(kernel=look_up, tol=1e-9, cache_size=4).fit(np.c_[: len(X)], y)
    want = by_formula.decision_function(X)
    assert_allclose(stored.decision_function(K), want, atol=1e-7)
    assert_allclose(called.decision_function(np.c_[: len(X)]), want, atol=1e-7)


def test_the_gap_holds_a_fit_back_when_the_violation_alone_would_not():
    X, y = blobs(1500, features=10, apart=3)
    model = SVC(C=1e4, tol=0.05).fit(X, y)
    assert_certified(model, X, y)
    assert model.certificate_.status == "optimal" and model.certificate_.relative_gap <= 0.05


def test_the_pairs_of_many_classes_add_up():
    X, y = blobs(1800, classes=3)
    whole = SVC(gamma=0.3).fit(X, y).certificate_
    pairs = [SVC(gamma=0.3, tol=1e-9).fit(X[y != k], y[y != k]).certificate_ for k in (2, 1, 0)]
    for part, alone in zip(whole.parts, pairs, strict=True):
        assert part.dual <= alone.primal and alone.dual <= part.primal
    for field, combine in [("primal", sum), ("dual", sum), ("gap", sum), ("kkt_violation", max)]:
        combined = combine(getattr(part, field) for part in whole.parts)
        assert getattr(whole, field) == pytest.approx(combined, rel=1e-14)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_start_from_a_sample_leads_to_the_same_optimum(kind):
    X, y = data_for(kind, 3000, features=2)
    weights = np.random.default_rng(0).integers(0, 4, len(X)) / 4
    plain = kind(C=0.3, device="cpu").fit(X, y, sample_weight=weights)
    with forced_plan(sampled_start_from=2000):
        started = kind(C=0.3, device="cpu").fit(X, y, sample_weight=weights)
    assert plain.history_["dual"][0] == 0 != started.history_["dual"][0]
    assert started.certificate_.dual == pytest.approx(plain.certificate_.dual, rel=1e-3)
    assert_certified(started, X, y, weights)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_rows_screened_by_a_projection_are_judged_as_the_naive_check_judges(kind, monkeypatch):
    X, y = data_for(kind, 3500, features=2)
    found, project = [], screening.project
    monkeypatch.setattr(screening, "project", lambda *a: found.append(project(*a)) or found[-1])
    with forced_plan(nystrom_from=1, screening_from=0, sampled_start_from=3000):
        model = kind(C=3, gamma=0.1, device="cpu").fit(X, y)
    assert found and all(each.squared_distance < 1e-4 for each in found)
    assert model.certificate_.status == "optimal"
    assert_certified(model, X, y)
