"""Each mistake gets an error that names it, and spoils nothing."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracles import ESTIMATORS, blobs, values
from sklearn.exceptions import NotFittedError

from dualsvm import SVC, SVDD, SVR, NuSVR

X, y = blobs(20)


def spoilt(array, value):
    array = np.array(array, float)
    array.flat[3] = value
    return array


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (spoilt(X, np.nan), None, "NaN"),
        (sp.csr_array(spoilt(X, np.inf)), None, "infinity"),
        (X[:, 0], None, "Expected 2D array"),
        (X[:, :0], None, "0 feature"),
        (X * 1e160, None, "Scale the features"),
        (X, spoilt(np.ones(20), -1), "negative at row 3"),
        (X, spoilt(np.ones(20), np.nan), "sample_weight contains NaN"),
        (X, np.ones(19), "one weight for each row"),
        (X, "balanced", "class_weight"),
        (X, {0: 1, 1: 2}, "class_weight"),
        (X, np.zeros(20), "weight is zero"),
        (X, np.full(20, 1e200), "Rescale the weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_and_weights(kind, rows, weights, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(rows, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (SVC(), np.ones(20), "got 1 class"),
        (SVC(class_weight={0: 0}), y, "1 class with a positive weight"),
        (SVC(), y[1:], "X has 20 rows and y has 19"),
        (SVC(), X[:, 0], "continuous"),
        (SVC(), spoilt(y, np.nan), "NaN"),
        (SVC(), ["a", "b", None, "a"] * 5, "missing .* at row 2"),
        (SVC(), pd.Series(["a", pd.NA] * 10, dtype="string"), "missing .* at row 1"),
        (SVC(), np.array(["a", 1] * 10, object), "mixes text with numbers"),
        (SVC(class_weight={"1": 2}), y, r"names \['1'\], but the classes in y are \[0, 1\]"),
        (SVC(class_weight={1: -2}), y, "0 or more"),
        (SVR(), spoilt(y, np.inf), "infinity"),
        (SVR(), None, "requires y"),
        (SVC(), [["a"], ["a", "b"], [], ["b"]] * 5, "MultiLabelBinarizer"),
        (SVC(), [{"a"}, {"a", "b"}] * 10, "MultiLabelBinarizer"),
        (SVC(kernel="precomputed"), y, "square matrix"),
        (SVDD(kernel="precomputed"), y, "needs k\\(x, x\\)"),
        (SVC(kernel=lambda A, B: A), y, "returned shape"),
        (SVC(kernel=lambda A, B: A @ B.T * np.nan), y, "returned NaN"),
        (SVC(kernel="poly", degree=2000), y, "overflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_targets_and_kernels(model, targets, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, targets)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *[(SVC, "C", value) for value in (0, -1, np.nan, "1")],
        (SVC, "kernel", "gaussian"),
        (SVC, "gamma", -1),
        (SVC, "gamma", np.inf),
        (SVC, "degree", 2.5),
        (SVC, "tol", 0),
        (SVC, "cache_size", 0),
        (SVC, "max_iter", -2),
        (SVC, "max_time", 0),
        (SVC, "n_jobs", 0),
        (SVC, "device", "tpu"),
        (SVR, "epsilon", -0.1),
        (NuSVR, "C", np.inf),
        (SVDD, "nu", 1.1),
    ],
)
def test_bad_parameters(kind, name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__} must be"):
        kind(**{name: value}).fit(X, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_bad_rows_to_predict(kind):
    with pytest.raises(NotFittedError):
        kind().predict(X)
    model = kind(kernel="poly", coef0=1.0).fit(X, y)
    for rows, message in [
        (X[:, :3], "3 features"),
        (sp.csr_array(np.c_[X, X]), "8 features"),
        (spoilt(X, np.nan), "NaN"),
        (X[:0], "0 sample"),
        (X * 1e200, "overflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


def test_columns_in_another_order():
    table = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(table, y).predict(table[list("dcba")])


def test_a_sparse_index_outside_the_shape():
    matrix = sp.csr_array(X)
    matrix.indices[5] = 400
    with pytest.raises(ValueError, match="outside its shape"):
        SVC().fit(matrix, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_failed_fit_leaves_the_earlier_model_whole(kind):
    model = kind().fit(X, y)
    before, wider = values(model, X), pd.DataFrame(np.c_[X, X], columns=list("abcdefgh"))
    with pytest.raises(ValueError, match="negative"):
        model.fit(wider, y, sample_weight=-y)
    assert_array_equal(values(model, X), before)
    with pytest.raises(ValueError, match="expecting 4 features"):
        model.predict(wider.to_numpy())


def test_parameters_set_after_a_fit_wait_for_the_next():
    model = SVC().fit(X, y)
    before = model.decision_function(X)
    model.set_params(kernel=np.dot, gamma=5.0)
    assert_array_equal(model.decision_function(X), before)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(spoilt(X, np.nan))


def test_a_misspelt_device_after_the_fit_is_not_taken_for_a_gpu():
    with pytest.raises(ValueError, match="The 'device' parameter of SVC must be"):
        SVC().fit(X, y).set_params(device="CPU").predict(X)
