"""A table model's stored description."""

import copy
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dualsvm
from dualsvm._tables.description import VERSION, Source
from dualsvm._tables.model import describe, restore

# Version 1 of the format, which every later release must read to the same effect.
DESCRIPTION = {
    "version": 1,
    "target": {"name": "price", "task": "regression", "centre": 100.0, "scale": 10.0},
    "preparation": {
        "kind": "named",
        "columns": [
            {"kind": "number", "name": "size", "fill": 7.0, "centre": 5.0, "scale": 2.0},
            {"kind": "category", "name": "town", "levels": ["", "ely"]},
        ],
    },
    "missing": ["NA"],
    "match_case": False,
    "source": {"file": "homes.csv", "run_starts": [2, 7], "run_lengths": [3, 1]},
    "validation": {"folds": 2, "model": {"r2": 0.5}, "baseline": {"r2": 0.0}},
}
GRID = {"metric": "rmse", "costs": [1.0, 4.0], "gammas": None, "scores": [[2.5], [None]]}
PREPARED = np.array([[-1.0, 0, 1], [1, 1, 0], [2, 0, 0], [0, 0, 1]])


@pytest.fixture(scope="module")
def estimator():
    return dualsvm.SVR().fit(PREPARED, [-1.0, 0.5, 2, 0])


def test_version_1_is_read_for_good(estimator):
    model = restore({"table": DESCRIPTION}, estimator)
    raw = pd.DataFrame({"Town": ["Ely", "NA", "York", "ely "], "size": [3, None, 9, "5"]})
    assert model.transform(raw).tolist() == PREPARED.tolist()
    assert model.predict(raw) == approx(100 + 10 * estimator.predict(PREPARED))
    assert set(model.explain(raw)["row"].dropna()) == set(
        np.array([2, 3, 4, 7])[estimator.support_]
    )
    again = restore(json.loads(json.dumps(describe(model))), estimator)
    assert again.transform(raw).tolist() == PREPARED.tolist()
    with pytest.raises(TypeError, match="DataFrame"):
        model.predict(PREPARED)


def test_version_1_of_a_libsvm_files_preparation(estimator):
    preparation = {
        "kind": "indexed",
        "indices": [1, 3, 9],
        "centres": [1, 0, 0],
        "scales": [2, 4, 1],
    }
    model = restore({"table": DESCRIPTION | {"preparation": preparation}}, estimator)
    assert model.transform(np.array([[8, 5, 8, 2]])).toarray().tolist() == [[2, 0.5, 0]]


def changed(path, value, sound=DESCRIPTION):
    description = place = copy.deepcopy(sound)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return description


def paths(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


@pytest.mark.parametrize("nonsense", [float("nan"), [[]], {"a": None}, 10**400], ids=type)
def test_nonsense_in_any_field_is_refused(estimator, nonsense):
    for path in paths(DESCRIPTION):
        with pytest.raises(ValueError, match=r"damaged|newer"):
            restore({"table": changed(path, nonsense)}, estimator)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "damaged"),
        (changed(["version"], VERSION + 1), "newer release"),
        (changed(["code"], "import os"), "damaged at 'code'"),
        (changed(["target", "scale"], 0.0), "damaged at 'target.scale'"),
        (changed(["target", "task"], "classification"), "task"),
        (changed(["preparation", "columns", 1, "levels"], ["a"]), "number of features"),
        (changed(["preparation", "columns", 1, "levels"], ["a", "a"]), "damaged"),
        (changed(["preparation", "columns", 1, "name"], "size"), "damaged"),
        (changed(["source", "run_lengths"], [3, 2]), "training rows"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(estimator, description, message):
    with pytest.raises(ValueError, match=message):
        restore({"table": description}, estimator)


def test_a_grid_is_stored_beside_the_description(estimator, tmp_path):
    content = {"table": DESCRIPTION, "tuning": GRID}
    dualsvm.save(restore(content, estimator), tmp_path / "m.dsvm")
    assert describe(dualsvm.load(tmp_path / "m.dsvm"))["tuning"] == GRID


@pytest.mark.parametrize(
    "fault", [{"scores": [[2.5]]}, {"gammas": [1.0, 2.0]}, {"costs": [], "scores": []}]
)
def test_a_grid_of_the_wrong_shape_is_refused(estimator, fault):
    with pytest.raises(ValueError, match="grid is damaged"):
        restore({"table": DESCRIPTION, "tuning": GRID | fault}, estimator)


def test_row_numbers_survive_as_runs():
    rows = np.flatnonzero(np.random.default_rng(0).random(200) < 0.8)
    assert Source.of("f", rows).row_numbers(np.arange(len(rows))).tolist() == rows.tolist()


@pytest.fixture(scope="module")
def guide_example():
    """The description that the guide shows, with an estimator that suits it."""
    guide = (Path(__file__).parents[2] / "docs" / "tables-format.md").read_text("utf-8")
    description = json.loads(re.search(r"```json\n(.*?)```", guide, re.DOTALL)[1])
    return description, dualsvm.SVR().fit(np.eye(4, 9), [-1.0, 0.5, 2, 0])


def test_the_description_means_what_the_guide_says(guide_example):
    description, estimator = guide_example
    model = restore({"table": description}, estimator)
    raw = {"advert": ["Sea view!", "none"], "size": ["9 ha", None], "town": ["Ely", ""]}
    rows = model.transform(pd.DataFrame(raw | {"sold": ["03/01/1970 06:00", "01/03/1970"]}))
    expected = [[2 / 3, 2 / 3, 1 / 3, 2, -1.9375, 1, 0, 0, 1], [0, 0, 0, 1, 5, 0, 1, 1, 0]]
    assert rows.toarray() == approx(np.array(expected))
    assert describe(pickle.loads(pickle.dumps(model))) == {"table": description}


def test_nonsense_in_any_field_of_the_guides_example_is_refused(guide_example):
    description, estimator = guide_example
    for path in paths(description):
        with pytest.raises(ValueError, match=r"damaged|newer"):
            restore({"table": changed(path, [[]], description)}, estimator)
    with pytest.raises(ValueError, match="damaged"):
        restore(
            {"table": changed(["preparation", "columns", 0, "idf"], [1.0], description)}, estimator
        )


SOUND = {"actual": np.zeros(4), "predicted": np.zeros(4), "lead": np.zeros(4)}


@pytest.mark.parametrize(
    "fault",
    [
        {"background": np.zeros((2, 4))},
        {"background": np.zeros((0, 3))},
        {"background": np.full((1, 3), np.nan)},
        {"background": [[0.0, 0.0, 0.0]]},
        {"held_out": SOUND | {"lead": np.zeros(5)}},
        {"held_out": SOUND | {"actual": np.full(4, np.nan)}},
        {"held_out": SOUND | {"predicted": "none"}},
    ],
)
def test_damaged_rows_beside_the_description_are_refused(estimator, fault):
    with pytest.raises(ValueError, match="damaged"):
        restore({"table": DESCRIPTION, **fault}, estimator)


def test_a_pickle_of_version_1_can_be_saved_and_explained(tmp_path):
    stored = Path(__file__).parents[1] / "io"
    rows = pd.DataFrame(json.loads((stored / "formats/1/table.json").read_text())["X"])
    dualsvm.save(pickle.loads((stored / "pickles/1/table.pickle").read_bytes()), tmp_path / "m")
    model = dualsvm.load(tmp_path / "m")
    change = np.diff(model.decision_function(rows))
    assert model.shapley_values(rows[1:], rows[:1]).sum(axis=1) == approx(change)
    with pytest.raises(ValueError, match="kept no background"):
        model.shapley_values(rows)
