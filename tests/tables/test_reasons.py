"""`--explain-columns`, the side of `--explain`, and what the report opens with."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from explaining_helpers import by_subsets
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.datasets import dump_svmlight_file

import dualsvm
from dualsvm._tables.model import background_of

PARTS = "reason.*_(contribution|others|base)"


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    "options", ["-t sex", "-t eggs --kernel laplacian", "-t eggs --kernel linear"]
)
def test_a_category_is_one_player_in_the_sum_over_all_subsets(run, birds, options):
    target = options.split()[1]
    X = birds[["id", "site", "wing", "mass", "kind"]]
    X.join(birds[target]).to_csv("t.csv", index=False)
    run(f"fit t.csv {options} --folds 0 -o m.dsvm")
    model, rows = dualsvm.load("m.dsvm"), X.to_numpy(object)
    decide = model.predict if target == "eggs" else model.decision_function
    expected = by_subsets(
        lambda Z: decide(pd.DataFrame(Z, columns=X.columns)), rows[7], rows[10:14]
    )
    assert_allclose(model.shapley_values(X[7:8], X[10:14])[0], expected, atol=1e-9)

    out, values = (
        printed(run("predict m.dsvm t.csv --explain-columns --top 2")),
        model.shapley_values(X),
    )
    assert out.filter(regex=PARTS).sum(axis=1).to_numpy() == approx(decide(X))
    assert np.ptp(out["reason_base"]) < 1e-9
    for row, place in enumerate(np.abs(values).argmax(axis=1)):
        name, value, size = out.loc[
            row, ["reason1_column", "reason1_value", "reason1_contribution"]
        ]
        assert (name, size) == (X.columns[place], approx(values[row, place]))
        assert str(value) == str(rows[row, place])


@pytest.mark.parametrize("kernel", ["", "--kernel linear", "--kernel rbf"])
def test_text_gives_its_words(run, messages, kernel):
    run(
        f"fit messages.csv -t topic --text message --drop hours,urgent {kernel} --folds 0 -o m.dsvm"
    )
    out = printed(run("predict m.dsvm messages.csv --explain-columns --scores"))
    telling = out[np.arange(60) % 5 > 0]
    assert (telling["reason1_column"] == "message").all()
    assert (telling["reason1_value"].str.split(", ").str[0] == telling["topic"]).mean() > 0.9
    assert (out["reason_pair"].str.split().str[0] == out["prediction"]).all()
    if not kernel:
        scores = np.sort(out.filter(like="score_").to_numpy())
        assert out.filter(regex=PARTS).sum(axis=1).to_numpy() == approx(scores[:, 2] - scores[:, 1])
        assert "Use --explain-columns" in run.error("predict m.dsvm messages.csv --explain")


def test_the_background_has_the_classes_in_proportion(run):
    y = np.arange(400) % 4 == 0
    pd.DataFrame({"x": y + 0.5, "y": y}).to_csv("t.csv", index=False)
    run("fit t.csv -t y --folds 0 -o m.dsvm")
    assert (background_of(dualsvm.load("m.dsvm")) > 0).sum() == 8


@pytest.mark.parametrize("kind", ["SVC", "LinearSVC"])
def test_estimators_from_python_and_libsvm_files_have_reasons_too(run, birds, kind):
    X, y = birds[["mass", "eggs"]] / 1000, birds["sex"] == "male"
    dualsvm.save(getattr(dualsvm, kind)().fit(X, y), "m.dsvm")
    dump_svmlight_file(X, y, "t.libsvm", zero_based=False)
    X.assign(y=y).to_csv("t.csv", index=False)
    run("fit t.libsvm --folds 0 -o indexed.dsvm")
    for files, name in (
        ("m.dsvm t.csv", "mass"),
        ("m.dsvm t.libsvm", "feature 1"),
        ("indexed.dsvm t.libsvm", "feature 1"),
    ):
        out = printed(run(f"predict {files} --explain-columns --scores"))
        assert out.filter(regex=PARTS).sum(axis=1).to_numpy() == approx(out["score"])
        is_first = out["reason1_column"] == name
        assert is_first.mean() > 0.8
        assert out["reason1_value"][is_first].to_numpy() == approx(X["mass"][is_first])


def test_a_kernel_without_shapley_values_is_refused_by_name(run, birds):
    run("fit birds.csv -t sex --kernel poly --folds 0 -o m.dsvm")
    assert "The poly kernel" in run.error("predict m.dsvm birds.csv --explain-columns")


def test_reasons_stay_text(run, birds):
    frame = pd.DataFrame(
        {"=A1": birds["sex"].map({"male": "=1+1", "female": "@x"}), "y": birds["sex"]}
    )
    frame.to_csv("t.csv", index=False)
    run("fit t.csv -t y --folds 0 -o m.dsvm")
    out = printed(run("predict m.dsvm t.csv --explain-columns"))
    assert set(out["reason1_column"]) | set(out["reason1_value"]) == {"'=A1", "'=1+1", "'@x"}
    run("predict m.dsvm t.csv --explain-columns -o out.xlsx")
    assert "f" not in {
        cell.data_type for row in openpyxl.load_workbook("out.xlsx").active for cell in row
    }


@pytest.mark.parametrize("target", ["sex", "kind"])
def test_explain_lists_votes_for_the_prediction(run, birds, target):
    run(f"fit birds.csv -t {target} --folds 0 -o m.dsvm")
    out = printed(run("predict m.dsvm birds.csv --explain"))
    assert all((out[f"why{rank}_label"] == out["prediction"]).all() for rank in (1, 2, 3))


def row_heads(page, table):
    (lines,) = re.findall(f'<table id="{table}">(.*?)</table>', page, re.S)
    return re.findall(r'<th scope="row"[^>]*>(?:<bdi>)?(.*?)<', lines)


def test_the_report_opens_with_plain_answers_and_finds_planted_errors(run):
    X = np.random.default_rng(0).normal(size=(150, 4)).round(3)
    y, planted = X[:, 2] > 0, np.argsort(-np.abs(X[:, 2]))[5:35:6]
    y[planted] ^= True
    frame = pd.DataFrame(X, columns=["a", "b", "<i>c", "d"]).assign(**{"<b>id": "k", "y": y})
    frame.to_csv("t.csv", index=False)
    scores = run.json("fit t.csv -t y -C 1000 -o m.dsvm")["scores"]
    assert dualsvm.load("m.dsvm").score(frame, y) == 1  # so slack would tell nothing
    run("report m.dsvm t.csv")
    page = Path("report.html").read_text("utf-8")
    headings = [
        "How good is it?",
        "Which columns matter?",
        "Which were left out?",
        "Results",
        "Model",
        "Certificate",
    ]
    assert re.findall("<h2>(.*?)</h2>", page)[:6] == headings
    assert f"is {scores['balanced_accuracy']:.3g}. Always answering" in page
    assert row_heads(page, "ranking")[0] == "&lt;i&gt;c" and row_heads(page, "left-out") == [
        "&lt;b&gt;id"
    ]
    assert len(set(map(str, planted + 2)) & set(row_heads(page, "suspects")[:10])) >= 4
    (curves,) = re.findall(r'base64,([^"]*)" alt="ROC', page)
    assert f"area {scores['roc_auc']:.3f}" in base64.b64decode(curves).decode()


@pytest.mark.parametrize("options", ["-t topic", "-t hours --order-by id"])
def test_the_report_of_a_linear_model_shows_its_words(run, messages, options):
    # The report passes over filler words such as "again", so another word sets the hours.
    texts = messages["message"].str.replace("again", "overdue")
    messages.assign(id=range(60), message=texts).to_csv("t.csv", index=False)
    run(f"fit t.csv {options} --text message -o m.dsvm")
    run("report m.dsvm t.csv")
    page = Path("report.html").read_text("utf-8")
    (words,) = re.findall('<span class="aside">(.*?)</span>', page)
    assert words.split(", ")[0] in (["overdue"] if "hours" in options else set(messages["topic"]))
    assert "that the model was fitted on" in page and "<strong>Optimal.</strong>" in page
