"""The CPU backend's shortcuts against the plain computations that they stand for."""

import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from dualsvm import SVC
from dualsvm._backends.cpu.cache import KernelCache
from dualsvm._backends.cpu.pair_squares import PairSquares
from dualsvm._backends.cpu.selection import from_a_sample, most_violating, unsettled
from dualsvm._backends.cpu.sieve import Sieve
from dualsvm._backends.survey import Variables, offsets_of, survey, tally, violation_of
from dualsvm._kernels.choice import training_matrix
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.formulations import c_classification, nu_classification
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import Team

RBF = Kernel("rbf", 0.1)


def two_classes(count, width=4, seed=0):
    random = np.random.default_rng(seed)
    signs = random.choice([-1.0, 1.0], count)
    return random.normal(size=(count, width)) + 0.8 * signs[:, None], signs


@pytest.mark.parametrize("memory", [0, 6_000, 200_000])
def test_the_cache_gives_the_same_sums_while_it_evicts_and_narrows(memory):
    X, _ = two_classes(300)
    random, active, K = np.random.default_rng(1), np.arange(300), rbf_kernel(X, gamma=0.1)
    matrix = training_matrix(RBF, X, 0, Team())
    cache = KernelCache(matrix, active, np.float64, np.empty(memory), Team(2))
    for turn in range(12):
        terms, weights = random.permutation(len(active))[:12], random.normal(size=12)
        np.testing.assert_allclose(
            cache.times(terms, weights), K[np.ix_(active, active[terms])] @ weights, atol=1e-13
        )
        assert cache.holds(terms).all() == (memory > 0)
        if turn % 3 == 2:
            kept = np.flatnonzero(random.random(len(active)) < 0.7)
            cache.narrow(kept)
            active = active[kept]


def test_the_sieve_gives_the_certificate_of_a_full_float64_pass():
    X, signs = two_classes(900)
    problem, everything = c_classification(np.arange(900), signs, np.ones(900)), np.arange(900)
    sieve = Sieve(training_matrix(RBF, X, 0, Team()), problem, np.ones(900), Team())
    K, spared = rbf_kernel(X, gamma=0.1), []
    for C, steps in (1, 5), (1, 60), (0.98, -1), (1, -1), (0.5, -1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("dualsvm._estimators.base.warn_if_short", lambda *_, **__: None)
            beta = SVC(C=C, gamma=0.1, max_iter=steps).fit(X, signs).alpha_ * signs / C
        ours = Variables.at_start(problem)._replace(beta=beta)
        plain = ours._replace(output=K @ beta)
        current = sieve.refresh(ours, everything[:0])
        found, wanted = survey(ours, everything, 1), survey(plain, everything, 1)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-11)
        sums = [tally(each, offsets_of(wanted), 0.0)[:3] for each in (ours, plain)]
        np.testing.assert_allclose(*sums, rtol=0, atol=1e-10)
        spared.append(((~current).sum(), (np.abs(ours.output - plain.output) > 1e-12).sum()))
    assert max(stale for stale, _ in spared) > 100  # the first sieve held some rows
    assert max(rounded - stale for stale, rounded in spared) > 100  # and so did the second


@pytest.mark.parametrize("draw", range(4))
def test_a_block_holds_each_groups_worst_pair_and_shrinking_keeps_it(draw):
    _, signs = two_classes(2000)
    problem, everything = (
        nu_classification(np.arange(2000), signs, np.ones(2000), 0.3),
        np.arange(2000),
    )
    variables = Variables.at_start(problem)
    variables.output[:] = np.random.default_rng(draw).normal(size=2000) + 3 * variables.beta * signs
    found = survey(variables, everything, 2)
    chosen = most_violating(variables, everything, found, 16, np.zeros(2000, bool), draw)
    assert len(set(chosen)) == len(chosen) == 64
    remaining = unsettled(variables, everything, found)
    assert violation_of(found) > 0
    assert len(remaining) < 2000
    for among in chosen, remaining:
        np.testing.assert_array_equal(survey(variables, among, 2)[:, :2], found[:, :2])


def test_pairs_that_share_squares_match_pairs_fitted_alone(monkeypatch):
    random, y = np.random.default_rng(3), np.arange(400) % 4
    X, used, local = random.normal(size=(400, 80)) + 0.3 * y[:, None], [], PairSquares.local
    monkeypatch.setattr(PairSquares, "local", lambda *given: used.append(1) or local(*given))
    together = SVC(gamma=0.01, decision_function_shape="ovo").fit(X, y).decision_function(X)
    assert len(used) == 6
    for pair, classes in enumerate(zip(*np.triu_indices(4, 1), strict=True)):
        rows = np.isin(y, classes)
        alone = SVC(gamma=0.01).fit(X[rows], y[rows]).decision_function(X)
        np.testing.assert_allclose(together[:, pair], -alone, atol=1e-10)


def test_an_error_in_one_task_stops_the_others_and_is_the_one_raised():
    team, started = Team(2), threading.Event()

    def task(number):
        if number == 1:
            started.wait()
            raise KeyError(number)
        started.set()
        while True:
            team.split(2).stop_if_cancelled()
            time.sleep(0.001)

    with pytest.raises(KeyError):
        team.map(task, range(50))
    with pytest.raises(CancelledError):
        team.stop_if_cancelled()


def test_the_default_thread_count_heeds_joblibs_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]


def test_a_sample_serves_only_while_violators_are_plentiful():
    _, signs = two_classes(8000)
    everything = np.arange(8000)
    variables = Variables.at_start(c_classification(everything, signs, np.ones(8000)))

    def sampled():
        found = survey(variables, everything, 1)
        return from_a_sample(variables, everything, found, 16, np.zeros(8000, bool), 1, 1e-3)

    assert sorted(signs[sampled()]) == [-1] * 16 + [1] * 16
    variables.output[20:] = 3 * signs[20:]
    assert sampled() is None


def test_nested_maps_lose_no_task_whether_threads_are_awake_or_asleep():
    team = Team(4)
    for pause in [0.0] * 60 + [0.05] * 3:
        sums = team.map(lambda n: sum(team.split(2).map(abs, range(n))), range(9))
        assert sums == [n * (n - 1) // 2 for n in range(9)]
        time.sleep(pause)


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
