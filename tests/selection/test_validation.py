"""The functions of model_selection against scikit-learn's, and nested validation."""

import doctest
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from devices import open_device
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.datasets import make_multilabel_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dualsvm import SVC, SVR, LinearSVC, NuSVC, OneClassSVM
from dualsvm import model_selection as ours
from dualsvm._runtime.threads import ThreadPool
from dualsvm.model_selection._permutations import _Permutations

TOL = 1e-9
SCALED = make_pipeline(StandardScaler(), SVC(tol=TOL))
GRID = {"svc__C": [0.1, 10], "svc__gamma": [0.03, 1]}
SHUFFLED = theirs.KFold(3, shuffle=True, random_state=0)


def assert_same_results(found, expected):
    assert list(found) == list(expected)
    for key in expected:
        if key.startswith(("test", "train")):
            assert_allclose(found[key], expected[key], atol=1e-6)


@pytest.mark.parametrize("function", [getattr(ours, name) for name in ours.__all__])
def test_the_example_in_the_docstring(function):
    (example, *_) = doctest.DocTestFinder().find(function, globs={})
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


def test_cross_validate_returns_what_scikit_learn_does(blobs):
    X, y = blobs(60, 3)
    options = {
        "scoring": ["accuracy", "f1_macro"],
        "params": {"svc__sample_weight": np.arange(60) % 3},
        "return_train_score": True,
        "return_indices": True,
    }
    for keeps in False, True:
        found = ours.cross_validate(SCALED, X, y, return_estimator=keeps, **options)
        expected = theirs.cross_validate(SCALED, X, y, return_estimator=keeps, **options)
        assert_same_results(found, expected)
        assert_array_equal(found["indices"]["test"], expected["indices"]["test"])
    for model, twin in zip(found["estimator"], expected["estimator"], strict=True):
        assert_array_equal(model.decision_function(X), twin.decision_function(X))


def test_a_fold_with_one_class_fails_as_in_scikit_learn(blobs):
    X, y = blobs(40)
    splits = [(np.arange(30), np.arange(30, 40)), (y == 0, y == 1)]
    with pytest.warns(FitFailedWarning, match="got 1 class"):
        scores = ours.cross_val_score(SVC(), X, y, cv=splits)
    assert np.isnan(scores).tolist() == [False, True]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (SCALED, "predict"),
        (SCALED, "decision_function"),
        (SVC(probability=True), "predict_proba"),
        (LinearSVC(), "decision_function"),
        (LogisticRegression(), "predict_log_proba"),
    ],
)
def test_cross_val_predict(model, method, blobs):
    X, y = blobs(60, 3)
    found = ours.cross_val_predict(model, X, y + 5, cv=SHUFFLED, method=method)
    expected = theirs.cross_val_predict(model, X, y + 5, cv=SHUFFLED, method=method)
    assert_allclose(found, expected, atol=1e-6)
    assert found.dtype == expected.dtype


def test_cross_val_predict_without_labels_or_with_a_class_missing_from_a_fold(blobs):
    X, y = blobs(45, 3)
    assert_array_equal(*(each.cross_val_predict(OneClassSVM(), X) for each in (ours, theirs)))
    y[0] = 3
    options = {"cv": SHUFFLED, "method": "decision_function"}
    with pytest.warns(RuntimeWarning, match="Number of classes in training fold"):
        found, expected = (
            each.cross_val_predict(SVC(), X, y, **options) for each in (ours, theirs)
        )
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ({}, {"return_train_score": True}),
        ({"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"}, {}),
        ({"cv": SHUFFLED}, {"scoring": ["f1", "accuracy"]}),
    ],
)
def test_nested_validation(inner, outer, blobs, fits_alone):
    X, y = blobs(60)
    inner = {"cv": 2} | inner
    found, expected = (
        each.cross_validate(each.GridSearchCV(SCALED, GRID, **inner), X, y, cv=3, **outer)
        for each in (ours, theirs)
    )
    assert_same_results(found, expected)
    assert not fits_alone


def test_nested_validation_routes_groups_and_weights(blobs, fits_alone):
    X, y = blobs(60)
    params = {"groups": np.arange(60) % 6, "sample_weight": 1.0 + np.arange(60) % 7}
    folds = theirs.GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC(kernel="precomputed", tol=TOL).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        found, expected = (
            each.cross_val_score(
                each.GridSearchCV(model, {"C": [0.1, 10]}, cv=folds),
                rbf_kernel(X),
                y,
                cv=folds,
                params=params,
            )
            for each in (ours, theirs)
        )
    assert_allclose(found, expected)
    assert not fits_alone


def test_a_nested_search_reports_its_failed_fits(blobs):
    search = ours.GridSearchCV(NuSVC(), {"nu": [0.99, 0.3]}, cv=2, error_score=0)
    with pytest.warns(FitFailedWarning, match="infeasible"):
        scores = ours.cross_val_score(search, *blobs(40), cv=2)
    assert_allclose(scores, ours.cross_val_score(NuSVC(nu=0.3, tol=TOL), *blobs(40), cv=2))


@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        (SVC(tol=TOL), 2, {"cv": SHUFFLED, "scoring": "roc_auc"}),
        (SCALED, 3, {"cv": SHUFFLED, "scoring": "balanced_accuracy"}),
        (SVC(class_weight="balanced", tol=TOL), 3, {"cv": SHUFFLED, "scoring": "f1_macro"}),
        (SVC(tol=TOL), 2, {"cv": SHUFFLED, "params": {"sample_weight": np.arange(48) % 3}}),
        (NuSVC(nu=0.2, tol=TOL), 2, {"cv": theirs.LeaveOneGroupOut(), "groups": np.arange(48) % 3}),
        (SVR(tol=TOL), 4, {"cv": 3}),
        (LinearSVC(), 2, {"cv": SHUFFLED}),
        (SCALED, 2, {"cv": theirs.StratifiedShuffleSplit(2, random_state=0)}),
        (make_pipeline(SelectKBest(k=2), SVC(tol=TOL)), 2, {"cv": 3}),
        (ours.GridSearchCV(SVC(tol=TOL), {"C": [0.1, 10]}, cv=2), 2, {"cv": 2}),
    ],
)
def test_permutations_have_scikit_learns_very_scores(model, n_classes, options, blobs, fits_alone):
    X, y = blobs(48, n_classes)
    found = ours.permutation_test_score(model, X, y, n_permutations=5, **options)
    assert not fits_alone
    expected = theirs.permutation_test_score(model, X, y, n_permutations=5, **options)
    for own, other in zip(found, expected, strict=True):
        assert_allclose(own, other, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_stratified_folds_are_kept_and_shuffled_within(blobs):
    X, y = blobs(90, 3)
    groups = np.arange(90) % 2
    score, scores, pvalue = ours.permutation_test_score(
        SCALED, X, y, groups=groups, cv=2, n_permutations=4
    )
    folds = list(theirs.StratifiedKFold(2).split(X, y))
    permutations = _Permutations(X, y, groups, theirs.StratifiedKFold(2), {}, shares_folds=True)
    ((split, _),) = permutations.blocks(5, np.random.RandomState(0))
    for shuffle, found in zip(split.shuffles, [score, *scores], strict=True):
        assert_array_equal(groups[shuffle], groups)
        assert_array_equal(np.sort(shuffle[folds[0][1]]), folds[0][1])
        assert found == pytest.approx(
            theirs.cross_val_score(SCALED, X, y[shuffle], cv=folds).mean()
        )
    assert len(set(scores)) > 1
    assert pvalue == 1 / 5


def test_p_values_of_noise_are_not_too_small():
    generator = np.random.default_rng(0)
    y = np.arange(60) % 2
    pvalues = np.array(
        [
            ours.permutation_test_score(SVC(), X, y, cv=2, n_permutations=19)[2]
            for X in generator.normal(size=(60, 60, 3))
        ]
    )
    assert (pvalues <= 0.1).mean() < 0.2
    assert 0.4 < pvalues.mean() < 0.7


@pytest.mark.slow
def test_folds_and_permutations_spread_over_a_dask_cluster(blobs):
    distributed = pytest.importorskip("distributed")
    X, y = blobs(60)

    def run():
        search = ours.GridSearchCV(SCALED, GRID, cv=3).fit(X, y)
        _, scores, _ = ours.permutation_test_score(SCALED, X, y, cv=2, n_permutations=9)
        return np.concatenate([search.cv_results_["mean_test_score"], scores])

    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False}
    with (
        distributed.LocalCluster(
            host="127.0.0.1", protocol="tcp://", dashboard_address=None, **options
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = run()
        n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(n_tasks.values()) >= 4
    assert_allclose(found, run())


def test_separable_permutations_of_wide_rows_never_stall(monkeypatch):
    """Their solutions are stretched to a margin of 1, which magnifies the violation."""
    monkeypatch.delattr("dualsvm._backends.cpu.backend.ExtendedMatrix")
    generator = np.random.default_rng(1)
    y = generator.permutation(200) % 2
    X = generator.normal(size=(200, 20_000)) + y[:, None] * 3 / np.sqrt(20_000)
    _, scores, _ = ours.permutation_test_score(SVC(kernel="linear"), X, y, n_permutations=30)
    assert scores.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_a_gpu_shares_folds_behind_steps_and_permutations(blobs, fits_alone, monkeypatch, request):
    open_device("emulated", monkeypatch, request.config)
    X, y = blobs(40)

    def run(device):
        model = make_pipeline(StandardScaler(), SVC(device=device, tol=1e-6))
        search = ours.GridSearchCV(model, {"svc__C": [0.1, 10]}, cv=2, refit=False).fit(X, y)
        _, scores, _ = ours.permutation_test_score(model, X, y, cv=2, n_permutations=3)
        return np.concatenate([search.cv_results_["mean_test_score"], scores])

    assert_allclose(run("cuda"), run("cpu"))
    assert not fits_alone


def test_permutations_stay_within_cache_size(blobs):
    X, y = blobs(600)
    tracemalloc.start()
    ours.permutation_test_score(SVC(C=0.01, cache_size=16), X, y, cv=2, n_permutations=500)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert peak < 16 + 6


@pytest.mark.parametrize("model", [SCALED, LinearSVC()], ids=["kernel", "linear"])
def test_ctrl_c_is_not_taken_for_a_failed_fit(model, blobs, fits_alone, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(ThreadPool, "stop_if_cancelled", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ours.cross_val_score(model, *blobs(60))
    assert not fits_alone


def test_an_unbounded_fit_spoils_no_other(blobs):
    X, y = blobs(60, n_features=1)
    model = make_pipeline(StandardScaler(), SVC(kernel="linear", n_jobs=2))
    search = ours.GridSearchCV(model, {"svc__C": [np.inf, 1]}, error_score=-1)
    with pytest.warns(FitFailedWarning, match="finite C"):
        scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, [-1, theirs.cross_val_score(model, X, y).mean()])


def test_a_sparse_matrix_of_labels_is_taken_as_a_dense_one():
    X, Y = make_multilabel_classification(60, n_classes=3, random_state=0)
    model = SVC(tol=TOL)
    calls = [
        lambda module, y: module.cross_val_score(model, X, y),
        lambda module, y: module.cross_validate(model, X, y)["test_score"],
        lambda module, y: module.cross_val_predict(model, X, y),
        lambda module, y: module.permutation_test_score(model, X, y, n_permutations=2)[1],
    ]
    for call in calls:
        assert_allclose(call(ours, sp.csr_array(Y)), call(theirs, Y))


@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
def test_held_out_values_have_a_column_for_each_label(method):
    X, Y = make_multilabel_classification(60, n_classes=3, random_state=0)
    model = SVC(tol=TOL, probability=True)
    found = ours.cross_val_predict(model, X, sp.csr_array(Y), cv=SHUFFLED, method=method)
    for train, test in SHUFFLED.split(X):
        assert_allclose(found[test], getattr(model.fit(X[train], Y[train]), method)(X[test]))


def test_an_inner_splitter_without_its_groups_is_named():
    X = np.random.default_rng(0).normal(size=(40, 3))
    rows = np.arange(40)
    search = ours.GridSearchCV(SVC(), {"C": [1, 2]}, cv=theirs.GroupKFold(2))
    with pytest.raises(ValueError, match=r"own GroupKFold.*params="):
        ours.cross_val_score(search, X, rows % 2, groups=rows // 10, cv=theirs.LeaveOneGroupOut())
