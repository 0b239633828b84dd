"""Every graph is run in ONNX Runtime."""

import numpy as np
import onnx
import pandas as pd
import pytest
from graphs import assert_same, run
from oracles import blobs
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    StandardScaler,
)
from typer.testing import CliRunner

import dualsvm
from dualsvm import SVC, SVDD, SVR, LinearSVC, OneClassSVM, compress, to_onnx
from dualsvm._tables.commands.app import app

X, Y = blobs(90, classes=3)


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


@pytest.mark.parametrize("count", [1, 12])
def test_a_compressed_model(count):
    model = compress(SVC(probability=True).fit(X, Y), count, X)
    assert_same(to_onnx(model, X), model, X)


@pytest.mark.parametrize("width", [2, 6])
def test_a_model_from_libsvm_at_another_width(tmp_path, width):
    dualsvm.save_libsvm_model(SVC().fit(X, Y), tmp_path / "text")
    model = dualsvm.load_libsvm_model(tmp_path / "text")
    rows = blobs(30, features=width)[0]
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
    frame["kind"] = np.array(["x", "y", "z"])[Y]
    frame["price"] = 1000 + 50 * X[:, 2]
    frame.loc[::9, "a"] = np.nan
    frame.loc[::8, "b c"] = -999
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame.astype({"code": str})


@pytest.mark.parametrize(
    "options",
    [["--target", "kind", "--probability"], ["--target", "price"], ["--task", "anomaly"]],
)
def test_a_table_model_takes_its_raw_columns(tmp_path, table, options):
    saved = tmp_path / "m.dsvm"
    output = tmp_path / "m.onnx"
    options = [*options, "--missing", "-999", "--categorical", "code", "-o", saved]
    assert command("fit", tmp_path / "data.csv", *options).exit_code == 0
    assert command("export", saved, "-o", output).exit_code == 0
    spellings = " STRASSE ", "st.  ives", "ely.", "", "?", "A\u030are", "stX ives", "unseen"
    table.loc[: len(spellings) - 1, "town"] = spellings
    table.loc[:3, "code"] = "02", "2.0", "2.000", "20"
    assert_same(onnx.load(output), dualsvm.load(saved), table)


@pytest.mark.parametrize("options", [["--target", "y"], ["--task", "anomaly"]])
@pytest.mark.parametrize("match_case", [[], ["--match-case"]])
def test_a_table_models_categories_in_any_unicode_form(tmp_path, options, match_case):
    levels = ["m²", "ＡＢＣ", "ﬁne", "İzmir", "Việt", "ΟΔΟΣ", "½ l", "한글", "Maß"]
    frame = pd.DataFrame({"unit": np.resize(levels, 90), "y": X[:, 0]})
    frame["y"] += np.arange(90) % len(levels)
    data = tmp_path / "data.csv"
    saved = tmp_path / "m.dsvm"
    frame.to_csv(data, index=False)
    fit = command("fit", data, *options, *match_case, "--categorical", "unit", "-o", saved)
    assert fit.exit_code == 0

    others = [
        "M2",
        "m2",
        "abc",
        "ABC",
        "ⒶBC",
        "FINE",
        "fine\x85",
        "izmir",
        "Vi\u00ea\u0323t",
        "οδος",
    ]
    others += ["1⁄2\u2003 l", "\u1112\u1161\u11ab글", "MASS", "Mass", "ＮＡ", "", np.nan, "unseen"]
    rows = pd.DataFrame({"unit": levels + others, "y": 1.0})
    rows.loc[::4, "y"] = np.nan
    model = dualsvm.load(saved)
    assert_same(to_onnx(model, None), model, rows)


@pytest.mark.parametrize("options", [[], ["--kernel", "chi2"]])
def test_a_table_models_text_and_dates(tmp_path, options):
    phrases = [
        "Café au lait, N/A",
        "ＦＩＮＥ ﬁne day",
        "退款 ok がんばれ",
        "हिन्दी a≠b",
        "한글 ΟΔΟΣ™",
    ]
    frame = pd.DataFrame({"note": [f"{phrases[row % 5]} no_{row % 7}" for row in range(90)]})
    frame["sold"] = pd.date_range("1969-06-01", periods=90, freq="173h")
    frame["y"] = X[:, 0]
    data = tmp_path / "data.csv"
    saved = tmp_path / "m.dsvm"
    frame.to_csv(data, index=False)
    told = ["--text", "note", "--date", "sold", "--folds", 0, *options]
    assert command("fit", data, "-t", "y", *told, "-o", saved).exit_code == 0
    assert "Export it as ONNX" in command("export", saved, "-o", tmp_path / "m.model").output

    rows = frame[:20].copy()
    rows.loc[:4, "note"] = ["", "n/a", "CAFE\u0301  AU ½ lait", "unheard-of", "か\u3099んば 😀 day"]
    rows.loc[3:5, "sold"] = [pd.NaT, pd.Timestamp("1950-01-01"), pd.Timestamp("2031-01-01 07:30")]
    seconds = (rows["sold"] - pd.Timestamp(0)).dt.total_seconds()
    model = dualsvm.load(saved)
    assert_same(to_onnx(model, None), model, rows, fed=rows.assign(sold=seconds))


def test_the_command_on_an_estimator(tmp_path):
    model = SVC().fit(X, Y)
    saved = tmp_path / "m.dsvm"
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
