"""SVCCV and SVRCV against GridSearchCV."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics import check_scoring, f1_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualsvm import SVC, SVCCV, SVR, SVRCV, load, save

CS, GAMMAS = [10, 0.1, 1], [0.05, 0.8]


def assert_same_search(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("param", "rank")):
            assert list(ours.cv_results_[key]) == list(expected)
        elif key.endswith("test_score"):
            assert_allclose(ours.cv_results_[key], expected, atol=1e-5)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    assert ours.n_splits_ == theirs.n_splits_


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        (None, 3),
        ("balanced_accuracy", 3),
        ("roc_auc", 2),
        ("top_k_accuracy", 4),
        (make_scorer(f1_score, pos_label="a", zero_division=0), 2),
        (lambda model, X, y: model.score(X, y) - len(model.support_) / 100, 2),
    ],
)
def test_classification_as_libsvm_in_a_grid_search(scoring, n_classes, blobs):
    X, y = blobs(120, n_classes)
    y = np.array(list("abcd"))[y]
    ours = SVCCV(Cs=CS, gammas=GAMMAS, cv=3, scoring=scoring).fit(X, y)
    grid = {"C": CS, "gamma": GAMMAS}
    theirs = GridSearchCV(svm.SVC(tol=1e-9), grid, cv=3, scoring=scoring).fit(X, y)
    assert_same_search(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
def test_regression_with_weights_and_groups(scoring, wave):
    X, y = wave(100)
    extra = {"sample_weight": 1 + np.arange(100) % 3, "groups": np.arange(100) % 7}
    options = {"cv": GroupKFold(3), "scoring": scoring}
    ours = SVRCV(Cs=CS, gammas=GAMMAS, epsilon=0.3, **options).fit(X, y, **extra)
    theirs = GridSearchCV(svm.SVR(epsilon=0.3, tol=1e-9), {"C": CS, "gamma": GAMMAS}, **options)
    assert_same_search(ours, theirs.fit(X, y, **extra))
    assert type(ours.best_estimator_) is SVR
    assert_allclose(ours.best_estimator_.predict(X), theirs.predict(X), atol=1e-4)


def test_settings_that_depend_on_the_fold(blobs):
    X, y = blobs(120, 3)
    weights, gammas = np.arange(120) % 4, ["scale", "auto", 0.5]
    ours = SVCCV(Cs=CS, gammas=gammas, class_weight="balanced").fit(X, y, weights)
    theirs = GridSearchCV(SVC(class_weight="balanced"), {"C": CS, "gamma": gammas})
    assert_same_search(ours, theirs.fit(X, y, sample_weight=weights))


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_kernels_without_gamma_search_c_alone(kernel, scoring, blobs):
    X, y = blobs(80)
    X = rbf_kernel(X) if kernel == "precomputed" else X
    ours = SVCCV(Cs=CS, kernel=kernel, scoring=scoring).fit(X, y)
    assert_same_search(ours, GridSearchCV(svm.SVC(kernel=kernel, tol=1e-9), {"C": CS}).fit(X, y))


def test_scoring_probabilities(blobs):
    X, y = blobs(80)
    options = {"cv": 3, "scoring": "neg_log_loss"}
    ours = SVCCV(Cs=CS, gammas=[0.1], probability=True, **options).fit(X, y)
    theirs = GridSearchCV(SVC(probability=True), {"C": CS, "gamma": [0.1]}, **options).fit(X, y)
    assert_same_search(ours, theirs)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    with pytest.raises(ValueError, match="probability=True"):
        SVCCV(**options).fit(X, y)


def test_the_search_is_the_refitted_model(blobs):
    X, y = blobs(80, 3)
    X = pd.DataFrame(X, columns=list("wxyz"))
    search = pickle.loads(pickle.dumps(SVCCV(Cs=CS, gammas=GAMMAS).fit(X, y)))
    alone = SVC(**search.best_params_).fit(X, y)
    assert search.best_estimator_.get_params() == alone.get_params()
    assert search.certificate_ == alone.certificate_
    pd.testing.assert_frame_equal(search.explain(X[:2]), alone.explain(X[:2]))
    assert_array_equal(search.best_estimator_.predict(X), alone.predict(X))
    assert search.best_params_["C"] == search.to_sklearn().C
    assert len(pd.DataFrame(search.cv_results_)) == 6


def test_default_grids_follow_the_units_of_the_data(wave):
    X, y = wave(60)
    plain, scaled = SVRCV().fit(X, y), SVRCV().fit(X * 10, y * 1000)
    assert len(plain.cv_results_["params"]) == 42
    assert scaled.best_params_["C"] == pytest.approx(plain.best_params_["C"] * 1000)
    assert scaled.best_params_["gamma"] == pytest.approx(plain.best_params_["gamma"] / 100)
    assert scaled.best_score_ == pytest.approx(plain.best_score_)
    assert plain.best_score_ > 0.6


def test_a_sigmoid_kernel_on_bootstrap_splits_matches_separate_fits():
    X, y = make_classification(150, flip_y=0.1, random_state=0)
    draws = np.random.default_rng(0).integers(150, size=(3, 150))
    splits = [(draw, np.setdiff1d(np.arange(150), draw)) for draw in draws]
    ours = SVCCV(kernel="sigmoid", Cs=[1, 30], gammas=GAMMAS, cv=splits).fit(X, y)
    theirs = GridSearchCV(SVC(kernel="sigmoid"), {"C": [1, 30], "gamma": GAMMAS}, cv=splits)
    assert_same_search(ours, theirs.fit(X, y))


def test_a_failed_score_is_nan_and_ranks_last(blobs):
    def fussy(model, X, y):
        if model.C == 10:
            raise ValueError("too large")
        return -model.C

    with pytest.warns(UserWarning, match=r"(?s)set to nan.*too large"):
        search = SVCCV(Cs=CS, kernel="linear", scoring=fussy).fit(*blobs(40))
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 2]


def test_a_scorer_without_weights_is_pointed_out(blobs):
    scoring = make_scorer(lambda y, predicted: np.mean(y == predicted))
    with pytest.warns(UserWarning, match="scores are not"):
        SVCCV(Cs=1, gammas=1, scoring=scoring).fit(*blobs(40), sample_weight=np.arange(40))


def test_a_models_own_score_is_weighted_and_a_fold_may_lack_a_weighted_class(blobs):
    X, y = blobs(60, 3)
    y[0] = 3
    options = {"Cs": CS, "gammas": [0.3], "cv": KFold(3), "class_weight": {3: 5}}
    separate, shared = (
        SVCCV(scoring=scoring, **options).fit(X, y, 1 + np.arange(60) % 3)
        for scoring in (check_scoring(SVC()), None)
    )
    assert_same_search(separate, shared)


def test_a_split_that_gives_no_model_is_named(blobs):
    X, y = blobs(40)
    splits = [(np.arange(30), np.arange(30, 40)), (y == 0, y == 1)]
    with pytest.raises(ValueError, match=r"(?s)got 1 class.*split 1"):
        SVCCV(Cs=1, gammas=1, cv=splits, scoring=check_scoring(SVC())).fit(X, y)


@pytest.mark.parametrize("result", [None, {"accuracy": 1.0}])
def test_a_score_must_be_one_number(result, blobs):
    with pytest.raises((TypeError, ValueError), match=r"must return (a|one) number"):
        SVCCV(Cs=1, gammas=1, scoring=lambda model, X, y: result).fit(*blobs(40))


def test_the_export_follows_settings_made_after_the_search(blobs):
    X, y = blobs(60, 4)
    search = SVCCV(Cs=1, gammas=1).fit(X, y).set_params(decision_function_shape="ovo")
    assert_allclose(search.to_sklearn().decision_function(X), search.decision_function(X))


def test_verbose_shows_progress(blobs, capsys):
    SVCCV(Cs=2, gammas=2, verbose=True).fit(*blobs(40))
    assert "SVCCV" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "Cs must be"),
        ({"Cs": [1, 0]}, "Cs must be"),
        ({"Cs": [np.inf]}, "Cs must be"),
        ({"Cs": [[1, 2]]}, "Cs must be"),
        ({"Cs": np.array(3.0)}, "Cs must be"),
        ({"Cs": 0.5}, "'Cs' parameter"),
        ({"gammas": ["wide"]}, "gammas must be"),
        ({"gammas": [np.nan]}, "gammas must be"),
        ({"scoring": ["accuracy", "f1"]}, "'scoring' parameter"),
        ({"cv": KFold(50)}, "n_splits=50"),
        ({"cv": GroupKFold(2)}, "^The 'groups'"),
        ({"cv": np.arange(30) % 3}, "PredefinedSplit"),
        ({"cv": [(1, 2)]}, "pairs of training and held-out"),
        ({"cv": [(np.arange(20),)]}, "pairs of training and held-out"),
    ],
)
def test_bad_settings(options, message, blobs):
    with pytest.raises(ValueError, match=message):
        SVCCV(**options).fit(*blobs(30))


@pytest.mark.filterwarnings("ignore:The least populated class")
@parametrize_with_checks([SVCCV(Cs=[1, 10], gammas=1), SVRCV(Cs=[1, 10], gammas=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_epsilons_are_searched_as_a_grid_search_does(scoring, wave, tmp_path):
    X, y = wave(70)
    grid = {"C": [5, 0.5], "epsilon": [0.6, 0.0, 0.2], "gamma": GAMMAS}
    ours = SVRCV(Cs=grid["C"], gammas=GAMMAS, epsilons=grid["epsilon"], cv=3, scoring=scoring)
    theirs = GridSearchCV(svm.SVR(tol=1e-9), grid, cv=3, scoring=scoring).fit(X, y)
    assert_same_search(ours.fit(X, y), theirs)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    save(ours.set_params(scoring=None), tmp_path / "model")
    assert_same_search(loaded := load(tmp_path / "model"), theirs)
    assert loaded.best_estimator_.epsilon == theirs.best_params_["epsilon"]


@pytest.mark.parametrize("epsilons", [[], [-1], [np.inf], 3])
def test_faulty_epsilons_are_refused(epsilons, wave):
    with pytest.raises(ValueError, match="epsilons"):
        SVRCV(epsilons=epsilons).fit(*wave(20))
