import numpy as np
import pandas as pd
import pytest
from explaining_helpers import EIGHT, EIGHT_LABELS, NINE, NINE_LABELS, blobs, data_for
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._runtime import chunks

ALLOWED = {"zero": {"beyond", "on"}, "free": {"on"}, "upper": {"on", "inside", "misclassified"}}


def assert_kkt(table):
    for bound, positions in table.groupby("bound")["position"]:
        assert set(positions) <= ALLOWED[bound], bound


def test_the_nine_points_lie_on_the_margin_with_alpha_at_c():
    table = SVC(kernel="linear", C=2).fit(NINE, NINE_LABELS).diagnose(NINE, NINE_LABELS)
    expected = {
        "row": range(9),
        "alpha": [2.0, 2, 0, 0, 2, 0, 0, 0, 2],
        "slack_multiplier": [0.0, 0, 2, 2, 0, 2, 2, 2, 0],
        "functional_margin": [1, 1, 4, 4, 1, 2, 2, 3, -2.5],
        "slack": [0] * 8 + [3.5],
        "bound": ["upper", "upper", "zero", "zero", "upper", "zero", "zero", "zero", "upper"],
        "position": ["on", "on", "beyond", "beyond", "on", *["beyond"] * 3, "misclassified"],
    }
    assert_frame_equal(table, pd.DataFrame(expected), atol=1e-12)


def test_a_hard_margin_has_no_upper_bound():
    table = SVC(kernel="linear", C=np.inf).fit(EIGHT, EIGHT_LABELS).diagnose(EIGHT, EIGHT_LABELS)
    assert table.query("bound == 'free'")["row"].tolist() == [0, 1, 4]
    assert np.isposinf(table["slack_multiplier"]).all()


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("n_rows", [60, 700])
def test_every_row_meets_its_kkt_condition(kind, kernel, n_rows):
    model = kind(kernel=kernel, coef0=1, degree=2)
    X, y = data_for(model, n_rows=n_rows)
    X = X + 2  # about the origin, a linear one-class model has w = 0
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    table = model.fit(X, y, sample_weight=weights).diagnose(X, y)
    assert_kkt(table)
    assert {"zero", "upper"} <= set(table["bound"])
    assert_array_equal(table["alpha"], model.alpha_)
    per_weight = (table["alpha"].abs() + table["slack_multiplier"]) / weights
    assert_allclose(per_weight, per_weight[0])


@pytest.mark.parametrize("model", [SVC(C=3), NuSVC(), SVR(C=3), NuSVR(C=3), OneClassSVM(), SVDD()])
def test_the_slacks_add_up_to_the_primal_that_the_docs_give(model):
    (X, y), weights = data_for(model), 1 + np.arange(60) % 3
    table = model.fit(X, y, sample_weight=weights).diagnose(X, y)
    bounds = table["alpha"].abs() + table["slack_multiplier"]
    primal, mass = model.margin_**-2 / 2 + bounds @ table["slack"], 0.5 * bounds.sum()
    if isinstance(model, NuSVC):
        primal -= mass
    elif isinstance(model, NuSVR):
        primal += mass * (table["functional_margin"] + np.abs(y - model.predict(X)))[0]
    elif isinstance(model, OneClassSVM):
        primal += mass * model.intercept_[0]
    elif isinstance(model, SVDD):
        primal = -model.offset_[0] + weights @ table["slack"] / (0.5 * weights.sum())
    assert primal == pytest.approx(model.certificate_.primal, rel=1e-10)


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_outliers_are_the_misclassified_rows(kind):
    X = blobs()[0]
    model = kind(nu=0.3).fit(X)
    table = model.diagnose(X)
    assert_array_equal(table["position"] == "misclassified", model.predict(X) == -1)
    assert_allclose(table["functional_margin"], model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(("scale", "level"), [(1, 1e9), (1e-9, 0), (1e9, 0)])
def test_positions_in_regression_do_not_depend_on_the_targets_units(scale, level):
    X, y = data_for(SVR())
    expected = SVR().fit(X, y).diagnose(X, y)["position"]
    y = y * scale + level
    model = SVR(C=scale, epsilon=0.1 * scale).fit(X, y)
    assert model.diagnose(X, y)["position"].tolist() == expected.tolist()


@pytest.mark.parametrize("kind", [SVC, SVR, SVDD])
def test_positions_in_a_linear_model_do_not_depend_on_the_origin(kind):
    X, y = data_for(kind())
    near, far = (kind(kernel="linear").fit(rows, y).diagnose(rows, y) for rows in (X, X + 1e6))
    assert far["position"].tolist() == near["position"].tolist()


def test_misclassified_agrees_with_predict_on_the_boundary_itself():
    X, y = np.zeros((4, 1)), np.array([0, 0, 1, 1])
    model = SVC(kernel="linear").fit(X, y)
    assert_array_equal(model.diagnose(X, y)["position"] == "misclassified", model.predict(X) != y)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_each_pair_is_diagnosed_as_its_own_binary_fit(kind, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 100)
    X, y = blobs(4)
    y, weights = np.array(list("dcba"))[y], {"a": 1.5, "b": 1, "c": 0.8, "d": 1}
    table = kind(gamma=1, class_weight=weights).fit(X, y).diagnose(X, y)
    assert len(table) == 3 * len(X)
    for pair, part in table.groupby("pair"):
        rows = np.flatnonzero(np.isin(y, pair))
        alone = kind(gamma=1, class_weight={label: weights[label] for label in pair})
        expected = alone.fit(X[rows], y[rows]).diagnose(X[rows], y[rows]).assign(row=rows)
        assert_frame_equal(part.drop(columns="pair").reset_index(drop=True), expected, atol=1e-8)


@pytest.mark.parametrize(
    "labels",
    [
        lambda y: y.astype(bool),
        lambda y: y.astype(float).tolist(),
        lambda y: pd.Series(y, index=np.arange(60)[::-1]).map({0: "no", 1: "yes"}),
        lambda y: pd.Categorical.from_codes(y, ["no", "yes"]),
        lambda y: pd.array(y, dtype="Int64"),
    ],
)
def test_the_type_of_the_labels_changes_nothing(labels):
    X, y = blobs()
    expected = SVC().fit(X, y).diagnose(X, y)
    assert_frame_equal(SVC().fit(X, labels(y)).diagnose(X, labels(y)), expected)


def test_rows_without_weight_have_no_multipliers_and_classes_without_weight_no_rows():
    X, y = blobs(3)
    weights = (y != 1) * (np.arange(60) >= 10)
    table = SVC().fit(X, y, sample_weight=weights).diagnose(X, y)
    assert_array_equal(table["row"], np.flatnonzero(y != 1))
    assert not table.query("row < 10")[["alpha", "slack_multiplier"]].to_numpy().any()
    assert_kkt(table.query("row >= 10"))


def test_an_unfinished_fit_shows_the_rows_that_break_their_conditions():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=3).fit(X, y)
    assert "inside" in set(model.diagnose(X, y).query("bound == 'zero'")["position"])


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_other_data_are_refused(kind):
    X, y = data_for(kind())
    X[:, 1] *= 1e7  # must not hide a change in the small column
    model = kind().fit(X, y)
    for rows in X[:-1], X[::-1], X + np.array([0.5, 0]):
        with pytest.raises(ValueError, match="X must be the 60 rows"):
            model.diagnose(rows, y)
    for labels in None, y[:-1], y[::-1], np.full(60, "text"):
        with pytest.raises(ValueError, match="y must be the"):
            model.diagnose(X, labels)
