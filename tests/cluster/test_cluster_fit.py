"""A fit on worker processes reaches one machine's optimum, with a true certificate."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client
from oracles import assert_certified, blobs, data_for, dense, values
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._backends.cluster import workers
from dualsvm._plan import forced_plan
from dualsvm._runtime import chunks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that problems of this size take many rounds, and checks several portions."""
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 1 << 11)
    with forced_plan(working_set=128):
        yield


def ragged(X):
    """Uneven chunks, two of them empty."""
    return da.from_array(X, chunks=((0, 7, len(X) - 108, 0, 101), -1))


def assert_same_optimum(model, alone):
    """Both certificates bracket the optimum, so each one's dual is below the other's primal."""
    scale = 1.0
    if isinstance(model, NuSVC):
        # Each fit divides its multipliers by the margin that it found, and its objectives by the
        # square of that. Before the division, the multipliers of both fits have the same sum.
        scale = (alone.alpha_.sum() / model.alpha_.sum()) ** 2
    for ours, theirs in zip(model.certificate_.parts, alone.certificate_.parts, strict=True):
        assert ours.status == "optimal"
        rounding = 1e-10 * abs(theirs.dual)
        assert scale * ours.dual <= theirs.primal + rounding
        assert theirs.dual <= scale * ours.primal + rounding


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(C=3),
        SVC(kernel="linear", shrinking=False),
        SVC(kernel="poly", degree=2, coef0=1, tol=1e-9),
        SVC(kernel=laplacian_kernel),
        NuSVC(nu=0.4),
        SVR(),
        NuSVR(nu=0.3),
        OneClassSVM(nu=0.2),
        SVDD(kernel="poly", degree=2, nu=0.2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.slow
def test_weighted_rows_sorted_by_target_in_ragged_chunks(client, estimator):
    X, y = data_for(estimator, 1200)
    X, y = X[np.argsort(y)], np.sort(y)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 2], len(y))
    lazy = ragged(X), da.from_array(y, chunks=500), da.from_array(weights, chunks=333)
    model, alone = clone(estimator).fit(*lazy), clone(estimator).fit(X, y, weights)
    assert_certified(model, X, y, weights)
    assert_same_optimum(model, alone)
    assert model.gamma_ == pytest.approx(alone.gamma_, rel=1e-12)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("estimator", [SVC(), NuSVC(nu=0.5)], ids=["SVC", "NuSVC"])
def test_each_worker_holds_one_class_only(client, estimator):
    X, y = blobs(32 * 30)
    by_block = np.arange(len(y)) // 30 % 2
    X[np.argsort(by_block, kind="stable")] = X[np.argsort(y)]
    assert_certified(clone(estimator).fit(da.from_array(X, chunks=(30, -1)), by_block), X, by_block)


def test_many_classes_from_a_dataframe_with_probabilities(client, leftovers):
    X, y = blobs(800, classes=4)
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(list("wxyz"))[y])
    table = table.sort_values("label", ignore_index=True)
    lazy = dd.from_pandas(table, npartitions=8)
    lazy, table = lazy[lazy.label != "x"], table[table.label != "x"]  # empties two partitions
    columns, estimator = list("abcd"), SVC(probability=True, class_weight="balanced", tol=1e-6)
    model = clone(estimator).fit(lazy[columns], lazy.label)
    assert leftovers() == []
    alone = clone(estimator).fit(table[columns], table.label)
    assert_same_optimum(model, alone)
    assert list(model.feature_names_in_) == columns
    chances = model.predict_proba(lazy[columns]).compute()
    np.testing.assert_allclose(chances, alone.predict_proba(table[columns]), atol=1e-3)
    np.testing.assert_array_equal(model.predict(lazy[columns]), alone.predict(table[columns]))
    assert model.score(lazy[columns], lazy.label) == alone.score(table[columns], table.label)


def test_sparse_chunks_give_a_sparse_model(client):
    X, y = blobs(900, features=30)
    X[np.abs(X) < 1.2] = 0
    model = SVC().fit(ragged(X).map_blocks(sp.csr_array, meta=sp.csr_array((0, 0))), y)
    assert_certified(model, X, y)
    assert isinstance(model.support_vectors_, sp.csr_array)
    np.testing.assert_array_equal(dense(model.support_vectors_), X[model.support_])


def test_linear_fit_far_from_the_origin_with_chunked_columns(client):
    X, y = blobs(700)
    model = SVC(kernel="linear", tol=1e-8).fit(da.from_array(X + 1e6, chunks=(200, 3)), y)
    near = SVC(kernel="linear", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(values(model, X + 1e6), values(near, X), atol=1e-5)


def test_a_linear_fit_beside_timestamps_is_finished_on_the_client(client):
    X, y = blobs(200)
    days = 100 * np.random.default_rng(0).random(200) + 30 * y
    with_milliseconds = np.column_stack([X, 1.7e12 + 8.64e7 * days])
    with_days = np.column_stack([X, days])
    model = SVC(kernel="linear").fit(ragged(with_milliseconds), y)
    expected = SVC(kernel="linear", tol=1e-6).fit(with_days, y)
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(
        values(model, with_milliseconds), values(expected, with_days), atol=0.02
    )
    with pytest.warns(ConvergenceWarning):  # The rows do not fit in the client's memory.
        SVC(kernel="linear", cache_size=0.01).fit(ragged(with_milliseconds), y)


def test_a_kernel_function_gets_the_same_arrays_after_the_fit(client):
    def kernel(A, B):
        return laplacian_kernel(A[:, :2], B[:, :2])

    X, y = blobs(90)
    table = pd.DataFrame(X, columns=list("abcd"))
    lazy = dd.from_pandas(table, npartitions=3)
    model, alone = SVC(kernel=kernel).fit(lazy, y), SVC(kernel=kernel).fit(X, y)
    for rows in (lazy, table):
        np.testing.assert_allclose(values(model, rows), values(alone, X), atol=1e-9)
    assert model.diagnose(table, y)["position"].equals(alone.diagnose(X, y)["position"])


def test_two_rows_through_the_scheduler(cluster):
    with Client(cluster, direct_to_workers=False):
        model = SVC(kernel="linear", C=np.inf).fit(da.from_array([[0], [2]]), [0, 1])
    np.testing.assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -1])


def test_a_warm_start_goes_on_and_the_model_is_ordinary(client):
    X, y = blobs(1200)
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=150, warm_start=True).fit(ragged(X), y)
    assert_certified(model, X, y)
    model.set_params(max_iter=-1).fit(ragged(X), y)
    assert model.fit(ragged(X), y).n_iter_[0] == 0
    assert b"distributed" not in pickle.dumps(model)


def test_a_round_moves_a_block_of_rows_however_many_there_are(client, monkeypatch):
    exchange, offered = workers.Workers.ask, []

    def counting(self, method, *arguments):
        answers = exchange(self, method, *arguments)
        if method == "advance":
            offered.append(sum(len(answer[0].rows) for answer in answers))
        return answers

    monkeypatch.setattr(workers.Workers, "ask", counting)
    X, y = blobs(20_000, apart=4)
    assert SVC().fit(da.from_array(X, chunks=(5000, -1)), y).certificate_.status == "optimal"
    assert 0 < max(offered) <= 4 * 256


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda X: da.where(X > 3, np.nan, X), {}, "NaN"),
        (lambda X: X[:0], {}, "no rows"),
        (lambda X: X[1:], {}, "inconsistent numbers"),
        (lambda X: X[:, 0], {}, "not two-dimensional"),
        (lambda X: X.to_delayed()[0, 0], {}, "from_delayed"),
        (lambda X: X, {"kernel": "precomputed"}, "cannot be fitted on a Dask cluster"),
        (lambda X: X, {"device": "cuda"}, "workers' CPUs"),
        (lambda X: X, {"kernel": lambda A, B: A @ B.T + np.inf}, "NaN or infinity"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(client, leftovers, change, settings, message):
    X, y = blobs(300)
    with pytest.raises(ValueError, match=message) as held:
        SVC(**settings).fit(change(ragged(X)), y)
    assert leftovers() == [], held


def test_without_a_client_the_cure_is_named():
    X, y = blobs(300)
    with pytest.raises(ValueError, match=r"Client\(\)"):
        SVC().fit(ragged(X), y)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto"])
def test_the_kernels_that_libsvm_lacks(client, kernel):
    X, y = blobs(700)
    X = np.abs(X)
    model = SVC(kernel=kernel).fit(ragged(X), y)
    assert_same_optimum(model, SVC(kernel=kernel).fit(X, y))
    if kernel != "laplacian":
        X[650, 1] = -1
        with pytest.raises(ValueError, match="Negative values"):
            model.fit(ragged(X), y)


@pytest.mark.parametrize(
    ("estimator", "status"),
    [
        (SVC(C=1e4, gamma=2.0), "optimal"),
        (SVR(epsilon=0), "optimal"),
        (SVC(kernel="sigmoid", gamma=0.01), "stationary"),
    ],
    ids=["stretched", "no tube", "indefinite"],
)
def test_the_certificate_is_that_of_the_returned_model(client, estimator, status):
    X, y = data_for(estimator, 600)
    model = clone(estimator).fit(ragged(X), y)
    assert model.certificate_.status == status
    assert_certified(model, X, y, rounding=1e-8)


def test_many_targets_and_a_quantile_reach_the_optimum_of_one_machine(client):
    X, y = data_for(SVR, 600)
    Y = np.column_stack([y, X[:, 0]])
    estimator = SVR(quantile=0.8, C=0.3)
    model = clone(estimator).fit(ragged(X), da.from_array(Y, chunks=(250, -1)))
    alone = clone(estimator).fit(X, Y)
    assert_same_optimum(model, alone)
    np.testing.assert_allclose(model.predict(ragged(X)).compute(), alone.predict(X), atol=0.01)


def test_many_labels_and_the_quantiles_of_many_targets(client):
    X, _ = blobs(200)
    labels = np.column_stack([X[:, :2] > 1, np.zeros(len(X))])
    for model, Y in (SVC(), labels), (SVR(quantile=0.8), np.sin(X[:, :2])):
        expected = values(clone(model).fit(X, Y), X)
        model.fit(ragged(X), da.from_array(Y, (70, -1)))
        assert model.certificate_.status == "optimal"
        np.testing.assert_allclose(values(model, ragged(X)).compute(), expected, atol=1e-4)
