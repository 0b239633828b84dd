"""The loop in one native call, against the loop that Python drives."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._plan import forced_plan
from dualsvm._solvers import loop


@pytest.fixture
def calls(request, monkeypatch):
    """For each native call, whether it stopped in the middle of Newton steps."""
    if request.config.getoption("--device"):
        pytest.skip("only the CPU has a compiled loop")
    advance = loop.advance
    were_paused = []

    def counted(arrays, workspace, cursor):
        result = advance(arrays, workspace, cursor)
        were_paused.append(bool(cursor.is_in_newton[0]))
        return result

    monkeypatch.setattr(loop, "advance", counted)
    return were_paused


def noise(n_rows, n_classes):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    return X, np.arange(n_rows) % n_classes


def assert_same_as_in_python(model, X, y, calls):
    n_calls = len(calls)
    with forced_plan(compiled_loop=False):
        twin = clone(model).fit(X, y)
    assert len(calls) == n_calls > 0
    assert_array_equal(model.dual_coef_, twin.dual_coef_)
    assert_array_equal(model.intercept_, twin.intercept_)
    assert model.certificate_ == twin.certificate_
    assert model.history_.drop(columns="seconds").equals(twin.history_.drop(columns="seconds"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [24, 150])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear", C=100),
        SVC(kernel="sigmoid"),
        SVC(C=np.inf, gamma=5),
        SVC(max_iter=7),
        NuSVC(),
        SVR(epsilon=0),
        NuSVR(C=10),
        OneClassSVM(),
        SVDD(),
    ],
    ids=repr,
)
def test_one_call_gives_the_bits_of_the_python_loop(model, n_rows, calls):
    X, y = noise(n_rows, n_classes=3)
    model = clone(model).fit(X, y)
    assert len(calls) == 1
    assert_same_as_in_python(model, X, y, calls)


def test_long_newton_steps_return_to_python_and_go_on(calls):
    X, y = noise(400, n_classes=2)
    model = SVR(C=1e5).fit(X, y)
    assert any(calls)
    assert model.history_["seconds"].is_monotonic_increasing
    assert_same_as_in_python(model, X, y, calls)


def test_a_full_history_returns_to_python_and_goes_on(calls):
    X, y = noise(200, n_classes=8)
    with forced_plan(pivoting=False):
        model = SVC(C=100).fit(X, y)
        assert len(calls) > 1
        assert_same_as_in_python(model, X, y, calls)


def test_a_working_set_that_the_memory_cap_cuts_short_still_updates_every_row(calls):
    X, y = noise(400, n_classes=2)
    model = SVR(cache_size=1).fit(X, y)
    assert len(model.history_) > 2
    assert_same_as_in_python(model, X, y, calls)


def test_ctrl_c_is_heard_between_calls(calls, monkeypatch, ctrl_c):
    advance = loop.advance

    def interrupted(*arguments):
        result = advance(*arguments)
        signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(loop, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        SVR(C=1e5).fit(*noise(400, n_classes=2))
    assert calls == [True]


def test_a_time_limit_keeps_the_loop_in_python(calls):
    SVC(max_time=60).fit(*noise(50, n_classes=2))
    assert not calls
