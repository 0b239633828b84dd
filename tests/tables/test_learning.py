"""What `fit` learns with no options: text and dates where they help, rare classes, the unseen."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dualsvm
from dualsvm._tables.features.text_column import TermCounts
from dualsvm._tables.types import TEXT

FILLER = ["the", "and", "parcel", "box", "came", "on", "monday", "by", "van", "post", "again"]


def roles(found):
    return {column["name"]: column["role"] for column in found["columns"]}


def sentences(rng, last_words):
    return [" ".join([*rng.choice(FILLER, 6), word]) for word in last_words]


def rare_events(n_rows, seed):
    rng = np.random.default_rng(seed)
    event = np.arange(n_rows) % 12 == 0
    table = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["risk", "noise"])
    return table.assign(risk=table["risk"] + 1.5 * event, event=event.astype(int))


def test_only_the_text_and_dates_that_help_are_used(run):
    rng = np.random.default_rng(0)
    happy = rng.integers(0, 2, 100)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=100),
            "review": sentences(rng, np.where(happy, "lovely", "broken")),
            "remark": sentences(rng, ["thanks"] * 100),
            "born": pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(0, 9000, 100), "D"),
            "happy": happy,
        }
    )
    table.to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t happy --folds 3 -o m.dsvm")
    assert roles(found) == {
        "size": "number",
        "review": "text",
        "remark": "left out",
        "born": "left out",
    }
    assert [each["added"] for each in found["alternatives"] if each["chosen"]] == [["review"]]
    assert found["scores"]["balanced_accuracy"] > 0.95
    assert dualsvm.load("m.dsvm").score(table[["size", "review"]], happy) > 0.95


def test_text_gets_no_credit_for_the_linear_model_that_comes_with_it(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 6))).add_prefix("x")
    table["y"] = table.sum(axis=1)
    table.assign(remark=sentences(rng, ["thanks"] * 100)).to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t y --folds 3")
    scores = {
        (len(each["added"]), each["estimator"]): each["score"] for each in found["alternatives"]
    }
    assert scores[1, "LinearSVR"] > scores[0, "SVR"] + 0.05
    assert (roles(found)["remark"], found["estimator"]) == ("left out", "SVR")


def test_a_date_that_helps_is_used_and_one_that_cannot_be_read_stops_nothing(run):
    days = pd.date_range("2024-01-01", periods=120)
    table = pd.DataFrame({"day": days, "x": np.random.default_rng(0).normal(size=120)})
    table["due"] = [f"{1 + row % 12:02}/{1 + row // 12:02}/2024" for row in range(120)]
    table.assign(busy=days.day_of_week > 4).to_csv("t.csv", index=False)
    printed = run("tune t.csv -t busy --folds 2 -C 3 --gamma 0.3").stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert any(line.startswith("day date") for line in lines)
    assert any(line.startswith("with 'day' SVC") and line.endswith("*") for line in lines)
    assert any(line.startswith("due left out") and "--date-order" in line for line in lines)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "accuracy"])
def test_the_default_weights_serve_the_metric_better_than_the_wrong_ones(run, metric):
    rare_events(480, 0).to_csv("t.csv", index=False)
    line = f"fit t.csv -t event --folds 3 --metric {metric}"
    wrong = "balanced" if metric == "accuracy" else "none"
    score = run.json(line)["scores"][metric]
    assert score > run.json(f"{line} --class-weight {wrong}")["scores"][metric] + 0.05


@pytest.mark.parametrize("options", ["", "--text remark"])
def test_probabilities_keep_the_true_shares_under_class_weights(run, options):
    table = rare_events(600, 0).assign(remark="as usual")
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv -t event --probability --folds 0 {options} -o m.dsvm")
    model = dualsvm.load("m.dsvm")
    fresh = rare_events(2400, 1).assign(remark="as usual")
    assert model.predict(fresh).mean() > 2 / 12
    assert model.predict_proba(fresh)[:, 1].mean() == approx(1 / 12, abs=0.015)


@pytest.mark.parametrize("options", ["", "--kernel laplacian --no-scale", "--kernel tanimoto"])
def test_an_unseen_category_or_a_change_in_a_constant_is_an_anomaly(run, options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(5e4, 5e3, (120, 6))).add_prefix("x")
    table = table.assign(proto=rng.choice(["tcp", "udp"], 120), port=443, day="2024-05-01")
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv --task anomaly --folds 2 {options} -o m.dsvm")
    new = pd.DataFrame(np.full((4, 6), 5e4)).add_prefix("x")
    new = new.assign(proto=["tcp", "telnet", "udp", "udp"], port=[443, 443, 22, 443.0])
    verdicts = dualsvm.load("m.dsvm").predict(new.assign(day="2024-05-02"))
    assert verdicts.tolist() == ["normal", "anomaly", "anomaly", "normal"]


def test_a_column_whose_values_are_often_new_keeps_the_rate_of_false_alarms(run):
    def visits(n_rows, seed):
        rng = np.random.default_rng(seed)
        pages = [f"page-{rank}" for rank in rng.zipf(1.4, n_rows)]
        return pd.DataFrame({"seconds": rng.normal(size=n_rows), "page": pages})

    table = visits(400, 0)
    table.to_csv("t.csv", index=False)
    run("fit t.csv --task anomaly -o m.dsvm")
    model = dualsvm.load("m.dsvm")
    fresh = visits(2000, 1)
    is_new = ~fresh["page"].isin(table["page"])
    assert is_new.mean() > 0.1
    assert np.mean(model.predict(fresh) == "anomaly") == approx(0.05, abs=0.03)
    scores = model.decision_function(fresh)
    assert scores[is_new].mean() < scores[~is_new].mean()


def test_a_vocabulary_holds_no_term_of_one_row_or_its_copies():
    texts = ["red car", "red bus", "my pin is 4711", "my pin is 4711", *["ok"] * 5, "held car"]
    column, _ = TermCounts(pd.Series(texts, dtype=TEXT, name="t")).learn(np.arange(9))
    assert column.terms == ["ok", "red"]


def test_a_model_and_its_report_hold_only_what_the_model_uses(run):
    rng = np.random.default_rng(0)
    happy = np.arange(80) % 2
    table = pd.DataFrame({"review": sentences(rng, np.where(happy, "lovely", "broken"))})
    table["email"] = [f"p{row}@secret.example" for row in range(80)]
    table["code"] = [f"CODE-{row % 3}" for row in range(80)]
    table["happy"] = np.where(np.arange(80) < 4, 1 - happy, happy)
    table.loc[9, "review"] += " zq81749"
    table.to_csv("t.csv", index=False)
    run("fit t.csv -t happy --drop code --folds 2 -o m.dsvm")
    with zipfile.ZipFile("m.dsvm") as archive:
        stored = b"".join(archive.read(name) for name in archive.namelist())
    assert b"lovely" in stored
    assert not any(secret in stored for secret in (b"zq81749", b"@secret", b"CODE-"))

    run("report m.dsvm t.csv --show Code")
    page = Path("report.html").read_text("utf-8")
    assert table.loc[0, "review"] in page and "CODE-0" in page
    assert "@secret" not in page
    top_words = page.split('<span class="aside">')[1].split("<")[0].split(", ")
    assert set(top_words[:2]) == {"lovely", "broken"}
    assert not {"the", "and", "and the"} & set(top_words)
    assert "'cod'" in run.error("report m.dsvm t.csv --show cod")
