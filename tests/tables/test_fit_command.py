"""`dualsvm fit`, against a scikit-learn pipeline that does the same by hand."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics, svm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dualsvm


def by_hand(estimator, numbers, categories):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    return make_pipeline(columns, estimator)


def test_classification_scores_are_those_of_a_pipeline(run, birds):
    found = run.json("fit birds.csv --target sex -C 2 --tol 1e-9 --class-weight MALE=3")
    peer = svm.SVC(C=2, tol=1e-9, class_weight={1: 3})
    pipeline = by_hand(peer, ["wing", "mass", "eggs"], ["site", "kind"])
    y, folds = birds["sex"].eq("male") * 1, StratifiedKFold(5, shuffle=True, random_state=0)
    predicted = cross_val_predict(pipeline, birds, y, cv=folds)
    decisions = cross_val_predict(pipeline, birds, y, cv=folds, method="decision_function")
    assert found["scores"] == approx(
        {
            "accuracy": metrics.accuracy_score(y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "f1_macro": metrics.f1_score(y, predicted, average="macro"),
            "f1": metrics.f1_score(y, predicted),
            "roc_auc": metrics.roc_auc_score(y, decisions),
        }
    )
    assert found["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert found["recall"]["male"] == approx(metrics.recall_score(y, predicted))
    assert found["baseline"]["accuracy"] == approx(np.mean(y == 0))
    assert found["support_vectors"] == len(pipeline.fit(birds, y)[-1].support_)
    assert found["certificate"]["status"] == "optimal"


def test_regression_learns_its_preparation_inside_each_fold(run, birds):
    found = run.json("fit birds.csv --target eggs --tol 1e-9 -o m.dsvm")
    peer = TransformedTargetRegressor(svm.SVR(tol=1e-9), transformer=StandardScaler())
    pipeline = by_hand(peer, ["wing", "mass"], ["site", "sex", "kind"])
    y = birds["eggs"].to_numpy()
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, np.zeros(90)))
    predicted = cross_val_predict(pipeline, birds, y, cv=folds)
    assert found["scores"]["rmse"] == approx(metrics.root_mean_squared_error(y, predicted), 1e-5)
    assert found["baseline"]["rmse"] == approx(y.std())
    expected = pipeline.fit(birds, y).predict(birds)
    assert dualsvm.load("m.dsvm").predict(birds) == approx(expected, abs=1e-2)


def test_the_summary_says_what_was_done(run, birds):
    result = run("fit birds.csv --target kind -o m.dsvm")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    median = birds["wing"].median()
    for start in [
        "birds.csv: 90 rows. Predicting 'kind' by classification, into 3 classes.",
        "id left out an identifier",
        "note left out free text",
        "site category 3 values (north, south, west)",
        f"wing number scaled; 5 empty cells filled with the median, {median:g}",
        "model baseline (always 'auk')",
        "auk gull tern rows recall",
        "support vectors",
        "certificate optimal",
        "Saved m.dsvm",
    ]:
        assert any(line.startswith(start) for line in lines), start
    assert result.stderr == ""
    assert "\x1b" not in result.stdout


def test_high_accuracy_on_an_uneven_table_cannot_mislead(run):
    table = pd.DataFrame(
        {"x": np.random.default_rng(0).random(100), "y": ["no"] * 90 + ["yes"] * 10}
    )
    table.to_csv("t.csv", index=False)
    found = run.json("fit t.csv --target y --class-weight none")
    assert (found["scores"]["accuracy"], found["scores"]["balanced_accuracy"]) == (0.9, 0.5)
    assert found["recall"] == {"no": 1, "yes": 0}
    assert "no better than the baseline" in found["warnings"][0]
    assert "--class-weight balanced" in found["warnings"][1]


def test_a_group_is_never_split_between_folds(run):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(40, 4))).assign(who=range(40), y=np.arange(40) % 2)
    people.loc[people.index.repeat(4)].to_csv("t.csv", index=False)
    line = "fit t.csv --target y -C 100 --gamma 5"
    assert run.json(f"{line} --drop who --split shuffled")["scores"]["accuracy"] > 0.95
    assert run.json(f"{line} --group who --split shuffled")["scores"]["accuracy"] < 0.7


def test_every_way_of_saving_a_table_gives_the_same_model(run, birds):
    birds.to_parquet("t.parquet")
    birds.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    birds.iloc[:, ::-1].to_csv("t.tsv", sep="\t", index=False, na_rep="NA")
    text = birds.to_csv(sep=";", decimal=",", index=False).replace(";kind;", "; Kind ;")
    Path("t.csv").write_text(f"Birds of 2024\n\n{text};;;\n", "utf-8-sig", newline="\r\n")
    expected = run.json("fit birds.csv --target kind")
    for name in ("t.parquet", "t.xlsx", "t.tsv", "t.csv"):
        found = run.json(f"fit {name} --target kind")
        for key in ("scores", "confusion", "certificate"):
            assert found[key] == expected[key], name


def test_a_libsvm_file_is_scaled_and_predicted(run, birds):
    X, y = birds[["mass", "eggs"]].to_numpy(), np.where(birds["sex"] == "male", 1, -1)
    dump_svmlight_file(X, y, "train.txt", zero_based=False, comment="birds")
    run("fit train.txt --tol 1e-9 -o m.dsvm")
    run("predict m.dsvm train.txt --scores --explain -o out.csv")
    out = pd.read_csv("out.csv")
    peer = make_pipeline(StandardScaler(), svm.SVC(tol=1e-9, class_weight="balanced")).fit(X, y)
    assert out["score"].to_numpy() == approx(peer.decision_function(X), abs=1e-4)
    lines = Path("train.txt").read_text().splitlines()
    assert [int(lines[row - 1].split()[0]) for row in out["why1_row"]] == list(out["why1_label"])
    assert "made from a LIBSVM file" in run.error("predict m.dsvm birds.csv")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "-t sex --nu 0.3 --gamma 0.5 --class-weight none",
            {"kernel": "rbf", "nu": 0.3, "gamma": 0.5},
        ),
        (
            "-t eggs --kernel linear --epsilon 0.2 -C 3",
            {"kernel": "linear", "C": 3, "epsilon": 0.2},
        ),
        ("-t eggs --nu 0.4 --kernel linear", {"kernel": "linear", "C": 1, "nu": 0.4}),
    ],
)
def test_the_estimators_options_reach_it(run, birds, options, expected):
    found = run.json(f"fit birds.csv {options} --folds 0")
    assert found["parameters"] == expected
    assert found["scores"] is None


def test_a_task_that_could_be_either_is_pointed_out_and_can_be_told(run, birds):
    birds.assign(y=birds["eggs"] // 200).to_csv("t.csv", index=False)
    assert "use --task regression" in run("fit t.csv -t y --folds 0").stdout
    told = run("fit t.csv -t y --folds 0 --task regression").stdout
    assert "by regression" in told
    assert "--task" not in told


def test_a_fit_that_is_cut_short_says_so(run, birds):
    result = run("fit birds.csv -t sex --drop note --max-iter 2")
    assert "certificate      max_iter" in result.stdout
    assert result.stderr.count("Warning: ") == 1


def test_rare_classes_and_few_rows(run):
    Path("t.csv").write_text("x,y\n1,a\n2,a\n3,a\n7,b\n8,b\n20,c\n")
    found = run.json("fit t.csv -t y --class-weight c=2")
    assert found["folds"] == 3
    assert found["recall"]["c"] == 0
    assert any("Too few rows" in warning for warning in found["warnings"])
    Path("t.csv").write_text("x,y\n1,a\n2,a\n7,b\n")
    assert "--folds 0" in run.error("fit t.csv -t y")
    assert run.json("fit t.csv -t y --folds 0")["rows"] == 3


def test_names_and_labels_are_printed_as_text(run):
    rows = "".join(
        f"{row}.5,{'[/b]' if row < 5 else ':smile:' + chr(27) + '[2J'}\n" for row in range(10)
    )
    Path("t.csv").write_text("[red]x,y\n" + rows)
    printed = run("fit t.csv -t y").stdout
    assert all(text in printed for text in ("[red]x", "[/b]", r":smile:\x1b[2J"))
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("birds.csv", "--target. The columns are 'id', 'note'"),
        ("birds.csv -t knd", "Is 'kind' meant for 'knd'?"),
        ("absent.csv -t kind", "absent.csv: No such file"),
        ("birds.csv -t kind --drop kind", "is the target"),
        ("birds.csv -t kind --drop note,site,wing,mass,sex,eggs", "No column is left"),
        ("birds.csv -t kind --metric r2", "Use balanced_accuracy"),
        ("birds.csv -t kind --class-weight owl=2", "The classes are 'auk', 'gull', 'tern'"),
        ("birds.csv -t eggs --probability", "--probability does not apply to regression"),
        ("birds.csv -t kind -C 0", "--C takes a number above 0"),
        ("birds.csv -t kind --max-time 0", "--max-time takes a number above 0"),
        ("birds.csv -t kind --jobs 0", "--jobs takes a number of threads"),
        ("birds.csv -t kind --gamma wide", "--gamma takes a number above 0"),
        ("birds.csv -t kind --nu 0.5 -C 2", "only one"),
        ("birds.csv -t kind --folds 1", "--folds takes 2 or more"),
        ("birds.csv -t kind --encoding none", "not a known text encoding"),
        ("birds.csv -t kind -o birds.csv", "would be lost"),
        ("birds.csv -t kind -o absent/m.dsvm", "no folder absent"),
    ],
)
def test_mistakes_get_a_cause_and_a_cure(run, birds, arguments, message):
    assert message in run.error(f"fit {arguments}")
    assert [path.name for path in Path().iterdir()] == ["birds.csv"]


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from dualsvm._tables.commands.app import app\n"
        "for words in ([], ['fit'], ['tune'], ['predict'], ['report']):\n"
        "    app([*words, '--help'], standalone_mode=False)\n"
        "sys.exit(', '.join({'numpy', 'pandas', 'sklearn', 'numba'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
