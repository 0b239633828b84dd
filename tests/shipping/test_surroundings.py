"""Limits, damaged files and neighbouring libraries."""

import math
import os
import re
import signal
import subprocess
import sys
import textwrap
import tracemalloc
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GroupKFold, cross_validate

import dualsvm
from dualsvm import SVC, SVCCV
from dualsvm._estimators.parameters import check_parameters
from dualsvm._io import limits
from dualsvm._runtime import files, machine

X, Y = blobs(60)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def python(source, **options):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(source)], **options)


@pytest.mark.parametrize(
    ("groups", "written", "expected"),
    [
        (
            "0::/slurm/job_7/step_0/task_0",
            {"slurm/job_7/memory.max": 500, "slurm/job_7/step_0/task_0/memory.max": "max"},
            500,
        ),
        ("0::/a/b", {"a/memory.max": 900, "a/b/memory.high": 700, "a/c/memory.max": 1}, 700),
        (
            "5:cpu:/other\n4:hugetlb,memory:/job/step\n0::/",
            {"memory/job/memory.limit_in_bytes": 300, "memory/memory.limit_in_bytes": 2**63},
            300,
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 200}, 200),
        ("0::/", {}, math.inf),
    ],
)
def test_the_least_limit_of_the_groups_above_counts(tmp_path, groups, written, expected):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in written.items()}
    for name, value in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert machine.cgroup_limit(tmp_path) == expected


@on_linux
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_cache_fits_under_a_limit_on_address_space(limit):
    python(
        f"""
        import resource, psutil
        from dualsvm._runtime.machine import cache_bytes
        resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().vms + 2**28, -1))
        for size in ("auto", 10**6):
            assert len(bytes(cache_bytes(size))) > 2**25
        """,
        check=True,
    )


@on_linux
@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_killed_writer_leaves_no_draft_for_good(tmp_path, monkeypatch, has_unnamed_files):
    (path := tmp_path / "model").write_text("old")
    killed = python(
        f"""
        import os
        from dualsvm._runtime.files import atomic_path
        {has_unnamed_files} or delattr(os, "O_TMPFILE")
        with atomic_path({str(path)!r}) as draft:
            draft.write_text("half")
            os.kill(os.getpid(), 9)
        """
    )
    assert killed.returncode == -signal.SIGKILL
    assert path.read_text() == "old"
    if not has_unnamed_files:
        assert len(list(tmp_path.iterdir())) == 2
        monkeypatch.delattr(os, "O_TMPFILE")
        with files.atomic_path(path) as outer:
            outer.write_text("new")
            with files.atomic_path(path) as inner:  # a live writer's draft must stay
                inner.write_text("other")
        assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@on_linux
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
def test_a_file_that_the_shell_opened_keeps_all_its_lines(tmp_path, name):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        source = f"""
            from dualsvm._runtime.text_files import write_text
            print("before")
            with write_text({name!r}) as stream:
                stream.write("rows\\n")
            print("Accuracy")
            """
        python(source, stdout=stream, cwd=tmp_path, check=True)
    assert log.read_text().split() == ["earlier", "before", "rows", "Accuracy"]


def test_a_libsvm_model_cut_anywhere_is_refused(tmp_path):
    dualsvm.save_libsvm_model(SVC().fit(X[:6], [0, 1] * 3), path := tmp_path / "model")
    whole = path.read_text()
    for end in range(len(whole)):
        path.write_text(whole[:end])
        with pytest.raises(ValueError):
            dualsvm.load_libsvm_model(path)
    path.write_text(whole + "  ")
    assert dualsvm.load_libsvm_model(path).n_features_in_ == 4


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("index", [2**20, 2**28])
def test_a_large_index_costs_no_memory(tmp_path, kernel, container, index):
    text = "svm_type epsilon_svr\nkernel_type {}\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 0\nSV\n"
    text = text.format(kernel) + "1 1:1 {}:1\n-1 2:1\n"
    (far := tmp_path / "far").write_text(text.format(index))
    (near := tmp_path / "near").write_text(text.format(5))
    expected = dualsvm.load_libsvm_model(near).predict(container(X))
    dualsvm.load_libsvm_model(far).predict(container(X))  # whatever has to be compiled
    tracemalloc.start()
    found = dualsvm.load_libsvm_model(far).predict(container(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(expected, abs=1e-12)
    assert peak < 2**25


@pytest.mark.parametrize("value", ["{}", "[]", "1.5", '"ab"'])
def test_a_small_file_cannot_swell_in_the_parser(tmp_path, value):
    with zipfile.ZipFile(path := tmp_path / "m.dsvm", "w", zipfile.ZIP_DEFLATED) as file:
        values = f"{value}," * 2_000_000
        file.writestr("model.json", f'{{"format":"dualsvm","version":1,"x":[{values}0]}}')
    with pytest.raises(ValueError, match=r"values in its model\.json, above the limit"):
        dualsvm.load(path)


def test_a_model_of_many_values_is_saved_so_that_it_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 10)
    weights = dict.fromkeys(range(2), 1)
    model = SVCCV(Cs=[1], gammas=[1], cv=[([0, 1, 2, 3] * 5000, [4, 5])], class_weight=weights)
    cv = model.cv
    model.set_params(cv=2).fit(X, Y).set_params(cv=cv)
    dualsvm.save(model, tmp_path / "m.dsvm")
    assert dualsvm.load(tmp_path / "m.dsvm").cv == cv


def test_a_changed_byte_of_a_checkpoint_is_refused_or_harmless(tmp_path):
    model = SVC(checkpoint=(path := tmp_path / "checkpoint")).fit(X, Y)
    sound, expected, refused = path.read_bytes(), model.certificate_.dual, 0
    directory = sound.index(b"PK\x01\x02")
    changes = [(directory + 10, method) for method in (2, 8, 12, 14)]
    changes += [(at, sound[at] ^ 1 << at % 8) for at in range(0, len(sound), 7)]
    for at, byte in changes:
        path.write_bytes(sound[:at] + bytes([byte]) + sound[at + 1 :])
        try:
            assert model.fit(X, Y).certificate_.dual == pytest.approx(expected)
        except ValueError as error:
            refused += 1
            assert "Delete the file" in str(error)
    assert refused > len(changes) / 2


@pytest.mark.parametrize("base", [list, tuple])
def test_a_kernel_function_gets_the_callers_objects(base):
    class Row(base):
        def times(self, other):
            return float(np.dot(self, other))

    rows = [Row(each) for each in X.tolist()]
    model = SVC(kernel=lambda A, B: np.array([[a.times(b) for b in B] for a in A])).fit(rows, Y)
    assert (model.predict(rows) == SVC(kernel="linear").fit(X, Y).predict(X)).all()


@pytest.mark.parametrize("inner", [GroupKFold(3), 3])
def test_groups_reach_a_nested_search_that_wants_them(inner):
    groups, search = np.arange(len(Y)) // 5, SVCCV(Cs=2, gammas=2, cv=inner)
    with sklearn.config_context(enable_metadata_routing=True):
        given = {"params": {"groups": groups}, "return_estimator": True, "error_score": "raise"}
        found = cross_validate(search, X, Y, cv=GroupKFold(2), **given)["estimator"][0]
    rows, _ = next(GroupKFold(2).split(X, Y, groups))
    search.fit(X[rows], Y[rows], groups=None if inner == 3 else groups[rows])
    assert (found.cv_results_["mean_test_score"] == search.cv_results_["mean_test_score"]).all()


def test_an_array_that_can_copy_itself_from_a_gpu_needs_no_cupy():
    class Tensor(SimpleNamespace):
        def __dlpack_device__(self):
            return 2, 0

        def __array__(self, dtype=None, copy=None):
            return self.values

    model = SVC().fit(Tensor(values=X), Tensor(values=Y))
    assert (model.decision_function(Tensor(values=X)) == SVC().fit(X, Y).decision_function(X)).all()


def test_labels_that_dlpack_cannot_describe():
    class Strings(list):
        def __dlpack_device__(self):
            raise TypeError("DataType is not compatible with DLPack spec")  # as pyarrow 16 does

    assert SVC().fit(X, Strings("ab"[code] for code in Y)).classes_.tolist() == ["a", "b"]


def test_to_sklearn_once_scikit_learn_has_no_probabilities(monkeypatch):
    listed = svm.SVC.get_params

    def get_params(self, deep=True):
        return {key: value for key, value in listed(self).items() if key != "probability"}

    monkeypatch.setattr(svm.SVC, "get_params", get_params)
    model = SVC(probability=True).fit(X, Y)
    with pytest.warns(UserWarning, match="lacks predict_proba"):
        twin = model.to_sklearn()
    assert twin.decision_function(X) == pytest.approx(model.decision_function(X))


def test_no_private_module_of_scikit_learn_is_imported():
    for path in Path(dualsvm.__file__).parent.rglob("*.py"):
        private = r"(?:from|import) sklearn[\w.]*\._\w+|\._validate_params\(|_get_param_names"
        assert re.findall(private, path.read_text(encoding="utf-8")) == [], path


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC"])
@pytest.mark.filterwarnings("ignore")
def test_parameters_are_refused_where_scikit_learn_refuses_them(name):
    """Ours allow a few more values, such as cache_size="auto" and C=inf."""
    values = None, True, -2, 0, 1, 0.5, 2.5, np.nan, -np.inf, "none", "rbf", [1], {}, np.int8(1)
    ours, theirs = getattr(dualsvm, name), getattr(svm, name)

    def refuses(check):
        try:
            check()
        except (ValueError, TypeError) as error:
            return "parameter of" in str(error)
        return False

    for parameter in ours().get_params().keys() & theirs().get_params().keys():
        for value in values:
            expected = refuses(partial(theirs(**{parameter: value}).fit, X[:4], [0, 1, 0, 1]))
            found = refuses(partial(check_parameters, ours(**{parameter: value})))
            assert found == expected, (parameter, value)
