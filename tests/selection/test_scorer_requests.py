"""A search gives a scorer what GridSearchCV would."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from dualsvm import SVC, SVCCV

CS = [0.1, 10]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def earnings(y, predicted, prices, fee):
    return np.sum((y == predicted) * prices) - fee


def assert_same_scores(scorer, X, y, **metadata):
    single = SVC(gamma=0.1)
    if "sample_weight" in metadata:
        single.set_fit_request(sample_weight=True)
    theirs = GridSearchCV(single, {"C": CS}, scoring=scorer).fit(X, y, **metadata)
    ours = SVCCV(Cs=CS, gammas=[0.1], scoring=scorer).fit(X, y, **metadata)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("wanted", [True, False, "score_weight"])
def test_a_request_for_weights_is_obeyed(routing, blobs, wanted):
    X, y = blobs(80)
    scorer = get_scorer("accuracy").set_score_request(sample_weight=wanted)
    metadata = {"sample_weight": np.where(y == y[0], 10.0, 1.0)}
    if wanted == "score_weight":
        metadata["score_weight"] = 1.0 + np.arange(80)
    assert_same_scores(scorer, X, y, **metadata)


def test_other_metadata_reach_the_scorer_even_through_a_pipeline(routing, blobs):
    X, y = blobs(80)
    scorer = make_scorer(earnings).set_score_request(prices=True, fee=True)
    metadata = {"prices": np.arange(80.0), "fee": 3}
    assert_same_scores(scorer, X, y, **metadata)

    alone = SVCCV(Cs=CS, gammas=[0.1], scoring=scorer).fit(X, y, **metadata)
    pipeline = make_pipeline(sklearn.clone(alone)).fit(X, y, **metadata)
    assert pipeline[-1].best_score_ == alone.best_score_


def test_an_argument_that_nothing_asks_for_is_refused(blobs):
    with pytest.raises(TypeError, match=r"sample_weights.*set_score_request"):
        SVCCV(Cs=1, gammas=1).fit(*blobs(40), sample_weights=np.ones(40))


def test_a_scorer_gets_pandas_objects_with_their_index(blobs):
    X, y = blobs(80)
    index = 1000 - np.arange(80)
    X = pd.DataFrame(X, index=index)
    y = pd.Series(y, index=index)

    def of_predictions(y, predicted):
        return earnings(y, predicted, y.index.to_numpy(), 0)

    def of_model(model, X, y):
        return earnings(y, model.predict(X), X.index.to_numpy(), 0)

    assert_same_scores(make_scorer(of_predictions), X, y)
    assert_same_scores(of_model, X, y)
