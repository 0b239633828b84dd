"""Pickles and checkpoints that a release wrote. The files are never regenerated."""

import json
import pickle
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

import dualsvm

HERE = Path(__file__).parent
STORED = HERE / "pickles" / "1"
ANSWERS = json.loads((STORED / "answers.json").read_text())
with np.load(STORED / "data.npz") as data:
    X, TARGETS, LABELS = data["X"], data["t"], data["y"]


def unpickled(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def targets_for(model):
    return TARGETS if is_regressor(model) else LABELS


@pytest.mark.parametrize("name", ANSWERS["pickles"])
def test_a_stored_pickle_gives_its_answers_and_can_be_saved(name, tmp_path):
    stored = ANSWERS["pickles"][name]
    dualsvm.save(unpickled(name), tmp_path / "model.dsvm")
    for model in unpickled(name), dualsvm.load(tmp_path / "model.dsvm"):
        for method, answer in stored["results"].items():
            assert_allclose(getattr(model, method)(X[:50]), answer, rtol=0, atol=1e-12)
        assert [part.dual for part in model.certificate_.parts] == stored["duals"]
        assert len(model.history_) == stored["rounds"]


@pytest.mark.parametrize("name", ["svc", "nusvc", "svr", "oneclass", "svdd", "svccv", "svrcv"])
def test_a_stored_pickle_can_be_diagnosed_and_fitted_again(name):
    model = unpickled(name)
    rows, y, dual = X[:40], targets_for(model)[:40], model.certificate_.dual
    assert model.diagnose(rows, y)["row"].max() == 39
    for each in model, clone(model):
        assert each.fit(rows, y).certificate_.dual == pytest.approx(dual, rel=1e-9)


def test_a_stored_pickle_of_a_table_model_gives_its_answers():
    stored = json.loads((HERE / "formats" / "1" / "table.json").read_text())
    predicted = unpickled("table").predict(pd.DataFrame(stored["X"]))
    assert predicted.tolist() == stored["results"]["predict"]


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "SVDD"])
def test_a_stored_checkpoint_resumes_where_it_stopped(name, tmp_path):
    stored, path = ANSWERS["checkpoints"][name.lower()], tmp_path / "checkpoint"
    shutil.copy(STORED / f"{name.lower()}.checkpoint", path)
    model = getattr(dualsvm, name)(checkpoint=path, max_iter=0)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, targets_for(model))
    assert model.certificate_.dual == pytest.approx(stored["stopped"], rel=1e-9)
    assert_allclose(np.ravel(model.margin_), stored["margin"], rtol=1e-9)
    model.set_params(max_iter=-1, tol=1e-8).fit(X, targets_for(model))
    assert model.certificate_.dual == pytest.approx(stored["optimum"], rel=1e-6)


@pytest.mark.parametrize("name", (HERE / "pickled_names.txt").read_text().split())
def test_a_pickled_name_still_resolves(name):
    assert callable(pkgutil.resolve_name(name))


def test_a_table_model_that_was_pickled_without_a_grid_can_be_saved(tmp_path):
    model = dualsvm.load(HERE / "formats" / "1" / "table.dsvm")
    del model._grid
    dualsvm.save(pickle.loads(pickle.dumps(model)), tmp_path / "again.dsvm")
    assert dualsvm.load(tmp_path / "again.dsvm").certificate_ == model.certificate_
