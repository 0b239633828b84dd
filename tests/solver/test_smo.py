"""SMO on one working set, against the algebra that it keeps up step by step."""

import numpy as np
import pytest
import sklearn.metrics
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import assert_certified

from dualsvm import SVR, NuSVR
from dualsvm._plan import NEVER, forced_plan
from dualsvm._qp import smo

pytestmark = pytest.mark.usefixtures("on_the_cpu")


@pytest.fixture
def on_the_cpu(request):
    if request.config.getoption("--device"):
        pytest.skip("a GPU has an SMO of its own")


def wavy(count):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 4))
    return X, np.sin(X.sum(axis=1)) + 0.3 * random.normal(size=count)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("count", [60, 700])
def test_steps_keep_the_constraints_the_gradient_and_the_gain(kind, kernel, count, monkeypatch):
    X, y = wavy(count)
    gram = sklearn.metrics.pairwise_kernels(X, metric=kernel, gamma=0.25, filter_params=True)
    solve, moved = smo.solve_by_smo, []

    def checked(sets, indices, round_, *rest):
        own = slice(sets.sizes[0])
        beta, gradient = sets.beta[own].copy(), sets.gradient[own].copy()
        unsolved = solve(sets, indices, round_, *rest)
        step, values = sets.beta[own] - beta, gram[np.ix_(sets.ids[own], sets.ids[own])]
        assert (sets.lower[own] <= sets.beta[own]).all()
        assert (sets.beta[own] <= sets.upper[own]).all()
        assert_allclose(np.bincount(sets.group[own], step), 0, atol=1e-9)
        error = 1e-5 * (np.abs(values) @ np.abs(step)).max()
        assert_allclose(sets.gradient[own], gradient - values @ step, atol=error + 1e-5)
        gain = step @ gradient - step @ values @ step / 2
        assert round_.progress["gain"][0] == pytest.approx(gain, rel=0.01, abs=1e-6)
        moved.append(np.count_nonzero(step))
        return unsolved

    monkeypatch.setattr(smo, "solve_by_smo", checked)
    with forced_plan(compiled_loop=False, nearby_blocks_from=NEVER):
        kind(kernel=kernel, C=10, gamma=0.25, coef0=1).fit(X, y)
    assert max(moved) > smo.MOST_MOVERS


def test_conjugate_steps_are_far_fewer_than_libsvms():
    X, y = wavy(600)
    ours, theirs = (kind(C=10, gamma=0.5).fit(X, y) for kind in (SVR, sklearn.svm.SVR))
    assert_certified(ours, X, y)
    assert ours.n_iter_ < 0.7 * theirs.n_iter_
