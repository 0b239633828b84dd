"""scikit-learn's meta-estimators around our own, as ONNX."""

import numpy as np
import pandas as pd
import pytest
from graphs import assert_same
from oracles import blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from dualsvm import SVC, SVR, LinearSVC, LinearSVR, to_onnx

NAMES = np.array(["ant", "bee", "cat", "dog"])
HAS_TEMPERATURE = "temperature" in CalibratedClassifierCV.__doc__


def labelled(n_classes):
    X, y = blobs(240, classes=n_classes)
    return X, NAMES[y]


def assert_equal_on_new_rows(model, X, y):
    model.fit(X[:90], y[:90])
    assert_same(to_onnx(model, X[:1]), model, X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("ensemble", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_calibration(method, ensemble, n_classes):
    if method == "temperature" and not HAS_TEMPERATURE:
        pytest.skip("scikit-learn has this method since 1.8")
    inner = make_pipeline(StandardScaler(), SVC())
    model = CalibratedClassifierCV(inner, method=method, cv=3, ensemble=ensemble)
    assert_equal_on_new_rows(model, *labelled(n_classes))


def test_calibration_of_a_frozen_model():
    X, y = labelled(4)
    frozen = FrozenEstimator(LinearSVC().fit(X[90:], y[90:]))
    assert_equal_on_new_rows(CalibratedClassifierCV(frozen), X, y)


@pytest.mark.parametrize("positive", ["ant", "bee"])
@pytest.mark.parametrize(
    ("inner", "response"),
    [
        (SVC(), "auto"),
        (SVC(probability=True), "auto"),
        (SVC(probability=True), "decision_function"),
        (CalibratedClassifierCV(SVC(), cv=2), "predict_proba"),
    ],
)
def test_a_tuned_threshold(inner, response, positive):
    scoring = make_scorer(f1_score, pos_label=positive)
    model = TunedThresholdClassifierCV(
        inner, scoring=scoring, response_method=response, cv=2, thresholds=10
    )
    assert_equal_on_new_rows(model, *labelled(2))


@pytest.mark.parametrize(
    "model",
    [
        TunedThresholdClassifierCV(SVC(), cv=2, thresholds=10),
        FixedThresholdClassifier(SVC(), threshold=0.6, pos_label="ant"),
        FixedThresholdClassifier(SVC(probability=True)),
    ],
)
def test_other_thresholds(model):
    assert_equal_on_new_rows(model, *labelled(2))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "inner",
    [
        SVC(probability=True),
        make_pipeline(StandardScaler(), LinearSVC()),
        CalibratedClassifierCV(SVC(), method="isotonic", cv=2, ensemble=False),
    ],
)
def test_one_against_the_rest(inner, n_classes):
    assert_equal_on_new_rows(OneVsRestClassifier(inner), *labelled(n_classes))


@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1]])
def test_a_matrix_of_labels_of_which_some_are_constant(order):
    X, _ = labelled(2)
    labels = ([0, 0.5, -np.inf, np.inf] < X).astype(int)[:, order]
    assert_equal_on_new_rows(OneVsRestClassifier(SVC(probability=True)), X, labels)


@pytest.mark.parametrize(
    "settings",
    [
        {"transformer": StandardScaler()},
        {"transformer": MinMaxScaler(clip=True)},
        {"transformer": MaxAbsScaler()},
        {"transformer": make_pipeline(RobustScaler(), MinMaxScaler())},
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {},
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_transformed_target(settings, shape):
    X, _ = labelled(2)
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), **settings)
    assert_equal_on_new_rows(model, X, (500 + 30 * X[:, 0]).reshape(shape))


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler])
def test_many_targets_come_back_each_in_its_own_units(kind, scaler):
    X, _ = labelled(2)
    Y = np.column_stack([500 + 30 * X[:, 0], 1e-3 * X[:, 1], X[:, 0] - X[:, 1]])
    assert_equal_on_new_rows(TransformedTargetRegressor(kind(), transformer=scaler()), X, Y)


def test_wrappers_inside_a_search_and_a_pipeline():
    X, y = labelled(3)
    rows = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "p", "q")})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    wrapped = CalibratedClassifierCV(OneVsRestClassifier(SVC()), cv=2)
    grid = {"calibratedclassifiercv__estimator__estimator__C": [1, 2]}
    assert_equal_on_new_rows(GridSearchCV(make_pipeline(columns, wrapped), grid, cv=2), rows, y)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (CalibratedClassifierCV(RidgeClassifier()), TypeError, "RidgeClassifier"),
        (OneVsRestClassifier(SVR()), ValueError, "OneVsRestClassifier.*classifier"),
        (
            TransformedTargetRegressor(LinearSVR(), transformer=QuantileTransformer(n_quantiles=9)),
            ValueError,
            "QuantileTransformer",
        ),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False), ValueError, "refit=False"),
    ],
)
def test_what_is_refused_by_name(model, error, message):
    X, y = blobs(60, classes=3)
    with pytest.raises(error, match=message):
        to_onnx(model.fit(X, y), X)
