"""Models go both ways between Python and LIBSVM's own library."""

import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from libsvm_helpers import make_data
from scipy import sparse
from sklearn.exceptions import NotFittedError

import dualsvm
from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM, load_libsvm_model, save_libsvm_model
from dualsvm._io import limits

BY_HAND = """\
svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 0.5
label 1 -1
nr_sv 1 1
SV
2 1:1 3:0.25
-2 2:1
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def libsvm_predict(path, X, flags=""):
    # svmutil.svm_predict 3.37 overruns a buffer on nu-SVC with three classes. C-SVC predicts alike.
    twin = path.with_suffix(".twin")
    twin.write_text(path.read_text().replace("nu_svc", "c_svc"))
    model = svmutil.svm_load_model(str(twin))
    predicted, _, values = svmutil.svm_predict([], X.tolist(), model, f"-q {flags}")
    return np.array(predicted), np.array(values), model.get_labels()


def in_sorted_order(values, labels):
    """LIBSVM's decision values as scikit-learn lays them out."""
    if len(labels) < 2 or labels[0] == labels[1]:
        return values[:, 0]
    by_pair = {}
    for column, (i, j) in zip(values.T, combinations(labels, 2), strict=True):
        by_pair[i, j], by_pair[j, i] = column, -column
    ordered = np.column_stack([by_pair[pair] for pair in combinations(sorted(labels), 2)])
    return -ordered[:, 0] if len(labels) == 2 else ordered


def assert_agrees_with_libsvm(estimator, path, X):
    predicted, values, labels = libsvm_predict(path, X)
    is_classifier = hasattr(estimator, "classes_")
    if is_classifier:
        estimator.set_params(decision_function_shape="ovo")
    decide = getattr(estimator, "decision_function", estimator.predict)
    expected = in_sorted_order(values, labels if is_classifier else [])
    np.testing.assert_allclose(decide(X), expected, atol=1e-9)
    np.testing.assert_allclose(estimator.predict(X), predicted, atol=1e-9)
    if hasattr(estimator, "predict_proba"):
        _, probabilities, _ = libsvm_predict(path, X, "-b 1")
        # LIBSVM stops coupling the pairs at 0.005 / classes.
        tolerance = 1e-6 if len(labels) == 2 else 0.005
        expected = probabilities[:, np.argsort(labels)]
        np.testing.assert_allclose(estimator.predict_proba(X), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("flags", "labels", "kind"),
    [
        ("-b 1", [-1, 1], SVC),
        ("-b 1 -t 0", [0, 1], SVC),
        ("-b 1 -t 1 -d 2 -r 1", [7, -2, 30, 4], SVC),
        ("-b 1 -s 1 -t 3 -g 0.05", [3, 1, 2], NuSVC),
        ("-b 1 -s 2", None, OneClassSVM),
        ("-b 1 -s 3", None, SVR),
        ("-s 3 -p 100", None, SVR),
        ("-b 1 -s 4 -t 0", None, NuSVR),
    ],
)
def test_we_read_theirs_and_lose_nothing_of_it(path, flags, labels, kind):
    X, y = make_data(labels)
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), X.tolist(), f"-q {flags}"))
    estimator = load_libsvm_model(path)
    assert type(estimator) is kind
    assert_agrees_with_libsvm(estimator, path, make_data(labels, rows=400, seed=1)[0])

    dualsvm.save(estimator, path.with_suffix(".dsvm"))
    save_libsvm_model(dualsvm.load(path.with_suffix(".dsvm")), path.with_suffix(".again"))
    assert path.with_suffix(".again").read_text() == re.sub(
        r"-0\s", lambda zero: zero[0][1:], path.read_text()
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (SVC(probability=True, random_state=0), [0, 1]),
        (SVC(kernel="poly", degree=2, coef0=1, probability=True, random_state=0), [7, -2, 30, 4]),
        (NuSVC(kernel="sigmoid", gamma=0.05), [3.0, 1.0, 2.0]),
        (SVC(kernel="linear"), [True, False]),
        (dualsvm.SVRCV(Cs=[1, 2], gammas=[1], cv=2), None),
        (OneClassSVM(), None),
        (SVDD(), None),
        (SVR(kernel="linear"), None),
        (NuSVR(), None),
    ],
    ids=repr,
)
def test_they_read_ours(path, estimator, labels, container):
    X, y = make_data(labels)
    estimator._fits_power = False  # as in dualsvm-train, since the file cannot hold the power
    save_libsvm_model(estimator.fit(container(X / 3), y), path)
    new = make_data(labels, seed=1)[0] / 3
    assert_agrees_with_libsvm(estimator, path, new)
    assert_agrees_with_libsvm(load_libsvm_model(path), path, new)


def test_a_precomputed_kernel(path):
    X, y = make_data([5, 2, 9])
    estimator = SVC(kernel="precomputed").fit(X @ X.T, y)
    save_libsvm_model(estimator, path)
    new = make_data([5, 2, 9], seed=1)[0] @ X.T
    rows = [dict(enumerate([0, *row])) for row in new.tolist()]
    predicted, _, _ = svmutil.svm_predict([], rows, svmutil.svm_load_model(str(path)), "-q")
    assert estimator.predict(new).tolist() == predicted
    for loaded in load_libsvm_model(path), load_libsvm_model(path, n_features=len(X)):
        assert loaded.predict(new).tolist() == predicted


def test_signs_and_width(path):
    path.write_text(BY_HAND)
    estimator = load_libsvm_model(path)
    assert estimator.coef_.tolist() == [[2, -2, 0.5]]
    assert estimator.intercept_.tolist() == [-0.5]
    for row, value in ([1, 0, 4], 3.5), ([1, 0], 1.5), ([1, 0, 4, 9], 3.5):
        assert estimator.decision_function([row]).tolist() == [value]
    assert load_libsvm_model(path, n_features=5).n_features_in_ == 5
    with pytest.raises(ValueError, match="5 features"):
        load_libsvm_model(path, n_features=5).predict([[1, 0, 4]])
    with pytest.raises(ValueError, match="needs 3 columns"):
        load_libsvm_model(path, n_features=2)


def test_a_wide_model_stays_sparse(path):
    path.write_text(BY_HAND.replace("3:0.25", "268435456:0.25"))
    coef = load_libsvm_model(path).coef_
    assert coef.shape == (1, 2**28)
    assert (coef.indices.tolist(), coef.data.tolist()) == ([0, 1, 2**28 - 1], [2, -2, 0.5])


def test_the_index_base_is_never_guessed(path):
    path.write_text(BY_HAND.replace("2 1:1", "2 0:1"))
    with pytest.raises(ValueError, match="zero_based=True"):
        load_libsvm_model(path)
    estimator = load_libsvm_model(path, zero_based=True)
    assert estimator.coef_.tolist() == [[2, 0, -2, 0.5]]
    save_libsvm_model(estimator, path, zero_based=True)
    assert path.read_text().endswith("SV\n2 0:1 3:0.25 \n-2 2:1 \n")


def test_what_libsvm_cannot_hold_is_refused(path):
    X, y = make_data([1, 2], rows=20)
    for estimator, error, message in [
        (SVC().fit(X, y.astype(str)), ValueError, "whole numbers"),
        (SVC().fit(X, y * 2**31), ValueError, "whole numbers"),
        (SVC(kernel=lambda A, B: A @ B.T).fit(X, y), ValueError, "callable"),
        (SVDD(kernel="linear").fit(X), ValueError, "RBF"),
        (SVC(), NotFittedError, "not fitted"),
        ("model", TypeError, "dualsvm estimator"),
    ]:
        with pytest.raises(error, match=message):
            save_libsvm_model(estimator, path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "svdd", "line 1\n.*svm_type must be one of"),
        ("linear", "rbf", "lacks gamma"),
        ("rho 0.5", "rho 0.5 1", "rho has 2 values"),
        ("rho 0.5", "rho nan", "finite"),
        ("rho 0.5", "rho 1\nrho 1", "twice"),
        ("rho 0.5", "rho 1\nbias 1", "'bias' is not a key"),
        ("rho 0.5", "rho 1\nprobA 1", "together"),
        ("nr_class 2", "nr_class 1", "single class"),
        ("nr_class 2", "nr_class 4097", "above the limit"),
        ("label 1 -1", "label 1 1", "twice"),
        ("nr_sv 1 1", "nr_sv 3 -1", "negative"),
        ("total_sv 2", "total_sv 2000000000", "add up"),
        ("3:0.25", "2000000000:1", "line 9\n.*above the limit"),
        ("-2 2:1\n", "", "truncated"),
        ("2:1\n", "2:1", "truncated"),
        ("linear", "precomputed", "first column must be 0"),
    ],
)
def test_a_damaged_file(path, old, new, message):
    path.write_text(BY_HAND.replace(old, new))
    with pytest.raises(ValueError, match=message):
        load_libsvm_model(path)


def test_a_compressed_model_and_its_limit(path, monkeypatch):
    path.write_text(BY_HAND)
    packed = path.with_suffix(".gz")
    save_libsvm_model(load_libsvm_model(path), packed)
    assert packed.read_bytes().startswith(b"\x1f\x8b")
    assert load_libsvm_model(packed).intercept_.tolist() == [-0.5]
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 50)
    with pytest.raises(ValueError, match="unpacks to more than"):
        load_libsvm_model(packed)
    assert load_libsvm_model(path).intercept_.tolist() == [-0.5]


WORDS = BY_HAND.replace("\n", " \n ").split(" ")
ODD_WORDS = [
    "",
    "0",
    "-1",
    "3",
    "1e9",
    "0:1",
    "nu_svr",
    "one_class",
    "precomputed",
    "probA",
    "\xff",
]


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.dictionaries(st.integers(0, len(WORDS) - 1), st.sampled_from(WORDS + ODD_WORDS), max_size=3)
)
def test_any_edit_gives_a_working_model_or_a_value_error(path, edits):
    path.write_text(" ".join(edits.get(i, word) for i, word in enumerate(WORDS)), encoding="utf-8")
    try:
        estimator = load_libsvm_model(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(estimator.predict(np.ones((2, estimator.n_features_in_)))).all()
