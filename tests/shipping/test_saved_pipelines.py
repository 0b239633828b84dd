"""A Pipeline of scalers, and a search over one, in `save`, `load_predictor` and `certify`."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pandas as pd
import pytest
from graphs import assert_same
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from typer.testing import CliRunner

from dualsvm import (
    SVC,
    SVCCV,
    SVR,
    LinearSVC,
    OneClassSVM,
    certify,
    compress,
    load,
    load_predictor,
    save,
)
from dualsvm._tables.commands.app import app

X, Y = blobs(120, classes=3)
X = X * [1, 30, 0.01, 5] + [0, 1000, 0, -3]
FRAME = pd.DataFrame(X, columns=list("abcd"))
METHODS = "predict", "decision_function", "predict_proba"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dsvm"


def assert_ships(model, rows, path, tolerance=1e-10):
    """`load` gives the same answers bit for bit, and the predictor up to round-off."""
    save(model, path)
    loaded = load(path)
    predictor = load_predictor(path)
    before = rows.copy()
    for name in METHODS:
        assert hasattr(loaded, name) == hasattr(predictor, name) == hasattr(model, name)
        if hasattr(model, name):
            found = getattr(predictor, name)(rows)
            assert abs(rows - before).max().max() == 0
            expected = getattr(model, name)(rows.copy())
            assert np.array_equal(getattr(loaded, name)(rows.copy()), expected)
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    return loaded, predictor


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        StandardScaler(with_mean=False, copy=False),
        StandardScaler(with_mean=False, with_std=False),
        RobustScaler(quantile_range=(10, 90), unit_variance=True),
        RobustScaler(with_centering=False, with_scaling=False),
        MinMaxScaler((-1, 2), clip=True),
        MaxAbsScaler(),
        Normalizer("l1"),
        Normalizer("l2"),
        Normalizer("max"),
    ],
    ids=repr,
)
def test_each_scaler(scaler, dtype, path):
    rows = X.astype(dtype)
    rows[-1] = 0
    model = make_pipeline(clone(scaler), SVR()).fit(rows[:60].copy(), Y[:60])
    rounds_its_sums = dtype == np.float32 and isinstance(scaler, Normalizer)
    loaded, _ = assert_ships(model, rows, path, 1e-4 if rounds_its_sums else 1e-10)
    np.testing.assert_equal(vars(loaded[0]), vars(model[0]))


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(with_mean=False),
        RobustScaler(with_centering=False),
        MaxAbsScaler(),
        Normalizer("l1"),
        Normalizer("l2"),
        Normalizer("max"),
    ],
    ids=repr,
)
def test_sparse_rows(scaler, path):
    rows = sparse.csr_array(X * (np.random.default_rng(0).random(X.shape) < 0.5))
    assert_ships(make_pipeline(scaler, SVC()).fit(rows[:60], Y[:60]), rows, path)


@pytest.mark.parametrize(
    "last", [SVC(probability=True), LinearSVC(), OneClassSVM(), SVCCV(Cs=2, gammas=2, cv=2)]
)
def test_nested_steps_keep_their_names(last, path):
    first = Pipeline([("scale", RobustScaler()), ("nothing", "passthrough")])
    model = Pipeline(
        [("first", first), ("rest", Pipeline([("scale", Normalizer()), ("svm", last)]))]
    )
    loaded, _ = assert_ships(model.fit(X, Y), X, path)
    assert repr(loaded) == repr(model)
    assert loaded["rest"]["svm"].certificate_ == model["rest"]["svm"].certificate_


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_named_columns(output, path):
    model = make_pipeline(StandardScaler(), SVC()).set_output(transform=output).fit(FRAME, Y)
    loaded, predictor = assert_ships(model, FRAME, path)
    assert list(loaded.feature_names_in_) == list(predictor.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="in that order"):
        predictor.predict(FRAME[list("bacd")])


def test_a_loaded_scaler_can_go_on_learning(path):
    model = make_pipeline(StandardScaler(), SVC()).fit(X[:60], Y[:60])
    save(model, path)
    assert load(path)[0].partial_fit(X[60:]).mean_ == pytest.approx(X.mean(axis=0))


@pytest.mark.parametrize("search", [GridSearchCV, RandomizedSearchCV])
@pytest.mark.filterwarnings("ignore:The total space of parameters")
def test_a_search_is_saved_as_its_best_model(search, path):
    model = search(make_pipeline(StandardScaler(), SVC()), {"svc__gamma": [1e3, 0.1]}, cv=2).fit(
        X, Y
    )
    loaded, _ = assert_ships(model, X, path)
    assert loaded["svc"].gamma == model.best_params_["svc__gamma"] == 0.1


def test_the_predictor_refuses_rows_that_the_scalers_refuse(path):
    save(make_pipeline(StandardScaler(), SVC()).fit(X, Y), path)
    predictor = load_predictor(path)
    with pytest.raises(ValueError, match="dense rows"):
        predictor.predict(sparse.csr_array(X))
    with pytest.raises(ValueError, match="expecting 4 features"):
        predictor.predict(X[:, :1])


def test_the_predictor_imports_only_numpy(path):
    model = make_pipeline(StandardScaler(), Normalizer(), SVC()).fit(X, Y)
    save(model, path)
    program = (
        "import sys, dualsvm\n"
        f"print(dualsvm.load_predictor(sys.argv[1]).predict({X[:1].tolist()})[0])\n"
        "print({'scipy', 'sklearn', 'pandas', 'numba'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert printed.split() == [str(model.predict(X[:1])[0]), "set()"]


class OwnScaler(StandardScaler):
    pass


class OwnPipeline(Pipeline):
    pass


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (make_pipeline(StandardScaler(), PCA(), SVC()), TypeError, r"'pca' \(PCA\)"),
        (make_pipeline(make_pipeline(OwnScaler()), SVC()), TypeError, "OwnScaler"),
        (OwnPipeline([("svc", SVC())]), TypeError, "OwnPipeline"),
        (make_pipeline(StandardScaler(), svm.SVC()), TypeError, "sklearn.*SVC"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False), ValueError, "refit=False"),
    ],
)
def test_what_cannot_be_saved_is_named(model, error, message, path):
    with pytest.raises(error, match=message):
        save(model.fit(X, Y), path)
    assert not path.exists()


def test_steps_that_are_not_fitted_or_do_not_fit_together_are_not_saved(path):
    last = SVC().fit(X, Y)
    with pytest.raises(NotFittedError):
        save(make_pipeline(StandardScaler(), last), path)
    with pytest.raises(NotFittedError):
        save(GridSearchCV(SVC(), {"C": [1]}), path)
    with pytest.raises(ValueError, match="width of StandardScaler"):
        save(make_pipeline(StandardScaler().fit(X[:, :1]), last), path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda steps: steps[0].update(type="FunctionTransformer"),
        lambda steps: steps[0]["attributes"].update(transform=1),
        lambda steps: steps[0]["attributes"].update(scale_=None),
        lambda steps: steps[0]["attributes"].update(mean_=[1.0]),
        lambda steps: steps[0]["attributes"].update(n_features_in_=5),
        lambda steps: steps[1]["parameters"].update(norm="l3"),
        lambda steps: steps[1].update(output="os"),
        list.reverse,
        list.pop,
        list.clear,
    ],
)
def test_a_damaged_record_is_refused(damage, path):
    save(make_pipeline(StandardScaler(), Normalizer(), SVC()).fit(X, Y), path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    document = json.loads(members["model.json"])
    damage(document["pipeline"])
    members["model.json"] = json.dumps(document)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    for read in (load, load_predictor):
        with pytest.raises(ValueError, match="corrupt"):
            read(path)


def test_the_export_command_takes_a_saved_pipeline(path):
    model = make_pipeline(MinMaxScaler(), SVC(kernel="chi2")).fit(FRAME, Y)
    save(model, path)
    output = path.with_suffix(".onnx")
    assert CliRunner().invoke(app, ["export", str(path), "-o", str(output)]).exit_code == 0
    assert_same(onnx.load(output), model, FRAME)

    FRAME.to_csv(path.with_suffix(".csv"), index=False)
    refused = CliRunner().invoke(app, ["predict", str(path), str(path.with_suffix(".csv"))])
    assert refused.exit_code == 1
    assert "holds a Pipeline" in " ".join(refused.output.split())


@pytest.mark.parametrize("last", [SVC(), svm.SVC(), LinearSVC()])
def test_certify_takes_a_pipeline(last):
    model = make_pipeline(StandardScaler(), make_pipeline(PCA(3), last))
    search = GridSearchCV(model, {}, cv=2).fit(X, Y)
    best = search.best_estimator_
    expected = certify(best[1][1], best[1][0].transform(best[0].transform(X)), Y)
    assert certify(best, X, Y) == certify(search, X, Y) == expected
    assert expected.relative_gap < 1e-2


def test_certify_refuses_a_step_whose_training_rows_cannot_be_made_again():
    columns = make_column_transformer((TargetEncoder(), [0]), (StandardScaler(), [1]))
    model = make_pipeline(columns, LinearSVC()).fit(X.round(), Y)
    with pytest.raises(ValueError, match="TargetEncoder"):
        certify(model, X.round(), Y)


def test_a_wrapper_is_refused_with_the_place_of_its_model(tmp_path):
    X, _ = blobs(40)
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler()).fit(X, X[:, 0])
    refusals = [
        lambda: save(model, tmp_path / "model.dsvm"),
        lambda: certify(model, X, X[:, 0]),
        lambda: compress(model, 5, X),
    ]
    for refusal in refusals:
        with pytest.raises(TypeError, match=r"TransformedTargetRegressor.*`regressor_`"):
            refusal()
    with pytest.raises(TypeError, match="first, and then the path"):
        save(tmp_path / "model.dsvm", model)
