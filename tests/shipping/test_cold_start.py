"""An empty, damaged or outdated compile cache."""

import ast
import errno
import io
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numba.core import config
from oracles import data_for
from scipy import sparse
from sklearn.datasets import load_iris

import dualsvm
from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._runtime import cold_start, compile_cache, jit
from dualsvm._runtime.cold_start import Attempt, Plan

PACKAGE = Path(dualsvm.__file__).parent
FIT_AND_PREDICT = """
def results(model, X, y):
    fitted = model.fit(X, y)._model
    arrays = [fitted.dual_coef, fitted.intercept, fitted.n_iter]
    for method in ("predict", "decision_function", "predict_proba"):
        arrays += [getattr(model, method)(X)] if hasattr(model, method) else []
    return [each.tolist() for each in arrays], model.certificate_
"""
exec(FIT_AND_PREDICT, shared := {})


def python(source, *, check=True, given=None, **variables):
    command, environment = [sys.executable, "-c", source], os.environ | variables
    done = subprocess.run(command, input=pickle.dumps(given), env=environment, capture_output=True)
    assert not (check and done.returncode), done.stderr.decode()[-2000:]
    return done


def results_elsewhere(cases, **variables):
    source = f"""{FIT_AND_PREDICT}
import pickle, sys
pickle.dump([results(*case) for case in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)"""
    return pickle.loads(python(source, given=cases, **variables).stdout)


@pytest.fixture(autouse=True)
def on_the_cpu(request):
    if request.config.getoption("--device"):
        pytest.skip("a GPU has no leaves")


def test_iris_compiles_nothing_and_gives_the_same_bits(tmp_path):
    case = SVC(), *load_iris(return_X_y=True)
    assert results_elsewhere([case], NUMBA_CACHE_DIR=str(tmp_path)) == [shared["results"](*case)]
    assert list(tmp_path.rglob("*.nbc")) == []


def test_the_interpreter_repeats_compiled_code_to_the_last_bit():
    cases = []
    for seed, (model, classes, features) in enumerate(
        [
            (SVC(probability=True, C=30), 3, 4),
            (SVC(kernel="linear"), 2, 9),
            (SVC(kernel="laplacian", class_weight="balanced"), 2, 17),
            (SVC(gamma=100), 4, 2),
            (NuSVC(kernel="sigmoid"), 2, 4),
            (SVR(C=100), 2, 2),
            (SVR(kernel="chi2"), 2, 4),
            (NuSVR(kernel="poly", coef0=1), 2, 3),
            (OneClassSVM(nu=0.2), 2, 10),
            (SVDD(kernel="tanimoto"), 2, 4),
        ]
    ):
        X, y = data_for(model, 44, features, seed, classes)
        X = np.abs(X) if model.kernel in ("chi2", "tanimoto") else X
        cases.append((model, sparse.csr_array(X * (X > 1)) if features > 9 else X, y))
    found = results_elsewhere(cases, NUMBA_DISABLE_JIT="1")
    for case, interpreted in zip(cases, found, strict=True):
        assert interpreted == shared["results"](*case), case[0]


def doubled(values):
    for k in range(len(values)):
        values[k] *= 2


def run(leaf):
    leaf(values := np.ones(2))
    return values.tolist()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "folders", lambda: [tmp_path / "cache"])
    monkeypatch.setattr(compile_cache, "failures", [])
    (forget := compile_cache.writable_folder.cache_clear)()
    yield tmp_path / "cache"
    forget()


def was_loaded(leaf):
    assert run(leaf) == [2, 2]
    return bool(leaf.stats.cache_hits)


def test_a_damaged_entry_costs_one_recompile(folder):
    assert not was_loaded(jit.leaf(doubled))
    (entry,) = folder.glob("*.nbc")
    sound = entry.read_bytes()
    middle = sound.index(b"ELF") + 200 if b"ELF" in sound else len(sound) // 2
    for damaged in (b"", sound[:-9], sound[:middle] + b"\xcc" * 8 + sound[middle + 8 :]):
        entry.write_bytes(damaged)
        assert [was_loaded(jit.leaf(doubled)) for _ in range(2)] == [False, True]


def test_a_full_disk_costs_only_the_cache(folder, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    assert not was_loaded(jit.leaf(doubled))
    assert list(folder.glob("*.nbc")) == []


def test_a_folder_that_cannot_be_written_is_still_read(folder, monkeypatch):
    was_loaded(jit.leaf(doubled))
    monkeypatch.setattr(compile_cache, "writable_folder", lambda: None)
    assert was_loaded(jit.leaf(doubled))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_without_a_place_it_compiles_and_tells_a_terminal(folder, monkeypatch, is_terminal):
    folder.write_text("a file is in the way")
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal, raising=False)
    cold_start._announce.cache_clear()
    assert not was_loaded(jit.leaf(doubled))
    assert stream.getvalue().count("compiling") == is_terminal
    assert ("NUMBA_CACHE_DIR" in stream.getvalue()) == is_terminal


def test_only_the_latest_other_keys_are_kept(folder):
    others = [folder.with_name(f"dualsvm-{number:024}") for number in range(6)]
    for age, other in enumerate([*others, unrelated := folder.with_name("dualsvm-notes")]):
        other.mkdir()
        os.utime(other, (time.time() - 60 * age,) * 2)
    compile_cache.writable_folder()
    assert sorted(folder.parent.iterdir()) == [folder, *others[:3], unrelated]


def test_without_numba_the_error_names_the_variable(monkeypatch):
    monkeypatch.setattr(config, "DISABLE_JIT", 1)
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        run(jit.leaf(doubled))


@pytest.mark.parametrize("cause", ["sums", "time"])
def test_work_that_the_interpreter_gives_up_is_done_again(folder, monkeypatch, cause):
    monkeypatch.setitem(cold_start._allowance, "fit", 1)
    monkeypatch.setattr(cold_start, "_TINY_SECONDS", -1 if cause == "time" else 60)
    leaf, events = (jit.summing_leaf if cause == "sums" else jit.leaf)(doubled), []
    attempt = Attempt(lambda: Plan("fit", work=1, discard=lambda: events.append("discarded")))
    for _ in range(2):
        with attempt:
            events.append(run(leaf))
    assert events == ["discarded", [2, 2]]


def test_a_change_in_a_helpers_file_reaches_the_leaf(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE / "_runtime", tmp_path / "dualsvm" / "_runtime", ignore=ignored)
    header = "from dualsvm._runtime.jit import helper, leaf\n"
    (tmp_path / "dualsvm" / "__init__.py").touch()
    outer = "from dualsvm.inner import inner\n@leaf\ndef outer(): return inner()"
    (tmp_path / "dualsvm" / "outer.py").write_text(header + outer)
    for value in (1, 22):
        (tmp_path / "dualsvm" / "inner.py").write_text(
            f"{header}@helper\ndef inner(): return {value}"
        )
        source = "from dualsvm.outer import outer; print(outer())"
        places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert int(python(source, **places).stdout) == value
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


@pytest.mark.slow
def test_a_first_large_fit_shares_the_compiling_and_gives_the_same_bits(tmp_path):
    source = f"""{FIT_AND_PREDICT}
import pickle, sys, psutil
from numba.core import event
from dualsvm._runtime.jit import Leaf
with event.install_recorder("numba:compile") as seen:
    found = results(*pickle.load(sys.stdin.buffer))
own = sum(each.is_start and isinstance(each.data["dispatcher"], Leaf) for _, each in seen.buffer)
pickle.dump((found, own, len(psutil.Process().children())), sys.stdout.buffer)"""
    case = SVC(n_jobs=2), *data_for(SVC, 2000)
    done = python(source, given=case, NUMBA_CACHE_DIR=str(tmp_path))
    found, compiled_itself, children = pickle.loads(done.stdout)
    assert found == shared["results"](*case)
    assert compiled_itself < len(list(tmp_path.rglob("*.nbc")))
    assert children == 0


@pytest.mark.slow
def test_after_the_command_every_leaf_is_in_the_cache():
    python("from dualsvm._tables.commands.app import app; app(['compile'])")
    entries = [entry.name for folder in compile_cache.folders() for entry in folder.glob("*.nbc")]
    cached = {name.partition("-")[0] for name in entries}
    trees = {path: ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}
    leaves, called = [], set()
    for path, tree in trees.items():
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            marks = " ".join(map(ast.unparse, function.decorator_list))
            if "leaf" in marks:
                leaves.append((module, function.name))
            elif "helper" not in marks and "cuda" not in path.parts:
                calls = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
                names = (ast.unparse(each).rpartition(".")[2] for each in calls)
                called |= {(module, name) if name.startswith("_") else name for name in names}
    assert len(leaves) > 30
    needed = {".".join(each) for each in leaves if each in called or each[1] in called}
    assert needed - cached == set()
