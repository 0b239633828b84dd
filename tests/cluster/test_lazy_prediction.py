"""Predictions for Dask input, which need no client."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracles import blobs
from sklearn.exceptions import NotFittedError

from dualsvm import SVC, SVR, OneClassSVM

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
