"""`dualsvm predict`."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx
from sklearn.datasets import dump_svmlight_file

import dualsvm


def printed(result, **settings):
    return pd.read_csv(io.StringIO(result.stdout), **settings)


def test_rows_and_columns_are_kept_and_matched_by_name(run, birds):
    run("fit birds.csv -t kind -o m.dsvm")
    new = birds.drop(columns=["kind", "note"]).iloc[::-1, ::-1].assign(code="007")
    new.rename(columns=str.upper).to_csv("new.csv", index=False)
    assert "90 rows" in run("predict m.dsvm new.csv -o out.csv").stdout
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in lines] == Path("new.csv").read_text().splitlines()
    predictions = pd.read_csv("out.csv")["prediction"].to_numpy()[::-1]
    assert np.mean(predictions == birds["kind"]) > 0.9
    assert list(predictions) == list(dualsvm.load("m.dsvm").predict(birds))


def test_unseen_categories_and_empty_cells_are_coped_with_aloud(run, birds):
    run("fit birds.csv -t kind -o m.dsvm")
    Path("new.csv").write_text(
        "site,wing,mass,sex,eggs\nmoon,28,,male,2400\n,,,,\nNA,NA,NA,NA,NA\n"
    )
    result = run("predict m.dsvm new.csv")
    assert len(printed(result)) == 2
    assert printed(result)["prediction"][0] == "tern"
    assert "'site': 1 row with a category new to the model: 'moon'" in result.stderr
    assert "'mass': 2 empty cells" in result.stderr
    assert "skipped 1 wholly empty row" in result.stderr


def test_scores_and_probabilities(run, birds):
    run("fit birds.csv -t kind --probability --folds 0 -o m.dsvm")
    out = printed(run("predict m.dsvm birds.csv --scores --probabilities"))
    model, kinds = dualsvm.load("m.dsvm"), ["auk", "gull", "tern"]
    probabilities = out[[f"probability_{kind}" for kind in kinds]].to_numpy()
    assert probabilities == approx(model.predict_proba(birds))
    assert np.mean(np.array(kinds)[probabilities.argmax(axis=1)] == birds["kind"]) > 0.9
    scores = out[[f"score_{kind}" for kind in kinds]].to_numpy()
    assert scores == approx(model.decision_function(birds))


@pytest.mark.parametrize("target", ["sex", "kind", "eggs"])
def test_explain_names_rows_as_the_training_file_numbers_them(run, birds, target):
    header, *lines = birds.to_csv(index=False).splitlines()
    unlabelled = birds[:1].assign(**{target: None}).to_csv(index=False, header=False).strip()
    lines = ["A title", "", header, *lines[:9], "", unlabelled, *lines[9:]]
    Path("train.csv").write_text("\n".join(lines))
    run(f"fit train.csv -t {target} --folds 0 -o m.dsvm")
    out = printed(run("predict m.dsvm birds.csv --explain --top 2"))
    model = dualsvm.load("m.dsvm")
    for rank in (1, 2):
        named = [header] + [lines[row - 1] for row in out[f"why{rank}_row"]]
        named = pd.read_csv(io.StringIO("\n".join(named)))
        labels = list(out[f"why{rank}_label"])
        assert list(named[target]) == (approx(labels) if target == "eggs" else labels)
        distances = ((model.transform(named) - model.transform(birds)) ** 2).sum(axis=1)
        similarities = np.exp(-model.estimator.gamma_ * distances)
        assert out[f"why{rank}_similarity"].to_numpy() == approx(similarities)
    total = out.filter(regex="contribution|others|intercept").sum(axis=1).to_numpy()
    if target == "kind":
        assert all(kind in pair for kind, pair in zip(out.prediction, out.why_pair, strict=True))
    else:
        decide = model.predict if target == "eggs" else model.decision_function
        assert total == approx(decide(birds))


def test_the_output_follows_the_inputs_dialect(run, birds):
    run("fit birds.csv -t eggs --folds 0 -o m.dsvm")
    birds.to_csv("new.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    run("predict m.dsvm new.csv -o out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfid;note;")
    predictions = pd.read_csv("out.csv", sep=";", decimal=",")["prediction"].to_numpy()
    assert predictions == approx(dualsvm.load("m.dsvm").predict(birds))
    assert list(printed(run("predict m.dsvm out.csv"), sep=";"))[-2:] == [
        "prediction",
        "prediction_2",
    ]


def test_spreadsheets_get_numbers_as_numbers_and_text_as_text(run, birds):
    table = birds.assign(
        note="=HYPERLINK(A1)", id="007", sex="=" + birds["sex"], grade=["-", "1"] * 45
    )
    table.to_csv("t.csv", index=False)
    run("fit t.csv -t sex --folds 0 -o m.dsvm")
    run("predict m.dsvm t.csv -o out.xlsx")
    header, first, *_ = openpyxl.load_workbook("out.xlsx").active.rows
    cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
    assert {cells[name].data_type for name in ("id", "note", "sex", "prediction")} == {"s"}
    assert (cells["id"].value, cells["wing"].value) == ("007", birds["wing"][0])
    assert cells["grade"].value == "-"
    run("predict m.dsvm out.xlsx -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert list(out["prediction"]) == list(out["prediction_2"])
    assert set(printed(run("predict m.dsvm t.csv"))["prediction"]) == {"'=male", "'=female"}


def test_an_estimator_saved_from_python(run, birds):
    X = birds[["mass", "eggs"]]
    named = dualsvm.SVC(gamma=1e-5).fit(X, birds["sex"])
    dualsvm.save(named, "named.dsvm")
    out = printed(run("predict named.dsvm birds.csv --explain"))
    assert list(out["prediction"]) == list(named.predict(X))
    assert list(birds["sex"][out["why1_row"]]) == list(out["why1_label"])

    bare = dualsvm.OneClassSVM().fit(X.to_numpy())
    dualsvm.save(bare, "bare.dsvm")
    expected = approx(bare.decision_function(X.to_numpy()), abs=1e-9)
    X.to_csv("x.csv", index=False)
    assert (
        printed(run("predict bare.dsvm x.csv --scores --explain"))["score"].to_numpy() == expected
    )
    for zero_based, option in [(False, ""), (True, "--zero-based")]:
        dump_svmlight_file(X, np.ones(90), "x.txt", zero_based=zero_based)
        out = printed(run(f"predict bare.dsvm x.txt --scores {option}"))
        assert out["score"].to_numpy() == expected
    assert "--zero-based" in run.error("predict bare.dsvm x.txt")
    assert "exactly its 2 columns" in run.error("predict bare.dsvm birds.csv")
    X.to_csv("x.csv", index=False, header=False)
    assert "row of column names" in run.error("predict bare.dsvm x.csv")


def test_mistakes_get_a_cause_and_leave_the_old_output(run, birds):
    run("fit birds.csv -t sex --folds 0 -o m.dsvm")
    birds.drop(columns="mass").to_csv("narrow.csv", index=False)
    birds.assign(mass="heavy").to_csv("dirty.csv", index=False)
    Path("out.csv").write_text("old")
    for arguments, message in [
        ("m.dsvm narrow.csv", "no column 'mass'"),
        ("m.dsvm dirty.csv", "Row 2, column 'mass': 'heavy'"),
        ("m.dsvm birds.csv --probabilities", "again with --probability"),
        ("birds.csv m.dsvm", "birds.csv"),
        ("m.dsvm out.csv", "would be lost"),
    ]:
        assert message in run.error(f"predict {arguments} -o out.csv")
    assert Path("out.csv").read_text() == "old"


def test_two_files_joined_end_to_end_are_one_table(run, birds):
    halves = [half.to_csv(index=False) for half in (birds[:40], birds[40:])]
    Path("joined.csv").write_text("".join(halves), newline="")
    note = "Left out 1 repeat of the header, from row 42."
    clean, joined = (run.json(f"fit {name}.csv -t sex -o m.dsvm") for name in ("birds", "joined"))
    assert joined == clean | {"data": "joined.csv", "notes": [note]}
    clean, joined = (run(f"predict m.dsvm {name}.csv") for name in ("birds", "joined"))
    assert joined.stdout == clean.stdout
    assert joined.stderr == f"Note: {note}\n{clean.stderr}"


def test_values_far_outside_the_training_range_are_named(run, birds):
    run("fit birds.csv -t sex --folds 0 -o m.dsvm")
    assert "far outside" not in run("predict m.dsvm birds.csv").stderr
    birds.assign(mass=birds["mass"] / 1000).to_csv("kg.csv", index=False)
    notes = [line for line in run("predict m.dsvm kg.csv").stderr.splitlines() if "far" in line]
    assert len(notes) == 1
    assert "'mass': 90 values far outside the training range" in notes[0]


def test_unreadable_cells_stop_the_command_unless_told_otherwise(run, birds):
    dirty = birds.astype({"mass": object})
    dirty.loc[3, "mass"] = "heavy"
    dirty.to_csv("t.csv", index=False)
    assert "--unreadable" in run.error("fit t.csv -t sex")
    assert run.json("fit t.csv -t sex --folds 0 --unreadable skip-row")["rows"] == 89
    assert run.json("fit t.csv -t sex --folds 0 --unreadable empty -o m.dsvm")["rows"] == 90

    assert "--unreadable" in run.error("predict m.dsvm t.csv")
    emptied = printed(run("predict m.dsvm t.csv --unreadable empty --scores"))
    assert emptied["mass"][3] == "heavy"
    without_cell = birds.assign(mass=birds["mass"].drop(3))
    expected = dualsvm.load("m.dsvm").decision_function(without_cell)
    assert emptied["score"].to_numpy() == approx(expected)
    skipped = run("predict m.dsvm t.csv --unreadable skip-row")
    assert printed(skipped)["id"].tolist() == birds["id"].drop(3).tolist()
    assert "'mass' (row 5): 'heavy'" in skipped.stderr
    assert "wholly empty" not in skipped.stderr


def test_json_lines_in_and_out(run, birds):
    birds.to_json("t.jsonl", orient="records", lines=True)
    run("fit t.jsonl -t kind --folds 0 -o json.dsvm")
    run("fit birds.csv -t kind --folds 0 -o csv.dsvm")
    run("predict json.dsvm t.jsonl --scores -o out.jsonl")
    scores = pd.read_json("out.jsonl", lines=True).filter(like="score").to_numpy()
    assert scores == approx(dualsvm.load("csv.dsvm").decision_function(birds))


def test_a_row_of_units_below_the_header_is_left_out_aloud(run, birds):
    header, *lines = birds[["site", "wing", "mass", "sex"]].to_csv(index=False).splitlines()
    Path("t.csv").write_text("\n".join([header, ",cm,g,", *lines]))
    fitted = run.json("fit t.csv -t sex --folds 0 -o m.dsvm")
    assert fitted["rows"] == 90
    assert "Left out row 2, which names the columns' units." in fitted["notes"]
    assert len(printed(run("predict m.dsvm t.csv"))) == 90
    Path("t.csv").write_text("\n".join([header, "north,long,heavy,male", *lines]))
    assert "Row 2" in run.error("predict m.dsvm t.csv")


@pytest.mark.parametrize("policy", ["empty", "skip-row"])
def test_an_unreadable_date_leaves_its_column_usable(run, birds, policy):
    days = pd.date_range("2024-01-01", periods=90).astype(str).tolist()
    birds[["mass", "sex"]].assign(day=["soon", *days[1:]]).to_csv("t.csv", index=False)
    fitted = run.json(f"fit t.csv -t sex --folds 0 --unreadable {policy}")
    assert "'day' (row 2): 'soon'" in fitted["notes"][0]
    assert "cannot be read" not in str(fitted["columns"])


def test_a_report_leaves_out_a_row_whose_target_is_unreadable(run, birds):
    birds[["wing", "eggs"]].to_csv("t.csv", index=False)
    run("fit t.csv -t eggs --kernel linear --folds 0 -o m.dsvm")
    Path("new.csv").write_text("wing,eggs\n20,2000\n24,many\n28,2400\n26,2300\n")
    assert "1 row without a target (3)" in run("report m.dsvm new.csv --unreadable empty").stderr
