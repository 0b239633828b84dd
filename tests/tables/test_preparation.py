"""The preparation, against scikit-learn's transformers and exact answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dualsvm._tables.features.preparation import MAX_LEVELS, Preparer
from dualsvm._tables.features.scaling import Scaling, centre_and_scale


def learn_preparation(features, scaling):
    return Preparer(features).learn(scaling, np.arange(features.shape[0]))[0]


def test_columns_are_prepared_as_by_scikit_learn():
    rng = np.random.default_rng(0)
    size = np.where(rng.random(60) < 0.2, np.nan, rng.normal(50, 9, 60))
    kind = [*rng.choice(["a", "b", ""], 50), *["unseen"] * 10]
    features = pd.DataFrame({"size": size, "kind": pd.Categorical(kind)})
    train = features[:40]
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    expected = [
        numbers.fit(train[["size"]]).transform(features[["size"]]),
        words.fit(train[["kind"]]).transform(features[["kind"]]),
    ]
    preparation = learn_preparation(train, Scaling())
    assert_allclose(preparation.apply(features), np.hstack(expected), atol=1e-12)
    assert preparation.feature_names == ["size", "kind=(empty)", "kind=a", "kind=b"]


def test_only_the_commonest_categories_get_a_feature():
    values = [f"rare {number}" for number in range(MAX_LEVELS)] + ["usual"] * 2
    (column,) = learn_preparation(pd.DataFrame({"c": pd.Categorical(values)}), Scaling()).columns
    assert len(column.levels) == MAX_LEVELS
    assert "usual" in column.levels


def test_a_fold_in_which_a_column_is_empty_or_constant_gives_zeros():
    features = pd.DataFrame({"empty": [np.nan] * 3, "same": [0.1] * 3})
    assert not learn_preparation(features, Scaling()).apply(features).any()


@pytest.mark.parametrize("size", [1e-300, 1, 1e300])
def test_scaling_holds_at_any_size(size):
    assert_allclose(centre_and_scale(np.array([1.0, 3.0]) * size), (2 * size, size))


def test_libsvm_features_are_standardised_only_where_they_are_dense():
    train = sparse.csr_array([[0, 1.0, 0, 1], [0, 3, -4, 1], [0, 1, 0, 1], [0, 3, 0, 0]])
    preparation = learn_preparation(train, Scaling())
    assert preparation.indices == [1, 2, 3]
    wider = sparse.csr_array([[9, 0, 2.0, 1, 9]])
    assert_array_equal(preparation.apply(wider).toarray(), [[-2, 0.5, 1]])
    assert_array_equal(preparation.apply(sparse.csr_array([[0, 3.0]])).toarray(), [[1, 0, 0]])
    unscaled = learn_preparation(train, Scaling(scales=False)).apply(train)
    assert_array_equal(unscaled.toarray(), train[:, 1:].toarray())


def test_a_huge_index_costs_nothing():
    features = sparse.csr_array(([1.0, 2.0], [5, 2**40], [0, 1, 2]), shape=(2, 2**40 + 1))
    assert_array_equal(learn_preparation(features, Scaling()).apply(features).toarray(), np.eye(2))
