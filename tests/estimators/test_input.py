"""Every form of input gives the same model, with or without weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ESTIMATORS, IN_SKLEARN, blobs, data_for, dense, kernel_values, values
from sklearn.metrics.pairwise import nan_euclidean_distances, rbf_kernel

from dualsvm import SVC, SVDD, NuSVC


def frozen(array):
    array.flags.writeable = False
    return array


def untidy_csr(X):
    """Read-only and 64-bit, with columns backwards, each entry in two halves, and stored zeros."""
    rows, width = X.shape
    parts = (
        np.tile(X[:, ::-1] / 2, 2).ravel(),
        np.tile(np.arange(width)[::-1], 2 * rows),
        np.arange(rows + 1) * 2 * width,
    )
    matrix = sp.csr_matrix(X.shape)
    matrix.data, matrix.indices, matrix.indptr = map(frozen, parts)
    return matrix


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": lambda X: frozen(X.copy()),
    "big-endian": lambda X: X.astype(">f8"),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "longdouble": lambda X: X.astype(np.longdouble),
    "int8": lambda X: X.astype(np.int8),
    "object": lambda X: X.astype(object),
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "csr_matrix": sp.csr_matrix,
    "csc_array": sp.csc_array,
    "coo int": lambda X: sp.coo_array(X.astype(int)),
    "lil": sp.lil_matrix,
    "untidy csr": untidy_csr,
}


def whole_numbers(kind, rows=45, classes=2):
    """So that every form holds them exactly."""
    X, y = data_for(kind, rows, features=8, classes=classes)
    return np.round(8 * X) * (np.abs(X) > 0.9), y


def counts(rows):
    return np.random.default_rng(0).integers(0, 4, rows)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_form_gives_the_same_model(form, weighted):
    for kind in ESTIMATORS:
        X, y = whole_numbers(kind)
        weights = frozen(counts(len(X)) * 1.0) if weighted else None
        want = kind().fit(X, frozen(y), sample_weight=weights)
        model = kind().fit(form(X), y, sample_weight=weights)
        assert_allclose(model.alpha_, want.alpha_, atol=1e-10)
        assert_array_equal(dense(model.support_vectors_), X[model.support_])
        for fitted, rows in [(model, X), (model, form(X)), (want, form(X))]:
            assert_allclose(values(fitted, rows), values(want, X), atol=1e-10)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_sparse_fit_has_sparse_attributes(kind):
    X, y = whole_numbers(kind)
    X[:, 0] += 30
    model, want = (kind(kernel="linear").fit(rows, y) for rows in (sp.csr_array(X), X))
    for name in ("coef_", "dual_coef_", "support_vectors_"):
        assert sp.issparse(getattr(model, name))
        assert_allclose(dense(getattr(model, name)), getattr(want, name), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_too_wide_to_be_made_dense(kernel):
    X, y = whole_numbers(SVC, 2000)
    narrow = sp.csr_array(X / 8)
    wide = sp.csr_array((narrow.data, narrow.indices * 2**20, narrow.indptr), (2000, 2**23))
    want, model = (SVC(kernel=kernel, gamma=0.1, tol=1e-7).fit(each, y) for each in (narrow, wide))
    assert_allclose(model.decision_function(wide), want.decision_function(narrow), atol=1e-4)


def test_the_model_shares_no_memory_with_the_callers_arrays():
    X, y = blobs(30)
    weights, new = np.ones(30), X.copy()
    model = SVC(C=1e-3).fit(X, y, sample_weight=weights)
    before = model.decision_function(new), model.diagnose(new, y)
    X[:], weights[:] = 0, 5
    assert_array_equal(model.decision_function(new), before[0])
    assert model.diagnose(new, y).equals(before[1])


@pytest.mark.parametrize("kind", IN_SKLEARN)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, pd.DataFrame])
def test_precomputed_kernels_with_weights(kind, form):
    X, y = data_for(kind, 40)
    new, weights = blobs(9, seed=1)[0], counts(40)
    want = kind().fit(X, y, sample_weight=weights)
    model = kind(kernel="precomputed").fit(form(kernel_values(want, X, X)), y, weights)
    assert_allclose(values(model, form(kernel_values(want, new, X))), values(want, new), atol=1e-9)
    assert_array_equal(model.support_, want.support_)
    assert model.support_vectors_.shape == (0, 0)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, untidy_csr, pd.DataFrame])
@pytest.mark.parametrize("cache_size", ["auto", 1e-3], ids=["stored", "in pieces"])
def test_callable_kernels_with_weights(kind, form, cache_size):
    X, y = data_for(kind, 40, classes=3)
    new, weights = blobs(9, seed=1)[0], counts(40)
    want = kind(gamma=1 / 4).fit(X, y, sample_weight=weights)
    model = kind(kernel=rbf_kernel, cache_size=cache_size).fit(form(X), y, sample_weight=weights)
    assert_allclose(values(model, form(new)), values(want, new), atol=1e-8)


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series])
def test_a_callable_kernel_may_take_any_objects(form):
    words = form(["cab", "bad", "abba", "zoo", "woozy", "yow"])
    model = SVC(kernel=shared_letters).fit(words, [0, 0, 0, 1, 1, 1])
    assert_array_equal(model.predict(form(["oozy", "dab"])), [1, 0])


def test_a_callable_kernel_gets_the_table_as_it_was_given():
    X, y = blobs(40, apart=5)
    X[::7, -1] = np.nan
    table = pd.DataFrame(X, columns=list("abcd"), index=np.arange(40)[::-1])

    def kernel(A, B):
        return np.exp(-0.1 * nan_euclidean_distances(A[["a", "b", "d"]], B[["a", "b", "d"]]))

    model = SVC(kernel=kernel).fit(table, y)
    assert model.score(table, y) == 1 and list(model.feature_names_in_) == list("abcd")


@pytest.mark.parametrize(
    "labels",
    [["no", "yes"], [False, True], [-7, 2**40], [0.0, 3.0], np.array(["a", "b"], object)],
    ids=str,
)
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical])
def test_any_labels(labels, form):
    X, y = blobs(30)
    labels = np.array(labels)
    assert_array_equal(SVC().fit(X, form(labels[y])).predict(X), labels[SVC().fit(X, y).predict(X)])


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("rows", [40, 1100])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_weight_is_a_number_of_copies(kind, rows, form):
    X, y = whole_numbers(kind, rows, classes=3)
    weights = counts(rows) * (1 + (X[:, 0] > 0))
    settings = {"tol": 1e-9} | ({"class_weight": "balanced"} if kind in (SVC, NuSVC) else {})
    weighted = kind(**settings).fit(form(X), y, sample_weight=weights)
    repeated = kind(**settings).fit(form(X.repeat(weights, axis=0)), y.repeat(weights))
    assert_allclose(weighted.gamma_, repeated.gamma_, rtol=1e-12)
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-6)
    assert weights[weighted.support_].all()


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_class_weight_is_a_weight_on_each_of_its_rows(kind):
    X, y = blobs(60, classes=3)
    by_class = kind(gamma=0.3, class_weight={"1": 2, "2": 0.9}).fit(X, y.astype(str))
    by_row = kind(gamma=0.3).fit(X, y, sample_weight=np.array([1, 2, 0.9])[y])
    assert_allclose(by_class.decision_function(X), by_row.decision_function(X), atol=1e-10)
    assert_array_equal(by_class.class_weight_, [1, 2, 0.9])


def test_a_class_weight_may_name_a_numeral_by_its_number():
    X, y = blobs(30, classes=3)
    assert_array_equal(SVC(class_weight={1: 4}).fit(X, y.astype(str)).class_weight_, [1, 4, 1])
    with pytest.raises(ValueError, match=r"names \[7\]"):
        SVC(class_weight={7: 4}).fit(X, y.astype(str))


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("through", ["sample_weight", "class_weight"])
def test_a_class_without_weight_is_left_out(kind, classes, through):
    X, y = blobs(60, classes)
    want, model = kind().fit(X[y != 1], y[y != 1]), kind(probability=True)
    if through == "class_weight":
        model.set_params(class_weight={1: 0}).fit(X, y)
    else:
        model.fit(X, y, sample_weight=y != 1)
    assert_array_equal(model.classes_, want.classes_)
    assert_allclose(model.decision_function(X), want.decision_function(X), atol=1e-10)
    assert model.predict_proba(X).shape == (60, classes - 1)


@pytest.mark.parametrize("kind", [NuSVC, SVDD])
@pytest.mark.parametrize("weight", [1e-90, 1e90])
def test_the_scale_of_the_weights_is_nothing_to_a_share(kind, weight):
    X, y = blobs(41)
    want = kind().fit(X, y).decision_function(X)
    assert_allclose(kind().fit(X, y, sample_weight=weight).decision_function(X), want, atol=1e-9)
