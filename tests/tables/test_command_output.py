"""Output files that cannot be replaced, closed pipes, and hints for Windows."""

import errno
import sys
from pathlib import Path

import pandas as pd
import pytest

from dualsvm._tables.commands import output, predict, terminal


def test_a_file_that_is_locked_at_the_start_is_refused_before_the_work(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(ValueError, match="open in another program"):
        output.check_output(tmp_path / "out.csv")


def test_a_file_that_is_locked_during_the_run_does_not_lose_it(run, birds, monkeypatch):
    run("fit birds.csv -t sex --folds 0 -o m.dsvm")
    for name in ("out.csv", "out-2.csv"):
        Path(name).write_text("old")
    write_table = predict.write_table

    def write_unless_locked(frame, path, dialect):
        if path.name == "out.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        write_table(frame, path, dialect)

    monkeypatch.setattr(predict, "write_table", write_unless_locked)
    assert "The result is in out-3.csv" in run.error("predict m.dsvm birds.csv -o out.csv")
    assert len(pd.read_csv("out-3.csv")["prediction"]) == len(birds)
    assert Path("out.csv").read_text() == Path("out-2.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (r"C:\data\m.dsvm", r"C:\data\m.dsvm"),
        (r"C:\my data\m.dsvm", r'"C:\my data\m.dsvm"'),
        ("R&D.dsvm", '"R&D.dsvm"'),
    ],
)
def test_hints_quote_paths_for_cmd(monkeypatch, path, shown):
    monkeypatch.setattr(output, "_IS_WINDOWS", True)
    assert output.for_shell(path) == shown


def test_a_closed_pipe_on_windows_ends_the_command_quietly(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(BrokenPipeError), terminal.plain_errors():
        raise OSError(errno.EINVAL, "Invalid argument")
