"""Small data files, and ways to run our LIBSVM-style commands beside the real ones."""

import contextlib
import gc
import importlib
import io
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

needs_programs = pytest.mark.skipif(
    not shutil.which("svm-train"), reason="needs LIBSVM's programs (libsvm-tools)"
)


def ours(program, line):
    """Run dualsvm-<program> in this process."""
    main = importlib.import_module(f"dualsvm._libsvm.commands.{program}").main
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(shlex.split(line))
    # The commands freeze the objects that exist, which hides them from the checks of Hypothesis.
    gc.unfreeze()
    return subprocess.CompletedProcess(line, status, out.getvalue(), err.getvalue())


def theirs(program, line):
    return subprocess.run([f"svm-{program}", *shlex.split(line)], capture_output=True, text=True)


def succeed(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def make_data(labels, rows=120, seed=0):
    """Overlapping classes that first appear in the given order, or a regression for no labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    if labels:
        codes = np.arange(rows) % len(labels)
        X += np.eye(5)[codes] * 1.5
    X = np.round(X * (rng.random(X.shape) < 0.85), 4)
    y = np.array(labels)[codes] if labels else np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, rows)
    return X, y


def write_data(path, X, y):
    dump_svmlight_file(X, y, str(path), zero_based=False)


def write_kernel(path, values, y, serials):
    lines = (
        f"{label} 0:{serial} " + " ".join(f"{j}:{value}" for j, value in enumerate(row, 1))
        for label, serial, row in zip(y, serials, values, strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")
