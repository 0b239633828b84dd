"""`checkpoint=path` on one machine."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_certified, blobs, data_for
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._solvers.loop import Run

X, Y = blobs(200)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD])
def test_a_fit_that_was_cut_short_goes_on_to_the_optimum(kind, path):
    X, y = data_for(kind, 700)
    with pytest.warns(ConvergenceWarning):
        first = kind(checkpoint=path, max_iter=60).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        start = kind(checkpoint=path, max_iter=0).fit(X, y)
    np.testing.assert_allclose(start.alpha_, first.alpha_, rtol=1e-6, atol=1e-12)
    model = kind(checkpoint=str(path), tol=1e-4).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_certified(model, X, y)
    assert np.sum(clone(model).fit(X, y).n_iter_) == 0
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_process_resumes(path):
    X, y = blobs(3000)
    np.savez(data := path.with_name("data.npz"), X=X, y=y)
    script = """if True:
        import os, sys, numpy, dualsvm
        from dualsvm._solvers import checkpoint, loop

        checkpoint._LEAST_PAUSE = checkpoint._PAUSE_PER_SAVE = 0
        step = loop.Run.step
        loop.Run.step = lambda run, p: os._exit(9) if run.monitors["steps"] > 400 else step(run, p)
        dualsvm.SVC(checkpoint=sys.argv[1]).fit(**numpy.load(sys.argv[2]))
    """
    assert subprocess.run([sys.executable, "-c", script, path, data]).returncode == 9
    model, whole = SVC(checkpoint=path).fit(X, y), SVC().fit(X, y)
    assert 0 < model.history_["dual"].iloc[0] < whole.certificate_.dual
    assert model.n_iter_[0] < whole.n_iter_[0]
    gap = max(model.certificate_.gap, whole.certificate_.gap)
    assert abs(model.certificate_.dual - whole.certificate_.dual) <= gap


def test_ctrl_c_saves_the_finished_pairs_and_the_one_in_hand(path, monkeypatch):
    X, y = blobs(4500, classes=3, features=130)
    step, reached = Run.step, []

    def interrupted(run, places):
        step(run, places)
        reached.append((int(run.problem_ids[0]), float(run.monitors["dual"][0])))
        if len(dict(reached)) == 2 and run.monitors["steps"][0] > 400:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "step", interrupted)
        SVC(checkpoint=path, n_jobs=1, device="cpu").fit(X, y)  # which takes pairs in turn
    model = SVC(checkpoint=path).fit(X, y)
    starts = model.history_.groupby("pair", sort=False)["dual"].first().tolist()
    assert starts == pytest.approx([dict(reached).get(pair, 0) for pair in range(3)], rel=1e-4)
    assert model.n_iter_[reached[0][0]] == 0
    assert model.certificate_.status == "optimal"


def nudged(array):
    array = array.copy()
    array[-1, -1] += 1e-9
    return array


@pytest.mark.parametrize(
    ("estimator", "data", "cause"),
    [
        (SVC(), (nudged(X), Y), "X differs"),
        (SVC(), (X[:, ::-1], Y), "X differs"),
        (SVC(), (X[1:], Y[1:]), "X differs"),
        (SVC(), (X, np.roll(Y, 1)), "y, a weight"),
        (SVC(gamma=0.3), (X, Y), "kernel"),
        (SVC(kernel="poly"), (X, Y), "kernel"),
        (SVC(C=2), (X, Y), "C, nu"),
        (SVC(class_weight={0: 1, 1: 2}), (X, Y), "other"),
        (SVC(), (X, Y, np.linspace(1, 2, len(Y))), "other"),
        (NuSVC(), (X, Y), "the estimator"),
    ],
)
def test_other_data_or_settings_are_refused_and_the_file_is_kept(path, estimator, data, cause):
    SVC(checkpoint=path).fit(X, Y)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=f"{cause}.*Delete the file"):
        estimator.set_params(checkpoint=path).fit(*data)
    assert path.read_bytes() == saved


def test_the_form_of_the_rows_does_not_matter(path):
    X, y = blobs(700, features=9)
    X[X < 0.5] = 0
    SVC(checkpoint=path).fit(X, y)
    for same in sp.csc_matrix(X), np.asfortranarray(X), X.tolist():
        assert SVC(checkpoint=path).fit(same, y).n_iter_[0] == 0


def test_a_kernel_function_is_known_by_its_values(path):
    def overlap(scale):
        return lambda A, B: [[scale * len(set(a) & set(b)) for b in B] for a in A]

    words, labels = ["ab", "abc", "b", "xy", "xz", "bz"], [0, 0, 0, 1, 1, 1]
    SVC(kernel=overlap(1), checkpoint=path).fit(words, labels)
    assert SVC(kernel=overlap(1), checkpoint=path).fit(words, labels).n_iter_[0] == 0
    with pytest.raises(ValueError, match="kernel"):
        SVC(kernel=overlap(2), checkpoint=path).fit(words, labels)
    with pytest.raises(ValueError, match="X differs"):
        SVC(kernel=overlap(1), checkpoint=path).fit(words[::-1], labels)


@pytest.mark.parametrize("spoil", [lambda whole: whole[:-40], lambda whole: b"my notes"])
def test_a_file_that_is_no_checkpoint_is_left_alone(path, spoil):
    SVC(checkpoint=path).fit(X, Y)
    path.write_bytes(content := spoil(path.read_bytes()))
    with pytest.raises(ValueError, match="not a checkpoint"):
        SVC(checkpoint=path).fit(X, Y)
    assert path.read_bytes() == content


def test_an_empty_file_is_a_fresh_start(path):
    path.touch()
    assert SVC(checkpoint=path).fit(X, Y).n_iter_[0] > 0
    assert path.stat().st_size


def test_a_path_that_cannot_be_written_is_refused_before_the_fit(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "file":
        with pytest.raises(ValueError, match="cannot be written"):
            SVC(checkpoint=path).fit(X, Y)


def test_a_full_disk_costs_neither_the_fit_nor_the_last_checkpoint(path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    with pytest.warns(ConvergenceWarning):
        SVC(checkpoint=path, max_iter=10).fit(X, Y)
    saved = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.warns(RuntimeWarning, match="No space"):
        assert SVC(checkpoint=path).fit(X, Y).certificate_.status == "optimal"
    assert path.read_bytes() == saved
    assert list(path.parent.iterdir()) == [path]
