"""Every graph is run in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from oracles import blobs, dense
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from typer.testing import CliRunner

import dualsvm
from dualsvm import SVC, SVDD, SVR, LinearSVC, OneClassSVM, compress, to_onnx
from dualsvm._tables.commands.app import app

X, Y = blobs(90, classes=3)
METHODS = {"label": "predict", "variable": "predict", "probabilities": "predict_proba"}
METHODS["scores"] = "decision_function"


def run(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(rows, pd.DataFrame):
        feed = {each.name: rows[[each.name]].to_numpy() for each in session.get_inputs()}
    else:
        feed = {"X": dense(rows)}
    return dict(
        zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True)
    )


def assert_same(graph, model, rows, fed=None, tolerance=1e-9):
    found = run(graph, rows if fed is None else fed)
    offered = {method for method in METHODS.values() if hasattr(model, method)}
    assert {METHODS[name] for name in found} == offered
    for name, answer in found.items():
        expected = getattr(model, METHODS[name])(rows)
        assert answer.shape == expected.shape
        assert answer.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=tolerance)


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_every_kind_of_model(fitted):
    model, rows = fitted
    assert_same(to_onnx(model, rows[:1]), model, rows)


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_a_one_class_boundary_stay_inside(kind, dtype):
    rows = X.astype(dtype)
    model = kind(nu=0.05, gamma=0.5).fit(rows)
    assert (np.abs(model.decision_function(rows)) < 1e-9).sum() > 20
    labels = run(to_onnx(model, rows), rows)["label"]
    assert (labels == model.predict(rows)).all()
    assert (labels < 0).sum() <= 0.05 * len(rows)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), PCA(3), SVC(probability=True)),
        make_pipeline(StandardScaler(), OneClassSVM(nu=0.05, gamma=0.5)),
        make_pipeline(MinMaxScaler(), "passthrough", make_pipeline(PCA(2), SVR())),
        GridSearchCV(make_pipeline(StandardScaler(), LinearSVC()), {"linearsvc__C": [1, 2]}, cv=2),
    ],
)
@pytest.mark.parametrize("container", [np.array, lambda X: pd.DataFrame(X, columns=list("abcd"))])
def test_a_pipeline(model, container):
    rows = container(X * 37.3 + 1.7)
    assert_same(to_onnx(model.fit(rows, Y), rows[:1]), model, rows)


def test_a_pipeline_in_float32():
    rows = X.astype(np.float32)
    model = make_pipeline(SimpleImputer(), StandardScaler(), SVC()).fit(rows, Y)
    assert_same(to_onnx(model, rows), model, rows, tolerance=1e-5)


@pytest.mark.parametrize("step", [Binarizer(), PolynomialFeatures()])
def test_a_step_that_converts_in_float32_alone(step):
    model = make_pipeline(step, SVC()).fit(X, Y)
    assert_same(to_onnx(model, X), model, X, tolerance=1e-4)


def test_a_step_whose_graph_is_wrong_is_refused(monkeypatch):
    model = make_pipeline(StandardScaler(), SVC()).fit(X, Y)
    monkeypatch.setattr(StandardScaler, "transform", lambda self, rows: 3 * rows)
    with pytest.raises(ValueError, match=r"StandardScaler.*other values"):
        to_onnx(model, X)


def test_a_pipeline_for_text():
    texts = np.array(
        ["Good film here", "bad plot there", "very good acting", "bad BAD film"], object
    )
    model = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, [1, 0, 1, 0])
    assert_same(to_onnx(model, texts), model, texts, tolerance=1e-6)


def test_a_pipeline_of_named_columns_with_gaps():
    rows = pd.DataFrame(
        {
            "mass (g)": X[:, 0],
            "label": (X[:, 1] * 9).astype(int),
            "kind": np.array(["a", "b"])[Y % 2],
        }
    )
    rows.loc[::7, "mass (g)"] = np.nan
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), ["mass (g)", "label"]
    columns = make_column_transformer(numbers, (OneHotEncoder(), ["kind"]))
    model = make_pipeline(columns, SVC()).fit(rows, Y)
    found = run(to_onnx(model, rows), rows)
    assert (found["label_"] == model.predict(rows)).all()
    assert found["scores"] == pytest.approx(model.decision_function(rows), abs=1e-9)


@pytest.mark.parametrize("count", [1, 12])
def test_a_compressed_model(count):
    model = compress(SVC(probability=True).fit(X, Y), count, X)
    assert_same(to_onnx(model, X), model, X)


@pytest.mark.parametrize("width", [2, 6])
def test_a_model_from_libsvm_at_another_width(tmp_path, width):
    dualsvm.save_libsvm_model(SVC().fit(X, Y), tmp_path / "text")
    model, rows = dualsvm.load_libsvm_model(tmp_path / "text"), blobs(30, features=width)[0]
    assert_same(to_onnx(model, rows), model, rows)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (SVC(kernel=lambda A, B: A @ B.T), ValueError, "callable kernel"),
        (
            make_pipeline(PCA(), FunctionTransformer(np.sin), SVC()),
            ValueError,
            "FunctionTransformer",
        ),
        (make_pipeline(PCA(), StandardScaler()), TypeError, "ends in a .*StandardScaler"),
    ],
)
def test_what_cannot_be_exported_is_named(model, error, message):
    with pytest.raises(error, match=message):
        to_onnx(model.fit(X, Y), X)


@pytest.fixture
def table(tmp_path):
    towns = np.array(["Straße", "St. Ives", "Ely", "NA", "Åre"])[np.arange(90) % 5]
    frame = pd.DataFrame({"a": X[:, 0], "b c": X[:, 1], "town": towns, "code": Y + 1})
    frame["kind"], frame["price"] = np.array(["x", "y", "z"])[Y], 1000 + 50 * X[:, 2]
    frame.loc[::9, "a"] = np.nan
    frame.loc[::8, "b c"] = -999
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame.astype({"code": str})


@pytest.mark.parametrize(
    "options",
    [["--target", "kind", "--probability"], ["--target", "price"], ["--task", "anomaly"]],
)
def test_a_table_model_takes_its_raw_columns(tmp_path, table, options):
    saved, output = tmp_path / "m.dsvm", tmp_path / "m.onnx"
    options = [*options, "--missing", "-999", "--categorical", "code", "-o", saved]
    assert command("fit", tmp_path / "data.csv", *options).exit_code == 0
    assert command("export", saved, "-o", output).exit_code == 0
    spellings = " STRASSE ", "st.  ives", "ely.", "", "?", "A\u030are", "stX ives", "unseen"
    table.loc[: len(spellings) - 1, "town"] = spellings
    table.loc[:3, "code"] = "02", "2.0", "2.000", "20"
    assert_same(onnx.load(output), dualsvm.load(saved), table)


def test_text_and_dates_are_refused_by_name(tmp_path, table):
    table["sold"] = pd.date_range("2020-01-01", periods=90)
    table.to_csv(data := tmp_path / "data.csv", index=False)
    saved, output = tmp_path / "m.dsvm", tmp_path / "m.onnx"
    command(
        "fit", data, "-t", "kind", "--text", "town", "--date", "sold", "--folds", 0, "-o", saved
    )
    refused = command("export", saved, "-o", output)
    assert refused.exit_code == 1
    assert "'sold' (date), 'town' (text)" in refused.output
    assert "Export it as ONNX" in command("export", saved, "-o", tmp_path / "m.model").output
    assert not output.exists()


def test_the_command_on_an_estimator(tmp_path):
    model, saved = SVC().fit(X, Y), tmp_path / "m.dsvm"
    dualsvm.save(model, saved)
    for words in (["m.onnx"], ["m.model"], ["other", "--format", "libsvm"]):
        assert command("export", saved, "-o", tmp_path / words[0], *words[1:]).exit_code == 0
    assert_same(onnx.load(tmp_path / "m.onnx"), model, X)
    assert (dualsvm.load_libsvm_model(tmp_path / "other").predict(X) == model.predict(X)).all()
    for name, message in (
        ("m.bin", "--format"),
        ("m.dsvm", "saved model"),
        ("no/m.onnx", "folder"),
    ):
        refused = command("export", saved, "-o", tmp_path / name)
        assert (refused.exit_code, message in refused.output) == (1, True)
    dualsvm.save(LinearSVC().fit(X, Y), saved)
    refused = command("export", saved, "-o", tmp_path / "m.model")
    assert (refused.exit_code, "LinearSVC" in refused.output) == (1, True)
