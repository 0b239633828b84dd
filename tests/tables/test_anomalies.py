"""`--task anomaly`: the rate of false alarms on fresh rows, and what the commands say."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.datasets import dump_svmlight_file

import dualsvm
from dualsvm._tables.learning.anomalies import Alarm


def normal_rows(count, seed, width=12):
    """Two clusters with heavy tails."""
    rng = np.random.default_rng(seed)
    values = rng.standard_t(5, (count, width)) + 4 * (rng.random((count, 1)) < 0.3)
    return pd.DataFrame(values.round(4)).add_prefix("x")


@pytest.mark.parametrize(
    ("rate", "options"), [(0.05, ""), (0.2, "--nu 0.02 --gamma 0.3"), (0.1, "--kernel laplacian")]
)
def test_fresh_rows_are_flagged_at_the_rate_asked_for(run, rate, options):
    normal_rows(600, 0).to_csv("t.csv", index=False)
    found = run.json(f"fit t.csv --task anomaly --false-alarms {rate} {options} -o m.dsvm")
    assert found["false_alarms"] == {
        "rate": rate,
        "held_out": 600,
        "flagged": round(600 * rate) - 1,
    }
    model, fresh = dualsvm.load("m.dsvm"), normal_rows(4000, 1)
    error = np.sqrt(rate * (1 - rate) * (1 / 600 + 1 / 4000))
    assert np.mean(model.predict(fresh) == "anomaly") == approx(rate, abs=2.5 * error)
    assert set(model.predict(fresh[:50] + 15)) == {"anomaly"}
    if "--nu" in options:
        assert np.mean(model.estimator.predict(model.transform(fresh)) < 0) > 10 * 0.02


def test_a_table_of_copies_keeps_the_rate_for_fresh_rows(run):
    pd.concat([normal_rows(100, 0, 20)] * 4).to_csv("t.csv", index=False)
    found = run.json("fit t.csv --task anomaly --false-alarms 0.1 --gamma 0.1 -o m.dsvm")
    assert found["false_alarms"]["held_out"] == 100
    assert np.mean(dualsvm.load("m.dsvm").predict(normal_rows(1000, 1, 20)) == "anomaly") < 0.2


def test_the_threshold_is_exceeded_as_often_as_ranks_say():
    rng = np.random.default_rng(0)
    chances = [Alarm.of(rng.random(39), 0.05).threshold for _ in range(2000)]
    assert np.mean(chances) == approx(0.05, abs=0.002)


def test_predict_gives_words_scores_and_reasons_that_add_up(run):
    normal_rows(120, 0, 3).to_csv("t.csv", index=False)
    assert "expect about 5% to be flagged" in run("fit t.csv --task anomaly -o m.dsvm").stdout
    normal_rows(40, 1, 3).assign(x1=lambda rows: rows["x1"].mask(rows.index == 0, 25)).to_csv(
        "new.csv", index=False
    )
    out = pd.read_csv(
        io.StringIO(run("predict m.dsvm new.csv --scores --explain --explain-columns").stdout)
    )
    assert out["prediction"].tolist() == np.where(out["score"] < 0, "anomaly", "normal").tolist()
    assert out.loc[0, ["prediction", "reason1_column", "reason1_value"]].tolist() == [
        "anomaly",
        "x1",
        25,
    ]
    for parts in "why.*_(contribution|others|intercept)", "reason.*_(contribution|others|base)":
        assert out.filter(regex=parts).sum(axis=1).to_numpy() == approx(out["score"])
    assert out["why1_row"].notna().all()
    votes = dualsvm.load("m.dsvm").explain(pd.read_csv("new.csv"), top=1, side="for")
    assert set(votes.dropna(subset="row")["sample"]) == set(out.index[out["score"] >= 0])
    run("report m.dsvm t.csv")
    assert "looked strangest to a model that had not seen them" in Path("report.html").read_text(
        "utf-8"
    )


def test_a_libsvm_files_labels_are_ignored(run):
    dump_svmlight_file(normal_rows(50, 0, 3), np.ones(50), "t.txt", zero_based=False)
    assert run.json("fit t.txt --task anomaly")["target"] is None


def test_rows_that_resemble_no_other_get_a_warning(run):
    normal_rows(50, 0).to_csv("t.csv", index=False)
    assert "Lower --gamma" in run.json("fit t.csv --task anomaly --gamma 100")["warnings"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit birds.csv --task anomaly -t sex", "name it in --drop"),
        ("fit birds.csv -t sex --false-alarms 0.1", "Add --task anomaly"),
        ("fit birds.csv --task anomaly --false-alarms 5", "between 0 and 1"),
        ("fit birds.csv --task anomaly --false-alarms 0", "between 0 and 1"),
        ("fit birds.csv --task anomaly --false-alarms 0.01", "at least 99 held-out rows"),
        ("fit birds.csv --task anomaly --folds 0", "--folds must be 2"),
        ("fit birds.csv --task anomaly -C 2", "--C does not apply"),
        ("fit birds.csv --task anomaly --probability", "does not apply to anomalies"),
        ("fit birds.csv --task anomaly --kernel linear", "Use --kernel rbf"),
        ("fit birds.csv --task anomaly --metric r2", "needs a target"),
        ("tune birds.csv --task anomaly", "Use `dualsvm fit`"),
    ],
)
def test_mistakes_get_a_cure(run, birds, line, message):
    assert message in run.error(line)
