"""Killed workers, Ctrl-C and resuming."""

import os
import signal
import threading
import time

import dask.array as da
import numpy as np
import psutil
import pytest
from oracles import assert_certified, blobs
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC
from dualsvm._backends.cluster import workers
from dualsvm._plan import forced_plan

X, Y = blobs(1500)
LAZY = da.from_array(X, chunks=(400, -1))


@pytest.fixture
def before(monkeypatch):
    """`before(method, count, action)` acts just ahead of that call to the shards."""
    ask, planned, calls = workers.Workers.ask, {}, []

    def intercepted(self, method, *arguments):
        calls.append(method)
        if action := planned.pop((method, calls.count(method)), None):
            action()
        return ask(self, method, *arguments)

    monkeypatch.setattr(workers.Workers, "ask", intercepted)
    with forced_plan(working_set=128):
        yield lambda method, count, action: planned.update({(method, count): action})
    assert not planned, "the fit ended before its fault"


def lose_a_worker():
    raise workers.WorkerLost


def test_a_killed_worker_costs_no_part_of_the_answer(client, before, leftovers, monkeypatch):
    monkeypatch.setattr(workers, "_RESTART_SECONDS", 0.1)  # so the fit goes on with one worker
    worker = psutil.Process(min(client.run(os.getpid).values()))
    before("advance", 6, worker.kill)
    model, alone = SVC().fit(LAZY, Y), SVC().fit(X, Y)
    assert_certified(model, X, Y)
    assert model.certificate_.status == "optimal"
    gap = max(model.certificate_.gap, alone.certificate_.gap)
    assert abs(model.certificate_.dual - alone.certificate_.dual) <= gap
    assert np.diff(model.history_["dual"]).min() > -1e-3  # no round was lost
    client.wait_for_workers(2, timeout=120)
    assert leftovers() == []


@pytest.mark.slow
def test_a_loss_at_every_kind_of_step_among_many_classes(client, before):
    for step in (
        ("use", 1),
        ("advance", 1),
        ("advance", 5),
        ("add_products", 2),
        ("end_products", 2),
    ):
        before(*step, lose_a_worker)
    rows, labels = blobs(1500, classes=3)
    model, alone = SVC().fit(da.from_array(rows), labels), SVC().fit(rows, labels)
    for ours, theirs in zip(model.certificate_.parts, alone.certificate_.parts, strict=True):
        assert ours.status == "optimal"
        assert abs(ours.dual - theirs.dual) <= max(ours.gap, theirs.gap)


@pytest.mark.slow
def test_endless_losses_end_the_fit(client, before):
    for count in range(1, 6):
        before("use", count, lose_a_worker)
    with pytest.raises(RuntimeError, match="memory_limit"):
        SVC().fit(LAZY, Y)


def test_rows_that_come_back_different_are_refused(client, before, tmp_path):
    def rewrite_and_lose():
        np.save(path, X + 1)
        lose_a_worker()

    np.save(path := tmp_path / "rows.npy", X)
    before("advance", 3, rewrite_and_lose)
    from_file = da.zeros(X.shape).map_blocks(lambda _: np.load(path), meta=X[:0])
    with pytest.raises(RuntimeError, match="other rows"):
        SVC().fit(from_file, Y)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
# The signal may land inside Dask, between its making a coroutine and awaiting it.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited:RuntimeWarning")
@pytest.mark.parametrize("busy_with", ["chunks", "kernel"])
def test_ctrl_c_leaves_nothing_behind(client, leftovers, tmp_path, busy_with, ctrl_c):
    began, interrupted = tmp_path / "began", tmp_path / "interrupted"

    own_pid = os.getpid()

    def hold(rows):
        began.touch()
        while not interrupted.exists():
            time.sleep(0.01)
        return rows

    def kernel(A, B):
        return (A if os.getpid() == own_pid else hold(A)) @ B.T

    def press():
        deadline = time.monotonic() + 60
        while not began.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    rows = LAZY.map_blocks(hold, meta=X[:0]) if busy_with == "chunks" else LAZY
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt) as held:  # its traceback keeps the fit's frames alive
            SVC(kernel=kernel).fit(rows, Y)
    finally:
        interrupted.touch()
    assert began.exists()
    assert leftovers() == [], held


def test_a_checkpoint_passes_between_a_cluster_and_one_machine(client, tmp_path):
    path = tmp_path / "fit.checkpoint"
    with pytest.warns(ConvergenceWarning):
        first = SVC(checkpoint=path, max_iter=100).fit(X, Y)
    model = SVC(checkpoint=path).fit(LAZY, Y)
    assert model.history_["dual"].iloc[0] == pytest.approx(first.certificate_.dual)
    assert_certified(model, X, Y)
    assert model.certificate_.status == "optimal"
    assert SVC(checkpoint=path).fit(X, Y).n_iter_[0] == 0
    with pytest.raises(ValueError, match="other data"):
        SVC(checkpoint=path).fit(LAZY[::-1], Y)


def test_the_scheduler_never_takes_a_fit_for_idle(client, before, leftovers):
    """These are the calls by which `idle_timeout` and `adapt()` decide."""

    def ask(dask_scheduler):
        dask_scheduler.check_idle()  # the first look only notes the latest activity
        closing = dask_scheduler.workers_to_close(target=0)
        return dask_scheduler.check_idle() is not None, len(closing)

    def look():
        deadline = time.monotonic() + 10  # the workers' word may still be on its way
        while (found := client.run_on_scheduler(ask))[1] and time.monotonic() < deadline:
            time.sleep(0.05)
        seen.append(found)

    seen = []
    before("advance", 3, look)
    SVC().fit(LAZY, Y)
    assert seen == [(False, 0)]
    assert leftovers() == []
    assert client.run_on_scheduler(ask) == (True, 2)


@pytest.mark.slow
def test_a_fit_outlasts_idle_timeout_and_adapt(before):
    from distributed import Client, LocalCluster

    settings = {"n_workers": 2, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    settings |= {"dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    SVC().fit(X, Y)  # to compile before the clock runs
    with (
        LocalCluster(
            **settings, scheduler_kwargs={"dashboard": False, "idle_timeout": "3s"}
        ) as own,
        Client(own) as client,
    ):
        present = client.nthreads().keys()

        def pause():
            own.adapt(minimum=0, maximum=2, interval="100ms", wait_count=1)
            time.sleep(5)
            assert client.nthreads().keys() == present

        before("advance", 3, pause)
        assert SVC().fit(LAZY, Y).certificate_.status == "optimal"
