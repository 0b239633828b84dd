"""LinearSVC and LinearSVR on Dask collections, against the same fit in one process."""

import os
import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask import delayed
from fuzzer.linear import model_of
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, data_for
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualsvm import LinearSVC
from dualsvm._linear import chunks
from dualsvm._linear.chunks import Chunks


def assert_same_fit(ours, local):
    assert ours.certificate_.status == "optimal"
    assert ours.certificate_.primal == pytest.approx(local.certificate_.primal, rel=2 * ours.tol)
    assert ours.certificate_.dual <= local.certificate_.primal
    assert_allclose(ours.coef_, local.coef_, atol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("form", "settings"),
    [("squared hinge", {"class_weight": "balanced"}), ("squared tube", {"epsilon": 0.3})],
)
def test_chunks_need_not_line_up(form, settings, client, leftovers):
    model = model_of(form, C=30, tol=1e-9, intercept_scaling=2, **settings)
    (X, y), weights = data_for(model, 300, classes=4), np.arange(300) % 3 * 1.0
    X = X * [1, 1e3, 1e-2, 1]
    weights[:20] = weights[y == 3] = 0
    rows = da.from_array(X, ((20, 0, 130, 150), 3))
    model.fit(rows, da.from_array(y, 70), da.from_array(weights, 200))
    assert_same_fit(model, clone(model).fit(X, y, weights))
    assert_allclose(model.predict(rows).compute(), model.predict(X))
    assert model.set_params(warm_start=True).fit(rows, y, weights).n_iter_ == 0
    assert not leftovers()


@pytest.mark.parametrize(("form", "width"), [("squared tube", 4), ("squared hinge", 1100)])
def test_arrays_that_dask_has_moved_may_be_unaligned(form, width, client, monkeypatch):
    def moved(value):
        """As Dask delivers it: each array is a read-only view of a message, at any offset."""
        buffers = []
        header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        views = [memoryview(b"\0" + each.raw().tobytes())[1:] for each in buffers]
        return pickle.loads(header, buffers=views)

    def tasks_with_moves(function, items, *shared):
        found = tasks(function, [delayed(moved)(item) for item in items], *shared)
        return [delayed(moved)(task) for task in found]

    tasks = chunks._tasks
    monkeypatch.setattr(chunks, "_tasks", tasks_with_moves)
    model = model_of(form, C=0.01, tol=1e-2)
    X, y = data_for(model, 30, features=width)
    model.fit(da.from_array(X, -1), y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.primal == pytest.approx(
        clone(model).fit(X, y).certificate_.primal, rel=2 * model.tol
    )


@pytest.mark.slow
def test_wide_sparse_rows_and_tables(client):
    X = sp.random_array((200, 1500), density=0.02, format="csr", rng=0)
    y, model = np.arange(200) % 3, LinearSVC(C=0.1, tol=1e-7)
    rows = da.from_array(X.toarray(), (100, -1)).map_blocks(sp.csr_array)
    assert_same_fit(model.fit(rows, y), clone(model).fit(X, y))

    X, y = blobs(90)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(["no", "yes"])[y])
    lazy = dd.from_pandas(table, npartitions=2)
    local = clone(model).fit(table[list("abcd")], table.y)
    assert_same_fit(model.fit(lazy[list("abcd")], lazy.y), local)
    assert_array_equal(model.predict(lazy[list("abcd")]), local.predict(table[list("abcd")]))
    assert list(model.feature_names_in_) == list("abcd")


@pytest.mark.slow
def test_the_client_holds_nothing_as_long_as_the_rows(client):
    X = da.random.default_rng(0).normal(size=(2_000_000, 2), chunks=(1_000_000, 2))
    y = X[:, 0] > X[:, 1] ** 3
    with pytest.warns(ConvergenceWarning):
        LinearSVC(max_iter=1).fit(X[:50], y[:50])
        tracemalloc.start()
        model = LinearSVC(max_iter=1).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < len(X)
    assert model.certificate_.status == "max_iter" and model.score(X[:999], y[:999]) > 0.8


@pytest.mark.slow
def test_a_workers_death_is_survived(client, monkeypatch):
    (X, y), real, deaths = blobs(400, 3), Chunks.slopes, []

    def slopes(*arguments):
        if not deaths:
            holders = {worker for each in client.who_has().values() for worker in each}
            deaths.append(client.run(os.getpid, workers=[min(holders)]))
            os.kill(*deaths[0].values(), 9)
        return real(*arguments)

    monkeypatch.setattr(Chunks, "slopes", slopes)
    model = LinearSVC(tol=1e-9).fit(da.from_array(X, (50, -1)), da.from_array(y, 90))
    assert deaths
    assert_same_fit(model, clone(model).fit(X, y))


@pytest.mark.parametrize("form", ["hinge", "l1", "crammer-singer", "tube"])
def test_other_forms_are_refused(form):
    with pytest.raises(ValueError, match=r"needs loss='squared_.*X\.compute\(\)"):
        model_of(form).fit(da.ones((4, 2)), [0, 1, 0, 1])


def test_many_outputs_are_refused():
    with pytest.raises(ValueError, match=r"not many outputs.*X\.compute\(\)"):
        LinearSVC().fit(da.ones((2, 2)), da.eye(2))


@pytest.mark.slow
def test_bad_chunks_are_named(client, leftovers):
    X, y = blobs(40)
    with pytest.raises(ValueError, match="X has 40 rows and y or sample_weight has 39"):
        LinearSVC().fit(da.from_array(X, (20, -1)), da.from_array(y[1:]))
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        LinearSVC().fit(da.from_array(X, (20, -1)), y)
    assert not leftovers()


@pytest.mark.parametrize(
    "form", ["squared hinge", pytest.param("squared tube", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("extreme", ["weights", "timestamps"])
def test_extreme_weights_and_columns(form, extreme, client):
    model = model_of(form, fit_intercept=False)
    X, y = data_for(model, 300)
    weights = np.ones(300)
    if extreme == "weights":
        X[:2] = 0
        weights[:2] = 1e8
    else:
        created = np.linspace(1.6e12, 1.7e12, 300)
        X = np.c_[X[:, 1:], created, created + 1e6 * X[:, 0]]
    local = clone(model).fit(X, y, weights)
    model.fit(da.from_array(X, ((2, 298), -1)), y, weights)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.dual <= local.certificate_.primal
    assert_allclose(X @ model.coef_.T, X @ local.coef_.T, atol=0.05)
