"""Limits, warm starts, threads, memory, progress and Ctrl-C."""

import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ESTIMATORS, assert_certified, blobs, data_for, values
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, SVR, NuSVC, NuSVR
from dualsvm._runtime.machine import thread_count
from dualsvm._solvers.loop import Run
from dualsvm._solvers.stopping import STEPPING


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(("rows", "steps"), [(60, 0), (60, 7), (1300, 150)])
def test_max_iter_leaves_an_honest_model_that_a_warm_start_finishes(kind, rows, steps):
    X, y = data_for(kind, rows)
    with pytest.warns(ConvergenceWarning, match="^Solver terminated early.*Raise it") as seen:
        model = kind(max_iter=steps, tol=1e-7, warm_start=True).fit(X, y)
    assert [each.filename for each in seen] == [__file__]
    stopped = model.certificate_
    assert (stopped.status, model.fit_status_, np.sum(model.n_iter_)) == ("max_iter", 1, steps)
    if kind not in (NuSVC, NuSVR):  # their unfinished multipliers say more than dual_coef_ does
        assert_certified(model, X, y)
    model.set_params(max_iter=-1).fit(X, y)
    assert_allclose(values(model, X), values(kind(tol=1e-7).fit(X, y), X), atol=1e-4)
    if kind is not NuSVC:  # whose objectives are in units of its margin
        assert_allclose(model.history_["dual"][0], stopped.dual, rtol=1e-9, atol=1e-12)
        assert stopped.dual <= model.certificate_.dual <= stopped.primal


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_max_time_leaves_a_usable_model(kind):
    X, y = data_for(kind, 900, classes=3)
    with pytest.warns(ConvergenceWarning, match="max_time. Raise it"):
        model = kind(max_time=1e-9).fit(X, y)
    assert model.certificate_.status == "max_time" and model.certificate_.gap > 0
    assert np.isfinite(values(model, X)).all()


@pytest.fixture
def slow_rounds(monkeypatch):
    """A clock on which each round takes a second, and nothing else takes any time."""
    rounds, step = [], Run.step
    monkeypatch.setattr(time, "perf_counter", lambda: float(len(rounds)))
    monkeypatch.setattr(
        Run, "step", lambda run, at: (rounds.extend((run, p) for p in at), step(run, at))
    )
    return rounds


def test_max_time_is_shared_among_the_pairs(slow_rounds):
    X, y = blobs(4000, classes=4)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(n_jobs=1, tol=1e-10, max_time=17.9).fit(X, y)
    assert model.n_iter_.all() and len(slow_rounds) == 18
    assert model.score(X, y) > 0.6


def test_a_pair_that_outlasts_its_share_gets_the_time_that_is_left(slow_rounds):
    X, y = blobs(3000, features=130)  # each pair then runs alone
    y[:9] = np.arange(9) % 3 + 2  # three tiny classes, whose pairs are quick
    want, needed = SVC(n_jobs=1, gamma=0.01, tol=1e-8).fit(X, y), len(slow_rounds)
    slow_rounds.clear()
    model = SVC(n_jobs=1, gamma=0.01, tol=1e-8, max_time=needed + 4).fit(X, y)
    assert len(set(slow_rounds)) > 10 == len({run.problem_ids[p] for run, p in slow_rounds})
    assert_allclose(model.decision_function(X), want.decision_function(X), atol=1e-5)
    assert list(model.history_.groupby("pair")["steps"].last()) == list(model.n_iter_)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_warm_start_at_the_optimum_takes_next_to_no_steps(kind):
    X, y = data_for(kind, 1200, classes=3)
    model = kind(warm_start=True).fit(X, y, sample_weight=1 + np.arange(1200) % 2)
    cold = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y, sample_weight=1 + np.arange(1200) % 2).n_iter_) <= cold / 50


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (SVC, {"C": 1.2}),
        (SVC, {"C": 0.8}),
        (SVR, {"C": 1.2}),
        (SVR, {"epsilon": 0.11}),
        (NuSVC, {"nu": 0.52}),
        (SVC, {"tol": 1e-4}),
    ],
    ids=str,
)
def test_a_warm_start_saves_steps_after_a_small_change(kind, change):
    X, y = data_for(kind, 1500)
    warm = kind(warm_start=True).fit(X, y).set_params(**change).fit(X, y)
    assert_certified(warm, X, y)
    assert np.sum(warm.n_iter_) < np.sum(kind(**change).fit(X, y).n_iter_)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_warm_start_is_right_whatever_has_changed(kind):
    model = kind(warm_start=True)
    for seed, (rows, classes) in enumerate([(51, 2), (51, 2), (51, 3), (51, 3), (71, 3)]):
        X, y = data_for(kind, rows, seed=seed, classes=classes)
        weights = np.random.default_rng(seed).integers(0, 5, rows)
        model.set_params(gamma=0.5 + seed / 10).fit(X, y, sample_weight=weights)
        cold = clone(model).fit(X, y, sample_weight=weights)
        assert_allclose(values(model, X), values(cold, X), atol=1e-9)


def test_a_warm_start_to_and_from_the_hard_margin():
    X, y = blobs(60)
    model = SVC(warm_start=True)
    for C in (1, np.inf, np.inf, 0.1):
        want = SVC(C=C).fit(X, y).alpha_
        assert_allclose(model.set_params(C=C).fit(X, y).alpha_, want, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(("rows", "classes", "features"), [(3000, 2, 4), (2400, 4, 150)])
def test_the_same_bits_on_every_run_and_any_number_of_threads(rows, classes, features):
    X, y = blobs(rows, classes, features, apart=3)
    first, *others = (SVC(n_jobs=n, probability=classes == 2).fit(X, y) for n in (1, 3, 3))
    for model in others:
        assert model.certificate_ == first.certificate_
        assert_array_equal(model.dual_coef_, first.dual_coef_)
        assert_array_equal(model.probA_, first.probA_)
        assert_array_equal(model.decision_function(X), first.decision_function(X))


def test_the_default_threads_heed_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(-1), thread_count(3)) == (1, 1, 3)


def test_cache_size_is_a_cap():
    X, y = blobs(4000, features=120)
    SVC(cache_size=8).fit(X[:2000], y[:2000])  # loading compiled code allocates too
    tracemalloc.start()
    try:
        model = SVC(cache_size=8).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.certificate_.status == "optimal"
    assert peak < 8 * 2**20 + 2 * X.nbytes  # the whole kernel would take 64 MB in float32


def test_verbose_shows_a_bar_and_otherwise_nothing_is_printed(capfd):
    X, y = blobs(90, classes=3)
    quiet = SVC().fit(X, y)
    assert capfd.readouterr() == ("", "")
    assert SVC(verbose=True).fit(X, y).certificate_ == quiet.certificate_
    out, err = capfd.readouterr()
    assert not out and "100%" in err and "violation" in err


@pytest.mark.parametrize("rows", [30, 2500])
def test_the_history_climbs_to_the_certificate(rows):
    X, y = blobs(rows)
    model = SVC().fit(X, y)
    history = model.history_
    assert history["seconds"].is_monotonic_increasing and history["dual"].diff().min() > -1e-3
    assert history["dual"].iloc[-1] == model.certificate_.dual
    assert history["violation"].iloc[-1] == model.certificate_.kkt_violation
    assert history["steps"].iloc[-1] == model.n_iter_[0]
    assert (len(history) > model.n_iter_[0]) == (rows == 30)


@pytest.mark.parametrize("classes", [2, 4], ids=["one problem", "pairs side by side"])
def test_ctrl_c_stops_every_thread_and_spoils_nothing(classes, monkeypatch, ctrl_c):
    X, y = blobs(2000 * classes, classes, apart=0)
    model = SVC(C=100, n_jobs=2).fit(X[:50], y[:50])
    before, rounds, step = model.decision_function(X[:50]), [], Run.step

    def interrupt_once(run, places):
        step(run, places)
        rounds.append(run)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "step", interrupt_once)
        model.fit(X, y)
    assert all(run.monitors["status"].min() >= STEPPING for run in rounds)
    assert_array_equal(model.decision_function(X[:50]), before)
    assert_array_equal(model.fit(X[:50], y[:50]).decision_function(X[:50]), before)


def test_narrow_numpy_integers_do_not_overflow():
    X, y = blobs(900)
    narrow = SVC(cache_size=np.int16(500), n_jobs=np.int8(100)).fit(X, y)
    assert narrow.certificate_ == SVC(cache_size=500, n_jobs=100).fit(X, y).certificate_
