"""`--device cuda` reaches the device in every command, and changes no answer."""

from pathlib import Path

import pandas as pd
import pytest
from libsvm_helpers import make_data, ours, succeed, write_data
from typer.testing import CliRunner

from dualsvm._tables.commands.app import app


def dualsvm(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def on_both(gpu, monkeypatch, command, line):
    """Runs the line with DEVICE as each device, and sees that only cuda launches anything."""
    launched, launch = [], gpu.launch
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "launch", lambda *a, **k: launched.append(launch(*a, **k)))
        for device in ("cpu", "cuda"):
            command(f"--device DEVICE {line}".replace("DEVICE", device))
            assert bool(launched) == (device == "cuda")


@pytest.mark.parametrize("training", ["fit --gamma 0.2", "tune -C 1,4 --gamma 0.2"])
def test_tables(gpu, monkeypatch, tmp_path, training):
    monkeypatch.chdir(tmp_path)
    X, y = make_data([3, 1, 2])
    pd.DataFrame(X, columns=list("abcde")).assign(y=y).to_csv("t.csv", index=False)
    for name, line in [
        (training, "t.csv -t y --folds 2 -o DEVICE.dsvm"),
        ("predict", "DEVICE.dsvm t.csv -o DEVICE.csv"),
    ]:
        on_both(gpu, monkeypatch, lambda rest, name=name: dualsvm(f"{name} {rest}"), line)
    pd.testing.assert_frame_equal(pd.read_csv("cuda.csv"), pd.read_csv("cpu.csv"))


def test_libsvm_files(gpu, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_data("t", *make_data([3, 1, 2]))
    for name, line in [("train", "t DEVICE.model"), ("predict", "t DEVICE.model DEVICE.out")]:
        on_both(gpu, monkeypatch, lambda rest, name=name: succeed(ours(name, rest)), line)
    assert Path("cuda.out").read_text() == Path("cpu.out").read_text()
