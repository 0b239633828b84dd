"""The linear kernel's own rounds against the general path on the same kernel values."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._backends.cpu.linear import batch
from dualsvm._backends.cpu.linear.interior_point import interior_point
from dualsvm._backends.cpu.linear.limits import Limits
from dualsvm._kernels.rows import as_rows
from dualsvm._plan import forced_plan
from dualsvm._problems.formulations import Examples, c_classification
from dualsvm._runtime.threads import ThreadPool

ESTIMATORS = [SVC(C=3), NuSVC(nu=0.7), SVR(), NuSVR(), OneClassSVM(nu=0.3), SVDD(nu=0.3)]


def tall(random):
    return random.normal(size=(1400, 6)) * [1, 3, 0.1, 1, 1, 0] + 1


def wide(random):
    return sp.random_array((1400, 900), density=0.04, format="csr", rng=random) / 3


def labelled(X, random):
    values = X @ random.normal(size=X.shape[1])
    return values + values.std() * random.normal(size=X.shape[0]) > np.median(values)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize(
    ("make", "method"), [(tall, "interior_point"), (wide, "coordinate_descent")]
)
def test_each_method_reaches_the_general_paths_optimum(estimator, make, method, monkeypatch):
    random, calls, real = np.random.default_rng(0), [], getattr(batch, method)
    X = make(random)
    y, weights = labelled(X, random) * 1.0, random.integers(0, 30, 1400) / 10
    monkeypatch.setattr(batch, method, lambda *given: calls.append(1) or real(*given))
    with forced_plan(interior_point_after=0.0 if make is tall else 1e9):
        ours = clone(estimator).set_params(kernel="linear", tol=1e-7).fit(X, y, weights)
    general = clone(ours).set_params(kernel="poly", degree=1, gamma=1.0).fit(X, y, weights)
    assert calls
    assert ours.certificate_.dual == pytest.approx(general.certificate_.dual, rel=2e-7)
    values = [getattr(each, "decision_function", each.predict)(X) for each in (ours, general)]
    np.testing.assert_allclose(*values, atol=1e-4 * np.abs(values[1]).max())


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("stretch", [1.0, 1e3])
def test_interior_steps_depend_little_on_c_and_scale(C, stretch):
    random = np.random.default_rng(1)
    X = tall(random)
    signs, X = 2.0 * labelled(X, random) - 1, X * [stretch, 1, 1 / stretch, 1, 1, 1]
    problem = c_classification(Examples.of_one(np.arange(1400), signs, np.ones(1400)), C)
    limits = Limits(0.0, 1000, np.inf, True, ThreadPool())
    beta, steps = interior_point(as_rows(X, ThreadPool()), problem, limits)
    best = SVC(kernel="linear", C=C).fit(X, signs).certificate_
    assert steps <= 50
    assert abs(beta.sum()) <= 1e-4 * C  # the solver mends the rest
    assert (np.abs(beta) == C).sum() + (beta == 0).sum() >= 1400 - 30
    dual = signs @ beta - np.square(beta @ X).sum() / 2
    assert dual == pytest.approx(best.dual, rel=2e-3)


def test_a_gram_matrix_formed_once_gives_the_same_model():
    random = np.random.default_rng(2)
    X, y = random.normal(size=(70, 1600)) + 50, random.normal(size=70)
    stored, through_w = (SVR(kernel="linear", cache_size=mb).fit(X, y) for mb in (100, 0.01))
    np.testing.assert_allclose(stored.coef_, through_w.coef_, rtol=0, atol=1e-13)
    assert np.abs(stored.predict(X) - y).max() == pytest.approx(0.1, abs=1e-9)
