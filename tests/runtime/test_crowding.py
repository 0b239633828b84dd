"""Working alone while other processes have the cores. The clock is made up."""

import threading
from types import SimpleNamespace

import pytest

from dualsvm._runtime import crowding, threads
from dualsvm._runtime.crowding import Crowding
from dualsvm._runtime.threads import ThreadPool


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(crowding, "time", clock)
    return clock


def test_a_rare_delay_is_forgiven_and_many_are_not(clock):
    account = Crowding()
    for job in range(1000):
        account.record(0.02 if job % 50 == 0 else 0.001, [0.001, 0.001])
        assert not account.is_crowded
    for _ in range(20):
        account.record(0.005, [0.001, 0.001])
    assert account.is_crowded
    clock.now += 1
    assert not account.is_crowded


def test_a_coarse_clock_is_not_taken_for_delays(clock):
    account = Crowding()
    for _ in range(1000):
        account.record(0.002, [0.0, 0.0])
    assert not account.is_crowded


def test_a_crowded_job_starts_alone_and_calls_helpers_once_that_time_is_over(clock, monkeypatch):
    account = Crowding()
    account.record(1.0, [0.001, 0.001])
    monkeypatch.setattr(threads._shared, "crowding", account)
    both_threads = threading.Barrier(2, timeout=60)

    def task(index):
        if index == 4:
            clock.now += 1
        if index > 4:
            both_threads.wait()
        return threading.get_ident()

    idents = ThreadPool(2).map(task, range(7), brief=True)
    assert idents[:5] == [threading.get_ident()] * 5
    assert idents[5] != idents[6]
