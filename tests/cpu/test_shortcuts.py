"""The CPU backend's shortcuts against the plain computations that they stand for."""

import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from dualsvm import SVC
from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.cpu.screening import Screening
from dualsvm._backends.protocol import Workload
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.class_blocks import ClassBlocks
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.recent_rows import RecentRows
from dualsvm._kernels.rows import as_rows
from dualsvm._plan import forced_plan
from dualsvm._problems.formulations import Examples, c_classification, nu_classification
from dualsvm._qp.feasibility import feasible
from dualsvm._qp.kkt import equality_multiplier, extremes_of, violation_of
from dualsvm._qp.problems import Variables
from dualsvm._qp.shrinking import Active, activate, shrink
from dualsvm._qp.state import Settings, State
from dualsvm._qp.violators import candidates
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import ThreadPool

RBF = Kernel("rbf", 0.1)


def two_classes(count, width=4, seed=0):
    random = np.random.default_rng(seed)
    signs = random.choice([-1.0, 1.0], count)
    return random.normal(size=(count, width)) + 0.8 * signs[:, None], signs


@pytest.mark.parametrize("memory", [0, 6_000, 200_000])
@pytest.mark.parametrize("keeps", [False, True])
def test_the_cache_gives_the_same_sums_while_it_evicts_and_narrows(memory, keeps, monkeypatch):
    monkeypatch.setattr("dualsvm._kernels.recent_rows._ROOM_TO_KEEP", 3 if keeps else 1e9)
    X, _ = two_classes(300)
    random, active, K = np.random.default_rng(1), np.arange(300), rbf_kernel(X, gamma=0.1)
    rows = as_rows(X, ThreadPool())
    cache = RecentRows(formula_matrix(RBF, rows, rows), active, np.empty(memory))
    for turn in range(12):
        columns, weights = random.permutation(active)[:12], random.normal(size=12)
        sums = cache.matvec(active, columns, weights, np.float64, ThreadPool(2))
        np.testing.assert_allclose(sums, K[np.ix_(active, columns)] @ weights, atol=1e-13)
        assert (cache.held.slot_of[columns] >= 0).all() == (memory > 0)
        gram = np.empty((20, 80))
        cache.fill_gram(members := random.permutation(active)[:20], gram, ThreadPool())
        np.testing.assert_allclose(gram[:, :20], K[np.ix_(members, members)], atol=1e-13)
        if turn % 3 == 2:
            cache.narrow(active := active[random.random(len(active)) < 0.6], ThreadPool(2))
    rows, columns = random.permutation(300), np.r_[columns, random.permutation(300)[:90]]
    sums = cache.recalled_matvec(
        rows, columns, weights := random.normal(size=102), np.float64, ThreadPool()
    )
    np.testing.assert_allclose(sums, K[np.ix_(rows, columns)] @ weights, atol=1e-13)
    assert memory < 200_000 or bool(cache._earlier) == keeps


def test_screening_gives_the_certificate_of_a_full_float64_pass():
    X, signs = two_classes(900)
    problem = c_classification(Examples.of_one(np.arange(900), signs, np.ones(900)), 1.0)
    backend, K, spared = CpuBackend(X, 1, 0, Workload()), rbf_kernel(X, gamma=0.1), []
    backend.use(RBF, True)
    state = State(problem, backend.round_off, Settings(1e-3, 0.0, max_steps=99), np.inf)
    screening, beta = Screening(state, backend.matrix, np.inf, ThreadPool()), state.variables.beta
    for C, steps in (1, 5), (1, 60), (0.98, -1), (1, -1), (0.5, -1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("dualsvm._estimators.base.warn_if_short", lambda *_, **__: None)
            beta[:] = SVC(C=C, gamma=0.1, max_iter=steps).fit(X, signs).alpha_ * signs / C
        state.begin_check(np.arange(1))
        is_stale = screening.refresh(np.arange(0))
        ours, plain = (state.variables._replace(output=each) for each in (state.exact, K @ beta))
        np.testing.assert_allclose(extremes_of(ours), extremes_of(plain), rtol=0, atol=1e-11)
        b = equality_multiplier.function(extremes_of(plain)[0, 0])
        losses = [np.maximum(0, 1 - signs * (each.output + b)) for each in (ours, plain)]
        np.testing.assert_allclose(*losses, rtol=0, atol=1e-11)
        spared.append((is_stale.sum(), (np.abs(ours.output - plain.output) > 1e-12).sum()))
    assert max(stale for stale, _ in spared) > 100  # some rows kept their old values
    assert max(rounded - stale for stale, rounded in spared) > 100  # and some needed only float32


@pytest.mark.parametrize("draw", range(4))
def test_a_working_set_holds_each_groups_worst_pair_and_shrinking_keeps_it(draw):
    (_, signs), everything = two_classes(2000), np.arange(2000)
    problem = nu_classification(Examples.of_one(everything, signs, np.ones(2000)), 0.3)
    variables = Variables.at_start(problem.starting_at(feasible(problem, 0 * signs, np.ones(2000))))
    variables.output[:] = np.random.default_rng(draw).normal(size=2000) + 3 * variables.beta * signs
    (extremes,), active = extremes_of(variables), Active.blank(variables)
    chosen = candidates(variables, everything, extremes, 16, np.zeros(2000, bool), draw)
    assert len(set(chosen)) == len(chosen) == 64
    activate(active, variables, 0, np.zeros(0, bool))
    shrink(active, variables, 0, extremes)
    assert violation_of(extremes) > 0
    assert active.counts[0, 0] < 2000
    for among in chosen, active.variables[: active.counts[0, 0]]:
        np.testing.assert_array_equal(extremes_of(variables, among)[0, :, :2], extremes[:, :2])


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1600, 4), (1500, 9)])
def test_pairs_that_share_class_blocks_match_pairs_fitted_alone(n_rows, n_classes, monkeypatch):
    random, y, used = np.random.default_rng(3), np.arange(n_rows) % n_classes, []
    X, between = random.normal(size=(n_rows, 80)) + 0.1 * y[:, None], ClassBlocks.between
    monkeypatch.setattr(ClassBlocks, "between", lambda *given: used.append(1) or between(*given))
    model = SVC(gamma=0.01, decision_function_shape="ovo", tol=1e-10)
    with forced_plan(cache="class blocks"):
        together = model.fit(X, y).decision_function(X[:50])
    assert len(used) > 2
    for pair, classes in enumerate(zip(*np.triu_indices(n_classes, 1), strict=True)):
        rows = np.isin(y, classes)
        alone = model.fit(X[rows], y[rows]).decision_function(X[:50])
        np.testing.assert_allclose(together[:, pair], -alone, atol=1e-8)


def test_an_error_in_one_task_stops_the_others_and_is_the_one_raised():
    pool, started = ThreadPool(2), threading.Event()

    def task(number):
        if number == 1:
            started.wait()
            raise KeyError(number)
        started.set()
        while True:
            pool.split(2).stop_if_cancelled()
            time.sleep(0.001)

    with pytest.raises(KeyError):
        pool.map(task, range(50))
    with pytest.raises(CancelledError):
        pool.stop_if_cancelled()


def test_the_default_thread_count_heeds_joblibs_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]


def test_nested_maps_lose_no_task():
    pool = ThreadPool(4)
    for _ in range(60):
        sums = pool.map(lambda n: sum(pool.split(2).map(abs, range(n))), range(9))
        assert sums == [n * (n - 1) // 2 for n in range(9)]


def test_labels_follow_float64_values_right_up_to_the_boundary():
    X, signs = two_classes(400)
    model = SVC(C=100, gamma=0.3).fit(X, signs)
    values = model.decision_function(X)
    below, above = X[values < 0][:100], X[values > 0][:100]
    for _ in range(32):
        middle = (below + above) / 2
        is_above = model.decision_function(middle)[:, None] > 0
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    rows = np.vstack([below, above, X, X * 1e30])
    values = model.decision_function(rows)
    assert np.abs(values[:200]).max() < 1e-7  # far inside float32's error
    np.testing.assert_array_equal(model.predict(rows), np.where(values >= 0, 1, -1))
