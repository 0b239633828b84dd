"""A few small fits of every kind, for an emulator that is too slow for the tests.

It needs only a light install. The argument names the instruction set that must be chosen.
"""

import platform
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import is_regressor

import dualsvm
from dualsvm._runtime.library import CPU_LEVELS, cpu_level

rng = np.random.default_rng(0)
LABELS = np.arange(600) % 3
ROWS = rng.normal(size=(600, 20)) + 2 * np.eye(3, 20)[LABELS]
SPARSE_ROWS = sp.csr_array(ROWS * (np.abs(ROWS) > 1.5))
TARGETS = np.sin(ROWS[:, 0]) + ROWS[:, 1]

# The name of an estimator in both libraries, its parameters and its data.
CASES = [
    ("SVC", {}, ROWS, LABELS),
    ("SVC", {"kernel": "poly", "degree": 2}, SPARSE_ROWS, LABELS == 0),
    ("SVC", {"kernel": "linear", "C": 0.1}, ROWS, LABELS == 0),
    ("NuSVC", {}, ROWS, LABELS == 0),
    ("SVR", {}, ROWS, TARGETS),
    ("OneClassSVM", {}, ROWS, None),
    ("LinearSVC", {"C": 0.1}, SPARSE_ROWS, LABELS),
    ("LinearSVC", {"C": 0.1, "penalty": "l1"}, ROWS, LABELS == 0),
]


def values(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def check(name, parameters, X, y, folder):
    ours = getattr(dualsvm, name)(tol=1e-6, n_jobs=2, **parameters).fit(X, y)
    theirs = getattr(svm, name)(tol=1e-6, **parameters).fit(X, y)
    assert ours.certificate_.status == "optimal", ours.certificate_
    assert_allclose(values(ours, X), values(theirs, X), atol=5e-3)

    dualsvm.save(ours, folder / "model.dsvm")
    for load in dualsvm.load, dualsvm.load_predictor:
        assert_allclose(load(folder / "model.dsvm").predict(X[:20]), ours.predict(X[:20]))
    print(f"{name} {parameters}: relative gap {ours.certificate_.relative_gap:.1e}", flush=True)


if __name__ == "__main__":
    level = CPU_LEVELS[cpu_level()]
    print(f"{platform.machine()}, {level}, {Path(dualsvm.__file__).parent}", flush=True)
    assert sys.argv[1:] in ([], [level]), f"The instruction set should be {sys.argv[1]}."
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            check(*case, Path(scratch))
