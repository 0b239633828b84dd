"""The door between Python and the native library."""

import json
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs
from sklearn.base import clone, is_regressor

import dualsvm
from dualsvm._kernels.rows import Rows, _count_nonzeros, _norms
from dualsvm._runtime import library
from dualsvm._runtime.native import compiled
from dualsvm._runtime.signatures import signatures_of
from dualsvm._runtime.types import Floats, Floats1D, Reals1D, Reals2D, Writable

ROOT = Path(__file__).parents[2]
X = np.array([[0.0, 1.0, 2.0], [3.0, 0.0, 0.0]])


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


def test_a_call_takes_positional_and_named_arguments():
    counts = np.zeros(2, np.int64)
    assert _count_nonzeros(read_only(X), counts=counts) == 3
    assert counts.tolist() == [2, 1]


@pytest.mark.parametrize(
    "wrong",
    [
        X.astype(np.float32),
        X.astype(">f8"),
        np.asfortranarray(X),
        X[:, ::2],
        X.ravel(),
        unaligned(X),
        X.tolist(),
        None,
    ],
    ids=["float32", "swapped", "fortran", "strided", "flat", "unaligned", "list", "none"],
)
def test_an_array_of_another_type_or_layout_is_refused_by_name(wrong):
    counts = np.full(2, -1, np.int64)
    with pytest.raises(TypeError, match=r"_count_nonzeros: X must be .* float64 with ndim=2"):
        _count_nonzeros(wrong, counts)
    assert counts.tolist() == [-1, -1]


def test_a_read_only_array_is_never_written():
    with pytest.raises(TypeError, match="counts must be a writable"):
        _count_nonzeros(X, read_only(np.zeros(2, np.int64)))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_number_of_arguments_is_checked(count):
    with pytest.raises(TypeError, match="X, counts"):
        _count_nonzeros(*[X] * count)


def test_the_items_of_a_tuple_are_checked():
    rows = Rows(X.ravel(), np.empty(0, np.int32), np.array([0, 3, 6]), 3, True)
    norms = np.zeros(2)
    _norms(rows, np.empty(0), np.True_, norms)
    assert norms.tolist() == [5, 9]

    wrong = {
        "rows must be a Rows": tuple(rows),
        "rows.indices must be": rows._replace(indices=np.empty(0, np.int64)),
        "rows.n_features must be of type int": rows._replace(n_features=3.0),
        "rows.is_dense must be of type bool": rows._replace(is_dense=1),
    }
    for message, other in wrong.items():
        with pytest.raises(TypeError, match=message):
            _norms(other, np.empty(0), True, norms)


def test_a_compiled_function_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(_norms)) is _norms


def test_arrays_of_the_working_precision_vary_together():
    def function(a: Reals1D, b: Writable[Reals2D], c: Floats1D) -> None: ...

    found = [
        [(exact.dtype.name, exact.writable) for exact in signature.parameters.values()]
        for signature in signatures_of(function)
    ]
    assert found == [
        [("float32", False), ("float32", True), ("float64", False)],
        [("float64", False), ("float64", True), ("float64", False)],
    ]


def test_an_inexact_annotation_is_refused():
    def function(values: Floats) -> None: ...

    with pytest.raises(TypeError, match="function: values is annotated"):
        signatures_of(function)


def test_a_function_that_the_build_has_not_seen_names_the_cure():
    @compiled
    def double(x: float) -> float:
        return 2 * x

    with pytest.raises(ImportError, match="scripts/build"):
        double(1.0)


def test_a_library_that_is_older_than_its_source_is_not_loaded(tmp_path, monkeypatch):
    (tmp_path / "native_build").mkdir()
    (tmp_path / "src").mkdir()
    source = tmp_path / "smo.py"
    source.write_text("STEPS = 1")
    monkeypatch.setattr(library, "CHECKOUT", tmp_path)
    monkeypatch.setattr(library, "SOURCE_LIST", tmp_path / "src" / "sources.json")
    load = library.native_library.__wrapped__

    with pytest.raises(ImportError, match="has not been built"):
        load()
    library.SOURCE_LIST.write_text(json.dumps({"smo.py": library.hash_of(source)}))
    assert load().best_level() >= 0
    source.write_text("STEPS = 2")
    with pytest.raises(ImportError, match=r"smo.py changed .* scripts/build"):
        load()


def test_the_environment_lowers_the_instruction_set_and_never_raises_it(monkeypatch):
    choose = library.cpu_level.__wrapped__
    monkeypatch.delenv("DUALSVM_CPU", raising=False)
    best = choose()
    for level, name in enumerate(library.CPU_LEVELS):
        monkeypatch.setenv("DUALSVM_CPU", name)
        assert choose() == min(level, best)
    monkeypatch.setenv("DUALSVM_CPU", "sse9")
    with pytest.raises(ValueError, match="baseline, avx2, avx512"):
        choose()


def test_the_build_extra_has_the_versions_of_the_build_system():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    extra = project["project"]["optional-dependencies"]["build"]
    assert set(extra) <= set(project["build-system"]["requires"])


BUILD_ENVIRONMENT = """
import importlib, sys

class Absent:
    def find_spec(self, name, path, target=None):
        is_standard = name in sys.stdlib_module_names or name.startswith("_sysconfigdata")
        if not (path or is_standard or name in ("dualsvm", "numpy", "scipy", "threadpoolctl")):
            raise ModuleNotFoundError(f"{name} is not among the build's requirements")

sys.meta_path.insert(0, Absent())
for module in sys.argv[1:]:
    importlib.import_module(module)
"""


def test_the_modules_that_the_build_imports_need_only_its_requirements():
    package = Path(dualsvm.__file__).parent
    modules = [
        ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for path in package.rglob("*.py")
        if re.search(r"^@(compiled|helper)\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert "dualsvm._kernels.rows" in modules
    command = [sys.executable, "-c", BUILD_ENVIRONMENT, *modules]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("onnx", "import dualsvm; dualsvm.to_onnx(None, None)", "onnx"),
        ("matplotlib", "import dualsvm.plot", "plot"),
        ("typer", "from dualsvm.__main__ import main; main()", "tables"),
        ("pyarrow", "from dualsvm.__main__ import main; main()", "tables"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(module, command, extra):
    program = f"import sys; sys.modules[{module!r}] = None; {command}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert done.returncode == 1
    assert lines[-1].endswith(f'pip install "dualsvm[{extra}]"')
    assert extra != "tables" or len(lines) == 1


def memory_mapped(array, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, array)
    return np.load(path, mmap_mode="r")


MODELS = [
    dualsvm.SVC(probability=True, random_state=0),
    dualsvm.SVC(kernel="linear"),
    dualsvm.SVC(kernel="precomputed"),
    dualsvm.NuSVR(),
    dualsvm.SVDD(),
    dualsvm.LinearSVC(),
    dualsvm.LinearSVC(penalty="l1"),
    dualsvm.LinearSVC(multi_class="crammer_singer"),
    dualsvm.LinearSVR(),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("form", ["read-only", "unaligned", "mapped", "unaligned sparse"])
def test_any_layout_of_the_users_arrays_gives_the_same_model(model, form, tmp_path):
    rows, y = blobs(600, classes=3)
    y = rows[:, 0] + y if is_regressor(model) else y
    is_precomputed = getattr(model, "kernel", "") == "precomputed"
    rows = rows @ rows.T if is_precomputed else rows
    weights = np.linspace(1, 2, len(y))
    method = "predict" if is_regressor(model) else "decision_function"
    if form == "unaligned sparse" and not is_precomputed:
        rows = sp.csr_array(rows)
    want = getattr(clone(model).fit(rows, y, sample_weight=weights), method)(rows)

    change = {"read-only": read_only, "mapped": lambda array: memory_mapped(array, tmp_path)}
    change = change.get(form, unaligned)
    if sp.issparse(rows):
        rows.data = change(rows.data)
    else:
        rows = change(rows)
    fitted = clone(model).fit(rows, change(y), sample_weight=change(weights))
    assert_allclose(getattr(fitted, method)(rows), want, rtol=1e-9, atol=1e-9)

    joblib.dump(fitted, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(mapped.predict(rows), fitted.predict(rows))
    assert_array_equal(mapped.predict(rows[:1]), fitted.predict(rows[:1]))
