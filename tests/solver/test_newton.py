"""The two Cholesky factorisations that Newton steps start from, against their definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_certified

from dualsvm import SVC, NuSVC
from dualsvm._plan import forced_plan
from dualsvm._qp import newton


@pytest.mark.parametrize("most_in_cache", [0, 512], ids=["LAPACK", "compiled"])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_factor_is_that_of_independent_free_variables(
    kind, kernel, most_in_cache, monkeypatch, request
):
    if request.config.getoption("--device"):
        pytest.skip("a GPU has rounds of its own")
    X = np.random.default_rng(0).normal(size=(75, 6)).repeat(2, axis=0)  # Every row is there twice.
    y = np.arange(150) // 2 % 2
    take_steps = newton.take_newton_steps
    ranks = []

    def checked(sets, p, round_, gram, source, work):
        basis = work.basis
        members = basis.members[: basis.n_members[0]]
        pivots = basis.pivots[sets.group[members]]
        rows = gram[members, :150] - gram[pivots, :150]
        factor = np.triu(basis.factor[: len(members), : len(members)])
        assert_allclose(factor.T @ factor, rows[:, members] - rows[:, pivots], atol=1e-11)
        assert len(set(sets.ids[members] // 2)) == len(members)
        ranks.append(len(members))
        return take_steps(sets, p, round_, gram, source, work)

    monkeypatch.setattr(newton, "take_newton_steps", checked)
    monkeypatch.setattr(newton, "MOST_IN_CACHE", most_in_cache)
    settings = {"C": 10} if kind is SVC else {"nu": 0.9 if kernel == "linear" else 0.5}
    with forced_plan(compiled_loop=False):
        model = kind(kernel=kernel, **settings).fit(X, y)
    assert_certified(model, X, y)
    assert 0 < max(ranks) <= 6 if kernel == "linear" else max(ranks) > 20
