"""Our GridSearchCV against scikit-learn's, which fits every candidate separately."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KernelCenterer, MaxAbsScaler, StandardScaler, TargetEncoder

import dualsvm
from dualsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC
from dualsvm.model_selection import GridSearchCV

TOL = 1e-9
COSTS = {"svm__C": [10, 0.1]}


def behind(step, final, **options):
    return Pipeline([("step", step), ("svm", final)], **options)


def assert_same_results(ours, expected):
    assert list(ours.cv_results_) == list(expected.cv_results_)
    for key, column in expected.cv_results_.items():
        if key.startswith("param_"):
            assert ours.cv_results_[key].dtype == column.dtype
            assert ours.cv_results_[key].tolist() == column.tolist()
        elif key == "params" or key.startswith("rank"):
            assert list(ours.cv_results_[key]) == list(column)
        elif not key.endswith("time"):
            assert_allclose(ours.cv_results_[key], column, atol=1e-6, err_msg=key)
    fitted = [{name for name in vars(each) if name.endswith("_")} for each in (ours, expected)]
    assert fitted[0] == fitted[1]
    assert getattr(ours, "best_params_", None) == getattr(expected, "best_params_", None)


def compare(model, grid, X, y, fit_params=None, **options):
    options = {"cv": 3} | options
    ours = GridSearchCV(model, grid, **options).fit(X, y, **(fit_params or {}))
    expected = theirs.GridSearchCV(model, grid, **options).fit(X, y, **(fit_params or {}))
    assert_same_results(ours, expected)
    if ours.refit:
        assert_array_equal(ours.predict(X), expected.predict(X))
    return ours


def test_equals_a_search_over_libsvm(blobs, fits_alone):
    X, y = blobs(90, 3)
    y = np.array(["ant", "bee", "cicada"])[y]
    grid = COSTS | {"svm__gamma": ["scale", 1.0]}
    ours = GridSearchCV(behind(StandardScaler(), SVC()), grid).fit(X, y)
    expected = theirs.GridSearchCV(behind(StandardScaler(), svm.SVC(tol=TOL)), grid).fit(X, y)
    assert_same_results(ours, expected)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), expected.predict(X))
    assert not fits_alone


@pytest.mark.parametrize(
    "grid",
    [
        [{"svm__kernel": ["linear", "poly"]}, {"svm__class_weight": ["balanced", {0: 5}]}],
        {"step": [SelectKBest(k=2), "passthrough"], "svm__gamma": [0.1, 1]},
        {"step__with_std": [False, True]} | COSTS,
        [{"svm": [NuSVC(tol=TOL)], "svm__nu": [0.2, 0.4]}, {"svm": [LinearSVC()]} | COSTS],
        {"svm": [make_pipeline(MaxAbsScaler(), SVC(tol=TOL))], "svm__svc__C": [1, 9]},
    ],
)
def test_any_parameter_can_be_searched(grid, blobs, fits_alone):
    compare(behind(StandardScaler(), SVC(tol=TOL)), grid, *blobs(60, 3))
    assert not fits_alone


@pytest.mark.parametrize("form", [pd.DataFrame, sp.coo_array, np.ndarray.tolist, np.float32])
@pytest.mark.parametrize("step", ["passthrough", MaxAbsScaler()])
def test_forms_of_input(form, step, blobs, fits_alone):
    X, y = blobs(45)
    compare(behind(step, SVC(tol=TOL)), COSTS, form(X), pd.Series(y, index=y + 7))
    compare(LinearSVC(), {"C": [1, 0.01]}, form(X), y.tolist())
    assert not fits_alone


def test_steps_are_fitted_once_in_each_fold_and_see_no_held_out_row(blobs):
    seen = []

    class Spy(StandardScaler):
        def fit(self, X, y=None):
            seen.append(len(X))
            return super().fit(X)

    grid = COSTS | {"svm__kernel": ["rbf", "linear"], "svm__probability": [True]}
    for scoring in None, "neg_log_loss":
        seen.clear()
        GridSearchCV(behind(Spy(), SVC()), grid, cv=3, scoring=scoring).fit(*blobs(30))
        assert seen == [20, 20, 20, 30]


def test_selecting_features_from_noise_scores_as_chance():
    X = np.random.default_rng(0).normal(size=(60, 3000))
    search = GridSearchCV(behind(SelectKBest(k=20), SVC()), COSTS).fit(X, np.arange(60) % 2)
    assert search.best_score_ < 0.7


def test_several_metrics_train_scores_weights_and_groups(wave, fits_alone):
    X, y = wave(60)
    params = {"sample_weight": np.arange(60) % 4, "groups": np.arange(60) % 7}
    names = ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error", "explained_variance"]
    options = {"scoring": names, "cv": theirs.GroupKFold(3), "return_train_score": True}
    compare(
        SVR(tol=TOL),
        [{"C": [1, 5], "epsilon": [0, 0.3]}, {"quantile": [0.1, 0.9]}],
        X,
        y,
        params,
        refit="r2",
        **options,
    )
    compare(LinearSVR(), {"C": [1, 5]}, X, y - 50, params, refit=False, **options)
    assert not fits_alone


def test_train_scores_come_from_transform_and_not_from_fit_transform(blobs, fits_alone):
    X, y = blobs(60)
    X = pd.DataFrame({"size": X[:, 0], "kind": np.arange(60) % 20})
    encoder = TargetEncoder(smooth=1.0)
    encoder.set_params(
        **({"shuffle": False} if sklearn.__version__ < "1.9" else {"cv": theirs.KFold()})
    )
    step = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    scoring = ["roc_auc", "balanced_accuracy"]
    options = {"scoring": scoring, "return_train_score": True, "refit": lambda results: 1}
    compare(behind(step, SVC(tol=TOL)), COSTS, X, y, **options)
    assert not fits_alone


def test_metadata_routing_reaches_steps_scorers_and_splitters(blobs, fits_alone, tmp_path):
    X, y = blobs(60)
    params = {
        "sample_weight": 1.0 + np.arange(60) % 3,
        "for_scaler": np.arange(60.0),
        "groups": np.arange(60) % 5,
    }
    with sklearn.config_context(enable_metadata_routing=True):
        step = StandardScaler().set_fit_request(sample_weight="for_scaler")
        final = SVC(tol=TOL).set_fit_request(sample_weight=True)
        model = behind(step, final.set_score_request(sample_weight=True), memory=str(tmp_path))
        scoring = {
            "score": get_scorer("roc_auc").set_score_request(sample_weight="for_scaler"),
            "plain": get_scorer("accuracy").set_score_request(sample_weight=False),
        }
        for each in None, scoring:
            compare(
                model, COSTS, X, y, params, cv=theirs.GroupKFold(3), scoring=each, refit="score"
            )
    assert not fits_alone


def test_precomputed_kernels_alone_and_behind_a_step(blobs, fits_alone):
    X, y = blobs(45, 3)
    final = SVC(kernel="precomputed", tol=TOL)
    compare(final, {"C": [10, 0.1]}, rbf_kernel(X), y, return_train_score=True)
    assert not fits_alone
    compare(behind(KernelCenterer(), final), COSTS, rbf_kernel(X), y)


def test_a_kernel_function_is_called_once_for_each_pair_of_rows():
    words = [format(number, "b") for number in range(40)]
    y = [word.count("1") > 2 for word in words]
    sizes = []

    def kernel(left, right):
        sizes.append(len(left) * len(right))
        return np.outer(*([word.count("1") for word in side] for side in (left, right)))

    grid = {"C": [1, 10], "class_weight": [None, "balanced"]}
    search = GridSearchCV(SVC(kernel=kernel), grid).fit(words, y)
    assert sum(sizes) == 40 * 40
    assert search.best_estimator_.kernel is kernel
    assert search.predict(words).tolist() == y
    sizes.clear()
    dualsvm.model_selection.cross_val_score(search, words, y)
    assert sum(sizes) == 40 * 40


def test_what_cannot_share_is_fitted_as_scikit_learn_fits_it(blobs):
    class Contrary(SVC):
        def predict(self, X):
            return 1 - super().predict(X)

    class ContraryPipeline(Pipeline):
        def score(self, X, y):
            return -super().score(X, y)

    X, y = blobs(45)
    finals = [SVC(tol=TOL), Contrary(), LogisticRegression(), SVC(max_time=60)]
    compare(behind(StandardScaler(), SVC()), {"svm": finals}, X, y)
    compare(ContraryPipeline([("svm", SVC())]), COSTS, X, y)
    compare(behind(StandardScaler(), SVC(probability=True)), COSTS, X, y, scoring="neg_log_loss")

    def scoring(model, X, y):
        return {"fit": model.score(X, y), "size": len(model[-1].support_)}

    compare(behind(StandardScaler(), SVC()), COSTS, X, y, scoring=scoring, refit="size")


@pytest.mark.parametrize(
    "grid",
    [{"svm__C": [-1, 1]}, {"svm": [NuSVC(tol=TOL)], "svm__nu": [0.99, 0.2]}, {"step__k": [-1, 2]}],
)
def test_a_fit_that_fails_gets_the_error_score(grid, blobs):
    X, y = blobs(45)
    model = behind(SelectKBest(k=2), SVC(tol=TOL))
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 6"):
        ours = GridSearchCV(model, grid, cv=3, error_score=-5).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        assert_same_results(ours, theirs.GridSearchCV(model, grid, cv=3, error_score=-5).fit(X, y))
    with pytest.raises(ValueError, match=r"parameter of|infeasible"):
        GridSearchCV(model, grid, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="All the 10 fits failed"):
        GridSearchCV(model, grid).fit(X * np.nan, y)


@pytest.mark.parametrize("final", [SVC(max_iter=2), LinearSVC(max_iter=1, loss="hinge")], ids=repr)
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_one_warning_counts_the_fits_that_fall_short(final, scoring, blobs):
    search = GridSearchCV(final, {"C": [1, 10]}, cv=3, scoring=scoring, refit=False)
    with pytest.warns(ConvergenceWarning, match="In 6 of 6 held-out fits") as caught:
        search.fit(*blobs(90))
    assert len(caught) == 1


def test_wide_rows_give_linear_models_the_same_scores(blobs, fits_alone):
    X, y = blobs(30, n_features=100)
    grid = {"C": [0.1, 1], "penalty": ["l1", "l2"]}
    compare(LinearSVC(), grid, X + 3, y, scoring=lambda model, X, y: 0.0, refit=False)
    fits_alone.clear()
    options = {"scoring": sklearn.metrics.make_scorer(np.dot, response_method="decision_function")}
    compare(LinearSVC(tol=TOL), grid, X + 3, y, **options)
    assert not fits_alone


def test_a_search_over_a_pipeline_can_be_saved_and_exported(blobs, tmp_path):
    X, y = blobs(45, 3)
    search = GridSearchCV(behind(StandardScaler(), SVC()), COSTS).fit(X, y)
    dualsvm.save(search, tmp_path / "model")
    assert_array_equal(dualsvm.load(tmp_path / "model").predict(X), search.predict(X))
    assert_array_equal(dualsvm.load_predictor(tmp_path / "model").predict(X), search.predict(X))
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(dualsvm.to_onnx(search, X).SerializeToString())
    assert_array_equal(session.run(None, {session.get_inputs()[0].name: X})[0], search.predict(X))


@pytest.mark.parametrize("in_notebook", [False, True])
def test_verbose_shows_a_bar(in_notebook, blobs, capsys, monkeypatch):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: in_notebook)
    GridSearchCV(SVC(), {"C": [1, 10]}, verbose=1).fit(*blobs(30))
    shown = capsys.readouterr().err
    assert "GridSearchCV" in shown
    assert "100%" in shown


def test_a_matrix_of_labels_or_targets(blobs):
    X, _ = blobs(45)
    compare(behind(StandardScaler(), SVR()), COSTS, X, X[:, :2] ** 2)
    for final in SVC(), LinearSVC():
        compare(final, {"C": [10, 0.1]}, X, (X[:, :3] > 0).astype(int), scoring="f1_micro")
