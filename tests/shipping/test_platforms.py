"""What differs on Windows and macOS, and in newer releases of the libraries that we use."""

import errno
import io
import multiprocessing
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from libsvm_helpers import make_data, ours, succeed, write_data
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense

import dualsvm
from dualsvm._libsvm.commands import predict as libsvm_predict
from dualsvm._libsvm.commands.shell import Command, failing_as
from dualsvm._runtime import accelerate, machine, threads
from dualsvm._runtime.containers import take
from dualsvm._runtime.threads import serial_blas


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data("data", *make_data([1, -1]))
    succeed(ours("train", "data model"))


def test_libsvms_commands_keep_a_result_whose_file_was_locked_meanwhile(trained, monkeypatch):
    succeed(ours("predict", "data model expected"))
    Path("out.txt").write_text("old")
    write_text = libsvm_predict.write_text

    def write_unless_locked(path):
        if path.name == "out.txt":
            raise PermissionError(errno.EACCES, "Access is denied")
        return write_text(path)

    monkeypatch.setattr(libsvm_predict, "write_text", write_unless_locked)
    result = ours("predict", "data model out.txt")
    assert result.returncode == 1
    assert "The result is in out-2.txt" in result.stderr
    assert Path("out-2.txt").read_text() == Path("expected").read_text()
    assert Path("out.txt").read_text() == "old"


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
def test_a_model_file_that_is_open_elsewhere_does_not_lose_the_fit(trained):
    with Path("model").open() as held:
        result = ours("train", "data model")
        assert "The result is in model-2" in result.stderr
        assert Path("model-2").read_text() == held.read()


def test_windows_error_for_a_closed_pipe_ends_libsvms_commands_quietly(tmp_path, monkeypatch):
    def write_to_closed_pipe(_):
        with failing_as("can't open output file"):
            raise OSError(errno.EINVAL, "Invalid argument")

    command = Command("command", "usage", flags={}, file_counts=(0,))
    errors = io.StringIO()
    with (tmp_path / "out").open("w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "stdout", output)
        patch.setattr(sys, "stderr", errors)
        status = command.run(write_to_closed_pipe, [])
    assert status == 141
    assert not errors.getvalue()


def test_a_real_closed_pipe_ends_a_command_quietly(trained):
    program = "from dualsvm._libsvm.commands.scale import main; raise SystemExit(main(['data']))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        process.stdout.close()
        assert not process.stderr.read()
    assert process.returncode == 141


@pytest.mark.parametrize("n_workers", [1, 2, 8, 32])
def test_the_caches_of_all_workers_together_fit_in_half_the_memory(n_workers, monkeypatch):
    monkeypatch.setattr(machine, "_usable_cores", lambda: 32)
    monkeypatch.setattr(machine, "address_space_left", lambda: 2**30)
    monkeypatch.setenv("OMP_NUM_THREADS", str(32 // n_workers))
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: None)
    assert machine.cache_bytes("auto") == 2**28
    monkeypatch.setattr(multiprocessing, "parent_process", multiprocessing.current_process)
    assert machine.cache_bytes("auto") == min(2**28, 2**29 // n_workers)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has a commit limit")
def test_the_commit_limit_is_read():
    assert 2**24 < machine.address_space_left() < 100 * machine.total_memory()


class FakeAccelerate(threading.local):
    mode = 0

    def BLASGetThreading(self):
        return self.mode

    def BLASSetThreading(self, mode):
        self.mode = mode


def test_accelerate_is_serial_on_the_callers_thread_and_on_ours(monkeypatch):
    """On macOS 15 and later this uses the real library."""
    framework = accelerate._framework() or FakeAccelerate()
    monkeypatch.setattr(accelerate, "_framework", lambda: framework)
    before = framework.BLASGetThreading()
    with serial_blas():
        assert framework.BLASGetThreading() == 1
    assert framework.BLASGetThreading() == before

    modes = []
    threads._Shared().executor.submit(lambda: modes.append(framework.BLASGetThreading())).result(
        timeout=60
    )
    assert modes == [1]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        np.ndarray.tolist,
        sp.csr_array,
        sp.csc_matrix,
        sp.coo_array,
        lambda X: pd.DataFrame(X, index=[9, 0, 1, 2], columns=[2, 1, 0]),
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
)
def test_rows_and_columns_are_taken_by_position(container, axis):
    X = np.arange(12.0).reshape(4, 3)
    positions = np.array([2, 0])
    assert_array_equal(dense(take(container(X), positions, axis)), X.take(positions, axis))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="older scikit-learn")
@pytest.mark.parametrize(
    ("interface", "expected"), [("spmatrix", sp.csr_matrix), ("sparray", sp.csr_array)]
)
@pytest.mark.parametrize("width", [5, 2**21])
def test_sparse_results_have_the_class_that_scikit_learn_is_set_to(
    trained, interface, expected, width
):
    X, y = make_data([1, -1])
    columns = np.linspace(0, width - 1, 5).astype(int)
    entries = sp.csr_array(X)
    rows = expected((entries.data, columns[entries.indices], entries.indptr), (len(X), width))
    decisions = dualsvm.SVC(kernel="linear", tol=1e-9).fit(X, y).decision_function(X)
    scaled = succeed(ours("scale", "data"))

    with sklearn.config_context(sparse_interface=interface):
        model = dualsvm.SVC(kernel="linear", tol=1e-9).fit(rows, y)
        dualsvm.save_libsvm_model(model, "linear")
        for each in model, dualsvm.load_libsvm_model("linear"):
            assert_allclose(each.decision_function(rows), decisions, atol=1e-6)
            assert width == 5 or type(each.coef_) is expected
        assert type(model.to_sklearn().support_vectors_) is expected
        assert succeed(ours("scale", "data")) == scaled
        succeed(ours("train", "data again"))
        assert Path("again").read_text() == Path("model").read_text()
