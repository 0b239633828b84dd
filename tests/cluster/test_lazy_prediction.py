"""Predictions for Dask input, which need no client."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracles import blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from dualsvm import SVC, SVCCV, SVR, OneClassSVM, leave_one_out

X, Y = blobs(90, classes=3)
LAZY = da.from_array(X, chunks=((0, 1, 60, 0, 29), (3, 1)))


@pytest.mark.parametrize(
    ("estimator", "y", "methods"),
    [
        (SVC(probability=True), np.array(["a", "b", "long"])[Y], "predict predict_log_proba"),
        (SVC(decision_function_shape="ovo"), Y, "decision_function"),
        (SVC(kernel="linear"), Y > 0, "predict decision_function"),
        (SVR(), X[:, 0], "predict"),
        (OneClassSVM(), None, "predict decision_function score_samples"),
    ],
)
def test_lazy_answers_are_the_eager_ones(estimator, y, methods):
    estimator.fit(X, y)
    for method in methods.split():
        lazy, eager = getattr(estimator, method)(LAZY), getattr(estimator, method)(X)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (eager.shape, eager.dtype)
        is_real = eager.dtype == float
        (np.testing.assert_allclose if is_real else np.testing.assert_equal)(lazy.compute(), eager)


def test_nothing_is_computed_until_asked():
    seen = []
    watched = LAZY.map_blocks(lambda rows: seen.append(1) or rows, meta=X[:0])
    answers = SVC().fit(X, Y).predict(watched)
    assert not seen
    assert len(answers.compute()) == len(X)
    assert seen


def test_a_later_fit_does_not_change_answers_already_asked_for():
    model = SVR().fit(X, X[:, 0])
    lazy, eager = model.predict(LAZY), model.predict(X)
    model.fit(X, X[:, 1])
    np.testing.assert_allclose(lazy.compute(), eager)


def test_wrong_columns_and_unfitted_models_are_refused_at_once():
    table = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(NotFittedError):
        SVC().predict(LAZY)
    with pytest.raises(ValueError, match="3 features"):
        SVC().fit(X, Y).predict(LAZY[:, :3])
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(table, Y).predict(dd.from_pandas(table[list("dcba")], npartitions=2))


@pytest.mark.parametrize("kernel", ["rbf", rbf_kernel])
def test_what_works_in_one_process_computes_its_input(kernel):
    table, weights = pd.DataFrame(X, columns=list("abcd")), 1.0 + Y
    lazy, y = (dd.from_pandas(each, npartitions=3) for each in (table, pd.Series(Y)))
    search = SVCCV(Cs=2, gammas=1, kernel=kernel).fit(lazy, y, da.from_array(weights))
    model = SVCCV(Cs=2, gammas=1, kernel=kernel).fit(table, Y, weights).best_estimator_
    assert search.certificate_ == model.certificate_
    assert search.explain(lazy).equals(model.explain(table))
    assert search.diagnose(lazy, y).equals(model.diagnose(table, Y))
    np.testing.assert_array_equal(leave_one_out(model, lazy, y), leave_one_out(model, table, Y))
    with pytest.raises(ValueError, match="same order"):
        search.explain(lazy[list("dcba")])
