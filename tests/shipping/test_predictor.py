"""`load_predictor`, which is also the reference for the estimators' compiled prediction."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, dense, kernel_values
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import dualsvm
from dualsvm import SVC, load_predictor, save
from dualsvm._kernels import reference
from dualsvm._kernels.kernel import Kernel

FORMATS = Path(__file__).parents[1] / "io" / "formats"
METHODS = "predict", "decision_function", "predict_proba"
X, Y = blobs(40)


def predictor_of(model, folder):
    save(model, folder / "model.dsvm")
    return load_predictor(folder / "model.dsvm")


@pytest.mark.parametrize("container", [dense, sparse.csc_array])
def test_it_answers_as_the_estimator_does(fitted, tmp_path, container, monkeypatch):
    monkeypatch.setattr("dualsvm._runtime.chunks.CHUNK_ENTRIES", 4000)
    model, rows = fitted
    predictor = predictor_of(model, tmp_path)
    for name in (*METHODS, "classes_"):
        assert hasattr(predictor, name) == hasattr(model, name)
    for method in (name for name in METHODS if hasattr(model, name)):
        found = getattr(predictor, method)(container(rows))
        expected = getattr(model, method)(rows)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-9)


def tanimoto(A, B):
    union = (A * A).sum(1)[:, None] + (B * B).sum(1) - A @ B.T
    return np.where(union > 0, A @ B.T / np.where(union > 0, union, 1), 1)


TEXTBOOK = {
    "linear": pairwise.linear_kernel,
    "poly": lambda A, B: pairwise.polynomial_kernel(A, B, 3, 0.5, 1),
    "sigmoid": lambda A, B: pairwise.sigmoid_kernel(A, B, 0.5, 1),
    "rbf": lambda A, B: np.exp(-0.5 * cdist(A, B, "sqeuclidean")),
    "laplacian": lambda A, B: pairwise.laplacian_kernel(A, B, 0.5),
    "chi2": lambda A, B: pairwise.chi2_kernel(A, B, 0.5),
    "tanimoto": tanimoto,
    "minmax": lambda A, B: kernel_values(dualsvm.SVC(kernel="minmax"), A, B),
}


@pytest.mark.parametrize("name", TEXTBOOK)
@given(seed=st.integers(0, 99), density=st.sampled_from([0, 0.2, 1]), far=st.sampled_from([0, 1e5]))
def test_the_reference_kernels_are_the_textbook_ones(name, seed, density, far):
    random = np.random.default_rng(seed)
    kernel = Kernel(name, 0.5, 3, 1.0)
    rows = (random.normal(size=(14, 6)) + far * np.eye(6)[0]) * (random.random((14, 6)) < density)
    A, B = np.split(np.abs(rows) if kernel.family.needs_nonnegative else rows, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reference, "_DENSE_ENTRIES", 0)
        for left in (A, sparse.csr_array(A)):
            for right in (B, sparse.csr_array(B)):
                found = reference.Vectors(kernel, right).values(left)
                np.testing.assert_allclose(found, TEXTBOOK[name](A, B), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("file", sorted(FORMATS.glob("*/*.dsvm")), ids=lambda file: file.name)
def test_files_of_every_version(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    if type(dualsvm.load(file)).__name__ == "TableModel":
        with pytest.raises(ValueError, match=r"made from a table.*dualsvm\.load"):
            load_predictor(file)
        return
    rows = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else expected["X"]
    assert expected["results"].keys() & METHODS
    for method in expected["results"].keys() & METHODS:
        found = getattr(load_predictor(file), method)(rows).ravel().tolist()
        assert found == pytest.approx(expected["results"][method], abs=1e-9)


def test_it_imports_numpy_alone(tmp_path):
    rows, labels = blobs(60, classes=3)
    save(SVC(probability=True).fit(sparse.csr_array(rows), labels), tmp_path / "a.dsvm")
    save(dualsvm.LinearSVC(probability=True).fit(rows, labels).sparsify(), tmp_path / "b.dsvm")
    source = f"""if True:
        import sys
        before = set(sys.modules)
        import dualsvm
        for path in "a.dsvm", "b.dsvm":
            for method in {METHODS}:
                getattr(dualsvm.load_predictor(path), method)([[1, 2, 3, 4]])
        tops = {{name.partition(".")[0] for name in set(sys.modules) - before}}
        print(*sorted(name for name in tops - sys.stdlib_module_names if name[0] != "_"))"""
    found = subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, text=True)
    assert found.split() == ["dualsvm", "numpy"]


@pytest.mark.parametrize("width", [2, 4, 7])
def test_a_model_from_libsvm_takes_any_width(tmp_path, width):
    dualsvm.save_libsvm_model(SVC().fit(X, Y), tmp_path / "text")
    model = dualsvm.load_libsvm_model(tmp_path / "text")
    rows = blobs(9, features=width)[0]
    found = predictor_of(model, tmp_path).decision_function(rows)
    assert found == pytest.approx(model.decision_function(rows))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[0], "2D array"),
        (X[:0], "at least one row"),
        (X[:, :3], "3 features.*expecting 4"),
        (X * np.nan, "NaN"),
        (sparse.csr_array(X * np.inf), "infinity"),
        ([["a"] * 4], "numbers alone"),
        (X * 1j, "Complex"),
        (X * 1e200, "overflow"),
        (pd.DataFrame(X, columns=list("abdc")), "in that order"),
    ],
)
def test_bad_rows(tmp_path, rows, message):
    model = SVC(kernel="poly").fit(pd.DataFrame(X, columns=list("abcd")), Y)
    with pytest.raises(ValueError, match=message):
        predictor_of(model, tmp_path).predict(rows)


def test_a_damaged_file(tmp_path):
    path = tmp_path / "model.dsvm"
    save(SVC().fit(X, Y), path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        load_predictor(path)
