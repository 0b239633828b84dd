"""Text, dates, units, the order of rows and files without a header, through the commands."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn import svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualsvm
from dualsvm._tables.columns.cells import Cells, Notation
from dualsvm._tables.columns.examples import Choices, examples_from_cells
from dualsvm._tables.features.text_column import TermCounts
from dualsvm._tables.learning.split_choice import choose_splits, find_relations
from dualsvm._tables.model import held_out_of
from dualsvm._tables.types import TEXT


def split_rows(examples, n_folds, seed):
    groupings = find_relations(examples, is_automatic=False)
    return choose_splits(examples, groupings, n_folds, seed, is_automatic=False).usual.folds


def test_text_is_learnt_inside_each_fold_as_by_scikit_learn(run, messages):
    found = run.json("fit messages.csv -t topic --drop urgent,hours --tol 1e-10 -o m.dsvm")
    assert found["estimator"] == "LinearSVC" and "as if by --text" in found["notes"][0]
    twin = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        svm.LinearSVC(tol=1e-10, max_iter=10**5),
    )
    text, y, folds = (
        messages["message"],
        messages["topic"],
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    scores = cross_val_predict(twin, text, y, cv=folds, method="decision_function")
    is_own = y.to_numpy(object)[:, None] == np.array(found["classes"])
    model = dualsvm.load("m.dsvm")
    assert_allclose(
        held_out_of(model).lead, scores[is_own] - np.where(is_own, -9, scores).max(1), atol=1e-4
    )
    assert_allclose(
        model.decision_function(messages), twin.fit(text, y).decision_function(text), atol=1e-4
    )
    assert found["scores"]["accuracy"] == approx((scores[is_own] == scores.max(1)).mean())


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("-t urgent --probability --class-weight balanced", "LinearSVC"),
        ("-t hours", "LinearSVR"),
        ("-t urgent --kernel tanimoto --drop hours", "SVC"),
        ("-t urgent --gamma 0.5", "SVC"),
        ("-t hours --nu 0.5", "NuSVR"),
    ],
)
def test_text_beside_other_columns(run, messages, options, estimator):
    assert (
        run.json(f"fit messages.csv --text message {options} --folds 2 -o m.dsvm")["estimator"]
        == estimator
    )
    messages[:2].assign(message=["", "unheard-of words"]).to_csv("new.csv", index=False)
    assert (
        len(pd.read_csv(io.StringIO(run("predict m.dsvm new.csv").stdout))["prediction"].dropna())
        == 2
    )


def test_text_is_suggested_and_tuned(run, messages):
    assert "--text learns from its words" in run("fit messages.csv -t topic --folds 0").stdout
    tuned = run.json("tune messages.csv -t topic --text message -C 0.01,1 --folds 3 --tol 1e-9")
    fitted = run.json("fit messages.csv -t topic --text message -C 0.01 --folds 3 --tol 1e-9")
    assert tuned["grid"]["scores"][0] == approx([fitted["scores"]["balanced_accuracy"]])


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("A b!", ["a", "a b", "b"]),
        ("退款ok", ["ok", "款", "款 ok", "退", "退 款"]),
        ("हिन्दी", ["हिन्दी"]),
        ("?!", [""]),
    ],
)
def test_words_of_other_scripts(text, terms):
    series = pd.Series([text, text + "."], dtype=TEXT, name="t")
    column = TermCounts(series).learn(np.arange(2))[0]
    assert column.terms == terms and column.encode(series[:1]).nnz == sum(map(bool, terms))


@pytest.fixture
def rides(tmp_path):
    """Dear on weekday mornings, which only the date tells."""
    minutes = np.random.default_rng(0).choice(60 * 24 * 60, 300, replace=False)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")
    frame = pd.DataFrame({"start": start, "km": minutes % 7})
    frame["fare"] = np.where((start.hour < 12) & (start.day_of_week < 5), "high", "low")
    frame.to_csv(tmp_path / "rides.csv", index=False, date_format="%d/%m/%Y %H:%M")
    return frame


def test_a_date_gives_its_cycles_and_the_model_keeps_its_order(run, rides):
    plain = run.json("fit rides.csv -t fare --drop start")
    assert plain["scores"]["roc_auc"] < 0.65
    assert run.json("fit rides.csv -t fare --date start -o m.dsvm")["scores"]["roc_auc"] > 0.95
    Path("new.csv").write_text("start,km\n06/02/2024 06:00,3\n03/02/2024 06:00,3\n,3\n")
    done = run("predict m.dsvm new.csv")
    assert pd.read_csv(io.StringIO(done.stdout))["prediction"].tolist()[:2] == ["high", "low"]
    assert "1 empty cell taken as no date" in done.stderr
    assert dualsvm.load("m.dsvm").score(rides, rides["fare"]) > 0.9
    assert "as if by --date" in run("fit rides.csv -t fare --drop km --folds 0").stdout


def test_order_by_scores_as_a_time_series_split_does(run, rides):
    rides["km"] = rides["km"] + 5 * (rides["fare"] == "high")
    rides.to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t fare --order-by start --class-weight none")
    ordered, twin, right = (
        rides.sort_values("start"),
        make_pipeline(StandardScaler(), svm.SVC()),
        [],
    )
    for train, test in TimeSeriesSplit(5).split(ordered):
        twin.fit(ordered[["km"]].iloc[train], ordered["fare"].iloc[train])
        right += list(twin.predict(ordered[["km"]].iloc[test]) == ordered["fare"].iloc[test])
    assert found["scores"]["accuracy"] == approx(np.mean(right))
    assert np.sum(found["confusion"]) == 250 and found["rows"] == 300
    assert (
        "on later rows by 'start'"
        in run("tune t.csv -t fare --order-by start -C 1 --gamma 1").stdout
    )


@pytest.mark.parametrize("seed", range(8))
def test_no_fold_learns_from_its_own_time_a_later_one_or_its_groups(seed):
    rng = np.random.default_rng(seed)
    when, who = rng.geometric(rng.choice([0.02, 0.5]), 80), rng.integers(0, 60, 80)
    frame = pd.DataFrame({"when": when, "who": who, "x": rng.random(80), "y": np.arange(80) % 2})
    examples = examples_from_cells(
        Cells(frame, Notation()), Choices("y", group="who", order_by="when")
    )
    splits = split_rows(examples, 4, 0)
    tested = np.concatenate([test for _, test in splits])
    assert len(splits) <= 4 and sorted(tested) == list(np.flatnonzero(when >= when[tested].min()))
    for train, test in splits:
        assert when[train].max() < when[test].min() and not set(who[train]) & set(who[test])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "", "4"], "Row 2 has no value in 't'"),
        (["7"] * 4, "before the last value"),
        (list("abcd"), "not a date"),
    ],
)
def test_a_column_that_gives_no_order(column, message):
    frame = pd.DataFrame({"t": column, "x": [1, 2, 3, 4.5], "y": list("abab")})
    with pytest.raises(ValueError, match=message):
        split_rows(examples_from_cells(Cells(frame, Notation()), Choices("y", order_by="t")), 5, 0)


@pytest.mark.parametrize("form", ["{} mm", "{}kg", "{}\u00a0°C", "{} m/s²", "{} sq ft"])
def test_one_common_unit_changes_nothing(form, birds):
    def examples(frame):
        return examples_from_cells(Cells(frame, Notation()), Choices("eggs"))

    marked = birds.assign(
        **{name: birds[name].map(form.format, na_action="ignore") for name in ("wing", "eggs")}
    )
    pd.testing.assert_frame_equal(examples(marked).features, examples(birds).features)
    assert examples(marked).y.tolist() == birds["eggs"].tolist()


@pytest.mark.parametrize(
    "cells", [["3G", "4G"], ["4th", "5th"], ["1 kg", "2 g"], ["1 m", "2 ms"], ["2", "3", "5more"]]
)
def test_names_with_a_digit_stay_categories(cells):
    frame = pd.DataFrame({"x": cells * 6, "y": ["10 mg", "20 mg"] * 3 * len(cells)})
    examples = examples_from_cells(Cells(frame, Notation()), Choices("y"))
    assert examples.roles["x"].kind == "category" and set(examples.y) == {"10 mg", "20 mg"}


def test_new_rows_may_lack_the_unit_but_may_not_change_it(run, birds):
    birds.assign(mass=birds["mass"].map("{} g".format)).to_csv("g.csv", index=False)
    birds.assign(mass=birds["mass"].map("{} kg".format)).to_csv("kg.csv", index=False)
    assert "in g; scaled" in run("fit g.csv -t sex --folds 0 -o m.dsvm").stdout
    model = dualsvm.load("m.dsvm")
    assert_allclose(model.transform(pd.read_csv("g.csv")), model.transform(birds))
    assert "kg' is not a finite number" in run.error("predict m.dsvm kg.csv")
    run("predict m.dsvm g.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["mass"].str.endswith(" g").all()


def test_a_unit_may_be_singular_or_absent_in_a_few_cells():
    frame = pd.DataFrame({"x": ["1 year", "2 years", "0", "1,5 years", "-"], "y": list("ababa")})
    features = examples_from_cells(Cells(frame, Notation()), Choices("y")).features
    assert features["x"].fillna(9).tolist() == [1, 2, 0, 1.5, 9]


def test_without_a_header_columns_go_by_position(run, birds):
    frame = birds[["kind", "wing", "site", "mass"]]
    frame.to_csv("named.csv", index=False)
    frame.to_csv("bare.csv", index=False, header=False)
    named, bare = (
        run.json("fit named.csv -t kind"),
        run.json("fit bare.csv --no-header -t 1 -o m.dsvm"),
    )
    assert bare["rows"] == 90 and bare["scores"] == approx(named["scores"])
    expected = dualsvm.load("m.dsvm").predict(pd.read_csv("bare.csv", header=None)).tolist()
    assert np.mean(expected == frame["kind"]) > 0.8
    frame.drop(columns="kind").to_csv("new.csv", index=False, header=False)
    run("predict m.dsvm bare.csv -o out.csv")
    for arguments in "bare.csv", "new.csv", "new.csv --no-header", "out.csv --header-row 1":
        assert (
            pd.read_csv(io.StringIO(run(f"predict m.dsvm {arguments}").stdout)).iloc[:, -1].tolist()
            == expected
        )
    assert "needs 4 columns, or 3 without the target" in run.error("predict m.dsvm out.csv")


@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ("wing mass kind", "auk"),
        ("wing mass kind", "3"),
        ("mass eggs", "2"),
        ("note kind", "gull"),
        ("site sex", "male"),
    ],
)
def test_a_header_that_looks_like_data_stops_the_fit(run, birds, columns, target):
    birds[columns.split()].to_csv("t.csv", index=False, header=False)
    assert "add --no-header" in run.error(f"fit t.csv -t {target}")


@pytest.mark.parametrize(
    ("header", "options", "is_noted"),
    [
        ("0,1,2", "-t 2", False),
        ("2023,2024,y", "-t y", False),
        ("1.5,7,owl", "-t owl", True),
        ("1.5,7,auk", "-t auk --header-row 1", False),
    ],
)
def test_names_that_are_numbers_are_still_names(run, birds, header, options, is_noted):
    birds[["wing", "mass", "kind"]].to_csv("t.csv", index=False, header=header.split(","))
    found = run.json(f"fit t.csv {options} --folds 0")
    assert found["rows"] == 90 and ("--no-header" in json.dumps(found["notes"])) == is_noted


@pytest.mark.parametrize(
    ("target", "scoring", "best"),
    [("sex", "roc_auc", "mass"), ("kind", None, "wing"), ("eggs", "r2", "wing")],
)
def test_a_loaded_model_works_in_permutation_importance(run, birds, target, scoring, best):
    X = birds[["id", "site", "wing", "mass"]]
    X.join(birds[target]).to_csv("t.csv", index=False)
    run(f"fit t.csv -t {target} --folds 0 -o m.dsvm")
    given = {"scoring": scoring, "n_repeats": 1, "random_state": 0, "sample_weight": np.ones(90)}
    found = permutation_importance(
        dualsvm.load("m.dsvm"), X, birds[target], **given
    ).importances_mean
    assert X.columns[found.argmax()] == best and found[0] == 0
