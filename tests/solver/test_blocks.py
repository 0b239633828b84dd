"""Working sets that are solved in blocks of nearby rows, against plain algebra and LIBSVM."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from dualsvm import SVC, SVR, NuSVR
from dualsvm._qp.blocks import BlockSolver

GAMMA = 0.5


def wavy(count):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 4))
    return X, np.sin(X.sum(axis=1)) + 0.3 * random.normal(size=count)


@pytest.fixture
def solved_sets(monkeypatch):
    """It lists each working set that blocks solve, as it was before and after."""
    found = []
    solve = BlockSolver.solve

    def recorded(solver, round_, p, deadline):
        whole = solver._whole
        own = slice(whole.starts[0], whole.starts[0] + whole.sizes[0])
        fields = "ids", "beta", "gradient", "lower", "upper", "group"
        before = {name: getattr(whole, name)[own].copy() for name in fields}
        solve(solver, round_, p, deadline)
        after = {name: getattr(whole, name)[own].copy() for name in fields}
        found.append((before, after, float(round_.progress["gain"][p])))

    monkeypatch.setattr(BlockSolver, "solve", recorded)
    return found


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_passes_keep_the_constraints_the_gradient_and_the_gain(kind, solved_sets):
    X, y = wavy(1500)
    kind(C=10, gamma=GAMMA, device="cpu").fit(X, y)
    assert solved_sets
    for before, after, gain in solved_sets:
        step = after["beta"] - before["beta"]
        gram = rbf_kernel(X[before["ids"]], gamma=GAMMA)
        assert (after["lower"] <= after["beta"]).all()
        assert (after["beta"] <= after["upper"]).all()
        assert_allclose(np.bincount(after["group"], step), 0, atol=1e-9)
        error = 1e-5 * (1 + (gram @ np.abs(step)).max())
        assert_allclose(after["gradient"], before["gradient"] - gram @ step, atol=error)
        true_gain = step @ before["gradient"] - step @ gram @ step / 2
        assert 0 < gain == pytest.approx(true_gain, rel=0.01, abs=1e-5)


@pytest.mark.parametrize("name", ["SVR", "SVC"])
def test_the_model_is_libsvms_and_the_same_on_any_threads(name, solved_sets):
    X, y = wavy(1500)
    y = y if name == "SVR" else np.sin(40 * y) > 0  # Noisy labels leave many variables free.
    kind = {"SVR": SVR, "SVC": SVC}[name]
    settings = {"C": 10, "gamma": 2 * GAMMA, "tol": 1e-4}
    one, three = (kind(n_jobs=n_jobs, device="cpu", **settings).fit(X, y) for n_jobs in (1, 3))
    assert solved_sets
    assert_certified(one, X, y)
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    theirs = getattr(sklearn.svm, name)(**settings).fit(X, y)
    method = "predict" if name == "SVR" else "decision_function"
    assert_allclose(getattr(one, method)(X), getattr(theirs, method)(X), atol=2e-3)


def test_rows_that_are_all_copies_of_a_few_are_still_divided(solved_sets):
    X, y = wavy(2400)
    X = X[np.arange(2400) % 800]
    model = SVR(C=30, gamma=GAMMA, epsilon=0.01, device="cpu").fit(X, y)
    assert solved_sets
    assert model.certificate_.status == "optimal"
    assert_certified(model, X, y)


def test_a_limit_on_steps_holds_within_the_blocks(solved_sets):
    X, y = wavy(1500)
    limit = SVR(C=10, gamma=GAMMA, device="cpu").fit(X, y).n_iter_ // 2
    solved_sets.clear()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVR(C=10, gamma=GAMMA, max_iter=limit, device="cpu").fit(X, y)
    assert solved_sets
    assert model.n_iter_ == limit
