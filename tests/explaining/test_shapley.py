"""shapley_values against the definition: a sum over all subsets of the features."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from explaining_helpers import blobs, by_subsets, data_for
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import is_regressor

import dualsvm
from dualsvm import SVC, SVCCV, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._explain import product_shapley
from dualsvm._explain.shapley import Shapley


def function_of(model):
    return model.predict if is_regressor(model) else model.decision_function


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "chi2"])
def test_they_equal_the_sum_over_all_subsets(kind, kernel):
    model = kind(kernel=kernel, gamma=0.4)
    X, y = data_for(model, n_features=5)
    X = np.maximum(X + 1, 0)
    values = model.fit(X, y).shapley_values(X[:3], X[2:8])
    expected = [by_subsets(function_of(model), x, X[2:8]) for x in X[:3]]
    assert_allclose(values, expected, atol=1e-10)
    assert np.abs(values).max() > 1e-3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_beyond_two_classes_the_pair_is_that_of_explain(kernel):
    X, y = blobs(4, n_features=4)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    values, pairs = (
        model.shapley_values(X[:12], X[20:25]),
        list(itertools.combinations(range(4), 2)),
    )
    named = model.explain(X[:12], top=0).groupby("sample")["pair"].first()
    assert len({first < second for first, second in named}) == 2
    for x, found, (first, second) in zip(X, values, named, strict=False):
        column = pairs.index((min(first, second), max(first, second)))
        expected = by_subsets(lambda Z, at=column: model.decision_function(Z)[:, at], x, X[20:25])
        assert_allclose(found, expected * np.sign(second - first), atol=1e-10)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["linear", "rbf", "laplacian", "chi2"]),
    st.sampled_from([1e-4, 0.3, 300.0]),
    st.lists(st.booleans(), min_size=3, max_size=3),
    st.integers(0, 99),
)
def test_sparse_rows_and_groups_of_features(kernel, gamma, is_sparse, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((30, 8)) * (rng.random((30, 8)) < 0.25)
    owners = np.unique(np.sort(rng.integers(0, 6, 8)), return_inverse=True)[1]
    fitted, new, background = (
        sp.csr_array(part) if wanted else part
        for part, wanted in zip([X, X[:2], X[2:4]], is_sparse, strict=True)
    )
    model = SVC(kernel=kernel, gamma=gamma).fit(fitted, np.arange(30) % 2)
    values = Shapley(model, new, background).of_players(owners)
    expected = [by_subsets(model.decision_function, x, X[2:4], owners) for x in X[:2]]
    assert_allclose(values, expected, atol=1e-10)


@pytest.mark.parametrize("gamma", [1e-3, 0.02, 1.0])
def test_many_features_rows_and_vectors_need_no_more_nodes_than_they_get(gamma, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 40))
    model = SVR(gamma=gamma, epsilon=0).fit(X, X[:, 0] * X[:, 1])
    values = model.shapley_values(X[:66], X[100:103])
    change = model.predict(X[:66]) - model.predict(X[100:103]).mean()
    assert_allclose(values.sum(axis=1), change, atol=1e-10)
    monkeypatch.setattr(product_shapley, "_nodes_needed", lambda *_: 20)
    monkeypatch.setattr(product_shapley, "_MAX_CHUNK_ROWS", 2)
    assert_allclose(values[:5], model.shapley_values(X[:5], X[100:103]), atol=1e-12)


def test_a_linear_kernel_with_more_pairs_than_support_vectors():
    X = np.random.default_rng(0).normal(size=(24, 30))
    model = SVC(kernel="linear").fit(X, np.arange(24) % 12)
    totals = model.explain(X[:3]).groupby("sample")["contribution"].sum().to_numpy()
    intercepts = model.explain(X[:3], top=0).query("term == 'intercept'")["contribution"]
    values = model.shapley_values(X[:3], np.zeros((1, 30)))
    assert_allclose(values.sum(axis=1), totals - intercepts.to_numpy(), atol=1e-10)


def test_a_search_a_frame_and_a_model_from_a_libsvm_file(tmp_path):
    X, y = blobs(n_features=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    search = SVCCV(Cs=[1], gammas=[0.3], cv=2).fit(frame, y)
    values = search.shapley_values(frame[:2], frame[2:6])
    dualsvm.save_libsvm_model(search, tmp_path / "model")
    loaded = dualsvm.load_libsvm_model(tmp_path / "model")
    assert_allclose(loaded.shapley_values(X[:2], X[2:6]), values, atol=1e-9)
    wider = np.column_stack([X, X[:, 0] ** 2])
    expected = by_subsets(loaded.decision_function, wider[0], wider[2:6])
    assert_allclose(loaded.shapley_values(wider[:1], wider[2:6])[0], expected, atol=1e-10)


@pytest.mark.parametrize("kernel", ["poly", "sigmoid", "tanimoto"])
def test_other_kernels_are_refused_by_name(kernel):
    X, y = blobs()
    with pytest.raises(ValueError, match=f"The {kernel} kernel has no closed form"):
        SVC(kernel=kernel).fit(abs(X), y).shapley_values(abs(X), abs(X))


@pytest.mark.parametrize("background", [np.empty((0, 2)), np.ones((3, 3)), [[np.nan, 1]]])
def test_a_faulty_background_is_refused(background):
    X, y = blobs(n_features=2)
    with pytest.raises(ValueError, match=r"0 sample|3 features|NaN"):
        SVC().fit(X, y).shapley_values(X, background)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("kind", "n_classes"), [("LinearSVC", 2), ("LinearSVC", 4), ("LinearSVR", 2)]
)
def test_linear_models_explain_the_winners_lead(kind, n_classes, form):
    X, y = blobs(n_classes, n_features=3)
    model = getattr(dualsvm, kind)().fit(form(X), y)
    for x, found in zip(X, model.shapley_values(form(X[:6]), form(X[10:14])), strict=False):
        *_, second, first = [0, 0, *np.argsort(np.ravel(function_of(model)([x])))]
        mix = np.eye(4)[first] - np.eye(4)[second] if n_classes > 2 else 1.0
        expected = by_subsets(lambda Z, mix=mix: np.dot(function_of(model)(Z), mix), x, X[10:14])
        assert_allclose(found, expected, atol=1e-10)
