"""`dualsvm tune`, against one `dualsvm fit` for each point."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.datasets import dump_svmlight_file

import dualsvm
from dualsvm._tables.learning.tuning import Grid


@pytest.mark.parametrize(
    ("options", "metric", "best"),
    [
        ("birds.csv -t sex --class-weight balanced --group site", "roc_auc", np.max),
        ("birds.csv -t kind --drop eggs", "balanced_accuracy", np.max),
        ("birds.libsvm", "rmse", np.min),
    ],
)
def test_each_point_scores_as_a_separate_fit(run, birds, options, metric, best):
    dump_svmlight_file(birds[["mass", "wing"]].fillna(0), birds["eggs"], "birds.libsvm")
    options += f" --metric {metric} --folds 3 --tol 1e-8"
    found = run.json(f"tune {options} -C 10,0.3 --gamma 0.02 --gamma 0.5 -o m.dsvm")
    expected = [
        [
            run.json(f"fit {options} -C {C} --gamma {gamma}")["scores"][metric]
            for gamma in (0.02, 0.5)
        ]
        for C in (0.3, 10)
    ]
    assert np.array(found["grid"]["scores"]) == approx(np.array(expected), rel=1e-5)
    saved = dualsvm.load("m.dsvm").estimator
    row, place = found["grid"]["C"].index(saved.C), found["grid"]["gamma"].index(saved.gamma)
    assert expected[row][place] == best(expected)


def test_the_default_grid_is_printed_with_its_best_point(run, birds):
    printed = run("tune birds.csv -t sex --folds 2").stdout
    grid = printed[printed.index("C \\ gamma") : printed.index("Scores")]
    assert [len(line.split()) for line in grid.strip().splitlines()[1:]] == [7] * 7
    assert grid.count("*") == 1


def test_a_best_point_on_the_edge_is_warned_of(run, birds):
    found = run.json("tune birds.csv -t eggs --kernel linear -C 1e-5,1e-4,1e-3 --folds 2")
    assert found["grid"]["gamma"] is None
    (warning,) = found["warnings"]
    assert "best C, 0.001, lies on the edge" in warning
    assert warning.endswith("--C 0.001,0.01,0.1")


@pytest.mark.parametrize(
    ("scores", "best", "warned"),
    [
        ([[1, 1, 1], [1, 1, 1], [1, 1, 1]], (1, 1), []),
        ([[0, 0, 0], [1, 0, 0], [0, 0, 1]], (1, 0), ["gamma"]),
        ([[0, 0, 1], [0, 0, 0], [0, 0, 0]], (0, 2), ["C", "gamma"]),
        ([[0], [1], [0]], (1, 0), []),
    ],
)
def test_ties_and_edges(scores, best, warned):
    grid = Grid.of([1, 2, 3], [1, 2, 3][: len(scores[0])], np.ravel(scores).astype(float), "r2")
    assert grid.best == best
    assert [warning.split()[2].rstrip(",") for warning in grid.edge_warnings()] == warned


@pytest.mark.parametrize(
    ("options", "message"),
    [("--folds 0", "2 or more"), ("-C 1,x", "'x'"), ("--kernel linear --gamma 1", "no gamma")],
)
def test_mistakes(run, birds, options, message):
    assert message in run.error(f"tune birds.csv -t sex {options}")


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto"])
@pytest.mark.slow
def test_the_kernels_that_libsvm_lacks_tune_predict_and_report(run, birds, kernel):
    run(f"tune birds.csv --target kind --kernel {kernel} --C 1,30 -o birds.dsvm")
    run("predict birds.dsvm birds.csv -o out.csv")
    run("report birds.dsvm birds.csv -o report.html")
    assert (pd.read_csv("out.csv")["prediction"] == birds["kind"]).mean() > 0.85
    assert kernel in Path("report.html").read_text()


def test_a_kernel_of_counts_names_the_negative_column(run, birds):
    run("fit birds.csv --target kind --kernel chi2 -o birds.dsvm")
    birds.loc[4, "mass"] = -1
    birds.to_csv("below.csv", index=False)
    assert "'mass' has negative" in run.error("fit below.csv --target kind --kernel chi2")
    assert "'mass' has negative" in run.error("predict birds.dsvm below.csv")
    assert "no gamma" in run.error("tune birds.csv --target kind --kernel tanimoto --gamma 1")
