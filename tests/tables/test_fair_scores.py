"""The reported score holds for new rows, whatever ties the training rows together."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    ParameterGrid,
    PredefinedSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualsvm
from dualsvm._tables.columns.cells import Cells, Notation
from dualsvm._tables.columns.examples import Choices, examples_from_cells
from dualsvm._tables.learning.leaks import giveaway_columns
from dualsvm._tables.learning.related_rows import find_identifiers
from dualsvm._tables.learning.spare_columns import find_timeline, with_text_and_dates
from dualsvm._tables.learning.split_choice import choose_splits, find_relations

PATIENT = np.arange(240) // 6


def examples_of(table, drop=()):
    cells = Cells(table.reset_index(drop=True), Notation())
    return with_text_and_dates(examples_from_cells(cells, Choices("y", drop=drop)))


def split_of(table, drop=()):
    examples = examples_of(table, drop)
    groupings = find_relations(examples, is_automatic=True)
    return choose_splits(examples, groupings, n_folds=5, seed=0, is_automatic=True).usual


def keeps_together(split, groups):
    return not any(set(groups[train]) & set(groups[test]) for train, test in split.folds)


def visits(noise=0.1, labels=("ill", "well")):
    """Six visits by each of 40 patients, whose labels are drawn at random."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 12))[PATIENT] + noise * rng.normal(size=(240, 12))
    return pd.DataFrame(values).add_prefix("x").assign(y=rng.choice(labels, 40)[PATIENT])


def words(codes):
    return [f"{chr(97 + code % 26)}{chr(97 + code // 26)}ton" for code in codes]


@pytest.mark.parametrize("file", ["t.csv -t y", "t.libsvm"])
def test_copies_do_not_flatter_the_score(run, file):
    table = visits(noise=0, labels=(0, 1))
    table.assign(id=range(240)).to_csv("t.csv", index=False)
    dump_svmlight_file(table.drop(columns="y"), table["y"], "t.libsvm")
    found = run.json(f"fit {file} --folds 3")
    assert found["split"]["copies"] == 200
    assert found["scores"]["balanced_accuracy"] < 0.7
    assert run.json(f"fit {file} --folds 3 --split shuffled")["scores"]["accuracy"] > 0.9


def test_a_repeated_text_is_a_copy_whatever_else_differs():
    texts = [f"the train to {town} is late again today" for town in words(np.arange(240) // 2)]
    table = visits(noise=9).assign(tweet=texts)
    assert keeps_together(split_of(table), np.arange(240) // 2)


@pytest.mark.parametrize("n_values", [(2, 2, 2, 2, 2), (60,), (8, 8)])
def test_rows_that_are_equal_by_chance_are_no_copies(n_values):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{j}": rng.integers(0, n, 600) for j, n in enumerate(n_values)})
    assert split_of(table.assign(y=table.sum(axis=1) % 2)).relations.n_copies == 0


@pytest.mark.parametrize(
    ("name", "values", "noise"),
    [
        ("patient_id", PATIENT + 1000, 9),
        ("PatientNo", PATIENT, 9),
        ("subject#", PATIENT, 9),
        ("who", [f"P{code:03}" for code in PATIENT], 9),
        ("Kunde", words(PATIENT), 0.1),
        ("Tier", 7 * PATIENT, 0.1),
    ],
)
@pytest.mark.parametrize("is_dropped", [False, True])
def test_the_rows_of_an_identifier_share_a_fold(name, values, noise, is_dropped):
    split = split_of(visits(noise).assign(**{name: values}), drop=[name] if is_dropped else ())
    assert split.relations.identifiers == (name,)
    assert keeps_together(split, PATIENT)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("country", words(PATIENT)),
        ("Country ID", PATIENT),
        ("zip_code", 10_000 + np.arange(240) // 3),
        ("product_category_id", PATIENT),
    ],
)
def test_a_place_or_a_kind_is_no_identifier_even_if_it_decides_the_target(name, values):
    table = visits().assign(**{name: values})
    assert split_of(table).relations.groups is None
    assert examples_of(table).roles[name].kind == "category"


def test_an_ordinary_category_or_measurement_is_no_identifier():
    rng = np.random.default_rng(0)
    height = rng.integers(150, 190, 240)
    table = pd.DataFrame(height[:, None] + rng.normal(size=(240, 4))).add_prefix("x")
    table = table.assign(height=height, make=words(PATIENT), store_id=PATIENT % 20)
    table["subject"] = words(PATIENT % 15)
    assert split_of(table.assign(y=height + rng.normal(size=240))).relations.groups is None


def test_identifiers_that_would_chain_every_row_together_give_way():
    products = np.random.default_rng(0).integers(0, 80, 240)
    table = visits().assign(item_id=products, user_id=np.where(PATIENT < 12, 0, PATIENT))
    split = split_of(table)
    assert split.relations.identifiers == ("user_id",)
    assert np.bincount(split.relations.groups).max() == 6  # The rows of user 0 are anybody's.


def test_the_summary_names_the_identifier_and_how_to_overrule_it(run):
    visits().assign(patient_id=PATIENT).to_csv("t.csv", index=False)
    printed = run("fit t.csv -t y --folds 2").stdout
    assert "Rows that agree in 'patient_id' share a fold" in printed
    assert "an identifier that repeats" in printed and "--split shuffled" in printed
    told = run.json("fit t.csv -t y --folds 2 --categorical patient_id")
    assert told["split"]["identifiers"] == []
    assert "contradict" in run.error("fit t.csv -t y --split shuffled --order-by x0")


@pytest.mark.parametrize("labels", [("a", "b"), ("a", "b", "c")])
@pytest.mark.parametrize("options", ["", "--text remark"])
def test_probabilities_are_no_surer_than_new_patients_allow(run, labels, options):
    table = visits(labels=labels).assign(patient_id=PATIENT, remark="as usual")
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv -t y --probability --folds 3 {options} -o m.dsvm")
    fresh = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 12))).add_prefix("x")
    chances = dualsvm.load("m.dsvm").predict_proba(fresh.assign(remark="as usual"))
    assert chances.max(axis=1).mean() < 1 / len(labels) + 0.2


def sales(level):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=len(level))})
    table["offer"] = rng.integers(0, 2, len(level))
    table["y"] = level + table["offer"] + rng.normal(0, 0.3, len(level))
    return table.sample(frac=1, random_state=0)


def test_later_rows_give_the_score_where_they_do_much_worse(run):
    sales(np.random.default_rng(0).normal(size=180).cumsum()).to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t y --folds 3")
    assert found["split"]["order_by"] == "date"
    assert found["scores"]["r2"] < found["split"]["time_check"]["shuffled"] - 0.4


def test_a_steady_table_keeps_its_shuffled_folds(run):
    sales(np.zeros(180)).to_csv("t.csv", index=False)
    split = run.json("fit t.csv -t y --folds 3")["split"]
    assert (split["order_by"], split["time_check"]["column"]) == (None, "date")


def test_smaller_training_sets_are_not_mistaken_for_drift(run):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 240)
    table = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=240), "shop": words(shop)})
    table.assign(y=rng.normal(size=40)[shop]).to_csv("t.csv", index=False)
    split = run.json("fit t.csv -t y --drop date -C 10")["split"]
    assert split["time_check"]["later"] < split["time_check"]["shuffled"] - 0.1
    assert split["order_by"] is None


def test_a_trend_is_extended_to_later_rows(run):
    table = sales(np.arange(240) / 10).sort_values("date")
    table[:200].to_csv("t.csv", index=False)
    run("fit t.csv -t y --folds 3 -o m.dsvm")
    errors = dualsvm.load("m.dsvm").predict(table[200:]) - table["y"][200:]
    assert np.abs(errors).mean() < 1


def test_dates_with_a_bad_cell_still_order_the_rows_and_identify_nobody():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(240) * 7 % 150, "D")
    table = visits(noise=3).assign(filed=days.strftime("%Y-%m-%d"))
    table.loc[5, "filed"] = "unknown"
    examples = examples_of(table)
    assert "'unknown' is not a date" in examples.roles["filed"].reason
    assert find_timeline(examples).name == "filed"
    assert "filed" not in find_identifiers(examples)


def test_a_class_of_one_row_that_looks_like_a_slip_is_named(run):
    table = visits(noise=3, labels=("denied", "paid"))
    table.loc[3, "y"] = "denid"
    table.to_csv("t.csv", index=False)
    assert "If 'denid' is a slip for 'denied'" in " ".join(run("fit t.csv -t y").output.split())


def test_which_column_orders_the_rows():
    table = visits().assign(birth_date=pd.date_range("1950-01-01", periods=240))
    years = 1990 + PATIENT % 20
    assert find_timeline(examples_of(table.assign(year=years))) is None
    assert find_timeline(examples_of(table.assign(year=np.sort(years)))).name == "year"
    dated = table.assign(seen=pd.date_range("2020-01-01", periods=240))
    assert find_timeline(examples_of(dated, drop=["seen"])).name == "seen"


def test_tune_reports_the_score_of_nested_cross_validation(run):
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(90, 4))).add_prefix("x")
    y = np.arange(90) % 2
    X.assign(y=y).to_csv("t.csv", index=False)
    found = run.json(
        "tune t.csv -t y --metric roc_auc -C 1,100 --gamma 0.02,2 --folds 3 --tol 1e-9"
    )

    fold_of = np.empty(90, dtype=int)
    for fold, (_, test) in enumerate(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y)):
        fold_of[test] = fold

    def decisions(point, rows, folds):
        twin = make_pipeline(StandardScaler(), svm.SVC(tol=1e-9, **point))
        split = PredefinedSplit(folds)
        return cross_val_predict(twin, X[rows], y[rows], cv=split, method="decision_function")

    points = list(ParameterGrid({"C": [1, 100], "gamma": [0.02, 2]}))
    nested = np.empty(90)
    for fold in range(3):
        seen = fold_of != fold
        inner = [roc_auc_score(y[seen], decisions(each, seen, fold_of[seen])) for each in points]
        nested[~seen] = decisions(points[np.argmax(inner)], slice(None), fold_of)[~seen]
    assert found["scores"]["roc_auc"] == approx(roc_auc_score(y, nested))
    assert found["scores"]["roc_auc"] < np.max(found["grid"]["scores"])


def test_a_column_that_gives_the_answer_away_is_found(run):
    rng = np.random.default_rng(0)
    y = np.sort(rng.random(300) < 0.2)
    table = pd.DataFrame({"strong": rng.normal(size=300) + 2.5 * y, "y": y})
    table["refund"] = np.where(y, rng.random(300), np.nan)
    table["outcome"] = np.where(y, rng.choice(["a", "c"], 300), rng.choice(["b", "d"], 300))
    table["shop"] = rng.choice(words(range(40)), 300)
    assert giveaway_columns(examples_of(table), groups=None) == ["outcome", "refund"]

    price = rng.lognormal(size=300)
    table = pd.DataFrame({"size": price * rng.lognormal(0, 0.3, 300), "tax": price / 5, "y": price})
    table.to_csv("t.csv", index=False)
    (warning,) = run.json("fit t.csv -t y --folds 0")["warnings"]
    assert warning.startswith("The column 'tax' alone gives 'y' away")
