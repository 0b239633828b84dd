"""`dualsvm report`: what it hands to the page, and that a page comes of it."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import root_mean_squared_error

import dualsvm
from dualsvm._tables.commands import report
from dualsvm._tables.report import figures


@pytest.fixture
def handed(monkeypatch):
    arguments = {}

    def record(estimator, X, y, **settings):
        arguments.update(settings, X=X, y=y)
        return "page"

    monkeypatch.setattr(report, "render_report", record)
    return arguments


def test_a_page_is_written_with_names_as_text(run, birds):
    birds.rename(columns={"sex": "<b>sex"}).to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t '<b>sex' -o m.dsvm")
    run("report m.dsvm t.csv")
    page = Path("report.html").read_text("utf-8")
    assert "&lt;b&gt;sex" in page
    assert "<b>sex" not in page
    assert f"{found['scores']['roc_auc']:.3f}"[:4] in page


@pytest.mark.parametrize(
    "options", ["-t sex --gamma 0.01,0.1,100", "-t eggs --kernel linear --metric mae"]
)
def test_a_tuned_model_shows_its_grid_with_the_chosen_point(run, birds, options, monkeypatch):
    drawn, draw = [], figures.draw_grid
    monkeypatch.setattr(figures, "draw_grid", lambda *a, **k: drawn.append(draw(*a, **k)))
    found = run.json(f"tune birds.csv {options} -C 0.001,1 --folds 2 -o m.dsvm")
    run("report m.dsvm birds.csv")
    (address,) = re.findall(r'base64,([^"]*)" alt="Tuning"', Path("report.html").read_text("utf-8"))
    assert "at C = 1" in base64.b64decode(address).decode()
    (image,), (frame,) = drawn[0].images, drawn[0].patches
    scores = image.get_array().data
    assert scores.T.tolist() == found["grid"]["scores"]
    across, up = (round(edge + 0.5) for edge in frame.get_xy())
    assert scores[up, across] == found["scores"][found["metric"]]
    lightness = image.to_rgba(scores).sum(axis=2)
    assert lightness[up, across] == lightness.max() > lightness.min()


@pytest.mark.parametrize("name", ["other.dsvm", "other.csv", "other.xlsx"])
def test_a_page_is_not_written_over_another_kind_of_file(run, birds, name):
    run("fit birds.csv -t sex --folds 0 -o m.dsvm")
    Path(name).write_text("old")
    assert "Use .html" in run.error(f"report m.dsvm birds.csv -o {name}")
    assert Path(name).read_text() == "old"


def test_a_page_with_a_tables_name_can_be_written_again(run, birds):
    run("fit birds.csv -t sex --folds 0 -o m.dsvm")
    for _ in range(2):
        run("report m.dsvm birds.csv -o page.txt")
        assert "</html>" in Path("page.txt").read_text("utf-8")


def test_a_regression_is_scored_in_its_own_units(run, birds, handed):
    birds.loc[3, "eggs"] = np.nan
    birds.to_csv("t.csv", index=False)
    found = run.json("fit t.csv -t eggs -o m.dsvm")
    run("report m.dsvm t.csv -o page.html")
    kept, model = birds.drop(3), dualsvm.load("m.dsvm")
    assert handed["row_names"] == list(kept.index + 2)
    assert handed["X"] == approx(model.transform(kept))
    centre, scale = handed["target_units"]
    assert handed["y"] * scale + centre == approx(kept["eggs"].to_numpy())
    errors = [column["root mean squared error"] for column in handed["scores"].values()]
    on_these_rows = root_mean_squared_error(kept["eggs"], model.predict(kept))
    assert errors == approx([found["scores"]["rmse"], on_these_rows, found["baseline"]["rmse"]])


def test_labels_are_matched_to_the_models_and_an_unknown_one_counts_as_wrong(run, birds, handed):
    run("fit birds.csv -t kind --folds 0 -o m.dsvm")
    birds[:4].assign(kind=["AUK", " gull", "Tern", "owl"]).to_csv("new.csv", index=False)
    run("report m.dsvm new.csv")
    assert list(handed["y"]) == ["auk", "gull", "tern", "owl"]
    assert handed["scores"]["These rows"]["accuracy"] == 0.75
    assert "none of the model's classes" in run.error("report m.dsvm new.csv -t sex")


def test_rows_without_a_target_are_not_scored(run, birds, handed):
    run("fit birds.csv -t kind --folds 0 -o m.dsvm")
    birds.drop(columns="kind").to_csv("new.csv", index=False)
    assert "not scored" in run("report m.dsvm new.csv").stderr
    assert (handed["y"], handed["scores"]) == (None, {})


def test_an_estimator_saved_from_python(run, birds, handed):
    X, y = birds[["mass", "eggs"]].to_numpy(), np.where(birds["sex"] == "male", 1.0, -1.0)
    model = dualsvm.SVC().fit(X, y)
    dualsvm.save(model, "m.dsvm")
    birds[["mass", "eggs"]].assign(y=y).to_csv("t.csv", index=False)
    dump_svmlight_file(X, y, "t.txt", zero_based=False)
    for arguments in ("t.csv --target y", "t.txt"):
        run(f"report m.dsvm {arguments}")
        assert handed.pop("scores")["These rows"]["accuracy"] == approx(model.score(X, y))


@pytest.mark.parametrize(
    ("estimator", "target", "columns"),
    [
        (dualsvm.SVC(), "sex", ["mass", "eggs"]),
        (dualsvm.SVR(), "eggs", ["mass", "id"]),
    ],
)
def test_an_estimator_fitted_to_a_dataframe_gets_no_warning(run, birds, estimator, target, columns):
    dualsvm.save(estimator.fit(birds[columns], birds[target]), "m.dsvm")
    assert run(f"report m.dsvm birds.csv --target {target}").stderr == ""
