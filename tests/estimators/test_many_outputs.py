"""A matrix as y, against scikit-learn's wrappers, which fit each column alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, values
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualsvm
from dualsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, certify, model_selection
from dualsvm._linear import methods

MODELS = [
    SVC(C=3),
    SVC(kernel="linear", class_weight="balanced"),
    SVR(C=3),
    SVR(kernel="linear", quantile=0.8),
    NuSVR(nu=0.3),
    LinearSVC(class_weight={1: 3}),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(epsilon=0.1),
    LinearSVR(loss="squared_epsilon_insensitive"),
]
ONE_OF_EACH = [SVC(probability=True), NuSVR(), LinearSVC(probability=True), LinearSVR()]


def outputs_for(model, n_rows=80, n_outputs=4, n_features=5):
    """Rows, and noisy linear targets or the labels that they give."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    Y = X @ random.normal(size=(n_features, n_outputs)) / np.sqrt(n_features)
    Y += 0.3 * random.normal(size=Y.shape)
    return X, (Y > 0.4).astype(int) if is_classifier(model) else Y


def with_constants(Y):
    return np.column_stack([np.zeros(len(Y), int), Y[:, 0], np.ones(len(Y), int), Y[:, 1]])


def wrapped(model):
    return (OneVsRestClassifier if is_classifier(model) else MultiOutputRegressor)(model)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_each_column_is_fitted_and_certified_as_if_it_were_alone(model, form):
    X, Y = outputs_for(model)
    weights = np.random.default_rng(1).integers(0, 3, len(X))
    together = clone(model).fit(form(X), form(Y), weights)
    audit = certify(together, form(X), form(Y), weights)
    assert together.certificate_.status == audit.status == "optimal"
    assert set(together.history_["output"]) == set(range(Y.shape[1]))
    for column, y in enumerate(Y.T):
        alone = clone(model).fit(X, y, weights)
        own = together.estimators_[column]
        assert_allclose(values(together, X)[:, column], values(alone, X), atol=1e-5)
        assert_allclose(values(own, X), values(alone, X), atol=1e-5)
        for certificate in together.certificate_, audit:
            assert certificate.parts[column].dual == pytest.approx(alone.certificate_.dual)
    assert_allclose(own.diagnose(X, y)["slack"], alone.diagnose(X, y)["slack"], atol=1e-5)


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "LinearSVC"])
def test_predictions_are_those_of_scikit_learn(name):
    model = getattr(dualsvm, name)(tol=1e-7)
    X, Y = outputs_for(model, n_rows=700, n_outputs=11, n_features=24)
    train = slice(600)
    peer = wrapped(getattr(sklearn.svm, name)(tol=1e-7)).fit(X[train], Y[train])
    model.fit(X[train], Y[train])
    assert_allclose(values(model, X), values(peer, X), atol=2e-3)
    assert model.score(X, Y) == pytest.approx(peer.score(X, Y), abs=2e-3)
    if name in ("SVC", "SVR"):
        assert_certified(model.estimators_[-1], X[train], Y[train, -1])
        assert len(set(model.support_)) == len(model.support_)
        assert model.dual_coef_.shape == (11, len(model.support_))


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(class_weight="balanced"),
        LinearSVC(loss="hinge"),
        LinearSVR(epsilon=0.1),
        LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1),
    ],
    ids=repr,
)
def test_the_lanes_alone_solve_every_column(model, monkeypatch):
    random = np.random.default_rng(0)
    X = sp.random_array((600, 3000), density=0.005, rng=random, format="csr") / 2
    Y = X @ random.normal(size=(3000, 19))
    Y = (Y > 0.5).astype(int) if is_classifier(model) else Y
    expected = values(wrapped(model).fit(X, Y), X)
    monkeypatch.setattr(methods, "_solve_alone", lambda *_: pytest.fail("A lane gave up."))
    together = clone(model).fit(X, Y)
    assert together.certificate_.status == "optimal"
    assert_allclose(values(together, X), expected, atol=0.05)
    assert together.set_params(warm_start=True).fit(X, Y).n_iter_ == 0


def test_an_outlying_target_spoils_no_column():
    X, Y = outputs_for(LinearSVR(), n_rows=600)
    Y[0, 1] = 1e12
    model = LinearSVR().fit(X, Y)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.predict(X), wrapped(LinearSVR()).fit(X, Y).predict(X), atol=0.02)


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel="linear"), LinearSVC(), LinearSVC(fit_intercept=False)],
    ids=repr,
)
@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 1], [0, 2]])
def test_a_label_that_is_never_or_always_present_is_a_constant(model, columns, tmp_path):
    X, Y = outputs_for(model)
    X = sp.csr_array(X)
    Y = with_constants(Y)[:, columns]
    is_constant = np.ptp(Y, axis=0) == 0
    model = clone(model).set_params(probability=True, warm_start=True).fit(X, Y).fit(X, Y)
    dualsvm.save(model, tmp_path / "model.dsvm")
    loaded = dualsvm.load(tmp_path / "model.dsvm")
    for method in loaded.predict, loaded.predict_proba:
        assert_array_equal(method(100 * X)[:, is_constant], Y[:, is_constant])
    assert model.certificate_.status == certify(loaded, X, Y).status == "optimal"
    for column, estimator in enumerate(loaded.estimators_):
        assert_array_equal(estimator.predict(X), model.predict(X)[:, column])
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, X, 1 - Y)


def test_rows_without_weight_do_not_make_a_label_vary():
    X, Y = outputs_for(SVC())
    assert not SVC().fit(X, Y, sample_weight=1 - Y[:, 0]).predict(X)[:, 0].any()


def test_the_probabilities_of_svc_are_those_of_each_label_alone():
    model = SVC(probability=True, random_state=3)
    X, Y = outputs_for(model, n_rows=150)
    Y[:, 3] = np.arange(len(Y)) < 3
    expected = np.column_stack([clone(model).fit(X, y).predict_proba(X)[:, 1] for y in Y.T])
    model.fit(X, Y)
    assert_allclose(model.predict_proba(X), expected, atol=2e-3)
    assert_allclose(model.estimators_[1].predict_proba(X)[:, 1], expected[:, 1], atol=2e-3)


def test_the_probabilities_of_linear_svc_are_as_good_as_those_of_each_label_alone():
    model = LinearSVC(probability=True)
    X, Y = outputs_for(model, n_rows=1200)
    found = clone(model).fit(X[:400], Y[:400]).predict_proba(X[400:])
    for column, y in enumerate(Y.T):
        alone = clone(model).fit(X[:400], y[:400]).predict_proba(X[400:])
        assert log_loss(y[400:], found[:, column]) < 1.03 * log_loss(y[400:], alone)


@pytest.mark.parametrize("model", ONE_OF_EACH, ids=repr)
def test_every_way_to_ship_gives_the_same_answers(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, Y = outputs_for(model)
    Y = with_constants(Y) if is_classifier(model) else Y
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, Y)
    path = tmp_path / "model.dsvm"
    dualsvm.save(pipeline, path)
    copies = [
        dualsvm.load(path),
        dualsvm.load_predictor(path),
        pickle.loads(pickle.dumps(pipeline)),
    ]
    session = onnxruntime.InferenceSession(dualsvm.to_onnx(pipeline, X).SerializeToString())
    from_graph = session.run(None, {session.get_inputs()[0].name: X})
    names = ["predict", "predict_proba", "decision_function"][: 3 if is_classifier(model) else 1]
    for name, in_graph in zip(names, from_graph, strict=True):
        expected = getattr(pipeline, name)(X)
        assert expected.shape == Y.shape
        for found in in_graph, *(getattr(copy, name)(X) for copy in copies):
            assert_allclose(found, expected, atol=1e-10)
    assert copies[0][-1].certificate_ == pipeline[-1].certificate_


@pytest.mark.parametrize("model", ONE_OF_EACH, ids=repr)
def test_what_needs_one_output_refuses_and_names_the_way(model, tmp_path):
    X, Y = outputs_for(model)
    model = clone(model).fit(X, Y)
    calls = [
        lambda each: each.diagnose(X, Y[:, 0]),
        lambda each: each.shapley_values(X[:2], X[:5]),
        lambda each: each.to_sklearn(),
    ]
    if hasattr(model, "kernel"):
        calls.append(lambda each: each.explain(X[:2]))
        calls.append(lambda each: dualsvm.compress(each, 5, X))
        calls.append(lambda each: dualsvm.save_libsvm_model(each, tmp_path / "model"))
    for call in calls:
        with pytest.raises(ValueError, match=r"4 columns of y.*estimators_\[j\]"):
            call(model)
        call(model.estimators_[0])


@pytest.mark.parametrize("model", ONE_OF_EACH, ids=repr)
def test_a_single_column_is_still_a_vector(model):
    X, Y = outputs_for(model)
    model = clone(model).set_params(warm_start=True).fit(X, pd.DataFrame(Y))
    assert model.predict(X).shape == Y.shape
    with pytest.warns(DataConversionWarning):
        model.fit(X, Y[:, :1])
    assert model.predict(X).shape == (len(X),)
    assert not hasattr(model, "estimators_")
    assert model.fit(X, Y.tolist()).predict(X).shape == Y.shape


@pytest.mark.parametrize("model", [SVC(), SVR()], ids=repr)
def test_a_stopped_fit_resumes_from_its_checkpoint(model, tmp_path):
    X, Y = outputs_for(model)
    model = clone(model).set_params(checkpoint=tmp_path / "progress", max_iter=10)
    with pytest.warns(ConvergenceWarning):
        stopped = clone(model).fit(X, Y).certificate_.dual
    with pytest.warns(ConvergenceWarning):
        assert model.set_params(max_iter=0).fit(X, Y).certificate_.dual == pytest.approx(stopped)


@pytest.mark.parametrize("model", [SVC(), LinearSVR()], ids=repr)
def test_model_selection_takes_many_outputs(model):
    X, Y = outputs_for(model)
    expected = cross_val_score(wrapped(model), X, Y, cv=3)
    assert_allclose(model_selection.cross_val_score(model, X, Y, cv=3), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (SVC(), lambda Y: 2 * Y - 1, "only 0 and 1"),
        (LinearSVC(), lambda Y: sp.csr_array(2 * Y), "only 0 and 1"),
        (SVC(), lambda Y: np.where(Y, "yes", "no"), "only 0 and 1"),
        (SVC(), lambda Y: pd.DataFrame(Y, dtype="Int64").shift(), "only 0 and 1"),
        (SVC(), lambda Y: Y[1:], "inconsistent numbers of samples"),
        (SVC(class_weight={0: 1, 1: 1, 2: 5}), np.asarray, "0 .* absent"),
        (LinearSVC(class_weight={0: 0}), np.asarray, "positive weights"),
        (SVC(kernel="linear", C=np.inf), with_constants, "column [13] of y"),
        (SVR(), lambda Y: np.where(Y > 0, np.nan, Y), "y contains NaN"),
        (LinearSVR(), lambda Y: Y[1:], "inconsistent numbers of samples"),
        (NuSVC(), np.asarray, "1d array.* Only SVC"),
        (dualsvm.SVCCV(), np.asarray, "use dualsvm.model_selection.GridSearchCV"),
        (dualsvm.SVRCV(), np.asarray, "use dualsvm.model_selection.GridSearchCV"),
    ],
)
def test_bad_input_is_refused(model, change, message):
    X, Y = outputs_for(model, n_rows=200)
    with pytest.raises(ValueError, match=message):
        model.fit(X, change(Y))
