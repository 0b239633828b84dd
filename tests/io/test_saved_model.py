import dataclasses
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from libsvm_helpers import make_data
from scipy import sparse
from sklearn import model_selection
from sklearn.exceptions import NotFittedError

from dualsvm import SVC, SVCCV, SVDD, SVR, SVRCV, LinearSVC, NuSVC, NuSVR, OneClassSVM, load, save
from dualsvm._io import archive, limits, model_record, parameters
from dualsvm._problems.model import Model

FORMATS = Path(__file__).parent / "formats"
X, Y = make_data([3, 1, 2], rows=30)
fuzz = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dsvm"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The bytes of a saved model that has every kind of part."""
    path = tmp_path_factory.mktemp("sound") / "model.dsvm"
    estimator = SVC(kernel="linear", probability=True, random_state=0, class_weight={1: 2})
    save(estimator.fit(sparse.csr_matrix(X), Y), path)
    return path.read_bytes()


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        members = {name: file.read(name) for name in file.namelist()}
    return json.loads(members.pop("model.json")), members


def write_members(path, document, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in {"model.json": json.dumps(document), **members}.items():
            file.writestr(name, content)


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def assert_identical(first, second):
    if dataclasses.is_dataclass(first):
        assert_identical(
            *({f.name: getattr(e, f.name) for f in dataclasses.fields(e)} for e in (first, second))
        )
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_identical(first[key], second[key])
    elif sparse.issparse(first):
        assert type(first) is type(second)
        assert_identical(first.toarray(), second.toarray())
    else:
        np.testing.assert_array_equal(first, second, strict=isinstance(first, np.ndarray))


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(probability=True, random_state=0, class_weight={1: 2.5}, break_ties=True),
        SVC(C=np.inf, gamma=np.float64(2)),
        NuSVC(kernel="poly", coef0=1),
        SVR(kernel="linear"),
        SVR(epsilon=100),
        NuSVR(kernel="sigmoid", gamma=0.01),
        OneClassSVM(),
        SVDD(),
    ],
    ids=repr,
)
def test_the_round_trip_is_exact(path, estimator, container):
    rows = container(X)
    save(estimator.fit(rows, Y, sample_weight=1 + np.arange(30) % 2), path)
    loaded = load(path)
    assert type(loaded) is type(estimator)
    assert loaded.get_params() == estimator.get_params()
    assert loaded.certificate_ == estimator.certificate_
    assert_identical(estimator._model, loaded._model)
    for method in "predict", "decision_function", "predict_proba":
        if hasattr(estimator, method):
            assert_identical(getattr(estimator, method)(rows), getattr(loaded, method)(rows))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["ja", "né", "=1"])[Y - 1],
        pd.Series(np.array(["a", "b", "c"])[Y - 1]),
        pd.Series(Y, dtype="category"),
        Y > 1,
        Y.astype(np.uint8),
        Y + 2**60,
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_and_column_names(path, labels):
    frame = pd.DataFrame(X, columns=list("abcdé"))
    save(estimator := SVC().fit(frame, labels), path)
    assert_identical(estimator._model, load(path)._model)
    assert_identical(estimator.predict(frame), load(path).predict(frame))


def test_a_precomputed_kernel(path):
    save(estimator := SVC(kernel="precomputed").fit(X @ X.T, Y), path)
    assert_identical(estimator.decision_function(X @ X.T), load(path).decision_function(X @ X.T))


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(Cs=np.array([1.0, 10.0]), gammas=["scale", 0.1], cv=model_selection.KFold(2)),
        SVRCV(Cs=[1, 2], kernel="linear", cv=[(np.arange(20), np.arange(20, 30))]),
    ],
    ids=["SVCCV", "SVRCV"],
)
def test_a_search_keeps_its_results(path, search):
    save(search.fit(X, Y), path)
    loaded = load(path)
    assert repr(loaded) == repr(search)
    assert_identical(search.cv_results_, loaded.cv_results_)
    assert (loaded.best_params_, loaded.best_score_) == (search.best_params_, search.best_score_)
    assert_identical(search.predict(X), loaded.best_estimator_.predict(X))

    document, members = members_of(path.read_bytes())
    document["estimator"]["search"]["costs"].append(3)
    write_members(path, document, members)
    with pytest.raises(ValueError, match="search is invalid"):
        load(path)


def test_a_scorer_function_is_left_out_with_a_warning(path):
    search = SVCCV(Cs=[1], gammas=[1], cv=2, scoring=lambda model, X, y: model.score(X, y))
    with pytest.warns(UserWarning, match="scoring holds a function") as caught:
        save(search.fit(X, Y), path)
    assert caught[0].filename == __file__
    assert load(path).scoring is None


def test_every_field_of_a_model_is_stored():
    stored = {"kernel", "shape_fit", "certificate", *model_record.ARRAYS, *model_record.SCALARS}
    assert stored == {field.name for field in dataclasses.fields(Model)}


@pytest.mark.parametrize("file", sorted(FORMATS.glob("*/*.dsvm")), ids=lambda file: file.name)
def test_files_of_every_version_still_open(file):
    """These files are never rewritten."""
    expected = json.loads(file.with_suffix(".json").read_text())
    model = load(file)
    rows = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else expected["X"]
    gap = None if model.certificate_ is None else model.certificate_.gap
    assert gap == expected["gap"]
    for method, values in expected["results"].items():
        assert getattr(model, method)(rows).ravel().tolist() == pytest.approx(values, abs=1e-9)


def test_each_version_has_files():
    assert all(any(FORMATS.glob(f"{n}/*.dsvm")) for n in range(1, archive.VERSION + 1))


def test_a_random_state_goes_on_where_it_was(path):
    estimator = SVC(random_state=np.random.RandomState(3)).fit(X, Y)
    save(estimator, path)
    assert load(path).random_state.rand() == estimator.random_state.rand()


@pytest.mark.parametrize("name", parameters._SPLITTERS)
def test_each_splitter_keeps_its_settings(name):
    required = {"LeavePGroupsOut": [2], "LeavePOut": [2], "PredefinedSplit": [[0, 1, 1]]}
    splitter = getattr(model_selection, name)(*required.get(name, []))
    assert repr(parameters._from_plain(parameters._to_plain(splitter))) == repr(splitter)


def test_a_file_chooses_neither_a_device_nor_a_path(path, sound):
    document, members = members_of(sound)
    document["estimator"]["parameters"] |= {"device": "cuda", "checkpoint": "precious"}
    write_members(path, document, members)
    assert (load(path).device, load(path).checkpoint) == ("cpu", None)


def test_a_refused_or_failed_save_leaves_the_old_file(path, monkeypatch):
    class Mine(SVC):
        pass

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    for estimator, error, message in [
        (SVC(kernel=lambda A, B: A @ B.T).fit(X, Y), ValueError, "callable kernel"),
        (SVC(), NotFittedError, "not fitted"),
        (Mine().fit(X, Y), TypeError, "subclass"),
        ({}, TypeError, "dualsvm estimator"),
        (SVC().fit(X, Y), OSError, "No space"),
    ]:
        with pytest.raises(error, match=message):
            save(estimator, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_truncated_foreign_and_newer_files(path, sound):
    for content in b"", sound[:-1], sound[: len(sound) // 2], b"svm_type c_svc\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, or is not a dualsvm model"):
            load(path)
    document, members = members_of(sound)
    write_members(path, document | {"version": 99}, members)
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade dualsvm"):
        load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(path, sound):
    document, members = members_of(sound)
    witness = path.with_name("ran")
    name = document["estimator"]["model"]["classes"]["file"]
    write_members(path, document, members | {name: npy_bytes(np.array([Payload(witness)]))})
    with pytest.raises(ValueError, match="not plain data"):
        load(path)
    assert not witness.exists()


@pytest.mark.parametrize(
    ("ending", "change"),
    [
        ("vectors_indices.npy", lambda array: array + 10**6),
        ("vectors_indices.npy", lambda array: array - 1),
        ("vectors_indptr.npy", lambda array: np.r_[0, 10**6, array[2:]]),
        ("-support.npy", lambda array: array + 30),
        ("n_support.npy", lambda array: array + np.array([100, -100, 0])),
        ("dual_coef.npy", lambda array: array[:, 1:]),
        ("dual_coef.npy", lambda array: array * np.nan),
        ("intercept.npy", lambda array: array.astype(str)),
    ],
)
def test_arrays_that_do_not_fit_together(path, sound, ending, change):
    document, members = members_of(sound)
    (name,) = (name for name in members if name.endswith(ending))
    members[name] = npy_bytes(change(np.load(io.BytesIO(members[name]))))
    write_members(path, document, members)
    with pytest.raises(ValueError, match="corrupt"):
        load(path)


def test_a_small_file_cannot_claim_much_memory(path, sound, monkeypatch):
    document, members = members_of(sound)
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    write_members(path, document, dict.fromkeys(members, buffer.getvalue()))
    with pytest.raises(ValueError, match="does not match its shape"):
        load(path)

    write_members(path, document, members, zipfile.ZIP_BZIP2)
    with pytest.raises(ValueError, match="neither stored nor deflated"):
        load(path)

    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**5)
    write_members(path, document, members | {"more": bytes(10**6)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="would unpack to"):
        load(path)

    document["estimator"]["model"]["shape_fit"][1] = 10**12
    write_members(path, document, members)
    with pytest.raises(ValueError, match="above the limit"):
        load(path)


def test_a_model_above_the_unpacked_limit_is_stored_and_loads(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    save(estimator := SVC().fit(X, Y), path)
    assert_identical(estimator._model, load(path)._model)


@fuzz
@given(st.data())
def test_a_changed_byte_gives_an_error_or_the_same_model(path, sound, data):
    path.write_bytes(sound)
    expected = load(path)._model
    damaged = bytearray(sound)
    damaged[data.draw(st.integers(0, len(sound) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(damaged)
    try:
        loaded = load(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert_identical(expected, loaded._model)


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@fuzz
@given(st.data())
def test_any_document_gives_a_working_model_or_a_value_error(path, sound, data):
    document, members = members_of(sound)
    places = list(slots(document))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    odd = [None, True, -1, 0, 10**30, 0.5, "", "SVR", "precomputed", [], {}, *members]
    node[key] = data.draw(st.sampled_from(odd))
    write_members(path, document, members)
    try:
        loaded = load(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert set(loaded.predict(X)) <= set(loaded.classes_)


@pytest.mark.parametrize("name", ["linearsvc", "linearsvc-sparse", "linearsvr"])
def test_any_linear_record_gives_a_working_model_or_a_value_error(path, name):
    sound = (FORMATS / "2" / f"{name}.dsvm").read_bytes()
    document, members = members_of(sound)
    record, refused = document["estimator"]["model"], 0
    for key, own in list(record.items()):
        for odd in None, 3, [], *record.values():
            write_members(path, document | {"estimator": changed(document, key, odd)}, members)
            try:
                loaded = load(path)
            except ValueError as error:
                refused += 1
                assert str(path) in str(error) and odd is not own
            else:
                assert loaded.predict(X[:, :4]).shape == (30,) and len(loaded.history_)
    assert refused > len(record) ** 2


@pytest.mark.parametrize("kind", [SVC, SVR, LinearSVC])
def test_any_record_of_many_outputs_gives_a_working_model_or_a_value_error(path, kind):
    save(kind().fit(X, X[:, :3] > np.median(X[:, :3], axis=0)), path)
    document, members = members_of(path.read_bytes())
    record = document["estimator"]["model"]
    for key in record:
        for odd in None, 2, 10**30, record["intercept"], record["n_iter"]:
            write_members(path, document | {"estimator": changed(document, key, odd)}, members)
            try:
                loaded = load(path)
            except ValueError as error:
                assert str(path) in str(error)
            else:
                assert loaded.predict(X).shape == (len(X), 3), key
                assert loaded.estimators_[2].predict(X).shape == (len(X),), key


def changed(document, key, value):
    estimator = document["estimator"]
    return estimator | {"model": estimator["model"] | {key: value}}
