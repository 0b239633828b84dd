"""LinearSVC and LinearSVR as scikit-learn's users meet them."""

import inspect
import pickle
import re
import threading
import time
import tracemalloc
from _thread import interrupt_main
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fuzzer.linear import FORMS, model_of, primal_of, problems_of
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, data_for, values
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualsvm import LinearSVC, LinearSVR, certify, l1_min_c, load, save

every_form = pytest.mark.parametrize("form", FORMS)


def fitted(form, rows=60, classes=3, **settings):
    model = model_of(form, **settings)
    X, y = data_for(model, rows, classes=classes)
    return model.fit(X, y), X, y


def peer_of(model, **settings):
    peer = getattr(svm, type(model).__name__)()
    shared = {name: getattr(model, name) for name in peer.get_params()}
    return peer.set_params(**shared | {"random_state": 0} | settings)


# One check fits ten rows of unscaled targets, on which that warning is right.
@pytest.mark.filterwarnings("ignore:LinearSVR penalises the intercept")
@parametrize_with_checks([LinearSVC(), LinearSVR()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [LinearSVC(probability=True)]
    + [model_of(form) for form in ("hinge", "l1", "crammer-singer", "squared tube")]
)
@pytest.mark.filterwarnings("ignore:LinearSVR penalises the intercept")
def test_scikit_learn_checks_of_the_other_forms(estimator, check):
    if getattr(estimator, "probability", False) and "weight_equivalence" in repr(check):
        pytest.skip("copies of a row can fall into different folds")
    if getattr(estimator, "probability", False) and "classifiers_train" in repr(check):
        pytest.skip("near the boundary, the most probable class can differ from predict's")
    check(estimator)


@pytest.mark.parametrize("ours", [LinearSVC, LinearSVR, l1_min_c])
def test_the_signature_extends_scikit_learns(ours):
    own, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(each).parameters.values()]
        for each in (ours, getattr(svm, ours.__name__))
    )
    assert own[: len(theirs)] == theirs


@every_form
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 3}])
@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_it_solves_scikit_learns_problem(form, classes, intercept):
    ours = model_of(form, C=0.3, **intercept)
    ours.set_params(**{"epsilon": 0.2} if "tube" in form else {"class_weight": {0: 3, 1: 0.5}})
    (X, y), weights = data_for(ours, 80, classes=classes), 0.5 + np.arange(80) % 3
    theirs = peer_of(ours, tol=1e-9, max_iter=50_000).fit(X, y, weights)
    ours.fit(X, y, weights)
    for name in "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4, strict=True)
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    assert type(ours.n_iter_) is int
    assert_allclose(values(ours.to_sklearn(), X), values(ours, X), atol=1e-12)
    assert_array_equal(ours.to_sklearn().predict(X).round(9), ours.predict(X).round(9))
    assert certify(theirs, X, y, weights).relative_gap < 1e-5


@every_form
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_certify_measures_how_far_a_model_is_from_the_optimum(form, classes):
    ours, X, y = fitted(form, classes=classes, C=5)
    theirs = peer_of(ours, tol=1e-4, max_iter=1).fit(X, y)
    if form == "crammer-singer":  # it ignores max_iter
        theirs.coef_ *= 1.2
    told, (rows, problems) = certify(theirs, X, y), problems_of(theirs, X, y, None)
    assert told.status == "suboptimal"
    assert told.primal == pytest.approx(sum(primal_of(theirs, rows, *each) for each in problems))
    assert told.dual == pytest.approx(ours.certificate_.primal, rel=2e-6)
    for model in ours, pickle.loads(pickle.dumps(ours)):
        again = certify(model, X, y)
        assert (again.status, again.primal) == ("optimal", pytest.approx(ours.certificate_.primal))
    assert certify(ours, X, y[::-1]).status == "suboptimal"
    with pytest.raises(ValueError, match="fitted on"):
        certify(theirs, X[:, 1:], y)


@every_form
def test_diagnose_gives_multipliers_that_rebuild_w(form):
    model = model_of(form, C=0.5, **{"epsilon": 0.3} if "tube" in form else {})
    (X, y), weights = data_for(model, 50), 1.0 + np.arange(50) % 2
    table = model.fit(X, y, weights).diagnose(X, y)
    signed = table.alpha * (1 if "tube" in form else 2 * y - 1)
    pull = (signed @ X) * (2 if form == "crammer-singer" else 1)
    expected = np.where(model.coef_, np.sign(model.coef_), pull) if form == "l1" else model.coef_
    assert_allclose(pull, np.ravel(expected), atol=1e-7)
    assert set(table.position[table.bound == "zero"]) == {"beyond"}
    assert (table.slack[table.position == "misclassified"] > ("tube" not in form)).all()
    if not model._form.is_squared:
        assert set(table.position[table.bound == "free"]) == {"on"}
        assert_allclose(table.alpha.abs() + table.slack_multiplier, 0.5 * weights)
    stored = pickle.loads(pickle.dumps(model))
    assert_allclose(stored.diagnose(X, y, weights).alpha, table.alpha, atol=0.02)
    for wrong in (X, y), (X[::-1], y, weights), (X[1:], y[1:]):
        with pytest.raises(ValueError, match="fitted on"):
            stored.diagnose(*wrong)


@pytest.mark.parametrize(("form", "count"), [("hinge", 3), ("crammer-singer", 1)])
def test_tables_have_a_part_for_each_problem(form, count):
    model, X, y = fitted(form)
    table, history, parts = model.diagnose(X, y), model.history_, model.certificate_.parts
    assert (len(table), len(parts), "class" in table) == (60 * count, count, count > 1)
    last = history.groupby(history.get("class", 0 * history.steps)).last()
    assert_allclose(last[["primal", "dual"]], [(part.primal, part.dual) for part in parts])
    assert last.steps.max() == model.n_iter_
    loss = model.C * table.slack.sum()
    penalty = (np.square(model.coef_).sum() + np.square(model.intercept_).sum()) / 2
    assert penalty + loss == pytest.approx(model.certificate_.primal)


@every_form
def test_a_stored_model_is_the_same_and_does_not_grow_with_the_rows(form, tmp_path):
    model = model_of(form, **{} if "tube" in form else {"probability": True})
    X, y = data_for(model, 6000, classes=3)
    X = pd.DataFrame(X, columns=list("abcd"))
    save(model.fit(X, y if "tube" in form else np.array(list("xyz"))[y]), tmp_path / "model")
    assert max((tmp_path / "model").stat().st_size, len(pickle.dumps(model))) < 8 * len(X)
    loaded = load(tmp_path / "model")
    assert (loaded.get_params(), loaded.certificate_) == (model.get_params(), model.certificate_)
    assert list(loaded.feature_names_in_) == list("abcd")
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    for method in "predict", "decision_function", "predict_proba":
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


def test_sparsify_and_a_programs_own_coefficients(tmp_path):
    model, X, _ = fitted("l1", C=0.05)
    before = model.decision_function(X)
    save(model.sparsify(), tmp_path / "model")
    for each in model, load(tmp_path / "model"):
        assert 0 < each.coef_.nnz < 12
        assert_allclose(each.decision_function(sp.csr_array(X)), before)
        assert_allclose(each.densify().decision_function(X), before)
    model.coef_, model.intercept_ = np.eye(3, 4), np.zeros(3)
    assert_array_equal(model.predict(X), X[:, :3].argmax(axis=1))


@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_are_as_good_as_the_wrappers(classes):
    X, y = blobs(4400, classes, features=150, apart=2.5)
    ours = LinearSVC(C=0.02, probability=True).fit(X[:400], y[:400])
    wrapped = CalibratedClassifierCV(LinearSVC(C=0.02), ensemble=False).fit(X[:400], y[:400])
    found = ours.predict_proba(X[400:])
    assert log_loss(y[400:], found) < 1.03 * log_loss(y[400:], wrapped.predict_proba(X[400:]))
    assert found.max(axis=1).mean() == pytest.approx(np.mean(found.argmax(1) == y[400:]), abs=0.06)
    assert_allclose(np.exp(ours.predict_log_proba(X[400:])).sum(axis=1), 1)
    plain = LinearSVC(C=0.02).fit(X[:400], y[:400])
    assert_array_equal(plain.coef_, ours.coef_)
    assert not hasattr(plain, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        plain.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_of_noise_are_not_confident(classes):
    X, y = blobs(120, classes, features=140, apart=0)
    model = LinearSVC(probability=True).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(X).max(axis=1).mean() < 1 / classes + 0.2


def test_selectors_and_wrappers():
    X, y = blobs(200, 3, features=8, apart=3)
    for selector in (
        SelectFromModel(LinearSVC("l1", C=0.01)),
        RFE(LinearSVC(), n_features_to_select=3),
    ):
        assert list(selector.fit(X, y).get_support(indices=True)) == [0, 1, 2]
    assert RFE(LinearSVR(), n_features_to_select=1).fit(X, X[:, 5]).support_[5]
    labels = (X[:, :4] > 0.5).astype(int)
    assert OneVsRestClassifier(LinearSVC(C=100)).fit(X, labels).score(X, labels) > 0.98


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 10}])
def test_l1_min_c_is_where_the_first_weight_enters(classes, intercept):
    X, y = blobs(61, classes)
    least = l1_min_c(sp.csc_matrix(X), y, **intercept)
    for loss in "squared_hinge", "log":
        expected = svm.l1_min_c(X, y, loss=loss, **intercept)
        assert l1_min_c(X, y, loss=loss, **intercept) == pytest.approx(expected)
    for factor in 0.999, 1.001:
        model = LinearSVC("l1", C=factor * least, **intercept).fit(X, y)
        assert (model.coef_.any() or np.any(model.intercept_)) == (factor > 1)
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0.0], [0.0]], [0, 1])


@every_form
def test_limits_stop_a_fit_and_a_warm_start_goes_on(form):
    cold, X, y = fitted(form, rows=700, C=3, **{"epsilon": 0.5} if "tube" in form else {})
    for limit in {"max_iter": 0}, {"max_iter": 1}, {"max_time": 1e-9}:
        with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
            short = clone(cold).set_params(warm_start=True, **limit, tol=1e-9).fit(X, y)
        assert short.certificate_.status in limit
        assert (
            short.certificate_.dual <= cold.certificate_.primal <= short.certificate_.primal * 1.01
        )
        short.set_params(max_iter=1000, max_time=None, tol=1e-4).fit(X, y)
        assert short.certificate_.primal == pytest.approx(cold.certificate_.primal, rel=1e-4)
    assert short.fit(X, y).n_iter_ == 0
    for rows, targets in (X[:600], y[:600]), (X[:, :2], y), (X, y.round() % 2):
        assert short.fit(rows, targets).certificate_.status == "optimal"


def test_verbose_shows_a_bar(capsys):
    fitted("hinge", verbose=1)
    shown = capsys.readouterr()
    assert "100%" in shown.err and not shown.out


def test_ctrl_c_leaves_the_last_model(ctrl_c):
    model, X, _ = fitted("hinge")
    before, wide = model.decision_function(X), blobs(3000, 60, features=300, apart=0)
    (timer := threading.Timer(0.2, interrupt_main)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(C=1e4, tol=1e-10).fit(*wide)
        time.sleep(1)
    timer.join()
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("density", [0.2, 1.0])
@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray, sp.csr_array])
def test_every_form_of_x_takes_one_copy_at_most(form, density):
    X, y = blobs(12_000, features=100)
    X = (X * (np.random.default_rng(0).random(X.shape) < density)).astype(np.float32).astype(float)
    given, expected = form(X), LinearSVC(tol=1e-10).fit(X, y).coef_
    tracemalloc.start()
    model = LinearSVC(tol=1e-10, n_jobs=1).fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.coef_, expected, atol=1e-5)
    assert peak < X.nbytes * min(1, 1.5 * density) + 5e6


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"penalty": "l1", "loss": "hinge"}, {}, "combination of penalty='l1' and loss='hinge'"),
        ({"C": np.inf}, {}, "'C' parameter"),
        ({"n_jobs": "all"}, {}, "'n_jobs' parameter"),
        ({"class_weight": {7: 1}}, {}, "class_weight names"),
        ({}, {"X": [[np.nan], [1]]}, "NaN"),
        ({}, {"X": [[1e200], [1]]}, "Scale the features"),
        ({}, {"y": [1, 1]}, "greater than one"),
        ({}, {"y": [0.5, 1]}, "continuous"),
        ({}, {"y": [0, 1, 1]}, "one label for each row"),
        ({}, {"sample_weight": [1, -1]}, "negative at row 1"),
    ],
)
def test_bad_input(settings, data, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**settings).fit(**{"X": [[0], [1]], "y": [0, 1]} | data)


def test_the_manuals_programs_run():
    page, names = (Path(__file__).parents[2] / "docs" / "linear.md").read_text("utf-8"), {}
    for program in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(program, names)
